//! The state of one group, as read from AWS.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster_tags::ClusterRefs;
use super::constraints::{CNI_KEYS, Exclusion, KARPENTER_KEYS};
use super::group::{Group, GroupKind};
use super::resource::Resource;
use super::resource_type::ResourceType;
use super::storage::{CLUSTER_KEYS, is_persistent};
use super::tag::{AUTO_MODE_POOL, IGNORE, MARKER, Tags};

/// The account and region of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct AccountRegion {
    pub account: String,
    pub region: String,
}

/// Whether `name` has the format of a region name, such as `us-gov-west-1`.
pub fn is_region(name: &str) -> bool {
    let is_lowercase_word =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_lowercase());
    let (prefix, number) = name.rsplit_once('-').unwrap_or_default();
    prefix.contains('-') && prefix.split('-').all(is_lowercase_word) && number.parse::<u8>().is_ok()
}

/// Discovery sets `group`, `asg` and `members`. The other fields are read only if the policy requires them.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub account_region: AccountRegion,
    pub group: Group,
    pub exclusion: Option<Exclusion>,
    pub asg: Option<Asg>,
    /// The ids of its instances, or of its persistent volumes.
    pub members: BTreeSet<String>,
    /// The EKS node group's tags, or the fleet request's.
    pub tags: Tags,
    pub eks: EksDetails,
    pub cluster_tags: Tags,
    /// The policy reads the cluster's tags, and the cluster does not exist in EKS.
    pub is_cluster_deleted: bool,
    /// The launch templates that the ASG references. Deleted templates are omitted.
    pub templates: Vec<LaunchTemplate>,
    /// IPv4 addresses per interface, by instance type.
    pub addresses: BTreeMap<String, u32>,
    /// Every resource except the ASG. Members are sorted by id, and each is followed by its children.
    /// Instances that are terminated or shutting down are omitted.
    pub resources: Vec<Resource>,
    /// Instances that EC2 does not return yet, or returns without their volumes.
    pub pending_instances: BTreeSet<String>,
    /// The ids of the group's snapshots that discovery requested.
    pub found_snapshots: BTreeSet<String>,
    /// Maps the id of each persistent volume that is attached to a node of another cluster to that cluster.
    pub cross_cluster_volumes: BTreeMap<String, String>,
}

impl Inventory {
    /// Returns the ASG, then the other resources.
    pub fn iter_resources(&self) -> impl Iterator<Item = &Resource> {
        self.asg_resource().into_iter().chain(&self.resources)
    }

    pub(crate) fn asg_resource(&self) -> Option<&Resource> {
        self.asg.as_ref().map(|asg| &asg.resource)
    }

    /// Returns each member with its children.
    pub(crate) fn iter_trees(&self) -> impl Iterator<Item = (&Resource, &[Resource])> {
        let trees = self.resources.chunk_by(|_, next| next.parent.is_some());
        trees.filter_map(<[Resource]>::split_first)
    }

    pub fn iter_instances(&self) -> impl Iterator<Item = &Resource> {
        let resources = self.resources.iter();
        resources.filter(|resource| resource.resource_type == ResourceType::Instance)
    }

    pub(crate) fn has_no_instances(&self) -> bool {
        self.pending_instances.is_empty() && self.iter_instances().next().is_none()
    }

    /// Appends an instance or a persistent volume, and sets its constraints.
    pub fn add_member(&mut self, mut member: Resource) {
        member.constraints.exclusion = self.find_member_exclusion(&member);
        if self.group.kind() == GroupKind::Karpenter {
            member.constraints.reserved_keys = KARPENTER_KEYS;
        }
        self.resources.push(member);
    }

    /// Inserts the result of `find_children` after each member.
    pub fn add_children(&mut self, mut find_children: impl FnMut(&Resource) -> Vec<Resource>) {
        let mut remaining = std::mem::take(&mut self.resources).into_iter().peekable();
        while let Some(parent) = remaining.next() {
            let children = find_children(&parent).into_iter();
            let children: Vec<_> = children
                .filter_map(|child| link_child(child, &parent))
                .collect();
            self.resources.push(parent);
            let siblings = std::iter::from_fn(|| remaining.next_if(|next| next.parent.is_some()));
            self.resources.extend(siblings.chain(children));
        }
    }

    fn find_member_exclusion(&self, member: &Resource) -> Option<Exclusion> {
        let is_service_managed = member.tags.contains_key(AUTO_MODE_POOL)
            || member
                .instance
                .iter()
                .any(|details| details.is_operator_managed);
        // Only these kinds get a member's cluster from its tags.
        let clusters = match self.group.kind() {
            GroupKind::Karpenter if is_service_managed => return Some(Exclusion::ServiceManaged),
            GroupKind::Karpenter | GroupKind::SpotFleet => {
                ClusterRefs::from_tags(&member.tags).merge(ClusterRefs::from_tags(&self.tags))
            }
            GroupKind::Storage => ClusterRefs::from_tags_with_keys(&member.tags, &CLUSTER_KEYS),
            _ => ClusterRefs::default(),
        };
        let conflict = clusters.format_conflict().map(Exclusion::MultipleClusters);
        conflict.or_else(|| find_opt_out(&member.tags))
    }

