//! A run for the command line, with all its groups kept: to be shown, and perhaps then written.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use indicatif::ProgressBar;
use nodetag_core::execute::disposition::RunRecord;
use nodetag_core::execute::job::{Job, JobSpec};
use nodetag_core::execute::run::{Listener, ProgressCount};
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::input::event::Request;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::text::pluralize;
use nodetag_core::model::{Group, Inventory, OperationError, TagPolicy};
use nodetag_core::plan::Plan;
use nodetag_core::plan::approval::Approval;
use nodetag_core::plan::context::PlanMode;
use nodetag_core::plan::findings::code::FindingCode;
use nodetag_core::report::finding::Finding;
use nodetag_core::report::rule_use::RuleUse;
use nodetag_core::report::{Report, ReportBuilder};

use crate::loaded::Loaded;
use crate::session::Session;
use crate::terminal;

/// What to look at, and what plans it.
pub struct Task<'a> {
    pub session: &'a Session,
    pub loaded: &'a Loaded,
    pub spec: JobSpec<'a>,
    pub plan_mode: PlanMode,
    pub selector: &'a Selector,
}

#[derive(Default)]
pub struct Review {
    pub groups: BTreeMap<Group, GroupResult>,
    /// The findings that are about no group.
    pub general: Vec<Finding>,
    pub failed_lookups: Vec<OperationError>,
    /// The positions of the rules that matched, if that is known.
    pub used_rules: Option<BTreeSet<usize>>,
    /// Set by `Task::visit`, if the run read it.
    pub tag_policy: Option<Result<TagPolicy, OperationError>>,
}

pub struct PlaceReport {
    pub report: Report,
    /// None if it is not known.
    pub rule_use: Option<RuleUse>,
}

/// What a command has planned in one place.
pub struct Planned<T> {
    /// None if there is no plan to show.
    pub report: Option<PlaceReport>,
    /// None if there is nothing to write.
    pub work: Option<T>,
}

impl<T> Planned<T> {
    pub const NOTHING: Self = Self {
        report: None,
        work: None,
    };

    pub fn only_shown(report: PlaceReport) -> Self {
        Self {
            report: Some(report),
            work: None,
        }
    }
}

pub struct Collector {
    review: Review,
    bar: ProgressBar,
}

impl Collector {
    pub fn new(bar: ProgressBar) -> Self {
        Self {
            review: Review::default(),
            bar,
        }
    }

    pub fn into_review(self) -> Review {
        self.review
    }
}

impl Listener for Collector {
    fn on_finished(&mut self, progress: GroupResult, tally: ProgressCount) {
        self.review.groups.insert(progress.group.clone(), progress);
        terminal::advance(&self.bar, tally);
    }
}

/// Shows each group to a function, and keeps only those that could not be read.
struct Visitor<F> {
    visit: F,
    unread: Collector,
    groups: usize,
}

impl<F: FnMut(&Inventory, &Plan)> Listener for Visitor<F> {
    fn on_planned(&mut self, inventory: &Inventory, plan: &Plan) {
        (self.visit)(inventory, plan);
    }

    fn on_finished(&mut self, progress: GroupResult, tally: ProgressCount) {
        self.groups = tally.total;
        if progress.is_fully_read {
            terminal::advance(&self.unread.bar, tally);
        } else {
            self.unread.on_finished(progress, tally);
        }
    }
}

impl<'a> Task<'a> {
    /// For a person to write.
    pub fn of_policy(session: &'a Session, loaded: &'a Loaded, selector: &'a Selector) -> Self {
        Self {
            session,
            loaded,
            spec: JobSpec::from(&loaded.policy),
            plan_mode: PlanMode::Cli,
            selector,
        }
    }

    /// The same plan, which also says what the function would hold. With `--prune` it is not the function's plan.
    pub fn preview(session: &'a Session, loaded: &'a Loaded, selector: &'a Selector) -> Self {
        let plan_mode = if loaded.policy.prune_everywhere {
            PlanMode::Cli
        } else {
            PlanMode::Preview
        };
        Self {
            plan_mode,
            ..Self::of_policy(session, loaded, selector)
        }
    }

    pub fn with_spec(self, spec: impl Into<JobSpec<'a>>) -> Self {
        let spec = spec.into();
        Self { spec, ..self }
    }

