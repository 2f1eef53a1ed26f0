//! Loads the metadata that is needed before a chunk's instances, in stages: each stage's results determine the next.

use std::collections::VecDeque;
use std::time::Duration;

use super::cache::{Cache, Query, QueryResult};
use super::group_state::GroupState;
use super::schedule::Schedule;
use super::spec::{GroupReads, ReadSpec};
use crate::model::{Exclusion, GroupKind, OperationError, ResourceType};

const GROUP_CONCURRENCY: usize = 8;
/// After this duration a chunk starts no further group, so that some groups are written even if the API is slow.
const MAX_FILL_DURATION: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Discovered,
    Nodegroup,
    /// The cluster's tags, if they decide which rules match.
    Matching,
    /// The data that the matching rules read.
    Sources,
    InstanceTypes,
    Done,
}

/// One group, and the queries that its current stage waits for.
struct PendingGroup {
    state: GroupState,
    stage: Stage,
    queries: Vec<Query>,
}

impl PendingGroup {
    fn new(mut state: GroupState, spec: &ReadSpec, stop_reason: Option<&OperationError>) -> Self {
        let mut stage = Stage::Done;
        if spec.needs_reads(&state.inventory) {
            stage = Stage::Discovered;
            if let Some(error) = stop_reason {
                state.record_failure(error);
            }
        }
        Self {
            state,
            stage,
            queries: Vec::new(),
        }
    }

    fn is_done(&self) -> bool {
        self.stage == Stage::Done || self.state.failure.is_some()
    }

    /// Advances through the stages until `cache` lacks a result.
    fn advance(&mut self, spec: &ReadSpec, cache: &mut Cache) {
        while !self.is_done()
            && let Some(results) = cache.poll(&self.queries)
        {
            let apply_result = |result| self.apply_result(result);
            match results {
                Ok(results) => results.into_iter().for_each(apply_result),
                Err(error) => return self.state.record_failure(&error),
            }
            self.queries.clear();
            self.stage = self.start_next_stage(spec, cache);
        }
    }

    fn start_next_stage(&mut self, spec: &ReadSpec, cache: &mut Cache) -> Stage {
        let state = &mut self.state;
        let queries = &mut self.queries;
        let inventory = &state.inventory;
        let is_managed = inventory.group.kind() == GroupKind::Managed;
        let cluster = inventory.group.cluster().map(str::to_owned);
        let cluster = cluster.map(Query::Cluster);
        let templates = inventory
            .list_template_refs()
            .into_iter()
            .map(Query::Template);
        match self.stage {
            Stage::Discovered if is_managed && !state.was_expanded => {
                queries.push(Query::Nodegroup(inventory.group.clone()));
                // Prefetch the templates that are needed regardless of the EKS response.
                if spec.compute_reads(inventory).templates {
                    templates.for_each(|query| cache.request(&query));
                }
                Stage::Nodegroup
            }
            Stage::Discovered | Stage::Nodegroup => {
                let policy = spec.policy;
                let is_needed =
                    policy.is_some_and(|policy| policy.needs_cluster_to_match(inventory));
                queries.extend(cluster.filter(|_| is_needed));
                Stage::Matching
            }
            Stage::Matching => {
                let reads = spec.compute_reads(inventory);
                let warm_pool = state.get_warm_pool_to_list();
                let warm_pool = warm_pool.filter(|_| reads.has_type(ResourceType::Instance));
                queries.extend(cluster.filter(|_| reads.cluster_tags));
                queries.extend(templates.filter(|_| reads.templates));
                queries.extend(warm_pool.map(|asg| Query::WarmPool(asg.to_owned())));
                state.reads = reads;
                Stage::Sources
            }
            Stage::Sources if is_managed && inventory.is_cluster_deleted => {
                state.inventory.exclusion = Some(Exclusion::NotInEks);
                state.reads = GroupReads::default();
                Stage::Done
            }
            Stage::Sources if state.reads.instance_types => {
                let types = inventory
                    .list_instance_types()
                    .into_iter()
                    .map(str::to_owned);
                queries.push(Query::InstanceTypes(types.collect()));
                Stage::InstanceTypes
            }
            Stage::Sources | Stage::InstanceTypes | Stage::Done => Stage::Done,
        }
    }

    fn apply_result(&mut self, result: QueryResult) {
        let inventory = &mut self.state.inventory;
        match result {
            QueryResult::Nodegroup(None) => inventory.exclusion = Some(Exclusion::NotInEks),
            QueryResult::Nodegroup(Some((tags, eks))) => {
                if eks.deleting {
                    inventory.exclusion = Some(Exclusion::Deleting);
                }
                inventory.tags = tags;
                inventory.eks = eks;
            }
            QueryResult::Cluster(None) => inventory.is_cluster_deleted = true,
            QueryResult::Cluster(Some(tags)) => inventory.cluster_tags = tags,
            QueryResult::Template(template) => inventory.templates.extend(template),
            QueryResult::WarmPool(ids) => inventory.members.extend(ids),
            QueryResult::InstanceTypes(addresses) => inventory.addresses = addresses,
            QueryResult::TemplatePage(_) => {}
        }
    }
}

/// Loads the metadata of one chunk's groups, `GROUP_CONCURRENCY` at a time.
pub(crate) struct MetadataLoader {
    started_at: Duration,
    started: Vec<PendingGroup>,
    queued: VecDeque<GroupState>,
}

impl MetadataLoader {
    pub fn new(chunk: Vec<GroupState>, now: Duration) -> Self {
        Self {
            started_at: now,
            started: Vec::new(),
            queued: chunk.into(),
        }
    }

    /// Returns true when loading is complete. If `stop_reason` is set, a group that has not started fails with it.
    pub fn advance(
        &mut self,
        spec: &ReadSpec,
        cache: &mut Cache,
        stop_reason: Option<&OperationError>,
        now: Duration,
    ) -> bool {
        let is_filling = now < self.started_at + MAX_FILL_DURATION;
        let mut pending_count = 0;
        for index in 0.. {
            let can_start = is_filling && pending_count < GROUP_CONCURRENCY;
            if index == self.started.len()
                && can_start
                && let Some(next) = self.queued.pop_front()
            {
                let group = PendingGroup::new(next, spec, stop_reason);
                self.started.push(group);
            }
            let Some(group) = self.started.get_mut(index) else {
                break;
            };
            if let Err(panic) = OperationError::catch_panic(|| group.advance(spec, cache)) {
                group.state.record_failure(&panic);
            }
            pending_count += usize::from(!group.is_done());
        }
        pending_count == 0
    }

    /// Returns the started groups, and requeues the others in `schedule`.
    pub fn finish(self, schedule: &mut Schedule) -> Vec<GroupState> {
        for group in self.queued.into_iter().rev() {
            schedule.requeue(group);
        }
        let started = self.started.into_iter();
        started.map(|group| group.state).collect()
    }
}
