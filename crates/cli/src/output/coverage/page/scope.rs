//! The top of the page: when and what it counted, and what it could not.

use std::collections::{BTreeMap, BTreeSet};

use nodetag_core::input::selector::Selector;
use nodetag_core::model::text::pluralize;
use nodetag_core::report::coverage::Coverage;
use nodetag_core::report::coverage::figures::Sizes;
use nodetag_core::report::coverage::measurement::Measurement;
use nodetag_core::report::coverage::overview::Overview;
use nodetag_core::report::places::{PlaceError, Places};

use crate::output::coverage::words::{account_in, listed, mismatches};
use crate::places::names::AccountNames;

const DAY: &str = "%-d %B %Y";

pub struct Scope {
    pub day: String,
    /// Each has a label.
    pub facts: Vec<(&'static str, String)>,
    pub caveats: Vec<String>,
}

impl Scope {
    pub fn new(measurement: &Measurement, overview: &Overview, names: &AccountNames) -> Self {
        let day = measurement.time.format(DAY).to_string();
        let clock = measurement.time.format("%H:%M UTC");
        let mut facts = vec![(
            "Measured",
            format!("{day}, {clock}{}", with_sizes(overview.now)),
        )];
        if let Some(comparison) = &measurement.comparison {
            let day = comparison.time.map(|time| time.format(DAY).to_string());
            let when = day.as_deref().unwrap_or("An earlier report without a date");
            let sizes = comparison.sizes.map(with_sizes).unwrap_or_default();
            facts.push(("Compared with", format!("{when}{sizes}")));
        }
        if !measurement.places.places.is_empty() {
            facts.push(("Covers", covered(measurement, names)));
            facts.push(("Tagging policy", policy(&measurement.places.places)));
        }
        let caveats = [incompleteness(measurement, names), assumption(measurement)];
        let caveats = caveats.into_iter().flatten();
        Self {
            day,
            facts,
            caveats: caveats.chain(mismatches(measurement, names)).collect(),
        }
    }
}

fn with_sizes(sizes: Sizes) -> String {
    match &sizes.describe("node")[..] {
        [] => String::new(),
        parts => format!(": {}", parts.join(" and ")),
    }
}

fn covered(measurement: &Measurement, names: &AccountNames) -> String {
    let Places {
        places, skipped, ..
    } = &measurement.places;
    let accounts = BTreeSet::from_iter(places.iter().map(|place| &*place.account));
    let regions = BTreeSet::from_iter(places.iter().map(|place| &*place.region));
    let accounts = match Vec::from_iter(accounts)[..] {
        [only] => format!("AWS account {}", account_in(only, None, names)),
        ref all => pluralize(all.len(), "AWS account"),
    };
    let regions = match Vec::from_iter(regions)[..] {
        [only] => format!("the region {only}"),
        ref all => pluralize(all.len(), "region"),
    };
    let mut text = format!("{accounts}, in {regions}.");
    if !skipped.is_empty() {
        let more = pluralize(skipped.len(), "more region");
        text += &format!(" The organization denies access to {more} of these accounts.");
    }
    text + &match &measurement.selector {
        Selector::All => String::new(),
        Selector::Asg(name) => format!(" Only the Auto Scaling group {name}."),
        Selector::NodeGroup { cluster, name } => {
            format!(" Only the node group {name} in cluster {cluster}.")
        }
        selector => format!(" Only {selector}.").replace('`', ""),
    }
}

/// Each account numbers its versions itself, so only a version that all share says anything.
fn policy(places: &[Coverage]) -> String {
    let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
    for part in places.iter().flat_map(|place| &place.policy) {
        versions.entry(&part.name).or_default().insert(part.version);
    }
    if versions.is_empty() {
        return "None yet".to_owned();
    }
    listed(
        versions
            .into_iter()
            .map(|(name, versions)| match Vec::from_iter(versions)[..] {
                [Some(version)] => format!("{name} (version {version})"),
                [None] => format!("the file {name}"),
                _ => format!("{name} (each account's latest version)"),
            }),
    )
}

fn incompleteness(measurement: &Measurement, names: &AccountNames) -> Option<String> {
    let name = |error: &PlaceError| account_in(&error.account, error.region.as_deref(), names);
    let unread = BTreeSet::from_iter(measurement.places.errors.iter().map(name));
    measurement.is_incomplete().then(|| {
        format!(
            "The figures are incomplete, because some or all of this could not be read: {}.",
            listed(unread)
        )
    })
}

fn assumption(measurement: &Measurement) -> Option<String> {
    let accounts = BTreeSet::from_iter(measurement.without_a_policy().map(|place| &place.account));
    let lead = match (accounts.len(), measurement.only_place()) {
        (0, _) => return None,
        (_, Some(_)) => "There is no tagging policy yet, so".to_owned(),
        (many, None) => format!(
            "Some nodes in {} have no tagging policy yet. For them,",
            pluralize(many, "account")
        ),
    };
    Some(format!(
        "{lead} “planned” shows what copying the tags of their clusters and node groups would give."
    ))
}
