//! Counts from the planner's decisions, group by group. Which keys to show may be known only at the end, so every key
//! that a resource has or is to have is counted, and a resource that never had it takes its own default cause.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::figures::{Amount, cause};
use super::rows::{Count, Rows};
use super::values::{CountedTag, Values};
use crate::model::{GroupId, GroupKind, Inventory, Resource, ResourceType};
use crate::plan::Plan;
use crate::plan::change::Change;
use crate::plan::findings::kind::FindingKind;
use crate::plan::resource_plan::ResourcePlan;
use crate::policy::Policy;
use crate::policy::matched::Matched;

pub struct Counts {
    /// Empty if they are to be all that the policy wants.
    keys: Vec<String>,
    /// Unless a person named the keys, another place's policy may add to them.
    counts_every_key: bool,
    wanted: BTreeSet<String>,
    literal_keys: Vec<String>,
    counts: BTreeMap<(GroupId, ResourceType), Count>,
    values: Values,
}

/// A resource, and its plan.
struct Counted<'a> {
    resource: &'a Resource,
    planned: Option<&'a ResourcePlan>,
    /// Why the planner leaves it alone.
    left_alone: Option<&'static str>,
    matched: &'a Matched<'a>,
}

impl Counts {
    /// With no keys: those under `require`, or else all that the policy wants on any instance or volume.
    /// Confined parameters have no say in that, as their keys are only for their own groups.
    pub fn new(policy: &Policy, asked: &[String], by: &[String]) -> Self {
        let counted_types = ResourceType::list_billed_by_size();
        let keys = if asked.is_empty() {
            policy.required_keys(&counted_types)
        } else {
            asked.to_vec()
        };
        Self {
            keys,
            counts_every_key: asked.is_empty(),
            wanted: BTreeSet::new(),
            literal_keys: policy.list_literal_keys(&counted_types),
            counts: BTreeMap::new(),
            values: Values::new(by),
        }
    }

    pub fn add(&mut self, policy: &Policy, inventory: &Inventory, plan: &Plan) {
        let matched = Matched::new(policy, inventory);
        let resource_plans: HashMap<_, _> = plan
            .members
            .iter()
            .map(|planned| (planned.resource.id.as_str(), planned))
            .collect();
        let of_group = plan.skip_reason.as_ref().map(get_cause);
        let label = inventory.group.id();
        for resource in &inventory.resources {
            let exclusion = resource.constraints.exclusion.as_ref();
            let left_alone = match of_group {
                _ if inventory.group.kind() == GroupKind::Other => Some(cause::NO_GROUP),
                Some(cause::UNATTRIBUTED) => of_group,
                _ => exclusion.map(|_| cause::IGNORED).or(of_group),
            };
            let counted = Counted {
                resource,
                planned: resource_plans.get(resource.id.as_str()).copied(),
                left_alone,
                matched: &matched,
            };
            if resource.resource_type.billing_unit().is_some() {
                self.count(&counted, &label);
            }
        }
    }

    fn count(&mut self, counted: &Counted, group: &GroupId) {
        // While a node group is replaced, two ASGs can have its name, and they count as one.
        let count = self
            .counts
            .entry((group.clone(), counted.resource.resource_type))
            .or_default();
        let amount = Amount {
            resources: 1,
            size: counted.resource.size.into(),
        };
        self.values
            .count(counted.resource.resource_type, amount, |key| {
                counted.tag(key)
            });
        let by_default = counted.default_cause();
        *count.by_default.entry(by_default).or_default() += amount;

        let decisions = || {
            counted
                .planned
                .into_iter()
                .flat_map(|planned| &planned.changes)
        };
        let mut keys: BTreeSet<&str> = counted.resource.tags.keys().map(String::as_str).collect();
        keys.extend(decisions().map(|(key, _)| &**key));
        if !self.counts_every_key {
            keys.retain(|key| {
                self.keys.iter().any(|asked| asked == key) || self.values.has_key(key)
            });
        } else {
            let wanted = decisions().filter(|(key, decision)| {
                !self.wanted.contains(&***key) && is_expected(key, decision, &self.literal_keys)
            });
            self.wanted
                .extend(wanted.map(|(key, _)| key.to_string()).collect::<Vec<_>>());
        }
        for key in keys {
            let (gap, is_tagged_after) = counted.judge(key);
            if gap == Some(by_default) && !is_tagged_after {
                continue;
            }
            let of_key = count.by_key.entry(key.to_owned()).or_default();
            *of_key.counted.entry(by_default).or_default() += amount;
            match gap {
                Some(cause) => *of_key.gaps.entry(cause).or_default() += amount,
                None => of_key.tagged += amount,
            }
            if is_tagged_after {
                of_key.after += amount;
            }
        }
    }

