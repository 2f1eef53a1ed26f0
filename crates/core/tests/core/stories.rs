//! Random stories of a mistake and its undo. Three keys and few values, so that everything collides.

use nodetag_core::model::{GroupKind, Tags};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::{Value, json};

use crate::account::{Account, FORBIDDEN};
use crate::cloud::NOW;
use crate::deployment::APPLY;
use crate::random;

const KEYS: &[&str] = &["A", "B", "OldA"];

fn some_tags(values: &'static [&'static str]) -> impl Strategy<Value = Tags> {
    let [keys, values] = [KEYS, values].map(|texts| select(texts).prop_map(str::to_owned));
    btree_map(keys, values, 0..KEYS.len())
}

fn stated(values: &'static [&'static str]) -> impl Strategy<Value = Value> {
    (
        some_tags(values),
        option::weighted(0.2, random::reading("B")),
    )
        .prop_map(|(tags, reader)| {
            let mut tags = json!(tags);
            reader.into_iter().for_each(|value| tags["B"] = value);
            tags
        })
}

fn rule(values: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let inherit = [
        json!("*"),
        json!(["*", "A"]),
        json!({"asg": KEYS}),
        json!({"nodegroup": "*"}),
    ];
    let targets = subsequence(&["asg", "instances", "volumes"], 1..=3);
    let fields = [
        random::field("tags", 0.7, stated(values)),
        random::field("defaults", 0.2, stated(values)),
        random::field("inherit", 0.4, select(inherit.to_vec())),
        random::field(
            "remove",
            0.3,
            select(&["A", "B", "OldA", "OldA"][..]).prop_map(|key| json!([key])),
        ),
        random::field("spellings", 0.4, Just(random::spellings())),
        random::field("targets", 0.25, targets.prop_map(Value::from)),
        random::field("prune", 0.5, Just(json!(true))),
        random::field("adopt", 0.25, Just(json!(true))),
    ];
    fields.prop_map(|fields| {
        let mut rule = json!({"match": {"kind": ["*", "storage"]}, "require": []});
        fields
            .into_iter()
            .flatten()
            .for_each(|(name, value)| rule[name] = value);
        random::without_reads_of_removed_keys(rule)
    })
}

fn good_policy() -> impl Strategy<Value = String> {
    rule(&["x", "x", "y", "{instance_id}"]).prop_map(|rule| rule.to_string())
}

fn bad_policy() -> impl Strategy<Value = String> {
    rule(&["x", "y", "bad", "bad", "{instance_id}", FORBIDDEN]).prop_map(|rule| rule.to_string())
}

/// A group, and the tags that others have given it.
#[derive(Clone, Debug)]
pub struct Start {
    kind: GroupKind,
    pub size: usize,
    on_group: Tags,
    on_asg: Tags,
    propagating: Vec<&'static str>,
    on_instances: Tags,
    on_volumes: Tags,
}

prop_compose! {
    fn start()(
        kind in prop_oneof![6 => Just(GroupKind::Managed), 1 => select(&[GroupKind::SelfManaged, GroupKind::Karpenter, GroupKind::Storage][..])],
        size in 0..3usize,
        [on_group, on_asg, on_instances, on_volumes] in [(); 4].map(|()| some_tags(&["x", "x", "y", "y", "X"])),
        propagating in prop_oneof![Just(KEYS.to_vec()), subsequence(KEYS, 0..KEYS.len())],
    ) -> Start {
        Start { kind, size, on_group, on_asg, propagating, on_instances, on_volumes }
    }
}

impl Start {
    /// Creates a managed node group without instances. Its ASG propagates `asg_tags`.
    pub fn create_empty(asg_tags: &[(&str, &str)], launch_defaults: &[(&str, &str)]) -> Self {
        Self {
            kind: GroupKind::Managed,
            size: 0,
            on_group: Tags::new(),
            on_asg: crate::account::tags(asg_tags),
            propagating: KEYS.to_vec(),
            on_instances: crate::account::tags(launch_defaults),
            on_volumes: Tags::new(),
        }
    }

