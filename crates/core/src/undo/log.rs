//! Reads the function's log as `undo`'s input.
//!
//! The log can be incomplete. `undo` takes back what it finds, and warns of these signs:
//!
//! | The sign                                                    | What it suggests                              |
//! |-------------------------------------------------------------|-----------------------------------------------|
//! | no line in the nine hours before the window                 | older lines expired, or the function is newer |
//! | an invocation has changes but no `summary`                  | it crashed, or is still running               |
//! | a `summary` counts more applied changes than the lines name | lines were dropped                            |
//! | Lambda reports `platform.logsDropped`                       | lines were dropped                            |
//!
//! A group's changes are logged once the group is written. So a crash loses the old values of at most the two
//! pieces in progress. An invocation that crashed before its first line leaves no sign here, and shows only in the
//! `nodetag-function-errors` alarm.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::chain::Timing;
use super::history::History;
use crate::model::ValidationError;
use crate::model::text::{format_timestamp, pluralize};
use crate::report::change_log::parse_change;

/// The lines that matter, as a CloudWatch Logs filter.
pub const FILTER: &str = r#"{ ($.message = "change" && $.status = "applied") || $.message = "summary" || $.type = "platform.logsDropped" }"#;
/// Longer than an invocation, so that those at the window's ends are read whole.
const MARGIN: TimeDelta = TimeDelta::minutes(3);
/// More than the clocks of two of Lambda's environments differ by.
const CLOCK_ERROR: TimeDelta = TimeDelta::seconds(1);
/// Longer than the longest interval between two sweeps, so a working function logs something in this time.
const QUIETEST: TimeDelta = TimeDelta::hours(9);

pub type Window = RangeInclusive<DateTime<Utc>>;

/// One invocation's applied changes.
#[derive(Debug, Default)]
struct Invocation {
    logged: u64,
    /// None while it has no summary.
    summed_up: Option<u64>,
    is_in_window: bool,
}

pub struct LogReader {
    history: History,
    window: Window,
    invocations: HashMap<Arc<str>, Invocation>,
    lambda_dropped_lines: bool,
    /// Some line is older than the window.
    pub reaches_back: bool,
}

impl LogReader {
    pub fn new(mut history: History, window: Window) -> Self {
        history.is_from_the_log = true;
        Self {
            history,
            window,
            invocations: HashMap::new(),
            lambda_dropped_lines: false,
            reaches_back: false,
        }
    }

    pub fn to_read(&self) -> Window {
        *self.window.start() - MARGIN..=*self.window.end() + MARGIN
    }

    /// The time to search for an earlier line. Finding one shows that the window's start has not expired.
    pub fn before(&self) -> Window {
        *self.window.start() - QUIETEST..=*self.window.start() - MARGIN
    }

    /// `ingested` is CloudWatch's time for the line. The group holds Lambda's own lines too.
    pub fn add(&mut self, text: &str, ingested: DateTime<Utc>) -> Result<(), ValidationError> {
        let Ok(line) = serde_json::from_str::<Value>(text) else {
            return Ok(());
        };
        let at = time_in(&line["timestamp"]).unwrap_or(ingested);
        let request = line["span"]["request_id"].as_str().unwrap_or_default();
        let request = Arc::<str>::from(request);
        let is_in_window = self.window.contains(&at);
        self.reaches_back |= at < *self.window.start();
        self.lambda_dropped_lines |=
            line["type"] == "platform.logsDropped" && at >= *self.window.start();

        if line["message"] == "summary"
            && let Some(applied) = line["applied"].as_u64()
            && (applied > 0 || self.invocations.contains_key(&request))
        {
            let invocation = self.invocations.entry(request).or_default();
            *invocation.summed_up.get_or_insert(0) += applied;
            invocation.is_in_window |= is_in_window;
        } else if line["message"] == "change" && line["status"] == "applied" {
            let timing = timing(&line, at);
            let (change, resource_ids) = parse_change(line).ok_or_else(|| unreadable(at))?;
            let invocation = self.invocations.entry(request).or_default();
            invocation.logged += resource_ids.len() as u64;
            invocation.is_in_window |= is_in_window;
            if is_in_window {
                self.history
                    .add(&change, resource_ids.iter().map(String::as_str), timing)
                    .map_err(|old| too_old(at, old))?;
            }
        }
        Ok(())
    }

    /// Gives the history, and a warning for each sign that the log is incomplete.
    pub fn finish(self) -> (History, Vec<String>) {
        let in_window = || {
            self.invocations
                .values()
                .filter(|invocation| invocation.is_in_window)
        };
        let lost: u64 = in_window()
            .filter_map(|invocation| invocation.summed_up?.checked_sub(invocation.logged))
            .sum();
        let unfinished = in_window()
            .filter(|invocation| invocation.summed_up.is_none())
            .count();
        let mut warnings = Vec::new();
        if !self.reaches_back {
            warnings.push(format!(
                "the log has nothing from before {}. Unless the function is newer than that, this is\n\
                 past the log's retention, and the earliest changes cannot be taken back",
                format_timestamp(*self.window.start())
            ));
        }
        if lost > 0 {
            warnings.push(format!(
                "the log lacks the lines of {}, which cannot be taken back",
                pluralize(lost as usize, "change")
            ));
        }
        if unfinished > 0 {
            let runs = pluralize(unfinished, "invocation");
            warnings.push(format!(
                "{runs} crashed or is still running, so the log may lack its last changes"
            ));
        }
        if self.lambda_dropped_lines {
            warnings.push(
                "Lambda says that it dropped log lines, so some changes may not be taken back"
                    .to_owned(),
            );
        }
        (self.history, warnings)
    }
}

fn time_in(field: &Value) -> Option<DateTime<Utc>> {
    field.as_str()?.parse().ok()
}

/// An earlier release did not log `planned_at`. It then lies somewhere in the line's invocation.
fn timing(line: &Value, logged: DateTime<Utc>) -> Timing {
    let planned = time_in(&line["planned_at"]);
    Timing {
        planned_from: planned.unwrap_or(logged - MARGIN) - CLOCK_ERROR,
        planned_by: planned.unwrap_or(logged),
        logged,
    }
}

fn unreadable(at: DateTime<Utc>) -> ValidationError {
    let cause = format!(
        "the log's `change` line from {} cannot be read",
        format_timestamp(at)
    );
    ValidationError::new(
        cause,
        "if the function is from a later release, upgrade the command line",
    )
}

fn too_old(at: DateTime<Utc>, mistake: ValidationError) -> ValidationError {
    let cause = format!(
        "the log's line from {} cannot be undone: {}",
        format_timestamp(at),
        mistake.message
    );
    ValidationError::new(cause, "give a --since after the function's upgrade")
}
