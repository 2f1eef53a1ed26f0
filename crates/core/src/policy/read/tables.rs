//! Finds the table that a lookup names, and reads each only if a rule uses it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::rows::{Body, unclosed_quote};
use super::sheet::{self, Sheet};
use super::warnings;
use crate::model::ValidationError;
use crate::model::text::quote;
use crate::policy::Source;
use crate::policy::diagnostic::Located;
use crate::policy::placeholder::Field;
use crate::policy::table::{Columns, Tables};
use crate::policy::value::Lookup;

/// Different sets of a table and its columns. Each has its own copy of the rows.
const MOST_LOOKUPS: usize = 200;

/// A table that some rule uses.
#[derive(Default)]
pub struct UsedTable {
    /// Empty if the text is not a table at all.
    sheets: Vec<Sheet>,
    pub mistakes: Vec<Located>,
    pub warnings: Vec<Located>,
}

pub struct TableReader<'s> {
    sources: Vec<&'s Source>,
    /// If so, a table that is not among the sources is no mistake.
    may_lack_some: bool,
    tried: BTreeSet<Columns>,
    pub tables: Tables,
    /// By the name of the parameter or file.
    used: BTreeMap<&'s str, UsedTable>,
    pub lacking: BTreeSet<String>,
}

impl UsedTable {
    pub fn new(source: &Source) -> Self {
        let mut table = Self::default();
        match sheet::parse(source.body()) {
            Ok(sheets) => table.sheets = sheets.into(),
            Err(mistake) => table.mistakes.push(mistake),
        }
        table
    }

    /// With no rule to name its header. The separator is then the one that splits most rows.
    pub fn alone(source: &Source) -> Self {
        let mut table = Self::new(source);
        let split_rows = |sheet: &&Sheet| {
            sheet
                .records
                .iter()
                .filter(|record| record.cells.len() > 1)
                .count()
        };
        let Some(likeliest) = table.sheets.iter().rev().max_by_key(split_rows) else {
            return table;
        };
        table.warnings.extend(damaged_cells(likeliest));
        if let Some(span) = &likeliest.unclosed {
            table.mistakes.push(unclosed_quote().at(span));
        } else if likeliest.records.is_empty() {
            let empty = ValidationError::new("the table is empty", "give it a header and rows");
            table.mistakes.push(empty.at(&(0..0)));
        }
        table
    }

    fn read(&mut self, lookup: &Lookup, tables: &mut Tables) -> Result<(), Located> {
        let body = Body::find(&self.sheets, &lookup.columns)?;
        let rows = body.rows()?;
        if rows.is_empty() {
            let doubt = ValidationError::new(
                "no row below this header can match, so no lookup finds anything",
                "check that the whole sheet was saved",
            );
            self.warnings.push(doubt.at(&body.header.span));
        }
        tables.insert(lookup.columns.clone(), rows);
        self.warnings.extend(damaged_cells(body.sheet));
        self.warnings.extend(body.uneven_rows());
        self.warnings.extend(body.unreachable_row());
        for (nth, text) in lookup.texts.iter().enumerate() {
            if text
                .only_placeholder()
                .is_none_or(|only| only.field != Field::Account)
            {
                continue;
            }
            for (cell, record) in body.searched_cells(nth) {
                let doubt = warnings::account_cell(cell);
                self.warnings
                    .extend(doubt.map(|doubt| doubt.at(&record.span)));
            }
        }
        Ok(())
    }
}

fn damaged_cells(sheet: &Sheet) -> impl Iterator<Item = Located> {
    sheet.records.iter().filter_map(|record| {
        let doubt = record.cells.iter().find_map(|cell| warnings::cell(cell))?;
        Some(doubt.at(&record.span))
    })
}

impl<'s> TableReader<'s> {
    pub fn new(sources: &'s [Source], may_lack_some: bool) -> Self {
        let sources = sources.iter().filter(|source| source.has_a_tables_name());
        Self {
            sources: sources.collect(),
            may_lack_some,
            tried: BTreeSet::new(),
            tables: Tables::new(),
            used: BTreeMap::new(),
            lacking: BTreeSet::new(),
        }
    }

    /// Later lookups are checked, and counted, afresh.
    pub fn take_used(&mut self) -> BTreeMap<&'s str, UsedTable> {
        self.tried.clear();
        std::mem::take(&mut self.used)
    }

    /// Fails for a mistake in the policy. One in the table is kept with the table.
    pub fn read(&mut self, lookup: &Lookup) -> Result<(), ValidationError> {
        if !self.tried.insert(lookup.columns.clone()) {
            return Ok(());
        }
        if self.tried.len() > MOST_LOOKUPS {
            let cause = format!("the policy reads more than {MOST_LOOKUPS} sets of columns");
            return Err(ValidationError::new(
                cause,
                "use fewer tables, or fewer columns",
            ));
        }
        let name = &*lookup.columns.table;
        let source = match self.called(name)[..] {
            [source] => source,
            [] if self.may_lack_some => {
                self.lacking.insert(name.to_owned());
                return Ok(());
            }
            [] => return Err(self.missing(name)),
            [one, other, ..] => {
                let cause = format!(
                    "both {} and {} could be this table",
                    quote(&one.name),
                    quote(&other.name)
                );
                return Err(ValidationError::new(cause, "give only one of them"));
            }
        };
        let table = self.used.entry(&source.name);
        let table = table.or_insert_with(|| UsedTable::new(source));
        if !table.sheets.is_empty() {
            let read = table.read(lookup, &mut self.tables);
            table.mistakes.extend(read.err());
        }
        Ok(())
    }

    /// A parameter goes by its name below the path. A file goes by the end of its path, or else by its own name.
    fn called(&self, name: &str) -> Vec<&'s Source> {
        let those = |fits: &dyn Fn(&Path) -> bool| -> Vec<_> {
            let is_called = |source: &&Source| match &source.below_path {
                Some(below) => below == name,
                None => fits(Path::new(&source.name)),
            };
            self.sources.iter().copied().filter(is_called).collect()
        };
        let mut found = those(&|file| file.ends_with(name));
        if found.is_empty() {
            found = those(&|file| file.file_name() == Path::new(name).file_name());
        }
        found
    }

    fn missing(&self, name: &str) -> ValidationError {
        let others: Vec<_> = self
            .sources
            .iter()
            .map(|other| quote(&other.name))
            .collect();
        let only = match &others[..] {
            [] => String::new(),
            others => format!(", only {}", others.join(", ")),
        };
        let cause = format!("there is no table {}{only}", quote(name));
        let fix = "with `--policy`, give the table as another `--policy`; otherwise store it first, with `nodetag policy push`";
        ValidationError::new(cause, fix)
    }
}
