//! Removes what `verify` made, as a state machine like `steps`. It goes by what it finds, so it can follow a crash.
//!
//! A round takes the node group's tag first, which a stored `inherit` would pass on; then the rule; then the tags
//! below. A run of the function that began earlier can still write, and a node can launch with the tag. So rounds
//! are repeated, with a wait between them, until a later one finds nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::call::{Answer, Call};
use super::look::{Look, counted, in_a_sentence};
use super::outcome::State;
use super::removal::leftovers;
use crate::execute::write::revalidate::REVALIDATE_AFTER;
use crate::model::text::{join_truncated, quote};
use crate::model::{
    Inventory, OperationError, PolicyPath, ResourceId, ShellCommand, ValidationError,
};
use crate::policy::Source;
use crate::policy::probe::{self, Probe, SECOND_VALUE};

/// A run of the function reads the policy and the ASG again before it writes from anything older than `REVALIDATE_AFTER`.
const BETWEEN_ROUNDS: Duration = REVALIDATE_AFTER.saturating_add(Duration::from_secs(1));
const MOST_ROUNDS: usize = 5;

/// What `--cleanup` is to remove. The stored rule, if there is one, stands in for the flags that are left out.
pub fn probe_to_clean(
    path: &PolicyPath,
    parameters: &[Source],
    group: Option<(&str, &str)>,
    key: Option<&str>,
    now: DateTime<Utc>,
) -> Result<Probe, ValidationError> {
    let Some(stored) = Probe::stored(path, parameters) else {
        let cause = format!("`verify` has no rule under {path} that would name its node group");
        let fix = "give --cluster and --nodegroup to look for its tags there";
        let group = group.ok_or(ValidationError::new(cause, fix))?;
        return Ok(Probe::new(path, group, key, now));
    };
    let is_its_group = group.is_none_or(|group| group == (&stored.cluster, &stored.nodegroup));
    if is_its_group && key.is_none_or(|key| key == stored.key) {
        return Ok(stored);
    }
    let cause = format!(
        "{} belongs to a `verify` with other flags:{}",
        stored.parameter(),
        stored.options()
    );
    Err(ValidationError::new(cause, "clean up after that one first"))
}

#[derive(Debug)]
enum Phase {
    ReadParameters,
    ReadNodegroup,
    Untag { arn: String },
    DeleteParameter,
    RemoveTags,
    Wait,
    Done,
}

/// What one round has found.
#[derive(Debug, Default)]
struct Round {
    has_our_parameter: bool,
    has_found_any: bool,
    lacks_the_group: bool,
    errors: Vec<OperationError>,
    /// What looks like the probe's, and is somebody else's.
    kept: Vec<String>,
}

pub struct Cleanup<'a> {
    probe: &'a Probe,
    phase: Phase,
    rounds: usize,
    round: Round,
    has_deleted_parameter: bool,
    has_untagged_nodegroup: bool,
    untagged: BTreeSet<ResourceId>,
}

/// How a cleanup ended.
#[derive(Clone, Debug, Serialize)]
pub struct Cleaned {
    pub state: State,
    pub detail: String,
    /// The command that finishes it, if that is needed.
    pub fix: Option<ShellCommand>,
}

impl<'a> Cleanup<'a> {
    pub fn new(probe: &'a Probe) -> Self {
        Self {
            probe,
            phase: Phase::ReadParameters,
            rounds: 1,
            round: Round::default(),
            has_deleted_parameter: false,
            has_untagged_nodegroup: false,
            untagged: BTreeSet::new(),
        }
    }

    pub fn next(&self) -> Option<Call> {
        Some(match &self.phase {
            Phase::ReadParameters => Call::ReadParameters,
            Phase::ReadNodegroup => Call::ReadNodegroup,
            Phase::Untag { arn } => Call::UntagNodegroup { arn: arn.clone() },
            Phase::DeleteParameter => Call::DeleteParameter,
            Phase::RemoveTags => Call::RemoveTags,
            Phase::Wait => Call::Wait(BETWEEN_ROUNDS),
            Phase::Done => return None,
        })
    }

    /// A call that fails does not keep the others from being tried.
    pub fn record(&mut self, answer: Result<Answer, OperationError>) {
        let answer = answer.map_err(|problem| self.round.errors.push(problem));
        self.phase = match (&self.phase, answer) {
            (Phase::ReadParameters, Ok(Answer::Parameters(stored))) => self.see_parameters(&stored),
            (Phase::ReadParameters, _) => Phase::ReadNodegroup,
            (Phase::ReadNodegroup, Ok(Answer::Nodegroup(Some((tags, eks))))) => {
                self.see_nodegroup(tags.get(&self.probe.key), eks.arn)
            }
            (Phase::ReadNodegroup, _) => self.after_nodegroup(),
            (Phase::Untag { .. }, answer) => {
                self.has_untagged_nodegroup |= answer.is_ok();
                self.after_nodegroup()
            }
            (Phase::DeleteParameter, answer) => {
                self.has_deleted_parameter |= answer.is_ok();
                Phase::RemoveTags
            }
            (Phase::RemoveTags, answer) => {
                match answer {
                    Ok(Answer::Group(Some(before))) => self.see_removal(&before),
                    Ok(_) => self.round.lacks_the_group = true,
                    Err(()) => {}
                }
                self.after_round()
            }
            (Phase::Wait, _) => {
                self.rounds += 1;
                self.round = Round::default();
                Phase::ReadParameters
            }
            (Phase::Done, _) => Phase::Done,
        };
    }

