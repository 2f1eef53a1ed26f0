//! From what went wrong to what the queue is told.

use chrono::{DateTime, TimeDelta};
use nodetag_core::execute::disposition::{
    Disposition, RequestOutcome, RunRecord, compute_retry_delay_seconds,
};
use nodetag_core::execute::read::discovery_queries::Discovery;
use nodetag_core::execute::read::group_state::GroupState;
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::input::event::{Awaits, Request};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{ErrorClass, GroupKind, OperationError};

use crate::account::Account;
use crate::policy;

fn asg(n: usize) -> Selector {
    Selector::Asg(format!("g{n}-asg"))
}

/// For a request whose node groups `g0`, `g1`… each ended with that class of problem, or well.
fn outcome(selector: Selector, age_minutes: i64, endings: &[Option<ErrorClass>]) -> RequestOutcome {
    let mut record = RunRecord::new([selector.clone()].into(), Discovery::default());
    let policy = policy("{match: {nodegroup: g*}, tags: {A: a}}");
    let names = (0..endings.len())
        .map(|n| format!("g{n}"))
        .chain(["unmatched".to_owned()]);
    for (name, class) in names.zip(endings.iter().chain([&None])) {
        let account = Account::new(GroupKind::Managed, &name);
        let progress = match class {
            Some(class) => {
                GroupResult::from_error(&account.inventory.group, &OperationError::new(*class, ""))
            }
            None => account.plan(&policy),
        };
        record.add_group(
            &GroupState::new(account.discovered(), &[], DateTime::UNIX_EPOCH),
            &progress,
        );
    }
    let request = Request {
        selectors: vec![selector],
        awaits: Awaits::Nothing,
        time: Some(DateTime::UNIX_EPOCH),
        ..Request::default()
    };
    record.compute_outcome(
        &request,
        DateTime::UNIX_EPOCH + TimeDelta::minutes(age_minutes),
    )
}

#[test]
fn one_node_group_is_retried_unless_that_cannot_help() {
    use {Disposition::*, ErrorClass::*};
    for (class, young, old) in [
        (Transient, Retry, Retry),
        (Denied, Retry, Retry),
        (Panic, Retry, Retry),
        (DeadlineExceeded, Retry, Retry),
        (Stale, Retry, Retry),
        (DeniedByControlPolicy, Acknowledge, Acknowledge),
        (NotFound, Retry, Acknowledge),
        (Permanent, Acknowledge, Acknowledge),
    ] {
        assert_eq!(
            [9, 10].map(|age| outcome(asg(0), age, &[Some(class)]).disposition),
            [young, old],
            "{class:?}"
        );
    }
    assert_eq!(
        outcome(asg(0), 0, &[None, Some(Denied)]).disposition,
        Acknowledge
    );
}

#[test]
fn a_sweep_hands_over_what_is_left_unless_everything_failed() {
    use {Disposition::*, ErrorClass::*};
    let sweep = |endings: &[_]| {
        let RequestOutcome {
            disposition,
            replays,
            ..
        } = outcome(Selector::All, 0, endings);
        (disposition, replays)
    };
    assert_eq!(
        sweep(&[None, Some(Denied), Some(Permanent)]),
        (Requeue, vec![asg(1)])
    );
    assert_eq!(
        sweep(&[Some(DeadlineExceeded); 2]),
        (Requeue, vec![asg(0), asg(1)])
    );
    assert_eq!(sweep(&[Some(Denied); 2]), (Retry, vec![]));
}

#[test]
fn the_last_of_fifteen_tries_comes_after_ten_minutes() {
    assert_eq!((1..15).map(compute_retry_delay_seconds).sum::<i32>(), 730);
}
