//! The policy as it applies to one group: the rules that match, and what their switches come to for each key.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::granted::Granted;
use super::matching::may_have_matched;
use super::pattern::Patterns;
use super::scope::{GroupTags, Knowledge};
use super::spellings::Spellings;
use super::table::Tables;
use super::{Autoscaler, Policy, Rule, Switch};
use crate::model::{Inventory, ResourceType};

pub(crate) struct Matched<'p> {
    pub rules: Vec<&'p Rule>,
    /// Those that go by the tags of a cluster that is gone. Each comes with how many of `rules` are before it.
    pub undecidable: Vec<(usize, &'p Rule)>,
    /// The positions, in `Policy::rule_sources`, of the rules that match, or might if the group were not left alone.
    pub used: Vec<usize>,
    pub granted: Granted<'p>,
    pub group_tags: GroupTags,
    pub spellings: &'p Spellings,
    pub tables: &'p Tables,
    /// The ASG keys that decide what a self-managed group matches.
    pub deciding_keys: BTreeSet<&'p str>,
    policy: &'p Policy,
    /// The top levels whose `never_touch` holds here.
    guards: Vec<&'p Rule>,
    /// False for a deleted cluster's volumes. They still cost money, so they keep what they inherited.
    may_prune: bool,
    /// Earlier answers of `settings`: a group's resources have the same few keys, and patterns can be slow.
    known: RefCell<BTreeMap<String, Rc<KeySettings>>>,
}

/// They differ between keys, because a confined parameter's switches count only for those that it is granted.
pub(crate) struct KeySettings {
    /// False if, as far as this key goes, no rule matches the group.
    pub is_reached: bool,
    /// The source of the setting, if pruning is on.
    pub prune: Option<Arc<str>>,
    pub adopts: bool,
    pub is_never_touch: bool,
    pub is_protected: bool,
    /// A confined parameter that is granted the key, and has a mistake.
    pub stopped_by: Option<Arc<str>>,
}

impl<'p> Matched<'p> {
    pub fn new(policy: &'p Policy, inventory: &Inventory) -> Self {
        let group_tags = GroupTags::new(inventory, &policy.spellings);
        let is_skipped = inventory.find_exclusion().is_some();
        let known = Knowledge {
            inventory,
            tags: (!is_skipped).then_some(&group_tags),
        };
        let granted = Granted::new(policy, &known);
        let mut used = Vec::new();
        let mut rules = Vec::new();
        let mut undecidable = Vec::new();
        for (at, bound) in policy.rules().enumerate() {
            let misses = bound.misses(&known);
            used.extend(misses.is_empty().then_some(at));
            if granted.is_stopped(bound.rule) {
                continue;
            }
            if misses.is_empty() {
                rules.push(bound.rule);
            } else if may_have_matched(&misses) {
                undecidable.push((rules.len(), bound.rule));
            }
        }

        let holds_here =
            |top: &&Rule| may_have_matched(&top.misses(&known)) && !granted.is_stopped(top);
        let guards = policy.guards().filter(holds_here).collect();
        let deciding_keys = policy.deciding_keys(inventory, |rule, key| granted.reaches(rule, key));
        Self {
            rules,
            undecidable,
            used,
            granted,
            group_tags,
            spellings: &policy.spellings,
            tables: &policy.tables,
            deciding_keys,
            policy,
            guards,
            may_prune: !inventory.is_orphaned(),
            known: RefCell::default(),
        }
    }

    pub fn is_nothing(&self) -> bool {
        self.rules.is_empty() && !self.prunes_any() && !self.granted.has_stopped_any()
    }

    /// Whether some key may be pruned.
    pub fn prunes_any(&self) -> bool {
        let (confined, unconfined): (Vec<&Rule>, Vec<_>) = self
            .rules
            .iter()
            .partition(|rule| self.granted.is_confined(rule));
        let a_team_prunes = confined.iter().any(|rule| rule.prune == Some(true));
        self.prune_by(&unconfined).is_some() || (self.may_prune && a_team_prunes)
    }

    fn prune_by(&self, rules: &[&Rule]) -> Option<Arc<str>> {
        let everywhere = || self.policy.prune_everywhere.then(|| "--prune".into());
        let prune = switched_on(rules, |rule| rule.prune).or_else(everywhere);
        prune.filter(|_| self.may_prune)
    }

