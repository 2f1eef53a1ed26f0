//! Keeps an undo from fighting the stored policy. It plans that policy on what-if copies of the group, and writes
//! nothing. That answers two questions.
//!
//! Did the function make a later change? If the policy would prune the bad value, and the value is gone, then
//! nobody else changed it. So the key is restored, and is not `changed-since`.
//!
//! Would the function change a restored tag again? Say that `Team` was `web`, and is now `bad`:
//!
//! | The policy would turn `web` into | And `bad` into         | So `undo`                           |
//! |----------------------------------|------------------------|-------------------------------------|
//! | `web`                            | anything               | restores `web`                      |
//! | `shop`                           | `shop`                 | leaves it, as `still-wanted`        |
//! | `web`, not propagating           | `bad`, not propagating | restores `web`, but not propagating |
//!
//! Two cases are restored even though the policy wants something else:
//!
//! - A deleted key that the policy would rename. The next run needs its value for the new key.
//! - A protected key. The function would only hold the change, so the bad value would stay.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::goal::{Goal, Goals, Verdict, Wanted, looks_alike};
use crate::model::{Inventory, TagState};
use crate::plan::change::{Blocked, Change};
use crate::plan::context::RunContext;
use crate::plan::{Plan, plan_group};
use crate::policy::Policy;

pub(super) struct StoredPolicy<'a> {
    pub policy: &'a Policy,
    pub inventory: &'a Inventory,
    pub run: RunContext<'a>,
    pub is_from_the_log: bool,
    /// Plans an undo to these goals.
    pub restore: &'a dyn Fn(&Goals) -> Plan,
}

/// A resource's id, and a key.
type Slot = (String, Arc<str>);

fn iter_changes(plan: &Plan) -> impl Iterator<Item = (Slot, &Change)> {
    let changes = plan.iter_changes();
    changes.map(|(plan, change)| ((plan.resource.id.clone(), change.key.clone()), change))
}

/// What a plan changes each key to.
fn changes(plan: &Plan) -> HashMap<Slot, Option<TagState>> {
    let changed = iter_changes(plan).filter(|(_, change)| change.is_change());
    changed
        .map(|(slot, change)| (slot, change.after.clone()))
        .collect()
}

fn held(plan: &Plan) -> HashSet<Slot> {
    let held = iter_changes(plan).filter(|(_, change)| change.has_held_finding());
    held.map(|(slot, _)| slot).collect()
}

fn goal_of<'g>(goals: &'g mut Goals, (resource, key): &Slot) -> &'g mut Goal {
    let goal = goals
        .get_mut(resource)
        .and_then(|of_keys| of_keys.get_mut(key));
    goal.expect("an undo changes only keys that have a goal")
}

/// Whether the policy, left to itself, ends with the expected tag. It also counts if the only difference is that
/// nodetag's own value propagates, unless the function is holding a change to that key.
fn is_reached(outcome: Option<&TagState>, expected: Option<&TagState>, is_held: bool) -> bool {
    let is_propagated = |(outcome, expected): (&TagState, &TagState)| {
        outcome.owned && expected.owned && outcome.propagate && outcome.value == expected.value
    };
    outcome == expected || (!is_held && outcome.zip(expected).is_some_and(is_propagated))
}

