//! How one link is.

use super::facts::Seen;
use crate::model::ShellCommand;

/// A link that could be judged. It has a fix if it is broken.
pub(crate) struct Health {
    pub detail: String,
    pub fix: Option<ShellCommand>,
}

pub(super) fn good(detail: String) -> Seen<Health> {
    Ok(Health { detail, fix: None })
}

pub(super) fn broken(cause: impl Into<String>, fix: ShellCommand) -> Seen<Health> {
    Ok(Health {
        detail: cause.into(),
        fix: Some(fix),
    })
}
