use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use chrono::{Days, Utc};
use nodetag_core::model::ShellCommand;
use nodetag_core::model::text::pluralize;
use nodetag_core::report::billing::{Activations, Billing, Known, RECENT_DAYS};

use crate::args::{Account, BillingArgs};
use crate::loaded::Loaded;
use crate::session::Session;
use crate::{output, terminal};

pub async fn run(account: &Account, args: &BillingArgs) -> anyhow::Result<ExitCode> {
    let files = Loaded::from_files(&args.policy)?;
    let session = if files.is_none() && args.key.is_empty() {
        Session::open(account).await?
    } else {
        Session::open_in_any_region(account).await?
    };
    let keys = keys(&session, &args.key, files).await?;
    let known = read(&session).await?;

    let mut activations = Activations::new();
    let mut activated = Ok(());
    let inactive = known.inactive_among(&keys);
    if args.activate && !inactive.is_empty() {
        ask(&inactive, args.yes)?;
        activated = session.aws.activate(&inactive, &mut activations).await;
    }

    let options = session.here(ShellCommand::options());
    let billing = Billing::new(
        &session.place.account,
        &keys,
        &known,
        &activations,
        &options,
    );
    output::billing::print(&billing, args.output)?;
    activated?;
    if billing.is_all_active() {
        return Ok(ExitCode::SUCCESS);
    }
    if args.activate && matches!(known, Known::OnOwnCosts(_)) {
        bail!(
            "nothing was activated: this is a member account, and only the management account can activate keys"
        );
    }
    Ok(ExitCode::FAILURE)
}

async fn keys(
    session: &Session,
    asked: &[String],
    files: Option<Loaded>,
) -> anyhow::Result<Vec<String>> {
    if !asked.is_empty() {
        let mut seen = BTreeSet::new();
        return Ok(asked
            .iter()
            .filter(|key| seen.insert(*key))
            .cloned()
            .collect());
    }
    let policy = session.policy(files).await?.policy;
    ensure!(
        policy.exists,
        "account {} has no policy under {} in {}; name the keys with --key, or give the policy with --policy",
        session.place.account,
        session.path,
        session.place.region
    );
    let keys = policy.billed_keys();
    ensure!(
        !keys.is_empty(),
        "the policy names no key for anything that is billed; name the keys with --key, or under `require`"
    );
    Ok(keys)
}

async fn read(session: &Session) -> anyhow::Result<Known> {
    let reading = session.spinner("Reading");
    if let Some(listed) = session.aws.cost_allocation_tags().await? {
        return Ok(Known::Listed(listed));
    }
    let today = Utc::now().date_naive();
    let found = session
        .aws
        .keys_on_costs(today - Days::new(RECENT_DAYS), today)
        .await;
    drop(reading);
    let found = found.inspect_err(|failure| session.warn(failure));
    Ok(Known::OnOwnCosts(found.ok()))
}

fn ask(inactive: &[String], yes: bool) -> anyhow::Result<()> {
    let question = format!(
        "Activate {} for every account on this bill: {}?",
        pluralize(inactive.len(), "key"),
        inactive.join(", ")
    );
    terminal::confirm(yes, &question)
}
