//! Coverage in each of its forms. Text and Markdown are for engineers, and share a `sheet`. The `page` is for finance.

mod csv;
mod markdown;
mod page;
mod sheet;
mod text;
mod words;

use nodetag_core::model::text::quote;
use nodetag_core::report::coverage::measurement::Measurement;

use self::sheet::Sheet;
use super::print_json;
use crate::args::CoverageFormat;
use crate::places::names::AccountNames;
use crate::terminal;

pub fn print(
    measurement: &Measurement,
    names: &AccountNames,
    format: CoverageFormat,
) -> anyhow::Result<()> {
    let sheet = || Sheet::new(measurement, names);
    match format {
        CoverageFormat::Text => terminal::print(&text::text(&sheet()))?,
        CoverageFormat::Json => print_json(measurement)?,
        CoverageFormat::Csv => csv::print(measurement)?,
        CoverageFormat::Markdown => {
            terminal::print_exactly(markdown::markdown(&sheet()).as_bytes())?;
        }
        CoverageFormat::Html => {
            terminal::print_exactly(page::html(measurement, names)?.as_bytes())?
        }
    }
    if matches!(format, CoverageFormat::Json | CoverageFormat::Csv) {
        for caveat in sheet::caveats(measurement, names) {
            terminal::note(&caveat);
        }
    }
    for key in measurement.summary().values.unused_keys() {
        terminal::warn(&format!(
            "nothing has a value for {}; check its capitals, or for several keys repeat --by",
            quote(key)
        ));
    }
    for mismatch in words::mismatches(measurement, names) {
        terminal::warn(&mismatch);
    }
    Ok(())
}
