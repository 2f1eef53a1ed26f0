//! Writes one group. Its EC2 resources are written first, and the results are recorded. Then the ASG is replanned with
//! those results, and written.
//!
//! This order keeps launches safe: an ASG accepts values that EC2 rejects, and propagating one would fail every launch.
//! `plan::propagation` interprets the results.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::batch::BatchEntry;
use super::bisect::find_known_error;
use super::edit::{Edit, EditStatus};
use super::group_result::GroupResult;
use super::resource::ResourceEdits;
use super::revalidate::make_stale_error;
use crate::execute::job::RunState;
use crate::execute::read::group_state::GroupState;
use crate::model::ResourceType::Instance;
use crate::model::{Asg, ErrorClass, Group, KeyValue, OperationError, ResourceId, Tag};
use crate::plan::write_results::WriteResults;

pub(crate) enum GroupAction {
    Write(Vec<BatchEntry>),
    /// The group's ASG has no instances, and waits for the writes to those of other groups.
    Wait,
    Finish,
}

pub(crate) struct GroupWriter {
    pub group: Rc<Group>,
    pub group_state: GroupState,
    pub result: GroupResult,
    /// The rejections and denials that have not been reported to the listener yet.
    pub new_rejections: Vec<OperationError>,
    /// `WriteResults::count_rejections` when the ASG was planned. `None` if it must be replanned regardless.
    rejection_count_at_plan: Option<usize>,
    launched_resources: BTreeMap<String, String>,
}

impl GroupWriter {
    pub fn new(group_state: GroupState, result: GroupResult) -> Self {
        Self {
            group: result.group.clone().into(),
            rejection_count_at_plan: (!result.has_writes()).then_some(0),
            new_rejections: Vec::new(),
            launched_resources: group_state.index_launched_resources(),
            group_state,
            result,
        }
    }

    pub fn next(&mut self, state: &mut RunState) -> GroupAction {
        let group_results = state.results.get_group(&self.group);
        if !group_results.is_some_and(|results| results.are_members_written) {
            if self.result.edits.values().any(ResourceEdits::is_blocked) {
                self.replan(state, |_, edits| edits.is_blocked());
            }
            let entries = self.collect_entries(|resource| !resource.resource_type.is_asg());
            if !entries.is_empty() {
                return GroupAction::Write(entries);
            }
            let (tags, errors) = (self.iter_propagated_tags(), &self.result.errors);
            state.results.finish_members(&self.group, tags, errors);
        }
        let needs_other_groups = self.group_state.has_no_instances() && self.propagates_tags();
        if needs_other_groups && state.results.has_pending_groups() {
            return GroupAction::Wait;
        }
        self.update_asg_plan(state);
        let entries = self.collect_entries(|resource| resource.resource_type.is_asg());
        if !entries.is_empty() {
            return GroupAction::Write(entries);
        }
        self.result.fail_unsent_edits();
        GroupAction::Finish
    }

    fn collect_entries(&self, predicate: impl Fn(&ResourceId) -> bool) -> Vec<BatchEntry> {
        let ids = self.result.edits.keys().filter(|id| predicate(id));
        ids.filter_map(|id| self.make_entry(id)).collect()
    }

    pub fn make_entry(&self, resource: &ResourceId) -> Option<BatchEntry> {
        Some(BatchEntry {
            write: self.result.edits.get(resource)?.next_write()?.into(),
            resource: resource.clone(),
            group: self.group.clone(),
            is_launched: self.launched_resources.contains_key(&resource.id),
        })
    }

    /// Returns the owned tags that the ASG will propagate under the current plan.
    fn iter_propagated_tags(&self) -> impl Iterator<Item = KeyValue> {
        let asg = self.result.get_asg_edits().filter(|edits| edits.is_open());
        let edits = asg.into_iter().flat_map(|edits| &edits.by_key);
        edits.filter_map(|(key, edit)| {
            let new = edit.new.as_ref().filter(|new| new.propagate)?;
            Some((key.clone(), new.value.clone()))
        })
    }

    fn propagates_tags(&self) -> bool {
        self.iter_propagated_tags().next().is_some()
    }

    /// Replans the ASG if a write result since its last plan could change that plan.
    fn update_asg_plan(&mut self, state: &RunState) {
        let count = state.results.count_rejections();
        let has_new_results = self.rejection_count_at_plan.replace(count) != Some(count);
        let asg_edits = self.result.get_asg_edits();
        let is_blocked = asg_edits.is_some_and(ResourceEdits::is_blocked);
        let changes_launches = |(_, edit): (_, &Edit)| edit.changes_launches();
        let affects_launches =
            self.result.iter_asg_edits().any(changes_launches) || self.propagates_tags();
        if is_blocked || (has_new_results && affects_launches) {
            self.replan(state, |resource, _| resource.resource_type.is_asg());
        }
    }

