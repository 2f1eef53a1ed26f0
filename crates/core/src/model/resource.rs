//! A tagged resource of any type.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::constraints::Constraints;
use super::marker::MarkerState;
use super::resource_type::ResourceType;
use super::tag::{MARKER, Tag, TagKey, TagOperation, TagState, TagValue, Tags};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceId {
    pub resource_type: ResourceType,
    /// The EC2 id, or the ASG's name.
    pub id: String,
}

impl ResourceId {
    pub fn new(resource_type: ResourceType, id: &str) -> Self {
        Self {
            resource_type,
            id: id.to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// The EC2 id, or the ASG's name.
    pub id: String,
    pub resource_type: ResourceType,
    /// The id of the instance or persistent volume that it belongs to.
    pub parent: Option<String>,
    /// Modify them with `apply_write`, which also updates `marker`.
    pub tags: Tags,
    pub marker: MarkerState,
    /// The keys that propagate at launch. Empty except on an ASG.
    pub propagating: BTreeSet<String>,
    /// In the type's billing unit. 0 for a stopped instance.
    pub size: u32,
    /// For an instance, the time of its first launch.
    pub created: Option<DateTime<Utc>>,
    pub constraints: Constraints,
    pub instance: Option<Box<InstanceDetails>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstanceDetails {
    pub instance_type: String,
    pub zone: String,
    pub is_spot: bool,
    /// EC2 runs it for a service, such as EKS Auto Mode.
    pub is_operator_managed: bool,
    /// Its root volume, the volumes that are deleted on termination, and its primary interface.
    pub attachments: Vec<ResourceId>,
    pub root_volume: Option<String>,
}

/// An instance as `DescribeInstances` returns it.
#[derive(Clone, Debug)]
pub struct DescribedInstance {
    pub resource: Resource,
    pub is_alive: bool,
    /// It has just started, and EC2 lists no volume for it yet.
    pub lacks_volumes: bool,
}

impl Resource {
    pub fn new(resource_type: ResourceType, id: String, tags: Tags) -> Self {
        Self {
            id,
            resource_type,
            parent: None,
            marker: MarkerState::from_tags(resource_type, &tags),
            tags,
            propagating: BTreeSet::new(),
            size: 0,
            created: None,
            constraints: Constraints::default(),
            instance: None,
        }
    }

    pub fn to_id(&self) -> ResourceId {
        ResourceId::new(self.resource_type, &self.id)
    }

    pub fn is_asg(&self) -> bool {
        self.resource_type.is_asg()
    }

    pub(crate) fn get_tag(&self, key: &str) -> Option<TagState> {
        let value = self.tags.get(key)?;
        Some(TagState {
            value: TagValue::unchecked(value),
            owned: self.marker.owns(key, value),
            propagate: self.propagating.contains(key),
        })
    }

    pub(crate) fn has_tag(&self, key: &str, value: &str) -> bool {
        self.tags.get(key).is_some_and(|current| current == value)
    }

    /// Returns false for a reserved key, even if a forged marker claims it.
    pub(crate) fn is_owned(&self, key: &str) -> bool {
        let is_claimed = |value: &String| self.marker.owns(key, value);
        TagKey::is_writable(key) && self.tags.get(key).is_some_and(is_claimed)
    }

    pub(crate) fn iter_owned_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.tags.keys().map(String::as_str);
        keys.filter(|key| self.is_owned(key))
    }

    /// Returns the ids of the resources of `resource_type` that are attached to this instance.
    pub(crate) fn iter_attachments(
        &self,
        resource_type: ResourceType,
    ) -> impl Iterator<Item = &String> {
        let attachments = self
            .instance
            .iter()
            .flat_map(|details| &details.attachments);
        let of_type =
            attachments.filter(move |attachment| attachment.resource_type == resource_type);
        of_type.map(|attachment| &attachment.id)
    }

    /// Changes the tag in memory, as a successful call would.
    pub(crate) fn apply_write(&mut self, operation: TagOperation, tag: &Tag) {
        let key = tag.key.to_string();
        self.tags.remove(&key);
        self.propagating.remove(&key);
        if operation == TagOperation::Set {
            self.propagating.extend(tag.propagate.then(|| key.clone()));
            self.tags.insert(key, tag.value.to_string());
        }
        if &*tag.key == MARKER {
            self.marker = MarkerState::from_tags(self.resource_type, &self.tags);
        }
    }
}
