//! Decides each `Intent::Rename`: a key is deleted only after the other key has its value. With
//! `spellings: {CostCenter: [cost-center]}` and `remove: [cost-center]`, where `cost-center=0042` is unowned:
//!
//! | `CostCenter` is planned as         | Result                                                                |
//! |------------------------------------|-----------------------------------------------------------------------|
//! | `0042`                             | it is written as unowned, and then `cost-center` is deleted           |
//! | `1001`, explicit in the policy     | it is written, and then `cost-center` is deleted                      |
//! | an unowned `1001`                  | both stay, with a `conflict` finding                                  |
//! | blocked                            | `cost-center` stays                                                   |
//!
//! In the first row nodetag gives up its claim, because no rule would have a value for `CostCenter` afterwards, and
//! it would be pruned. `undo` reverts a rename in the same order, with the two keys swapped.

use std::sync::Arc;

use crate::model::{Resource, TagState};
use crate::plan::change::{Action, Blocked, Change, Changes, Rename};
use crate::plan::context::Context;
use crate::plan::findings::kind::FindingKind;
use crate::plan::intent::Intent;
use crate::plan::propagation::launch_limits::LaunchKeySets;
use crate::plan::sources::candidate::Priority;
use crate::plan::tag_limit::has_marker_capacity;

pub(in crate::plan) fn order_renames(
    changes: &mut Changes,
    resource: &Resource,
    context: &Context,
) {
    if !context.is_enforcing() {
        return order_reverted_renames(changes, resource, context);
    }
    for (key, tags) in context.policy.spellings.gather(&resource.tags) {
        let keys = tags.iter().map(|(raw_key, _)| *raw_key);
        let aliases = keys.filter(|raw_key| *raw_key != key);
        let canonical = CanonicalKey {
            key,
            resource,
            context,
        };
        canonical.order_aliases(aliases, changes);
    }
}

fn order_reverted_renames(changes: &mut Changes, resource: &Resource, context: &Context) {
    let due = changes.values().filter(|change| change.is_change());
    let renames =
        due.filter_map(|change| Some((change.key.clone(), change.intent.rename_target()?.clone())));
    for (key, to) in Vec::from_iter(renames) {
        let is_written = changes.get(&to).is_some_and(Change::is_change);
        let tag = changes
            .get(&to)
            .map_or_else(|| resource.get_tag(&to), |to| to.after.clone());
        let is_blocked = context.pinned_keys.contains(&key) || context.has_failed(resource, &to);
        changes
            .entry(key)
            .and_modify(|change| match tag.filter(|_| !is_blocked) {
                None => change.block(Blocked::NotRenamed(to)),
                Some(tag) => {
                    change.rename = is_written.then(|| Rename {
                        to,
                        transfers_value: true,
                        awaits_write: true,
                        awaits_propagation: tag.propagate && change.propagates_now(),
                    })
                }
            });
    }
}

struct CanonicalKey<'a> {
    key: &'a str,
    resource: &'a Resource,
    context: &'a Context<'a>,
}

/// A tag of the resource under an alias of the canonical key.
struct Alias<'a> {
    key: &'a str,
    tag: TagState,
    is_deleted: bool,
    /// Its value is unowned, and is deleted or overwritten.
    loses_value: bool,
    /// It has the value that the canonical key is to have.
    agrees: bool,
    is_pinned: bool,
    is_needed_at_launch: bool,
}

