//! EC2's replies, as the core's types.

use aws_sdk_ec2::types::{self as sdk, InstanceStateName};
use chrono::{DateTime, Utc};
use nodetag_core::execute::read::launch_templates::LatestTemplateVersion;
use nodetag_core::model::{
    Constraints, DescribedAttachment, DescribedInstance, InstanceDetails, LaunchTemplate, Resource,
    ResourceId, ResourceType, Snapshot, Tags,
};

use crate::service::time;

pub fn tags(tags: Option<Vec<sdk::Tag>>) -> Tags {
    let pairs = tags
        .into_iter()
        .flatten()
        .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())));
    pairs.collect()
}

fn root_volume(instance: &sdk::Instance) -> Option<&str> {
    let root = instance.root_device_name()?;
    let mut mappings = instance.block_device_mappings().iter();
    let mapping = mappings.find(|mapping| mapping.device_name() == Some(root))?;
    mapping.ebs()?.volume_id()
}

fn own_volumes(instance: &sdk::Instance) -> Vec<ResourceId> {
    let root = root_volume(instance);
    let attached = instance
        .block_device_mappings()
        .iter()
        .filter_map(|mapping| mapping.ebs());
    let own =
        attached.filter(|ebs| ebs.delete_on_termination == Some(true) || ebs.volume_id() == root);
    own.filter_map(|ebs| Some(ResourceId::new(ResourceType::Volume, ebs.volume_id()?)))
        .collect()
}

fn primary_interface(instance: &sdk::Instance) -> Option<&sdk::InstanceNetworkInterface> {
    let is_primary = |at: &sdk::InstanceNetworkInterfaceAttachment| {
        at.device_index == Some(0) && at.network_card_index.unwrap_or(0) == 0
    };
    let mut interfaces = instance.network_interfaces().iter();
    interfaces.find(|interface| interface.attachment().is_some_and(is_primary))
}

/// `LaunchTime` moves each time that an instance is started. Its primary interface was attached at the first launch.
fn first_launch(instance: &sdk::Instance) -> Option<DateTime<Utc>> {
    let attached =
        primary_interface(instance).and_then(|primary| primary.attachment()?.attach_time);
    attached.or(instance.launch_time).and_then(time)
}

fn vcpus(instance: &sdk::Instance) -> Option<u32> {
    let cpu = instance.cpu_options()?;
    (cpu.core_count? * cpu.threads_per_core.unwrap_or(1))
        .try_into()
        .ok()
}

pub fn instance(instance: sdk::Instance) -> DescribedInstance {
    let state = instance.state().and_then(|state| state.name());
    let zone = instance
        .placement()
        .and_then(|placement| placement.availability_zone());
    let tags_in_metadata = instance
        .metadata_options()
        .and_then(|options| options.instance_metadata_tags());
    let is_stopped = matches!(
        state,
        Some(InstanceStateName::Stopping | InstanceStateName::Stopped)
    );
    let interface_id =
        primary_interface(&instance).and_then(|primary| primary.network_interface_id());
    let boots_from_ebs = instance.root_device_type != Some(sdk::DeviceType::InstanceStore);
    let mut attachments = own_volumes(&instance);
    attachments.extend(interface_id.map(|id| ResourceId::new(ResourceType::Interface, id)));
    let details = InstanceDetails {
        instance_type: instance
            .instance_type()
            .map_or_default(|name| name.as_str().to_owned()),
        zone: zone.unwrap_or_default().to_owned(),
        is_spot: instance.instance_lifecycle == Some(sdk::InstanceLifecycleType::Spot),
        is_operator_managed: instance.operator().and_then(|operator| operator.managed)
            == Some(true),
        attachments,
        root_volume: root_volume(&instance).map(str::to_owned),
    };
    DescribedInstance {
        is_alive: !matches!(
            state,
            Some(InstanceStateName::ShuttingDown | InstanceStateName::Terminated)
        ),
        lacks_volumes: boots_from_ebs && instance.block_device_mappings().is_empty(),
        resource: Resource {
            size: vcpus(&instance).filter(|_| !is_stopped).unwrap_or(0),
            created: first_launch(&instance),
            constraints: Constraints {
                exposes_tags: tags_in_metadata == Some(&sdk::InstanceMetadataTagsState::Enabled),
                ..Constraints::default()
            },
            instance: Some(details.into()),
            ..Resource::new(
                ResourceType::Instance,
                instance.instance_id.unwrap_or_default(),
                tags(instance.tags),
            )
        },
    }
}

