//! Coverage as tables for a comment.

use nodetag_core::model::text::pluralize;
use nodetag_core::report::coverage::breakdown::{Breakdown, PartName};
use nodetag_core::report::coverage::gaps::Gap;
use nodetag_core::report::coverage::overview::Bars;

use super::sheet::{Sheet, title_of};
use super::words::{part_name, remark_on};
use crate::output::markdown::{code, within_a_comment};

const ROWS_SHOWN: usize = 50;

pub fn markdown(sheet: &Sheet) -> String {
    let mut text = format!("### Tag coverage\n\n{}\n", code(&sheet.subject()));
    for caveat in sheet.caveats.iter().chain(&sheet.mismatches) {
        text += &format!("\n> {}\n", code(caveat));
    }
    if let Some(emptiness) = sheet.emptiness() {
        return within_a_comment(&format!("{text}\n{emptiness}\n"));
    }
    let sentences = [Some(sheet.sizes()), sheet.since(), Some(sheet.weighing())];
    text += &format!(
        "\n{}\n",
        Vec::from_iter(sentences.into_iter().flatten()).join(" ")
    );

    let by_key = &sheet.overview.by_key;
    text += &shares(sheet, "By key", &by_key[..by_key.len().min(ROWS_SHOWN)]);
    text += &rest(by_key.len());
    for breakdown in &sheet.breakdowns {
        text += &values(sheet, breakdown);
    }
    for (title, table) in sheet.by_owner(ROWS_SHOWN) {
        text += &shares(sheet, title, &table);
    }
    within_a_comment(&(text + &gaps(&sheet.overview.gaps)))
}

fn shares(sheet: &Sheet, title: &str, table: &[Bars]) -> String {
    let headings = ["Instances", "Volumes"].map(|of| sheet.headings_of(of));
    let mut text = header(title, &headings.concat());
    for bars in table {
        let name = if bars.is_of_others {
            bars.name.clone()
        } else {
            code(&bars.name)
        };
        let figures = [&bars.instances, &bars.volumes].map(|bar| sheet.cells_of_bar(bar));
        text += &row(&name, &figures.concat());
    }
    text
}

fn values(sheet: &Sheet, breakdown: &Breakdown) -> String {
    let title = title_of(&code(breakdown.key), breakdown);
    let mut text = header(
        &title,
        &[vec!["Share".into()], sheet.headings_of(breakdown.unit())].concat(),
    );
    for part in &breakdown.parts {
        let name = match part.name {
            PartName::Value(_) => code(&part_name(&part.name)) + &remark_on(part),
            _ => part_name(&part.name),
        };
        let figures = [vec![part.now.to_string()], sheet.cells_of_part(part)];
        text += &row(&name, &figures.concat());
    }
    text
}

fn header(title: &str, headings: &[String]) -> String {
    let alignments = "--:|".repeat(headings.len());
    format!("\n{}|---|{alignments}\n", row(title, headings))
}

fn row(name: &str, figures: &[String]) -> String {
    let figures = figures.join(" | ").replace('<', "&lt;");
    format!("| {name} | {figures} |\n")
}

fn gaps(gaps: &[Gap]) -> String {
    if gaps.is_empty() {
        return String::new();
    }
    let mut text = "\n| Largest gaps | Keys | Kind | Groups | Size | What closes it |\n|---|---|---|---|---|---|\n".to_owned();
    for gap in gaps.iter().take(ROWS_SHOWN) {
        let [keys, groups] = [&gap.keys.join(", "), &gap.extent.groups].map(|name| code(name));
        let sizes = gap.extent.sizes.describe("instance").join(", ");
        let cells = [
            gap.cause,
            &keys,
            gap.kind.name(),
            &groups,
            &sizes,
            &gap.remedy,
        ];
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text + &rest(gaps.len())
}

fn rest(all: usize) -> String {
    match all.saturating_sub(ROWS_SHOWN) {
        0 => String::new(),
        more => format!("\nCut to fit a comment: {} more.\n", pluralize(more, "row")),
    }
}
