//! The plan for one key of one resource. `diff` creates it, and later stages refine or block it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::findings::kind::FindingKind;
use super::intent::{Intent, KeyIntent, Removal};
use crate::model::{OperationError, TagState, TagValue, Violation};

pub(crate) type Changes = BTreeMap<Arc<str>, Change>;

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub key: Arc<str>,
    pub intent: KeyIntent,
    pub action: Action,
    pub current: Option<TagState>,
    /// The tag that `action` gives, even if it is blocked.
    pub proposed: Option<TagState>,
    /// The tag once the plan is written.
    pub after: Option<TagState>,
    pub blocked: Option<Blocked>,
    /// The findings that do not follow from `blocked`, such as `launch-risk` and `required`.
    pub findings: Vec<FindingKind>,
    pub dependencies: Vec<Dependency>,
    pub(super) rename: Option<Rename>,
    /// An instance is sent its current value again, to test whether EC2 still accepts it.
    pub is_resent: bool,
    /// For a value that an ASG starts to propagate: the instances that already own it, and so did not inherit it.
    pub already_on: Vec<String>,
    /// The ASG stops propagating its current value because EC2 rejects it, or a launch has failed on it.
    pub stops_launch_risk: bool,
    /// A protected value is restored because the marker claims it. That claim must survive a failed write.
    pub is_drift: bool,
    /// The writer's role may write the key.
    pub(super) is_key_allowed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Unchanged,
    /// The tag is owned, and no rule has a value for it.
    Stale,
    /// Sets or deletes the tag.
    Write,
    /// Deletes an owned tag for which no rule has a value.
    Prune,
    /// Deletes an owned hint for which no rule has a value.
    WithdrawHint,
    /// Takes ownership of an unowned tag that has the desired value.
    Adopt,
    /// Gives an unowned value its canonical form. It stays unowned.
    Normalize,
    /// Replaces an unowned alias, and so becomes unowned.
    TakeOver,
    /// Writes the value that is held on a resource above.
    InheritHold,
}

/// Why a change is not made. `findings/blocked.rs` maps each reason to its finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Blocked {
    Held,
    WriteFailed,
    NeverTouch,
    CsiDriverKey,
    /// The named delegated parameter is granted the key, and is invalid.
    InvalidParameter(Arc<str>),
    KarpenterName,
    NoOverwrite,
    DecidesMatch,
    MetadataKey,
    ClusterDeleted,
    KeyNotAllowed,
    TagPolicy(Violation),
    TagPolicyUnreadable(OperationError),
    /// The named key does not have this key's value yet.
    NotRenamed(Arc<str>),
    /// The canonical key has a different unowned value.
    AliasConflict,
    TagLimit,
    NotApproved,
    /// An ASG keeps the value that it propagates, because no instance has accepted the new one.
    NotAccepted,
}

/// A key of the same resource whose write must succeed first.
#[derive(Clone, Debug)]
pub(crate) struct Dependency {
    pub key: Arc<str>,
    /// It is enough that both writes are in the same call.
    pub may_share_call: bool,
}

/// An `Intent::Rename` that goes ahead, with its dependency on the key `to`.
#[derive(Clone, Debug)]
pub(super) struct Rename {
    pub to: Arc<str>,
    /// `to` gets this key's unowned value.
    pub transfers_value: bool,
    /// This key changes only after `to` is written.
    pub awaits_write: bool,
    /// This key propagates, so it changes only after `to` reaches instances.
    pub awaits_propagation: bool,
}

impl Dependency {
    pub(super) fn after(key: &Arc<str>) -> Self {
        Self {
            key: key.clone(),
            may_share_call: false,
        }
    }
}

impl Change {
    pub fn is_change(&self) -> bool {
        self.current != self.after
    }

    /// Whether the change has this action and is not blocked.
    pub fn performs(&self, action: Action) -> bool {
        self.action == action && self.blocked.is_none()
    }

    pub fn is_blocked_by(&self, reason: &Blocked) -> bool {
        self.blocked.as_ref() == Some(reason)
    }

