//! Rows for a spreadsheet.

use std::io::{self, IsTerminal};

use nodetag_core::model::GroupKind;
use nodetag_core::model::text::escape_control_chars;
use nodetag_core::report::change::ChangeRecord;
use nodetag_core::report::{Report, word};

use crate::terminal;

const COLUMNS: [&str; 15] = [
    "cluster",
    "nodegroup",
    "type",
    "resource",
    "key",
    "action",
    "old",
    "new",
    "source",
    "status",
    "propagate",
    "kind",
    "namespace",
    "old_owner",
    "old_propagate",
];

/// A spreadsheet would run such a cell as a formula.
fn as_text(cell: &str) -> String {
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{cell}", if is_formula { "'" } else { "" })
}

pub fn print(columns: &[&str], rows: impl Iterator<Item = Vec<String>>) -> anyhow::Result<()> {
    terminal::stream(|out| {
        write(out, columns, rows).map_err(|error| match error.kind() {
            // A closed pipe must stay recognisable.
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
            _ => error.into(),
        })
    })
}

/// The columns `account` and `region`, which a table has only for many places.
pub struct PlaceColumns {
    pub is_many: bool,
}

impl PlaceColumns {
    pub fn names(&self) -> &'static [&'static str] {
        if self.is_many {
            &["account", "region"]
        } else {
            &[]
        }
    }

    pub fn cells(&self, account: &str, region: &str) -> Vec<String> {
        if self.is_many {
            vec![account.to_owned(), region.to_owned()]
        } else {
            Vec::new()
        }
    }
}

fn write(
    out: &mut dyn io::Write,
    columns: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> csv::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let on_terminal = io::stdout().is_terminal();
    let safe = |cell: &String| {
        if on_terminal {
            as_text(&escape_control_chars(cell))
        } else {
            as_text(cell)
        }
    };
    writer.write_record(columns)?;
    for cells in rows {
        writer.write_record(cells.iter().map(safe))?;
    }
    Ok(writer.flush()?)
}

fn cells(change: &ChangeRecord) -> [String; COLUMNS.len()] {
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    let flag = |flag: Option<bool>| flag.map(|flag| flag.to_string()).unwrap_or_default();
    [
        text(&change.group.cluster),
        text(&change.group.nodegroup),
        word(change.resource_type),
        change.resource.clone(),
        change.key.clone(),
        word(change.action),
        text(&change.old),
        text(&change.new),
        change.source.clone(),
        word(change.status),
        flag(change.propagate),
        change.group.kind.map_or("", GroupKind::name).to_owned(),
        text(&change.group.namespace),
        word(change.old_owner),
        flag(change.old_propagate),
    ]
}

pub fn print_changes(reports: &[Report], with_places: bool) -> anyhow::Result<()> {
    let place = &PlaceColumns {
        is_many: with_places,
    };
    let rows = reports.iter().flat_map(|report| {
        let row = move |change| {
            [
                cells(change).into(),
                place.cells(&report.account, &report.region),
            ]
            .concat()
        };
        report.changes.iter().map(row)
    });
    print(&[&COLUMNS, place.names()].concat(), rows)
}

#[cfg(test)]
mod tests {
    #[test]
    fn formulas_stay_text() {
        let cells = ["=1+1", "+1", "-1", "@a", "\ta", "\ra", " =1", "a=1", ""];
        assert_eq!(
            cells.map(super::as_text),
            [
                "'=1+1", "'+1", "'-1", "'@a", "'\ta", "'\ra", "' =1", "a=1", ""
            ]
        );
    }
}
