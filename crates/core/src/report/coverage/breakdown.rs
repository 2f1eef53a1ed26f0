//! One key's values on one type of resource, as every form for people shows them: the largest, and the others together.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::share::Share;
use super::summary::Summary;
use super::values::ValueRow;
use crate::model::ResourceType;

pub struct Breakdown<'a> {
    pub key: &'a str,
    pub resource_type: ResourceType,
    /// The largest first, and the others last.
    pub parts: Vec<Part<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartName<'a> {
    Value(&'a str),
    NoValue,
    /// All the values that are not named, and how many they are.
    Others(usize),
}

pub struct Part<'a> {
    pub name: PartName<'a>,
    pub now: Share,
    pub after: Share,
    /// Its size in the earlier report, if that is known.
    pub before: Option<u64>,
    /// Said of a value that `require` does not allow.
    pub remark: Option<&'static str>,
}

impl Part<'_> {
    pub fn change(&self) -> Option<i128> {
        Some(i128::from(self.now.part) - i128::from(self.before?))
    }
}

impl<'a> Breakdown<'a> {
    /// In the keys' order, each with `most_values` named and the rest together.
    pub fn all_of(summary: &'a Summary, most_values: usize) -> Vec<Self> {
        let rows = summary.values.rows();
        let alike = rows
            .chunk_by(|one, next| (one.key, one.resource_type) == (next.key, next.resource_type));
        let mut all: Vec<_> = alike.map(|rows| Self::new(rows, most_values)).collect();
        all.sort_by_key(|breakdown| summary.keys.iter().position(|key| key == breakdown.key));
        all
    }

    fn new(rows: &[ValueRow<'a>], most_values: usize) -> Self {
        let whole = rows.iter().map(|row| row.size).sum();
        let part = |name, rows: &[&ValueRow]| {
            let share = |size_of: fn(&ValueRow) -> u64| Share {
                part: rows.iter().copied().map(size_of).sum(),
                whole,
            };
            let size_before = |row: &&ValueRow| Some(row.before.known()?.size);
            Part {
                name,
                now: share(|row| row.size),
                after: share(|row| row.after_size),
                before: rows.iter().map(size_before).sum(),
                remark: remark_on(rows),
            }
        };

        let named = named_values(rows, most_values);
        let is_named = |row: &&ValueRow| row.value.is_none_or(|value| named.contains(value));
        let (shown, others): (Vec<&ValueRow>, Vec<_>) = rows.iter().partition(is_named);
        let name = |row: &ValueRow<'a>| row.value.map_or(PartName::NoValue, PartName::Value);
        let mut parts: Vec<_> = shown.iter().map(|row| part(name(row), &[*row])).collect();
        if !others.is_empty() {
            parts.push(part(PartName::Others(others.len()), &others));
        }
        Self {
            key: rows[0].key,
            resource_type: rows[0].resource_type,
            parts,
        }
    }

    /// As a heading gives it.
    pub fn unit(&self) -> &'static str {
        match self.resource_type {
            ResourceType::Instance => "vCPUs",
            _ => "GiB",
        }
    }

    pub fn is_compared(&self) -> bool {
        self.parts.iter().any(|part| part.change().is_some())
    }

    /// Whether applying the policy changes any size.
    pub fn will_change(&self) -> bool {
        self.parts.iter().any(|part| part.now != part.after)
    }
}

fn remark_on(rows: &[&ValueRow]) -> Option<&'static str> {
    match rows {
        [row] if row.not_allowed == 0 => None,
        [row] if row.not_allowed == row.resources => Some("not allowed"),
        [_] => Some("partly not allowed"),
        _ => None,
    }
}

/// A value that was large, or will be, counts as large.
fn named_values<'a>(rows: &[ValueRow<'a>], most: usize) -> BTreeSet<&'a str> {
    let greatest_size = |row: &ValueRow| {
        let before = row.before.known().map_or(0, |amount| amount.size);
        row.size.max(row.after_size).max(before)
    };
    let sized = |row: &ValueRow<'a>| Some((greatest_size(row), row.value?));
    let mut values: Vec<_> = rows.iter().filter_map(sized).collect();
    values.sort_by_key(|(size, _)| Reverse(*size));
    values.truncate(how_many_to_name(values.len(), most));
    values.into_iter().map(|(_, value)| value).collect()
}

/// A row for "1 other" would take the room of its name.
pub(super) fn how_many_to_name(all: usize, most: usize) -> usize {
    if all <= most + 1 { all } else { most }
}
