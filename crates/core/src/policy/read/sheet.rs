//! CSV as a spreadsheet saves it, or a person types it: records of trimmed cells, each with its place in the text.

use std::ops::Range;

use crate::model::ValidationError;
use crate::policy::diagnostic::Located;
use crate::policy::store::ADVANCED_TIER_BYTES;

pub const SEPARATORS: [char; 3] = [',', ';', '\t'];
/// It is put after the text. If it does not come out as a record of its own, a quote has swallowed it.
const END: &str = "\0";

/// The text, split at one separator.
pub struct Sheet {
    pub separator: char,
    /// Without the empty ones.
    pub records: Vec<Record>,
    /// The record in which a quote opens and is never closed.
    pub unclosed: Option<Range<usize>>,
}

pub struct Record {
    pub cells: Vec<String>,
    pub line: usize,
    /// Its first line.
    pub span: Range<usize>,
}

impl Record {
    /// A row may lack its last cells.
    pub fn cell(&self, at: usize) -> &str {
        self.cells.get(at).map_or("", String::as_str)
    }
}

/// One for each separator, as only the header can tell which is meant.
pub fn parse(text: &str) -> Result<[Sheet; 3], Located> {
    if text.len() > ADVANCED_TIER_BYTES {
        let cause = format!(
            "the table has {} bytes, and an SSM parameter holds 8 KB",
            text.len()
        );
        let fix = "delete the columns that no rule reads, put a pattern such as `ml-*` in place of several rows, \
                   or split it into two tables and look in each from a list";
        return Err(ValidationError::new(cause, fix).at(&(0..0)));
    }
    if let Some(at) = text.find('\0') {
        let fix = "save it as \"CSV UTF-8\"";
        return Err(ValidationError::new("the table holds a zero byte", fix).at(&(at..at)));
    }
    Ok(SEPARATORS.map(|separator| split(text, separator)))
}

fn split(text: &str, separator: char) -> Sheet {
    let ended = format!("{text}\n{END}");
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator as u8)
        .has_headers(false)
        .flexible(true)
        .from_reader(ended.as_bytes());
    let mut records = Vec::new();
    let (mut line, mut counted) = (1, 0);
    // Text in memory, with rows of any length, gives no error.
    for record in reader.into_records().flatten() {
        let span = first_line(text, record.position().map_or(0, |at| at.byte() as usize));
        line += line_ends(&text[counted..span.start]);
        counted = span.start;
        let cells: Vec<_> = record.iter().map(|cell| cell.trim().to_owned()).collect();
        if cells.iter().any(|cell| !cell.is_empty()) {
            records.push(Record { cells, line, span });
        }
    }
    let unclosed = records.pop().filter(|last| last.span.start < text.len());
    Sheet {
        separator,
        records,
        unclosed: unclosed.map(|record| record.span),
    }
}

/// The library's position can lie in the line ends before a record.
fn first_line(text: &str, from: usize) -> Range<usize> {
    let is_line_end = ['\r', '\n'];
    let rest = text.get(from..).unwrap_or_default();
    let rest = rest.trim_start_matches(is_line_end);
    let start = text.len() - rest.len();
    start..start + rest.find(is_line_end).unwrap_or(rest.len())
}

fn line_ends(text: &str) -> usize {
    text.matches(['\r', '\n']).count() - text.matches("\r\n").count()
}
