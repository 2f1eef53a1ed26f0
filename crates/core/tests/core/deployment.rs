//! An account with the function in it: runs that overlap, their log, and a person's `apply` and `undo`.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use nodetag_core::execute::job::Job;
use nodetag_core::execute::read::schedule::ShuffleSeed;
use nodetag_core::execute::run::{Listener, ProgressCount, Reply, Run, Step};
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::execute::write::writer::WriteReply;
use nodetag_core::model::{Group, Inventory, OperationError};
use nodetag_core::plan::Plan;
use nodetag_core::plan::approval::Approval;
use nodetag_core::policy::Policy;
use nodetag_core::report::ReportBuilder;
use nodetag_core::report::change::ChangeRecord;
use nodetag_core::report::change_log::{LogContext, write_changes};
use nodetag_core::undo::history::History;
use nodetag_core::undo::log::LogReader;
use nodetag_core::undo::{self, Undo};
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::cloud::{Cloud, PLACE, function_sweep, sweep};

pub const STEP: Duration = Duration::from_millis(30);

pub struct Deployment<'a> {
    pub cloud: Cloud,
    pub now: Duration,
    /// The groups that a crashed run had written to, and not logged.
    pub unlogged: BTreeSet<Group>,
    /// The keys that the function has changed in each group.
    pub changed_by_function: BTreeSet<(Group, String)>,
    /// The groups that one run wrote to, without having seen another's write.
    overlapped: BTreeSet<Group>,
    policy: &'a Policy,
    pushes: usize,
    groups_per_chunk: usize,
    has_events: bool,
    /// The function's two environments, and a person's `apply`.
    runs: [Option<Running<'a>>; 3],
    writes: Vec<Written>,
    log: Vec<String>,
    applied: Vec<GroupResult>,
}

pub const APPLY: usize = 2;

struct Running<'a> {
    run: Run<'a>,
    steps: Vec<Step>,
    began: Duration,
    pushes_before: usize,
    heard: Heard,
    finished: BTreeSet<Group>,
}

/// A run's write to a group.
struct Written {
    at: Duration,
    by: usize,
    group: Group,
}

#[derive(Default)]
struct Heard {
    now: Duration,
    planned_at: Vec<(Group, Duration)>,
    finished: Vec<GroupResult>,
}

impl Listener for Heard {
    fn on_planned(&mut self, inventory: &Inventory, _: &Plan) {
        self.planned_at.push((inventory.group.clone(), self.now));
    }

    fn on_finished(&mut self, progress: GroupResult, _: ProgressCount) {
        self.finished.push(progress);
    }
}

fn time(now: Duration) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::from_std(now).unwrap()
}

/// Returns the lines that the function's log writer gives for `result`.
fn format_log(result: &GroupResult, planned_at: Duration, now: Duration) -> Vec<String> {
    let context = LogContext {
        request_id: "test",
        planned_at: time(planned_at),
        logged_at: time(now),
    };
    let mut lines = Vec::new();
    write_changes(result, &context, |line| lines.push(line));
    lines
}

impl<'a> Deployment<'a> {
    pub fn new(cloud: Cloud, policy: &'a Policy, groups_per_chunk: usize) -> Self {
        Self {
            cloud,
            now: Duration::ZERO,
            unlogged: BTreeSet::new(),
            changed_by_function: BTreeSet::new(),
            overlapped: BTreeSet::new(),
            policy,
            pushes: 0,
            groups_per_chunk,
            has_events: false,
            runs: Default::default(),
            writes: Vec::new(),
            log: Vec::new(),
            applied: Vec::new(),
        }
    }

    pub fn push(&mut self, policy: &'a Policy) {
        self.policy = policy;
        self.pushes += 1;
        self.send_event();
    }

    pub fn send_event(&mut self) {
        self.has_events = true;
    }

    pub fn begin(&mut self, at: usize, policy: &'a Policy) {
        let job = Job {
            groups_per_chunk: self.groups_per_chunk,
            ..if at == APPLY {
                sweep(policy)
            } else {
                function_sweep(policy)
            }
        };
        let shuffle = ShuffleSeed(self.now.as_millis() as u64);
        self.runs[at] = Some(Running {
            run: Run::new(job, self.cloud.discover(), shuffle),
            steps: Vec::new(),
            began: self.now,
            pushes_before: self.pushes,
            heard: Heard::default(),
            finished: BTreeSet::new(),
        });
    }

    /// Starts a run of the function, or lets a run take its next steps and has one of them answered.
    /// So time can pass between a write and the line that logs it.
    pub fn work(&mut self, at: usize, which: Index) {
        self.now += STEP;
        let Some(mut running) = self.runs[at].take() else {
            if at != APPLY && std::mem::take(&mut self.has_events) {
                self.begin(at, self.policy);
            }
            return;
        };
        running.heard.now = self.now;
        let steps = running
            .run
            .next(self.now - running.began, None, &mut running.heard);
        running.steps.extend(steps);
        for progress in std::mem::take(&mut running.heard.finished) {
            self.finish_group(at, &mut running, progress);
        }
        if running.steps.is_empty() {
            return;
        }
        let step = running.steps.remove(which.index(running.steps.len()));
        let policy_changed = at != APPLY && self.pushes > running.pushes_before;
        let reply = self.cloud.answer(step, policy_changed);
        if let Reply::Write(_, WriteReply::Sent(results)) = &reply {
            let made = results.iter().filter(|(_, result)| result.is_ok());
            for member in made.flat_map(|(batch, _)| &batch.entries) {
                self.note_write(at, running.began, &member.resource.id);
            }
            self.has_events |= at == APPLY;
        }
        running.run.record(reply);
        self.runs[at] = Some(running);
    }

