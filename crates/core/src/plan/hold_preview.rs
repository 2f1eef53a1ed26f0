//! Compares the function's plan with the command line's. A `held` finding recommends `nodetag apply`, so it is
//! reported only for a change that `apply` would make.

use super::change::{Blocked, Change};
use super::context::{Context, PlanMode, RunContext};
use super::group_plan::Plan;

/// `replan` must return a plan with the same resources as `plan`, in the same order.
pub(super) fn annotate_holds(
    plan: &mut Plan,
    context: &Context,
    replan: impl Fn(&Context) -> Plan,
) {
    let is_protected = |change: &Change| context.policy.settings(&change.key).is_protected;
    let mut changes = plan.iter_changes().map(|(_, change)| change);
    let (plan_mode, annotate): (_, fn(&mut Change, Option<&Change>)) = match context.run.plan_mode {
        PlanMode::Function if changes.any(Change::has_held_finding) => {
            (PlanMode::Cli, remove_unresolvable_hold)
        }
        PlanMode::Preview if changes.any(|change| change.is_change() && is_protected(change)) => {
            (PlanMode::Function, copy_held_findings)
        }
        _ => return,
    };
    drop(changes);
    // The other writer's plan depends neither on this run's role nor on its write results.
    let other = replan(&context.with_run(RunContext {
        plan_mode,
        allowed_keys: None,
        write_results: None,
        ..context.run
    }));
    let plans = plan.asg.iter_mut().chain(&mut plan.members);
    for (plan, other) in plans.zip(other.resource_plans()) {
        for (key, change) in &mut plan.changes {
            annotate(change, other.changes.get(key));
        }
    }
}

/// If a value is held, it is not enough that `apply` would correct its flag.
fn resolves_hold(cli: &Change, function: &Change) -> bool {
    match function.blocked {
        Some(Blocked::Held) => cli.after.is_none() || cli.has_new_value(),
        _ => cli.is_change(),
    }
}

/// If something else blocks the change for `apply` too, that is reported instead.
fn remove_unresolvable_hold(function: &mut Change, cli: Option<&Change>) {
    if function.has_held_finding() && !cli.is_some_and(|cli| resolves_hold(cli, function)) {
        function.findings.retain(|finding| !finding.is_held());
        let blocking = cli.and_then(Change::find_blocking_finding);
        function.findings.extend(blocking);
    }
}

fn copy_held_findings(cli: &mut Change, function: Option<&Change>) {
    if let Some(function) = function.filter(|function| resolves_hold(cli, function)) {
        let held = function.findings.iter().filter(|finding| finding.is_held());
        cli.findings.extend(held.cloned());
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::Fixture;
    use crate::plan::context::PlanMode::Preview;

    #[test]
    fn preview_makes_the_change_and_reports_the_hold() {
        let fixture = Fixture::new("{protect: A, tags: {A: new, B: new}}").in_mode(Preview);
        let plan = fixture.with_instance("A=old B=old").format_plan("i-1");
        assert_eq!(plan, "A=new![held] B=new!");
    }
}
