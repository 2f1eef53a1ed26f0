//! The run loop, a state machine without I/O: `next` returns steps, and `record` accepts their replies in any order.
//! The run is complete when `next` returns no step and no reply is outstanding.
//!
//! Groups are processed in chunks, two at a time, to bound memory. The stages of a chunk are:
//!
//! ```text
//! load group metadata -> load members -> plan -> write to EC2 -> replan the ASGs -> write the ASGs
//! ```
//!
//! An ASG with no instances cannot test a value before propagating it. It is deferred to a last pass, after the writes
//! to other groups' instances have determined which values EC2 rejects.

use std::mem::{discriminant, take};
use std::time::Duration;

use super::disposition::RunRecord;
use super::job::{Job, RunState};
use super::read::cache::{Cache, Query, QueryResult};
use super::read::discovery_queries::Discovery;
use super::read::group_metadata::MetadataLoader;
use super::read::group_state::GroupState;
use super::read::schedule::{Schedule, ShuffleSeed};
use super::write::batch::IDS_PER_CALL;
use super::write::group::GroupWriter;
use super::write::group_result::GroupResult;
use super::write::writer::{WriteReply, WriteStep, Writer};
use crate::model::{Asg, ErrorClass, Group, Inventory, OperationError, TagPolicy};
use crate::plan::Plan;
use crate::plan::context::Purpose;
use crate::plan::write_results::WriteResults;

/// One chunk reads while another waits for its rate-limited writes.
const CHUNK_CONCURRENCY: usize = 2;

/// A request whose response is the `Reply` variant of the same name. The `usize` is the chunk index.
#[derive(Debug)]
pub enum Step {
    Query(Query),
    TagPolicy,
    /// Load these groups' instances, volumes, interfaces and snapshots.
    Members(usize, Vec<GroupState>),
    Write(usize, WriteStep),
}

#[derive(Debug)]
pub enum Reply {
    Query(Query, Result<QueryResult, OperationError>),
    TagPolicy(Result<TagPolicy, OperationError>),
    Members(usize, Vec<GroupState>),
    Write(usize, WriteReply),
}

/// The number of finished groups, and of all groups in the run.
#[derive(Clone, Copy, Debug)]
pub struct ProgressCount {
    pub done: usize,
    pub total: usize,
}

/// Receives a run's progress events, to log or display them.
pub trait Listener {
    fn on_planned(&mut self, _inventory: &Inventory, _plan: &Plan) {}
    /// Called when AWS rejects or denies a write. The group's other writes continue.
    fn on_rejected(&mut self, _group: &Group, _error: &OperationError) {}
    /// Called once for each group.
    fn on_finished(&mut self, result: GroupResult, count: ProgressCount);
}

#[derive(Default)]
enum ChunkState {
    #[default]
    Idle,
    LoadingMetadata(MetadataLoader),
    LoadingMembers,
    /// The chunk stays in this state while the tag policy request is outstanding.
    Planning(Vec<GroupState>),
    /// Holds the reply to the previous step, if any.
    Writing(Writer, Option<WriteReply>),
    AwaitingReply(Writer),
}

pub struct Run<'a> {
    state: RunState<'a>,
    schedule: Schedule,
    cache: Cache,
    chunks: [ChunkState; CHUNK_CONCURRENCY],
    last_pass: Vec<GroupWriter>,
    steps: Vec<Step>,
    is_tag_policy_requested: bool,
    seed: ShuffleSeed,
    count: ProgressCount,
    record: RunRecord,
}

