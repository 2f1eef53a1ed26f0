//! For a terminal. As with `doctor`, no command is wrapped, so that it can be copied whole.

use std::time::Duration;

use nodetag_core::model::text::{escape_control_chars, quote};
use nodetag_core::report::word;
use nodetag_core::verify::cleanup::Cleaned;
use nodetag_core::verify::evidence::NotChecked;
use nodetag_core::verify::outcome::{Cause, Outcome, State, Step};
use nodetag_core::verify::preflight::Preflight;

use crate::output::wrapped;
use crate::terminal::{BOLD, GREEN, RED, YELLOW};

/// The columns for a state, a step and its seconds.
const INDENT: usize = 26;

pub fn introduction(preflight: &Preflight, timeout: Duration) -> String {
    let Preflight { facts, probe, .. } = preflight;
    let mut text = format!(
        "Account {}, {}\n\n",
        facts.place.account, facts.place.region
    );
    let what = format!(
        "This makes the function put the tag {} on {} of {}/{}. Its rule goes in {}.",
        quote(&probe.key),
        preflight.describe_expected(),
        probe.cluster,
        probe.nodegroup,
        probe.parameter()
    );
    text += &wrapped("", 0, &escape_control_chars(&what));
    text += "\n";
    for step in Step::ALL {
        text += &format!("  {BOLD}{:<8}{BOLD:#}{}\n", word(step), step.does());
    }
    let how = format!(
        "Each step waits up to {}. Storing the rule starts a sweep, which also makes the changes that your \
         policy has pending. At the end, or after Ctrl-C, the tag and the rule are removed. If this \
         command is killed, run:",
        humantime::format_duration(timeout)
    );
    text += &format!("\n{}", wrapped("", 0, &how));
    text + &format!("\n  {}\n", facts.cleanup(probe))
}

fn line(state: State, name: &str, seconds: Option<f64>, summary: &str) -> String {
    let style = match state {
        State::Ok => GREEN,
        State::Skipped => YELLOW,
        State::Broken => RED,
    };
    let seconds = seconds.map_or(String::new(), |seconds| format!("{seconds:.1} s"));
    let state = word(state);
    let lead = format!("{style}{state:<8}{style:#} {BOLD}{name:<7}{BOLD:#} {seconds:>7}  ");
    wrapped(&lead, INDENT, &escape_control_chars(summary))
}

pub(super) fn step_lines(outcome: &Outcome) -> String {
    let name = word(outcome.step);
    let mut text = line(outcome.state, &name, outcome.seconds, &outcome.summary);
    if outcome.causes.len() > 1 {
        text += "  Likely causes, in order:\n";
    }
    for (number, Cause { cause, fix }) in (1..).zip(&outcome.causes) {
        let lead = match outcome.causes.len() {
            1 => "  cause: ".to_owned(),
            _ => format!("  {number}. "),
        };
        text += &wrapped(&lead, lead.len(), &escape_control_chars(cause));
        text += &format!("{:indent$}run: {fix}\n", "", indent = lead.len());
    }
    text
}

pub(super) fn cleanup_lines(Cleaned { state, detail, fix }: &Cleaned) -> String {
    let fix = fix.as_ref().map(|fix| format!("  run: {fix}\n"));
    line(*state, "cleanup", None, detail) + &fix.unwrap_or_default()
}

pub(super) fn not_checked_lines(list: &[NotChecked]) -> String {
    let mut text = String::new();
    for NotChecked { what, how, command } in list {
        text += &wrapped("  ", 2, &format!("{BOLD}{what}.{BOLD:#} {how}"));
        text.extend(command.iter().map(|command| format!("    {command}\n")));
    }
    if text.is_empty() {
        return text;
    }
    format!("\nNot checked:\n{text}")
}
