use anyhow::Context;
use chrono::Utc;
use nodetag_core::execute::job::Job;
use nodetag_core::execute::read::discovery_queries::Discovery;
use nodetag_core::execute::run::{Listener, ProgressCount};
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::input::event::Request;
use nodetag_core::input::name::ResourceName;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::text::quote;
use nodetag_core::model::{Inventory, OperationError, ResourceId, ResourceType};
use nodetag_core::plan::Plan;
use nodetag_core::plan::context::PlanMode;
use nodetag_core::policy::Policy;
use nodetag_core::report::explanation::Explanation;
use nodetag_core::report::finding::Finding;
use nodetag_core::report::survey::make_survey_spec;

use crate::args::{Account, Explain, ExplainFormat};
use crate::loaded::Loaded;
use crate::session::Session;
use crate::{output, terminal};

struct Explainer<'a> {
    policy: &'a Policy,
    id: &'a ResourceId,
    keys: &'a [String],
    /// None if the group turns out not to have the resource.
    result: Result<Option<Explanation>, OperationError>,
}

impl Listener for Explainer<'_> {
    fn on_planned(&mut self, inventory: &Inventory, plan: &Plan) {
        self.result = Ok(Explanation::new(
            self.policy,
            inventory,
            plan,
            self.id,
            self.keys,
        ));
    }

    fn on_finished(&mut self, mut progress: GroupResult, _: ProgressCount) {
        for finding in Finding::all_of(&progress) {
            let is_about_it = finding.key.is_none() && finding.resources.contains(&self.id.id);
            if is_about_it && !matches!(&self.result, Ok(Some(found)) if found.left_alone.is_some())
            {
                terminal::warn(&format!("{}: {}", finding.code, finding.message));
            }
        }
        if !progress.is_planned
            && let Some(problem) = progress.errors.pop()
        {
            self.result = Err(problem);
        }
    }
}

pub async fn run(account: &Account, explain: &Explain) -> anyhow::Result<()> {
    let files = Loaded::from_files(&explain.policy)?;
    let session = Session::open(account).await?;
    let loaded = session.policy(files).await?.or_assumed()?;
    if loaded.sources.is_empty() {
        terminal::note(output::ASSUMED);
    }
    let id = session
        .aws
        .identify(ResourceName::parse(&explain.resource))
        .await?;
    let located = session.aws.locate(&id).await?;
    let located = located.filter(|(inventory, _)| inventory.group.cluster().is_some());
    let (inventory, instance) = located.with_context(|| in_no_group(&id))?;

    let survey = make_survey_spec(&loaded.policy, vec![id.resource_type]);
    let requests = [&Request::manual(Selector::of(&inventory.group))];
    let job = Job {
        plan_mode: PlanMode::Preview,
        only_instance: instance.as_deref(),
        ..Job::new(survey, &session.place, &requests, Utc::now())
    };
    let discovery = Discovery {
        groups: vec![inventory],
        ..Discovery::default()
    };
    let mut explainer = Explainer {
        policy: &loaded.policy,
        id: &id,
        keys: &explain.key,
        result: Ok(None),
    };
    session
        .aws
        .run_on(discovery, job, loaded.read_at, &mut explainer)
        .await;
    let explanation = explainer.result?.with_context(|| in_no_group(&id))?;
    match explain.output {
        ExplainFormat::Text => terminal::print(&output::explanation(&explanation)),
        ExplainFormat::Json => output::print_json(&explanation),
    }
}

fn in_no_group(id: &ResourceId) -> String {
    let what_makes_one = match id.resource_type {
        ResourceType::Asg => {
            "a node group's ASG is tagged `eks:nodegroup-name` or `kubernetes.io/cluster/<cluster>`"
        }
        ResourceType::Instance => {
            "a node is in an ASG, a Spot Fleet or a Karpenter pool that is tagged `kubernetes.io/cluster/<cluster>`, \
             or in a managed node group or an Auto Mode pool"
        }
        ResourceType::Volume => {
            "a group has its nodes' root volumes and those deleted with them, and the persistent volumes that name \
             a cluster or are attached to a node"
        }
        ResourceType::Interface => "a group has only its nodes' primary interfaces",
        ResourceType::Snapshot => {
            "a group has only the CSI driver's snapshots of persistent volumes that still exist"
        }
    };
    format!(
        "{} {} is in no group: {what_makes_one}",
        id.resource_type.noun(),
        quote(&id.id)
    )
}
