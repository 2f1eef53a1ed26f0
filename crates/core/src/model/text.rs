//! Formats values and untrusted text for messages.

use std::borrow::Cow;

use chrono::{DateTime, SecondsFormat, SubsecRound, Utc};
use itertools::Itertools;

/// Escapes control characters, and characters that hide or reorder adjacent text.
pub fn escape_control_chars(text: &str) -> Cow<'_, str> {
    let needs_escape = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    if !text.contains(needs_escape) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if needs_escape(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Returns `text` in backticks, escaped, and truncated to 100 characters.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end_index, _)) => format!("`{}…`", escape_control_chars(&text[..end_index])),
        None => format!("`{}`", escape_control_chars(text)),
    }
}

/// Whether the AWS error `message` contains `key` in single or double quotes.
pub(crate) fn contains_quoted(message: &str, key: &str) -> bool {
    ['\'', '"']
        .iter()
        .any(|delimiter| message.contains(&format!("{delimiter}{key}{delimiter}")))
}

/// Formats `timestamp` as `--since` and `--before` accept it. Milliseconds are omitted if zero.
pub fn format_timestamp(timestamp: DateTime<Utc>) -> String {
    timestamp
        .trunc_subsecs(3)
        .to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// `1 change`, `2 changes`.
pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins the first `max_items` items, and counts the remainder: `a, b, and 3 others`.
pub fn join_truncated(items: impl IntoIterator<Item = String>, max_items: usize) -> String {
    let mut items = Vec::from_iter(items);
    if items.len() > max_items {
        let omitted_count = items.split_off(max_items).len();
        items.push(format!("and {}", pluralize(omitted_count, "other")));
    }
    items.join(", ")
}

/// `12,000`.
pub fn format_thousands(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    groups.map(String::from_utf8_lossy).join(",")
}

/// `1 volume`, `12,000 volumes`.
pub fn pluralize_with_separators(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        format_thousands(count),
        if count == 1 { "" } else { "s" }
    )
}

/// Returns the choice within a typo's edit distance of `name`. A common prefix alone is not a match.
pub(crate) fn find_closest_match<'a>(name: &str, choices: &[&'a str]) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(64).collect();
    let edit_distance = |choice: &str| strsim::damerau_levenshtein(&name, choice);
    let choice = choices
        .iter()
        .copied()
        .min_by_key(|choice| edit_distance(choice))?;
    let max_distance = if choice.len() > 5 { 2 } else { 1 };
    (edit_distance(choice) <= max_distance).then_some(choice)
}

/// Returns the help text for an unknown `name`: the closest match if there is one, else all `choices`.
pub(crate) fn format_suggestion(name: &str, choices: &[&str]) -> String {
    match find_closest_match(name, choices) {
        Some(choice) => format!("write `{choice}`"),
        None => format!("use one of: {}", choices.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_bidi_characters_are_escaped() {
        assert_eq!(
            escape_control_chars("\x1b[31m\n\u{202e}ok"),
            r"\u{1b}[31m\n\u{202e}ok"
        );
        assert_eq!(escape_control_chars("Müller 部門"), "Müller 部門");
    }
}
