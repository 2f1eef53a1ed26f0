//! Maps a run's results to a disposition for each queued request: acknowledge it, retry it, or requeue it as replays.
//!
//! | Request   | Result                                           | Disposition                                      |
//! |-----------|--------------------------------------------------|--------------------------------------------------|
//! | any       | its groups succeeded, or failed permanently      | acknowledge                                      |
//! | any       | a group is not found or not visible yet          | retry                                            |
//! | one group | the group failed                                 | retry                                            |
//! | a sweep   | some groups failed, or the deadline was exceeded | requeue as one replay for each unfinished group  |
//! | a sweep   | every attempted group failed                     | retry, to produce one dead letter and not many   |
//! | a sweep   | the policy changed during the run                | retry, because even finished groups are outdated |
//!
//! A request for a whole cluster counts as a sweep here. A replay selects one group, so it never causes another replay.
//! That matters because Lambda stops a function that recursively invokes itself through its queue. A direct invocation
//! queues nothing: it returns an error.
//!
//! A service control policy's denial of a write is permanent. Its denial of a read is retried like any other denial.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::read::discovery_queries::Discovery;
use super::read::group_state::GroupState;
use super::write::group_result::GroupResult;
use super::write::resource::{ResourceEdits, WriteState};
use crate::input::event::{Awaits, Request};
use crate::input::selector::Selector;
use crate::model::{ErrorClass, Exclusion, Group, OperationError, TagPolicy};

/// Returns the delay before a queue record's next attempt. The 15th and last attempt then occurs after about 12
/// minutes, just past the ten-minute timeout for a resource in an event to become visible in AWS.
pub fn compute_retry_delay_seconds(receive_count: u32) -> i32 {
    match receive_count {
        0 | 1 => 10,
        2 => 20,
        3 => 40,
        _ => 60,
    }
}

/// The data that is retained for a group after its inventory is dropped.
#[derive(Clone, Debug)]
struct GroupRecord {
    group: Group,
    selected_by: Vec<Selector>,
    is_attempted: bool,
    was_expanded: bool,
    errors: Vec<OperationError>,
    pending_instances: BTreeSet<String>,
    is_updating: bool,
    is_not_in_eks: bool,
    is_asg_deleted: bool,
}

impl GroupRecord {
    /// If `is_old`, omits `NotFound` errors: a resource that is still not visible counts as deleted.
    fn iter_errors(&self, is_old: bool) -> impl Iterator<Item = &OperationError> {
        let errors = self.errors.iter();
        errors.filter(move |error| !is_old || error.class != ErrorClass::NotFound)
    }

    fn is_unfinished(&self, is_old: bool) -> bool {
        let mut errors = self.iter_errors(is_old);
        errors.any(|error| error.class.is_retryable())
    }
}

/// The results of a run, excluding the tag changes.
#[derive(Clone, Debug, Default)]
pub struct RunRecord {
    selectors: BTreeSet<Selector>,
    /// Its `groups` field is empty.
    discovery: Discovery,
    groups: Vec<GroupRecord>,
    /// Whether the stored policy changed during the run.
    pub policy_changed: bool,
    /// `None` if the run did not read it.
    pub tag_policy: Option<Result<TagPolicy, OperationError>>,
    pub(crate) used_rules: BTreeSet<usize>,
}

/// The action to take on a queue record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Acknowledge,
    Retry,
    /// Queue the replays, then acknowledge the record.
    Requeue,
}

#[derive(Clone, Debug)]
pub struct RequestOutcome {
    /// Sorted by descending severity. A direct invocation fails if there is any.
    pub errors: Vec<OperationError>,
    /// Discovery found no group and had no error.
    pub matched_nothing: bool,
    pub disposition: Disposition,
    /// The selectors to queue as new requests.
    pub replays: Vec<Selector>,
}

impl RunRecord {
    pub fn new(selectors: BTreeSet<Selector>, discovery: Discovery) -> Self {
        Self {
            selectors,
            discovery,
            ..Self::default()
        }
    }

    pub fn discovery_errors(&self) -> BTreeSet<&OperationError> {
        self.discovery.errors()
    }

