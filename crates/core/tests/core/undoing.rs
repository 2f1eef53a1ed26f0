//! Applying and then undoing, over random policies and accounts; and the log as its input.

use chrono::{DateTime, TimeDelta, Utc};
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::model::{GroupKind, OperationError, TagPolicy};
use nodetag_core::policy::Policy;
use nodetag_core::report::ReportBuilder;
use nodetag_core::report::finding::Finding;
use nodetag_core::undo::history::History;
use nodetag_core::undo::log::LogReader;
use nodetag_core::undo::{self, Undo};
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;

use crate::account::{Account, filler, printed, tags};
use crate::cloud::{Cloud, NOW, PLACE};
use crate::{policy, random};

/// It stops after so many calls, and goes through its report's text.
fn apply(account: &mut Account, policy: &Policy, calls: usize) -> History {
    let mut cloud = Cloud::new(vec![account.clone()]);
    cloud.fail_after(calls, OperationError::interrupted());
    let mut report = ReportBuilder::new(&PLACE, &[], false, None);
    report.add(&cloud.run(policy)[0]);
    *account = cloud.groups.remove(0);
    let text = json!(report.finish()).to_string();
    let mut by_place = undo::report::read(&text, &[]).unwrap();
    by_place.remove(&PLACE).unwrap()
}

fn undo(account: &mut Account, history: &History, stored: &str) -> GroupResult {
    account.run(&Undo {
        history,
        policy: &policy(stored),
        rollbacks: &[],
    })
}

proptest! {
    #![proptest_config(random::config(300))]

    #[test]
    fn undo_gives_back_every_tag_flag_and_owner(
        mut account in random::account(),
        json in random::policy(true),
        calls in prop_oneof![Just(usize::MAX), 0..12usize],
    ) {
        // Undo does not bring back what is forbidden, nor a state in which launches failed.
        account.tag_policy = TagPolicy::default();
        let could_launch = account.can_launch();
        let mut before = account.holdings();
        let history = apply(&mut account, &policy(&json.to_string()), calls);
        let undone = undo(&mut account, &history, "");
        for finding in Finding::all_of(&undone) {
            let is_about_metadata = finding.message.contains("instance metadata");
            prop_assert!(finding.code == "launch-risk" && (!could_launch || is_about_metadata), "{}", printed(&undone));
            before.get_mut(&(finding.resources[0].clone(), finding.key.unwrap())).unwrap().propagates = false;
        }
        prop_assert_eq!(account.holdings(), before, "{}", printed(&undone));
        let again = undo(&mut account, &history, "");
        prop_assert_eq!(again.iter_changes().count(), 0, "{}", printed(&again));
    }

    #[test]
    fn undo_never_changes_a_value_that_somebody_set_afterwards(
        mut account in random::account(),
        json in random::policy(false),
        chosen in prop::collection::vec(any::<Index>(), 1..6),
    ) {
        let history = apply(&mut account, &policy(&json.to_string()), usize::MAX);
        let held: Vec<_> = account.holdings().into_keys().filter(|(_, key)| !key.starts_with("Filler")).collect();
        let chosen: Vec<_> = chosen.iter().filter(|_| !held.is_empty()).map(|at| at.get(&held)).collect();
        for (id, key) in &chosen {
            account.resources().find(|(other, _)| *other == id).unwrap().1.insert(key.clone(), "by hand".into());
        }
        undo(&mut account, &history, "");
        let after = account.holdings();
        for tag in chosen {
            prop_assert_eq!(after.get(tag).map(|held| held.value.as_str()), Some("by hand"), "{:?}", tag);
        }
    }

    #[test]
    fn what_undo_writes_the_stored_policy_leaves(mut account in random::account(), bad in random::policy(false), stored in random::policy(false)) {
        let history = apply(&mut account, &policy(&bad.to_string()), usize::MAX);
        let undone = undo(&mut account, &history, &stored.to_string());
        let again = account.plan(&policy(&stored.to_string()));
        // An old key is restored so that the policy can rename it.
        let is_renamed = |key: &str| stored["spellings"].is_object() && random::RENAMED.iter().any(|(_, old)| *old == key);
        for (resource, key, _) in undone.iter_changes().filter(|(_, key, _)| !is_renamed(key)) {
            prop_assert!(!again.iter_changes().any(|(other, its_key, _)| (other, its_key) == (resource, key)), "{resource:?} {key:?}");
        }
    }
}

#[test]
fn an_instance_that_owned_a_value_before_the_asg_propagated_it_keeps_it() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.launch();
    account.run(&policy("{targets: instances, tags: {A: a}}"));
    let history = apply(
        &mut account,
        &policy("{targets: [asg, instances], tags: {A: a}}"),
        usize::MAX,
    );
    account.launch();
    assert_eq!(
        printed(&undo(&mut account, &history, "")),
        "web-asg A: a > -\ni-1 A: a > -\n"
    );
}

#[test]
fn a_full_resource_gets_all_its_fifty_tags_back() {
    let mut account = Account::new(GroupKind::SpotFleet, "fleet");
    account.launch().tags = filler(50);
    let text =
        "{match: {kind: '*'}, targets: instances, remove: [Filler00, Filler01], tags: {A: a}}";
    let history = apply(&mut account, &policy(text), usize::MAX);
    undo(&mut account, &history, "");
    assert_eq!(account.inventory.instances[0].tags, filler(50));
}

fn minute(n: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::minutes(n)
}

