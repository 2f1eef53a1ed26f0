//! What to take back in each place: the changes in the function's log, or those of a saved report.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use chrono::Utc;
use nodetag_core::model::AccountRegion;
use nodetag_core::model::text::{pluralize, quote};
use nodetag_core::report::saved;
use nodetag_core::undo::history::History;
use nodetag_core::undo::log::{LogReader, Window};
use nodetag_core::undo::report;

use crate::args::UndoArgs;
use crate::places::{ByPlace, PlaceSet, names};
use crate::session::Session;
use crate::{files, terminal};

pub enum Input {
    Log { window: Window, keys: Vec<String> },
    Report(SavedReport),
}

pub struct SavedReport {
    /// The start of an error about it.
    refusal: String,
    /// Those with a change to take back. If there are none, all that it is of.
    places: BTreeSet<AccountRegion>,
    /// Each place takes its own out, as they can be large.
    histories: RefCell<ByPlace<History>>,
}

impl SavedReport {
    fn read(path: &Path, keys: &[String]) -> anyhow::Result<Self> {
        let text = files::read_text(path, saved::MAX_SIZE)?;
        let refusal = format!("{} cannot be undone", path.display());
        let mut histories = report::read(&text, keys).context(refusal.clone())?;
        if histories.values().any(|history| history.resources() > 0) {
            histories.retain(|_, history| history.resources() > 0);
        }
        Ok(Self {
            refusal,
            places: histories.keys().cloned().collect(),
            histories: histories.into(),
        })
    }

    fn left_out(&self, places: &PlaceSet) -> Vec<&AccountRegion> {
        let all = self.places.iter();
        all.filter(|place| !places.has(place)).collect()
    }

    /// Fails if it is of other places. The flags for many may narrow it.
    fn check_is_of(&self, places: &PlaceSet) -> anyhow::Result<()> {
        let left_out = self.left_out(places);
        let is_narrowed = places.is_many && left_out.len() < self.places.len();
        let refusal = &self.refusal;
        match Vec::from_iter(&self.places)[..] {
            _ if left_out.is_empty() || is_narrowed => Ok(()),
            [AccountRegion { account, region }] if !places.is_many => {
                let report_location = quote(&format!("{account}, {region}"));
                let ours = &places.home.place;
                bail!(
                    "{refusal}: it is for account {report_location}, not for `{}, {}`; pass its --profile and --region",
                    ours.account,
                    ours.region
                )
            }
            _ => bail!(
                "{refusal}: pass the flags that reach its places, such as --org, --regions and --role. It covers:\n{}",
                names::list(&self.places)
            ),
        }
    }
}

impl Input {
    /// A report is read before signing in: a mistake in one is worth hearing of without credentials.
    pub fn new(args: &UndoArgs) -> anyhow::Result<Self> {
        if let Some(path) = &args.report {
            return SavedReport::read(path, &args.key).map(Self::Report);
        }
        let since = args.since.context("give a report, or --since")?;
        let until = args.until.unwrap_or_else(Utc::now);
        ensure!(
            since < until,
            "--since must be in the past, and before --until"
        );
        Ok(Self::Log {
            window: since..=until,
            keys: args.key.clone(),
        })
    }

    /// A report needs only its own places.
    pub fn choose_among(&self, places: &mut PlaceSet) -> anyhow::Result<()> {
        if let Self::Report(report) = self {
            report.check_is_of(places)?;
            places.keep_to(&report.places);
        }
        Ok(())
    }

    /// After reading, when it is known which regions were skipped.
    pub fn warn_of_places_left_out(&self, places: &PlaceSet) {
        let Self::Report(report) = self else {
            return;
        };
        let left_out = report.left_out(places);
        if !left_out.is_empty() {
            terminal::warn(&format!(
                "the report has changes in {} that this command does not reach, and they stay:\n{}",
                pluralize(left_out.len(), "place"),
                names::list(left_out)
            ));
        }
    }

    /// None for one of many places that has no log.
    pub async fn history(&self, session: &Session) -> anyhow::Result<Option<History>> {
        let (window, keys) = match self {
            Self::Report(report) => {
                return Ok(report.histories.borrow_mut().remove(&session.place));
            }
            Self::Log { window, keys } => (window.clone(), keys),
        };
        let mut reader = LogReader::new(History::of_keys(keys), window);
        let _reading = session.spinner("Reading the log");
        match session.aws.read_log(&mut reader).await {
            Err(problem) if problem.is_not_found() && session.is_one_of_many => return Ok(None),
            read => read?,
        }
        let (history, warnings) = reader.finish();
        warnings.iter().for_each(|warning| session.warn(warning));
        Ok(Some(history))
    }
}