impl CanonicalKey<'_> {
    fn order_aliases<'k>(&self, keys: impl Iterator<Item = &'k str>, changes: &mut Changes) {
        let value = changes.get(self.key).and_then(|it| self.find_value(it));
        let aliases = keys.filter_map(|key| self.inspect_alias(key, value.as_deref(), changes));
        let aliases = Vec::from_iter(aliases);
        if let Some((target, value)) = changes.get_mut(self.key).zip(value)
            && !aliases.is_empty()
        {
            let has_value = target
                .value_after()
                .is_some_and(|after| self.normalize(after) == value)
                && !self.context.has_failed(self.resource, self.key);
            if has_value {
                transfer_ownership(target, &aliases);
            }
            report_conflicts(target, &aliases);
            let target = target.clone();
            let is_replaced = |it: &&Alias| it.is_deleted || (it.loses_value && it.agrees);
            for alias in aliases.iter().filter(is_replaced) {
                let Some(change) = changes.get_mut(alias.key) else {
                    continue;
                };
                match self.check_rename(alias, &target, has_value) {
                    Ok(rename) => change.rename = Some(rename),
                    Err(reason) => change.block(reason),
                }
            }
        }
        // An alias that a `match` reads on a self-managed ASG can only be renamed.
        if self.resource.is_asg() && self.context.policy.deciding_keys.contains(self.key) {
            for alias in aliases.iter().filter(|it| it.loses_value && !it.agrees) {
                if let Some(change) = changes.get_mut(alias.key).filter(|it| it.is_change()) {
                    change.block(Blocked::DecidesMatch);
                }
            }
        }
    }

    fn normalize<'v>(&'v self, value: &'v str) -> &'v str {
        self.context.policy.spellings.right_value(self.key, value)
    }

    /// Returns the value that the canonical key is to have, or `None` if no rule has one.
    fn find_value(&self, target: &Change) -> Option<String> {
        let kept = target
            .current_value()
            .filter(|_| target.is_blocked_by(&Blocked::NoOverwrite));
        Some(
            self.normalize(kept.unwrap_or(target.intent.desired()?))
                .to_owned(),
        )
    }

    fn inspect_alias<'k>(
        &self,
        key: &'k str,
        value: Option<&str>,
        changes: &Changes,
    ) -> Option<Alias<'k>> {
        let tag = self.resource.get_tag(key)?;
        let change = changes
            .get(key)
            .filter(|change| change.intent.rename_target().is_some());
        let is_deleted = change.is_some_and(Change::is_delete);
        Some(Alias {
            key,
            is_deleted,
            loses_value: !tag.owned && (is_deleted || change.is_some_and(Change::has_new_value)),
            agrees: Some(self.normalize(&tag.value)) == value,
            is_pinned: self.context.pinned_keys.contains(key),
            is_needed_at_launch: self.is_needed_at_launch(key, &tag, changes),
            tag,
        })
    }

    /// False too if the alias must stop propagating, whatever happens to the canonical key.
    fn is_needed_at_launch(&self, alias: &str, tag: &TagState, changes: &Changes) -> bool {
        if !tag.propagate || self.context.fails_launches(alias, &tag.value) {
            return false;
        }
        let mut launches = LaunchKeySets::new(self.context.inventory);
        for key in &self.resource.propagating {
            let change = changes.get(key.as_str());
            if !change
                .is_some_and(|change| change.is_delete() && change.intent.rename_target().is_none())
            {
                launches.add(key, false);
            }
        }
        !tag.owned || launches.find_risk(alias, true).is_none()
    }

    /// `has_value` says whether `target` ends up with the value that it is to have.
    fn check_rename(
        &self,
        alias: &Alias,
        target: &Change,
        has_value: bool,
    ) -> Result<Rename, Blocked> {
        let can_replace = match &target.after {
            None => false,
            Some(_) if alias.tag.owned => {
                target.current.is_some() || !self.context.has_failed(self.resource, self.key)
            }
            Some(after) if alias.agrees => has_value && (!after.owned || may_adopt(target)),
            Some(_) if overwrites_aliases(target) => has_value,
            Some(_) => return Err(Blocked::AliasConflict),
        };
        if !can_replace || alias.is_pinned {
            return Err(Blocked::NotRenamed(target.key.clone()));
        }
        let is_unowned = !alias.tag.owned;
        let awaits_propagation =
            alias.is_needed_at_launch && (is_unowned || target.is_launch_value());
        // On a full resource the alias frees capacity for the marker, unless launches need it.
        let can_wait = has_marker_capacity(self.resource)
            || (awaits_propagation && overwrites_aliases(target));
        Ok(Rename {
            to: Arc::clone(&target.key),
            transfers_value: is_unowned && alias.agrees && target.is_change(),
            awaits_write: target.current.is_none()
                || (is_unowned && target.has_new_value() && can_wait)
                || target.performs(Action::TakeOver),
            awaits_propagation,
        })
    }
}

/// Makes `target` unowned, as the alias was, unless it would be adopted at once.
fn transfer_ownership(target: &mut Change, aliases: &[Alias]) {
    let is_source = |alias: &&Alias| alias.loses_value && alias.agrees && !alias.is_pinned;
    let sources = Vec::from_iter(aliases.iter().filter(is_source));
    let may_change = target.performs(Action::Unchanged) || target.performs(Action::Write);
    if sources.is_empty() || !may_change || target.is_immutable() || may_adopt(target) {
        return;
    }
    let keeps_flag =
        target.propagates_after() && !target.has_new_value() && target.is_launch_value();
    if let Some(after) = target.after.as_mut().filter(|after| after.owned) {
        after.owned = false;
        after.propagate = keeps_flag || sources.iter().any(|alias| alias.tag.propagate);
        target.action = Action::TakeOver;
    }
}

fn report_conflicts(target: &mut Change, aliases: &[Alias]) {
    let is_normalized = target.intent.priority() == Some(Priority::Normalized);
    for alias in aliases.iter().filter(|it| !it.tag.owned && !it.agrees) {
        // An adopted key would overwrite the alias's value.
        if alias.is_deleted && target.performs(Action::Adopt) {
            target.cancel_adoption();
        }
        let is_retained = alias.is_deleted && target.after.is_some() && !overwrites_aliases(target);
        if is_retained || (is_normalized && !alias.loses_value) {
            target
                .findings
                .push(FindingKind::AliasConflict(alias.key.into()));
        }
    }
}

/// Whether the policy gives `target` an explicit value, which overwrites under every alias.
fn overwrites_aliases(target: &Change) -> bool {
    let priority = target.intent.priority();
    target.is_owned_after() && priority.is_some_and(|priority| priority < Priority::Normalized)
}

fn may_adopt(target: &Change) -> bool {
    !target.is_immutable() && matches!(target.intent.operation(), Intent::Set { adopts: true, .. })
}

#[cfg(test)]
mod tests {
    use crate::fixture::Fixture;

    #[test]
    fn alias_is_deleted_only_if_no_value_is_lost() {
        for (field, tags, expected) in [
            ("", "Old=x", "A=x Old=-"),
            ("tags: {A: y}", "Old=x", "A=y! Old=-"),
            ("", "Old=x A=y", "A=y[conflict] Old=x(AliasConflict)"),
            (
                "never_touch: A",
                "Old=x",
                "A=-(NeverTouch) Old=x(NotRenamed)[not-renamed]",
            ),
        ] {
            let fixture = Fixture::new(&format!("spellings: {{A: Old}}\nremove: Old\n{field}"));
            assert_eq!(fixture.with_instance(tags).format_plan("i-1"), expected);
        }
    }
}
