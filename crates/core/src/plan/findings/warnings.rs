//! Findings that block nothing. They are about the tags as the plan leaves them.

use super::FindingSet;
use super::kind::{CaseVariant, FindingKind};
use crate::input::event::EventEvidence;
use crate::model::tag::{MARKER, find_case_variant};
use crate::model::{GroupKind, MarkerState, Resource, ResourceType, ValidationError, hint};
use crate::plan::change::{Action, Blocked, Change};
use crate::plan::context::Context;
use crate::plan::intent::KeyIntent;
use crate::plan::plan_key;
use crate::plan::resource_plan::ResourcePlan;
use crate::plan::sources::candidate::Priority;
use crate::plan::sources::hint::copies_taints;

/// Reports a violation of the tag policy that does not block `change`.
pub(in crate::plan) fn add_compliance_warning(
    change: &mut Change,
    resource: &Resource,
    context: &Context,
) {
    use Blocked::{TagPolicy, TagPolicyUnreadable, WriteFailed};
    let is_reported = matches!(
        change.blocked,
        Some(TagPolicy(_) | TagPolicyUnreadable(_) | WriteFailed)
    );
    let Some(after) = change.after.as_ref().filter(|_| !is_reported) else {
        return;
    };
    let (key, value) = (&change.key, &after.value);
    // `add_asg_warnings` reports a value that fails launches now.
    let fails_launches = after.propagate && context.find_launch_violation(key, value).is_some();
    if !change.has_new_value() && (!after.owned || !change.intent.is_maintained || fails_launches) {
        return;
    }
    let finding = match context.find_planned_violation(change, resource) {
        Some(violation) if !violation.is_enforced => FindingKind::NonCompliant(violation),
        // `propagation` reports a value that is to propagate.
        Some(violation) if !change.is_launch_value() => FindingKind::NoLongerAllowed(violation),
        _ => return,
    };
    change.findings.push(finding);
}

pub(in crate::plan) fn add_resource_warnings(
    plan: &mut ResourcePlan,
    resource: &Resource,
    context: &Context,
) {
    if plan.marker == MarkerState::Unreadable && !plan.changes.values().any(Change::is_owned_after)
    {
        plan.findings
            .push((Some(MARKER.to_owned()), FindingKind::UnreadableMarker));
    }
    let mut checker = Checker {
        plan,
        resource,
        context,
    };
    checker.check_required_keys();
    checker.check_case_clashes();
    // A conflict is reported for the member, and not again for its children.
    if resource.parent.is_none() && !resource.is_asg() {
        for change in plan.changes.values_mut() {
            let selected = change.intent.provenance.selected.as_ref();
            let has_yielded = selected.is_some_and(|it| it.yields_to.is_some());
            if has_yielded && change.intent.priority() == Some(Priority::Wildcard) {
                change.findings.insert(0, FindingKind::Yielded);
            }
        }
    }
}

/// Call it after the flags are set.
pub(in crate::plan) fn add_asg_warnings(
    plan: &mut ResourcePlan,
    resource: &Resource,
    context: &Context,
) {
    let mut checker = Checker {
        plan,
        resource,
        context,
    };
    checker.check_launch_failures();
    checker.check_taint_hints();
    let mut latest_first = context.run.evidence.iter().rev();
    let marker_deleter = latest_first.find_map(|event| match event {
        EventEvidence::MarkersDeleted { asgs, by } if asgs.contains(&resource.id) => Some(by),
        _ => None,
    });
    let mut changes = plan.changes.values();
    let has_desired_tag = changes.any(|change| change.intent.desired().is_some());
    if let Some(principal) = marker_deleter.filter(|_| has_desired_tag) {
        plan.findings
            .push((None, FindingKind::Contested(principal.clone())));
    }
}

pub(in crate::plan) fn add_group_warnings(findings: &mut FindingSet, context: &Context) {
    let inventory = context.inventory;
    for (volume_id, node_cluster) in &inventory.cross_cluster_volumes {
        let finding = FindingKind::OtherCluster {
            named: inventory.group.cluster().unwrap_or_default().to_owned(),
            node_cluster: node_cluster.clone(),
        };
        findings.add(finding, None, Some(volume_id));
    }
    if inventory.find_exclusion().is_some() {
        return;
    }
    if let Some(asg) = inventory.asg_resource() {
        report_unmatched_tags(findings, asg, context);
    }
    for (parameter, error) in &context.policy.granted.circles {
        let message = format!("{parameter}, beside another team's keys: {error}");
        findings.add(
            FindingKind::InvalidParameter(message),
            Some(parameter),
            None,
        );
    }
}

/// Reports the owned tags of an ASG that no rule matches any more, or only a delegated rule for other keys.
fn report_unmatched_tags(findings: &mut FindingSet, asg: &Resource, context: &Context) {
    let is_unmatched = |key: &&str| !context.policy.settings(key).is_reached;
    for key in asg.iter_owned_keys().filter(is_unmatched) {
        let (value, propagates) = (&asg.tags[key], asg.propagating.contains(key));
        let failure = context.find_launch_failure(key).filter(|_| propagates);
        let violation = match context.find_launch_violation(key, value) {
            Some(violation) if propagates => Some(FindingKind::ForbiddenAtLaunch(violation)),
            _ => context
                .find_violation(ResourceType::Asg, key, value)
                .map(FindingKind::NonCompliant),
        };
        for finding in itertools::chain!([FindingKind::StaleUnmatched], failure, violation) {
            findings.add(finding, Some(key), Some(&asg.id));
        }
    }
}

