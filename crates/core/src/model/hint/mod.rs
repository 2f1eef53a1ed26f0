//! Hints: the ASG tags from which Cluster Autoscaler builds a node template when the group has no nodes.

mod validate;

pub(crate) use validate::{validate_key, validate_value, warn_unknown_option};

pub(crate) const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";
pub(crate) const LABEL: &str = "label";
pub(crate) const TAINT: &str = "taint";
pub(crate) const RESOURCE: &str = "resources";
pub(crate) const OPTION: &str = "autoscaling-options";

/// Taint effects as (EKS name, Kubernetes name), strongest first.
pub(crate) const EFFECTS: [(&str, &str); 3] = [
    ("NO_EXECUTE", "NoExecute"),
    ("NO_SCHEDULE", "NoSchedule"),
    ("PREFER_NO_SCHEDULE", "PreferNoSchedule"),
];

pub fn is_hint(key: &str) -> bool {
    key.starts_with(PREFIX)
}

pub(crate) fn key(family: &str, name: &str) -> String {
    format!("{PREFIX}{family}/{name}")
}

/// Orders keys of equal rank for tag capacity, lowest first: a missing taint has the most impact, a label the least.
pub(crate) fn get_priority(key: &str) -> u8 {
    match key
        .strip_prefix(PREFIX)
        .and_then(|hint| hint.split_once('/'))
    {
        Some((TAINT, _)) => 0,
        Some((LABEL, _)) => 2,
        _ => 1,
    }
}

pub(crate) fn parse_taint_name(key: &str) -> Option<&str> {
    key.strip_prefix(PREFIX)?
        .strip_prefix(TAINT)?
        .strip_prefix('/')
}

/// A startup taint is removed from the node, but as a hint it would exclude pods permanently.
pub(crate) fn is_startup_taint(name: &str) -> bool {
    let (prefix, suffix) = name.split_once('/').unwrap_or_default();
    let family = prefix.strip_suffix(".cluster-autoscaler.kubernetes.io");
    matches!(suffix, "not-ready" | "agent-not-ready")
        || matches!(
            family,
            Some("startup-taint" | "status-taint" | "ignore-taint")
        )
}
