//! The draft's keys, and the spellings that belong to each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::census::{Census, Uses};
use super::values::{self, DraftValue};
use super::words::{Stem, is_a_synonym, is_plain};
use crate::model::hint::is_hint;
use crate::model::tag::normalize_case;
use crate::model::text::quote;
use crate::model::{ResourceType, TagKey, ValidationError};

pub(super) struct DraftKey {
    pub right: String,
    pub chosen_by: ChosenBy,
    /// Each spelling that is in use with its count, the commonest first.
    pub spellings: Vec<(String, usize)>,
    pub values: Vec<DraftValue>,
    /// For lack of room.
    pub values_left_out: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChosenBy {
    Flag,
    TagPolicy,
    Count,
}

/// Whether `spellings`, a placeholder and `require` all take the key as it stands.
fn check_key(key: &str) -> Result<(), ValidationError> {
    TagKey::parse(key)?;
    TagKey::parse(&normalize_case(key))?;
    if !is_plain(key) || is_hint(&normalize_case(key)) {
        let cause = format!("a draft cannot have the key {}", quote(key));
        let fix = "leave it out, and add it to the policy yourself";
        return Err(ValidationError::new(cause, fix));
    }
    Ok(())
}

/// For the keys that a person names, before anything is read.
pub fn check_asked(asked: &[String]) -> Result<(), ValidationError> {
    for key in asked {
        check_key(key)?;
        let mut others = asked.iter().filter(|other| *other != key);
        if let Some(other) = others.find(|other| normalize_case(other) == normalize_case(key)) {
            let cause = format!(
                "{} and {} differ only in capitals",
                quote(key),
                quote(other)
            );
            return Err(ValidationError::new(cause, "name only the right one"));
        }
    }
    Ok(())
}

pub(super) fn choose(census: &Census, asked: &[String]) -> Vec<DraftKey> {
    let mut in_use: Vec<_> = census.keys.iter().collect();
    in_use.retain(|(key, _)| check_key(key.trim()).is_ok());
    in_use.retain(|(key, uses)| asked.contains(key) || !uses.means_something_else());
    // A tie goes to `Team`, and not to `Squad`, `TEAM` or `team`.
    in_use.sort_by_key(|(key, uses)| {
        (
            Reverse(uses.count),
            is_a_synonym(key),
            **key == key.to_uppercase(),
        )
    });
    let mut rights = match asked {
        [] => unasked(census, &in_use),
        _ => Vec::from_iter(asked.iter().map(|key| (key.clone(), ChosenBy::Flag))),
    };
    let mut seen = BTreeSet::new();
    rights.retain(|(key, _)| seen.insert(normalize_case(key)));

    let mut by_right = BTreeMap::<_, Vec<_>>::new();
    for (key, uses) in in_use {
        let fits = rights
            .iter()
            .filter_map(|(right, _)| Some((distance(key, right)?, right)));
        if let Some((_, right)) = fits.min_by_key(|(distance, _)| *distance) {
            by_right.entry(right).or_default().push((key, uses));
        }
    }
    let draft = |(right, chosen_by): &(String, ChosenBy)| {
        let spellings = by_right.get(right).map_or(&[][..], Vec::as_slice);
        DraftKey::new(right, *chosen_by, spellings, census)
    };
    rights.iter().map(draft).collect()
}

/// Those that a tag policy requires, and the right spelling of each meaning that is in use.
fn unasked(census: &Census, in_use: &[(&String, &Uses)]) -> Vec<(String, ChosenBy)> {
    let tag_policies = || census.tag_policies.iter();
    let required = tag_policies().flat_map(|of_place| {
        ResourceType::list_default_targets()
            .into_iter()
            .map(|resource_type| of_place.iter_required_keys(resource_type))
    });
    let required = required.flatten().filter(|key| check_key(key).is_ok());
    let mut rights: Vec<_> = required
        .map(|key| (key.to_owned(), ChosenBy::TagPolicy))
        .collect();

    for (key, _) in in_use {
        let stem = Stem::of(key);
        let is_taken = rights.iter().any(|(right, chosen_by)| match chosen_by {
            ChosenBy::Count => Stem::of(right) == stem,
            _ => distance(key, right).is_some(),
        });
        if is_taken || !stem.has_a_meaning() {
            continue;
        }
        let mut named = tag_policies().flat_map(|of_place| of_place.keys());
        rights.push(
            match named.find(|named| Stem::of(named) == stem && check_key(named).is_ok()) {
                Some(named) => (named.to_owned(), ChosenBy::TagPolicy),
                None => (key.trim().to_owned(), ChosenBy::Count),
            },
        );
    }
    rights.sort_by_cached_key(|(key, _)| normalize_case(key));
    rights
}

/// How far a key is from a right one, if it is a spelling of it at all. Where several fit, the nearest gets it.
fn distance(key: &str, right: &str) -> Option<u8> {
    let [stem, right_stem] = [key, right].map(Stem::of);
    if normalize_case(key) == normalize_case(right) {
        Some(0)
    } else if stem == right_stem {
        Some(1)
    } else {
        // `--key acme:team` asks for `team` to get that prefix.
        (stem.prefix.is_empty() && stem.word == right_stem.word).then_some(2)
    }
}

impl DraftKey {
    fn new(
        right: &str,
        chosen_by: ChosenBy,
        spellings: &[(&String, &Uses)],
        census: &Census,
    ) -> Self {
        let mut all = Uses::default();
        spellings.iter().for_each(|(_, uses)| all.merge(uses));
        let tag_policies = census.tag_policies.iter();
        let allowed: Vec<_> = tag_policies
            .flat_map(|of_place| of_place.values(right))
            .collect();
        let is_an_environment = Stem::of(right).is_an_environment();
        let counts = spellings
            .iter()
            .map(|(key, uses)| ((*key).clone(), uses.count));
        Self {
            right: right.to_owned(),
            chosen_by,
            spellings: counts.collect(),
            values: values::choose(&all.values, &allowed, is_an_environment),
            values_left_out: 0,
        }
    }

    /// The rarest. None if it has none.
    pub fn drop_a_value(&mut self) -> Option<()> {
        self.values.pop()?;
        self.values_left_out += 1;
        Some(())
    }
}
