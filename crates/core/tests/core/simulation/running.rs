//! One run, step by step, with a check of each write that it sends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nodetag_core::execute::read::schedule::ShuffleSeed;
use nodetag_core::execute::run::{Reply, Run, Step};
use nodetag_core::execute::write::batch::{Batch, BatchEntry};
use nodetag_core::execute::write::writer::{WriteReply, WriteStep};
use nodetag_core::model::tag::MARKER;
use nodetag_core::model::{MarkerState, OperationError, ResourceType, Tag, TagOperation, Tags};
use nodetag_core::report::finding::Finding;
use proptest::sample::Index;

use super::world::World;
use crate::account::FORBIDDEN;
use crate::cloud::Heard;

/// Starts a run in this environment, answers one of its steps, or ends it.
pub fn work(world: &mut World, environment: &mut Option<Running>, step: Index) {
    match environment {
        Some(running) if running.steps.is_empty() => *environment = None,
        Some(running) => running.answer(step, world),
        None if std::mem::take(&mut world.has_events) => *environment = Some(Running::new(world)),
        None => {}
    }
}

/// A resource as a run knows it.
struct Known {
    asg: String,
    tags: Tags,
    /// An ASG's keys that propagate.
    propagating: BTreeSet<String>,
    /// The writes that the run has seen or made.
    writes: usize,
}

/// One run, and what the checks need to know of it.
pub struct Running {
    run: Run<'static>,
    steps: Vec<Step>,
    began: Duration,
    changes_before: usize,
    known: BTreeMap<String, Known>,
    /// How many changes there had been when each group's members were read.
    changes_when_read: BTreeMap<String, usize>,
    /// The keys whose value EC2 has refused on an instance.
    refused: BTreeSet<String>,
}

impl Running {
    fn new(world: &mut World) -> Self {
        let shuffle = ShuffleSeed(world.cloud.calls.len() as u64);
        let mut running = Self {
            run: Run::new(world.job(), world.cloud.discover(), shuffle),
            steps: Vec::new(),
            began: world.now,
            changes_before: world.changes.len(),
            known: BTreeMap::new(),
            changes_when_read: BTreeMap::new(),
            refused: BTreeSet::new(),
        };
        for asg in world
            .cloud
            .groups
            .iter()
            .flat_map(|group| &group.inventory.asg)
        {
            running
                .note_read(&asg.name, &asg.name, &asg.tags, world)
                .propagating = asg.propagating.clone();
        }
        running.take_steps(world);
        running
    }

    fn note_read(&mut self, asg: &str, id: &str, tags: &Tags, world: &World) -> &mut Known {
        let writes = world.writes.get(id).copied().unwrap_or(0);
        let known = Known {
            asg: asg.to_owned(),
            tags: tags.clone(),
            propagating: BTreeSet::new(),
            writes,
        };
        self.known
            .entry(id.to_owned())
            .insert_entry(known)
            .into_mut()
    }

    fn take_steps(&mut self, world: &mut World) {
        let mut heard = Heard::default();
        for step in self.run.next(world.now - self.began, None, &mut heard) {
            if let Step::Write(_, WriteStep::Send(round)) = &step {
                let members = round.iter().flat_map(|batch| &batch.entries);
                for member in members {
                    self.check_write(member, world);
                    self.check_limits(member, world);
                }
            }
            self.steps.push(step);
        }
        for group in &heard.finished {
            let held = Finding::all_of(group).filter(|finding| finding.code == "held");
            world
                .held
                .extend(held.map(|finding| (group.group.clone(), finding.key.unwrap())));
        }
        let mut errors = heard.finished.iter().flat_map(|group| &group.errors);
        world.has_events |= errors.any(|problem| problem.class.is_retryable());
    }

    fn answer(&mut self, which: Index, world: &mut World) {
        let step = self.steps.remove(which.index(self.steps.len()));
        let was_pushed = world.changes[self.changes_before..]
            .iter()
            .any(|(_, asg)| asg.is_none());
        let reply = world.cloud.answer(step, was_pushed);
        match &reply {
            Reply::Members(_, groups) => {
                for inventory in groups.iter().map(|group| &group.inventory) {
                    let asg = inventory.group.asg().unwrap();
                    self.changes_when_read
                        .insert(asg.to_owned(), world.changes.len());
                    for resource in &inventory.resources {
                        self.note_read(asg, &resource.id, &resource.tags, world);
                    }
                }
            }
            Reply::Write(_, WriteReply::Sent(results)) => self.check_results(results, world),
            _ => {}
        }
        self.run.record(reply);
        self.take_steps(world);
    }

