//! Converts one resource's decisions into writes: deletes, then new values, then any marker update.
//!
//! Deletes come first, to free capacity within the 50-tag limit. An edit waits for its `dependencies`, so a rename
//! deletes the old key only after the new key is written. A value changes in one overwrite, so it is never absent.
//!
//! A write that sets tags also sets the marker, which claims everything written up to and including that write. A claim
//! is removed only after its delete has succeeded, so a crash between any two writes loses no ownership.

use std::collections::BTreeMap;

use super::edit::{ASG_TAGS_PER_CALL, Edit, EditStatus, TagWrite, build_edits};
use crate::model::tag::MARKER;
use crate::model::{
    Fingerprint, Marker, MarkerState, ResourceType, Tag, TagKey, TagOperation, TagState, TagValue,
    TaggingApi,
};
use crate::plan::change::{Blocked, Dependency};
use crate::plan::resource_plan::ResourcePlan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WriteState {
    Open,
    /// A write has failed, and a lookup has found that the resource still exists.
    LookedUp,
    Stopped,
    Deleted,
}

#[derive(Clone, Debug)]
pub(crate) struct ResourceEdits {
    resource_type: ResourceType,
    pub by_key: BTreeMap<TagKey, Edit>,
    pub state: WriteState,
    /// Reduced after a rejection, to isolate the rejected key and write the others.
    pub keys_per_write: usize,
    marker: MarkerState,
    marker_tag: Option<TagState>,
}

fn make_tag(key: &TagKey, state: &TagState) -> Tag {
    Tag {
        key: key.clone(),
        value: state.value.clone(),
        propagate: state.propagate,
    }
}

impl ResourceEdits {
    /// Returns `None` if `plan` skips the resource.
    pub fn new(plan: &ResourcePlan) -> Option<Self> {
        plan.skip_reason.is_none().then(|| Self {
            resource_type: plan.resource.resource_type,
            by_key: build_edits(plan),
            state: WriteState::Open,
            keys_per_write: usize::MAX,
            marker: plan.marker.clone(),
            marker_tag: plan.marker_tag.clone(),
        })
    }

