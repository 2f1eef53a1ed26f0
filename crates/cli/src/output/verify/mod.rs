//! What `verify` prints.

mod markdown;
mod progress;
mod text;

use nodetag_core::report::word;
use nodetag_core::verify::evidence::Evidence;
use nodetag_core::verify::outcome::Outcome;

use self::markdown::markdown;
pub use self::progress::{Progress, cleanup_stopwatch};
pub use self::text::introduction;
use self::text::{cleanup_lines, not_checked_lines};
use super::{csv, print_json};
use crate::args::Format;
use crate::terminal;

/// In text, the steps have been shown already.
pub fn print(evidence: &Evidence, format: Format) -> anyhow::Result<()> {
    let ending = cleanup_lines(&evidence.cleanup) + &not_checked_lines(&evidence.not_checked);
    match format {
        Format::Text => return terminal::print(&ending),
        Format::Json => print_json(evidence)?,
        Format::Csv => print_csv(evidence)?,
        Format::Markdown => terminal::print_exactly(markdown(evidence).as_bytes())?,
    }
    terminal::tell(&ending)
}

fn print_csv(evidence: &Evidence) -> anyhow::Result<()> {
    let row = |outcome: &Outcome| {
        let seconds = outcome.seconds.map(|seconds| seconds.to_string());
        let (step, state) = (word(outcome.step), word(outcome.state));
        vec![
            step,
            state,
            seconds.unwrap_or_default(),
            outcome.detail.clone(),
        ]
    };
    let rows = evidence.steps.iter().map(row);
    csv::print(&["step", "state", "seconds", "detail"], rows)
}
