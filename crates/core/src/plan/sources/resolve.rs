//! Selects a candidate for each key of one resource, and turns it into an intent. A key that reads another with
//! `{tag:KEY}` has that key planned first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::candidate::{
    Candidate, Effect, Origin, Priority, Provenance, Ranking, Selected, ValueSource,
};
use super::candidate_index::CandidateIndex;
use super::deleted_cluster::may_come_from_cluster;
use crate::model::{Resource, TagValue, Tags, hint};
use crate::plan::context::Context;
use crate::plan::guards::defers_to_controller;
use crate::plan::intent::{Intent, KeyIntent, Removal};
use crate::plan::intent_source::ResourceIntents;
use crate::plan::plan_key;
use crate::policy::spellings::{Misspelt, Spellings};

/// The resource's position in its group.
#[derive(Clone, Copy)]
pub(in crate::plan) enum Level<'a> {
    /// With a function that returns a key's `launch_value`.
    Asg(&'a dyn Fn(&str) -> Option<TagValue>),
    /// An instance or a persistent volume. `None` for an instance that is yet to be launched.
    Member(Option<&'a Resource>),
    /// With its parent, and the unowned values that the parent passes on.
    Child(&'a Resource, &'a Tags),
}

/// A key as it is on the resource, and its value.
type RawTag<'a> = (&'a str, &'a str);

pub(in crate::plan) struct Resolver<'a> {
    resource: &'a Resource,
    level: Level<'a>,
    /// The unowned tags that a new resource in its position would get.
    launch_defaults: &'a Tags,
    candidates: &'a CandidateIndex<'a>,
    context: &'a Context<'a>,
    spellings: &'a Spellings,
    /// By canonical key, the unowned tags under it or its aliases. The first takes precedence.
    variants: BTreeMap<&'a str, Vec<RawTag<'a>>>,
    intents: BTreeMap<Arc<str>, KeyIntent>,
    /// The keys whose value needs an instance, directly or through `{tag:KEY}`.
    varying_keys: BTreeSet<Arc<str>>,
}

impl<'a> Resolver<'a> {
    pub fn new(
        resource: &'a Resource,
        level: Level<'a>,
        launch_defaults: &'a Tags,
        candidates: &'a CandidateIndex<'a>,
        context: &'a Context<'a>,
    ) -> Self {
        let spellings = context.policy.spellings;
        let mut variants = spellings.gather(&resource.tags);
        for tags in variants.values_mut() {
            tags.retain(|(key, value)| !resource.marker.owns(key, value));
        }
        Self {
            resource,
            level,
            launch_defaults,
            candidates,
            context,
            spellings,
            variants,
            intents: BTreeMap::new(),
            varying_keys: BTreeSet::new(),
        }
    }

    /// Resolves each key that has a candidate, is owned, or is held above the resource.
    pub fn resolve_all(mut self) -> Self {
        let ranked = self.candidates.iter_keys(self.resource.resource_type);
        let present = self.resource.tags.keys().map(String::as_str);
        let held = self.context.inherited_holds.keys().map(Arc::as_ref);
        ranked
            .chain(present)
            .chain(held)
            .for_each(|key| self.resolve_key(key));
        self
    }

    pub fn into_intents(self) -> ResourceIntents {
        ResourceIntents {
            by_key: self.intents,
            findings: Vec::new(),
        }
    }

    /// Returns the selected candidate for `key`, unless its value needs an instance.
    pub fn find_constant(&mut self, key: &str) -> Option<&Selected> {
        self.resolve_key(key);
        let selected = self.intents.get(key)?.provenance.selected.as_ref();
        selected.filter(|_| !self.varying_keys.contains(key))
    }

    /// Returns the unowned values that replace yielding candidates on the resource's children.
    pub fn collect_yielded_values(&self) -> Tags {
        let find_value = |(key, intent): (&Arc<str>, &KeyIntent)| {
            let selected = intent.provenance.selected.as_ref()?;
            let is_implicit = selected.candidate.priority >= Priority::Normalized;
            let value = if is_implicit && self.spellings.is_right_key(key) {
                self.find_yielded_value(key, &selected.candidate)
            } else {
                selected.yields_to.clone()
            };
            Some((key.to_string(), value?.to_string()))
        };
        self.intents.iter().filter_map(find_value).collect()
    }

