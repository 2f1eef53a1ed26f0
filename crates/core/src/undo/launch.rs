//! Finds late launches: instances that launched after their ASG was changed, and so inherited the mistake.
//!
//! ```text
//! 10:00  the ASG's CostCenter goes from 1001 to 9999; the change lists the instances i-1 and i-2
//! 10:05  i-3 launches with 9999; nodetag writes nothing, so no change names it
//! ```
//!
//! `i-3` is not in the list, so it is late. It has no old value to go back to. It gets what it would launch with
//! after the undo: the ASG's propagating value, else the launch template's, else none.
//!
//! A change has no such list if an earlier release wrote it, or if the ASG has a warm pool and no rule targets its
//! nodes. A late launch is then recognised only if it got a value from the ASG, not if it lacks one. And each of
//! nodetag's own values that stopped propagating counts as having failed a launch.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::chain::{Link, Past};
use crate::model::{Inventory, Resource, TagState, TagValue};
use crate::report::change::ChangeRecord;

/// The changes to what one ASG propagates under one key.
#[derive(Clone, Debug, Default)]
pub(super) struct LaunchHistory(Vec<LaunchChange>);

#[derive(Clone, Debug)]
struct LaunchChange {
    link: Arc<Link>,
    /// The ASG's instances at the time. None if the change does not list them, which leaves only `already_on`.
    instances_before: Option<BTreeSet<String>>,
    already_on: BTreeSet<String>,
    stops_launch_risk: bool,
}

impl LaunchHistory {
    pub fn add(&mut self, link: Arc<Link>, change: &ChangeRecord) {
        let instances_before = change.instances_before.iter().flatten().cloned();
        let already_on = change.already_on.iter().cloned();

        // A long list of instances goes on in the log's next line.
        if let Some(earlier) = self
            .0
            .iter_mut()
            .rfind(|earlier| earlier.is_continued_by(&link))
        {
            earlier.already_on.extend(already_on);
            if let Some(known) = &mut earlier.instances_before {
                known.extend(instances_before);
            }
            return;
        }
        let is_listed = change.instances_before.is_some();
        self.0.push(LaunchChange {
            link,
            instances_before: is_listed.then(|| instances_before.collect()),
            already_on: already_on.collect(),
            stops_launch_risk: change.launch_risk,
        });
    }

    /// Whether this tag's value was stopped for launch safety.
    pub fn was_a_launch_risk(&self, tag: &TagState) -> bool {
        self.0.iter().any(|change| {
            let has_value =
                |state: &Option<TagState>| state.iter().any(|state| state.value == tag.value);
            let is_stopped =
                has_value(&change.link.new) && !change.link.new.iter().any(|new| new.propagate);
            // An earlier release did not say why it stopped one. Caution is cheap for nodetag's own tags, which
            // the function restarts once an instance has tried them.
            let may_have_been = change.instances_before.is_none() && is_stopped && tag.owned;
            has_value(&change.link.old) && (change.stops_launch_risk || may_have_been)
        })
    }

    /// `past` is what the instance's own changes say of the key, and `first_seen` is how it had the key before them.
    pub fn is_late(
        &self,
        instance: &str,
        past: Option<&Past>,
        first_seen: Option<&TagState>,
    ) -> bool {
        self.0.iter().any(|change| match &change.instances_before {
            Some(instances) => !instances.contains(instance),
            None => change.seems_inherited(instance, past, first_seen),
        })
    }

    pub fn renamed_from(&self) -> Option<Arc<str>> {
        self.0
            .iter()
            .find_map(|change| change.link.renamed_from.clone())
    }

    /// Each way in which the ASG had the key, the latest first.
    pub fn on_asg(&self) -> impl Iterator<Item = &Option<TagState>> {
        let links = self.0.iter().rev().map(|change| &change.link);
        links.flat_map(|link| [&link.new, &link.old])
    }
}

impl LaunchChange {
    fn is_continued_by(&self, next: &Link) -> bool {
        let link = &self.link;
        let apart = (next.timing.planned_by - link.timing.planned_by).abs();
        // An earlier release's lines have only their own times.
        let is_one_plan =
            apart.is_zero() || (self.instances_before.is_none() && apart.num_seconds() == 0);
        is_one_plan && (&link.old, &link.new) == (&next.old, &next.new)
    }

    /// Whether the instance owned the propagated value, and nothing shows that it did so before.
    fn seems_inherited(
        &self,
        instance: &str,
        past: Option<&Past>,
        first_seen: Option<&TagState>,
    ) -> bool {
        let propagated = self.link.new.as_ref().filter(|new| new.propagate);
        let owned = first_seen.filter(|tag| tag.owned);
        let owned_it = propagated
            .zip(owned)
            .is_some_and(|(new, tag)| new.value == tag.value);
        let is_older = past.is_some_and(|past| past.first_logged < self.link.timing.logged);
        owned_it && !is_older && !self.already_on.contains(instance)
    }
}

/// The tag that the instance would launch with, from an ASG that has `on_asg` under the key.
pub(super) fn at_launch(
    on_asg: Option<&TagState>,
    key: &str,
    instance: &Resource,
    inventory: &Inventory,
) -> Option<TagState> {
    let (value, own) = match on_asg.filter(|tag| tag.propagate) {
        Some(tag) => (tag.value.clone(), tag.owned),
        None => {
            let value = inventory
                .find_launch_template(instance)?
                .instance_tags
                .get(key)?;
            (TagValue::unchecked(value), false)
        }
    };
    Some(TagState {
        value,
        owned: own,
        propagate: false,
    })
}
