//! One invalid id or key fails a whole call. Bisection isolates it, so that everything else is still written. Each
//! `RecoveryAction` is one step of the bisection of a failed batch.
//!
//! For example, a write to 200 instances is denied, and AWS's message names `i-7`:
//!
//! ```text
//! all 200 fail -> i-93 alone succeeds -> i-7 is isolated; 99 succeed; 99 fail, naming i-41 -> i-41 is isolated ...
//! ```
//!
//! Single resources are probed until one succeeds, because if they all fail, halving only multiplies the calls. Then
//! the ids in AWS's message are isolated, and the rest are halved.
//!
//! | Error                      | Bisected by                      | Reason                               |
//! |----------------------------|----------------------------------|--------------------------------------|
//! | throttling                 | nothing                          | more calls would increase throttling |
//! | any other, of several ASGs | ASG                              | one busy ASG fails the call          |
//! | too many ids, a timeout    | halving, for the rest of the run | EC2's actual limit is unknown        |
//! | a tag policy               | type, then key                   | it applies to a whole resource type  |
//! | a service control policy   | key, then as in the next row     | it usually restricts keys            |
//! | denied, not found, invalid | group, type, id, then key        | permissions are per group and type   |
//!
//! After "denied" or "not found", resources that no longer exist are dropped first. `OperationNotPermitted` is bisected
//! like an invalid write. A small write that times out is not halved; a retry handles it.
//!
//! `find_known_error` avoids the calls whose result is already known. The tag still counts as failed on each resource.

use std::collections::{BTreeMap, BTreeSet};

use self::RecoveryAction::{Abort, FailTags, HalveIds, HalveKeys, LookUp, MarkDeleted, Split};
use super::batch::{Batch, BatchEntry};
use crate::execute::read::schedule::ShuffleSeed;
use crate::model::ErrorClass::{
    self, Denied, DeniedByControlPolicy, NotFound, Permanent, Transient,
};
use crate::model::text::contains_quoted;
use crate::model::{ErrorReason, OperationError, Tag, TagOperation};
use crate::plan::write_results::WriteResults;

/// A key that failed on this many single resources, and succeeded on none, is skipped for that group and type.
const MAX_ATTEMPTS: usize = 8;
/// Lower, because a service control policy is far more likely to deny a key than a resource.
const MAX_CONTROL_POLICY_ATTEMPTS: usize = 2;

#[derive(Debug)]
pub(crate) enum RecoveryAction {
    /// Query which of the resources still exist.
    LookUp,
    /// Send these batches instead, in order. A batch that has a `failure` is bisected further when it is dequeued.
    Split(Vec<Batch>),
    /// For the rest of the run, limit EC2 calls to half the ids of this batch.
    HalveIds,
    /// Send fewer keys per call to the same resources.
    HalveKeys,
    /// These tags fail on every entry. The other tags are still written.
    FailTags(Vec<Tag>),
    MarkDeleted,
    /// Stop writing to these resources.
    Abort,
}

pub(crate) struct Bisector<'a> {
    pub results: &'a WriteResults,
    pub seed: ShuffleSeed,
    /// Whether the existence of every resource in the batch has been checked.
    pub is_looked_up: bool,
}

