//! What the commands print, in each of its forms.

pub mod billing;
pub mod coverage;
pub mod csv;
mod explanation;
pub mod health;
pub mod markdown;
mod no_policy;
pub mod plan;
pub mod table;
pub mod verify;

use nodetag_core::report::PolicyVersion;
use serde::Serialize;

pub use self::explanation::explanation;
pub use self::no_policy::no_policy;
use crate::terminal;

const WIDTH: usize = 100;
pub const ASSUMED: &str = "There is no policy; `nodetag init` drafts one. This shows what `inherit: \"*\"` would do for every kind.";

pub fn print_json(document: &impl Serialize) -> anyhow::Result<()> {
    terminal::stream(|out| {
        serde_json::to_writer_pretty(&mut *out, document)?;
        writeln!(out)
    })
}

pub fn policy_names(policy: &[PolicyVersion]) -> String {
    let name = |PolicyVersion { name, version }: &PolicyVersion| match version {
        Some(version) => format!("{name} (version {version})"),
        None => name.clone(),
    };
    if policy.is_empty() {
        "none".to_owned()
    } else {
        policy.iter().map(name).collect::<Vec<_>>().join(", ")
    }
}

pub fn heading(account: &str, region: &str, policy: &[PolicyVersion]) -> String {
    format!(
        "Account {account}, {region}. Policy: {}",
        policy_names(policy)
    )
}

/// Lines of at most `WIDTH` columns. `lead` starts the first, and the others are indented.
fn wrapped(lead: &str, indent: usize, text: &str) -> String {
    let indent = " ".repeat(indent);
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    textwrap::fill(text, options) + "\n"
}
