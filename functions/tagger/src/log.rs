//! JSON logs: a line for each set of equal changes, and for each finding.

use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::model::{GroupId, GroupKind};
use nodetag_core::report::Report;
use nodetag_core::report::change_log::{LogContext, write_changes};
use nodetag_core::report::finding::Finding;
use tracing::{Level, info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// A lasting finding is logged at every look, and `nodetag plan` has all its resources.
const IDS_PER_FINDING: usize = 10;

pub fn init() {
    // The runtime's and the SDK's finer levels print whole events, signed URLs included.
    let levels = Targets::new()
        .with_target(env!("CARGO_CRATE_NAME"), Level::INFO)
        .with_default(Level::ERROR);
    let json = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_span_list(false);
    tracing_subscriber::registry()
        .with(json)
        .with(levels)
        .init();
}

/// The core formats the `change` lines, because `undo` reads them there.
pub fn group(result: &GroupResult, context: &LogContext) {
    write_changes(result, context, |line| println!("{line}"));
    Finding::all_of(result).for_each(|found| finding(&found));
}

pub fn finding(
    Finding {
        group,
        code,
        key,
        resources,
        message,
        ..
    }: &Finding,
) {
    let GroupId {
        cluster,
        nodegroup,
        namespace,
        kind,
    } = group;
    let kind = kind.map(GroupKind::name);
    let some = resources[..resources.len().min(IDS_PER_FINDING)].join(" ");
    warn!(
        cluster,
        nodegroup,
        namespace,
        kind,
        code,
        key,
        count = resources.len(),
        resources = some,
        detail = message,
        "finding"
    );
}

pub fn summary(
    Report {
        dry_run,
        summary,
        policy,
        ..
    }: &Report,
) {
    let versions: Vec<_> = policy
        .iter()
        .map(|source| format!("{}:{}", source.name, source.version.unwrap_or_default()))
        .collect();
    info!(
        dry_run,
        policy = versions.join(" "),
        nodegroups = summary.nodegroups,
        namespaces = summary.namespaces,
        compared = summary.resources,
        changes = summary.changes,
        applied = summary.applied,
        failed = summary.failed,
        findings = summary.findings,
        "summary"
    );
}
