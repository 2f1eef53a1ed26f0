//! Builds the API queries that discover the selected groups, in as few calls as their kinds allow.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::input::selector::Selector;
use crate::model::tag::{
    AUTO_MODE_POOL, CLUSTER_PREFIX, EKS_CLUSTER, EKS_CREATED_FOR_CLUSTER, EKS_NODEGROUP,
    FLEET_REQUEST, JOINED_CLUSTER, NODE_POOL,
};
use crate::model::{
    DescribedAttachment, GroupKind, Inventory, OperationError, PoolMember, Snapshot, storage,
};

pub const ASG_NAMES_PER_CALL: usize = 50;
const ASG_VALUES_PER_FILTER: usize = 5;
/// The maximum number of values across all filters of one EC2 call.
pub const MAX_EC2_FILTER_VALUES: usize = 200;
/// In a group with more instances, a launch event reads only its own instances.
pub(crate) const LARGE_GROUP: usize = 100;
const LIVE_STATES: [&str; 4] = ["pending", "running", "stopping", "stopped"];

#[derive(Clone, Debug, Default)]
pub struct Discovery {
    pub groups: Vec<Inventory>,
    /// The selectors whose discovery failed, at least in part.
    pub failed: Vec<(Selector, OperationError)>,
    /// The selectors whose resource is not visible in AWS, or not completely.
    pub not_found: BTreeSet<Selector>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    pub name: String,
    pub values: Vec<String>,
}

impl Filter {
    /// Does not escape `values`. Use it for Auto Scaling, which has no wildcards, or for EC2 wildcard patterns.
    pub fn new(
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            name: name.into(),
            values: values.into_iter().map(Into::into).collect(),
        }
    }

    /// Returns an EC2 filter that matches `values` literally, by escaping the wildcards `*` and `?`.
    pub fn from_literals(
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let escape = |value: &str| {
            let value = value.replace('\\', r"\\");
            value.replace('*', r"\*").replace('?', r"\?")
        };
        Self::new(name, values.into_iter().map(|value| escape(value.as_ref())))
    }
}

/// Matches every ASG if both `names` and `filters` are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AsgQuery {
    pub names: Vec<String>,
    pub filters: Vec<Filter>,
}

impl AsgQuery {
    pub fn from_names(names: Vec<String>) -> Self {
        let filters = Vec::new();
        Self { names, filters }
    }

    fn from_filters(filters: Vec<Filter>) -> Self {
        let names = Vec::new();
        Self { names, filters }
    }
}

/// Returns each query with the selectors that depend on it.
pub fn build_asg_queries<'a>(
    selectors: &'a BTreeSet<Selector>,
    kinds: &BTreeSet<GroupKind>,
) -> Vec<(AsgQuery, Vec<&'a Selector>)> {
    let managed = kinds.contains(&GroupKind::Managed);
    let self_managed = kinds.contains(&GroupKind::SelfManaged);
    let by_key = |key: &str| AsgQuery::from_filters(vec![Filter::new("tag-key", [key])]);
    let mut queries = Vec::new();
    let mut by_name = Vec::new();
    for selector in selectors {
        match selector {
            // ASG filters have no wildcards, so self-managed groups are found by listing every ASG.
            Selector::All if self_managed => queries.push((AsgQuery::default(), vec![selector])),
            Selector::All if managed => queries.push((by_key(EKS_NODEGROUP), vec![selector])),
            Selector::Cluster(cluster) if self_managed => {
                let key = format!("{CLUSTER_PREFIX}{cluster}");
                queries.push((by_key(&key), vec![selector]));
            }
            Selector::NodeGroup { name, .. } if self_managed => by_name.push((name, selector)),
            Selector::Asg(name) if managed || self_managed => by_name.push((name, selector)),
            _ => {}
        }
    }
    for chunk in by_name.chunks(ASG_NAMES_PER_CALL) {
        let names = chunk.iter().map(|&(name, _)| name.clone()).collect();
        let dependents = chunk.iter().map(|&(_, selector)| selector).collect();
        queries.push((AsgQuery::from_names(names), dependents));
    }
    if managed {
        queries.extend(build_managed_queries(selectors));
    }
    queries
}

