//! Equal changes as one line: `~ CostCenter = 1001 -> 9999  3 instances [somebody else's]`.

use std::collections::BTreeMap;

use anstyle::Style;
use nodetag_core::execute::write::edit::EditStatus;
use nodetag_core::model::text::escape_control_chars;
use nodetag_core::report::change::{Action, ChangeRecord};
use textwrap::core::display_width;

use crate::output::{WIDTH, wrapped};
use crate::terminal::{GREEN, RED, YELLOW};

/// A change without its resource.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PlanLine<'a> {
    key: &'a str,
    action: Action,
    failed: bool,
    pub takes_from_others: bool,
    is_release: bool,
    renamed_from: Option<&'a str>,
    old: Option<&'a str>,
    new: Option<&'a str>,
}

impl<'a> PlanLine<'a> {
    pub fn of(change: &'a ChangeRecord) -> Self {
        Self {
            key: &change.key,
            action: change.action,
            old: change.old.as_deref(),
            new: change.new.as_deref(),
            failed: change.status == EditStatus::Failed,
            takes_from_others: change.takes_from_others(),
            is_release: change.is_release(),
            renamed_from: change.renamed_from.as_deref(),
        }
    }

    fn without_values(self) -> Self {
        Self {
            old: None,
            new: None,
            ..self
        }
    }

    fn described(&self) -> String {
        let values = match (self.old, self.new) {
            (Some(old), Some(new)) if old != new => format!("{} -> {}", value(old), value(new)),
            (old, new) => value(new.or(old).unwrap_or_default()),
        };
        format!("{} = {values}", escape_control_chars(self.key))
    }

    /// `resources` says how many of each type it is on.
    fn marked(&self, mut resources: String) -> String {
        if self.takes_from_others {
            resources += &format!(" {YELLOW}[somebody else's]{YELLOW:#}");
        }
        if let Some(old_key) = self.renamed_from {
            resources += &format!(" [was {}]", escape_control_chars(old_key));
        }
        if self.is_release {
            resources += " [no longer nodetag's]";
        }
        if self.failed {
            format!("{RED}FAILED{RED:#} on {resources}")
        } else {
            resources
        }
    }
}

/// Lines that differ only in their values, each with what it stands for.
pub type Alike<'a, T> = Vec<(PlanLine<'a>, Vec<T>)>;

/// In the order of their keys.
pub fn gather<'a, T>(items: impl IntoIterator<Item = (&'a ChangeRecord, T)>) -> Vec<Alike<'a, T>> {
    let mut lines = BTreeMap::<_, BTreeMap<_, Vec<T>>>::new();
    for (change, item) in items {
        let line = PlanLine::of(change);
        let alike = lines.entry(line.without_values()).or_default();
        alike.entry(line).or_default().push(item);
    }
    lines.into_values().map(Vec::from_iter).collect()
}

/// A key whose value differs on each instance shows at most `most_per_key` lines, the last of them a count.
pub fn text<T: Copy>(
    lines: &[Alike<T>],
    most_per_key: usize,
    resources: impl Fn(&[T]) -> String,
) -> String {
    let mut rows = Vec::new();
    for alike in lines {
        let fits = alike.len() <= most_per_key;
        let (shown, rest) = alike.split_at(if fits { alike.len() } else { most_per_key - 1 });
        for (line, items) in shown {
            rows.push((line.action, line.described(), line.marked(resources(items))));
        }
        if let Some((line, _)) = rest.first() {
            let items: Vec<_> = rest.iter().flat_map(|(_, items)| items).copied().collect();
            let what = format!(
                "{}: {} other values",
                escape_control_chars(line.key),
                rest.len()
            );
            rows.push((line.action, what, line.marked(resources(&items))));
        }
    }
    in_columns(&rows)
}

fn in_columns(rows: &[(Action, String, String)]) -> String {
    let widths = rows.iter().map(|(_, what, _)| display_width(what));
    let column = widths
        .filter(|width| *width <= WIDTH / 2)
        .max()
        .unwrap_or(0);
    let mut text = String::new();
    for (action, what, resources) in rows {
        let (sign, style) = sign(*action);
        let lead = format!("  {style}{sign}{style:#} ");
        let gap = " ".repeat(column.saturating_sub(display_width(what)) + 2);
        let whole = format!("{lead}{what}{gap}{resources}\n");
        text += &if display_width(&whole) <= WIDTH {
            whole
        } else {
            wrapped(&lead, 6, what) + &wrapped("      ", 6, resources)
        };
    }
    text
}

/// What follows "ASG".
pub fn propagation(change: &ChangeRecord) -> &'static str {
    let only_the_flag = change.old == change.new && change.old_propagate != change.propagate;
    match (change.propagate == Some(true), only_the_flag) {
        (true, true) => " (starts propagating)",
        (false, true) => " (stops propagating)",
        (true, false) => " (propagates)",
        (false, false) => "",
    }
}

pub fn sign(action: Action) -> (char, Style) {
    match action {
        Action::Add => ('+', GREEN),
        Action::Update => ('~', YELLOW),
        Action::Remove => ('-', RED),
        Action::Adopt => ('=', GREEN),
    }
}

/// In quotes where its ends would not show.
pub fn value(text: &str) -> String {
    if text.is_empty() || text.trim() != text {
        format!("\"{}\"", escape_control_chars(text))
    } else {
        escape_control_chars(text).into_owned()
    }
}
