//! The YAML parser's errors, in the words of somebody who is writing a policy.

use granit_parser::{ErrorKind, ScanError};

use crate::model::ValidationError;
use crate::model::text::quote;
use crate::policy::diagnostic::Located;
use crate::policy::placeholder::unexpanded;

pub fn too_deep(most: usize) -> ValidationError {
    ValidationError::new(
        format!("the policy is nested more than {most} levels deep"),
        "flatten it: no policy needs more than 7",
    )
}

/// Catches what pasting and saving leave behind, which YAML would misread or blame on something else.
pub fn check_characters(text: &str) -> Result<(), Located> {
    if let Some(at) = text.find('\0') {
        return Err(
            ValidationError::new("the text holds a zero byte", "save it as UTF-8").at(&(at..at)),
        );
    }
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if line.starts_with("```") {
            return Err(ValidationError::new(
                "this line is Markdown's, not the policy's",
                "remove it",
            )
            .at(&(start..start + 3)));
        }
        if let Some(at) = line.find('\u{a0}').filter(|at| needs_a_space(&line[..*at])) {
            let cause = "YAML does not read a no-break space as a space; it may have been pasted from a web page";
            return Err(ValidationError::new(cause, "use ordinary spaces")
                .at(&(start + at..start + at + 2)));
        }
        start += line.len();
    }
    Ok(())
}

/// Whether this start of a line is indentation, a list's dash, or a key and its colon.
fn needs_a_space(before: &str) -> bool {
    let before = before.trim_start_matches([' ', '-']);
    before.is_empty()
        || before
            .strip_suffix(':')
            .is_some_and(|key| !key.contains([':', '#', '"', '\'']))
}

pub fn explain(error: &ScanError, text: &str) -> Located {
    let at = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(text.len()));
    let start = text[..at].rfind('\n').map_or(0, |at| at + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let mistake = match error.kind() {
        ErrorKind::MissingAnchorOrAliasName | ErrorKind::UnknownAnchor
            if text[at..].starts_with('*') =>
        {
            ValidationError::new(
                "YAML reads an unquoted `*` as an alias, and no anchor has that name",
                "put the pattern in quotes: \"*\"",
            )
        }
        ErrorKind::InvalidTagTerminator
        | ErrorKind::InvalidTagEscape
        | ErrorKind::UndeclaredTagHandle
        | ErrorKind::MissingTagUri => ValidationError::new(
            "YAML reads an unquoted `!` as a type, not as text",
            "put the pattern in quotes: \"!Key\"",
        ),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => {
            ValidationError::new("YAML does not allow a tab here", "indent with spaces")
        }
        ErrorKind::UnknownQuotedScalarEscape => ValidationError::new(
            "in double quotes a backslash starts an escape",
            r"use single quotes, as in '\{text}'",
        ),
        ErrorKind::UnclosedQuotedScalar => {
            ValidationError::new("this quote is never closed", "close it")
        }
        ErrorKind::UnclosedFlowCollection { open } => {
            ValidationError::new(format!("this `{open}` is never closed"), "close it")
        }
        ErrorKind::RecursionLimitExceeded => too_deep(super::yaml::MAX_DEPTH),
        _ if line.contains("${") => {
            unexpanded("write the placeholder in quotes and without `$`: \"{cluster}\"")
        }
        _ if has_unquoted_placeholder(line) => unquoted_placeholder(),
        _ => ValidationError::new(
            format!(
                "this is not valid YAML or JSON: {}",
                quote(&error.info()).trim_matches('`')
            ),
            "check the indentation and commas, and put text that holds `: `, `#` or brackets in quotes",
        ),
    };
    mistake.at(&(at..text.ceil_char_boundary(at + 1)))
}

pub fn unquoted_placeholder() -> ValidationError {
    ValidationError::new(
        "YAML reads an unquoted `{…}` as a map",
        "put the whole value in quotes: \"{cluster}\"",
    )
}

/// Whether braces outside quotes hold one word, where a map would hold `key: value`.
fn has_unquoted_placeholder(line: &str) -> bool {
    let unquoted = line.split(['"', '\'']).step_by(2);
    let mut in_braces = unquoted
        .flat_map(|text| text.split('{').skip(1))
        .filter_map(|after| after.split_once('}'));
    in_braces.any(|(inside, _)| !inside.is_empty() && !inside.contains(' '))
}
