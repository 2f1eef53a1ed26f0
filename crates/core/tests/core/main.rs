//! One test binary, so that there is one link.

mod account;
mod approving;
mod cloud;
mod copies;
mod delegating;
mod deployment;
mod doctor;
mod drafting;
mod events;
mod examples;
mod finance;
mod layout;
mod mistakes;
mod mutations;
mod outcomes;
mod planner;
mod promises;
mod protecting;
mod random;
mod reading;
mod replacing;
mod scheduling;
mod seeing;
mod simulation;
mod splitting;
mod stories;
mod tables;
mod twin;
mod undoing;
mod verifying;
mod versions;

use std::path::{Path, PathBuf};

use nodetag_core::model::PolicyPath;
use nodetag_core::policy::{Policy, Source, store};

/// It can look values up in `random::TABLE`.
fn policy(text: &str) -> Policy {
    with_tables(text, &[Source::file("table.csv", random::TABLE)])
}

fn with_tables(text: &str, tables: &[Source]) -> Policy {
    let sources = [&[Source::file("policy", text)], tables].concat();
    Policy::parse(&sources).unwrap_or_else(|invalid| panic!("{invalid}\n{text}"))
}

/// From each one's name below the path, and its text.
fn parameters(named: &[(&str, &str)]) -> Vec<Source> {
    let path = PolicyPath::default();
    let parameter = |(name, text): &(&str, &str)| {
        Source::parameter(&path, &format!("{path}/{name}"), None, text)
    };
    let mut sources: Vec<_> = named.iter().map(parameter).collect();
    store::sort(&path, &mut sources);
    sources
}

/// It can look values up in `random::TABLE` too.
fn stored(named: &[(&str, &str)]) -> Policy {
    let sources = parameters(&[named, &[("table.csv", random::TABLE)]].concat());
    Policy::parse(&sources).unwrap_or_else(|invalid| panic!("{invalid}\n{named:?}"))
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The name without its extension and the text of each such file in a folder of the project, sorted.
fn files(folder: &str, extension: &str) -> Vec<(String, String)> {
    let paths = std::fs::read_dir(root().join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        (
            path.file_stem().unwrap().to_str().unwrap().to_owned(),
            std::fs::read_to_string(path).unwrap(),
        )
    };
    let mut files: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|e| e == extension))
        .map(read)
        .collect();
    files.sort();
    assert!(!files.is_empty(), "no {extension} file in {folder}");
    files
}
