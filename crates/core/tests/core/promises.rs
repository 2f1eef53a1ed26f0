//! Promises 1 to 3, over random policies and accounts. The model itself refuses a write that passes AWS's limits.

use std::collections::BTreeSet;

use nodetag_core::model::hint::is_hint;
use nodetag_core::model::tag::MARKER;
use nodetag_core::model::{GroupKind, MarkerState, ResourceType};
use nodetag_core::report::change::ChangeRecord;
use nodetag_core::report::finding::Finding;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::account::{Account, FORBIDDEN, printed};
use crate::{policy, random};

/// Whether one of these fields of any rule spells the key out.
fn names(json: &Value, fields: &[&str], key: &str) -> bool {
    let mut rules = json["rules"].as_array().unwrap().iter();
    rules.any(|rule| {
        fields
            .iter()
            .any(|field| rule[field].to_string().contains(&format!("\"{key}\"")))
    })
}

/// The account as it would be if nodetag's tags, but for those under `never_touch`, did not propagate.
fn without_nodetag(account: &Account, json: &Value) -> Account {
    let mut bare = account.clone();
    if let Some(asg) = &mut bare.inventory.asg {
        let is_ours = |key: &String| {
            account
                .written
                .contains(&(asg.name.clone(), key.clone(), asg.tags[key].clone()))
        };
        let is_never_touch = |key: &String| names(json, &["never_touch"], key);
        let any_frozen = asg
            .propagating
            .iter()
            .any(|key| is_ours(key) && is_never_touch(key));
        let marker = MarkerState::from_tags(ResourceType::Asg, &asg.tags);
        asg.propagating.retain(|key| {
            if key == MARKER {
                any_frozen
            } else {
                is_never_touch(key) || !marker.owns(key, &asg.tags[key])
            }
        });
    }
    bare
}

/// The values that a resource has under a right key and its other spelling, as the policy reads them.
fn readings(account: &mut Account, keys: [&str; 2]) -> BTreeSet<(String, String)> {
    let holdings = account.holdings().into_iter();
    let theirs = holdings.filter(|((_, key), held)| keys.contains(&key.as_str()) && !held.is_own);
    theirs
        .map(|((id, _), held)| (id, held.value.to_lowercase()))
        .collect()
}

