//! Finds the groups that some selectors name.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use nodetag_core::execute::read::discovery_queries::{self, Discovery, PoolKind};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{
    DescribedInstance, GroupKind, Inventory, OperationError, OtherNode, PoolMember, Tags, discovery,
};

use super::narrow::narrow;
use crate::Aws;

const FLEET_IDS_PER_CALL: usize = 100;

impl Aws {
    /// Each group comes once, with its ASG and its members.
    pub async fn discover(
        &self,
        selectors: &BTreeSet<Selector>,
        kinds: &BTreeSet<GroupKind>,
    ) -> Discovery {
        let mut found = Discovery::default();
        let queries = discovery_queries::build_asg_queries(selectors, kinds);
        let replies = join_all(queries.iter().map(|(query, _)| self.asgs(query))).await;
        for ((_, served), reply) in queries.into_iter().zip(replies) {
            match reply {
                Ok(reply) => found.add_asgs(&served, reply.groups, &reply.seen),
                Err(failure) => found.record_failure(served, &failure),
            }
        }
        let pool_kinds: Vec<_> = kinds
            .iter()
            .copied()
            .filter_map(PoolKind::from_kind)
            .collect();
        if !pool_kinds.is_empty() {
            let started = self.started(selectors, &mut found).await;
            for pool_kind in pool_kinds {
                self.discover_pools(pool_kind, selectors, started.clone(), &mut found)
                    .await;
            }
        }
        // Without all the groups, their nodes would seem to be in none.
        if kinds.contains(&GroupKind::Other) && found.failed.is_empty() {
            for selector in selectors {
                match self.other_nodes(selector, &found).await {
                    Ok(groups) => found.groups.extend(groups),
                    Err(failure) => found.record_failure([selector], &failure),
                }
            }
        }
        if kinds.contains(&GroupKind::Storage) {
            let mut served = Vec::from_iter(selectors);
            served.retain(|selector| selector.may_name_storage());
            if let Err(failure) = self.discover_storage(&served, &mut found).await {
                found.record_failure(served, &failure);
            }
        }
        found.retain_selected(selectors, kinds);
        found
    }

    async fn other_nodes(
        &self,
        selector: &Selector,
        found: &Discovery,
    ) -> Result<Vec<Inventory>, OperationError> {
        let known = found.collect_asgs_and_members();
        let keep = |shown: DescribedInstance| OtherNode::from_instance(&shown.resource, &known);
        let queries = discovery_queries::build_node_queries(selector);
        let listings = queries
            .iter()
            .map(|filters| self.instances(filters, None, keep));
        let other_nodes = try_join_all(listings).await?.into_iter().flatten();
        Ok(discovery::group_other_nodes(other_nodes))
    }

    /// Those of the selected instances that are in a pool.
    async fn started(
        &self,
        selectors: &BTreeSet<Selector>,
        found: &mut Discovery,
    ) -> Vec<PoolMember> {
        let ids: Vec<_> = selectors
            .iter()
            .filter_map(Selector::try_as_instance_ref)
            .collect();
        let read = narrow(&ids, async |ids| {
            self.instances_by("instance-id", ids).await
        })
        .await;
        for (at, id) in ids.into_iter().enumerate() {
            let selector = Selector::Instance(id.to_owned());
            match read.of(at) {
                Ok(shown) => found
                    .not_found
                    .extend((!shown.contains_key(id)).then_some(selector)),
                Err(failure) => found.record_failure([&selector], failure),
            }
        }
        read.shown.into_values().filter_map(pool_member).collect()
    }

    async fn discover_pools(
        &self,
        pool_kind: PoolKind,
        selectors: &BTreeSet<Selector>,
        mut started: Vec<PoolMember>,
        found: &mut Discovery,
    ) {
        started.retain(|member| member.kind == pool_kind.kind);
        let ids = started.iter().map(|member| member.id.clone());
        let mut of_started: Vec<_> = ids.map(Selector::Instance).collect();
        let mut named = Vec::from_iter(selectors);
        named.retain(|selector| pool_kind.is_selected_by(selector));
        match self.pools(pool_kind, &named, started).await {
            Ok(pools) => {
                of_started.retain(|selector| !pools.iter().any(|pool| selector.covers(pool)));
                found.not_found.extend(of_started);
                found.groups.extend(pools);
            }
            Err(failure) => found.record_failure(named.into_iter().chain(&of_started), &failure),
        }
    }

    async fn pools(
        &self,
        pool_kind: PoolKind,
        named: &[&Selector],
        mut members: Vec<PoolMember>,
    ) -> Result<Vec<Inventory>, OperationError> {
        let queries = pool_kind.build_queries(named, &members);
        let keep = |shown| pool_member(shown).filter(|member| member.kind == pool_kind.kind);
        let listings = queries
            .iter()
            .map(|query| self.instances(&query.filters, query.limit, keep));
        members.extend(try_join_all(listings).await?.into_iter().flatten());
        self.group_pools(members).await
    }

    /// For members of one kind.
    pub(crate) async fn group_pools(
        &self,
        mut members: Vec<PoolMember>,
    ) -> Result<Vec<Inventory>, OperationError> {
        let mut fleet_tags = BTreeMap::new();
        if members
            .iter()
            .any(|member| member.kind == GroupKind::SpotFleet)
        {
            fleet_tags = self.tags_of_fleets(&members).await?;
            members.retain(|member| fleet_tags.contains_key(&member.pool));
        }
        Ok(discovery::group_pool_members(&members, &fleet_tags))
    }

    async fn tags_of_fleets(
        &self,
        members: &[PoolMember],
    ) -> Result<BTreeMap<String, Tags>, OperationError> {
        let ids: BTreeSet<_> = members.iter().map(|member| member.pool.clone()).collect();
        let named = (ids.len() <= FLEET_IDS_PER_CALL).then(|| ids.into_iter().collect());
        match self.fleet_tags(named).await {
            // One deleted request fails the call for all.
            Err(failure) if failure.is_not_found() => self.fleet_tags(None).await,
            reply => reply,
        }
    }
}

fn pool_member(shown: DescribedInstance) -> Option<PoolMember> {
    PoolMember::from_instance(&shown.resource).filter(|_| shown.is_alive)
}
