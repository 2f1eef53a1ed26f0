//! The five steps, as a state machine. `next` gives a call and `record` takes its answer, until `next` gives none.
//!
//! ```text
//! begin ─> prepare ─> act ─> check ─> ok
//!   │         │               │ ^ │
//!   v         v               v │ │ at the timeout
//!   skipped <─┘               pause └─> diagnose ─> broken
//! ```
//!
//! A call of its own that fails for good also ends a step as broken. Times count from the probe's start.

use std::time::Duration;

use chrono::TimeDelta;

use super::call::{Answer, Call};
use super::causes::{Diagnosis, LoggedError, doubt_of_a_pass, missing_log};
use super::outcome::{Cause, Outcome, State, Step};
use super::preflight::Preflight;
use super::watch::{Shortfall, Verdict, Watch};
use crate::model::OperationError;
use crate::policy::probe::ProbeRule;

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// So long after its delete, a tag that a read still shows is taken to have been put back.
const STALE_READS_END: Duration = Duration::from_secs(3);
/// AWS refuses the calls of a machine whose clock is further off.
const CLOCK_ERROR: TimeDelta = TimeDelta::minutes(15);

#[derive(Debug)]
enum Phase {
    Begin,
    /// A step that deletes goes by a fresh look.
    Prepare,
    Act,
    Check,
    /// Then that read is made again.
    Pause(Box<Phase>),
    /// The log is read for a reason.
    Diagnose(Shortfall),
}

pub struct Steps<'a> {
    preflight: &'a Preflight,
    timeout: Duration,
    outcomes: Vec<Outcome>,
    phase: Phase,
    step_began: Duration,
    /// Of the parameter, once it is stored.
    version: Option<i64>,
    watch: Watch<'a>,
    /// The function ran in a broken step, and may still be retrying that event.
    has_function_failed: bool,
}

impl<'a> Steps<'a> {
    pub fn new(preflight: &'a Preflight, timeout: Duration) -> Self {
        Self {
            preflight,
            timeout,
            outcomes: Vec::new(),
            phase: Phase::Begin,
            step_began: Duration::ZERO,
            version: None,
            watch: Watch::new(&preflight.probe.key, &preflight.expected),
            has_function_failed: false,
        }
    }

    /// Of the steps that have ended, in order.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// The tag has arrived, but there was no instance to show the role's writes to EC2.
    pub(super) fn has_lacked_nodes(&self) -> bool {
        self.is_policy_ok() && !self.watch.has_seen_a_node_tagged()
    }

    fn is_policy_ok(&self) -> bool {
        let policy = self.outcomes.first();
        policy.is_some_and(|policy| policy.state == State::Ok)
    }

    pub fn current(&self) -> Option<Step> {
        Step::ALL.get(self.outcomes.len()).copied()
    }

    pub fn next(&mut self, now: Duration) -> Option<Call> {
        let start = self.preflight.probe.started_at;
        loop {
            let step = self.current()?;
            return Some(match self.phase {
                Phase::Begin => {
                    self.begin(step, now);
                    continue;
                }
                Phase::Act => self.action(step)?,
                Phase::Check if step == Step::Log => {
                    Call::ReadChanges(start - CLOCK_ERROR..=start + now + CLOCK_ERROR)
                }
                Phase::Prepare | Phase::Check => Call::Look,
                Phase::Pause(_) => Call::Wait(self.pause(now)),
                Phase::Diagnose(_) => Call::ReadErrors(start + self.step_began..=start + now),
            });
        }
    }

    pub fn record(&mut self, answer: Result<Answer, OperationError>, now: Duration) {
        let Some(step) = self.current() else { return };
        let took = now - self.step_began;
        match (std::mem::replace(&mut self.phase, Phase::Check), answer) {
            (Phase::Pause(read), _) => self.phase = *read,
            (Phase::Diagnose(shortfall), Ok(Answer::Errors(errors))) => {
                self.diagnose(step, took, shortfall, &errors)
            }
            (Phase::Diagnose(shortfall), _) => self.diagnose(step, took, shortfall, &[]),
            (read @ (Phase::Prepare | Phase::Check), Err(problem))
                if self.is_worth_another_try(&problem, took) =>
            {
                self.phase = Phase::Pause(read.into())
            }
            (_, Err(problem)) => self.fail(step, took, &problem),
            (_, Ok(Answer::Group(None))) => self.break_off(step, took, "the group is gone", None),
            (Phase::Prepare, Ok(Answer::Group(Some(inventory)))) => {
                self.watch.see_before_a_delete(&inventory);
                self.step_began = now;
                self.unless_skipped(step, Phase::Act);
            }
            (_, Ok(Answer::Group(Some(inventory)))) => {
                self.watch.see(&inventory);
                let reads_are_fresh = took >= STALE_READS_END.min(self.timeout);
                self.judge(step, took, self.watch.verdict(step, reads_are_fresh));
            }
            (_, Ok(Answer::Changes(history))) => {
                self.judge(step, took, self.watch.verdict_on_log(&history))
            }
            (_, Ok(Answer::Stored(version))) => self.version = Some(version),
            (_, Ok(_)) => {}
        }
    }