    /// At the moment when a write is sent.
    fn check_write(&self, member: &BatchEntry, world: &World) {
        let id = &member.resource.id;
        let asg = &self.known[id].asg;
        let is_there =
            |tag: &Tag| &*tag.key != MARKER && self.known[id].tags.contains_key(&*tag.key);
        let overwrites = member.write.tags.iter().any(is_there);
        for (at, (when, what)) in world.changes.iter().enumerate().skip(self.changes_before) {
            if what.as_ref().is_none_or(|name| name == asg) {
                assert!(
                    world.now - *when <= Duration::from_secs(5),
                    "a write from an input that changed long ago"
                );
                assert!(
                    !overwrites || at >= self.changes_when_read[asg],
                    "an overwrite from an input that had changed"
                );
            }
        }
        for tag in member.write.tags.iter().filter(|tag| tag.propagate) {
            let is_known = &*tag.value == FORBIDDEN && self.refused.contains(&*tag.key);
            assert!(
                !is_known || member.write.operation == TagOperation::Delete,
                "{asg} is to propagate a value that the run saw refused"
            );
        }
    }

    /// Each key is one that the stack allows. A protected one is added, put back, or somebody else's on a new resource.
    fn check_limits(&self, member: &BatchEntry, world: &World) {
        let id = &member.resource.id;
        let known = &self.known[id];
        let marker = MarkerState::from_tags(member.resource.resource_type, &known.tags);
        let is_new = world.cloud.groups.iter().any(|group| group.is_new(id));
        for tag in member.write.tags.iter().filter(|tag| &*tag.key != MARKER) {
            assert!(
                world.allowed_keys.allows(&tag.key),
                "{tag:?} is not allowed"
            );
            let Some(old) = known
                .tags
                .get(&*tag.key)
                .filter(|_| world.is_protected(&tag.key))
            else {
                continue;
            };
            let is_set = member.write.operation == TagOperation::Set;
            let keeps_the_value = is_set && *tag.value == **old;
            let is_drift = is_set && marker.owns(&tag.key, &tag.value);
            let is_routine = is_new && !marker.owns(&tag.key, old);
            assert!(
                keeps_the_value || is_drift || is_routine,
                "{id}: {old} became {tag:?}"
            );

            let is_stopped = known.propagating.contains(&*tag.key) && !tag.propagate;
            let is_a_launch_risk = tag.value.contains(FORBIDDEN);
            // Overlapping runs can leave a marker that claims an earlier value, which then counts as drift. The value is
            // restored without its flag if no instance can test it.
            let is_stale_claim = is_drift && !keeps_the_value;
            assert!(
                !is_stopped
                    || is_a_launch_risk
                    || is_stale_claim
                    || world.has_drifted(id, &tag.key),
                "{id}: {tag:?} stops propagating"
            );
        }
    }

    /// Each tag that nodetag wrote is claimed, unless the marker came from a run that had not seen it.
    fn check_results(
        &mut self,
        results: &[(Batch, Result<(), OperationError>)],
        world: &mut World,
    ) {
        let mut raced = BTreeSet::new();
        for (batch, result) in results {
            if result.is_err() {
                let forbidden = batch
                    .write()
                    .tags
                    .iter()
                    .filter(|tag| &*tag.value == FORBIDDEN);
                if batch
                    .entries
                    .iter()
                    .all(|member| member.resource.resource_type == ResourceType::Instance)
                {
                    self.refused
                        .extend(forbidden.map(|tag| tag.key.to_string()));
                }
                continue;
            }
            for id in batch.entries.iter().map(|member| &member.resource.id) {
                let writes = world.writes.entry(id.clone()).or_default();
                let known = self.known.get_mut(id).unwrap();
                if *writes == known.writes {
                    world.written_in_a_race.remove(id);
                } else {
                    world.written_in_a_race.insert(id.clone());
                    raced.insert(id);
                }
                *writes += 1;
                known.writes += 1;
            }
        }
        world.check_renames(&raced);
        let unclaimed = world.unclaimed();
        for claim @ (id, key) in unclaimed.difference(&world.lost_in_a_race) {
            assert!(
                raced.contains(id) || world.inherited_unclaimed.contains(claim),
                "the marker of {id} does not claim {key}"
            );
        }
        world.lost_in_a_race = unclaimed;
    }
}
