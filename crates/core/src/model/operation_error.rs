//! The error of a failed operation, classified by how it is handled.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::text::quote;
use super::validation_error::ValidationError;

/// Callers match on this, never on an AWS error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorClass {
    /// A bug in nodetag.
    Panic,
    Denied,
    /// An organization's control policy, or the stack's `AllowedTagKeys`, denies a tag. A retry cannot succeed.
    DeniedByControlPolicy,
    Transient,
    /// The policy or an ASG's tags changed after they were read.
    Stale,
    /// AWS does not return an expected resource. Once the event is old, the resource is treated as deleted.
    NotFound,
    DeadlineExceeded,
    /// AWS rejected a tag. A retry cannot succeed.
    Permanent,
}

impl ErrorClass {
    /// Whether an operator must intervene before the operation can succeed.
    pub fn requires_operator_action(self) -> bool {
        matches!(
            self,
            Self::Panic | Self::Denied | Self::DeniedByControlPolicy | Self::Permanent
        )
    }

    pub fn is_denial(self) -> bool {
        matches!(self, Self::Denied | Self::DeniedByControlPolicy)
    }

    pub fn is_retryable(self) -> bool {
        !matches!(self, Self::DeniedByControlPolicy | Self::Permanent)
    }

    /// Whether the operation was deferred, rather than attempted without success.
    pub(crate) fn is_deferred(self) -> bool {
        matches!(self, Self::Stale | Self::DeadlineExceeded)
    }
}

/// The specific cause that AWS's response indicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorReason {
    None,
    /// The organization's tag policy rejects one of the tags.
    TagPolicy,
    /// EC2 does not allow the call on one of its resources, such as a service-managed instance.
    NotPermitted,
    /// A service control policy denies the call, so no IAM permission helps.
    ControlPolicy,
    /// Only the organization's management account may make the call.
    MemberAccount,
    /// The request exceeds EC2's limit on resources per call.
    TooManyResources,
    TimedOut,
    /// The rate limit is exceeded, and further calls would increase the throttling.
    Throttled,
    /// The response cannot be parsed, for example because a tag contains a control character.
    Unreadable,
    /// The resource name is malformed.
    InvalidName,
    /// The credentials have expired.
    Expired,
    /// AWS does not recognize the credentials.
    UnknownAccessKey,
    /// STS does not allow the caller to assume the role.
    RoleDenied,
    /// The account has disabled STS in the region.
    RegionDisabled,
}

/// `message` is for display only. Code that groups errors or chooses a retry reads the other fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{message}")]
pub struct OperationError {
    pub class: ErrorClass,
    pub message: String,
    pub reason: ErrorReason,
    /// The IAM action of the failed call, such as `ec2:CreateTags`.
    pub action: Option<&'static str>,
    pub aws_code: Option<Arc<str>>,
    /// The text of AWS's response, or of the SDK's error if there was no response. It can name resources.
    pub aws_message: Option<Arc<str>>,
    /// The fix, for an error that is caused by invalid input.
    pub help: Option<Arc<str>>,
    /// The prefix that `with_context` added to `message`, such as a tag key.
    context: Option<Arc<str>>,
}

/// The fields of an error that do not vary by resource. Errors with equal causes have the same fix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ErrorCause {
    class: ErrorClass,
    reason: ErrorReason,
    context: Option<Arc<str>>,
    /// The `action`, or else the `help`, or else the `message`.
    origin: String,
    aws_code: Option<Arc<str>>,
}

