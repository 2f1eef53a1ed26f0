//! The planner's inputs, apart from the intents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::approval::Approval;
use super::change::Change;
use super::findings::kind::FindingKind;
use super::write_results::{GroupWriteResults, WriteResults};
use crate::input::event::EventEvidence;
use crate::model::text::contains_quoted;
use crate::model::{
    AllowedKeys, Inventory, OperationError, Resource, ResourceType, TagPolicy, TagState, TagValue,
    Violation,
};
use crate::policy::matched::Matched;

/// Who writes the plan. `protect` binds only the function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlanMode {
    #[default]
    Cli,
    /// Like `Cli`, with a `held` finding for each change that the function would hold.
    Preview,
    Function,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Enforces the policy. Only such a plan has warnings and reserves capacity for controllers' keys.
    Enforce,
    Undo,
    /// Deletes the test tag of `verify`, even from excluded resources.
    Cleanup,
}

/// The state of the run that requests a plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunContext<'a> {
    pub(crate) plan_mode: PlanMode,
    /// `None` if the writer's role may write every key.
    pub(crate) allowed_keys: Option<&'a AllowedKeys>,
    pub(crate) now: DateTime<Utc>,
    pub(crate) approval: Option<&'a Approval>,
    /// `None` if it has not been read.
    pub(crate) tag_policy: Option<&'a Result<TagPolicy, OperationError>>,
    pub(crate) write_results: Option<&'a WriteResults>,
    /// The details of recent events about the group.
    pub(crate) evidence: &'a [EventEvidence],
    /// Only some of the group's instances were read.
    pub(crate) is_partial: bool,
}

/// A held tag that a resource passes on to the resources below it.
#[derive(Clone, Debug)]
pub(super) struct HeldValue {
    pub tag: TagState,
    /// The policy's value. `None` if the policy has none.
    pub desired: Option<TagValue>,
}

pub(super) type HeldValues = BTreeMap<Arc<str>, HeldValue>;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(crate) inventory: &'a Inventory,
    pub(crate) policy: &'a Matched<'a>,
    pub(crate) run: RunContext<'a>,
    purpose: Purpose,
    /// The keys of the ASG that keep their current tag, because no instance accepts the replacement.
    pub(super) pinned_keys: &'a BTreeSet<Arc<str>>,
    /// The values that are held on the resources above the one being planned.
    pub(super) inherited_holds: &'a HeldValues,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        inventory: &'a Inventory,
        policy: &'a Matched,
        purpose: Purpose,
        run: RunContext<'a>,
    ) -> Self {
        Self {
            inventory,
            policy,
            run,
            purpose,
            pinned_keys: const { &BTreeSet::new() },
            inherited_holds: const { &HeldValues::new() },
        }
    }

    pub(crate) fn with_run(mut self, run: RunContext<'a>) -> Self {
        self.run = run;
        self
    }

    pub(super) fn with_pinned_keys(mut self, pinned_keys: &'a BTreeSet<Arc<str>>) -> Self {
        self.pinned_keys = pinned_keys;
        self
    }

    pub(super) fn with_holds(mut self, inherited_holds: &'a HeldValues) -> Self {
        self.inherited_holds = inherited_holds;
        self
    }

    pub(super) fn is_enforcing(&self) -> bool {
        self.purpose == Purpose::Enforce
    }

    pub(super) fn honors_exclusions(&self) -> bool {
        self.purpose != Purpose::Cleanup
    }

    /// Whether `protect` binds this run for `key`.
    pub(super) fn is_protected(&self, key: &str) -> bool {
        self.run.plan_mode == PlanMode::Function && self.policy.settings(key).is_protected
    }

    pub(super) fn find_violation(
        &self,
        target: ResourceType,
        key: &str,
        value: &str,
    ) -> Option<Violation> {
        let tag_policy = self.run.tag_policy?.as_ref().ok()?;
        tag_policy.find_violation(target, key, value)
    }

    /// Judges the planned value of `change`. A value that an ASG propagates is judged as an instance's.
    pub(super) fn find_planned_violation(
        &self,
        change: &Change,
        resource: &Resource,
    ) -> Option<Violation> {
        let target = change.is_launch_value().then_some(ResourceType::Instance);
        let target = target.unwrap_or(resource.resource_type);
        self.find_violation(target, &change.key, change.value_after()?)
    }

    /// Returns the violation for which EC2 would reject the tag on an instance.
    pub(super) fn find_launch_violation(&self, key: &str, value: &str) -> Option<Violation> {
        let violation = self.find_violation(ResourceType::Instance, key, value);
        violation.filter(|violation| violation.is_enforced)
    }

    /// Returns a finding if Auto Scaling has just reported a failed launch that names `key`.
    pub(super) fn find_launch_failure(&self, key: &str) -> Option<FindingKind> {
        let mut events = self.run.evidence.iter();
        events.find_map(|event| match event {
            EventEvidence::LaunchFailed(message) if contains_quoted(message, key) => {
                Some(FindingKind::LaunchFailed(message.clone()))
            }
            _ => None,
        })
    }

    pub(super) fn fails_launches(&self, key: &str, value: &str) -> bool {
        self.find_launch_violation(key, value).is_some() || self.find_launch_failure(key).is_some()
    }

    pub(super) fn get_group_results(&self) -> Option<&'a GroupWriteResults> {
        self.run.write_results?.get_group(&self.inventory.group)
    }

    /// Whether AWS has rejected the change to `key` in this run.
    pub(super) fn has_failed(&self, resource: &Resource, key: &str) -> bool {
        let results = self.get_group_results();
        results.is_some_and(|results| results.has_failed(&resource.id, key))
    }

    pub(super) fn has_no_instances(&self) -> bool {
        !self.run.is_partial && self.inventory.has_no_instances()
    }
}
