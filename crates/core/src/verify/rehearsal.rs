//! Makes the function's plan for each stage of the probe, and compares it with the plan for the stored policy alone.

use std::collections::{BTreeMap, BTreeSet};

use crate::execute::read::spec::ReadSpec;
use crate::model::text::{join_truncated, quote};
use crate::model::{Inventory, ResourceId, TagState, ValidationError};
use crate::plan::change::{Blocked, Change};
use crate::plan::context::RunContext;
use crate::plan::{Plan, plan_group};
use crate::policy::probe::{FIRST_VALUE, Probe, ProbeRule, SECOND_VALUE};
use crate::policy::{Policy, Source, store};

pub(super) fn parsed(parameters: &[Source]) -> Result<Policy, ValidationError> {
    Policy::parse(parameters).map_err(|invalid| {
        ValidationError::new(
            "the policy is invalid, so the function would tag nothing",
            invalid.0[0].to_string(),
        )
    })
}

pub(super) struct Rehearsal<'a> {
    pub probe: &'a Probe,
    pub stored: &'a [Source],
    pub inventory: &'a Inventory,
    pub run: RunContext<'a>,
}

impl Rehearsal<'_> {
    /// Gives the resources that the tag will reach.
    pub fn check(&self, stored_policy: &Policy) -> Result<BTreeSet<ResourceId>, ValidationError> {
        let mut tagged = self.inventory.clone();
        let key = self.probe.key.clone();
        tagged.tags.insert(key, SECOND_VALUE.to_owned());
        let stages = [
            (ProbeRule::Set, self.inventory, Some(FIRST_VALUE)),
            (ProbeRule::Set, &tagged, Some(SECOND_VALUE)),
            (ProbeRule::Remove, &tagged, None),
        ];
        let without_probe = self.plan(stored_policy, self.inventory);
        let mut expected = BTreeSet::new();
        for (rule, inventory, value) in stages {
            let mut parameters = self.stored.to_vec();
            parameters.push(self.probe.source(rule, None));
            store::sort(&self.probe.path, &mut parameters);
            let with_probe = self.plan(&parsed(&parameters)?, inventory);
            expected = self.check_arrival(&with_probe, value)?;
            self.check_other_keys(&without_probe, &with_probe)?;
        }
        Ok(expected)
    }

    /// From only what the function would read. The rule can make it read more, and a held value then goes down to that.
    fn plan(&self, policy: &Policy, inventory: &Inventory) -> Plan {
        let reads = ReadSpec::from_policy(policy).compute_reads(inventory);
        let mut as_read = inventory.clone();
        as_read
            .resources
            .retain(|resource| reads.has_type(resource.resource_type));
        as_read.templates.retain(|_| reads.templates);
        plan_group(&as_read, policy, self.run)
    }

    fn check_arrival(
        &self,
        plan: &Plan,
        wanted: Option<&str>,
    ) -> Result<BTreeSet<ResourceId>, ValidationError> {
        let key = self.probe.key.as_str();
        let mut reached = BTreeSet::new();
        for planned in plan.resource_plans() {
            let resource = &planned.resource;
            if planned.is_ignored() || !resource.resource_type.info().is_default_target {
                continue;
            }
            let change = planned.changes.get(key);
            let after = change.and_then(|change| change.after.as_ref());
            if after.map(|after| &*after.value) != wanted {
                let cause = format!(
                    "the function would not put {} on the {} {}, as {}",
                    quote(key),
                    resource.resource_type.noun(),
                    resource.id,
                    obstacle(change)
                );
                return Err(ValidationError::new(
                    cause,
                    "choose another key or node group",
                ));
            }
            reached.insert(resource.clone());
        }
        Ok(reached)
    }

    fn check_other_keys(
        &self,
        without_probe: &Plan,
        with_probe: &Plan,
    ) -> Result<(), ValidationError> {
        let [usual, probed] = [without_probe, with_probe].map(changes);
        let is_different = |change: &&_| usual.get(*change) != probed.get(*change);
        let different = usual.keys().chain(probed.keys()).filter(is_different);
        let mut keys: BTreeSet<_> = different.map(|(_, key)| *key).collect();
        keys.remove(self.probe.key.as_str());
        if keys.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "the rule of `verify` would also change {} in this node group",
            join_truncated(keys.into_iter().map(quote), 5)
        );
        let fix = "if your policy reads the test tag's key, give another as --key; otherwise choose a group whose \
                   instances and volumes your policy tags";
        Err(ValidationError::new(cause, fix))
    }
}

/// Not a finding's own message, whose fix is for a rule that a person can change.
fn obstacle(change: Option<&Change>) -> String {
    let Some(change) = change else {
        return "a later release wrote its marker".into();
    };
    match &change.blocked {
        Some(Blocked::NeverTouch) => "`never_touch` covers the key".into(),
        Some(Blocked::TagLimit) => "that would make more than 50 tags".into(),
        Some(Blocked::MetadataKey) => "instance metadata does not take the key".into(),
        Some(Blocked::TagPolicy(_)) => "the organization's tag policy forbids the test tag".into(),
        Some(Blocked::TagPolicyUnreadable(error)) => error.to_string(),
        Some(Blocked::InvalidParameter(team)) => {
            format!("{team} is granted the key, and has a mistake")
        }
        _ => "another rule decides the key".into(),
    }
}

/// What each key that changes is to become.
fn changes(plan: &Plan) -> BTreeMap<(&ResourceId, &str), &Option<TagState>> {
    let mut changes = BTreeMap::new();
    for planned in plan.resource_plans() {
        for (key, change) in &planned.changes {
            if change.is_change() {
                changes.insert((&planned.resource, &**key), &change.after);
            }
        }
    }
    changes
}
