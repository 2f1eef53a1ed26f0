//! Puts the changes to one key of one resource in order. Runs overlap, so the log's order is not that of the writes:
//!
//! ```text
//! 10:00:01  9999 -> none     the rollback's sweep
//! 10:00:02  1001 -> 9999     the bad sweep, which was slow to log
//! ```
//!
//! The second change wrote the `9999` that the first one found. Nothing wrote `1001`, so that is how the key was.
//!
//! So changes are ordered by their values first, and by time only where that leaves a doubt.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::model::{ResourceType, TagState, TagValue};
use crate::report::change::{ChangeRecord, Owner};

/// When a change happened. It was planned between `planned_from` and `planned_by`, and written before `logged`.
/// A report has no times, so all its changes get the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Timing {
    pub planned_from: DateTime<Utc>,
    pub planned_by: DateTime<Utc>,
    pub logged: DateTime<Utc>,
}

/// One applied change.
#[derive(Clone, Debug)]
pub(super) struct Link {
    pub key: Arc<str>,
    pub old: Option<TagState>,
    /// An earlier release did not say whose the new value is. It is nearly always nodetag's.
    pub new: Option<TagState>,
    pub renamed_from: Option<Arc<str>>,
    pub timing: Timing,
}

/// What the changes say of one key.
#[derive(Clone, Debug)]
pub(super) struct Past {
    pub was: Option<TagState>,
    /// The states in which the changes may have left the key, the likeliest first. Overlapping runs give several.
    pub left: Vec<Option<TagState>>,
    pub first_logged: DateTime<Utc>,
    pub renamed_from: Option<Arc<str>>,
}

impl Link {
    pub fn new(change: &ChangeRecord, timing: Timing) -> Self {
        let state = |value: &Option<String>, own, propagate| {
            Some(TagState {
                value: TagValue::unchecked(value.as_deref()?),
                owned: own,
                propagate: change.resource_type == ResourceType::Asg && propagate == Some(true),
            })
        };
        let is_owned = change.new_owner != Some(Owner::Other) && !change.is_release();
        let was_owned = change.old_owner == Some(Owner::Nodetag);
        Self {
            key: change.key.as_str().into(),
            old: state(&change.old, was_owned, change.old_propagate),
            new: state(&change.new, is_owned, change.propagate),
            renamed_from: change.renamed_from.as_deref().map(Into::into),
            timing,
        }
    }

    pub fn changes_launches(&self) -> bool {
        self.old.iter().chain(&self.new).any(|tag| tag.propagate)
    }
}

impl Past {
    /// `chain` is not empty.
    pub fn of(mut chain: Vec<&Link>) -> Self {
        chain.sort_by_key(|link| link.timing.planned_by);
        let logged = chain.iter().map(|link| link.timing.logged);
        Self {
            first_logged: logged.min().unwrap_or_default(),
            renamed_from: chain.iter().find_map(|link| link.renamed_from.clone()),
            was: as_it_was(&chain),
            left: as_it_was_left(&chain),
        }
    }
}

fn as_it_was(chain: &[&Link]) -> Option<TagState> {
    let starts = starts(chain);
    // If the changes go round in a circle, time decides.
    let first = starts.first().unwrap_or(&chain[0]);

    // A value that somebody set in between would still be there without the mistake.
    let written = chain.iter().flat_map(|link| &link.new);
    let known: HashSet<_> = written.chain(&first.old).map(|tag| &tag.value).collect();
    let mut found = starts.iter().flat_map(|link| &link.old);
    let set_by_others = found.rfind(|tag| !tag.owned && !known.contains(&tag.value));
    set_by_others.or(first.old.as_ref()).cloned()
}

/// The changes that can have come first: no other change can have written their old value in time.
fn starts<'a>(chain: &[&'a Link]) -> Vec<&'a Link> {
    let mut first_written = HashMap::new();
    for link in chain {
        let planned = link.timing.planned_from;
        let earliest = first_written.entry(&link.new).or_insert(planned);
        *earliest = planned.min(*earliest);
    }
    let mut starts = chain.to_vec();
    starts.retain(|link| {
        let written = first_written.get(&link.old);
        written.is_none_or(|written| *written > link.timing.planned_by)
    });
    starts
}

fn as_it_was_left(chain: &[&Link]) -> Vec<Option<TagState>> {
    let begun = chain.iter().map(|link| link.timing.planned_from);
    let last_begun = begun.max().unwrap_or_default();
    let mut left = Vec::new();
    for link in chain.iter().rev() {
        let can_be_the_last = left.is_empty() || link.timing.logged >= last_begun;
        if can_be_the_last && !left.contains(&link.new) {
            left.push(link.new.clone());
        }
    }
    left
}
