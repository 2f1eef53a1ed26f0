//! Validated tag keys and values, and the reserved keys that nodetag must not write.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use super::hint;
use super::text::quote;
use super::validation_error::ValidationError;

/// Tags as AWS returns them, including reserved keys.
pub type Tags = BTreeMap<String, String>;

pub const MARKER: &str = "nodetag:owned";
pub(crate) const IGNORE: &str = "nodetag:ignore";
pub(crate) const CLUSTER_PREFIX: &str = "kubernetes.io/cluster/";
pub(crate) const EKS_CLUSTER: &str = "eks:cluster-name";
pub(crate) const EKS_NODEGROUP: &str = "eks:nodegroup-name";
pub const ASG_NAME: &str = "aws:autoscaling:groupName";
pub(crate) const FLEET_REQUEST: &str = "aws:ec2spot:fleet-request-id";
pub(crate) const NODE_POOL: &str = "karpenter.sh/nodepool";
pub(crate) const AUTO_MODE_POOL: &str = "eks:kubernetes-node-pool-name";
/// Set on resources that EKS or Karpenter creates for a cluster. A managed group has `EKS_CLUSTER` instead.
pub(crate) const EKS_CREATED_FOR_CLUSTER: &str = "eks:eks-cluster-name";
/// EKS sets this key on instances that join a cluster.
pub(crate) const JOINED_CLUSTER: &str = "aws:eks:cluster-name";
pub(crate) const MAX_TAGS: usize = 50;
pub(crate) const MAX_KEY_LENGTH: usize = 128;
pub(crate) const MAX_VALUE_LENGTH: usize = 256;

const AUTOSCALER_PREFIX: &str = "k8s.io/cluster-autoscaler/";
const RESERVED_PREFIXES: [&str; 9] = [
    "eks:",
    CLUSTER_PREFIX,
    "karpenter.sh/",
    "karpenter.k8s.aws/",
    "node.k8s.amazonaws.com/",
    "cluster.k8s.amazonaws.com/",
    "ebs.csi.aws.com/",
    "kubernetes.io/created-for/",
    "nodetag:",
];

fn starts_with_aws(text: &str) -> bool {
    text.get(..4)
        .is_some_and(|prefix| prefix.eq_ignore_ascii_case("aws:"))
}

/// Normalizes `text` for a comparison that ignores case and surrounding whitespace.
pub(crate) fn normalize_case(text: &str) -> String {
    text.trim().to_lowercase()
}

/// Returns the first of `keys` that differs from `key` only in case or surrounding whitespace.
pub(crate) fn find_case_variant<'a, K: AsRef<str> + ?Sized + 'a>(
    key: &str,
    keys: impl IntoIterator<Item = &'a K>,
) -> Option<&'a str> {
    let normalize_case = |key| str::trim(key).chars().flat_map(char::to_lowercase);
    let mut keys = keys.into_iter().map(K::as_ref);
    keys.find(|candidate| *candidate != key && normalize_case(candidate).eq(normalize_case(key)))
}

/// Whether `key` counts toward a resource's `MAX_TAGS`.
pub(crate) fn counts_toward_limit(key: &str) -> bool {
    !key.starts_with("aws:")
}

/// Whether AWS, Kubernetes or nodetag itself interprets `key`. Such keys are never written, removed or inherited.
pub(crate) fn is_reserved(key: &str) -> bool {
    starts_with_aws(key)
        || ["KubernetesCluster", "CSIVolumeName"].contains(&key)
        || RESERVED_PREFIXES
            .iter()
            .any(|prefix| key.starts_with(prefix))
        || (key.starts_with(AUTOSCALER_PREFIX) && !hint::is_hint(key))
}

/// Whether `key` is valid on an instance that exposes its tags in instance metadata.
pub(crate) fn is_allowed_in_metadata(key: &str) -> bool {
    !matches!(key, "." | ".." | "_index")
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-=.,_:@".contains(c))
}

fn validate_text(field_name: &str, text: &str, max_length: usize) -> Result<(), ValidationError> {
    let length = text.chars().count();
    if length > max_length {
        return Err(ValidationError::new(
            format!("the {field_name} has {length} characters, and AWS allows {max_length}"),
            "shorten it",
        ));
    }
    if text.contains(|c: char| c.is_control() && !"\t\r\n".contains(c)) {
        let message = format!(
            "the {field_name} {} holds a control character, which an ASG refuses",
            quote(text)
        );
        return Err(ValidationError::new(message, "remove it"));
    }
    Ok(())
}

/// Validates the syntax of `key`. Reserved keys are accepted.
pub(crate) fn validate_key(key: &str) -> Result<(), ValidationError> {
    validate_text("key", key, MAX_KEY_LENGTH)?;
    if key.is_empty() {
        return Err(ValidationError::new("the key is empty", "give it a name"));
    }
    if key.trim() != key {
        return Err(ValidationError::new(
            format!("the key {} starts or ends with a space", quote(key)),
            "remove the space",
        ));
    }
    Ok(())
}

