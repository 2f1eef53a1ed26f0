//! The state of one group while it is loaded: the data from AWS, and from the run's requests.
//!
//! In a group of more than `LARGE_GROUP` instances, launch and start events read only their own instances
//! (`instance_filter`), so the cost of a launch does not grow with the group. If the plan then writes the ASG, the
//! group is expanded: it is read in full and replanned. While EC2 keeps rejecting a value that should propagate, the
//! ASG always needs a write, so every launch reads the full group.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};

use super::discovery_queries::{LARGE_GROUP, MAX_EC2_FILTER_VALUES};
use super::spec::{GroupReads, Requirement};
use crate::input::event::{EventEvidence, Request};
use crate::model::ResourceType::{self, Instance, Interface, Volume};
use crate::model::tag::ASG_NAME;
use crate::model::{
    DescribedAttachment, DescribedInstance, ErrorClass, Inventory, OperationError, Resource,
};

/// The resources by id from a read that groups share, or the error of that read for one group.
pub type DescribeResult<'a, T> = Result<&'a BTreeMap<String, T>, &'a OperationError>;

#[derive(Clone, Debug, Default)]
pub struct GroupState {
    pub inventory: Inventory,
    /// The instances that have started, according to recent events.
    pub launched_instances: BTreeSet<String>,
    /// The only instances to read. `None` for the full group.
    pub instance_filter: Option<BTreeSet<String>>,
    /// The first read error. If it is set, the group is not planned.
    pub failure: Option<OperationError>,
    /// By id, the volumes and interfaces that cannot be parsed, or whose snapshots cannot. The rest is planned.
    pub unreadable: BTreeMap<String, OperationError>,
    pub reads: GroupReads,
    pub(crate) evidence: Vec<EventEvidence>,
    /// Whether `instance_filter` was removed because the ASG needs a write.
    pub(crate) was_expanded: bool,
    /// The denial that prevents pruning snapshots.
    pub(crate) snapshots_denied: Option<OperationError>,
}

impl GroupState {
    pub fn new(inventory: Inventory, requests: &[&Request], now: DateTime<Utc>) -> Self {
        let mut state = Self::default();
        let iter_requests = || requests.iter().filter(|request| request.covers(&inventory));
        for request in iter_requests() {
            let is_recent = !request.is_old(now);
            let launched = request.started().filter(|_| is_recent);
            state.launched_instances.extend(launched.cloned());
            if is_recent || matches!(request.evidence, EventEvidence::MarkersDeleted { .. }) {
                state.evidence.push(request.evidence.clone());
            }
        }
        if inventory.members.len() > LARGE_GROUP {
            // `None`, which selects the full group, unless every request is a launch.
            let launched = iter_requests().map(|request| request.started().cloned());
            state.instance_filter = launched.collect();
        }
        Self { inventory, ..state }
    }

    pub(crate) fn member_count(&self) -> usize {
        let filter = self.instance_filter.as_ref();
        filter.unwrap_or(&self.inventory.members).len()
    }

    pub(crate) fn has_no_instances(&self) -> bool {
        self.instance_filter.is_none() && self.inventory.has_no_instances()
    }

    /// Returns true if, according to discovery, the group may have an instance to test a value on.
    pub(crate) fn may_have_instances(&self) -> bool {
        let is_listed = self.member_count() > 0 || !self.launched_instances.is_empty();
        !self.inventory.group.is_storage() && (is_listed || self.get_warm_pool_to_list().is_some())
    }

    pub(crate) fn expand_to_full_group(&mut self) {
        self.instance_filter = None;
        self.was_expanded = true;
        self.inventory.templates.clear();
        self.inventory.resources.clear();
        self.inventory.pending_instances.clear();
    }

    /// Records `error` and cancels the group's remaining reads.
    pub fn record_failure(&mut self, error: &OperationError) {
        self.failure.get_or_insert_with(|| error.clone());
        self.reads = GroupReads::default();
    }

    /// Returns the name of the ASG if its warm pool must be listed: the ASG's description omits those instances.
    pub(crate) fn get_warm_pool_to_list(&self) -> Option<&str> {
        let asg = self.inventory.asg.as_ref()?;
        (asg.has_warm_pool && self.instance_filter.is_none()).then_some(&asg.resource.id)
    }

    /// Returns the name of the ASG if all its instances are needed: it selects them with one filter value.
    pub fn get_asg_to_list(&self) -> Option<&str> {
        let is_full_read = self.reads.has_type(Instance) && self.instance_filter.is_none();
        let needs_all = is_full_read && self.member_count() > 0;
        self.inventory.group.asg().filter(|_| needs_all)
    }

    pub fn list_instances_to_read(&self) -> Vec<&String> {
        let members = &self.inventory.members;
        match &self.instance_filter {
            _ if !self.reads.has_type(Instance) => Vec::new(),
            Some(instance_filter) => instance_filter.iter().collect(),
            None => members.union(&self.launched_instances).collect(),
        }
    }

