//! Tells the forms of input apart, and answers a bare invocation.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use lambda_runtime::{Diagnostic, LambdaEvent};
use nodetag_aws::Aws;
use nodetag_core::execute::disposition::Disposition;
use nodetag_core::input::event::{self, Input, Request};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{ErrorClass, OperationError};
use nodetag_core::report::Report;
use serde::Serialize;
use serde_json::Value;
use tracing::{Instrument, info_span};

use crate::invocation::{Invocation, NoPolicy};
use crate::settings::Settings;
use crate::{cfn, queue};

/// Just under Lambda's limit on a reply, 6 MiB.
const REPLY_BYTES: usize = 6_000_000;
const CAUSES_SHOWN: usize = 20;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Reply {
    Report(Report),
    Batch(SqsBatchResponse),
    CustomResource(cfn::Answer),
}

pub async fn handle(
    aws: &Aws,
    settings: &Settings,
    event: LambdaEvent<Value>,
) -> Result<Reply, Diagnostic> {
    let invocation = Invocation::new(aws, settings, &event.context);
    let span = info_span!("invocation", request_id = event.context.request_id);
    let reply = dispatch(&invocation, event.payload).instrument(span).await;
    invocation.metrics.borrow().emit();
    reply
}

async fn dispatch(invocation: &Invocation<'_>, input: Value) -> Result<Reply, Diagnostic> {
    if input["Records"].as_array().is_some_and(|records| {
        records
            .iter()
            .all(|record| record["eventSource"] == "aws:sqs")
    }) {
        let batch: SqsEvent =
            serde_json::from_value(input).map_err(|error| failure("InvalidInput", error))?;
        return Ok(Reply::Batch(
            queue::handle(invocation, &batch.records).await,
        ));
    }
    match event::parse(&input, &invocation.settings.policy_path)
        .map_err(|error| failure("InvalidInput", error))?
    {
        Input::Request(request) => bare(invocation, &request).await.map(Reply::Report),
        Input::CustomResource(request) => cfn::handle(invocation, &request)
            .await
            .map(Reply::CustomResource)
            .map_err(|p| failed(&[p])),
        Input::Ignored => Ok(Reply::Report(invocation.empty_report())),
    }
}

async fn bare(invocation: &Invocation<'_>, request: &Request) -> Result<Report, Diagnostic> {
    let (record, report) = invocation
        .run(&[request], REPLY_BYTES)
        .await
        .map_err(|cause| match cause {
            NoPolicy::Unreadable(problem) => failed(&[problem]),
            NoPolicy::Invalid(invalid) => failure("InvalidPolicy", invalid),
        })?;
    let outcome = record.compute_outcome(request, chrono::Utc::now());
    if outcome.disposition == Disposition::Acknowledge {
        invocation.settled(request);
    }
    let named = request
        .selectors
        .iter()
        .find(|selector| request.manual && **selector != Selector::All);
    match named {
        _ if !outcome.errors.is_empty() => Err(failed(&outcome.errors)),
        Some(named) if outcome.matched_nothing && !report.lacks_a_policy() => {
            Err(failure("NotFound", named.not_found()))
        }
        _ => Ok(report),
    }
}

/// `errorType` is a stable word that callers can match on.
fn failure(error_type: &str, message: impl ToString) -> Diagnostic {
    Diagnostic {
        error_type: error_type.to_owned(),
        error_message: message.to_string(),
    }
}

fn failed(errors: &[OperationError]) -> Diagnostic {
    let error_type = match errors[0].class {
        ErrorClass::Panic => "Panic",
        ErrorClass::Denied | ErrorClass::DeniedByControlPolicy => "Denied",
        ErrorClass::Transient | ErrorClass::Stale => "Transient",
        ErrorClass::NotFound => "NotYet",
        ErrorClass::DeadlineExceeded => "OutOfTime",
        ErrorClass::Permanent => "Refused",
    };
    let mut lines: Vec<_> = errors
        .iter()
        .take(CAUSES_SHOWN)
        .map(OperationError::to_string)
        .collect();
    if errors.len() > CAUSES_SHOWN {
        lines.push(format!("and {} more", errors.len() - CAUSES_SHOWN));
    }
    failure(error_type, lines.join("\n"))
}
