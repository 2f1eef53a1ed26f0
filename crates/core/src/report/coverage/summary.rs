//! The totals and values of one place, or of many together.

use std::collections::BTreeMap;

use serde::Serialize;

use super::before::Before;
use super::earlier::EarlierCounts;
use super::figures::{Figures, Total};
use super::values::Values;
use crate::model::ResourceType;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub keys: Vec<String>,
    /// One for each key and type that there is, in the keys' order.
    pub totals: Vec<Total>,
    #[serde(skip_serializing_if = "Values::is_not_asked")]
    pub values: Values,
}

impl Summary {
    pub(super) fn new(
        keys: &[String],
        parts: impl IntoIterator<Item = Total>,
        values: Values,
    ) -> Self {
        Self {
            keys: keys.to_vec(),
            totals: sum(keys, parts),
            values,
        }
    }

    /// A type that has vanished since gets its totals.
    pub(super) fn compare(&mut self, earlier: &EarlierCounts) {
        let empty = |(key, resource_type): &(String, ResourceType)| {
            total(key.clone(), *resource_type, Figures::default())
        };
        let vanished = earlier.totals.keys().map(empty);
        self.totals = sum(&self.keys, self.totals.drain(..).chain(vanished));
        for total in &mut self.totals {
            total.before = earlier.total(&total.key, total.resource_type).into();
        }
        self.values.compare(|key| earlier.values(key));
    }

    pub fn keys_not_counted_before(&self) -> Vec<&str> {
        let totals = self.totals.iter();
        let uncounted = totals.filter(|total| total.before == Before::NotCounted);
        let mut keys: Vec<_> = uncounted.map(|total| total.key.as_str()).collect();
        keys.dedup();
        keys
    }

    /// Of those that were counted.
    pub fn keys_without_values_before(&self) -> Vec<&str> {
        let uncounted = self.keys_not_counted_before();
        let keys = self.values.keys_unknown_before();
        keys.filter(|key| !uncounted.contains(key)).collect()
    }
}

fn total(key: String, resource_type: ResourceType, figures: Figures) -> Total {
    Total {
        key,
        resource_type,
        unit: resource_type.billing_unit().unwrap_or_default(),
        figures,
        before: Before::NotAsked,
    }
}

fn sum(keys: &[String], parts: impl IntoIterator<Item = Total>) -> Vec<Total> {
    let mut sums = BTreeMap::<_, Figures>::new();
    for part in parts {
        *sums.entry((part.key, part.resource_type)).or_default() += part.figures;
    }
    let mut totals = Vec::new();
    for key in keys {
        for resource_type in ResourceType::list_billed_by_size() {
            let figures = sums.remove(&(key.clone(), resource_type));
            totals.extend(figures.map(|figures| total(key.clone(), resource_type, figures)));
        }
    }
    totals
}
