//! Every finding, with its message and its code. A message names the cause and the fix.

use std::sync::Arc;

use super::code::FindingCode;
use super::held::HeldFinding;
use super::missing_value::{self, MissingValue};
use crate::model::text::{escape_control_chars, quote};
use crate::model::{Exclusion, OperationError, ValidationError, Violation};
use crate::policy::delegation::NotDelegated;
use crate::policy::matching::Fit;

/// A finding with its key, if it has one.
pub(crate) type KeyedFinding = (Option<String>, FindingKind);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FindingKind {
    #[error(
        "there is no policy under {path}, so nothing is done; draft one with `nodetag init`, and store it with \
         `nodetag policy push`"
    )]
    NoPolicy { path: String },
    #[error("this rule matches no node group; check its `match` and `except`, or remove it")]
    UnusedRule,
    #[error("no rule matches this group; {}", format_unmatched_help(.nearest.as_ref()))]
    Unmatched { nearest: Option<Fit> },
    #[error(transparent)]
    Ignored(Exclusion),
    #[error("{}", Exclusion::Unattributed)]
    Unattributed,
    #[error("it names the cluster {}, and is tagged as that cluster's, but it is attached to a node of {}; \
             if it has moved, change its cluster tags", quote(.named), quote(.node_cluster))]
    OtherCluster { named: String, node_cluster: String },
    #[error(
        "somebody else's value is kept, because a wildcard never overwrites; to overwrite it, \
             name the key under `inherit`"
    )]
    Yielded,
    #[error(
        "the ASG keeps this tag, because a `match`, `except` or placeholder reads it; change it \
             on the ASG itself, or make the policy read another key"
    )]
    DecidesMatch,
    #[error("Karpenter names its instances; to overwrite that, name the key under `inherit`")]
    KarpenterName,
    #[error("{} is another spelling of this key and has another value, so it stays; correct or delete \
             the wrong one", quote(.0))]
    AliasConflict(Arc<str>),
    #[error("it stays until {} is there with its value; `nodetag explain` says why that key is not written", quote(.0))]
    NotRenamed(Arc<str>),
    #[error("it stays until {} propagates and an instance has that key, so that every launch gets one of \
             the two keys; an empty group must wait for its next launch, and `nodetag explain` shows any other \
             cause", quote(.0))]
    NotRenamedOnAsg(Arc<str>),
    #[error("it holds the value of {}, so it stays until that key is back; fix what is reported for that key, \
             or name both keys with --key", quote(.0))]
    NotRenamedBack(Arc<str>),
    #[error(
        "a rule would change this key, and `never_touch` forbids it; remove the key from the rule or from `never_touch`"
    )]
    NeverTouch,
    #[error("{}", missing_value::format_message(.0))]
    MissingValue(Vec<MissingValue>),
    #[error(transparent)]
    InvalidValue(ValidationError),
    #[error("the storage driver acts on this key, so it is never touched; choose another")]
    CsiDriverKey,
    #[error("there is no room for it within AWS's 50 tags; delete other tags, or ask for fewer")]
    TagLimit,
    #[error(
        "it does not propagate, because a launch would pass 50 tags and fail; remove tags from the launch \
             template, or propagate fewer"
    )]
    LaunchLimit,
    #[error(
        "it is kept off instances, because they expose their tags in instance metadata, which \
             refuses this key; use only letters, digits and `+-=.,_:@`"
    )]
    MetadataKey,
    #[error(
        "it does not propagate yet, because no instance holds the value and EC2 might refuse \
             it; it will propagate after an instance has been tagged"
    )]
    Untested,
    #[error(
        "it does not propagate, because the organization's tag policy refuses the value and \
             launches would fail; use a value that it allows"
    )]
    RejectedByEc2,
    #[error(
        "the ASG keeps its old value, because EC2 has not accepted the new one on an instance; \
             fix any failure that is reported beside this, and the next run tries again"
    )]
    KeepsOldValue,
    #[error(
        "the ASG keeps this spelling until an instance has accepted the right one; in an empty group that \
             happens at the next launch, if `targets` has `instances`"
    )]
    NotNormalized,
    #[error(
        "it does not propagate again, because launches may have failed on it and no instance can \
             try it; if the policy does not set it and the value is right, turn propagation on yourself"
    )]
    NotRestarted,
    #[error("nodetag wrote it and no rule wants it any more; `prune: true` deletes it")]
    Stale,
    #[error(
        "nodetag wrote it and no rule matches the node group any more; a rule with \
             `prune: true` deletes it, and so does `nodetag apply --prune`"
    )]
    StaleUnmatched,
    #[error(
        "it stays as it is, because the cluster's tags may have decided it and EKS does not have that cluster; \
             to change it, add a last rule that matches this cluster by name, with the key under `tags` or \
             `remove`"
    )]
    ClusterDeleted,
    #[error("the marker is damaged, so it owns nothing; delete the tag `nodetag:owned`")]
    UnreadableMarker,
    #[error("left alone: a later release wrote the marker; upgrade nodetag")]
    LaterMarker,
    #[error("the policy requires this key and nothing supplies it; {}", format_missing_key_help(.0.as_ref()))]
    Required(Option<CaseVariant>),
    #[error("the policy requires a value that matches {allowed}, not {}; change it at its source", quote(.value))]
    NotAllowed { value: String, allowed: String },
    #[error("the organization's tag policy forbids it, so it is not sent; {0}")]
    TagPolicy(Violation),
    #[error("the organization's tag policy forbids it, so launches fail if it propagates; {0}")]
    ForbiddenAtLaunch(Violation),
    #[error("it breaks the organization's tag policy, which is not enforced here; {0}")]
    NonCompliant(Violation),
    #[error(
        "it is there already, but the organization's tag policy forbids it, so EC2 refuses it on new resources; {0}"
    )]
    NoLongerAllowed(Violation),
    #[error("the organization's tag policy requires this key and nothing supplies it; {}", format_missing_key_help(.0.as_ref()))]
    RequiredByOrganization(Option<CaseVariant>),
    #[error("a launch failed on this key; change the tag, or stop it propagating ({})", escape_control_chars(.0))]
    LaunchFailed(String),
    #[error("{} deleted nodetag's marker, and will keep deleting nodetag's tags; make that tool ignore \
             `nodetag:owned` and the policy's keys. Or tag only the nodes, with `targets: [instances, volumes]` \
             and no `autoscaler`. Or leave the group out with `except`", escape_control_chars(.0))]
    Contested(String),
    #[error("{} is there too, and differs only in case or spaces; use one spelling, and `remove` \
             the other", quote(.0))]
    CaseClash(String),
    #[error(transparent)]
    Hint(ValidationError),
    #[error("{0}")]
    NotDelegated(NotDelegated),
    #[error("{0}. Until that is fixed, the keys that this parameter is granted stay as they are")]
    InvalidParameter(String),
    #[error(
        "it stays as it is, because {0} is granted this key and has a mistake; `nodetag plan` shows the line"
    )]
    DisabledParameter(Arc<str>),
    #[error("{0}")]
    Held(HeldFinding),
    #[error(
        "the stack's `AllowedTagKeys` does not have this key, so it is not sent; add it there, or remove it from \
             the policy"
    )]
    KeyNotAllowed,
    #[error(transparent)]
    Denied(OperationError),
    #[error(transparent)]
    Failed(OperationError),
    #[error("it has been changed since, so it is left as it is; if it is wrong, set it yourself")]
    ChangedSince,
    /// With the commands that roll the policy back to the start of the window, if it was different then.
    #[error("the stored policy would change it again, so it is left as it is; {}", format_rollback_help(.0))]
    StillWanted(Vec<String>),
}