    /// Replaces the unsent edits with those of a newer `plan`.
    pub fn apply_plan(&mut self, plan: &ResourcePlan) {
        let previous = std::mem::replace(&mut self.by_key, build_edits(plan));
        for (key, mut edit) in previous {
            let blocked = plan.changes.get(&*key).and_then(|it| it.blocked.as_ref());
            if edit.is_pending() && blocked == Some(&Blocked::NotAccepted) {
                edit.status = EditStatus::Failed;
            }
            if edit.status != EditStatus::Planned {
                self.by_key.insert(key, edit);
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.state < WriteState::Stopped
    }

    pub fn iter_keys(
        &self,
        operation: TagOperation,
        status: EditStatus,
    ) -> impl Iterator<Item = &TagKey> {
        let is_delete = operation == TagOperation::Delete;
        let is_match = move |edit: &Edit| edit.new.is_none() == is_delete && edit.status == status;
        let edits = self.by_key.iter();
        edits.filter_map(move |(key, edit)| is_match(edit).then_some(key))
    }

    fn iter_pending(&self) -> impl Iterator<Item = (&TagKey, &Edit)> {
        self.by_key.iter().filter(|(_, edit)| edit.is_pending())
    }

    fn iter_dependencies<'a>(&'a self, edit: &'a Edit) -> impl Iterator<Item = &'a Edit> {
        let dependencies = edit.dependencies.iter();
        dependencies.filter_map(|dependency| self.by_key.get(&*dependency.key))
    }

    /// Returns true if each dependency of `edit` has succeeded, or may share a call and is in `call_tags`.
    fn is_ready(&self, edit: &Edit, call_tags: &[Tag]) -> bool {
        edit.dependencies.iter().all(|dependency| {
            let is_in_call = call_tags.iter().any(|tag| *tag.key == *dependency.key);
            (dependency.may_share_call && is_in_call) || self.is_satisfied(dependency)
        })
    }

    /// A tag becomes unowned only once the marker no longer claims it.
    fn is_satisfied(&self, dependency: &Dependency) -> bool {
        let Some(edit) = self.by_key.get(&*dependency.key) else {
            return true;
        };
        let is_still_claimed =
            |new: &TagState| !new.owned && self.marker.owns(&dependency.key, &new.value);
        let has_failed = edit.status == EditStatus::Failed;
        !edit.is_pending() && !has_failed && !edit.new.iter().any(is_still_claimed)
    }

    /// Returns true if a pending edit depends on a failed edit, so that the resource must be replanned.
    pub fn is_blocked(&self) -> bool {
        let pending = self.iter_pending();
        let mut dependencies = pending.flat_map(|(_, edit)| self.iter_dependencies(edit));
        self.is_open() && dependencies.any(|edit| edit.status == EditStatus::Failed)
    }

    pub fn has_writes(&self) -> bool {
        self.has_pending_edits() || self.next_write().is_some()
    }

    pub fn has_pending_edits(&self) -> bool {
        self.is_open() && self.iter_pending().next().is_some()
    }

    pub fn next_write(&self) -> Option<TagWrite> {
        if !self.is_open() {
            return None;
        }
        match self.next_delete() {
            None if !self.is_blocked() => self.next_set().or_else(|| self.next_marker_update()),
            delete => delete,
        }
    }

    fn max_tags_per_call(&self) -> usize {
        match self.resource_type.tagging_api() {
            TaggingApi::AutoScaling => ASG_TAGS_PER_CALL,
            TaggingApi::Ec2 => usize::MAX,
        }
    }

    fn next_delete(&self) -> Option<TagWrite> {
        let pending = self.iter_pending();
        let deletes = pending.filter(|(_, edit)| edit.new.is_none() && self.is_ready(edit, &[]));
        let tags = deletes.filter_map(|(key, edit)| Some(make_tag(key, edit.old.as_ref()?)));
        let max_tags = self.keys_per_write.min(self.max_tags_per_call());
        TagWrite::new(TagOperation::Delete, tags.take(max_tags).collect())
    }

    fn next_set(&self) -> Option<TagWrite> {
        let will_delete_marker = self.will_delete_marker();
        let needs_capacity = |edit: &Edit| edit.old.is_none() && will_delete_marker;
        let mut sets: Vec<_> = self.iter_pending().collect();
        sets.retain(|(_, edit)| !edit.changes_only_owner() && !needs_capacity(edit));
        // Sort topologically by dependency, so that the list can be truncated at any index.
        let mut tags = Vec::new();
        while let Some(index) = sets.iter().position(|(_, edit)| self.is_ready(edit, &tags)) {
            let (key, edit) = sets.remove(index);
            tags.extend(edit.new.as_ref().map(|new| make_tag(key, new)));
        }
        if tags.is_empty() {
            return None;
        }
        tags.truncate(self.keys_per_write.min(self.max_tags_per_call() - 1));
        let marker = self.build_marker(&tags);
        if !marker.is_empty() {
            tags.push(self.make_marker_tag(&marker));
        }
        TagWrite::new(TagOperation::Set, tags)
    }

    /// New keys wait for the marker's deletion, because they may need the capacity that it frees. The marker is
    /// retained while one of its claims waits for a new key.
    fn will_delete_marker(&self) -> bool {
        let stays_owned = |edit: &Edit| {
            let is_waiting = edit.is_pending() && !self.is_ready(edit, &[]);
            let waits_for_add = is_waiting && (edit.new.is_none() || self.depends_on_add(edit));
            let keeps_old = edit.status == EditStatus::Failed || waits_for_add;
            let state = if keeps_old { &edit.old } else { &edit.new };
            edit.is_drift || state.as_ref().is_some_and(|state| state.owned)
        };
        matches!(self.marker, MarkerState::Readable(_)) && !self.by_key.values().any(stays_owned)
    }

    fn depends_on_add(&self, edit: &Edit) -> bool {
        let mut dependencies = self.iter_dependencies(edit);
        dependencies.any(|edit| edit.is_pending() && edit.old.is_none())
    }

    /// Returns the write that updates the marker to claim the written tags, or that deletes it if there are none.
    fn next_marker_update(&self) -> Option<TagWrite> {
        let marker = self.build_marker(&[]);
        let current = match (&self.marker, &self.marker_tag) {
            (MarkerState::Readable(current), Some(state)) => Some((current, state)),
            _ => None,
        };
        if marker.is_empty() {
            let tag = make_tag(&TagKey::marker(), current?.1);
            return TagWrite::new(TagOperation::Delete, vec![tag]);
        }
        let tag = self.make_marker_tag(&marker);
        if current.is_some_and(|(old, state)| *old == marker && state.propagate == tag.propagate) {
            return None;
        }
        TagWrite::new(TagOperation::Set, vec![tag])
    }

    fn make_marker_tag(&self, marker: &Marker) -> Tag {
        Tag {
            key: TagKey::marker(),
            value: TagValue::unchecked(&marker.to_string()),
            propagate: self.resource_type.is_asg() && !marker.main.is_empty(),
        }
    }

    fn is_ready_owner_change(&self, edit: &Edit) -> bool {
        edit.is_pending() && edit.changes_only_owner() && self.is_ready(edit, &[])
    }

    /// Returns the marker that claims the tags written so far, and `new_tags`.
    fn build_marker(&self, new_tags: &[Tag]) -> Marker {
        let mut marker = Marker::default();
        for (key, edit) in &self.by_key {
            let is_in_write = new_tags.iter().any(|tag| tag.key == *key);
            let is_being_set = is_in_write || self.is_ready_owner_change(edit);
            let is_written = edit.status == EditStatus::Applied || !edit.is_change();
            let claims_new = is_written || is_being_set || edit.is_drift;
            let state = if claims_new { &edit.new } else { &edit.old };
            let Some(state) = state.as_ref().filter(|state| state.owned) else {
                continue;
            };
            let fingerprint = Fingerprint::new(key, &state.value);
            if self.resource_type.is_asg() && !state.propagate {
                marker.asg_only.insert(fingerprint);
            } else {
                marker.main.insert(fingerprint);
            }
        }
        marker
    }

    pub fn mark_applied(&mut self, write: &TagWrite) {
        let marker = write.tags.iter().find(|tag| &*tag.key == MARKER);
        let mut keys: Vec<_> = write.tags.iter().map(|tag| tag.key.clone()).collect();
        if marker.is_some() {
            let edits = self.by_key.iter();
            let claims = edits.filter(|(_, edit)| self.is_ready_owner_change(edit));
            keys.extend(claims.map(|(key, _)| key.clone()));
        }
        // Build the marker first: it must not include the edits that become ready through this write.
        let new_marker = marker.map(|_| self.build_marker(&write.tags));
        for key in keys {
            let entry = self.by_key.entry(key);
            entry.and_modify(|edit| edit.status = EditStatus::Applied);
        }
        let Some(written) = marker else { return };
        match write.operation {
            TagOperation::Delete => {
                self.marker = MarkerState::Absent;
                self.marker_tag = None;
            }
            TagOperation::Set => {
                self.marker = MarkerState::Readable(new_marker.unwrap_or_default());
                self.marker_tag = Some(TagState {
                    value: written.value.clone(),
                    owned: false,
                    propagate: written.propagate,
                });
            }
        }
    }

    /// Marks the edit of `key` as failed. The other keys are still written.
    pub fn fail_key(&mut self, key: &TagKey) {
        self.keys_per_write = usize::MAX;
        match self.by_key.get_mut(key) {
            Some(edit) => edit.status = EditStatus::Failed,
            // `key` is the marker, which is written last.
            None => self.fail_pending_edits(),
        }
    }

    /// Stops writing to the resource, and marks its pending edits as failed.
    pub fn fail_pending_edits(&mut self) {
        self.state = WriteState::Stopped;
        for edit in self.by_key.values_mut().filter(|edit| edit.is_pending()) {
            edit.status = EditStatus::Failed;
        }
    }

    pub fn mark_deleted(&mut self) {
        self.state = WriteState::Deleted;
        self.by_key
            .retain(|_, edit| edit.status != EditStatus::Planned);
    }
}
