use std::process::ExitCode;

use futures::future::OptionFuture;
use nodetag_core::doctor::checkup::{Checkup, point_to_the_stack_set};
use nodetag_core::doctor::facts::Seen;
use nodetag_core::input::selector::Selector;
use nodetag_core::plan::context::PlanMode;
use nodetag_core::policy::Policy;
use nodetag_core::report::finding::Finding;

use super::status;
use crate::args::{Account, Doctor};
use crate::loaded::Loaded;
use crate::output::health;
use crate::places::PlaceSet;
use crate::review::Task;
use crate::session::Session;

pub async fn run(account: &Account, args: &Doctor) -> anyhow::Result<ExitCode> {
    let mut places = PlaceSet::open(account, &args.places).await?;
    let in_one = async |session: &Session| Ok(examine(session, account, args).await);
    let checkups = places.read(in_one).await?;
    let mut document = places.document(checkups.into_values().collect());
    point_to_the_stack_set(&mut document.places);
    match &document.places[..] {
        [only] if !places.is_many => health::print_one(only, args.output)?,
        _ => health::print_many(&document, &places.names, args.output)?,
    }
    places.conclude_or(|| Ok(status(document.places.iter().all(Checkup::is_well))))
}

async fn examine(session: &Session, account: &Account, args: &Doctor) -> Checkup {
    let now = chrono::Utc::now();
    let facts = session.facts(&args.stack.stack_name, account.ssm_path.clone(), now);
    let nodegroups = OptionFuture::from(session.is_one_of_many.then(|| count_node_groups(session)));
    let (mut facts, nodegroups) = futures::join!(facts, nodegroups);
    if let Some(policy) = facts.policy_that_may_hold() {
        facts.findings = findings(session, policy).await;
    }
    Checkup::new(&facts, now, nodegroups)
}

/// Of the groups that can be read: `doctor` does not need the permissions of `plan`.
async fn findings(session: &Session, policy: Policy) -> Vec<Finding> {
    let loaded = Loaded::unstored(Vec::new(), policy);
    let task = Task {
        plan_mode: PlanMode::Function,
        ..Task::of_policy(session, &loaded, &Selector::All)
    };
    let review = task.review().await.unwrap_or_default();
    review.groups.values().flat_map(Finding::all_of).collect()
}

async fn count_node_groups(session: &Session) -> Seen<usize> {
    match session.node_groups(Selector::All).await {
        (found, Some(problem)) if found.is_empty() => Err(problem),
        (found, _) => Ok(found.len()),
    }
}
