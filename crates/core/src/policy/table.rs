//! A table, as far as one lookup reads it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pattern::Patterns;

/// What a lookup reads, as the policy names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Columns {
    pub table: Arc<str>,
    /// Those under `where`.
    pub searched: Vec<String>,
    pub result: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub line: usize,
    /// One for each searched column, folded.
    pub patterns: Vec<Patterns>,
    /// Trimmed. It may be empty.
    pub result: String,
}

/// The rows for each lookup of a policy.
pub(crate) type Tables = BTreeMap<Columns, Vec<Row>>;

impl Row {
    /// The texts are folded.
    pub fn fits(&self, texts: &[String]) -> bool {
        let mut cells = self.patterns.iter().zip(texts);
        cells.all(|(pattern, text)| pattern.matches(text))
    }
}
