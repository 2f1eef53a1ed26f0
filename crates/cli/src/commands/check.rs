//! Each policy file is checked alone, with all the tables that are given.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::policy::Source;
use nodetag_core::policy::diagnostic::Diagnostic;

use crate::policy;
use crate::terminal::{self, GREEN};

pub fn run(files: &[PathBuf], strict: bool) -> anyhow::Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    let mut report = |result: anyhow::Result<()>| {
        if let Err(error) = result {
            terminal::error(&error);
            status = ExitCode::FAILURE;
        }
    };
    let mut sources = Vec::new();
    for file in files {
        report(policy::read(file).map(|source| sources.push(source)));
    }
    let (tables, policies): (Vec<_>, Vec<_>) = sources.into_iter().partition(Source::is_table);

    // The tables that a policy's check has found fault with.
    let mut faulted = BTreeSet::new();
    for source in &policies {
        let checked = policy::check_policy(source, &tables);
        let diagnostics = checked
            .as_ref()
            .map_or_else(|invalid| &invalid.0, |policy| &policy.warnings);
        let failing = diagnostics.iter().filter(|_| strict || checked.is_err());
        faulted.extend(failing.map(|diagnostic| diagnostic.origin.clone()));
        report(checked.map_err(Into::into).and_then(|policy| {
            for table in &policy.lacking_tables {
                terminal::note(&format!(
                    "{} uses the table {table}; to check the table, give its file too",
                    source.name
                ));
            }
            conclude(source, &policy.warnings, strict)
        }));
    }
    for table in tables
        .iter()
        .filter(|table| !faulted.contains(&*escape_control_chars(&table.name)))
    {
        let checked = policy::check_table(table).map_err(Into::into);
        report(checked.and_then(|warnings| conclude(table, &warnings, strict)));
    }
    Ok(status)
}

fn conclude(source: &Source, warnings: &[Diagnostic], strict: bool) -> anyhow::Result<()> {
    policy::warn_of(warnings);
    ensure!(
        !strict || warnings.is_empty(),
        "{} has {}, and --strict allows none",
        source.name,
        pluralize(warnings.len(), "warning")
    );
    let name = escape_control_chars(&source.name);
    terminal::print(&format!("{name}: {GREEN}valid{GREEN:#}\n"))
}
