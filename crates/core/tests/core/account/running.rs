//! A sweep of the account, as a dry run or with its writes.

use nodetag_core::execute::job::{Job, JobSpec};
use nodetag_core::execute::run::Step;
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::execute::write::writer::WriteStep;

use super::Account;
use crate::cloud::{Cloud, Heard, sweep};

impl Account {
    fn sweep<'a>(&self, spec: impl Into<JobSpec<'a>>) -> Job<'a> {
        Job {
            plan_mode: self.plan_mode,
            ..sweep(spec)
        }
    }

    pub fn dry_run<'a>(&self, spec: impl Into<JobSpec<'a>>) -> Heard {
        let job = Job {
            dry_run: true,
            ..self.sweep(spec)
        };
        Cloud::new(vec![self.clone()]).run_job(job, |_, _| {}).0
    }

    pub fn plan<'a>(&self, spec: impl Into<JobSpec<'a>>) -> GroupResult {
        self.dry_run(spec).finished.remove(0)
    }

    /// Empty for a group that the planner has no concern with.
    pub fn run<'a>(&mut self, spec: impl Into<JobSpec<'a>>) -> GroupResult {
        self.run_watched(spec, |_| {})
    }

    pub fn run_json(&mut self, json: &serde_json::Value) -> GroupResult {
        let text = json.to_string();
        self.may_adopt = text.contains("adopt");
        self.run(&crate::policy(&text))
    }

    /// `watch` sees the account as a crash before or after any write would leave it.
    pub fn run_watched<'a>(
        &mut self,
        spec: impl Into<JobSpec<'a>>,
        mut watch: impl FnMut(&Self),
    ) -> GroupResult {
        let mut cloud = Cloud::new(vec![self.clone()]);
        let (mut heard, _) = cloud.run_job(self.sweep(spec), |cloud, step| {
            if matches!(step, Step::Write(_, WriteStep::Send(_))) {
                watch(&cloud.groups[0]);
            }
        });
        *self = cloud.groups.remove(0);
        watch(self);
        heard.finished.pop().unwrap_or_default()
    }
}
