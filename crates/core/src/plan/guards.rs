//! The checks that can block one key's change by looking at that key alone. To add one, add it to `GUARDS`.
//!
//! A guard that reads `action` or `proposed` judges what the source asked for, and so also overrides a hold. A guard
//! that reads `after` judges only what would be sent.

use super::change::{Action, Blocked, Change};
use super::context::Context;
use super::intent::Intent;
use super::sources::candidate::Priority;
use crate::model::{Resource, TagValue, storage, tag};

type Guard = fn(&Change, &Resource, &Context) -> Option<Blocked>;

/// The first guard that blocks a change determines its finding.
const GUARDS: &[Guard] = &[
    check_earlier_failure,
    check_never_touch,
    check_csi_driver_key,
    check_delegated_parameter,
    check_karpenter_name,
    check_overwrite,
    check_match_input,
    check_metadata_key,
    check_deleted_cluster,
    check_allowed_keys,
    check_tag_policy,
];

fn run_guards(
    change: &Change,
    resource: &Resource,
    context: &Context,
) -> impl Iterator<Item = Blocked> {
    let guards = GUARDS.iter();
    guards.filter_map(move |guard| guard(change, resource, context))
}

pub(super) fn apply_guards(change: &mut Change, resource: &Resource, context: &Context) {
    let Some(reason) = run_guards(change, resource, context).next() else {
        return;
    };
    if !is_specific_to_run(&reason) {
        // `nodetag apply` would not make the change either, so it is not reported as held.
        change.findings.retain(|finding| !finding.is_held());
        change.is_drift = false;
    }
    change.block(reason);
}

/// Whether the guards would block `change` for every writer.
pub(super) fn is_always_blocked(change: &Change, resource: &Resource, context: &Context) -> bool {
    run_guards(change, resource, context).any(|reason| !is_specific_to_run(&reason))
}

fn is_specific_to_run(reason: &Blocked) -> bool {
    matches!(reason, Blocked::WriteFailed | Blocked::KeyNotAllowed)
}

fn check_earlier_failure(
    change: &Change,
    resource: &Resource,
    context: &Context,
) -> Option<Blocked> {
    let has_failed = change.current.is_some() && context.has_failed(resource, &change.key);
    has_failed.then_some(Blocked::WriteFailed)
}

fn check_never_touch(change: &Change, _: &Resource, context: &Context) -> Option<Blocked> {
    let is_relevant = change.is_owned()
        || change.proposed != change.current
        || change.intent.priority().is_some();
    (is_relevant && context.policy.settings(&change.key).is_never_touch)
        .then_some(Blocked::NeverTouch)
}

fn check_csi_driver_key(change: &Change, _: &Resource, context: &Context) -> Option<Blocked> {
    let is_storage = context.inventory.group.is_storage();
    (is_storage && storage::is_csi_driver_key(&change.key)).then_some(Blocked::CsiDriverKey)
}

fn check_delegated_parameter(change: &Change, _: &Resource, context: &Context) -> Option<Blocked> {
    let parameter = context.policy.settings(&change.key).stopped_by.clone()?;
    context
        .is_enforcing()
        .then_some(Blocked::InvalidParameter(parameter))
}

fn check_karpenter_name(change: &Change, resource: &Resource, _: &Context) -> Option<Blocked> {
    let defers = defers_to_controller(&change.key, change.intent.priority(), resource);
    (defers && change.action != Action::Prune).then_some(Blocked::KarpenterName)
}

/// Karpenter adds `Name` only if it is absent, so only an explicit rule may write it first.
pub(super) fn defers_to_controller(
    key: &str,
    priority: Option<Priority>,
    resource: &Resource,
) -> bool {
    priority >= Some(Priority::Normalized) && resource.constraints.reserved_keys.contains(&key)
}

