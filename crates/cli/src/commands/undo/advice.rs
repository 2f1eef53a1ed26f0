//! The rollbacks that a `still-wanted` finding advises.

use chrono::{DateTime, Utc};
use futures::future::join_all;
use nodetag_core::model::ShellCommand;
use nodetag_core::model::text::format_timestamp;
use nodetag_core::plan::findings::code::FindingCode;
use nodetag_core::policy::{Source, store};
use nodetag_core::report::Report;

use crate::session::Session;

pub struct Advice {
    pub command: String,
    effect: String,
}

/// One for each parameter that was different at that time. One whose history cannot be read gets none.
pub async fn rollbacks(
    session: &Session,
    stored: &[Source],
    since: Option<DateTime<Utc>>,
) -> Vec<Advice> {
    let advice = async |Source { name, .. }: &Source| {
        let since = since?;
        let versions = session.aws.versions(name).await.ok()?;
        let effect = match store::rollback_to_advise(name, &versions, since)?.restored {
            Some(_) if session.is_one_of_many => format!("{name} was different then"),
            Some(restored) => format!("{name} was at version {} then", restored.number),
            None => format!("{name} did not exist then"),
        };
        let command = ShellCommand::new("nodetag policy rollback")
            .option("--before", [format_timestamp(since)])
            .option("--name", (!session.path.is_main(name)).then_some(name));
        let command = session.here(command).to_string();
        Some(Advice { command, effect })
    };
    let of_each = join_all(stored.iter().map(advice)).await;
    of_each.into_iter().flatten().collect()
}

pub fn give(session: &Session, report: &Report, rollbacks: &[Advice]) {
    let mut codes = report.findings.iter().map(|finding| &finding.code);
    if codes.any(|code| *code == FindingCode::StillWanted) {
        for Advice { command, effect } in rollbacks {
            session.note(format!(
                "{effect}. If a later version is the mistake, roll back first:\n{command}"
            ));
        }
    }
}
