//! What the places have to say on stderr. Remarks that differ only in their place are said once.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use nodetag_core::model::text::pluralize;
use nodetag_core::model::{AccountRegion, ErrorCause, OperationError};
use nodetag_core::report::places::PlaceError;

use super::names::{self, EVERY_REGION};
use crate::remark::{Level, Remark};
use crate::terminal;

pub struct Remarks {
    is_of_many: bool,
    /// Notes and warnings that have not been told yet.
    warnings: Vec<(AccountRegion, Remark)>,
    failures: Vec<(AccountRegion, Remark)>,
    /// How many of the failures have been told.
    told: usize,
    /// Warnings about no one place.
    pub general: Vec<String>,
    /// After writing: which places are done.
    done: Option<String>,
    /// How to finish the others.
    pub repeat: Option<String>,
}

impl Remarks {
    pub fn new(is_of_many: bool) -> Self {
        Self {
            is_of_many,
            warnings: Vec::new(),
            failures: Vec::new(),
            told: 0,
            general: Vec::new(),
            done: None,
            repeat: None,
        }
    }

    pub fn add(&mut self, place: &AccountRegion, remarks: Vec<Remark>) {
        for remark in remarks {
            match remark.level {
                Level::Failure => self.failures.push((place.clone(), remark)),
                Level::Note | Level::Warning => self.warnings.push((place.clone(), remark)),
            }
        }
    }

    pub fn fail(&mut self, place: &AccountRegion, what: anyhow::Error) {
        let level = Level::Failure;
        self.add(place, vec![Remark { level, what }]);
    }

    /// In each of these regions. None stands for all that it has.
    pub fn fail_account(&mut self, id: &str, regions: Option<Vec<String>>, error: &OperationError) {
        for region in regions.unwrap_or_else(|| vec![EVERY_REGION.to_owned()]) {
            let account = id.to_owned();
            self.fail(&AccountRegion { account, region }, error.clone().into());
        }
    }

    pub fn keep_to(&mut self, wanted: &BTreeSet<AccountRegion>) {
        let is_selected = |failed: &AccountRegion| wanted.iter().any(|place| covers(failed, place));
        self.failures.retain(|(failed, _)| is_selected(failed));
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn has_failed(&self, place: &AccountRegion) -> bool {
        let mut failures = self.failures.iter();
        failures.any(|(failed, _)| covers(failed, place))
    }

    pub fn errors(&self) -> Vec<PlaceError> {
        let error = |(place, failure): &(AccountRegion, Remark)| PlaceError {
            account: place.account.clone(),
            region: (place.region != EVERY_REGION).then(|| place.region.clone()),
            message: failure.to_string(),
        };
        self.failures.iter().map(error).collect()
    }

    pub fn sum_up_writes<'a>(
        &mut self,
        written: impl Iterator<Item = &'a AccountRegion>,
        was_interrupted: bool,
    ) {
        let done: Vec<_> = written.filter(|place| !self.has_failed(place)).collect();
        let are_done = match done.len() {
            0 => "no place is done".to_owned(),
            1 => "1 place is done".to_owned(),
            many => format!("{many} places are done"),
        };
        let which = if was_interrupted && !done.is_empty() {
            format!(":\n{}", names::list(done))
        } else {
            ".".to_owned()
        };
        self.done = Some(are_done + &which);
        self.repeat
            .get_or_insert("run the command again".to_owned());
    }

    /// A single place's failure waits for the end, as the command's error.
    pub fn tell(&mut self) {
        self.tell_warnings();
        if !self.is_of_many {
            return;
        }
        for (failure, places) in folded(&self.failures[self.told..]) {
            let mut message = located(places[0], failure);
            if places.len() > 1 {
                let others = pluralize(places.len() - 1, "other place");
                let which = names::list(places[1..].iter().copied());
                message += &format!("\nLikewise in {others}:\n{which}");
            }
            Level::Failure.tell(&message);
        }
        self.told = self.failures.len();
    }

    /// Fails with a single place's failure.
    pub fn tell_the_rest(&mut self) -> anyhow::Result<()> {
        let earlier = self.failures[..self.told].iter();
        let earlier: BTreeSet<_> = earlier.map(|(place, _)| place.clone()).collect();
        self.tell();
        if self.failures.is_empty() {
            return Ok(());
        }
        if !self.is_of_many {
            let (_, first) = self.failures.remove(0);
            return Err(first.what);
        }
        if !earlier.is_empty() {
            let which = names::list(&earlier);
            Level::Failure.tell(&format!(
                "these had failed already, as said above:\n{which}"
            ));
        }
        let repeat = self.repeat.as_ref();
        let repeat = repeat.map(|how| format!("To finish, fix any fault above and {how}."));
        let advice = Vec::from_iter(self.done.take().into_iter().chain(repeat));
        if !advice.is_empty() {
            terminal::note(&advice.join("\n"));
        }
        Ok(())
    }

    fn tell_warnings(&mut self) {
        for (remark, places) in folded(&std::mem::take(&mut self.warnings)) {
            let message = match &places[..] {
                _ if !self.is_of_many => remark.to_string(),
                [only] => located(only, remark),
                _ => format!(
                    "{remark}\nIn {}:\n{}",
                    pluralize(places.len(), "place"),
                    names::list(places)
                ),
            };
            remark.level.tell(&message);
        }
        for warning in self.general.drain(..) {
            terminal::warn(&warning);
        }
    }
}

/// A command that ends with an error still gives its warnings.
impl Drop for Remarks {
    fn drop(&mut self) {
        self.tell_warnings();
    }
}

fn covers(failed: &AccountRegion, place: &AccountRegion) -> bool {
    failed == place || (failed.account == place.account && failed.region == EVERY_REGION)
}

fn located(AccountRegion { account, region }: &AccountRegion, remark: &Remark) -> String {
    match region.as_str() {
        EVERY_REGION => format!("account {account}: {remark}"),
        _ => format!("account {account}, {region}: {remark}"),
    }
}

/// Equal for remarks that differ only in their account, region, group or resource.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum GroupingKey {
    /// With AWS's text, less the words that contain a digit: those can name an account, a region or a resource.
    Cause(ErrorCause, String),
    Message(String),
}

impl GroupingKey {
    fn new(place: &AccountRegion, remark: &Remark) -> Self {
        let root = remark.what.root_cause();
        let message = root.to_string().replace(&place.account, "");
        match root.downcast_ref::<OperationError>() {
            Some(error) if error.action.is_some() || error.help.is_some() => {
                let is_generic = |word: &&str| !word.contains(|c: char| c.is_ascii_digit());
                let aws_text = error.aws_text().split(' ').filter(is_generic).join(" ");
                Self::Cause(error.to_cause(), aws_text)
            }
            Some(_) => Self::Message(message.replace(&place.region, "")),
            None => Self::Message(message),
        }
    }
}

/// The first remark of each cause, with the places that have one. A place's own remarks keep their order.
fn folded(remarks: &[(AccountRegion, Remark)]) -> Vec<(&Remark, Vec<&AccountRegion>)> {
    let mut by_place: Vec<_> = remarks.iter().collect();
    by_place.sort_by_key(|(place, _)| place);
    let mut positions = BTreeMap::new();
    let mut folded: Vec<(_, Vec<_>)> = Vec::new();
    for (place, remark) in by_place {
        let position = *positions
            .entry(GroupingKey::new(place, remark))
            .or_insert_with(|| {
                folded.push((remark, Vec::new()));
                folded.len() - 1
            });
        folded[position].1.push(place);
    }
    for (_, places) in &mut folded {
        places.dedup();
    }
    folded
}
