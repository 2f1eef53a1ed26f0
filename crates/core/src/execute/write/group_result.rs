//! The result of executing one group's plan: its edits, findings and errors.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::edit::{Edit, EditStatus};
use super::resource::{ResourceEdits, WriteState};
use crate::execute::read::group_state::GroupState;
use crate::model::{ErrorClass, Group, OperationError, ResourceId, ResourceType, TagKey};
use crate::plan::Plan;
use crate::plan::approval::{Approval, ApprovedChange};
use crate::plan::findings::FindingSet;
use crate::plan::findings::kind::FindingKind;

/// AWS's messages can differ for each resource, and a few are enough to identify the cause.
const MAX_ERRORS_PER_CAUSE: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct GroupResult {
    pub group: Group,
    pub errors: Vec<OperationError>,
    /// The number of resources that were compared with the policy.
    pub resource_count: usize,
    /// False if the group could not be read.
    pub is_planned: bool,
    /// False if the group, or any of its resources, could not be read.
    pub is_fully_read: bool,
    /// The denial that prevented pruning snapshots.
    pub snapshots_denied: Option<OperationError>,
    pub(crate) findings: FindingSet,
    /// The edits of the ASG, if it may be written, and of the other resources that need a write.
    pub(crate) edits: BTreeMap<ResourceId, ResourceEdits>,
    /// If the ASG is to be written: the instances that it had when it was read, if they are all known.
    pub(crate) instances_before: Option<Vec<String>>,
    /// Whether the group is ignored, or no rule matches it.
    pub(crate) is_skipped: bool,
}

impl GroupResult {
    pub fn new(plan: &Plan, group_state: &GroupState) -> Self {
        let mut result = Self {
            group: group_state.inventory.group.clone(),
            findings: plan.collect_findings(),
            is_planned: true,
            is_skipped: plan.skip_reason.is_some(),
            snapshots_denied: group_state.snapshots_denied.clone(),
            ..Self::default()
        };
        for resource_plan in plan.resource_plans() {
            result.resource_count += usize::from(!resource_plan.is_ignored());
            let is_kept = |edits: &ResourceEdits| match resource_plan.resource.resource_type {
                ResourceType::Asg => group_state.instance_filter.is_none(),
                _ => edits.has_writes(),
            };
            if let Some(edits) = ResourceEdits::new(resource_plan).filter(is_kept) {
                result.edits.insert(resource_plan.resource.clone(), edits);
            }
        }
        let lacks_warm_pool = group_state.get_warm_pool_to_list().is_some()
            && !group_state.reads.has_type(ResourceType::Instance);
        let asg_edits = result.get_asg_edits();
        if asg_edits.is_some_and(ResourceEdits::has_writes) && !lacks_warm_pool {
            let inventory = &group_state.inventory;
            let loaded = inventory.iter_instances().map(|instance| &instance.id);
            let ids = inventory.members.iter().chain(loaded).sorted().dedup();
            result.instances_before = Some(ids.cloned().collect());
        }
        for (_, occurrence) in result.findings.iter() {
            if let FindingKind::Failed(error) = &occurrence.kind {
                result.errors.push(error.clone());
                break;
            }
        }
        for (resource, error) in &group_state.unreadable {
            result.record_error(error, None, Some(resource));
        }
        result.is_fully_read = group_state.unreadable.is_empty();
        result
    }

    /// Returns the result of a group that could not be read.
    pub fn from_error(group: &Group, error: &OperationError) -> Self {
        let mut result = Self {
            group: group.clone(),
            ..Self::default()
        };
        result.record_error(error, None, None);
        result
    }

    pub fn iter_changes(&self) -> impl Iterator<Item = (&ResourceId, &TagKey, &Edit)> {
        self.edits.iter().flat_map(|(resource, edits)| {
            let changes = edits.by_key.iter().filter(|(_, edit)| edit.is_change());
            changes.map(move |(key, edit)| (resource, key, edit))
        })
    }

    pub fn count_changes(&self, status: EditStatus) -> usize {
        let changes = self.iter_changes();
        changes.filter(|(.., edit)| edit.status == status).count()
    }

    /// Returns the number of tags that were not sent because AWS would reject them, or that failed a launch.
    pub fn rejected_count(&self) -> usize {
        let rejections = self.findings.iter_rejections();
        rejections.map(|(_, item)| item.resources.len()).sum()
    }

    /// Returns the number of changes to protected keys that wait for the user.
    pub fn held_count(&self) -> usize {
        let findings = self.findings.iter();
        let held = findings.filter(|(_, item)| item.kind.is_held());
        held.map(|(_, item)| item.resources.len()).sum()
    }

