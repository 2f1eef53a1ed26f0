//! What nodetag declined to do, as a report and the log give it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::rule_use::RuleUse;
use crate::execute::disposition::RunRecord;
use crate::execute::write::group_result::GroupResult;
use crate::model::text::{pluralize, quote};
use crate::model::{AccountRegion, ErrorCause, GroupId, OperationError, PolicyPath};
use crate::plan::findings::code::FindingCode;
use crate::plan::findings::kind::FindingKind;
use crate::policy::Policy;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    pub group: GroupId,
    pub code: String,
    pub key: Option<String>,
    pub resources: Vec<String>,
    pub message: String,
    /// Set for a finding that reports an error in this process.
    #[serde(skip)]
    error_cause: Option<ErrorCause>,
}

impl Finding {
    /// One that is about no group.
    pub(crate) fn general(kind: &FindingKind, key: Option<&str>) -> Self {
        Self {
            code: kind.code().into_str().to_owned(),
            error_cause: kind.error().map(OperationError::to_cause),
            key: key.map(str::to_owned),
            message: kind.to_string(),
            ..Self::default()
        }
    }

    pub fn no_policy(path: &PolicyPath) -> Self {
        Self::general(
            &FindingKind::NoPolicy {
                path: path.to_string(),
            },
            None,
        )
    }

    pub fn all_of(progress: &GroupResult) -> impl Iterator<Item = Self> {
        let group = &progress.group;
        progress.findings.iter().map(|(key, occurrence)| Self {
            group: group.id(),
            resources: occurrence.resources.iter().cloned().collect(),
            ..Self::general(&occurrence.kind, key)
        })
    }

    /// What is wrong with the confined parameters.
    fn of_policy(policy: &Policy) -> Vec<Self> {
        let mut findings = Vec::new();
        for confined in policy.stopped() {
            let kind = FindingKind::InvalidParameter(confined.mistakes[0].to_string());
            findings.push(Self::general(&kind, Some(&confined.name)));
        }
        for beyond in policy.not_delegated() {
            let key = beyond.key.clone();
            findings.push(Self::general(
                &FindingKind::NotDelegated(beyond),
                Some(&key),
            ));
        }
        findings
    }

    /// Equal for findings that have the same fix: the cause of an error, or else the message without its quoted values.
    /// The function's report has only the message, and `replay` groups it like a local plan.
    pub fn grouping_key(&self) -> Result<String, &ErrorCause> {
        match &self.error_cause {
            Some(cause) => Err(cause),
            None => Ok(self.message.split('`').step_by(2).collect()),
        }
    }

    pub fn is_of_an_invalid_parameter(&self) -> bool {
        self.code == FindingCode::InvalidParameter
    }

    pub fn of_unused_rules(rules: &RuleUse) -> Vec<Self> {
        let unused = rules.unused().into_iter();
        unused
            .map(|source| Self::general(&FindingKind::UnusedRule, Some(source)))
            .collect()
    }

    /// Those that are about no group: the policy's own, the lookups that failed, and the rules that matched nothing.
    pub fn of_run(record: &RunRecord, policy: &Policy, place: &AccountRegion) -> Vec<Self> {
        let failed = record.discovery_errors().into_iter();
        let mut findings: Vec<_> = failed
            .map(|problem| Self::general(&FindingKind::from(problem), None))
            .collect();
        findings.extend(Self::of_policy(policy));
        if let Some(used) = record.used_rules() {
            findings.extend(Self::of_unused_rules(&RuleUse::new(policy, place, used)));
        }
        findings
    }
}

/// Sums up the `held` ones. None if there are none.
pub fn describe_held<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Option<String> {
    let held: Vec<_> = findings
        .into_iter()
        .filter(|finding| finding.code == FindingCode::Held)
        .collect();
    let changes = pluralize(
        held.iter().map(|finding| finding.resources.len()).sum(),
        "change",
    );
    let keys: BTreeSet<_> = held
        .iter()
        .flat_map(|finding| &finding.key)
        .map(|key| quote(key))
        .collect();
    let keys = Vec::from_iter(keys).join(", ");
    (!held.is_empty())
        .then(|| format!("`protect` holds {changes} to {keys}, which the function will not make"))
}
