//! Identifies persistent volumes, and their cluster and namespace, by the tags that the CSI driver writes.

use super::cluster_tags::ClusterRefs;
use super::operation_error::{ErrorReason, OperationError};
use super::resource::Resource;
use super::tag::{EKS_CLUSTER, EKS_CREATED_FOR_CLUSTER, JOINED_CLUSTER, Tags};

pub(crate) const PVC_NAMESPACE: &str = "kubernetes.io/created-for/pvc/namespace";
pub const PVC_NAME: &str = "kubernetes.io/created-for/pvc/name";
pub const SNAPSHOT_NAME: &str = "CSIVolumeSnapshotName";
const AUTO_MODE_PREFIX: &str = "ebs.csi.eks.amazonaws.com/";
/// Key patterns in EC2's filter syntax. Every persistent volume has a key that matches one.
pub(crate) const PERSISTENT_KEY_PATTERNS: [&str; 4] = [
    "CSIVolumeName",
    "ebs.csi.aws.com/*",
    "kubernetes.io/created-for/*",
    "ebs.csi.eks.amazonaws.com/*",
];
/// The driver's IAM policy also requires this key on nodes, so launch templates set it on non-persistent volumes.
const CSI_CLUSTER_KEY: &str = "ebs.csi.aws.com/cluster-name";
pub(super) const CLUSTER_KEYS: [&str; 3] = [
    CSI_CLUSTER_KEY,
    "KubernetesCluster",
    EKS_CREATED_FOR_CLUSTER,
];
const NODE_CLUSTER_KEYS: [&str; 4] = [
    EKS_CLUSTER,
    EKS_CREATED_FOR_CLUSTER,
    JOINED_CLUSTER,
    "KubernetesCluster",
];
/// Root device names without the partition number. The driver never attaches a volume at these devices.
const ROOT_DEVICES: [&str; 2] = ["sda", "xvda"];

/// Whether `tags` identify an application's volume, which is attached to a node only temporarily.
pub(crate) fn is_persistent(tags: &Tags) -> bool {
    let matches_pattern = |key: &str, pattern: &str| {
        pattern
            .strip_suffix('*')
            .map_or(key == pattern, |prefix| key.starts_with(prefix))
    };
    let mut keys = tags.keys().filter(|key| *key != CSI_CLUSTER_KEY);
    keys.any(|key| {
        PERSISTENT_KEY_PATTERNS
            .iter()
            .any(|pattern| matches_pattern(key, pattern))
    })
}

/// Whether `key` is a driver key that is not reserved: node policies may use these, for backward compatibility.
pub(crate) fn is_csi_driver_key(key: &str) -> bool {
    key == SNAPSHOT_NAME || key.starts_with(AUTO_MODE_PREFIX)
}

/// The node that a volume is attached to, reduced to the fields that `group_volumes` reads.
#[derive(Clone, Debug)]
pub struct StorageNode {
    /// `None` unless the node's tags reference exactly one cluster.
    pub(super) cluster: Option<String>,
    pub(super) root_volume: Option<String>,
}

impl StorageNode {
    pub fn new(instance: Resource) -> Self {
        let tags = &instance.tags;
        let cluster = match ClusterRefs::from_tags_with_keys(tags, &NODE_CLUSTER_KEYS).clusters()[..]
        {
            [cluster] => Some(cluster.to_owned()),
            _ => None,
        };
        Self {
            cluster,
            root_volume: instance.instance.and_then(|details| details.root_volume),
        }
    }
}

/// A volume or interface as EC2 returns it.
#[derive(Clone, Debug)]
pub struct DescribedAttachment {
    pub resource: Resource,
    pub attached_to: Option<String>,
    /// For an attached volume, such as `/dev/xvda`.
    pub device: Option<String>,
}

/// A snapshot as EC2 returns it.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub resource: Resource,
    pub volume: String,
}

impl Snapshot {
    /// Backup tools snapshot the same volumes, and nodetag does not manage those snapshots.
    pub fn is_csi_snapshot(&self) -> bool {
        self.resource.tags.contains_key(SNAPSHOT_NAME)
    }
}

/// The fields of a persistent volume that discovery retains.
#[derive(Clone, Debug)]
pub struct StorageMember {
    pub id: String,
    pub(super) namespace: Option<String>,
    pub(super) clusters: Vec<String>,
    pub attached_to: Option<String>,
    may_be_root_volume: bool,
}

impl StorageMember {
    pub fn from_volume(volume: DescribedAttachment) -> Option<Self> {
        let Resource { id, tags, .. } = volume.resource;
        let cluster_refs = ClusterRefs::from_tags_with_keys(&tags, &CLUSTER_KEYS);
        is_persistent(&tags).then(|| Self {
            id,
            namespace: tags
                .get(PVC_NAMESPACE)
                .filter(|name| !name.is_empty())
                .cloned(),
            clusters: cluster_refs
                .clusters()
                .into_iter()
                .map(str::to_owned)
                .collect(),
            attached_to: volume.attached_to,
            may_be_root_volume: volume.device.as_deref().is_some_and(is_root_device),
        })
    }

    /// Whether the volume's group depends on its node. Otherwise the node is read only to report a cluster mismatch.
    pub fn needs_node(&self) -> bool {
        self.clusters.is_empty() || self.may_be_root_volume
    }

    /// Whether the volume can be grouped after the read of its node failed with `error`.
    pub fn can_group_without_node(&self, error: &OperationError) -> bool {
        let is_permanent = error.class.is_denial() || error.reason == ErrorReason::Unreadable;
        !self.needs_node() || (is_permanent && !self.clusters.is_empty())
    }
}

fn is_root_device(device: &str) -> bool {
    let name = device.trim_start_matches("/dev/");
    ROOT_DEVICES.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit()))
}
