//! Coverage as bars in 100 columns.

use anstyle::Style;
use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::report::coverage::breakdown::{Breakdown, PartName};
use nodetag_core::report::coverage::gaps::Gap;
use nodetag_core::report::coverage::overview::{Bar, Bars};
use nodetag_core::report::coverage::share::Share;
use unicode_width::UnicodeWidthStr;

use super::sheet::{Sheet, title_of};
use super::words::{part_name, remark_on};
use crate::output::wrapped;
use crate::terminal::{BOLD, DIM, GREEN, YELLOW};

const NAME_COLUMNS: usize = 28;
const BAR_COLUMNS: usize = 20;
/// A bar and its figures.
const SHARE_COLUMNS: usize = 33;
const BARS_NAMED: usize = 20;
const GAPS_SHOWN: usize = 8;

pub fn text(sheet: &Sheet) -> String {
    let mut text = wrapped("", 2, &escape_control_chars(&sheet.subject()));
    for caveat in &sheet.caveats {
        text += &wrapped(
            "",
            2,
            &format!("{YELLOW}{}{YELLOW:#}", escape_control_chars(caveat)),
        );
    }
    if let Some(emptiness) = sheet.emptiness() {
        return format!("{text}\n{emptiness}\n");
    }
    for sentence in [sheet.sizes()].into_iter().chain(sheet.since()) {
        text += &wrapped("", 2, &sentence);
    }
    text += &shares(sheet, "By key", &sheet.overview.by_key);
    for breakdown in &sheet.breakdowns {
        text += &values(sheet, breakdown);
    }
    for (title, table) in sheet.by_owner(BARS_NAMED) {
        text += &shares(sheet, title, &table);
    }
    text += &format!(
        "\n{GREEN}█{GREEN:#} tagged now   {YELLOW}▒{YELLOW:#} after the policy is applied   {DIM}·{DIM:#} still untagged\n"
    );
    text += &wrapped("", 0, &sheet.weighing());
    text + &gaps(&sheet.overview.gaps)
}

fn shares(sheet: &Sheet, title: &str, table: &[Bars]) -> String {
    let headings = share_cells(&sheet.headings());
    let bar_columns = SHARE_COLUMNS - headings.len();
    let [instances, volumes] =
        ["Instances", "Volumes"].map(|of| format!("{of:bar_columns$}{headings}"));
    let mut text = heading(title, &format!("{instances}  {volumes}"));
    let share = |bar: &Bar| {
        let drawn = match bar.figures.size {
            0 => " ".repeat(bar_columns),
            _ => filled(bar.now(), bar.after(), bar_columns, "·"),
        };
        drawn + &share_cells(&sheet.cells_of_bar(bar))
    };
    for bars in table {
        let figures = format!("{}  {}", share(&bars.instances), share(&bars.volumes));
        text += &line(
            "  ",
            &escape_control_chars(&bars.name),
            Style::new(),
            &figures,
        );
    }
    text
}

fn share_cells(cells: &[String]) -> String {
    let widths: &[usize] = if cells.len() == 2 {
        &[6, 7]
    } else {
        &[6, 8, 7]
    };
    let aligned = |(cell, width): (&String, &usize)| format!("{cell:>width$}");
    cells.iter().zip(widths).map(aligned).collect()
}

fn values(sheet: &Sheet, breakdown: &Breakdown) -> String {
    let aligned =
        |cells: Vec<String>| String::from_iter(cells.iter().map(|cell| format!("{cell:>13}")));
    let headings = sheet.headings_of(breakdown.unit());
    let title = title_of(&escape_control_chars(breakdown.key), breakdown);
    let mut text = heading(
        &title,
        &format!("{:BAR_COLUMNS$} share{}", "", aligned(headings)),
    );
    for part in &breakdown.parts {
        let drawn = match part.name {
            PartName::NoValue => {
                let dots = "·".repeat(part.now.length(BAR_COLUMNS as u64) as usize);
                format!("{DIM}{dots:BAR_COLUMNS$}{DIM:#}")
            }
            _ => filled(part.now, part.after, BAR_COLUMNS, " "),
        };
        let name = match part.name {
            PartName::Value(_) => part_name(&part.name) + &remark_on(part),
            _ => format!("({})", part_name(&part.name)),
        };
        let figures = format!(
            "{drawn}{:>6}{}",
            part.now,
            aligned(sheet.cells_of_part(part))
        );
        text += &line("  ", &name, Style::new(), &figures);
    }
    text
}

/// A bar: what is there now, what applying the policy adds, and the rest.
fn filled(now: Share, after: Share, columns: usize, rest_mark: &str) -> String {
    let [now, after] = [now, after].map(|share| share.length(columns as u64) as usize);
    let added = after.saturating_sub(now);
    let marks = [("█", now), ("▒", added), (rest_mark, columns - now - added)];
    let [now, added, rest] = marks.map(|(mark, length)| mark.repeat(length));
    format!("{GREEN}{now}{GREEN:#}{YELLOW}{added}{YELLOW:#}{DIM}{rest}{DIM:#}")
}

fn heading(title: &str, columns: &str) -> String {
    format!("\n{}", line("", title, BOLD, columns))
}

/// A name that is too long for its column gets lines of its own.
fn line(indent: &str, name: &str, style: Style, figures: &str) -> String {
    let lead = match NAME_COLUMNS.checked_sub(indent.len() + name.width()) {
        Some(padding) => format!("{indent}{name}{}", " ".repeat(padding)),
        None => wrapped(indent, 4, name) + &" ".repeat(NAME_COLUMNS),
    };
    format!("{style}{lead}  {figures}{style:#}\n")
}

fn gaps(gaps: &[Gap]) -> String {
    if gaps.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{BOLD}Largest gaps{BOLD:#}\n");
    text.extend(gaps.iter().take(GAPS_SHOWN).map(gap));
    if gaps.len() > GAPS_SHOWN {
        let more = pluralize(gaps.len() - GAPS_SHOWN, "smaller gap");
        text += &format!("  and {more}, which --output markdown or csv has\n");
    }
    text
}

fn gap(gap: &Gap) -> String {
    let lead = format!("  {YELLOW}{:<14}{YELLOW:#}", gap.cause);
    let sizes = gap.extent.sizes.describe("instance").join(", ");
    let lack = format!("{}: {sizes}", gap.keys.join(", "));
    let place = format!("{}: {}", gap.kind.name(), gap.extent.groups);
    let below = |text: &str| wrapped(&" ".repeat(16), 16, text);
    wrapped(&lead, 16, &escape_control_chars(&lack))
        + &below(&escape_control_chars(place.trim_end()))
        + &below(&gap.remedy)
}