impl<'a> Run<'a> {
    pub fn new(job: Job<'a>, mut discovery: Discovery, seed: ShuffleSeed) -> Self {
        let selectors = job.collect_selectors();
        let groups = take(&mut discovery.groups).into_iter();
        let groups = Vec::from_iter(groups.filter_map(|group| job.make_group_state(group)));
        let total = groups.len();
        let schedule = Schedule::new(groups, &job.spec.reads, &selectors, seed);

        let mut cache = Cache::default();
        let mut results = WriteResults::default();
        for group_state in &schedule.to_read {
            let inventory = &group_state.inventory;
            cache
                .listing
                .unlisted
                .extend(inventory.list_template_refs());
            if job.spec.reads.compute_reads(inventory).templates {
                cache.listing.needed.extend(inventory.list_template_refs());
            }
            if group_state.may_have_instances() {
                results.pending_groups.insert(inventory.group.clone());
            }
        }
        Self {
            state: RunState {
                job,
                tag_policy: None,
                results,
                ids_per_call: IDS_PER_CALL,
                halt: None,
            },
            schedule,
            cache,
            chunks: Default::default(),
            last_pass: Vec::new(),
            steps: Vec::new(),
            is_tag_policy_requested: false,
            seed,
            count: ProgressCount { done: 0, total },
            record: RunRecord::new(selectors, discovery),
        }
    }

    /// Returns the steps that are ready. `now` is the time since the policy was read. If `stop_reason` is set, no
    /// further group is started.
    pub fn next(
        &mut self,
        now: Duration,
        stop_reason: Option<&OperationError>,
        listener: &mut dyn Listener,
    ) -> Vec<Step> {
        let mut has_advanced = true;
        while take(&mut has_advanced) {
            for index in 0..CHUNK_CONCURRENCY {
                let chunk = take(&mut self.chunks[index]);
                let previous = discriminant(&chunk);
                self.chunks[index] = self.advance(index, chunk, now, stop_reason, listener);
                has_advanced |= discriminant(&self.chunks[index]) != previous;
            }
        }
        let queries = self.cache.unsent.drain(..).map(Step::Query);
        self.steps.drain(..).chain(queries).collect()
    }

    pub fn record(&mut self, reply: Reply) {
        match reply {
            Reply::Query(query, result) => self.cache.record(query, result),
            Reply::TagPolicy(tag_policy) => self.state.tag_policy = Some(tag_policy),
            Reply::Members(index, groups) => self.chunks[index] = ChunkState::Planning(groups),
            Reply::Write(index, reply) => {
                if let ChunkState::AwaitingReply(writer) = take(&mut self.chunks[index]) {
                    self.chunks[index] = ChunkState::Writing(writer, Some(reply));
                }
            }
        }
    }

    pub fn into_record(mut self) -> RunRecord {
        let halt = self.state.halt;
        self.record.policy_changed = halt.is_some_and(|halt| halt.class == ErrorClass::Stale);
        self.record.tag_policy = self.state.tag_policy;
        self.record
    }

    fn advance(
        &mut self,
        index: usize,
        chunk: ChunkState,
        now: Duration,
        stop_reason: Option<&OperationError>,
        listener: &mut dyn Listener,
    ) -> ChunkState {
        match chunk {
            ChunkState::Idle => self.start_chunk(now),
            ChunkState::LoadingMetadata(mut loader) => {
                let stop = self.state.halt.as_ref().or(stop_reason);
                if !loader.advance(&self.state.job.spec.reads, &mut self.cache, stop, now) {
                    return ChunkState::LoadingMetadata(loader);
                }
                let groups = loader.finish(&mut self.schedule);
                self.request_tag_policy_if(&groups, Self::will_need_tag_policy);
                self.steps.push(Step::Members(index, groups));
                ChunkState::LoadingMembers
            }
            ChunkState::Planning(groups) => {
                self.request_tag_policy_if(&groups, Self::writes_asg);
                if self.is_tag_policy_requested && self.state.tag_policy.is_none() {
                    return ChunkState::Planning(groups);
                }
                let plan_group = |group| self.plan_group(group, listener);
                let writers = groups.into_iter().filter_map(plan_group).collect();
                ChunkState::Writing(Writer::new(writers, self.seed), None)
            }
            ChunkState::Writing(mut writer, reply) => {
                if let Some(step) = self.advance_writer(&mut writer, reply, now, listener) {
                    self.steps.push(Step::Write(index, step));
                    return ChunkState::AwaitingReply(writer);
                }
                self.last_pass.extend(writer.groups.into_values());
                ChunkState::Idle
            }
            ChunkState::LoadingMembers | ChunkState::AwaitingReply(_) => chunk,
        }
    }

