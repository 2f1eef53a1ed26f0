//! For a change ticket.

use nodetag_core::report::word;
use nodetag_core::verify::evidence::{Evidence, NotChecked};
use nodetag_core::verify::outcome::Outcome;

use super::text::{cleanup_lines, step_lines};
use crate::output::markdown::{Comment, code};
use crate::output::policy_names;

pub(super) fn markdown(evidence: &Evidence) -> String {
    let result = if evidence.has_passed() {
        "passed"
    } else {
        "failed"
    };
    let command = if evidence.steps.is_empty() {
        "verify --cleanup"
    } else {
        "verify"
    };
    let mut comment = Comment::new(&format!("### nodetag {command}: {result}\n"));
    comment.add(&circumstances(evidence));
    comment.add(&step_table(&evidence.steps));
    let steps = String::from_iter(evidence.steps.iter().map(step_lines));
    comment.add_listing(&(steps + &cleanup_lines(&evidence.cleanup)));
    comment.add(&not_checked_list(&evidence.not_checked));
    comment.finish()
}

fn circumstances(evidence: &Evidence) -> String {
    let policy = evidence
        .stack
        .as_ref()
        .map(|_| policy_names(&evidence.policy));
    let rows = [
        ("Account", Some(evidence.account.as_str())),
        ("Region", Some(&evidence.region)),
        ("Cluster", Some(&evidence.cluster)),
        ("Node group", Some(&evidence.nodegroup)),
        ("Key", Some(&evidence.key)),
        ("Started", Some(&evidence.started_at)),
        ("Stack", evidence.stack.as_deref()),
        ("Deployed version", evidence.deployed_version.as_deref()),
        ("Command line's version", Some(evidence.command_version)),
        ("Policy", policy.as_deref()),
    ];
    let row =
        |(name, value): (&str, Option<&str>)| Some(format!("| {name} | {} |\n", code(value?)));
    format!(
        "| | |\n|---|---|\n{}",
        String::from_iter(rows.into_iter().filter_map(row))
    )
}

fn step_table(steps: &[Outcome]) -> String {
    let row = |outcome: &Outcome| {
        let seconds = outcome.seconds.map(|seconds| format!("{seconds:.1}"));
        let (step, state) = (word(outcome.step), word(outcome.state));
        let does = outcome.step.does();
        format!(
            "| `{step}` | {does} | **{state}** | {} |\n",
            seconds.unwrap_or_default()
        )
    };
    if steps.is_empty() {
        return String::new();
    }
    let rows = String::from_iter(steps.iter().map(row));
    format!("| Step | Does | Result | Seconds |\n|---|---|---|--:|\n{rows}")
}

fn not_checked_list(list: &[NotChecked]) -> String {
    let row = |NotChecked { what, how, command }: &NotChecked| {
        let command = command.as_ref().map(|command| code(&command.to_string()));
        format!("| {what} | {how} {} |\n", command.unwrap_or_default())
    };
    if list.is_empty() {
        return String::new();
    }
    let rows = String::from_iter(list.iter().map(row));
    format!("| Not checked | How to check it |\n|---|---|\n{rows}")
}
