//! Corners of the planner that the black-box cases do not reach.

use nodetag_core::execute::read::spec::{GroupReads, ReadSpec, Requirement};
use nodetag_core::model::{GroupKind, LaunchTemplate, ResourceType, TagPolicy};
use nodetag_core::report::finding::Finding;

use crate::account::{Account, FORBIDDEN, filler, printed, tags};
use crate::policy;

const FORBIDS_A_ON_INSTANCES: &str =
    r#"{"tags": {"a": {"tag_key": "A", "tag_value": [], "enforced_for": ["ec2:instance"]}}}"#;

fn one_instance(kind: GroupKind) -> Account {
    let mut account = Account::new(kind, "web");
    account.launch();
    account
}

fn run(account: &mut Account, text: &str) -> String {
    printed(&account.run(&policy(text)))
}

#[test]
fn an_interface_keeps_room_for_the_cni() {
    let mut account = one_instance(GroupKind::Managed);
    account.inventory.instances[0]
        .interface
        .as_mut()
        .unwrap()
        .tags = filler(45);
    assert_eq!(
        run(&mut account, "{targets: interfaces, tags: {A: a, B: b}}"),
        "eni-0 A: - > a\n! tag-limit B eni-0\n"
    );
}

#[test]
fn karpenter_keeps_its_room_and_its_name() {
    let mut account = one_instance(GroupKind::Karpenter);
    account.inventory.instances[0].tags = filler(46);
    let scope = "match: {kind: karpenter}\ntargets: instances\n";
    assert_eq!(
        run(
            &mut account,
            &format!("{scope}defaults: {{A: a, B: b, Name: n}}")
        ),
        "i-0 A: - > a\n! tag-limit B i-0\n"
    );
    assert_eq!(
        run(&mut account, &format!("{scope}tags: {{A: a, Name: n}}")),
        "i-0 Name: - > n\n"
    );
}

#[test]
fn auto_mode_nodes_are_left_alone() {
    let mut account = one_instance(GroupKind::Karpenter);
    account.inventory.instances[0].operator_managed = true;
    assert_eq!(
        run(&mut account, "{match: {kind: karpenter}, tags: {A: a}}"),
        "! ignored  i-0\n"
    );
}

#[test]
fn the_fullest_override_decides_what_propagates() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.inventory.templates.push(LaunchTemplate {
        instance_tags: filler(48),
        ..LaunchTemplate::default()
    });
    assert_eq!(
        run(&mut account, "tags: {A: a, B: b}"),
        "web-asg A: - > a (propagates)\nweb-asg B: - > b\n! launch-risk B web-asg\n"
    );
}

#[test]
fn a_value_that_the_organization_now_refuses_stops_propagating() {
    let (mut account, text) = (
        Account::new(GroupKind::Managed, "web"),
        format!("{{targets: [asg, instances], tags: {{A: {FORBIDDEN}}}}}"),
    );
    account.run(&policy(&text));
    account.launch();
    account.launch().tags.clear();
    assert!(run(&mut account, &text).contains("! launch-risk A web-asg"));
    assert!(account.can_launch());
}

#[test]
fn instances_that_ec2_does_not_show_yet_are_not_no_instances() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.inventory.pending_instances.insert("i-0".into());
    assert_eq!(
        run(&mut account, "tags: {A: a}"),
        "web-asg A: - > a\n! launch-risk A web-asg\n"
    );
}

#[test]
fn a_top_level_never_touch_guards_against_other_documents() {
    let mut account = Account::new(GroupKind::Managed, "web");
    assert_eq!(
        run(&mut account, "never_touch: Sec*\n---\ntags: {SecZone: a}"),
        "! never-touch SecZone web-asg\n"
    );
}

#[test]
fn a_hint_stays_off_an_asg_that_the_rule_does_not_target() {
    let mut account = one_instance(GroupKind::Managed);
    account.inventory.tags = tags(&[("k8s.io/cluster-autoscaler/node-template/label/a", "b")]);
    assert_eq!(
        run(
            &mut account,
            "{targets: [instances, volumes], inherit: '*'}"
        ),
        ""
    );
}

#[test]
fn a_per_instance_value_for_the_asg_alone_is_a_finding() {
    assert_eq!(
        run(
            &mut one_instance(GroupKind::Managed),
            "{targets: asg, tags: {A: '{zone}'}}"
        ),
        "! invalid-value A web-asg\n"
    );
}

#[test]
fn an_uncertain_disk_is_a_finding_unless_it_is_declared() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.inventory.templates[0].disks =
        [("/dev/xvda".into(), 4), ("/dev/xvdb".into(), 100)].into();
    assert!(run(&mut account, "autoscaler: {derive: ephemeral-storage}").starts_with("! hint"));
    assert!(
        run(
            &mut account,
            "autoscaler: {derive: ephemeral-storage, resources: {ephemeral-storage: 9Gi}}"
        )
        .ends_with("- > 9Gi\n")
    );
}

