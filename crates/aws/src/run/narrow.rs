//! Keeps one unparsable resource from failing a read that many groups share.
//!
//! Say that one volume has a control character in a tag, so the SDK cannot parse any reply that includes it. The
//! read is halved until it is down to that volume's group, and then to its id. Only that volume fails.
//!
//! | What cannot be parsed                                      | What fails                                  |
//! |------------------------------------------------------------|---------------------------------------------|
//! | an instance                                                | its group                                   |
//! | a volume, interface or snapshot that is read by id         | only itself                                 |
//! | a snapshot that is read by its volume, as in a sweep       | all snapshots of that volume                |
//! | more than `UNREADABLE_PER_GROUP` of one type in a group    | the group                                   |
//! | anything in a listing of ASGs, pools or persistent volumes | that whole lookup, as it cannot be halved   |

use std::collections::BTreeMap;

use nodetag_core::execute::read::group_state::{DescribeResult, GroupState};
use nodetag_core::model::{ErrorReason, OperationError};

use crate::error::catch_panic;

/// With more than these in one group, the cause is likely one that they all share, such as a launch template's tag.
const UNREADABLE_PER_GROUP: usize = 5;

pub(super) struct Narrowed<T> {
    pub shown: BTreeMap<String, T>,
    /// By position in what was asked for.
    pub failures: BTreeMap<usize, OperationError>,
}

pub(super) struct Unreadable {
    /// By position.
    pub group: usize,
    pub id: String,
    pub failure: OperationError,
}

impl<T> Narrowed<T> {
    pub fn of(&self, position: usize) -> DescribeResult<'_, T> {
        self.failures.get(&position).map_or(Ok(&self.shown), Err)
    }
}

/// Reads all at once. Where the reply cannot be parsed, it reads each half again.
pub(super) async fn narrow<A, T>(
    asked: &[A],
    read: impl AsyncFn(&[A]) -> Result<BTreeMap<String, T>, OperationError>,
) -> Narrowed<T> {
    narrow_to(usize::MAX, asked, read).await
}

/// Like `narrow`, but first down to a group and then down to its ids. Also gives the single ids that failed.
pub(super) async fn narrow_by_id<T>(
    groups: &[GroupState],
    ids_of: impl Fn(&GroupState) -> Vec<&String>,
    read: impl AsyncFn(&[&String]) -> Result<BTreeMap<String, T>, OperationError>,
) -> (Narrowed<T>, Vec<Unreadable>) {
    let of_groups =
        async |part: &[GroupState]| read(&Vec::from_iter(part.iter().flat_map(&ids_of))).await;
    let mut narrowed = narrow(groups, of_groups).await;
    let mut unreadable = Vec::new();
    for (group, failure) in narrowed.failures.clone() {
        if failure.reason != ErrorReason::Unreadable {
            continue;
        }
        let ids = ids_of(&groups[group]);
        let mut of_ids = narrow_to(UNREADABLE_PER_GROUP, &ids, &read).await;
        if of_ids.failures.len() <= UNREADABLE_PER_GROUP {
            narrowed.failures.remove(&group);
            narrowed.shown.append(&mut of_ids.shown);
            unreadable.extend(of_ids.failures.into_iter().map(|(at, failure)| Unreadable {
                group,
                id: ids[at].clone(),
                failure,
            }));
        }
    }
    (narrowed, unreadable)
}

/// Stops halving once `most_failures` items have failed.
async fn narrow_to<A, T>(
    most_failures: usize,
    asked: &[A],
    read: impl AsyncFn(&[A]) -> Result<BTreeMap<String, T>, OperationError>,
) -> Narrowed<T> {
    let mut shown = BTreeMap::new();
    let mut failures = BTreeMap::new();
    let mut parts = vec![(0, asked.len())];
    while let Some((start, end)) = parts.pop() {
        let may_halve = end - start > 1 && failures.len() < most_failures;
        match catch_panic(read(&asked[start..end])).await {
            Ok(mut more) => shown.append(&mut more),
            Err(failure) if failure.reason == ErrorReason::Unreadable && may_halve => {
                let middle = start.midpoint(end);
                parts.extend([(start, middle), (middle, end)]);
            }
            Err(failure) => failures.extend((start..end).map(|at| (at, failure.clone()))),
        }
    }
    Narrowed { shown, failures }
}
