//! The reason why an input is rejected, and how to correct it.

use super::text::{find_closest_match, format_suggestion, quote};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}; {help}")]
pub struct ValidationError {
    pub message: String,
    pub help: String,
}

impl ValidationError {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: help.into(),
        }
    }

    /// Builds the error for a `name` that is not in `choices`. `expected` describes them, such as "a placeholder".
    pub(crate) fn unknown_name(name: &str, expected: &str, choices: &[&str]) -> Self {
        let is_typo = find_closest_match(name, choices).is_some();
        let message = if !is_typo && name.trim_end_matches('s').ends_with("_tag") {
            format!(
                "{} is not supported: only the tags of clusters and node groups are read",
                quote(name)
            )
        } else {
            format!("{} is not {expected}", quote(name))
        };
        Self::new(message, format_suggestion(name, choices))
    }
}
