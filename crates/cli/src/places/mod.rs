//! Takes a command to its places. An account with a region is a place.
//!
//! Without the flags for many, there is one: that of the person's own credentials. A command has the same steps
//! for one and for many: `read`, show, perhaps `write`, and `conclude`.

mod accounts;
pub mod flags;
pub mod names;
mod remarks;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use nodetag_aws::Aws;
use nodetag_core::execute::run::ProgressCount;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::text::{format_timestamp, pluralize};
use nodetag_core::model::{AccountRegion, ErrorClass, OperationError, ShellCommand};
use nodetag_core::report::places::Places;

use self::flags::PlaceFlags;
use self::names::AccountNames;
use self::remarks::Remarks;
use crate::args::Account;
use crate::session::Session;
use crate::{signals, terminal};

const AT_ONCE: usize = 8;
/// A place that has answered no read for so long is given up.
const PATIENCE: Duration = Duration::from_secs(60);

pub type ByPlace<T> = BTreeMap<AccountRegion, T>;

pub fn unzip<A, B>(pairs: ByPlace<(A, B)>) -> (ByPlace<A>, ByPlace<B>) {
    let split = |(place, (a, b)): (AccountRegion, _)| ((place.clone(), a), (place, b));
    pairs.into_iter().map(split).unzip()
}

pub struct PlaceSet {
    /// Where the person signed in.
    pub home: Session,
    /// Whether the output has the form for many places, which it has with any of their flags.
    pub is_many: bool,
    pub names: AccountNames,
    /// Each with its account's credentials.
    members: ByPlace<Aws>,
    skips_denied_regions: bool,
    /// The regions that a service control policy denies.
    skipped: BTreeSet<AccountRegion>,
    /// Some account could not be entered, or some place gave no result.
    is_incomplete: bool,
    remarks: Remarks,
}

impl PlaceSet {
    pub async fn open(account: &Account, flags: &PlaceFlags) -> anyhow::Result<Self> {
        flags.check(account)?;
        let home = Session::open_for(account, flags).await?;
        let is_many = flags.is_many();
        let _entering = terminal::spinner("Reading");
        let entered = accounts::enter(&home, flags).await?;
        let mut remarks = Remarks::new(is_many);
        let is_incomplete = !entered.failures.is_empty();
        for (account, failure) in entered.failures {
            remarks.fail_account(&account, flags.named_regions(&home.place.region), &failure);
        }
        Ok(Self {
            home,
            is_many,
            names: entered.names,
            members: entered.places,
            skips_denied_regions: flags.takes_all_regions(),
            skipped: BTreeSet::new(),
            is_incomplete,
            remarks,
        })
    }

    /// Leaves the other places out, with what failed on the way into them.
    pub fn keep_to(&mut self, wanted: &BTreeSet<AccountRegion>) {
        self.members.retain(|place, _| wanted.contains(place));
        self.remarks.keep_to(wanted);
        self.is_incomplete = self.remarks.has_failures();
    }

    /// Whether the place is among these, though it may have failed.
    pub fn has(&self, place: &AccountRegion) -> bool {
        self.members.contains_key(place) || self.has_failed(place)
    }

    /// Each has new clients, so that no place keeps its connections open while it waits.
    fn session(&self, place: &AccountRegion) -> Session {
        let aws = self.members[place].in_region(&place.region);
        self.home.in_place(aws, place, self.is_many)
    }

    /// One bar for all the places. A single place has its own, for its groups.
    fn bar(&self, doing: &'static str) -> ProgressBar {
        if self.is_many {
            terminal::spinner(doing)
        } else {
            ProgressBar::hidden()
        }
    }

    /// Among many places, one that fails or hangs costs only itself.
    pub async fn read<T>(
        &mut self,
        in_one: impl AsyncFn(&Session) -> anyhow::Result<T>,
    ) -> anyhow::Result<ByPlace<T>> {
        let visit = async |place| {
            let session = self.session(&place);
            let result = self.read_one(&session, in_one(&session)).await;
            (place, session.into_remarks(), result)
        };
        let places = self.members.keys().cloned().collect();
        let visits = a_few_at_a_time(self.bar("Reading"), places, visit).await;

        let mut results = ByPlace::new();
        for (place, remarks, result) in visits {
            let Some(result) = result else {
                self.members.remove(&place);
                self.skipped.insert(place);
                continue;
            };
            self.remarks.add(&place, remarks);
            match result {
                Ok(result) => drop(results.insert(place, result)),
                Err(error) if !self.is_many => return Err(error),
                Err(error) => {
                    self.remarks.fail(&place, error);
                    self.is_incomplete = true;
                }
            }
        }
        self.sum_up_skipped();
        Ok(results)
    }

    /// None if the region is skipped.
    async fn read_one<T>(
        &self,
        session: &Session,
        reading: impl Future<Output = anyhow::Result<T>>,
    ) -> Option<anyhow::Result<T>> {
        if !self.is_many {
            return Some(reading.await);
        }
        let result = session.aws.unless_silent_for(PATIENCE, reading).await;
        let is_skipped = self.skips_denied_regions && session.aws.region_is_denied().await;
        (!is_skipped).then(|| result?)
    }

