//! Prevents a slow run from overwriting the writes of a newer run:
//!
//! ```text
//! run A reads the policy: Env=old
//! the user pushes Env=new, and run B writes that
//! run A is about to write Env=old, but reads the policy again first, and stops
//! ```
//!
//! A chunk revalidates its inputs by rereading the stored policy and its ASGs' tags. It does so before its first write
//! if it will overwrite or delete a tag, and whenever its last read is older than `REVALIDATE_AFTER`. A launch that is handled
//! promptly and only adds tags therefore makes no extra call.
//!
//! A changed policy stops the whole run, and a changed ASG stops its group. A retry performs the remaining writes.
//!
//! Tags have no compare-and-set, so a change between the check and the write is not detected. The EKS data of a cluster
//! or node group is never revalidated. The next event or sweep repairs both cases.

use std::collections::BTreeMap;
use std::time::Duration;

use super::edit::EditStatus;
use super::group_result::GroupResult;
use crate::model::tag::MARKER;
use crate::model::{Asg, ErrorClass, OperationError, Resource};

/// The queue's batching window: the run that a change triggers rarely writes sooner.
pub(crate) const REVALIDATE_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct RevalidationResult {
    pub policy_changed: bool,
    /// The requested ASGs that exist and are not being deleted.
    pub asgs: BTreeMap<String, Asg>,
}

/// Returns true if inputs of this `age` must be revalidated before the first write that is based on them.
pub fn needs_revalidation(age: Duration, overwrites: bool) -> bool {
    overwrites || age > REVALIDATE_AFTER
}

/// Tracks when a chunk last revalidated its inputs. Times are relative to the read of the policy.
#[derive(Debug, Default)]
pub(crate) struct Freshness {
    revalidated_at: Option<Duration>,
    /// True if nothing was written since the last revalidation. One round of calls is then sent regardless of the
    /// elapsed time. Otherwise a slow API could make a chunk revalidate forever.
    is_unused: bool,
}

impl Freshness {
    pub fn is_expired(&self, now: Duration, overwrites: impl FnOnce() -> bool) -> bool {
        match self.revalidated_at {
            Some(time) => !self.is_unused && needs_revalidation(now.saturating_sub(time), false),
            None => needs_revalidation(now, overwrites()),
        }
    }

    pub fn mark_revalidated(&mut self, now: Duration) {
        self.revalidated_at = Some(now);
        self.is_unused = true;
    }

    pub fn mark_used(&mut self) {
        self.is_unused = false;
    }
}

pub(crate) fn make_stale_error(subject: &str) -> OperationError {
    let message =
        format!("{subject} changed after it was read, so the rest is left to another run");
    OperationError::new(ErrorClass::Stale, message)
}

impl GroupResult {
    /// Returns true if `current` has the tags of `original`, ignoring this run's writes, which may not be visible yet.
    pub(crate) fn is_asg_unchanged(&self, original: &Resource, current: &Resource) -> bool {
        let edits = self.iter_asg_edits();
        let applied = edits.filter(|(_, edit)| edit.status == EditStatus::Applied);
        // Any write may have changed the marker too.
        let written: Vec<&str> = applied.flat_map(|(key, _)| [key, MARKER]).collect();
        let is_unchanged = |key: &String| {
            original.tags.get(key) == current.tags.get(key)
                && original.propagating.contains(key) == current.propagating.contains(key)
        };
        let mut keys = original.tags.keys().chain(current.tags.keys());
        keys.all(|key| written.contains(&key.as_str()) || is_unchanged(key))
    }
}
