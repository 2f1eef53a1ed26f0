//! `policy history`, from SSM's own versions.

use std::process::ExitCode;

use anyhow::ensure;
use chrono::SecondsFormat;
use nodetag_core::model::text::escape_control_chars;
use nodetag_core::policy::copies::{self, LastStored};
use nodetag_core::policy::store::Version;

use crate::args::{Account, History};
use crate::output::table::Grid;
use crate::places::{ByPlace, PlaceSet, unzip};
use crate::session::Session;
use crate::terminal::{self, BOLD};

pub fn stored_at(version: &Version) -> String {
    version.stored_at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn no_parameter(name: &str) -> String {
    format!("there is no parameter {name}; check --name and --region")
}

pub async fn run(account: &Account, args: &History) -> anyhow::Result<ExitCode> {
    let name = account.path().resolve_name(&args.name)?;
    let mut places = PlaceSet::open(account, &args.places).await?;
    let in_one = async |session: &Session| {
        let versions = session.aws.versions(&name).await?;
        // This is only for a warning, so a role that may not list the parameters still gets the history.
        let last_stored = session.aws.last_stored(&session.path).await;
        Ok((versions, last_stored.unwrap_or_default()))
    };
    let (histories, last_stored) = unzip(places.read(in_one).await?);
    let is_found = histories.values().any(|versions| !versions.is_empty());
    ensure!(is_found || places.has_failures(), no_parameter(&name));
    let table = if places.is_many {
        pushes(&histories)
    } else {
        histories.values().map(|only| versions(only)).collect()
    };
    terminal::print(&format!("{name}\n\n{table}"))?;
    warn_of_later_pushes(&name, last_stored);
    places.conclude()
}

/// Somebody who looks for a bad push could otherwise take the top row for it, and roll back a good one.
fn warn_of_later_pushes(name: &str, last_stored: ByPlace<Vec<LastStored>>) {
    let later = copies::stored_later_than(name, last_stored.into_values().flatten().collect());
    if !later.is_empty() {
        terminal::warn(&format!(
            "{name} is not the last parameter that was pushed. These are newer, the newest first:\n{}\n\
             To see the history of one, add --name NAME.",
            escape_control_chars(&later.join(", "))
        ));
    }
}

fn versions(versions: &[Version]) -> String {
    let mut text = format!("{BOLD}Version  Stored                By{BOLD:#}\n");
    for version in versions.iter().rev() {
        text += &format!(
            "{:>7}  {}  {}\n",
            version.number,
            stored_at(version),
            escape_control_chars(&version.stored_by)
        );
    }
    text
}

fn pushes(histories: &ByPlace<Vec<Version>>) -> String {
    let mut grid = Grid::new(&["First stored", "Places", "By"]);
    for push in copies::pushes(histories).iter().rev() {
        grid.push(vec![
            stored_at(push.first),
            push.places.len().to_string(),
            push.first.stored_by.clone(),
        ]);
    }
    grid.text()
}
