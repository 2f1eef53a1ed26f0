//! The unit that policy rules match: a node group, or a cluster's storage in one namespace.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::resource_type::ResourceType;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GroupKind {
    #[default]
    Managed,
    SelfManaged,
    SpotFleet,
    Karpenter,
    AutoMode,
    Storage,
    /// A cluster's nodes that are in no group. Only `coverage` discovers them.
    Other,
}

impl GroupKind {
    /// The kinds that a policy can specify.
    pub const ALL: [Self; 6] = [
        Self::Managed,
        Self::SelfManaged,
        Self::SpotFleet,
        Self::Karpenter,
        Self::AutoMode,
        Self::Storage,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether wildcards exclude this kind, so that a policy that predates the kind does not start to tag it.
    pub(crate) fn requires_explicit_match(self) -> bool {
        match self {
            Self::Managed | Self::SelfManaged | Self::SpotFleet | Self::Karpenter => false,
            Self::AutoMode | Self::Storage | Self::Other => true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeGroup {
    cluster: String,
    name: String,
    kind: GroupKind,
    asg: Option<String>,
}

/// Persistent volumes, and their snapshots.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Storage {
    /// `None` for volumes that cannot be attributed to a cluster.
    pub cluster: Option<String>,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    Nodes(NodeGroup),
    Storage(Storage),
}

impl Default for Group {
    fn default() -> Self {
        Self::Nodes(NodeGroup::default())
    }
}

impl Group {
    pub fn from_nodes(kind: GroupKind, cluster: &str, name: &str, asg: Option<&str>) -> Self {
        let asg = asg.map(str::to_owned);
        Self::Nodes(NodeGroup {
            cluster: cluster.to_owned(),
            name: name.to_owned(),
            kind,
            asg,
        })
    }

    pub fn from_storage(cluster: Option<&str>, namespace: Option<&str>) -> Self {
        Self::Storage(Storage {
            cluster: cluster.map(str::to_owned),
            namespace: namespace.map(str::to_owned),
        })
    }

    pub fn kind(&self) -> GroupKind {
        match self {
            Self::Nodes(nodes) => nodes.kind,
            Self::Storage(_) => GroupKind::Storage,
        }
    }

    pub fn is_storage(&self) -> bool {
        matches!(self, Self::Storage(_))
    }

    /// The type of the resources that discovery lists as its members.
    pub(crate) fn member_type(&self) -> ResourceType {
        match self {
            Self::Nodes(_) => ResourceType::Instance,
            Self::Storage(_) => ResourceType::Volume,
        }
    }

    pub fn cluster(&self) -> Option<&str> {
        match self {
            Self::Nodes(nodes) => Some(&nodes.cluster),
            Self::Storage(storage) => storage.cluster.as_deref(),
        }
    }

    pub fn nodegroup(&self) -> Option<&str> {
        match self {
            Self::Nodes(nodes) if nodes.kind != GroupKind::Other => Some(&nodes.name),
            Self::Nodes(_) | Self::Storage(_) => None,
        }
    }

    pub fn asg(&self) -> Option<&str> {
        match self {
            Self::Nodes(nodes) => nodes.asg.as_deref(),
            Self::Storage(_) => None,
        }
    }

    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Nodes(_) => None,
            Self::Storage(storage) => storage.namespace.as_deref(),
        }
    }

    pub fn id(&self) -> GroupId {
        GroupId {
            cluster: self.cluster().map(str::to_owned),
            nodegroup: self.nodegroup().map(str::to_owned),
            namespace: self.namespace().map(str::to_owned),
            kind: Some(self.kind()),
        }
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cluster().zip(self.nodegroup()) {
            Some((cluster, name)) => write!(f, "{cluster}/{name}"),
            None => self.id().fmt(f),
        }
    }
}

/// Identifies a group in reports and the log. All fields are `None` for an entry that concerns no group.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupId {
    pub cluster: Option<String>,
    pub nodegroup: Option<String>,
    pub namespace: Option<String>,
    pub kind: Option<GroupKind>,
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.nodegroup.as_ref().or(self.namespace.as_ref());
        match (&self.cluster, name, self.kind) {
            (Some(cluster), Some(name), None | Some(GroupKind::Managed)) => {
                write!(f, "{cluster}/{name}")
            }
            (Some(cluster), Some(name), Some(kind)) => {
                write!(f, "{cluster}/{name} ({})", kind.name())
            }
            (Some(cluster), None, Some(GroupKind::Other)) => {
                write!(f, "{cluster} (nodes in no group)")
            }
            (Some(cluster), None, _) => write!(f, "{cluster} (storage with no namespace)"),
            (None, _, Some(_)) => f.write_str("Storage with no cluster"),
            (None, _, None) => f.write_str("Overall"),
        }
    }
}