    /// Records each rejection in `findings` as a permanent error.
    pub fn fail_on_rejections(&mut self) {
        for (key, rejection) in self.findings.iter_rejections() {
            let class = match rejection.kind {
                FindingKind::KeyNotAllowed => ErrorClass::DeniedByControlPolicy,
                _ => ErrorClass::Permanent,
            };
            let error = OperationError::new(class, rejection.kind.to_string());
            push_error(&mut self.errors, error.with_key(key.unwrap_or_default()));
        }
    }

    /// Returns true if any write remains, including a marker update.
    pub fn has_writes(&self) -> bool {
        self.edits.values().any(ResourceEdits::has_writes)
    }

    pub fn has_overwrites(&self) -> bool {
        let mut changes = self.iter_changes();
        changes.any(|(.., edit)| edit.is_pending() && edit.old.is_some())
    }

    pub(crate) fn get_asg_edits(&self) -> Option<&ResourceEdits> {
        let asg = ResourceId::new(ResourceType::Asg, self.group.asg()?);
        self.edits.get(&asg)
    }

    pub(super) fn iter_asg_edits(&self) -> impl Iterator<Item = (&TagKey, &Edit)> {
        let edits = self.get_asg_edits().into_iter();
        edits.flat_map(|edits| &edits.by_key)
    }

    pub(crate) fn get_edits_mut(&mut self, resource: &ResourceId) -> &mut ResourceEdits {
        let edits = self.edits.get_mut(resource);
        edits.expect("every write comes from the group's edits")
    }

    /// Stops writing to `resource`. Its pending edits fail, unless `error` only defers them.
    pub(crate) fn abort_resource(&mut self, resource: &ResourceId, error: &OperationError) {
        let edits = self.get_edits_mut(resource);
        edits.state = WriteState::Stopped;
        if !error.class.is_deferred() {
            edits.fail_pending_edits();
        }
        self.record_error(error, None, Some(&resource.id));
    }

    /// Stops all writes. `error` is not recorded if the group has no remaining write.
    pub(crate) fn abort_writes(&mut self, error: &OperationError) {
        let mut unwritten = Vec::new();
        for (resource, edits) in &mut self.edits {
            unwritten.extend(edits.has_writes().then(|| resource.clone()));
            edits.state = edits.state.max(WriteState::Stopped);
        }
        for resource in &unwritten {
            self.abort_resource(resource, error);
        }
    }

    /// Edits that are still pending when no write remains are deadlocked. That bug must not be reported as success.
    pub(crate) fn fail_unsent_edits(&mut self) {
        let edits = self.edits.iter();
        let unsent = edits.filter(|(_, edits)| edits.has_pending_edits());
        for resource in unsent.map(|(resource, _)| resource.clone()).collect_vec() {
            let error = OperationError::internal("no order was found for these changes");
            self.abort_resource(&resource, &error);
        }
    }

    /// Replaces `self` with the result of a second run. If that run could not read the group, the changes stay planned.
    pub fn replace_with(&mut self, newer: Self) {
        if newer.is_planned {
            *self = newer;
        } else {
            for error in &newer.errors {
                self.record_error(error, None, None);
            }
        }
    }

    /// Marks the group's resources as deleted, unless there is a `lookup_error`.
    pub fn mark_missing(&mut self, lookup_error: Option<&OperationError>) {
        if let Some(error) = lookup_error {
            return self.record_error(error, None, None);
        }
        for edits in self.edits.values_mut() {
            edits.mark_deleted();
        }
    }

    pub(crate) fn record_error(
        &mut self,
        error: &OperationError,
        key: Option<&str>,
        resource: Option<&str>,
    ) {
        if !error.class.is_deferred() {
            let finding = FindingKind::from(error);
            self.findings.add(finding, key, resource);
        }
        let error = key.map_or_else(|| error.clone(), |key| error.with_key(key));
        push_error(&mut self.errors, error);
    }
}

fn push_error(errors: &mut Vec<OperationError>, error: OperationError) {
    let similar = errors.iter().filter(|other| other.has_same_cause(&error));
    if similar.count() < MAX_ERRORS_PER_CAUSE && !errors.contains(&error) {
        errors.push(error);
    }
}

impl Approval {
    pub fn from_results<'a>(results: impl IntoIterator<Item = &'a GroupResult>) -> Self {
        let mut approval = Self::default();
        for result in results.into_iter().filter(|result| result.has_writes()) {
            approval.groups.insert(result.group.clone());
            for (resource, key, edit) in result.iter_changes() {
                let changes = approval.by_resource.entry(resource.id.clone());
                changes.or_default().push(ApprovedChange {
                    key: key.clone(),
                    old: edit.old.clone(),
                    new: edit.new.clone(),
                });
            }
        }
        approval
    }
}
