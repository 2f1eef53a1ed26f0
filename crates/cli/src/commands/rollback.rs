//! `policy rollback`: pushes one of SSM's earlier versions again.

use std::process::ExitCode;

use anyhow::{bail, ensure};
use chrono::{DateTime, Utc};
use nodetag_core::model::text::{format_timestamp, pluralize};
use nodetag_core::model::{AccountRegion, ShellCommand};
use nodetag_core::policy::replacement::Replacement;
use nodetag_core::policy::store::{BackTo, Rollback, Version};
use nodetag_core::policy::{Policy, Source};
use nodetag_core::report::finding::describe_held;

use super::history::{no_parameter, stored_at};
use crate::args::{self, Account, Format};
use crate::output::plan::Reports;
use crate::places::{ByPlace, PlaceSet, names, unzip};
use crate::replacement::{self, Purpose, Put};
use crate::review::Planned;
use crate::session::Session;
use crate::terminal;

/// What the rollback comes to in one place.
enum Outcome {
    NoParameter,
    /// Nothing has been stored since that time. This is the present version.
    Unchanged(Version),
    Back {
        /// None if the parameter did not exist then.
        restored: Option<Version>,
        /// When the first version that is taken back was stored.
        undone_from: DateTime<Utc>,
        /// If the restored text is the present one: a line that says so.
        is_stored_already: Option<String>,
    },
}

pub async fn run(account: &Account, args: &args::Rollback) -> anyhow::Result<ExitCode> {
    let name = account.path().resolve_name(&args.name)?;
    let back_to = back_to(args)?;
    if args.before.is_some_and(|time| time > Utc::now()) {
        terminal::warn(
            "--before is in the future, so nothing goes back; check its date and time zone",
        );
    }
    let mut places = PlaceSet::open(account, &args.places).await?;
    let in_one = async |session: &Session| plan(session, &name, back_to).await;
    let (outcomes, plans) = unzip(places.read(in_one).await?);
    let lacks_it = |outcome: &Outcome| matches!(outcome, Outcome::NoParameter);
    ensure!(
        places.has_failures() || !outcomes.values().all(lacks_it),
        no_parameter(&name)
    );

    let of_many = args.before.filter(|_| places.is_many);
    if let Some(time) = of_many {
        places.repeat_with("--before", time);
    }
    terminal::print(&match of_many {
        Some(time) => announce_many(&name, time, &outcomes),
        None => outcomes
            .values()
            .map(|only| announce(&name, only))
            .collect(),
    })?;
    let (planned, work) = Reports::gather(&places, plans, &args.detail);
    if !planned.each().is_empty() {
        planned.print(Format::Text)?;
    }
    if !work.is_empty() {
        replacement::store(&mut places, &planned, work, &args.consent).await?;
    }
    let is_back = |(place, outcome): (&AccountRegion, &Outcome)| match outcome {
        Outcome::Back { undone_from, .. } if !places.has_failed(place) => Some(*undone_from),
        _ => None,
    };
    if let Some(undone_from) = outcomes.iter().find_map(is_back) {
        // Unlike `push`, this does not offer `apply`: before the undo, that could change a right value to suit a wrong one.
        if let Some(held) = describe_held(replacement::findings_in_force(&places, &planned)) {
            terminal::print(&format!(
                "\n{held}.\nDo not run `apply` yet. After the undo below, `nodetag plan` shows any that are still held.\n"
            ))?;
        }
        point_to_undo(&places, of_many.unwrap_or(undone_from))?;
    }
    places.conclude()
}

fn back_to(args: &args::Rollback) -> anyhow::Result<BackTo> {
    Ok(match (args.to, args.before) {
        (_, Some(time)) => BackTo::Before(time),
        _ if args.places.is_many() => bail!(
            "each place numbers its versions itself, so give --before TIME; `nodetag policy history`, with the same \
             flags, shows when the bad version was stored"
        ),
        (Some(number), None) => BackTo::Version(number),
        (None, None) => BackTo::Previous,
    })
}

