//! Changes and findings, folded across groups and places. What takes a value away comes first.
//!
//! ```text
//! Overwrites and deletes
//!   ~ CostCenter = 1001 -> 9999  36 instances, in 33 places [somebody else's]
//!
//! Findings
//!   ! required Owner in 12 groups of 5 places
//!       the policy requires this key and nothing supplies it; …
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nodetag_core::model::GroupId;
use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::plan::findings::code::FindingCode;
use nodetag_core::report::Report;
use nodetag_core::report::change::ChangeRecord;
use nodetag_core::report::finding::Finding;
use nodetag_core::report::places::Places;

use super::{groups, lines};
use crate::output::wrapped;
use crate::terminal::{BOLD, YELLOW};

const LINES_PER_KEY: usize = 6;
const KEYS_PER_REMEDY: usize = 6;
const MESSAGES_PER_REMEDY: usize = 3;

/// An account and a region.
type At<'a> = (&'a str, &'a str);
/// A finding of all places together is in none.
type Found<'a> = (Option<At<'a>>, &'a Finding);

/// Some of the changes and findings of some reports.
pub struct Excerpt<'a> {
    pub changes: Vec<(At<'a>, &'a ChangeRecord)>,
    pub findings: Vec<Found<'a>>,
    /// A line then says in how many places it is, and otherwise in how many groups.
    is_of_many: bool,
}

impl<'a> Excerpt<'a> {
    pub fn empty(is_of_many: bool) -> Self {
        Self {
            changes: Vec::new(),
            findings: Vec::new(),
            is_of_many,
        }
    }

    /// Among many places, the summary counts those that have no policy.
    pub fn whole(document: &'a Places<Report>, is_of_many: bool) -> Self {
        let mut excerpt = Self::empty(is_of_many);
        for report in &document.places {
            if !(is_of_many && report.lacks_a_policy()) {
                excerpt.add(report, &report.changes, &report.findings);
            }
        }
        let overall = document.findings.iter().map(|finding| (None, finding));
        excerpt.findings.extend(overall);
        excerpt
    }

    pub fn add(
        &mut self,
        report: &'a Report,
        changes: impl IntoIterator<Item = &'a ChangeRecord>,
        findings: impl IntoIterator<Item = &'a Finding>,
    ) {
        let at = (report.account.as_str(), report.region.as_str());
        let changes = changes.into_iter().map(|change| (at, change));
        self.changes.extend(changes);
        let findings = findings.into_iter().map(|finding| (Some(at), finding));
        self.findings.extend(findings);
    }

    pub fn text(&self) -> String {
        if self.is_of_many {
            self.changes_text() + &self.findings_text()
        } else {
            self.by_group()
        }
    }

    /// For one place.
    pub fn by_group(&self) -> String {
        let changes = self.changes.iter().map(|(_, change)| *change);
        groups::text(changes, self.findings.iter().map(|(_, finding)| *finding))
    }

    pub fn changes_text(&self) -> String {
        let all = self
            .changes
            .iter()
            .map(|&(at, change)| (change, (at, change)));
        let (taking, others): (Vec<_>, Vec<_>) =
            all.partition(|(change, _)| change.takes_a_value());
        let others_title = if taking.is_empty() {
            "Changes"
        } else {
            "Other changes"
        };
        let parts = [("Overwrites and deletes", taking), (others_title, others)];
        let mut text = String::new();
        for (title, changes) in parts {
            let mut lines = lines::gather(changes);
            lines.sort_by_key(|alike| !alike[0].0.takes_from_others);
            for alike in &mut lines {
                alike.sort_by_key(|(_, changes)| Reverse(changes.len()));
            }
            let lines = lines::text(&lines, LINES_PER_KEY, |changes| self.resources(changes));
            text += &titled(title, &lines);
        }
        text
    }

