//! The findings that follow from a change.

use super::kind::FindingKind;
use crate::plan::change::{Action, Blocked, Change};
use crate::plan::sources::candidate::Priority;

impl Change {
    /// Returns the finding for `blocked`, or `None` if that reason is not reported for this intent.
    pub fn find_blocking_finding(&self) -> Option<FindingKind> {
        let priority = self.intent.priority();
        let is_wildcard = priority == Some(Priority::Wildcard);
        Some(match self.blocked.as_ref()? {
            Blocked::NoOverwrite if is_wildcard => FindingKind::Yielded,
            Blocked::KarpenterName if is_wildcard && self.current.is_none() => {
                FindingKind::KarpenterName
            }
            Blocked::NeverTouch
                if priority == Some(Priority::Explicit)
                    && self.intent.desired() != self.current_value() =>
            {
                FindingKind::NeverTouch
            }
            Blocked::CsiDriverKey if priority.is_some() && !is_wildcard => {
                FindingKind::CsiDriverKey
            }
            Blocked::NoOverwrite
            | Blocked::KarpenterName
            | Blocked::NeverTouch
            | Blocked::CsiDriverKey => return None,
            Blocked::DecidesMatch => FindingKind::DecidesMatch,
            Blocked::MetadataKey => FindingKind::MetadataKey,
            Blocked::ClusterDeleted => FindingKind::ClusterDeleted,
            Blocked::KeyNotAllowed => FindingKind::KeyNotAllowed,
            Blocked::TagPolicy(violation) => FindingKind::TagPolicy(violation.clone()),
            Blocked::TagPolicyUnreadable(error) => error.into(),
            Blocked::TagLimit => FindingKind::TagLimit,
            Blocked::NotRenamed(to) if self.intent.is_restore() => {
                FindingKind::NotRenamedBack(to.clone())
            }
            Blocked::NotRenamed(to) if self.propagates_now() => {
                FindingKind::NotRenamedOnAsg(to.clone())
            }
            Blocked::NotRenamed(to) => FindingKind::NotRenamed(to.clone()),
            Blocked::NotAccepted if priority == Some(Priority::Normalized) && !self.is_owned() => {
                FindingKind::NotNormalized
            }
            Blocked::NotAccepted => FindingKind::KeepsOldValue,
            // `hold`, the writer, the policy's parser and the canonical key report these.
            Blocked::Held
            | Blocked::WriteFailed
            | Blocked::InvalidParameter(_)
            | Blocked::AliasConflict => return None,
            Blocked::NotApproved => return None,
        })
    }

    /// Returns why the policy gives the key no value, even if that is not reported as a finding.
    pub fn find_gap_cause(&self) -> Option<FindingKind> {
        let selected = self.intent.provenance.selected.as_ref();
        let selected = selected.filter(|selected| selected.desired().is_some());
        let unreported = selected.and_then(|selected| match &self.blocked {
            Some(Blocked::InvalidParameter(name)) => {
                Some(FindingKind::DisabledParameter(name.clone()))
            }
            Some(Blocked::NeverTouch) => Some(FindingKind::NeverTouch),
            Some(Blocked::NoOverwrite | Blocked::KarpenterName) => Some(FindingKind::Yielded),
            _ => selected.yields_to.as_ref().map(|_| FindingKind::Yielded),
        });
        let blocking = self.find_blocking_finding().or(unreported);
        blocking.or_else(|| self.iter_skipped_findings().next())
    }

    fn iter_skipped_findings(&self) -> impl Iterator<Item = FindingKind> {
        let skipped = self.intent.provenance.skipped.iter();
        skipped.map(|(_, finding)| finding.clone())
    }

    pub fn iter_findings(&self) -> impl Iterator<Item = FindingKind> {
        let is_stale = self.performs(Action::Stale)
            || (self.is_owned() && self.is_blocked_by(&Blocked::KarpenterName));
        self.iter_skipped_findings()
            .chain(self.find_blocking_finding())
            .chain(is_stale.then_some(FindingKind::Stale))
            .chain(self.findings.iter().cloned())
    }
}
