//! The tag that `verify` sends through a deployment, and the parameter that holds its rule.
//!
//! A killed `verify` leaves these behind, and any later release must know them for its own: the tag by its two
//! values, and the parameter by its rule. So neither may change.

use chrono::{DateTime, SubsecRound, Utc};
use serde_json::{Value, json};

use super::Source;
use crate::input::selector::Selector;
use crate::model::hint::is_hint;
use crate::model::text::{format_timestamp, quote};
use crate::model::{PolicyPath, ShellCommand, TagKey, ValidationError};

pub const DEFAULT_KEY: &str = "NodetagCheck";
/// The rule gives this until the node group has a value.
pub const FIRST_VALUE: &str = "nodetag-verify-1";
/// What the node group is tagged with.
pub const SECOND_VALUE: &str = "nodetag-verify-2";
pub(crate) const VALUES: [&str; 2] = [FIRST_VALUE, SECOND_VALUE];

/// It is in no folder, so `delegate` never confines it.
const PARAMETER: &str = "verify";
const COMMENT: &str =
    "# Stored by `nodetag verify`. If that has ended, run `nodetag verify --cleanup`.";
const RULE_NAME: &str = "verify at ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub path: PolicyPath,
    pub cluster: String,
    pub nodegroup: String,
    pub key: String,
    /// It tells one run's parameter from another's.
    pub started_at: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ProbeRule {
    Set,
    Remove,
}

/// The key goes to three services, and into a placeholder. So it keeps to the characters that all of AWS takes.
pub fn parse_key(key: &str) -> Result<String, ValidationError> {
    TagKey::parse(key)?;
    let is_allowed = |c: char| c.is_alphanumeric() || " +-=._:/@".contains(c);
    let cause = if !key.chars().all(is_allowed) {
        "has a character other than letters, digits, spaces and + - = . _ : / @"
    } else if is_hint(key) {
        "is a hint, which Cluster Autoscaler acts on"
    } else {
        return Ok(key.to_owned());
    };
    let fix = format!("choose a plain one, like `{DEFAULT_KEY}`");
    Err(ValidationError::new(format!("{} {cause}", quote(key)), fix))
}

impl Probe {
    pub fn new(
        path: &PolicyPath,
        (cluster, nodegroup): (&str, &str),
        key: Option<&str>,
        now: DateTime<Utc>,
    ) -> Self {
        Self {
            path: path.clone(),
            cluster: cluster.to_owned(),
            nodegroup: nodegroup.to_owned(),
            key: key.unwrap_or(DEFAULT_KEY).to_owned(),
            started_at: now.trunc_subsecs(3),
        }
    }

    /// The one whose rule is among these parameters. A rule that somebody has edited is theirs.
    pub fn stored(path: &PolicyPath, parameters: &[Source]) -> Option<Self> {
        let text = parameter_among(parameters)?.text.strip_prefix(COMMENT)?;
        let rule: Value = serde_json::from_str(text).ok()?;
        let name = |field: &str| rule["match"][field][0].as_str();
        let set_key = || Some(rule["tags"].as_object()?.keys().next()?.as_str());
        let key = rule["remove"][0].as_str().or_else(set_key)?;
        let started_at = rule["name"].as_str()?.strip_prefix(RULE_NAME)?;
        let probe = Self::new(
            path,
            (name("cluster")?, name("nodegroup")?),
            Some(&parse_key(key).ok()?),
            started_at.parse().ok()?,
        );
        let own_rules = [ProbeRule::Set, ProbeRule::Remove].map(|own| probe.rule(own));
        own_rules.contains(&rule).then_some(probe)
    }

    /// The function logs it as the source of each change, so it also tells one run's lines from another's.
    pub fn rule_name(&self) -> String {
        format!("{RULE_NAME}{}", format_timestamp(self.started_at))
    }

    fn rule(&self, action: ProbeRule) -> Value {
        let key = &self.key;
        // In a list, any name is taken as it is: `all` alone would be refused.
        let mut rule = json!({
            "name": self.rule_name(),
            "match": {"cluster": [self.cluster], "nodegroup": [self.nodegroup]},
        });
        match action {
            ProbeRule::Set => {
                rule["tags"] = json!({key: format!("{{nodegroup_tag:{key}|{FIRST_VALUE}}}")})
            }
            ProbeRule::Remove => rule["remove"] = json!([key]),
        }
        rule
    }

    /// The parameter with this rule, in place of that version.
    pub(crate) fn source(&self, action: ProbeRule, replaces: Option<i64>) -> Source {
        let text = format!("{COMMENT}\n{:#}\n", self.rule(action));
        Source::parameter(&self.path, &self.parameter(), replaces, &text)
    }

    pub fn parameter(&self) -> String {
        format!("{}/{PARAMETER}", self.path)
    }

    pub fn selector(&self) -> Selector {
        Selector::NodeGroup {
            cluster: self.cluster.clone(),
            name: self.nodegroup.clone(),
        }
    }

    pub(crate) fn no_such_group(&self) -> ValidationError {
        ValidationError::new(
            format!("there is no managed node group {}", self.selector()),
            "check the names and --region, and that the group has its ASG yet",
        )
    }

    /// The options that select its node group.
    pub(crate) fn group_options(&self) -> ShellCommand {
        ShellCommand::options()
            .option("--cluster", [&self.cluster])
            .option("--nodegroup", [&self.nodegroup])
    }

    /// The options of `nodetag verify` for it.
    pub fn options(&self) -> ShellCommand {
        let other_key = (self.key != DEFAULT_KEY).then_some(&self.key);
        self.group_options().option("--key", other_key)
    }

    pub fn cleanup(&self) -> ShellCommand {
        ShellCommand::new("nodetag verify --cleanup").with(&self.options())
    }
}

/// The parameter that has the name which `verify` uses, whoever stored it.
pub(crate) fn parameter_among(parameters: &[Source]) -> Option<&Source> {
    let has_the_name = |source: &&Source| source.below_path.as_deref() == Some(PARAMETER);
    parameters.iter().find(has_the_name)
}
