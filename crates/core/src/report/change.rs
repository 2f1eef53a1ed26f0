//! One key on one resource, as a report and the log give it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::execute::write::edit::{Edit, EditStatus};
use crate::execute::write::group_result::GroupResult;
use crate::model::text::{pluralize, quote};
use crate::model::{GroupId, ResourceId, ResourceType, TagState};
use crate::policy::Policy;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChangeRecord {
    #[serde(flatten)]
    pub group: GroupId,
    #[serde(rename = "type")]
    pub resource_type: ResourceType,
    pub resource: String,
    pub key: String,
    pub action: Action,
    pub old: Option<String>,
    pub new: Option<String>,
    pub source: String,
    pub status: EditStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub propagate: Option<bool>,
    /// None for an add.
    pub old_owner: Option<Owner>,
    /// Only where the new value is somebody else's, as after a rename.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_owner: Option<Owner>,
    /// The key that the new value was taken over from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    /// Only for an ASG that had the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_propagate: Option<bool>,
    /// For a value that an ASG starts to propagate: the instances that owned it already.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub already_on: Vec<String>,
    /// For an applied change to what an ASG propagates: the instances that it had. Others launched afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instances_before: Option<Vec<String>>,
    /// The old value stopped propagating because EC2 refuses it, or a launch failed on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub launch_risk: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Nodetag,
    Other,
}

impl Owner {
    pub(super) fn of(current: &TagState) -> Self {
        if current.owned {
            Self::Nodetag
        } else {
            Self::Other
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Update,
    Remove,
    Adopt,
}

impl Action {
    /// For two tags that differ.
    pub(super) fn between(old: Option<&TagState>, new: Option<&TagState>) -> Self {
        match (old, new) {
            (None, _) => Self::Add,
            (_, None) => Self::Remove,
            (Some(old), Some(new)) if old.value == new.value && new.owned && !old.owned => {
                Self::Adopt
            }
            (Some(_), Some(_)) => Self::Update,
        }
    }
}

impl ChangeRecord {
    fn new(progress: &GroupResult, resource: &ResourceId, key: &str, edit: &Edit) -> Self {
        let old = edit.old.as_ref();
        let new = edit.new.as_ref();
        let is_asg = resource.resource_type.is_asg();
        let has_changed_launches = edit.status == EditStatus::Applied && edit.changes_launches();
        let instances_before = progress
            .instances_before
            .as_ref()
            .filter(|_| has_changed_launches);
        Self {
            group: progress.group.id(),
            resource_type: resource.resource_type,
            resource: resource.id.clone(),
            key: key.to_owned(),
            action: Action::between(old, new),
            old: old.map(|old| old.value.to_string()),
            new: new.map(|new| new.value.to_string()),
            source: edit.source.to_string(),
            status: edit.status,
            propagate: is_asg.then(|| new.is_some_and(|new| new.propagate)),
            old_owner: old.map(Owner::of),
            new_owner: new.filter(|new| !new.owned).map(Owner::of),
            renamed_from: edit.renamed_from.as_deref().map(str::to_owned),
            already_on: edit.already_on.to_vec(),
            instances_before: instances_before.cloned(),
            launch_risk: edit.stops_launch_risk,
            old_propagate: old.filter(|_| is_asg).map(|old| old.propagate),
        }
    }

    /// Whether all it does is give up nodetag's claim.
    pub fn is_release(&self) -> bool {
        self.action == Action::Update
            && self.old == self.new
            && self.old_propagate == self.propagate
    }

    /// Whether it overwrites or deletes a value, or stops it propagating.
    pub fn takes_a_value(&self) -> bool {
        let stops = self.old_propagate == Some(true) && self.propagate == Some(false);
        self.old.is_some() && (self.old != self.new || stops)
    }

    /// Whether it overwrites or deletes somebody else's value.
    pub fn takes_from_others(&self) -> bool {
        self.old_owner == Some(Owner::Other) && self.old != self.new
    }

    pub fn all_of(progress: &GroupResult) -> impl Iterator<Item = Self> {
        progress
            .iter_changes()
            .map(|(resource, key, edit)| Self::new(progress, resource, key, edit))
    }
}

/// Equal changes as one, each with its resources. The change's own `resource` is empty.
pub fn group_by_change(
    changes: impl IntoIterator<Item = ChangeRecord>,
) -> BTreeMap<ChangeRecord, Vec<String>> {
    let mut folded = BTreeMap::<_, Vec<_>>::new();
    for mut change in changes {
        let resource = std::mem::take(&mut change.resource);
        folded.entry(change).or_default().push(resource);
    }
    folded
}

/// Sums up those that take a protected key's value away, or stop it propagating. None if there are none.
pub fn describe_protected<'a>(
    places: impl Iterator<Item = (&'a [ChangeRecord], &'a Policy)>,
) -> Option<String> {
    let mut protected = Vec::new();
    for (changes, policy) in places {
        let taking = changes.iter().filter(|change| change.takes_a_value());
        protected.extend(taking.filter(|change| policy.protects(&change.key)));
    }
    let keys: BTreeSet<_> = protected.iter().map(|change| quote(&change.key)).collect();
    (!protected.is_empty()).then(|| {
        let changes = pluralize(protected.len(), "change");
        format!(
            "this makes {changes} to what `protect` covers: {}",
            Vec::from_iter(keys).join(", ")
        )
    })
}