/// None if it is being deleted.
pub fn volume(volume: sdk::Volume) -> Option<DescribedAttachment> {
    if matches!(
        volume.state,
        Some(sdk::VolumeState::Deleting | sdk::VolumeState::Deleted)
    ) {
        return None;
    }
    let mut attachments = volume.attachments().iter();
    let attachment = attachments.find(|attachment| attachment.instance_id.is_some());
    let attached_to = attachment.and_then(|attachment| attachment.instance_id.clone());
    let device = attachment.and_then(|attachment| attachment.device.clone());
    let gib = volume
        .size
        .and_then(|size| size.try_into().ok())
        .unwrap_or(0);
    Some(DescribedAttachment {
        resource: Resource {
            size: gib,
            created: volume.create_time.and_then(time),
            ..Resource::new(ResourceType::Volume, volume.volume_id?, tags(volume.tags))
        },
        attached_to,
        device,
    })
}

/// With its id.
pub fn interface(interface: sdk::NetworkInterface) -> Option<(String, DescribedAttachment)> {
    let id = interface.network_interface_id?;
    let shown = DescribedAttachment {
        resource: Resource::new(ResourceType::Interface, id.clone(), tags(interface.tag_set)),
        attached_to: interface.attachment.and_then(|at| at.instance_id),
        device: None,
    };
    Some((id, shown))
}

/// With its id.
pub fn snapshot(snapshot: sdk::Snapshot) -> Option<(String, Snapshot)> {
    let id = snapshot.snapshot_id?;
    let resource = Resource {
        created: snapshot.start_time.and_then(time),
        ..Resource::new(ResourceType::Snapshot, id.clone(), tags(snapshot.tags))
    };
    let volume = snapshot.volume_id.unwrap_or_default();
    Some((id, Snapshot { resource, volume }))
}

pub fn addresses(info: &sdk::InstanceTypeInfo) -> Option<(String, u32)> {
    let addresses = info
        .network_info()?
        .ipv4_addresses_per_interface?
        .try_into()
        .ok()?;
    Some((info.instance_type()?.as_str().to_owned(), addresses))
}

pub fn listed_template(version: sdk::LaunchTemplateVersion) -> Option<LatestTemplateVersion> {
    Some(LatestTemplateVersion {
        name: version.launch_template_name.clone()?,
        number: version.version_number?,
        is_default: version.default_version == Some(true),
        template: launch_template(version)?,
    })
}

pub fn launch_template(version: sdk::LaunchTemplateVersion) -> Option<LaunchTemplate> {
    let data = version.launch_template_data?;
    let tags_of = |wanted| {
        let specifications = data
            .tag_specifications()
            .iter()
            .filter(|s| s.resource_type() == Some(&wanted));
        specifications
            .flat_map(|specification| tags(specification.tags.clone()))
            .collect()
    };
    let disk = |mapping: &sdk::LaunchTemplateBlockDeviceMapping| {
        Some((
            mapping.device_name.clone()?,
            mapping.ebs()?.volume_size?.try_into().ok()?,
        ))
    };
    Some(LaunchTemplate {
        id: version.launch_template_id.unwrap_or_default(),
        instance_tags: tags_of(sdk::ResourceType::Instance),
        volume_tags: tags_of(sdk::ResourceType::Volume),
        exposes_tags: data
            .metadata_options()
            .and_then(|options| options.instance_metadata_tags())
            == Some(&sdk::LaunchTemplateInstanceMetadataTagsState::Enabled),
        instance_type: data.instance_type().map(|name| name.as_str().to_owned()),
        disks: data
            .block_device_mappings()
            .iter()
            .filter_map(disk)
            .collect(),
    })
}
