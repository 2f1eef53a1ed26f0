use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use nodetag_core::model::text::pluralize;
use nodetag_core::model::{MAIN_NAME, PolicyPath};
use nodetag_core::policy::replacement::Replacement;
use nodetag_core::policy::{Policy, Source, copies, is_table_name};

use crate::args::{Account, Format, Push};
use crate::output::plan::Reports;
use crate::places::{ByPlace, PlaceSet, names, unzip};
use crate::replacement::{self, Purpose, Put};
use crate::review::Planned;
use crate::session::Session;
use crate::{gate, policy, terminal};

pub async fn run(account: &Account, push: &Push) -> anyhow::Result<ExitCode> {
    let new = read_files(push, &account.path())?;
    let mut places = PlaceSet::open(account, &push.places).await?;
    let in_one = async |session: &Session| {
        let sources = session.aws.stored_policy(&session.path).await?;
        let replacement = Replacement::new(&session.path, sources, &new);
        let old = new.iter().filter_map(|new| replacement.old(new).cloned());
        let planned = plan(session, &replacement, &new, push).await?;
        Ok((Vec::from_iter(old), planned))
    };
    let (stored, plans) = unzip(places.read(in_one).await?);
    warn_of_own_texts(&mut places, &stored, &new);
    let read = plans.len();
    let (planned, work) = Reports::gather(&places, plans, &push.detail);
    if push.dry_run {
        planned.print(push.output)?;
        return places.conclude_or(|| Ok(gate::status(&push.gate.fail_on, &planned)));
    }
    if !planned.each().is_empty() {
        planned.print(Format::Text)?;
    }
    if places.has_failures() {
        return places.give_up();
    }
    if places.is_many && work.len() < read {
        let skipped = pluralize(read - work.len(), "place");
        terminal::print(&format!("This is stored already in {skipped}.\n"))?;
    }
    if !work.is_empty() {
        replacement::store(&mut places, &planned, work, &push.consent).await?;
        let findings = replacement::findings_in_force(&places, &planned);
        if let Some(advice) = places.home.advice_on_held(findings) {
            terminal::print(&format!("\n{advice}\n"))?;
        }
    }
    places.conclude()
}

/// A plan shows only what changes today, and not a rule or a guard that one place would lose.
fn warn_of_own_texts(places: &mut PlaceSet, stored: &ByPlace<Vec<Source>>, new: &[Source]) {
    for new in new {
        let own = copies::with_their_own_text(stored, new);
        if !own.is_empty() {
            places.warn(format!(
                "in {}, {} differs from what most places hold, and this push replaces it:\n{}",
                pluralize(own.len(), "place"),
                new.name,
                names::list(own)
            ));
        }
    }
}

async fn plan(
    session: &Session,
    replacement: &Replacement<'_>,
    new: &[Source],
    push: &Push,
) -> anyhow::Result<Planned<Vec<Put>>> {
    let Session { aws, path, .. } = session;
    replacement::check_grants(replacement)?;
    if push.dry_run {
        let report = replacement::preview(session, replacement, Purpose::Push).await?;
        return Ok(Planned::only_shown(report));
    }
    let kms_key = push.kms_key.as_deref();
    let to_store: Vec<_> = match kms_key {
        // The key may be what is new.
        Some(_) => new.iter().collect(),
        None => replacement.changed().collect(),
    };
    if kms_key.is_none() && !session.is_one_of_many {
        terminal::print(&replacement::describe_unchanged(replacement, new))?;
    }
    if to_store.is_empty() {
        return Ok(Planned::NOTHING);
    }
    let report = replacement::review(session, replacement, Purpose::Push).await?;
    let mut puts = Vec::new();
    for source in to_store {
        let stays_secure = kms_key.is_none() && aws.is_secure_string(path, &source.name).await?;
        if stays_secure {
            session.warn(
                "it stays a SecureString, under SSM's default key; to keep a key of your own, pass --kms-key",
            );
        }
        let is_secure = stays_secure || kms_key.is_some();
        puts.push(Put::new(replacement, source, is_secure, kms_key));
    }
    let work = Some(puts);
    Ok(Planned { report, work })
}

/// As parameters, checked, and in the order in which they are stored: a table goes before the policy that reads it.
fn read_files(push: &Push, path: &PolicyPath) -> anyhow::Result<Vec<Source>> {
    let mut parameters = Vec::<Source>::new();
    for file_path in &push.files {
        let file = policy::read(file_path)?;
        let is_named = push.files.len() == 1 || !file.is_table();
        let name = push.name.as_deref().filter(|_| is_named);
        let name = parameter_for(&file, file_path, name, path)?;
        ensure!(
            parameters.iter().all(|other| other.name != name),
            "two files would be stored as {name}; give one policy and its tables, and push another policy with its own --name"
        );
        check(&file, &name)?;
        parameters.push(Source::parameter(path, &name, None, &file.text));
    }
    let has_a_policy = parameters.iter().any(|source| !source.is_table());
    ensure!(
        push.name.is_none() || push.files.len() == 1 || has_a_policy,
        "--name is for one file, or for the policy among several; these are all tables"
    );
    parameters.sort_by_cached_key(|source| !source.is_table());
    Ok(parameters)
}

/// A table keeps its file's name.
fn parameter_for(
    file: &Source,
    file_path: &Path,
    name: Option<&str>,
    path: &PolicyPath,
) -> anyhow::Result<String> {
    match name {
        Some(name) => {
            ensure!(
                is_table_name(name) || !file.is_table(),
                "{} is a table, so --name must end in .csv too",
                file.name
            );
            Ok(path.resolve_name(name)?)
        }
        None if file.name.ends_with(".tsv")
            && Policy::parse_offline(std::slice::from_ref(file)).is_err() =>
        {
            bail!(
                "a table's name ends in .csv, whatever separates its cells; pass one, as in --name teams.csv"
            )
        }
        None if file.is_table() => {
            let name = file_path.file_name().unwrap_or_default().to_string_lossy();
            let fix = "the table needs another name, such as --name teams.csv";
            path.resolve_name(&name).context(fix)
        }
        None => Ok(path.resolve_name(MAIN_NAME)?),
    }
}

/// A YAML or JSON file is a policy under any name, so that its mistakes do not turn it into an unused table.
fn check(file: &Source, parameter: &str) -> anyhow::Result<()> {
    let is_yaml = [".yaml", ".yml", ".json"]
        .iter()
        .any(|end| file.name.ends_with(end));
    let warnings = if Source::file(parameter, &file.text).is_table() && !is_yaml {
        policy::check_table(file)?
    } else {
        policy::check_policy(file, &[])?.warnings
    };
    policy::warn_of(&warnings);
    Ok(())
}
