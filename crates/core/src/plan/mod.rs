//! The planner: a pure function from one group's inventory and a source of intents to a `Change` for each resource
//! and key. The policy, `undo` and `verify` are the sources. Paths below are relative to this directory.
//!
//! | #  | Stage                                       | Blocks a change in       | For example, because             |
//! |----|---------------------------------------------|--------------------------|----------------------------------|
//! | 1  | Get each key's `Intent` from the source     | never                    |                                  |
//! | 2  | Skip an excluded resource                   | `mod.rs`                 | it has `nodetag:ignore`          |
//! | 3  | Diff the intent against the current tag     | never                    |                                  |
//! | 4  | Hold changes to protected values            | `hold.rs`                | `protect` covers the key         |
//! | 5  | Run the guards                              | `guards.rs`              | the tag policy forbids the value |
//! | 6  | Order renames                               | `dependencies/rename.rs` | the new key would lack the value |
//! | 7  | Enforce the tag limit                       | `tag_limit.rs`           | there would be over 50 tags      |
//! | 8  | Block unapproved changes, then repeat 7     | `approval.rs`            | the user's plan did not have it  |
//! | 9  | After each of 7 and 8, block the dependents | `dependencies/mod.rs`    | a rename's new key is blocked    |
//! | 10 | Set the ASG's propagation flags             | `propagation/mod.rs`     | no instance accepts the value    |
//!
//! `plan_group` skips a group that is excluded or that no rule matches. Otherwise stages 1 to 9 run for each resource:
//! the ASG first, then each member and its children. Stage 10 runs last, because it reads the instances' plans. If it
//! blocks a value that another key relied on, the planner pins those keys to their current tags and starts again.
//!
//! The other calls block nothing: they record the order of writes, schedule canary writes, or add warnings.
//! `hold_preview` reruns the stages for the other writer, to report holds. Writes and findings are both read from the
//! changes, so they cannot disagree.

pub mod approval;
pub(crate) mod change;
pub mod context;
mod dependencies;
mod diff;
pub mod findings;
mod group_plan;
mod guards;
mod hold;
mod hold_preview;
pub(crate) mod intent;
pub mod intent_source;
mod propagation;
pub(crate) mod resource_plan;
pub(crate) mod sources;
mod tag_limit;
pub(crate) mod write_results;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::change::Change;
use self::context::{Context, RunContext};
use self::findings::kind::FindingKind;
use self::findings::warnings;
pub use self::group_plan::Plan;
use self::intent::KeyIntent;
use self::intent_source::{GroupIntents, IntentSource};
use self::resource_plan::ResourcePlan;
use crate::model::{Inventory, MarkerState, Resource};
use crate::policy::matched::Matched;

pub fn plan_group(inventory: &Inventory, source: &dyn IntentSource, run: RunContext) -> Plan {
    let policy = Matched::new(source.policy(), inventory);
    let context = Context::new(inventory, &policy, source.purpose(), run);
    let exclusion = inventory.find_exclusion();
    let mut plan = match exclusion.filter(|_| context.honors_exclusions()) {
        Some(exclusion) => Plan::skipped(inventory, exclusion.into()),
        None if context.is_enforcing() && policy.is_nothing() => {
            let nearest = source.policy().nearest_rule(inventory);
            Plan::skipped(inventory, FindingKind::Unmatched { nearest })
        }
        None => run_stages(&mut *source.for_group(&context), &context),
    };
    if context.is_enforcing() {
        hold_preview::annotate_holds(&mut plan, &context, |context| {
            run_stages(&mut *source.for_group(context), context)
        });
        warnings::add_group_warnings(&mut plan.findings, &context);
        plan.used_rules = policy.used;
    }
    plan
}

/// The planner's only retry loop. It ends because each retry pins at least one more key of the ASG.
pub(crate) fn run_stages(intents: &mut dyn GroupIntents, context: &Context) -> Plan {
    let mut pinned_keys = BTreeSet::new();
    loop {
        match try_stages(intents, &pinned_keys, context) {
            Ok(plan) => return plan,
            Err(keys_to_pin) => pinned_keys.extend(keys_to_pin),
        }
    }
}