    /// The keys to show for these places, each once. Those of `by` are among them.
    pub fn keys_of<'a>(places: impl Iterator<Item = &'a Self>, by: &[String]) -> Vec<String> {
        let mut keys: Vec<_> = places.flat_map(Self::keys).chain(by.to_vec()).collect();
        let mut seen = BTreeSet::new();
        keys.retain(|key| seen.insert(key.clone()));
        keys
    }

    /// If the policy wants nothing on what is there, the keys that it spells out.
    fn keys(&self) -> Vec<String> {
        if !self.keys.is_empty() {
            self.keys.clone()
        } else if self.wanted.is_empty() {
            self.literal_keys.clone()
        } else {
            self.wanted.iter().cloned().collect()
        }
    }

    pub(super) fn finish(self, keys: &[String]) -> (Rows, Values) {
        (Rows::new(keys, self.counts), self.values)
    }
}

fn get_cause(finding: &FindingKind) -> &'static str {
    finding.code().into_str()
}

/// By the unconfined parameters, which spell out those keys.
fn is_expected(key: &str, decision: &Change, literal_keys: &[String]) -> bool {
    let mut passed_over = decision.intent.provenance.skipped.iter();
    match &decision.intent.provenance.selected {
        Some(winner) if winner.candidate.grant.is_none() => winner.desired().is_some(),
        Some(_) => literal_keys.iter().any(|named| named == key),
        None => passed_over.any(|(entry, _)| entry.grant.is_none()),
    }
}

impl Counted<'_> {
    fn default_cause(&self) -> &'static str {
        let of_resource = self
            .planned
            .and_then(|planned| planned.skip_reason.as_ref())
            .map(get_cause);
        self.left_alone.or(of_resource).unwrap_or(cause::NO_VALUE)
    }

    fn is_allowed(&self, key: &str, value: &str) -> bool {
        let required = self
            .matched
            .required(self.resource.resource_type)
            .filter(|(required, _)| *required == key);
        required
            .flat_map(|(_, allowed)| allowed)
            .all(|allowed| allowed.matches(value))
    }

    fn decision(&self, key: &str) -> Option<&Change> {
        self.planned?.changes.get(key)
    }

    /// Now, and once the plan is applied. An empty one counts as none.
    fn values(&self, key: &str) -> [Option<&str>; 2] {
        let now = self.resource.tags.get(key).map(String::as_str);
        let after = self.decision(key).map_or(now, |decision| {
            decision.after.as_ref().map(|after| &*after.value)
        });
        [now, after].map(|value| value.filter(|value| !value.is_empty()))
    }

    fn tag(&self, key: &str) -> CountedTag<'_> {
        let [now, after] = self.values(key);
        let is_allowed = now.is_none_or(|value| self.is_allowed(key, value));
        CountedTag {
            now,
            after,
            is_allowed,
        }
    }

    /// Why it is not tagged now, if it is not; and whether it is once the plan is applied.
    fn judge(&self, key: &str) -> (Option<&'static str>, bool) {
        let decision = self.decision(key);
        let values = self.values(key);
        let [is_tagged, is_tagged_after] =
            values.map(|value| value.is_some_and(|value| self.is_allowed(key, value)));

        let cause = if is_tagged {
            return (None, is_tagged_after);
        } else if is_tagged_after && decision.is_some_and(Change::has_held_finding) {
            cause::HELD
        } else if is_tagged_after {
            cause::PENDING
        } else if let Some(cause) = self.left_alone {
            cause
        } else if values.iter().any(Option::is_some) {
            cause::NOT_ALLOWED
        } else {
            let obstacle = decision.and_then(Change::find_gap_cause);
            obstacle.as_ref().map_or(self.default_cause(), get_cause)
        };
        (Some(cause), is_tagged_after)
    }
}