#[test]
fn a_self_managed_group_is_told_what_to_declare() {
    let account = Account::new(GroupKind::SelfManaged, "web");
    let plan = account.plan(&policy("{match: {kind: '*'}, autoscaler: true}"));
    assert!(
        Finding::all_of(&plan)
            .any(|finding| finding.code == "hint" && finding.message.contains("declare"))
    );
}

#[test]
fn only_what_a_rule_names_is_read() {
    let inventory = Account::new(GroupKind::Managed, "web").discovered();
    let reads = |text| ReadSpec::from_policy(&policy(text)).compute_reads(&inventory);
    assert_eq!(reads("autoscaler: true"), GroupReads::default());
    assert_eq!(
        reads("{targets: asg, inherit: '*'}"),
        GroupReads {
            cluster_tags: true,
            ..GroupReads::default()
        }
    );
    assert_eq!(
        reads("{targets: volumes, tags: {A: a}}"),
        GroupReads {
            resources: [ResourceType::Instance, ResourceType::Volume]
                .map(|each| (each, Requirement::Required))
                .into(),
            ..GroupReads::default()
        }
    );
    assert!(reads("{targets: asg, prune: true}").has_type(ResourceType::Interface));
}

#[test]
fn the_drivers_keys_are_never_touched_on_storage_and_stay_valid_for_nodes() {
    let text = "{match: {kind: [managed, storage]}, targets: [instances, snapshots], tags: {CSIVolumeSnapshotName: x}}";
    let mut storage = Account::new(GroupKind::Storage, "shop");
    storage.grow();
    assert_eq!(
        run(&mut storage, text),
        "! invalid-value CSIVolumeSnapshotName snap-0\n"
    );
    assert_eq!(
        run(&mut one_instance(GroupKind::Managed), text),
        "i-0 CSIVolumeSnapshotName: - > x\n"
    );
}

#[test]
fn a_volume_that_opts_out_or_names_two_clusters_covers_its_snapshots() {
    for own in [
        &[("nodetag:ignore", "")][..],
        &[
            ("KubernetesCluster", "a"),
            ("kubernetes.io/cluster/b", "owned"),
        ],
    ] {
        let mut storage = Account::new(GroupKind::Storage, "shop");
        storage.grow();
        storage.inventory.storage[0].volume.tags = tags(own);
        let text = "{match: {kind: storage}, targets: [volumes, snapshots], tags: {A: a}}";
        assert_eq!(run(&mut storage, text), "! ignored  vol-0\n");
    }
}

#[test]
fn a_wildcard_kind_starts_no_write_on_storage_but_does_stop_one() {
    for (text, expected) in [
        ("{match: {kind: '*'}, tags: {A: a}}", "! unmatched  \n"),
        (
            "{match: {kind: storage}, except: {kind: '!managed'}, tags: {A: a}}",
            "! unmatched  \n",
        ),
        (
            "{match: {kind: '*'}, never_touch: A}\n---\n{match: {kind: storage}, tags: {A: a}}",
            "! never-touch A vol-0\n",
        ),
    ] {
        let mut storage = Account::new(GroupKind::Storage, "shop");
        storage.grow();
        assert_eq!(run(&mut storage, text), expected, "{text}");
    }
}

#[test]
fn a_new_key_does_not_take_the_place_at_launch_of_one_that_propagates() {
    let mut account = one_instance(GroupKind::Managed);
    account.inventory.templates.push(LaunchTemplate {
        instance_tags: filler(48),
        ..LaunchTemplate::default()
    });
    run(&mut account, "defaults: {Z: z}");
    run(
        &mut account,
        &format!("{{tags: {{A: {FORBIDDEN}}}, defaults: {{Z: z}}}}"),
    );
    assert!(account.asg().propagating.contains("Z"));
}

#[test]
fn an_old_key_keeps_its_place_at_launch_once_a_delete_has_made_room() {
    let mut account = Account::new(GroupKind::Managed, "web");
    run(&mut account, "tags: {Old: x, Unwanted: x}");
    account.inventory.templates[0].instance_tags = filler(48);
    assert_eq!(
        run(
            &mut account,
            "{tags: {A: x}, prune: true, spellings: {A: Old}}"
        ),
        "web-asg A: - > x\nweb-asg Unwanted: x > -\n! launch-risk A web-asg\n! not-renamed Old web-asg\n"
    );
    assert!(account.can_launch());
}

