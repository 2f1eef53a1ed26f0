//! The clusters that a resource's tags reference.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::tag::{CLUSTER_PREFIX, Tags};
use super::text::quote;

/// Pairs of a cluster name and the key of the tag that references it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterRefs<'a>(BTreeSet<(&'a str, &'a str)>);

impl<'a> ClusterRefs<'a> {
    /// Collects the clusters from `kubernetes.io/cluster/*` keys.
    pub fn from_tags(tags: &'a Tags) -> Self {
        let parse_key = |key: &'a String| Some((key.strip_prefix(CLUSTER_PREFIX)?, key.as_str()));
        let pairs = tags.keys().filter_map(parse_key);
        Self(pairs.filter(|(cluster, _)| !cluster.is_empty()).collect())
    }

    /// Collects the clusters from `kubernetes.io/cluster/*` keys, and from the values of `keys`.
    pub fn from_tags_with_keys(tags: &'a Tags, keys: &[&'a str]) -> Self {
        let mut cluster_refs = Self::from_tags(tags);
        for key in keys {
            let cluster = tags.get(*key).filter(|cluster| !cluster.is_empty());
            cluster_refs
                .0
                .extend(cluster.map(|cluster| (cluster.as_str(), *key)));
        }
        cluster_refs
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Returns the cluster names, sorted and deduplicated.
    pub fn clusters(&self) -> Vec<&'a str> {
        self.0.iter().map(|(cluster, _)| *cluster).dedup().collect()
    }

    /// Formats the tags for a message if they reference more than one cluster.
    pub fn format_conflict(&self) -> Option<String> {
        let format_tag = |(cluster, key): &(&str, &str)| match key.strip_prefix(CLUSTER_PREFIX) {
            Some(_) => quote(key),
            None => quote(&format!("{key}={cluster}")),
        };
        (self.clusters().len() > 1).then(|| self.0.iter().map(format_tag).join(", "))
    }
}
