//! The exceptions to undo's rule.
//!
//! These lists are the contract: `undo` may break its rule in no other way. A new exception needs an entry here.
//!
//! The stories can produce the following. Each is named after the variable in `unexcused` that allows it.
//!
//! - `crashed`: the log lacks a change, so that change stays.
//! - `launched_beside_a_change`: a node launched, and somebody changed the same key in its group or on its source,
//!   or changed a key that it is made from. Or the ASG's key was being renamed or respelt. The node can have the
//!   value, the owner or the old key from before that change, or from after it.
//! - `drift_is_in_doubt`: somebody changed a protected key meanwhile. The function may have taken that for drift,
//!   or may no longer do so. The key, and any made from it, can end with their value (`held`) or the policy's.
//!   A change to the alias of a protected key counts too, and can leave the canonical key with another owner.
//! - `propagates_sooner`, `is_respelt_sooner`: the stored policy has made a right value propagate, or respelt it
//!   on an ASG. That stays, although the twin still waits for an instance to try the value.
//! - `propagates_later`, `is_respelt_later`: an ASG's respelt value, or one from `{tag:KEY}`, has no instance left
//!   to try it. Its flag or spelling differs until the next launch, with a `launch-risk` finding.
//! - `follows_a_held_key`: the mistake made an ASG's tag propagate, and the policy pushed afterwards makes its
//!   value from a key that is held. The value is right, and it keeps the flag.
//! - `is_renamed_too_late`: the mistake delayed a rename, and meanwhile somebody gave the right key another
//!   value. The old key stays, with a `conflict` finding.
//! - `renames_a_launch_default`: the mistake's `prune` replaced an owned alias with the launch template's unowned
//!   value, and a rename of that alias was pushed afterwards. The canonical key, which the rename adds, stays.
//!
//! These arise only when the input is a report, which has none of the function's changes. The log has those.
//!
//! - `report_lacks_the_owner`: a right value can have another owner, on a new node or where somebody changed
//!   that key.
//! - `report_lacks_a_race`: a value that lost its claim between overlapping runs counts as somebody else's.
//! - `report_lacks_what_followed`: the mistake renamed a key, or changed one that `{tag:KEY}` or `spellings`
//!   reads. The keys that the function then changed stay. The same goes for a mistake that changed which rules
//!   match, which the second test allows as `may_change_the_match`.
//! - `report_lacks_a_held_value`: the function gave a held value to a new resource, or put one back. It stays,
//!   and so does a key that is made from it.
//! - `report_lacks_a_prune`, in the second test: the mistake filled a resource with tags, and the function then pruned
//!   one. `undo` has no capacity to replay that prune, so it leaves the key as `changed-since`.
//!
//! The rest are real too, but no variable allows them. The tests avoid these cases, or rarely reach them.
//!
//! - The bad run is still going. Its later changes stay.
//! - Something was rightly changed in the same time, and the stored policy no longer wants it. It is taken back
//!   too, unless `--key` or a selector leaves it out.
//! - The input is a report, and the function pruned a tag. If the policy has since stopped pruning, that tag is
//!   left as `changed-since`. So undo before changing the policy.
//! - A guard forbids the write: a reserved key, `never_touch`, `nodetag:ignore`, the 50 tags, the tag policy or
//!   launch safety. The tag is left, with the guard's finding. If it is a rename's old key, the new key stays too.
//! - The old value had stopped propagating because a launch failed on it, or EC2 refused it. It propagates again
//!   only once EC2 accepts it on an instance. An ASG with no instances gets a `launch-risk` finding instead.
//! - The resource is in no group now. It is not touched, because the input is not trusted to reach anything else.

use std::collections::BTreeSet;

use nodetag_core::model::Group;
use nodetag_core::plan::context::PlanMode;
use nodetag_core::policy::Policy;
use nodetag_core::report::finding::Finding;
use serde_json::Value;

