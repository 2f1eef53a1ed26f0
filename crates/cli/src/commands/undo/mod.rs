//! `undo`: in each place, plans and writes what its `input` says to take back.

mod advice;
mod input;

use std::process::ExitCode;

use anyhow::ensure;
use nodetag_core::execute::run::{Listener, ProgressCount};
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::Inventory;
use nodetag_core::model::text::pluralize;
use nodetag_core::plan::Plan;
use nodetag_core::policy::Policy;
use nodetag_core::report::Report;
use nodetag_core::undo::Undo;
use nodetag_core::undo::history::History;

use self::input::Input;
use crate::args::{Account, UndoArgs};
use crate::loaded::Loaded;
use crate::output::plan::Reports;
use crate::places::{ByPlace, PlaceSet};
use crate::review::{Collector, Planned, Review, Task};
use crate::session::Session;
use crate::terminal;
use crate::writing::{self, Writing};

pub async fn run(account: &Account, args: &UndoArgs) -> anyhow::Result<ExitCode> {
    let selector = args.names.selector()?;
    let input = Input::new(args)?;
    let mut places = PlaceSet::open(account, &args.places).await?;
    input.choose_among(&mut places)?;
    let in_one = async |session: &Session| plan(session, &input, args, &selector).await;
    let mut reach = Reach::default();
    let mut plans = ByPlace::new();
    for (place, (plan, in_place)) in places.read(in_one).await? {
        reach.add(in_place);
        plans.insert(place, plan);
    }
    input.warn_of_places_left_out(&places);
    ensure!(
        reach.is_selector_known || selector == Selector::All || places.has_failures(),
        selector.unknown()
    );
    reach.explain(&selector, args);

    let (planned, work) = Reports::gather(&places, plans, &args.detail);
    if args.dry_run {
        planned.print(args.output)?;
        return places.conclude();
    }
    if let Some(since) = args.since {
        places.repeat_with("--since", since);
    }
    let writing = Writing {
        command: "undo",
        format: args.output,
        consent: &args.consent,
    };
    let in_one = async |session: &Session, shown| write(session, shown, &selector).await;
    writing.run(places, planned, work, in_one).await
}

/// What a place's undo is planned from.
struct Basis {
    history: History,
    stored: Loaded,
    /// The commands that `still-wanted` advises.
    rollbacks: Vec<String>,
}

impl Basis {
    fn planner(&self) -> Undo<'_> {
        Undo {
            history: &self.history,
            policy: &self.stored.policy,
            rollbacks: &self.rollbacks,
        }
    }
}

async fn plan(
    session: &Session,
    input: &Input,
    args: &UndoArgs,
    selector: &Selector,
) -> anyhow::Result<(Planned<(Basis, Review)>, Reach)> {
    let history = input.history(session).await?;
    let has_a_record = history.is_some();
    let history = history.unwrap_or_default();
    // A broken policy in a place that has nothing to take back must not fail the command.
    let stored = if session.is_one_of_many && history.resources() == 0 {
        Loaded::unstored(Vec::new(), Policy::default())
    } else {
        session.stored_policy().await.inspect_err(|_| {
            session.warn("undo must not work against the stored policy. So if a policy is stored, it must be \
                readable and valid");
        })?
    };
    let advice = advice::rollbacks(session, &stored.sources, args.since).await;
    let basis = Basis {
        history,
        stored,
        rollbacks: advice.iter().map(|one| one.command.clone()).collect(),
    };

    let planner = basis.planner();
    let task = Task::of_policy(session, &basis.stored, selector).with_spec(&planner);
    let (review, reach) = review(&task, &basis.history).await;
    let report = task.place_report(&review);
    advice::give(session, &report.report, &advice);
    let is_to_be_written = review.has_writes() && !args.dry_run;
    if !is_to_be_written {
        session.fail_later_if(review.check());
    }
    let plan = Planned {
        report: Some(report),
        work: is_to_be_written.then_some((basis, review)),
    };
    let reach = Reach {
        has_a_record,
        ..reach
    };
    Ok((plan, reach))
}

async fn write(session: &Session, (basis, review): (Basis, Review), selector: &Selector) -> Report {
    let planner = basis.planner();
    let task = Task::of_policy(session, &basis.stored, selector).with_spec(&planner);
    writing::write(&task, review).await
}

/// How much of the input could be found again.
#[derive(Default)]
struct Reach {
    /// There is a log or a report.
    has_a_record: bool,
    /// The resources that the input has changes of.
    changed: usize,
    /// Those of them that are known to be in no group now.
    lost: usize,
    /// The selected groups that the input has changes in.
    groups: usize,
    /// Some group fits the selector, or might.
    is_selector_known: bool,
}

impl Reach {
    fn add(&mut self, other: Self) {
        self.has_a_record |= other.has_a_record;
        self.changed += other.changed;
        self.lost += other.lost;
        self.groups += other.groups;
        self.is_selector_known |= other.is_selector_known;
    }

    /// Says why the plan is smaller than one would expect.
    fn explain(&self, selector: &Selector, args: &UndoArgs) {
        let keys = &args.key;
        let note = if !self.has_a_record && args.since.is_some() {
            "no place that was read has the function's log; check --regions".to_owned()
        } else if self.changed == 0 && !keys.is_empty() {
            format!("the input has no applied change of {}", keys.join(" or "))
        } else if self.changed == 0 {
            "the input has no applied change to take back".to_owned()
        } else if *selector != Selector::All && self.groups == 0 {
            format!("the input has no change in {selector}")
        } else if *selector == Selector::All && self.lost > 0 {
            let lost = pluralize(self.lost, "resource");
            format!("{lost} of the input: gone, ignored or in no group now")
        } else {
            return;
        };
        terminal::note(&note);
    }
}

/// Counts the input's resources that are still in a group.
struct Finder<'a> {
    collector: Collector,
    history: &'a History,
    found: usize,
}

impl Listener for Finder<'_> {
    fn on_planned(&mut self, _: &Inventory, plan: &Plan) {
        self.found += plan
            .resource_plans()
            .filter(|planned| self.history.has(&planned.resource.id))
            .count();
    }

    fn on_finished(&mut self, progress: GroupResult, tally: ProgressCount) {
        self.collector.on_finished(progress, tally);
    }
}

async fn review(task: &Task<'_>, history: &History) -> (Review, Reach) {
    let mut finder = Finder {
        collector: Collector::new(task.session.spinner("Reading")),
        history,
        found: 0,
    };
    let record = task.run(None, &mut finder).await;
    let mut review = finder.collector.into_review();
    review.failed_lookups = record.discovery_errors().into_iter().cloned().collect();

    let unreached = history.resources().saturating_sub(finder.found);
    let groups = review.groups.len();
    let reach = Reach {
        changed: history.resources(),
        lost: if review.check().is_ok() { unreached } else { 0 },
        groups,
        is_selector_known: groups > 0 || task.session.may_have(task.selector).await,
        ..Reach::default()
    };
    (review, reach)
}
