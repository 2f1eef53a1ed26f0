//! The document that the function and the command line both give.

pub mod billing;
pub mod change;
pub mod change_log;
pub mod coverage;
pub mod explanation;
pub mod finding;
pub mod places;
pub mod rule_use;
pub mod saved;
pub mod survey;

use serde::{Deserialize, Serialize};

use self::change::ChangeRecord;
use self::finding::Finding;
use crate::execute::write::edit::EditStatus;
use crate::execute::write::group_result::GroupResult;
use crate::model::{AccountRegion, Group};
use crate::plan::findings::code::FindingCode;
use crate::policy::Source;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub dry_run: bool,
    /// The lists were cut to fit Lambda's reply. The summary is exact all the same.
    pub truncated: bool,
    pub account: String,
    pub region: String,
    pub policy: Vec<PolicyVersion>,
    pub summary: Summary,
    pub changes: Vec<ChangeRecord>,
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn place(&self) -> AccountRegion {
        AccountRegion {
            account: self.account.clone(),
            region: self.region.clone(),
        }
    }

    /// Tables alone are no policy, though `policy` lists them.
    pub fn lacks_a_policy(&self) -> bool {
        let mut findings = self.findings.iter();
        findings.any(|finding| finding.code == FindingCode::NoPolicy)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyVersion {
    pub name: String,
    pub version: Option<i64>,
}

impl PolicyVersion {
    pub fn of(source: &Source) -> Self {
        Self {
            name: source.name.clone(),
            version: source.version,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub nodegroups: usize,
    /// Groups of storage.
    #[serde(default)]
    pub namespaces: usize,
    pub resources: usize,
    /// Of any status.
    pub changes: usize,
    #[serde(default)]
    pub applied: usize,
    pub failed: usize,
    pub findings: usize,
}

impl Summary {
    pub fn groups(&self) -> usize {
        self.nodegroups + self.namespaces
    }
}

/// A type, action or status, as the report spells it.
pub fn word(variant: impl Serialize) -> String {
    serde_json::json!(variant)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// Gathers a report group by group, and keeps no more of it than can be delivered.
pub struct ReportBuilder {
    report: Report,
    most_bytes: Option<usize>,
    change_bytes: usize,
    finding_bytes: usize,
}

fn json_bytes(item: &impl Serialize) -> usize {
    serde_json::to_vec(item).map_or(0, |json| json.len() + ",".len())
}

impl ReportBuilder {
    pub fn new(
        place: &AccountRegion,
        sources: &[Source],
        dry_run: bool,
        most_bytes: Option<usize>,
    ) -> Self {
        let policy = sources.iter().map(PolicyVersion::of).collect();
        let AccountRegion { account, region } = place.clone();
        let report = Report {
            version: 1,
            dry_run,
            account,
            region,
            policy,
            ..Report::default()
        };
        Self {
            most_bytes: most_bytes.map(|most| most.saturating_sub(json_bytes(&report))),
            report,
            change_bytes: 0,
            finding_bytes: 0,
        }
    }

    pub fn add(&mut self, progress: &GroupResult) {
        let summary = &mut self.report.summary;
        match &progress.group {
            Group::Nodes(_) => summary.nodegroups += 1,
            Group::Storage(storage) => summary.namespaces += usize::from(storage.cluster.is_some()),
        }
        summary.resources += progress.resource_count;
        summary.changes += progress.iter_changes().count();
        summary.applied += progress.count_changes(EditStatus::Applied);
        summary.failed += progress.count_changes(EditStatus::Failed);
        for change in ChangeRecord::all_of(progress) {
            if self
                .most_bytes
                .is_some_and(|most| self.change_bytes >= most)
            {
                break;
            }
            self.change_bytes += self.most_bytes.map_or(0, |_| json_bytes(&change));
            self.report.changes.push(change);
        }
        Finding::all_of(progress).for_each(|finding| self.add_finding(finding));
    }

    /// With the findings that are about no group.
    #[must_use]
    pub fn with(mut self, general: impl IntoIterator<Item = Finding>) -> Self {
        general
            .into_iter()
            .for_each(|finding| self.add_finding(finding));
        self
    }

    fn add_finding(&mut self, finding: Finding) {
        self.report.summary.findings += 1;
        let bytes = json_bytes(&finding);
        if self
            .most_bytes
            .is_none_or(|most| self.finding_bytes + bytes <= most)
        {
            self.finding_bytes += bytes;
            self.report.findings.push(finding);
        }
    }

    /// Sorted. Where not everything fits, findings are kept before changes.
    pub fn finish(self) -> Report {
        let Self {
            mut report,
            most_bytes,
            mut change_bytes,
            finding_bytes,
        } = self;
        report.changes.sort_unstable();
        report.findings.sort_unstable();
        while most_bytes.is_some_and(|most| change_bytes + finding_bytes > most)
            && let Some(change) = report.changes.pop()
        {
            change_bytes -= json_bytes(&change);
        }
        report.truncated = report.changes.len() < report.summary.changes
            || report.findings.len() < report.summary.findings;
        report
    }
}
