//! How a policy is kept in SSM Parameter Store.

use chrono::{DateTime, Utc};

use super::diagnostic::Diagnostic;
use super::text::is_same_text;
use super::{Source, is_table_name};
use crate::model::text::format_timestamp;
use crate::model::{PolicyPath, ValidationError};

/// Above this a parameter needs the advanced tier, which costs money and cannot be undone.
pub const STANDARD_TIER_BYTES: usize = 4096;
pub(crate) const ADVANCED_TIER_BYTES: usize = 8192;
/// A rollback to before the first version stores this, and so keeps the parameter's history.
const NO_RULES: &str = "# No rules. This was rolled back to before its first version.\n";

/// One of a parameter's versions. SSM keeps the last 100.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub number: i64,
    pub text: String,
    pub stored_at: DateTime<Utc>,
    pub stored_by: String,
    pub is_secure: bool,
    pub kms_key: Option<String>,
}

/// `versions` are the parameter's, oldest first.
pub fn version<'v>(
    name: &str,
    versions: &'v [Version],
    number: i64,
) -> Result<&'v Version, ValidationError> {
    versions
        .iter()
        .find(|version| version.number == number)
        .ok_or_else(|| {
            ValidationError::new(
                format!("{name} has no version {number}"),
                "`nodetag policy history` lists those that SSM keeps",
            )
        })
}

/// How far a rollback goes back.
#[derive(Clone, Copy, Debug)]
pub enum BackTo {
    Previous,
    Version(i64),
    Before(DateTime<Utc>),
}

#[derive(Clone, Copy, Debug)]
pub struct Rollback<'v> {
    /// None if the parameter did not exist yet.
    pub restored: Option<&'v Version>,
    /// The version that followed it. None if it is still the present one.
    pub first_undone: Option<&'v Version>,
}

impl<'v> Rollback<'v> {
    pub fn new(
        name: &str,
        versions: &'v [Version],
        back_to: BackTo,
    ) -> Result<Self, ValidationError> {
        let present = versions.last().map_or(0, |version| version.number);
        let restored = match back_to {
            BackTo::Previous if versions.len() < 2 => {
                let fix = "push a fixed policy, or delete the parameter; `nodetag undo --since` then takes its \
                    changes back";
                return Err(ValidationError::new(
                    format!("{name} has no earlier version"),
                    fix,
                ));
            }
            BackTo::Version(number) if number == present => {
                let cause = format!("version {present} is the present one");
                return Err(ValidationError::new(cause, "give an earlier one"));
            }
            BackTo::Previous => Some(version(name, versions, present - 1)?),
            BackTo::Version(number) => Some(version(name, versions, number)?),
            BackTo::Before(time) => in_force_before(name, versions, time)?,
        };
        let is_table = |present: &Version| Source::file(name, &present.text).is_table();
        if restored.is_none() && versions.last().is_some_and(is_table) {
            let cause = format!("the table {name} did not exist then");
            let fix = "roll back the policy that uses it; a table that no rule uses does no harm";
            return Err(ValidationError::new(cause, fix));
        }
        let number = restored.map_or(0, |restored| restored.number);
        Ok(Self {
            restored,
            first_undone: versions.iter().find(|version| version.number > number),
        })
    }

    /// What is to be stored.
    pub fn text(&self) -> &'v str {
        self.restored.map_or(NO_RULES, |restored| &restored.text)
    }
}

fn in_force_before<'v>(
    name: &str,
    versions: &'v [Version],
    time: DateTime<Utc>,
) -> Result<Option<&'v Version>, ValidationError> {
    let in_force = versions.iter().rfind(|version| version.stored_at < time);
    match (in_force, versions.first()) {
        (None, Some(oldest)) if oldest.number > 1 => {
            let cause = format!(
                "SSM keeps no version of {name} from before {}",
                format_timestamp(oldest.stored_at)
            );
            Err(ValidationError::new(
                cause,
                "give a later time, or push the old text from a file",
            ))
        }
        _ => Ok(in_force),
    }
}

/// The rollback to before that time, if it is worth advising. It is not if it would restore a text that has been
/// replaced by an older one: then somebody has rolled back already, and the advice would bring their mistake back.
pub fn rollback_to_advise<'v>(
    name: &str,
    versions: &'v [Version],
    time: DateTime<Utc>,
) -> Option<Rollback<'v>> {
    let (present, earlier) = versions.split_last()?;
    let rollback = Rollback::new(name, versions, BackTo::Before(time)).ok()?;
    let is_present = |text: &str| is_same_text(text, &present.text);
    let up_to_then = rollback
        .restored
        .map_or(i64::MAX, |restored| restored.number);
    let mut candidates = earlier
        .iter()
        .filter(|version| version.number <= up_to_then);
    let is_rolled_back = candidates.any(|version| is_present(&version.text));
    (!is_present(rollback.text()) && !is_rolled_back).then_some(rollback)
}

/// Into the order in which they apply: `policy` first, then the others by name.
pub fn sort(path: &PolicyPath, parameters: &mut [Source]) {
    parameters.sort_by_cached_key(|source| (!path.is_main(&source.name), source.name.clone()));
}

/// Refuses what SSM would.
pub fn check(source: &Source) -> Result<(), Box<Diagnostic>> {
    let text = source.text.as_str();
    let located = if text.is_empty() {
        let fix = if is_table_name(&source.name) {
            "a table needs at least its header, so save it again"
        } else {
            "for a policy with no rules, write a comment"
        };
        ValidationError::new("SSM cannot store an empty parameter", fix).at(&(0..0))
    } else if text.len() > ADVANCED_TIER_BYTES {
        let cause = format!(
            "the file has {} bytes, and an SSM parameter holds {ADVANCED_TIER_BYTES}",
            text.len()
        );
        let fix = "split it, and store each part with `nodetag policy push FILE --name NAME`";
        ValidationError::new(cause, fix).at(&(ADVANCED_TIER_BYTES..ADVANCED_TIER_BYTES + 1))
    } else if let Some(at) = text.find("{{").filter(|at| text[*at..].contains("}}")) {
        ValidationError::new(
            "SSM refuses `{{…}}`, even in a comment",
            "put a space between the braces",
        )
        .at(&(at..at + 2))
    } else {
        return Ok(());
    };
    Err(Box::new(Diagnostic::new(&source.name, text, located)))
}
