//! The steps, and how each ended.

use std::time::Duration;

use serde::Serialize;

use crate::model::ShellCommand;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Policy,
    Eks,
    Asg,
    Log,
    Delete,
}

impl Step {
    pub const ALL: [Self; 5] = [Self::Policy, Self::Eks, Self::Asg, Self::Log, Self::Delete];

    pub fn does(self) -> &'static str {
        match self {
            Self::Policy => "Stores a rule for the tag, and waits for the tag to arrive.",
            Self::Eks => "Tags the node group with a new value, and waits for that value.",
            Self::Asg => "Deletes the tag from the ASG, and waits for it to come back.",
            Self::Log => "Looks for those changes in the function's log, as `undo` does.",
            Self::Delete => "Makes the rule remove the tag, and waits for it to go.",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Broken,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub cause: String,
    /// A command that mends it, or shows more.
    pub fix: ShellCommand,
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub step: Step,
    pub state: State,
    /// None if it is skipped.
    pub seconds: Option<f64>,
    /// What was seen, or why it is skipped.
    #[serde(skip)]
    pub summary: String,
    /// The summary and the causes, for a reader that takes only one field.
    pub detail: String,
    /// The likeliest first.
    pub causes: Vec<Cause>,
}

impl Outcome {
    pub(super) fn skipped(step: Step, reason: &str) -> Self {
        Self {
            step,
            state: State::Skipped,
            seconds: None,
            summary: reason.to_owned(),
            detail: reason.to_owned(),
            causes: Vec::new(),
        }
    }

    pub(super) fn ok(step: Step, took: Duration, seen: &str) -> Self {
        Self {
            state: State::Ok,
            seconds: Some((took.as_secs_f64() * 10.0).round() / 10.0),
            ..Self::skipped(step, seen)
        }
    }

    pub(super) fn broken(step: Step, took: Duration, seen: &str, causes: Vec<Cause>) -> Self {
        let mut detail = seen.to_owned();
        for (number, Cause { cause, fix }) in (1..).zip(&causes) {
            detail += &format!("\ncause {number}: {cause}\nfix: {fix}");
        }
        Self {
            state: State::Broken,
            detail,
            causes,
            ..Self::ok(step, took, seen)
        }
    }
}
