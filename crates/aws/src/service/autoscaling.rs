//! Auto Scaling groups.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_autoscaling::types::builders::TagBuilder;
use aws_sdk_autoscaling::types::{
    AutoScalingGroup, Filter, Instance, LaunchTemplateSpecification, Tag, TagDescription,
};
use futures::future::try_join_all;
use nodetag_core::execute::read::discovery_queries::{ASG_NAMES_PER_CALL, AsgQuery};
use nodetag_core::execute::write::batch::Batch;
use nodetag_core::model::{
    Asg, Exclusion, Inventory, OperationError, Resource, ResourceType, TagOperation, TemplateRef,
    discovery,
};

use crate::Aws;
use crate::error::found;

#[derive(Default)]
pub struct AsgReply {
    pub groups: Vec<Inventory>,
    /// The names of all the ASGs, node groups or not.
    pub seen: BTreeSet<String>,
}

impl Aws {
    /// `keep` says what to hold on to of each.
    async fn describe_asgs<T>(
        &self,
        query: &AsgQuery,
        with_instances: bool,
        keep: impl Fn(&AutoScalingGroup) -> Option<T>,
    ) -> Result<Vec<T>, OperationError> {
        let mut request = self.autoscaling.describe_auto_scaling_groups();
        request = request.set_include_instances((!with_instances).then_some(false));
        for name in &query.names {
            request = request.auto_scaling_group_names(name);
        }
        for filter in &query.filters {
            let named = Filter::builder().name(&filter.name);
            request = request.filters(named.set_values(Some(filter.values.clone())).build());
        }
        let pages = request.max_records(100).into_paginator().send();
        self.pages("autoscaling:DescribeAutoScalingGroups", pages, |page| {
            Vec::from_iter(page.auto_scaling_groups().iter().filter_map(&keep))
        })
        .await
    }

    pub(crate) async fn asgs(&self, query: &AsgQuery) -> Result<AsgReply, OperationError> {
        let keep = |described: &AutoScalingGroup| {
            Some((
                described.auto_scaling_group_name.clone()?,
                node_group(described),
            ))
        };
        let mut reply = AsgReply::default();
        for (name, group) in self.describe_asgs(query, true, keep).await? {
            reply.seen.insert(name);
            reply.groups.extend(group);
        }
        Ok(reply)
    }

    /// By name, without their instances, and without those that are being deleted.
    pub(crate) async fn living_asgs(
        &self,
        names: &[String],
    ) -> Result<BTreeMap<String, Asg>, OperationError> {
        let keep = |described: &AutoScalingGroup| {
            let living = asg(described).filter(|_| !is_deleting(described))?;
            Some((living.resource.id.clone(), living))
        };
        let reads = names.chunks(ASG_NAMES_PER_CALL).map(async |names| {
            let query = AsgQuery::from_names(names.to_vec());
            self.describe_asgs(&query, false, keep).await
        });
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    pub(crate) async fn write_asgs(&self, batch: &Batch) -> Result<(), OperationError> {
        let mut tags = Vec::new();
        for member in &batch.entries {
            for tag in member.write.tags.iter() {
                let named = asg_tag(&member.resource.id, &tag.key, &tag.value);
                tags.push(named.propagate_at_launch(tag.propagate).build());
            }
        }
        self.paced(&self.asg_writes).await?;
        match batch.write().operation {
            TagOperation::Set => {
                let request = self.autoscaling.create_or_update_tags();
                let reply = request.set_tags(Some(tags)).send();
                self.call("autoscaling:CreateOrUpdateTags", reply).await?;
            }
            TagOperation::Delete => {
                let request = self.autoscaling.delete_tags().set_tags(Some(tags));
                self.call("autoscaling:DeleteTags", request.send()).await?;
            }
        }
        Ok(())
    }

    /// The ids of the warm instances, which an ASG's description leaves out.
    pub(crate) async fn warm_pool(&self, asg: &str) -> Result<Vec<String>, OperationError> {
        let request = self.autoscaling.describe_warm_pool();
        let pages = request.auto_scaling_group_name(asg).into_paginator().send();
        let warm = self.pages("autoscaling:DescribeWarmPool", pages, |page| {
            Vec::from_iter(ids(page.instances()))
        });
        Ok(found(warm.await)?.unwrap_or_default())
    }
}

pub(crate) fn asg_tag(asg: &str, key: &str, value: &str) -> TagBuilder {
    Tag::builder()
        .resource_id(asg)
        .resource_type("auto-scaling-group")
        .key(key)
        .value(value)
}

fn ids(instances: &[Instance]) -> impl Iterator<Item = String> {
    let has_left = |state: &str| state == "Detached" || state.ends_with("Terminated");
    let members = instances.iter().filter(move |i| {
        !i.lifecycle_state()
            .is_some_and(|state| has_left(state.as_str()))
    });
    members.filter_map(|instance| instance.instance_id.clone())
}

fn asg(described: &AutoScalingGroup) -> Option<Asg> {
    let mixed = described
        .mixed_instances_policy()
        .and_then(|policy| policy.launch_template());
    let overrides = mixed.map(|mixed| mixed.overrides()).unwrap_or_default();
    let templates = (described.launch_template().into_iter())
        .chain(mixed.and_then(|mixed| mixed.launch_template_specification()))
        .chain(
            overrides
                .iter()
                .filter_map(|o| o.launch_template_specification()),
        );
    let tags = described.tags();
    let name = described.auto_scaling_group_name.clone()?;
    let to_pair =
        |tag: &TagDescription| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default()));
    let propagating = tags
        .iter()
        .filter(|tag| tag.propagate_at_launch == Some(true));
    Some(Asg {
        resource: Resource {
            created: described.created_time.and_then(super::time),
            propagating: propagating.filter_map(|tag| tag.key.clone()).collect(),
            ..Resource::new(
                ResourceType::Asg,
                name,
                tags.iter().filter_map(to_pair).collect(),
            )
        },
        templates: templates.map(template_ref).collect(),
        // An override without a type stands for types that cannot be listed.
        instance_types: overrides
            .iter()
            .map(|o| o.instance_type.clone())
            .collect::<Option<_>>()
            .unwrap_or_default(),
        has_warm_pool: described.warm_pool_configuration.is_some(),
    })
}

/// Auto Scaling gives a status only during deletion.
fn is_deleting(described: &AutoScalingGroup) -> bool {
    described
        .status()
        .is_some_and(|status| status.to_lowercase().contains("delet"))
}

fn node_group(described: &AutoScalingGroup) -> Option<Inventory> {
    let mut inventory = discovery::classify_asg(asg(described)?)?;
    inventory.members = ids(described.instances()).collect();
    if is_deleting(described) {
        inventory.exclusion = Some(Exclusion::Deleting);
    }
    Some(inventory)
}

/// EC2 takes the id or the name, and refuses both.
fn template_ref(named: &LaunchTemplateSpecification) -> TemplateRef {
    TemplateRef {
        id: named.launch_template_id.clone(),
        name: named
            .launch_template_name
            .clone()
            .filter(|_| named.launch_template_id.is_none()),
        version: named
            .version()
            .filter(|version| !version.is_empty())
            .unwrap_or("$Default")
            .to_owned(),
    }
}
