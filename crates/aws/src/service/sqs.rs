//! The function's own queue: backing off, and queueing what a sweep left.

use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::BuildError;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, SendMessageBatchRequestEntry,
};
use futures::future::{join_all, try_join_all};
use nodetag_core::model::OperationError;

use crate::Aws;
use crate::error::unbuilt;

const ENTRIES_PER_CALL: usize = 10;

fn entries<T, E>(
    items: &[T],
    entry: impl Fn(String, &T) -> Result<E, BuildError>,
) -> Result<Vec<E>, OperationError> {
    let built = items
        .iter()
        .enumerate()
        .map(|(at, item)| entry(at.to_string(), item));
    built.collect::<Result<_, _>>().map_err(unbuilt)
}

/// A batch call succeeds even when its entries fail.
fn all_taken(action: &'static str, failed: &[BatchResultErrorEntry]) -> Result<(), OperationError> {
    let problem = |entry: &BatchResultErrorEntry| {
        OperationError::transient(format!("{action} failed ({})", entry.code)).with_response(
            action,
            &entry.code,
            entry.message().unwrap_or_default(),
        )
    };
    failed.first().map(problem).map_or(Ok(()), Err)
}

impl Aws {
    pub async fn enqueue(&self, queue_url: &str, bodies: &[String]) -> Result<(), OperationError> {
        const ACTION: &str = "sqs:SendMessage";
        let sqs = &Client::new(&self.config);
        let calls = bodies.chunks(ENTRIES_PER_CALL).map(|bodies| async move {
            let entries = entries(bodies, |id, body| {
                SendMessageBatchRequestEntry::builder()
                    .id(id)
                    .message_body(body)
                    .build()
            })?;
            let request = sqs
                .send_message_batch()
                .queue_url(queue_url)
                .set_entries(Some(entries));
            all_taken(ACTION, self.call(ACTION, request.send()).await?.failed())
        });
        try_join_all(calls).await.map(drop)
    }

    /// Brings each record, by its receipt handle, back after so many seconds.
    pub async fn retry_after(
        &self,
        queue_url: &str,
        records: &[(String, i32)],
    ) -> Result<(), OperationError> {
        const ACTION: &str = "sqs:ChangeMessageVisibility";
        let sqs = &Client::new(&self.config);
        let calls = records.chunks(ENTRIES_PER_CALL).map(|records| async move {
            let entries = entries(records, |id, (handle, seconds)| {
                ChangeMessageVisibilityBatchRequestEntry::builder()
                    .id(id)
                    .receipt_handle(handle)
                    .visibility_timeout(*seconds)
                    .build()
            })?;
            let request = sqs
                .change_message_visibility_batch()
                .queue_url(queue_url)
                .set_entries(Some(entries));
            all_taken(ACTION, self.call(ACTION, request.send()).await?.failed())
        });
        join_all(calls).await.into_iter().collect()
    }
}
