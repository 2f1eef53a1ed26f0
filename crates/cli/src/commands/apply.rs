use std::process::ExitCode;

use anyhow::{Context, ensure};
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::execute::write::revalidate::needs_revalidation;
use nodetag_core::input::selector::Selector;
use nodetag_core::policy::Source;
use nodetag_core::report::Report;
use nodetag_core::report::change::describe_protected;

use crate::args::{Account, Apply, Scope};
use crate::loaded::Loaded;
use crate::output::plan::Reports;
use crate::places::PlaceSet;
use crate::review::{Planned, Review, Task};
use crate::session::Session;
use crate::writing::{self, Writing};

pub async fn run(account: &Account, args: &Apply) -> anyhow::Result<ExitCode> {
    let scope = &args.scope;
    let selector = scope.names.selector()?;
    let files = Loaded::from_files(&scope.policy)?;
    let mut places = PlaceSet::open(account, &args.places).await?;
    let in_one = async |session: &Session| plan(session, files.clone(), scope, &selector).await;
    let plans = places.read(in_one).await?;
    let (planned, work) = Reports::gather(&places, plans, &args.detail);
    if places.is_incomplete() {
        planned.print(scope.output)?;
        return places.give_up();
    }
    let has_a_policy = |report: &Report| !report.lacks_a_policy();
    ensure!(
        planned.each().iter().any(has_a_policy),
        no_policy(&places.home)
    );
    places.check_found(&selector, planned.has_groups())?;
    let with_policies = planned.each().iter().filter_map(|report| {
        let shown = work.get(&report.place())?;
        Some((&report.changes[..], &shown.loaded.policy))
    });
    if let Some(protected) = describe_protected(with_policies) {
        places.warn(protected);
    }

    let writing = Writing {
        command: "apply",
        format: scope.output,
        consent: &args.consent,
    };
    let in_one = async |session: &Session, shown| write(session, shown, scope, &selector).await;
    writing.run(places, planned, work, in_one).await
}

/// What was shown for one place.
struct Shown {
    loaded: Loaded,
    review: Review,
}

async fn plan(
    session: &Session,
    files: Option<Loaded>,
    scope: &Scope,
    selector: &Selector,
) -> anyhow::Result<Planned<Shown>> {
    let loaded = load(session, files, scope).await?;
    let task = Task::of_policy(session, &loaded, selector);
    let mut review = task.review().await?;
    if session.is_one_of_many {
        review.check()?;
    }
    review.fail_on_rejections();
    let report = task.place_report(&review);
    if !review.has_writes() {
        session.fail_later_if(review.check());
        return Ok(Planned::only_shown(report));
    }
    if loaded.stored_below.is_none() {
        warn_if_stored_differs(session, &loaded.sources).await;
    }
    Ok(Planned {
        report: Some(report),
        work: Some(Shown { loaded, review }),
    })
}

async fn write(session: &Session, shown: Shown, scope: &Scope, selector: &Selector) -> Report {
    let Shown { mut loaded, review } = shown;
    let overwrites = review.groups.values().any(GroupResult::has_overwrites);
    if loaded.stored_below.is_some() && needs_revalidation(loaded.read_at.elapsed(), overwrites) {
        match load_again(session, scope).await {
            Ok(fresh) => loaded = fresh,
            Err(failure) => {
                session.fail_later_if(Err(failure));
                return Task::of_policy(session, &loaded, selector).report(&review, false);
            }
        }
    }
    writing::write(&Task::of_policy(session, &loaded, selector), review).await
}

async fn load(session: &Session, files: Option<Loaded>, scope: &Scope) -> anyhow::Result<Loaded> {
    let mut loaded = session.policy(files).await?;
    loaded.policy.prune_everywhere = scope.prune;
    Ok(loaded)
}

async fn load_again(session: &Session, scope: &Scope) -> anyhow::Result<Loaded> {
    let loaded = load(session, None, scope).await?;
    let existing = loaded.policy.exists.then_some(loaded);
    existing.with_context(|| no_policy(session))
}

fn no_policy(session: &Session) -> String {
    format!(
        "there is no policy under {}; pass --policy FILE, or store one with `nodetag policy push`",
        session.path
    )
}

async fn warn_if_stored_differs(session: &Session, files: &[Source]) {
    let is_alike = |stored: &[Source]| {
        let [(stored_tables, stored), (tables, files)] = [stored, files].map(|all| {
            all.iter()
                .partition::<Vec<_>, _>(|source| source.is_table())
        });
        let is_stored = |table: &&Source| {
            stored_tables
                .iter()
                .any(|stored| table.has_same_text(stored))
        };
        let mut pairs = stored.iter().zip(&files);
        stored.len() == files.len()
            && pairs.all(|(stored, file)| file.has_same_text(stored))
            && tables.iter().all(is_stored)
    };
    let path = &session.path;
    match session.aws.stored_policy(path).await {
        Ok(stored) if is_alike(&stored) => {}
        Ok(stored) if stored.iter().all(Source::is_table) => session.warn(format!(
            "no policy is stored under {path}, so a deployed function will not keep these tags up to date;\n\
             store this one with `nodetag policy push`"
        )),
        Ok(_) => session.warn(format!(
            "this policy differs from the one stored under {path}. The deployed function will follow\n\
             the stored one, and may undo these changes; store this one with `nodetag policy push`"
        )),
        Err(problem) => session.warn(format!(
            "the deployed function will follow the policy stored under {path}, which could not be compared:\n{problem}"
        )),
    }
}