    fn replan(
        &mut self,
        state: &RunState,
        should_update: impl Fn(&ResourceId, &ResourceEdits) -> bool,
    ) {
        let plan = match state.plan_group(&self.group_state) {
            Ok(plan) => plan,
            Err(error) => return self.result.abort_writes(&error),
        };
        for plan in plan.resource_plans() {
            let edits = self.result.edits.get_mut(&plan.resource);
            let Some(edits) = edits.filter(|edits| should_update(&plan.resource, edits)) else {
                continue;
            };
            if let Some(error) = &plan.retry {
                return self.result.abort_writes(error);
            }
            edits.apply_plan(plan);
            plan.add_findings_to(&mut self.result.findings);
        }
    }

    /// Applies the results recorded since `entry` was queued. Returns true if its write must no longer be sent.
    pub fn is_outdated(&mut self, entry: &BatchEntry, state: &mut RunState) -> bool {
        if entry.resource.resource_type.is_asg() {
            self.update_asg_plan(state);
            let current = self.make_entry(&entry.resource);
            return current.is_none_or(|current| current.write != entry.write);
        }
        let mut is_outdated = false;
        for tag in entry.write.iter_main_tags() {
            if let Some(error) = find_known_error(entry, tag, &state.results).cloned() {
                self.record_rejection(entry, tag, &error, &mut state.results);
                is_outdated = true;
            }
        }
        is_outdated
    }

    pub fn record_success(&mut self, entry: &BatchEntry, results: &mut WriteResults) {
        let (resource, write) = (&entry.resource, &entry.write);
        self.result.get_edits_mut(resource).mark_applied(write);
        let group = results.get_group_mut(&self.group);
        for tag in write.iter_main_tags() {
            let key_results =
                group.get_key_mut((resource.resource_type, write.operation), &tag.key);
            key_results.accepted.insert(tag.value.clone());
        }
        self.mark_denied_keys(entry, results);
    }

    /// Records that `tag` failed on the resource of `entry`. The resource's other keys are still written.
    pub fn record_rejection(
        &mut self,
        entry: &BatchEntry,
        tag: &Tag,
        error: &OperationError,
        results: &mut WriteResults,
    ) {
        let resource = &entry.resource;
        results.record_failed_edit(&self.group, resource, tag, error);
        self.result.get_edits_mut(resource).fail_key(&tag.key);
        // Only a permanent error is known to be caused by the key.
        let key = (!error.class.is_retryable()).then_some(&*tag.key);
        let previous_count = self.result.errors.len();
        self.result.record_error(error, key, Some(&resource.id));
        if error.class.requires_operator_action() {
            let new_errors = &self.result.errors[previous_count..];
            self.new_rejections.extend_from_slice(new_errors);
        }
    }

    /// If a resource accepted one key and was denied another, attributes the denial to the denied key.
    pub fn mark_denied_keys(&self, entry: &BatchEntry, results: &mut WriteResults) {
        let (resource_type, operation) = (entry.resource.resource_type, entry.write.operation);
        let edits = &self.result.edits[&entry.resource];
        let iter_keys = |status| edits.iter_keys(operation, status);
        if iter_keys(EditStatus::Applied).next().is_none() {
            return;
        }
        for key in iter_keys(EditStatus::Failed) {
            let group_results = results.get_group_mut(&self.group);
            let key_results = group_results.get_key_mut((resource_type, operation), key);
            let last_error = key_results.last_rejection.as_ref();
            key_results.is_denied |= last_error.is_some_and(|error| error.class.is_denial());
        }
    }

    pub fn abort_resource(
        &mut self,
        resource: &ResourceId,
        error: &OperationError,
        results: &mut WriteResults,
    ) {
        self.result.abort_resource(resource, error);
        if resource.resource_type == Instance && error.class == ErrorClass::Transient {
            results.get_group_mut(&self.group).transient_failure = Some(error.clone());
        }
    }

    pub fn revalidate_asg(&mut self, asgs: &BTreeMap<String, Asg>) {
        let Some(original) = self.group_state.inventory.asg_resource() else {
            return;
        };
        let result = &mut self.result;
        match asgs.get(&original.id) {
            Some(current) if result.is_asg_unchanged(original, &current.resource) => {}
            Some(_) => result.abort_writes(&make_stale_error("a tag of the ASG")),
            None => result.mark_missing(None),
        }
    }
}