    fn resources(&self, changes: &[(At, &ChangeRecord)]) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for (_, change) in changes {
            let flag = if !change.resource_type.is_asg() {
                ""
            } else {
                lines::propagation(change)
            };
            *counts.entry((change.resource_type, flag)).or_default() += 1;
        }
        let counts = counts.into_iter();
        let counts = counts
            .map(|((resource_type, flag), many)| pluralize(many, resource_type.noun()) + flag);
        let spread = Spread::of(changes.iter().map(|(at, change)| (*at, &change.group)));
        let spread = if self.is_of_many {
            spread.places()
        } else {
            spread.groups()
        };
        format!("{}, in {spread}", Vec::from_iter(counts).join(", "))
    }

    pub fn findings_text(&self) -> String {
        let mut by_remedy = BTreeMap::<_, Vec<Found>>::new();
        for &(at, finding) in &self.findings {
            let remedy = (&finding.code, finding.grouping_key());
            by_remedy.entry(remedy).or_default().push((at, finding));
        }
        let parts = by_remedy.into_iter();
        let lines: String = parts
            .map(|((code, _), found)| self.remedy(code, &found))
            .collect();
        titled("Findings", &lines)
    }

    /// A line for each key, and below those their messages. Both have the commonest first.
    fn remedy(&self, code: &str, found: &[Found]) -> String {
        let lead = format!("  {YELLOW}! {}{YELLOW:#} ", escape_control_chars(code));
        let by_key = commonest_first(found, |finding| finding.key.as_deref().unwrap_or_default());
        let (keys, other_keys) = first_few(&by_key, KEYS_PER_REMEDY);
        let mut text = String::new();
        for (key, found) in keys {
            let subject = format!("{} {}", escape_control_chars(key), self.whereabouts(found));
            text += &wrapped(&lead, 6, subject.trim());
        }
        if other_keys > 0 {
            text += &wrapped(&lead, 6, &format!("and {other_keys} other keys"));
        }
        let by_message = commonest_first(found, |finding| &finding.message);
        let (messages, other_messages) = first_few(&by_message, MESSAGES_PER_REMEDY);
        for (message, _) in messages {
            text += &wrapped("      ", 6, &escape_control_chars(message));
        }
        if other_messages > 0 {
            text += &format!("      and {other_messages} like these, with other names or values\n");
        }
        if self.is_of_many && code == FindingCode::Held.into_str() {
            text += "      give `apply` the flags that reach that place, and a role that may write there\n";
        }
        text
    }

    fn whereabouts(&self, found: &[Found]) -> String {
        let located = found
            .iter()
            .filter_map(|(at, finding)| Some(((*at)?, &finding.group)));
        let spread = Spread::of(located);
        let groups = (!spread.groups.is_empty()).then(|| spread.groups());
        let places = (self.is_of_many && !spread.places.is_empty()).then(|| spread.places());
        match (groups, places) {
            (Some(groups), Some(places)) => format!("in {groups} of {places}"),
            (Some(only), None) | (None, Some(only)) => format!("in {only}"),
            (None, None) => String::new(),
        }
    }
}

/// Where some changes or findings are.
#[derive(Default)]
struct Spread<'a> {
    places: BTreeSet<At<'a>>,
    groups: BTreeSet<(At<'a>, &'a GroupId)>,
}

impl<'a> Spread<'a> {
    fn of(located: impl Iterator<Item = (At<'a>, &'a GroupId)>) -> Self {
        let mut spread = Self::default();
        for (at, group) in located {
            spread.places.insert(at);
            spread.groups.extend(group.kind.map(|_| (at, group)));
        }
        spread
    }

    fn places(&self) -> String {
        match Vec::from_iter(&self.places)[..] {
            [(account, region)] => format!("{account}/{region}"),
            _ => pluralize(self.places.len(), "place"),
        }
    }

    fn groups(&self) -> String {
        pluralize(self.groups.len(), "group")
    }
}

fn commonest_first<'a>(
    found: &[Found<'a>],
    by: impl Fn(&'a Finding) -> &'a str,
) -> Vec<(&'a str, Vec<Found<'a>>)> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for &(at, finding) in found {
        parts.entry(by(finding)).or_default().push((at, finding));
    }
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|(_, found)| Reverse(found.len()));
    parts
}

/// What fits in so many lines, if the rest gets one to count it. With the number of the rest.
fn first_few<T>(all: &[T], lines: usize) -> (&[T], usize) {
    let shown = if all.len() > lines {
        lines - 1
    } else {
        all.len()
    };
    (&all[..shown], all.len() - shown)
}

fn titled(title: &str, lines: &str) -> String {
    if lines.is_empty() {
        return String::new();
    }
    format!("\n{BOLD}{title}{BOLD:#}\n{lines}")
}