/// A key that differs from a missing one only in case or spaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CaseVariant {
    pub(crate) key: String,
    /// The resource that has it, such as "the cluster".
    pub(crate) holder: &'static str,
}

fn format_missing_key_help(other: Option<&CaseVariant>) -> String {
    match other {
        Some(CaseVariant { key, holder }) => {
            format!(
                "{holder} has {}, but capitals count, so spell both the same way",
                quote(key)
            )
        }
        None => "add the tag at its source, or a default".to_owned(),
    }
}

fn format_unmatched_help(nearest: Option<&Fit>) -> String {
    let Some(Fit { source, misses, .. }) = nearest else {
        return "add a rule to tag it".to_owned();
    };
    let misses = misses.join(", and ");
    format!("the nearest is {}, but {misses}", quote(source))
}

fn format_rollback_help(rollbacks: &[String]) -> String {
    if rollbacks.is_empty() {
        return "if you do not want that, change the policy first".to_owned();
    }
    let commands = rollbacks.join("` or `");
    format!("if the policy is the mistake, first run `{commands}`")
}

impl FindingKind {
    pub(crate) fn is_held(&self) -> bool {
        matches!(self, Self::Held(_))
    }

    pub fn code(&self) -> FindingCode {
        match self {
            Self::CaseClash(_) => FindingCode::CaseClash,
            Self::ChangedSince => FindingCode::ChangedSince,
            Self::Yielded | Self::DecidesMatch | Self::KarpenterName | Self::AliasConflict(_) => {
                FindingCode::Conflict
            }
            Self::Contested(_) => FindingCode::Contested,
            Self::KeyNotAllowed | Self::Denied(_) => FindingCode::Denied,
            Self::Failed(_) => FindingCode::Failed,
            Self::Held(_) => FindingCode::Held,
            Self::Hint(_) => FindingCode::Hint,
            Self::Ignored(_) => FindingCode::Ignored,
            Self::InvalidParameter(_) | Self::DisabledParameter(_) => FindingCode::InvalidParameter,
            Self::InvalidValue(_) | Self::CsiDriverKey => FindingCode::InvalidValue,
            Self::LaunchFailed(_) => FindingCode::LaunchFailed,
            Self::LaunchLimit
            | Self::MetadataKey
            | Self::Untested
            | Self::RejectedByEc2
            | Self::KeepsOldValue
            | Self::NotNormalized
            | Self::NotRestarted => FindingCode::LaunchRisk,
            Self::UnreadableMarker | Self::LaterMarker => FindingCode::Marker,
            Self::MissingValue(_) => FindingCode::MissingValue,
            Self::NeverTouch => FindingCode::NeverTouch,
            Self::NoPolicy { .. } => FindingCode::NoPolicy,
            Self::NonCompliant(_) | Self::NoLongerAllowed(_) | Self::RequiredByOrganization(_) => {
                FindingCode::NonCompliant
            }
            Self::NotDelegated(_) => FindingCode::NotDelegated,
            Self::NotRenamed(_) | Self::NotRenamedOnAsg(_) | Self::NotRenamedBack(_) => {
                FindingCode::NotRenamed
            }
            Self::OtherCluster { .. } => FindingCode::OtherCluster,
            Self::Required(_) | Self::NotAllowed { .. } => FindingCode::Required,
            Self::Stale | Self::StaleUnmatched | Self::ClusterDeleted => FindingCode::Stale,
            Self::StillWanted(_) => FindingCode::StillWanted,
            Self::TagLimit => FindingCode::TagLimit,
            Self::TagPolicy(_) | Self::ForbiddenAtLaunch(_) => FindingCode::TagPolicy,
            Self::Unattributed => FindingCode::Unattributed,
            Self::Unmatched { .. } => FindingCode::Unmatched,
            Self::UnusedRule => FindingCode::UnusedRule,
        }
    }

    pub(crate) fn error(&self) -> Option<&OperationError> {
        match self {
            Self::Denied(error) | Self::Failed(error) => Some(error),
            _ => None,
        }
    }
}

impl From<Exclusion> for FindingKind {
    fn from(exclusion: Exclusion) -> Self {
        match exclusion {
            Exclusion::Unattributed => Self::Unattributed,
            other => Self::Ignored(other),
        }
    }
}

impl From<&OperationError> for FindingKind {
    fn from(error: &OperationError) -> Self {
        if error.class.is_denial() {
            Self::Denied(error.clone())
        } else {
            Self::Failed(error.clone())
        }
    }
}