impl StoredPolicy<'_> {
    pub fn revise(&self, goals: &mut Goals) {
        self.recognise_its_changes(goals);
        // The ASG comes first, as late launches get what it ends up with.
        let asg = self.inventory.group.asg();
        if asg.is_some_and(|asg| goals.contains_key(asg)) {
            self.avoid_fights(goals, |id| Some(id) == asg);
        }
        self.avoid_fights(goals, |id| Some(id) != asg);
    }

    /// The policy's plan once the undo is applied.
    fn plan_after(&self, undo: &Plan) -> Plan {
        plan_group(&undo.simulate_writes(self.inventory), self.policy, self.run)
    }

    /// How some of the keys that have a goal are now.
    fn current(
        &self,
        goals: &Goals,
        is_chosen: fn(&Goal) -> bool,
    ) -> BTreeMap<Slot, Option<TagState>> {
        let mut current = BTreeMap::new();
        for resource in self.inventory.iter_resources() {
            let of_keys = goals.get(&resource.id).into_iter().flatten();
            for (key, _) in of_keys.filter(|(_, goal)| is_chosen(goal)) {
                current.insert((resource.id.to_owned(), key.clone()), resource.get_tag(key));
            }
        }
        current
    }

    /// Finds keys that look `changed-since` but that the function itself changed, and has them restored after all.
    fn recognise_its_changes(&self, goals: &mut Goals) {
        let changed = self.current(goals, |goal| {
            goal.verdict == Verdict::ChangedSince || goal.unexplained_stop.is_some()
        });
        if changed.is_empty() {
            return;
        }
        let mut as_left = Goals::new();
        for slot @ (resource, key) in changed.keys() {
            let left = goal_of(goals, slot).left.clone();
            let goal = Goal {
                wanted: Wanted::Tag(left.clone()),
                verdict: Verdict::Restore,
                left,
                unexplained_stop: None,
                renamed_from: None,
            };
            let of_keys = as_left.entry(resource.clone()).or_default();
            of_keys.insert(key.clone(), goal);
        }
        let with_the_mistake = self.plan_after(&(self.restore)(&as_left));
        for (slot, outcome) in changes(&with_the_mistake) {
            let now = changed.get(&slot);
            if now.is_some_and(|now| looks_alike(outcome.as_ref(), now.as_ref())) {
                let goal = goal_of(goals, &slot);
                goal.verdict = Verdict::Restore;
                goal.unexplained_stop = None;
            }
        }
        // A value's source may have changed since the function wrote it. So where the policy gives the key a
        // value, any value that nodetag owns counts as the function's work.
        let without_it = self.plan_after(&(self.restore)(goals));
        for (slot, change) in iter_changes(&with_the_mistake).chain(iter_changes(&without_it)) {
            let is_owned = matches!(changed.get(&slot), Some(Some(now)) if now.owned);
            let value = change.intent.desired();
            if is_owned && value.is_some() {
                goal_of(goals, &slot).verdict = Verdict::Restore;
            }
        }
    }

    /// Finds restored values of other people that the function would now hold, with what the policy wants there.
    /// If the log shows that the function replaced such a value, it was drift or on a new resource. The function
    /// would have replaced it without the mistake too.
    fn taken_from_others(&self, plan: &Plan, goals: &Goals) -> Vec<(Slot, Option<TagState>)> {
        let mut taken = Vec::new();
        for (slot, change) in iter_changes(plan).filter(|_| self.is_from_the_log) {
            let (Some(Blocked::Held), Some(theirs)) = (&change.blocked, &change.current) else {
                continue;
            };
            let goal = goals.get(&slot.0).and_then(|of_keys| of_keys.get(&slot.1));
            let was_replaced = |goal: &Goal| {
                goal.left
                    .as_ref()
                    .is_none_or(|left| left.value != theirs.value)
            };
            if !theirs.owned && goal.is_some_and(was_replaced) {
                taken.push((slot, change.proposed.clone()));
            }
        }
        taken
    }

    /// Leaves out each restored tag that the policy would change again. If the policy would not reach the same
    /// result from the bad tag, `undo` writes that result itself.
    ///
    /// Each such write can change what the policy does to other keys, so this repeats. It ends because only such a
    /// write reopens other keys, and each key gets at most one.
    fn avoid_fights(&self, goals: &mut Goals, is_chosen: impl Fn(&str) -> bool) {
        let mut judged = Judged::default();
        loop {
            let undo = (self.restore)(goals);
            let mut restored = changes(&undo);
            restored.retain(|(resource, _), _| is_chosen(resource));
            if restored.is_empty() && judged.left_out.is_empty() {
                return;
            }
            let afterwards = self.plan_after(&undo);
            for (slot, change) in iter_changes(&afterwards) {
                let gives_its_value = change.transfers_value_to().is_some();
                if gives_its_value || judged.is_restored_for_its_rename(&slot) {
                    restored.remove(&slot);
                    judged.renamed.insert(slot);
                }
            }
            let mut outcomes = changes(&afterwards);
            let changed_again = outcomes.extract_if(|slot, _| restored.contains_key(slot));
            let mut changed_again: Vec<_> = changed_again.collect();
            let taken_before = self.taken_from_others(&afterwards, goals).into_iter();
            changed_again.extend(taken_before.filter(|(slot, _)| restored.contains_key(slot)));
            if !changed_again.is_empty() {
                judged.leave_out(changed_again, goals);
                continue;
            }

            let is_left_out = |goal: &Goal| matches!(goal.verdict, Verdict::StillWanted(_));
            let mut endings = self.current(goals, is_left_out);
            endings.extend(outcomes);
            let written = judged.write_what_is_not_reached(endings, &held(&afterwards), goals);
            if written.is_empty() {
                return;
            }
            judged.reopen_beside(&written, goals);
        }
    }
}