fn change(at: i64, old: Option<&str>, new: &str) -> serde_json::Value {
    json!({
        "timestamp": minute(at), "span": {"request_id": at.to_string()}, "message": "change", "status": "applied",
        "cluster": "prod", "nodegroup": "my web", "kind": "managed", "type": "asg", "resources": "my web-asg",
        "key": "A", "action": "update", "source": "policy", "old": old, "new": new, "propagate": false,
        "old_owner": old.map(|_| "other"), "old_propagate": old.map(|_| false),
    })
}

fn summary(at: i64, applied: usize) -> serde_json::Value {
    json!({"timestamp": minute(at), "span": {"request_id": at.to_string()}, "message": "summary", "applied": applied})
}

fn read(lines: &[serde_json::Value]) -> Result<(History, Vec<String>), String> {
    let mut reader = LogReader::new(History::default(), minute(10)..=minute(20));
    reader.add("INIT_START", minute(10)).unwrap();
    lines
        .iter()
        .try_for_each(|line| reader.add(&line.to_string(), minute(0)))
        .map_err(|mistake| mistake.to_string())?;
    Ok(reader.finish())
}

#[test]
fn the_log_counts_in_the_order_of_its_times_and_only_within_the_window() {
    let lines = [
        change(15, Some("b"), "c"),
        change(9, None, "a"),
        change(12, Some("a"), "b"),
        summary(12, 1),
        summary(15, 1),
    ];
    let (history, warnings) = read(&lines).unwrap();
    let mut account = Account::new(GroupKind::Managed, "my web");
    account.asg().tags.insert("A".into(), "c".into());
    assert_eq!(
        (printed(&undo(&mut account, &history, "")), warnings),
        ("my web-asg A: c > a\n".into(), vec![])
    );
}

#[test]
fn a_claim_that_an_interrupted_undo_left_is_given_up() {
    let (history, _) = read(&[change(12, Some("a"), "b")]).unwrap();
    let mut account = Account::new(GroupKind::Managed, "my web");
    account.run(&policy("{targets: asg, tags: {A: a}}"));
    undo(&mut account, &history, "");
    assert_eq!(account.asg().tags, tags(&[("A", "a")]));
}

#[test]
fn a_log_that_is_not_whole_says_so() {
    let warning = |lines: &[_]| read(lines).unwrap().1.join("\n");
    assert!(warning(&[summary(12, 0)]).contains("retention"));
    assert!(
        warning(&[summary(9, 0), change(12, None, "a"), summary(12, 3)])
            .contains("lacks the lines of 2 changes")
    );
    assert!(warning(&[summary(9, 0), change(12, None, "a")]).contains("crashed"));
    assert!(
        warning(&[
            summary(9, 0),
            json!({"type": "platform.logsDropped", "timestamp": minute(11)})
        ])
        .contains("dropped")
    );

    let of_first_release = |at| {
        let mut line = change(at, Some("a"), "b");
        line.as_object_mut()
            .unwrap()
            .retain(|field, _| field != "kind" && !field.starts_with("old_"));
        read(&[line]).map(drop)
    };
    assert!(of_first_release(12).unwrap_err().contains("old_owner") && of_first_release(9).is_ok());
}

#[test]
fn an_old_key_comes_back_though_the_marker_is_to_go_after_it() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account
        .launch()
        .tags
        .extend(tags(&[("A", "x"), ("Old", "x")]));
    account.may_adopt = true;
    let before = account.holdings();
    let rename =
        "{targets: instances, adopt: true, tags: {A: x}, remove: Old, spellings: {A: Old}}";
    let history = apply(&mut account, &policy(rename), usize::MAX);
    let undone = undo(&mut account, &history, "");
    assert_eq!(printed(&undone), "i-0 A: x > x\ni-0 Old: - > x\n");
    assert_eq!(account.holdings(), before);
}

#[test]
fn a_late_launch_does_not_wait_for_an_old_key_that_never_propagated() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.asg().tags = tags(&[("Old", "x")]);
    account.inventory.templates[0].instance_tags = tags(&[("A", "x")]);
    let stored = "{spellings: {A: Old}, inherit: {asg: A}}";
    account.run(&policy(stored));
    let rename = policy("{spellings: {A: Old}, remove: Old}");
    let history = apply(&mut account, &rename, usize::MAX);
    account.launch();
    assert_eq!(
        printed(&undo(&mut account, &history, stored)),
        "web-asg A: x > x (propagates)\nweb-asg Old: - > x\ni-0 A: x > x\n"
    );
}

#[test]
fn an_old_key_whose_deletion_would_be_held_does_not_take_its_value_along() {
    let mut account = Account::new(GroupKind::Karpenter, "default");
    account.created = Some(NOW);
    account.launch().tags.extend(tags(&[("Old", "X")]));
    let spellings = "match: {kind: karpenter}, targets: instances, spellings: {A: {keys: Old, values: {x: []}}}";
    let bad = policy(&format!("{{{spellings}, tags: {{Old: x}}}}"));
    let history = apply(&mut account, &bad, usize::MAX);
    let stored = format!("{{{spellings}, remove: Old, protect: '*'}}");
    undo(&mut account, &history, &stored);
    account.run(&policy(&stored));
    let node = &account.inventory.instances[0].tags;
    assert_eq!((node.get("A"), node.get("Old")), (Some(&"x".into()), None));
}

#[test]
fn a_flag_that_the_function_would_only_hold_is_turned_off() {
    let mut account = Account::new(GroupKind::Managed, "web");
    let history = apply(&mut account, &policy("tags: {A: x}"), usize::MAX);
    let undone = undo(
        &mut account,
        &history,
        "{targets: asg, tags: {A: x}, protect: A}",
    );
    assert_eq!(printed(&undone), "web-asg A: x > x\n");
    assert!(!account.asg().propagating.contains("A"));
}