    fn start_chunk(&mut self, now: Duration) -> ChunkState {
        let max = self.state.job.groups_per_chunk;
        if !self.last_pass.is_empty() && !self.state.results.has_pending_groups() {
            let groups = self.last_pass.drain(..max.min(self.last_pass.len()));
            return ChunkState::Writing(Writer::new(groups.collect(), self.seed), None);
        }
        match self.schedule.next_chunk(max) {
            Some(groups) => ChunkState::LoadingMetadata(MetadataLoader::new(groups, now)),
            None => ChunkState::Idle,
        }
    }

    fn request_tag_policy_if(
        &mut self,
        groups: &[GroupState],
        predicate: fn(&Self, &GroupState) -> bool,
    ) {
        if !self.is_tag_policy_requested && groups.iter().any(|group| predicate(self, group)) {
            self.is_tag_policy_requested = true;
            self.steps.push(Step::TagPolicy);
        }
    }

    /// Returns true if `group` is certain to need the tag policy, which is then read concurrently with its members.
    fn will_need_tag_policy(&self, group: &GroupState) -> bool {
        let job = &self.state.job;
        let is_read = group.failure.is_none() && job.spec.reads.needs_reads(&group.inventory);
        let has_marker = group.inventory.asg.as_ref().is_some_and(Asg::has_marker);
        if job.needs_tag_policy() {
            // Tags written under an earlier policy can also fail launches.
            is_read || has_marker
        } else {
            is_read && !has_marker && self.writes_asg(group)
        }
    }

    fn writes_asg(&self, group: &GroupState) -> bool {
        let writes_asg = |plan: Plan| plan.writes_asg();
        group.inventory.asg.is_some() && self.state.plan_group(group).is_ok_and(writes_asg)
    }

    /// Returns `None` unless `group` is to be written now.
    fn plan_group(
        &mut self,
        mut group_state: GroupState,
        listener: &mut dyn Listener,
    ) -> Option<GroupWriter> {
        let job = &self.state.job;
        let is_partial = group_state.instance_filter.is_some() && job.only_instance.is_none();
        let mut result = match self.state.plan_group(&group_state) {
            // Only the launched instances were read, but an ASG's plan depends on all of its instances.
            Ok(plan) if is_partial && plan.writes_asg() => {
                group_state.expand_to_full_group();
                self.schedule.requeue(group_state);
                return None;
            }
            Ok(plan) => {
                listener.on_planned(&group_state.inventory, &plan);
                self.record.used_rules.extend(&plan.used_rules);
                GroupResult::new(&plan, &group_state)
            }
            Err(error) => GroupResult::from_error(&group_state.inventory.group, &error),
        };
        if job.dry_run {
            self.end_group(&group_state, result, listener);
            return None;
        }
        let source = job.spec.intent_source;
        // For `undo`, a change that AWS would reject is only a finding.
        if source.is_some_and(|source| source.purpose() == Purpose::Enforce) {
            result.fail_on_rejections();
        }
        Some(GroupWriter::new(group_state, result))
    }

    fn advance_writer(
        &mut self,
        writer: &mut Writer,
        reply: Option<WriteReply>,
        now: Duration,
        listener: &mut dyn Listener,
    ) -> Option<WriteStep> {
        let step = OperationError::catch_panic(|| {
            if let Some(reply) = reply {
                writer.record(reply, now, &mut self.state);
            }
            writer.next(now, &mut self.state)
        });
        if let Err(panic) = &step {
            for mut group in take(&mut writer.groups).into_values() {
                group.result.abort_writes(panic);
                writer.finished.push(group);
            }
        }
        for group in writer.groups.values_mut().chain(&mut writer.finished) {
            for error in group.new_rejections.drain(..) {
                listener.on_rejected(&group.group, &error);
            }
        }
        for finished in writer.finished.drain(..) {
            self.end_group(&finished.group_state, finished.result, listener);
        }
        step.ok().flatten()
    }

    fn end_group(&mut self, group: &GroupState, result: GroupResult, listener: &mut dyn Listener) {
        self.count.done += 1;
        self.state
            .results
            .finish_group(&result.group, &result.errors);
        self.record.add_group(group, &result);
        listener.on_finished(result, self.count);
    }
}
