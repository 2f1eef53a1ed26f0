use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use chrono::Utc;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::AccountRegion;
use nodetag_core::model::ResourceType;
use nodetag_core::report::coverage::Coverage;
use nodetag_core::report::coverage::counts::Counts;
use nodetag_core::report::coverage::earlier::Earlier;
use nodetag_core::report::coverage::figures::Total;
use nodetag_core::report::coverage::measurement::Measurement;
use nodetag_core::report::saved;
use nodetag_core::report::survey::make_survey_spec;

use crate::args::{Account, CoverageArgs};
use crate::loaded::Loaded;
use crate::places::PlaceSet;
use crate::review::Task;
use crate::session::Session;
use crate::{files, output, terminal};

pub async fn run(account: &Account, args: &CoverageArgs) -> anyhow::Result<ExitCode> {
    let selector = args.names.selector()?;
    let files = Loaded::from_files(&args.policy)?;
    let earlier = args.compare.as_deref().map(read_earlier).transpose()?;
    let time = Utc::now();

    let mut places = PlaceSet::open(account, &args.places).await?;
    let in_one = async |session: &Session| count(session, files.clone(), &selector, args).await;
    let counted = places.read(in_one).await?;
    let has_groups = counted.values().any(|counting| counting.groups > 0);
    places.check_found(&selector, has_groups)?;

    let keys = Counts::keys_of(counted.values().map(|counting| &counting.counts), &args.by);
    let of_place =
        |(place, counting): (AccountRegion, Counting)| counting.into_coverage(&place, &keys);
    let document = places.document(counted.into_iter().map(of_place).collect());
    let mut measurement = Measurement::new(document, places.is_many, &args.by, selector, time);
    if let Some(earlier) = earlier {
        measurement.compare(&earlier);
    }
    output::coverage::print(&measurement, &places.names, args.output)?;
    places.conclude_or(|| gate(&measurement, args.fail_under))
}

fn read_earlier(path: &Path) -> anyhow::Result<Earlier> {
    let text = files::read_text(path, saved::MAX_SIZE)?;
    Earlier::read(&text).with_context(|| format!("cannot compare with {}", path.display()))
}

/// One place, counted.
struct Counting {
    groups: usize,
    loaded: Loaded,
    counts: Counts,
}

impl Counting {
    fn into_coverage(self, place: &AccountRegion, keys: &[String]) -> Coverage {
        let Loaded {
            policy, sources, ..
        } = &self.loaded;
        Coverage::new(self.counts, keys, place, policy, sources)
    }
}

async fn count(
    session: &Session,
    files: Option<Loaded>,
    selector: &Selector,
    args: &CoverageArgs,
) -> anyhow::Result<Counting> {
    let loaded = session.policy_to_preview(files).await?.or_assumed()?;
    let policy = &loaded.policy;
    let survey = make_survey_spec(policy, ResourceType::list_billed_by_size());
    let task = Task::preview(session, &loaded, selector).with_spec(survey);
    let mut counts = Counts::new(policy, &args.key, &args.by);
    let (review, groups) = task
        .visit(|inventory, plan| counts.add(policy, inventory, plan))
        .await?;
    session.fail_later_if(review.check());
    Ok(Counting {
        groups,
        loaded,
        counts,
    })
}

fn gate(measurement: &Measurement, percent: Option<f64>) -> anyhow::Result<ExitCode> {
    let Some(percent) = percent else {
        return Ok(ExitCode::SUCCESS);
    };
    let totals = &measurement.summary().totals;
    let mut places = measurement.places.places.iter();
    ensure!(
        !totals.is_empty() || places.all(|place| place.rows.is_empty()),
        "there is no key to count, so --fail-under has nothing to check; name a key with --key, or under \
         `require` in the policy"
    );
    let mut status = ExitCode::SUCCESS;
    for total in totals
        .iter()
        .filter(|total| total.figures.is_under(percent))
    {
        let Total {
            key, unit, figures, ..
        } = total;
        terminal::note(&format!(
            "{key} is on {} of {} {unit}, which is under {percent}%",
            figures.tagged_size, figures.size
        ));
        status = ExitCode::from(2);
    }
    Ok(status)
}
