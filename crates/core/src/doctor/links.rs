//! The links between an event and a tag in a deployed stack, and which of them is broken.

use chrono::{DateTime, Utc};

use super::facts::{Delivery, EventRule, Facts, RuleState, Seen, Stack, Trail};
use super::health::{Health, broken, good};
use crate::model::text::pluralize;
use crate::model::{ErrorClass, OperationError, ShellCommand};
use crate::report::finding::describe_held;

/// The template fixes it, so that there is one in each account and region.
pub const LOG_GROUP: &str = "/aws/lambda/nodetag";

const WORKING: [&str; 4] = [
    "CREATE_COMPLETE",
    "UPDATE_COMPLETE",
    "IMPORT_COMPLETE",
    "UPDATE_ROLLBACK_COMPLETE",
];

impl Facts {
    pub(super) fn examine(&self, now: DateTime<Utc>) -> Vec<(&'static str, Seen<Health>)> {
        let mut links = vec![("stack", self.stack_health())];
        if let Some(stack) = self.deployed() {
            links.push(("version", self.version_health(stack)));
        }
        links.extend([
            ("rules", self.rules_health(|_| true)),
            ("CloudTrail", self.trails_health()),
            ("policy", self.policy_health()),
            ("kinds", self.kinds_health()),
        ]);
        if let Some(list) = self.deployed().and_then(Stack::allowed_keys) {
            links.push(("keys", self.keys_health(list)));
        }
        links.extend(self.probe_health().map(|health| ("verify", health)));
        links.push(("dead letters", self.dead_letters_health()));
        links.push(("last sweep", self.sweep_health(now)));
        // `doctor` does not need the permission to read alarms.
        let is_denied = matches!(&self.alarms, Err(problem) if problem.class == ErrorClass::Denied);
        if let Some(stack) = self.deployed().filter(|_| !is_denied) {
            links.push(("alarms", self.alarms_health(stack)));
        }
        links
    }

    pub(crate) fn alarms_health(&self, stack: &Stack) -> Seen<Health> {
        let firing = self.alarms.clone()?;
        let note = if stack.notifies() {
            ""
        } else {
            "; no topic is set (AlarmTopicArn), so nobody is notified"
        };
        if firing.is_empty() {
            return good(format!("none is firing{note}"));
        }
        let firing = firing.join(", ");
        if let Some(held) = describe_held(&self.findings) {
            let apply = self.on_path(ShellCommand::new("nodetag apply"));
            let cause = format!("firing: {firing}{note}; {held}; `apply` shows them, and asks");
            return broken(cause, apply);
        }
        broken(format!("firing: {firing}{note}"), self.show_log())
    }

