//! One place's changes and findings, group by group.

use std::collections::{BTreeMap, BTreeSet};

use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::model::{GroupId, ResourceType};
use nodetag_core::report::change::ChangeRecord;
use nodetag_core::report::finding::Finding;

use super::lines;
use crate::output::wrapped;
use crate::terminal::{BOLD, DIM, YELLOW};

const LINES_PER_KEY: usize = 4;
const NAMES_PER_FINDING: usize = 2;

#[derive(Default)]
struct Section<'a> {
    by_source: BTreeMap<&'a str, Vec<&'a ChangeRecord>>,
    findings: Vec<&'a Finding>,
}

pub fn text<'a>(
    changes: impl IntoIterator<Item = &'a ChangeRecord>,
    findings: impl IntoIterator<Item = &'a Finding>,
) -> String {
    let mut sections = BTreeMap::<&GroupId, Section>::new();
    for change in changes {
        let section = sections.entry(&change.group).or_default();
        section
            .by_source
            .entry(&change.source)
            .or_default()
            .push(change);
    }
    for finding in findings {
        let section = sections.entry(&finding.group).or_default();
        section.findings.push(finding);
    }
    let mut text = String::new();
    for (group, section) in sections {
        let title = group.to_string();
        text += "\n";
        text += &wrapped(
            "",
            2,
            &format!("{BOLD}{}{BOLD:#}", escape_control_chars(&title)),
        );
        for (source, changes) in section.by_source {
            text += &wrapped(
                "  ",
                4,
                &format!("{DIM}# {}{DIM:#}", escape_control_chars(source)),
            );
            let lines = lines::gather(changes.into_iter().map(|change| (change, change)));
            text += &lines::text(&lines, LINES_PER_KEY, resources);
        }
        text += &finding_lines(&section.findings);
    }
    text
}

fn resources(changes: &[&ChangeRecord]) -> String {
    let of_type = |resource_type: ResourceType| {
        let mut here = changes
            .iter()
            .filter(|change| change.resource_type == resource_type);
        let first = here.next()?;
        Some(if !resource_type.is_asg() {
            pluralize(1 + here.count(), resource_type.noun())
        } else {
            format!("ASG{}", lines::propagation(first))
        })
    };
    let counts = ResourceType::iter_all().filter_map(of_type);
    Vec::from_iter(counts).join(", ")
}

/// Findings that differ only in their key share their advice.
fn finding_lines(findings: &[&Finding]) -> String {
    let mut alike = BTreeMap::<_, (Vec<&str>, BTreeSet<&str>)>::new();
    for finding in findings {
        let (keys, resources) = alike.entry((&finding.code, &finding.message)).or_default();
        keys.extend(finding.key.as_deref());
        resources.extend(finding.resources.iter().map(String::as_str));
    }
    let mut text = String::new();
    for ((code, message), (keys, resources)) in alike {
        let mut names: Vec<_> = resources
            .iter()
            .take(NAMES_PER_FINDING)
            .map(|name| (*name).to_owned())
            .collect();
        names.extend(
            (resources.len() > NAMES_PER_FINDING)
                .then(|| format!("and {} more", resources.len() - NAMES_PER_FINDING)),
        );
        let on = if names.is_empty() {
            String::new()
        } else {
            format!("on {}", names.join(", "))
        };
        let subject = format!("{} {on}", keys.join(", "));
        text += &wrapped(
            &format!("  {YELLOW}! {}{YELLOW:#} ", escape_control_chars(code)),
            6,
            &escape_control_chars(subject.trim()),
        );
        text += &wrapped("      ", 6, &escape_control_chars(message));
    }
    text
}
