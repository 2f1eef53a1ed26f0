//! The planner's result for one resource: a change for each key that nodetag owns or that has an intent.

use std::sync::Arc;

use super::change::Changes;
use super::findings::FindingSet;
use super::findings::kind::{FindingKind, KeyedFinding};
use crate::model::tag::MARKER;
use crate::model::{MarkerState, OperationError, Resource, ResourceId, TagState, UnownedTags};

#[derive(Clone, Debug)]
pub struct ResourcePlan {
    pub resource: ResourceId,
    /// Set if no key is planned.
    pub(crate) skip_reason: Option<FindingKind>,
    pub(crate) changes: Changes,
    /// The findings that belong to no change.
    pub(super) findings: Vec<KeyedFinding>,
    /// For an ASG: why another run must write it.
    pub(crate) retry: Option<OperationError>,
    pub(crate) marker: MarkerState,
    pub(crate) marker_tag: Option<TagState>,
}

impl ResourcePlan {
    pub(super) fn new(resource: &Resource) -> Self {
        Self {
            resource: resource.to_id(),
            skip_reason: None,
            changes: Changes::new(),
            findings: Vec::new(),
            retry: None,
            marker: resource.marker.clone(),
            marker_tag: resource.get_tag(MARKER),
        }
    }

    pub(crate) fn is_ignored(&self) -> bool {
        matches!(self.skip_reason, Some(FindingKind::Ignored(_)))
    }

    /// Returns the alias whose value `key` takes over.
    pub(crate) fn find_rename_source(&self, key: &str) -> Option<&Arc<str>> {
        let mut changes = self.changes.values();
        let source = changes.find(|change| change.transfers_value_to() == Some(key))?;
        Some(&source.key)
    }

    /// Returns each finding with its key.
    pub(crate) fn iter_findings(&self) -> impl Iterator<Item = (Option<&str>, FindingKind)> {
        let skipped = self.skip_reason.iter().map(|reason| {
            let key = (*reason == FindingKind::LaterMarker).then_some(MARKER);
            (key, reason.clone())
        });
        let by_key = self.changes.values().flat_map(|change| {
            let findings = change.iter_findings();
            findings.map(|finding| (Some(&*change.key), finding))
        });
        let others = self.findings.iter();
        let others = others.map(|(key, finding)| (key.as_deref(), finding.clone()));
        skipped.chain(by_key).chain(others)
    }

    pub(crate) fn add_findings_to(&self, findings: &mut FindingSet) {
        for (key, finding) in self.iter_findings() {
            findings.add(finding, key, Some(&self.resource.id));
        }
    }

    /// Returns the unowned tags that `asg` has after this plan.
    pub(super) fn collect_unowned_tags(&self, asg: &Resource) -> UnownedTags {
        let mut unowned = UnownedTags::new(asg);
        for (key, change) in &self.changes {
            unowned.remove(key);
            let after = change.after.as_ref();
            if let Some(after) = after.filter(|after| !after.owned && &**key != MARKER) {
                unowned.insert(key, &after.value, after.propagate);
            }
        }
        unowned
    }

    /// Returns the planned tags of an ASG that its members' intents can depend on: unowned and restored ones.
    pub(super) fn list_member_inputs(&self) -> Vec<(Arc<str>, Option<TagState>)> {
        let changes = self.changes.values();
        let inputs =
            changes.filter(|change| !change.is_owned_after() || change.intent.is_restore());
        inputs
            .map(|change| (change.key.clone(), change.after.clone()))
            .collect()
    }
}
