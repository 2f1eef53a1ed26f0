//! Resolves the policy for an instance that an ASG has yet to launch. Only its values may propagate.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use crate::model::{Fingerprint, Marker, MarkerState, Resource, ResourceType, TagValue, Tags};
use crate::plan::context::Context;
use crate::plan::sources::candidate::Priority;
use crate::plan::sources::candidate_index::CandidateIndex;
use crate::plan::sources::resolve::{Level, Resolver};

pub(in crate::plan) struct LaunchSimulation<'a> {
    pub asg: &'a Resource,
    pub candidates: &'a CandidateIndex<'a>,
    pub context: &'a Context<'a>,
    /// The unowned tags that the ASG propagates.
    pub unowned: &'a Tags,
    /// The keys of the ASG that keep their value and flag.
    pub unchanged_keys: &'a BTreeSet<Arc<str>>,
}

impl LaunchSimulation<'_> {
    /// Returns the instance's value for `key`, if it is the same for every launch template.
    pub fn find_value(&self, key: &str) -> Option<TagValue> {
        self.candidates.get_ranking(ResourceType::Instance, key)?;
        let templates = self.context.inventory.templates.iter();
        let template_tags = templates.map(|template| template.instance_tags.clone());
        let mut values = template_tags
            .pad_using(1, |_| Tags::new())
            .map(|tags| self.resolve_key(key, tags));
        values.all_equal_value().ok()?
    }

    /// The instance starts without `key`, and without the ASG's tags that the policy gives it anyway.
    fn resolve_key(&self, key: &str, mut launch_defaults: Tags) -> Option<TagValue> {
        let unowned = self.unowned.iter().filter(|(other, _)| *other != key);
        launch_defaults.extend(unowned.map(|(key, value)| (key.clone(), value.clone())));
        let mut instance = Resource::new(
            ResourceType::Instance,
            String::new(),
            launch_defaults.clone(),
        );
        let template_value = instance.tags.remove(key);
        let mut marker = Marker::default();
        for other in self.unchanged_keys.iter().filter(|other| ***other != *key) {
            let tag = self.asg.get_tag(other).filter(|tag| tag.propagate);
            if let Some(tag) = tag.filter(|tag| !self.context.fails_launches(other, &tag.value)) {
                instance
                    .tags
                    .insert(other.to_string(), tag.value.to_string());
                marker.main.extend(
                    self.asg
                        .is_owned(other)
                        .then(|| Fingerprint::new(other, &tag.value)),
                );
            }
        }
        instance.marker = MarkerState::Readable(marker);
        instance.created = Some(self.context.run.now);

        let level = Level::Member(None);
        let mut resolver = Resolver::new(
            &instance,
            level,
            &launch_defaults,
            self.candidates,
            self.context,
        );
        let selected = resolver.find_constant(key)?;
        let value = selected.desired()?;
        let spellings = self.context.policy.spellings;
        let is_implicit = selected.candidate.priority >= Priority::Normalized;
        let replaces_template =
            template_value.is_some_and(|old| spellings.right_value(key, &old) != &**value);
        // Only normalization gives the ASG the same value that a candidate yields to.
        let is_foreign = selected.yields_to.is_some() && !spellings.is_right_key(key);
        (!is_foreign && !(is_implicit && replaces_template)).then(|| value.clone())
    }
}