struct Checker<'a> {
    plan: &'a mut ResourcePlan,
    resource: &'a Resource,
    context: &'a Context<'a>,
}

impl Checker<'_> {
    fn iter_keys_after(&self) -> impl Iterator<Item = &str> {
        let current = self.resource.tags.keys().map(String::as_str);
        let unplanned = current.filter(|key| !self.plan.changes.contains_key(*key));
        let changes = self.plan.changes.values();
        let planned = changes.filter(|change| change.after.is_some());
        unplanned.chain(planned.map(|change| &*change.key))
    }

    /// Inserts a change that keeps the tag if `key` has none.
    fn get_change(&mut self, key: &str) -> &mut Change {
        let entry = self.plan.changes.entry(key.into());
        entry.or_insert_with(|| {
            plan_key(
                key.into(),
                KeyIntent::default(),
                self.resource,
                self.context,
            )
        })
    }

    fn add_finding(&mut self, key: &str, finding: FindingKind) {
        let findings = &mut self.get_change(key).findings;
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }

    fn check_required_keys(&mut self) {
        let resource_type = self.resource.resource_type;
        for (key, allowed) in self.context.policy.required(resource_type) {
            let finding = match (self.get_change(key).value_after(), allowed) {
                (None, _) => FindingKind::Required(self.find_case_variant(key)),
                (Some(value), Some(allowed)) if !allowed.matches(value) => {
                    FindingKind::NotAllowed {
                        value: value.to_string(),
                        allowed: allowed.to_string(),
                    }
                }
                (Some(_), _) => continue,
            };
            self.add_finding(key, finding);
        }
        let Some(Ok(tag_policy)) = self.context.run.tag_policy else {
            return;
        };
        for key in tag_policy.iter_required_keys(resource_type) {
            if !self.iter_keys_after().any(|present| present == key) {
                let variant = self.find_case_variant(key);
                self.add_finding(key, FindingKind::RequiredByOrganization(variant));
            }
        }
    }

    /// Searches the resource and the sources of `inherit` for a missing `key` in another case.
    fn find_case_variant(&self, key: &str) -> Option<CaseVariant> {
        let inventory = self.context.inventory;
        let asg_keys = inventory.asg.iter().flat_map(|it| it.resource.tags.keys());
        let variants = [
            ("it", find_case_variant(key, self.iter_keys_after())),
            (
                "the node group",
                find_case_variant(key, inventory.tags.keys()),
            ),
            ("the ASG", find_case_variant(key, asg_keys)),
            (
                "the cluster",
                find_case_variant(key, inventory.cluster_tags.keys()),
            ),
        ];
        variants.into_iter().find_map(|(holder, key)| {
            let key = key?.to_owned();
            Some(CaseVariant { key, holder })
        })
    }

    fn check_case_clashes(&mut self) {
        let keys = Vec::from_iter(self.iter_keys_after());
        let mut clashes = Vec::new();
        for (key, change) in &self.plan.changes {
            let is_written = change.is_owned_after()
                || (change.after.is_some() && change.performs(Action::Write));
            if is_written && let Some(other) = find_case_variant(key, keys.iter().copied()) {
                clashes.push((key.clone(), FindingKind::CaseClash(other.to_owned())));
            }
        }
        for (key, finding) in clashes {
            self.add_finding(&key, finding);
        }
    }

    /// Checks the tags that propagate now, even if this plan stops them.
    fn check_launch_failures(&mut self) {
        for key in &self.resource.propagating {
            let change = self.plan.changes.get(key.as_str());
            let is_replaced =
                change.is_some_and(|change| change.is_delete() || change.has_new_value());
            let value = self.resource.tags.get(key).filter(|_| !is_replaced);
            let violation = value.and_then(|value| self.context.find_launch_violation(key, value));
            let failure = self.context.find_launch_failure(key).into_iter();
            for finding in failure.chain(violation.map(FindingKind::ForbiddenAtLaunch)) {
                self.add_finding(key, finding);
            }
        }
    }

    fn check_taint_hints(&mut self) {
        let inventory = self.context.inventory;
        if inventory.group.kind() != GroupKind::Managed {
            return;
        }
        let is_unmatched = |key: &&str| {
            let change = self.plan.changes.get(*key);
            let priority = change.and_then(|change| change.intent.priority());
            let is_unknown = |name| inventory.eks.taints.iter().all(|taint| taint.key != name);
            hint::parse_taint_name(key).is_some_and(is_unknown)
                && priority != Some(Priority::Explicit)
                && copies_taints(self.context.policy, key)
        };
        for key in Vec::from_iter(
            self.iter_keys_after()
                .filter(is_unmatched)
                .map(str::to_owned),
        ) {
            let message = "the node group has no such taint, and Cluster Autoscaler will still expect that taint";
            let help = "name the key under `remove`, or declare the taint under `autoscaler`";
            self.add_finding(&key, FindingKind::Hint(ValidationError::new(message, help)));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::Fixture;

    #[test]
    fn warnings_block_nothing() {
        let fixture = Fixture::new("{tags: {A: x}, require: {A: y, B: '*'}}").with_instance("a=x");
        assert_eq!(
            fixture.format_plan("i-1"),
            "A=x![required][case-clash] B=-[required]"
        );
    }
}
