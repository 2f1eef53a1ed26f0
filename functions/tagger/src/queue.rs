//! An SQS batch: its records are merged into one run, and each is then acknowledged, retried or handed over.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsMessage};
use futures::future::join_all;
use nodetag_core::execute::disposition::{Disposition, compute_retry_delay_seconds};
use nodetag_core::input::event::{self, Input, Request};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::OperationError;
use tracing::{error, info, warn};

use crate::cfn;
use crate::invocation::{Invocation, NoPolicy};

pub async fn handle(invocation: &Invocation<'_>, records: &[SqsMessage]) -> SqsBatchResponse {
    let mut requests = Vec::new();
    let mut custom_resources = Vec::new();
    let mut unfinished = Vec::new();
    for record in records {
        match read(invocation, record) {
            Ok(Input::Request(request)) => requests.push((record, request)),
            Ok(Input::CustomResource(request)) => custom_resources.push((record, request)),
            Ok(Input::Ignored) => {}
            Err(cause) => {
                error!(
                    message_id = record.message_id,
                    cause, "the record cannot be read, and will become a dead letter"
                );
                unfinished.push(record);
            }
        }
    }
    let answers = join_all(
        custom_resources
            .iter()
            .map(|(_, request)| cfn::handle(invocation, request)),
    );
    let runs = async {
        let (dry_runs, real): (Vec<_>, Vec<_>) =
            requests.iter().partition(|(_, request)| request.dry_run);
        [
            run(invocation, &real).await,
            run(invocation, &dry_runs).await,
        ]
        .concat()
    };
    let (answers, to_retry) = futures::join!(answers, runs);
    unfinished.extend(to_retry);
    unfinished.extend(
        custom_resources
            .iter()
            .zip(answers)
            .filter(|(_, answer)| answer.is_err())
            .map(|((record, _), _)| *record),
    );

    shorten_the_wait(invocation, &unfinished).await;
    let mut response = SqsBatchResponse::default();
    unfinished
        .iter()
        .for_each(|record| response.add_failure(record.message_id.clone().unwrap_or_default()));
    response
}

fn read(invocation: &Invocation<'_>, record: &SqsMessage) -> Result<Input, String> {
    let (body, path) = (
        record.body.as_deref().unwrap_or_default(),
        &invocation.settings.policy_path,
    );
    let parsed = OperationError::catch_panic(|| event::parse_text(body, path))
        .map_err(|problem| problem.message)?;
    parsed.map_err(|invalid| invalid.to_string())
}

/// Returns the records to try again.
async fn run<'r>(
    invocation: &Invocation<'_>,
    records: &[&(&'r SqsMessage, Request)],
) -> Vec<&'r SqsMessage> {
    if records.is_empty() {
        return Vec::new();
    }
    let requests: Vec<_> = records.iter().map(|(_, request)| request).collect();
    let run_record = match invocation.run(&requests, 0).await {
        Ok((run_record, _)) => run_record,
        Err(NoPolicy::Unreadable(_)) => return records.iter().map(|(record, _)| *record).collect(),
        // Its metric raises an alarm, and mending the policy starts a sweep.
        Err(NoPolicy::Invalid(_)) => return Vec::new(),
    };
    let now = chrono::Utc::now();
    let mut to_retry = Vec::new();
    let mut handing_over = Vec::new();
    let mut rest = Vec::new();
    for (record, request) in records {
        let outcome = run_record.compute_outcome(request, now);
        match outcome.disposition {
            Disposition::Acknowledge => {
                invocation.settled(request);
                if request.manual && outcome.matched_nothing && request.selectors != [Selector::All]
                {
                    warn!(message_id = record.message_id, selector = %request.selectors[0], "no node group matches");
                }
            }
            Disposition::Retry => {
                let cause = outcome.errors.first().map(OperationError::to_string);
                warn!(
                    message_id = record.message_id,
                    receives = receives(record),
                    cause,
                    "the record will be tried again"
                );
                to_retry.push(*record);
            }
            Disposition::Requeue => handing_over.push((*record, request)),
        }
        rest.extend(outcome.replays);
    }
    match hand_over(invocation, rest, requests[0].dry_run).await {
        Ok(()) => handing_over
            .iter()
            .for_each(|(_, request)| invocation.settled(request)),
        Err(problem) => {
            invocation.failed(&problem);
            to_retry.extend(handing_over.iter().map(|(record, _)| record));
        }
    }
    to_retry
}

/// Each replay names one node group, so it queues nothing more: Lambda cuts off a longer chain.
async fn hand_over(
    invocation: &Invocation<'_>,
    mut groups: Vec<Selector>,
    dry_run: bool,
) -> Result<(), OperationError> {
    groups.sort();
    groups.dedup();
    let replays: Vec<_> = groups
        .iter()
        .filter_map(|group| group.to_input(dry_run))
        .map(|input| input.to_string())
        .collect();
    if replays.is_empty() {
        return Ok(());
    }
    let no_queue = || {
        OperationError::transient(
            "NODETAG_QUEUE_URL is not set, so the rest of the sweep cannot be queued",
        )
    };
    invocation
        .aws_to_the_end
        .enqueue(
            invocation
                .settings
                .queue_url
                .as_deref()
                .ok_or_else(no_queue)?,
            &replays,
        )
        .await?;
    info!(
        nodegroups = replays.len(),
        "queued the unfinished node groups"
    );
    Ok(())
}

fn receives(record: &SqsMessage) -> u32 {
    record
        .attributes
        .get("ApproximateReceiveCount")
        .and_then(|count| count.parse().ok())
        .unwrap_or(1)
}

/// If this fails, the records still come back, after the queue's long visibility timeout.
async fn shorten_the_wait(invocation: &Invocation<'_>, records: &[&SqsMessage]) {
    let Some(queue_url) = invocation
        .settings
        .queue_url
        .as_deref()
        .filter(|_| !records.is_empty())
    else {
        return;
    };
    let waits: Vec<_> = records
        .iter()
        .filter_map(|r| {
            Some((
                r.receipt_handle.clone()?,
                compute_retry_delay_seconds(receives(r)),
            ))
        })
        .collect();
    if let Err(problem) = invocation
        .aws_to_the_end
        .retry_after(queue_url, &waits)
        .await
    {
        invocation.failed(&problem);
    }
}
