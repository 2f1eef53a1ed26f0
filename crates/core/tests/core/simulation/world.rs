//! The account that the runs share, and what must hold in it after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nodetag_core::execute::job::Job;
use nodetag_core::model::tag::MARKER;
use nodetag_core::model::{AllowedKeys, Group, MarkerState, ResourceType};
use nodetag_core::policy::Policy;
use proptest::sample::Index;

use super::happenings::{
    ASG_KEY, Drift, GROUP_KEY, Happening, Limits, OLD_KEY, Pushed, RIGHT_KEY, TEAM_KEY,
};
use crate::account::{FORBIDDEN, tags};
use crate::cloud::{Cloud, NOW, function_sweep};

const GROUP_SIZES: [usize; 4] = [2, 1, 1, 0];

/// A resource's id, and a key.
pub type Claim = (String, String);

pub struct World {
    pub cloud: Cloud,
    pub pushed: Pushed,
    pub limits: Limits,
    pub allowed_keys: &'static AllowedKeys,
    /// The group and key of each `held` finding that a run has given.
    pub held: BTreeSet<(Group, String)>,
    drifted: BTreeSet<Claim>,
    pub groups_per_chunk: usize,
    pub now: Duration,
    /// When each input changed: the policy, or the ASG of that name.
    pub changes: Vec<(Duration, Option<String>)>,
    pub has_events: bool,
    /// How many writes each resource has had.
    pub writes: BTreeMap<String, usize>,
    /// The claims that one run took out of a marker, because it had not seen another's write.
    pub lost_in_a_race: BTreeSet<Claim>,
    /// The resources whose latest write came from a run that had not seen the write before it.
    pub written_in_a_race: BTreeSet<String>,
    /// The claims that an instance did not inherit, because its ASG's marker had a stale flag for the key.
    pub inherited_unclaimed: BTreeSet<Claim>,
    /// The resources that have had somebody else's value under the old key or the right one.
    holders: BTreeSet<String>,
    /// The groups in which a run claimed the right key again, because it had not seen another's rename.
    pub claimed_in_a_race: BTreeSet<String>,
}

impl World {
    pub fn new(groups_per_chunk: usize, limits: Limits) -> Self {
        let mut cloud = Cloud::of_sizes(&[0; GROUP_SIZES.len()]);
        for (account, size) in cloud.groups.iter_mut().zip(GROUP_SIZES) {
            for (key, value) in [(ASG_KEY, "0"), (OLD_KEY, "V")] {
                account.asg().tags.insert(key.into(), value.into());
                account.asg().propagating.insert(key.into());
            }
            if size > 1 {
                account.inventory.templates[0].volume_tags = tags(&[(OLD_KEY, "V")]);
            }
            (0..size).for_each(|_| account.grow());
            account.created = Some(NOW);
        }
        let mut world = Self {
            cloud,
            pushed: Pushed::FIRST,
            limits,
            allowed_keys: Box::leak(Box::new(AllowedKeys::new(limits.allowed_keys))),
            held: BTreeSet::new(),
            drifted: BTreeSet::new(),
            groups_per_chunk,
            now: Duration::ZERO,
            changes: Vec::new(),
            has_events: true,
            writes: BTreeMap::new(),
            lost_in_a_race: BTreeSet::new(),
            written_in_a_race: BTreeSet::new(),
            inherited_unclaimed: BTreeSet::new(),
            holders: BTreeSet::new(),
            claimed_in_a_race: BTreeSet::new(),
        };
        world.check_renames(&BTreeSet::new());
        world
    }

