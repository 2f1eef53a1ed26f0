//! Where to look.

use std::fmt;

use serde_json::{Value, json};

use crate::model::text::quote;
use crate::model::{Group, GroupKind, Inventory, ValidationError};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumTryAs)]
pub enum Selector {
    All,
    Cluster(String),
    /// Of any kind.
    NodeGroup {
        cluster: String,
        name: String,
    },
    /// One that EKS manages.
    Managed {
        cluster: String,
        name: String,
    },
    Asg(String),
    /// A cluster's storage in one namespace, or in none.
    Namespace {
        cluster: String,
        name: Option<String>,
    },
    /// The fleet or pool of this instance.
    Instance(String),
    /// This persistent volume alone, with its snapshots.
    Volume(String),
    /// The same, for this snapshot's volume.
    Snapshot(String),
}

/// A name that AWS would reject could fail a call that it shares with good ones.
pub(crate) fn checked(name: &str) -> Result<String, ValidationError> {
    if name.is_empty() || name.chars().count() > 255 || name.contains(char::is_control) {
        return Err(ValidationError::new(
            format!("{} cannot be a name in AWS", quote(name)),
            "give 1 to 255 printable characters",
        ));
    }
    Ok(name.to_owned())
}

/// What a person gave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Names<'a> {
    pub all: bool,
    pub cluster: Option<&'a str>,
    pub nodegroup: Option<&'a str>,
    /// The inner none is the storage that has no namespace.
    pub namespace: Option<Option<&'a str>>,
    pub asg: Option<&'a str>,
}

impl Selector {
    pub fn named(names: Names) -> Result<Self, ValidationError> {
        let Names {
            all,
            cluster,
            nodegroup,
            namespace,
            asg,
        } = names;
        let narrows = usize::from(nodegroup.is_some()) + usize::from(namespace.is_some());
        let chosen = usize::from(all)
            + usize::from(asg.is_some())
            + usize::from(cluster.is_some() || narrows > 0);
        if chosen > 1 || narrows > 1 {
            return Err(ValidationError::new(
                "several things are selected",
                "give one of: a cluster, an ASG, or all",
            ));
        }
        match (cluster.map(checked).transpose()?, nodegroup, namespace) {
            (Some(cluster), Some(name), _) => Ok(Self::NodeGroup {
                cluster,
                name: checked(name)?,
            }),
            (Some(cluster), _, Some(name)) => Ok(Self::Namespace {
                cluster,
                name: name.map(checked).transpose()?,
            }),
            (Some(cluster), None, None) => Ok(Self::Cluster(cluster)),
            (None, Some(_), _) => Err(ValidationError::new(
                "a node group's name is not enough",
                "give its cluster too",
            )),
            (None, _, Some(_)) => Err(ValidationError::new(
                "a namespace is not enough",
                "give its cluster too",
            )),
            (None, None, None) if all => Ok(Self::All),
            (None, None, None) => match asg {
                Some(asg) => checked(asg).map(Self::Asg),
                None => Err(ValidationError::new(
                    "nothing is selected",
                    "give a cluster, an ASG, or all",
                )),
            },
        }
    }

    /// Selects this node group, at the least cost.
    pub fn of(group: &Group) -> Self {
        let cluster = group.cluster().unwrap_or_default().to_owned();
        match (group.asg(), group.nodegroup()) {
            (Some(asg), _) => Self::Asg(asg.to_owned()),
            (None, Some(name)) => Self::NodeGroup {
                cluster,
                name: name.to_owned(),
            },
            (None, None) => Self::Namespace {
                cluster,
                name: group.namespace().map(str::to_owned),
            },
        }
    }

    pub fn covers(&self, inventory: &Inventory) -> bool {
        let group = &inventory.group;
        let is_named = |cluster: &str, name: &str| {
            group.cluster() == Some(cluster) && group.nodegroup() == Some(name)
        };
        match self {
            Self::All => true,
            Self::Cluster(cluster) => group.cluster() == Some(cluster),
            Self::NodeGroup { cluster, name } => is_named(cluster, name),
            Self::Managed { cluster, name } => {
                group.kind() == GroupKind::Managed && is_named(cluster, name)
            }
            Self::Asg(name) => group.asg() == Some(name),
            Self::Instance(id) => group.asg().is_none() && inventory.members.contains(id),
            Self::Namespace { cluster, name } => {
                *group == Group::from_storage(Some(cluster), name.as_deref())
            }
            Self::Volume(id) => group.cluster().is_some() && inventory.members.contains(id),
            Self::Snapshot(id) => {
                group.cluster().is_some() && inventory.found_snapshots.contains(id)
            }
        }
    }

    pub fn may_name_storage(&self) -> bool {
        self.is_wide()
            || matches!(
                self,
                Self::Namespace { .. } | Self::Volume(_) | Self::Snapshot(_)
            )
    }

    /// Whether it can cover many groups.
    pub(crate) fn is_wide(&self) -> bool {
        matches!(self, Self::All | Self::Cluster(_))
    }

    /// As the function's manual input. A single resource has no such form.
    pub fn to_input(&self, dry_run: bool) -> Option<Value> {
        let mut input = match self {
            Self::All => json!({"all": true}),
            Self::Cluster(cluster) => json!({"cluster": cluster}),
            Self::NodeGroup { cluster, name } | Self::Managed { cluster, name } => {
                json!({"cluster": cluster, "nodegroup": name})
            }
            Self::Asg(name) => json!({"asg": name}),
            Self::Namespace { cluster, name } => json!({"cluster": cluster, "namespace": name}),
            Self::Instance(_) | Self::Volume(_) | Self::Snapshot(_) => return None,
        };
        if dry_run {
            input["dry_run"] = true.into();
        }
        Some(input)
    }

    /// The error for a name that selects nothing.
    pub fn not_found(&self) -> ValidationError {
        let fix = "check the name and the region, and that a rule takes its `kind` (by default, `managed`)";
        let what = if matches!(self, Self::Namespace { .. }) {
            "persistent volume"
        } else {
            "node group"
        };
        ValidationError::new(format!("no {what} matches {self}"), fix)
    }

    /// For a command that looks at every kind.
    pub fn unknown(&self) -> ValidationError {
        ValidationError::new(
            format!("no group matches {self}"),
            "check the name and the region",
        )
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("everything"),
            Self::Cluster(cluster) => write!(f, "cluster {}", quote(cluster)),
            Self::NodeGroup { cluster, name } | Self::Managed { cluster, name } => {
                write!(f, "{} in cluster {}", quote(name), quote(cluster))
            }
            Self::Asg(name) => write!(f, "ASG {}", quote(name)),
            Self::Namespace {
                cluster,
                name: Some(name),
            } => write!(f, "namespace {} in cluster {}", quote(name), quote(cluster)),
            Self::Namespace {
                cluster,
                name: None,
            } => write!(f, "no namespace in cluster {}", quote(cluster)),
            Self::Instance(id) => write!(f, "instance {}", quote(id)),
            Self::Volume(id) => write!(f, "volume {}", quote(id)),
            Self::Snapshot(id) => write!(f, "snapshot {}", quote(id)),
        }
    }
}
