//! What a parameter says that must be checked against the others: spellings, keys that read keys, and lookups.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::spellings::Listed;
use super::tables::TableReader;
use super::warnings;
use super::yaml::{Node, Pair};
use crate::model::ValidationError;
use crate::model::tag::normalize_case;
use crate::model::text::quote;
use crate::policy::circles::KeyReads;
use crate::policy::diagnostic::Located;
use crate::policy::pattern::has_wildcard;
use crate::policy::spellings::Spellings;
use crate::policy::value::Lookup;

/// Of one parameter or file, each with where it stands.
#[derive(Default)]
pub struct Links {
    pub spellings: Vec<Listed>,
    pub lookups: Vec<(Lookup, Range<usize>)>,
    reads: Vec<([String; 2], Range<usize>)>,
    /// Each key with a value that `match`, `except` or `require` compares it with.
    compared: Vec<([String; 2], Range<usize>)>,
    /// The patterns under `protect`.
    protected: Vec<(String, Range<usize>)>,
}

/// Of the parameters that have been read. A clash is blamed on the later one.
pub struct Linker<'s> {
    pub spellings: Spellings,
    pub tables: TableReader<'s>,
    pub reads: KeyReads,
}

impl Links {
    pub fn add_read(&mut self, key: &str, read: &str, span: &Range<usize>) {
        self.reads.push(([key.into(), read.into()], span.clone()));
    }

    /// Forgets what other keys read. Gives the rest.
    pub fn keep_reads_by(&mut self, is_kept: impl Fn(&str) -> bool) -> Vec<[String; 2]> {
        self.reads.retain(|([key, _], _)| is_kept(key));
        self.reads.iter().map(|(pair, _)| pair.clone()).collect()
    }

    pub fn add_protected(&mut self, node: &Node) {
        for (key, item) in node.words("protect").unwrap_or_default() {
            self.protected.push((key.to_owned(), item.span.clone()));
        }
    }

    /// Of protected keys that miss those which the whole policy spells out.
    pub fn misspelt_protections(&self, literal_keys: &BTreeSet<&str>) -> Vec<Located> {
        let mut warnings = Vec::new();
        let listed: BTreeSet<_> = self.protected.iter().map(|(key, _)| &**key).collect();
        let unlisted: BTreeMap<_, _> = literal_keys
            .difference(&listed)
            .map(|key| (normalize_case(key), key))
            .collect();
        for (key, span) in self
            .protected
            .iter()
            .filter(|(key, _)| !literal_keys.contains(&**key))
        {
            let doubt = unlisted
                .get(&normalize_case(key))
                .map(|named| warnings::protected_in_other_capitals(key, named));
            warnings.extend(doubt.map(|doubt| doubt.at(span)));
        }
        warnings
    }

    pub fn add_compared(&mut self, pair: &Pair) {
        for (pattern, item) in pair.value.words(&pair.key).unwrap_or_default() {
            let value = pattern.strip_prefix('!').unwrap_or(pattern);
            if !has_wildcard(value) {
                self.compared
                    .push(([pair.key.to_string(), value.into()], item.span.clone()));
            }
        }
    }
}

impl<'s> Linker<'s> {
    pub fn new(tables: TableReader<'s>) -> Self {
        Self {
            spellings: Spellings::default(),
            tables,
            reads: KeyReads::default(),
        }
    }

    /// Gives the mistakes.
    pub fn add(&mut self, links: &Links) -> Vec<Located> {
        let mut mistakes = Vec::new();
        for listed in &links.spellings {
            mistakes.extend(listed.add_to(&mut self.spellings).err());
        }
        for (lookup, span) in &links.lookups {
            let read = self.tables.read(lookup);
            mistakes.extend(read.err().map(|mistake| mistake.at(span)));
        }
        mistakes.extend(self.add_reads(&links.reads));
        mistakes
    }

    /// The same for a confined parameter, whose reads do not count against any other.
    pub fn try_alone(&mut self, links: &Links) -> Vec<Located> {
        let without_it = self.reads.clone();
        let mistakes = self.add(links);
        self.reads = without_it;
        mistakes
    }

    /// Of values that are sought in a wrong spelling. Every parameter must have been added.
    pub fn warnings(&self, links: &Links) -> Vec<Located> {
        let mut warnings = Vec::new();
        for ([key, value], span) in &links.compared {
            let doubt =
                warnings::check_value_spelling(value, self.spellings.right_value(key, value));
            warnings.extend(doubt.map(|doubt| doubt.at(span)));
        }
        for (lookup, span) in &links.lookups {
            warnings.extend(self.check_cell_spelling(lookup).map(|doubt| doubt.at(span)));
        }
        warnings
    }

    fn check_cell_spelling(&self, lookup: &Lookup) -> Option<ValidationError> {
        let rows = self.tables.tables.get(&lookup.columns)?;
        let texts = lookup.texts.iter().enumerate();
        let mut reads = texts.filter_map(|(nth, text)| Some((nth, &text.only_placeholder()?.key)));
        reads.find_map(|(nth, key)| {
            let mut rows = rows.iter().filter(|_| self.spellings.is_right_key(key));
            rows.find_map(|row| {
                let cell = row.patterns[nth].literal_keys().next()?;
                let right = self.spellings.right_value(key, cell);
                let mut doubt = warnings::check_value_spelling(cell, right)
                    .filter(|_| normalize_case(right) != cell)?;
                doubt.help += &format!(" in line {} of {}", row.line, quote(&lookup.columns.table));
                Some(doubt)
            })
        })
    }

    fn add_reads(&mut self, reads: &[([String; 2], Range<usize>)]) -> Option<Located> {
        let (_, first) = reads.first()?;
        for ([key, read], _) in reads {
            self.reads.add(key, read);
        }
        let chain = self.reads.check().err()?;
        // Otherwise the same circle would be blamed on each later parameter.
        self.reads = KeyReads::default();
        let is_in_chain = |pair: &[String]| chain.keys.windows(2).any(|step| step == pair);
        let closing = reads.iter().rfind(|(pair, _)| is_in_chain(pair));
        Some(chain.mistake.at(closing.map_or(first, |(_, span)| span)))
    }
}
