//! The change to one key of one resource, and the write that applies such changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::tag::MARKER;
use crate::model::{NonEmptyTags, Tag, TagKey, TagOperation, TagState};
use crate::plan::change::{Change, Dependency};
use crate::plan::resource_plan::ResourcePlan;

pub(crate) const ASG_TAGS_PER_CALL: usize = 25;

/// The operation and tags of one call on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TagWrite {
    pub operation: TagOperation,
    pub tags: NonEmptyTags,
}

impl TagWrite {
    pub(super) fn new(operation: TagOperation, tags: Vec<Tag>) -> Option<Self> {
        NonEmptyTags::new(tags).map(|tags| Self { operation, tags })
    }

    /// Returns the tags without the marker, unless the marker is the only tag.
    pub(crate) fn iter_main_tags(&self) -> impl Iterator<Item = &Tag> {
        let tags = self.tags.iter();
        tags.filter(|tag| &*tag.key != MARKER || self.tags.len() == 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EditStatus {
    Planned,
    Applied,
    Failed,
}

/// A key that changes, or that nodetag owns and therefore records in the marker.
#[derive(Clone, Debug)]
pub struct Edit {
    pub(crate) old: Option<TagState>,
    pub(crate) new: Option<TagState>,
    pub(crate) source: Arc<str>,
    pub(crate) status: EditStatus,
    /// For a value that an ASG starts to propagate: the instances that own it already.
    pub(crate) already_on: Box<[String]>,
    pub(crate) stops_launch_risk: bool,
    pub(crate) renamed_from: Option<Arc<str>>,
    pub(super) dependencies: Box<[Dependency]>,
    /// The marker already claims the new value, and keeps that claim until the value is written.
    pub(super) is_drift: bool,
    is_resent: bool,
}

impl Edit {
    fn new(change: &Change, plan: &ResourcePlan) -> Self {
        let renamed_from = change
            .is_change()
            .then(|| plan.find_rename_source(&change.key));
        Self {
            old: change.current.clone(),
            new: change.after.clone(),
            source: change.describe_source(),
            status: EditStatus::Planned,
            already_on: change.already_on.clone().into(),
            stops_launch_risk: change.stops_launch_risk,
            renamed_from: renamed_from.flatten().cloned(),
            dependencies: change.dependencies.clone().into(),
            is_drift: change.is_drift,
            is_resent: change.is_resent,
        }
    }

    pub(crate) fn is_change(&self) -> bool {
        self.old != self.new
    }

    /// For an ASG: returns true if the edit changes the tags of the instances that launch afterwards.
    pub(crate) fn changes_launches(&self) -> bool {
        let mut states = self.old.iter().chain(&self.new);
        self.is_change() && states.any(|state| state.propagate)
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.status == EditStatus::Planned && (self.is_change() || self.is_resent)
    }

    /// If true, the edit writes only the marker.
    pub(super) fn changes_only_owner(&self) -> bool {
        let (Some(old), Some(new)) = (&self.old, &self.new) else {
            return false;
        };
        old.value == new.value && old.propagate == new.propagate && !self.is_resent
    }
}

pub(super) fn build_edits(plan: &ResourcePlan) -> BTreeMap<TagKey, Edit> {
    let changes = plan.changes.values();
    let relevant = changes.filter(|it| it.is_change() || it.is_owned() || it.is_resent);
    let edits = relevant.filter_map(|it| Some((TagKey::writable(&it.key)?, Edit::new(it, plan))));
    edits.collect()
}
