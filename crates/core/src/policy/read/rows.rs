//! The rows that one lookup reads from a table, and what is wrong with them.

use std::collections::{BTreeSet, HashMap};

use super::sheet::{Record, SEPARATORS, Sheet};
use super::yaml::Result;
use crate::model::ValidationError;
use crate::model::tag::normalize_case;
use crate::model::text::quote;
use crate::policy::diagnostic::Located;
use crate::policy::pattern::Patterns;
use crate::policy::table::{Columns, Row};

const COLUMNS_SHOWN: usize = 12;

/// A table from its header on.
pub struct Body<'s> {
    pub sheet: &'s Sheet,
    pub header: &'s Record,
    records: &'s [Record],
    /// The positions of the searched columns.
    searched: Vec<usize>,
    result: usize,
}

fn position(header: &Record, column: &str) -> Option<usize> {
    let name = normalize_case(column);
    header
        .cells
        .iter()
        .position(|cell| normalize_case(cell) == name)
}

fn names(columns: &Columns) -> impl Iterator<Item = &String> {
    columns.searched.iter().chain([&columns.result])
}

impl<'s> Body<'s> {
    /// The header is the first record that has the columns, under any separator.
    pub fn find(sheets: &'s [Sheet], columns: &Columns) -> Result<Self> {
        let in_sheet = |sheet: &'s Sheet| {
            sheet.records.iter().enumerate().find_map(|(at, header)| {
                let searched = columns.searched.iter().map(|name| position(header, name));
                Some(Self {
                    sheet,
                    header,
                    records: &sheet.records[at + 1..],
                    searched: searched.collect::<Option<_>>()?,
                    result: position(header, &columns.result)?,
                })
            })
        };
        let bodies = sheets.iter().filter_map(in_sheet);
        let first = bodies.min_by_key(|body| body.header.line);
        first.ok_or_else(|| missing_columns(sheets, columns))
    }

    /// Without those that fit nothing, and those that repeat an earlier one.
    pub fn rows(&self) -> Result<Vec<Row>> {
        if let Some(span) = &self.sheet.unclosed {
            return Err(unclosed_quote().at(span));
        }
        self.check_header()?;
        let mut rows = Vec::new();
        let mut earlier = HashMap::<Vec<String>, &Record>::new();
        for record in self.records {
            let cells = self
                .searched
                .iter()
                .map(|at| normalize_case(record.cell(*at)));
            let cells: Vec<_> = cells.collect();
            if cells.iter().any(String::is_empty) {
                continue;
            }
            self.check_cells(record)?;
            let row = Row {
                line: record.line,
                patterns: cells.iter().map(|cell| Patterns::new([&**cell])).collect(),
                result: record.cell(self.result).to_owned(),
            };
            match earlier.insert(cells, record) {
                Some(other) if other.cell(self.result) == row.result => {}
                Some(other) => return Err(self.two_answers(other, record)),
                None => rows.push(row),
            }
        }
        Ok(rows)
    }

    /// The rows whose cells may have slipped into other columns.
    pub fn uneven_rows(&self) -> impl Iterator<Item = Located> {
        self.records.iter().filter_map(|record| {
            let separator = quote(&self.sheet.separator.to_string());
            let mut beyond = record.cells.iter().skip(self.header.cells.len());
            let is_one_cell = record.cells.len() == 1 && self.header.cells.len() > 1;
            let doubt = if beyond.any(|cell| !cell.is_empty()) {
                let fix = format!("if a cell holds {separator}, put it in double quotes");
                ValidationError::new("this row has more cells than the header", fix)
            } else if is_one_cell && record.cell(0).contains(SEPARATORS) {
                let fix = format!("separate its cells with {separator}, as the header does");
                ValidationError::new("this row is read as one cell", fix)
            } else {
                return None;
            };
            Some(doubt.at(&record.span))
        })
    }

    /// The first row that no lookup can reach, because one above it fits everything.
    pub fn unreachable_row(&self) -> Option<Located> {
        let has_only = |record: &Record, fits: fn(&str) -> bool| {
            self.searched.iter().all(|at| fits(record.cell(*at)))
        };
        let mut rest = self
            .records
            .iter()
            .skip_while(|record| !has_only(record, |cell| cell == "*"));
        let cause = format!(
            "line {} matches everything, so this row is never reached",
            rest.next()?.line
        );
        let hidden = rest.find(|record| has_only(record, |cell| !cell.is_empty()))?;
        Some(ValidationError::new(cause, "move the row with `*` to the end").at(&hidden.span))
    }

    /// The cells of the nth searched column, each with its record.
    pub fn searched_cells(&self, nth: usize) -> impl Iterator<Item = (&str, &Record)> {
        let at = self.searched[nth];
        let records = self.records.iter();
        records.map(move |record| (record.cell(at), record))
    }

    fn used(&self) -> impl Iterator<Item = usize> {
        self.searched.iter().copied().chain([self.result])
    }

    fn check_header(&self) -> Result<()> {
        for at in self.used() {
            let name = self.header.cell(at);
            let mut later = self.header.cells[at + 1..].iter();
            if later.any(|cell| normalize_case(cell) == normalize_case(name)) {
                let cause = format!("two columns are called {}", quote(name));
                return Err(ValidationError::new(cause, "rename one").at(&self.header.span));
            }
        }
        Ok(())
    }

    fn check_cells(&self, record: &Record) -> Result<()> {
        for cell in self.used().map(|at| record.cell(at)) {
            let mistake = if cell.contains(['\r', '\n']) {
                ValidationError::new(
                    format!("the cell {} runs over several lines", quote(cell)),
                    "close its quote, or remove the line break",
                )
            } else if cell.starts_with(['"', '“', '„']) {
                ValidationError::new(
                    format!("the cell {} would keep its quotes", quote(cell)),
                    "use straight quotes, with no space before the first",
                )
            } else {
                continue;
            };
            return Err(mistake.at(&record.span));
        }
        Ok(())
    }

    fn two_answers(&self, first: &Record, second: &Record) -> Located {
        let cells: Vec<_> = self
            .searched
            .iter()
            .map(|at| quote(second.cell(*at)))
            .collect();
        let [one, other] = [first, second].map(|record| match record.cell(self.result) {
            "" => format!("nothing in line {}", record.line),
            result => format!("{} in line {}", quote(result), record.line),
        });
        let cause = format!(
            "{} has two answers under {}: {one}, and {other}",
            cells.join(" with "),
            quote(self.header.cell(self.result))
        );
        ValidationError::new(cause, "delete or correct one of the rows").at(&second.span)
    }
}

