//! Random policies, and accounts with a past. Few keys and values, so that they collide; sizes near AWS's limits.

use nodetag_core::model::{GroupKind, LaunchTemplate, TagPolicy, Tags, Taint};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};

use crate::account::{Account, FORBIDDEN, filler};

const HINT: &str = "k8s.io/cluster-autoscaler/node-template/label/a";
const KEYS: &[&str] = &["A", "B", "OldA", "Name", "Cost Center", "b", HINT];
/// Under `spellings`: each right key, and another spelling of it.
pub const RENAMED: [(&str, &str); 2] = [("A", "OldA"), ("B", "b")];
/// For lookups by `Key`, of `Value`.
pub const TABLE: &str = "Key,Value\nx,y\ny,z\nw,\ni-*,x\n";

/// Seeded. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.
pub fn config(cases: u32) -> Config {
    let seeded = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    proptest::test_runner::contextualize_config(seeded)
}

fn some_tags(values: &'static [&'static str]) -> impl Strategy<Value = Tags> {
    btree_map(
        select(KEYS).prop_map(str::to_owned),
        select(values).prop_map(str::to_owned),
        0..3,
    )
}

pub fn others_tags() -> impl Strategy<Value = Tags> {
    some_tags(&["x", "x", "y", "y", "X"])
}

pub fn spellings() -> Value {
    json!({"A": {"keys": "OldA", "values": {"x": []}}, "B": []})
}

/// A value for the key that reads another. No two of them make a circle.
pub fn reading(key: &str) -> impl Strategy<Value = Value> + use<> {
    let read = match key {
        "A" => "{label:a}",
        "B" | "OldA" => "{tag:A}",
        "Name" => "{tag:OldA}",
        _ => "{tag:B}",
    };
    let lookup = |text| json!({"table": "table.csv", "where": {"Key": text}, "column": "Value"});
    select(vec![
        json!(read),
        json!([read, "z"]),
        lookup(read),
        json!([lookup(read), "{cluster_tag:A}"]),
        json!([lookup("{instance_id}"), "{nodegroup_tag:A}"]),
    ])
}

/// A rule may not read a key that it removes.
pub fn without_reads_of_removed_keys(mut rule: Value) -> Value {
    let text = rule.to_string();
    if let Some(removed) = rule.get_mut("remove").and_then(Value::as_array_mut) {
        removed.retain(|key| !text.contains(&format!("{{tag:{}}}", key.as_str().unwrap())));
    }
    rule
}

fn crowded_tags() -> impl Strategy<Value = Tags> {
    (
        others_tags(),
        prop_oneof![2 => Just(0), 1 => 15..25usize, 2 => 43..49usize],
    )
        .prop_map(|(mut tags, count)| {
            tags.extend(filler(count));
            tags
        })
}

pub fn field(
    name: &'static str,
    chance: f64,
    value: impl Strategy<Value = Value> + 'static,
) -> BoxedStrategy<Option<(String, Value)>> {
    option::weighted(
        chance,
        value.prop_map(move |value| (name.to_owned(), value)),
    )
    .boxed()
}

fn rule(with_forbidden: bool) -> impl Strategy<Value = Value> {
    const VALUES: &[&str] = &[
        FORBIDDEN,
        "x",
        "y",
        "z",
        "{instance_id}",
        "{label:a}",
        "{nodegroup_tag:B|z}",
        "{cluster_tag:B|z}",
        "{claim}",
        "{namespace|y}",
    ];
    let values = move || {
        (
            some_tags(&VALUES[usize::from(!with_forbidden)..]),
            prop_oneof![5 => Just(0), 1 => 20..40usize],
            option::weighted(
                0.3,
                select(KEYS).prop_flat_map(|key| (Just(key), reading(key))),
            ),
        )
            .prop_map(|(mut tags, many, reader)| {
                tags.extend((0..many).map(|n| (format!("K{n:02}"), "x".to_owned())));
                let mut tags = json!(tags);
                reader
                    .into_iter()
                    .for_each(|(key, value)| tags[key] = value);
                tags
            })
    };
    let keys = || subsequence(KEYS, 0..3).prop_map(|keys| json!(keys));
    let inherit = select(vec![
        json!("*"),
        json!(["*", "A"]),
        json!({"asg": ["A", "B"]}),
        json!({"nodegroup": "!B"}),
    ]);
    let autoscaler = select(vec![
        json!(true),
        json!(false),
        json!({"labels": {"a": "z"}, "discovery": true}),
    ]);
    let fields = vec![
        field("tags", 0.999, values()),
        field("defaults", 0.4, values()),
        field("inherit", 0.5, inherit),
        field(
            "remove",
            0.4,
            prop_oneof![keys(), Just(json!(["OldA", "b"]))],
        ),
        field("never_touch", 0.1, keys()),
        field("autoscaler", 0.3, autoscaler),
        field(
            "prune",
            0.5,
            prop::bool::weighted(0.8).prop_map(Value::from),
        ),
        field(
            "targets",
            0.4,
            subsequence(
                &["asg", "instances", "volumes", "interfaces", "snapshots"],
                1..=5,
            )
            .prop_map(|t| json!(t)),
        ),
        field("adopt", 0.25, Just(json!(true))),
        field("require", 0.1, Just(json!({"A": ["x", "y"]}))),
        field(
            "match",
            0.1,
            select(vec![
                json!({"tags": {"A": "x"}}),
                json!({"cluster_tags": {"A": "*"}}),
            ]),
        ),
        field(
            "except",
            0.15,
            select(vec![
                json!({"tags": {"B": "*"}}),
                json!({"cluster_tags": {"B": "x"}}),
            ]),
        ),
    ];
    fields.prop_map(|fields| {
        let action = [("require".into(), json!([]))];
        let fields = action.into_iter().chain(fields.into_iter().flatten());
        without_reads_of_removed_keys(Value::Object(fields.collect()))
    })
}

