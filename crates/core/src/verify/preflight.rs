//! Whether `verify` may start.

use std::collections::BTreeSet;

use super::look::counted;
use super::rehearsal::{Rehearsal, parsed};
use crate::doctor::facts::Facts;
use crate::model::tag::normalize_case;
use crate::model::text::{format_timestamp, quote};
use crate::model::{
    AllowedKeys, Exclusion, Inventory, OperationError, ResourceId, ResourceType, TagPolicy, Tags,
    ValidationError,
};
use crate::plan::context::{PlanMode, RunContext};
use crate::policy::probe::{self, Probe};
use crate::policy::{Policy, Source};

const ANOTHER_KEY: &str = "choose another key with --key";

/// A probe that may be sent, and what was seen before it.
pub struct Preflight {
    pub probe: Probe,
    pub facts: Facts,
    pub(super) nodegroup_arn: String,
    /// Those that the tag is to reach. A node that launches later depends on another event, so no step waits for it.
    pub(super) expected: BTreeSet<ResourceId>,
}

impl Preflight {
    /// `inventory` is None if there is no such group.
    pub fn new(
        probe: Probe,
        facts: Facts,
        inventory: Option<&Inventory>,
        tag_policy: &Result<TagPolicy, OperationError>,
    ) -> Result<Self, ValidationError> {
        check_stack(&probe, &facts)?;
        let stored = stored_parameters(&probe, &facts)?;
        let policy = parsed(stored)?;
        check_policy(&probe, &policy)?;
        let inventory = usable_group(&probe, inventory)?;
        check_key_is_free(&probe, &facts, inventory)?;
        let rehearsal = Rehearsal {
            probe: &probe,
            stored,
            inventory,
            run: RunContext {
                plan_mode: PlanMode::Function,
                now: probe.started_at,
                tag_policy: Some(tag_policy),
                ..RunContext::default()
            },
        };
        Ok(Self {
            expected: rehearsal.check(&policy)?,
            nodegroup_arn: inventory.eks.arn.clone(),
            probe,
            facts,
        })
    }

    /// Such as `the ASG, 2 instances and 2 volumes`.
    pub fn describe_expected(&self) -> String {
        counted(&self.expected)
    }
}

fn check_stack(probe: &Probe, facts: &Facts) -> Result<(), ValidationError> {
    let stack = match &facts.stack {
        Ok(Some(stack)) => stack,
        Ok(None) => {
            let cause = format!(
                "there is no stack {} in this region",
                quote(&facts.stack_name)
            );
            return Err(ValidationError::new(
                cause,
                "deploy it first, or check --region and --stack-name",
            ));
        }
        Err(problem) => {
            return Err(ValidationError::new(
                "the stack cannot be read",
                &problem.message,
            ));
        }
    };
    if let Some(theirs) = stack.policy_path().filter(|theirs| *theirs != probe.path) {
        let cause = format!("the function reads {theirs}, not {}", probe.path);
        return Err(ValidationError::new(cause, "leave --ssm-path out"));
    }
    if stack.is_on("ReportOnly") {
        let deploy = facts.deploy(&[("ReportOnly", "false")]);
        return Err(ValidationError::new(
            "the stack is in report-only mode, so the function writes no tag",
            format!("when the policy is right, turn that off:\n{deploy}"),
        ));
    }
    let allowed = stack.allowed_keys();
    if let Some(list) = allowed.filter(|list| !AllowedKeys::new(list).allows(&probe.key)) {
        let cause = format!(
            "the stack's {} is {}, which lacks {}",
            AllowedKeys::PARAMETER,
            quote(list),
            quote(&probe.key)
        );
        let allow = facts.allow_keys(list, std::slice::from_ref(&probe.key));
        let fix = format!("give --key an unused key that it has, or add this one:\n{allow}");
        return Err(ValidationError::new(cause, fix));
    }
    Ok(())
}

fn stored_parameters<'f>(probe: &Probe, facts: &'f Facts) -> Result<&'f [Source], ValidationError> {
    let unreadable = |problem: &OperationError| {
        ValidationError::new("the policy cannot be read", &problem.message)
    };
    let stored = facts.policy.as_deref().map_err(unreadable)?;
    let name = probe.parameter();
    if let Some(earlier) = Probe::stored(&probe.path, stored) {
        let cause = format!(
            "{name} is in use by a `verify` that started at {}",
            format_timestamp(earlier.started_at)
        );
        let cleanup = facts.cleanup(&earlier);
        let fix = format!("wait for it to end, or if it was killed, run:\n{cleanup}");
        return Err(ValidationError::new(cause, fix));
    }
    if probe::parameter_among(stored).is_some() {
        let cause = format!("{name} is in use, and `verify` needs that name");
        return Err(ValidationError::new(
            cause,
            "store that policy under another name",
        ));
    }
    Ok(stored)
}

fn check_policy(probe: &Probe, policy: &Policy) -> Result<(), ValidationError> {
    let key = &probe.key;
    let is_named =
        policy.written_keys().contains(key) || policy.spellings.right_key_of(key).is_some();
    let cause = if is_named {
        "is in use: the policy names it"
    } else if policy.protects(key) {
        "is covered by `protect`, so the function would not change or delete it"
    } else {
        return Ok(());
    };
    Err(ValidationError::new(
        format!("{} {cause}", quote(key)),
        ANOTHER_KEY,
    ))
}

fn usable_group<'i>(
    probe: &Probe,
    inventory: Option<&'i Inventory>,
) -> Result<&'i Inventory, ValidationError> {
    let inventory = inventory.ok_or_else(|| probe.no_such_group())?;
    let why = match inventory.find_exclusion() {
        None => return Ok(inventory),
        Some(Exclusion::Tagged) => "is tagged `nodetag:ignore`",
        Some(Exclusion::Deleting) => "is being deleted",
        Some(_) => "is left alone by nodetag, and `nodetag plan` says why",
    };
    let cause = format!("the node group {} {why}", probe.selector());
    Err(ValidationError::new(cause, "choose another"))
}

fn check_key_is_free(
    probe: &Probe,
    facts: &Facts,
    inventory: &Inventory,
) -> Result<(), ValidationError> {
    let mut holders: Vec<(&str, &Tags)> = vec![
        ("the cluster", &inventory.cluster_tags),
        ("the node group", &inventory.tags),
    ];
    for template in &inventory.templates {
        holders.push(("the launch template", &template.instance_tags));
        holders.push(("the launch template", &template.volume_tags));
    }
    holders.extend(
        inventory
            .iter_resources()
            .map(|subject| match subject.resource_type {
                ResourceType::Asg => ("the ASG", &subject.tags),
                _ => (subject.id.as_str(), &subject.tags),
            }),
    );

    // IAM and tag policies take a key in other capitals for the same.
    let probe_key = normalize_case(&probe.key);
    for (holder, tags) in holders {
        let Some((key, value)) = tags
            .iter()
            .find(|(key, _)| normalize_case(key) == probe_key)
        else {
            continue;
        };
        let cause = format!("{} is in use on {holder}", quote(key));
        if *key == probe.key && probe::VALUES.contains(&value.as_str()) {
            let cleanup = facts.cleanup(probe);
            let fix = format!("an earlier `verify` left it there, so run:\n{cleanup}");
            return Err(ValidationError::new(cause, fix));
        }
        return Err(ValidationError::new(cause, ANOTHER_KEY));
    }
    Ok(())
}
