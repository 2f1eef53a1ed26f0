//! EC2. Reads select by filter, because one unknown id would fail a whole call, and ask for managed resources,
//! because EC2 hides Auto Mode's from filters.

mod convert;

use std::collections::BTreeMap;

use aws_sdk_ec2::types as sdk;
use futures::future::try_join_all;
use nodetag_core::execute::read::discovery_queries::{Filter, MAX_EC2_FILTER_VALUES};
use nodetag_core::execute::read::launch_templates::TemplatePage;
use nodetag_core::execute::write::batch::Batch;
use nodetag_core::model::storage::SNAPSHOT_NAME;
use nodetag_core::model::{
    DescribedAttachment, DescribedInstance, LaunchTemplate, OperationError, Resource, Snapshot,
    Tag, TagOperation, Tags, TemplateRef,
};

use self::convert::tags;
use crate::Aws;
use crate::client::NoRetryOnTimeout;

const PAGE: i32 = 500;
/// An instance's description can pass 20 KB, and a page is held whole. 1,000 instances take three pages.
const INSTANCES_PER_PAGE: i32 = 340;
const DESCRIBE_TEMPLATES: &str = "ec2:DescribeLaunchTemplateVersions";
const TEMPLATES_PER_PAGE: i32 = 200;
const TYPES_PER_CALL: usize = 100;

fn filters(filters: &[Filter]) -> Option<Vec<sdk::Filter>> {
    let built = |filter: &Filter| {
        sdk::Filter::builder()
            .name(&filter.name)
            .set_values(Some(filter.values.clone()))
    };
    Some(filters.iter().map(|filter| built(filter).build()).collect())
}