impl Bisector<'_> {
    pub fn choose_recovery(&self, batch: &Batch, error: &OperationError) -> RecoveryAction {
        let (reason, is_ec2) = (&error.reason, batch.is_for_ec2());
        let is_shared = batch.entries.len() > 1;
        let has_many_keys = batch.write().iter_main_tags().count() > 1;
        match error.class {
            ErrorClass::DeadlineExceeded | ErrorClass::Stale | ErrorClass::Panic => Abort,
            _ if *reason == ErrorReason::Throttled => Abort,
            _ if is_shared && !is_ec2 => Split(split_by(batch, |entry| entry.group.clone())),
            _ if *reason == ErrorReason::TimedOut && batch.is_large() => HalveIds,
            _ if *reason == ErrorReason::TooManyResources && is_shared => HalveIds,
            Transient if *reason != ErrorReason::NotPermitted => Abort,
            NotFound if !is_ec2 => MarkDeleted,
            // A deleted resource has no tags for the role's conditions to match, so the error can be a denial.
            NotFound | Denied if !self.is_looked_up => LookUp,
            DeniedByControlPolicy if !is_ec2 && !self.is_looked_up => LookUp,
            Permanent if *reason == ErrorReason::TagPolicy => bisect_tag_policy_error(batch, error),
            DeniedByControlPolicy if is_shared && has_many_keys => HalveKeys,
            Transient | NotFound | Denied | DeniedByControlPolicy | Permanent => {
                self.bisect_resources(batch, error)
            }
        }
    }

    fn bisect_resources(&self, batch: &Batch, error: &OperationError) -> RecoveryAction {
        let batches = try_split_by(batch, |entry| entry.group.clone())
            .or_else(|| try_split_by(batch, |entry| entry.resource.resource_type));
        match (batches, &batch.entries[..]) {
            (Some(batches), _) => Split(batches),
            (None, [entry]) => self.bisect_keys(entry, error),
            (None, _) => Split(self.bisect_ids(batch, error)),
        }
    }

    /// `batch` must contain resources of one group and type.
    fn bisect_ids(&self, batch: &Batch, error: &OperationError) -> Vec<Batch> {
        let is_separator = |c: char| !c.is_alphanumeric() && c != '-';
        let tokens: BTreeSet<_> = error.aws_text().split(is_separator).collect();
        let is_named = |entry: &BatchEntry| tokens.contains(entry.resource.id.as_str());
        let with_failure = |entries| Batch {
            entries,
            failure: Some(error.clone()),
        };
        let mut entries = batch.entries.clone();

        if !self.has_succeeded(&entries[0]) {
            // Probe a new instance first: older ones that still lack a tag were probably denied it before.
            entries.sort_by_cached_key(|entry| {
                let hash = self.seed.hash_value(&entry.resource.id);
                (!is_named(entry), entry.is_launched, hash)
            });
            let probe = Batch::new(entries.split_off(entries.len() - 1));
            // The probe may have caused the error, so a single remaining entry is sent again.
            return match entries.len() {
                1 => vec![probe, Batch::new(entries)],
                _ => vec![probe, with_failure(entries)],
            };
        }
        let (named, mut first): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_named);
        let second = first.split_off(first.len() / 2);
        let isolated = named.into_iter().map(|entry| with_failure(vec![entry]));
        let halves = [first, second].into_iter().filter(|half| !half.is_empty());
        isolated.chain(halves.map(Batch::new)).collect()
    }

    fn bisect_keys(&self, entry: &BatchEntry, error: &OperationError) -> RecoveryAction {
        let tags: Vec<_> = entry.write.iter_main_tags().cloned().collect();
        let get_accepted = |tag: &Tag| Some(&entry.get_key_results(self.results, tag)?.accepted);
        let has_only_failed = |tag: &&Tag| get_accepted(tag).is_some_and(BTreeSet::is_empty);
        let suspects: Vec<_> = tags.iter().filter(has_only_failed).cloned().collect();
        // A control policy can deny a single value, so the key's success with another value proves nothing.
        let is_accepted = |tag: &Tag| get_accepted(tag).is_some_and(|set| set.contains(&tag.value));
        let may_be_value_error =
            error.class == DeniedByControlPolicy && !tags.iter().all(is_accepted);
        let is_resource_error =
            error.is_not_found() || (self.has_succeeded(entry) && !may_be_value_error);
        if tags.len() == 1 || is_resource_error {
            FailTags(tags)
        } else if suspects.is_empty() {
            HalveKeys
        } else {
            FailTags(suspects)
        }
    }

    /// Returns true if each key of `entry` has been written to a resource of the same group and type.
    fn has_succeeded(&self, entry: &BatchEntry) -> bool {
        entry.write.iter_main_tags().all(|tag| {
            let results = entry.get_key_results(self.results, tag);
            results.is_some_and(|results| !results.accepted.is_empty())
        })
    }
}

/// Returns the error that a write of `tag` would cause, if earlier `results` predict one. A value that the tag policy
/// rejected is not sent to that resource type again in this run.
pub(crate) fn find_known_error<'a>(
    entry: &BatchEntry,
    tag: &Tag,
    results: &'a WriteResults,
) -> Option<&'a OperationError> {
    let forbidden = results.find_forbidden(entry.resource.resource_type, &tag.to_key_value());
    if forbidden.is_some() && entry.write.operation == TagOperation::Set {
        return forbidden;
    }
    let key_results = entry.get_key_results(results, tag)?;
    let last_error = key_results.last_rejection.as_ref()?;
    let max_attempts = match last_error.class {
        DeniedByControlPolicy => MAX_CONTROL_POLICY_ATTEMPTS,
        _ => MAX_ATTEMPTS,
    };
    let is_exhausted = key_results.is_denied || key_results.rejection_count >= max_attempts;
    // If only one value has failed, that value may be the cause, so other values are still attempted.
    let covers_value = key_results.rejected.len() > 1 || key_results.rejected.contains(&tag.value);
    (is_exhausted && covers_value && key_results.accepted.is_empty()).then_some(last_error)
}

fn bisect_tag_policy_error(batch: &Batch, error: &OperationError) -> RecoveryAction {
    if let Some(batches) = try_split_by(batch, |entry| entry.resource.resource_type) {
        return Split(batches);
    }
    let tags: Vec<_> = batch.write().iter_main_tags().cloned().collect();
    let is_quoted = |tag: &&Tag| contains_quoted(error.aws_text(), &tag.key);
    match tags.iter().find(is_quoted) {
        Some(tag) => FailTags(vec![tag.clone()]),
        None if tags.len() == 1 => FailTags(tags),
        None => HalveKeys,
    }
}

fn split_by<K: Ord>(batch: &Batch, key: impl Fn(&BatchEntry) -> K) -> Vec<Batch> {
    let mut entries = BTreeMap::<K, Vec<BatchEntry>>::new();
    for entry in &batch.entries {
        entries.entry(key(entry)).or_default().push(entry.clone());
    }
    entries.into_values().map(Batch::new).collect()
}

/// Returns `None` if all entries have the same `key`.
fn try_split_by<K: Ord>(batch: &Batch, key: impl Fn(&BatchEntry) -> K) -> Option<Vec<Batch>> {
    Some(split_by(batch, key)).filter(|batches| batches.len() > 1)
}
