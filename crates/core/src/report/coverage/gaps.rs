//! The resources that lack a key, by cause, and what closes each gap.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Coverage;
use super::figures::{Amount, Sizes, cause};
use super::rows::Row;
use crate::model::text::join_truncated;
use crate::model::{GroupKind, ResourceType};

const GROUPS_NAMED: usize = 3;
const STORAGE_RULE: &str = "Add a rule with `match: {kind: storage}` that names its keys. A wildcard could copy a tag that starts backups.";

/// Resources of one kind that lack some keys for one cause, in whichever cluster: one remedy serves them all.
#[derive(Clone, Debug)]
pub struct Gap {
    pub cause: &'static str,
    pub kind: GroupKind,
    pub keys: Vec<String>,
    pub extent: Extent,
    pub remedy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub sizes: Sizes,
    /// The largest few, by name.
    pub groups: String,
    /// Of all the groups, to tell two extents apart.
    digest: u64,
}

/// An extent while it is summed up.
#[derive(Default)]
struct Sums {
    sizes: Sizes,
    /// Each group's name, and how many of the resources it has.
    groups: BTreeMap<String, u64>,
}

impl Sums {
    fn add(&mut self, resource_type: ResourceType, group: String, amount: Amount) {
        match resource_type {
            ResourceType::Instance => self.sizes.instances += amount,
            _ => self.sizes.volumes += amount,
        }
        *self.groups.entry(group).or_default() += amount.resources;
    }

    fn into_extent(self) -> Extent {
        let mut names: Vec<_> = self.groups.keys().cloned().collect();
        names.sort_by_key(|name| Reverse(self.groups[name]));
        let mut hasher = DefaultHasher::new();
        self.groups.hash(&mut hasher);
        Extent {
            sizes: self.sizes,
            groups: join_truncated(names, GROUPS_NAMED),
            digest: hasher.finish(),
        }
    }
}

/// One key at a time, so that no more than one key's rows are held.
pub(super) fn gaps(
    places: &[Coverage],
    keys: &[String],
    cluster_of: impl Fn(&Coverage, &Row) -> String,
) -> Vec<Gap> {
    // Keys that are missing from the same resources are one gap.
    let mut alike = BTreeMap::<_, Vec<String>>::new();
    for key in BTreeSet::from_iter(keys) {
        let mut of_key = BTreeMap::<_, Sums>::new();
        for place in places {
            for row in place.rows.of_key(key) {
                let kind = row.group.kind.unwrap_or_default();
                let within = row
                    .group
                    .nodegroup
                    .as_ref()
                    .or(row.group.namespace.as_ref());
                let within = within.map(|name| format!("/{name}")).unwrap_or_default();
                let name = cluster_of(place, &row) + &within;
                for (cause, amount) in &row.gaps {
                    let sums = of_key.entry((kind, *cause, remedy(cause, kind, place)));
                    sums.or_default()
                        .add(row.total.resource_type, name.clone(), *amount);
                }
            }
        }
        for ((kind, cause, remedy), sums) in of_key {
            let gap = alike.entry((kind, cause, remedy, sums.into_extent()));
            gap.or_default().push(key.clone());
        }
    }
    alike
        .into_iter()
        .map(|((kind, cause, remedy, extent), keys)| Gap {
            cause,
            kind,
            keys,
            extent,
            remedy,
        })
        .collect()
}

fn remedy(cause: &str, kind: GroupKind, place: &Coverage) -> String {
    let remedy = match cause {
        cause::PENDING if place.policy.is_empty() && kind == GroupKind::Storage => STORAGE_RULE,
        cause::UNMATCHED if !place.kinds.contains(&kind) && kind == GroupKind::Storage => {
            STORAGE_RULE
        }
        cause::PENDING if place.policy.is_empty() => {
            "To close it, name these keys in a policy. `nodetag init` drafts a first one."
        }
        cause::UNMATCHED if !place.kinds.contains(&kind) => {
            return format!(
                "No rule takes this kind: add `{}` to the policy's `match.kind`.",
                kind.name()
            );
        }
        cause::PENDING => {
            "Applying the policy closes it: `nodetag apply`, or the deployed function."
        }
        cause::UNMATCHED => "Add or widen a rule: `nodetag plan` names the field that fails.",
        cause::UNATTRIBUTED => {
            "Give the CSI driver its cluster's name, and tag these volumes with their cluster."
        }
        cause::NO_GROUP => {
            "nodetag cannot tag these nodes: add the tags in the tool that launches them, or move them to a node group."
        }
        cause::IGNORED => {
            "They are left alone, mostly for `nodetag:ignore`: `nodetag explain` says why."
        }
        cause::NOT_ALLOWED => "Change the value, at its source, to one that `require` allows.",
        cause::NO_VALUE => {
            "Nothing supplies a value: tag the cluster or node group, or add one under `defaults`."
        }
        cause::HELD => {
            "The key is protected, so the function does not change it: `nodetag apply` does."
        }
        "missing-value" => {
            "Supply the tag, label or table row that the value reads, or give it a fallback."
        }
        "tag-limit" => "There is no room within 50 tags: delete others.",
        "tag-policy" => "Use a value and a spelling that the organization's tag policy allows.",
        "conflict" => {
            "Somebody else decides this value: name the key under `inherit` to overwrite it."
        }
        "invalid-parameter" => "A team's parameter has a mistake: `nodetag plan` shows the line.",
        "never-touch" => "Remove the key from `never_touch`.",
        _ => "`nodetag plan` says how to fix this finding.",
    };
    remedy.to_owned()
}
