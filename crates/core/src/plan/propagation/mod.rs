//! Decides which of nodetag's tags on an ASG propagate at launch.
//!
//! An ASG accepts any value, and fails its launches later if EC2 rejects that value. So a canary write to an instance
//! tests the value first. A group is planned, its members are written, and it is planned again with the
//! `WriteResults`. If the ASG is to propagate `Env=new`:
//!
//! | The ASG has            | On an instance, EC2   | The ASG ends with                                     |
//! |------------------------|-----------------------|-------------------------------------------------------|
//! | anything               | accepts `new`         | `new`, propagating                                    |
//! | `old`, propagating     | does not accept `new` | `old`, propagating. The change counts as failed.      |
//! | no propagating `Env`   | does not accept `new` | `new`, not propagating                                |
//!
//! The last two give a `launch-risk` finding. An ASG with no instances uses the results of other groups.
//!
//! A tag does not propagate either if it exceeds the `launch_limits`, the tag policy forbids it, or a launch has just
//! failed on it. A new value that the tag policy is known to forbid never gets here: a guard blocks it.

pub(super) mod canary;
pub(super) mod launch_limits;
pub(super) mod launch_simulation;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::canary::{CanaryCheck, CanaryStatus};
use self::launch_limits::LaunchKeySets;
use super::change::{Action, Blocked, Change, Changes, Dependency};
use super::context::Context;
use super::findings::held::{HeldChange, HeldFinding};
use super::findings::kind::FindingKind;
use super::hold::is_flag_held;
use super::resource_plan::ResourcePlan;
use super::tag_limit::rank_for_capacity;
use crate::model::tag::MARKER;
use crate::model::{KeyValue, Resource, TagKey};

/// By key, the propagating aliases that change after it is written. Until then a launch carries both.
type Renames = BTreeMap<Arc<str>, Vec<Arc<str>>>;

struct Propagation<'a> {
    asg: &'a Resource,
    desired_keys: &'a BTreeSet<Arc<str>>,
    canary: CanaryCheck<'a>,
    context: &'a Context<'a>,
}

/// Sets each flag in `plan` that nodetag controls. Returns the tags that need a canary write.
pub(super) fn set_flags(
    plan: &mut ResourcePlan,
    desired_keys: &BTreeSet<Arc<str>>,
    asg: &Resource,
    members: &[ResourcePlan],
    context: &Context,
) -> Vec<KeyValue> {
    let propagation = Propagation {
        asg,
        desired_keys,
        canary: CanaryCheck { members, context },
        context,
    };
    for change in plan.changes.values_mut() {
        propagation.block_unsettable(change);
    }
    propagation.assign_flags(plan)
}