fn check_overwrite(change: &Change, _: &Resource, _: &Context) -> Option<Blocked> {
    let may_overwrite = !matches!(
        change.intent.operation(),
        Intent::Set {
            overwrites: false,
            ..
        }
    );
    (!may_overwrite && find_replaced_value(change).is_some()).then_some(Blocked::NoOverwrite)
}

/// Changing an ASG tag that a `match` reads would change which rules apply.
fn check_match_input(change: &Change, resource: &Resource, context: &Context) -> Option<Blocked> {
    let policy = context.policy;
    let is_match_input = resource.is_asg() && policy.deciding_keys.contains(&*change.key);
    let replaced = find_replaced_value(change).filter(|_| is_match_input)?;
    let canonical = policy.spellings.right_value(&change.key, replaced);
    let changes_meaning = change.intent.desired().map(|value| &**value) != Some(canonical);
    (changes_meaning && !change.intent.is_restore()).then_some(Blocked::DecidesMatch)
}

/// Returns the unowned value that the proposed tag overwrites or deletes.
fn find_replaced_value(change: &Change) -> Option<&TagValue> {
    let proposed = change.proposed.as_ref().map(|tag| &tag.value);
    let unowned = change.current_value().filter(|_| !change.is_owned());
    unowned.filter(|value| Some(*value) != proposed)
}

fn check_metadata_key(change: &Change, resource: &Resource, _: &Context) -> Option<Blocked> {
    let is_invalid = resource.constraints.exposes_tags && !tag::is_allowed_in_metadata(&change.key);
    let is_sent = Some(&change.proposed.as_ref()?.value) != change.current_value();
    (is_invalid && is_sent).then_some(Blocked::MetadataKey)
}

fn check_deleted_cluster(change: &Change, _: &Resource, _: &Context) -> Option<Blocked> {
    let is_affected = matches!(
        change.action,
        Action::Write | Action::InheritHold | Action::Stale
    );
    (is_affected && change.intent.may_come_from_cluster).then_some(Blocked::ClusterDeleted)
}

fn check_allowed_keys(change: &Change, _: &Resource, _: &Context) -> Option<Blocked> {
    (change.is_change() && !change.is_key_allowed).then_some(Blocked::KeyNotAllowed)
}

fn check_tag_policy(change: &Change, resource: &Resource, context: &Context) -> Option<Blocked> {
    match context.run.tag_policy.filter(|_| change.has_new_value())? {
        Ok(_) => {
            let violation = context.find_planned_violation(change, resource);
            Some(Blocked::TagPolicy(violation.filter(|it| it.is_enforced)?))
        }
        // Without instances, no canary write can test a value that is to propagate.
        Err(error) if change.is_launch_value() && context.has_no_instances() => {
            Some(Blocked::TagPolicyUnreadable(error.clone()))
        }
        Err(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::Fixture;
    use crate::model::{AllowedKeys, TagPolicy};

    #[test]
    fn first_matching_guard_gives_the_reason() {
        let allowed_keys = AllowedKeys::new("A,C/c");
        let tag_policy =
            TagPolicy::parse(r#"{"tags": {"a": {"enforced_for": ["ec2:*"]}}}"#).unwrap();
        let tag_policy = Ok(tag_policy);
        for (policy, expected) in [
            (
                "{tags: {B: x}, never_touch: B}",
                "B=b(NeverTouch)[never-touch]",
            ),
            ("defaults: {B: x}", "B=b"),
            ("tags: {B: x}", "B=b(KeyNotAllowed)[denied]"),
            ("tags: {C/c: x}", "C/c=-(MetadataKey)[launch-risk]"),
            ("tags: {A: x}", "A=-(TagPolicy)[tag-policy]"),
        ] {
            let mut fixture = Fixture::new(policy).with_instance("B=b");
            fixture.inventory.resources[0].constraints.exposes_tags = true;
            fixture.run.allowed_keys = Some(&allowed_keys);
            fixture.run.tag_policy = Some(&tag_policy);
            assert_eq!(fixture.format_plan("i-1"), expected);
        }
    }
}