impl OperationError {
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            reason: ErrorReason::None,
            action: None,
            aws_code: None,
            aws_message: None,
            help: None,
            context: None,
        }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Transient, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::NotFound, message)
    }

    #[must_use]
    pub fn with_reason(self, reason: ErrorReason) -> Self {
        Self { reason, ..self }
    }

    /// Records the failed call and AWS's response. An empty `aws_code` or `aws_message` counts as absent.
    #[must_use]
    pub fn with_response(self, action: &'static str, aws_code: &str, aws_message: &str) -> Self {
        let non_empty = |text: &str| (!text.is_empty()).then(|| text.into());
        Self {
            action: Some(action),
            aws_code: non_empty(aws_code),
            aws_message: non_empty(aws_message),
            ..self
        }
    }

    /// Replaces `message`, and keeps the other fields.
    #[must_use]
    pub fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Prefixes `message` with `context`.
    pub(crate) fn with_context(&self, context: &str) -> Self {
        Self {
            message: format!("{context}: {self}"),
            context: Some(context.into()),
            ..self.clone()
        }
    }

    pub(crate) fn with_key(&self, key: &str) -> Self {
        self.with_context(&quote(key))
    }

    pub fn is_not_found(&self) -> bool {
        self.class == ErrorClass::NotFound
    }

    /// Returns `aws_message`, or an empty string if there is none.
    pub fn aws_text(&self) -> &str {
        self.aws_message.as_deref().unwrap_or_default()
    }

    fn get_origin(&self) -> &str {
        let origin = self.action.or(self.help.as_deref());
        origin.unwrap_or(&self.message)
    }

    pub fn to_cause(&self) -> ErrorCause {
        ErrorCause {
            class: self.class,
            reason: self.reason,
            context: self.context.clone(),
            origin: self.get_origin().to_owned(),
            aws_code: self.aws_code.clone(),
        }
    }

    /// Compares as `to_cause` does, but ignores `aws_code`: one group reports each failed action once.
    pub(crate) fn has_same_cause(&self, other: &Self) -> bool {
        (self.class, self.reason, &self.context) == (other.class, other.reason, &other.context)
            && self.get_origin() == other.get_origin()
    }

    fn aborted(cause: &str) -> Self {
        let message = format!("{cause}; what is done is kept, and another run goes on from there");
        Self::new(ErrorClass::DeadlineExceeded, message)
    }

    pub fn deadline_exceeded() -> Self {
        Self::aborted("time ran out")
    }

    pub fn interrupted() -> Self {
        Self::aborted("interrupted")
    }

    /// Converts a panic in `operation` into an error, so that other groups and messages are still processed.
    pub fn catch_panic<T>(operation: impl FnOnce() -> T) -> Result<T, Self> {
        catch_unwind(AssertUnwindSafe(operation)).map_err(|payload| Self::panic(&*payload))
    }

    /// Builds an error from the `payload` that `catch_unwind` returned.
    pub fn panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let literal = payload.downcast_ref::<&str>().copied();
        Self::internal(formatted.or(literal).unwrap_or("a panic"))
    }

    pub(crate) fn internal(text: &str) -> Self {
        let message = format!("nodetag has a bug, please report it: {text}");
        Self::new(ErrorClass::Panic, message)
    }
}

impl From<ValidationError> for OperationError {
    fn from(error: ValidationError) -> Self {
        Self {
            help: Some(error.help.as_str().into()),
            ..Self::new(ErrorClass::Permanent, error.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_denial(resource_id: &str) -> OperationError {
        let message = format!("ec2:CreateTags was denied (UnauthorizedOperation: {resource_id})");
        let error = OperationError::new(ErrorClass::Denied, message);
        error.with_response("ec2:CreateTags", "UnauthorizedOperation", resource_id)
    }

    #[test]
    fn aws_message_does_not_affect_the_cause() {
        let [a, b] = ["i-1", "i-2"].map(make_denial);
        assert!(a != b && a.has_same_cause(&b));
        assert_eq!(a.to_cause(), b.to_cause());
    }

    #[test]
    fn keys_with_parentheses_have_distinct_causes() {
        let [a, b] = ["Cost (EU)", "Cost (US)"].map(|key| make_denial("i-1").with_key(key));
        assert!(!a.has_same_cause(&b));
        assert_ne!(a.to_cause(), b.to_cause());
    }

    #[test]
    fn validation_errors_with_the_same_help_have_the_same_cause() {
        let [a, b, c] = [
            ("line 1", "upgrade"),
            ("line 2", "upgrade"),
            ("line 2", "retry"),
        ]
        .map(|(message, help)| OperationError::from(ValidationError::new(message, help)));
        assert!(a.has_same_cause(&b) && !b.has_same_cause(&c));
    }

    #[test]
    fn context_is_not_part_of_the_aws_text() {
        let error = make_denial("i-1").with_key("i-2");
        assert!(error.message.starts_with("`i-2`: "));
        assert_eq!(error.aws_text(), "i-1");
    }
}
