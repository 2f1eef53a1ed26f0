//! The links that are about the stored policy: it is valid, and the stack allows what it asks for.

use super::facts::{Facts, Seen, Stack};
use super::health::{Health, broken, good};
use crate::model::text::{format_timestamp, pluralize, quote};
use crate::model::{AllowedKeys, GroupKind, OperationError, ShellCommand};
use crate::policy::Policy;
use crate::policy::probe::Probe;

/// The stack's parameter that lets the function tag this kind.
fn switch(kind: GroupKind) -> Option<&'static str> {
    match kind {
        GroupKind::Managed | GroupKind::Other => None,
        GroupKind::SelfManaged => Some("EnableSelfManaged"),
        GroupKind::SpotFleet => Some("EnableSpotFleet"),
        GroupKind::Karpenter => Some("EnableKarpenter"),
        GroupKind::AutoMode => Some("EnableAutoMode"),
        GroupKind::Storage => Some("EnableStorage"),
    }
}

impl Facts {
    pub(super) fn policy_health(&self) -> Seen<Health> {
        let sources = self.policy.clone()?;
        let path = self.path.to_string();
        let of_function = self.deployed().and_then(Stack::policy_path);
        if let Some(theirs) = of_function.filter(|theirs| *theirs != self.path) {
            let cause = format!("the function reads {theirs}, not {path}");
            return broken(cause, self.deploy(&[("PolicyPath", &path)]));
        }
        let push = ShellCommand::new("nodetag policy push FILE").option("--ssm-path", [&path]);
        match Policy::parse(&sources) {
            Ok(policy) if !policy.exists => {
                let but = if sources.is_empty() {
                    ""
                } else {
                    ", except for tables"
                };
                let cause = format!("there is no parameter under {path}{but}");
                broken(cause, self.here(push))
            }
            Err(invalid) => {
                let first = &invalid.0[0];
                let offline = Policy::parse_offline(&sources).ok();
                let lacking_table =
                    offline.and_then(|mut policy| policy.lacking_tables.pop_first());
                let name = lacking_table.as_ref().unwrap_or(&first.origin);
                let fix = self.here(push.option("--name", [name]));
                broken(first.to_string(), fix)
            }
            Ok(policy) => {
                if let Some(stopped) = policy.stopped().next() {
                    let first = &stopped.mistakes[0];
                    let cause = format!(
                        "{} is stopped, and the rest of the policy still applies: {first}",
                        stopped.name
                    );
                    return broken(cause, self.here(push.option("--name", [&first.origin])));
                }
                let rules = pluralize(policy.rule_sources().count(), "rule");
                let tables = sources.iter().filter(|source| source.is_table()).count();
                let parameters = pluralize(sources.len() - tables, "parameter");
                let with = match tables {
                    0 => String::new(),
                    _ => format!(", with {}", pluralize(tables, "table")),
                };
                good(format!("{rules} in {parameters} under {path}{with}"))
            }
        }
    }

    fn stack_and_policy(&self) -> Seen<(&Stack, Policy)> {
        let sources = self.policy.clone()?;
        let policy = Policy::parse(&sources).ok().filter(|policy| policy.exists);
        let lacking = || OperationError::not_found("this needs the stack and a valid policy");
        self.deployed().zip(policy).ok_or_else(lacking)
    }

    /// `list` is the stack's `AllowedTagKeys`.
    pub(super) fn keys_health(&self, list: &str) -> Seen<Health> {
        let (_, policy) = self.stack_and_policy()?;
        let allowed = AllowedKeys::new(list);
        let mut denied = policy.written_keys();
        denied.retain(|key| !allowed.allows(key));
        let parameter = AllowedKeys::PARAMETER;
        if denied.is_empty() {
            return good(format!("{parameter} has each key that the policy names"));
        }
        let names = Vec::from_iter(denied.iter().map(|key| quote(key))).join(", ");
        let cause = format!(
            "the policy names {names}, which {parameter} lacks; correct the policy, or extend that list"
        );
        broken(cause, self.allow_keys(list, &denied))
    }

    /// None unless the rule of a `verify` is stored.
    pub(super) fn probe_health(&self) -> Option<Seen<Health>> {
        let probe = Probe::stored(&self.path, self.policy.as_ref().ok()?)?;
        let cause = format!(
            "{} is still there from {}; unless that `verify` is running, clean up after it",
            probe.parameter(),
            format_timestamp(probe.started_at)
        );
        Some(broken(cause, self.cleanup(&probe)))
    }

    pub(super) fn kinds_health(&self) -> Seen<Health> {
        let (stack, policy) = self.stack_and_policy()?;
        let mut not_enabled = Vec::new();
        let mut changed = Vec::new();
        for kind in policy.kinds() {
            if let Some(switch) = switch(kind).filter(|switch| !stack.is_on(switch)) {
                not_enabled.push(kind.name());
                changed.push((switch, "true"));
            }
        }
        if changed.is_empty() {
            let names = Vec::from_iter(policy.kinds().into_iter().map(GroupKind::name)).join(", ");
            return good(format!("the stack enables what the policy names: {names}"));
        }
        let names = not_enabled.join(" and ");
        let cause = format!("the policy names {names}, which the stack does not enable");
        broken(cause, self.deploy(&changed))
    }
}
