//! Makes one policy of several parameters or files. A mistake fails it all, unless it is in a confined parameter.

use std::collections::BTreeSet;

use super::document::Standing;
use super::links::Linker;
use super::tables::TableReader;
use super::yaml::Budget;
use super::{diagnostics, read_documents};
use crate::policy::delegation::Confined;
use crate::policy::diagnostic::{Diagnostic, InvalidPolicy};
use crate::policy::{Document, Policy, Rule, Source};

impl Policy {
    /// Sources apply in the order given, but confined ones last.
    pub fn parse(sources: &[Source]) -> Result<Self, InvalidPolicy> {
        Reader::new(sources, false).read()
    }

    /// For a check: a table that is not among the sources is only listed, in `lacking_tables`.
    pub fn parse_offline(sources: &[Source]) -> Result<Self, InvalidPolicy> {
        Reader::new(sources, true).read()
    }
}

/// The policies in folders, if `delegate` confines them. That shows even where the policy has other mistakes.
pub fn confined_among(sources: &[Source]) -> Vec<&Source> {
    let (mut in_folders, others): (Vec<_>, Vec<_>) =
        sources.iter().partition(|source| source.is_in_a_folder());
    in_folders.retain(|source| !source.is_table());
    if in_folders.is_empty() || !others.into_iter().any(Source::has_delegate) {
        return Vec::new();
    }
    in_folders
}

struct Reader<'s> {
    sources: &'s [Source],
    linker: Linker<'s>,
    policy: Policy,
}

impl<'s> Reader<'s> {
    fn new(sources: &'s [Source], may_lack_tables: bool) -> Self {
        Self {
            sources,
            linker: Linker::new(TableReader::new(sources, may_lack_tables)),
            policy: Policy::default(),
        }
    }

    fn read(mut self) -> Result<Policy, InvalidPolicy> {
        let confined = confined_among(self.sources);
        let is_unconfined = |source: &&Source| confined.is_empty() || !source.is_in_a_folder();
        let policies = self.sources.iter().filter(|source| !source.is_table());
        self.read_unconfined(policies.filter(is_unconfined))?;
        for source in confined {
            let confined = self.read_confined(source);
            self.policy.confined.push(confined);
        }
        Ok(Policy {
            spellings: self.linker.spellings,
            reads: self.linker.reads,
            tables: self.linker.tables.tables,
            lacking_tables: self.linker.tables.lacking,
            ..self.policy
        })
    }

    fn read_unconfined(
        &mut self,
        sources: impl Iterator<Item = &'s Source>,
    ) -> Result<(), InvalidPolicy> {
        let mut budget = Budget::default();
        let mut read = Vec::new();
        for source in sources {
            let standing = if source.is_in_a_folder() {
                Standing::InAFolder
            } else {
                Standing::BelowThePath
            };
            let (documents, mut notes) = read_documents(source, standing, &mut budget);
            self.policy.documents.extend(documents);
            notes.mistakes.extend(self.linker.add(&notes.links));
            read.push((source, notes));
            if budget.is_spent() {
                break;
            }
        }
        self.policy.exists = !read.is_empty();

        let rules = self.policy.documents.iter().flat_map(Document::all_rules);
        let literal_keys = rules
            .flat_map(Rule::literal_keys)
            .map(|(key, _)| key)
            .collect();
        let mut mistakes = Vec::new();
        for (source, mut notes) in read {
            notes.warnings.extend(self.linker.warnings(&notes.links));
            notes
                .warnings
                .extend(notes.links.misspelt_protections(&literal_keys));
            mistakes.extend(diagnostics(source, notes.mistakes));
            self.policy
                .warnings
                .extend(diagnostics(source, notes.warnings));
        }
        self.policy.used_tables = self.finish_tables(&mut mistakes);
        if mistakes.is_empty() {
            Ok(())
        } else {
            Err(InvalidPolicy(mistakes))
        }
    }

    /// It is checked against the unconfined parameters alone, and has each limit to itself.
    fn read_confined(&mut self, source: &Source) -> Confined {
        let name = source.below_path.as_deref().unwrap_or_default();
        let grants = self
            .policy
            .grants()
            .filter(|grant| grant.name.matches(name));
        let mut confined = Confined {
            name: source.name.as_str().into(),
            mistakes: Vec::new(),
            grants: grants.cloned().collect(),
            documents: Vec::new(),
            reads: Vec::new(),
            used_tables: BTreeSet::new(),
        };
        let (documents, mut notes) =
            read_documents(source, Standing::Confined, &mut Budget::default());
        let reads = notes
            .links
            .keep_reads_by(|key| confined.is_granted(key, &self.linker.spellings));
        notes.mistakes.extend(self.linker.try_alone(&notes.links));
        notes.warnings.extend(self.linker.warnings(&notes.links));

        self.policy
            .warnings
            .extend(diagnostics(source, notes.warnings));
        confined
            .mistakes
            .extend(diagnostics(source, notes.mistakes));
        confined.used_tables = self.finish_tables(&mut confined.mistakes);
        if !confined.is_stopped() {
            confined.documents = documents;
            confined.reads = reads;
        }
        confined
    }

    /// Gives the tables that have been used since the last call, and adds their mistakes to these.
    fn finish_tables(&mut self, mistakes: &mut Vec<Diagnostic>) -> BTreeSet<String> {
        let mut used = self.linker.tables.take_used();
        let mut names = BTreeSet::new();
        for source in self.sources {
            let Some(table) = used.remove(source.name.as_str()) else {
                continue;
            };
            names.insert(source.name.clone());
            mistakes.extend(diagnostics(source, table.mistakes));
            let known = &self.policy.warnings;
            let new =
                diagnostics(source, table.warnings).filter(|warning| !known.contains(warning));
            self.policy.warnings.extend(new.collect::<Vec<_>>());
        }
        names
    }
}
