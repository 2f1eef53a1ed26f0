//! One Embedded Metric Format line for each invocation.

use nodetag_core::execute::write::edit::EditStatus;
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::report::finding::Finding;
use serde::Serialize;
use serde_json::json;

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Metrics {
    pub changes: usize,
    /// Only what needs a person, as it raises an alarm. The rest is retried, and alarms as a dead letter.
    pub failed: usize,
    pub findings: usize,
    pub invalid_policy: usize,
    pub sweeps: usize,
}

impl Metrics {
    pub fn count(&mut self, progress: &GroupResult, is_rehearsal: bool) {
        self.changes += progress.count_changes(EditStatus::Applied);
        let refusals = if is_rehearsal {
            0
        } else {
            progress.rejected_count()
        };
        if refusals > 0
            || progress
                .errors
                .iter()
                .any(|problem| problem.class.requires_operator_action())
        {
            self.failed += (progress.count_changes(EditStatus::Failed) + refusals).max(1);
        }
    }

    /// An invocation counts once, however many there are.
    pub fn note_invalid_parameters(&mut self, mut findings: impl Iterator<Item = Finding>) {
        if findings.any(|finding| finding.is_of_an_invalid_parameter()) {
            self.invalid_policy = self.invalid_policy.max(1);
        }
    }

    /// Straight to stdout: Lambda freezes the process as soon as the invocation is answered.
    pub fn emit(&self) {
        let mut line = json!(self);
        let names = line
            .as_object()
            .into_iter()
            .flat_map(|values| values.keys());
        let metrics: Vec<_> = names
            .map(|name| json!({"Name": name, "Unit": "Count"}))
            .collect();
        line["_aws"] = json!({
            "Timestamp": chrono::Utc::now().timestamp_millis(),
            "CloudWatchMetrics": [{"Namespace": "nodetag", "Dimensions": [[]], "Metrics": metrics}],
        });
        println!("{line}");
    }
}
