//! One place's health, as a document and as a line among others.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::facts::{Facts, Seen, Stack};
use super::health::Health;
use crate::model::{AccountRegion, ErrorCause, OperationError, ShellCommand};
use crate::policy::Source;
use crate::policy::text::normalize_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Neither node groups nor a stack.
    Empty,
    Ok,
    Unknown,
    Broken,
}

#[derive(Clone, Debug, Serialize)]
pub struct Checkup {
    pub version: u32,
    pub account: String,
    pub region: String,
    pub state: State,
    /// None if they were not counted, or could not be.
    pub nodegroups: Option<usize>,
    /// None without a stack.
    pub report_only: Option<bool>,
    /// The same wherever the same text is stored.
    pub policy: Option<String>,
    /// Of nodetag. None without a stack.
    pub deployed_version: Option<String>,
    /// Whether the alarms have a topic. None without a stack.
    pub notifies: Option<bool>,
    pub links: Vec<LinkState>,
    #[serde(skip)]
    pub is_policy_unknown: bool,
    #[serde(skip)]
    pub lacks_stack: bool,
    #[serde(skip)]
    stack_set: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LinkState {
    pub link: &'static str,
    pub state: State,
    pub detail: String,
    pub fix: Option<String>,
    /// Set if the check failed with an error.
    #[serde(skip)]
    error_cause: Option<ErrorCause>,
}

impl LinkState {
    fn new((link, health): (&'static str, Seen<Health>)) -> Self {
        let error_cause = health.as_ref().err().map(OperationError::to_cause);
        let (state, detail, fix) = match health {
            Ok(Health { detail, fix: None }) => (State::Ok, detail, None),
            Ok(Health { detail, fix }) => (State::Broken, detail, fix),
            Err(problem) => (State::Unknown, problem.message, None),
        };
        let fix = fix.as_ref().map(ShellCommand::to_string);
        Self {
            link,
            state,
            detail,
            fix,
            error_cause,
        }
    }

    /// Equal for checks that failed in the same way in different accounts and regions.
    pub fn grouping_key(&self) -> (&'static str, Result<&str, &ErrorCause>) {
        (
            self.link,
            self.error_cause.as_ref().map_or(Ok(&self.detail), Err),
        )
    }
}

fn digest(sources: &[Source]) -> Option<String> {
    let mut digest = Sha256::new();
    for source in sources {
        digest.update(normalize_text(&source.text));
        digest.update([0]);
    }
    let start = digest.finalize().into_iter().take(4);
    let hex = start.map(|byte| format!("{byte:02x}")).collect();
    (!sources.is_empty()).then_some(hex)
}

impl Checkup {
    /// `nodegroups` is given where a place may rightly have no stack: as one of many.
    pub fn new(facts: &Facts, now: DateTime<Utc>, nodegroups: Option<Seen<usize>>) -> Self {
        let mut links = facts.examine(now);
        match (&facts.stack, &nodegroups) {
            (Ok(None), Some(Ok(groups))) => {
                links.retain(|(link, _)| *link == "stack" && *groups > 0)
            }
            (Ok(None), Some(Err(problem))) => links = vec![("node groups", Err(problem.clone()))],
            _ => {}
        }
        let links: Vec<_> = links.into_iter().map(LinkState::new).collect();
        let worst = links.iter().map(|link| link.state).max();
        let stack_set = facts.deployed().and_then(Stack::stack_set);
        Self {
            version: 1,
            account: facts.place.account.clone(),
            region: facts.place.region.clone(),
            state: worst.unwrap_or(State::Empty),
            nodegroups: nodegroups.and_then(Result::ok),
            report_only: facts.deployed().map(|stack| stack.is_on("ReportOnly")),
            policy: facts.policy.as_deref().ok().and_then(digest),
            deployed_version: facts.deployed().map(|stack| stack.version().to_string()),
            notifies: facts.deployed().map(Stack::notifies),
            links,
            is_policy_unknown: facts.policy.is_err(),
            lacks_stack: matches!(facts.stack, Ok(None)),
            stack_set: stack_set.map(str::to_owned),
        }
    }

    pub fn place(&self) -> AccountRegion {
        AccountRegion {
            account: self.account.clone(),
            region: self.region.clone(),
        }
    }

    pub fn is_well(&self) -> bool {
        self.state <= State::Ok
    }
}

/// Where others have their stack from a StackSet, one made by SAM would take the names that the StackSet needs.
pub fn point_to_the_stack_set(places: &mut [Checkup]) {
    let Some(stack_set) = places.iter().find_map(|place| place.stack_set.clone()) else {
        return;
    };
    for place in places.iter_mut().filter(|place| place.lacks_stack) {
        for link in place.links.iter_mut().filter(|link| link.link == "stack") {
            link.detail =
                format!("the StackSet `{stack_set}` has made no stack here; see whether it tried");
            link.fix = Some(ShellCommand::stack_instances(&stack_set, &place.account).to_string());
        }
    }
}

/// The policy that most places hold.
pub fn usual_policy(places: &[Checkup]) -> Option<&String> {
    let held = || places.iter().filter_map(|place| place.policy.as_ref());
    held()
        .rev()
        .max_by_key(|policy| held().filter(|other| other == policy).count())
}
