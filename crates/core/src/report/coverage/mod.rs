//! How much carries each tag, now and once the policy is applied.
//!
//! `counts` counts from the plans. That gives each place's `rows`, one for each group, and its `summary`, with the
//! `values` of some keys. A `measurement` holds all the places, and can be compared with an `earlier` one. For people,
//! `overview`, `breakdown` and `gaps` sum it up.

pub mod before;
pub mod breakdown;
pub mod comparison;
pub mod counts;
pub mod earlier;
pub mod figures;
pub mod gaps;
pub mod measurement;
pub mod overview;
pub mod rows;
pub mod share;
pub mod summary;
pub mod values;

use std::collections::BTreeSet;

use serde::Serialize;

use self::counts::Counts;
use self::rows::Rows;
use self::summary::Summary;
use super::PolicyVersion;
use crate::model::{AccountRegion, GroupKind};
use crate::policy::{Policy, Source};

/// Of one place.
#[derive(Clone, Debug, Serialize)]
pub struct Coverage {
    pub version: u32,
    pub account: String,
    pub region: String,
    /// Empty if there is none, and `inherit: "*"` is assumed.
    pub policy: Vec<PolicyVersion>,
    #[serde(flatten)]
    pub summary: Summary,
    pub rows: Rows,
    /// Those that some rule takes.
    #[serde(skip)]
    pub kinds: BTreeSet<GroupKind>,
}

impl Coverage {
    /// `sources` is empty for the assumed policy.
    pub fn new(
        counts: Counts,
        keys: &[String],
        place: &AccountRegion,
        policy: &Policy,
        sources: &[Source],
    ) -> Self {
        let (rows, values) = counts.finish(keys);
        Self {
            version: 1,
            account: place.account.clone(),
            region: place.region.clone(),
            policy: sources.iter().map(PolicyVersion::of).collect(),
            summary: Summary::new(keys, rows.iter().map(|row| row.total), values),
            rows,
            kinds: policy.named_kinds(),
        }
    }

    pub fn place(&self) -> AccountRegion {
        AccountRegion {
            account: self.account.clone(),
            region: self.region.clone(),
        }
    }
}
