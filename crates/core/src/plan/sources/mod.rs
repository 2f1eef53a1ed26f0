//! The policy as a source of intents. `candidate_index` ranks the rules' candidates for each key, `resolve` selects
//! one for each resource, and `evaluate` computes its value. `hint` gives the candidates of `autoscaler`.

pub(crate) mod candidate;
pub(super) mod candidate_index;
mod deleted_cluster;
mod evaluate;
pub(crate) mod hint;
pub(super) mod resolve;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use self::candidate_index::CandidateIndex;
use self::resolve::{Level, Resolver};
use super::change::{Action, Change};
use super::context::{Context, Purpose};
use super::intent_source::{GroupIntents, IntentSource, ResourceIntents};
use super::propagation::launch_simulation::LaunchSimulation;
use super::resource_plan::ResourcePlan;
use crate::model::{Resource, Tags, UnownedTags};
use crate::policy::Policy;

impl IntentSource for Policy {
    fn purpose(&self) -> Purpose {
        Purpose::Enforce
    }

    fn policy(&self) -> &Policy {
        self
    }

    fn for_group<'a>(&'a self, context: &Context<'a>) -> Box<dyn GroupIntents + 'a> {
        let asg = context.inventory.asg_resource();
        let unowned = asg.map_or_default(UnownedTags::new);
        let candidates = Rc::new(CandidateIndex::new(
            context.policy,
            context.inventory,
            unowned,
        ));
        Box::new(PolicyIntents {
            for_asg: candidates.clone(),
            for_members: candidates,
            parent_values: Tags::new(),
        })
    }
}

struct PolicyIntents<'a> {
    /// Built from the ASG's current unowned tags.
    for_asg: Rc<CandidateIndex<'a>>,
    /// Built from the ASG's unowned tags after its plan.
    for_members: Rc<CandidateIndex<'a>>,
    /// The unowned values that the latest member passes on to its children.
    parent_values: Tags,
}

impl PolicyIntents<'_> {
    fn get_asg_intents(&self, asg: &Resource, context: &Context) -> ResourceIntents {
        let simulation = LaunchSimulation {
            asg,
            candidates: &self.for_asg,
            context,
            unowned: &self.for_asg.asg_tags.propagating,
            unchanged_keys: context.pinned_keys,
        };
        let level = Level::Asg(&|key| simulation.find_value(key));
        let no_defaults = Tags::new();
        let resolver = Resolver::new(asg, level, &no_defaults, &self.for_asg, context);
        let mut intents = resolver.resolve_all().into_intents();
        intents.findings = self.for_asg.findings.clone();
        intents
    }
}

impl GroupIntents for PolicyIntents<'_> {
    fn get_intents(
        &mut self,
        resource: &Resource,
        parent: Option<&Resource>,
        context: &Context,
    ) -> Option<ResourceIntents> {
        if resource.is_asg() {
            return Some(self.get_asg_intents(resource, context));
        }
        // An exclusion is reported for the member, and not again for its children.
        if parent.is_some_and(|parent| parent.constraints.exclusion.is_some()) {
            return None;
        }
        let candidates = &self.for_members;
        let member = parent.unwrap_or(resource);
        let template = context.inventory.find_launch_template(member);
        let template_tags = template.and_then(|template| template.get_tags(resource.resource_type));
        let mut launch_defaults = template_tags.map_or_default(Tags::clone);
        if let Some(parent) = parent {
            let level = Level::Child(parent, &self.parent_values);
            let resolver = Resolver::new(resource, level, &launch_defaults, candidates, context);
            return Some(resolver.resolve_all().into_intents());
        }
        launch_defaults.extend(candidates.asg_tags.propagating.clone());
        let level = Level::Member(Some(resource));
        let resolver =
            Resolver::new(resource, level, &launch_defaults, candidates, context).resolve_all();
        self.parent_values = resolver.collect_yielded_values();
        Some(resolver.into_intents())
    }

    fn set_asg_plan(&mut self, asg: &Resource, plan: &ResourcePlan) {
        let unowned = plan.collect_unowned_tags(asg);
        if unowned != self.for_members.asg_tags {
            self.for_members = self.for_asg.with_asg_tags(unowned).into();
        }
    }

    fn select_propagating_keys(
        &self,
        asg: &Resource,
        plan: &ResourcePlan,
        context: &Context,
    ) -> BTreeSet<Arc<str>> {
        let changes = || plan.changes.values();
        // A tag that a rename makes unowned still stops propagating if it fails launches.
        let mut unowned = self.for_members.asg_tags.propagating.clone();
        unowned.retain(|key, value| {
            let is_taken_over = |change: &Change| change.performs(Action::TakeOver);
            !(plan.changes.get(&**key).is_some_and(is_taken_over)
                && context.fails_launches(key, value))
        });
        let unchanged = changes().filter(|change| change.keeps_flag() || change.is_immutable());
        let unchanged_keys = unchanged
            .map(|change| &change.key)
            .chain(context.pinned_keys);
        let simulation = LaunchSimulation {
            asg,
            candidates: &self.for_members,
            context,
            unowned: &unowned,
            unchanged_keys: &unchanged_keys.cloned().collect(),
        };
        let should_propagate = |change: &&Change| {
            // nodetag never sets the flag of an unowned tag.
            let Some(tag) = change.after.as_ref().filter(|it| it.owned || it.propagate) else {
                return false;
            };
            // Once its alias is gone, no rule has a value for a rename's target. A later run would stop an owned one.
            let is_rename_target =
                !tag.owned && changes().any(|alias| alias.renamed_to() == Some(&change.key));
            change.intent.provenance.selected.is_some()
                && ((is_rename_target && change.is_launch_value())
                    || simulation.find_value(&change.key).as_ref() == Some(&tag.value))
        };
        let selected = changes().filter(should_propagate);
        selected.map(|change| change.key.clone()).collect()
    }
}