/// One read for each call's worth of values. `also` goes with each.
async fn in_chunks<T>(
    name: &str,
    values: &[impl AsRef<str>],
    also: &[Filter],
    read: impl AsyncFn(&[Filter]) -> Result<Vec<(String, T)>, OperationError>,
) -> Result<BTreeMap<String, T>, OperationError> {
    let taken: usize = also.iter().map(|filter| filter.values.len()).sum();
    let chunks = values.chunks(MAX_EC2_FILTER_VALUES - taken);
    let reads = chunks
        .map(async |chunk| read(&[&[Filter::from_literals(name, chunk)], also].concat()).await);
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

impl Aws {
    /// `keep` says what to hold on to of each, so that a large account can be listed in little memory.
    pub(crate) async fn instances<T>(
        &self,
        selection: &[Filter],
        limit: Option<usize>,
        keep: impl Fn(DescribedInstance) -> Option<T>,
    ) -> Result<Vec<T>, OperationError> {
        let page_size = limit
            .and_then(|limit| limit.try_into().ok())
            .unwrap_or(INSTANCES_PER_PAGE);
        let request = self.ec2.describe_instances().max_results(page_size);
        let request = request
            .set_filters(filters(selection))
            .include_managed_resources(true);
        let mut pages = request.into_paginator().send();
        let mut kept = Vec::new();
        while limit.is_none_or(|limit| kept.len() < limit)
            && let Some(page) = self.call("ec2:DescribeInstances", pages.try_next()).await?
        {
            let reservations = page.reservations.into_iter().flatten();
            let instances =
                reservations.flat_map(|reservation| reservation.instances.unwrap_or_default());
            kept.extend(instances.map(convert::instance).filter_map(&keep));
        }
        Ok(kept)
    }

    /// By id, the instances for which the filter `name` has one of these values.
    pub(crate) async fn instances_by(
        &self,
        name: &str,
        values: &[impl AsRef<str>],
    ) -> Result<BTreeMap<String, DescribedInstance>, OperationError> {
        self.instances_as(name, values, Some).await
    }

    pub(crate) async fn instances_as<T>(
        &self,
        name: &str,
        values: &[impl AsRef<str>],
        keep: impl Fn(DescribedInstance) -> Option<T>,
    ) -> Result<BTreeMap<String, T>, OperationError> {
        let with_id = |shown: DescribedInstance| Some((shown.resource.id.clone(), keep(shown)?));
        in_chunks(name, values, &[], async |selection| {
            self.instances(selection, None, with_id).await
        })
        .await
    }

    pub(crate) async fn volumes<T>(
        &self,
        selection: &[Filter],
        keep: impl Fn(DescribedAttachment) -> Option<T>,
    ) -> Result<Vec<T>, OperationError> {
        let request = self.ec2.describe_volumes().set_filters(filters(selection));
        let request = request.max_results(PAGE).include_managed_resources(true);
        let pages = request.into_paginator().send();
        self.pages("ec2:DescribeVolumes", pages, |page| {
            let volumes = page.volumes.into_iter().flatten();
            volumes.filter_map(convert::volume).filter_map(&keep)
        })
        .await
    }

    pub(crate) async fn volumes_by(
        &self,
        name: &str,
        values: &[impl AsRef<str>],
    ) -> Result<BTreeMap<String, DescribedAttachment>, OperationError> {
        let with_id = |volume: DescribedAttachment| Some((volume.resource.id.clone(), volume));
        let read = async |selection: &[Filter]| self.volumes(selection, with_id).await;
        in_chunks(name, values, &[], read).await
    }

    pub(crate) async fn interfaces_by_id(
        &self,
        ids: &[impl AsRef<str>],
    ) -> Result<BTreeMap<String, DescribedAttachment>, OperationError> {
        in_chunks("network-interface-id", ids, &[], async |selection| {
            let request = self.ec2.describe_network_interfaces().max_results(PAGE);
            let request = request.set_filters(filters(selection));
            let pages = request.include_managed_resources(true).into_paginator();
            self.pages("ec2:DescribeNetworkInterfaces", pages.send(), |page| {
                let interfaces = page.network_interfaces.into_iter().flatten();
                interfaces.filter_map(convert::interface)
            })
            .await
        })
        .await
    }

    /// By id, and only the account's own: EC2 would list every public one.
    pub(crate) async fn snapshots_by(
        &self,
        name: &str,
        values: &[impl AsRef<str>],
        also: &[Filter],
    ) -> Result<BTreeMap<String, Snapshot>, OperationError> {
        in_chunks(name, values, also, async |selection| {
            let request = self.ec2.describe_snapshots().owner_ids("self");
            let request = request.set_filters(filters(selection)).max_results(PAGE);
            let pages = request.into_paginator().send();
            self.pages("ec2:DescribeSnapshots", pages, |page| {
                let snapshots = page.snapshots.into_iter().flatten();
                snapshots.filter_map(convert::snapshot)
            })
            .await
        })
        .await
    }

    /// By their volume.
    pub(crate) async fn drivers_snapshots(
        &self,
        volumes: &[&String],
    ) -> Result<BTreeMap<String, Vec<Resource>>, OperationError> {
        let of_driver = [Filter::from_literals("tag-key", [SNAPSHOT_NAME])];
        let mut by_volume = BTreeMap::<_, Vec<_>>::new();
        let snapshots = self.snapshots_by("volume-id", volumes, &of_driver).await?;
        for Snapshot { resource, volume } in snapshots.into_values() {
            by_volume.entry(volume).or_default().push(resource);
        }
        Ok(by_volume)
    }

    /// None if it has been deleted.
    pub(crate) async fn launch_template(
        &self,
        named: &TemplateRef,
    ) -> Result<Option<LaunchTemplate>, OperationError> {
        let request = (self.ec2.describe_launch_template_versions())
            .set_launch_template_id(named.id.clone())
            .set_launch_template_name(named.name.clone())
            .include_managed_resources(true)
            .versions(&named.version);
        let reply = self.find(DESCRIBE_TEMPLATES, request.send()).await?;
        let version = reply.and_then(|reply| reply.launch_template_versions?.pop());
        Ok(version.and_then(convert::launch_template))
    }

    /// One page of every template's latest version.
    pub(crate) async fn template_page(
        &self,
        token: &Option<String>,
    ) -> Result<TemplatePage, OperationError> {
        let request = (self.ec2.describe_launch_template_versions())
            .versions("$Latest")
            .max_results(TEMPLATES_PER_PAGE)
            .set_next_token(token.clone());
        let reply = self.call(DESCRIBE_TEMPLATES, request.send()).await?;
        let versions = reply.launch_template_versions.into_iter().flatten();
        Ok(TemplatePage {
            versions: versions.filter_map(convert::listed_template).collect(),
            next_token: reply.next_token.filter(|token| !token.is_empty()),
        })
    }

    /// IPv4 addresses per interface, by instance type.
    pub(crate) async fn addresses(
        &self,
        types: &[String],
    ) -> Result<BTreeMap<String, u32>, OperationError> {
        let mut addresses = BTreeMap::new();
        for types in types.chunks(TYPES_PER_CALL) {
            let types = Some(types.iter().map(|name| name.as_str().into()).collect());
            let request = self.ec2.describe_instance_types().set_instance_types(types);
            let pages = request.into_paginator().send();
            let described = self.pages("ec2:DescribeInstanceTypes", pages, |page| {
                page.instance_types.unwrap_or_default()
            });
            addresses.extend(described.await?.iter().filter_map(convert::addresses));
        }
        Ok(addresses)
    }

    /// With no ids, of every request.
    pub(crate) async fn fleet_tags(
        &self,
        ids: Option<Vec<String>>,
    ) -> Result<BTreeMap<String, Tags>, OperationError> {
        let request = self.ec2.describe_spot_fleet_requests();
        let pages = request.set_spot_fleet_request_ids(ids).into_paginator();
        let fleets = self.pages("ec2:DescribeSpotFleetRequests", pages.send(), |page| {
            let fleets = page.spot_fleet_request_configs.into_iter().flatten();
            fleets.filter_map(|fleet| Some((fleet.spot_fleet_request_id?, tags(fleet.tags))))
        });
        Ok(fleets.await?.into_iter().collect())
    }

    pub(crate) async fn write_ec2(&self, batch: &Batch) -> Result<(), OperationError> {
        let write = batch.write();
        let built = |tag: &Tag| sdk::Tag::builder().key(&*tag.key).value(&*tag.value);
        let tags = Some(write.tags.iter().map(|tag| built(tag).build()).collect());
        let resources = batch.entries.iter().map(|member| &member.resource);
        let ids = Some(resources.map(|resource| resource.id.clone()).collect());
        let mut config = aws_sdk_ec2::Config::builder();
        if batch.is_large() {
            config = config.retry_classifier(NoRetryOnTimeout);
        }
        self.paced(&self.ec2_writes).await?;
        match write.operation {
            TagOperation::Set => {
                let request = self.ec2.create_tags().set_resources(ids).set_tags(tags);
                let request = request.customize().config_override(config);
                self.call("ec2:CreateTags", request.send()).await.map(drop)
            }
            TagOperation::Delete => {
                let request = self.ec2.delete_tags().set_resources(ids).set_tags(tags);
                let request = request.customize().config_override(config);
                self.call("ec2:DeleteTags", request.send()).await.map(drop)
            }
        }
    }
}