async fn plan(
    session: &Session,
    name: &str,
    back_to: BackTo,
) -> anyhow::Result<(Outcome, Planned<Vec<Put>>)> {
    let Session { aws, path, .. } = session;
    let versions = aws.versions(name).await?;
    let Some(present) = versions.last() else {
        return Ok((Outcome::NoParameter, Planned::NOTHING));
    };
    let rollback = Rollback::new(name, &versions, back_to)?;
    let Some(first_undone) = rollback.first_undone else {
        return Ok((Outcome::Unchanged(present.clone()), Planned::NOTHING));
    };
    if let Some(restored) = rollback.restored {
        check(session, name, restored)?;
    }

    let new = [Source::parameter(path, name, None, rollback.text())];
    let replacement = Replacement::new(path, aws.stored_policy(path).await?, &new);
    let outcome = |is_stored_already| Outcome::Back {
        restored: rollback.restored.cloned(),
        undone_from: first_undone.stored_at,
        is_stored_already,
    };
    let Some(changed) = replacement.changed().next() else {
        let line = replacement::describe_unchanged(&replacement, &new);
        return Ok((outcome(Some(line)), Planned::NOTHING));
    };
    let kms_key = present.kms_key.as_deref();
    let plan = Planned {
        report: replacement::review(session, &replacement, Purpose::Rollback).await?,
        work: Some(vec![Put::new(
            &replacement,
            changed,
            present.is_secure,
            kms_key,
        )]),
    };
    Ok((outcome(None), plan))
}

/// Fails if that version is not a valid policy or table.
fn check(session: &Session, name: &str, restored: &Version) -> anyhow::Result<()> {
    // Without its number, a mistake reads the same in every place.
    let title = match session.is_one_of_many {
        true => format!("{name} (as it was then)"),
        false => format!("{name} (version {})", restored.number),
    };
    let source = Source::file(&title, &restored.text);
    let warnings = if Source::file(name, &restored.text).is_table() {
        source.check_table()?
    } else {
        Policy::parse_offline(&[source])?.warnings
    };
    warnings.iter().for_each(|warning| session.warn(warning));
    Ok(())
}

fn announce(name: &str, outcome: &Outcome) -> String {
    match outcome {
        Outcome::NoParameter => String::new(),
        Outcome::Unchanged(present) => {
            format!("{name} has not changed since {}.\n", stored_at(present))
        }
        Outcome::Back {
            restored,
            is_stored_already,
            ..
        } => {
            let target = match restored {
                Some(version) => format!(
                    "Going back to version {} of {name}, stored {}.",
                    version.number,
                    stored_at(version)
                ),
                None => {
                    format!("{name} did not exist then, so it goes back to a policy with no rules.")
                }
            };
            let already = is_stored_already.as_deref().unwrap_or_default();
            format!("{target}\n\n{already}")
        }
    }
}

fn announce_many(name: &str, time: DateTime<Utc>, outcomes: &ByPlace<Outcome>) -> String {
    let (mut earlier, mut emptied, mut right, mut without) = (0, Vec::new(), 0, 0);
    for (place, outcome) in outcomes {
        match outcome {
            Outcome::NoParameter => without += 1,
            Outcome::Unchanged(_)
            | Outcome::Back {
                is_stored_already: Some(_),
                ..
            } => right += 1,
            Outcome::Back { restored: None, .. } => emptied.push(place),
            Outcome::Back { .. } => earlier += 1,
        }
    }
    let no_rules = format!(
        "it did not exist then, so it becomes a policy with no rules\n{}",
        textwrap::indent(&names::list(emptied.iter().copied()), "    ")
    );
    let lines = [
        (earlier, "an earlier version"),
        (emptied.len(), &no_rules),
        (right, "nothing to do, as it has that text"),
        (without, "nothing to do, as there is no such parameter"),
    ];
    let mut text = format!(
        "Going back to {name} as it was just before {}.\n",
        format_timestamp(time)
    );
    for (places, fate) in lines.into_iter().filter(|(places, _)| *places > 0) {
        text += &format!("  {}: {fate}\n", pluralize(places, "place"));
    }
    text + if earlier + emptied.len() > 0 {
        "\n"
    } else {
        ""
    }
}

fn point_to_undo(places: &PlaceSet, since: DateTime<Utc>) -> anyhow::Result<()> {
    let undo = ShellCommand::new("nodetag undo").option("--since", [format_timestamp(since)]);
    terminal::print(&format!(
        "\nA rollback restores the policy, but not every tag. Wait a minute for the function's sweep, and\n\
         then run this, before you act on any finding:\n\n  {}\n",
        places.here(undo)
    ))
}
