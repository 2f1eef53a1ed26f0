//! AWS's limit of 50 tags on a resource. No tag is evicted to free capacity.
//!
//! A delete frees capacity for the adds, and so comes first. In a rename the add comes first: it needs capacity, and
//! the deleted alias then frees it for later adds.

use std::sync::Arc;

use super::change::{Action, Blocked, Change, Changes, Dependency};
use super::context::Context;
use super::sources::candidate::Priority;
use crate::model::tag::{MARKER, MAX_TAGS, counts_toward_limit};
use crate::model::{MarkerState, Resource, hint};

/// A key that is new to the resource.
struct Add {
    key: Arc<str>,
    /// The aliases that are deleted after it is written.
    frees: Vec<Arc<str>>,
}

/// Keys get capacity in this order, and then by name. Keys that only delegated parameters ask for come last.
pub(super) fn rank_for_capacity(change: &Change) -> (bool, Option<Priority>, u8) {
    let provenance = &change.intent.provenance;
    let top = provenance.find_top_candidate();
    let top = top.filter(|_| provenance.selected.is_some() || change.current.is_none());
    let mut candidates = top.into_iter().chain(provenance.iter_outranked());
    let undelegated = candidates.find(|candidate| candidate.grant.is_none());
    let is_delegated = top.is_some() && undelegated.is_none();
    let priority = undelegated.or(top).map(|candidate| candidate.priority);
    (
        is_delegated,
        priority.or(change.intent.priority()),
        hint::get_priority(&change.key),
    )
}

/// A key that reads a rejected key keeps its capacity, because the next run tries both again.
fn needs_capacity(change: &Change) -> bool {
    change.current.is_none() && (change.after.is_some() || change.intent.reads_failed_key)
}

/// In the order in which they get capacity. Renames come first, because they return it.
fn list_adds(changes: &Changes) -> Vec<Add> {
    let mut adds = Vec::new();
    for (key, _) in changes.iter().filter(|(_, change)| needs_capacity(change)) {
        let is_freed = |alias: &&Change| alias.is_delete() && alias.renamed_to() == Some(key);
        let aliases = changes.values().filter(is_freed);
        let frees = aliases.map(|alias| alias.key.clone()).collect();
        let key = key.clone();
        adds.push(Add { key, frees });
    }
    adds.sort_by_key(|add| (add.frees.is_empty(), rank_for_capacity(&changes[&add.key])));
    adds
}

fn awaits_add(key: &str, adds: &[Add]) -> bool {
    let mut freed = adds.iter().flat_map(|add| &add.frees);
    freed.any(|freed| **freed == *key)
}

fn get_reserved_keys(resource: &Resource, context: &Context) -> &'static [&'static str] {
    let reserved = context
        .is_enforcing()
        .then_some(resource.constraints.reserved_keys);
    reserved.unwrap_or_default()
}

fn is_nearly_full(changes: &Changes, resource: &Resource, context: &Context) -> bool {
    let adds = changes.values().filter(|change| needs_capacity(change));
    resource.tags.len() + adds.count() + get_reserved_keys(resource, context).len() >= MAX_TAGS
}

/// Whether the marker can be written before any tag is deleted.
pub(super) fn has_marker_capacity(resource: &Resource) -> bool {
    let used = resource.tags.keys().filter(|key| counts_toward_limit(key));
    let reserved_count = resource.constraints.reserved_keys.len();
    resource.tags.contains_key(MARKER) || used.count() + reserved_count < MAX_TAGS
}

/// Blocks the adds that do not fit.
pub(super) fn enforce_tag_limit(changes: &mut Changes, resource: &Resource, context: &Context) {
    if !is_nearly_full(changes, resource, context) {
        return;
    }
    let adds = list_adds(changes);
    let reserved_keys = get_reserved_keys(resource, context);
    let is_retained = |key: &str| {
        let is_deleted = changes.get(key).is_some_and(Change::is_delete);
        resource.tags.contains_key(key) && (!is_deleted || awaits_add(key, &adds))
    };
    let is_counted = |key: &&String| *key != MARKER && counts_toward_limit(key) && is_retained(key);
    let mut used_count = resource.tags.keys().filter(is_counted).count();
    let mut reserved_count = reserved_keys.iter().filter(|key| !is_retained(key)).count();
    let is_late_delete = |change: &&Change| {
        !is_retained(&change.key) && change.is_delete() && change.awaited_key().is_some()
    };
    let late_delete_count = changes.values().filter(is_late_delete).count();
    let marker_fits = resource.tags.contains_key(MARKER)
        || used_count + reserved_count + late_delete_count < MAX_TAGS;

    let is_claimed =
        |change: &Change| change.is_owned_after() || (change.is_owned() && change.rename.is_some());
    let needs_marker =
        changes.values().any(is_claimed) || resource.marker == MarkerState::Unreadable;
    for Add { key, frees } in &adds {
        let still_reserved = reserved_count - usize::from(reserved_keys.contains(&&**key));
        if used_count + still_reserved + usize::from(needs_marker) < MAX_TAGS {
            used_count = used_count + 1 - frees.len();
            reserved_count = still_reserved;
        } else if let Some(change) = changes.get_mut(key) {
            change.block(Blocked::TagLimit);
        }
    }
    // Only the marker records ownership. Without it nothing is adopted, and no write is claimed.
    for change in changes.values_mut().filter(|_| !marker_fits) {
        if change.performs(Action::Adopt) {
            change.cancel_adoption();
        } else if let Some(after) = &mut change.after {
            after.owned = false;
        }
    }
}

/// On a nearly full resource, adds and a new marker wait for the deletes.
pub(super) fn add_capacity_dependencies(
    changes: &mut Changes,
    resource: &Resource,
    context: &Context,
) {
    if !is_nearly_full(changes, resource, context) {
        return;
    }
    let adds = list_adds(changes);
    let list_deletes = |predicate: &dyn Fn(&Change) -> bool| {
        let deletes = changes
            .values()
            .filter(|change| change.is_delete() && predicate(change));
        Vec::from_iter(deletes.map(|change| Dependency::after(&change.key)))
    };
    let before_marker = list_deletes(&|change| change.awaited_key().is_none());
    let mut before_add = list_deletes(&|change| !awaits_add(&change.key, &adds));
    for change in changes.values_mut() {
        if change.is_owned_after()
            && change.current.is_some()
            && resource.marker == MarkerState::Absent
        {
            change.dependencies.extend_from_slice(&before_marker);
        }
    }
    for Add { key, frees } in &adds {
        if let Some(change) = changes.get_mut(key) {
            change.dependencies.extend_from_slice(&before_add);
        }
        before_add.extend(frees.iter().map(Dependency::after));
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{Fixture, pad_tags};

    #[test]
    fn explicit_key_gets_the_capacity_that_a_delete_frees() {
        let fixture = Fixture::new("{defaults: {A: x}, tags: {B: x}, remove: C}");
        let fixture = fixture.with_instance(&pad_tags("C=x", 48));
        assert_eq!(
            fixture.format_plan("i-1"),
            "A=-(TagLimit)[tag-limit] B=x! C=-"
        );
        assert_eq!(&*fixture.plan_key("i-1", "B").dependencies[0].key, "C");
    }
}
