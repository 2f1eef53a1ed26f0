//! Why a step is broken. What `doctor` or the function's log shows comes first. Only if they show nothing are there
//! guesses, in the order in which an event travels.

use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;

use super::outcome::{Cause, Step};
use super::preflight::Preflight;
use crate::doctor::facts::{Facts, Seen};
use crate::doctor::health::Health;
use crate::doctor::links::LOG_GROUP;
use crate::model::ShellCommand;
use crate::model::tag::MARKER;
use crate::policy::probe::Probe;

/// As a CloudWatch Logs filter. It holds no name, so nothing in it needs escaping.
pub const ERROR_FILTER: &str = r#"{ $.level = "ERROR" || $.code = "denied" || $.code = "failed" }"#;
const MOST_ERRORS: usize = 3;
pub const LONGEST_TIMEOUT: Duration = Duration::from_hours(1);
const SHORTEST_TO_ADVISE: Duration = Duration::from_mins(15);

#[derive(Debug)]
pub struct LoggedError {
    text: String,
    /// If not, it is about a whole run, which may have been for something else.
    pub(super) is_of_the_probe: bool,
}

/// What a line of the function's log says went wrong, if that could have stopped the probe.
pub fn logged_error(line: &str, probe: &Probe) -> Option<LoggedError> {
    let line: Value = serde_json::from_str(line).ok()?;
    let text = |field: &str| line[field].as_str();
    let (cluster, nodegroup) = (text("cluster"), text("nodegroup"));
    let is_of_a_run = line["level"] == "ERROR" && cluster.is_none();
    let is_of_the_probe = matches!(text("code"), Some("denied" | "failed"))
        && cluster.zip(nodegroup) == Some((&probe.cluster, &probe.nodegroup))
        && text("key").is_none_or(|key| key == probe.key || key == MARKER);
    let text = text("cause").or(text("detail"))?.to_owned();
    (is_of_a_run || is_of_the_probe).then_some(LoggedError {
        text,
        is_of_the_probe,
    })
}

impl LoggedError {
    /// Returns `text` up to AWS's error code. A log line has an error only as text, and the rest can name resources.
    fn summary(&self) -> &str {
        let response_start = self.text.find(" (").unwrap_or(self.text.len());
        let code_length = self.text[response_start..].find(':');
        code_length.map_or(&self.text, |length| &self.text[..response_start + length])
    }
}

/// What is known of a step that has waited in vain.
pub(super) struct Diagnosis<'a> {
    pub preflight: &'a Preflight,
    pub step: Step,
    pub timeout: Duration,
    /// The function changed some resources, so the event did reach it.
    pub is_partly_done: bool,
    /// An earlier step has shown that the queue and the function work.
    pub has_worked: bool,
    pub logged_errors: &'a [LoggedError],
}

fn cause(cause: impl Into<String>, fix: ShellCommand) -> Cause {
    let cause = cause.into();
    Cause { cause, fix }
}

/// None unless `doctor` calls the link broken.
fn fault(link: &str, health: Seen<Health>) -> Option<Cause> {
    let Health { detail, fix } = health.ok()?;
    Some(cause(format!("{link}: {detail}"), fix?))
}

/// For a log group that is not there.
pub(super) fn missing_log(preflight: &Preflight) -> Cause {
    let create = "aws logs create-log-group";
    let fix = (preflight.facts).command(create, "--log-group-name", LOG_GROUP);
    let deleted = "the log group has been deleted, and the function's role may not create one";
    cause(deleted, fix)
}

/// As the template names them.
fn event_rule(step: Step) -> Option<&'static str> {
    match step {
        Step::Policy | Step::Delete => Some("nodetag-policy"),
        Step::Eks => Some("nodetag-eks-calls"),
        Step::Asg => Some("nodetag-asg-calls"),
        Step::Log => None,
    }
}

fn needs_a_trail(step: Step) -> bool {
    matches!(step, Step::Eks | Step::Asg)
}

/// What `doctor` finds broken on the event's way to the function.
fn faults_of_delivery(facts: &Facts, step: Step) -> Vec<Cause> {
    let trail = fault("CloudTrail", facts.trails_health()).filter(|_| needs_a_trail(step));
    let of_rule = |rule| fault("rules", facts.rules_health(|name| name == rule));
    trail
        .into_iter()
        .chain(event_rule(step).and_then(of_rule))
        .collect()
}