pub fn unclosed_quote() -> ValidationError {
    ValidationError::new(
        "a quote in this row is never closed, so the rest of the table is read as one cell",
        "close it, or remove it",
    )
}

/// It points at the record that is most like the header.
fn missing_columns(sheets: &[Sheet], columns: &Columns) -> Located {
    let has = |record: &Record, name: &str| position(record, name).is_some();
    let likeness = |record: &&Record| {
        let found = names(columns).filter(|name| has(record, name)).count();
        let filled = record.cells.iter().filter(|cell| !cell.is_empty()).count();
        (found, filled, std::cmp::Reverse(record.line))
    };
    let records = sheets.iter().flat_map(|sheet| &sheet.records);
    let nearest = records.max_by_key(likeness);
    let has_none = !nearest.is_some_and(|record| names(columns).any(|name| has(record, name)));
    if let Some(span) = sheets[0].unclosed.as_ref().filter(|_| has_none) {
        return unclosed_quote().at(span);
    }
    let Some(nearest) = nearest else {
        return ValidationError::new("the table is empty", "give it a header and rows").at(&(0..0));
    };
    let missing = names(columns).filter(|name| !has(nearest, name));
    let missing = Vec::from_iter(BTreeSet::from_iter(missing.map(|name| quote(name))));
    let cause = format!(
        "the policy reads the column {}, which the table does not have",
        missing.join(" and the column ")
    );
    let there = nearest.cells.iter().filter(|cell| !cell.is_empty());
    let there: Vec<_> = there.take(COLUMNS_SHOWN).map(|cell| quote(cell)).collect();
    let fix = format!(
        "spell it the same way in both, and separate cells with commas, semicolons or tabs; this row has {}",
        there.join(", ")
    );
    ValidationError::new(cause, fix).at(&nearest.span)
}