    /// Returns the ids for `load_by_id`: the members of a storage group, or the attachments of the loaded instances.
    pub fn list_ids_to_read(&self, resource_type: ResourceType) -> Vec<&String> {
        if !self.reads.has_type(resource_type) {
            Vec::new()
        } else if resource_type == self.inventory.group.member_type() {
            self.inventory.members.iter().collect()
        } else {
            let instances = self.inventory.iter_instances();
            let ids = instances.flat_map(|instance| instance.iter_attachments(resource_type));
            ids.collect()
        }
    }

    /// Returns the ids of the members whose children `load_by_parent` needs.
    pub fn list_parents_to_read(&self, resource_type: ResourceType) -> Vec<&String> {
        let is_needed = self.reads.has_type(resource_type);
        Vec::from_iter(self.inventory.members.iter().filter(|_| is_needed))
    }

    /// Returns `None` if the group does not need `resource_type`, or if the read failed, which fails the group.
    fn check_result<'a, T>(
        &mut self,
        resource_type: ResourceType,
        result: DescribeResult<'a, T>,
    ) -> Option<&'a BTreeMap<String, T>> {
        let result = self.reads.has_type(resource_type).then_some(result)?;
        result.inspect_err(|error| self.record_failure(error)).ok()
    }

    /// Adds the group's instances from `result`. Call it before the other `load_` methods.
    pub fn load_instances(&mut self, result: DescribeResult<DescribedInstance>) {
        let Some(by_id) = self.check_result(Instance, result) else {
            return;
        };
        for id in Vec::from_iter(self.list_instances_to_read().into_iter().cloned()) {
            let is_listed = self.inventory.members.contains(&id);
            let Some(described) = by_id.get(&id) else {
                if is_listed || self.launched_instances.contains(&id) {
                    self.inventory.pending_instances.insert(id);
                }
                continue;
            };
            // The ASG may not list a launched instance yet, or the instance may have been detached since.
            let instance = &described.resource;
            let asg_name = instance.tags.get(ASG_NAME).map(String::as_str);
            if !described.is_alive || !(is_listed || asg_name == self.inventory.group.asg()) {
                continue;
            }
            let lacks_interface = instance.iter_attachments(Interface).next().is_none();
            if (described.lacks_volumes && self.reads.has_type(Volume))
                || (lacks_interface && self.reads.has_type(Interface))
            {
                self.inventory.pending_instances.insert(id);
            }
            self.inventory.add_member(instance.clone());
        }
    }

    /// Adds the resources of `list_ids_to_read`. An instance is pending while one of its attachments is missing.
    pub fn load_by_id(
        &mut self,
        resource_type: ResourceType,
        result: DescribeResult<DescribedAttachment>,
    ) {
        let Some(by_id) = self.check_result(resource_type, result) else {
            return;
        };
        let find_resource = |id: &String| Some(by_id.get(id)?.resource.clone());
        let inventory = &mut self.inventory;
        if resource_type == inventory.group.member_type() {
            let members = Vec::from_iter(inventory.members.iter().filter_map(find_resource));
            for member in members {
                inventory.add_member(member);
            }
            return;
        }
        let is_missing = |id: &String| !by_id.contains_key(id) && !self.unreadable.contains_key(id);
        let mut pending = Vec::new();
        inventory.add_children(|instance| {
            let iter_ids = || instance.iter_attachments(resource_type);
            pending.extend(iter_ids().any(is_missing).then(|| instance.id.clone()));
            iter_ids().filter_map(find_resource).collect()
        });
        inventory.pending_instances.extend(pending);
    }

    /// Adds children from `result`, whose keys are the ids of their parents.
    pub fn load_by_parent(
        &mut self,
        resource_type: ResourceType,
        result: DescribeResult<Vec<Resource>>,
    ) {
        let is_optional = self.reads.resources.get(&resource_type) == Some(&Requirement::Optional);
        if let Err(error) = result
            && is_optional
            && error.class == ErrorClass::Denied
        {
            self.snapshots_denied = Some(error.clone());
        } else if let Some(by_parent) = self.check_result(resource_type, result) {
            let find_children =
                |parent: &Resource| by_parent.get(&parent.id).map_or_default(Vec::clone);
            self.inventory.add_children(find_children);
        }
    }

    /// Returns the ids of the launched instances and their children, each with the id of its instance.
    pub(crate) fn index_launched_resources(&self) -> BTreeMap<String, String> {
        let pairs = self.inventory.resources.iter().filter_map(|resource| {
            let instance_id = resource.parent.as_ref().unwrap_or(&resource.id);
            let is_launched = self.launched_instances.contains(instance_id);
            is_launched.then(|| (resource.id.clone(), instance_id.clone()))
        });
        pairs.collect()
    }
}

/// Returns the ids of the instances whose volumes are read concurrently with them, by instance id, which saves a launch
/// one round trip. The list is empty unless `chunk` has a launch and the ids fit in one call.
pub fn list_volume_prefetch_instances(chunk: &[GroupState]) -> Vec<&String> {
    let iter_groups = || chunk.iter().filter(|group| group.reads.has_type(Volume));
    let is_launch = iter_groups().any(|group| !group.launched_instances.is_empty());
    let ids = Vec::from_iter(iter_groups().flat_map(GroupState::list_instances_to_read));
    let should_prefetch = is_launch && ids.len() <= MAX_EC2_FILTER_VALUES;
    if should_prefetch { ids } else { Vec::new() }
}
