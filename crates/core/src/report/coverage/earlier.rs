//! Reads the JSON of an earlier `coverage`, of one place or of many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::figures::{Amount, EarlierFigures, Sizes};
use super::values::ByValue;
use crate::model::{AccountRegion, GroupId, GroupKind, ResourceType, ValidationError};
use crate::report::saved::Expected;

const COVERAGE: Expected = Expected {
    name: "coverage",
    fix: "give a file that `nodetag coverage --output json` wrote",
};

pub struct Earlier {
    /// None in the oldest files, as is `selector`.
    pub(super) time: Option<DateTime<Utc>>,
    pub(super) selector: Option<Value>,
    pub(super) is_incomplete: bool,
    /// Of all its places together.
    pub(super) whole: Arc<EarlierCounts>,
    pub(super) places: BTreeMap<AccountRegion, Arc<EarlierCounts>>,
}

/// The file's rows with no resources are left out. Otherwise a value that has gone would stay in every later report.
#[derive(Debug, Default)]
pub(super) struct EarlierCounts {
    pub keys: BTreeSet<String>,
    pub totals: BTreeMap<(String, ResourceType), EarlierFigures>,
    /// By key. None if the rows were taken out of the file.
    pub rows: Option<BTreeMap<String, ByGroup>>,
    values: BTreeMap<String, Arc<ByValue<Amount>>>,
}

pub(super) type ByGroup = BTreeMap<(GroupId, ResourceType), EarlierFigures>;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// The whole file, or one of its `places`.
#[derive(Deserialize)]
struct Document {
    time: Option<DateTime<Utc>>,
    selector: Option<Value>,
    #[serde(default)]
    incomplete: bool,
    #[serde(default)]
    errors: Vec<IgnoredAny>,
    account: Option<String>,
    region: Option<String>,
    #[serde(default)]
    places: Vec<Document>,
    keys: BTreeSet<String>,
    totals: Vec<SavedRow>,
    rows: Option<Vec<SavedRow>>,
    #[serde(default)]
    values: Vec<SavedValue>,
}

/// A total is a row without a group. Figures have 32 bits, so that no sum of them overflows.
#[derive(Deserialize)]
struct SavedRow {
    cluster: Option<String>,
    nodegroup: Option<String>,
    namespace: Option<String>,
    kind: Option<GroupKind>,
    key: String,
    #[serde(rename = "type")]
    resource_type: ResourceType,
    resources: u32,
    size: u32,
    tagged: u32,
    tagged_size: u32,
}

#[derive(Deserialize)]
struct SavedValue {
    key: String,
    value: Option<Arc<str>>,
    #[serde(rename = "type")]
    resource_type: ResourceType,
    resources: u32,
    size: u32,
}

impl Earlier {
    pub fn read(text: &str) -> Result<Self, ValidationError> {
        if text.trim().is_empty() {
            let fix = "give an earlier report, and send the new one to another file";
            return Err(ValidationError::new("it is empty", fix));
        }
        COVERAGE.check_version(COVERAGE.parse::<Versioned>(text)?.version)?;
        let mut document: Document = COVERAGE.parse(text)?;

        let mut places = BTreeMap::new();
        for mut part in std::mem::take(&mut document.places) {
            places.extend(part.place().map(|place| (place, part.take_counts())));
        }
        let whole = document.take_counts();
        places.extend(document.place().map(|place| (place, whole.clone())));
        Ok(Self {
            time: document.time,
            selector: document.selector,
            is_incomplete: document.incomplete || !document.errors.is_empty(),
            whole,
            places,
        })
    }
}

impl Document {
    fn place(&self) -> Option<AccountRegion> {
        Some(AccountRegion {
            account: self.account.clone()?,
            region: self.region.clone()?,
        })
    }

    fn take_counts(&mut self) -> Arc<EarlierCounts> {
        let totals = self.totals.iter().filter(|total| total.has_resources());
        let by_key_and_type =
            |total: &SavedRow| ((total.key.clone(), total.resource_type), total.figures());
        Arc::new(EarlierCounts {
            totals: totals.map(by_key_and_type).collect(),
            keys: std::mem::take(&mut self.keys),
            rows: self.rows.take().map(rows_by_key),
            values: values_by_key(std::mem::take(&mut self.values)),
        })
    }
}

impl SavedRow {
    fn has_resources(&self) -> bool {
        self.resources > 0 && self.resource_type.billing_unit().is_some()
    }

    fn figures(&self) -> EarlierFigures {
        EarlierFigures {
            resources: self.resources.into(),
            size: self.size.into(),
            tagged: self.tagged.into(),
            tagged_size: self.tagged_size.into(),
        }
    }
}

fn rows_by_key(rows: Vec<SavedRow>) -> BTreeMap<String, ByGroup> {
    let mut by_key = BTreeMap::<_, ByGroup>::new();
    for row in rows.into_iter().filter(SavedRow::has_resources) {
        let figures = row.figures();
        let group = GroupId {
            cluster: row.cluster,
            nodegroup: row.nodegroup,
            namespace: row.namespace,
            kind: row.kind,
        };
        let of_key = by_key.entry(row.key).or_default();
        of_key.insert((group, row.resource_type), figures);
    }
    by_key
}

fn values_by_key(rows: Vec<SavedValue>) -> BTreeMap<String, Arc<ByValue<Amount>>> {
    let mut by_key = BTreeMap::<_, ByValue<_>>::new();
    let has_resources =
        |row: &SavedValue| row.resources > 0 && row.resource_type.billing_unit().is_some();
    for row in rows.into_iter().filter(has_resources) {
        let amount = Amount {
            resources: row.resources.into(),
            size: row.size.into(),
        };
        let of_key = by_key.entry(row.key).or_default();
        of_key.insert((row.resource_type, row.value), amount);
    }
    let shared = |(key, values)| (key, Arc::new(values));
    by_key.into_iter().map(shared).collect()
}

impl EarlierCounts {
    pub fn has_resources(&self) -> bool {
        !self.totals.is_empty()
    }

    /// None if no key was counted.
    pub fn sizes(&self) -> Option<Sizes> {
        let any_key = self.keys.first()?;
        let amount = |resource_type| {
            let EarlierFigures {
                resources, size, ..
            } = self.total(any_key, resource_type)?;
            Some(Amount { resources, size })
        };
        Some(Sizes {
            instances: amount(ResourceType::Instance)?,
            volumes: amount(ResourceType::Volume)?,
        })
    }

    /// None if the key was not counted.
    pub fn total(&self, key: &str, resource_type: ResourceType) -> Option<EarlierFigures> {
        let total = self.totals.get(&(key.to_owned(), resource_type));
        let is_counted = self.keys.contains(key);
        is_counted.then(|| total.copied().unwrap_or_default())
    }

    /// Likewise.
    pub fn row(&self, key: &str, of: &(GroupId, ResourceType)) -> Option<EarlierFigures> {
        let row = self.rows.as_ref()?.get(key).and_then(|rows| rows.get(of));
        let is_counted = self.keys.contains(key);
        is_counted.then(|| row.copied().unwrap_or_default())
    }

    /// None if the file was made without `--by` for this key. A place that was empty needs none: it had no values.
    pub fn values(&self, key: &str) -> Option<Arc<ByValue<Amount>>> {
        let had_none = self.keys.contains(key) && !self.has_resources();
        let values = self.values.get(key).cloned();
        values.or_else(|| had_none.then(Arc::default))
    }
}
