//! Writes one chunk: selects its next calls, and applies their responses to the remaining writes.
//!
//! Calls are sent in rounds, with at most one call for each group in a round. A large group therefore does not block a
//! small one, and the response to a group's call is known before its next call.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::rc::Rc;
use std::time::Duration;

use super::batch::{Batch, BatchEntry};
use super::bisect::{Bisector, RecoveryAction};
use super::group::{GroupAction, GroupWriter};
use super::resource::{ResourceEdits, WriteState};
use super::revalidate::{Freshness, RevalidationResult, make_stale_error};
use crate::execute::job::RunState;
use crate::execute::read::schedule::ShuffleSeed;
use crate::model::{ErrorClass, ErrorReason, Group, OperationError};
use crate::plan::write_results::WriteResults;

const CALLS_PER_ROUND: usize = 8;

#[derive(Debug)]
pub enum WriteStep {
    /// Reread the policy and these ASGs.
    Revalidate(Vec<String>),
    /// Find which of these batches' resources still exist.
    LookUp(Vec<Batch>),
    /// Make these calls, in any order.
    Send(Vec<Batch>),
}

#[derive(Debug)]
pub enum WriteReply {
    Revalidated(Result<RevalidationResult, OperationError>),
    /// Holds the ids of the resources that exist.
    LookedUp(Vec<Batch>, Result<BTreeSet<String>, OperationError>),
    Sent(Vec<(Batch, Result<(), OperationError>)>),
}

pub(crate) struct Writer {
    pub groups: BTreeMap<Rc<Group>, GroupWriter>,
    pub finished: Vec<GroupWriter>,
    queue: VecDeque<Batch>,
    /// Failed batches whose resources may have been deleted.
    pending_lookups: Vec<Batch>,
    freshness: Freshness,
    seed: ShuffleSeed,
}

impl Writer {
    pub fn new(groups: Vec<GroupWriter>, seed: ShuffleSeed) -> Self {
        let to_pair = |writer: GroupWriter| (writer.group.clone(), writer);
        Self {
            groups: groups.into_iter().map(to_pair).collect(),
            finished: Vec::new(),
            queue: VecDeque::new(),
            pending_lookups: Vec::new(),
            freshness: Freshness::default(),
            seed,
        }
    }

    /// Returns `None` once every group is finished or is waiting for other chunks.
    pub fn next(&mut self, now: Duration, state: &mut RunState) -> Option<WriteStep> {
        if let Some(error) = state.halt.clone() {
            self.abort_writes(&error, state);
        }
        loop {
            self.advance_idle_groups(state);
            if self.queue.is_empty() {
                return None;
            }
            let round = self.take_round(state);
            if !self.pending_lookups.is_empty() {
                self.push_front_all(round);
                return Some(WriteStep::LookUp(take(&mut self.pending_lookups)));
            }
            if round.is_empty() {
                continue;
            }
            let overwrites = || {
                self.groups
                    .values()
                    .any(|group| group.result.has_overwrites())
            };
            if self.freshness.is_expired(now, overwrites) {
                self.push_front_all(round);
                let asgs = self.groups.keys().filter_map(|group| group.asg());
                return Some(WriteStep::Revalidate(asgs.map(str::to_owned).collect()));
            }
            self.freshness.mark_used();
            return Some(WriteStep::Send(round));
        }
    }

    pub fn record(&mut self, reply: WriteReply, now: Duration, state: &mut RunState) {
        match reply {
            WriteReply::Revalidated(Ok(result)) => {
                self.freshness.mark_revalidated(now);
                self.record_revalidation(&result, state);
            }
            WriteReply::Revalidated(Err(error)) => self.abort_writes(&error, state),
            WriteReply::LookedUp(batches, existing) => self.record_lookup(batches, existing.ok()),
            WriteReply::Sent(results) => {
                for (batch, result) in results {
                    match result {
                        Ok(()) => self.record_success(&batch, &mut state.results),
                        Err(error) => self.record_error(batch, error, state),
                    }
                }
            }
        }
    }