impl Propagation<'_> {
    fn block_unsettable(&self, change: &mut Change) {
        // nodetag cannot stop an unowned tag from propagating, so it normalizes one only after an instance has it.
        if change.performs(Action::Normalize)
            && change.propagates_after()
            && !self.canary.reaches_instances(change)
        {
            change.block(Blocked::NotAccepted);
        }
        // Setting a flag is a write of its tag.
        if !change.is_key_allowed
            && change.is_maintained()
            && !change.is_blocked_by(&Blocked::NeverTouch)
            && self.should_propagate(change) != change.propagates_after()
        {
            change.block(Blocked::KeyNotAllowed);
        }
    }

    fn assign_flags(&self, plan: &mut ResourcePlan) -> Vec<KeyValue> {
        let renames = self.collect_renames(&plan.changes);
        let mut launches = self.collect_fixed_keys(&plan.changes, &renames);
        let changes = plan.changes.values_mut();
        let mut settable = Vec::from_iter(changes.filter(|change| self.may_set_flag(change)));
        // Keys that propagate now come first: a new key might be rejected, and then neither would propagate.
        // Renames come next, because they return capacity.
        settable.sort_by_key(|change| {
            let is_rename = renames.contains_key(&change.key);
            (
                !change.propagates_now(),
                !is_rename,
                rank_for_capacity(change),
            )
        });

        let mut canary_tags = Vec::new();
        let mut admitted = Vec::new();
        for change in &mut settable {
            let Some(tag) = TagKey::writable(&change.key).zip(change.value_after().cloned()) else {
                continue;
            };
            let (key, value) = &tag;
            let is_desired = self.should_propagate(change);
            if !is_desired && !is_flag_held(self.asg, key, value, self.context) {
                change.stops_launch_risk =
                    change.propagates_now() && self.context.find_launch_failure(key).is_some();
                clear_flag(change, None);
                continue;
            }
            let status = self.canary.get_status(change, &tag);
            let risk = launches.find_risk(key, change.is_owned_after());
            let risk = risk.or_else(|| self.canary.find_known_risk(change, &tag, status));
            if risk.is_some() || !self.is_flag_approved(change) {
                clear_flag(change, risk);
                continue;
            }
            // It keeps its capacity even if EC2 does not accept it, because the next run tries it again.
            launches.add(key, change.is_owned_after());
            admitted.push(change.key.clone());
            let aliases = renames.get(&change.key).into_iter().flatten();
            for alias in aliases.filter(|alias| !admitted.contains(alias)) {
                launches.remove(alias);
            }
            if let Some(rejection) = self.canary.find_rejection(change, &tag, status) {
                self.reject_value(change, rejection);
                continue;
            }
            change.set_flag(true);
            if !is_desired {
                let group = &self.context.inventory.group;
                let finding = HeldFinding::new(value, HeldChange::StopPropagating, group);
                change.findings.push(FindingKind::Held(finding));
            }
            if change.has_new_value() || !change.propagates_now() {
                change.already_on = self.canary.list_owners(&tag);
            }
            if change.is_change() && plan.retry.is_none() {
                plan.retry = self.canary.find_retry_reason(&tag).cloned();
            }
            canary_tags.extend((status == CanaryStatus::Pending).then_some(tag));
        }
        for key in &self.asg.propagating {
            launches.add(key, false);
        }
        if launches.exceeds_limit() {
            add_capacity_dependencies(&mut settable, renames);
        }
        canary_tags
    }

    /// The current value goes on propagating if it is another value or unowned, and launches accept it.
    fn reject_value(&self, change: &mut Change, finding: FindingKind) {
        let is_replaced = change.has_new_value() || !change.is_owned();
        let current = change.current_value();
        let violation =
            current.and_then(|value| self.context.find_launch_violation(&change.key, value));
        if change.propagates_now() && is_replaced && violation.is_none() {
            return change.block(Blocked::NotAccepted);
        }
        change.stops_launch_risk = change.propagates_now() && !change.has_new_value();
        clear_flag(change, Some(finding));
    }

    fn should_propagate(&self, change: &Change) -> bool {
        let is_desired = if change.keeps_flag() {
            change.propagates_after()
        } else {
            self.desired_keys.contains(&change.key)
        };
        is_desired && self.context.find_launch_failure(&change.key).is_none()
    }

    fn may_set_flag(&self, change: &Change) -> bool {
        let is_managed =
            (change.is_change() || change.is_maintained()) && !change.performs(Action::Normalize);
        let approval = self.context.run.approval;
        let is_unapproved =
            approval.is_some_and(|approval| approval.find_approved(change, self.asg).is_none());
        is_managed && !change.is_immutable() && !(change.propagates_now() && is_unapproved)
    }

    fn is_flag_approved(&self, change: &Change) -> bool {
        self.context.run.approval.is_none_or(|approval| {
            let approved = approval.find_approved(change, self.asg);
            approved.is_some_and(|approved| approved.new.iter().any(|new| new.propagate))
        })
    }

    fn collect_renames(&self, changes: &Changes) -> Renames {
        let mut renames = Renames::new();
        for alias in changes.values().filter(|change| change.is_change()) {
            if let Some(to) = alias.awaited_propagating_key()
                && !changes[to].propagates_now()
            {
                let aliases = renames.entry(to.clone()).or_default();
                aliases.push(alias.key.clone());
            }
        }
        renames
    }

    /// Returns launches with the ASG's keys that propagate whatever this stage decides.
    fn collect_fixed_keys(&self, changes: &Changes, renames: &Renames) -> LaunchKeySets {
        let mut launches = LaunchKeySets::new(self.context.inventory);
        for key in self.asg.propagating.iter().filter(|key| *key != MARKER) {
            let change = changes.get(key.as_str());
            // A tag that is being adopted propagates whether or not that succeeds.
            let may_stop =
                |change: &Change| self.may_set_flag(change) && !change.performs(Action::Adopt);
            if is_renamed(renames, key) || !change.is_some_and(may_stop) {
                launches.add(key, change.is_some_and(Change::is_owned));
            }
        }
        launches
    }
}

