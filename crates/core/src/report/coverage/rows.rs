//! A row for each group, type and key. Most groups have few of the keys, so rows are made only as they are read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::before::Before;
use super::earlier::EarlierCounts;
use super::figures::{Amount, EarlierFigures, Figures, Gaps, Total};
use crate::model::{GroupId, ResourceType};

/// One type of resource in one group.
#[derive(Clone, Debug, Default)]
pub(super) struct Count {
    /// All the resources, by the cause that counts for a key which they neither have nor are to have.
    pub by_default: Gaps,
    pub by_key: BTreeMap<String, KeyCount>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct KeyCount {
    pub tagged: Amount,
    pub after: Amount,
    pub gaps: Gaps,
    /// The part of `by_default` that is counted here instead.
    pub counted: Gaps,
}

#[derive(Clone, Debug)]
pub struct Rows {
    keys: Vec<String>,
    counts: BTreeMap<(GroupId, ResourceType), Count>,
    earlier: Option<Arc<EarlierCounts>>,
}

/// One group's part of a total.
#[derive(Clone, Debug, Serialize)]
pub struct Row<'a> {
    #[serde(flatten)]
    pub group: &'a GroupId,
    #[serde(flatten)]
    pub total: Total,
    #[serde(serialize_with = "resources_by_cause")]
    pub gaps: Gaps,
}

fn resources_by_cause<S: Serializer>(gaps: &Gaps, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(gaps.iter().map(|(cause, amount)| (cause, amount.resources)))
}

impl Rows {
    pub(super) fn new(keys: &[String], counts: BTreeMap<(GroupId, ResourceType), Count>) -> Self {
        Self {
            keys: keys.to_vec(),
            counts,
            earlier: None,
        }
    }

    /// A group that has vanished since gets its rows.
    pub(super) fn compare(&mut self, earlier: &Arc<EarlierCounts>) {
        let groups_of = |key: &String| earlier.rows.as_ref()?.get(key);
        for (group, _) in self.keys.iter().filter_map(groups_of).flatten() {
            self.counts.entry(group.clone()).or_default();
        }
        self.earlier = Some(earlier.clone());
    }

    /// Whether no instance or volume was found.
    pub fn is_empty(&self) -> bool {
        self.counts
            .values()
            .all(|count| count.by_default.is_empty())
    }

    /// By group, type and key.
    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        let counts = self.counts.iter();
        counts
            .flat_map(move |(of, count)| self.keys.iter().map(move |key| self.row(of, count, key)))
    }

    pub(super) fn of_key<'a>(&'a self, key: &'a str) -> impl Iterator<Item = Row<'a>> {
        self.counts
            .iter()
            .map(move |(of, count)| self.row(of, count, key))
    }

    fn row<'a>(&self, of: &'a (GroupId, ResourceType), count: &Count, key: &str) -> Row<'a> {
        let before = match &self.earlier {
            Some(earlier) => earlier.row(key, of).into(),
            None => Before::NotAsked,
        };
        count.row(of, key, before)
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl Count {
    fn row<'a>(
        &self,
        (group, resource_type): &'a (GroupId, ResourceType),
        key: &str,
        before: Before<EarlierFigures>,
    ) -> Row<'a> {
        let KeyCount {
            tagged,
            after,
            mut gaps,
            counted,
        } = self.by_key.get(key).cloned().unwrap_or_default();
        let mut all = Amount::default();
        for (cause, amount) in &self.by_default {
            all += *amount;
            let counted = counted.get(cause).copied().unwrap_or_default();
            let rest = Amount {
                resources: amount.resources - counted.resources,
                size: amount.size - counted.size,
            };
            if rest.resources > 0 {
                *gaps.entry(cause).or_default() += rest;
            }
        }
        let figures = Figures {
            resources: all.resources,
            size: all.size,
            tagged: tagged.resources,
            tagged_size: tagged.size,
            after: after.resources,
            after_size: after.size,
        };
        let total = Total {
            key: key.to_owned(),
            resource_type: *resource_type,
            unit: resource_type.billing_unit().unwrap_or_default(),
            figures,
            before,
        };
        Row { group, total, gaps }
    }
}