    pub(super) fn block(&mut self, reason: Blocked) {
        self.after = self.current.clone();
        self.blocked = Some(reason);
    }

    pub(super) fn set_flag(&mut self, propagate: bool) {
        if let Some(after) = &mut self.after {
            after.propagate = propagate;
        }
    }

    pub(super) fn cancel_adoption(&mut self) {
        self.after = self.current.clone();
        self.action = Action::Unchanged;
    }

    pub(super) fn current_value(&self) -> Option<&TagValue> {
        Some(&self.current.as_ref()?.value)
    }

    pub fn value_after(&self) -> Option<&TagValue> {
        Some(&self.after.as_ref()?.value)
    }

    pub(super) fn has_new_value(&self) -> bool {
        self.after.is_some() && self.value_after() != self.current_value()
    }

    pub(super) fn is_delete(&self) -> bool {
        self.current.is_some() && self.after.is_none()
    }

    pub fn is_owned(&self) -> bool {
        self.current.as_ref().is_some_and(|tag| tag.owned)
    }

    pub(super) fn is_owned_after(&self) -> bool {
        self.after.as_ref().is_some_and(|tag| tag.owned)
    }

    pub(super) fn propagates_now(&self) -> bool {
        self.current.as_ref().is_some_and(|tag| tag.propagate)
    }

    pub fn propagates_after(&self) -> bool {
        self.after.as_ref().is_some_and(|tag| tag.propagate)
    }

    pub(super) fn is_maintained(&self) -> bool {
        self.is_owned() && self.intent.is_maintained
    }

    /// Whether no later stage may change the tag's owner or flag either.
    pub(super) fn is_immutable(&self) -> bool {
        use Blocked::{NeverTouch, NotApproved, WriteFailed};
        !self.is_key_allowed || matches!(self.blocked, Some(NeverTouch | NotApproved | WriteFailed))
    }

    /// Whether an ASG's current tag goes on propagating, if that is safe, because its replacement is blocked.
    pub(super) fn keeps_flag(&self) -> bool {
        use Blocked::{Held, InvalidParameter, NotRenamed, TagPolicy, TagPolicyUnreadable};
        matches!(
            self.blocked,
            Some(
                TagPolicy(_) | TagPolicyUnreadable(_) | NotRenamed(_) | Held | InvalidParameter(_)
            )
        )
    }

    /// Whether a new instance is to get the planned value from this tag of an ASG.
    pub(super) fn is_launch_value(&self) -> bool {
        self.after.is_some() && self.value_after() == self.intent.launch_value.as_ref()
    }

    /// Also true if only the flag is held, or if the plan is a preview.
    pub fn has_held_finding(&self) -> bool {
        self.findings.iter().any(FindingKind::is_held)
    }

    pub(super) fn renamed_to(&self) -> Option<&Arc<str>> {
        Some(&self.rename.as_ref()?.to)
    }

    /// Returns the key that must be written before this one changes.
    pub(super) fn awaited_key(&self) -> Option<&Arc<str>> {
        self.find_rename(|rename| rename.awaits_write)
    }

    /// Returns the key that must propagate before this one changes.
    pub(super) fn awaited_propagating_key(&self) -> Option<&Arc<str>> {
        self.find_rename(|rename| rename.awaits_propagation)
    }

    pub fn transfers_value_to(&self) -> Option<&str> {
        Some(self.find_rename(|rename| rename.transfers_value)?)
    }

    fn find_rename(&self, predicate: fn(&&Rename) -> bool) -> Option<&Arc<str>> {
        Some(&self.rename.as_ref().filter(predicate)?.to)
    }

    /// Returns the `source` of the change in a report.
    pub fn describe_source(&self) -> Arc<str> {
        match (self.intent.operation(), &self.intent.provenance.selected) {
            _ if self.performs(Action::InheritHold) => "protect".into(),
            (Intent::Remove(Removal::Prune { source, .. }), _) if self.blocked.is_none() => {
                source.clone()
            }
            (Intent::Restore { .. }, _) => "undo".into(),
            (_, Some(selected)) => selected.describe_source(),
            (_, None) => "no rule wants it".into(),
        }
    }
}
