//! One look at the node group: which of its resources have the probe's key.

use std::collections::BTreeMap;

use crate::execute::disposition::RunRecord;
use crate::execute::read::spec::{GroupFilter, ReadSpec};
use crate::execute::run::{Listener, ProgressCount};
use crate::execute::write::group_result::GroupResult;
use crate::model::text::pluralize;
use crate::model::{GroupKind, Inventory, OperationError, Resource, ResourceId, ResourceType};
use crate::plan::Plan;
use crate::policy::probe::VALUES;

/// For a step: reads the types that the probe's rule targets in a managed group, whatever the policy says of it.
pub fn make_step_spec() -> ReadSpec<'static> {
    ReadSpec {
        groups: GroupFilter::Kinds {
            kinds: [GroupKind::Managed].into(),
            includes_excluded: true,
        },
        resource_types: Some(ResourceType::list_default_targets()),
        ..ReadSpec::default()
    }
}

/// For the preflight: reads everything that the function can plan from.
pub fn make_preflight_spec() -> ReadSpec<'static> {
    ReadSpec {
        resource_types: Some(ResourceType::iter_all().collect()),
        templates: true,
        cluster_tags: true,
        ..make_step_spec()
    }
}

/// Keeps the one group that a run reads.
#[derive(Default)]
pub struct GroupListener {
    inventory: Option<Box<Inventory>>,
    errors: Vec<OperationError>,
}

impl Listener for GroupListener {
    fn on_planned(&mut self, inventory: &Inventory, _: &Plan) {
        self.inventory = Some(Box::new(inventory.clone()));
    }

    fn on_finished(&mut self, progress: GroupResult, _: ProgressCount) {
        self.errors.extend(progress.errors);
    }
}

impl GroupListener {
    /// None if there is no such group. It fails if any read or write did.
    pub fn into_group(self, record: &RunRecord) -> Result<Option<Box<Inventory>>, OperationError> {
        let mut errors = record.discovery_errors().into_iter().chain(&self.errors);
        match errors.next() {
            Some(problem) => Err(problem.clone()),
            None => Ok(self.inventory),
        }
    }
}

/// The key's value on each resource that was read.
#[derive(Debug, Default)]
pub(super) struct Look(pub BTreeMap<ResourceId, Option<String>>);

impl Look {
    pub fn new(inventory: &Inventory, key: &str) -> Self {
        let with_value = |resource: &Resource| (resource.to_id(), resource.tags.get(key).cloned());
        Self(inventory.iter_resources().map(with_value).collect())
    }

    /// The resources that have one of the probe's values, each with that value.
    pub fn ours(&self) -> impl Iterator<Item = (&ResourceId, &str)> {
        self.tagged().filter(|(_, value)| VALUES.contains(value))
    }

    pub fn theirs(&self) -> impl Iterator<Item = &ResourceId> {
        let with_other_values = self.tagged().filter(|(_, value)| !VALUES.contains(value));
        with_other_values.map(|(resource, _)| resource)
    }

    fn tagged(&self) -> impl Iterator<Item = (&ResourceId, &str)> {
        let all = self.0.iter();
        all.filter_map(|(resource, value)| Some((resource, value.as_deref()?)))
    }

    pub fn ours_on_asg(&self) -> Option<(&ResourceId, &str)> {
        self.ours()
            .find(|(resource, _)| resource.resource_type == ResourceType::Asg)
    }
}

/// `the ASG, 2 instances and 2 volumes`.
pub(super) fn counted<'a>(resources: impl IntoIterator<Item = &'a ResourceId>) -> String {
    let mut by_type = BTreeMap::<ResourceType, usize>::new();
    for resource in resources {
        *by_type.entry(resource.resource_type).or_default() += 1;
    }
    let phrase = |(resource_type, many): (ResourceType, usize)| match resource_type {
        ResourceType::Asg => "the ASG".to_owned(),
        _ => pluralize(many, resource_type.noun()),
    };
    in_a_sentence(by_type.into_iter().map(phrase).collect())
}

/// `a, b and c`.
pub(super) fn in_a_sentence(mut items: Vec<String>) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() {
        last
    } else {
        format!("{} and {last}", items.join(", "))
    }
}
