//! From the text of parameters or files to checked rules.
//!
//! `yaml` makes a tree that keeps text and positions, and most other files read the policy's types from it. `links`
//! then checks each parameter against the others, and has its `tables` read: as a `sheet`, and then as `rows`.
//! `parameters` does all that for a whole policy.

pub(super) mod autoscaler;
pub(super) mod delegate;
pub(super) mod document;
mod links;
pub(super) mod parameters;
mod rows;
mod scalars;
pub(super) mod scope;
mod sheet;
pub(super) mod spellings;
mod syntax;
mod tables;
mod tags;
pub(super) mod value;
mod warnings;
mod yaml;

use self::document::Standing;
use self::links::Links;
use self::tables::UsedTable;
use super::diagnostic::{Diagnostic, InvalidPolicy, Located};
use super::{Document, Source};

/// Mistakes, and warnings, for each parameter or file.
const MOST_SHOWN: usize = 20;

/// What is wrong so far. Reading goes on past a mistake, so that one run shows them all.
#[derive(Default)]
pub(super) struct Notes {
    mistakes: Vec<Located>,
    warnings: Vec<Located>,
    links: Links,
}

impl Notes {
    fn refuse(&mut self, mistake: Located) {
        self.mistakes.push(mistake);
    }

    fn warn(&mut self, doubt: Located) {
        self.warnings.push(doubt);
    }

    fn keep<T>(&mut self, result: Result<T, Located>) -> Option<T> {
        result.map_err(|mistake| self.refuse(mistake)).ok()
    }
}

/// In the text's order. An alias repeats its anchor's mistakes.
fn diagnostics(source: &Source, mut found: Vec<Located>) -> impl Iterator<Item = Diagnostic> {
    found.sort_by_key(|located| located.span.start);
    found.dedup_by_key(|located| located.span.start);
    let shown = found.into_iter().take(MOST_SHOWN);
    shown.map(|located| Diagnostic::new(&source.name, source.body(), located))
}

fn read_documents(
    source: &Source,
    standing: Standing,
    budget: &mut yaml::Budget,
) -> (Vec<Document>, Notes) {
    let mut notes = Notes::default();
    let origin = source.name.as_str().into();
    let trees = notes.keep(yaml::parse(source.body(), budget));
    let mut documents = Vec::new();
    for tree in trees.unwrap_or_default() {
        let document = document::read(&tree, &origin, standing, &mut notes);
        documents.extend(notes.keep(document));
    }
    (documents, notes)
}

impl Source {
    /// One with a table's name that holds a valid policy is a policy: such names are older than tables.
    pub fn is_table(&self) -> bool {
        let is_a_policy = || {
            let (_, notes) =
                read_documents(self, Standing::BelowThePath, &mut yaml::Budget::default());
            notes.mistakes.is_empty()
        };
        self.has_a_tables_name() && !is_a_policy()
    }

    fn has_delegate(&self) -> bool {
        let trees = yaml::parse(self.body(), &mut yaml::Budget::default()).unwrap_or_default();
        let has_it = trees
            .iter()
            .any(|tree| document::field_of(tree, "delegate").is_some());
        has_it && !self.is_table()
    }

    /// Checks a table as far as that needs no rule, and gives the warnings.
    pub fn check_table(&self) -> Result<Vec<Diagnostic>, InvalidPolicy> {
        let table = UsedTable::alone(self);
        if table.mistakes.is_empty() {
            Ok(diagnostics(self, table.warnings).collect())
        } else {
            Err(InvalidPolicy(diagnostics(self, table.mistakes).collect()))
        }
    }
}
