//! Which version of a stored policy a rollback restores, and when `undo` advises one.

use chrono::{DateTime, TimeDelta, Utc};
use nodetag_core::policy::store::{BackTo, Rollback, Version, rollback_to_advise};

fn minute(n: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::minutes(n)
}

/// Version 1 is stored in minute 10, version 2 in minute 20, and so on.
fn version(number: i64, text: &str) -> Version {
    Version {
        number,
        text: text.into(),
        stored_at: minute(number * 10),
        ..Version::default()
    }
}

/// The numbers of the version to restore and of the one that followed it, or the mistake. 0 is none.
fn choice(kept: &[i64], back_to: BackTo) -> Result<[i64; 2], String> {
    let versions: Vec<_> = kept.iter().map(|number| version(*number, "")).collect();
    let rollback =
        Rollback::new("policy", &versions, back_to).map_err(|mistake| mistake.message)?;
    let chosen = [rollback.restored, rollback.first_undone];
    Ok(chosen.map(|version| version.map_or(0, |version| version.number)))
}

#[test]
fn it_is_the_one_before_the_present_unless_another_is_named() {
    assert_eq!(choice(&[1, 2, 3], BackTo::Previous), Ok([2, 3]));
    assert_eq!(choice(&[1, 2, 3], BackTo::Version(1)), Ok([1, 2]));
    // SSM keeps the last 100.
    assert_eq!(choice(&[101, 102], BackTo::Previous), Ok([101, 102]));
}

#[test]
fn by_time_it_is_the_last_one_stored_before() {
    let before = |time| choice(&[1, 2, 3], BackTo::Before(minute(time))).unwrap();
    assert_eq!(
        [5, 20, 21, 99].map(before),
        [[0, 1], [1, 2], [2, 3], [3, 0]]
    );
}

#[test]
fn a_version_that_cannot_be_restored_is_a_mistake() {
    let too_old = "SSM keeps no version of policy from before 1970-01-01T00:20:00Z";
    for (kept, back_to, cause) in [
        (&[1][..], BackTo::Previous, "policy has no earlier version"),
        (&[1], BackTo::Version(1), "version 1 is the present one"),
        (&[1, 2], BackTo::Version(3), "policy has no version 3"),
        (&[2, 3], BackTo::Version(1), "policy has no version 1"),
        (&[2, 3], BackTo::Before(minute(15)), too_old),
    ] {
        assert_eq!(choice(kept, back_to), Err(cause.to_owned()));
    }
}

#[test]
fn no_rollback_is_advised_to_the_same_text_or_to_one_that_was_rolled_back() {
    for (texts, since, is_advised) in [
        (&["good", "bad"][..], 15, true),
        (&["bad"], 5, true),
        (&["good"], 15, false),
        (&["good", "bad", "good"], 15, false),
        (&["good", "bad", "good\r\n"], 25, false),
        (&["good", "bad", "good"], 5, false),
        (&["good", "bad", "worse", "bad"], 15, true),
    ] {
        let versions: Vec<_> = (1..).zip(texts).map(|(n, text)| version(n, text)).collect();
        let advice = rollback_to_advise("policy", &versions, minute(since)).is_some();
        assert_eq!(advice, is_advised, "{texts:?} since {since}");
    }
}
