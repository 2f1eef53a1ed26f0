//! Whether each key reaches the bill, and what to do if it does not.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::ShellCommand;
use crate::model::text::quote;

/// How far back a member account looks for a key on its costs. Longer, and it would find keys that were deactivated.
pub const RECENT_DAYS: u64 = 14;
/// AWS's quota, unless it was raised.
const MOST_ACTIVE: usize = 500;

/// What Cost Explorer tells this account.
pub enum Known {
    /// Each key that billing has seen, and whether it is active.
    Listed(BTreeMap<String, bool>),
    /// To a member account, only the keys on its own recent costs. None if it cannot read those either.
    OnOwnCosts(Option<BTreeSet<String>>),
}

/// AWS's answer for each key that it was asked to activate. A refusal has AWS's words.
pub type Activations = BTreeMap<String, Result<(), String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Active,
    Inactive,
    Unseen,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct KeyState {
    pub key: String,
    pub state: State,
    pub detail: String,
}

#[derive(Debug, Serialize)]
pub struct Billing {
    pub version: u32,
    pub account: String,
    pub keys: Vec<KeyState>,
    /// The command that activates what can be.
    pub fix: Option<String>,
}

impl Known {
    /// The only keys that `--activate` sends.
    pub fn inactive_among(&self, keys: &[String]) -> Vec<String> {
        let is_inactive = |key: &&String| self.state_of(key) == State::Inactive;
        keys.iter().filter(is_inactive).cloned().collect()
    }

    fn state_of(&self, key: &str) -> State {
        match self {
            Self::Listed(listed) => match listed.get(key) {
                Some(true) => State::Active,
                Some(false) => State::Inactive,
                None => State::Unseen,
            },
            Self::OnOwnCosts(Some(found)) if found.contains(key) => State::Active,
            Self::OnOwnCosts(_) => State::Unknown,
        }
    }

    /// Such as "`team` (active), `TEAM` (inactive)".
    fn in_other_capitals(&self, key: &str) -> Option<String> {
        let all: Vec<_> = match self {
            Self::Listed(listed) => listed.keys().collect(),
            Self::OnOwnCosts(found) => found.iter().flatten().collect(),
        };
        let lower = key.to_lowercase();
        let alike = all
            .into_iter()
            .filter(|other| other.to_lowercase() == lower);
        let with_state =
            |other: &String| format!("{} ({})", quote(other), super::word(self.state_of(other)));
        let named = Vec::from_iter(alike.map(with_state));
        (!named.is_empty()).then(|| named.join(", "))
    }

    fn detail_of(&self, key: &str) -> String {
        let state = self.state_of(key);
        let recently = format!("on this account's costs of the last {RECENT_DAYS} days");
        let finding = match (state, self) {
            (State::Active, Self::Listed(_)) => "It is a cost allocation tag.".to_owned(),
            (State::Active, Self::OnOwnCosts(_)) => format!("It is {recently}."),
            (State::Inactive, _) => "Billing has seen it, but nobody has activated it.".to_owned(),
            (State::Unseen, _) => "Billing has not seen it.".to_owned(),
            (State::Unknown, Self::OnOwnCosts(Some(_))) => {
                format!("It is not {recently}, so it is inactive or unused.")
            }
            (State::Unknown, _) => "This account could not read its own costs.".to_owned(),
        };
        let next_step = match state {
            State::Active => "For the amounts, group by it in Cost Explorer.",
            State::Inactive => "Run this again with --activate.",
            State::Unseen => "Put it on something that is billed, and ask again a day later.",
            State::Unknown => "Only the management account can tell: run the fix there.",
        };
        let is_absent = matches!(state, State::Unseen | State::Unknown);
        match is_absent.then(|| self.in_other_capitals(key)).flatten() {
            Some(others) => format!(
                "{finding} {next_step} Or use the spelling that billing has, as capitals count: {others}."
            ),
            None => format!("{finding} {next_step}"),
        }
    }

    fn refusal(&self, words: &str, activations: &Activations) -> String {
        let were_active = match self {
            Self::Listed(listed) => listed.values().filter(|is_active| **is_active).count(),
            Self::OnOwnCosts(_) => 0,
        };
        let active = were_active + activations.values().filter(|answer| answer.is_ok()).count();
        let advice = if active >= MOST_ACTIVE {
            format!(
                "{active} keys are active, and its quota is {MOST_ACTIVE}: deactivate some in the Billing console."
            )
        } else {
            "Try again, or activate it in the Billing console.".to_owned()
        };
        format!("AWS refused to activate it ({words}). {advice}")
    }
}

impl Billing {
    /// `options` make a command act in this account.
    pub fn new(
        account: &str,
        keys: &[String],
        known: &Known,
        activations: &Activations,
        options: &ShellCommand,
    ) -> Self {
        let judge = |key: &String| {
            let (state, detail) = match activations.get(key) {
                Some(Ok(())) => (
                    State::Active,
                    "It is activated now, and takes up to a day to reach the bill. Past months stay as they are.".to_owned(),
                ),
                Some(Err(words)) => (State::Inactive, known.refusal(words, activations)),
                None => (known.state_of(key), known.detail_of(key)),
            };
            let key = key.clone();
            KeyState { key, state, detail }
        };
        let keys: Vec<_> = keys.iter().map(judge).collect();
        let fix = match known {
            Known::Listed(_) => activating(&keys, State::Inactive).map(|fix| fix.with(options)),
            Known::OnOwnCosts(_) => activating(&keys, State::Unknown)
                .map(|fix| fix.option("--profile", ["PROFILE_FOR_THE_MANAGEMENT_ACCOUNT"])),
        };
        Self {
            version: 1,
            account: account.to_owned(),
            keys,
            fix: fix.map(|fix| fix.to_string()),
        }
    }

    pub fn count(&self, state: State) -> usize {
        self.keys.iter().filter(|key| key.state == state).count()
    }

    pub fn is_all_active(&self) -> bool {
        self.count(State::Active) == self.keys.len()
    }
}

/// It names each key, since the management account seldom has the policy. None if no key has that state.
fn activating(keys: &[KeyState], state: State) -> Option<ShellCommand> {
    let mut keys = keys.iter().filter(|key| key.state == state).peekable();
    keys.peek()?;
    let with_key = |fix: ShellCommand, KeyState { key, .. }: &KeyState| fix.option("--key", [key]);
    Some(keys.fold(ShellCommand::new("nodetag billing --activate"), with_key))
}
