//! Constraints on the tags of one resource, independent of the policy.

/// The VPC CNI fails to start if it cannot add these keys to a node's interfaces.
pub(super) const CNI_KEYS: &[&str] = &[
    "node.k8s.amazonaws.com/instance_id",
    "cluster.k8s.amazonaws.com/name",
    "eks:eni:owner",
];
/// Karpenter adds each of these keys after the node has registered, if it is absent.
pub(super) const KARPENTER_KEYS: &[&str] = &["karpenter.sh/nodeclaim", "Name"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints {
    /// Why the resource is skipped. A child inherits its parent's.
    pub exclusion: Option<Exclusion>,
    /// Keys that a controller adds later. The planner reserves capacity for them.
    pub reserved_keys: &'static [&'static str],
    /// Its tags are in instance metadata, which restricts the characters of keys.
    pub exposes_tags: bool,
}

/// The reason why a group or resource is skipped, regardless of the policy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exclusion {
    #[error(
        "left alone, with everything that belongs to it; delete `nodetag:ignore` to let nodetag tag it"
    )]
    Tagged,
    #[error("left alone: it is being deleted")]
    Deleting,
    #[error("left alone: the tags {0} name several clusters; delete those that are wrong")]
    MultipleClusters(String),
    #[error(
        "left alone: EKS does not know the node group that the ASG's `eks:` tags name; if it \
             was not just deleted, remove those tags"
    )]
    NotInEks,
    #[error(
        "left alone: EC2 runs these nodes for a service; those that carry EKS Auto Mode's tags \
             need `kind: auto-mode`"
    )]
    ServiceManaged,
    #[error(
        "left alone: these persistent volumes name no cluster and are attached to no node; give \
             the CSI driver its cluster's name, and tag them `kubernetes.io/cluster/<cluster>`"
    )]
    Unattributed,
    #[error("left alone: these nodes of a cluster are in no node group, Spot Fleet or pool")]
    NoGroup,
}
