//! What a source asks for under one key of one resource.

use std::sync::Arc;

use super::sources::candidate::{Priority, Provenance};
use crate::model::{TagState, TagValue};

#[derive(Clone, Debug, Default)]
pub(crate) enum Intent {
    Set {
        value: TagValue,
        /// Whether it may replace an unowned value.
        overwrites: bool,
        /// Whether nodetag takes ownership of an equal unowned value.
        adopts: bool,
    },
    Remove(Removal),
    /// Applies `then` to this key only if the key `to` ends up with its value.
    Rename {
        to: Arc<str>,
        then: Box<Intent>,
    },
    /// Restores `tag` with its owner and flag. `None` deletes the key.
    Restore {
        tag: Option<TagState>,
        /// It was stopped for launch safety, so it propagates only after an instance accepts it.
        is_launch_risk: bool,
    },
    #[default]
    Keep,
}

#[derive(Clone, Debug)]
pub(crate) enum Removal {
    /// A rule's `remove` names the key.
    Explicit,
    /// No rule has a value for the owned tag, and `source` prunes. A `launch_default` takes the tag's place.
    Prune {
        source: Arc<str>,
        launch_default: Option<TagValue>,
    },
    /// No rule has a value for the owned hint. It needs no `prune`, because it would mislead the autoscaler.
    UnusedHint,
}

/// An intent with its provenance and inputs. The default keeps the tag and reports nothing about it.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyIntent {
    pub intent: Intent,
    pub provenance: Provenance,
    /// An owned tag is checked for launch safety and compliance, and is stale if no rule has a value for it.
    pub is_maintained: bool,
    /// For an ASG: the value that a new instance is to get from it.
    pub launch_value: Option<TagValue>,
    /// The keys whose new values it read with `{tag:KEY}`.
    pub reads: Vec<Arc<str>>,
    /// It read a key whose change AWS has rejected in this run.
    pub reads_failed_key: bool,
    /// The tags of a deleted cluster may have determined the current value.
    pub may_come_from_cluster: bool,
}

impl From<Intent> for KeyIntent {
    fn from(intent: Intent) -> Self {
        Self {
            intent,
            ..Self::default()
        }
    }
}

impl Intent {
    pub fn renamed_to(self, to: Option<Arc<str>>) -> Self {
        let Some(to) = to else { return self };
        let then = self.into();
        Self::Rename { to, then }
    }
}

impl KeyIntent {
    /// Returns the intent for this key alone: the `then` of a rename.
    pub(super) fn operation(&self) -> &Intent {
        match &self.intent {
            Intent::Rename { then, .. } => then,
            other => other,
        }
    }

    pub(super) fn rename_target(&self) -> Option<&Arc<str>> {
        match &self.intent {
            Intent::Rename { to, .. } => Some(to),
            _ => None,
        }
    }

    pub(super) fn is_restore(&self) -> bool {
        matches!(self.operation(), Intent::Restore { .. })
    }

    /// Returns the restored value, or that of the selected candidate.
    pub fn desired(&self) -> Option<&TagValue> {
        match self.operation() {
            Intent::Restore { tag, .. } => Some(&tag.as_ref()?.value),
            _ => self.provenance.selected.as_ref()?.desired(),
        }
    }

    pub(super) fn priority(&self) -> Option<Priority> {
        let restored = self.is_restore().then_some(Priority::Explicit);
        restored.or(self.provenance.priority())
    }
}