proptest! {
    #![proptest_config(random::config(250))]

    #[test]
    fn deleting_a_cluster_changes_no_value_of_its_storage(cluster_tags in random::others_tags(), json in random::policy(false)) {
        let mut account = Account::new(GroupKind::Storage, "shop");
        account.inventory.cluster_tags = cluster_tags;
        account.grow();
        account.run_json(&json);
        account.inventory.is_cluster_deleted = true;
        let after = account.run_json(&json);
        prop_assert!(ChangeRecord::all_of(&after).all(|change| change.old.is_none()), "{}", printed(&after));
    }

    #[test]
    fn a_second_plan_is_empty(mut account in random::account(), json in random::policy(false)) {
        let policy = policy(&json.to_string());
        account.run(&policy);
        let second = account.plan(&policy);
        prop_assert!(!second.has_writes(), "{}", printed(&second));
    }

    #[test]
    fn a_second_run_changes_nothing_even_where_values_are_refused(mut account in random::account(), json in random::policy(true)) {
        let policy = policy(&json.to_string());
        account.run(&policy);
        let mut again = account.clone();
        again.run(&policy);
        prop_assert_eq!(again.state(), account.state());
    }

    #[test]
    fn no_write_stops_a_launch(mut account in random::account(), json in random::policy(true)) {
        // With no instance to try it on, a refused value cannot be told.
        prop_assume!(!account.inventory.instances.is_empty() || !json.to_string().contains(FORBIDDEN));
        let (could_launch, mut always_can) = (account.can_launch(), true);
        let policy = policy(&json.to_string());
        let is_matched = account.inventory.asg.is_some() && account.plan(&policy).resource_count > 0;
        let plan = account.run_watched(&policy, |midway| always_can &= midway.can_launch());
        prop_assert!(always_can || !could_launch, "{}", printed(&plan));
        prop_assert!(account.can_launch() || !is_matched || !without_nodetag(&account, &json).can_launch(), "{}", printed(&plan));
    }

    /// Only a value that the policy spells out, or a `remove` of the right key, may take somebody else's away.
    #[test]
    fn no_write_loses_a_value_to_a_rename(mut account in random::account(), mut json in random::policy(true)) {
        json["spellings"] = random::spellings();
        json["remove"] = json!(random::RENAMED.map(|(_, old)| old));
        json.as_object_mut().unwrap().remove("targets");
        let policy = policy(&json.to_string());
        for (right, old) in random::RENAMED {
            if names(&json, &["tags", "inherit", "remove"], right) || names(&json, &["tags"], old) {
                continue;
            }
            let (before, mut lost) = (readings(&mut account, [right, old]), BTreeSet::new());
            let mut watch = |midway: &Account| lost.extend(&before - &readings(&mut midway.clone(), [right, old]));
            let mut renamed = account.clone();
            let plan = renamed.run_watched(&policy, &mut watch);
            renamed.run_watched(&policy, &mut watch);
            prop_assert!(lost.is_empty(), "{lost:?}\n{}", printed(&plan));
        }
    }

    #[test]
    fn others_tags_change_only_where_the_policy_names_them(mut account in random::account(), json in random::policy(true)) {
        account.run_json(&json);
        for key in &account.deleted_from_others {
            prop_assert!(names(&json, &["remove"], key), "deleted {key}");
        }
        for key in &account.overwritten {
            let is_respelt = json["spellings"][key].is_object();
            prop_assert!(is_hint(key) || is_respelt || names(&json, &["tags", "inherit"], key), "overwrote {key}");
        }
    }

    #[test]
    fn nothing_that_the_tag_policy_forbids_is_sent_or_propagated(
        mut account in random::account(),
        json in random::policy(false),
        tag_policy in random::tag_policy(),
    ) {
        account.tag_policy = tag_policy.clone();
        let is_refused = |resource_type, key: &str, value: &str| tag_policy.find_violation(resource_type, key, value).is_some_and(|v| v.is_enforced);
        let done = account.run_json(&json);
        for change in ChangeRecord::all_of(&done) {
            let Some(new) = &change.new else { continue };
            let is_sent = change.old != change.new && is_refused(change.resource_type, &change.key, new);
            let propagates = change.propagate == Some(true) && is_refused(ResourceType::Instance, &change.key, new);
            prop_assert!(!is_sent && !propagates, "{change:?}");
        }
        for asg in account.inventory.asg.iter().filter(|_| done.resource_count > 0) {
            let marker = MarkerState::from_tags(ResourceType::Asg, &asg.tags);
            for key in asg.propagating.iter().filter(|key| is_refused(ResourceType::Instance, key, &asg.tags[*key])) {
                let is_told = Finding::all_of(&done).any(|f| f.code == "tag-policy" && f.key.as_ref() == Some(key));
                let is_ours_to_stop = marker.owns(key, &asg.tags[key]) && !names(&json, &["never_touch"], key);
                prop_assert!(is_told && !is_ours_to_stop, "{key}\n{}", printed(&done));
            }
        }
    }

    #[test]
    fn adopting_changes_no_value(mut account in random::account(), mut json in random::policy(false)) {
        for rule in json["rules"].as_array_mut().unwrap() {
            rule["adopt"] = false.into();
        }
        // An old key that the policy removes can be waiting for the right one's flag, which adopting turns on.
        let first = account.run_json(&json);
        prop_assume!(!Finding::all_of(&first).any(|finding| finding.code == "not-renamed"));
        let mut before = account.clone();
        let adopting = json.to_string().replace(r#""adopt":false"#, r#""adopt":true"#);
        let done = account.run(&policy(&adopting));
        let values = |account: &mut Account| {
            let tags = account.resources().flat_map(|(id, tags)| tags.iter().map(move |(key, value)| (id, key, value)));
            tags.filter(|(_, key, _)| *key != MARKER).map(|tag| format!("{tag:?}")).collect::<Vec<_>>()
        };
        prop_assert_eq!(values(&mut account), values(&mut before), "{}", printed(&done));
    }

    #[test]
    fn stopping_after_any_write_ends_in_the_same_tags(mut account in random::account(), json in random::policy(false)) {
        let (policy, mut crashes) = (policy(&json.to_string()), Vec::new());
        account.run_watched(&policy, |midway| crashes.push(midway.clone()));
        for mut crashed in crashes {
            crashed.run(&policy);
            prop_assert_eq!(crashed.state(), account.state());
        }
    }
}
