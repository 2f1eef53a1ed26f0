//! `protect` and `AllowedTagKeys` in one group: what the function may still do, and what waits for a person.

use chrono::{DateTime, TimeDelta};
use nodetag_core::execute::job::Job;
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::model::hint::is_hint;
use nodetag_core::model::{AllowedKeys, ErrorClass, GroupKind, MarkerState, TagPolicy};
use nodetag_core::plan::context::PlanMode;
use nodetag_core::policy::Policy;
use nodetag_core::report::change::{ChangeRecord, Owner};
use nodetag_core::report::finding::Finding;
use proptest::prelude::*;
use proptest::sample::select;

use crate::account::{Account, FORBIDDEN, printed, tags};
use crate::cloud::{Cloud, NOW, failure, function_sweep};
use crate::{policy, random};

fn protecting(text: &str) -> Policy {
    policy(&format!("protect: '*'\n---\n{text}"))
}

/// A group of one old node, which a person has given this policy's tags.
fn tagged(kind: GroupKind, text: &str) -> Account {
    let mut account = Account::new(kind, "web");
    account.grow();
    account.run(&policy(text));
    account.plan_mode = PlanMode::Function;
    account.created = Some(NOW);
    account
}

fn run(account: &mut Account, text: &str) -> String {
    printed(&account.run(&protecting(text)))
}

fn held(progress: &GroupResult) -> Vec<Finding> {
    let findings = Finding::all_of(progress);
    findings.filter(|finding| finding.code == "held").collect()
}

#[test]
fn a_deleted_key_still_reaches_a_new_volume_and_no_interface() {
    let mut account = tagged(GroupKind::Managed, "tags: {A: x}");
    account.launch();
    let held_on_all = "! held A i-0 i-1 vol-0 vol-1 web-asg\n";
    assert_eq!(
        run(&mut account, "prune: true"),
        "vol-1 A: - > x\n! held A i-0 i-1 vol-0 web-asg\n"
    );
    assert_eq!(run(&mut account, "prune: true"), held_on_all);
    assert_eq!(run(&mut account, "remove: A"), held_on_all);
    assert_eq!(run(&mut account, "tags: {A: x}"), "");
}

#[test]
fn so_does_one_that_only_goes_on_propagating() {
    let mut account = tagged(GroupKind::Managed, "tags: {A: x}");
    account.launch();
    assert!(run(&mut account, "tags: {B: y}").contains("vol-1 A: - > x\n"));
    assert!(account.asg().propagating.contains("A"));
}

#[test]
fn a_removal_spreads_nothing_that_was_only_on_the_asg_or_somebody_elses() {
    let mut account = tagged(GroupKind::Managed, "{targets: asg, tags: {A: x}}");
    account.asg().tags.insert("B".into(), "y".into());
    account.asg().propagating.insert("B".into());
    account.launch();
    assert_eq!(
        run(&mut account, "remove: [A, B]"),
        "! held A web-asg\n! held B i-1 web-asg\n"
    );
}

#[test]
fn a_held_value_does_not_take_the_place_of_another_entrys() {
    let rules = "rules: [{targets: volumes, tags: {A: disk}}]";
    let mut account = tagged(GroupKind::Managed, &format!("tags: {{A: x}}\n{rules}"));
    account.launch();
    let done = run(&mut account, &format!("tags: {{A: y}}\n{rules}"));
    assert_eq!(done, "vol-1 A: - > disk\n! held A i-0 i-1 web-asg\n");
}

#[test]
fn a_value_that_does_not_propagate_goes_down_only_if_it_is_not_meant_to() {
    let mut refused = tagged(GroupKind::Managed, &format!("tags: {{A: {FORBIDDEN}}}"));
    assert_eq!(
        run(&mut refused, "tags: {A: x}"),
        "i-0 A: - > x\nvol-0 A: - > x\n! held A web-asg\n"
    );

    let rule = |value| format!("{{targets: [asg, volumes], tags: {{A: {value}}}}}");
    let mut account = tagged(GroupKind::Managed, &rule("x"));
    account.launch();
    assert!(run(&mut account, &rule("y")).starts_with("vol-1 A: - > x\n"));
}

