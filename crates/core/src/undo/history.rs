//! The input's applied changes, by resource.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::chain::{Link, Past, Timing};
use super::launch::LaunchHistory;
use crate::execute::write::edit::EditStatus;
use crate::model::{GroupId, ResourceType, TagState, ValidationError};
use crate::report::change::ChangeRecord;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Empty for all.
    keys: Vec<String>,
    /// The changes are the function's, from its log. Those of a report are mostly a person's.
    pub(super) is_from_the_log: bool,
    pub(super) groups: BTreeMap<GroupId, BTreeSet<ResourceType>>,
    /// Resources that had the same change share it.
    resources: HashMap<String, Vec<Arc<Link>>>,
    /// By ASG and key.
    launches: HashMap<String, BTreeMap<Arc<str>, LaunchHistory>>,
}

/// The first release did not say whose value it replaced. Without that, a bad value could come back for good.
fn check_is_recent(change: &ChangeRecord) -> Result<(), ValidationError> {
    let lacks_flag = change.resource_type == ResourceType::Asg && change.old_propagate.is_none();
    let lacks_owner = change.old.is_some() && (change.old_owner.is_none() || lacks_flag);
    if change.group.kind.is_none() || lacks_owner {
        let cause = "it was written by an earlier release, which did not record `old_owner`";
        return Err(ValidationError::new(
            cause,
            "its `old` values can only be put back by hand",
        ));
    }
    Ok(())
}

impl History {
    pub fn of_keys(keys: &[String]) -> Self {
        Self {
            keys: keys.to_vec(),
            ..Self::default()
        }
    }

    pub fn resources(&self) -> usize {
        self.resources.len()
    }

    pub fn has(&self, resource: &str) -> bool {
        self.resources.contains_key(resource)
    }

    /// The same change to each of these resources. Changes may come in any order.
    pub(super) fn add<'a>(
        &mut self,
        change: &ChangeRecord,
        resources: impl IntoIterator<Item = &'a str>,
        timing: Timing,
    ) -> Result<(), ValidationError> {
        let is_asked = self.keys.is_empty() || self.keys.contains(&change.key);
        if change.status != EditStatus::Applied || !is_asked {
            return Ok(());
        }
        check_is_recent(change)?;
        let targets = self.groups.entry(change.group.clone()).or_default();
        targets.insert(change.resource_type);

        let link = Arc::new(Link::new(change, timing));
        for resource in resources {
            let links = self.resources.entry(resource.to_owned()).or_default();
            links.push(link.clone());
            if link.changes_launches() {
                let of_asg = self.launches.entry(resource.to_owned()).or_default();
                let of_key = of_asg.entry(link.key.clone()).or_default();
                of_key.add(link.clone(), change);
            }
        }
        Ok(())
    }

    /// For each key that changed on the resource.
    pub(super) fn pasts(&self, resource: &str) -> impl Iterator<Item = (Arc<str>, Past)> {
        let mut chains = BTreeMap::<_, Vec<_>>::new();
        for link in self.resources.get(resource).into_iter().flatten() {
            chains.entry(link.key.clone()).or_default().push(&**link);
        }
        let chains = chains.into_iter();
        chains.map(|(key, chain)| (key, Past::of(chain)))
    }

    /// For each key that changed in the ASG's launches.
    pub(super) fn launches(&self, asg: &str) -> impl Iterator<Item = (&Arc<str>, &LaunchHistory)> {
        self.launches.get(asg).into_iter().flatten()
    }

    pub(super) fn was_a_launch_risk(&self, asg: &str, key: &str, tag: &TagState) -> bool {
        let of_key = self.launches.get(asg).and_then(|of_asg| of_asg.get(key));
        of_key.is_some_and(|launches| launches.was_a_launch_risk(tag))
    }
}
