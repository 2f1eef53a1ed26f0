//! `verify` in random accounts under random policies. Between any two of its calls the function's runs overlap and
//! crash, and nodes launch. It is killed at any call, and so is its cleanup. The account must end like a twin that
//! was never verified.

use std::collections::BTreeSet;
use std::time::Duration;

use nodetag_core::doctor::facts::Facts;
use nodetag_core::execute::job::JobSpec;
use nodetag_core::model::tag::MARKER;
use nodetag_core::model::{
    GroupKind, Inventory, MarkerState, OperationError, PolicyPath, ResourceType, Tags,
};
use nodetag_core::policy::probe::{DEFAULT_KEY, FIRST_VALUE, Probe, SECOND_VALUE};
use nodetag_core::policy::{Policy, Source, store};
use nodetag_core::verify::call::{Answer, Call};
use nodetag_core::verify::cleanup::{Cleanup, probe_to_clean};
use nodetag_core::verify::look::{GroupListener, make_preflight_spec, make_step_spec};
use nodetag_core::verify::outcome::{Outcome, State};
use nodetag_core::verify::preflight::Preflight;
use nodetag_core::verify::removal::Removal;
use nodetag_core::verify::steps::Steps;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::account::Account;
use crate::cloud::{Cloud, NOW, sweep};
use crate::deployment::{Deployment, STEP};
use crate::{doctor, parameters, random};

const GROUP: (&str, &str) = ("prod", "web");
const TIMEOUT: Duration = Duration::from_secs(60);
const GUARDS: [&str; 4] = [
    "",
    "protect: [A, B]",
    "delegate: {teams/a: {keys: '*'}}",
    "{protect: Name, delegate: {teams/a: {keys: B}}}",
];
const TEAMS: [&str; 2] = ["", "{inherit: '*', targets: [volumes, interfaces]}"];

#[derive(Clone, Copy, Debug)]
enum Happening {
    /// So many steps, in one of the function's two environments.
    Work(usize, usize, Index),
    Crash(usize),
    Launch,
}

fn happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        12 => (0..2usize, 0..8usize, any::<Index>()).prop_map(|(at, steps, which)| Happening::Work(at, steps, which)),
        1 => (0..2usize).prop_map(Happening::Crash),
        1 => Just(Happening::Launch),
    ]
}

struct Verified {
    deployment: Deployment<'static>,
    parameters: Vec<Source>,
    happenings: std::vec::IntoIter<Happening>,
    order: Index,
    launches: usize,
    has_crashed: bool,
}

/// Runs borrow it.
fn kept(parameters: &[Source]) -> &'static Policy {
    Box::leak(Box::new(Policy::parse(parameters).unwrap()))
}

fn settle(deployment: &mut Deployment, order: Index) {
    (0..3).for_each(|_| deployment.sweep(order));
}

impl Verified {
    fn account(&mut self) -> &mut Account {
        &mut self.deployment.cloud.groups[0]
    }

    fn run<'a>(
        &mut self,
        spec: impl Into<JobSpec<'a>>,
    ) -> Result<Option<Box<Inventory>>, OperationError> {
        let mut listener = GroupListener::default();
        let cloud = &mut self.deployment.cloud;
        let record = cloud.run_for(sweep(spec), &mut listener, |_, _| {});
        listener.into_group(&record)
    }

    fn preflight(&mut self) -> Option<Preflight> {
        let facts = Facts {
            policy: Ok(self.parameters.clone()),
            ..doctor::healthy()
        };
        let probe = Probe::new(&facts.path, GROUP, None, NOW);
        let inventory = self.run(make_preflight_spec()).unwrap();
        let tag_policy = Ok(self.account().tag_policy.clone());
        Preflight::new(probe, facts, inventory.as_deref(), &tag_policy).ok()
    }

    /// On a nearly full node, two runs can each take the last slot. AWS refuses the second, and the model panics.
    fn has_room_for_a_node(&mut self) -> bool {
        let mut trial = self.account().clone();
        trial.grow();
        trial.run(&Policy::parse(&self.parameters).unwrap());
        trial.can_launch() && trial.resources().all(|(_, tags)| tags.len() < 45)
    }

    fn let_something_happen(&mut self) {
        match self.happenings.next() {
            Some(Happening::Work(at, steps, which)) => {
                (0..steps).for_each(|_| self.deployment.work(at, which))
            }
            Some(Happening::Crash(at)) => {
                self.deployment.crash(at);
                self.has_crashed = true;
            }
            Some(Happening::Launch) if self.has_room_for_a_node() => {
                self.account().launch();
                self.launches += 1;
                self.deployment.send_event();
            }
            _ => {}
        }
    }

    fn replace_parameter(&mut self, name: &str, new: Option<Source>) {
        self.parameters.retain(|stored| stored.name != name);
        self.parameters.extend(new);
        store::sort(&PolicyPath::default(), &mut self.parameters);
        self.deployment.push(kept(&self.parameters));
    }

    fn answer(&mut self, probe: &Probe, call: Call) -> Result<Answer, OperationError> {
        self.let_something_happen();
        let writes = call.writes();
        let inventory = &mut self.account().inventory;
        match call {
            Call::Wait(duration) => {
                let steps = duration.div_duration_f32(STEP) as usize;
                (0..steps).for_each(|step| self.deployment.work(step % 2, self.order));
            }
            Call::Look => return self.run(make_step_spec()).map(Answer::Group),
            Call::RemoveTags => {
                self.deployment.send_event();
                return self.run(&Removal::new(&probe.key)).map(Answer::Group);
            }
            Call::ReadNodegroup => {
                let described = (inventory.tags.clone(), inventory.eks.clone());
                return Ok(Answer::Nodegroup(Some(described)));
            }
            Call::ReadParameters => return Ok(Answer::Parameters(self.parameters.clone())),
            Call::ReadChanges(_) => return Ok(Answer::Changes(self.deployment.history())),
            Call::ReadErrors(_) => return Ok(Answer::Errors(Vec::new())),
            Call::Store(source) => {
                self.replace_parameter(&probe.parameter(), Some(source));
                return Ok(Answer::Stored(1));
            }
            Call::DeleteParameter => self.replace_parameter(&probe.parameter(), None),
            Call::TagNodegroup { .. } => {
                inventory
                    .tags
                    .insert(probe.key.clone(), SECOND_VALUE.into());
            }
            Call::UntagNodegroup { .. } => drop(inventory.tags.remove(&probe.key)),
            Call::DeleteAsgTag { .. } => {
                self.account().asg().tags.remove(&probe.key);
                self.account().asg().propagating.remove(&probe.key);
            }
        }
        if writes {
            self.deployment.send_event();
        }
        Ok(Answer::Done)
    }

    fn take_steps(&mut self, preflight: &Preflight, most_calls: usize) -> Vec<Outcome> {
        let mut steps = Steps::new(preflight, TIMEOUT);
        for _ in 0..most_calls {
            let Some(call) = steps.next(self.deployment.now) else {
                break;
            };
            let answer = self.answer(&preflight.probe, call);
            steps.record(answer, self.deployment.now);
        }
        steps.outcomes().to_vec()
    }

    /// As `--cleanup` does, knowing only the group.
    fn clean_up(&mut self, most_calls: usize) -> State {
        let path = PolicyPath::default();
        let probe = probe_to_clean(&path, &self.parameters, Some(GROUP), None, NOW).unwrap();
        let mut cleanup = Cleanup::new(&probe);
        for _ in 0..most_calls {
            let Some(call) = cleanup.next() else { break };
            cleanup.record(self.answer(&probe, call));
        }
        cleanup.finish(probe.options()).state
    }
}

