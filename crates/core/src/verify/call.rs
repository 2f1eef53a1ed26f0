//! What the two state machines ask for. Each call is about the probe's node group, key and path.

use std::time::Duration;

use super::causes::LoggedError;
use crate::model::{EksDetails, Inventory, Tags};
use crate::policy::Source;
use crate::undo::history::History;
use crate::undo::log::Window;

#[derive(Debug)]
pub enum Call {
    Wait(Duration),
    /// Read the group, for `Answer::Group`.
    Look,
    ReadNodegroup,
    ReadParameters,
    /// Read the function's log as `undo` does, but only the lines that have the probe's `rule_name`.
    ReadChanges(Window),
    /// Read the lines that `causes::ERROR_FILTER` selects, and keep each `logged_error`.
    ReadErrors(Window),
    /// Only if the parameter is still at the source's version.
    Store(Source),
    DeleteParameter,
    /// With `SECOND_VALUE`.
    TagNodegroup {
        arn: String,
    },
    UntagNodegroup {
        arn: String,
    },
    DeleteAsgTag {
        asg: String,
        value: String,
    },
    /// Run a `Removal`. The answer is the group as it was before.
    RemoveTags,
}

impl Call {
    /// Such a call is not dropped at Ctrl-C: it could land after the cleanup.
    pub fn writes(&self) -> bool {
        match self {
            Self::Wait(_)
            | Self::Look
            | Self::ReadNodegroup
            | Self::ReadParameters
            | Self::ReadChanges(_)
            | Self::ReadErrors(_) => false,
            Self::Store(_)
            | Self::DeleteParameter
            | Self::TagNodegroup { .. }
            | Self::UntagNodegroup { .. }
            | Self::DeleteAsgTag { .. }
            | Self::RemoveTags => true,
        }
    }
}

#[derive(Debug)]
pub enum Answer {
    Done,
    /// With the parameter's new version.
    Stored(i64),
    /// None if there is no such group.
    Group(Option<Box<Inventory>>),
    Nodegroup(Option<(Tags, EksDetails)>),
    Parameters(Vec<Source>),
    Changes(History),
    Errors(Vec<LoggedError>),
}