    fn get_group(&mut self, entry: &BatchEntry) -> &mut GroupWriter {
        let group = self.groups.get_mut(&entry.group);
        group.expect("a group does not finish while it has a call to come")
    }

    fn get_edits(&mut self, entry: &BatchEntry) -> &mut ResourceEdits {
        self.get_group(entry).result.get_edits_mut(&entry.resource)
    }

    fn push_front_all(&mut self, batches: Vec<Batch>) {
        for batch in batches.into_iter().rev() {
            self.queue.push_front(batch);
        }
    }

    fn requeue_batch(&mut self, batch: &Batch) {
        let make_entry = |entry: &BatchEntry| self.groups[&entry.group].make_entry(&entry.resource);
        let batches = Batch::from_entries(batch.entries.iter().filter_map(make_entry));
        self.push_front_all(batches);
    }

    /// Queues the next writes of each group that has no queued batch. ASGs and small groups come first.
    fn advance_idle_groups(&mut self, state: &mut RunState) {
        let mut idle: BTreeSet<_> = self.groups.keys().cloned().collect();
        for group in self.queue.iter().flat_map(Batch::iter_groups) {
            idle.remove(group);
        }
        // Empty groups come last, because they wait for the others.
        let mut idle = Vec::from_iter(idle);
        idle.sort_by_key(|group| self.groups[group].group_state.has_no_instances());
        let mut entries = Vec::new();
        for group in &idle {
            match self.groups.get_mut(group).map(|writer| writer.next(state)) {
                Some(GroupAction::Write(writes)) => entries.extend(writes),
                Some(GroupAction::Finish) => self.finished.extend(self.groups.remove(group)),
                Some(GroupAction::Wait) | None => {}
            }
        }
        let mut batches = Batch::from_entries(entries);
        batches.sort_by_cached_key(|batch| {
            let count_edits = |group| self.groups[group].result.edits.len();
            let min_size = batch.iter_groups().map(count_edits).min();
            let hash = self.seed.hash_value(&batch.entries[0].resource.id);
            (batch.is_for_ec2(), min_size, hash)
        });
        self.push_front_all(batches);
    }

    /// Dequeues the next round of calls. Also rebuilds outdated batches, bisects failed ones, and splits oversized
    /// ones.
    fn take_round(&mut self, state: &mut RunState) -> Vec<Batch> {
        let mut round = Vec::new();
        let mut deferred = Vec::new();
        let mut busy_groups = BTreeSet::new();
        while round.len() < CALLS_PER_ROUND
            && let Some(batch) = self.queue.pop_front()
        {
            if batch.iter_groups().any(|group| busy_groups.contains(group)) {
                deferred.push(batch);
            } else if self.is_outdated(&batch, state) {
                self.requeue_batch(&batch);
            } else if let Some(error) = batch.failure.clone() {
                self.bisect_batch(batch, &error, state);
            } else if batch.is_for_ec2() && batch.entries.len() > state.ids_per_call {
                self.push_front_all(batch.split_into_chunks(state.ids_per_call));
            } else {
                busy_groups.extend(batch.iter_groups().cloned());
                round.push(batch);
            }
        }
        self.push_front_all(deferred);
        round
    }

    fn is_outdated(&mut self, batch: &Batch, state: &mut RunState) -> bool {
        let mut is_outdated = false;
        for entry in &batch.entries {
            is_outdated |= self.get_group(entry).is_outdated(entry, state);
        }
        is_outdated
    }

    fn record_error(&mut self, mut batch: Batch, error: OperationError, state: &mut RunState) {
        if error.class == ErrorClass::DeadlineExceeded {
            state.halt = Some(error.clone());
        }
        batch.failure = Some(error);
        self.queue.push_front(batch);
    }

    fn record_success(&mut self, batch: &Batch, results: &mut WriteResults) {
        for entry in &batch.entries {
            self.get_group(entry).record_success(entry, results);
        }
        self.requeue_batch(batch);
    }

