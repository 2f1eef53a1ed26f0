//! Finds persistent volumes. Only their ids are kept: each piece reads its own again, and so writes from what is fresh.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use nodetag_core::execute::read::discovery_queries::{Discovery, build_storage_queries};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{
    DescribedInstance, Inventory, OperationError, StorageMember, StorageNode, discovery,
};

use super::narrow::narrow;
use crate::Aws;

impl Aws {
    pub(super) async fn discover_storage(
        &self,
        selectors: &[&Selector],
        found: &mut Discovery,
    ) -> Result<(), OperationError> {
        let named: Vec<_> = selectors
            .iter()
            .filter_map(|asked| Some((asked.try_as_snapshot_ref()?, *asked)))
            .collect();
        let read = async |part: &[_]| self.snapshots_by("snapshot-id", &ids(part), &[]).await;
        let snapshots = narrow(&named, read).await;
        for (at, failure) in &snapshots.failures {
            found.record_failure([named[*at].1], failure);
        }

        let volume_of = |asked: &&'_ Selector| match asked {
            Selector::Volume(id) => Some(id.clone()),
            Selector::Snapshot(id) => {
                let snapshot = snapshots
                    .shown
                    .get(id)
                    .filter(|shown| shown.is_csi_snapshot());
                snapshot.map(|snapshot| snapshot.volume.clone())
            }
            _ => None,
        };
        let named: Vec<_> = selectors
            .iter()
            .filter_map(|asked| Some((volume_of(asked)?, *asked)))
            .collect();
        let read = async |part: &[_]| self.volumes_by("volume-id", &ids(part)).await;
        let volumes = narrow(&named, read).await;
        for (at, failure) in &volumes.failures {
            found.record_failure([named[*at].1], failure);
        }

        let queries = build_storage_queries(selectors);
        let list = |filters| self.volumes(filters, StorageMember::from_volume);
        let listed = try_join_all(queries.iter().map(Vec::as_slice).map(list)).await?;
        let mut members: Vec<_> = listed.into_iter().flatten().collect();
        members.extend(
            volumes
                .shown
                .values()
                .cloned()
                .filter_map(StorageMember::from_volume),
        );
        let is_a_listing = !queries.is_empty();
        let groups = self.group_volumes(members, is_a_listing).await?;
        found.add_storage(selectors, groups, &volumes.shown, &snapshots.shown);
        Ok(())
    }

    /// Unless it `reads_every_node`, it reads only those that decide a volume's group.
    pub(crate) async fn group_volumes(
        &self,
        members: Vec<StorageMember>,
        reads_every_node: bool,
    ) -> Result<Vec<Inventory>, OperationError> {
        let asking = || {
            members
                .iter()
                .filter(|member| reads_every_node || member.needs_node())
        };
        let ids = asking().filter_map(|member| member.attached_to.as_deref());
        let ids = Vec::from_iter(BTreeSet::from_iter(ids));
        let keep = |described: DescribedInstance| Some(StorageNode::new(described.resource));
        let read = async |ids: &[&str]| self.instances_as("instance-id", ids, keep).await;
        let nodes = narrow(&ids, read).await;

        for member in asking() {
            let at = member
                .attached_to
                .as_deref()
                .and_then(|node| ids.binary_search(&node).ok());
            if let Some(Err(failure)) = at.map(|at| nodes.of(at))
                && !member.can_group_without_node(failure)
            {
                return Err(failure.clone());
            }
        }
        Ok(discovery::group_volumes(members, &nodes.shown))
    }
}

/// Of ids, each with the selector that leads to it.
fn ids<'a>(named: &'a [(impl AsRef<str>, &Selector)]) -> Vec<&'a str> {
    named.iter().map(|(id, _)| id.as_ref()).collect()
}
