//! The organization's tag policy.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_organizations::types::EffectivePolicyType;
use nodetag_core::model::{ErrorClass, OperationError, TagPolicy};

use crate::Aws;
use crate::error::READ_TAG_POLICY;

/// Nearly everything can go on without the answer, so a far or unreachable endpoint must not use up the run.
const ATTEMPTS: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(6);

impl Aws {
    /// Empty if there is no organization, no tag policy, or no permission to read it.
    /// After any other failure the run goes on too, but an ASG with no instances gets no new value that would
    /// propagate: nothing else could judge that value. Such a group is retried.
    pub async fn tag_policy(&self) -> Result<TagPolicy, OperationError> {
        let config = (self.config.to_builder())
            .retry_config(RetryConfig::standard().with_max_attempts(ATTEMPTS))
            .timeout_config(TimeoutConfig::builder().operation_timeout(PATIENCE).build());
        let client = aws_sdk_organizations::Client::new(&config.build());
        let request = client
            .describe_effective_policy()
            .policy_type(EffectivePolicyType::TagPolicy);
        let reply = match self.call(READ_TAG_POLICY, request.send()).await {
            Ok(reply) => reply,
            Err(failure) if failure.is_not_found() || failure.class == ErrorClass::Denied => {
                return Ok(TagPolicy::default());
            }
            Err(failure) => return Err(failure),
        };
        let content = reply
            .effective_policy()
            .and_then(|policy| policy.policy_content());
        TagPolicy::parse(content.unwrap_or("{}")).map_err(|error| {
            OperationError::transient(format!(
                "the organization's tag policy cannot be read ({error})"
            ))
        })
    }
}