    fn resolve_key(&mut self, key: &str) {
        if self.intents.contains_key(key) {
            return;
        }
        let is_owned = self.resource.is_owned(key);
        let is_tracked = is_owned || self.context.inherited_holds.contains_key(key);
        let (key, ranking) = match self.get_ranking(key) {
            Some((key, ranking)) => (key.clone(), ranking.clone()),
            None if is_tracked => (key.into(), Ranking::default()),
            None => return,
        };
        let mut intent = self.select_candidate(&key, ranking);
        let provenance = &mut intent.provenance;
        self.apply_yielding(&key, provenance);
        if provenance.selected.is_none() {
            provenance.selected = self.select_canonical_tag(&key, &provenance.ranking);
        }
        if provenance.find_top_candidate().is_none() && !is_tracked {
            return;
        }
        intent.may_come_from_cluster = self.context.inventory.is_orphaned()
            && may_come_from_cluster(
                self.resource,
                &key,
                provenance.selected.as_ref(),
                self.context.policy,
            );
        intent.is_maintained = self.context.policy.settings(&key).is_reached;
        if let Level::Asg(find_launch_value) = self.level {
            intent.launch_value = find_launch_value(&key);
        }
        let is_present = self.resource.tags.contains_key(&*key);
        let canonical = self.spellings.right_key_of(&key).filter(|_| is_present);
        intent.intent = match self.choose_intent(&key, &intent.provenance, is_owned) {
            Intent::Keep => Intent::Keep,
            other => other.renamed_to(canonical.map(|to| Arc::from(&**to))),
        };
        self.intents.insert(key, intent);
    }

    fn choose_intent(&self, key: &str, provenance: &Provenance, is_owned: bool) -> Intent {
        let settings = self.context.policy.settings(key);
        let is_unused = provenance.selected.is_none()
            || defers_to_controller(key, provenance.priority(), self.resource);
        if let Some(source) = settings.prune.clone().filter(|_| is_owned && is_unused) {
            // An alias is not restored.
            let is_alias = self.spellings.right_key_of(key).is_some();
            let value = self.launch_defaults.get(key).filter(|_| !is_alias);
            let launch_default = value.map(|value| self.normalize(key, value));
            return Intent::Remove(Removal::Prune {
                source,
                launch_default,
            });
        }
        let Some(selected) = &provenance.selected else {
            let is_stale_hint = is_owned && settings.is_reached && hint::is_hint(key);
            return if is_stale_hint {
                Intent::Remove(Removal::UnusedHint)
            } else {
                Intent::Keep
            };
        };
        let priority = selected.candidate.priority;
        selected
            .desired()
            .map_or(Intent::Remove(Removal::Explicit), |value| Intent::Set {
                value: value.clone(),
                overwrites: priority < Priority::Wildcard,
                adopts: settings.adopts
                    && priority < Priority::Normalized
                    && !self.is_policy_input(key),
            })
    }

    /// The policy reads only unowned tags, so it adopts none that it depends on.
    fn is_policy_input(&self, key: &str) -> bool {
        let is_read = || {
            self.context.policy.deciding_keys.contains(key)
                || self.candidates.inherits_from_asg(key)
        };
        self.spellings.right_key_of(key).is_some() || (self.resource.is_asg() && is_read())
    }

    fn get_ranking(&self, key: &str) -> Option<(&'a Arc<str>, &'a Ranking)> {
        let resource_type = self.resource.resource_type;
        self.candidates.get_ranking(resource_type, key)
    }

    fn normalize(&self, key: &str, value: &str) -> TagValue {
        TagValue::unchecked(self.spellings.right_value(key, value))
    }

    fn select_candidate(&mut self, key: &Arc<str>, ranking: Ranking) -> KeyIntent {
        let mut intent = KeyIntent::default();
        for candidate in ranking.iter() {
            let (value, value_source) = match self.evaluate(key, candidate, &mut intent) {
                Some(Effect::Set(value, source)) => (Some(value), source),
                Some(Effect::Remove) => (None, ValueSource::default()),
                Some(Effect::Skip(finding)) => {
                    intent.provenance.skipped.push((candidate.clone(), finding));
                    continue;
                }
                Some(Effect::SetPerResource(_) | Effect::Normalize) | None => continue,
            };
            intent.provenance.selected = Some(Selected {
                value_source,
                ..Selected::new(candidate, value)
            });
            break;
        }
        intent.provenance.ranking = ranking;
        intent
    }

    /// Returns the candidate's effect on this resource, if it has one. Records in `reader` what it reads.
    fn evaluate(
        &mut self,
        key: &Arc<str>,
        candidate: &Candidate,
        reader: &mut KeyIntent,
    ) -> Option<Effect> {
        let value = match &candidate.effect {
            Effect::SetPerResource(value) => value,
            Effect::Normalize => return self.normalize_tag(key),
            constant => return Some(constant.clone()),
        };
        let member = match self.level {
            Level::Asg(_) => None,
            Level::Member(member) => member,
            Level::Child(parent, _) => Some(parent),
        };
        let mut reads_varying_key = false;
        let evaluator = &self.candidates.evaluator;
        let evaluated = evaluator.evaluate(key, value, member, &mut |read| {
            let value = self.read_planned_value(read, reader);
            reads_varying_key |= self.varying_keys.contains(read);
            value
        });
        if evaluated.varies || reads_varying_key {
            self.varying_keys.insert(key.clone());
        }
        evaluated.effect
    }

