//! The one place that knows what AWS's error codes mean.

use std::error::Error;
use std::panic::AssertUnwindSafe;

use aws_sdk_ec2::config::http::HttpResponse;
use aws_sdk_ec2::error::{BuildError, ProvideErrorMetadata, SdkError};
use futures::FutureExt;
use itertools::Itertools;
use nodetag_core::model::tag::MARKER;
use nodetag_core::model::{ErrorClass, ErrorReason, OperationError};

pub const READ_TAG_POLICY: &str = "organizations:DescribeEffectivePolicy";
const GATEWAY_TIMEOUT: u16 = 504;
const TAG_WRITES: [&str; 4] = [
    "ec2:CreateTags",
    "ec2:DeleteTags",
    "autoscaling:CreateOrUpdateTags",
    "autoscaling:DeleteTags",
];

/// What each operation of the SDK can fail with.
pub trait CallError: ProvideErrorMetadata + Error + 'static {}
impl<E: ProvideErrorMetadata + Error + 'static> CallError for E {}

/// Turns a panic into a problem, so that the other node groups go on.
pub async fn catch_panic<T>(
    work: impl Future<Output = Result<T, OperationError>>,
) -> Result<T, OperationError> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|panic| Err(OperationError::panic(&*panic)))
}

/// A request lacks a field that the SDK requires, which is a bug.
pub fn unbuilt(error: BuildError) -> OperationError {
    OperationError::panic(&error.to_string())
}

/// Turns "not found" into none.
pub fn found<T>(result: Result<T, OperationError>) -> Result<Option<T>, OperationError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// Classifies the error of a credentials provider. The SDK wraps STS's response in several layers of its own.
#[cfg(feature = "operator")]
pub fn classify_credentials_error(error: &(dyn Error + 'static)) -> OperationError {
    use aws_sdk_sts::operation::assume_role::AssumeRoleError;

    let chain = causes(error);
    let mut sources = std::iter::successors(Some(error), |error| (*error).source());
    let response = sources.find_map(|source| source.downcast_ref::<AssumeRoleError>());
    let code = response.and_then(AssumeRoleError::code).unwrap_or_default();
    let reason = match code {
        _ if names_a_control_policy(&chain) => ErrorReason::ControlPolicy,
        "RegionDisabledException" | "RegionDisabled" => ErrorReason::RegionDisabled,
        "AccessDenied" | "AccessDeniedException" => ErrorReason::RoleDenied,
        _ => ErrorReason::None,
    };
    let message = format!("cannot get AWS credentials: {chain}");
    let mut error = OperationError::new(ErrorClass::Denied, message).with_reason(reason);
    error.aws_message = Some(chain.as_str().into());
    match response {
        Some(_) => error.with_response("sts:AssumeRole", code, &chain),
        None => error,
    }
}

fn names_a_control_policy(message: &str) -> bool {
    message.to_lowercase().contains("control policy")
}

/// Cost Explorer has one code for all its denials. These are for a setting, where no permission helps.
fn billing_setting(message: &str) -> Option<&'static str> {
    let says = |words: &str| message.to_lowercase().contains(words);
    if says("not enabled for cost explorer") {
        Some(
            "Cost Explorer is not enabled for this account; open it once in the management account's console, \
             allow linked account access there if this is a member account, and wait up to a day",
        )
    } else if says("iam user access not activated") {
        Some(
            "only the root user may see this account's billing; as that user, activate \
             \"IAM user and role access to Billing information\" in the account's settings",
        )
    } else {
        None
    }
}

fn names_a_member_account(message: &str) -> bool {
    let message = message.to_lowercase();
    message.contains("linked account") && message.contains("cost allocation tag")
}

/// What is not known to be final is tried again, and so ends as a dead letter rather than as a success.
fn class_of(action: &str, code: &str, message: &str) -> ErrorClass {
    let says = |words: &str| message.to_lowercase().contains(words);
    match code {
        "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException"
            if TAG_WRITES.contains(&action) && names_a_control_policy(message) =>
        {
            ErrorClass::DeniedByControlPolicy
        }
        "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" => ErrorClass::Denied,
        "AWSOrganizationsNotInUseException" => ErrorClass::NotFound,
        // The organization has only billing features, or the partition has no tag policies.
        "ConstraintViolationException" | "UnsupportedAPIEndpointException"
            if action == READ_TAG_POLICY =>
        {
            ErrorClass::NotFound
        }
        "ValidationError"
            if says("not found") || says("does not exist") || says("pending delete") =>
        {
            ErrorClass::NotFound
        }
        _ if code.contains("NotFound") => ErrorClass::NotFound,
        "TagPolicyViolation"
        | "TagLimitExceeded"
        | "LimitExceeded"
        | "InvalidParameterValue"
        | "ValidationError"
        | "ValidationException"
            if TAG_WRITES.contains(&action) =>
        {
            ErrorClass::Permanent
        }
        _ => ErrorClass::Transient,
    }
}

fn classify_reason(code: &str) -> ErrorReason {
    match code {
        "TagPolicyViolation" => ErrorReason::TagPolicy,
        "OperationNotPermitted" => ErrorReason::NotPermitted,
        "RequestLimitExceeded" | "Throttling" | "ThrottlingException" | "RequestThrottled" => {
            ErrorReason::Throttled
        }
        "ResourceCountExceeded" => ErrorReason::TooManyResources,
        "RequestTimeout" | "RequestTimeoutException" => ErrorReason::TimedOut,
        "InvalidParameterException" => ErrorReason::InvalidName,
        "ExpiredToken" | "ExpiredTokenException" => ErrorReason::Expired,
        "InvalidClientTokenId" | "SignatureDoesNotMatch" => ErrorReason::UnknownAccessKey,
        _ => ErrorReason::None,
    }
}