    fn bisect_batch(&mut self, batch: Batch, error: &OperationError, state: &mut RunState) {
        let results = &mut state.results;
        let entries = &batch.entries;
        let mut states = entries.iter().map(|entry| self.get_edits(entry).state);
        let bisector = Bisector {
            results,
            is_looked_up: states.all(|state| state == WriteState::LookedUp),
            seed: self.seed,
        };
        match bisector.choose_recovery(&batch, error) {
            RecoveryAction::LookUp => return self.pending_lookups.push(batch),
            RecoveryAction::Split(batches) => return self.push_front_all(batches),
            RecoveryAction::HalveIds => {
                state.ids_per_call = state.ids_per_call.min(entries.len().div_ceil(2))
            }
            RecoveryAction::HalveKeys => {
                let half = batch.write().iter_main_tags().count().div_ceil(2);
                for entry in entries {
                    self.get_edits(entry).keys_per_write = half;
                }
            }
            RecoveryAction::FailTags(tags) => {
                // Each tag has failed on every entry, which counts as one attempt.
                let first = &entries[0];
                let resource_type = first.resource.resource_type;
                let operation = first.write.operation;
                for tag in &tags {
                    results.record_rejection(&first.group, (resource_type, operation), tag, error);
                    for entry in entries {
                        let group = self.get_group(entry);
                        group.record_rejection(entry, tag, error, results);
                    }
                    self.get_group(first).mark_denied_keys(first, results);
                }
            }
            RecoveryAction::MarkDeleted => {
                for entry in entries {
                    self.get_edits(entry).mark_deleted();
                }
            }
            RecoveryAction::Abort => self.abort_batch(&batch, error, results),
        }
        self.requeue_batch(&batch);
    }

    /// Stops writing to the resources of `batch`. If even a small EC2 write timed out, its size was not the cause, so
    /// the queued batches with the same write are also aborted.
    fn abort_batch(&mut self, batch: &Batch, error: &OperationError, results: &mut WriteResults) {
        let is_ec2_timeout = batch.is_for_ec2() && error.reason == ErrorReason::TimedOut;
        let is_aborted =
            |other: &Batch| is_ec2_timeout && other.is_for_ec2() && other.write() == batch.write();
        let (aborted, remaining): (VecDeque<_>, _) = self.queue.drain(..).partition(is_aborted);
        self.queue = remaining;
        let batches = aborted.iter().chain([batch]);
        for entry in batches.flat_map(|batch| &batch.entries) {
            let group = self.get_group(entry);
            group.abort_resource(&entry.resource, error, results);
        }
    }

    /// If `existing` is `None`, the lookup failed and every resource counts as existing.
    fn record_lookup(&mut self, batches: Vec<Batch>, existing: Option<BTreeSet<String>>) {
        for entry in batches.iter().flat_map(|batch| &batch.entries) {
            let edits = self.get_edits(entry);
            match &existing {
                Some(ids) if !ids.contains(&entry.resource.id) => edits.mark_deleted(),
                _ => edits.state = WriteState::LookedUp,
            }
        }
        self.push_front_all(batches);
        self.drop_closed_resources();
    }

    fn record_revalidation(&mut self, result: &RevalidationResult, state: &mut RunState) {
        if result.policy_changed {
            state.halt = Some(make_stale_error("the policy"));
            return;
        }
        for group in self.groups.values_mut() {
            group.revalidate_asg(&result.asgs);
        }
        self.drop_closed_resources();
    }

    fn drop_closed_resources(&mut self) {
        for batch in take(&mut self.queue) {
            let open = batch.filter(|entry| self.get_edits(entry).is_open());
            self.queue.extend(open);
        }
    }

    /// Stops all writes. A tag that is known to be rejected still counts as failed on each resource.
    fn abort_writes(&mut self, error: &OperationError, state: &mut RunState) {
        while let Some(batch) = self.queue.pop_front() {
            if batch.is_for_ec2() && self.is_outdated(&batch, state) {
                self.requeue_batch(&batch);
            } else if let Some(failure) = batch.failure.clone() {
                self.bisect_batch(batch, &failure, state);
            }
        }
        self.pending_lookups.clear();
        for group in self.groups.values_mut() {
            group.result.abort_writes(error);
        }
    }
}
