//! Tests undo's one rule: afterwards the tags are those that there would be without the mistake.
//!
//! An account suffers a bad push or `apply` and has it taken back, while runs overlap and crash, nodes launch and
//! people change tags. Its twin gets the same launches and changes, but no mistake. The two must end alike.

mod exceptions;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nodetag_core::model::{Group, GroupKind, TagPolicy};
use nodetag_core::policy::Policy;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::Value;

use self::exceptions::is_derived;
use crate::account::{Account, Holding, printed};
use crate::cloud::{Cloud, function_sweep};
use crate::deployment::{APPLY, Deployment};
use crate::stories::{Happening, Mistake, Start, Story, story};
use crate::{policy, random};

fn converge(cloud: &mut Cloud, policy: &Policy) {
    for _ in 0..5 {
        let calls = cloud.calls.len();
        cloud.run_job(function_sweep(policy), |_, _| {});
        if cloud.calls.len() == calls {
            return;
        }
    }
    panic!("the policy does not converge");
}

struct Twins<'a> {
    real: Deployment<'a>,
    twin: Cloud,
    twins_policy: &'a Policy,
    /// Whether nodes launch, and people change tags.
    is_eventful: bool,
    order: Index,
    /// The keys that people have changed.
    retagged: BTreeSet<(Group, String)>,
}

impl Twins<'_> {
    fn undergo(&mut self, happening: &Happening) {
        match *happening {
            Happening::Work(at, step) => self.real.work(at, step),
            Happening::Wait(seconds) => self.real.now += Duration::from_secs(seconds),
            Happening::Crash(at) => self.real.crash(at),
            _ if !self.is_eventful => {}
            Happening::Launch(group) => {
                if group.get(&self.real.cloud.groups).can_launch() {
                    self.in_both(group, Account::grow);
                }
            }
            Happening::RetagGroup(group, key) => self.retag(group, key, |account| {
                let tag = account.inventory.tags.entry(key.into());
                tag.and_modify(|value| value.push('+'));
            }),
            Happening::TagByHand(group, node, key) => {
                // A tag that is set between a run's read and its write is overwritten, and not logged.
                self.real.sweep(self.order);
                let value = format!("by hand at {:?}", self.real.now);
                self.retag(group, key, |account| {
                    let nodes = account.resources().filter(|(id, _)| !id.ends_with("asg"));
                    let mut nodes: Vec<_> = nodes.map(|(_, tags)| tags).collect();
                    if !nodes.is_empty() {
                        node.get_mut(&mut nodes).insert(key.into(), value.clone());
                    }
                });
            }
        }
    }

    fn retag(&mut self, group: Index, key: &str, change: impl Fn(&mut Account)) {
        let retagged = group.get(&self.real.cloud.groups).inventory.group.clone();
        self.retagged.insert((retagged, key.to_owned()));
        self.in_both(group, change);
    }

    fn in_both(&mut self, group: Index, change: impl Fn(&mut Account)) {
        change(group.get_mut(&mut self.real.cloud.groups));
        change(group.get_mut(&mut self.twin.groups));
        self.real.send_event();
        converge(&mut self.twin, self.twins_policy);
    }
}

/// By resource and key: the real tag, and the twin's.
type Differences = BTreeMap<(String, String), [Option<Holding>; 2]>;

fn differences(real: &mut Account, twin: &mut Account) -> Differences {
    let both = [real.holdings(), twin.holdings()];
    let mut differences = Differences::new();
    for tag in both.iter().flat_map(BTreeMap::keys) {
        let [found, expected] = both.each_ref().map(|holdings| holdings.get(tag).cloned());
        if found != expected {
            differences.insert(tag.clone(), [found, expected]);
        }
    }
    differences
}

/// Plays out the story. Gives a trace of what was done, and each unexcused difference from the twin.
fn tell(story: &Story) -> (String, Differences) {
    let mended = match &story.mistake {
        Mistake::PushedAndMended(mended) => mended,
        Mistake::Applied | Mistake::PushedAndRolledBack => &story.good,
    };
    let guarded = |text| policy(&format!("protect: {:?}\n---\n{text}", story.protected));
    let [good, bad, mended] = [&story.good, &story.bad, mended].map(guarded);
    let starts = story.groups.iter().enumerate();
    let mut twin = Cloud::new(starts.map(|(at, start)| start.account(at)).collect());
    twin.run(&good);
    converge(&mut twin, &good);
    let real = Cloud::new(twin.groups.clone());
    converge(&mut twin, &mended);
    let mut twins = Twins {
        real: Deployment::new(real, &good, story.groups_per_chunk),
        twin,
        twins_policy: &mended,
        is_eventful: !matches!(story.mistake, Mistake::PushedAndMended(_)),
        order: story.order,
        retagged: BTreeSet::new(),
    };

    match story.mistake {
        Mistake::Applied => twins.real.begin(APPLY, &bad),
        _ => twins.real.push(&bad),
    }
    story
        .before_rollback
        .iter()
        .for_each(|next| twins.undergo(next));
    if story.mistake != Mistake::Applied {
        twins.real.push(&mended);
    }
    story
        .after_rollback
        .iter()
        .for_each(|next| twins.undergo(next));

    let real = &mut twins.real;
    real.finish_runs(story.order);
    let unclaimed = real.unclaimed();
    let mut undone = Vec::new();
    if let Some((calls, then_sweeps)) = story.interruption {
        undone = real.undo(calls);
        if then_sweeps {
            real.sweep(story.order);
        }
    }
    undone.extend(real.undo(usize::MAX));
    converge(&mut real.cloud, &mended);
    let done = real.trace() + &undone.iter().map(printed).collect::<String>();
    (done, twins.unexcused(story, &unclaimed))
}

