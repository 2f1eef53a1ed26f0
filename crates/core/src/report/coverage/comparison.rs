//! When an earlier report was made, and where it counted something else than the present one.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::Coverage;
use super::earlier::Earlier;
use super::figures::Sizes;
use crate::model::AccountRegion;

pub struct Comparison {
    /// None if that report does not say.
    pub time: Option<DateTime<Utc>>,
    /// All that there was. None if it counted no key.
    pub sizes: Option<Sizes>,
    pub only_before: Vec<Unshared>,
    pub only_now: Vec<Unshared>,
    pub has_another_selector: bool,
    pub was_incomplete: bool,
}

/// An account that only one of the reports has, or such a region of an account that both have.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unshared {
    pub account: String,
    pub region: Option<String>,
}

/// Whether each place has any resources.
type Covered = BTreeMap<AccountRegion, bool>;

impl Comparison {
    pub(super) fn new(places: &[Coverage], selector: Option<Value>, earlier: &Earlier) -> Self {
        let now: Covered = (places.iter())
            .map(|coverage| (coverage.place(), !coverage.rows.is_empty()))
            .collect();
        let before: Covered = (earlier.places.iter())
            .map(|(place, counts)| (place.clone(), counts.has_resources()))
            .collect();
        // An organization keeps gaining accounts, and one with nothing in it changes no figure.
        let mut only_now = unshared(&now, &before);
        let with_resources = now.iter().filter(|(_, has_resources)| **has_resources);
        let in_use: BTreeSet<_> = with_resources.map(|(place, _)| &place.account).collect();
        only_now.retain(|unshared| in_use.contains(&unshared.account));
        Self {
            time: earlier.time,
            sizes: earlier.whole.sizes(),
            only_before: unshared(&before, &now),
            only_now,
            has_another_selector: earlier.selector.is_some() && earlier.selector != selector,
            was_incomplete: earlier.is_incomplete,
        }
    }
}

/// An empty region changes no figure, and AWS adds regions by itself.
fn unshared(these: &Covered, others: &Covered) -> Vec<Unshared> {
    let other_accounts: BTreeSet<_> = others.keys().map(|place| &place.account).collect();
    let mut found = BTreeSet::new();
    for (place, has_resources) in these {
        let account = place.account.clone();
        if !other_accounts.contains(&account) {
            let region = None;
            found.insert(Unshared { account, region });
        } else if *has_resources && !others.contains_key(place) {
            let region = Some(place.region.clone());
            found.insert(Unshared { account, region });
        }
    }
    found.into_iter().collect()
}