    fn see_parameters(&mut self, parameters: &[Source]) -> Phase {
        let ours = self.probe;
        match Probe::stored(&ours.path, parameters) {
            Some(stored) if stored == *ours => {
                self.round.has_our_parameter = true;
                self.round.has_found_any = true;
            }
            Some(other) if other.options() == ours.options() => {
                let everything = "the rest to another `verify`, which has started on this group";
                self.round.kept.push(everything.to_owned());
                return Phase::Done;
            }
            _ => {
                let theirs = probe::parameter_among(parameters);
                let theirs = theirs.map(|source| format!("somebody else's {}", source.name));
                self.round.kept.extend(theirs);
            }
        }
        Phase::ReadNodegroup
    }

    fn see_nodegroup(&mut self, value: Option<&String>, arn: String) -> Phase {
        match value {
            Some(value) if value == SECOND_VALUE => {
                self.round.has_found_any = true;
                return Phase::Untag { arn };
            }
            Some(_) => self.keep_their_tag("the node group"),
            None => {}
        }
        self.after_nodegroup()
    }

    fn after_nodegroup(&self) -> Phase {
        if self.round.has_our_parameter {
            Phase::DeleteParameter
        } else {
            Phase::RemoveTags
        }
    }

    fn see_removal(&mut self, before: &Inventory) {
        let look = Look::new(before, &self.probe.key);
        for subject in leftovers(before, &self.probe.key) {
            self.round.has_found_any = true;
            self.untagged.insert(subject.to_id());
        }
        if !before.pending_instances.is_empty() {
            let nodes = join_truncated(before.pending_instances.iter().cloned(), 3);
            let unseen =
                format!("EC2 does not show {nodes} yet, which may have launched with the tag");
            self.round.errors.push(OperationError::not_found(unseen));
        }
        if look.theirs().next().is_some() {
            self.keep_their_tag(&counted(look.theirs()));
        }
    }

    fn keep_their_tag(&mut self, holders: &str) {
        let key = quote(&self.probe.key);
        let theirs = format!("somebody else's {key} on {holders}");
        self.round.kept.push(theirs);
    }

    fn is_clean(&self) -> bool {
        !self.round.has_found_any && self.round.errors.is_empty()
    }

    fn after_round(&self) -> Phase {
        let mut errors = self.round.errors.iter();
        let is_hopeless = errors.any(|problem| problem.class.requires_operator_action());
        let is_settled = self.is_clean() && self.rounds > 1;
        if is_settled || is_hopeless || self.rounds == MOST_ROUNDS {
            Phase::Done
        } else {
            Phase::Wait
        }
    }

    /// Also for one that was given up half way. `again` is the command that repeats it.
    pub fn finish(self, again: ShellCommand) -> Cleaned {
        let unfinished = |why: &str| format!("some of what `verify` made may be left: {why}");
        let (detail, fix) = match (&self.phase, self.round.errors.first()) {
            (Phase::Done, Some(problem)) => (unfinished(&problem.message), Some(again)),
            (Phase::Done, None) if self.round.has_found_any => {
                (unfinished("the tag keeps coming back"), Some(again))
            }
            (Phase::Done, None) if self.round.lacks_the_group && !self.has_deleted_parameter => {
                (self.probe.no_such_group().to_string(), None)
            }
            (Phase::Done, None) => {
                return Cleaned {
                    state: State::Ok,
                    detail: self.summary(),
                    fix: None,
                };
            }
            _ => (unfinished("interrupted"), Some(again)),
        };
        let state = State::Broken;
        Cleaned { state, detail, fix }
    }

    fn summary(self) -> String {
        let mut removed =
            Vec::from_iter(self.has_deleted_parameter.then(|| self.probe.parameter()));
        if self.has_untagged_nodegroup {
            removed.push("the node group's tag".to_owned());
        }
        if !self.untagged.is_empty() {
            removed.push(format!("the tag on {}", counted(&self.untagged)));
        }
        let mut summary = if removed.is_empty() {
            "there was nothing to remove".to_owned()
        } else {
            format!("removed {}", in_a_sentence(removed))
        };
        if !self.round.kept.is_empty() {
            summary += &format!("; left {}", in_a_sentence(self.round.kept));
        }
        summary
    }
}