/// Returns one query for each cluster, filtered by node group name if the names fit in one filter.
fn build_managed_queries(selectors: &BTreeSet<Selector>) -> Vec<(AsgQuery, Vec<&Selector>)> {
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    for selector in selectors {
        let (cluster, name) = match selector {
            Selector::Cluster(cluster) => (cluster, None),
            Selector::NodeGroup { cluster, name } | Selector::Managed { cluster, name } => {
                (cluster, Some(name))
            }
            _ => continue,
        };
        let entries = by_cluster.entry(cluster).or_default();
        entries.push((name, selector));
    }
    let mut queries = Vec::new();
    for (cluster, entries) in by_cluster {
        let (names, dependents): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let mut filters = vec![Filter::new(format!("tag:{EKS_CLUSTER}"), [cluster])];
        if let Some(names) = names.into_iter().collect::<Option<Vec<_>>>()
            && names.len() <= ASG_VALUES_PER_FILTER
        {
            filters.push(Filter::new(format!("tag:{EKS_NODEGROUP}"), names));
        }
        queries.push((AsgQuery::from_filters(filters), dependents));
    }
    queries
}

/// A kind of group that has no ASG, and is found by its instances' tags.
#[derive(Clone, Copy, Debug)]
pub struct PoolKind {
    pub kind: GroupKind,
    key: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolQuery {
    pub filters: Vec<Filter>,
    /// The maximum number of instances to list, which is enough to detect a large pool.
    pub limit: Option<usize>,
}

impl PoolKind {
    pub fn from_kind(kind: GroupKind) -> Option<Self> {
        use GroupKind::{Managed, Other, SelfManaged, Storage};
        let key = match kind {
            Managed | SelfManaged | Storage | Other => return None,
            GroupKind::AutoMode => AUTO_MODE_POOL,
            GroupKind::SpotFleet => FLEET_REQUEST,
            GroupKind::Karpenter => NODE_POOL,
        };
        Some(Self { kind, key })
    }

    /// Returns true if `selector` can select a pool of this kind, other than through one of its instances.
    pub fn is_selected_by(self, selector: &Selector) -> bool {
        match selector {
            Selector::NodeGroup { name, .. } => {
                self.kind != GroupKind::SpotFleet || name.starts_with("sfr-")
            }
            _ => selector.is_wide(),
        }
    }

    /// Returns `None` for a fleet, whose cluster tag may be on the fleet request.
    fn make_cluster_filter(self, cluster: &str) -> Option<Filter> {
        let cluster_key = format!("{CLUSTER_PREFIX}{cluster}");
        match self.kind {
            GroupKind::Karpenter => Some(Filter::from_literals("tag-key", [cluster_key])),
            GroupKind::AutoMode => Some(Filter::from_literals(
                format!("tag:{EKS_CREATED_FOR_CLUSTER}"),
                [cluster],
            )),
            _ => None,
        }
    }

    /// Returns the queries for the pools that `selectors` select, and for the pools of the `launched` instances.
    pub fn build_queries(self, selectors: &[&Selector], launched: &[PoolMember]) -> Vec<PoolQuery> {
        let query = |pool_filter: Filter, cluster: Option<&String>, limit| {
            let mut filters = add_live_state_filter(pool_filter);
            filters.extend(cluster.and_then(|cluster| self.make_cluster_filter(cluster)));
            PoolQuery { filters, limit }
        };
        let tag_filter = format!("tag:{}", self.key);
        let mut queries = Vec::new();
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for selector in selectors {
            match selector {
                Selector::NodeGroup { cluster, name } => {
                    by_cluster.entry(cluster).or_default().push(name)
                }
                Selector::Cluster(cluster) if self.make_cluster_filter(cluster).is_some() => {
                    queries.push(query(Filter::new(&tag_filter, ["*"]), Some(cluster), None));
                }
                _ => {
                    return vec![query(
                        Filter::from_literals("tag-key", [self.key]),
                        None,
                        None,
                    )];
                }
            }
        }
        for (cluster, names) in by_cluster {
            for names in names.chunks(MAX_EC2_FILTER_VALUES - LIVE_STATES.len() - 1) {
                let filter = Filter::from_literals(&tag_filter, names);
                queries.push(query(filter, Some(cluster), None));
            }
        }
        let members = launched.iter();
        let pools = members.map(|member| (&member.pool, member.clusters.first()));
        for (pool, cluster) in pools.sorted().dedup() {
            let filter = Filter::from_literals(&tag_filter, [pool]);
            queries.push(query(filter, cluster, Some(LARGE_GROUP + 1)));
        }
        queries
    }
}

/// Returns the filters of each volume query. None filters by cluster, which may be known only from a volume's node.
pub fn build_storage_queries(selectors: &[&Selector]) -> Vec<Vec<Filter>> {
    let mut namespaces = BTreeSet::new();
    for selector in selectors {
        match selector {
            Selector::Namespace {
                name: Some(name), ..
            } => drop(namespaces.insert(name)),
            Selector::Volume(_) | Selector::Snapshot(_) => {}
            _ => {
                return vec![vec![Filter::new(
                    "tag-key",
                    storage::PERSISTENT_KEY_PATTERNS,
                )]];
            }
        }
    }
    let tag_filter = format!("tag:{}", storage::PVC_NAMESPACE);
    let namespaces = Vec::from_iter(namespaces);
    let chunks = namespaces.chunks(MAX_EC2_FILTER_VALUES);
    Vec::from_iter(chunks.map(|names| vec![Filter::from_literals(&tag_filter, names)]))
}

/// Returns the filters of each query for the selected clusters' nodes, including nodes that are in no group.
pub fn build_node_queries(selector: &Selector) -> Vec<Vec<Filter>> {
    let any_cluster = format!("{CLUSTER_PREFIX}*");
    let filters = match selector {
        Selector::All => vec![Filter::new("tag-key", [JOINED_CLUSTER, &any_cluster])],
        Selector::Cluster(cluster) => vec![
            Filter::from_literals("tag-key", [format!("{CLUSTER_PREFIX}{cluster}")]),
            Filter::from_literals(format!("tag:{JOINED_CLUSTER}"), [cluster]),
        ],
        _ => Vec::new(),
    };
    filters.into_iter().map(add_live_state_filter).collect()
}

fn add_live_state_filter(filter: Filter) -> Vec<Filter> {
    vec![filter, Filter::new("instance-state-name", LIVE_STATES)]
}

impl Discovery {
    pub fn record_failure<'a>(
        &mut self,
        selectors: impl IntoIterator<Item = &'a Selector>,
        error: &OperationError,
    ) {
        for selector in selectors {
            self.failed.push((selector.clone(), error.clone()));
        }
    }

