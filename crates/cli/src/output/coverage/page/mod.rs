//! Coverage as one page for finance. It loads nothing, and uses no word that needs the manual.
//! The template escapes every value.

mod scope;

use askama::Template;
use nodetag_core::model::ResourceType;
use nodetag_core::model::text::{
    escape_control_chars, format_thousands, pluralize_with_separators,
};
use nodetag_core::report::coverage::breakdown::{Breakdown, Part, PartName};
use nodetag_core::report::coverage::figures::cause;
use nodetag_core::report::coverage::gaps::Gap;
use nodetag_core::report::coverage::measurement::Measurement;
use nodetag_core::report::coverage::overview::{Bar, Bars, Order, Overview};

use self::scope::Scope;
use super::words::{listed, part_name, remark_on, signed};
use crate::places::names::AccountNames;

const KEYS_IN_HEADLINE: usize = 5;
const VALUES_NAMED: usize = 12;
const OWNERS_NAMED: usize = 10;
const GAPS_SHOWN: usize = 8;

#[derive(Template)]
#[template(path = "coverage.html")]
struct Page<'a> {
    scope: Scope,
    /// Shown if there are no figures.
    emptiness: &'static str,
    is_compared: bool,
    overview: &'a Overview,
    /// Each key has its own figures. Those of `--by` come first.
    headline: &'a [Bars],
    other_keys: &'a [Bars],
    breakdowns: Vec<&'a [Breakdown<'a>]>,
    by_account: Vec<Bars>,
    by_cluster: Vec<Bars>,
    gaps: &'a [Gap],
    gaps_left_out: usize,
}

pub fn html(measurement: &Measurement, names: &AccountNames) -> anyhow::Result<String> {
    let summary = measurement.summary();
    let overview = Overview::new(measurement, names);
    let mut by_key = overview.by_key.clone();
    by_key.sort_by_key(|bars| !summary.values.has_key(&bars.name));
    let (headline, other_keys) = by_key.split_at(by_key.len().min(KEYS_IN_HEADLINE));
    let breakdowns = Breakdown::all_of(summary, VALUES_NAMED);
    let (gaps, smaller_gaps) = overview.gaps.split_at(overview.gaps.len().min(GAPS_SHOWN));
    let page = Page {
        scope: Scope::new(measurement, &overview, names),
        emptiness: emptiness(measurement),
        is_compared: measurement.comparison.is_some(),
        overview: &overview,
        headline,
        other_keys,
        breakdowns: breakdowns
            .chunk_by(|one, next| one.key == next.key)
            .collect(),
        by_account: overview.by_account(Order::Largest, OWNERS_NAMED),
        by_cluster: overview.by_cluster(Order::Largest, OWNERS_NAMED),
        gaps,
        gaps_left_out: smaller_gaps.len(),
    };
    Ok(page.render()? + "\n")
}

fn emptiness(measurement: &Measurement) -> &'static str {
    if measurement.is_incomplete() {
        "Nothing could be counted."
    } else if measurement.summary().keys.is_empty() {
        "No tag was chosen for this report, and the tagging policy names none."
    } else {
        "No nodes or volumes were found."
    }
}

impl Page<'_> {
    fn shown(&self, text: &str) -> String {
        escape_control_chars(text).into_owned()
    }

    /// Of an account or a cluster.
    fn size_of(&self, bars: &Bars) -> String {
        let vcpus = pluralize_with_separators(self.overview.size_of(&bars.instances), "vCPU");
        format!(
            "{vcpus}, {} GiB",
            format_thousands(self.overview.size_of(&bars.volumes))
        )
    }

    fn will_change(&self) -> bool {
        let mut bars = (self.overview.by_key.iter()).flat_map(|key| [key.instances, key.volumes]);
        let mut breakdowns = self.breakdowns.iter().copied().flatten();
        bars.any(|bar| bar.now() != bar.after()) || breakdowns.any(Breakdown::will_change)
    }
}

/// A share's change, and the class that colours it.
fn change_of(bar: &Bar) -> (String, &'static str) {
    let (Some(points), Some(before)) = (bar.change(), bar.before()) else {
        return ("no earlier figure".to_owned(), "quiet");
    };
    let amount = pluralize_with_separators(points.unsigned_abs() as u64, "point");
    match points.signum() {
        1 => (format!("▲ up {amount}, from {before}"), "better"),
        -1 => (format!("▼ down {amount}, from {before}"), "worse"),
        _ if before.to_string() == bar.now().to_string() => ("same as before".to_owned(), "quiet"),
        _ => (format!("was {before}"), "quiet"),
    }
}

fn type_of(breakdown: &Breakdown) -> &'static str {
    match breakdown.resource_type {
        ResourceType::Instance => "Nodes",
        _ => "Volumes",
    }
}

fn class_of(part: &Part) -> &'static str {
    match part.name {
        PartName::Value(_) if part.remark.is_some() => "not-allowed",
        PartName::Value(_) => "value",
        PartName::NoValue => "missing",
        PartName::Others(_) => "others",
    }
}

fn keys_of(gap: &Gap) -> String {
    listed(
        gap.keys
            .iter()
            .map(|key| escape_control_chars(key).into_owned()),
    )
}

/// The other forms give the cause's code, and its remedy.
fn reason_for(gap: &Gap) -> &'static str {
    match gap.cause {
        cause::PENDING => "The tag is planned, and has not been added yet.",
        "held" => "The change waits for a person's approval.",
        cause::UNMATCHED => "The tagging policy does not cover them.",
        cause::NO_GROUP => "They were started in a way that the tagging policy cannot reach.",
        cause::UNATTRIBUTED => "Nothing says which cluster they belong to.",
        cause::IGNORED | "never-touch" => "They are excluded from automatic tagging.",
        cause::NOT_ALLOWED => "They have a value that the tagging policy does not allow.",
        cause::NO_VALUE | "missing-value" => "Nobody has said which value they should have.",
        "tag-policy" => "The organization's rules for tags forbid the value.",
        "tag-limit" => "They have as many tags as AWS allows.",
        "conflict" => "Another person or tool decides this tag.",
        "invalid-parameter" | "invalid-value" => "The tagging policy has a mistake.",
        _ => "A technical obstacle keeps the tag away.",
    }
}
