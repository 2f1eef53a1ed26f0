//! The results of a run's writes so far. The writer records them, and the planner reads them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::ResourceType::{self, Instance};
use crate::model::{
    ErrorClass, ErrorReason, Group, KeyValue, OperationError, ResourceId, Tag, TagKey,
    TagOperation, TagValue,
};

/// Permissions go by group and resource type, so results do too.
pub(crate) type WriteKind = (ResourceType, TagOperation);

#[derive(Debug, Default)]
pub(crate) struct KeyWriteResults {
    pub accepted: BTreeSet<TagValue>,
    pub rejected: BTreeSet<TagValue>,
    pub rejection_count: usize,
    pub last_rejection: Option<OperationError>,
    /// A resource that was denied this key has accepted another.
    pub is_denied: bool,
}

#[derive(Debug, Default)]
pub(crate) struct GroupWriteResults {
    by_key: BTreeMap<(WriteKind, TagKey), KeyWriteResults>,
    /// By resource id.
    failed_keys: BTreeMap<String, BTreeSet<TagKey>>,
    /// The tags that the tag policy has rejected on the group's instances.
    pub forbidden: BTreeSet<KeyValue>,
    /// The error of a write to one of its instances that will be retried.
    pub transient_failure: Option<OperationError>,
    pub are_members_written: bool,
}

#[derive(Debug, Default)]
pub(crate) struct WriteResults {
    groups: BTreeMap<Group, GroupWriteResults>,
    /// The groups whose instances may still test a value.
    pub pending_groups: BTreeSet<Group>,
    /// Why one of those was deferred to another run.
    deferral: Option<OperationError>,
    /// The tags that the tag policy has rejected. It is the same for the whole account.
    forbidden: BTreeMap<(ResourceType, KeyValue), OperationError>,
    /// The tags that a control policy has denied on an instance.
    denied: BTreeSet<KeyValue>,
    /// The tags that an ASG is to propagate, and that one of its instances has accepted.
    accepted: BTreeSet<KeyValue>,
    /// The tags whose canary write had a transient error.
    untested: BTreeMap<KeyValue, OperationError>,
}

impl GroupWriteResults {
    pub fn get_key(&self, kind: WriteKind, key: &TagKey) -> Option<&KeyWriteResults> {
        self.by_key.get(&(kind, key.clone()))
    }

    pub fn get_key_mut(&mut self, kind: WriteKind, key: &TagKey) -> &mut KeyWriteResults {
        self.by_key.entry((kind, key.clone())).or_default()
    }

    pub fn has_failed(&self, resource_id: &str, key: &str) -> bool {
        let keys = self.failed_keys.get(resource_id);
        keys.is_some_and(|keys| keys.contains(key))
    }

    pub fn instances_accepted(&self, (key, value): &KeyValue) -> bool {
        let results = self.get_key((Instance, TagOperation::Set), key);
        results.is_some_and(|results| results.accepted.contains(value))
    }
}

impl WriteResults {
    pub fn has_pending_groups(&self) -> bool {
        !self.pending_groups.is_empty()
    }

    pub fn get_group(&self, group: &Group) -> Option<&GroupWriteResults> {
        self.groups.get(group)
    }

    pub fn get_group_mut(&mut self, group: &Group) -> &mut GroupWriteResults {
        self.groups.entry(group.clone()).or_default()
    }

    pub fn record_rejection(
        &mut self,
        group: &Group,
        kind: WriteKind,
        tag: &Tag,
        error: &OperationError,
    ) {
        let results = self.get_group_mut(group).get_key_mut(kind, &tag.key);
        results.rejected.insert(tag.value.clone());
        results.rejection_count += 1;
        results.last_rejection = Some(error.clone());
        let (target, TagOperation::Set) = kind else {
            return;
        };
        if error.reason == ErrorReason::TagPolicy {
            self.forbidden
                .insert((target, tag.to_key_value()), error.clone());
        }
        if target == Instance && error.class == ErrorClass::DeniedByControlPolicy {
            self.denied.insert(tag.to_key_value());
        }
    }

    /// Also for an edit that was not sent, because its result was known.
    pub fn record_failed_edit(
        &mut self,
        group: &Group,
        resource: &ResourceId,
        tag: &Tag,
        error: &OperationError,
    ) {
        let results = self.get_group_mut(group);
        let keys = results.failed_keys.entry(resource.id.clone());
        keys.or_default().insert(tag.key.clone());
        if resource.resource_type == Instance && error.reason == ErrorReason::TagPolicy {
            results.forbidden.insert(tag.to_key_value());
        }
    }

    /// Call it when the group's members get no more writes. `tags` are those that its ASG is to propagate.
    pub fn finish_members(
        &mut self,
        group: &Group,
        tags: impl Iterator<Item = KeyValue>,
        errors: &[OperationError],
    ) {
        if self.pending_groups.remove(group) && self.deferral.is_none() {
            let deferral = errors.iter().find(|error| error.class.is_deferred());
            self.deferral = deferral.cloned();
        }
        let results = self.groups.entry(group.clone()).or_default();
        results.are_members_written = true;
        // The ASG's plan must see its instances as they were first planned, to know which values they were to test.
        results.failed_keys.clear();
        for tag in tags {
            if results.instances_accepted(&tag) {
                self.accepted.insert(tag);
            } else if let Some(error) = &results.transient_failure {
                let context = "a new value waits for other groups' nodes to try it";
                self.untested.insert(tag, error.with_context(context));
            }
        }
    }

    /// Keeps only the results that matter to other groups.
    pub fn finish_group(&mut self, group: &Group, errors: &[OperationError]) {
        self.finish_members(group, std::iter::empty(), errors);
        self.groups.remove(group);
    }

    /// Grows with each result that can change the plan of another group's ASG.
    pub fn count_rejections(&self) -> usize {
        self.forbidden.len() + self.denied.len()
    }

    pub fn find_forbidden(&self, target: ResourceType, tag: &KeyValue) -> Option<&OperationError> {
        self.forbidden.get(&(target, tag.clone()))
    }

    pub(super) fn is_always_denied(&self, tag: &KeyValue) -> bool {
        self.denied.contains(tag) && !self.accepted.contains(tag)
    }

    /// Returns the error that kept this run's instances from testing `tag`, if a retry may succeed.
    pub(super) fn find_retry_reason(&self, tag: &KeyValue) -> Option<&OperationError> {
        let is_tested = self.accepted.contains(tag) || self.find_forbidden(Instance, tag).is_some();
        let error = self.deferral.as_ref().or(self.untested.get(tag));
        error.filter(|_| !is_tested)
    }
}
