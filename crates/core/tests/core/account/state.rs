//! The fake's own record of a group. Tests change it freely, and the core sees it only through the conversions.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use nodetag_core::model::{
    Asg, EksDetails, Group, InstanceDetails, LaunchTemplate, Resource, ResourceId, ResourceType,
    Tags,
};

#[derive(Clone, Debug, Default)]
pub struct FakeGroup {
    pub group: Group,
    pub asg: Option<FakeAsg>,
    pub members: BTreeSet<String>,
    pub tags: Tags,
    pub eks: EksDetails,
    pub cluster_tags: Tags,
    pub is_cluster_deleted: bool,
    pub templates: Vec<LaunchTemplate>,
    pub instances: Vec<FakeInstance>,
    pub pending_instances: BTreeSet<String>,
    pub storage: Vec<FakePersistentVolume>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FakeAsg {
    pub name: String,
    pub tags: Tags,
    pub propagating: BTreeSet<String>,
    pub created: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FakeInstance {
    pub id: String,
    pub tags: Tags,
    pub is_spot: bool,
    pub created: Option<DateTime<Utc>>,
    pub exposes_tags: bool,
    pub operator_managed: bool,
    pub volumes: Vec<FakeResource>,
    pub root_volume: Option<String>,
    pub interface: Option<FakeResource>,
}

/// A volume, interface or snapshot.
#[derive(Clone, Debug, PartialEq)]
pub struct FakeResource {
    pub id: String,
    pub tags: Tags,
    pub created: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FakePersistentVolume {
    pub volume: FakeResource,
    pub snapshots: Vec<FakeResource>,
}

impl FakeAsg {
    pub fn to_asg(&self) -> Asg {
        let mut resource = Resource::new(ResourceType::Asg, self.name.clone(), self.tags.clone());
        resource.propagating = self.propagating.clone();
        resource.created = self.created;
        Asg {
            resource,
            templates: BTreeSet::new(),
            instance_types: Vec::new(),
            has_warm_pool: false,
        }
    }
}

impl FakeInstance {
    pub fn to_resource(&self) -> Resource {
        let volumes = self
            .volumes
            .iter()
            .map(|volume| ResourceId::new(ResourceType::Volume, &volume.id));
        let interface = self
            .interface
            .iter()
            .map(|interface| ResourceId::new(ResourceType::Interface, &interface.id));
        let mut resource =
            Resource::new(ResourceType::Instance, self.id.clone(), self.tags.clone());
        resource.size = 2;
        resource.created = self.created;
        resource.constraints.exposes_tags = self.exposes_tags;
        resource.instance = Some(Box::new(InstanceDetails {
            instance_type: "m5.large".into(),
            zone: "us-west-2a".into(),
            is_spot: self.is_spot,
            is_operator_managed: self.operator_managed,
            attachments: volumes.chain(interface).collect(),
            root_volume: self.root_volume.clone(),
        }));
        resource
    }
}

impl FakeResource {
    pub fn to_resource(&self, resource_type: ResourceType) -> Resource {
        Resource {
            size: 20,
            created: self.created,
            ..Resource::new(resource_type, self.id.clone(), self.tags.clone())
        }
    }
}
