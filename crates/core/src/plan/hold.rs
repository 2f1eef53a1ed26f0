//! The function does not change or delete the value of a protected key. If the policy's value is now `9999`:
//!
//! | The resource has                                  | The function                          |
//! |---------------------------------------------------|---------------------------------------|
//! | no tag                                            | adds it                               |
//! | another value, and its marker still claims `9999` | restores it: that is drift            |
//! | an unowned value, and is under a day old          | overwrites it                         |
//! | any other value, such as `1001`                   | holds the change, and keeps `1001`    |
//!
//! If `1001` is held on the resource above, it replaces `9999` in the first three rows.

use chrono::TimeDelta;

use super::change::{Action, Blocked, Change};
use super::context::{Context, HeldValue, HeldValues};
use super::findings::held::{HeldChange, HeldFinding};
use super::findings::kind::FindingKind;
use super::guards::is_always_blocked;
use super::resource_plan::ResourcePlan;
use crate::model::{Fingerprint, MarkerState, Resource, TagState, TagValue};

/// Longer than the longest interval between sweeps, so it covers a launch whose event is lost.
const NEW_RESOURCE_AGE: TimeDelta = TimeDelta::days(1);

pub(super) fn apply_hold(change: &mut Change, resource: &Resource, context: &Context) {
    if !context.is_protected(&change.key) {
        return;
    }
    let is_claimed = |value: &TagValue| resource.marker.owns(&change.key, value);
    if change.has_new_value() && change.value_after().is_some_and(is_claimed) {
        change.is_drift = true;
        return;
    }
    // A hold applies below only where the policy has the same value.
    let inherited = context.inherited_holds.get(&change.key);
    let inherited = inherited.filter(|held| held.desired.as_ref() == change.intent.desired());
    if let Some(held) = inherited.filter(|held| should_inherit(held, change, resource, context)) {
        let substitute = substitute_held_value(held, change.clone(), resource, context);
        if !is_always_blocked(&substitute, resource, context) {
            return *change = substitute;
        }
    }
    let changes_value = change.is_delete() || change.has_new_value();
    let Some(current) = change.current_value().filter(|_| changes_value) else {
        return;
    };
    let has_held_value = inherited.is_some_and(|held| held.tag.value == *current);
    if has_held_value || change.is_owned() || !is_new(resource, context) {
        let held_change = HeldChange::to(change.value_after());
        let finding = HeldFinding::new(current, held_change, &context.inventory.group);
        change.findings.push(FindingKind::Held(finding));
        change.block(Blocked::Held);
    }
}

fn is_new(resource: &Resource, context: &Context) -> bool {
    let age = resource.created.map(|created| context.run.now - created);
    age.is_some_and(|age| age < NEW_RESOURCE_AGE)
}

fn should_inherit(
    held: &HeldValue,
    change: &Change,
    resource: &Resource,
    context: &Context,
) -> bool {
    if change.current_value() == Some(&held.tag.value) {
        return false;
    }
    // The marker has only a fingerprint, so drift is repaired only with a value that some resource still has.
    let is_drift = resource.marker.owns(&change.key, &held.tag.value);
    let is_new_and_unowned = is_new(resource, context) && !change.is_owned();
    if held.desired.is_some() {
        return change.has_new_value()
            && (change.current.is_none() || is_drift || is_new_and_unowned);
    }
    // No rule says which types a deleted key targeted. So only new resources inherit it, and only if it is owned.
    let policy = context.policy;
    let is_missing = change.after.is_none()
        && is_new_and_unowned
        && held.tag.owned
        && policy.may_have_targeted(resource.resource_type, &change.key);
    // An alias can wait long for its rename, and meanwhile each `apply` would delete it here again.
    (is_drift || is_missing) && policy.spellings.right_key_of(&change.key).is_none()
}

fn substitute_held_value(
    held: &HeldValue,
    mut change: Change,
    resource: &Resource,
    context: &Context,
) -> Change {
    let value = &held.tag.value;
    let held_change = HeldChange::to(held.desired.as_ref());
    let mut finding = HeldFinding::new(value, held_change, &context.inventory.group);
    finding.is_inherited = true;
    change.findings.push(FindingKind::Held(finding));
    change.action = Action::InheritHold;
    change.is_drift = resource.marker.owns(&change.key, value);
    change.proposed = Some(TagState {
        value: value.clone(),
        owned: true,
        propagate: false,
    });
    change.after = change.proposed.clone();
    change
}

/// Whether the ASG's tag must go on propagating, although the policy no longer asks for that.
/// A flag that another principal set is not held: the marker does not list that tag as propagating.
pub(super) fn is_flag_held(asg: &Resource, key: &str, value: &str, context: &Context) -> bool {
    let MarkerState::Readable(marker) = &asg.marker else {
        return false;
    };
    context.is_protected(key)
        && asg.propagating.contains(key)
        && marker.main.contains(&Fingerprint::new(key, value))
        && !context.fails_launches(key, value)
}

/// Returns the held values that the resources below `resource` inherit.
pub(super) fn collect_inherited_holds(
    plan: &ResourcePlan,
    resource: &Resource,
    context: &Context,
) -> HeldValues {
    let mut holds = HeldValues::new();
    for (key, change) in &plan.changes {
        let Some(tag) = &change.after else { continue };
        let is_held = change.is_blocked_by(&Blocked::Held)
            || change.performs(Action::InheritHold)
            || (change.performs(Action::Stale) && is_flag_held(resource, key, &tag.value, context));
        let desired = change.intent.desired();
        // An ASG's tag that does not propagate goes no further if it was only for the ASG, or if EC2 may reject it.
        // That leaves a key that targets the ASG and the volumes alone.
        let bypasses_launch = desired.is_some() && desired != change.intent.launch_value.as_ref();
        let propagates = || tag.propagate && !context.fails_launches(key, &tag.value);
        if is_held && (!resource.is_asg() || bypasses_launch || propagates()) {
            let (tag, desired) = (tag.clone(), desired.cloned());
            holds.insert(key.clone(), HeldValue { tag, desired });
        }
    }
    holds
}

#[cfg(test)]
mod tests {
    use crate::fixture::Fixture;
    use crate::plan::context::PlanMode::Function;

    #[test]
    fn only_values_on_old_resources_are_held_and_passed_on() {
        for (policy, tags, on_instance, on_volume) in [
            ("tags: {A: new}", "", "A=new!", "A=new!"),
            (
                "tags: {A: new}",
                "A=old",
                "A=old(Held)[held]",
                "A=old![held]",
            ),
            ("prune: true", "A=old!", "A=old!(Held)[held]", "A=old!"),
        ] {
            let fixture = Fixture::new(&format!("protect: A\n{policy}")).in_mode(Function);
            let fixture = fixture.with_instance(tags).with_volume("");
            assert_eq!(fixture.format_plan("i-1"), on_instance);
            assert_eq!(fixture.format_plan("vol-1"), on_volume);
        }
    }
}
