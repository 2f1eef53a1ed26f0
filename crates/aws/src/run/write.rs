//! The calls for a writer's steps.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use futures::try_join;
use nodetag_core::execute::job::StoredPolicyRef;
use nodetag_core::execute::write::batch::Batch;
use nodetag_core::execute::write::revalidate::RevalidationResult;
use nodetag_core::execute::write::writer::{WriteReply, WriteStep};
use nodetag_core::model::{DescribedInstance, OperationError, ResourceType, TaggingApi};

use crate::Aws;
use crate::error::catch_panic;

impl Aws {
    pub(super) async fn write(
        &self,
        step: WriteStep,
        stored: Option<StoredPolicyRef<'_>>,
    ) -> WriteReply {
        match step {
            WriteStep::Revalidate(asgs) => {
                WriteReply::Revalidated(catch_panic(self.confirm(&asgs, stored)).await)
            }
            WriteStep::LookUp(batches) => {
                let existing = catch_panic(self.existing(&batches)).await;
                WriteReply::LookedUp(batches, existing)
            }
            WriteStep::Send(round) => {
                let calls = round.iter().map(|batch| catch_panic(self.send(batch)));
                let results = join_all(calls).await;
                WriteReply::Sent(round.into_iter().zip(results).collect())
            }
        }
    }

    async fn send(&self, batch: &Batch) -> Result<(), OperationError> {
        match batch.tagging_api() {
            TaggingApi::AutoScaling => self.write_asgs(batch).await,
            TaggingApi::Ec2 => self.write_ec2(batch).await,
        }
    }

    async fn confirm(
        &self,
        asgs: &[String],
        stored: Option<StoredPolicyRef<'_>>,
    ) -> Result<RevalidationResult, OperationError> {
        let policy_changed = async {
            match stored {
                Some(stored) => Ok(self.stored_policy(stored.path).await? != stored.sources),
                None => Ok(false),
            }
        };
        let (policy_changed, asgs) = try_join!(policy_changed, self.living_asgs(asgs))?;
        Ok(RevalidationResult {
            policy_changed,
            asgs,
        })
    }

    async fn existing(&self, batches: &[Batch]) -> Result<BTreeSet<String>, OperationError> {
        let of_each_type = ResourceType::iter_all().map(async |resource_type| {
            let members = batches.iter().flat_map(|batch| &batch.entries);
            let of_type = members.filter(|member| member.resource.resource_type == resource_type);
            let ids: Vec<_> = of_type.map(|member| member.resource.id.clone()).collect();
            self.existing_of(resource_type, &ids).await
        });
        let existing = try_join_all(of_each_type).await?;
        Ok(existing.into_iter().flatten().collect())
    }

    async fn existing_of(
        &self,
        resource_type: ResourceType,
        ids: &[String],
    ) -> Result<Vec<String>, OperationError> {
        let if_alive = |shown: DescribedInstance| shown.is_alive.then_some(());
        Ok(match resource_type {
            ResourceType::Asg => keys(self.living_asgs(ids).await?),
            ResourceType::Instance => keys(self.instances_as("instance-id", ids, if_alive).await?),
            ResourceType::Volume => keys(self.volumes_by("volume-id", ids).await?),
            ResourceType::Interface => keys(self.interfaces_by_id(ids).await?),
            ResourceType::Snapshot => keys(self.snapshots_by("snapshot-id", ids, &[]).await?),
        })
    }
}

fn keys<T>(by_id: BTreeMap<String, T>) -> Vec<String> {
    by_id.into_keys().collect()
}
