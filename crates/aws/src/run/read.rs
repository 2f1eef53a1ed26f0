//! The reads of a run, once its groups are found.

use std::collections::BTreeMap;

use futures::join;
use nodetag_core::execute::read::cache::{Query, QueryResult};
use nodetag_core::execute::read::group_state::{GroupState, list_volume_prefetch_instances};
use nodetag_core::model::ResourceType::{Interface, Snapshot, Volume};
use nodetag_core::model::tag::ASG_NAME;
use nodetag_core::model::{DescribedInstance, OperationError, Resource};

use super::narrow::{Unreadable, narrow, narrow_by_id};
use crate::Aws;
use crate::error::catch_panic;

fn ids(groups: &[GroupState], of_each: fn(&GroupState) -> Vec<&String>) -> Vec<&String> {
    groups.iter().flat_map(of_each).collect()
}

impl Aws {
    pub(super) async fn query(&self, query: &Query) -> Result<QueryResult, OperationError> {
        Ok(match query {
            Query::Nodegroup(group) => QueryResult::Nodegroup(self.nodegroup(group).await?),
            Query::Cluster(name) => QueryResult::Cluster(self.cluster_tags(name).await?),
            Query::Template(named) => QueryResult::Template(self.launch_template(named).await?),
            Query::TemplatePage(token) => {
                QueryResult::TemplatePage(self.template_page(token).await?)
            }
            Query::WarmPool(asg) => QueryResult::WarmPool(self.warm_pool(asg).await?),
            Query::InstanceTypes(types) => QueryResult::InstanceTypes(self.addresses(types).await?),
        })
    }

    pub(super) async fn read_members(&self, groups: &mut [GroupState]) {
        let nodes = list_volume_prefetch_instances(groups);
        let (instances, early) = join!(
            narrow(groups, async |part| self.instances_of(part).await),
            catch_panic(self.volumes_by("attachment.instance-id", &nodes)),
        );
        for (at, group) in groups.iter_mut().enumerate() {
            group.load_instances(instances.of(at));
        }
        drop(instances);

        // The early read is only a shortcut. If it failed, the read by id below covers those volumes.
        let mut early = early.unwrap_or_default();
        let ((mut volumes, of_volumes), (interfaces, of_interfaces), (mut snapshots, of_snapshots)) = join!(
            narrow_by_id(
                groups,
                |group| group.list_ids_to_read(Volume),
                async |ids| {
                    let mut missing = ids.to_vec();
                    missing.retain(|id| !early.contains_key(*id));
                    self.volumes_by("volume-id", &missing).await
                }
            ),
            narrow_by_id(
                groups,
                |group| group.list_ids_to_read(Interface),
                async |ids| { self.interfaces_by_id(ids).await }
            ),
            narrow_by_id(
                groups,
                |group| group.list_parents_to_read(Snapshot),
                async |volumes| { self.drivers_snapshots(volumes).await }
            ),
        );
        for Unreadable { group, id, failure } in of_volumes.into_iter().chain(of_interfaces) {
            groups[group].unreadable.insert(id, failure);
        }
        for Unreadable { group, id, failure } in of_snapshots {
            match self.named_snapshots(&groups[group], &id).await {
                Some(named) => drop(snapshots.shown.insert(id, named)),
                None => drop(groups[group].unreadable.insert(id, failure)),
            }
        }
        volumes.shown.append(&mut early);
        for (at, group) in groups.iter_mut().enumerate() {
            group.load_by_id(Volume, volumes.of(at));
            group.load_by_id(Interface, interfaces.of(at));
            group.load_by_parent(Snapshot, snapshots.of(at));
        }
    }

    /// Those of a volume's snapshots that events name, if any. They can be read without the one that cannot be parsed.
    async fn named_snapshots(&self, group: &GroupState, volume: &str) -> Option<Vec<Resource>> {
        let ids = Vec::from_iter(&group.inventory.found_snapshots);
        let shown = self.snapshots_by("snapshot-id", &ids, &[]).await.ok()?;
        let of_volume = shown.into_values().filter(|shown| shown.volume == volume);
        let named: Vec<_> = of_volume.map(|shown| shown.resource).collect();
        (!named.is_empty()).then_some(named)
    }

    /// Reads instances by their ASG's name, which takes one filter value, and then by id any that this missed.
    async fn instances_of(
        &self,
        groups: &[GroupState],
    ) -> Result<BTreeMap<String, DescribedInstance>, OperationError> {
        let asgs: Vec<_> = groups
            .iter()
            .filter_map(GroupState::get_asg_to_list)
            .collect();
        let mut shown = self.instances_by(&format!("tag:{ASG_NAME}"), &asgs).await?;
        let mut missed = ids(groups, GroupState::list_instances_to_read);
        missed.retain(|id| !shown.contains_key(*id));
        shown.extend(self.instances_by("instance-id", &missed).await?);
        Ok(shown)
    }
}