/// For the end of the sentence that says what arrived. None unless the step's own event should not have.
pub(super) fn doubt_of_a_pass(facts: &Facts, step: Step) -> Option<String> {
    let Cause { cause, .. } = faults_of_delivery(facts, step).into_iter().next()?;
    Some(format!(
        ", but perhaps through a sweep or a launch, as `doctor` finds this broken: {cause}"
    ))
}

impl Diagnosis<'_> {
    pub fn causes(&self) -> Vec<Cause> {
        let Some(rule) = event_rule(self.step) else {
            return self.guesses_for_the_log();
        };
        let faults = self.faults();
        if faults.is_empty() {
            self.guesses(rule)
        } else {
            faults
        }
    }

    fn faults(&self) -> Vec<Cause> {
        let facts = &self.preflight.facts;
        let mut faults = faults_of_delivery(facts, self.step);
        faults.retain(|_| !self.is_partly_done);
        if let Some(stack) = facts.deployed() {
            faults.extend(fault("version", facts.version_health(stack)));
        }
        faults.extend(self.logged(|error| error.is_of_the_probe));
        faults
    }

    fn logged(&self, is_selected: fn(&&LoggedError) -> bool) -> impl Iterator<Item = Cause> {
        let errors = self.logged_errors.iter().filter(is_selected);
        let distinct = errors.unique_by(|error| error.summary());
        distinct.take(MOST_ERRORS).map(|error| {
            let logged = format!("the function logged: {}", error.text);
            cause(logged, self.preflight.facts.show_log())
        })
    }

    fn guesses(&self, rule: &str) -> Vec<Cause> {
        let Preflight { facts, probe, .. } = self.preflight;
        if self.is_partly_done {
            let stopped = "the function began, and then crashed or was refused";
            return vec![cause(stopped, facts.show_log()), self.slowness()];
        }
        let mut guesses =
            Vec::from_iter(needs_a_trail(self.step).then(|| self.doubt_of_the_trail()));
        guesses.extend(self.logged(|error| !error.is_of_the_probe));
        if let Some(stack) = facts.deployed() {
            guesses.extend(fault("alarms", facts.alarms_health(stack)));
        }
        let drift = "aws cloudformation detect-stack-drift";
        guesses.push(cause(
            format!("the rule {rule} missed the event, or the queue refused it"),
            facts.command(drift, "--stack-name", &facts.stack_name),
        ));
        if !self.has_worked {
            let replay = ShellCommand::new("nodetag replay --dry-run").with(&probe.group_options());
            let silent = "the function does not run: it is throttled, or crashes as it starts";
            guesses.push(cause(silent, facts.here(replay)));
        }
        guesses.push(self.slowness());
        guesses
    }

    fn doubt_of_the_trail(&self) -> Cause {
        let facts = &self.preflight.facts;
        let doubt = match facts.trails_health() {
            Ok(health) => format!(
                "CloudTrail did not pass the call on, although the trail {}",
                health.detail
            ),
            Err(problem) => {
                format!("CloudTrail may have no trail here, which could not be checked: {problem}")
            }
        };
        cause(doubt, self.here("aws cloudtrail describe-trails"))
    }

    fn guesses_for_the_log(&self) -> Vec<Cause> {
        let settings = "aws lambda get-function-configuration --function-name nodetag";
        vec![
            cause(
                "the function's role may not write to the log, or its logging settings were changed",
                self.here(settings),
            ),
            self.slowness(),
        ]
    }

    fn slowness(&self) -> Cause {
        let Preflight { facts, probe, .. } = self.preflight;
        let longer = (2 * self.timeout).clamp(SHORTEST_TO_ADVISE, LONGEST_TIMEOUT);
        let minutes = longer.as_secs() / 60;
        let again = facts.on_stack("nodetag verify").with(&probe.options());
        cause(
            "AWS was slow, or lost this one event",
            again.option("--timeout", [format!("{minutes}m")]),
        )
    }

    fn here(&self, command: &'static str) -> ShellCommand {
        self.preflight.facts.here(ShellCommand::new(command))
    }
}