#[test]
fn without_an_asg_a_new_node_gets_the_new_value_and_a_new_snapshot_its_volumes() {
    let rule = |value| {
        format!(
            "{{match: {{kind: [karpenter, storage]}}, targets: [instances, volumes, snapshots], tags: {{A: {value}}}}}"
        )
    };
    let mut pool = tagged(GroupKind::Karpenter, &rule("x"));
    pool.launch();
    assert_eq!(
        run(&mut pool, &rule("y")),
        "i-1 A: - > y\nvol-1 A: - > y\n! held A i-0 vol-0\n"
    );

    let mut storage = tagged(GroupKind::Storage, &rule("x"));
    storage.inventory.storage[0].snapshots[0].tags.clear();
    assert_eq!(
        run(&mut storage, &rule("y")),
        "snap-0 A: - > x\n! held A vol-0\n! held A snap-0\n"
    );
}

#[test]
fn a_key_that_is_read_from_a_held_one_goes_by_the_value_that_stays() {
    let rule = |value| format!("{{protect: A, tags: {{A: {value}, B: 'of-{{tag:A}}'}}}}");
    let mut account = tagged(GroupKind::Managed, &rule("x"));
    account.launch();
    let done = printed(&account.run(&policy(&rule("y"))));
    assert!(
        done.starts_with("vol-1 A: - > x\nvol-1 B: - > of-x\n! held A"),
        "{done}"
    );
    assert!(account.asg().propagating.contains("B"));
}

#[test]
fn a_resource_is_new_for_a_day() {
    for (hours, is_held) in [(23, false), (24, true)] {
        let mut account = tagged(GroupKind::Karpenter, "");
        account.created = Some(NOW - TimeDelta::hours(hours));
        account.launch().tags = tags(&[("A", "template")]);
        let done = run(&mut account, "{match: {kind: karpenter}, tags: {A: x}}");
        assert_eq!(done.contains("! held"), is_held, "{done}");
    }
}

#[test]
fn a_hint_is_never_held() {
    let mut account = tagged(GroupKind::Managed, "autoscaler: {labels: {a: x, b: x}}");
    let done = account.run(&protecting("autoscaler: {labels: {a: y}}"));
    assert_eq!(
        (ChangeRecord::all_of(&done).count(), held(&done).len()),
        (2, 0)
    );
}

#[test]
fn launch_safety_stops_a_protected_key_and_keeps_its_value() {
    let mut account = tagged(GroupKind::Managed, "tags: {A: x}");
    let only_y = r#"{"tags": {"a": {"tag_key": "A", "tag_value": ["y"], "enforced_for": ["ec2:instance"]}}}"#;
    account.launch().tags.remove("nodetag:owned");
    account.tag_policy = TagPolicy::parse(only_y).unwrap();
    assert!(run(&mut account, "tags: {A: y}").starts_with("web-asg A: x > x\ni-1 A: x > y\n"));
    account.launch();
    assert!(run(&mut account, "tags: {A: y}").starts_with("i-2 A: - > y\n"));
}

#[test]
fn a_flag_that_somebody_turned_on_is_drift() {
    let text = "{targets: asg, tags: {A: x}}";
    let mut account = tagged(GroupKind::Managed, text);
    account.asg().propagating.insert("A".into());
    assert_eq!(run(&mut account, text), "web-asg A: x > x\n");
}

#[test]
fn drift_that_could_not_be_mended_is_still_drift_in_the_next_run() {
    let mut account = tagged(GroupKind::Managed, "tags: {A: x}");
    account.inventory.instances[0]
        .tags
        .insert("A".into(), "drift".into());
    let policy = protecting("tags: {A: x, B: y}");
    let mut cloud = Cloud::new(vec![account]);
    cloud.fault = Box::new(|batch| {
        let has_the_key = batch.write().tags.iter().any(|tag| &*tag.key == "A");
        has_the_key.then(|| failure(ErrorClass::DeniedByControlPolicy, "denied"))
    });
    cloud.run_job(function_sweep(&policy), |_, _| {});
    assert_eq!(printed(&cloud.groups[0].run(&policy)), "i-0 A: drift > x\n");
}

