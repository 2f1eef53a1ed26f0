//! Plans the deletes of a cleanup, for the same writer as a policy's. So the markers shrink, or go, with the tags.

use super::look::make_step_spec;
use crate::execute::job::JobSpec;
use crate::model::{Inventory, Resource, ResourceType};
use crate::plan::context::{Context, Purpose};
use crate::plan::intent::{self, Intent};
use crate::plan::intent_source::{GroupIntents, IntentSource, ResourceIntents};
use crate::policy::Policy;
use crate::policy::probe::VALUES;

/// It goes by the probe's values alone. Neither the stored policy nor `nodetag:ignore` keeps one of those in place.
pub struct Removal<'a> {
    key: &'a str,
    no_rules: Policy,
}

impl<'a> Removal<'a> {
    pub fn new(key: &'a str) -> Self {
        let no_rules = Policy::default();
        Self { key, no_rules }
    }
}

fn has_probe_value(resource: &Resource, key: &str) -> bool {
    VALUES.iter().any(|value| resource.has_tag(key, value))
}

/// Whether `resource` has the probe's tag, or a marker that still claims it.
fn is_leftover(resource: &Resource, key: &str) -> bool {
    has_probe_value(resource, key) || VALUES.iter().any(|value| resource.marker.owns(key, value))
}

pub(super) fn leftovers<'i>(
    inventory: &'i Inventory,
    key: &str,
) -> impl Iterator<Item = &'i Resource> {
    inventory
        .iter_resources()
        .filter(move |resource| is_leftover(resource, key))
}

impl<'a> From<&'a Removal<'a>> for JobSpec<'a> {
    fn from(removal: &'a Removal) -> Self {
        let mut reads = make_step_spec();
        // A stored `inherit: "*"` can pass the node group's tag on to any type.
        reads.resource_types = Some(ResourceType::iter_all().collect());
        Self {
            reads,
            intent_source: Some(removal),
        }
    }
}

impl IntentSource for Removal<'_> {
    fn purpose(&self) -> Purpose {
        Purpose::Cleanup
    }

    fn policy(&self) -> &Policy {
        &self.no_rules
    }

    fn for_group<'a>(&'a self, _: &Context<'a>) -> Box<dyn GroupIntents + 'a> {
        Box::new(self)
    }
}

impl GroupIntents for &Removal<'_> {
    fn get_intents(
        &mut self,
        resource: &Resource,
        _: Option<&Resource>,
        _: &Context,
    ) -> Option<ResourceIntents> {
        let mut intents = ResourceIntents::keep_owned(resource);
        if has_probe_value(resource, self.key) {
            let intent = Intent::Remove(intent::Removal::Explicit);
            intents.by_key.insert(self.key.into(), intent.into());
        }
        is_leftover(resource, self.key).then_some(intents)
    }
}
