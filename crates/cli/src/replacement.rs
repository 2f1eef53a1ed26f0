//! Shows what new text for parameters would do, and stores it. `push` and `rollback` share this.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::text::pluralize;
use nodetag_core::policy::Source;
use nodetag_core::policy::replacement::Replacement;
use nodetag_core::policy::store::STANDARD_TIER_BYTES;
use nodetag_core::report::finding::Finding;

use crate::args::Consent;
use crate::loaded::Loaded;
use crate::output::plan::Reports;
use crate::places::{ByPlace, PlaceSet};
use crate::review::{PlaceReport, Task};
use crate::session::Session;
use crate::{policy, terminal};

/// One parameter to store.
pub struct Put {
    /// The new text, with the version that it replaces.
    source: Source,
    is_secure: bool,
    kms_key: Option<String>,
}

impl Put {
    pub fn new(
        replacement: &Replacement,
        new: &Source,
        is_secure: bool,
        kms_key: Option<&str>,
    ) -> Self {
        let mut source = new.clone();
        source.version = replacement.old(new).and_then(|old| old.version);
        Self {
            source,
            is_secure,
            kms_key: kms_key.map(str::to_owned),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Push,
    /// It goes ahead without a whole plan: a bad policy must not stay because of one group, or another parameter.
    Rollback,
}

/// Fails if a new text is confined, and spells out a key that it is not granted.
pub fn check_grants(replacement: &Replacement) -> anyhow::Result<()> {
    let beyond = replacement.not_delegated();
    let lines: Vec<_> = beyond.iter().map(ToString::to_string).collect();
    ensure!(
        lines.is_empty(),
        "the file goes beyond its grants, so nothing was stored:\n{}",
        lines.join("\n")
    );
    Ok(())
}

/// A line for each text that is stored already.
pub fn describe_unchanged(replacement: &Replacement, new: &[Source]) -> String {
    let is_unchanged = |new: &&Source| replacement.changed().all(|changed| changed != *new);
    let unchanged = new.iter().filter(is_unchanged);
    let stored = unchanged.filter_map(|new| replacement.old(new));
    let line = |Source { name, version, .. }: &Source| {
        let version = version.unwrap_or_default();
        format!("{name} holds this already, as version {version}.\n")
    };
    stored.map(line).collect()
}

/// The plan of the stored policy with the new texts in their places.
pub async fn preview(
    session: &Session,
    replacement: &Replacement<'_>,
    purpose: Purpose,
) -> anyhow::Result<PlaceReport> {
    replacement.check_still_confined()?;
    replacement.check_stops_nothing()?;
    if replacement.others_mistakes().is_some() {
        session.warn("another stored parameter is invalid, so the effect cannot be shown; replace that one first");
    }
    let policy = replacement.after.policy.clone()?;
    replacement.check_valid_throughout()?;
    for table in replacement.unused_tables() {
        session.note(format!("no stored rule uses {table} yet"));
    }
    let warnings = replacement.warnings_beside_the_others().into_iter();
    let warnings = warnings.map(ToString::to_string);
    warnings
        .chain(policy::describe_stopped(&policy))
        .chain(replacement.lasting_effects())
        .for_each(|warning| session.warn(warning));

    let loaded = Loaded::unstored(replacement.after.sources.clone(), policy);
    let task = Task::preview(session, &loaded, &Selector::All);
    let review = task.review().await?;
    match (review.check(), purpose) {
        (Err(failure), Purpose::Rollback) => session.warn_of(
            failure
                .context("not everything could be read, so more may change than this plan shows"),
        ),
        (checked, _) => session.fail_later_if(
            checked.context("the policy's effect is not fully known, so nothing was stored"),
        ),
    }
    Ok(task.place_report(&review))
}

/// The same before storing, which some texts can do without a plan.
pub async fn review(
    session: &Session,
    replacement: &Replacement<'_>,
    purpose: Purpose,
) -> anyhow::Result<Option<PlaceReport>> {
    if replacement.after.sources.iter().all(Source::is_table) {
        session.note("no policy is stored yet, so this table changes nothing");
        return Ok(None);
    }
    if (purpose == Purpose::Rollback || replacement.is_a_repair())
        && let Some(invalid) = replacement.others_mistakes()
    {
        replacement.check_still_confined()?;
        session.warn(format!(
            "the policy stays invalid, and changes nothing, until this is fixed too:\n{invalid}"
        ));
        return Ok(None);
    }
    preview(session, replacement, purpose).await.map(Some)
}

/// Asks once, and stores each place's texts in their order. The plan has been shown.
pub async fn store(
    places: &mut PlaceSet,
    planned: &Reports,
    work: ByPlace<Vec<Put>>,
    consent: &Consent,
) -> anyhow::Result<()> {
    places.tell_remarks();
    let sources = || work.values().flatten().map(|put| &put.source);
    if sources().any(|source| source.text.len() > STANDARD_TIER_BYTES) {
        terminal::warn(
            "above 4 KB a parameter moves to SSM's advanced tier, which is charged for and cannot be undone",
        );
    }
    let names = distinct_names(sources());
    let total = work.len();
    let there = match places.is_many {
        true => format!(" in {}", pluralize(total, "place")),
        false => String::new(),
    };
    let question = format!("Store {names}{there}? A deployed function applies it at once.");
    consent.obtain(planned.changes(), &question)?;

    let receipts = places.write("Storing", work, store_in_one).await;
    let done = receipts.keys().filter(|place| !places.has_failed(place));
    let summary = match done.count() {
        _ if !places.is_many => receipts.values().cloned().collect(),
        done if done == total => format!("Stored {names}{there}.\n"),
        done => format!("Stored {names} in {done} of {total} places.\n"),
    };
    terminal::print(&summary)
}

/// The findings of the places in which the new text was stored.
pub fn findings_in_force<'a>(
    places: &PlaceSet,
    planned: &'a Reports,
) -> impl Iterator<Item = &'a Finding> {
    let reports = planned.each().iter();
    let stored = reports.filter(|report| !places.has_failed(&report.place()));
    stored.flat_map(|report| &report.findings)
}

fn distinct_names<'a>(sources: impl Iterator<Item = &'a Source>) -> String {
    let names: BTreeSet<_> = sources.map(|source| &*source.name).collect();
    Vec::from_iter(names).join(", ")
}

/// Gives a line for each that was stored. It stops at the first failure, as a later one may need it.
async fn store_in_one(session: &Session, puts: Vec<Put>) -> String {
    let mut receipt = String::new();
    for Put {
        source,
        is_secure,
        kms_key,
    } in puts
    {
        let stored = session
            .aws
            .store(&session.path, &source, is_secure, kms_key.as_deref());
        match stored.await {
            Ok(version) => receipt += &format!("Stored {} as version {version}.\n", source.name),
            Err(problem) => {
                session.fail_later_if(Err(problem.into()));
                break;
            }
        }
    }
    receipt
}