    pub fn add_group(&mut self, group_state: &GroupState, result: &GroupResult) {
        let inventory = &group_state.inventory;
        let is_covering = |selector: &&Selector| selector.covers(inventory);
        let is_deleted = |edits: &ResourceEdits| edits.state == WriteState::Deleted;
        let mut pending_instances = inventory.pending_instances.clone();
        let launched = group_state.index_launched_resources();
        // EC2 is eventually consistent, so a new instance that appears deleted may only not be visible yet.
        for (resource, _) in result.edits.iter().filter(|(_, edits)| is_deleted(edits)) {
            pending_instances.extend(launched.get(&resource.id).cloned());
        }
        self.groups.push(GroupRecord {
            group: inventory.group.clone(),
            selected_by: self.selectors.iter().filter(is_covering).cloned().collect(),
            is_attempted: !result.is_skipped,
            was_expanded: group_state.was_expanded,
            errors: result.errors.clone(),
            pending_instances,
            is_updating: inventory.eks.updating,
            is_not_in_eks: inventory.exclusion == Some(Exclusion::NotInEks),
            is_asg_deleted: result.get_asg_edits().is_some_and(is_deleted),
        });
    }

    /// Returns the indexes of the rules that matched, or `None` unless the run was a sweep that read every group.
    pub fn used_rules(&self) -> Option<&BTreeSet<usize>> {
        let is_finished = !self.groups.iter().any(|group| group.is_unfinished(false));
        let is_sweep = self.selectors.contains(&Selector::All);
        (is_sweep && is_finished && self.discovery.failed.is_empty()).then_some(&self.used_rules)
    }

    pub fn compute_outcome(&self, request: &Request, now: DateTime<Utc>) -> RequestOutcome {
        let is_requested = |selector: &Selector| request.selectors.contains(selector);
        let is_selected = |group: &&GroupRecord| group.selected_by.iter().any(is_requested);
        let groups: Vec<_> = self.groups.iter().filter(is_selected).collect();
        let is_old = request.is_old(now);

        let failures = self.discovery.failed.iter();
        let failures = failures.filter(|(selector, _)| is_requested(selector));
        let mut errors: Vec<_> = failures.map(|(_, error)| error.clone()).collect();
        let matched_nothing = errors.is_empty() && groups.iter().all(|group| group.is_not_in_eks);
        if errors.is_empty() && !is_old {
            let missing = self.describe_missing_resource(request, &groups);
            errors.extend(missing.map(OperationError::not_found));
        }
        let must_retry = !errors.is_empty();

        for record in &groups {
            let context = record.group.to_string();
            let add_context = |error: &OperationError| error.with_context(&context);
            errors.extend(record.iter_errors(is_old).map(add_context));
        }
        errors.sort();

        let attempted_count = groups.iter().filter(|group| group.is_attempted).count();
        let mut unfinished = groups;
        unfinished.retain(|group| group.is_unfinished(is_old));
        let is_timeout = |error: &OperationError| error.class == ErrorClass::DeadlineExceeded;
        let is_past_deadline = errors.iter().any(is_timeout);
        let is_wide = request.selectors.iter().any(Selector::is_wide);
        let is_partial = is_past_deadline || unfinished.len() < attempted_count;
        let should_split = is_wide && is_partial && !self.policy_changed;
        let disposition = if !must_retry && unfinished.is_empty() {
            Disposition::Acknowledge
        } else if !must_retry && should_split {
            Disposition::Requeue
        } else {
            Disposition::Retry
        };
        if disposition != Disposition::Requeue {
            // A retried launch may read only its own instance, so an unfinished expanded group also gets a replay.
            unfinished.retain(|group| group.was_expanded);
        }
        let replays = unfinished.iter().map(|record| Selector::of(&record.group));
        RequestOutcome {
            errors,
            matched_nothing,
            disposition,
            replays: replays.collect(),
        }
    }

    /// Describes the resource that `request` expects, if it is not visible in AWS yet.
    fn describe_missing_resource(
        &self,
        request: &Request,
        groups: &[&GroupRecord],
    ) -> Option<String> {
        let selector = request.selectors.first()?;
        let mut groups = groups.iter();
        let lacks_asg = |group: &&GroupRecord| group.is_not_in_eks || group.is_asg_deleted;
        let is_missing = self.discovery.not_found.contains(selector)
            || (request.awaits == Awaits::Asg && groups.clone().any(lacks_asg));
        match &request.awaits {
            Awaits::Asg | Awaits::Instance(_) | Awaits::Storage if is_missing => {
                Some(match selector {
                    Selector::Managed { .. } => format!("{selector} has no ASG yet"),
                    Selector::Instance(_) | Selector::Volume(_) => {
                        format!("{selector} is not visible yet, or has no cluster tag yet")
                    }
                    _ => format!("{selector} is not visible yet"),
                })
            }
            Awaits::Instance(id) => groups
                .any(|group| group.pending_instances.contains(id))
                .then(|| format!("instance {id}, or what is attached to it, is not visible yet")),
            Awaits::ConfigUpdate if groups.any(|group| group.is_updating) => {
                Some(format!("{selector} is still updating"))
            }
            _ => None,
        }
    }
}
