//! The message of a `held` finding.

use std::fmt;

use crate::model::text::quote;
use crate::model::{Group, ShellCommand, TagValue};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldFinding {
    value: TagValue,
    pub(super) change: HeldChange,
    /// The value is held on the resource above, and written here.
    pub(in crate::plan) is_inherited: bool,
    apply: ShellCommand,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::plan) enum HeldChange {
    To(TagValue),
    Delete,
    StopPropagating,
}

impl HeldChange {
    pub fn to(value: Option<&TagValue>) -> Self {
        value.cloned().map_or(Self::Delete, Self::To)
    }
}

impl HeldFinding {
    pub(in crate::plan) fn new(value: &TagValue, change: HeldChange, group: &Group) -> Self {
        let apply = ShellCommand::new("nodetag apply")
            .option("--cluster", group.cluster())
            .option("--nodegroup", group.nodegroup())
            .option("--namespace", group.namespace());
        Self {
            value: value.clone(),
            change,
            is_inherited: false,
            apply,
        }
    }
}

impl fmt::Display for HeldFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = quote(&self.value);
        let change = match &self.change {
            HeldChange::To(new) => format!("change {value} to {}", quote(new)),
            HeldChange::Delete => format!("delete {value}"),
            HeldChange::StopPropagating => format!("stop {value} from propagating"),
        };
        let suffix = if self.is_inherited {
            format!(" on a resource above this one, and writes {value} here too")
        } else {
            String::new()
        };
        write!(
            f,
            "the key is protected, so the function does not {change}{suffix}; if that change is right, run `{}`, \
             and otherwise correct the policy or the value's source",
            self.apply
        )
    }
}