pub fn policy(with_forbidden: bool) -> impl Strategy<Value = Value> {
    let targets = subsequence(&["asg", "instances", "volumes", "snapshots"], 1..=4);
    let respelt_on = option::weighted(0.5, option::weighted(0.3, targets));
    (vec(rule(with_forbidden), 1..4), respelt_on).prop_map(|(rules, respelt_on)| {
        let mut policy = json!({"match": {"kind": ["*", "auto-mode", "storage"]}, "rules": rules});
        if let Some(targets) = respelt_on {
            policy["spellings"] = spellings();
            targets
                .into_iter()
                .for_each(|targets| policy["targets"] = json!(targets));
        }
        policy
    })
}

/// It allows only some of the values that policies and people give.
pub fn tag_policy() -> impl Strategy<Value = TagPolicy> {
    let types = subsequence(&["ec2:instance", "ec2:volume", "ec2:*"], 0..3);
    let clause = (subsequence(&["x", "y", "z", "i-*"], 0..4), types);
    btree_map(select(&KEYS[..3]), clause, 1..3).prop_map(|clauses| {
        let clause = |(key, (values, types)): (&str, (Vec<_>, Vec<_>))| {
            (
                key.to_lowercase(),
                json!({"tag_key": key, "tag_value": values, "enforced_for": types}),
            )
        };
        let tags: Map<_, _> = clauses.into_iter().map(clause).collect();
        TagPolicy::parse(&json!({"tags": tags}).to_string()).unwrap()
    })
}

fn template() -> impl Strategy<Value = LaunchTemplate> {
    (
        crowded_tags(),
        crowded_tags(),
        prop::bool::weighted(0.2),
        any::<u16>(),
    )
        .prop_map(
            |(instance_tags, volume_tags, exposes_tags, id)| LaunchTemplate {
                id: format!("lt-{id}"),
                instance_tags,
                volume_tags,
                exposes_tags,
                ..LaunchTemplate::default()
            },
        )
}

prop_compose! {
    fn fresh_account()(
        kind in select(vec![GroupKind::Managed, GroupKind::Managed, GroupKind::Managed, GroupKind::SelfManaged, GroupKind::SpotFleet, GroupKind::Karpenter, GroupKind::AutoMode, GroupKind::Storage]),
        (group_tags, cluster_tags) in (others_tags(), others_tags()),
        (asg_tags, propagating) in (crowded_tags(), subsequence(KEYS, 0..=KEYS.len())),
        templates in vec(template(), 1..3),
        size in 0..3,
    ) -> Account {
        let mut account = Account::new(kind, "web");
        let inventory = &mut account.inventory;
        (inventory.tags, inventory.cluster_tags) = (group_tags, cluster_tags);
        if kind == GroupKind::Managed {
            inventory.eks.labels.insert("a".into(), "y".into());
            inventory.eks.taints.push(Taint { key: "t".into(), value: String::new(), effect: "NO_SCHEDULE".into() });
        }
        if let Some(asg) = &mut inventory.asg {
            asg.propagating = propagating.into_iter().filter(|key| asg_tags.contains_key(*key)).map(str::to_owned).collect();
            (asg.tags, inventory.templates) = (asg_tags, templates);
        }
        (0..size).for_each(|_| account.grow());
        account
    }
}

prop_compose! {
    /// An earlier policy has run; since then instances have launched, and people have changed tags and the template.
    pub fn account()(
        mut account in fresh_account(),
        earlier in option::weighted(0.8, policy(false)),
        launches in 0..2,
        drift in vec((0..8usize, select(&KEYS[..3]), option::of(select(&["x", "w"][..]))), 0..3),
        new_template in option::weighted(0.2, template()),
        tag_policy in option::weighted(0.3, tag_policy()),
    ) -> Account {
        earlier.into_iter().for_each(|earlier| drop(account.run_json(&earlier)));
        account.tag_policy = tag_policy.unwrap_or_default();
        (0..launches).for_each(|_| account.grow());
        for (nth, key, value) in drift {
            let Some((_, tags)) = account.resources().nth(nth).filter(|(_, tags)| tags.len() < 50) else { continue };
            if let Some(value) = value {
                tags.insert(key.into(), value.into());
            } else {
                tags.remove(key);
            }
            account.inventory.asg.iter_mut().for_each(|asg| asg.propagating.retain(|key| asg.tags.contains_key(key)));
        }
        account.inventory.templates.iter_mut().zip(new_template).for_each(|(old, new)| *old = new);
        account.overwritten.clear();
        account.deleted_from_others.clear();
        account
    }
}
