//! The words that the forms for people share. Finance reads them too, so none needs the manual.

use nodetag_core::model::text::{
    escape_control_chars, format_thousands, join_truncated, pluralize_with_separators,
};
use nodetag_core::report::coverage::breakdown::{Part, PartName};
use nodetag_core::report::coverage::comparison::Unshared;
use nodetag_core::report::coverage::measurement::Measurement;

use crate::places::names::{AccountNames, account};

const MOST_LISTED: usize = 8;

/// `+1,200`, `-5` or `0`.
pub fn signed(change: i128) -> String {
    let digits = format_thousands(change.unsigned_abs().try_into().unwrap_or(u64::MAX));
    match change.signum() {
        1 => format!("+{digits}"),
        -1 => format!("-{digits}"),
        _ => digits,
    }
}

pub fn part_name(name: &PartName) -> String {
    match name {
        // On the bill it is another value than the one without the space, and must look so.
        PartName::Value(value) if value.trim() != *value => {
            format!("\"{}\"", escape_control_chars(value))
        }
        PartName::Value(value) => escape_control_chars(value).into_owned(),
        PartName::NoValue => "no value".to_owned(),
        PartName::Others(values) => pluralize_with_separators(*values as u64, "other value"),
    }
}

/// What follows a value's name, if anything does.
pub fn remark_on(part: &Part) -> String {
    part.remark
        .map(|remark| format!(" ({remark})"))
        .unwrap_or_default()
}

pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    join_truncated(items, MOST_LISTED)
}

pub fn account_in(id: &str, region: Option<&str>, names: &AccountNames) -> String {
    match region {
        Some(region) => format!("{} in {region}", account(id, names)),
        None => account(id, names),
    }
}

/// What makes the change since the earlier report mean less than it seems to, or leaves it unknown.
pub fn mismatches(measurement: &Measurement, names: &AccountNames) -> Vec<String> {
    let Some(comparison) = &measurement.comparison else {
        return Vec::new();
    };
    let mut told = Vec::new();
    let name =
        |Unshared { account, region }: &Unshared| account_in(account, region.as_deref(), names);
    let unshared = [
        ("Counted only then", &comparison.only_before),
        ("Counted only now", &comparison.only_now),
    ];
    let lists: String = (unshared.iter())
        .filter(|(_, places)| !places.is_empty())
        .map(|(when, places)| format!(" {when}: {}.", listed(places.iter().map(name))))
        .collect();
    if !lists.is_empty() {
        told.push(format!(
            "The earlier report covers other accounts or regions, so the change can mislead.{lists}"
        ));
    }
    if comparison.has_another_selector {
        told.push(
            "The earlier report covers another choice of clusters or nodes, so the change can mislead."
                .to_owned(),
        );
    }
    if comparison.was_incomplete {
        told.push("The earlier report was incomplete, so the change can mislead.".to_owned());
    }
    if measurement.is_incomplete() {
        told.push("This report is incomplete, so the change can mislead.".to_owned());
    }
    let summary = measurement.summary();
    let uncounted = summary.keys_not_counted_before();
    if !uncounted.is_empty() {
        let keys = listed(uncounted.into_iter().map(str::to_owned));
        told.push(format!(
            "The earlier report does not count {keys}, so that change is not known."
        ));
    }
    let without_values = summary.keys_without_values_before();
    if !without_values.is_empty() {
        let keys = listed(without_values.into_iter().map(str::to_owned));
        told.push(format!(
            "The earlier report does not list the values of {keys}, so their change is not known."
        ));
    }
    told
}
