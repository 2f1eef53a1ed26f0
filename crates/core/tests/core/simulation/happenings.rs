//! What can happen between two steps, and the policies that can be pushed.

use std::collections::BTreeMap;
use std::sync::Mutex;

use nodetag_core::policy::Policy;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::stored;

const POLICY_TAGS: [&str; 9] = [
    "A: x",
    "A: y",
    "A: x, B: '{instance_id}'",
    "B: y",
    "A: forbidden, B: x",
    "B: forbidden",
    "A: y, B: {table: table.csv, where: {Key: '{tag:A}'}, column: Value}",
    "A: ['{nodegroup_tag:OnGroup}', x], B: ['{tag:Missing}', '{tag:A}']",
    "A: forbidden, B: ['{tag:A}-b', y]",
];
/// Each goes with each of the tags.
const POLICY_SPELLINGS: [&str; 4] = [
    "",
    "spellings: {Right: {keys: Old, values: {v: []}}}",
    "spellings: {Right: {keys: Old, values: {v: []}}}, remove: Old",
    "spellings: {Right: {keys: Old, values: {v: []}}}, remove: Old, defaults: {Right: none}",
];
/// Somebody else's, with the value `V`: on each ASG, and on the volumes of a launch template.
pub const OLD_KEY: &str = "Old";
pub const RIGHT_KEY: &str = "Right";
/// Somebody else's, on each ASG.
pub const ASG_KEY: &str = "OnAsg";
pub const GROUP_KEY: &str = "OnGroup";

/// Only the team's parameter gives it.
pub const TEAM_KEY: &str = "T";
/// The team may decide these in the first and the last group.
const GRANT: &str = "delegate: {teams/a: {match: {nodegroup: [g0, g3]}, keys: [B, T]}}";
pub const BROKEN_TEAM: &str = "tgas: {B: team}";
const TEAMS: [&str; 5] = [
    "",
    "",
    "tags: {B: team, T: '{tag:A}-t', A: not-granted}",
    "{remove: [B, Old], never_touch: A}",
    BROKEN_TEAM,
];

/// What bounds the function, whatever is pushed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub protected: &'static [&'static str],
    pub allowed_keys: &'static str,
}

pub fn limits() -> impl Strategy<Value = Limits> {
    let protected = select(vec![
        &[][..],
        &[],
        &["*"],
        &["A", GROUP_KEY],
        &["B", ASG_KEY, RIGHT_KEY],
    ]);
    let allowed_keys = select(&["*", "*", "*", "A,On*,Right", "B,T,Old"][..]);
    (protected, allowed_keys).prop_map(|(protected, allowed_keys)| Limits {
        protected,
        allowed_keys,
    })
}

/// The parameters that a push can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pushed {
    tags: &'static str,
    spellings: &'static str,
    pub team: &'static str,
}

impl Pushed {
    pub const FIRST: Self = Self {
        tags: POLICY_TAGS[0],
        spellings: "",
        team: "",
    };

    pub fn is_refused(self, key: &str) -> bool {
        self.tags.contains(&format!("{key}: forbidden"))
    }

    /// Each run expects the refused key to be written, and so plans to change the one that reads it.
    pub fn reads_a_refused_key(self) -> bool {
        let has_reader = [self.tags, self.team]
            .iter()
            .any(|text| text.contains("{tag:A}"));
        self.is_refused("A") && has_reader
    }

    pub fn renames(self) -> bool {
        self.spellings.contains("remove")
    }

    /// Runs borrow it, so each is made once and kept.
    pub fn policy(self, limits: Limits) -> &'static Policy {
        type Made = BTreeMap<(Pushed, &'static [&'static str]), &'static Policy>;
        static MADE: Mutex<Made> = Mutex::new(Made::new());
        let Self {
            tags,
            spellings,
            team,
        } = self;
        let make = || {
            let guard = format!("protect: {:?}\n{GRANT}", limits.protected);
            let main = format!(
                "{{inherit: ['*', {ASG_KEY}], prune: true, tags: {{{tags}}}, {spellings}}}"
            );
            let policy = stored(&[("guard", &guard), ("policy", &main), ("teams/a", team)]);
            &*Box::leak(Box::new(policy))
        };
        MADE.lock()
            .unwrap()
            .entry((self, limits.protected))
            .or_insert_with(make)
    }
}

pub fn pushed() -> impl Strategy<Value = Pushed> {
    let parts = (
        select(&POLICY_TAGS[..]),
        select(&POLICY_SPELLINGS[..]),
        select(&TEAMS[..]),
    );
    parts.prop_map(|(tags, spellings, team)| Pushed {
        tags,
        spellings,
        team,
    })
}

#[derive(Clone, Debug)]
pub enum Happening {
    Push(Pushed),
    RetagAsg(Index),
    RetagGroup(Index),
    Launch {
        group: usize,
        is_told: bool,
    },
    /// Somebody changes or deletes one of nodetag's tags on some resource, or turns its flag.
    Drift(Index, Drift),
    Wait(u64),
    /// In one of the two environments: starts a run, or answers one of its steps.
    Work(usize, Index),
    Crash(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Drift {
    Value,
    Deleted,
    Flag,
}

/// What happens under a policy that stays as it is.
fn routine() -> impl Strategy<Value = Happening> {
    let launch = (select(&[0, 1, 1, 3][..]), any::<bool>());
    prop_oneof![
        2 => launch.prop_map(|(group, is_told)| Happening::Launch { group, is_told }),
        3 => (1..7u64).prop_map(Happening::Wait),
        110 => (0..2usize, any::<Index>()).prop_map(|(at, step)| Happening::Work(at, step)),
        1 => (0..2usize).prop_map(Happening::Crash),
    ]
}

pub fn with_changes() -> impl Strategy<Value = Happening> {
    prop_oneof![
        3 => pushed().prop_map(Happening::Push),
        1 => any::<Index>().prop_map(Happening::RetagAsg),
        1 => any::<Index>().prop_map(Happening::RetagGroup),
        116 => routine(),
    ]
}

pub fn with_drift() -> impl Strategy<Value = Happening> {
    let drift = select(&[Drift::Value, Drift::Value, Drift::Deleted, Drift::Flag][..]);
    prop_oneof![
        1 => (any::<Index>(), drift).prop_map(|(tag, drift)| Happening::Drift(tag, drift)),
        20 => routine(),
    ]
}
