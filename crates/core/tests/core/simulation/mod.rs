//! Two runs of the real loop at once, with pushes, changes of source tags, launches, refusals and crashes between any
//! two steps. A run's steps are answered in any order. Some of the policies respell or rename a key, and
//! some have a team's parameter. In some histories keys are protected, or the stack allows only some.

mod happenings;
mod running;
mod world;

use std::collections::BTreeSet;

use nodetag_core::report::finding::Finding;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use self::happenings::{
    ASG_KEY, BROKEN_TEAM, GROUP_KEY, Happening, Limits, OLD_KEY, TEAM_KEY, limits, pushed,
    with_changes, with_drift,
};
use self::running::work;
use self::world::{Claim, World};
use crate::account::{Account, FORBIDDEN, tags};
use crate::cloud::Cloud;
use crate::random;

const KEYS: [&str; 5] = ["A", "B", TEAM_KEY, ASG_KEY, GROUP_KEY];

/// As if nodetag had never run.
fn untouched(account: &Account) -> Account {
    let mut bare = account.clone();
    bare.resources()
        .for_each(|(_, tags)| tags.retain(|key, _| key == ASG_KEY));
    bare.asg().propagating.retain(|key| key == ASG_KEY);
    bare
}

fn assert_alike(
    found: &mut Account,
    clean: &mut Account,
    lost_in_a_race: &BTreeSet<Claim>,
    stopped: &[&str],
) {
    for key in KEYS.into_iter().filter(|key| !stopped.contains(key)) {
        // Where the wanted value is refused, the last good one stays.
        let is_refused = clean
            .asg()
            .tags
            .get(key)
            .is_some_and(|value| value.contains(FORBIDDEN));
        // A tag that has lost its claim is somebody else's, and `inherit: '*'` passes it on. So does `{tag:A}`.
        let sources = if key == TEAM_KEY {
            [key, "A"]
        } else {
            [key; 2]
        };
        let has_lost = |id: &String| {
            sources
                .iter()
                .any(|key| lost_in_a_race.contains(&(id.clone(), (*key).to_owned())))
        };
        let is_lost = found.resources().any(|(id, _)| has_lost(id));
        if is_refused || is_lost {
            continue;
        }
        let values = |account: &mut Account| {
            let values = account.resources().map(|(_, tags)| tags.get(key).cloned());
            values.collect::<Vec<_>>()
        };
        assert_eq!(values(found), values(clean), "{key}");
        let propagates = |account: &mut Account| account.asg().propagating.contains(key);
        assert_eq!(propagates(found), propagates(clean), "the flag of {key}");
    }
}

/// Afterwards every event has been handled, and a sweep has followed.
fn live_through(world: &mut World, history: &[Happening], order: Index) {
    let mut environments = [None, None];
    for happening in history {
        match happening {
            Happening::Work(at, step) => work(world, &mut environments[*at], *step),
            Happening::Crash(at) => world.has_events |= environments[*at].take().is_some(),
            other => world.undergo(other),
        }
    }
    for is_the_sweep in [false, true] {
        world.has_events |= is_the_sweep;
        for environment in &mut environments {
            while environment.is_some() || world.has_events {
                work(world, environment, order);
            }
        }
    }
}

fn assert_the_function_is_done(world: &mut World) {
    let before = world.cloud.groups.clone();
    world.cloud.run_job(world.job(), |_, _| {});
    for (after, before) in world.cloud.groups.iter().zip(&before) {
        assert!(
            after.state() == before.state(),
            "a second run wrote:\n{before:?}{after:?}"
        );
    }
}

proptest! {
    #![proptest_config(random::config(150))]

    #[test]
    fn overlapping_runs_end_as_one_clean_run_would(
        history in vec(with_changes(), 20..300),
        limits in limits(),
        groups_per_chunk in select(&[1, 2, 4][..]),
        order in any::<Index>(),
    ) {
        let mut world = World::new(groups_per_chunk, limits);
        live_through(&mut world, &history, order);
        if world.holds_a_rejected_value() {
            // The sweep that stops the value from propagating has also offered it to the nodes that lack the key.
            // They get the policy's value from the next sweep.
            world.cloud.run_job(world.job(), |_, _| {});
        }
        assert_the_function_is_done(&mut world);
        if !limits.protected.is_empty() || limits.allowed_keys != "*" {
            // A person makes the changes that the function may not.
            world.cloud.run(world.policy());
            if !world.pushed.reads_a_refused_key() {
                assert_the_function_is_done(&mut world);
            }
        }

        let mut clean = Cloud::new(world.cloud.groups.iter().map(untouched).collect());
        clean.run(world.policy());
        let stopped = if world.pushed.team == BROKEN_TEAM { &["B", TEAM_KEY][..] } else { &[] };
        for (found, clean) in world.cloud.groups.iter_mut().zip(&mut clean.groups) {
            let has_old_key = found.resources().any(|(_, tags)| tags.contains_key(OLD_KEY));
            let must_wait = found.inventory.instances.is_empty() || world.claimed_in_a_race.contains(&found.asg().name);
            prop_assert!(!world.pushed.renames() || !has_old_key || must_wait, "the rename is not finished:\n{found:?}");
            assert_alike(found, clean, &world.lost_in_a_race, stopped);
        }
    }

    #[test]
    fn under_an_unchanged_policy_nothing_is_held(
        pushed in pushed().prop_filter("it fails in each run", |pushed| !pushed.reads_a_refused_key()),
        history in vec(with_drift(), 20..300),
        groups_per_chunk in select(&[1, 2, 4][..]),
        order in any::<Index>(),
    ) {
        let mut world = World::new(groups_per_chunk, Limits { protected: &["*"], allowed_keys: "*" });
        world.pushed = pushed;
        let template = &mut world.cloud.groups[0].inventory.templates[0];
        template.instance_tags = tags(&[("B", "template")]);
        template.volume_tags.insert("A".into(), "template".into());
        let applied = world.cloud.run(world.policy());
        world.lost_in_a_race = world.unclaimed();
        // An empty ASG's spelling cannot be changed yet. Its first launch lets a person finish that.
        let mut unfinished = BTreeSet::new();
        for group in applied.iter().filter(|group| group.group.nodegroup() == Some("g3")) {
            let waiting = Finding::all_of(group).filter(|finding| finding.code == "not-renamed");
            unfinished.extend(waiting.map(|finding| (group.group.clone(), finding.key.unwrap())));
        }

        live_through(&mut world, &history, order);
        // An empty ASG keeps a drifted `A` until its first launch. Meanwhile `{tag:A}` yields another value than the
        // marker claims, so drift of the key that is made from it is reported as held.
        if ["A", TEAM_KEY].iter().all(|key| world.has_drifted("g3-asg", key)) {
            unfinished.insert((world.cloud.groups[3].inventory.group.clone(), TEAM_KEY.to_owned()));
        }
        prop_assert!(world.held.is_subset(&unfinished), "{:?}\n{:?}", world.held, world.cloud.groups);
        for account in &mut world.cloud.groups {
            let holdings = account.holdings();
            let mut drifted = holdings.iter().filter(|(_, held)| held.value == "drift");
            let cannot_be_mended = |key: &str| pushed.is_refused(key) || (pushed.team == BROKEN_TEAM && key != "A");
            prop_assert!(drifted.all(|((_, key), _)| cannot_be_mended(key)), "{account:?}");
        }
    }
}
