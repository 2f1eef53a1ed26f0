//! What `billing` prints.

use std::collections::BTreeMap;

use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::report::billing::{Billing, KeyState, State};
use nodetag_core::report::word;

use super::{csv, markdown, print_json, wrapped};
use crate::args::Format;
use crate::terminal::{self, BOLD, GREEN, RED, YELLOW};

const STATE_COLUMNS: usize = 10;

pub fn print(billing: &Billing, format: Format) -> anyhow::Result<()> {
    match format {
        Format::Text => terminal::print(&text(billing)),
        Format::Json => print_json(billing),
        Format::Csv => print_csv(billing),
        Format::Markdown => {
            // A listing takes two spaces off each line.
            let listing = textwrap::indent(&text(billing), "  ");
            let markdown = markdown::with_listing("### nodetag billing\n", &listing);
            terminal::print_exactly(markdown.as_bytes())
        }
    }
}

/// Keys with the same advice stand together, and share it.
fn text(billing: &Billing) -> String {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for KeyState { key, state, detail } in &billing.keys {
        alike.entry((*state, detail)).or_default().push(key);
    }
    let mut text = format!(
        "Account {}: {} of {} known to be active.\n",
        billing.account,
        billing.count(State::Active),
        pluralize(billing.keys.len(), "key")
    );
    for ((state, detail), keys) in alike {
        let style = match state {
            State::Active => GREEN,
            State::Inactive => RED,
            State::Unseen | State::Unknown => YELLOW,
        };
        text += "\n";
        for key in keys {
            let (state, key) = (word(state), escape_control_chars(key));
            text += &format!("{style}{state:STATE_COLUMNS$}{style:#}{BOLD}{key}{BOLD:#}\n");
        }
        text += &wrapped(
            &" ".repeat(STATE_COLUMNS),
            STATE_COLUMNS,
            &escape_control_chars(detail),
        );
    }
    match &billing.fix {
        Some(fix) => format!("{text}\nfix: {fix}\n"),
        None => text,
    }
}

fn print_csv(billing: &Billing) -> anyhow::Result<()> {
    let cells =
        |KeyState { key, state, detail }: &KeyState| vec![key.clone(), word(state), detail.clone()];
    csv::print(&["key", "state", "detail"], billing.keys.iter().map(cells))?;
    if let Some(fix) = &billing.fix {
        terminal::note(&format!("to activate them: {fix}"));
    }
    Ok(())
}
