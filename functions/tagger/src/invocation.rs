//! What the inputs of one invocation share: the deadline, one reading of the policy, and the metrics.
//!
//! The policy is not kept between invocations. Two of Lambda's environments could then hold different versions,
//! and each would overwrite the other's tags.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use lambda_runtime::Context;
use nodetag_aws::{Aws, Deadline};
use nodetag_core::execute::disposition::RunRecord;
use nodetag_core::execute::job::{Job, StoredPolicyRef};
use nodetag_core::execute::run::{Listener, ProgressCount};
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::input::event::Request;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{AccountRegion, Group, Inventory, OperationError};
use nodetag_core::plan::Plan;
use nodetag_core::plan::context::PlanMode;
use nodetag_core::policy::diagnostic::InvalidPolicy;
use nodetag_core::policy::{Policy, Source};
use nodetag_core::report::change_log::LogContext;
use nodetag_core::report::finding::Finding;
use nodetag_core::report::{Report, ReportBuilder};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::error;

use crate::log;
use crate::metrics::Metrics;
use crate::settings::Settings;

const WIND_DOWN: Duration = Duration::from_secs(15);

/// Why nothing could be looked at.
#[derive(Clone, Debug)]
pub enum NoPolicy {
    Unreadable(OperationError),
    Invalid(InvalidPolicy),
}

struct ReadPolicy {
    sources: Vec<Source>,
    policy: Policy,
    at: Instant,
}

pub struct Invocation<'a> {
    pub settings: &'a Settings,
    pub aws: Aws,
    /// For the calls that answer the queue, which come after all others have been cut off.
    pub aws_to_the_end: Aws,
    pub metrics: RefCell<Metrics>,
    request_id: String,
    place: AccountRegion,
    policy: Mutex<Option<Result<Rc<ReadPolicy>, NoPolicy>>>,
}

impl<'a> Invocation<'a> {
    pub fn new(aws: &Aws, settings: &'a Settings, context: &Context) -> Self {
        let left = context
            .deadline()
            .duration_since(SystemTime::now())
            .unwrap_or_default();
        let end = Instant::now() + left;
        let margin = WIND_DOWN.min(left.mul_f32(0.6));
        let start_by = end - margin;
        let account = context
            .invoked_function_arn
            .split(':')
            .nth(4)
            .unwrap_or_default()
            .to_owned();
        Self {
            settings,
            aws: aws.until(Deadline {
                start_by,
                end_by: end - margin / 3,
            }),
            aws_to_the_end: aws.until(Deadline {
                start_by,
                end_by: end - margin / 15,
            }),
            metrics: RefCell::default(),
            request_id: context.request_id.clone(),
            place: AccountRegion {
                account,
                region: aws.region().to_owned(),
            },
            policy: Mutex::default(),
        }
    }

    async fn policy(&self) -> Result<Rc<ReadPolicy>, NoPolicy> {
        let mut known = self.policy.lock().await;
        match &*known {
            Some(known) => known.clone(),
            None => known.insert(self.read_policy().await).clone(),
        }
    }

    /// The next run reads it again.
    pub async fn forget_policy(&self) {
        self.policy.lock().await.take();
    }

    async fn read_policy(&self) -> Result<Rc<ReadPolicy>, NoPolicy> {
        let at = Instant::now();
        let sources = self
            .aws
            .stored_policy(&self.settings.policy_path)
            .await
            .map_err(|problem| {
                self.failed(&problem);
                NoPolicy::Unreadable(problem)
            })?;
        let policy = Policy::parse(&sources).map_err(|invalid| {
            error!(cause = %invalid, "the policy is invalid, so nothing is changed");
            self.metrics.borrow_mut().invalid_policy += 1;
            NoPolicy::Invalid(invalid)
        })?;
        Ok(Rc::new(ReadPolicy {
            sources,
            policy,
            at,
        }))
    }

