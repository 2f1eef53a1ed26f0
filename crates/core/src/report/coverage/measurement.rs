//! All that one `coverage` found, and the JSON that it prints.

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Coverage;
use super::comparison::Comparison;
use super::earlier::{Earlier, EarlierCounts};
use super::summary::Summary;
use super::values::Values;
use crate::input::selector::Selector;
use crate::report::places::Places;

pub struct Measurement {
    pub time: DateTime<Utc>,
    pub selector: Selector,
    /// They share their keys.
    pub places: Places<Coverage>,
    /// None in the form for one place, which has that place's own.
    together: Option<Summary>,
    pub comparison: Option<Comparison>,
}

impl Measurement {
    /// `is_many` asks for the form for many places, even if there is one.
    pub fn new(
        places: Places<Coverage>,
        is_many: bool,
        by: &[String],
        selector: Selector,
        time: DateTime<Utc>,
    ) -> Self {
        let is_one = !is_many && places.places.len() == 1;
        Self {
            time: time.trunc_subsecs(0),
            selector,
            together: (!is_one).then(|| sum(&places.places, by)),
            places,
            comparison: None,
        }
    }

    /// The place, in the form for one.
    pub fn only_place(&self) -> Option<&Coverage> {
        let first = self.places.places.first();
        first.filter(|_| self.together.is_none())
    }

    pub fn summary(&self) -> &Summary {
        let of_the_only_place = || &self.places.places[0].summary;
        self.together.as_ref().unwrap_or_else(of_the_only_place)
    }

    pub fn is_incomplete(&self) -> bool {
        !self.places.errors.is_empty()
    }

    /// The places that have something to count, and so follow the assumed policy.
    pub fn without_a_policy(&self) -> impl Iterator<Item = &Coverage> {
        let places = self.places.places.iter();
        places.filter(|place| place.policy.is_empty() && !place.summary.totals.is_empty())
    }

    /// The whole is compared with the earlier whole, even if that had other places: it is what people were told then.
    pub fn compare(&mut self, earlier: &Earlier) {
        let selector = self.selector.to_input(false);
        let comparison = Comparison::new(&self.places.places, selector, earlier);

        let nothing = EarlierCounts::default().into();
        for coverage in &mut self.places.places {
            let same_place = earlier.places.get(&coverage.place()).unwrap_or(&nothing);
            // A group that only one report selected is neither new nor gone.
            let same_groups = if comparison.has_another_selector {
                &nothing
            } else {
                same_place
            };
            coverage.rows.compare(same_groups);
            match self.together {
                Some(_) => coverage.summary.compare(same_place),
                None => coverage.summary.compare(&earlier.whole),
            }
        }
        if let Some(together) = &mut self.together {
            together.compare(&earlier.whole);
        }
        self.comparison = Some(comparison);
    }
}

fn sum(places: &[Coverage], by: &[String]) -> Summary {
    let summaries = || places.iter().map(|place| &place.summary);
    let keys = summaries().next().map_or(by, |first| &first.keys);
    let mut values = Values::new(by);
    summaries().for_each(|summary| values.add(&summary.values));
    let totals = summaries().flat_map(|summary| summary.totals.clone());
    Summary::new(keys, totals, values)
}

#[derive(Serialize)]
struct Document<'a> {
    time: DateTime<Utc>,
    selector: Option<Value>,
    incomplete: bool,
    #[serde(flatten)]
    only_place: Option<&'a Coverage>,
    #[serde(flatten)]
    places: Option<&'a Places<Coverage>>,
    #[serde(flatten)]
    together: Option<&'a Summary>,
}

impl Serialize for Measurement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let document = Document {
            time: self.time,
            selector: self.selector.to_input(false),
            incomplete: self.is_incomplete(),
            only_place: self.only_place(),
            places: self.together.is_some().then_some(&self.places),
            together: self.together.as_ref(),
        };
        document.serialize(serializer)
    }
}