    pub fn policy(&self) -> &'static Policy {
        self.pushed.policy(self.limits)
    }

    /// A run of the function.
    pub fn job(&self) -> Job<'static> {
        Job {
            groups_per_chunk: self.groups_per_chunk,
            allowed_keys: Some(self.allowed_keys),
            ..function_sweep(self.policy())
        }
    }

    pub fn is_protected(&self, key: &str) -> bool {
        self.limits
            .protected
            .iter()
            .any(|listed| [key, "*"].contains(listed))
    }

    /// Whether an ASG has a value that EC2 rejects under a protected key.
    pub fn holds_a_rejected_value(&self) -> bool {
        let asgs = self.cloud.groups.iter().flat_map(|it| &it.inventory.asg);
        let mut tags = asgs.flat_map(|asg| &asg.tags);
        tags.any(|(key, value)| {
            value == FORBIDDEN && self.is_protected(key) && !self.pushed.is_refused(key)
        })
    }

    pub fn has_drifted(&self, id: &str, key: &str) -> bool {
        self.drifted.contains(&(id.to_owned(), key.to_owned()))
    }

    pub fn undergo(&mut self, happening: &Happening) {
        let groups = &mut self.cloud.groups;
        match happening {
            Happening::Push(pushed) => {
                self.pushed = *pushed;
                self.changes.push((self.now, None));
            }
            Happening::RetagAsg(which) => {
                let asg = which.get_mut(groups).asg();
                asg.tags.entry(ASG_KEY.into()).or_default().push('+');
                self.changes.push((self.now, Some(asg.name.clone())));
            }
            Happening::RetagGroup(which) => {
                let tags = &mut which.get_mut(groups).inventory.tags;
                tags.entry(GROUP_KEY.into()).or_default().push('+');
            }
            Happening::Launch { group: at, is_told } if groups[*at].can_launch() => {
                let asg = groups[*at].asg().name.clone();
                let id = groups[*at].launch().id.clone();
                // It inherits the ASG's marker, with whatever that lacks.
                let lacking = self.lost_in_a_race.iter().filter(|(of, _)| *of == asg);
                let inherited: Vec<_> = lacking.map(|(_, key)| (id.clone(), key.clone())).collect();
                self.lost_in_a_race.extend(inherited);
                // Nor does that marker pass on a tag whose flag somebody has turned on.
                let mut turned_on = self.unclaimed();
                turned_on.retain(|(of, key)| *of == id && self.has_drifted(&asg, key));
                self.lost_in_a_race.extend(turned_on);
                self.record_stale_flags(*at, &id);
                self.holders.insert(id);
                self.check_renames(&BTreeSet::new());
                return self.has_events |= is_told;
            }
            Happening::Drift(which, drift) => self.drift(*which, *drift),
            Happening::Wait(seconds) => return self.now += Duration::from_secs(*seconds),
            Happening::Launch { .. } | Happening::Work(..) | Happening::Crash(_) => return,
        }
        self.has_events = true;
    }

    /// Records the tags that the new instance `instance_id` inherits although its ASG's marker lists them as not
    /// propagating. Only a flag that drifted, or one that an overlapping run set, may cause that.
    fn record_stale_flags(&mut self, group_index: usize, instance_id: &str) {
        let asg = self.cloud.groups[group_index].asg().clone();
        let [asg_marker, instance_marker] = [ResourceType::Asg, ResourceType::Instance]
            .map(|resource_type| MarkerState::from_tags(resource_type, &asg.tags));
        for key in &asg.propagating {
            let value = &asg.tags[key];
            let is_stale = asg_marker.owns(key, value) && !instance_marker.owns(key, value);
            if is_stale
                && (self.has_drifted(&asg.name, key) || self.written_in_a_race.contains(&asg.name))
            {
                self.inherited_unclaimed
                    .insert((instance_id.to_owned(), key.clone()));
            }
        }
    }

    /// Only keys under `tags` drift: under a wildcard, somebody else's value is a source.
    fn drift(&mut self, which: Index, drift: Drift) {
        let mut own = Vec::new();
        for (at, account) in self.cloud.groups.iter_mut().enumerate() {
            let holdings = account.holdings().into_iter();
            let chosen = holdings
                .filter(|((_, key), held)| held.is_own && ["A", "B", TEAM_KEY].contains(&&**key));
            own.extend(chosen.map(|((id, key), held)| (at, id, key, held.value)));
        }
        if own.is_empty() {
            return;
        }
        let (at, id, key, value) = which.get(&own).clone();
        self.drifted.insert((id.clone(), key.clone()));
        let account = &mut self.cloud.groups[at];
        let (_, tags) = account
            .resources()
            .find(|(other, _)| **other == id)
            .unwrap();
        match drift {
            Drift::Value => drop(tags.insert(key.clone(), "drift".into())),
            Drift::Deleted => drop(tags.remove(&key)),
            Drift::Flag => {}
        }
        let asg = account.asg();
        if asg.name == id {
            let propagates = asg.propagating.remove(&key);
            match (drift, propagates) {
                (Drift::Value, true) | (Drift::Flag, false) => {
                    asg.propagating.insert(key.clone());
                }
                _ => {}
            }
        }
        if !matches!(drift, Drift::Flag) {
            account.written.remove(&(id, key, value));
        }
    }

    /// Whoever had somebody else's value still has it as theirs, so nothing can prune it, and each launch carries it.
    /// `raced` are the resources that were just written by a run which had not seen their last write.
    pub fn check_renames(&mut self, raced: &BTreeSet<&String>) {
        for account in &mut self.cloud.groups {
            let asg = account.asg().name.clone();
            let mut holdings = account.holdings();
            holdings.retain(|(id, key), held| {
                let has_the_value = [OLD_KEY, RIGHT_KEY].contains(&key.as_str())
                    && held.value.eq_ignore_ascii_case("v");
                has_the_value && (held.propagates || *id != asg)
            });
            for (id, _) in account.resources() {
                let held =
                    [OLD_KEY, RIGHT_KEY].map(|key| holdings.get(&(id.clone(), key.to_owned())));
                if held.iter().flatten().any(|held| !held.is_own) {
                    self.holders.insert(id.clone());
                } else if self.holders.contains(id) && !self.claimed_in_a_race.contains(&asg) {
                    assert!(raced.contains(id), "{id} has lost its value: {held:?}");
                    self.claimed_in_a_race.insert(asg.clone());
                }
            }
        }
    }

    /// The tags that nodetag wrote, and that their resource's marker does not claim. A rename's are not meant.
    pub fn unclaimed(&mut self) -> BTreeSet<Claim> {
        let mut unclaimed = BTreeSet::new();
        for account in &mut self.cloud.groups {
            let written = account.written.clone();
            for (id, tags) in account.resources() {
                let marker = MarkerState::from_tags(ResourceType::Asg, tags);
                let ours = written.iter().filter(|(of, key, _)| {
                    of == id && ![MARKER, OLD_KEY, RIGHT_KEY].contains(&key.as_str())
                });
                let lacking = ours.filter(|(_, key, value)| !marker.owns(key, value));
                unclaimed.extend(lacking.map(|(_, key, _)| (id.clone(), key.clone())));
            }
        }
        unclaimed
    }
}