/// What has been decided so far about the keys that the policy would change again.
#[derive(Default)]
struct Judged {
    /// With the round in which it was left out, and what the policy would make of the restored tag.
    left_out: HashMap<Slot, (usize, Option<TagState>)>,
    round: usize,
    written_instead: HashSet<Slot>,
    /// Old keys whose restored value the policy would move to the right key.
    renamed: HashSet<Slot>,
}

impl Judged {
    fn is_restored_for_its_rename(&self, slot: &Slot) -> bool {
        self.renamed.contains(slot) && self.written_instead.contains(slot)
    }

    fn leave_out(&mut self, changed_again: Vec<(Slot, Option<TagState>)>, goals: &mut Goals) {
        self.round += 1;
        for (slot, outcome) in changed_again {
            goal_of(goals, &slot).verdict = Verdict::StillWanted(outcome.clone());
            if !self.written_instead.contains(&slot) {
                self.left_out.insert(slot, (self.round, outcome));
            }
        }
    }

    /// Gives the keys that undo writes after all. `endings` is how the policy would leave each key.
    /// Only those of the earliest round are written, because later outcomes assumed that these keys stay as they are.
    fn write_what_is_not_reached(
        &mut self,
        endings: BTreeMap<Slot, Option<TagState>>,
        held: &HashSet<Slot>,
        goals: &mut Goals,
    ) -> Vec<Slot> {
        let mut unreached = Vec::new();
        for (slot, ending) in endings {
            let Some((round, expected)) = self.left_out.get(&slot).cloned() else {
                continue;
            };
            if is_reached(ending.as_ref(), expected.as_ref(), held.contains(&slot)) {
                goal_of(goals, &slot).verdict = Verdict::StillWanted(ending);
            } else {
                unreached.push((round, slot, expected));
            }
        }
        let mut written = Vec::new();
        for (_, slot, expected) in unreached.into_iter().min_set_by_key(|(round, ..)| *round) {
            let goal = goal_of(goals, &slot);
            goal.verdict = Verdict::Restore;
            // An old key gets its own value back, as the right key may have no other source.
            if !self.renamed.contains(&slot) {
                goal.wanted = Wanted::Tag(expected);
            }
            self.left_out.remove(&slot);
            self.written_instead.insert(slot.clone());
            written.push(slot);
        }
        written
    }

    /// Reopens the keys that these writes may affect. Those are all that were left out on the same
    /// resources, and on any other resource where one of the written keys was left out.
    fn reopen_beside(&mut self, written: &[Slot], goals: &mut Goals) {
        let keys: HashSet<_> = written.iter().map(|(_, key)| key).collect();
        let with_those_keys = self.left_out.keys().filter(|(_, key)| keys.contains(key));
        let affected = written.iter().chain(with_those_keys);
        let resources: HashSet<_> = affected.map(|(resource, _)| resource.clone()).collect();
        for (slot, _) in self
            .left_out
            .extract_if(|(resource, _), _| resources.contains(resource))
        {
            goal_of(goals, &slot).verdict = Verdict::Restore;
        }
    }
}
