//! The keys that a rule, or the whole policy, names.

use std::collections::BTreeSet;

use super::pattern::Patterns;
use super::placeholder::Placeholder;
use super::spellings::Spellings;
use super::{Policy, Rule, Switch};
use crate::model::hint::is_hint;
use crate::model::{ResourceType, TagKey};

impl Rule {
    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        let values = self.tags.values().chain(self.defaults.values());
        values.flat_map(|stated| stated.value.placeholders())
    }

    fn inherited(&self) -> impl Iterator<Item = &Patterns> {
        let from = &self.inherit;
        [&from.cluster, &from.asg, &from.nodegroup].into_iter()
    }

    /// The right keys that it respells. To remove another spelling is to rename it, wherever that applies.
    pub fn respelt_keys<'r>(&'r self, spellings: &'r Spellings) -> BTreeSet<&'r TagKey> {
        let renamed = self
            .remove
            .iter()
            .filter_map(|key| spellings.right_key_of(key));
        self.respelt.iter().chain(renamed).collect()
    }

    /// Whether any of its actions goes by its `targets`.
    pub fn uses_targets(&self) -> bool {
        let inherits = self.inherited().any(|patterns| !patterns.is_empty());
        let sets = !self.tags.is_empty() || !self.defaults.is_empty() || !self.respelt.is_empty();
        inherits || sets || !self.remove.is_empty() || !self.require.is_empty()
    }

    /// Whether it gives the key a value wherever its sources have one.
    pub(super) fn could_set(&self, key: &str) -> bool {
        let is_stated = self.tags.contains_key(key) || self.defaults.contains_key(key);
        is_stated || self.inherited().any(|patterns| patterns.matches(key))
    }

    /// Those that it sets, respells or inherits by name, each with its field.
    fn given_by_name(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let tags = self.tags.keys().map(|key| (&**key, "tags"));
        let defaults = self.defaults.keys().map(|key| (&**key, "defaults"));
        let respelt = self.respelt.iter().map(|key| (&**key, "spellings"));
        let inherited = self.inherited().flat_map(Patterns::literal_keys);
        tags.chain(defaults)
            .chain(respelt)
            .chain(inherited.map(|key| (key, "inherit")))
    }

    /// Those, and the ones that it removes or declares as hints.
    fn written_by_name(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let removed = self.remove.iter().map(|key| (&**key, "remove"));
        let settings = match &self.autoscaler {
            Some(Switch::On(settings)) => Some(settings),
            _ => None,
        };
        let hints = settings
            .into_iter()
            .flat_map(|settings| settings.declared());
        self.given_by_name()
            .chain(removed)
            .chain(hints.map(|(key, _)| (&**key, "autoscaler")))
    }

    /// Each key that any of its actions spells out, with its line.
    pub(super) fn literal_keys(&self) -> impl Iterator<Item = (&str, usize)> {
        let required = self.require.keys().map(|key| (&**key, "require"));
        let guarded = self
            .never_touch
            .literal_keys()
            .map(|key| (key, "never_touch"));
        let all = self.written_by_name().chain(required).chain(guarded);
        all.map(|(key, field)| {
            let stated = match field {
                "tags" => self.tags.get(key),
                "defaults" => self.defaults.get(key),
                _ => None,
            };
            let line = stated.map(|stated| &stated.line).or(self.lines.get(field));
            (key, line.copied().unwrap_or_default())
        })
    }
}

impl Policy {
    /// Of the rules that are not confined, and have any of these targets.
    fn unconfined_keys<'p, I: Iterator<Item = &'p str>>(
        &'p self,
        targets: &[ResourceType],
        keys_of: impl Fn(&'p Rule) -> I,
    ) -> Vec<String> {
        let unconfined = self.rules().filter(|bound| bound.confined.is_none());
        let aims_at_them = |rule: &&Rule| {
            rule.targets
                .iter()
                .any(|resource_type| targets.contains(resource_type))
        };
        let rules = unconfined.map(|bound| bound.rule).filter(aims_at_them);
        let keys: BTreeSet<_> = rules.flat_map(keys_of).collect();
        keys.into_iter().map(str::to_owned).collect()
    }

    /// The keys that an unconfined rule requires on any of these.
    pub(crate) fn required_keys(&self, targets: &[ResourceType]) -> Vec<String> {
        self.unconfined_keys(targets, |rule| rule.require.keys().map(String::as_str))
    }

    /// The keys that an unconfined rule sets, respells or inherits by name on any of these. Hints do not count.
    pub(crate) fn list_literal_keys(&self, targets: &[ResourceType]) -> Vec<String> {
        self.unconfined_keys(targets, |rule| {
            let keys = rule.given_by_name().map(|(key, _)| key);
            keys.filter(|key| !is_hint(key))
        })
    }

    /// The keys that any rule sets or removes by name.
    pub(crate) fn written_keys(&self) -> Vec<String> {
        self.granted_keys(|rule| rule.written_by_name().map(|(key, _)| key))
    }

    /// The keys that any rule requires, sets or inherits by name on something that is billed, which an ASG is not.
    pub fn billed_keys(&self) -> Vec<String> {
        self.granted_keys(|rule| {
            let is_billed = rule
                .targets
                .iter()
                .any(|resource_type| resource_type.is_billed());
            let given = rule.given_by_name().map(|(key, _)| key);
            let keys = given.chain(rule.require.keys().map(String::as_str));
            keys.filter(move |key| is_billed && !is_hint(key))
        })
    }

    /// Of a confined parameter's keys, only those that it is granted.
    fn granted_keys<'p, I: Iterator<Item = &'p str>>(
        &'p self,
        keys_of: impl Fn(&'p Rule) -> I,
    ) -> Vec<String> {
        let mut keys = BTreeSet::new();
        for bound in self.rules() {
            let is_granted = |key: &&str| {
                bound
                    .confined
                    .is_none_or(|confined| confined.is_granted(key, &self.spellings))
            };
            keys.extend(keys_of(bound.rule).filter(is_granted));
        }
        keys.into_iter().map(str::to_owned).collect()
    }
}
