//! The organization's effective tag policy, and validation of a tag against it.

use std::collections::BTreeMap;

use serde::Deserialize;
use wildmatch::WildMatchPattern;

use super::resource_type::ResourceType;
use super::text::quote;

/// Only `*` is a wildcard in a tag policy's values.
type ValuePattern = WildMatchPattern<'*', '\0'>;

const MAX_LISTED_VALUES: usize = 20;

#[derive(Deserialize)]
struct TagPolicyDocument {
    #[serde(default)]
    tags: BTreeMap<String, TagPolicyRule>,
}

/// Unknown fields are ignored.
#[derive(Clone, Debug, Deserialize)]
struct TagPolicyRule {
    tag_key: Option<String>,
    /// `None` allows any value, and an empty list allows none.
    tag_value: Option<Vec<String>>,
    #[serde(default)]
    enforced_for: Vec<String>,
    #[serde(default)]
    report_required_tag_for: Vec<String>,
}

/// Rules indexed by lowercase key. Empty for an account without a tag policy.
#[derive(Clone, Debug, Default)]
pub struct TagPolicy(BTreeMap<String, TagPolicyRule>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{help}")]
pub struct Violation {
    /// EC2 rejects the tag. If false, the violation only appears in compliance reports.
    pub is_enforced: bool,
    help: String,
}

impl TagPolicy {
    pub fn parse(content: &str) -> Result<Self, serde_json::Error> {
        let TagPolicyDocument { tags } = serde_json::from_str(content)?;
        Ok(Self(
            tags.into_iter()
                .map(|(key, rule)| (key.to_lowercase(), rule))
                .collect(),
        ))
    }

    /// Returns the keys that `resource_type` requires. AWS reports a missing key, but does not enforce it.
    pub(crate) fn iter_required_keys(
        &self,
        resource_type: ResourceType,
    ) -> impl Iterator<Item = &str> {
        let rules = self.0.iter();
        let required_rules = rules.filter(move |(_, rule)| {
            includes_resource_type(&rule.report_required_tag_for, resource_type)
        });
        required_rules
            .map(|(lowercase_key, rule)| rule.tag_key.as_ref().unwrap_or(lowercase_key).as_str())
    }

    /// Returns the keys in the case that the tag policy requires.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let rules = self.0.iter();
        rules.map(|(lowercase_key, rule)| rule.tag_key.as_ref().unwrap_or(lowercase_key).as_str())
    }

    /// Returns the allowed values for `key`. A value can contain the wildcard `*`.
    pub(crate) fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        let rule = self.0.get(&key.to_lowercase());
        let values = rule.and_then(|rule| rule.tag_value.as_ref());
        values.into_iter().flatten().map(String::as_str)
    }

    pub fn find_violation(
        &self,
        resource_type: ResourceType,
        key: &str,
        value: &str,
    ) -> Option<Violation> {
        if self.0.is_empty() {
            return None;
        }
        let (lowercase_key, rule) = self.0.get_key_value(&key.to_lowercase())?;
        let canonical_key = rule.tag_key.as_ref().unwrap_or(lowercase_key);
        let mut corrections = Vec::new();
        if key != canonical_key {
            corrections.push(format!("spell the key {}", quote(canonical_key)));
        }
        if let Some(allowed) = &rule.tag_value
            && !allowed
                .iter()
                .any(|pattern| ValuePattern::new(pattern).matches(value))
        {
            corrections.push(format_allowed_values(value, allowed));
        }
        let violation = Violation {
            // Auto Scaling accepts any tag, and its launches then fail.
            is_enforced: !resource_type.is_asg()
                && includes_resource_type(&rule.enforced_for, resource_type),
            help: corrections.join(", and "),
        };
        (!corrections.is_empty()).then_some(violation)
    }
}

fn format_allowed_values(value: &str, allowed: &[String]) -> String {
    if allowed.is_empty() {
        return "leave the key out, as no value is allowed".to_owned();
    }
    let mut quoted_values: Vec<_> = allowed
        .iter()
        .take(MAX_LISTED_VALUES)
        .map(|pattern| quote(pattern))
        .collect();
    if allowed.len() > MAX_LISTED_VALUES {
        quoted_values.push(format!("{} more", allowed.len() - MAX_LISTED_VALUES));
    }
    format!(
        "in place of {} use one of {}",
        quote(value),
        quoted_values.join(", ")
    )
}

/// Whether `types`, a rule's list of resource types, includes `resource_type`.
fn includes_resource_type(types: &[String], resource_type: ResourceType) -> bool {
    let full_name = resource_type.info().tag_policy_name;
    let (service, name) = full_name.split_once(':').unwrap_or_default();
    let mut entries = types.iter().filter_map(|entry| entry.split_once(':'));
    entries
        .any(|(prefix, suffix)| prefix == service && [name, "*", "ALL_SUPPORTED"].contains(&suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_violation_reports_violations_and_enforcement() {
        let content = r#"{"new": 1, "tags": {
            "COSTCENTER": {"tag_key": "CostCenter", "tag_value": ["1?", "3*"], "enforced_for": ["ec2:volume"], "new": {}},
            "Team": {"enforced_for": ["ec2:ALL_SUPPORTED"]},
            "old": {"tag_value": []}}}"#;
        let policy = TagPolicy::parse(content).unwrap();
        for (resource_type, key, value, is_enforced) in [
            (ResourceType::Volume, "CostCenter", "300", None),
            (ResourceType::Volume, "CostCenter", "1?", None),
            (ResourceType::Volume, "CostCenter", "10", Some(true)),
            (ResourceType::Volume, "costcenter", "300", Some(true)),
            (ResourceType::Instance, "CostCenter", "10", Some(false)),
            (ResourceType::Instance, "team", "", None),
            (ResourceType::Instance, "Team", "", Some(true)),
            (ResourceType::Asg, "Team", "", Some(false)),
            (ResourceType::Instance, "old", "", Some(false)),
            (ResourceType::Instance, "Other", "", None),
        ] {
            let violation = policy.find_violation(resource_type, key, value);
            assert_eq!(
                violation.map(|violation| violation.is_enforced),
                is_enforced,
                "{key}={value}"
            );
        }
        assert!(TagPolicy::parse("{}").is_ok() && TagPolicy::parse(r#"{"tags": []}"#).is_err());
    }
}