    /// It writes only with an approval, and only what that holds.
    pub async fn run(&self, approval: Option<&Approval>, listener: &mut dyn Listener) -> RunRecord {
        let requests = [&self.request()];
        let Session { aws, place, .. } = self.session;
        let job = Job {
            dry_run: approval.is_none(),
            stored: self.loaded.stored(),
            plan_mode: self.plan_mode,
            approval,
            ..Job::new(self.spec.clone(), place, &requests, chrono::Utc::now())
        };
        aws.run(job, self.loaded.read_at, listener).await
    }

    fn request(&self) -> Request {
        Request::manual(self.selector.clone())
    }

    /// Fails if the selector is a name that matches nothing, unless other places may have it.
    fn check_found(&self, record: &RunRecord) -> anyhow::Result<()> {
        let must_match = *self.selector != Selector::All && !self.session.is_one_of_many;
        if must_match
            && record
                .compute_outcome(&self.request(), chrono::Utc::now())
                .matched_nothing
        {
            bail!(self.selector.not_found());
        }
        Ok(())
    }

    /// For a command that only counts. Gives the groups that could not be read, and the number of all.
    pub async fn visit(
        &self,
        visit: impl FnMut(&Inventory, &Plan),
    ) -> anyhow::Result<(Review, usize)> {
        let mut visitor = Visitor {
            visit,
            unread: Collector::new(self.session.spinner("Reading")),
            groups: 0,
        };
        let record = self.run(None, &mut visitor).await;
        let mut review = visitor.unread.into_review();
        self.check_found(&record)?;
        review.failed_lookups = record.discovery_errors().into_iter().cloned().collect();
        review.tag_policy = record.tag_policy;
        Ok((review, visitor.groups))
    }

    /// Plans, and writes nothing.
    pub async fn review(&self) -> anyhow::Result<Review> {
        if !self.loaded.policy.exists {
            return Ok(Review {
                general: vec![Finding::no_policy(&self.session.path)],
                used_rules: Some(BTreeSet::new()),
                ..Review::default()
            });
        }
        let mut collector = Collector::new(self.session.spinner("Reading"));
        let record = self.run(None, &mut collector).await;
        let mut review = collector.into_review();
        self.check_found(&record)?;
        if let Some(problem) = review
            .groups
            .values()
            .find_map(|group| group.snapshots_denied.as_ref())
        {
            let denial = anyhow::Error::from(problem.clone());
            let cause = "snapshots are not pruned, because reading them is denied";
            self.session.warn_of(denial.context(cause));
        }
        review.general = Finding::of_run(&record, &self.loaded.policy, &self.session.place);
        if self.session.is_one_of_many {
            // The rule may match in another place.
            review
                .general
                .retain(|finding| finding.code != FindingCode::UnusedRule);
        }
        review.failed_lookups = record.discovery_errors().into_iter().cloned().collect();
        review.used_rules = record.used_rules().cloned();
        Ok(review)
    }

    pub fn place_report(&self, review: &Review) -> PlaceReport {
        let (policy, place) = (&self.loaded.policy, &self.session.place);
        let used = review.used_rules.as_ref();
        PlaceReport {
            report: self.report(review, true),
            rule_use: used.map(|used| RuleUse::new(policy, place, used)),
        }
    }

    pub fn report(&self, review: &Review, dry_run: bool) -> Report {
        let mut report =
            ReportBuilder::new(&self.session.place, &self.loaded.sources, dry_run, None);
        review
            .groups
            .values()
            .for_each(|progress| report.add(progress));
        report.with(review.general.iter().cloned()).finish()
    }
}

impl Review {
    pub fn has_writes(&self) -> bool {
        self.groups.values().any(GroupResult::has_writes)
    }

    /// For a command that writes, a tag that the organization forbids is a failure.
    pub fn fail_on_rejections(&mut self) {
        self.groups
            .values_mut()
            .for_each(GroupResult::fail_on_rejections);
    }

    /// Fails if anything could not be read or written.
    pub fn check(&self) -> anyhow::Result<()> {
        if let Some(problem) = self.failed_lookups.first() {
            return Err(problem.clone()).context("the node groups could not all be listed");
        }
        let failed: Vec<_> = self
            .groups
            .values()
            .filter(|progress| !progress.errors.is_empty())
            .collect();
        let Some(first) = failed.first() else {
            return Ok(());
        };
        let mut errors = failed.iter().flat_map(|progress| &progress.errors);
        if errors.all(|problem| *problem == OperationError::interrupted()) {
            bail!(OperationError::interrupted());
        }
        let groups = pluralize(failed.len(), "node group");
        Err(first.errors[0].clone()).context(format!("{groups} failed; {}", first.group))
    }
}
