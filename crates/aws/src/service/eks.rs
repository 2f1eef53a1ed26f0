//! Reads clusters and managed node groups.

use std::collections::HashMap;

use aws_sdk_eks::types::{Nodegroup, NodegroupStatus, TaintEffect};
use nodetag_core::model::{EksDetails, ErrorReason, Group, OperationError, Tags, Taint};

use crate::Aws;
use crate::error::found;

fn sorted(tags: Option<HashMap<String, String>>) -> Tags {
    tags.into_iter().flatten().collect()
}

impl Aws {
    /// None if EKS has no such cluster.
    pub(crate) async fn cluster_tags(&self, name: &str) -> Result<Option<Tags>, OperationError> {
        let request = self.eks.describe_cluster().name(name);
        let reply = match self.call("eks:DescribeCluster", request.send()).await {
            Err(error) if error.reason == ErrorReason::InvalidName => None,
            reply => found(reply)?,
        };
        Ok(reply.and_then(|reply| Some(sorted(reply.cluster?.tags))))
    }

    /// None if EKS has no such node group.
    pub(crate) async fn nodegroup(
        &self,
        group: &Group,
    ) -> Result<Option<(Tags, EksDetails)>, OperationError> {
        let request = (self.eks.describe_nodegroup())
            .set_cluster_name(group.cluster().map(str::to_owned))
            .set_nodegroup_name(group.nodegroup().map(str::to_owned));
        let reply = self.find("eks:DescribeNodegroup", request.send()).await?;
        Ok(reply.and_then(|reply| reply.nodegroup).map(described))
    }
}

fn described(group: Nodegroup) -> (Tags, EksDetails) {
    let taints = group.taints.into_iter().flatten().map(|taint| Taint {
        effect: taint.effect().map_or("", TaintEffect::as_str).to_owned(),
        key: taint.key.unwrap_or_default(),
        value: taint.value.unwrap_or_default(),
    });
    let details = EksDetails {
        arn: group.nodegroup_arn.unwrap_or_default(),
        labels: sorted(group.labels),
        taints: taints.collect(),
        ami_type: group.ami_type.map(|ami_type| ami_type.as_str().to_owned()),
        disk_gib: group.disk_size.and_then(|size| size.try_into().ok()),
        instance_types: group.instance_types.unwrap_or_default(),
        updating: group.status == Some(NodegroupStatus::Updating),
        deleting: group.status == Some(NodegroupStatus::Deleting),
    };
    (sorted(group.tags), details)
}