/// Not the markers' text: the function brings any marker that it reads up to date.
fn marked(account: &mut Account) -> BTreeSet<String> {
    let with_marker = account
        .resources()
        .filter(|(_, tags)| tags.contains_key(MARKER));
    with_marker.map(|(id, _)| id.clone()).collect()
}

/// The tag, or a claim to it.
fn has_a_probe(account: &mut Account) -> bool {
    let asg = account.asg().name.clone();
    let has_it = |id: &str, tags: &Tags| {
        let resource_type = if id == asg {
            ResourceType::Asg
        } else {
            ResourceType::Instance
        };
        let is_claimed =
            |value| MarkerState::from_tags(resource_type, tags).owns(DEFAULT_KEY, value);
        tags.contains_key(DEFAULT_KEY) || is_claimed(FIRST_VALUE) || is_claimed(SECOND_VALUE)
    };
    let on_nodegroup = account.inventory.tags.contains_key(DEFAULT_KEY);
    on_nodegroup || account.resources().any(|(id, tags)| has_it(id, tags))
}

proptest! {
    // Most random accounts are not managed groups, and a long search would run out of rejections.
    #![proptest_config(ProptestConfig { max_local_rejects: u32::MAX, ..random::config(120) })]

    #[test]
    fn the_account_ends_as_if_it_had_never_been_verified(
        account in random::account().prop_filter("managed", |account| account.inventory.group.kind() == GroupKind::Managed),
        (policy, guard, team) in (random::policy(false), select(&GUARDS[..]), select(&TEAMS[..])),
        happenings in vec(happening(), 0..80),
        (killed_at, cleanup_killed_at) in (option::weighted(0.7, 0..40usize), 0..8usize),
        order in any::<Index>(),
    ) {
        let policy = policy.to_string();
        let stored = parameters(&[("policy", &policy), ("guard", guard), ("teams/a", team), ("table.csv", random::TABLE)]);
        let mut twin = Deployment::new(Cloud::new(vec![account]), kept(&stored), 1);
        settle(&mut twin, order);
        let mut verified = Verified {
            deployment: Deployment::new(Cloud::new(twin.cloud.groups.clone()), kept(&stored), 1),
            parameters: stored.clone(),
            happenings: happenings.into_iter(),
            order,
            launches: 0,
            has_crashed: false,
        };
        let Some(preflight) = verified.preflight() else { return Ok(()) };

        let outcomes = verified.take_steps(&preflight, killed_at.unwrap_or(usize::MAX));
        // A crash can lose a line of the log.
        let is_sound = |outcome: &Outcome| outcome.state == State::Ok || verified.has_crashed;
        prop_assert!(outcomes.iter().all(is_sound), "{outcomes:?}\n{:?}", verified.account());
        prop_assert!(killed_at.is_some() || outcomes.len() == 5);

        verified.clean_up(cleanup_killed_at);
        prop_assert_eq!(verified.clean_up(usize::MAX), State::Ok);
        prop_assert_eq!(&verified.parameters, &stored);
        prop_assert!(!has_a_probe(verified.account()), "{:?}", verified.account());
        if verified.launches == 0 {
            let (found, never_verified) = (verified.account(), &mut twin.cloud.groups[0]);
            prop_assert!(found.holdings() == never_verified.holdings(), "{found:?}{never_verified:?}");
            prop_assert!(marked(found).is_subset(&marked(never_verified)), "{found:?}");
        }
        verified.deployment.finish_runs(order);
        settle(&mut verified.deployment, order);
        prop_assert!(!has_a_probe(verified.account()), "it came back:\n{:?}", verified.account());
    }
}