fn is_renamed(renames: &Renames, key: &str) -> bool {
    renames.values().flatten().any(|alias| **alias == *key)
}

/// For full launches: the keys that start to propagate wait for those that stop.
fn add_capacity_dependencies(settable: &mut [&mut Change], mut renames: Renames) {
    let starts = |change: &Change| !change.propagates_now() && change.propagates_after();
    let mut stopped = Vec::new();
    for change in settable.iter() {
        if !change.propagates_now()
            || change.propagates_after()
            || is_renamed(&renames, &change.key)
        {
            continue;
        }
        // An alias goes after its canonical key, so only the keys that start later can wait for it.
        let is_starting = |key: &&Arc<str>| {
            settable
                .iter()
                .any(|other| other.key == **key && starts(other))
        };
        match change.awaited_key().filter(is_starting) {
            Some(to) => renames
                .entry(to.clone())
                .or_default()
                .push(change.key.clone()),
            None => stopped.push(Dependency::after(&change.key)),
        }
    }
    for change in settable.iter_mut().filter(|change| starts(change)) {
        change.dependencies.extend_from_slice(&stopped);
        let aliases = renames.get(&change.key).into_iter().flatten();
        stopped.extend(aliases.map(Dependency::after));
    }
}

fn clear_flag(change: &mut Change, finding: Option<FindingKind>) {
    if change.performs(Action::Adopt) && change.propagates_after() {
        // Adopting the tag would stop it propagating.
        return change.cancel_adoption();
    }
    change.set_flag(false);
    change.findings.extend(finding);
}

#[cfg(test)]
mod tests {
    use crate::fixture::{Fixture, pad_tags};
    use crate::plan::write_results::WriteResults;

    #[test]
    fn value_propagates_only_if_an_instance_accepts_it() {
        for (tags, expected) in [("", "A=new!"), ("A=old!>", "A=old!>(NotAccepted)")] {
            let mut results = WriteResults::default();
            let mut fixture = Fixture::new("tags: {A: new}")
                .with_asg(tags)
                .with_instance("");
            assert_eq!(fixture.format_plan("asg"), "A=new!>");
            results.finish_members(&fixture.inventory.group, [].into_iter(), &[]);
            fixture.run.write_results = Some(&results);
            assert_eq!(
                fixture.format_plan("asg"),
                expected.to_owned() + "[launch-risk]"
            );
        }
    }

    #[test]
    fn launch_keeps_capacity_for_the_marker() {
        let unowned = pad_tags("", 47).replace("=x", "=x>");
        let mut fixture = Fixture::new("tags: {A: x, B: x}").with_asg(&unowned);
        let template = fixture.inventory.templates.push_mut(Default::default());
        template.instance_tags.insert("T".into(), "x".into());
        assert_eq!(fixture.format_plan("asg"), "A=x!> B=x![launch-risk]");
    }
}