    pub fn failed(&self, problem: &OperationError) {
        error!(cause = %problem, "failure");
        self.metrics.borrow_mut().failed += usize::from(problem.class.requires_operator_action());
    }

    /// For a request whose work is done, or safely in the queue.
    pub fn settled(&self, request: &Request) {
        let is_sweep = request.selectors.contains(&Selector::All) && !request.dry_run;
        self.metrics.borrow_mut().sweeps += usize::from(is_sweep);
    }

    pub fn empty_report(&self) -> Report {
        ReportBuilder::new(&self.place, &[], self.settings.dry_run, None).finish()
    }

    /// Runs requests that are all dry runs or all not, as one. The report's lists keep to `report_bytes`.
    pub async fn run(
        &self,
        requests: &[&Request],
        report_bytes: usize,
    ) -> Result<(RunRecord, Report), NoPolicy> {
        let read = self.policy().await?;
        let ReadPolicy {
            sources,
            policy,
            at,
        } = &*read;
        let path = &self.settings.policy_path;
        let is_rehearsal = requests.iter().any(|request| request.dry_run);
        let job = Job {
            dry_run: self.settings.dry_run || is_rehearsal,
            plan_mode: PlanMode::Function,
            allowed_keys: self.settings.allowed_keys.as_ref(),
            stored: Some(StoredPolicyRef { path, sources }),
            ..Job::new(policy, &self.place, requests, Utc::now())
        };
        let report = ReportBuilder::new(&self.place, sources, job.dry_run, Some(report_bytes));
        let mut recorder = Recorder {
            report,
            metrics: &self.metrics,
            request_id: &self.request_id,
            is_rehearsal,
            is_dry_run: job.dry_run,
            planned_at: BTreeMap::new(),
        };
        let mut record = RunRecord::default();
        let general = if !policy.exists {
            vec![Finding::no_policy(path)]
        } else {
            record = self.aws.run(job, at.into_std(), &mut recorder).await;
            Finding::of_run(&record, policy, &self.place)
        };
        general.iter().for_each(log::finding);
        self.metrics
            .borrow_mut()
            .note_invalid_parameters(general.iter().cloned());
        record
            .discovery_errors()
            .into_iter()
            .for_each(|problem| self.failed(problem));

        let report = recorder.report.with(general).finish();
        log::summary(&report);
        self.metrics.borrow_mut().findings += report.summary.findings;
        Ok((record, report))
    }
}

/// Logs and counts each group as soon as it is finished.
struct Recorder<'a> {
    report: ReportBuilder,
    metrics: &'a RefCell<Metrics>,
    request_id: &'a str,
    /// A person asked for a dry run, which must not raise an alarm by what it finds.
    is_rehearsal: bool,
    /// Also in report-only mode, where every change waits.
    is_dry_run: bool,
    /// For the groups that are being written.
    planned_at: BTreeMap<Group, DateTime<Utc>>,
}

impl Listener for Recorder<'_> {
    fn on_planned(&mut self, inventory: &Inventory, _: &Plan) {
        self.planned_at.insert(inventory.group.clone(), Utc::now());
    }

    fn on_rejected(&mut self, group: &Group, problem: &OperationError) {
        error!(cluster = group.cluster(), nodegroup = group.nodegroup(), namespace = group.namespace(), cause = %problem, "refused");
    }

    fn on_finished(&mut self, progress: GroupResult, _: ProgressCount) {
        let planned_at = self.planned_at.remove(&progress.group);
        let logged_at = Utc::now();
        let context = LogContext {
            request_id: self.request_id,
            planned_at: planned_at.unwrap_or(logged_at),
            logged_at,
        };
        log::group(&progress, &context);
        let mut metrics = self.metrics.borrow_mut();
        metrics.count(&progress, self.is_rehearsal);
        metrics.note_invalid_parameters(Finding::all_of(&progress));
        if !self.is_dry_run {
            metrics.failed += progress.held_count();
        }
        self.report.add(&progress);
    }
}
