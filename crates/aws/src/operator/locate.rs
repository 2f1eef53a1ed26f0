//! Finds one resource's group.

use nodetag_core::execute::read::discovery_queries::{AsgQuery, Filter};
use nodetag_core::input::name::ResourceName;
use nodetag_core::model::tag::ASG_NAME;
use nodetag_core::model::text::quote;
use nodetag_core::model::{
    DescribedAttachment, DescribedInstance, ErrorClass, Inventory, OperationError, PoolMember,
    Resource, ResourceId, ResourceType, StorageMember,
};

use crate::Aws;

/// A resource's group, with the instance that the resource is or belongs to. None if it is in no group.
type Located = Option<(Inventory, Option<String>)>;

fn missing(noun: &str, name: &str) -> OperationError {
    let message = format!(
        "there is no {noun} {} in this account and region; check the name and --region",
        quote(name)
    );
    OperationError::not_found(message)
}

impl Aws {
    pub async fn identify(&self, name: ResourceName) -> Result<ResourceId, OperationError> {
        let host = match name {
            ResourceName::Id(id) => return Ok(id),
            ResourceName::Host(host) => host,
        };
        let by_name = [Filter::new(
            "private-dns-name",
            [host.clone(), format!("{host}.*")],
        )];
        let ids = self
            .instances(&by_name, None, |shown| {
                shown.is_alive.then_some(shown.resource.id)
            })
            .await?;
        match &ids[..] {
            [] => Err(missing("node", &host)),
            [id] => Ok(ResourceId::new(ResourceType::Instance, id)),
            several => {
                let message = format!(
                    "several VPCs have a node {}; give one of {}",
                    quote(&host),
                    several.join(", ")
                );
                Err(OperationError::new(ErrorClass::Permanent, message))
            }
        }
    }

    pub async fn locate(
        &self,
        ResourceId { resource_type, id }: &ResourceId,
    ) -> Result<Located, OperationError> {
        let is_missing = || missing(resource_type.noun(), id);
        match resource_type {
            ResourceType::Asg => {
                let mut reply = self.asgs(&AsgQuery::from_names(vec![id.clone()])).await?;
                reply.seen.get(id).ok_or_else(is_missing)?;
                Ok(reply.groups.pop().map(|group| (group, None)))
            }
            ResourceType::Instance => {
                let instance = self.living(id).await?.ok_or_else(is_missing)?;
                self.group_of_instance(instance).await
            }
            ResourceType::Volume => {
                let volume = self.volumes_by("volume-id", &[id]).await?.remove(id);
                self.group_of_volume(volume.ok_or_else(is_missing)?).await
            }
            ResourceType::Interface => {
                let interface = self.interfaces_by_id(&[id]).await?.remove(id);
                let node = interface.ok_or_else(is_missing)?.attached_to;
                self.group_of_node(node).await
            }
            ResourceType::Snapshot => {
                let mut shown = self.snapshots_by("snapshot-id", &[id], &[]).await?;
                let id = shown.remove(id).ok_or_else(is_missing)?.volume;
                match self.volumes_by("volume-id", &[&id]).await?.remove(&id) {
                    Some(volume) => self.group_of_volume(volume).await,
                    None => Ok(None),
                }
            }
        }
    }

    async fn living(&self, id: &str) -> Result<Option<Resource>, OperationError> {
        let if_alive = |shown: DescribedInstance| shown.is_alive.then_some(shown.resource);
        let mut living = self.instances_as("instance-id", &[id], if_alive).await?;
        Ok(living.remove(id))
    }

    async fn group_of_volume(
        &self,
        volume: DescribedAttachment,
    ) -> Result<Located, OperationError> {
        let node = volume.attached_to.clone();
        let members = Vec::from_iter(StorageMember::from_volume(volume));
        match self.group_volumes(members, true).await?.pop() {
            Some(storage) => Ok(Some((storage, None))),
            None => self.group_of_node(node).await,
        }
    }

    async fn group_of_node(&self, id: Option<String>) -> Result<Located, OperationError> {
        let Some(id) = id else { return Ok(None) };
        match self.living(&id).await? {
            Some(instance) => self.group_of_instance(instance).await,
            None => Ok(None),
        }
    }

    async fn group_of_instance(&self, instance: Resource) -> Result<Located, OperationError> {
        let member = Vec::from_iter(PoolMember::from_instance(&instance));
        let mut groups = match instance.tags.get(ASG_NAME) {
            Some(asg) => {
                self.asgs(&AsgQuery::from_names(vec![asg.clone()]))
                    .await?
                    .groups
            }
            None => self.group_pools(member).await?,
        };
        Ok(groups.pop().map(|group| (group, Some(instance.id))))
    }
}