    /// Whether the ASG has a tag that `random::spellings` normalizes.
    pub fn has_variant_on_asg(&self) -> bool {
        self.on_asg.contains_key("OldA") || self.on_asg.get("A").is_some_and(|value| value == "X")
    }

    /// Whether the launch template gives `key` to the instance or volume `resource_id`.
    pub fn has_launch_default(&self, resource_id: &str, key: &str) -> bool {
        match resource_id.split_once('-') {
            Some(("i", _)) => self.on_instances.contains_key(key),
            Some(("vol", _)) => self.on_volumes.contains_key(key),
            _ => false,
        }
    }

    pub fn account(&self, at: usize) -> Account {
        let mut account = Account::new(self.kind, &format!("g{at}"));
        account.serial = at * 1000;
        let inventory = &mut account.inventory;
        if self.kind == GroupKind::Managed {
            inventory.tags = self.on_group.clone();
        }
        if let Some(asg) = &mut inventory.asg {
            asg.tags = self.on_asg.clone();
            let keys = asg
                .tags
                .keys()
                .filter(|key| self.propagating.contains(&key.as_str()));
            asg.propagating = keys.cloned().collect();
            inventory.templates[0].instance_tags = self.on_instances.clone();
            inventory.templates[0].volume_tags = self.on_volumes.clone();
        }
        (0..self.size).for_each(|_| account.grow());
        account.created = Some(NOW);
        account
    }
}

#[derive(Clone, Debug)]
pub enum Happening {
    Work(usize, Index),
    Wait(u64),
    Crash(usize),
    Launch(Index),
    /// A node group's tag gets another value.
    RetagGroup(Index, &'static str),
    /// Somebody sets a tag on an instance or volume.
    TagByHand(Index, Index, &'static str),
}

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    use Happening::*;
    let one = prop_oneof![
        400 => (0..=APPLY, any::<Index>()).prop_map(|(at, step)| Work(at, step)),
        10 => (1..7u64).prop_map(Wait),
        1 => (0..APPLY).prop_map(Crash),
        16 => any::<Index>().prop_map(Launch),
        3 => (any::<Index>(), select(KEYS)).prop_map(|(group, key)| RetagGroup(group, key)),
        2 => (any::<[Index; 2]>(), select(KEYS)).prop_map(|([group, node], key)| TagByHand(group, node, key)),
    ];
    vec(one, 0..120)
}

#[derive(Clone, Debug, PartialEq)]
pub enum Mistake {
    /// The stored policy stays good.
    Applied,
    PushedAndRolledBack,
    /// The next push is another good policy, which the twin gets in place of the bad one. Nothing else happens:
    /// its effect would depend on when that policy came, in the twin too.
    PushedAndMended(String),
}

#[derive(Clone, Debug)]
pub struct Story {
    pub groups: Vec<Start>,
    pub groups_per_chunk: usize,
    pub good: String,
    pub bad: String,
    /// In a parameter of its own.
    pub protected: &'static [&'static str],
    pub mistake: Mistake,
    pub before_rollback: Vec<Happening>,
    pub after_rollback: Vec<Happening>,
    /// A first undo is interrupted after so many calls, and perhaps the function sweeps before the second.
    pub interruption: Option<(usize, bool)>,
    pub order: Index,
}

prop_compose! {
    pub fn story()(
        groups in vec(start(), 1..4),
        groups_per_chunk in 1..4usize,
        (good, bad) in (good_policy(), bad_policy()),
        protected in select(vec![&[][..], &[], &["A"], &["*"]]),
        mistake in prop_oneof![
            3 => Just(Mistake::Applied),
            5 => Just(Mistake::PushedAndRolledBack),
            2 => good_policy().prop_map(Mistake::PushedAndMended),
        ],
        (before_rollback, after_rollback) in (happenings(), happenings()),
        interruption in option::weighted(0.2, (0..4usize, any::<bool>())),
        order in any::<Index>(),
    ) -> Story {
        Story {
            groups,
            groups_per_chunk,
            good,
            bad,
            protected,
            mistake,
            before_rollback,
            after_rollback,
            interruption,
            order,
        }
    }
}