    /// Returns the names of the groups' ASGs, and the member ids of the groups that have no ASG.
    pub fn collect_asgs_and_members(&self) -> BTreeSet<&str> {
        let mut ids = BTreeSet::new();
        for Inventory { group, members, .. } in &self.groups {
            match group.asg() {
                Some(asg) => ids.extend([asg]),
                None => ids.extend(members.iter().map(String::as_str)),
            }
        }
        ids
    }

    pub fn errors(&self) -> BTreeSet<&OperationError> {
        self.failed.iter().map(|(_, error)| error).collect()
    }

    /// `asg_names` contains every ASG that AWS returned, including those that are not node groups.
    pub fn add_asgs(
        &mut self,
        selectors: &[&Selector],
        found: Vec<Inventory>,
        asg_names: &BTreeSet<String>,
    ) {
        for &selector in selectors {
            let is_missing = match selector {
                Selector::Asg(name) => !asg_names.contains(name),
                Selector::Managed { .. } => !found.iter().any(|group| selector.covers(group)),
                _ => false,
            };
            self.not_found.extend(is_missing.then(|| selector.clone()));
        }
        self.groups.extend(found);
    }

    /// `volumes` and `snapshots` are the results of the requests by id. A persistent volume with no cluster counts as
    /// not found, because it may soon be attached to a node.
    pub fn add_storage(
        &mut self,
        selectors: &[&Selector],
        mut found: Vec<Inventory>,
        volumes: &BTreeMap<String, DescribedAttachment>,
        snapshots: &BTreeMap<String, Snapshot>,
    ) {
        for (id, snapshot) in snapshots {
            let has_volume = |group: &&mut Inventory| group.members.contains(&snapshot.volume);
            if snapshot.is_csi_snapshot()
                && let Some(group) = found.iter_mut().find(has_volume)
            {
                group.found_snapshots.insert(id.clone());
            }
        }
        let unattributed = found.iter().find(|found| found.group.cluster().is_none());
        let lacks_cluster = |id| unattributed.is_some_and(|group| group.members.contains(id));
        for &selector in selectors {
            let is_missing = match selector {
                Selector::Volume(id) => !volumes.contains_key(id) || lacks_cluster(id),
                Selector::Snapshot(id) => !snapshots.contains_key(id),
                _ => false,
            };
            self.not_found.extend(is_missing.then(|| selector.clone()));
        }
        self.groups.extend(found);
    }

    /// Removes duplicate groups, and the groups that `selectors` and `kinds` do not select.
    pub fn retain_selected(&mut self, selectors: &BTreeSet<Selector>, kinds: &BTreeSet<GroupKind>) {
        self.groups.retain(|inventory| {
            let has_kind = kinds.contains(&inventory.group.kind());
            let mut covering = selectors
                .iter()
                .filter(|selector| selector.covers(inventory));
            // An ASG that is selected by name is reported as unmatched, regardless of its kind.
            covering.any(|selector| has_kind || matches!(selector, Selector::Asg(_)))
        });
        self.groups.sort_by(|a, b| a.group.cmp(&b.group));
        self.groups.dedup_by(|a, b| a.group == b.group);
    }
}
