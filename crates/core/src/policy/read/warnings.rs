//! What is valid, and cannot mean what was meant. A policy that was accepted once stays accepted, so these only warn.

use crate::model::hint::is_hint;
use crate::model::text::{escape_control_chars, quote};
use crate::model::{GroupKind, ValidationError, is_region};
use crate::policy::pattern::has_wildcard;
use crate::policy::placeholder::Placeholder;

const ACCOUNT_DIGITS: usize = 12;
const FILTERS: [&str; 4] = ["lower", "upper", "lowercase", "uppercase"];

/// Like `1.11122E+11`, with either decimal mark.
fn is_scientific(cell: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let upper = cell.to_ascii_uppercase();
    let (number, power) = upper.split_once("E+").unwrap_or_default();
    number.split(['.', ',']).all(is_digits) && is_digits(power)
}

/// Like `#N/A`, `#REF!` or `####`, in any language.
fn is_an_error(cell: &str) -> bool {
    let Some(name) = cell.strip_prefix('#') else {
        return false;
    };
    name.ends_with(['!', '?', '#']) || ["N/A", "NV", "N/B", "N/D"].contains(&name)
}

/// For any cell of a table.
pub fn cell(cell: &str) -> Option<ValidationError> {
    let (damage, fix) = if is_scientific(cell) {
        (
            "a long number that a spreadsheet has damaged",
            "format the column as text, and enter the number again",
        )
    } else if is_an_error(cell) || (cell.starts_with('=') && cell.len() > 1) {
        (
            "a spreadsheet's formula, or its error",
            "put the value itself there",
        )
    } else if cell
        .strip_prefix('\'')
        .is_some_and(|rest| rest.parse::<u128>().is_ok())
    {
        (
            "a number with a spreadsheet's mark for text",
            "remove the apostrophe",
        )
    } else if cell
        .split(['\r', '\n', '\t'])
        .any(|part| escape_control_chars(part) != part)
    {
        ("text with a character that does not show", "type it again")
    } else {
        return None;
    };
    let cause = format!("{} looks like {damage}", quote(cell));
    Some(ValidationError::new(cause, fix))
}

/// For a cell that `{account}` is looked up in. Words such as `Total` are left in peace.
pub fn account_cell(cell: &str) -> Option<ValidationError> {
    let is_a_number = !cell.is_empty() && cell.chars().all(|c| "0123456789-, ".contains(c));
    let mut doubt = account(cell).filter(|_| is_a_number)?;
    doubt.help = "give its 12 digits alone; a spreadsheet drops zeros at the start unless the column is text".into();
    Some(doubt)
}

/// For a value that a key is compared with, once it is respelt.
pub fn check_value_spelling(value: &str, right: &str) -> Option<ValidationError> {
    (value != right).then(|| {
        let cause = format!(
            "`spellings` turns {} into {}, so this does not find it",
            quote(value),
            quote(right)
        );
        ValidationError::new(cause, format!("write {}", quote(right)))
    })
}

pub fn pattern(pattern: &str) -> Option<ValidationError> {
    (pattern.starts_with('^') || pattern.ends_with('$')).then(|| {
        let cause = format!(
            "{} is not a regular expression: `^` and `$` match only themselves",
            quote(pattern)
        );
        ValidationError::new(
            cause,
            "a pattern covers the whole text, and `*` is any text, as in \"prod*\"",
        )
    })
}

pub fn protected_hint(pattern: &str) -> Option<ValidationError> {
    is_hint(pattern).then(|| {
        let cause = "`protect` never covers a hint, as an old one would mislead Cluster Autoscaler";
        ValidationError::new(cause, "remove it")
    })
}

pub fn idle_scope(field: &str) -> ValidationError {
    let cause = format!(
        "this `{field}` has no effect: it limits no rule, and neither `protect` nor `delegate`"
    );
    ValidationError::new(
        cause,
        "remove it; a grant's `match` is indented beside its `keys`",
    )
}

/// For a key under `protect` that the policy names only in other capitals.
pub fn protected_in_other_capitals(key: &str, named: &str) -> ValidationError {
    let cause = format!(
        "capitals count, so {} does not protect {}",
        quote(key),
        quote(named)
    );
    ValidationError::new(cause, "spell both the same way")
}

pub fn account(pattern: &str) -> Option<ValidationError> {
    let fixed = pattern.chars().filter(|c| *c != '*').count();
    let has_its_length =
        fixed == ACCOUNT_DIGITS || (fixed < ACCOUNT_DIGITS && pattern.contains('*'));
    let has_only_digits = pattern
        .chars()
        .all(|c| c.is_ascii_digit() || "*?".contains(c));
    (!has_its_length || !has_only_digits).then(|| {
        ValidationError::new(
            format!("no account has the id {}", quote(pattern)),
            "give its 12 digits, not its name",
        )
    })
}

pub fn region(pattern: &str) -> Option<ValidationError> {
    let could_be = if has_wildcard(pattern) {
        pattern
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-*?".contains(c))
    } else {
        is_region(pattern)
    };
    (!could_be).then(|| {
        ValidationError::new(
            format!("no region has the name {}", quote(pattern)),
            "write it like `us-west-2`",
        )
    })
}

/// For a field of a `match` or an `except` that is only ever tried on these kinds.
pub fn field_of_other_kinds(field: &str, kinds: &[GroupKind]) -> Option<ValidationError> {
    use GroupKind::{AutoMode, Karpenter, Managed, SelfManaged, SpotFleet, Storage};
    let having: &[GroupKind] = match field {
        "nodegroup" => &[Managed, SelfManaged, SpotFleet, Karpenter, AutoMode],
        "asg" => &[Managed, SelfManaged],
        "namespace" => &[Storage],
        "labels" => &[Managed],
        "tags" => &[Managed, SelfManaged, SpotFleet],
        _ => return None,
    };
    if kinds.is_empty() || kinds.iter().any(|kind| having.contains(kind)) {
        return None;
    }
    let names = |kinds: &[GroupKind]| {
        Vec::from_iter(kinds.iter().map(|kind| quote(kind.name()))).join(" or ")
    };
    let cause = format!(
        "the rule is for the kind {}, which has no `{field}`",
        names(kinds)
    );
    let fix = format!(
        "remove the field, or add the kind {} under `match.kind`",
        names(having)
    );
    Some(ValidationError::new(cause, fix))
}

pub fn fallback(placeholder: &Placeholder) -> Option<ValidationError> {
    let fallback = placeholder.fallback.as_deref()?;
    let (mistaken_for, fix) = if FILTERS.contains(&fallback.trim()) {
        (
            "a filter",
            "remove it; placeholders cannot change a value's case",
        )
    } else if Placeholder::parse(fallback.trim()).is_ok() {
        (
            "a placeholder",
            "for a second choice write a list, as in [\"{label:a}\", \"{label:b}\"]",
        )
    } else {
        return None;
    };
    let cause = format!(
        "what follows `|` is a fallback, not {mistaken_for}: a missing value becomes {}",
        quote(fallback)
    );
    Some(ValidationError::new(cause, fix))
}
