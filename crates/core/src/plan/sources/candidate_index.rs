//! The candidates of the matching rules, ranked for each resource type and key.
//!
//! With these rules, in a node group that has the tag `Team=shop` and no label `team`:
//!
//! ```text
//! defaults: {Team: none}              Default    none
//! inherit: "*"                        Wildcard   shop
//! tags: {Team: "{label:team}"}        Explicit   no value
//! ```
//!
//! the third is ranked first and skipped, with a finding; `shop` is selected; and `none` is outranked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::candidate::{Candidate, Effect, Origin, Priority, Ranking, ValueSource};
use super::evaluate::Evaluator;
use super::hint;
use crate::model::hint::{is_hint, is_startup_taint, parse_taint_name, warn_unknown_option};
use crate::model::{GroupKind, Inventory, ResourceType, TagKey, UnownedTags, ValidationError, tag};
use crate::plan::findings::kind::{FindingKind, KeyedFinding};
use crate::policy::Stated;
use crate::policy::matched::Matched;
use crate::policy::spellings::ReadTags;

/// The keys with which eksctl records what it has created.
const EKSCTL_PREFIXES: [&str; 3] = ["alpha.eksctl.io/", "eksctl.io/", "eksctl.cluster.k8s.io/"];

fn is_excluded_from_wildcards(key: &str) -> bool {
    EKSCTL_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        || tag::is_reserved(key)
        || parse_taint_name(key).is_some_and(is_startup_taint)
}

/// The field of a rule that a candidate comes from.
#[derive(Clone, Copy)]
struct RuleField {
    /// The index of the rule among those that match.
    rule_index: usize,
    priority: Priority,
    origin: Origin,
    line: usize,
}

pub(in crate::plan) struct CandidateIndex<'a> {
    policy: &'a Matched<'a>,
    inventory: &'a Inventory,
    /// The tags of the ASG that `inherit` reads.
    pub(super) asg_tags: UnownedTags,
    pub(super) evaluator: Evaluator<'a>,
    rankings: BTreeMap<ResourceType, BTreeMap<Arc<str>, Ranking>>,
    /// The findings about the ASG that apply whichever candidate is selected.
    pub(super) findings: Vec<KeyedFinding>,
}

impl<'a> CandidateIndex<'a> {
    pub fn new(policy: &'a Matched<'a>, inventory: &'a Inventory, asg_tags: UnownedTags) -> Self {
        let normalized_asg_tags = policy.spellings.read(&asg_tags.all);
        let mut index = Self {
            policy,
            inventory,
            asg_tags,
            evaluator: Evaluator::new(inventory, policy),
            rankings: BTreeMap::new(),
            findings: Vec::new(),
        };
        let mut declared = hint::collect_declared(policy, inventory);
        let has_declared = !declared.is_empty();
        for (rule_index, rule) in policy.rules.iter().enumerate() {
            let field = |priority, origin| RuleField::new(policy, rule_index, priority, origin);
            index.add_inherited(rule_index, &normalized_asg_tags);
            index.add_values(field(Priority::Explicit, Origin::Tags), &rule.tags);
            for (key, effect) in declared.remove(&rule_index).unwrap_or_default() {
                index.add(field(Priority::Explicit, Origin::Autoscaler), &key, effect);
            }
            for key in &rule.remove {
                index.add(
                    field(Priority::Explicit, Origin::Remove),
                    key,
                    Effect::Remove,
                );
            }
            for key in rule.respelt_keys(policy.spellings) {
                index.add(
                    field(Priority::Normalized, Origin::Spellings),
                    key,
                    Effect::Normalize,
                );
            }
            index.add_values(field(Priority::Default, Origin::Defaults), &rule.defaults);
        }
        index.add_observed_hints(has_declared);
        index
    }

    pub(super) fn with_asg_tags(&self, asg_tags: UnownedTags) -> Self {
        Self::new(self.policy, self.inventory, asg_tags)
    }

    fn add_observed_hints(&mut self, has_declared: bool) {
        let observed = hint::collect_observed(self.policy, self.inventory);
        let has_no_hints = hint::is_enabled(self.policy) && !has_declared && observed.is_empty();
        if has_no_hints && self.inventory.group.kind() == GroupKind::SelfManaged {
            let message = "a self-managed group has no labels or taints to copy";
            let help = "declare its `labels`, `taints` and `resources` under `autoscaler`";
            self.report_hint(None, ValidationError::new(message, help));
        }
        for (rule_index, key, effect) in observed {
            let field = RuleField::new(self.policy, rule_index, Priority::Hint, Origin::Autoscaler);
            self.add(field, &key, effect);
        }
    }

