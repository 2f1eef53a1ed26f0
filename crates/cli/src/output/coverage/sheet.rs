//! What text and Markdown share.

use std::collections::BTreeSet;

use nodetag_core::input::selector::Selector;
use nodetag_core::model::text::{format_thousands, format_timestamp, pluralize};
use nodetag_core::report::coverage::breakdown::{Breakdown, Part};
use nodetag_core::report::coverage::figures::Sizes;
use nodetag_core::report::coverage::measurement::Measurement;
use nodetag_core::report::coverage::overview::{Bar, Bars, Order, Overview};
use nodetag_core::report::places::Places;
use nodetag_core::report::word;

use super::words::{account_in, mismatches, signed};
use crate::output::{ASSUMED, heading};
use crate::places::names::AccountNames;

const VALUES_NAMED: usize = 20;

pub struct Sheet<'a> {
    measurement: &'a Measurement,
    /// What the figures leave out or assume.
    pub caveats: Vec<String>,
    pub mismatches: Vec<String>,
    pub overview: Overview,
    pub breakdowns: Vec<Breakdown<'a>>,
}

pub fn caveats(measurement: &Measurement, names: &AccountNames) -> Vec<String> {
    let errors = &measurement.places.errors;
    if let Some(place) = measurement.only_place() {
        let assumed = place.policy.is_empty().then(|| ASSUMED.to_owned());
        let failures = errors.iter().map(|error| &error.message);
        let incomplete = failures.map(|failure| format!("The figures are incomplete: {failure}"));
        return assumed.into_iter().chain(incomplete).collect();
    }
    let mut caveats = Vec::new();
    let bare = measurement.without_a_policy().count();
    if bare > 0 {
        let what = "what `inherit: \"*\"` would do for every kind";
        caveats.push(format!(
            "There is no policy in {}, so the figures there show {what}. `nodetag init` drafts a policy.",
            pluralize(bare, "place")
        ));
    }
    if !errors.is_empty() {
        let failed = errors
            .iter()
            .map(|error| account_in(&error.account, error.region.as_deref(), names));
        caveats.push(format!(
            "The figures are incomplete. These could not be read: {}.",
            Vec::from_iter(failed).join("; ")
        ));
    }
    caveats
}

impl<'a> Sheet<'a> {
    pub fn new(measurement: &'a Measurement, names: &AccountNames) -> Self {
        Self {
            measurement,
            caveats: caveats(measurement, names),
            mismatches: mismatches(measurement, names),
            overview: Overview::new(measurement, names),
            breakdowns: Breakdown::all_of(measurement.summary(), VALUES_NAMED),
        }
    }

    /// Which accounts, regions and policy.
    pub fn subject(&self) -> String {
        let selected = match &self.measurement.selector {
            Selector::All => String::new(),
            selector => format!("Only {selector}. "),
        };
        if let Some(place) = self.measurement.only_place() {
            return selected + &heading(&place.account, &place.region, &place.policy);
        }
        let Places {
            places, skipped, ..
        } = &self.measurement.places;
        let accounts: BTreeSet<_> = places.iter().map(|place| &place.account).collect();
        let denied = match skipped.len() {
            0 => String::new(),
            more => format!(" The organization denies access to {more} more."),
        };
        format!(
            "{selected}{} in {}.{denied}",
            pluralize(places.len(), "place"),
            pluralize(accounts.len(), "account")
        )
    }

    /// Why there are no figures, if there are none.
    pub fn emptiness(&self) -> Option<&'static str> {
        if self.measurement.summary().keys.is_empty() {
            Some(
                "There is no key to count: the policy wants none on what is here. Name some with --key.",
            )
        } else if self.overview.by_key.is_empty() {
            Some("There are no nodes or persistent volumes here.")
        } else {
            None
        }
    }

    pub fn sizes(&self) -> String {
        describe(self.overview.now) + "."
    }

    /// A sentence, with `--compare`.
    pub fn since(&self) -> Option<String> {
        let comparison = self.measurement.comparison.as_ref()?;
        let time = comparison.time.map(format_timestamp);
        let when = time.as_deref().unwrap_or("an undated report");
        let then = comparison.sizes.map(describe);
        let then = then.map(|sizes| format!(": {sizes}"));
        Some(format!("Compared with {when}{}.", then.unwrap_or_default()))
    }

    pub fn is_compared(&self) -> bool {
        self.measurement.comparison.is_some()
    }

    /// By account, if there are several, and by cluster.
    pub fn by_owner(&self, most: usize) -> Vec<(&'static str, Vec<Bars>)> {
        let mut tables = vec![
            (
                "By account",
                self.overview.by_account(Order::MostUntagged, most),
            ),
            (
                "By cluster",
                self.overview.by_cluster(Order::MostUntagged, most),
            ),
        ];
        tables.retain(|(_, bars)| !bars.is_empty());
        tables
    }

    pub fn weighing(&self) -> String {
        let mut text =
            "Shares are by size: vCPUs of running instances, and GiB of volumes.".to_owned();
        if self.overview.by_key.len() > 1 {
            text += " A row that is not for one key shows the average of all keys.";
        }
        if self.is_compared() {
            text += " A share's change is in percentage points.";
        }
        text
    }

    /// The headings of the figures of a share or a value.
    pub fn headings(&self) -> Vec<String> {
        self.cells("now".into(), "change".into(), "after".into())
    }

    /// The same, where the first says what they are of.
    pub fn headings_of(&self, what: &str) -> Vec<String> {
        self.cells(format!("{what} now"), "change".into(), "after".into())
    }

    pub fn cells_of_bar(&self, bar: &Bar) -> Vec<String> {
        let change = bar.change().map_or("n/a".to_owned(), signed);
        self.cells(bar.now().to_string(), change, bar.after().to_string())
    }

    pub fn cells_of_part(&self, part: &Part) -> Vec<String> {
        let change = part.change().map_or("n/a".to_owned(), signed);
        self.cells(
            format_thousands(part.now.part),
            change,
            format_thousands(part.after.part),
        )
    }

    fn cells(&self, now: String, change: String, after: String) -> Vec<String> {
        let change = self.is_compared().then_some(change);
        [Some(now), change, Some(after)]
            .into_iter()
            .flatten()
            .collect()
    }
}

fn describe(sizes: Sizes) -> String {
    match &sizes.describe("instance")[..] {
        [] => "nothing".to_owned(),
        parts => parts.join("; "),
    }
}

/// Such as `Team on instances`. `key` is in the form's own quoting.
pub fn title_of(key: &str, breakdown: &Breakdown) -> String {
    format!("{key} on {}s", word(breakdown.resource_type))
}