#[test]
fn an_old_key_that_fails_a_full_launch_gives_its_place_to_the_right_one() {
    let mut account = Account::new(GroupKind::Managed, "web");
    run(&mut account, "tags: {Old key: x}");
    account.inventory.templates[0].instance_tags = filler(48);
    account.inventory.templates[0].exposes_tags = true;
    assert_eq!(
        run(
            &mut account,
            "{tags: {A: x}, prune: true, spellings: {A: Old key}}"
        ),
        "web-asg A: - > x (propagates)\nweb-asg Old key: x > -\n"
    );
    assert!(account.can_launch());
}

#[test]
fn a_new_key_waits_for_the_place_at_launch_that_a_rename_frees() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.asg().tags = tags(&[("Old", "x")]);
    account.asg().propagating.insert("Old".into());
    account.launch();
    run(&mut account, "spellings: {A: Old}");
    account.inventory.templates.push(LaunchTemplate {
        instance_tags: filler(47),
        ..LaunchTemplate::default()
    });
    let rename = policy("{spellings: {A: Old}, remove: Old, tags: {B: x}}");
    account.run_watched(&rename, |midway| assert!(midway.can_launch(), "{midway:?}"));
    assert!(account.asg().propagating.contains("B"));
}

#[test]
fn a_key_that_fails_launches_is_not_read_for_a_new_instance() {
    let mut account = Account::new(GroupKind::Managed, "web");
    run(&mut account, "tags: {A: x}");
    account.tag_policy = TagPolicy::parse(FORBIDS_A_ON_INSTANCES).unwrap();
    let reader = "tags: {A: y, B: '{tag:A}'}";
    run(&mut account, reader);
    assert!(account.asg().propagating.is_empty());
    assert!(!account.plan(&policy(reader)).has_writes());
}

#[test]
fn an_asg_keeps_its_old_key_when_the_right_ones_new_value_is_refused() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.launch();
    run(&mut account, "tags: {A: x}");
    account.asg().tags.extend(tags(&[("Old", "x")]));
    let rename = format!("{{spellings: {{A: Old}}, remove: Old, tags: {{A: {FORBIDDEN}}}}}");
    let done = account.run(&policy(&rename));
    assert!(Finding::all_of(&done).any(|finding| finding.code == "not-renamed"));
    assert_eq!(account.asg().tags["Old"], "x");
    assert_eq!(account.asg().tags["A"], "x");
}

#[test]
fn a_renamed_key_propagates_at_once_when_its_new_value_ends_an_inheritance() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.launch();
    run(&mut account, "tags: {Old: x}");
    account.asg().tags.extend(tags(&[("A", "x")]));
    let rules = "[{tags: {A: y}}, {inherit: {asg: A}, prune: true, targets: instances}]";
    let rename = policy(&format!("{{spellings: {{A: Old}}, rules: {rules}}}"));
    account.run(&rename);
    assert!(account.asg().propagating.contains("A"));
    assert!(!account.plan(&rename).has_writes());
}

#[test]
fn a_renamed_key_that_fails_launches_is_not_read_for_a_new_instance() {
    let mut account = Account::new(GroupKind::Managed, "web");
    run(&mut account, "tags: {A: x}");
    account.asg().tags.extend(tags(&[("a", "x")]));
    account.asg().propagating.insert("a".into());
    account.tag_policy = TagPolicy::parse(FORBIDS_A_ON_INSTANCES).unwrap();
    let rename = policy("{spellings: {A: []}, remove: a, tags: {B: '{tag:A}'}}");
    account.run(&rename);
    assert!(account.asg().propagating.is_empty());
    assert!(!account.plan(&rename).has_writes());
}

#[test]
fn an_old_key_goes_on_propagating_if_the_right_one_is_adopted_for_the_asg_alone() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.asg().tags = tags(&[("Old", "x")]);
    account.asg().propagating.insert("Old".into());
    account.launch();
    let rules = "[{adopt: true, remove: Old, tags: {A: x}, targets: asg}]";
    let rename = policy(&format!("{{spellings: {{A: Old}}, rules: {rules}}}"));
    account.run(&rename);
    assert!(account.asg().propagating.contains("Old"));
    assert!(!account.plan(&rename).has_writes());
}

#[test]
fn a_full_asg_keeps_its_propagating_old_key_for_lack_of_room_for_the_marker() {
    let mut account = Account::new(GroupKind::Managed, "web");
    account.asg().tags = filler(48);
    account.asg().tags.extend(tags(&[("A", "x"), ("Old", "x")]));
    account.asg().propagating.insert("Old".into());
    account.launch();
    let rename = policy("{spellings: {A: Old}, remove: Old, tags: {A: y}}");
    let done = account.run(&rename);
    assert!(printed(&done).contains("! not-renamed Old web-asg"));
    assert!(account.asg().propagating.contains("Old"));
    assert_eq!(account.asg().tags["A"], "y");
    assert!(!account.plan(&rename).has_writes());
}
