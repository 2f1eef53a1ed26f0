//! Gathers the facts that `doctor` judges.

use aws_sdk_cloudtrail::operation::get_event_selectors::GetEventSelectorsOutput;
use aws_sdk_cloudtrail::types::{AdvancedEventSelector, ReadWriteType};
use aws_sdk_cloudwatch::primitives::DateTime as SdkTime;
use aws_sdk_cloudwatch::types::{StateValue, Statistic};
use aws_sdk_eventbridge::types::RuleState::Disabled;
use aws_sdk_sqs::types::QueueAttributeName;
use chrono::{DateTime, TimeDelta, Utc};
use futures::future::{join_all, try_join_all};
use nodetag_core::doctor::facts::{Delivery, EventRule, Facts, RuleState, Seen, Stack, Trail};
use nodetag_core::doctor::fix::DEFAULT_STACK;
use nodetag_core::model::{AccountRegion, OperationError, PolicyPath};

use crate::Aws;
use crate::service::time;

const DESCRIBE_RESOURCES: &str = "cloudformation:DescribeStackResources";

impl Aws {
    /// With no path, the policy is read where the stack says.
    pub async fn health(
        &self,
        place: &AccountRegion,
        stack_name: &str,
        path: Option<PolicyPath>,
        now: DateTime<Utc>,
    ) -> Facts {
        let stack = self.stack(stack_name).await;
        let deployed = stack.as_ref().ok().and_then(Option::as_ref);
        let stack_name = deployed.map_or(stack_name, |stack| &stack.name).to_owned();
        let path = path.or_else(|| deployed?.policy_path()).unwrap_or_default();
        let needed = || deployed.ok_or_else(|| OperationError::not_found("this needs the stack"));
        let (delivery, trails, policy, dead_letters, last_sweep, alarms) = futures::join!(
            async { self.delivery(needed()?).await },
            self.trails(),
            self.stored_policy(&path),
            async { self.dead_letters(needed()?).await },
            async { self.last_sweep(now, needed()?.sweep_patience()).await },
            async {
                needed()?;
                self.firing_alarms().await
            },
        );
        Facts {
            place: place.clone(),
            profile: None,
            stack_name,
            stack,
            delivery,
            trails,
            path,
            policy,
            dead_letters,
            last_sweep,
            alarms,
            findings: Vec::new(),
        }
    }

    /// A StackSet names its stacks itself, so one that is not under the default name is found by a rule of its own.
    pub async fn stack(&self, name: &str) -> Seen<Option<Stack>> {
        let named = self.stack_named(name).await?;
        if named.is_some() || name != DEFAULT_STACK {
            return Ok(named);
        }
        let request = aws_sdk_cloudformation::Client::new(&self.config).describe_stack_resources();
        let request = request.physical_resource_id("nodetag-launches");
        let reply = self.find(DESCRIBE_RESOURCES, request.send()).await?;
        match reply.and_then(|reply| reply.stack_resources?.pop()?.stack_name) {
            Some(name) => self.stack_named(&name).await,
            None => Ok(None),
        }
    }

    async fn stack_named(&self, name: &str) -> Seen<Option<Stack>> {
        let client = aws_sdk_cloudformation::Client::new(&self.config);
        let request = client.describe_stacks().stack_name(name).send();
        let reply = self.find("cloudformation:DescribeStacks", request).await?;
        let Some(stack) = reply.and_then(|reply| reply.stacks?.pop()) else {
            return Ok(None);
        };
        let status = stack.stack_status.map(|status| status.to_string());
        let parameters = stack.parameters.into_iter().flatten();
        let parameters = parameters.filter_map(|p| p.parameter_key.zip(p.parameter_value));
        let outputs = stack.outputs.into_iter().flatten();
        let outputs = outputs.filter_map(|o| o.output_key.zip(o.output_value));
        Ok(Some(Stack {
            name: name.to_owned(),
            status: status.unwrap_or_default(),
            parameters: parameters.collect(),
            outputs: outputs.collect(),
        }))
    }

    async fn delivery(&self, stack: &Stack) -> Seen<Delivery> {
        let (queue, function) = (stack.output("QueueArn")?, stack.output("FunctionName")?);
        let client = aws_sdk_cloudformation::Client::new(&self.config);
        let request = client.describe_stack_resources().stack_name(&stack.name);
        let reply = self.call(DESCRIBE_RESOURCES, request.send()).await?;
        let resources = reply.stack_resources().iter();
        let rules = resources.filter(|rule| rule.resource_type() == Some("AWS::Events::Rule"));
        let names = rules.filter_map(|rule| rule.physical_resource_id());
        let rules = try_join_all(names.map(|name| self.rule(name, queue))).await?;

        let request = aws_sdk_lambda::Client::new(&self.config).list_event_source_mappings();
        let request = request.function_name(function).event_source_arn(queue);
        let reply = self
            .call("lambda:ListEventSourceMappings", request.send())
            .await?;
        let mapping = reply.event_source_mappings().first().map(|mapping| {
            let is_off = matches!(mapping.state(), Some("Disabled" | "Disabling" | "Deleting"));
            (mapping.uuid().unwrap_or_default().to_owned(), !is_off)
        });
        Ok(Delivery { rules, mapping })
    }

