//! Invokes the deployed function, and gives it its dead letters again.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_lambda::primitives::Blob;
use nodetag_core::model::OperationError;
use nodetag_core::report::Report;
use serde_json::Value;

use crate::Aws;

/// Just past the longest that Lambda lets a function run.
const LONGEST_RUN: Duration = Duration::from_secs(910);

impl Aws {
    pub async fn invoke(&self, function: &str, input: &Value) -> Result<Report, OperationError> {
        // A second attempt would hide the first one's changes from the report.
        let config = (self.config.to_builder())
            .retry_config(RetryConfig::disabled())
            .timeout_config(
                TimeoutConfig::builder()
                    .operation_timeout(LONGEST_RUN)
                    .operation_attempt_timeout(LONGEST_RUN)
                    .build(),
            );
        let request = aws_sdk_lambda::Client::new(&config.build())
            .invoke()
            .function_name(function)
            .payload(Blob::new(input.to_string()));
        let missing =
            format!("there is no function `{function}` in this region; run `nodetag doctor`");
        let reply = self.find("lambda:InvokeFunction", request.send()).await?;
        let reply = reply.ok_or(OperationError::transient(missing))?;
        let payload = reply.payload().map_or(&[][..], AsRef::as_ref);
        if reply.function_error.is_some() {
            let error: Value = serde_json::from_slice(payload).unwrap_or_default();
            return Err(OperationError::transient(format!(
                "the function failed: {}",
                error["errorMessage"].as_str().unwrap_or("see its log")
            )));
        }
        serde_json::from_slice(payload).map_err(|error| {
            OperationError::transient(format!(
                "the function's reply is not a report ({error}); check that `{function}` is nodetag"
            ))
        })
    }

    /// Starts moving them. SQS finishes in the background.
    pub async fn return_dead_letters(
        &self,
        dead_letter_queue_arn: &str,
        queue_arn: &str,
    ) -> Result<(), OperationError> {
        let request = aws_sdk_sqs::Client::new(&self.config).start_message_move_task();
        self.call(
            "sqs:StartMessageMoveTask",
            request
                .source_arn(dead_letter_queue_arn)
                .destination_arn(queue_arn)
                .send(),
        )
        .await?;
        Ok(())
    }
}