    /// Those that count for this key, each with its position in `rules`.
    pub fn rules_for(&self, key: &str) -> impl DoubleEndedIterator<Item = (usize, &'p Rule)> {
        let rules = self.rules.iter().copied().enumerate();
        rules.filter(move |(_, rule)| self.granted.reaches(rule, key))
    }

    pub fn settings(&self, key: &str) -> Rc<KeySettings> {
        if let Some(known) = self.known.borrow().get(key) {
            return known.clone();
        }
        let rules: Vec<_> = self.rules_for(key).map(|(_, rule)| rule).collect();
        let undecidable = self.undecidable.iter().map(|(_, rule)| rule);
        let mut guarding = self.guards.iter().chain(&rules).chain(undecidable);
        let forbids =
            |rule: &&Rule| rule.never_touch.matches(key) && self.granted.reaches(rule, key);
        let stopped_by = self.granted.stopped_by(key);
        let prune = self.prune_by(&rules);
        let settings = Rc::new(KeySettings {
            is_reached: !rules.is_empty() || prune.is_some() || stopped_by.is_some(),
            prune,
            adopts: switched_on(&rules, |rule| rule.adopt).is_some(),
            is_never_touch: guarding.any(forbids),
            is_protected: self.policy.protects(key),
            stopped_by,
        });
        self.known
            .borrow_mut()
            .insert(key.to_owned(), settings.clone());
        settings
    }

    /// The keys that this type of resource must end up with, each with any patterns for its value.
    pub fn required(
        &self,
        resource_type: ResourceType,
    ) -> impl Iterator<Item = (&'p String, &'p Option<Patterns>)> {
        let rules = self
            .rules
            .iter()
            .filter(move |rule| rule.targets.contains(&resource_type));
        rules.flat_map(move |rule| {
            let required = rule.require.iter();
            required.filter(move |(key, _)| self.granted.reaches(rule, key))
        })
    }

    /// For a key that has no value any more: whether the rules that could give it one, or else any, have this target.
    pub fn may_have_targeted(&self, resource_type: ResourceType, key: &str) -> bool {
        let mut rules: Vec<_> = self.rules_for(key).map(|(_, rule)| rule).collect();
        if rules.iter().any(|rule| rule.could_set(key)) {
            rules.retain(|rule| rule.could_set(key));
        }
        rules
            .iter()
            .any(|rule| rule.targets.contains(&resource_type))
    }

    /// A confined parameter that spells the key out in a matching rule, and is not granted it here.
    pub fn named_without_a_grant(&self, key: &str) -> Option<&'p str> {
        let mut barred = self
            .rules
            .iter()
            .filter(|rule| !self.granted.reaches(rule, key));
        let rule = barred.find(|rule| rule.literal_keys().any(|(named, _)| named == key))?;
        Some(&rule.origin)
    }

    /// For a hint's key: the settings that no later `autoscaler: false` undoes.
    pub fn autoscalers(&self, key: &str) -> Autoscalers<'p> {
        let mut standing = Vec::new();
        for (at, rule) in self.rules_for(key) {
            match &rule.autoscaler {
                Some(Switch::On(settings)) => standing.push((at, &**settings)),
                Some(Switch::Off) => standing.clear(),
                None => {}
            }
        }
        Autoscalers(standing)
    }
}

/// Each with its rule's position in `Matched::rules`.
pub(crate) struct Autoscalers<'p>(Vec<(usize, &'p Autoscaler)>);

impl<'p> Autoscalers<'p> {
    /// The position of the last. None if no hint is asked for.
    pub fn last_rule(&self) -> Option<usize> {
        self.0.last().map(|(at, _)| *at)
    }

    pub fn has_rule(&self, at: usize) -> bool {
        self.0.iter().any(|(other, _)| *other == at)
    }

    /// The last stated value of one field, and the position of the rule that states it.
    pub fn stated<T>(&self, field: impl Fn(&'p Autoscaler) -> Option<T>) -> Option<(T, usize)> {
        let mut latest_first = self.0.iter().rev();
        latest_first.find_map(|(at, settings)| Some((field(settings)?, *at)))
    }
}

/// The source of the last rule that states the switch, if that rule turns it on.
fn switched_on(rules: &[&Rule], switch: impl Fn(&Rule) -> Option<bool>) -> Option<Arc<str>> {
    let last = rules.iter().rfind(|rule| switch(rule).is_some())?;
    (switch(last) == Some(true)).then(|| last.source.clone())
}
