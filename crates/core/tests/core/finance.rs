//! A key's values add up to its total: now, after and before, in one place and over many, and however they are folded.

use std::collections::BTreeMap;

use chrono::DateTime;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::ResourceType;
use nodetag_core::policy::Policy;
use nodetag_core::report::coverage::breakdown::{Breakdown, PartName};
use nodetag_core::report::coverage::earlier::Earlier;
use nodetag_core::report::coverage::measurement::Measurement;
use nodetag_core::report::coverage::summary::Summary;
use nodetag_core::report::coverage::values::ValueRow;
use nodetag_core::report::places::Places;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::account::Account;
use crate::seeing::coverage;
use crate::{policy, random};

/// Each account is a place.
fn measure(accounts: &[Account], policy: &Policy) -> Measurement {
    let keys = ["A", "B", "Name"].map(str::to_owned);
    let of_place = |(n, account)| {
        let mut coverage = coverage(account, policy, &keys, &keys);
        coverage.account = format!("{n:012}");
        coverage
    };
    let places = accounts.iter().enumerate().map(of_place).collect();
    let places = Places::new(places, Vec::new(), Vec::new());
    let is_many = accounts.len() > 1;
    Measurement::new(places, is_many, &keys, Selector::All, DateTime::UNIX_EPOCH)
}

fn compared(mut now: Measurement, earlier: &Measurement) -> Measurement {
    now.compare(&Earlier::read(&json!(earlier).to_string()).unwrap());
    now
}

type ByValue = BTreeMap<(String, ResourceType, Option<String>), [u64; 2]>;

/// The resources and size of each value that has any.
fn by_value(summary: &Summary, amount_of: fn(&ValueRow) -> [u64; 2]) -> ByValue {
    let rows = summary.values.rows().into_iter();
    let amounts = rows.map(|row| {
        let of = (
            row.key.into(),
            row.resource_type,
            row.value.map(str::to_owned),
        );
        (of, amount_of(&row))
    });
    amounts.filter(|(_, amount)| amount[0] > 0).collect()
}

fn now(row: &ValueRow) -> [u64; 2] {
    [row.resources, row.size]
}

fn after(row: &ValueRow) -> [u64; 2] {
    [row.after, row.after_size]
}

fn before(row: &ValueRow) -> [u64; 2] {
    let before = row.before.known().unwrap_or_default();
    [before.resources, before.size]
}

fn assert_values_add_up(summary: &Summary) {
    let sums = |amount_of| {
        let mut sums = BTreeMap::<_, [u64; 2]>::new();
        for ((key, resource_type, _), [resources, size]) in by_value(summary, amount_of) {
            let sum = sums.entry((key, resource_type)).or_default();
            *sum = [sum[0] + resources, sum[1] + size];
        }
        sums
    };
    let (mut present, mut earlier) = (BTreeMap::new(), BTreeMap::new());
    for total in &summary.totals {
        let of = (total.key.clone(), total.resource_type);
        let was = total.before.known().unwrap_or_default();
        present.insert(of.clone(), [total.figures.resources, total.figures.size]);
        earlier.insert(of, [was.resources, was.size]);
    }
    present.retain(|_, amount| amount[0] > 0);
    earlier.retain(|_, amount| amount[0] > 0);
    assert_eq!(sums(now), present, "now");
    assert_eq!(sums(after), present, "after");
    assert_eq!(sums(before), earlier, "before");
}

fn assert_folding_loses_nothing(summary: &Summary, most_values: usize) {
    let breakdowns = Breakdown::all_of(summary, most_values);
    assert_eq!(breakdowns.len(), summary.totals.len());
    for (breakdown, total) in breakdowns.iter().zip(&summary.totals) {
        let parts = || breakdown.parts.iter();
        let sums: [u64; 3] = [
            parts().map(|part| part.now.part).sum(),
            parts().map(|part| part.after.part).sum(),
            parts().filter_map(|part| part.before).sum(),
        ];
        let was = total.before.known().unwrap_or_default();
        assert_eq!(sums, [total.figures.size, total.figures.size, was.size]);
        let named = parts().filter(|part| !matches!(part.name, PartName::Others(_)));
        assert!(named.rev().is_sorted_by_key(|part| part.now.part));
        assert!(breakdown.parts.len() <= most_values + 2);
    }
}

proptest! {
    #![proptest_config(random::config(100))]

    #[test]
    fn values_add_up_to_their_total(
        then in vec(random::account(), 1..3),
        accounts in vec(random::account(), 1..4),
        json in random::policy(true),
    ) {
        let policy = policy(&json.to_string());
        let earlier = measure(&then, &policy);
        assert_values_add_up(earlier.summary());

        let measurement = compared(measure(&accounts, &policy), &earlier);
        assert_values_add_up(measurement.summary());
        measurement.places.places.iter().for_each(|place| assert_values_add_up(&place.summary));
        (0..3).for_each(|most_values| assert_folding_loses_nothing(measurement.summary(), most_values));
        prop_assert_eq!(by_value(measurement.summary(), before), by_value(earlier.summary(), now));
    }

    #[test]
    fn the_values_that_coverage_promises_are_those_that_a_run_gives(mut account in random::account(), json in random::policy(false)) {
        let policy = policy(&json.to_string());
        let promised = measure(std::slice::from_ref(&account), &policy);
        account.run(&policy);
        let found = measure(&[account], &policy);
        prop_assert_eq!(by_value(promised.summary(), after), by_value(found.summary(), now));
    }

    #[test]
    fn what_has_vanished_is_kept_for_one_comparison(
        [first, second, third] in [random::account(), random::account(), random::account()],
        json in random::policy(true),
    ) {
        let policy = policy(&json.to_string());
        let measure = |account: &Account| measure(std::slice::from_ref(account), &policy);
        let with_history = compared(measure(&second), &measure(&first));
        let [one, other] = [with_history, measure(&second)].map(|earlier| json!(compared(measure(&third), &earlier)));
        prop_assert_eq!(one, other);
    }
}