pub fn classify(
    action: &'static str,
    error: &SdkError<impl CallError, HttpResponse>,
) -> OperationError {
    let code = error.code().unwrap_or_default();
    // The encoded part of a denial is long, and only STS can read it.
    let aws_message = error
        .message()
        .unwrap_or_default()
        .split(" Encoded authorization failure")
        .next()
        .unwrap_or_default();
    let class = class_of(action, code, aws_message);
    let parts = [code, aws_message].into_iter();
    let response = parts.filter(|part| !part.is_empty()).join(": ");
    let reason = match error.raw_response().map(HttpResponse::status) {
        Some(status) if status.is_success() => ErrorReason::Unreadable,
        Some(status) if status.as_u16() == GATEWAY_TIMEOUT => ErrorReason::TimedOut,
        _ if matches!(error, SdkError::TimeoutError(_)) => ErrorReason::TimedOut,
        _ if class.is_denial() && names_a_control_policy(aws_message) => ErrorReason::ControlPolicy,
        _ if class.is_denial() && names_a_member_account(aws_message) => ErrorReason::MemberAccount,
        _ => classify_reason(code),
    };
    // A response without an error code, such as a proxy's, is identified by its status.
    let status = error.raw_response().map(HttpResponse::status);
    let failed_status = status.filter(|status| code.is_empty() && !status.is_success());
    let http_code = failed_status.map(|status| format!("HTTP {status}"));
    let message = match (class, &http_code) {
        // No IAM permission overrides a service control policy, so the message must not ask for one.
        (ErrorClass::Denied, _) if reason == ErrorReason::ControlPolicy => {
            format!(
                "a service control policy of the organization denies {action} here; ask for this role to be \
                 exempted there ({response})"
            )
        }
        (ErrorClass::Denied, _) if reason == ErrorReason::MemberAccount => {
            format!(
                "{action} is only for the organization's management account; use a profile of that account ({response})"
            )
        }
        (ErrorClass::Denied, _) => match billing_setting(aws_message) {
            Some(setting) => format!("{setting} ({response})"),
            None => format!("{action} was denied; allow that IAM action ({response})"),
        },
        _ if action.starts_with("ce:") && code == "LimitExceededException" => {
            format!(
                "{action} reached one of Cost Explorer's limits; if it is the rate limit, try again in a minute \
                 ({response})"
            )
        }
        (ErrorClass::DeniedByControlPolicy, _) => {
            format!(
                "a service control policy of the organization denies {action}; ask for this role to be exempted \
                 there, or leave the key out of the policy. If the control policy lists the allowed keys, that \
                 list needs `{MARKER}` too ({response})"
            )
        }
        (ErrorClass::Permanent, _) => {
            format!(
                "{action} refused the tag; change it in the policy or at its source ({response})"
            )
        }
        (_, Some(http_code)) => format!("{action} failed ({http_code})"),
        _ if code.is_empty() => format!("{action} failed ({})", causes(error)),
        _ => format!("{action} failed ({response})"),
    };
    let error_chain = code.is_empty().then(|| causes(error));
    let code = http_code.as_deref().unwrap_or(code);
    OperationError::new(class, message)
        .with_reason(reason)
        .with_response(action, code, error_chain.as_deref().unwrap_or(aws_message))
}

pub fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_problem() {
        let caught = catch_panic::<()>(async { panic!("at {}", 1) })
            .now_or_never()
            .unwrap()
            .unwrap_err();
        assert!(caught.class == ErrorClass::Panic && caught.message.ends_with("at 1"));
    }

    #[test]
    fn codes_by_what_they_lead_to() {
        let (write, read) = ("autoscaling:CreateOrUpdateTags", "ec2:DescribeInstances");
        for (action, code, message, class) in [
            (write, "ResourceInUse", "", ErrorClass::Transient),
            (write, "NeverSeenBefore", "", ErrorClass::Transient),
            (
                write,
                "ValidationError",
                "AutoScalingGroup name not found - x",
                ErrorClass::NotFound,
            ),
            (
                write,
                "ValidationError",
                "Incomplete tags",
                ErrorClass::Permanent,
            ),
            (write, "AccessDenied", "", ErrorClass::Denied),
            (
                write,
                "AccessDenied",
                "an explicit deny in a service control policy",
                ErrorClass::DeniedByControlPolicy,
            ),
            (
                read,
                "UnauthorizedOperation",
                "an explicit deny in a service control policy",
                ErrorClass::Denied,
            ),
            (
                read,
                "InvalidLaunchTemplateId.VersionNotFound",
                "",
                ErrorClass::NotFound,
            ),
            (
                READ_TAG_POLICY,
                "UnsupportedAPIEndpointException",
                "",
                ErrorClass::NotFound,
            ),
            (
                read,
                "ConstraintViolationException",
                "",
                ErrorClass::Transient,
            ),
            (read, "InvalidParameterValue", "", ErrorClass::Transient),
        ] {
            assert_eq!(class_of(action, code, message), class, "{code}");
        }
    }
}
