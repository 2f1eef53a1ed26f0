//! One `match` against one group: the fields that fail.

use std::collections::BTreeMap;

use super::Match;
use super::delegation::Grant;
use super::pattern::Patterns;
use super::spellings::{ReadTags, Spellings};
use crate::model::tag::find_case_variant;
use crate::model::text::quote;
use crate::model::{AccountRegion, GroupKind, Inventory, Tags, UnownedTags};

/// What `match` and placeholders read, in the right spelling.
pub(crate) struct GroupTags {
    /// The node group's, the fleet request's, or somebody else's on a self-managed ASG.
    pub group: ReadTags,
    pub cluster: ReadTags,
    pub labels: ReadTags,
}

impl GroupTags {
    pub fn new(inventory: &Inventory, spellings: &Spellings) -> Self {
        let group = match &inventory.asg {
            Some(asg) if inventory.group.kind() == GroupKind::SelfManaged => {
                &UnownedTags::new(&asg.resource).all
            }
            _ => &inventory.tags,
        };
        Self {
            group: spellings.read(group),
            cluster: spellings.read(&inventory.cluster_tags),
            labels: spellings.read(&inventory.eks.labels),
        }
    }
}

/// What is known of a group when it is matched.
pub(super) struct Knowledge<'a> {
    pub inventory: &'a Inventory,
    /// None until the group is read. Fields that need more than its names then count neither for nor against.
    pub tags: Option<&'a GroupTags>,
}

impl<'a> Knowledge<'a> {
    pub fn of_names(inventory: &'a Inventory) -> Self {
        Self {
            inventory,
            tags: None,
        }
    }
}

/// Why a rule does not match.
#[derive(Debug, thiserror::Error)]
pub(super) enum Miss<'a> {
    #[error("it needs `match: {{kind: {}}}`", .0.name())]
    KindNotNamed(GroupKind),
    #[error("{field} {} does not match {patterns}", quote(.name))]
    Name {
        field: &'static str,
        name: &'a str,
        patterns: &'a Patterns,
    },
    #[error("there is no {0} to match {1}")]
    NoName(&'static str, &'a Patterns),
    #[error("{} under `{field}` is {}, which does not match {patterns}", quote(.key), quote(.value))]
    Value {
        field: &'static str,
        key: &'a str,
        value: &'a str,
        patterns: &'a Patterns,
    },
    #[error("there is no {} for `{field}`{}", quote(.key), only(*.in_other_capitals))]
    NoValue {
        field: &'static str,
        key: &'a str,
        in_other_capitals: Option<&'a str>,
    },
    #[error("its `except` leaves the group out")]
    Excepted,
    #[error("it uses `cluster_tags`, and EKS does not have the cluster")]
    ClusterIsGone,
    #[error("no grant under `delegate` matches its parameter's name")]
    NoGrant,
    #[error("{0} leaves the group out: {causes}", causes = joined(.1))]
    NotGranted(&'a Grant, Vec<Miss<'a>>),
}

fn joined(misses: &[Miss]) -> String {
    Vec::from_iter(misses.iter().map(Miss::to_string)).join(", and ")
}

fn only(key: Option<&str>) -> String {
    key.map(|key| format!(", only {}", quote(key)))
        .unwrap_or_default()
}

impl Miss<'_> {
    pub fn is_of_the_kind(&self) -> bool {
        matches!(
            self,
            Self::KindNotNamed(_) | Self::Name { field: "kind", .. }
        )
    }
}

impl Match {
    pub(super) fn misses<'a>(&'a self, known: &Knowledge<'a>) -> Vec<Miss<'a>> {
        let Inventory {
            group,
            account_region,
            ..
        } = known.inventory;
        let names = [
            ("kind", &self.kind, Some(group.kind().name())),
            ("account", &self.account, Some(&account_region.account)),
            ("region", &self.region, Some(&account_region.region)),
            ("cluster", &self.cluster, group.cluster()),
            ("nodegroup", &self.nodegroup, group.nodegroup()),
            ("asg", &self.asg, group.asg()),
            ("namespace", &self.namespace, group.namespace()),
        ];
        let mut misses = Vec::new();
        for (field, patterns, name) in names {
            match (patterns, name) {
                (Some(patterns), None) => misses.push(Miss::NoName(field, patterns)),
                (Some(patterns), Some(name)) if !patterns.matches(name) => {
                    misses.push(Miss::Name {
                        field,
                        name,
                        patterns,
                    })
                }
                _ => {}
            }
        }
        if let Some(tags) = known.tags {
            misses.extend(value_misses("labels", &self.labels, &tags.labels.tags));
            misses.extend(value_misses("tags", &self.tags, &tags.group.tags));
            if !known.inventory.is_orphaned() {
                misses.extend(value_misses(
                    "cluster_tags",
                    &self.cluster_tags,
                    &tags.cluster.tags,
                ));
            }
        }
        misses
    }

    /// Whether its `account` and `region` fit.
    pub(super) fn allows(&self, place: &AccountRegion) -> bool {
        let fields = [
            (&self.account, &place.account),
            (&self.region, &place.region),
        ];
        fields.iter().all(|(patterns, name)| {
            patterns
                .as_ref()
                .is_none_or(|patterns| patterns.matches(name))
        })
    }

    /// Whether it has no other field.
    pub(super) fn names_only_places(&self) -> bool {
        let Self {
            account: _,
            region: _,
            kind,
            cluster,
            nodegroup,
            asg,
            namespace,
            labels,
            tags,
            cluster_tags,
        } = self;
        let has_no_names = [kind, cluster, nodegroup, asg, namespace]
            .iter()
            .all(|patterns| patterns.is_none());
        has_no_names
            && [labels, tags, cluster_tags]
                .iter()
                .all(|values| values.is_empty())
    }

    /// Whether it fits, whatever is still unknown.
    pub(super) fn surely_fits<'a>(&'a self, known: &Knowledge<'a>) -> bool {
        let needs_only_names =
            self.labels.is_empty() && self.tags.is_empty() && self.cluster_tags.is_empty();
        let is_known = needs_only_names || known.tags.is_some();
        is_known && self.misses(known).is_empty() && !self.cannot_be_judged(known)
    }

    /// Whether all else fits, and the rest depends on the tags of a cluster that is gone.
    pub(super) fn cannot_be_judged<'a>(&'a self, known: &Knowledge<'a>) -> bool {
        let is_unknown = !self.cluster_tags.is_empty() && known.inventory.is_orphaned();
        is_unknown && known.tags.is_some() && self.misses(known).is_empty()
    }
}

fn value_misses<'a>(
    field: &'static str,
    wanted: &'a BTreeMap<String, Patterns>,
    there: &'a Tags,
) -> impl Iterator<Item = Miss<'a>> {
    wanted.iter().filter_map(move |(key, patterns)| {
        let Some(value) = there.get(key) else {
            let in_other_capitals = find_case_variant(key, there.keys());
            return Some(Miss::NoValue {
                field,
                key,
                in_other_capitals,
            });
        };
        (!patterns.matches(value)).then_some(Miss::Value {
            field,
            key,
            value,
            patterns,
        })
    })
}
