//! The message of a `missing-value` finding: why a value under `tags` or `defaults` is absent, and the fix.

use std::fmt;

use itertools::Itertools;

use crate::model::text::quote;
use crate::policy::placeholder::Placeholder;
use crate::policy::table::Columns;

/// The cause for one item of a list, or for the only item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MissingValue {
    Placeholder {
        placeholder: Placeholder,
        case_variant: Option<String>,
    },
    InTable {
        columns: Columns,
        /// The searched texts.
        texts: Vec<String>,
        /// The line of the matching row, if there is one.
        empty_line: Option<usize>,
    },
    /// A list skips this item.
    Empty(String),
}

impl fmt::Display for MissingValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placeholder { placeholder, .. } => {
                write!(f, "`{{{placeholder}}}` has no value here")
            }
            Self::Empty(item) => write!(f, "{} is empty", quote(item)),
            Self::InTable {
                columns,
                texts,
                empty_line,
            } => {
                let pairs = columns.searched.iter().zip(texts);
                let mut terms =
                    pairs.map(|(name, text)| format!("{} is {}", quote(name), quote(text)));
                let query = terms.join(" and ");
                let (table, column) = (quote(&columns.table), quote(&columns.result));
                match empty_line {
                    None => write!(f, "{table} has no row where {query}"),
                    Some(line) => {
                        write!(f, "{table} has no {column} in line {line}, where {query}")
                    }
                }
            }
        }
    }
}

impl MissingValue {
    pub(super) fn table(&self) -> Option<&Columns> {
        match self {
            Self::InTable { columns, .. } => Some(columns),
            _ => None,
        }
    }
}

pub(super) fn format_message(items: &[MissingValue]) -> String {
    let placeholders = items.iter().map(|item| match item {
        MissingValue::Placeholder { placeholder, .. } => Some(format!("`{{{placeholder}}}`")),
        _ => None,
    });
    let help = format_help(items);
    match placeholders.collect::<Option<Vec<_>>>().as_deref() {
        Some([earlier @ .., last]) if !earlier.is_empty() => {
            let earlier = earlier.join(", ");
            format!("neither {earlier} nor {last} has a value here; {help}")
        }
        _ => format!("{}; {help}", items.iter().join(", and ")),
    }
}

fn format_help(items: &[MissingValue]) -> String {
    let case_variant = items.iter().find_map(|item| match item {
        MissingValue::Placeholder { case_variant, .. } => case_variant.as_deref(),
        _ => None,
    });
    match (case_variant.map(quote), items) {
        (Some(key), _) => format!("there is {key}, but capitals count, so spell both the same way"),
        (_, [MissingValue::Placeholder { placeholder, .. }]) => {
            format!("supply one, or a fallback: `{{{placeholder}|none}}`")
        }
        (_, [MissingValue::InTable { .. }]) => "add it to the table".to_owned(),
        _ => "supply one, or end the list with plain text".to_owned(),
    }
}
