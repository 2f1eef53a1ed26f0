//! Parameters of which many places each hold a copy.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, TimeDelta, Utc};

use super::Source;
use super::store::Version;
use super::text::is_same_text;
use crate::model::AccountRegion;

/// A command reaches all its places in less.
const LONGEST_PUSH: TimeDelta = TimeDelta::minutes(15);

/// One text that some places got at about the same time.
pub struct Push<'a> {
    /// In the place that got it first.
    pub first: &'a Version,
    pub places: BTreeSet<&'a AccountRegion>,
}

impl Push<'_> {
    fn includes(&self, place: &AccountRegion, version: &Version) -> bool {
        is_same_text(&version.text, &self.first.text)
            && version.stored_at - self.first.stored_at <= LONGEST_PUSH
            && !self.places.contains(place)
    }
}

/// From each place's versions. Oldest first.
pub fn pushes(histories: &BTreeMap<AccountRegion, Vec<Version>>) -> Vec<Push<'_>> {
    let mut stored = Vec::new();
    for (place, versions) in histories {
        stored.extend(versions.iter().map(|version| (place, version)));
    }
    stored.sort_by_key(|(_, version)| version.stored_at);
    let mut pushes = Vec::<Push>::new();
    for (place, version) in stored {
        match pushes.last_mut() {
            Some(push) if push.includes(place, version) => drop(push.places.insert(place)),
            _ => pushes.push(Push {
                first: version,
                places: [place].into(),
            }),
        }
    }
    pushes
}

/// When one place's copy of a parameter was last stored.
pub struct LastStored {
    pub name: String,
    pub at: DateTime<Utc>,
}

/// The parameters that were stored, in any place, after the newest copy of `name`. The most recent comes first.
pub fn stored_later_than(name: &str, mut copies: Vec<LastStored>) -> Vec<String> {
    let own = copies.iter().filter(|copy| copy.name == name);
    let Some(newest) = own.map(|copy| copy.at).max() else {
        return Vec::new();
    };
    copies.retain(|copy| copy.at > newest);
    copies.sort_by_key(|copy| Reverse(copy.at));
    let mut seen = BTreeSet::new();
    let names = copies.into_iter().map(|copy| copy.name);
    names.filter(|name| seen.insert(name.clone())).collect()
}

/// The places in which `new` replaces a text of their own: one that most of the places do not hold.
pub fn with_their_own_text<'a>(
    stored: &'a BTreeMap<AccountRegion, Vec<Source>>,
    new: &Source,
) -> Vec<&'a AccountRegion> {
    let old_text = |(place, sources): (&'a AccountRegion, &'a Vec<Source>)| {
        let old = sources.iter().find(|old| old.name == new.name)?;
        (!old.has_same_text(new)).then_some((place, old))
    };
    let replaced: Vec<_> = stored.iter().filter_map(old_text).collect();
    let is_usual = |old: &Source| {
        let alike = replaced
            .iter()
            .filter(|(_, other)| other.has_same_text(old));
        2 * alike.count() > stored.len()
    };
    let mut texts = replaced.iter().map(|(_, old)| *old);
    let usual = texts.find(|old| is_usual(old));
    let is_their_own = |old: &Source| usual.is_none_or(|usual| !usual.has_same_text(old));
    let own = replaced.iter().filter(|(_, old)| is_their_own(old));
    own.map(|(place, _)| *place).collect()
}