proptest! {
    #![proptest_config(random::config(200))]

    /// The launch template gives the instance `B=x`, which the stored policy removes. The volume's outcome must not be
    /// computed from that value.
    #[test]
    fn undo_does_not_copy_a_value_that_it_deletes_from_the_source(index in any::<Index>()) {
        let create_steps = |environment, count| vec![Happening::Work(environment, index); count];
        let story = Story {
            groups: vec![Start::create_empty(&[("A", "x")], &[("B", "x")])],
            groups_per_chunk: 1,
            good: r#"{"remove": ["B"]}"#.into(),
            bad: r#"{"tags": {"B": ["{tag:A}", "z"]}}"#.into(),
            protected: &["*"],
            mistake: Mistake::PushedAndRolledBack,
            before_rollback: [create_steps(0, 6), vec![Happening::Launch(index)], create_steps(1, 3)].concat(),
            after_rollback: [create_steps(0, 3), create_steps(1, 1)].concat(),
            interruption: None,
            order: index,
        };
        let (done, differences) = tell(&story);
        prop_assert!(!done.contains("vol-0 B: z > x"), "{done}");
        prop_assert!(differences.is_empty(), "{differences:#?}\n{done}");
    }

    #[test]
    fn after_an_undo_the_tags_are_those_of_a_twin_that_never_had_the_mistake(story in story()) {
        let (done, differences) = tell(&story);
        prop_assert!(differences.is_empty(), "{differences:#?}\n{done}");
    }

    /// One run at a time, with hints, placeholders, and rules that match on tags.
    #[test]
    fn so_they_are_under_any_policy_while_there_is_room(
        mut account in random::account(),
        (mut good, bad) in (random::policy(false), random::policy(true)),
        is_an_apply in any::<bool>(),
        order in any::<Index>(),
    ) {
        // Undo writes nothing that `never_touch` or the tag policy forbids.
        good["rules"].as_array_mut().unwrap().iter_mut().for_each(|rule| rule["never_touch"] = "Unused".into());
        account.tag_policy = TagPolicy::default();
        let policies = [good.clone(), bad.clone()];
        let [good, bad] = [good, bad].map(|json| policy(&json.to_string()));
        let mut twin = Cloud::new(vec![account]);
        converge(&mut twin, &good);
        let could_launch = twin.groups[0].can_launch();
        let mut real = Deployment::new(Cloud::new(twin.groups.clone()), &good, 1);
        if is_an_apply {
            real.begin(APPLY, &bad);
        } else {
            real.push(&bad);
        }
        real.sweep(order);
        real.push(&good);
        real.sweep(order);
        let was_full = real.cloud.groups[0].resources().any(|(_, tags)| tags.len() >= 47);
        let undone: String = real.undo(usize::MAX).iter().map(printed).collect();
        converge(&mut real.cloud, &good);

        let launch_has_room = twin.groups[0].inventory.templates.iter().all(|template| template.instance_tags.len() < 40);
        let has_room = launch_has_room && real.cloud.groups[0].resources().all(|(_, tags)| tags.len() < 47);
        let mut differences = differences(&mut real.cloud.groups[0], &mut twin.groups[0]);
        if is_an_apply {
            let by_function = |key: &String| real.changed_by_function.iter().any(|(_, changed)| changed == key);
            let reads_tags = |rule: &Value| rule["match"]["tags"].is_object() || rule["except"]["tags"].is_object();
            let is_self_managed = twin.groups[0].inventory.group.kind() == GroupKind::SelfManaged;
            let may_change_the_match = is_self_managed && policies[0]["rules"].as_array().unwrap().iter().any(reads_tags);
            differences.retain(|(_, key), _| !(by_function(key) && (may_change_the_match || is_derived(&policies, key))));
            differences.retain(|(id, key), [found, _]| {
                let is_left = undone.lines().any(|line| line.starts_with(&format!("! changed-since {key} ")) && line.contains(id.as_str()));
                let report_lacks_a_prune = was_full && by_function(key) && found.is_none() && is_left;
                !report_lacks_a_prune
            });
        }
        prop_assert!(!has_room || !could_launch || differences.is_empty(), "{differences:#?}\n{}{undone}", real.trace());
    }
}
