//! The order in which a run processes its groups, and the chunks that bound its memory.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::discovery_queries::LARGE_GROUP;
use super::group_state::GroupState;
use super::spec::ReadSpec;
use crate::input::selector::Selector;
use crate::model::Asg;

pub(crate) const GROUPS_PER_CHUNK: usize = 40;
/// Counts instances or persistent volumes. A group is never split, so a larger group forms its own chunk.
const MEMBERS_PER_CHUNK: usize = 1000;

/// Randomizes the order in each run, so that runs which fail or time out do not all stop at the same item.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShuffleSeed(pub u64);

impl ShuffleSeed {
    pub(crate) fn hash_value(self, value: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.0, value).hash(&mut hasher);
        hasher.finish()
    }
}

#[derive(Debug, Default)]
pub struct Schedule {
    pub(crate) to_read: VecDeque<GroupState>,
    /// The groups that need no further read. They cost no call, so they form a single last chunk.
    complete: Vec<GroupState>,
}

impl Schedule {
    /// The order matters if the deadline is exceeded. Groups that an event selects come first, then those with no
    /// marker on an ASG, which may never have been tagged. Within each class, small groups precede large ones. Empty
    /// groups come last, because their values are tested on other groups' instances. Ties are ordered randomly.
    pub fn new(
        groups: Vec<GroupState>,
        spec: &ReadSpec,
        selectors: &BTreeSet<Selector>,
        seed: ShuffleSeed,
    ) -> Self {
        let needs_reads = |group: &GroupState| spec.needs_reads(&group.inventory);
        let (mut to_read, complete): (Vec<_>, Vec<_>) = groups.into_iter().partition(needs_reads);
        to_read.sort_by_cached_key(|group| {
            let inventory = &group.inventory;
            let mut specific = selectors.iter().filter(|selector| !selector.is_wide());
            let is_named = specific.any(|selector| selector.covers(inventory));
            let is_tagged = inventory.asg.as_ref().is_some_and(Asg::has_marker);
            let is_empty = group.member_count() == 0;
            let is_large = group.member_count() > LARGE_GROUP;
            let hash = seed.hash_value(&inventory.group);
            (!is_named, is_tagged, is_empty, is_large, hash)
        });
        let to_read = to_read.into();
        Self { to_read, complete }
    }

    pub fn next_chunk(&mut self, max_groups: usize) -> Option<Vec<GroupState>> {
        let mut chunk = Vec::new();
        let mut member_count = 0;
        let mut group_count = 0;
        while let Some(next) = self.to_read.front() {
            member_count += next.member_count();
            // A namespace costs no call of its own.
            group_count += usize::from(!next.inventory.group.is_storage());
            let is_full = group_count > max_groups || member_count > MEMBERS_PER_CHUNK;
            if is_full && !chunk.is_empty() {
                break;
            }
            chunk.extend(self.to_read.pop_front());
        }
        if chunk.is_empty() {
            chunk = std::mem::take(&mut self.complete);
        }
        (!chunk.is_empty()).then_some(chunk)
    }

    /// Makes `group` the first of the next chunk.
    pub(crate) fn requeue(&mut self, group: GroupState) {
        self.to_read.push_front(group);
    }
}
