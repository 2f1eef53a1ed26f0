//! The values of one key that are the same thing in several spellings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::words::{is_plain, value_stem};
use crate::model::TagValue;
use crate::model::tag::normalize_case;

pub(super) struct DraftValue {
    pub right: String,
    pub is_the_tag_policys: bool,
    /// Each spelling that is in use with its count, the commonest first.
    pub spellings: Vec<(String, usize)>,
}

/// Only those that have a wrong spelling in use, the commonest first. `allowed` has the tag policy's.
pub(super) fn choose(
    counts: &BTreeMap<String, usize>,
    allowed: &[&str],
    is_an_environment: bool,
) -> Vec<DraftValue> {
    let is_usable = |value: &str| is_plain(value) && TagValue::parse(value.trim()).is_ok();
    let mut alike = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (value, count) in counts.iter().filter(|(value, _)| is_usable(value)) {
        let (spellings, _) = alike
            .entry(value_stem(value, is_an_environment))
            .or_default();
        spellings.push((value.clone(), *count));
    }
    for value in allowed.iter().filter(|value| is_usable(value)) {
        let known = alike.entry(value_stem(value, is_an_environment));
        known.and_modify(|(_, allowed)| allowed.push(*value));
    }
    let drafted = alike
        .into_values()
        .filter_map(|(spellings, allowed)| DraftValue::new(spellings, allowed));
    let mut drafted: Vec<_> = drafted.collect();
    drafted.sort_by_key(|value| {
        Reverse(
            value
                .spellings
                .iter()
                .map(|(_, count)| count)
                .sum::<usize>(),
        )
    });
    drafted
}

impl DraftValue {
    fn new(mut spellings: Vec<(String, usize)>, mut allowed: Vec<&str>) -> Option<Self> {
        // A tie goes to the one without capitals.
        spellings.sort_by_key(|(value, count)| (Reverse(*count), *value != normalize_case(value)));
        allowed.sort_unstable();
        allowed.dedup();
        let right = match allowed[..] {
            [] => spellings[0].0.trim(),
            [only] => only,
            // The organization tells them apart.
            _ => return None,
        };
        let is_misspelt = spellings.iter().any(|(value, _)| value != right);
        is_misspelt.then(|| Self {
            right: right.to_owned(),
            is_the_tag_policys: !allowed.is_empty(),
            spellings: spellings.clone(),
        })
    }
}