use super::{Differences, Twins, differences};
use crate::account::{Account, Holding};
use crate::random;
use crate::stories::{Mistake, Story};

fn differs_only_in_owner([found, expected]: &[Option<Holding>; 2]) -> bool {
    let both = found.as_ref().zip(expected.as_ref());
    both.is_some_and(|(a, b)| (&a.value, a.propagates) == (&b.value, b.propagates))
}

fn only_propagates_too(found: &Option<Holding>, expected: &Option<Holding>) -> bool {
    let propagating = expected.clone().map(|expected| Holding {
        propagates: true,
        ..expected
    });
    propagating.is_some() && *found == propagating
}

/// Whether what the good policy does to this key can depend on another key, or either policy respells it.
pub fn is_derived([policy, bad]: &[Value; 2], key: &str) -> bool {
    let is_respelt = [policy, bad]
        .iter()
        .any(|either| either["spellings"].is_object())
        && random::RENAMED
            .iter()
            .any(|(right, old)| [*right, *old].contains(&key));
    let rules = policy["rules"].as_array().into_iter().flatten();
    let mut values = rules
        .chain([policy])
        .flat_map(|rule| [&rule["tags"][key], &rule["defaults"][key]]);
    is_respelt || values.any(|value| value.to_string().contains("{tag:"))
}

fn has_finding(account: &Account, policy: &Policy, code: &str, key: &str) -> bool {
    let plan = account.plan(policy);
    let mut findings = Finding::all_of(&plan);
    findings.any(|finding| finding.code == code && finding.key.as_deref() == Some(key))
}

fn is_held(account: &Account, policy: &Policy, key: &str) -> bool {
    let mut account = account.clone();
    account.plan_mode = PlanMode::Function;
    has_finding(&account, policy, "held", key)
}

fn waits_for_a_trial(account: &Account, policy: &Policy, key: &str) -> bool {
    has_finding(account, policy, "launch-risk", key)
}

/// Whether this is an old key that stays because the right one has another value.
fn conflicts(account: &Account, policy: &Policy, key: &str) -> bool {
    let mut renames = random::RENAMED.into_iter();
    renames.any(|(right, old)| old == key && has_finding(account, policy, "conflict", right))
}

/// Whether the ASG keeps somebody else's wrong spelling of this key, until an instance has the right one.
fn respelling_waits(account: &mut Account, policy: &Policy, key: &str) -> bool {
    let Some((right, old)) = random::RENAMED
        .into_iter()
        .find(|(right, old)| [*right, *old].contains(&key))
    else {
        return false;
    };
    let is_misspelt = account
        .asg()
        .tags
        .get(right)
        .is_some_and(|value| value == "X");
    has_finding(account, policy, "not-renamed", old)
        || (is_misspelt && waits_for_a_trial(account, policy, right))
}