    /// An account whose regions were all skipped has failed.
    fn sum_up_skipped(&mut self) {
        if self.skipped.is_empty() {
            return;
        }
        let accounts = BTreeSet::from_iter(self.skipped.iter().map(|place| &place.account));
        let regions = BTreeSet::from_iter(self.skipped.iter().map(|place| &*place.region));
        terminal::note(&format!(
            "skipped {} in {} that a service control policy denies: {}",
            pluralize(self.skipped.len(), "place"),
            pluralize(accounts.len(), "account"),
            Vec::from_iter(regions).join(", ")
        ));
        let with_a_region = self.members.keys().map(|place| &place.account).collect();
        let denied = OperationError::new(
            ErrorClass::Denied,
            "a service control policy denies every region; ask for the role to be exempted there, or leave the \
             account out with --exclude-accounts",
        );
        for account in accounts.difference(&with_a_region) {
            self.remarks.fail_account(account, None, &denied);
            self.is_incomplete = true;
        }
    }

    /// A place that fails, and says so to its session, spares the others. Ctrl-C stops each at its next call.
    pub async fn write<T, R>(
        &mut self,
        doing: &'static str,
        work: ByPlace<T>,
        in_one: impl AsyncFn(&Session, T) -> R,
    ) -> ByPlace<R> {
        let visit = async |(place, work)| {
            let session = self.session(&place);
            let result = in_one(&session, work).await;
            (place, session.into_remarks(), result)
        };
        let writing = a_few_at_a_time(self.bar(doing), Vec::from_iter(work), visit);
        let visits = signals::interruptible(&self.home.aws, writing).await;

        let mut results = ByPlace::new();
        for (place, remarks, result) in visits {
            self.remarks.add(&place, remarks);
            results.insert(place, result);
        }
        let was_interrupted = self.home.aws.winding_down().is_some();
        self.remarks.sum_up_writes(results.keys(), was_interrupted);
        results
    }

    pub fn has_failed(&self, place: &AccountRegion) -> bool {
        self.remarks.has_failed(place)
    }

    pub fn is_incomplete(&self) -> bool {
        self.is_incomplete
    }

    /// Whether anything has failed so far, even a part of one place.
    pub fn has_failures(&self) -> bool {
        self.remarks.has_failures()
    }

    /// A selector is a mistake only if it is known to match nowhere.
    pub fn check_found(&self, selector: &Selector, is_found: bool) -> anyhow::Result<()> {
        if self.is_many && *selector != Selector::All && !is_found && !self.has_failures() {
            bail!(selector.not_found());
        }
        Ok(())
    }

    /// The command, with the flags that make it act on these places.
    pub fn here(&self, command: ShellCommand) -> ShellCommand {
        self.home.here(command)
    }

    pub fn document<T>(&self, places: Vec<T>) -> Places<T> {
        let skipped = self.skipped.iter().cloned().collect();
        Places::new(places, self.remarks.errors(), skipped)
    }

    /// A warning about all the places. It waits like theirs.
    pub fn warn(&mut self, message: String) {
        self.remarks.general.push(message);
    }

    /// For a time such as `2h`, which would mean another time in a second run.
    pub fn repeat_with(&mut self, option: &str, time: DateTime<Utc>) {
        self.remarks.repeat = Some(format!(
            "run the command again with {option} {}",
            format_timestamp(time)
        ));
    }

    /// The places' remarks wait for this, so that a long plan does not push them off the screen.
    pub fn tell_remarks(&mut self) {
        self.remarks.tell();
    }

    /// Names each failure on stderr. Any makes the exit status 1.
    pub fn conclude(self) -> anyhow::Result<ExitCode> {
        self.conclude_or(|| Ok(ExitCode::SUCCESS))
    }

    /// The same, with another status if nothing has failed.
    pub fn conclude_or(
        mut self,
        status: impl FnOnce() -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        self.remarks.tell_the_rest()?;
        if self.has_failures() {
            return Ok(ExitCode::FAILURE);
        }
        status()
    }

    /// For a command that writes everywhere or nowhere.
    pub fn give_up(mut self) -> anyhow::Result<ExitCode> {
        self.remarks.tell_the_rest()?;
        bail!(
            "nothing was written anywhere, because the plan is incomplete; fix the cause, or narrow the plan with \
             --exclude-accounts or --regions"
        )
    }
}

async fn a_few_at_a_time<T, R>(
    bar: ProgressBar,
    places: Vec<T>,
    visit: impl AsyncFn(T) -> R,
) -> Vec<R> {
    let total = places.len();
    let mut results = Vec::new();
    let visits = stream::iter(places).map(|place| Box::pin(visit(place)));
    let mut visits = visits.buffer_unordered(AT_ONCE);
    loop {
        let done = results.len();
        terminal::advance_in(&bar, ProgressCount { done, total }, "places");
        match visits.next().await {
            Some(result) => results.push(result),
            None => return results,
        }
    }
}
