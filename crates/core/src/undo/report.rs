//! A saved report as `undo`'s input. It is of one place, or has a report for each of many.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::chain::Timing;
use super::history::History;
use crate::model::{AccountRegion, ValidationError};
use crate::report::Report;
use crate::report::saved::Expected;

const REPORT: Expected = Expected {
    name: "a report",
    fix: "give the file that `apply` saved, or its `--output json`",
};

/// What tells the two forms apart.
#[derive(Deserialize)]
struct Form {
    version: u32,
    places: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct OfManyPlaces {
    places: Vec<Report>,
}

/// The applied changes of these keys, or of all if none is given, for each place that the report is of.
pub fn read(
    text: &str,
    keys: &[String],
) -> Result<BTreeMap<AccountRegion, History>, ValidationError> {
    let form: Form = REPORT.parse(text)?;
    REPORT.check_version(form.version)?;
    let reports = match form.places {
        Some(_) => REPORT.parse::<OfManyPlaces>(text)?.places,
        None => vec![REPORT.parse(text)?],
    };
    let mut histories = BTreeMap::new();
    for report in reports {
        check(&report)?;
        let history = histories.entry(report.place());
        let history = history.or_insert_with(|| History::of_keys(keys));
        for change in &report.changes {
            history.add(change, [change.resource.as_str()], Timing::default())?;
        }
    }
    Ok(histories)
}

fn check(report: &Report) -> Result<(), ValidationError> {
    REPORT.check_version(report.version)?;
    if report.truncated {
        return Err(ValidationError::new(
            "it is truncated, so it lacks some changes",
            "use `nodetag undo --since`, which reads the log",
        ));
    }
    if report.dry_run {
        return Err(ValidationError::new(
            "it is a plan, and nothing in it was applied",
            "give the report of the command that made the changes",
        ));
    }
    Ok(())
}
