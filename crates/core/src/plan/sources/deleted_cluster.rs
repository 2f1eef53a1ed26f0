//! Storage outlives its cluster, and keeps its values. With these rules:
//!
//! ```text
//! inherit: {cluster: [CostCenter]}
//! defaults: {CostCenter: unallocated}
//! tags: {Team: shop}
//! ```
//!
//! the default would now be selected for `CostCenter`, but only because the cluster's tags are gone. So a volume keeps
//! its `CostCenter`. `Team` does not depend on those tags, and is written as usual.

use super::candidate::{Origin, Priority, Selected};
use crate::model::Resource;
use crate::policy::matched::Matched;
use crate::policy::placeholder::{Field, Placeholder};
use crate::policy::{Rule, Stated};

/// Whether the cluster's tags may have determined the value that `resource` has under `key`.
pub(super) fn may_come_from_cluster(
    resource: &Resource,
    key: &str,
    selected: Option<&Selected>,
    policy: &Matched,
) -> bool {
    if !resource.tags.contains_key(key) {
        return false;
    }
    let Some(Selected { candidate, .. }) = selected else {
        return true;
    };
    let outranks = |priority, is_later| {
        priority < candidate.priority || (priority == candidate.priority && is_later)
    };
    let in_matching_rule = policy.rules.iter().enumerate().any(|(index, rule)| {
        let mut references = list_references(rule, resource, key, policy).into_iter();
        references.any(|(priority, origin, reads_cluster)| {
            // The selected candidate itself can read the cluster, and have fallen back.
            let is_selected = index == candidate.rule_index && origin == candidate.origin;
            reads_cluster && outranks(priority, index > candidate.rule_index || is_selected)
        })
    });
    let in_undecidable_rule = policy.undecidable.iter().any(|(rules_before, rule)| {
        let mut references = list_references(rule, resource, key, policy).into_iter();
        references.any(|(priority, ..)| outranks(priority, *rules_before > candidate.rule_index))
    });
    in_matching_rule || in_undecidable_rule || policy.granted.may_have_been_granted(key)
}

/// Returns each field of `rule` that names or matches `key`, and whether that field reads the cluster.
fn list_references(
    rule: &Rule,
    resource: &Resource,
    key: &str,
    policy: &Matched,
) -> Vec<(Priority, Origin, bool)> {
    use Priority::{Default, Explicit, Normalized, Wildcard};
    if !rule.targets.contains(&resource.resource_type) || !policy.granted.reaches(rule, key) {
        return Vec::new();
    }
    // A key that the resource has keeps its value, so reading it is safe.
    let is_cluster_read = |placeholder: &Placeholder| match placeholder.field {
        Field::Tag => !resource.tags.contains_key(&placeholder.key),
        field => field == Field::ClusterTag,
    };
    let reads_cluster = |stated: &Stated| stated.value.placeholders().any(is_cluster_read);
    let patterns = &rule.inherit.cluster;
    let inherited = if patterns.spells_out(key) {
        Explicit
    } else {
        Wildcard
    };
    let is_removed = rule.remove.iter().any(|removed| **removed == *key);
    let mut normalized_keys = rule.respelt_keys(policy.spellings).into_iter();
    let is_normalized = normalized_keys.any(|normalized| **normalized == *key);
    let references = [
        patterns
            .matches(key)
            .then_some((inherited, Origin::Cluster, true)),
        rule.tags
            .get(key)
            .map(|value| (Explicit, Origin::Tags, reads_cluster(value))),
        is_removed.then_some((Explicit, Origin::Remove, false)),
        is_normalized.then_some((Normalized, Origin::Spellings, false)),
        rule.defaults
            .get(key)
            .map(|value| (Default, Origin::Defaults, reads_cluster(value))),
    ];
    references.into_iter().flatten().collect()
}
