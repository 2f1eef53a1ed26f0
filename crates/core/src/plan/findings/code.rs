//! The codes of findings. Reports, the log and `--fail-on` use their names, so a name never changes.

use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

/// In the order of their names, which is the order of findings in output.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub enum FindingCode {
    CaseClash,
    ChangedSince,
    Conflict,
    Contested,
    Denied,
    Failed,
    Held,
    Hint,
    Ignored,
    InvalidParameter,
    InvalidValue,
    LaunchFailed,
    LaunchRisk,
    Marker,
    MissingValue,
    NeverTouch,
    NoPolicy,
    NonCompliant,
    NotDelegated,
    NotRenamed,
    OtherCluster,
    Required,
    Stale,
    StillWanted,
    TagLimit,
    TagPolicy,
    Unattributed,
    Unmatched,
    UnusedRule,
}

impl FindingCode {
    /// Returns every code except those that only `undo` reports.
    pub fn list_policy_codes() -> impl Iterator<Item = Self> {
        let codes = Self::VARIANTS.iter().copied();
        codes.filter(|code| !matches!(code, Self::ChangedSince | Self::StillWanted))
    }
}

/// A report holds a code as a string, because a later release can add codes.
impl PartialEq<FindingCode> for String {
    fn eq(&self, code: &FindingCode) -> bool {
        self == code.into_str()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_in_the_order_of_their_names() {
        assert!(FindingCode::VARIANTS.is_sorted_by_key(|code| code.into_str()));
    }
}
