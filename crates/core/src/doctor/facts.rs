//! What was seen of a deployment.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};

use crate::model::{AccountRegion, AllowedKeys, OperationError, PolicyPath};
use crate::policy::{Policy, Source};
use crate::report::finding::Finding;

const FAILED_ALARM: &str = "nodetag-failed";

/// A fact, or why it could not be had.
pub type Seen<T> = Result<T, OperationError>;

#[derive(Clone, Debug, Default)]
pub struct Stack {
    pub name: String,
    pub status: String,
    pub parameters: BTreeMap<String, String>,
    pub outputs: BTreeMap<String, String>,
}

/// The way from EventBridge through the queue to the function.
#[derive(Clone, Debug, Default)]
pub struct Delivery {
    pub rules: Vec<EventRule>,
    /// The event source mapping's id, and whether it is enabled.
    pub mapping: Option<(String, bool)>,
}

#[derive(Clone, Debug)]
pub struct EventRule {
    pub name: String,
    pub state: RuleState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleState {
    Delivers,
    Disabled,
    LostItsTarget,
    Deleted,
}

#[derive(Clone, Debug)]
pub struct Trail {
    pub name: String,
    pub arn: String,
    pub is_logging: Seen<bool>,
    pub records_writes: Seen<bool>,
}

pub struct Facts {
    pub place: AccountRegion,
    /// What a fix gives as `--profile`.
    pub profile: Option<String>,
    pub stack_name: String,
    pub stack: Seen<Option<Stack>>,
    pub delivery: Seen<Delivery>,
    pub trails: Seen<Vec<Trail>>,
    pub path: PolicyPath,
    pub policy: Seen<Vec<Source>>,
    pub dead_letters: Seen<u64>,
    /// The names of those that are firing.
    pub alarms: Seen<Vec<String>>,
    pub last_sweep: Seen<Option<DateTime<Utc>>>,
    /// Those of the function's plan, which is made only for a `policy_that_may_hold`.
    pub findings: Vec<Finding>,
}

impl Stack {
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub fn policy_path(&self) -> Option<PolicyPath> {
        self.parameter("PolicyPath")?.parse().ok()
    }

    /// None if its role may write any key.
    pub(crate) fn allowed_keys(&self) -> Option<&str> {
        self.parameter(AllowedKeys::PARAMETER)
            .filter(|list| *list != "*")
    }

    /// CloudFormation names such a stack `StackSet-NAME-UUID`.
    pub(super) fn stack_set(&self) -> Option<&str> {
        self.name.strip_prefix("StackSet-")?.rsplitn(6, '-').nth(5)
    }

    pub fn output(&self, name: &str) -> Seen<&str> {
        let missing = format!("the stack has no output {name}; check that it is nodetag's");
        let value = self.outputs.get(name).map(String::as_str);
        value.ok_or(OperationError::not_found(missing))
    }

    pub(crate) fn is_on(&self, parameter: &str) -> bool {
        self.parameter(parameter) == Some("true")
    }

    pub(super) fn notifies(&self) -> bool {
        self.parameter("AlarmTopicArn")
            .is_some_and(|topic| !topic.is_empty())
    }

    /// Two missed sweeps, and time for the metric to arrive.
    pub fn sweep_patience(&self) -> TimeDelta {
        let stated = self.parameter("SweepIntervalMinutes");
        let minutes = stated.and_then(|minutes| minutes.parse::<u32>().ok());
        TimeDelta::minutes(2 * i64::from(minutes.unwrap_or(60)) + 10)
    }
}

impl Facts {
    /// The stored policy, if a change that it holds could be why `nodetag-failed` fires.
    pub fn policy_that_may_hold(&self) -> Option<Policy> {
        let is_firing = self
            .alarms
            .iter()
            .flatten()
            .any(|alarm| alarm == FAILED_ALARM);
        if !is_firing || self.deployed()?.is_on("ReportOnly") {
            return None;
        }
        let policy = Policy::parse(self.policy.as_ref().ok()?).ok();
        policy.filter(Policy::protects_any)
    }

    pub(crate) fn deployed(&self) -> Option<&Stack> {
        self.stack.as_ref().ok()?.as_ref()
    }
}
