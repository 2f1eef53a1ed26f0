//! The CloudFormation custom resource. Unanswered, a stack waits for an hour, so every path here ends in an answer.

use std::collections::BTreeSet;
use std::time::Duration;

use nodetag_aws::catch_panic;
use nodetag_core::input::event::{Awaits, CustomResource, Request};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{GroupKind, OperationError};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::sleep;
use tracing::info;

use crate::invocation::{Invocation, NoPolicy};

const POLL: Duration = Duration::from_secs(2);
const ATTEMPTS: usize = 3;
/// A whole answer is at most 4096 bytes.
const REASON_BYTES: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Answer {
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    physical_resource_id: String,
    stack_id: String,
    request_id: String,
    logical_resource_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

/// Fails only if the answer could not be delivered.
pub async fn handle(
    invocation: &Invocation<'_>,
    request: &CustomResource,
) -> Result<Answer, OperationError> {
    let result = match &request.group {
        _ if request.is_delete => Ok(None),
        Ok((cluster, name)) => {
            let work = tag(
                invocation,
                Selector::Managed {
                    cluster: cluster.clone(),
                    name: name.clone(),
                },
            );
            catch_panic(work)
                .await
                .map(Some)
                .map_err(|problem| problem.to_string())
        }
        Err(mistake) => Err(format!(
            "the resource takes ClusterName and NodegroupName: {mistake}"
        )),
    };
    // Only a successful update may change the id: CloudFormation then deletes the old one.
    let named = request
        .group
        .as_ref()
        .ok()
        .map(|(cluster, name)| format!("{cluster}/{name}"));
    let kept = request
        .physical_id
        .clone()
        .filter(|id| !id.is_empty() && !matches!(result, Ok(Some(_))));
    let answer = Answer {
        status: if result.is_ok() { "SUCCESS" } else { "FAILED" },
        reason: result
            .as_ref()
            .err()
            .map(|reason| reason[..reason.floor_char_boundary(REASON_BYTES)].to_owned()),
        physical_resource_id: kept.or(named).unwrap_or_else(|| "nodetag".into()),
        stack_id: request.stack_id.clone(),
        request_id: request.request_id.clone(),
        logical_resource_id: request.logical_id.clone(),
        data: result
            .ok()
            .flatten()
            .map(|asg| json!({"AutoScalingGroupName": asg})),
    };
    info!(
        stack = answer.stack_id,
        resource = answer.logical_resource_id,
        status = answer.status,
        reason = answer.reason,
        "custom resource"
    );
    deliver(invocation, &request.response_url, &answer)
        .await
        .inspect_err(|problem| invocation.failed(problem))?;
    Ok(answer)
}

/// Returns the ASG's name. Tags that fail do not fail the user's stack: they raise an alarm, and the sweep tries again.
async fn tag(invocation: &Invocation<'_>, selector: Selector) -> Result<String, OperationError> {
    let request = Request {
        selectors: vec![selector],
        awaits: Awaits::Asg,
        ..Request::default()
    };
    let asg = wait_for_asg(invocation, &request).await?;
    for attempt in 1..=ATTEMPTS {
        let errors = match invocation.run(&[&request], 0).await {
            Ok((record, _)) => record.compute_outcome(&request, chrono::Utc::now()).errors,
            Err(NoPolicy::Unreadable(problem)) => vec![problem],
            Err(NoPolicy::Invalid(_)) => Vec::new(),
        };
        if errors
            .iter()
            .all(|problem| problem.class.requires_operator_action())
        {
            break;
        }
        if attempt == ATTEMPTS || invocation.aws.winding_down().is_some() {
            invocation.metrics.borrow_mut().failed += 1;
            break;
        }
        sleep(POLL).await;
        invocation.forget_policy().await;
    }
    Ok(asg)
}

async fn wait_for_asg(
    invocation: &Invocation<'_>,
    request: &Request,
) -> Result<String, OperationError> {
    let selectors = BTreeSet::from_iter(request.selectors.iter().cloned());
    let kinds = [GroupKind::Managed].into();
    loop {
        let found = invocation.aws.discover(&selectors, &kinds).await;
        // A node group that was replaced under the same name can still have its old ASG, which is being deleted.
        let mut living = found
            .groups
            .iter()
            .filter(|found| found.exclusion.is_none());
        if let Some(asg) = living.find_map(|found| found.group.asg()) {
            return Ok(asg.to_owned());
        }
        let absent = || {
            OperationError::not_found(format!(
                "{} has no ASG; check both names",
                request.selectors[0]
            ))
        };
        let problem = found.errors().pop_first().cloned().unwrap_or_else(absent);
        if problem.class.requires_operator_action() || invocation.aws.winding_down().is_some() {
            return Err(problem);
        }
        sleep(POLL).await;
    }
}

async fn deliver(
    invocation: &Invocation<'_>,
    url: &str,
    answer: &Answer,
) -> Result<(), OperationError> {
    let body = json!(answer).to_string();
    let put = async || {
        let client = reqwest::Client::builder()
            .timeout(Duration::from_secs(4))
            .build()?;
        // The URL's signature covers an empty content type.
        client
            .put(url)
            .header("Content-Type", "")
            .body(body.clone())
            .send()
            .await?
            .error_for_status()
            .map(drop)
    };
    let attempts = async {
        for _ in 1..ATTEMPTS {
            if put().await.is_ok() {
                return Ok(());
            }
            sleep(Duration::from_millis(300)).await;
        }
        put().await
    };
    invocation
        .aws_to_the_end
        .in_time(attempts)
        .await?
        .map_err(|error: reqwest::Error| {
            OperationError::transient(format!(
                "CloudFormation did not take the answer: {}",
                error.without_url()
            ))
        })
}
