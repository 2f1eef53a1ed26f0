//! The calls that `verify` asks for.

use std::time::Instant;

use chrono::Utc;
use nodetag_core::execute::job::{Job, JobSpec};
use nodetag_core::input::event::Request;
use nodetag_core::model::{AccountRegion, Group, GroupKind, Inventory, OperationError};
use nodetag_core::policy::probe::{Probe, SECOND_VALUE};
use nodetag_core::undo::history::History;
use nodetag_core::undo::log::{FILTER, LogReader, Window};
use nodetag_core::verify::call::{Answer, Call};
use nodetag_core::verify::causes::{ERROR_FILTER, LoggedError, logged_error};
use nodetag_core::verify::look::{GroupListener, make_step_spec};
use nodetag_core::verify::removal::Removal;

use crate::Aws;
use crate::service::autoscaling::asg_tag;

impl Aws {
    pub async fn answer_for(
        &self,
        probe: &Probe,
        place: &AccountRegion,
        call: Call,
    ) -> Result<Answer, OperationError> {
        let key = &probe.key;
        Ok(match call {
            Call::Wait(duration) => {
                tokio::time::sleep(duration).await;
                Answer::Done
            }
            Call::Look => Answer::Group(self.run_for(probe, place, make_step_spec()).await?),
            Call::RemoveTags => {
                Answer::Group(self.run_for(probe, place, &Removal::new(key)).await?)
            }
            Call::ReadNodegroup => {
                let group =
                    Group::from_nodes(GroupKind::Managed, &probe.cluster, &probe.nodegroup, None);
                Answer::Nodegroup(self.nodegroup(&group).await?)
            }
            Call::ReadParameters => Answer::Parameters(self.stored_policy(&probe.path).await?),
            Call::ReadChanges(window) => Answer::Changes(self.logged_changes(probe, window).await?),
            Call::ReadErrors(window) => Answer::Errors(self.logged_errors(probe, window).await?),
            Call::Store(source) => {
                Answer::Stored(self.store(&probe.path, &source, false, None).await?)
            }
            Call::DeleteParameter => {
                let request = self.ssm.delete_parameter().name(probe.parameter());
                self.find("ssm:DeleteParameter", request.send()).await?;
                Answer::Done
            }
            Call::TagNodegroup { arn } => {
                let request = self.eks.tag_resource().resource_arn(arn);
                let request = request.tags(key, SECOND_VALUE);
                self.call("eks:TagResource", request.send()).await?;
                Answer::Done
            }
            Call::UntagNodegroup { arn } => {
                let request = self.eks.untag_resource().resource_arn(arn).tag_keys(key);
                self.find("eks:UntagResource", request.send()).await?;
                Answer::Done
            }
            Call::DeleteAsgTag { asg, value } => {
                let tag = asg_tag(&asg, key, &value);
                let request = self.autoscaling.delete_tags().tags(tag.build());
                self.call("autoscaling:DeleteTags", request.send()).await?;
                Answer::Done
            }
        })
    }

    async fn logged_changes(
        &self,
        probe: &Probe,
        window: Window,
    ) -> Result<History, OperationError> {
        let mut reader = LogReader::new(History::default(), window.clone());
        let rule = probe.rule_name();
        let add = |line: &str, ingested| {
            if line.contains(&rule) {
                reader.add(line, ingested)?;
            }
            Ok(())
        };
        self.each_log_line(FILTER, &window, add).await?;
        let (history, _warnings) = reader.finish();
        Ok(history)
    }

    async fn logged_errors(
        &self,
        probe: &Probe,
        window: Window,
    ) -> Result<Vec<LoggedError>, OperationError> {
        let mut errors = Vec::new();
        let add = |line: &str, _| {
            errors.extend(logged_error(line, probe));
            Ok(())
        };
        self.each_log_line(ERROR_FILTER, &window, add).await?;
        Ok(errors)
    }

    /// Writes what `spec` plans for the probe's group, and gives that group as it was read.
    pub async fn run_for(
        &self,
        probe: &Probe,
        place: &AccountRegion,
        spec: impl Into<JobSpec<'_>>,
    ) -> Result<Option<Box<Inventory>>, OperationError> {
        // Not a manual request, which would read the tag policy each time.
        let request = Request {
            selectors: vec![probe.selector()],
            ..Request::default()
        };
        let requests = [&request];
        let job = Job {
            dry_run: false,
            ..Job::new(spec.into(), place, &requests, Utc::now())
        };
        let mut listener = GroupListener::default();
        let record = self.run(job, Instant::now(), &mut listener).await;
        listener.into_group(&record)
    }
}
