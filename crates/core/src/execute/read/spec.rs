//! What a run reads, as data.
//!
//! Every call counts against rate limits that the clusters share. So a run does not read a kind of group that no rule
//! names, a group whose names exclude every rule, or a type that no rule targets, unless it may have tags to prune.

use std::collections::{BTreeMap, BTreeSet};

use self::Requirement::{Optional, Required};
use crate::model::ResourceType::{self, Instance};
use crate::model::{Group, GroupId, GroupKind, Inventory};
use crate::plan::sources::hint;
use crate::policy::matched::Matched;
use crate::policy::placeholder::Field;
use crate::policy::{Policy, Rule};

/// Each field adds to what the rules of `policy` need, unless it says otherwise.
#[derive(Clone, Debug, Default)]
pub struct ReadSpec<'a> {
    pub policy: Option<&'a Policy>,
    pub groups: GroupFilter<'a>,
    /// If set, replaces the types of children that `policy` needs.
    pub resource_types: Option<Vec<ResourceType>>,
    pub templates: bool,
    pub cluster_tags: bool,
}

#[derive(Clone, Debug, Default)]
pub enum GroupFilter<'a> {
    /// The groups that `ReadSpec::policy` can match.
    #[default]
    Matching,
    Kinds {
        kinds: BTreeSet<GroupKind>,
        /// Whether to read a group that has an `Exclusion`.
        includes_excluded: bool,
    },
    /// These groups, each with the types to read in it. Other groups are not even reported.
    Listed(&'a BTreeMap<GroupId, BTreeSet<ResourceType>>),
}

/// What to read of one group, beyond discovery and EKS's description.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupReads {
    pub cluster_tags: bool,
    pub templates: bool,
    pub instance_types: bool,
    pub resources: BTreeMap<ResourceType, Requirement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requirement {
    /// The resources are only pruned, so a denied listing of them does not fail the group.
    Optional,
    Required,
}

impl<'a> ReadSpec<'a> {
    pub fn from_policy(policy: &'a Policy) -> Self {
        Self {
            policy: Some(policy),
            ..Self::default()
        }
    }

    /// Returns the kinds of group to discover.
    pub fn collect_kinds(&self) -> BTreeSet<GroupKind> {
        match &self.groups {
            GroupFilter::Matching => self.policy.map_or_default(Policy::kinds),
            GroupFilter::Kinds { kinds, .. } => kinds.clone(),
            GroupFilter::Listed(groups) => groups.keys().filter_map(|id| id.kind).collect(),
        }
    }

    pub(crate) fn includes_group(&self, group: &Group) -> bool {
        !matches!(self.groups, GroupFilter::Listed(groups) if !groups.contains_key(&group.id()))
    }

    /// Returns false if the result of discovery is enough to plan the group.
    pub(crate) fn needs_reads(&self, inventory: &Inventory) -> bool {
        match self.groups {
            GroupFilter::Matching => self
                .policy
                .is_some_and(|policy| policy.may_match(inventory)),
            GroupFilter::Kinds {
                includes_excluded, ..
            } if includes_excluded => true,
            _ => inventory.find_exclusion().is_none(),
        }
    }

    /// The result is final once EKS has described the group.
    pub fn compute_reads(&self, inventory: &Inventory) -> GroupReads {
        let group = &inventory.group;
        let from_policy = |policy| GroupReads::from_policy(policy, inventory);
        let mut reads = self.policy.map_or_default(from_policy);
        reads.templates |= self.templates;
        reads.cluster_tags |= self.cluster_tags;
        if let Some(resource_types) = &self.resource_types {
            let member_type = group.member_type();
            reads.resources.retain(|key, _| *key == member_type);
            for &resource_type in resource_types {
                reads.add_type(resource_type, group, Required);
            }
        }
        if let GroupFilter::Listed(groups) = self.groups {
            for &listed in groups.get(&group.id()).into_iter().flatten() {
                // An ASG's flags depend on its instances, which may also have inherited its tags.
                let target = if listed.is_asg() { Instance } else { listed };
                reads.add_target(target, group, Required);
            }
        }
        reads
    }
}

impl GroupReads {
    fn from_policy(policy: &Policy, inventory: &Inventory) -> Self {
        let mut reads = Self::default();
        if inventory.find_exclusion().is_some() {
            return reads;
        }
        let matched = Matched::new(policy, inventory);
        for target in ResourceType::iter_all() {
            let is_targeted = |rule: &&Rule| rule.uses_targets() && rule.targets.contains(&target);
            if matched.rules.iter().any(is_targeted) {
                reads.add_target(target, &inventory.group, Required);
            } else if matched.prunes_any() {
                reads.add_target(target, &inventory.group, Optional);
            }
        }
        if matched.granted.has_stopped_any() && inventory.asg.is_some() {
            // Launch safety also applies to the keys of a disabled parameter.
            reads.add_target(Instance, &inventory.group, Required);
        }
        for derive in hint::list_derived(&matched, inventory) {
            reads.templates |= derive.reads_templates(inventory);
            reads.instance_types |= derive.reads_instance_types(inventory);
        }
        reads.cluster_tags = matched.rules.iter().any(|rule| {
            let mut fields = rule.placeholders().map(|placeholder| placeholder.field);
            !rule.inherit.cluster.is_empty() || fields.any(|field| field == Field::ClusterTag)
        });
        reads
    }

    pub fn has_type(&self, resource_type: ResourceType) -> bool {
        self.resources.contains_key(&resource_type)
    }

    /// Adds `resource_type` and the group's members, if `group` can contain that type.
    fn add_type(&mut self, resource_type: ResourceType, group: &Group, requirement: Requirement) {
        let member_type = group.member_type();
        if resource_type.info().parent_type == Some(member_type) {
            let current = self.resources.entry(resource_type).or_insert(requirement);
            *current = requirement.max(*current);
        } else if resource_type != member_type {
            return;
        }
        self.resources.insert(member_type, Required);
    }

    /// Like `add_type`, for a type that is planned. The plan of an instance depends on its launch template.
    fn add_target(&mut self, target: ResourceType, group: &Group, requirement: Requirement) {
        self.add_type(target, group, requirement);
        self.templates |= target == Instance && self.has_type(target);
    }
}