    /// Its recent warnings and errors.
    pub(crate) fn show_log(&self) -> ShellCommand {
        let tail = ShellCommand::new("aws logs tail")
            .flag(LOG_GROUP)
            .flag("--since 3h");
        self.here(tail.option("--filter-pattern", [r#"{ $.level != "INFO" }"#]))
    }

    fn stack_health(&self) -> Seen<Health> {
        let name = &self.stack_name;
        let Some(stack) = self.stack.clone()? else {
            let cause = format!("there is no stack `{name}` in this region");
            return broken(cause, self.deploy(&[]));
        };
        let status = format!("`{name}` is {}", stack.status);
        let is_working = WORKING.contains(&stack.status.as_str());
        if is_working && stack.is_on("ReportOnly") {
            good(format!("{status}, in report-only mode: it writes no tag"))
        } else if is_working {
            good(status)
        } else if stack.status.ends_with("_IN_PROGRESS") {
            Err(OperationError::not_found(status))
        } else if stack.status == "ROLLBACK_COMPLETE" {
            broken(status, self.recreate())
        } else {
            let events = "aws cloudformation describe-stack-events";
            broken(status, self.command(events, "--stack-name", name))
        }
    }

    /// `matters` chooses the rules by name.
    pub(crate) fn rules_health(&self, matters: impl Fn(&str) -> bool) -> Seen<Health> {
        let Delivery { rules, mapping } = self.delivery.clone()?;
        for EventRule { name, state } in rules.iter().filter(|rule| matters(&rule.name)) {
            let (fault, fix) = match state {
                RuleState::Delivers => continue,
                RuleState::Disabled => (
                    "is disabled",
                    self.command("aws events enable-rule", "--name", name),
                ),
                RuleState::LostItsTarget => ("does not send to the queue", self.put_target(name)),
                RuleState::Deleted => ("has been deleted", self.recreate()),
            };
            return broken(format!("{name} {fault}"), fix);
        }
        match mapping {
            _ if rules.is_empty() => broken("the stack has no rules", self.recreate()),
            None => broken("the function does not read the queue", self.recreate()),
            Some((id, false)) => {
                let update = ShellCommand::new("aws lambda update-event-source-mapping");
                let fix = self.here(update.option("--uuid", [id]).flag("--enabled"));
                broken("the function's reading of the queue is disabled", fix)
            }
            Some((_, true)) => {
                let rules = pluralize(rules.len(), "rule");
                good(format!(
                    "{rules} enabled, and the function reads their queue"
                ))
            }
        }
    }

    fn put_target(&self, rule: &str) -> ShellCommand {
        let queue = self
            .deployed()
            .and_then(|stack| stack.output("QueueArn").ok());
        let target = format!("Id=Queue,Arn={}", queue.unwrap_or("QUEUE_ARN"));
        let put = ShellCommand::new("aws events put-targets").option("--rule", [rule]);
        self.here(put.option("--targets", [target]))
    }

    fn dead_letters_health(&self) -> Seen<Health> {
        let letters = self.dead_letters.clone()?;
        if letters == 0 {
            return good("none".into());
        }
        let cause = format!("{letters} waiting; first fix the cause that the function's log names");
        broken(cause, self.on_stack("nodetag replay --dead-letters"))
    }

    fn sweep_health(&self, now: DateTime<Utc>) -> Seen<Health> {
        let age = self.last_sweep.clone()?.map(|last| now - last);
        let stack = self.deployed().cloned().unwrap_or_default();
        let patience = stack.sweep_patience();
        if let Some(age) = age.filter(|age| *age <= patience) {
            let minutes = ((age.num_seconds() + 30) / 60).try_into().unwrap_or(0);
            return good(format!("about {} ago", pluralize(minutes, "minute")));
        }
        let minutes = patience.num_minutes();
        let cause = format!(
            "none in {minutes} minutes; a replay sweeps once, so check the stack's schedule too"
        );
        broken(cause, self.on_stack("nodetag replay --all"))
    }

    pub(crate) fn trails_health(&self) -> Seen<Health> {
        let mut trails = self.trails.clone()?;
        trails.retain(|trail| trail.records_writes != Ok(false));
        let recording = || trails.iter().filter(|trail| trail.records_writes.is_ok());
        if let Some(trail) = recording().find(|trail| trail.is_logging == Ok(true)) {
            return good(format!("{} is logging", trail.name));
        }
        // A trail that could not be read may be the one that works.
        for trail in trails.iter().filter(|trail| trail.is_logging != Ok(false)) {
            trail.is_logging.clone().and(trail.records_writes.clone())?;
        }
        let effect = "so EKS and Auto Scaling calls wait for the next launch or sweep";
        let start = |name| self.command("aws cloudtrail start-logging", "--name", name);
        if let Some(Trail { name, arn, .. }) = recording().next() {
            return broken(format!("{name} is not logging, {effect}"), start(arn));
        }
        let create =
            ShellCommand::new("aws cloudtrail create-trail --name events --s3-bucket-name BUCKET");
        let cause = format!("no trail records management writes in this region, {effect}");
        broken(cause, self.here(create).then(start("events")))
    }
}