impl Twins<'_> {
    /// The differences that no exception at the top of this file allows. `unclaimed` is from before the undo.
    pub(super) fn unexcused(
        &mut self,
        story: &Story,
        unclaimed: &BTreeSet<(Group, String)>,
    ) -> Differences {
        let is_from_a_report = story.mistake == Mistake::Applied;
        let policies = [&story.good, &story.bad].map(|text| serde_json::from_str(text).unwrap());
        let mut unexcused = Differences::new();
        let by_function = self.real.changed_by_function.clone();
        let pairs = self.real.cloud.groups.iter_mut().zip(&mut self.twin.groups);
        for ((real, twin), start) in pairs.zip(&story.groups) {
            for ((id, key), tags) in differences(real, twin) {
                let group = &real.inventory.group;
                let of_group = (group.clone(), key.clone());
                let mut late = real.inventory.instances.iter().skip(start.size);
                let is_late = late.any(|node| node.id == id || node.volumes[0].id == id);
                let may_follow_a_retag =
                    is_derived(&policies, &key) && self.retagged.iter().any(|(of, _)| of == group);
                let is_retagged = self.retagged.contains(&of_group) || may_follow_a_retag;
                let is_the_owner = differs_only_in_owner(&tags);

                let crashed = self.real.unlogged.contains(group);
                // What becomes of the launch template's old key depends on how far the ASG's tag is normalized.
                let template_has_old_key = real
                    .inventory
                    .templates
                    .iter()
                    .any(|template| template.instance_tags.contains_key("OldA"));
                let depends_on_the_rename = is_derived(&policies, &key)
                    && template_has_old_key
                    && start.has_variant_on_asg();
                let launched_beside_a_change = is_late && (is_retagged || depends_on_the_rename);
                let report_lacks_the_owner =
                    is_from_a_report && is_the_owner && (is_late || is_retagged);
                let report_lacks_a_race = is_from_a_report && unclaimed.contains(&of_group);
                let report_lacks_what_followed = is_from_a_report
                    && is_derived(&policies, &key)
                    && by_function
                        .iter()
                        .any(|(of, key)| of == group && is_derived(&policies, key));
                let is_protected = |key: &str| {
                    story
                        .protected
                        .iter()
                        .any(|named| ["*", key].contains(named))
                };
                let report_lacks_a_held_value = is_from_a_report
                    && by_function.iter().any(|(of, changed)| {
                        of == group
                            && is_protected(changed)
                            && (*changed == key || is_derived(&policies, &key))
                    });
                let is_held_in_either = |key: &str| {
                    is_held(real, self.twins_policy, key) || is_held(twin, self.twins_policy, key)
                };
                let drift_is_in_doubt = self.retagged.iter().any(|(of, retagged)| {
                    let is_a_protected_alias = random::RENAMED.iter().any(|(canonical, alias)| {
                        alias == retagged
                            && is_protected(canonical)
                            && [*canonical, *alias].contains(&key.as_str())
                            && policies[0]["spellings"].is_object()
                    });
                    of == group
                        && (*retagged == key || may_follow_a_retag)
                        && (is_held_in_either(retagged) || is_a_protected_alias)
                });
                let [found, expected] = &tags;
                let propagates_sooner = only_propagates_too(found, expected)
                    && waits_for_a_trial(twin, self.twins_policy, &key);
                let propagates_later = only_propagates_too(expected, found)
                    && is_derived(&policies, &key)
                    && waits_for_a_trial(real, self.twins_policy, &key);
                let follows_a_held_key = matches!(story.mistake, Mistake::PushedAndMended(ref mended) if mended.contains("{tag:A}"))
                    && key == "B"
                    && only_propagates_too(found, expected)
                    && is_held_in_either("A");
                let is_respelt_sooner =
                    id.ends_with("asg") && respelling_waits(twin, self.twins_policy, &key);
                let is_respelt_later = id.ends_with("asg")
                    && is_retagged
                    && respelling_waits(real, self.twins_policy, &key);
                let is_renamed_too_late =
                    is_retagged && expected.is_none() && conflicts(real, self.twins_policy, &key);
                let renames_a_launch_default = matches!(story.mistake, Mistake::PushedAndMended(_))
                    && policies[1]["prune"] == true
                    && key == "A"
                    && start.has_launch_default(&id, "OldA")
                    && expected.is_none()
                    && found.as_ref().is_some_and(|tag| !tag.is_own);
                let exceptions = [
                    crashed,
                    launched_beside_a_change,
                    report_lacks_the_owner,
                    report_lacks_a_race,
                    report_lacks_what_followed,
                    report_lacks_a_held_value,
                    drift_is_in_doubt,
                    propagates_sooner,
                    propagates_later,
                    follows_a_held_key,
                    is_respelt_sooner,
                    is_respelt_later,
                    is_renamed_too_late,
                    renames_a_launch_default,
                ];
                if !exceptions.contains(&true) {
                    unexcused.insert((id, key), tags);
                }
            }
        }
        unexcused
    }
}
