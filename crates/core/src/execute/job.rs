//! The configuration of one run, and the state that its chunks share.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::read::group_state::GroupState;
use super::read::schedule::GROUPS_PER_CHUNK;
use super::read::spec::ReadSpec;
use crate::input::event::{EventEvidence, Request};
use crate::input::selector::Selector;
use crate::model::{AccountRegion, AllowedKeys, Inventory, OperationError, PolicyPath, TagPolicy};
use crate::plan::approval::Approval;
use crate::plan::context::{PlanMode, RunContext};
use crate::plan::intent_source::IntentSource;
use crate::plan::write_results::WriteResults;
use crate::plan::{Plan, plan_group};
use crate::policy::{Policy, Source};

/// The parameters that a run's policy was read from.
#[derive(Clone, Copy, Debug)]
pub struct StoredPolicyRef<'a> {
    pub path: &'a PolicyPath,
    pub sources: &'a [Source],
}

/// What a job reads, and what it plans from that.
#[derive(Clone)]
pub struct JobSpec<'a> {
    pub reads: ReadSpec<'a>,
    /// `None` for a job that only reads.
    pub intent_source: Option<&'a dyn IntentSource>,
}

impl<'a> From<&'a Policy> for JobSpec<'a> {
    fn from(policy: &'a Policy) -> Self {
        Self {
            reads: ReadSpec::from_policy(policy),
            intent_source: Some(policy),
        }
    }
}

impl<'a> From<ReadSpec<'a>> for JobSpec<'a> {
    fn from(reads: ReadSpec<'a>) -> Self {
        Self {
            reads,
            intent_source: None,
        }
    }
}

pub struct Job<'a> {
    pub spec: JobSpec<'a>,
    pub plan_mode: PlanMode,
    /// The stack's `AllowedTagKeys`, when the function runs the job.
    pub allowed_keys: Option<&'a AllowedKeys>,
    pub account_region: &'a AccountRegion,
    pub requests: &'a [&'a Request],
    pub now: DateTime<Utc>,
    pub dry_run: bool,
    /// `None` for a policy from files.
    pub stored: Option<StoredPolicyRef<'a>>,
    pub approval: Option<&'a Approval>,
    /// If set, no other instance is read. For dry runs only.
    pub only_instance: Option<&'a str>,
    pub groups_per_chunk: usize,
}

impl<'a> Job<'a> {
    /// Returns a dry-run job that is planned for the CLI.
    pub fn new(
        spec: impl Into<JobSpec<'a>>,
        account_region: &'a AccountRegion,
        requests: &'a [&'a Request],
        now: DateTime<Utc>,
    ) -> Self {
        Self {
            spec: spec.into(),
            plan_mode: PlanMode::Cli,
            allowed_keys: None,
            account_region,
            requests,
            now,
            dry_run: true,
            stored: None,
            approval: None,
            only_instance: None,
            groups_per_chunk: GROUPS_PER_CHUNK,
        }
    }

    pub fn collect_selectors(&self) -> BTreeSet<Selector> {
        let selectors = self.requests.iter().flat_map(|request| &request.selectors);
        selectors.cloned().collect()
    }

    /// Returns `None` if the job skips the group. With an `approval`, it skips the groups that have no approved write.
    pub(crate) fn make_group_state(&self, mut inventory: Inventory) -> Option<GroupState> {
        let is_approved = |approval: &Approval| approval.groups.contains(&inventory.group);
        let is_included = self.spec.reads.includes_group(&inventory.group);
        if !is_included || !self.approval.is_none_or(is_approved) {
            return None;
        }
        inventory.account_region = self.account_region.clone();
        let mut group_state = GroupState::new(inventory, self.requests, self.now);
        if let Some(id) = self.only_instance {
            group_state.instance_filter = Some([id.to_owned()].into());
        }
        Some(group_state)
    }

    /// Returns true if the tag policy is needed even without an ASG write. Other runs skip that slow call.
    pub(crate) fn needs_tag_policy(&self) -> bool {
        self.requests.iter().any(|request| {
            let is_sweep = request.selectors.contains(&Selector::All);
            is_sweep || request.manual || matches!(request.evidence, EventEvidence::LaunchFailed(_))
        })
    }
}

pub(crate) struct RunState<'a> {
    pub job: Job<'a>,
    pub tag_policy: Option<Result<TagPolicy, OperationError>>,
    pub results: WriteResults,
    /// The maximum number of ids in an EC2 write. It is reduced when EC2 cannot process that many.
    pub ids_per_call: usize,
    /// If set, the error that stops all further writes in every chunk.
    pub halt: Option<OperationError>,
}

impl RunState<'_> {
    /// Returns an error if the group could not be read.
    pub fn plan_group(&self, group_state: &GroupState) -> Result<Plan, OperationError> {
        if let Some(failure) = &group_state.failure {
            return Err(failure.clone());
        }
        let Some(source) = self.job.spec.intent_source else {
            return Ok(Plan::default());
        };
        let context = RunContext {
            plan_mode: self.job.plan_mode,
            allowed_keys: self.job.allowed_keys,
            now: self.job.now,
            approval: self.job.approval,
            tag_policy: self.tag_policy.as_ref(),
            write_results: Some(&self.results),
            evidence: &group_state.evidence,
            is_partial: group_state.instance_filter.is_some(),
        };
        OperationError::catch_panic(|| plan_group(&group_state.inventory, source, context))
    }
}
