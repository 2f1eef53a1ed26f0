//! A change can depend on another key of its resource in three ways:
//!
//! | Dependency                             | Created in     | If the other key is blocked               |
//! |----------------------------------------|----------------|-------------------------------------------|
//! | an alias waits for the key it moves to | `rename.rs`    | the alias is blocked too                  |
//! | a value reads `{tag:KEY}`              | the source     | it reads the current value                |
//! | an add needs the capacity of a delete  | `tag_limit.rs` | the limit is enforced without that delete |

pub(super) mod rename;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::change::{Blocked, Change, Changes, Dependency};
use super::context::Context;
use super::propagation::canary::CanaryCheck;
use super::resource_plan::ResourcePlan;

/// Blocks each rename whose awaited write has been blocked since.
pub(super) fn block_dependents(changes: &mut Changes) {
    let orphaned = changes.values().filter_map(|change| {
        let to = change
            .awaited_key()
            .filter(|to| !changes[*to].is_change())?;
        Some((change.key.clone(), to.clone()))
    });
    for (key, to) in Vec::from_iter(orphaned) {
        changes
            .entry(key)
            .and_modify(|change| change.block(Blocked::NotRenamed(to)));
    }
}

/// Returns the unpinned keys of an ASG whose plan relied on something that stage 10 has ruled out: aliases that
/// cannot go, and keys that were read with a value that no instance accepts.
pub(super) fn find_keys_to_pin(
    asg: &ResourcePlan,
    members: &[ResourcePlan],
    context: &Context,
) -> Vec<Arc<str>> {
    let is_rejected = |key: &&Arc<str>| asg.changes[*key].is_blocked_by(&Blocked::NotAccepted);
    let is_unpropagated =
        |key: &Arc<str>| !CanaryCheck { members, context }.reaches_instances(&asg.changes[key]);
    let mut keys = Vec::new();
    for change in asg.changes.values() {
        if (change.rename.is_some() && !change.is_change())
            || change.awaited_key().filter(is_rejected).is_some()
            || change
                .awaited_propagating_key()
                .is_some_and(is_unpropagated)
        {
            keys.push(change.key.clone());
        }
        keys.extend(change.intent.reads.iter().filter(is_rejected).cloned());
    }
    keys.retain(|key| !context.pinned_keys.contains(key));
    keys
}

/// Records the order of writes for renames and `{tag:KEY}`. A read that would create a cycle is not recorded.
pub(super) fn add_dependencies(changes: &mut Changes) {
    let mut reads = Vec::new();
    for change in changes.values_mut() {
        // An alias that propagates waits for any write of the other key, even of its flag alone.
        let awaited = change.awaited_key().or(change.awaited_propagating_key());
        change.dependencies.extend(awaited.map(Dependency::after));
        for read in &change.intent.reads {
            reads.push((change.key.clone(), read.clone()));
        }
    }
    for (reader, key) in reads {
        if !depends_on(changes, &key, &reader)
            && let Some(change) = changes.get_mut(&reader)
        {
            let may_share_call = true;
            change.dependencies.push(Dependency {
                key,
                may_share_call,
            });
        }
    }
}

/// Whether `key` depends on `other`, directly or transitively.
fn depends_on(changes: &Changes, key: &str, other: &str) -> bool {
    let mut visited = BTreeSet::new();
    let mut stack = vec![key];
    while let Some(next) = stack.pop() {
        let dependencies = changes
            .get(next)
            .map_or_default(|change: &Change| &change.dependencies[..]);
        let keys = dependencies.iter().map(|dependency| &*dependency.key);
        stack.extend(keys.filter(|key| visited.insert(*key)));
    }
    visited.contains(other)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{Fixture, pad_tags};

    #[test]
    fn alias_is_blocked_with_the_key_that_does_not_fit() {
        let fixture = Fixture::new("{spellings: {A: Old}, remove: Old}");
        let plan = fixture
            .with_instance(&pad_tags("Old=x", 49))
            .format_plan("i-1");
        assert_eq!(
            plan,
            "A=-(TagLimit)[tag-limit] Old=x(NotRenamed)[not-renamed]"
        );
    }

    #[test]
    fn reader_may_share_a_call_with_the_key_that_it_reads() {
        let fixture = Fixture::new("tags: {A: x, B: '{tag:A}'}").with_instance("");
        let dependency = &fixture.plan_key("i-1", "B").dependencies[0];
        assert!(&*dependency.key == "A" && dependency.may_share_call);
    }
}
