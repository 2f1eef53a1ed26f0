//! The planner's result for one group.

use super::change::Change;
use super::findings::FindingSet;
use super::findings::kind::FindingKind;
use super::resource_plan::ResourcePlan;
use crate::model::{GroupKind, Inventory};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Set if no resource of the group is planned.
    pub(crate) skip_reason: Option<FindingKind>,
    /// The findings that belong to no `ResourcePlan`.
    pub(super) findings: FindingSet,
    pub(crate) asg: Option<ResourcePlan>,
    /// The members and their children.
    pub(crate) members: Vec<ResourcePlan>,
    /// Indices into `Policy::rule_sources`.
    pub(crate) used_rules: Vec<usize>,
}

impl Plan {
    pub(super) fn new(asg: Option<ResourcePlan>, members: Vec<ResourcePlan>) -> Self {
        Self {
            asg,
            members,
            ..Self::default()
        }
    }

    pub(super) fn skipped(inventory: &Inventory, reason: FindingKind) -> Self {
        let group = &inventory.group;
        let is_ignored_fleet =
            group.kind() == GroupKind::SpotFleet && matches!(reason, FindingKind::Ignored(_));
        let resource_id = group
            .asg()
            .or(group.nodegroup().filter(|_| is_ignored_fleet));
        let mut plan = Self::default();
        plan.findings.add(reason.clone(), None, resource_id);
        if reason == FindingKind::Unattributed {
            for volume_id in &inventory.members {
                plan.findings.add(reason.clone(), None, Some(volume_id));
            }
        }
        plan.skip_reason = Some(reason);
        plan
    }

    pub fn resource_plans(&self) -> impl Iterator<Item = &ResourcePlan> {
        self.asg.iter().chain(&self.members)
    }

    pub(crate) fn iter_changes(&self) -> impl Iterator<Item = (&ResourcePlan, &Change)> {
        let plans = self.resource_plans();
        plans.flat_map(|plan| plan.changes.values().map(move |change| (plan, change)))
    }

    pub(crate) fn collect_findings(&self) -> FindingSet {
        let mut findings = self.findings.clone();
        for plan in self.resource_plans() {
            plan.add_findings_to(&mut findings);
        }
        findings
    }
}
