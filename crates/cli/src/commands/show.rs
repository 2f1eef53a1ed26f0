use std::io::IsTerminal;

use anyhow::{Context, ensure};
use nodetag_core::model::MAIN_NAME;
use nodetag_core::model::text::escape_control_chars;
use nodetag_core::policy::{Source, confined_among, store};

use super::history::no_parameter;
use crate::args::Account;
use crate::session::Session;
use crate::terminal;

pub async fn run(
    account: &Account,
    name: Option<&str>,
    version: Option<i64>,
) -> anyhow::Result<()> {
    let path = account.path();
    let parameter = path.resolve_name(name.unwrap_or(MAIN_NAME))?;
    let Session { aws, .. } = Session::open(account).await?;
    if let Some(number) = version {
        let versions = aws.versions(&parameter).await?;
        ensure!(!versions.is_empty(), no_parameter(&parameter));
        return print(&store::version(&parameter, &versions, number)?.text);
    }
    let sources = aws.stored_policy(&path).await?;
    ensure!(
        !sources.is_empty(),
        "there is no policy under {path}; store one with `nodetag policy push FILE`"
    );
    if name.is_none() {
        return print(&as_documents(&sources));
    }
    let others = || {
        sources
            .iter()
            .map(|source| source.name.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let source = sources.iter().find(|source| source.name == parameter);
    print(
        &source
            .with_context(|| {
                format!(
                    "there is no parameter {parameter}; the policy has {}",
                    others()
                )
            })?
            .text,
    )
}

/// As YAML documents, so that the whole is the same policy. The tables follow as comments. So do confined
/// parameters, which as documents would reach everything.
fn as_documents(sources: &[Source]) -> String {
    let confined = confined_among(sources);
    let is_a_comment = |source: &&Source| source.is_table() || confined.contains(source);
    let (comments, policies): (Vec<_>, Vec<_>) = sources.iter().partition(is_a_comment);
    let title = |source: &Source| {
        format!(
            "# {}, version {}",
            source.name,
            source.version.unwrap_or_default()
        )
    };
    let text = |source: &Source| {
        source
            .text
            .trim_start_matches('\u{feff}')
            .trim_end()
            .to_owned()
    };

    let documents = policies
        .iter()
        .map(|source| format!("{}\n{}\n", title(source), text(source)));
    let mut whole = documents.collect::<Vec<_>>().join("---\n");
    for source in comments {
        let what = if source.is_table() {
            "a table"
        } else {
            "limited by `delegate`"
        };
        whole += &format!("\n{}, {what}:\n", title(source));
        for line in text(source).replace("\r\n", "\n").split(['\r', '\n']) {
            whole += &format!("#   {}\n", escape_control_chars(line));
        }
    }
    whole
}

fn print(text: &str) -> anyhow::Result<()> {
    if !std::io::stdout().is_terminal() {
        return terminal::print_exactly(text.as_bytes());
    }
    text.lines().try_for_each(|line| {
        terminal::print_exactly(format!("{}\n", escape_control_chars(line)).as_bytes())
    })
}
