//! What is counted, and the sums.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;

use super::before::Before;
use crate::model::ResourceType;
use crate::model::text::{format_thousands, pluralize_with_separators};

/// Why a resource is not tagged. Other causes are the codes of the findings that block it.
pub mod cause {
    use crate::plan::findings::code::FindingCode;

    pub const HELD: &str = FindingCode::Held.into_str();
    pub const PENDING: &str = "pending";
    pub const UNATTRIBUTED: &str = FindingCode::Unattributed.into_str();
    pub const NO_GROUP: &str = "no-group";
    pub const IGNORED: &str = FindingCode::Ignored.into_str();
    pub const UNMATCHED: &str = FindingCode::Unmatched.into_str();
    pub const NOT_ALLOWED: &str = "not-allowed";
    pub const NO_VALUE: &str = "no-value";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Total {
    pub key: String,
    #[serde(rename = "type")]
    pub resource_type: ResourceType,
    pub unit: &'static str,
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(skip_serializing_if = "Before::is_not_asked")]
    pub before: Before<EarlierFigures>,
}

pub type Gaps = BTreeMap<&'static str, Amount>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Amount {
    pub resources: u64,
    pub size: u64,
}

/// Some instances and some volumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sizes {
    pub instances: Amount,
    pub volumes: Amount,
}

impl Sizes {
    /// Such as `6 vCPUs on 3 instances` and `60 GiB on 3 volumes`, without a type that it lacks.
    pub fn describe(&self, instance: &str) -> Vec<String> {
        let Self { instances, volumes } = self;
        let parts = [
            (
                pluralize_with_separators(instances.size, "vCPU"),
                instances,
                instance,
            ),
            (
                format!("{} GiB", format_thousands(volumes.size)),
                volumes,
                "volume",
            ),
        ];
        let present = parts.iter().filter(|(_, amount, _)| amount.resources > 0);
        let described = present.map(|(size, amount, noun)| {
            format!(
                "{size} on {}",
                pluralize_with_separators(amount.resources, noun)
            )
        });
        described.collect()
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.resources += other.resources;
        self.size += other.size;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Figures {
    pub resources: u64,
    pub size: u64,
    pub tagged: u64,
    pub tagged_size: u64,
    pub after: u64,
    pub after_size: u64,
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.resources += other.resources;
        self.size += other.size;
        self.tagged += other.tagged;
        self.tagged_size += other.tagged_size;
        self.after += other.after;
        self.after_size += other.after_size;
    }
}

/// What an earlier report had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct EarlierFigures {
    pub resources: u64,
    pub size: u64,
    pub tagged: u64,
    pub tagged_size: u64,
}

impl AddAssign for EarlierFigures {
    fn add_assign(&mut self, other: Self) {
        self.resources += other.resources;
        self.size += other.size;
        self.tagged += other.tagged;
        self.tagged_size += other.tagged_size;
    }
}

impl Figures {
    pub fn amount(&self) -> Amount {
        Amount {
            resources: self.resources,
            size: self.size,
        }
    }

    pub fn is_under(&self, percent: f64) -> bool {
        self.size > 0 && (self.tagged_size as f64 * 100.0 / self.size as f64) < percent
    }
}
