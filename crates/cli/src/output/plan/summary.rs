//! The last lines of a report's text.

use nodetag_core::execute::write::edit::EditStatus;
use nodetag_core::model::text::pluralize;
use nodetag_core::report::change::{Action, ChangeRecord};
use nodetag_core::report::places::Places;
use nodetag_core::report::{Report, Summary};

use crate::output::wrapped;
use crate::terminal::{BOLD, YELLOW};

pub fn of_one(report: &Report) -> String {
    let Summary {
        nodegroups,
        namespaces,
        resources,
        changes,
        findings,
        ..
    } = report.summary;
    let reports = std::slice::from_ref(report);
    let verdict = match changes {
        0 => "No changes.".to_owned(),
        _ if !report.dry_run => applied(reports, ""),
        _ if report.truncated => format!("Plan: {}.", pluralize(changes, "change")),
        _ => by_action(report),
    };
    let mut counts = vec![pluralize(nodegroups, "node group")];
    counts.extend((namespaces > 0).then(|| pluralize(namespaces, "namespace")));
    counts.extend([
        pluralize(resources, "resource"),
        pluralize(findings, "finding"),
    ]);
    let cut = "The lists above were cut to fit the function's reply; its log has the full lists.\n";
    format!(
        "\n{}{}{}",
        if report.truncated { cut } else { "" },
        headline(&verdict, &counts),
        taken_from_others(reports)
    )
}

pub fn of_many(document: &Places<Report>) -> String {
    let reports = &document.places[..];
    let places = pluralize(reports.len(), "place");
    let verdict = match total(reports, |summary| summary.changes) {
        0 => format!("No changes in {places}."),
        changes if reports.iter().all(|report| report.dry_run) => {
            let changes = pluralize(changes, "change");
            match total(reports, |summary| usize::from(summary.changes > 0)) {
                all if all == reports.len() => format!("Plan: {changes} in {places}."),
                some => format!("Plan: {changes} in {some} of {places}."),
            }
        }
        _ => {
            let written = reports.iter().filter(|report| report.summary.applied > 0);
            applied(
                reports,
                &format!(" in {}", pluralize(written.count(), "place")),
            )
        }
    };
    let with_a_policy = reports.iter().filter(|report| !report.lacks_a_policy());
    let findings: usize = with_a_policy.map(|report| report.summary.findings).sum();
    let mut counts = vec![pluralize(findings + document.findings.len(), "finding")];
    if !document.errors.is_empty() {
        counts.push(format!(
            "{} failed",
            pluralize(document.errors.len(), "place")
        ));
    }
    format!(
        "\n{}{}{}",
        headline(&verdict, &counts),
        taken_from_others(reports),
        unlisted(reports)
    )
}

fn headline(verdict: &str, counts: &[String]) -> String {
    wrapped(
        "",
        0,
        &format!("{BOLD}{verdict}{BOLD:#} {}.", counts.join(", ")),
    )
}

fn total(reports: &[Report], figure: impl Fn(&Summary) -> usize) -> usize {
    reports.iter().map(|report| figure(&report.summary)).sum()
}

fn all_changes(reports: &[Report]) -> impl Iterator<Item = &ChangeRecord> {
    reports.iter().flat_map(|report| &report.changes)
}

fn by_action(report: &Report) -> String {
    let with = |action| {
        let changes = report.changes.iter();
        changes.filter(|change| change.action == action).count()
    };
    let [add, update, remove, adopt] =
        [Action::Add, Action::Update, Action::Remove, Action::Adopt].map(with);
    let adopt = match adopt {
        0 => String::new(),
        _ => format!(", {adopt} to adopt"),
    };
    format!("Plan: {add} to add, {update} to update, {remove} to remove{adopt}.")
}

fn applied(reports: &[Report], there: &str) -> String {
    let changes = total(reports, |summary| summary.changes);
    let failed = total(reports, |summary| summary.failed);
    let put_off = all_changes(reports).filter(|change| change.status == EditStatus::Planned);
    let put_off = put_off.count();
    let all = pluralize(changes, "change");
    if failed + put_off == 0 {
        return format!("Applied {all}{there}.");
    }
    let rest = [(failed, "failed"), (put_off, "not attempted")].into_iter();
    let rest = rest.filter(|(many, _)| *many > 0);
    let rest: Vec<_> = rest.map(|(many, fate)| format!("{many} {fate}")).collect();
    let done = changes - failed - put_off;
    format!("Applied {done} of {all}; {}.", rest.join(", "))
}

fn taken_from_others(reports: &[Report]) -> String {
    let is_a_plan = reports.iter().all(|report| report.dry_run);
    let is_counted = |change: &&ChangeRecord| is_a_plan || change.status == EditStatus::Applied;
    let counted = all_changes(reports).filter(is_counted);
    let taken = counted.filter(|change| change.takes_from_others()).count();
    if taken == 0 {
        return String::new();
    }
    let verbs = if is_a_plan {
        "would overwrite or delete"
    } else {
        "overwrote or deleted"
    };
    let taken = pluralize(taken, "change");
    format!("{YELLOW}{taken} {verbs} somebody else's value.{YELLOW:#}\n")
}

/// Counts the places that have no row.
fn unlisted(reports: &[Report]) -> String {
    let (mut bare, mut empty, mut settled) = (0, 0, 0);
    for report in reports.iter().filter(|report| report.summary.changes == 0) {
        if report.lacks_a_policy() {
            bare += 1;
        } else if report.summary.groups() == 0 {
            empty += 1;
        } else {
            settled += 1;
        }
    }
    let kinds = [
        (settled, "with no change"),
        (empty, "with no group to look at"),
        (bare, "with no policy"),
    ];
    let kinds = kinds.into_iter().filter(|(places, _)| *places > 0);
    let parts: Vec<_> = kinds
        .map(|(places, kind)| format!("{} {kind}", pluralize(places, "place")))
        .collect();
    if parts.is_empty() || settled == reports.len() {
        return String::new();
    }
    wrapped("", 0, &format!("{}.", parts.join(", ")))
}
