//! A command's reports, in each form.
//!
//! For one place, text goes through its `groups`. For many, and in Markdown, equal changes and findings are `folded`
//! across groups and places first.

mod folded;
mod groups;
pub mod lines;
mod places;
mod summary;

use std::collections::BTreeSet;

use nodetag_core::execute::write::edit::EditStatus;
use nodetag_core::model::text::escape_control_chars;
use nodetag_core::report::Report;
use nodetag_core::report::finding::Finding;
use nodetag_core::report::places::Places;
use nodetag_core::report::rule_use::RuleUse;

use self::folded::Excerpt;
use super::markdown::{Comment, code};
use super::{csv, heading, print_json, wrapped};
use crate::args::{Detail, Format};
use crate::places::names::AccountNames;
use crate::places::{ByPlace, PlaceSet};
use crate::review::Planned;
use crate::terminal::{self, YELLOW};

/// The report of one place, or those of many.
pub struct Reports {
    document: Places<Report>,
    /// None for the form of one place.
    many: Option<Many>,
}

#[derive(Clone)]
struct Many {
    names: AccountNames,
    shows_groups: bool,
}

impl Reports {
    pub fn of_one(report: Report) -> Self {
        Self {
            document: Places::new(vec![report], Vec::new(), Vec::new()),
            many: None,
        }
    }

    /// Parts the places' plans into what is shown, and what is to be written.
    pub fn gather<T>(
        places: &PlaceSet,
        plans: ByPlace<Planned<T>>,
        detail: &Detail,
    ) -> (Self, ByPlace<T>) {
        let mut reports = Vec::new();
        let mut work = ByPlace::new();
        let mut uses = Vec::new();
        for (place, plan) in plans {
            work.extend(plan.work.map(|work| (place, work)));
            let (report, rule_use) = plan.report.map(|both| (both.report, both.rule_use)).unzip();
            reports.extend(report);
            uses.push(rule_use.flatten());
        }
        let mut document = places.document(reports);
        // A rule may match in any place that was not planned whole.
        let rule_use: Option<RuleUse> = uses.into_iter().collect();
        if let Some(rule_use) = rule_use.filter(|_| places.is_many && !places.has_failures()) {
            document.findings = Finding::of_unused_rules(&rule_use);
        }
        let many = places.is_many.then(|| Many {
            names: places.names.clone(),
            shows_groups: detail.verbose,
        });
        (Self { document, many }, work)
    }

    /// What came of this plan. The places that were not written had nothing to write.
    pub fn after(&self, places: &PlaceSet, mut written: ByPlace<Report>) -> Self {
        let report = |planned: &Report| {
            written.remove(&planned.place()).unwrap_or_else(|| Report {
                dry_run: false,
                ..planned.clone()
            })
        };
        let document = Places {
            findings: self.document.findings.clone(),
            ..places.document(self.each().iter().map(report).collect())
        };
        let many = self.many.clone();
        Self { document, many }
    }

    pub fn each(&self) -> &[Report] {
        &self.document.places
    }

    /// None in the form for many places.
    fn only(&self) -> Option<&Report> {
        self.each().first().filter(|_| self.many.is_none())
    }

    pub fn changes(&self) -> usize {
        self.each()
            .iter()
            .map(|report| report.summary.changes)
            .sum()
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let of_places = self.each().iter().flat_map(|report| &report.findings);
        of_places.chain(&self.document.findings)
    }

    pub fn has_groups(&self) -> bool {
        self.each().iter().any(|report| report.summary.groups() > 0)
    }

    pub fn print(&self, format: Format) -> anyhow::Result<()> {
        match format {
            Format::Text => terminal::print(&self.text()),
            Format::Json => print_json(self),
            Format::Markdown => terminal::print_exactly(self.markdown().as_bytes()),
            Format::Csv => {
                let mut findings = self.whole();
                findings.changes.clear();
                terminal::tell(&findings.text())?;
                csv::print_changes(self.each(), self.many.is_some())
            }
        }
    }

    fn whole(&self) -> Excerpt<'_> {
        Excerpt::whole(&self.document, self.many.is_some())
    }

    fn summary(&self) -> String {
        match self.only() {
            Some(only) => summary::of_one(only),
            None => summary::of_many(&self.document),
        }
    }

    pub fn text(&self) -> String {
        let listing = self.whole().text();
        let Some(Many {
            names,
            shows_groups,
        }) = &self.many
        else {
            let title = |only: &Report| heading(&only.account, &only.region, &only.policy);
            let title = self.only().map(title).unwrap_or_default();
            return wrapped("", 2, &escape_control_chars(&title)) + &listing + &self.summary();
        };
        let mut text = listing;
        if *shows_groups {
            text += &places::groups(self.each());
        }
        let table = places::Table::new(&self.document, names, *shows_groups);
        text += &table.text();
        text += &self.summary();
        if !shows_groups && self.changes() + self.findings().count() > 0 && self.has_groups() {
            text += "--verbose shows each place and group.\n";
        }
        text.trim_start().to_owned()
    }

    /// The summary comes first, and each part has its share of the room, so that no cut hides a whole part.
    fn markdown(&self) -> String {
        let title = match self.only() {
            Some(only) => format!(": account {}, {}", code(&only.account), code(&only.region)),
            None => String::new(),
        };
        let summary = anstream::adapter::strip_str(&self.summary()).to_string();
        let mut comment = Comment::new(&format!("### nodetag{title}\n{summary}"));
        let mut excerpt = self.whole();
        comment.add_listing(&excerpt.changes_text());
        comment.add_listing(&excerpt.findings_text());
        let groups = match &self.many {
            Some(Many { names, .. }) => {
                comment.add(&places::Table::new(&self.document, names, false).markdown());
                places::groups(self.each())
            }
            None => {
                excerpt
                    .findings
                    .retain(|(_, finding)| finding.group.kind.is_some());
                excerpt.by_group()
            }
        };
        comment.end_with_collapsed("Each group", &groups)
    }

    fn beside<'a>(&'a self, planned: &'a Self) -> impl Iterator<Item = (&'a Report, &'a Report)> {
        self.each().iter().zip(planned.each())
    }

    /// After writing: only what did not go as it was shown.
    pub fn aftermath(&self, planned: &Self) -> String {
        let mut surprises = Excerpt::empty(self.many.is_some());
        for (applied, planned) in self.beside(planned) {
            let changes = applied.changes.iter();
            let failed = changes.filter(|change| change.status == EditStatus::Failed);
            let findings = applied.findings.iter();
            let new = findings.filter(|finding| planned.findings.binary_search(finding).is_err());
            surprises.add(applied, failed, new);
        }
        surprises.text() + &self.overtaken(planned) + &self.summary()
    }

    /// The changes that were shown, and that no longer held when they were to be written.
    pub fn overtaken(&self, planned: &Self) -> String {
        let mut dropped = Excerpt::empty(self.many.is_some());
        for (applied, planned) in self.beside(planned) {
            let kept = applied.changes.iter();
            let kept: BTreeSet<_> = kept.map(|change| (&change.resource, &change.key)).collect();
            let shown = planned.changes.iter();
            let gone = shown.filter(|change| !kept.contains(&(&change.resource, &change.key)));
            dropped.add(planned, gone, []);
        }
        if dropped.changes.is_empty() {
            return String::new();
        }
        let dropped = dropped.text();
        format!(
            "\n{YELLOW}These changes were out of date, and were not written:{YELLOW:#}\n{dropped}"
        )
    }
}

impl serde::Serialize for Reports {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.only() {
            Some(only) => only.serialize(serializer),
            None => self.document.serialize(serializer),
        }
    }
}
