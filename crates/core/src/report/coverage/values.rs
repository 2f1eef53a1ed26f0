//! How much carries each value of the keys that `--by` names.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::before::Before;
use super::figures::Amount;
use crate::model::ResourceType;

/// By type and value. None stands for the resources that lack the key, or have it empty.
pub(super) type ByValue<T> = BTreeMap<(ResourceType, Option<Arc<str>>), T>;

#[derive(Clone, Debug, Default)]
pub struct Values {
    by_key: BTreeMap<String, OfKey>,
}

#[derive(Clone, Debug, Default)]
struct OfKey {
    counts: ByValue<ValueCount>,
    before: Before<Arc<ByValue<Amount>>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct ValueCount {
    now: Amount,
    after: Amount,
    not_allowed: u64,
}

/// One key on one resource.
pub(super) struct CountedTag<'a> {
    pub now: Option<&'a str>,
    pub after: Option<&'a str>,
    /// False if `require` does not allow its present value.
    pub is_allowed: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct ValueRow<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
    #[serde(rename = "type")]
    pub resource_type: ResourceType,
    pub unit: &'static str,
    pub resources: u64,
    pub size: u64,
    pub after: u64,
    pub after_size: u64,
    #[serde(skip_serializing_if = "Before::is_not_asked")]
    pub before: Before<Amount>,
    /// Of its resources, those where `require` does not allow it.
    #[serde(skip)]
    pub not_allowed: u64,
}

impl ValueRow<'_> {
    /// By key and type, and then the largest first.
    pub fn rank(&self) -> impl Ord + use<'_> {
        let before = self.before.known().map(|amount| amount.size);
        let sizes = (self.size, self.after_size, before, self.resources);
        (self.key, self.resource_type, Reverse(sizes), self.value)
    }
}

impl Values {
    pub(super) fn new(keys: &[String]) -> Self {
        let empty = |key: &String| (key.clone(), OfKey::default());
        Self {
            by_key: keys.iter().map(empty).collect(),
        }
    }

    pub fn is_not_asked(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.by_key.contains_key(key)
    }

    pub(super) fn keys_unknown_before(&self) -> impl Iterator<Item = &str> {
        let all = self.by_key.iter();
        let unknown = all.filter(|(_, of_key)| matches!(of_key.before, Before::NotCounted));
        unknown.map(|(key, _)| key.as_str())
    }

    /// Counts one resource.
    pub(super) fn count<'v>(
        &mut self,
        resource_type: ResourceType,
        amount: Amount,
        tag_of: impl Fn(&str) -> CountedTag<'v>,
    ) {
        for (key, OfKey { counts, .. }) in &mut self.by_key {
            let tag = tag_of(key);
            let [now, after] =
                [tag.now, tag.after].map(|value| (resource_type, value.map(Arc::from)));
            counts.entry(after).or_default().after += amount;
            let count = counts.entry(now).or_default();
            count.now += amount;
            count.not_allowed += u64::from(!tag.is_allowed);
        }
    }

    /// The keys that no resource has or is to have, although there are resources.
    pub fn unused_keys(&self) -> impl Iterator<Item = &str> {
        let is_unused = |counts: &ByValue<ValueCount>| {
            !counts.is_empty() && counts.keys().all(|(_, value)| value.is_none())
        };
        let unused = (self.by_key.iter()).filter(move |(_, of_key)| is_unused(&of_key.counts));
        unused.map(|(key, _)| key.as_str())
    }

    /// Adds another place's. Compare the sum afterwards.
    pub(super) fn add(&mut self, other: &Self) {
        for (key, of_other) in &other.by_key {
            let counts = &mut self.by_key.entry(key.clone()).or_default().counts;
            for (value, count) in &of_other.counts {
                let sum = counts.entry(value.clone()).or_default();
                sum.now += count.now;
                sum.after += count.after;
                sum.not_allowed += count.not_allowed;
            }
        }
    }

    /// A value that has vanished since gets a row.
    pub(super) fn compare(&mut self, earlier: impl Fn(&str) -> Option<Arc<ByValue<Amount>>>) {
        for (key, of_key) in &mut self.by_key {
            let before = earlier(key);
            for value in before.iter().flat_map(|before| before.keys()) {
                of_key.counts.entry(value.clone()).or_default();
            }
            of_key.before = before.into();
        }
    }

    /// In the order of their `rank`.
    pub fn rows(&self) -> Vec<ValueRow<'_>> {
        let mut rows = Vec::new();
        for (key, OfKey { counts, before }) in &self.by_key {
            rows.extend(counts.iter().map(|(of, count)| {
                let (resource_type, value) = of;
                ValueRow {
                    key,
                    value: value.as_deref(),
                    resource_type: *resource_type,
                    unit: resource_type.billing_unit().unwrap_or_default(),
                    resources: count.now.resources,
                    size: count.now.size,
                    after: count.after.resources,
                    after_size: count.after.size,
                    not_allowed: count.not_allowed,
                    before: before.map(|before| before.get(of).copied().unwrap_or_default()),
                }
            }));
        }
        rows.sort_unstable_by(|one, other| one.rank().cmp(&other.rank()));
        rows
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows())
    }
}