#[test]
fn a_key_that_reads_such_drift_is_not_called_held() {
    let text = "tags: {A: x, B: 'of-{tag:A}'}";
    let mut account = tagged(GroupKind::Managed, text);
    account.asg().tags.insert("A".into(), "drift".into());
    account.asg().propagating.remove("B");
    account.inventory.instances[0].tags.remove("A");
    let policy = protecting(text);
    let mut cloud = Cloud::new(vec![account]);
    cloud.fail_after(0, failure(ErrorClass::Transient, "throttled"));
    let (heard, _) = cloud.run_job(function_sweep(&policy), |_, _| {});
    assert_eq!(held(&heard.finished[0]), []);
}

#[test]
fn a_change_that_apply_cannot_make_either_is_not_called_held() {
    let mut empty = Account::new(GroupKind::Managed, "web");
    empty.plan_mode = PlanMode::Function;
    empty.asg().tags = tags(&[("OldA", "x")]);
    empty.asg().propagating.insert("OldA".into());
    let rename = "{spellings: {A: OldA}, remove: OldA}";
    assert_eq!(
        run(&mut empty, rename),
        "web-asg A: - > x (propagates)\n! not-renamed OldA web-asg\n"
    );
}

#[test]
fn the_finding_has_both_values_and_a_command_that_is_safe_to_paste() {
    let mut account = Account::new(GroupKind::SelfManaged, "blue $(id)");
    account.plan_mode = PlanMode::Preview;
    account.asg().tags = tags(&[("A", "1001")]);
    let plan = account.plan(&protecting(
        "{match: {kind: self-managed}, tags: {A: '9999'}}",
    ));
    assert_eq!(ChangeRecord::all_of(&plan).count(), 1);
    let expected = "the key is protected, so the function does not change `1001` to `9999`; if that change is right, \
                    run `nodetag apply --cluster prod --nodegroup 'blue $(id)'`, and otherwise correct the policy or \
                    the value's source";
    assert_eq!(held(&plan)[0].message, expected);
}

fn run_allowing(account: Account, policy: &Policy, list: &str) -> (Cloud, GroupResult) {
    let allowed = AllowedKeys::new(list);
    let job = Job {
        allowed_keys: Some(&allowed),
        ..function_sweep(policy)
    };
    let mut cloud = Cloud::new(vec![account]);
    let done = cloud.run_job(job, |_, _| {}).0.finished.remove(0);
    (cloud, done)
}

#[test]
fn a_key_that_the_stack_does_not_allow_is_denied_only_where_it_must_change() {
    let account = tagged(GroupKind::Managed, "tags: {A: x, B: x}");
    let printed_for = |text| printed(&run_allowing(account.clone(), &policy(text), "A").1);
    assert_eq!(printed_for("tags: {A: x, B: x}"), "");
    assert_eq!(
        printed_for("{tags: {A: x}, prune: true}"),
        "! denied B i-0 vol-0 web-asg\n"
    );
    assert_eq!(
        printed_for("tags: {A: x}"),
        "! denied B web-asg\n! stale B i-0 vol-0\n"
    );
}

prop_compose! {
    /// Each of its resources is new or old.
    fn account()(mut account in random::account(), is_new in any::<[bool; 8]>()) -> Account {
        let inventory = &mut account.inventory;
        let mut times: Vec<&mut Option<DateTime<_>>> = inventory.asg.iter_mut().map(|asg| &mut asg.created).collect();
        for instance in &mut inventory.instances {
            times.extend([&mut instance.created, &mut instance.volumes[0].created]);
        }
        for stored in &mut inventory.storage {
            times.extend([&mut stored.volume.created, &mut stored.snapshots[0].created]);
        }
        times.into_iter().zip(is_new).for_each(|(created, is_new)| *created = is_new.then_some(NOW));
        account.plan_mode = PlanMode::Function;
        account
    }
}

const PROTECTED: [&[&str]; 3] = [&["*"], &["A"], &["B", "OldA", "Name"]];

prop_compose! {
    fn protected_policy(with_forbidden: bool)(mut json in random::policy(with_forbidden), keys in select(&PROTECTED[..])) -> serde_json::Value {
        json["protect"] = keys.into();
        json
    }
}

