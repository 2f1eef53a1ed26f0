//! The table of resource types. Other code reads a type's properties from its row.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// Reports and the log use the variant's name. Output lists types in this order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
pub enum ResourceType {
    Asg,
    Instance,
    Volume,
    Interface,
    Snapshot,
}

pub struct TypeInfo {
    /// The name under a policy's `targets`.
    pub policy_name: &'static str,
    /// The name in messages.
    pub noun: &'static str,
    /// `None` if resources are identified by name.
    pub id_prefix: Option<&'static str>,
    pub tagging_api: TaggingApi,
    /// The name in an organization's tag policy.
    pub tag_policy_name: &'static str,
    pub billing: Billing,
    /// Whether a rule without `targets` applies to it.
    pub is_default_target: bool,
    /// The type of the group members that such resources can belong to.
    pub parent_type: Option<ResourceType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaggingApi {
    AutoScaling,
    Ec2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Billing {
    Free,
    /// It can appear on the bill, but its size does not determine the amount.
    PerResource,
    /// `Resource::size` is in this unit, and `coverage` counts it.
    BySize(&'static str),
}

impl ResourceType {
    pub const fn info(self) -> &'static TypeInfo {
        match self {
            Self::Asg => &TypeInfo {
                policy_name: "asg",
                noun: "ASG",
                id_prefix: None,
                tagging_api: TaggingApi::AutoScaling,
                tag_policy_name: "autoscaling:autoScalingGroup",
                billing: Billing::Free,
                is_default_target: true,
                parent_type: None,
            },
            Self::Instance => &TypeInfo {
                policy_name: "instances",
                noun: "instance",
                id_prefix: Some("i"),
                tagging_api: TaggingApi::Ec2,
                tag_policy_name: "ec2:instance",
                billing: Billing::BySize("vCPU"),
                is_default_target: true,
                parent_type: None,
            },
            Self::Volume => &TypeInfo {
                policy_name: "volumes",
                noun: "volume",
                id_prefix: Some("vol"),
                tagging_api: TaggingApi::Ec2,
                tag_policy_name: "ec2:volume",
                billing: Billing::BySize("GiB"),
                is_default_target: true,
                parent_type: Some(Self::Instance),
            },
            Self::Interface => &TypeInfo {
                policy_name: "interfaces",
                noun: "interface",
                id_prefix: Some("eni"),
                tagging_api: TaggingApi::Ec2,
                tag_policy_name: "ec2:network-interface",
                billing: Billing::PerResource,
                is_default_target: false,
                parent_type: Some(Self::Instance),
            },
            Self::Snapshot => &TypeInfo {
                policy_name: "snapshots",
                noun: "snapshot",
                id_prefix: Some("snap"),
                tagging_api: TaggingApi::Ec2,
                tag_policy_name: "ec2:snapshot",
                billing: Billing::PerResource,
                is_default_target: false,
                parent_type: Some(Self::Volume),
            },
        }
    }

    pub fn iter_all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    pub fn list_default_targets() -> Vec<Self> {
        Vec::from_iter(
            Self::iter_all().filter(|resource_type| resource_type.info().is_default_target),
        )
    }

    /// Returns the types that `coverage` counts.
    pub fn list_billed_by_size() -> Vec<Self> {
        Vec::from_iter(
            Self::iter_all().filter(|resource_type| resource_type.billing_unit().is_some()),
        )
    }

    pub fn is_asg(self) -> bool {
        self == Self::Asg
    }

    pub fn is_billed(self) -> bool {
        self.info().billing != Billing::Free
    }

    pub fn billing_unit(self) -> Option<&'static str> {
        match self.info().billing {
            Billing::BySize(unit) => Some(unit),
            Billing::Free | Billing::PerResource => None,
        }
    }

    pub fn tagging_api(self) -> TaggingApi {
        self.info().tagging_api
    }

    pub fn noun(self) -> &'static str {
        self.info().noun
    }
}

impl JsonSchema for ResourceType {
    fn schema_name() -> Cow<'static, str> {
        "Target".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A type of resource. A policy names it in the plural, a report in the singular.",
            "type": "string",
            "enum": Vec::from_iter(Self::iter_all().map(|resource_type| resource_type.info().policy_name)),
        })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn names_and_id_prefixes_identify_one_type() {
        let rows = || ResourceType::iter_all().map(ResourceType::info);
        assert!(rows().map(|row| row.policy_name).all_unique());
        assert!(rows().filter_map(|row| row.id_prefix).all_unique());
    }

    #[test]
    fn snapshot_is_billed_but_not_by_size() {
        use ResourceType::{Asg, Instance, Snapshot, Volume};
        assert!(Snapshot.is_billed() && !Asg.is_billed());
        assert_eq!(ResourceType::list_billed_by_size(), [Instance, Volume]);
    }
}