/// Returns `Err` with the keys to pin before a retry.
fn try_stages(
    intents: &mut dyn GroupIntents,
    pinned_keys: &BTreeSet<Arc<str>>,
    context: &Context,
) -> Result<Plan, Vec<Arc<str>>> {
    let asg_context = context.with_pinned_keys(pinned_keys);
    let asg = context.inventory.asg_resource();
    let asg_plan = asg.and_then(|asg| plan_resource(asg, None, intents, &asg_context));
    let Some((asg, mut asg_plan)) = asg.zip(asg_plan) else {
        return Ok(Plan::new(None, plan_members(intents, context)));
    };
    let holds = hold::collect_inherited_holds(&asg_plan, asg, context);
    let member_context = context.with_holds(&holds);
    intents.set_asg_plan(asg, &asg_plan);
    let mut members = plan_members(intents, &member_context);

    // Stage 10. The members are planned again if it changes a tag of the ASG that their intents read.
    let member_inputs = asg_plan.list_member_inputs();
    let desired_keys =
        intents.select_propagating_keys(asg, &asg_plan, &asg_context.with_holds(&holds));
    let canary_tags = propagation::set_flags(&mut asg_plan, &desired_keys, asg, &members, context);
    let keys_to_pin = dependencies::find_keys_to_pin(&asg_plan, &members, &asg_context);
    if !keys_to_pin.is_empty() {
        return Err(keys_to_pin);
    }
    if asg_plan.list_member_inputs() != member_inputs {
        intents.set_asg_plan(asg, &asg_plan);
        members = plan_members(intents, &member_context);
    }
    propagation::canary::schedule_writes(&canary_tags, &mut members);
    dependencies::add_dependencies(&mut asg_plan.changes);
    if context.is_enforcing() {
        warnings::add_asg_warnings(&mut asg_plan, asg, context);
    }
    Ok(Plan::new(Some(asg_plan), members))
}

/// Plans every resource except the ASG.
fn plan_members(intents: &mut dyn GroupIntents, context: &Context) -> Vec<ResourcePlan> {
    let mut plans = Vec::new();
    for (member, children) in context.inventory.iter_trees() {
        let mut holds = context.inherited_holds.clone();
        if let Some(plan) = plan_resource(member, None, intents, context) {
            holds.extend(hold::collect_inherited_holds(&plan, member, context));
            plans.push(plan);
        }
        let context = context.with_holds(&holds);
        for child in children {
            plans.extend(plan_resource(child, Some(member), intents, &context));
        }
    }
    for plan in &mut plans {
        dependencies::add_dependencies(&mut plan.changes);
    }
    plans
}

/// Stages 1 to 9. Returns `None` if the source omits `resource`.
fn plan_resource(
    resource: &Resource,
    parent: Option<&Resource>,
    intents: &mut dyn GroupIntents,
    context: &Context,
) -> Option<ResourcePlan> {
    let resource_intents = intents.get_intents(resource, parent, context)?;
    let mut plan = ResourcePlan::new(resource);
    let exclusion = resource.constraints.exclusion.clone();
    if let Some(exclusion) = exclusion.filter(|_| context.honors_exclusions()) {
        plan.skip_reason = Some(exclusion.into());
        return Some(plan);
    }
    plan.findings = resource_intents.findings;
    if resource.marker == MarkerState::LaterVersion {
        plan.skip_reason = Some(FindingKind::LaterMarker);
        return Some(plan);
    }

    let changes = &mut plan.changes;
    for (key, intent) in resource_intents.by_key {
        let mut change = plan_key(key.clone(), intent, resource, context);
        warnings::add_compliance_warning(&mut change, resource, context);
        changes.insert(key, change);
    }
    dependencies::rename::order_renames(changes, resource, context);
    tag_limit::enforce_tag_limit(changes, resource, context);
    dependencies::block_dependents(changes);
    if let Some(approval) = context.run.approval {
        approval.block_unapproved(changes, resource);
        dependencies::block_dependents(changes);
        // An unapproved delete frees no capacity, so enforce the limit again.
        tag_limit::enforce_tag_limit(changes, resource, context);
        dependencies::block_dependents(changes);
    }
    tag_limit::add_capacity_dependencies(changes, resource, context);
    if context.is_enforcing() {
        warnings::add_resource_warnings(&mut plan, resource, context);
    }
    Some(plan)
}

/// Stages 3 to 5. The policy also calls it, to learn the value that `{tag:KEY}` reads.
fn plan_key(key: Arc<str>, intent: KeyIntent, resource: &Resource, context: &Context) -> Change {
    let mut change = diff::diff_key(key, intent, resource, context);
    hold::apply_hold(&mut change, resource, context);
    guards::apply_guards(&mut change, resource, context);
    change
}
