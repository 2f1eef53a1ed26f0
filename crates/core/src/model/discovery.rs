//! Identifies groups by their tags, never by their names.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster_tags::ClusterRefs;
use super::constraints::Exclusion;
use super::group::{Group, GroupKind};
use super::inventory::{Asg, Inventory};
use super::resource::Resource;
use super::storage::{StorageMember, StorageNode};
use super::tag::{
    ASG_NAME, AUTO_MODE_POOL, EKS_CLUSTER, EKS_CREATED_FOR_CLUSTER, EKS_NODEGROUP, FLEET_REQUEST,
    JOINED_CLUSTER, NODE_POOL, Tags,
};

/// Returns the inventory of `asg` if it is a managed or self-managed node group.
pub fn classify_asg(asg: Asg) -> Option<Inventory> {
    let mut inventory = Inventory::default();
    let Resource { id, tags, .. } = &asg.resource;
    let asg_name = Some(id.as_str());
    if let (Some(cluster), Some(name)) = (tags.get(EKS_CLUSTER), tags.get(EKS_NODEGROUP)) {
        inventory.group = Group::from_nodes(GroupKind::Managed, cluster, name, asg_name);
    } else {
        let cluster_refs = ClusterRefs::from_tags(tags);
        let cluster = *cluster_refs.clusters().first()?;
        inventory.group = Group::from_nodes(GroupKind::SelfManaged, cluster, id, asg_name);
        inventory.exclusion = cluster_refs
            .format_conflict()
            .map(Exclusion::MultipleClusters);
    }
    inventory.asg = Some(asg);
    Some(inventory)
}

/// The fields that discovery retains for an instance in a Spot Fleet, or in a Karpenter or Auto Mode pool.
#[derive(Clone, Debug)]
pub struct PoolMember {
    pub id: String,
    pub kind: GroupKind,
    /// The fleet request's id, or the node pool's name.
    pub pool: String,
    /// The clusters that the instance's tags reference. The cluster that Karpenter launched it for is first.
    pub clusters: Vec<String>,
}

impl PoolMember {
    pub fn from_instance(instance: &Resource) -> Option<Self> {
        let tags = &instance.tags;
        let make_member = |kind, pool: &String, clusters| Self {
            id: instance.id.clone(),
            kind,
            pool: pool.clone(),
            clusters,
        };
        let list_clusters = || {
            let mut clusters = ClusterRefs::from_tags(tags).clusters();
            clusters.sort_by_key(|cluster| !instance.has_tag(EKS_CREATED_FOR_CLUSTER, cluster));
            clusters.into_iter().map(str::to_owned).collect()
        };
        if tags.contains_key(ASG_NAME) {
            None
        } else if let (Some(pool), Some(cluster)) =
            (tags.get(AUTO_MODE_POOL), tags.get(EKS_CREATED_FOR_CLUSTER))
        {
            Some(make_member(
                GroupKind::AutoMode,
                pool,
                vec![cluster.clone()],
            ))
        } else if let Some(request) = tags.get(FLEET_REQUEST) {
            Some(make_member(GroupKind::SpotFleet, request, list_clusters()))
        } else {
            tags.get(NODE_POOL)
                .map(|pool| make_member(GroupKind::Karpenter, pool, list_clusters()))
        }
    }
}

/// Returns one group per pool and cluster. An instance with no cluster tag, on it or its fleet request, is omitted.
/// An instance that references several clusters joins an existing group if possible, and is skipped in that group.
pub fn group_pool_members(
    members: &[PoolMember],
    fleet_tags: &BTreeMap<String, Tags>,
) -> Vec<Inventory> {
    let mut groups = BTreeMap::new();
    let empty_tags = Tags::new();
    let (unambiguous, ambiguous): (Vec<_>, Vec<_>) =
        members.iter().partition(|member| member.clusters.len() < 2);
    for member in unambiguous.into_iter().chain(ambiguous) {
        let request_tags = fleet_tags
            .get(&member.pool)
            .filter(|_| member.kind == GroupKind::SpotFleet);
        let tags = request_tags.unwrap_or(&empty_tags);
        let request_clusters = ClusterRefs::from_tags(tags);
        let clusters = request_clusters.clusters().into_iter();
        let clusters = clusters.chain(member.clusters.iter().map(String::as_str));
        let candidates =
            clusters.map(|cluster| Group::from_nodes(member.kind, cluster, &member.pool, None));
        let Some(group) = candidates.min_by_key(|group| !groups.contains_key(group)) else {
            continue;
        };
        let inventory = groups.entry(group.clone()).or_insert_with(|| Inventory {
            group,
            tags: tags.clone(),
            exclusion: request_clusters
                .format_conflict()
                .map(Exclusion::MultipleClusters),
            ..Inventory::default()
        });
        inventory.members.insert(member.id.clone());
    }
    groups.into_values().collect()
}