    /// Returns the normalized value that the plan leaves under `key`.
    /// The tag limit is enforced after every key is resolved, so a key that will not fit is still read.
    fn read_planned_value(&mut self, key: &str, reader: &mut KeyIntent) -> Option<String> {
        self.resolve_key(key);
        let mut value = self.resource.tags.get(key).cloned();
        let has_failed = self.context.has_failed(self.resource, key);
        reader.reads_failed_key |= has_failed;
        let is_unchanged = has_failed || self.context.pinned_keys.contains(key);
        if let Some((key, intent)) = self.intents.get_key_value(key).filter(|_| !is_unchanged) {
            let change = plan_key(key.clone(), intent.clone(), self.resource, self.context);
            let planned = change.value_after().map(|value| value.to_string());
            reader.reads.extend((planned != value).then(|| key.clone()));
            value = planned;
        }
        // An alias that has a candidate may be deleted.

        let mut variants = self.variants.get(key).into_iter().flatten();
        let alias = variants.find(|(alias, _)| *alias != key && self.get_ranking(alias).is_none());
        let value = value.as_deref().or(alias.map(|(_, value)| *value))?;
        Some(self.spellings.right_value(key, value).to_owned())
    }

    /// Returns the unowned tag under `key` or one of its aliases.
    fn find_unowned_tag(&self, key: &str) -> Option<RawTag<'a>> {
        if let Some(variants) = self.variants.get(key) {
            return variants.first().copied();
        }
        let (key, value) = self.resource.tags.get_key_value(key)?;
        (!self.resource.marker.owns(key, value)).then_some((key, value))
    }

    /// Returns `None` if there is nothing to normalize.
    fn normalize_tag(&self, key: &str) -> Option<Effect> {
        let variants = self.variants.get(key)?;
        let &(raw_key, raw_value) = variants.first()?;
        let value = self.spellings.right_value(key, raw_value);
        let differs = (raw_key, raw_value) != (key, value);
        let spelling = differs.then(|| Misspelt::new(raw_key, raw_value).into());
        let source = ValueSource {
            spelling,
            row: None,
        };
        (differs || variants.len() > 1).then(|| Effect::set(key, value, source))
    }

    /// An unowned tag that is already canonical is still desired, so that an instance can test it for the ASG.
    fn select_canonical_tag(&self, key: &str, ranking: &Ranking) -> Option<Selected> {
        let candidate = ranking
            .iter()
            .find(|it| it.priority == Priority::Normalized)?;
        let (_, value) = self.find_unowned_tag(key)?;
        Some(Selected::new(candidate, Some(TagValue::unchecked(value))))
    }

    /// Returns the unowned value that replaces a yielding `candidate`.
    fn find_yielded_value(&self, key: &str, candidate: &Candidate) -> Option<TagValue> {
        let unowned = self.find_unowned_tag(key);
        // A guard protects an unowned tag under the key itself.
        let under_alias = unowned.filter(|(raw_key, _)| *raw_key != key);
        let (_, value) = match self.level {
            Level::Member(_) => unowned.or_else(|| self.spellings.find(key, self.launch_defaults)),
            Level::Child(parent, values) if candidate.targets.contains(&parent.resource_type) => {
                under_alias.or_else(|| Some((key, values.get(key)?)))
            }
            Level::Child(..) | Level::Asg(_) => under_alias,
        }?;
        Some(self.normalize(key, value))
    }

    fn apply_yielding(&self, key: &str, provenance: &mut Provenance) {
        match &mut provenance.selected {
            Some(selected) if selected.candidate.priority >= Priority::Wildcard => {
                let is_child = matches!(self.level, Level::Child(..));
                let unowned = self.find_yielded_value(key, &selected.candidate);
                selected.yields_to =
                    unowned.filter(|value| is_child || Some(value) != selected.value.as_ref());
            }
            None if self.spellings.is_right_key(key) => {
                provenance.selected = self.select_empty_default(key, provenance);
            }
            _ => {}
        }
    }

    /// Under a canonical key, a default that has no value still passes on an unowned one.
    fn select_empty_default(&self, key: &str, provenance: &mut Provenance) -> Option<Selected> {
        let is_default = |candidate: &Candidate| candidate.origin == Origin::Defaults;
        let (candidate, _) = provenance.skipped.iter().find(|(it, _)| is_default(it))?;
        let current = || Some(TagValue::unchecked(self.find_unowned_tag(key)?.1));
        let mut selected = Selected::new(candidate, None);
        selected.yields_to = Some(self.find_yielded_value(key, candidate).or_else(current)?);
        provenance.skipped.retain(|(it, _)| !is_default(it));
        Some(selected)
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::Fixture;

    #[test]
    fn best_candidate_with_a_value_is_selected() {
        for (policy, tags, expected) in [
            ("{defaults: {A: d}, tags: {A: t}}", "", "A=t!"),
            (
                "{defaults: {A: d}, tags: {A: '{label:a}'}}",
                "",
                "A=d![missing-value]",
            ),
            ("defaults: {A: d}", "A=unowned", "A=unowned!"),
            ("tags: {A: '{tag:B}', B: t}", "B=old", "A=t! B=t!"),
        ] {
            let fixture = Fixture::new(policy).with_instance(tags).with_volume("");
            assert_eq!(fixture.format_plan("vol-1"), expected);
        }
    }
}