    fn note_write(&mut self, by: usize, began: Duration, resource: &str) {
        let group = self.cloud.holder(resource).unwrap().inventory.group.clone();
        let is_unseen =
            |other: &Written| other.group == group && other.by != by && other.at >= began;
        if self.writes.iter().any(is_unseen) {
            self.overlapped.insert(group.clone());
        }
        let at = self.now;
        self.writes.push(Written { at, by, group });
    }

    /// Each key of a group under which overlapping runs have left a value that no marker claims.
    pub fn unclaimed(&mut self) -> BTreeSet<(Group, String)> {
        let mut unclaimed = BTreeSet::new();
        for account in &mut self.cloud.groups {
            for ((id, key), held) in account.holdings() {
                let group = &account.inventory.group;
                let is_written = account.written.contains(&(id, key.clone(), held.value));
                if is_written && !held.is_own && self.overlapped.contains(group) {
                    unclaimed.insert((group.clone(), key));
                }
            }
        }
        unclaimed
    }

    fn finish_group(&mut self, at: usize, running: &mut Running, progress: GroupResult) {
        self.has_events |= progress
            .errors
            .iter()
            .any(|problem| problem.class.is_retryable());
        running.finished.insert(progress.group.clone());
        if at == APPLY {
            return self.applied.push(progress);
        }
        let keys =
            ChangeRecord::all_of(&progress).map(|change| (progress.group.clone(), change.key));
        self.changed_by_function.extend(keys);
        let mut planned = running.heard.planned_at.iter();
        if let Some((_, planned_at)) = planned.rfind(|(group, _)| *group == progress.group) {
            self.log
                .extend(format_log(&progress, *planned_at, self.now));
        }
    }

    pub fn crash(&mut self, at: usize) {
        let Some(crashed) = self.runs[at].take() else {
            return;
        };
        self.has_events = true;
        let unlogged = self.writes.iter().filter(|write| {
            write.by == at && write.at >= crashed.began && !crashed.finished.contains(&write.group)
        });
        self.unlogged
            .extend(unlogged.map(|write| write.group.clone()));
    }

    /// The runs that have begun go on to their ends, in turns.
    pub fn finish_runs(&mut self, order: Index) {
        while self.runs.iter().any(Option::is_some) {
            for at in 0..self.runs.len() {
                if self.runs[at].is_some() {
                    self.work(at, order);
                }
            }
        }
    }

    pub fn sweep(&mut self, order: Index) {
        self.finish_runs(order);
        self.begin(0, self.policy);
        self.finish_runs(order);
    }

    /// Each change that the `apply` and the function have made.
    pub fn trace(&self) -> String {
        let applied = self.applied.iter();
        let applied = applied.flat_map(|result| format_log(result, Duration::ZERO, Duration::ZERO));
        let fields = [
            "resources",
            "key",
            "old",
            "old_owner",
            "old_propagate",
            "new",
            "propagate",
            "status",
            "planned_at",
            "timestamp",
        ];
        let shown = |line: String| {
            let line: Value = serde_json::from_str(&line).unwrap();
            fields
                .map(|field| line[field].to_string())
                .join(" ")
                .replace("1970-01-01T00:", "")
                .replace(" null", " -")
                + "\n"
        };
        applied.chain(self.log.clone()).map(shown).collect()
    }

    /// What the person gives `undo`: the report if there was an `apply`, and otherwise the log.
    pub fn history(&self) -> History {
        if self.applied.is_empty() {
            let mut reader =
                LogReader::new(History::default(), time(Duration::ZERO)..=time(self.now));
            for line in &self.log {
                reader.add(line, time(self.now)).unwrap();
            }
            return reader.finish().0;
        }
        let mut report = ReportBuilder::new(&PLACE, &[], false, None);
        self.applied
            .iter()
            .for_each(|progress| report.add(progress));
        let text = json!(report.finish()).to_string();
        let mut by_place = undo::report::read(&text, &[]).unwrap();
        by_place.remove(&PLACE).unwrap()
    }

    /// Plans, agrees and writes, as the command does. It is interrupted after so many calls. Gives what it did.
    pub fn undo(&mut self, calls: usize) -> Vec<GroupResult> {
        let undo = Undo {
            history: &self.history(),
            policy: self.policy,
            rollbacks: &[],
        };
        let plan = Job {
            dry_run: true,
            ..sweep(&undo)
        };
        let shown = self.cloud.run_job(plan, |_, _| {}).0.finished;
        let approval = Approval::from_results(&shown);
        if approval.groups.is_empty() {
            return shown;
        }
        let write = Job {
            approval: Some(&approval),
            ..sweep(&undo)
        };
        self.cloud.fail_after(calls, OperationError::interrupted());
        let done = self.cloud.run_job(write, |_, _| {}).0.finished;
        self.cloud
            .fail_after(usize::MAX, OperationError::interrupted());
        self.now += Duration::from_secs(2);
        done
    }
}