    /// The step that is under way, and all after it, are skipped.
    pub fn interrupt(&mut self) {
        while let Some(step) = self.current() {
            self.end(Outcome::skipped(step, "interrupted"));
        }
    }

    fn begin(&mut self, step: Step, now: Duration) {
        self.step_began = now;
        let first = match step {
            Step::Policy | Step::Eks => Phase::Act,
            Step::Asg | Step::Delete => Phase::Prepare,
            Step::Log => Phase::Check,
        };
        self.unless_skipped(step, first);
    }

    fn unless_skipped(&mut self, step: Step, next: Phase) {
        match self.reason_to_skip(step) {
            Some(reason) => self.end(Outcome::skipped(step, reason)),
            None => self.phase = next,
        }
    }

    fn end(&mut self, outcome: Outcome) {
        self.outcomes.push(outcome);
        self.phase = Phase::Begin;
    }

    fn reason_to_skip(&self, step: Step) -> Option<&'static str> {
        let latest = self.watch.latest();
        Some(match step {
            Step::Policy => return None,
            _ if self.version.is_none() => "the rule was not stored",
            Step::Eks if self.has_function_failed => {
                "the function would fail as it did in `policy`"
            }
            Step::Asg if self.has_function_failed => {
                "the function's retries of the broken step could put the tag back too"
            }
            Step::Asg if latest.ours_on_asg().is_none() => "the ASG has no tag to delete",
            Step::Log if !self.watch.has_seen_a_tag() => {
                "the function has made no change to look for"
            }
            Step::Delete if !self.is_policy_ok() => {
                "this step changes the rule, and `policy` is broken"
            }
            Step::Delete if latest.theirs().next().is_some() => {
                "somebody else has set the key meanwhile, and the rule would delete their value too"
            }
            Step::Delete if latest.ours().next().is_none() => "no tag is left to delete",
            _ => return None,
        })
    }

    /// What sets the step off. `log` only reads.
    fn action(&self, step: Step) -> Option<Call> {
        let probe = &self.preflight.probe;
        Some(match step {
            Step::Policy => Call::Store(probe.source(ProbeRule::Set, None)),
            Step::Eks => Call::TagNodegroup {
                arn: self.preflight.nodegroup_arn.clone(),
            },
            Step::Asg => {
                let (asg, value) = self.watch.latest().ours_on_asg()?;
                let (asg, value) = (asg.id.clone(), value.to_owned());
                Call::DeleteAsgTag { asg, value }
            }
            Step::Log => return None,
            Step::Delete => Call::Store(probe.source(ProbeRule::Remove, self.version)),
        })
    }

    /// It grows with the wait, so that a quick step is timed well and a slow one makes few calls.
    fn pause(&self, now: Duration) -> Duration {
        let waited = now - self.step_began;
        let pause = (waited / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        pause.min(self.timeout.saturating_sub(waited))
    }

    fn is_worth_another_try(&self, problem: &OperationError, took: Duration) -> bool {
        !problem.class.requires_operator_action() && !problem.is_not_found() && took < self.timeout
    }

    fn judge(&mut self, step: Step, took: Duration, verdict: Verdict) {
        match verdict {
            Ok(seen) => {
                let doubt = doubt_of_a_pass(&self.preflight.facts, step).unwrap_or_default();
                self.end(Outcome::ok(step, took, &(seen + &doubt)))
            }
            Err(_) if took < self.timeout => self.phase = Phase::Pause(Phase::Check.into()),
            Err(shortfall) if step == Step::Log => self.diagnose(step, took, shortfall, &[]),
            Err(shortfall) => self.phase = Phase::Diagnose(shortfall),
        }
    }

    fn diagnose(
        &mut self,
        step: Step,
        took: Duration,
        shortfall: Shortfall,
        errors: &[LoggedError],
    ) {
        let diagnosis = Diagnosis {
            preflight: self.preflight,
            step,
            timeout: self.timeout,
            is_partly_done: shortfall.is_partly_done,
            has_worked: self.watch.has_seen_a_tag(),
            logged_errors: errors,
        };
        self.has_function_failed |=
            shortfall.is_partly_done || errors.iter().any(|error| error.is_of_the_probe);
        let causes = diagnosis.causes();
        self.end(Outcome::broken(step, took, &shortfall.summary, causes));
    }

    /// For a call of `verify`'s own.
    fn fail(&mut self, step: Step, took: Duration, problem: &OperationError) {
        if step == Step::Log && problem.is_not_found() {
            let cause = missing_log(self.preflight);
            return self.break_off(step, took, "the function has no log", Some(cause));
        }
        let summary = format!("a call with your own credentials failed: {problem}");
        self.break_off(step, took, &summary, None);
    }

    fn break_off(&mut self, step: Step, took: Duration, summary: &str, cause: Option<Cause>) {
        self.end(Outcome::broken(step, took, summary, Vec::from_iter(cause)));
    }
}
