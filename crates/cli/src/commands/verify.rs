use std::process::ExitCode;
use std::time::Instant;

use chrono::Utc;
use nodetag_core::model::PolicyPath;
use nodetag_core::policy::probe::Probe;
use nodetag_core::verify::cleanup::{Cleanup, probe_to_clean};
use nodetag_core::verify::evidence::Evidence;
use nodetag_core::verify::look::make_preflight_spec;
use nodetag_core::verify::preflight::Preflight;
use nodetag_core::verify::steps::Steps;

use super::status;
use crate::args::{Account, Format, Verify};
use crate::output::verify::{Progress, cleanup_stopwatch};
use crate::session::Session;
use crate::signals::{self, Stop};
use crate::{output, terminal};

pub async fn run(account: &Account, args: &Verify) -> anyhow::Result<ExitCode> {
    let group = args.group()?;
    let session = Session::open(account).await?;
    let evidence = match group.filter(|_| !args.cleanup) {
        Some(group) => verify(&session, account, args, group).await?,
        None => only_clean_up(&session, account, args, group).await?,
    };
    output::verify::print(&evidence, args.output)?;
    Ok(status(evidence.has_passed()))
}

async fn verify(
    session: &Session,
    account: &Account,
    args: &Verify,
    group: (&str, &str),
) -> anyhow::Result<Evidence> {
    let mut preflight = prepare(session, account, args, group).await?;
    terminal::tell(&output::verify::introduction(&preflight, args.timeout))?;
    terminal::confirm(args.yes, "Go ahead?")?;
    if !args.yes {
        // The question can have been open for a long time.
        preflight = prepare(session, account, args, group).await?;
    }

    let probe = &preflight.probe;
    let mut steps = Steps::new(&preflight, args.timeout);
    let mut cleanup = Cleanup::new(probe);
    signals::stoppable(async |stop| {
        take_steps(session, &preflight, &mut steps, stop, args.output).await;
        clean_up(session, probe, &mut cleanup).await;
    })
    .await;
    // A second Ctrl-C can have dropped the work in the middle of a step.
    steps.interrupt();
    let cleaned = cleanup.finish(preflight.facts.cleanup(probe));
    Ok(Evidence::new(&preflight, &steps, cleaned))
}

/// It only reads.
async fn prepare(
    session: &Session,
    account: &Account,
    args: &Verify,
    group: (&str, &str),
) -> anyhow::Result<Preflight> {
    let Session { aws, place, .. } = session;
    let _reading = session.spinner("Reading");
    let (stack_name, path) = (&args.stack.stack_name, account.ssm_path.clone());
    let facts = session.facts(stack_name, path, Utc::now()).await;
    let probe = Probe::new(&facts.path, group, args.key.as_deref(), Utc::now());
    let (inventory, tag_policy) = futures::join!(
        aws.run_for(&probe, place, make_preflight_spec()),
        aws.tag_policy()
    );
    let inventory = inventory?;
    let preflight = Preflight::new(probe, facts, inventory.as_deref(), &tag_policy)?;
    Ok(preflight)
}

async fn take_steps(
    session: &Session,
    preflight: &Preflight,
    steps: &mut Steps<'_>,
    stop: &Stop,
    format: Format,
) {
    let mut progress = Progress::new(format);
    let started = Instant::now();
    while !stop.is_asked_for()
        && let Some(call) = steps.next(started.elapsed())
    {
        progress.show(steps);
        let may_be_dropped = !call.writes();
        tokio::select! {
            answer = session.aws.answer_for(&preflight.probe, &session.place, call) => {
                steps.record(answer, started.elapsed());
            }
            () = stop.asked_for(), if may_be_dropped => {}
        }
    }
    steps.interrupt();
    progress.show(steps);
}

async fn clean_up(session: &Session, probe: &Probe, cleanup: &mut Cleanup<'_>) {
    let _cleaning = cleanup_stopwatch();
    while let Some(call) = cleanup.next() {
        cleanup.record(session.aws.answer_for(probe, &session.place, call).await);
    }
}

async fn only_clean_up(
    session: &Session,
    account: &Account,
    args: &Verify,
    group: Option<(&str, &str)>,
) -> anyhow::Result<Evidence> {
    let path = match &account.ssm_path {
        Some(path) => path.clone(),
        None => path_of_stack(session, &args.stack.stack_name).await,
    };
    let parameters = session.aws.stored_policy(&path).await?;
    let probe = probe_to_clean(&path, &parameters, group, args.key.as_deref(), Utc::now())?;
    let mut cleanup = Cleanup::new(&probe);
    signals::stoppable(async |_| clean_up(session, &probe, &mut cleanup).await).await;
    let again = session.here(probe.cleanup());
    Ok(Evidence::of_cleanup(
        &session.place,
        &probe,
        cleanup.finish(again),
    ))
}

/// A cleanup goes on without the stack.
async fn path_of_stack(session: &Session, name: &str) -> PolicyPath {
    let stack = session.aws.stack(name).await.inspect_err(|problem| {
        session.warn(format!(
            "if the stack's PolicyPath is not {}, give it as --ssm-path: {problem}",
            session.path
        ));
    });
    let path = stack.ok().flatten().and_then(|stack| stack.policy_path());
    path.unwrap_or_default()
}
