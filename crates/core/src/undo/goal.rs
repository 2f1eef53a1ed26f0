//! Works out what each key of a group is to go back to.
//!
//! The history comes from a file or a log, and is not trusted. So only resources that are in the group now
//! get goals.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::chain::Past;
use super::history::History;
use super::launch::at_launch;
use crate::model::{Inventory, Resource, TagState, TagValue};

#[derive(Clone, Debug)]
pub(super) enum Wanted {
    /// This tag, or none.
    Tag(Option<TagState>),
    /// For a late launch: what the instance would launch with after the undo.
    AsAtLaunch,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Restore,
    ChangedSince,
    /// The stored policy gives the key this tag, whether or not it is restored first.
    StillWanted(Option<TagState>),
}

#[derive(Clone, Debug)]
pub(super) struct Goal {
    pub wanted: Wanted,
    pub verdict: Verdict,
    /// How the input most likely left it.
    pub left: Option<TagState>,
    /// The value that was left has stopped propagating since, and nothing shows why. A launch may have failed on it.
    pub unexplained_stop: Option<TagValue>,
    /// The key whose value it took over.
    pub renamed_from: Option<Arc<str>>,
}

pub(super) type KeyGoals = BTreeMap<Arc<str>, Goal>;
/// By resource.
pub(super) type Goals = HashMap<String, KeyGoals>;

/// Compares value and flag. The owner does not count, because overlapping runs can drop a claim.
pub(super) fn looks_alike(a: Option<&TagState>, b: Option<&TagState>) -> bool {
    a.map(|tag| (&tag.value, tag.propagate)) == b.map(|tag| (&tag.value, tag.propagate))
}

fn is_among(tag: Option<&TagState>, choices: &[Option<TagState>]) -> bool {
    choices
        .iter()
        .any(|choice| looks_alike(tag, choice.as_ref()))
}

impl Goal {
    fn new(wanted: Wanted, now: Option<TagState>, left: &[Option<TagState>]) -> Self {
        let is_as_left = is_among(now.as_ref(), left);
        let is_stopped = |now: &TagState| {
            let propagating = TagState {
                propagate: true,
                ..now.clone()
            };
            !is_as_left && now.owned && is_among(Some(&propagating), left)
        };
        // An undo that is interrupted can restore a tag, and not get to give up its claim.
        let has_only_the_claim = match (&now, &wanted) {
            (Some(now), Wanted::Tag(Some(was))) => now.owned && looks_alike(Some(now), Some(was)),
            _ => false,
        };
        let unexplained_stop = now.filter(is_stopped).map(|now| now.value);
        let verdict = if is_as_left || has_only_the_claim || unexplained_stop.is_some() {
            Verdict::Restore
        } else {
            Verdict::ChangedSince
        };
        Self {
            wanted,
            verdict,
            left: left.first().cloned().flatten(),
            unexplained_stop,
            renamed_from: None,
        }
    }
}

pub(super) fn goals(history: &History, inventory: &Inventory) -> Goals {
    let mut goals = Goals::new();
    for resource in inventory.iter_resources() {
        let pasts = pasts(history, resource);
        let mut of_keys = KeyGoals::new();
        for (key, past) in &pasts {
            let wanted = Wanted::Tag(past.was.clone());
            let goal = Goal {
                renamed_from: past.renamed_from.clone(),
                ..Goal::new(wanted, resource.get_tag(key), &past.left)
            };
            of_keys.insert(key.clone(), goal);
        }
        if let Some(asg) = inventory
            .asg_resource()
            .filter(|_| resource.instance.is_some())
        {
            of_keys.extend(late_launch(history, inventory, asg, resource, &pasts));
        }
        if !of_keys.is_empty() {
            goals.insert(resource.id.to_owned(), of_keys);
        }
    }
    goals
}

/// Only an ASG's tags propagate, whatever type the history gives.
fn pasts(history: &History, resource: &Resource) -> BTreeMap<Arc<str>, Past> {
    let mut pasts: BTreeMap<_, _> = history.pasts(&resource.id).collect();
    for past in pasts.values_mut() {
        for tag in past.left.iter_mut().flatten().chain(&mut past.was) {
            tag.propagate &= resource.is_asg();
        }
    }
    pasts
}

/// The goals for the keys that changed on the ASG before the instance launched.
fn late_launch(
    history: &History,
    inventory: &Inventory,
    asg: &Resource,
    instance: &Resource,
    pasts: &BTreeMap<Arc<str>, Past>,
) -> KeyGoals {
    let mut goals = KeyGoals::new();
    for (key, launches) in history.launches(&asg.id) {
        let now = instance.get_tag(key);
        let past = pasts.get(key);
        let first_seen = past.map_or(&now, |past| &past.was).as_ref();
        if !launches.is_late(&instance.id, past, first_seen) {
            continue;
        }
        let on_asg_now = asg.get_tag(key);
        let on_asg = launches.on_asg().chain([&on_asg_now]);
        let launched_with: Vec<_> = on_asg
            .map(|on_asg| at_launch(on_asg.as_ref(), key, instance, inventory))
            .collect();
        let left = match past {
            None => &launched_with,
            Some(past) if is_among(first_seen, &launched_with) => &past.left,
            // Somebody set it after the launch, so it goes back to their value.
            Some(_) => continue,
        };
        let renamed_from = past.and_then(|past| past.renamed_from.clone());
        // An old key that never propagated is not missing from the instance.
        let on_asg = launches.renamed_from().filter(|old_key| {
            let mut at_launch = history.launches(&asg.id);
            at_launch.any(|(other, _)| other == old_key)
        });
        let goal = Goal {
            renamed_from: renamed_from.or(on_asg),
            ..Goal::new(Wanted::AsAtLaunch, now, left)
        };
        goals.insert(key.clone(), goal);
    }
    goals
}
