//! Turns goals into intents. The planner applies its guards to them as to a policy's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::goal::{Goal, Goals, Verdict, Wanted, looks_alike};
use super::history::History;
use super::launch::at_launch;
use crate::model::tag::{IGNORE, MAX_VALUE_LENGTH};
use crate::model::{GroupKind, Inventory, Resource, TagKey, TagState, TagValue, ValidationError};
use crate::plan::context::Context;
use crate::plan::findings::kind::FindingKind;
use crate::plan::intent::{Intent, KeyIntent};
use crate::plan::intent_source::{GroupIntents, ResourceIntents};
use crate::plan::resource_plan::ResourcePlan;
use crate::policy::probe;

pub(super) struct Restorer<'a> {
    pub history: &'a History,
    pub inventory: &'a Inventory,
    pub goals: Cow<'a, Goals>,
    /// For the `still-wanted` finding.
    pub rollbacks: &'a [String],
    pub asg: Option<PlannedAsg>,
}

#[derive(Default)]
pub(super) struct PlannedAsg {
    /// The tag that each planned key ends with.
    tags: BTreeMap<Arc<str>, Option<TagState>>,
    /// By instance id, the keys that it can test for the ASG. A restored value may have failed launches.
    canary_keys: BTreeMap<String, Vec<Arc<str>>>,
}

/// A key whose current tag differs from its goal.
struct Difference<'a> {
    key: &'a Arc<str>,
    desired: Option<TagState>,
    goal: &'a Goal,
}

impl GroupIntents for Restorer<'_> {
    /// Omits a resource unless the history names it, it is a late launch that differs, or it tests a value.
    fn get_intents(
        &mut self,
        resource: &Resource,
        _: Option<&Resource>,
        _: &Context,
    ) -> Option<ResourceIntents> {
        let differences = self.list_differences(resource);
        let canary_keys = self
            .asg
            .as_ref()
            .and_then(|asg| asg.canary_keys.get(&resource.id));
        if differences.is_empty() && canary_keys.is_none() && !self.history.has(&resource.id) {
            return None;
        }
        let mut intents = ResourceIntents::keep_owned(resource);
        for key in canary_keys.into_iter().flatten() {
            intents.by_key.insert(key.clone(), KeyIntent::default());
        }
        for difference @ &Difference { key, .. } in &differences {
            match self.make_intent(resource, difference, &differences) {
                Ok(intent) => drop(intents.by_key.insert(key.clone(), intent)),
                Err(finding) => intents.findings.push((Some(key.to_string()), finding)),
            }
        }
        Some(intents)
    }

    fn set_asg_plan(&mut self, _: &Resource, plan: &ResourcePlan) {
        let mut asg = PlannedAsg::default();
        for (key, change) in &plan.changes {
            asg.tags.insert(key.clone(), change.after.clone());
            let is_restarted = change.is_change() && change.propagates_after();
            let Some(value) = change.value_after().filter(|_| is_restarted) else {
                continue;
            };
            let can_test = |it: &&Resource| it.has_tag(key, value) && !it.tags.contains_key(IGNORE);
            let instances = self.inventory.iter_instances().filter(can_test);
            if let Some(instance) = instances.min_by_key(|it| self.get_goal(&it.id, key).is_some())
            {
                let keys = asg.canary_keys.entry(instance.id.clone());
                keys.or_default().push(key.clone());
            }
        }
        self.asg = Some(asg);
    }
}

impl Restorer<'_> {
    fn get_goal(&self, resource_id: &str, key: &str) -> Option<&Goal> {
        self.goals.get(resource_id)?.get(key)
    }

    /// Returns the tag that `instance` would launch with after the undo.
    fn find_launch_tag(&self, instance: &Resource, key: &str) -> Option<TagState> {
        let (planned, asg) = self.asg.as_ref().zip(self.inventory.asg_resource())?;
        let asg_tag = match self.get_goal(&asg.id, key).map(|goal| &goal.verdict) {
            Some(Verdict::StillWanted(policy_tag)) => policy_tag.clone(),
            _ => planned
                .tags
                .get(key)
                .map_or_else(|| asg.get_tag(key), Option::clone),
        };
        at_launch(asg_tag.as_ref(), key, instance, self.inventory)
    }

    fn list_differences(&self, resource: &Resource) -> Vec<Difference<'_>> {
        let mut differences = Vec::new();
        for (key, goal) in self.goals.get(&resource.id).into_iter().flatten() {
            let desired = match &goal.wanted {
                Wanted::Tag(tag) => tag.clone(),
                Wanted::AsAtLaunch => self.find_launch_tag(resource, key),
            };
            // The window can begin in the middle of a `verify`, whose test tag must not come back.
            let desired = desired.filter(|tag| !probe::VALUES.contains(&&*tag.value));
            let current = resource.get_tag(key);
            let was_reverted = goal.verdict == Verdict::ChangedSince
                && looks_alike(current.as_ref(), desired.as_ref());
            if current != desired && !was_reverted {
                differences.push(Difference { key, desired, goal });
            }
        }
        differences
    }

    fn make_intent(
        &self,
        resource: &Resource,
        difference: &Difference,
        all: &[Difference],
    ) -> Result<KeyIntent, FindingKind> {
        let Difference { key, desired, goal } = difference;
        match goal.verdict {
            Verdict::ChangedSince => Err(FindingKind::ChangedSince),
            Verdict::StillWanted(_) => Err(FindingKind::StillWanted(self.rollbacks.to_vec())),
            Verdict::Restore => self
                .validate_tag(resource, key, desired.as_ref())
                .map_err(FindingKind::InvalidValue),
        }?;
        let is_launch_risk = desired.as_ref().is_some_and(|tag| {
            goal.unexplained_stop.as_ref() == Some(&tag.value)
                || self.history.was_a_launch_risk(&resource.id, key, tag)
        });
        // The alias of a rename must come back if it is restored, or if `--key` has omitted it.
        let must_return = |alias: &Arc<str>| {
            let is_restored = |it: &Difference| {
                it.key == alias && it.desired.is_some() && it.goal.verdict == Verdict::Restore
            };
            self.get_goal(&resource.id, alias).is_none() || all.iter().any(is_restored)
        };
        let tag = desired.clone();
        let intent = Intent::Restore {
            tag,
            is_launch_risk,
        };
        let mut intent =
            KeyIntent::from(intent.renamed_to(goal.renamed_from.clone().filter(must_return)));
        let propagating = desired.as_ref().filter(|tag| tag.propagate);
        intent.launch_value = propagating.map(|tag| tag.value.clone());
        Ok(intent)
    }

    /// Fails if nodetag can never have changed this tag.
    fn validate_tag(
        &self,
        resource: &Resource,
        key: &str,
        tag: Option<&TagState>,
    ) -> Result<(), ValidationError> {
        let group = &self.inventory.group;
        let has_discovery_tags = resource.is_asg() && group.kind() == GroupKind::SelfManaged;
        let names = ["enabled"].into_iter().chain(group.cluster());
        if !(has_discovery_tags && names.flat_map(TagKey::discovery).any(|it| *it == *key)) {
            TagKey::parse_untrimmed(key)?;
        }
        match tag {
            // EC2 accepts any character.
            Some(tag) if resource.is_asg() || tag.value.chars().count() > MAX_VALUE_LENGTH => {
                TagValue::parse(&tag.value).map(drop)
            }
            _ => Ok(()),
        }
    }
}
