use std::cell::RefCell;
use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::ensure;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::GroupKind;
use nodetag_core::plan::findings::code::FindingCode;
use nodetag_core::report::Report;

use crate::args::{Account, Format, PlanArgs};
use crate::loaded::Loaded;
use crate::output::plan::Reports;
use crate::places::PlaceSet;
use crate::review::{Planned, Task};
use crate::session::Session;
use crate::{gate, output, terminal};

pub async fn run(account: &Account, args: &PlanArgs) -> anyhow::Result<ExitCode> {
    let scope = &args.scope;
    let selector = scope.names.selector()?;
    let files = Loaded::from_files(&scope.policy)?;
    let mut places = PlaceSet::open(account, &args.places).await?;
    let kinds = RefCell::new(BTreeSet::new());
    let in_one = async |session: &Session| {
        let mut loaded = session.policy_to_preview(files.clone()).await?;
        loaded.policy.prune_everywhere = scope.prune;
        kinds.borrow_mut().extend(loaded.policy.kinds());
        let task = Task::preview(session, &loaded, &selector);
        let review = task.review().await?;
        session.fail_later_if(review.check());
        Ok(Planned::<()>::only_shown(task.place_report(&review)))
    };
    let plans = places.read(in_one).await?;
    let (planned, _) = Reports::gather(&places, plans, &args.detail);

    if !places.is_many && planned.each().iter().all(Report::lacks_a_policy) {
        show_without_a_policy(&places, &planned, &selector, args).await?;
    } else {
        places.check_found(&selector, planned.has_groups())?;
        planned.print(scope.output)?;
        note_other_kinds(&kinds.take());
    }
    if let Some(advice) = places.home.advice_on_held(planned.findings())
        && files.is_none()
        && !places.is_many
    {
        terminal::note(&advice);
    }
    places.conclude_or(|| Ok(gate::status(&fail_on(args), &planned)))
}

fn fail_on(args: &PlanArgs) -> Vec<String> {
    let detailed = [gate::CHANGES, FindingCode::Required.into_str()]
        .into_iter()
        .filter(|_| args.detailed_exitcode);
    args.gate
        .fail_on
        .iter()
        .cloned()
        .chain(detailed.map(str::to_owned))
        .collect()
}

/// "No changes" must not pass for "all is tagged".
fn note_other_kinds(looked_at: &BTreeSet<GroupKind>) {
    let others: Vec<_> = GroupKind::ALL
        .into_iter()
        .filter(|kind| !looked_at.contains(kind))
        .map(GroupKind::name)
        .collect();
    if !others.is_empty() {
        terminal::note(&format!(
            "not looked at, because no rule names these kinds: {}.\n`nodetag coverage` counts every kind.",
            others.join(", ")
        ));
    }
}

/// As text, it lists the node groups and points to `init`.
async fn show_without_a_policy(
    places: &PlaceSet,
    planned: &Reports,
    selector: &Selector,
    args: &PlanArgs,
) -> anyhow::Result<()> {
    let session = &places.home;
    ensure!(session.may_have(selector).await, selector.unknown());
    if args.scope.output != Format::Text {
        return planned.print(args.scope.output);
    }
    let (found, problem) = session.node_groups(selector.clone()).await;
    terminal::print(&output::no_policy(&session.place, &session.path, &found))?;
    let Some(problem) = problem else {
        return Ok(());
    };
    let message = format!("the node groups could not all be listed: {problem}");
    // The other formats list none, and a gate's status must not depend on the format.
    ensure!(!fail_on(args).is_empty(), message);
    terminal::warn(&message);
    Ok(())
}