/// A key that nodetag may write or delete.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TagKey(Arc<str>);

impl TagKey {
    pub fn parse(key: &str) -> Result<Self, ValidationError> {
        if is_reserved(key) {
            let message = format!(
                "{} is a reserved key: AWS, Kubernetes or nodetag acts on it",
                quote(key)
            );
            let help = if key.starts_with(AUTOSCALER_PREFIX) {
                "remove it; `autoscaler: {discovery: true}` writes the discovery tags"
            } else {
                "remove it, or choose another key"
            };
            return Err(ValidationError::new(message, help));
        }
        validate_key(key).map(|()| Self(key.into()))
    }

    /// Parses a key to delete, which may have leading or trailing whitespace.
    pub(crate) fn parse_untrimmed(key: &str) -> Result<Self, ValidationError> {
        Self::parse(key.trim())?;
        validate_text("key", key, MAX_KEY_LENGTH).map(|()| Self(key.into()))
    }

    pub(crate) fn marker() -> Self {
        Self(MARKER.into())
    }

    /// Builds a Cluster Autoscaler discovery key. These are the only reserved keys that a policy can request.
    pub(crate) fn discovery(name: &str) -> Result<Self, ValidationError> {
        let key = format!("{AUTOSCALER_PREFIX}{name}");
        validate_key(&key).map(|()| Self(key.into()))
    }

    /// Whether nodetag can have written `key`: it is not reserved, or it is a discovery key.
    pub(crate) fn is_writable(key: &str) -> bool {
        !is_reserved(key) || key.starts_with(AUTOSCALER_PREFIX)
    }

    pub(crate) fn writable(key: &Arc<str>) -> Option<Self> {
        Self::is_writable(key).then(|| Self(key.clone()))
    }
}

/// A tag value, stored verbatim. It may be empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TagValue(Arc<str>);

impl TagValue {
    pub fn parse(value: &str) -> Result<Self, ValidationError> {
        validate_text("value", value, MAX_VALUE_LENGTH)?;
        if starts_with_aws(value) {
            return Err(ValidationError::new(
                "the value starts with `aws:`, which an ASG refuses",
                "start it another way",
            ));
        }
        Ok(Self(value.into()))
    }

    /// Skips validation, for a `value` that was read from AWS or is a marker.
    pub(crate) fn unchecked(value: &str) -> Self {
        Self(value.into())
    }
}

impl Deref for TagKey {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for TagKey {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Deref for TagValue {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag {
    pub key: TagKey,
    pub value: TagValue,
    /// Propagates at launch. Always false except on an ASG.
    pub propagate: bool,
}

pub(crate) type KeyValue = (TagKey, TagValue);

impl Tag {
    pub(crate) fn to_key_value(&self) -> KeyValue {
        (self.key.clone(), self.value.clone())
    }
}

/// The current state of a tag on a resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TagState {
    pub value: TagValue,
    pub owned: bool,
    pub propagate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TagOperation {
    /// A delete also specifies the value, so a concurrently modified tag is not deleted.
    Delete,
    Set,
}

/// Never empty. EC2's `DeleteTags` without tags deletes every tag, so its only wrapper requires this type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NonEmptyTags(Vec<Tag>);

impl NonEmptyTags {
    pub(crate) fn new(tags: Vec<Tag>) -> Option<Self> {
        (!tags.is_empty()).then_some(Self(tags))
    }
}

impl Deref for NonEmptyTags {
    type Target = [Tag];
    fn deref(&self) -> &[Tag] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_are_the_only_autoscaler_keys_that_are_not_reserved() {
        assert!(
            is_reserved("k8s.io/cluster-autoscaler/enabled")
                && is_reserved("AWS:x")
                && is_reserved(MARKER)
        );
        assert!(
            !is_reserved("k8s.io/cluster-autoscaler/node-template/label/a") && !is_reserved("部門")
        );
    }

    #[test]
    fn lengths_count_characters() {
        assert!(
            TagKey::parse(&"é".repeat(128)).is_ok() && TagKey::parse(&"e".repeat(129)).is_err()
        );
        assert!(
            TagValue::parse(&"é".repeat(256)).is_ok() && TagValue::parse(&"e".repeat(257)).is_err()
        );
    }

    #[test]
    fn forged_marker_cannot_own_a_reserved_key() {
        assert_eq!(TagKey::writable(&"eks:nodegroup-name".into()), None);
        assert!(TagKey::writable(&"k8s.io/cluster-autoscaler/enabled".into()).is_some());
    }

    #[test]
    fn non_empty_tags_rejects_an_empty_list() {
        assert_eq!(NonEmptyTags::new(vec![]), None);
    }
}
