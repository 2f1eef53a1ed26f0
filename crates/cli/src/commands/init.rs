use std::process::ExitCode;

use anyhow::anyhow;
use nodetag_core::draft::census::Census;
use nodetag_core::draft::{Draft, check_asked};
use nodetag_core::input::selector::Selector;
use nodetag_core::policy::Policy;

use crate::args::{Account, Init};
use crate::loaded::Loaded;
use crate::places::PlaceSet;
use crate::review::Task;
use crate::session::Session;
use crate::terminal;

pub async fn run(account: &Account, args: &Init) -> anyhow::Result<ExitCode> {
    let selector = args.names.selector()?;
    check_asked(&args.key)?;
    let mut places = PlaceSet::open(account, &args.places).await?;
    let in_one = async |session: &Session| count(session, &selector).await;
    let mut all = Census::default();
    for census in places.read(in_one).await?.into_values() {
        all.merge(census);
    }
    all.is_incomplete = places.has_failures();
    places.check_found(&selector, all.has_groups())?;
    if !all.is_incomplete || all.has_groups() {
        print(&all, args, &selector)?;
    }
    places.conclude()
}

async fn count(session: &Session, selector: &Selector) -> anyhow::Result<Census> {
    let no_policy = Loaded::unstored(Vec::new(), Policy::default());
    let task = Task::of_policy(session, &no_policy, selector).with_spec(Census::make_read_spec());
    let mut census = Census::default();
    let (review, _) = task.visit(|inventory, _| census.add(inventory)).await?;
    session.fail_later_if(review.check());
    census.places.insert(session.place.clone());
    match review.tag_policy {
        Some(Ok(tag_policy)) => census.tag_policies.push(tag_policy),
        Some(Err(problem)) => session.warn_of(anyhow!(problem).context(
            "the draft does not follow the organization's tag policy, which could not be read",
        )),
        None => {}
    }
    Ok(census)
}

fn print(census: &Census, args: &Init, selector: &Selector) -> anyhow::Result<()> {
    let draft = Draft::new(census, &args.key, selector)?;
    terminal::print_exactly(draft.text.as_bytes())?;
    if draft.has_keys {
        terminal::note(
            "read the draft, and then see what it would change: nodetag plan --policy FILE",
        );
    } else {
        terminal::warn("the draft has no rules; its comment says why");
    }
    Ok(())
}