/// Returns one group per cluster and namespace, and one for volumes with no cluster. `nodes` contains the nodes that
/// were read, keyed by instance id.
pub fn group_volumes(
    members: Vec<StorageMember>,
    nodes: &BTreeMap<String, StorageNode>,
) -> Vec<Inventory> {
    let mut groups = BTreeMap::new();
    for member in members {
        let node = member.attached_to.as_ref().and_then(|id| nodes.get(id));
        if node.is_some_and(|node| node.root_volume.as_ref() == Some(&member.id)) {
            continue;
        }
        let node_cluster = node.and_then(|node| node.cluster.as_ref());
        let cluster = member.clusters.first().or(node_cluster).map(String::as_str);
        let namespace = member.namespace.as_deref().filter(|_| cluster.is_some());
        let group = Group::from_storage(cluster, namespace);
        let inventory = groups.entry(group.clone()).or_insert_with(|| Inventory {
            group,
            exclusion: cluster.is_none().then_some(Exclusion::Unattributed),
            ..Inventory::default()
        });
        if let ([volume_cluster], Some(node_cluster)) = (&member.clusters[..], node_cluster)
            && volume_cluster != node_cluster
        {
            inventory
                .cross_cluster_volumes
                .insert(member.id.clone(), node_cluster.clone());
        }
        inventory.members.insert(member.id);
    }
    groups.into_values().collect()
}

/// The fields that discovery retains for a cluster's node that is in no group.
#[derive(Clone, Debug)]
pub struct OtherNode {
    id: String,
    cluster: String,
}

impl OtherNode {
    /// `known_ids` contains the names of the groups' ASGs, and the ids of the other groups' members.
    pub fn from_instance(instance: &Resource, known_ids: &BTreeSet<&str>) -> Option<Self> {
        let is_in_asg = instance
            .tags
            .get(ASG_NAME)
            .is_some_and(|asg| known_ids.contains(asg.as_str()));
        // The instance may have launched after its pool was listed.
        let is_in_pool = PoolMember::from_instance(instance).is_some_and(|member| {
            member.kind != GroupKind::SpotFleet && !member.clusters.is_empty()
        });
        if is_in_asg || is_in_pool || known_ids.contains(instance.id.as_str()) {
            return None;
        }
        let joined_cluster = instance.tags.get(JOINED_CLUSTER).map(String::as_str);
        let cluster = joined_cluster.or(ClusterRefs::from_tags(&instance.tags)
            .clusters()
            .first()
            .copied())?;
        Some(Self {
            id: instance.id.clone(),
            cluster: cluster.to_owned(),
        })
    }
}

/// Returns one group per cluster.
pub fn group_other_nodes(other_nodes: impl IntoIterator<Item = OtherNode>) -> Vec<Inventory> {
    let mut by_cluster = BTreeMap::<_, BTreeSet<_>>::new();
    for OtherNode { id, cluster } in other_nodes {
        by_cluster.entry(cluster).or_default().insert(id);
    }
    let make_inventory = |(cluster, members): (String, _)| Inventory {
        group: Group::from_nodes(GroupKind::Other, &cluster, "", None),
        exclusion: Some(Exclusion::NoGroup),
        members,
        ..Inventory::default()
    };
    by_cluster.into_iter().map(make_inventory).collect()
}
