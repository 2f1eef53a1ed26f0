//! How often people have used each key and value. nodetag's own tags are copies, so they do not count.

use std::collections::{BTreeMap, BTreeSet};

use super::words::disagrees;
use crate::execute::read::spec::{GroupFilter, ReadSpec};
use crate::model::hint::is_hint;
use crate::model::tag::is_reserved;
use crate::model::{
    AccountRegion, GroupKind, Inventory, MarkerState, ResourceType, TagPolicy, Tags,
};

/// A key such as `Name` has a value for each node. Past so many, new ones are not kept.
const VALUES_KEPT: usize = 2000;

#[derive(Default)]
pub struct Census {
    pub places: BTreeSet<AccountRegion>,
    /// Some of it could not be read.
    pub is_incomplete: bool,
    pub tag_policies: Vec<TagPolicy>,
    /// How many groups each has.
    pub(super) kinds: BTreeMap<GroupKind, usize>,
    pub(super) keys: BTreeMap<String, Uses>,
    clusters: BTreeSet<String>,
}

/// Of one key. Each cluster, node group and resource counts once.
#[derive(Default)]
pub(super) struct Uses {
    pub count: usize,
    /// How many of those have the usual word for it too, with another value.
    pub disagreements: usize,
    pub values: BTreeMap<String, usize>,
}

impl Census {
    /// Reads groups of every kind, with the sources of their tags.
    pub fn make_read_spec() -> ReadSpec<'static> {
        ReadSpec {
            groups: GroupFilter::Kinds {
                kinds: GroupKind::ALL.into(),
                includes_excluded: false,
            },
            resource_types: Some(ResourceType::list_default_targets()),
            cluster_tags: true,
            ..ReadSpec::default()
        }
    }

    /// For a group of the one place that this census counts.
    pub fn add(&mut self, inventory: &Inventory) {
        if inventory.find_exclusion().is_some() {
            return;
        }
        *self.kinds.entry(inventory.group.kind()).or_default() += 1;
        let cluster = inventory.group.cluster().unwrap_or_default();
        if self.clusters.insert(cluster.to_owned()) {
            self.count(&inventory.cluster_tags, &MarkerState::Absent);
        }
        self.count(&inventory.tags, &MarkerState::Absent);
        for resource in inventory.iter_resources() {
            if resource.constraints.exclusion.is_none() {
                self.count(&resource.tags, &resource.marker);
            }
        }
    }

    fn count(&mut self, tags: &Tags, marker: &MarkerState) {
        for (key, value) in tags {
            if !is_reserved(key) && !is_hint(key) && !marker.owns(key, value) {
                let uses = self.keys.entry(key.clone()).or_default();
                uses.count += 1;
                uses.disagreements += usize::from(disagrees(key, value, tags));
                uses.add_value(value, 1);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.places.extend(other.places);
        self.is_incomplete |= other.is_incomplete;
        self.tag_policies.extend(other.tag_policies);
        for (kind, groups) in other.kinds {
            *self.kinds.entry(kind).or_default() += groups;
        }
        for (key, theirs) in &other.keys {
            self.keys.entry(key.clone()).or_default().merge(theirs);
        }
    }

    pub fn has_groups(&self) -> bool {
        !self.kinds.is_empty()
    }
}

impl Uses {
    /// As `Squad` does where most that have it have another `Team`.
    pub fn means_something_else(&self) -> bool {
        self.disagreements * 2 > self.count
    }

    fn add_value(&mut self, value: &str, count: usize) {
        if let Some(known) = self.values.get_mut(value) {
            *known += count;
        } else if self.values.len() < VALUES_KEPT {
            self.values.insert(value.to_owned(), count);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.disagreements += other.disagreements;
        for (value, count) in &other.values {
            self.add_value(value, *count);
        }
    }
}
