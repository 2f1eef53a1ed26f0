//! Whether EC2 accepts a value that an ASG is to propagate: an instance has it already, or is sent it in this run.

use crate::model::{KeyValue, OperationError, ResourceType, TagKey, TagValue};
use crate::plan::change::{Blocked, Change};
use crate::plan::context::Context;
use crate::plan::findings::kind::FindingKind;
use crate::plan::intent::Intent;
use crate::plan::resource_plan::ResourcePlan;
use crate::plan::write_results::{GroupWriteResults, WriteResults};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CanaryStatus {
    NotNeeded,
    /// A write to an instance in this run tests the value.
    Pending,
    Unavailable,
}

pub(in crate::plan) struct CanaryCheck<'a> {
    pub members: &'a [ResourcePlan],
    pub context: &'a Context<'a>,
}

impl CanaryCheck<'_> {
    /// Whether the ASG's `change` propagates a value that an instance has or accepts in this run.
    pub fn reaches_instances(&self, change: &Change) -> bool {
        let key = &change.key;
        let Some(value) = change.value_after().filter(|_| change.propagates_after()) else {
            return false;
        };
        // A restored value has propagated before, so it needs no instance.
        if change.is_blocked_by(&Blocked::NotAccepted) || change.intent.is_restore() {
            return !change.is_blocked_by(&Blocked::NotAccepted);
        }
        let is_accepted = self.get_results().is_none_or(|(_, group)| {
            TagKey::writable(key).is_some_and(|key| group.instances_accepted(&(key, value.clone())))
        });
        let is_sent = || self.iter_changes(key).any(|change| can_test(change, value));
        !self.context.fails_launches(key, value)
            && (self.is_on_instance(key, value) || (is_accepted && is_sent()))
    }

    /// Whether an instance has the value and keeps it.
    fn is_on_instance(&self, key: &str, value: &TagValue) -> bool {
        let instances = self.context.inventory.iter_instances();
        let with_value = instances.filter(|instance| instance.has_tag(key, value));
        let loses_value = |change: &&Change| {
            change.current_value() == Some(value) && change.value_after() != Some(value)
        };
        with_value.count() > self.iter_changes(key).filter(loses_value).count()
    }

    fn iter_changes(&self, key: &str) -> impl Iterator<Item = &Change> {
        let instances = self.members.iter().filter(|plan| is_instance(plan));
        instances.filter_map(move |plan| plan.changes.get(key))
    }

    pub(super) fn get_status(&self, change: &Change, (key, value): &KeyValue) -> CanaryStatus {
        let is_proven = if change.has_new_value() {
            !is_restored_launch_risk(change)
                && (self.is_on_instance(key, value) || self.context.has_no_instances())
        } else {
            // Starting to propagate needs a test even if instances have the value: launches may have failed on it.
            change.propagates_now()
        };
        // Instances that EC2 does not return yet can test the value in a later run.
        let can_wait =
            change.propagates_now() && !self.context.inventory.pending_instances.is_empty();
        if is_proven {
            CanaryStatus::NotNeeded
        } else if can_wait || self.iter_changes(key).any(|change| can_test(change, value)) {
            CanaryStatus::Pending
        } else {
            CanaryStatus::Unavailable
        }
    }

    /// Returns a reason not to propagate that is known before any write.
    pub(super) fn find_known_risk(
        &self,
        change: &Change,
        (key, value): &KeyValue,
        status: CanaryStatus,
    ) -> Option<FindingKind> {
        let untested = match status {
            CanaryStatus::Unavailable if !change.intent.is_restore() => Some(FindingKind::Untested),
            // Any other restored value has propagated without harm, so it is tested only if that is possible.
            CanaryStatus::Unavailable if is_restored_launch_risk(change) => {
                Some(FindingKind::NotRestarted)
            }
            _ => None,
        };
        let violation = self.context.find_launch_violation(key, value);
        violation.map(FindingKind::ForbiddenAtLaunch).or(untested)
    }

    /// Returns `None` until the group's members are written: the first plan assumes that every write succeeds.
    fn get_results(&self) -> Option<(&WriteResults, &GroupWriteResults)> {
        let group = self.context.get_group_results()?;
        let run = self.context.run.write_results?;
        group.are_members_written.then_some((run, group))
    }

    /// Returns a reason not to propagate from this run's write results.
    pub(super) fn find_rejection(
        &self,
        change: &Change,
        tag: &KeyValue,
        status: CanaryStatus,
    ) -> Option<FindingKind> {
        let (run, group) = self.get_results()?;
        // Other groups' results do not stop a tag that propagates here, because that would depend on the run's order.
        let is_change = change.is_change() || !change.propagates_now();
        let uses_other_groups = is_change || self.context.has_no_instances();
        let is_forbidden = run.find_forbidden(ResourceType::Instance, tag).is_some();
        if group.forbidden.contains(tag) || (uses_other_groups && is_forbidden) {
            return Some(FindingKind::RejectedByEc2);
        }
        let is_replacement = change.has_new_value() && change.propagates_now();
        let needs_proof =
            status == CanaryStatus::Pending || (is_replacement && run.is_always_denied(tag));
        (needs_proof && !group.instances_accepted(tag)).then_some(FindingKind::Untested)
    }

    /// An ASG with no instances is deferred if other groups' instances could not test its value in this run.
    pub(super) fn find_retry_reason(&self, tag: &KeyValue) -> Option<&OperationError> {
        let reason = self.get_results()?.0.find_retry_reason(tag);
        reason.filter(|_| self.context.has_no_instances())
    }

    pub(super) fn list_owners(&self, (key, value): &KeyValue) -> Vec<String> {
        let instances = self.context.inventory.iter_instances();
        let owners =
            instances.filter(|instance| instance.has_tag(key, value) && instance.is_owned(key));
        owners.map(|instance| instance.id.clone()).collect()
    }
}

fn is_restored_launch_risk(change: &Change) -> bool {
    matches!(change.intent.operation(), Intent::Restore { is_launch_risk, .. } if *is_launch_risk)
}

fn is_instance(plan: &ResourcePlan) -> bool {
    plan.resource.resource_type == ResourceType::Instance
}

/// Whether an instance ends up with `value`, and may be sent it.
fn can_test(change: &Change, value: &TagValue) -> bool {
    change.value_after() == Some(value) && !change.is_immutable()
}

/// If every instance already has a value that must be tested, one of them is sent it again.
pub(in crate::plan) fn schedule_writes(tags: &[KeyValue], members: &mut [ResourcePlan]) {
    for (key, value) in tags {
        let instances = members.iter_mut().filter(|plan| is_instance(plan));
        let changes = instances.filter_map(|plan| plan.changes.get_mut(&**key));
        let mut eligible = Vec::from_iter(changes.filter(|change| can_test(change, value)));
        if !eligible.iter().any(|change| change.has_new_value())
            && let Some(first) = eligible.first_mut()
        {
            first.is_resent = true;
        }
    }
}
