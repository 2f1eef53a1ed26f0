//! One parameter in many places: its pushes, and the places that hold a text of their own.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta};
use nodetag_core::model::AccountRegion;
use nodetag_core::policy::Source;
use nodetag_core::policy::copies::{pushes, with_their_own_text};
use nodetag_core::policy::store::Version;

/// The accounts are `0`, `1` and so on.
fn by_place<T>(items: impl IntoIterator<Item = T>) -> BTreeMap<AccountRegion, T> {
    let place = |n: usize| AccountRegion {
        account: n.to_string(),
        region: "us-west-2".into(),
    };
    (0..).map(place).zip(items).collect()
}

fn accounts<'a>(places: impl IntoIterator<Item = &'a AccountRegion>) -> String {
    places.into_iter().map(|place| &*place.account).collect()
}

#[test]
fn a_push_is_one_text_at_about_one_time_and_once_in_each_place() {
    let version = |&(minute, text): &(i64, &str)| Version {
        text: text.into(),
        stored_at: DateTime::UNIX_EPOCH + TimeDelta::minutes(minute),
        ..Version::default()
    };
    let histories = [
        &[(1, "good"), (61, "bad"), (63, "good"), (65, "good")][..],
        &[(0, "good"), (60, "bad"), (64, "good")],
        &[(30, "good"), (62, "bad")],
    ];
    let histories = by_place(histories.map(|stored| stored.iter().map(version).collect()));
    let pushes = pushes(&histories).into_iter().map(|push| {
        let minute = push.first.stored_at.timestamp() / 60;
        format!("{minute} {} {}", push.first.text, accounts(push.places))
    });
    assert_eq!(
        Vec::from_iter(pushes),
        [
            "0 good 01",
            "30 good 2",
            "60 bad 012",
            "63 good 01",
            "65 good 0"
        ]
    );
}

#[test]
fn a_text_is_a_places_own_unless_most_places_hold_it() {
    let (old, new, none) = (Some("old"), Some("new"), None);
    for (texts, expected) in [
        (&[old][..], ""),
        (&[old, Some("old\r\n"), none], ""),
        (&[old, Some("own"), old], "1"),
        (&[none, Some("own"), none], "1"),
        (&[new, new, Some("own")], "2"),
        (&[Some("a"), Some("b")], "01"),
    ] {
        let stored = |text: &Option<&str>| {
            let main = text.map(|text| Source::file("policy", text));
            Vec::from_iter([Source::file("guard", "other")].into_iter().chain(main))
        };
        let stored = by_place(texts.iter().map(stored));
        let own = with_their_own_text(&stored, &Source::file("policy", "new"));
        assert_eq!(accounts(own), expected, "{texts:?}");
    }
}