    /// Returns the reason why the whole group is skipped, if any.
    pub(crate) fn find_exclusion(&self) -> Option<Exclusion> {
        let asg_opt_out = self.asg_resource().and_then(|asg| find_opt_out(&asg.tags));
        self.exclusion
            .clone()
            .or(asg_opt_out)
            .or_else(|| find_opt_out(&self.tags))
    }

    /// Whether this is a storage group whose cluster is deleted. The cluster's tags are then unknown.
    pub(crate) fn is_orphaned(&self) -> bool {
        self.group.is_storage() && self.is_cluster_deleted
    }

    pub(crate) fn list_template_refs(&self) -> Vec<TemplateRef> {
        Vec::from_iter(self.asg.iter().flat_map(|asg| asg.templates.clone()))
    }

    /// Returns the template of `instance`, or else the first: an ASG's overrides can reference several.
    pub(crate) fn find_launch_template(&self, instance: &Resource) -> Option<&LaunchTemplate> {
        let template_id = instance.tags.get("aws:ec2launchtemplate:id");
        let matching = self
            .templates
            .iter()
            .find(|template| Some(&template.id) == template_id);
        matching.or(self.templates.first())
    }

    /// Returns the first non-empty list of instance types: EKS's, the ASG's, or the launch templates'.
    pub(crate) fn list_instance_types(&self) -> Vec<&str> {
        let asg_types = self
            .asg
            .iter()
            .flat_map(|asg| &asg.instance_types)
            .collect();
        let template_types = self
            .templates
            .iter()
            .flat_map(|template| &template.instance_type)
            .collect();
        let lists: [Vec<&String>; 3] = [
            self.eks.instance_types.iter().collect(),
            asg_types,
            template_types,
        ];
        lists
            .into_iter()
            .find(|list| !list.is_empty())
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect()
    }
}

fn find_opt_out(tags: &Tags) -> Option<Exclusion> {
    tags.contains_key(IGNORE).then_some(Exclusion::Tagged)
}

/// Returns `None` for a persistent volume, which belongs to a storage group even while it is attached to a node.
fn link_child(mut child: Resource, parent: &Resource) -> Option<Resource> {
    let root_volume = parent
        .instance
        .as_ref()
        .and_then(|details| details.root_volume.as_ref());
    match child.resource_type {
        ResourceType::Volume if root_volume != Some(&child.id) && is_persistent(&child.tags) => {
            return None;
        }
        ResourceType::Interface => {
            child.constraints.reserved_keys = CNI_KEYS;
            child.created = parent.created;
        }
        _ => {}
    }
    let inherited = parent.constraints.exclusion.clone();
    child.constraints.exclusion = inherited.or_else(|| find_opt_out(&child.tags));
    child.parent = Some(parent.id.clone());
    Some(child)
}

#[derive(Clone, Debug, Default)]
pub struct EksDetails {
    pub arn: String,
    pub labels: Tags,
    pub taints: Vec<Taint>,
    pub ami_type: Option<String>,
    pub disk_gib: Option<u32>,
    pub instance_types: Vec<String>,
    pub updating: bool,
    pub deleting: bool,
}

#[derive(Clone, Debug)]
pub struct Taint {
    pub key: String,
    pub value: String,
    /// In EKS's format, such as `NO_SCHEDULE`.
    pub effect: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Asg {
    pub resource: Resource,
    pub templates: BTreeSet<TemplateRef>,
    pub instance_types: Vec<String>,
    pub has_warm_pool: bool,
}

impl Asg {
    pub(crate) fn has_marker(&self) -> bool {
        self.resource.tags.contains_key(MARKER)
    }
}

/// The tags of an ASG that nodetag does not own, without the marker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct UnownedTags {
    pub all: Tags,
    pub propagating: Tags,
}

impl UnownedTags {
    pub fn new(asg: &Resource) -> Self {
        let mut unowned = Self::default();
        for (key, value) in &asg.tags {
            if key != MARKER && !asg.marker.owns(key, value) {
                unowned.insert(key, value, asg.propagating.contains(key));
            }
        }
        unowned
    }

    pub fn insert(&mut self, key: &str, value: &str, propagates: bool) {
        self.all.insert(key.to_owned(), value.to_owned());
        if propagates {
            self.propagating.insert(key.to_owned(), value.to_owned());
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.all.remove(key);
        self.propagating.remove(key);
    }
}

/// An ASG's reference to a launch template version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TemplateRef {
    pub id: Option<String>,
    pub name: Option<String>,
    /// A number, `$Latest` or `$Default`.
    pub version: String,
}

#[derive(Clone, Debug, Default)]
pub struct LaunchTemplate {
    pub id: String,
    pub instance_tags: Tags,
    pub volume_tags: Tags,
    pub exposes_tags: bool,
    pub instance_type: Option<String>,
    /// Sizes in GiB, by device name.
    pub disks: BTreeMap<String, u32>,
}

impl LaunchTemplate {
    pub(crate) fn get_tags(&self, resource_type: ResourceType) -> Option<&Tags> {
        match resource_type {
            ResourceType::Instance => Some(&self.instance_tags),
            ResourceType::Volume => Some(&self.volume_tags),
            _ => None,
        }
    }
}
