//! The traits through which the policy, `undo` and `verify` give the planner their intents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::context::{Context, Purpose};
use super::findings::kind::KeyedFinding;
use super::intent::KeyIntent;
use super::resource_plan::ResourcePlan;
use crate::model::Resource;
use crate::policy::Policy;

pub trait IntentSource {
    fn purpose(&self) -> Purpose;
    /// The policy whose settings, such as `never_touch`, the guards apply.
    fn policy(&self) -> &Policy;
    fn for_group<'a>(&'a self, context: &Context<'a>) -> Box<dyn GroupIntents + 'a>;
}

/// The planner asks for the ASG's intents first, then for each member's, each followed by its children's.
pub trait GroupIntents {
    /// `None` omits `resource` from the plan.
    fn get_intents(
        &mut self,
        resource: &Resource,
        parent: Option<&Resource>,
        context: &Context,
    ) -> Option<ResourceIntents>;

    /// Receives the ASG's plan before each pass over the members.
    fn set_asg_plan(&mut self, _asg: &Resource, _plan: &ResourcePlan) {}

    /// Returns the keys in the ASG's plan that are to propagate if that is safe.
    fn select_propagating_keys(
        &self,
        _: &Resource,
        plan: &ResourcePlan,
        _: &Context,
    ) -> BTreeSet<Arc<str>> {
        let changes = plan.changes.values();
        let propagating = changes.filter(|change| change.propagates_after());
        propagating.map(|change| change.key.clone()).collect()
    }
}

#[derive(Default)]
pub struct ResourceIntents {
    /// Must include every owned key, or the marker loses it.
    pub(crate) by_key: BTreeMap<Arc<str>, KeyIntent>,
    pub(crate) findings: Vec<KeyedFinding>,
}

impl ResourceIntents {
    /// Returns `Intent::Keep` for each owned key of `resource`.
    pub(crate) fn keep_owned(resource: &Resource) -> Self {
        let keys = resource.iter_owned_keys();
        Self {
            by_key: keys.map(|key| (key.into(), KeyIntent::default())).collect(),
            findings: Vec::new(),
        }
    }
}
