//! What `apply` and `undo` do with their plans: show them, ask, read again, write what still holds, and report.

use std::collections::BTreeSet;
use std::process::ExitCode;

use indicatif::ProgressBar;
use nodetag_core::execute::run::{Listener, ProgressCount};
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::model::{Group, ShellCommand};
use nodetag_core::plan::approval::Approval;
use nodetag_core::report::Report;
use serde::Serialize;

use crate::args::{Consent, Format};
use crate::output::plan::Reports;
use crate::places::{ByPlace, PlaceSet};
use crate::review::{Review, Task};
use crate::session::Session;
use crate::{files, terminal};

pub struct Writing<'a> {
    pub command: &'static str,
    pub format: Format,
    pub consent: &'a Consent,
}

impl Writing<'_> {
    /// `work` is for the places that have anything to write. `in_one` does it, and gives that place's report.
    pub async fn run<T>(
        &self,
        mut places: PlaceSet,
        planned: Reports,
        work: ByPlace<T>,
        in_one: impl AsyncFn(&Session, T) -> Report,
    ) -> anyhow::Result<ExitCode> {
        if work.is_empty() {
            let nothing = planned.after(&places, ByPlace::new());
            nothing.print(self.format)?;
            return places.conclude();
        }
        self.show(&planned)?;
        places.tell_remarks();
        let changes = planned.changes();
        self.consent.obtain(changes, &question(changes, &work))?;

        let written = places.write("Applying", work, in_one).await;
        let applied = planned.after(&places, written);
        // Before anything is printed, which can fail.
        let receipt = save(&applied, self.command, places.is_many.then_some(&places));
        if self.format == Format::Text {
            terminal::print(&(applied.aftermath(&planned) + &receipt))?;
        } else {
            applied.print(self.format)?;
            terminal::tell(&(applied.overtaken(&planned) + &receipt))?;
        }
        places.conclude()
    }

    /// On stderr if stdout is for the report that follows.
    fn show(&self, planned: &Reports) -> anyhow::Result<()> {
        match self.format {
            Format::Text => terminal::print(&planned.text()),
            _ => terminal::tell(&planned.text()),
        }
    }
}

fn question<T>(changes: usize, work: &ByPlace<T>) -> String {
    if changes == 0 {
        return "No tag changes, but some markers are out of date. Update them?".to_owned();
    }
    let changes = pluralize(changes, "change");
    match Vec::from_iter(work.keys())[..] {
        [only] => format!(
            "Apply {changes} in account {}, {}?",
            only.account, only.region
        ),
        _ => format!("Apply {changes} in {} places?", work.len()),
    }
}

/// Puts each group's second look in the place of its first.
struct Superseder {
    review: Review,
    awaited: BTreeSet<Group>,
    bar: ProgressBar,
}

impl Listener for Superseder {
    fn on_finished(&mut self, progress: GroupResult, tally: ProgressCount) {
        self.awaited.remove(&progress.group);
        if let Some(shown) = self.review.groups.get_mut(&progress.group) {
            shown.replace_with(progress);
        }
        terminal::advance(&self.bar, tally);
    }
}

/// Writes what still holds of the review that was shown for one place.
pub async fn write(task: &Task<'_>, review: Review) -> Report {
    let approval = Approval::from_results(review.groups.values());
    let mut superseder = Superseder {
        review,
        awaited: approval.groups.clone(),
        bar: task.session.spinner("Applying"),
    };
    let record = task.run(Some(&approval), &mut superseder).await;
    let Superseder {
        mut review,
        awaited,
        bar,
    } = superseder;
    drop((bar, approval));
    let groups = review.groups.iter_mut();
    for (_, shown) in groups.filter(|(group, _)| awaited.contains(group)) {
        shown.mark_missing(record.discovery_errors().pop_first());
    }
    task.session.fail_later_if(review.check());
    task.report(&review, false)
}

/// Gives a line that says where. If it cannot be saved, that is a warning.
pub fn save(report: &impl Serialize, command: &str, many: Option<&PlaceSet>) -> String {
    let path = match files::save_report(report, command) {
        Ok(path) => path.to_string_lossy().into_owned(),
        Err(error) => {
            terminal::warn(&format!(
                "the report was not saved, so `nodetag undo` cannot take it: {error:#}"
            ));
            return String::new();
        }
    };
    match many {
        Some(places) => {
            let undo = places.here(ShellCommand::new("nodetag undo").argument(&path));
            format!("Its report is saved. To take back what this run wrote:\n\n  {undo}\n")
        }
        None => format!(
            "Saved the report, for `nodetag undo`: {}\n",
            escape_control_chars(&path)
        ),
    }
}
