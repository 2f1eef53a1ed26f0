//! Which lookups are made, in which order and pieces groups are taken, and who is a member.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, TimeDelta};
use nodetag_core::execute::read::discovery_queries::{Filter, PoolKind, build_asg_queries};
use nodetag_core::execute::read::group_state::GroupState;
use nodetag_core::execute::read::schedule::{Schedule, ShuffleSeed};
use nodetag_core::execute::read::spec::{ReadSpec, Requirement};
use nodetag_core::input::event::{Awaits, Request};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::tag::{ASG_NAME, MARKER};
use nodetag_core::model::{
    DescribedInstance, GroupKind, Inventory, PoolMember, Resource, ResourceType,
};

use crate::account::{Account, tags};
use crate::policy;

fn group(name: &str, size: usize) -> Inventory {
    let members = (0..size).map(|n| format!("i-{n}")).collect();
    Inventory {
        members,
        ..Account::new(GroupKind::Managed, name).discovered()
    }
}

fn pieces(found: Vec<Inventory>, named: &str, seed: u64) -> Vec<Vec<String>> {
    let selectors = [Selector::All, Selector::Asg(format!("{named}-asg"))].into();
    let policy = policy("{except: {nodegroup: other*}, tags: {A: a}}");
    let sweep = Request::manual(Selector::All);
    let observe = |found| GroupState::new(found, &[&sweep], DateTime::UNIX_EPOCH);
    let mut schedule = Schedule::new(
        found.into_iter().map(observe).collect(),
        &ReadSpec::from_policy(&policy),
        &selectors,
        ShuffleSeed(seed),
    );
    let names = |piece: Vec<GroupState>| {
        piece
            .iter()
            .map(|found| found.inventory.group.nodegroup().unwrap().into())
            .collect()
    };
    std::iter::from_fn(|| schedule.next_chunk(40))
        .map(names)
        .collect()
}

#[test]
fn named_groups_come_first_then_untagged_ones_and_the_small_before_the_large_and_the_empty() {
    let mut tagged = group("tagged", 1);
    tagged
        .asg
        .as_mut()
        .unwrap()
        .resource
        .tags
        .insert(MARKER.into(), "1:".into());
    let found = vec![
        group("other", 1),
        tagged,
        group("empty", 0),
        group("large", 101),
        group("small", 1),
        group("named", 0),
    ];
    assert_eq!(
        pieces(found, "named", 0),
        [
            vec!["named", "small", "large", "empty", "tagged"],
            vec!["other"]
        ]
    );
}

#[test]
fn pieces_are_bounded_and_each_run_has_its_own_order() {
    let of_size = |groups, size| {
        (0..groups)
            .map(|n| group(&format!("g{n}"), size))
            .collect::<Vec<_>>()
    };
    let lengths = |found| {
        pieces(found, "", 0)
            .iter()
            .map(Vec::len)
            .collect::<Vec<_>>()
    };
    assert_eq!(lengths(of_size(90, 1)), [40, 40, 10]);
    assert_eq!(lengths(of_size(5, 400)), [2, 2, 1]);
    assert_eq!(lengths(of_size(2, 1001)), [1, 1]);
    assert_ne!(pieces(of_size(20, 1), "", 1), pieces(of_size(20, 1), "", 2));
}

#[test]
fn lookups_keep_to_awss_limits() {
    let managed = |n| Selector::Managed {
        cluster: "prod".into(),
        name: format!("g{n}"),
    };
    let shapes = |selectors: BTreeSet<Selector>| {
        let queries = build_asg_queries(&selectors, &[GroupKind::Managed].into());
        queries
            .iter()
            .map(|(query, _)| (query.names.len(), query.filters.len()))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        shapes((0..60).map(|n| Selector::Asg(n.to_string())).collect()),
        [(50, 0), (10, 0)]
    );
    assert_eq!(shapes((0..5).map(managed).collect()), [(0, 2)]);
    assert_eq!(shapes((0..6).map(managed).collect()), [(0, 1)]);
    assert_eq!(
        Filter::from_literals("tag:x", [r"a*b?\"]).values,
        [r"a\*b\?\\"]
    );
}

#[test]
fn the_pool_of_a_started_instance_is_listed_once_and_only_until_it_is_known_to_be_large() {
    let member = |id: &str| PoolMember {
        id: id.into(),
        kind: GroupKind::Karpenter,
        pool: "a".into(),
        clusters: vec![],
    };
    let karpenter = PoolKind::from_kind(GroupKind::Karpenter).unwrap();
    let enough = |named| {
        let queries = karpenter.build_queries(named, &[member("i-1"), member("i-2")]);
        queries.iter().map(|query| query.limit).collect::<Vec<_>>()
    };
    assert_eq!(enough(&[]), [Some(101)]);
    assert_eq!(enough(&[&Selector::All]), [None]);
}

fn launch(id: &str, age_minutes: i64) -> Request {
    Request {
        selectors: vec![Selector::Asg("web-asg".into())],
        awaits: Awaits::Instance(id.into()),
        time: Some(DateTime::UNIX_EPOCH - TimeDelta::minutes(age_minutes)),
        ..Request::default()
    }
}

fn observed(size: usize, requests: &[&Request]) -> GroupState {
    let mut observation = GroupState::new(group("web", size), requests, DateTime::UNIX_EPOCH);
    observation.reads.resources = [(ResourceType::Instance, Requirement::Required)].into();
    observation
}

#[test]
fn a_launch_in_a_large_group_reads_only_its_instances_unless_more_is_asked() {
    let launches = [&launch("i-1", 0), &launch("i-new", 0)];
    assert_eq!(observed(100, &launches).list_instances_to_read().len(), 101);
    assert_eq!(
        observed(101, &launches).list_instances_to_read(),
        ["i-1", "i-new"]
    );
    assert_eq!(
        observed(101, &[launches[0], &Request::manual(Selector::All)])
            .list_instances_to_read()
            .len(),
        101
    );
}

#[test]
fn who_is_a_member() {
    let events = ["i-new", "i-detached", "i-invisible"].map(|id| launch(id, 0));
    let mut observation = observed(
        3,
        &[
            &events[0],
            &events[1],
            &events[2],
            &launch("i-long-gone", 11),
        ],
    );
    let shown = |id: &str, asg: &str, is_alive| {
        let resource = Resource::new(ResourceType::Instance, id.into(), tags(&[(ASG_NAME, asg)]));
        (
            id.to_owned(),
            DescribedInstance {
                resource,
                is_alive,
                lacks_volumes: false,
            },
        )
    };
    let shown = BTreeMap::from([
        shown("i-0", "web-asg", true),
        shown("i-1", "web-asg", false),
        shown("i-new", "web-asg", true),
        shown("i-detached", "api-asg", true),
        shown("i-unlisted", "web-asg", true),
    ]);
    observation.load_instances(Ok(&shown));
    let inventory = observation.inventory;
    let members: Vec<_> = inventory
        .iter_instances()
        .map(|instance| &instance.id)
        .collect();
    assert_eq!(members, ["i-0", "i-new"]);
    assert_eq!(
        Vec::from_iter(inventory.pending_instances),
        ["i-2", "i-invisible"]
    );
}
