//! `delegate`. Once a parameter directly below the path has it, each one in a folder reaches only what it is granted.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::diagnostic::Diagnostic;
use super::pattern::Patterns;
use super::spellings::Spellings;
use super::{Document, Policy, Rule};
use crate::model::text::quote;

/// Some keys in some groups, for the parameters whose names fit.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub name: Patterns,
    /// A rule that has only the grant's `match`.
    pub groups: Rule,
    pub keys: Patterns,
    /// The parameter, and the line.
    pub position: (Arc<str>, usize),
}

/// A parameter in a folder, under `delegate`.
#[derive(Clone, Debug)]
pub struct Confined {
    pub name: Arc<str>,
    /// If there are any, it is stopped: it has no documents, and the keys that it is granted stay as they are.
    pub mistakes: Vec<Diagnostic>,
    pub(crate) grants: Vec<Arc<Grant>>,
    pub(crate) documents: Vec<Document>,
    /// Each granted key that reads another with `{tag:KEY}`, and that other.
    pub(crate) reads: Vec<[String; 2]>,
    pub(crate) used_tables: BTreeSet<String>,
}

/// A key that a confined parameter spells out, and that none of its grants has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotDelegated {
    pub parameter: Arc<str>,
    pub key: String,
    line: usize,
    /// The keys of each grant, as a message gives them.
    granted: Vec<String>,
    /// If the key is another spelling of this one.
    right_key: Option<String>,
}

impl Grant {
    /// Another spelling gives the right key its value, so it is granted only together with that key.
    pub fn covers(&self, key: &str, spellings: &Spellings) -> bool {
        let right_key = spellings.right_key_of(key);
        self.keys.matches(key) && right_key.is_none_or(|right_key| self.keys.matches(right_key))
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (origin, line) = &self.position;
        write!(f, "the grant {} at {origin}:{line}", self.name)
    }
}

impl Confined {
    pub fn is_stopped(&self) -> bool {
        !self.mistakes.is_empty()
    }

    /// In any group.
    pub(crate) fn is_granted(&self, key: &str, spellings: &Spellings) -> bool {
        self.grants.iter().any(|grant| grant.covers(key, spellings))
    }

    fn not_delegated(&self, spellings: &Spellings) -> Vec<NotDelegated> {
        let rules = self.documents.iter().flat_map(Document::all_rules);
        let mut beyond: Vec<_> = rules.flat_map(Rule::literal_keys).collect();
        beyond.retain(|(key, _)| !self.is_granted(key, spellings));
        beyond.sort();
        beyond.dedup_by_key(|(key, _)| *key);
        let granted = self.grants.iter().map(|grant| grant.keys.to_string());
        let not_delegated = |(key, line): (&str, usize)| NotDelegated {
            parameter: self.name.clone(),
            key: key.to_owned(),
            line,
            granted: granted.clone().collect(),
            right_key: spellings.right_key_of(key).map(|right| quote(right)),
        };
        beyond.into_iter().map(not_delegated).collect()
    }
}

impl fmt::Display for NotDelegated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let granted = match &self.granted[..] {
            [] => "no grant matches this parameter's name".to_owned(),
            granted => format!("this parameter is granted only {}", granted.join(" and ")),
        };
        let fix = match &self.right_key {
            Some(right_key) => format!("it is a spelling of {right_key}, so both must be granted"),
            None if self.granted.is_empty() => {
                "check that name, or add a grant under `delegate`".to_owned()
            }
            None => "remove the key, or ask for it to be granted under `delegate`".to_owned(),
        };
        write!(
            f,
            "{}:{} names {}, but {granted}; {fix}",
            self.parameter,
            self.line,
            quote(&self.key)
        )
    }
}

impl Policy {
    pub fn stopped(&self) -> impl Iterator<Item = &Confined> {
        self.confined
            .iter()
            .filter(|confined| confined.is_stopped())
    }

    pub fn not_delegated(&self) -> impl Iterator<Item = NotDelegated> {
        let confined = self.confined.iter();
        confined.flat_map(|confined| confined.not_delegated(&self.spellings))
    }

    /// Whether a lookup of any parameter, confined or not, reads the table of this name.
    pub fn uses_table(&self, name: &str) -> bool {
        let mut confined = self.confined.iter();
        self.used_tables.contains(name)
            || confined.any(|confined| confined.used_tables.contains(name))
    }
}
