//! Where a plan for many places has its changes: a row for each place, and each place's groups.

use std::cmp::Reverse;

use nodetag_core::model::text::escape_control_chars;
use nodetag_core::report::Report;
use nodetag_core::report::places::Places;

use super::groups;
use crate::output::table::Grid;
use crate::output::{heading, wrapped};
use crate::places::names::{self, AccountNames};
use crate::terminal::BOLD;

/// More would push the folded changes off the screen.
const MOST_ROWS: usize = 12;
const HEADINGS: [&str; 6] = [
    "Account",
    "Region",
    "Groups",
    "Changes",
    "Overwrites",
    "Findings",
];

/// The places that failed, and then those with changes, by how many values they lose.
pub struct Table {
    grid: Grid,
    left_out: usize,
}

impl Table {
    /// If `is_whole`, it has every place with a group or a finding.
    pub fn new(document: &Places<Report>, names: &AccountNames, is_whole: bool) -> Self {
        let has_a_row = |report: &&Report| {
            let has_anything = report.summary.groups() > 0 || has_findings(report);
            report.summary.changes > 0 || (is_whole && has_anything)
        };
        let mut reports: Vec<_> = document.places.iter().filter(has_a_row).collect();
        reports.sort_by_cached_key(|report| Reverse((overwrites(report), report.summary.changes)));

        let failed = document.errors.iter();
        let failed =
            failed.map(|error| [names::failed(error, names), vec!["failed".into()]].concat());
        let planned = reports.into_iter().map(|report| row(report, names));
        let mut rows: Vec<_> = failed.chain(planned).collect();
        let is_cut = !is_whole && rows.len() > MOST_ROWS;
        let left_out = if is_cut {
            rows.split_off(MOST_ROWS - 1).len()
        } else {
            0
        };
        let mut grid = Grid::new(&HEADINGS);
        rows.into_iter().for_each(|row| grid.push(row));
        Self { grid, left_out }
    }

    fn rest(&self) -> String {
        match self.left_out {
            0 => String::new(),
            rest => format!("and {rest} more places\n"),
        }
    }

    pub fn text(&self) -> String {
        if self.grid.is_empty() {
            return String::new();
        }
        format!("\n{}{}", self.grid.text(), self.rest())
    }

    pub fn markdown(&self) -> String {
        match self.left_out {
            _ if self.grid.is_empty() => String::new(),
            0 => self.grid.markdown(),
            _ => format!("{}\n{}", self.grid.markdown(), self.rest()),
        }
    }
}

fn has_findings(report: &Report) -> bool {
    report.summary.findings > 0 && !report.lacks_a_policy()
}

fn overwrites(report: &Report) -> usize {
    let changes = report.changes.iter();
    changes.filter(|change| change.takes_a_value()).count()
}

fn row(report: &Report, names: &AccountNames) -> Vec<String> {
    let summary = report.summary;
    let place = [
        names::account(&report.account, names),
        report.region.clone(),
    ];
    let figures = [
        summary.groups(),
        summary.changes,
        overwrites(report),
        summary.findings,
    ];
    place
        .into_iter()
        .chain(figures.map(|figure| figure.to_string()))
        .collect()
}

/// Each place's own plan, and then the places that have no policy.
pub fn groups(reports: &[Report]) -> String {
    let mut text = String::new();
    let has_anything = |report: &&Report| report.summary.changes > 0 || has_findings(report);
    for report in reports.iter().filter(has_anything) {
        let title = heading(&report.account, &report.region, &report.policy);
        text += "\n";
        text += &wrapped(
            "",
            2,
            &format!("{BOLD}{}{BOLD:#}", escape_control_chars(&title)),
        );
        text += &groups::text(&report.changes, &report.findings);
    }
    let bare = reports.iter().filter(|report| report.lacks_a_policy());
    let bare: Vec<_> = bare.map(Report::place).collect();
    if !bare.is_empty() {
        let list = textwrap::indent(&names::list(&bare), "  ");
        text += &format!("\n{BOLD}No policy{BOLD:#}\n{list}\n");
    }
    text
}