proptest! {
    #![proptest_config(random::config(200))]

    #[test]
    fn the_function_changes_a_protected_value_only_as_drift_or_on_a_new_resource(mut account in account(), json in protected_policy(true)) {
        let mut before = account.clone();
        let done = account.run_json(&json);
        let keys = json["protect"].as_array().unwrap();
        let is_protected = |key: &str| !is_hint(key) && keys.iter().any(|listed| listed == key || listed == "*");
        for change in ChangeRecord::all_of(&done).filter(|change| change.old.is_some() && is_protected(&change.key)) {
            let (_, tags) = before.resources().find(|(id, _)| **id == change.resource).unwrap();
            let is_drift = change.new.iter().any(|new| MarkerState::from_tags(change.resource_type, tags).owns(&change.key, new));
            let is_routine = change.old_owner == Some(Owner::Other) && before.is_new(&change.resource);
            prop_assert!(change.old == change.new || is_drift || is_routine, "{change:?}");

            let is_stopped = change.old_propagate == Some(true) && change.propagate == Some(false);
            let is_a_launch_risk = Finding::all_of(&done).any(|finding| {
                ["launch-risk", "tag-policy"].contains(&&*finding.code) && finding.key.as_ref() == Some(&change.key)
            });
            prop_assert!(!is_stopped || is_routine || is_a_launch_risk, "{change:?}");
        }
    }

    #[test]
    fn it_converges_also_after_a_crash_and_stops_no_launch(mut account in account(), json in protected_policy(false)) {
        let (policy, mut crashes) = (policy(&json.to_string()), Vec::new());
        let could_launch = account.can_launch();
        let done = account.run_watched(&policy, |midway| crashes.push(midway.clone()));
        let second = account.plan(&policy);
        prop_assert!(!second.has_writes(), "{}\n{}", printed(&done), printed(&second));
        for mut crashed in crashes {
            prop_assert!(crashed.can_launch() || !could_launch, "{}", printed(&done));
            crashed.run(&policy);
            prop_assert_eq!(crashed.state(), account.state());
        }
    }

    #[test]
    fn a_preview_is_a_persons_plan_with_the_functions_held_findings(mut account in account(), json in protected_policy(false)) {
        let policy = policy(&json.to_string());
        let [person, preview, function] = [PlanMode::Cli, PlanMode::Preview, PlanMode::Function].map(|plan_mode| {
            account.plan_mode = plan_mode;
            account.plan(&policy)
        });
        prop_assert_eq!(Vec::from_iter(ChangeRecord::all_of(&preview)), Vec::from_iter(ChangeRecord::all_of(&person)));
        prop_assert_eq!(held(&preview), held(&function));
        prop_assert_eq!(held(&person), []);
    }

    #[test]
    fn after_an_apply_the_function_holds_nothing_and_changes_nothing(mut account in account(), json in protected_policy(false)) {
        let policy = policy(&json.to_string());
        account.run(&policy);
        account.plan_mode = PlanMode::Cli;
        account.run(&policy);
        account.plan_mode = PlanMode::Function;
        let after = account.plan(&policy);
        prop_assert!(held(&after).is_empty() && !after.has_writes(), "{}", printed(&after));
    }

    #[test]
    fn no_call_names_a_key_beyond_the_allowed_ones(
        account in account(),
        json in protected_policy(true),
        list in select(&["A,K*", "B,OldA,b,Name", "k8s.io/*,OldA,B"][..]),
    ) {
        let (policy, could_launch) = (policy(&json.to_string()), account.can_launch());
        let can_try = !account.inventory.instances.is_empty() || !json.to_string().contains(FORBIDDEN);
        let (cloud, done) = run_allowing(account, &policy, list);
        let allowed = AllowedKeys::new(&format!("{list},nodetag:owned"));
        for member in cloud.calls.iter().flat_map(|batch| &batch.entries) {
            prop_assert!(member.write.tags.iter().all(|tag| allowed.allows(&tag.key)), "{member:?}");
        }
        prop_assert!(cloud.groups[0].can_launch() || !could_launch || !can_try, "{}", printed(&done));
    }
}
