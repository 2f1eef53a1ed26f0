//! Takes changes back, by one rule: afterwards the tags are those that there would be without them.
//!
//! 1. `log` or `report` reads the input into a `history`.
//! 2. `chain` works out how each key was, and `launch` which instances launched with the mistake. That gives a `goal`
//!    for each key.
//! 3. `stored` asks what the stored policy makes of those goals.
//! 4. `restore` turns them into intents, which pass through the same planner and writer as a policy's.
//!
//! Say that a mistake changed `CostCenter` from `1001` to `9999`:
//!
//! | Since then                                               | So `undo`                                   |
//! |----------------------------------------------------------|---------------------------------------------|
//! | nothing happened                                         | restores `1001`, with its flag and owner    |
//! | the function pruned, replaced or stopped propagating it  | does the same                               |
//! | somebody put `1001` back                                 | has nothing to do                           |
//! | somebody set `2002`                                      | leaves it, with a `changed-since` finding   |
//! | somebody set `2002`, and the mistake overwrote that too  | restores `2002`                             |
//! | a node launched with `9999`, or without the key          | gives it what it would launch with now      |
//! | the stored policy has come to set `3003`                 | leaves it, with a `still-wanted` finding    |
//!
//! The rule has exceptions. The test `tests/core/twin/exceptions.rs` lists them all.

mod chain;
mod goal;
pub mod history;
mod launch;
pub mod log;
pub mod report;
mod restore;
mod stored;

use std::borrow::Cow;

use self::goal::Goals;
use self::history::History;
use self::restore::Restorer;
use self::stored::StoredPolicy;
use crate::execute::job::JobSpec;
use crate::execute::read::spec::{GroupFilter, ReadSpec};
use crate::model::Inventory;
use crate::plan::context::{Context, PlanMode, Purpose, RunContext};
use crate::plan::intent_source::{GroupIntents, IntentSource};
use crate::plan::run_stages;
use crate::policy::Policy;

pub struct Undo<'a> {
    pub history: &'a History,
    /// The stored one, which has no rules if there is none.
    pub policy: &'a Policy,
    /// The commands that `still-wanted` advises: one for each parameter that was different at the window's start.
    pub rollbacks: &'a [String],
}

impl<'a> From<&'a Undo<'a>> for JobSpec<'a> {
    fn from(undo: &'a Undo) -> Self {
        let mut reads = ReadSpec::from_policy(undo.policy);
        reads.groups = GroupFilter::Listed(&undo.history.groups);
        Self {
            reads,
            intent_source: Some(undo),
        }
    }
}

impl IntentSource for Undo<'_> {
    fn purpose(&self) -> Purpose {
        Purpose::Undo
    }

    fn policy(&self) -> &Policy {
        self.policy
    }

    fn for_group<'a>(&'a self, context: &Context<'a>) -> Box<dyn GroupIntents + 'a> {
        let inventory = context.inventory;
        let mut goals = goal::goals(self.history, inventory);
        if self.policy.may_match(inventory) {
            // The goals depend neither on the user's approval nor on this run's write results.
            let mut run = context.run;
            (run.approval, run.write_results) = (None, None);
            let restore = |goals: &Goals| {
                let mut restorer = self.make_restorer(Cow::Borrowed(goals), inventory);
                run_stages(&mut restorer, &context.with_run(run))
            };
            let stored = StoredPolicy {
                policy: self.policy,
                inventory,
                run: RunContext {
                    plan_mode: PlanMode::Function,
                    ..run
                },
                is_from_the_log: self.history.is_from_the_log,
                restore: &restore,
            };
            stored.revise(&mut goals);
        }
        Box::new(self.make_restorer(Cow::Owned(goals), inventory))
    }
}

impl Undo<'_> {
    fn make_restorer<'a>(
        &'a self,
        goals: Cow<'a, Goals>,
        inventory: &'a Inventory,
    ) -> Restorer<'a> {
        Restorer {
            history: self.history,
            inventory,
            goals,
            rollbacks: self.rollbacks,
            asg: None,
        }
    }
}