    fn add(&mut self, field: RuleField, key: &str, effect: Effect) {
        let (rule, granted) = (self.policy.rules[field.rule_index], &self.policy.granted);
        if !granted.reaches(rule, key) {
            return;
        }
        let mut targets = match field.origin {
            Origin::Autoscaler => &[ResourceType::Asg],
            _ => &rule.targets[..],
        };
        if is_hint(key) && !matches!(effect, Effect::Remove) {
            if !targets.contains(&ResourceType::Asg) {
                if field.priority != Priority::Wildcard {
                    let help = "add `asg` to the rule's `targets`";
                    let error = ValidationError::new("a hint goes on the ASG alone", help);
                    self.report_hint(Some(key), error);
                }
                return;
            }
            targets = &[ResourceType::Asg];
            if let Some(error) = warn_unknown_option(key) {
                self.report_hint(Some(key), error);
            }
        }
        let needs_instance = matches!(&effect, Effect::SetPerResource(it) if it.is_per_instance());
        let candidate = Arc::new(Candidate {
            priority: field.priority,
            effect,
            origin: field.origin,
            source: rule.source.clone(),
            rule_index: field.rule_index,
            position: (rule.origin.clone(), field.line),
            grant: granted.grant(&rule.origin, key).cloned(),
            targets: targets.to_vec(),
        });
        // A rule may name a target twice.
        for target in BTreeSet::from_iter(targets) {
            if !(target.is_asg() && needs_instance) {
                let by_key = self.rankings.entry(*target).or_default();
                let ranking = Arc::make_mut(by_key.entry(key.into()).or_default());
                let index = ranking.partition_point(|other| other.priority < field.priority);
                ranking.insert(index, candidate.clone());
            }
        }
    }

    fn report_hint(&mut self, key: Option<&str>, error: ValidationError) {
        let finding = FindingKind::Hint(error);
        self.findings.push((key.map(str::to_owned), finding));
    }

    fn add_inherited(&mut self, rule_index: usize, asg_tags: &ReadTags) {
        let policy = self.policy;
        let inherit = &policy.rules[rule_index].inherit;
        let (group_origin, group_tags) = match self.inventory.group.kind() {
            GroupKind::SelfManaged => (Origin::Asg, asg_tags),
            _ => (Origin::Nodegroup, &policy.group_tags.group),
        };
        let cluster_tags = &policy.group_tags.cluster;
        for (origin, source, patterns) in [
            (Origin::Cluster, cluster_tags, &inherit.cluster),
            (Origin::Asg, asg_tags, &inherit.asg),
            (group_origin, group_tags, &inherit.nodegroup),
        ] {
            for (key, value) in source.tags.iter().filter(|(key, _)| patterns.matches(key)) {
                let original = source.originals.get(key);
                let raw_key = original.map_or(key, |original| &original.key);
                let priority = match origin {
                    _ if patterns.spells_out(key) => Priority::Explicit,
                    _ if is_excluded_from_wildcards(key) => continue,
                    // An alias's value comes under the canonical key. To get both keys, a policy names the alias.
                    _ if policy.spellings.right_key_of(key).is_some() => continue,
                    // The cluster's `Name` names the cluster, and would give every node the same wrong name.
                    Origin::Cluster if key == "Name" => continue,
                    Origin::Asg if !self.asg_tags.propagating.contains_key(raw_key) => continue,
                    _ => Priority::Wildcard,
                };
                let spelling = original.cloned().map(Into::into);
                let effect = Effect::set(
                    key,
                    value,
                    ValueSource {
                        spelling,
                        row: None,
                    },
                );
                let field = RuleField::new(policy, rule_index, priority, origin);
                self.add(field, key, effect);
            }
        }
    }

    fn add_values(&mut self, field: RuleField, values: &BTreeMap<TagKey, Stated>) {
        let targets_only_asg = self.policy.rules[field.rule_index].targets == [ResourceType::Asg];
        for (key, &Stated { ref value, line }) in values {
            let effect = if value.is_per_instance() && (targets_only_asg || is_hint(key)) {
                let message = "a value that differs for each instance cannot go on the ASG, and this tag has no \
                    other target";
                let error = ValidationError::new(message, "remove the per-instance placeholder");
                Some(Effect::Skip(FindingKind::InvalidValue(error)))
            } else if value.is_per_resource() {
                Some(Effect::SetPerResource(value.clone()))
            } else {
                let evaluated = self.evaluator.evaluate(key, value, None, &mut |_| None);
                evaluated.effect
            };
            if let Some(effect) = effect {
                self.add(RuleField { line, ..field }, key, effect);
            }
        }
    }

    pub(super) fn iter_keys(&self, target: ResourceType) -> impl Iterator<Item = &str> {
        let by_key = self.rankings.get(&target).into_iter();
        by_key.flat_map(BTreeMap::keys).map(Arc::as_ref)
    }

    pub fn get_ranking(&self, target: ResourceType, key: &str) -> Option<(&Arc<str>, &Ranking)> {
        self.rankings.get(&target)?.get_key_value(key)
    }

    /// Whether the ASG's unowned tag under `key` is the selected value for any resource type.
    pub(super) fn inherits_from_asg(&self, key: &str) -> bool {
        // A per-resource value may turn out to be missing.
        let is_certain =
            |it: &&Arc<Candidate>| matches!(it.effect, Effect::Set(..) | Effect::Remove);
        let rankings = self.rankings.values().filter_map(|by_key| by_key.get(key));
        let mut selected = rankings.filter_map(|ranking| ranking.iter().find(is_certain));
        selected.any(|candidate| candidate.origin == Origin::Asg)
    }
}

impl RuleField {
    fn new(policy: &Matched, rule_index: usize, priority: Priority, origin: Origin) -> Self {
        let rule = policy.rules[rule_index];
        let name = match origin {
            Origin::Tags => "tags",
            Origin::Defaults => "defaults",
            Origin::Remove => "remove",
            Origin::Autoscaler => "autoscaler",
            Origin::Spellings if rule.respelt.is_empty() => "remove",
            Origin::Spellings => "spellings",
            Origin::Cluster | Origin::Asg | Origin::Nodegroup => "inherit",
        };
        Self {
            rule_index,
            priority,
            origin,
            line: rule.lines.get(name).copied().unwrap_or_default(),
        }
    }
}