    async fn rule(&self, name: &str, queue_arn: &str) -> Seen<EventRule> {
        let events = aws_sdk_eventbridge::Client::new(&self.config);
        let request = events.describe_rule().name(name).send();
        let state = match self.find("events:DescribeRule", request).await? {
            None => RuleState::Deleted,
            Some(rule) if rule.state == Some(Disabled) => RuleState::Disabled,
            Some(_) => {
                let request = events.list_targets_by_rule().rule(name).send();
                let reply = self.call("events:ListTargetsByRule", request).await?;
                if reply.targets().iter().any(|target| target.arn == queue_arn) {
                    RuleState::Delivers
                } else {
                    RuleState::LostItsTarget
                }
            }
        };
        let name = name.to_owned();
        Ok(EventRule { name, state })
    }

    /// Shadow trails count: they are the organization's, or another region's multi-region ones.
    async fn trails(&self) -> Seen<Vec<Trail>> {
        let cloudtrail = aws_sdk_cloudtrail::Client::new(&self.config);
        let request = cloudtrail.describe_trails().include_shadow_trails(true);
        let reply = self
            .call("cloudtrail:DescribeTrails", request.send())
            .await?;
        let listed = reply.trail_list.into_iter().flatten();
        let named = listed.filter_map(|trail| trail.name.zip(trail.trail_arn));
        let trails = named.map(async |(name, arn)| {
            let request = cloudtrail.get_trail_status().name(&arn).send();
            let status = self.call("cloudtrail:GetTrailStatus", request).await;
            let request = cloudtrail.get_event_selectors().trail_name(&arn).send();
            let selectors = self.call("cloudtrail:GetEventSelectors", request).await;
            Trail {
                name,
                arn,
                is_logging: status.map(|status| status.is_logging == Some(true)),
                records_writes: selectors.map(|selectors| records_writes(&selectors)),
            }
        });
        Ok(join_all(trails).await)
    }

    pub async fn dead_letters(&self, stack: &Stack) -> Seen<u64> {
        let waiting = QueueAttributeName::ApproximateNumberOfMessages;
        let request = aws_sdk_sqs::Client::new(&self.config)
            .get_queue_attributes()
            .queue_url(stack.output("DeadLetterQueueUrl")?);
        let reply = self
            .call(
                "sqs:GetQueueAttributes",
                request.attribute_names(waiting.clone()).send(),
            )
            .await?;
        let count = reply
            .attributes()
            .and_then(|attributes| attributes.get(&waiting)?.parse().ok());
        count.ok_or_else(|| OperationError::transient("SQS gave no count"))
    }

    async fn firing_alarms(&self) -> Seen<Vec<String>> {
        let request = aws_sdk_cloudwatch::Client::new(&self.config).describe_alarms();
        let request = request
            .alarm_name_prefix("nodetag-")
            .state_value(StateValue::Alarm)
            .max_records(100);
        let reply = self
            .call("cloudwatch:DescribeAlarms", request.send())
            .await?;
        Ok(reply
            .metric_alarms
            .into_iter()
            .flatten()
            .filter_map(|alarm| alarm.alarm_name)
            .collect())
    }

    async fn last_sweep(
        &self,
        now: DateTime<Utc>,
        within: TimeDelta,
    ) -> Seen<Option<DateTime<Utc>>> {
        // CloudWatch gives at most 1440 points.
        let period = 60 * (1 + i32::try_from(within.num_days()).unwrap_or(0));
        let request = (aws_sdk_cloudwatch::Client::new(&self.config).get_metric_statistics())
            .namespace("nodetag")
            .metric_name("Sweeps")
            .statistics(Statistic::Sum)
            .period(period)
            .start_time(SdkTime::from_secs((now - within).timestamp()))
            .end_time(SdkTime::from_secs(now.timestamp()));
        let reply = self
            .call("cloudwatch:GetMetricStatistics", request.send())
            .await?;
        let sweeps = reply
            .datapoints()
            .iter()
            .filter(|point| point.sum.is_some_and(|sum| sum > 0.0));
        Ok(sweeps.filter_map(|point| time(point.timestamp?)).max())
    }
}

fn records_writes(selectors: &GetEventSelectorsOutput) -> bool {
    let has = |selector: &AdvancedEventSelector, field: &str, value: &str| {
        selector
            .field_selectors()
            .iter()
            .any(|f| f.field == field && f.equals() == [value])
    };
    let mut basic = selectors.event_selectors().iter();
    basic.any(|s| {
        s.include_management_events != Some(false)
            && s.read_write_type != Some(ReadWriteType::ReadOnly)
    }) || selectors
        .advanced_event_selectors()
        .iter()
        .any(|s| has(s, "eventCategory", "Management") && !has(s, "readOnly", "true"))
}
