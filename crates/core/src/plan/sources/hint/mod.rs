//! The candidates of `autoscaler`. For each hint, only the rules that apply to its key count.

mod copy;
mod derive;

use std::collections::BTreeMap;

use super::candidate::{Effect, ValueSource};
use crate::model::hint::{is_startup_taint, parse_taint_name};
use crate::model::{GroupKind, Inventory, TagKey, TagValue, ValidationError};
use crate::plan::findings::kind::FindingKind;
use crate::policy::matched::{Autoscalers, Matched};
use crate::policy::pattern::Patterns;
use crate::policy::{Derive, Switch};

/// A hint's key, with its value or the reason why it has none.
type HintResult = (String, Result<String, ValidationError>);
/// By the index of their rule.
type DeclaredHints = BTreeMap<usize, Vec<(String, Effect)>>;

/// Returns the declared hints and the discovery tags.
pub(super) fn collect_declared(policy: &Matched, inventory: &Inventory) -> DeclaredHints {
    let mut declared = DeclaredHints::new();
    let mut add = |index, hint| declared.entry(index).or_default().push(hint);
    for (index, rule) in policy.rules.iter().enumerate() {
        let Some(Switch::On(settings)) = &rule.autoscaler else {
            continue;
        };
        for (key, value) in settings.declared() {
            if policy.autoscalers(key).has_rule(index) {
                let effect = Effect::Set(value.clone(), ValueSource::default());
                add(index, (key.to_string(), effect));
            }
        }
    }
    for (key, effect) in list_discovery_tags(inventory) {
        if let Some((true, index)) = policy.autoscalers(&key).stated(|it| it.discovery) {
            add(index, (key, effect));
        }
    }
    declared
}

/// Only for self-managed groups: EKS sets them on managed groups, and operators delete them there on purpose.
fn list_discovery_tags(inventory: &Inventory) -> Vec<(String, Effect)> {
    let group = &inventory.group;
    let (Some(cluster), GroupKind::SelfManaged) = (group.cluster(), group.kind()) else {
        return Vec::new();
    };
    let make_tag = |(name, value): (&str, &str)| match TagKey::discovery(name) {
        Ok(key) => {
            let effect = Effect::Set(TagValue::unchecked(value), ValueSource::default());
            (key.to_string(), effect)
        }
        Err(error) => (name.into(), Effect::Skip(FindingKind::InvalidValue(error))),
    };
    Vec::from([("enabled", "true"), (cluster, "owned")].map(make_tag))
}

/// Whether the last rule that has `autoscaler` enables hints.
pub(super) fn is_enabled(policy: &Matched) -> bool {
    let mut rules = policy.rules.iter().rev();
    let last = rules.find_map(|rule| rule.autoscaler.as_ref());
    matches!(last, Some(Switch::On(_)))
}

/// Returns the copied and derived hints, each with the index of the last rule that sets its field, or else of the
/// last rule.
pub(super) fn collect_observed(
    policy: &Matched,
    inventory: &Inventory,
) -> Vec<(usize, String, Effect)> {
    if policy.rules.iter().all(|rule| rule.autoscaler.is_none()) {
        return Vec::new();
    }
    let mut observed = Vec::new();
    let mut add = |(key, value): HintResult, find_rule: &dyn Fn(&Autoscalers) -> Option<usize>| {
        let Some(index) = find_rule(&policy.autoscalers(&key)) else {
            return;
        };
        let effect = match value {
            Ok(value) => Effect::set(&key, &value, ValueSource::default()),
            Err(error) => Effect::Skip(FindingKind::Hint(error)),
        };
        observed.push((index, key, effect));
    };
    for (name, value) in &inventory.eks.labels {
        let hint = copy::copy_label(name, value);
        add(hint, &|rules| find_label_rule(rules, name));
    }
    for hint in copy::copy_taints(&inventory.eks) {
        let name = parse_taint_name(&hint.0).unwrap_or_default().to_owned();
        add(hint, &|rules| find_taint_rule(rules, &name));
    }
    for derive in Derive::ALL {
        for hint in derive.derive_hints(inventory) {
            add(hint, &|rules| find_derive_rule(rules, derive));
        }
    }
    observed
}

fn find_label_rule(rules: &Autoscalers, name: &str) -> Option<usize> {
    match rules.stated(|settings| settings.copy_labels.as_ref()) {
        Some((patterns, index)) => patterns.matches(name).then_some(index),
        None => rules.last_rule(),
    }
}

fn find_taint_rule(rules: &Autoscalers, name: &str) -> Option<usize> {
    let is_permanent = !is_startup_taint(name);
    let includes = |it: &Patterns| it.matches(name) && (is_permanent || it.spells_out(name));
    match rules.stated(|settings| settings.copy_taints.as_ref()) {
        Some((patterns, index)) => includes(patterns).then_some(index),
        None => rules.last_rule().filter(|_| is_permanent),
    }
}

fn find_derive_rule(rules: &Autoscalers, derive: Derive) -> Option<usize> {
    let (derived, index) = rules.stated(|settings| settings.derive.as_ref())?;
    derived.contains(&derive).then_some(index)
}

/// Returns the values of `derive` that apply to the group. They may need further reads.
pub(crate) fn list_derived(policy: &Matched, inventory: &Inventory) -> Vec<Derive> {
    let applies = |derive: &Derive| {
        let mut hints = derive.derive_hints(inventory).into_iter();
        hints.any(|(key, _)| find_derive_rule(&policy.autoscalers(&key), *derive).is_some())
    };
    Derive::ALL.into_iter().filter(applies).collect()
}

/// Whether the rules that apply to the hint `key` copy any taint.
pub(in crate::plan) fn copies_taints(policy: &Matched, key: &str) -> bool {
    let rules = policy.autoscalers(key);
    let stated = rules.stated(|settings| settings.copy_taints.as_ref());
    rules.last_rule().is_some() && stated.is_none_or(|(patterns, _)| !patterns.is_empty())
}
