//! Rows in columns, for a terminal or as Markdown. Cells are other people's text.

use nodetag_core::model::text::escape_control_chars;
use unicode_width::UnicodeWidthStr;

use super::markdown::code;
use crate::terminal::BOLD;

pub struct Grid {
    headings: Vec<String>,
    /// One may lack its last cells.
    rows: Vec<Vec<String>>,
}

impl Grid {
    pub fn new(headings: &[&str]) -> Self {
        Self {
            headings: headings
                .iter()
                .map(|heading| (*heading).to_owned())
                .collect(),
            rows: Vec::new(),
        }
    }

    pub fn push(&mut self, row: Vec<String>) {
        self.rows.push(
            row.iter()
                .map(|cell| escape_control_chars(cell).into_owned())
                .collect(),
        );
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Nothing if there are no rows.
    pub fn text(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let width = |at: usize| {
            let cells = [&self.headings]
                .into_iter()
                .chain(&self.rows)
                .filter_map(|row| row.get(at));
            cells.map(|cell| cell.width()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.headings.len()).map(width).collect();
        let line = |row: &Vec<String>| {
            let padded = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width())));
            padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        let rows: String = self.rows.iter().map(|row| line(row) + "\n").collect();
        format!("{BOLD}{}{BOLD:#}\n{rows}", line(&self.headings))
    }

    pub fn markdown(&self) -> String {
        let line = |row: &Vec<String>| {
            format!(
                "| {} |\n",
                row.iter()
                    .map(|cell| code(cell))
                    .collect::<Vec<_>>()
                    .join(" | ")
            )
        };
        let rows: String = self.rows.iter().map(line).collect();
        format!(
            "| {} |\n{}|\n{rows}",
            self.headings.join(" | "),
            "|---".repeat(self.headings.len())
        )
    }
}
