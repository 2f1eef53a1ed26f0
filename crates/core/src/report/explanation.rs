//! Why one resource has or lacks each tag, read from the planner's decisions.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use super::change::{Action, Owner};
use crate::model::tag::{MARKER, is_reserved};
use crate::model::text::quote;
use crate::model::{GroupId, Inventory, Resource, ResourceId, ResourceType};
use crate::plan::Plan;
use crate::plan::change::{self, Blocked, Change};
use crate::plan::findings::code::FindingCode;
use crate::plan::findings::kind::FindingKind;
use crate::plan::resource_plan::ResourcePlan;
use crate::plan::sources::candidate::{Candidate, Effect, Origin, Selected};
use crate::policy::Policy;
use crate::policy::matched::Matched;
use crate::policy::matching::Fit;
use crate::policy::spellings::Misspelt;

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub version: u32,
    pub resource: String,
    #[serde(rename = "type")]
    pub resource_type: ResourceType,
    #[serde(flatten)]
    pub group: GroupId,
    /// Why no tag of it is looked at, if none is.
    pub left_alone: Option<String>,
    pub rules: Vec<RuleMatch>,
    pub tags: Vec<KeyExplanation>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RuleMatch {
    pub source: String,
    pub matched: bool,
    pub reason: Option<String>,
    /// For a matching rule of a confined parameter: what it is granted in this group.
    pub grants: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct KeyExplanation {
    pub key: String,
    pub value: Option<String>,
    pub owner: Option<Owner>,
    /// The winning entry's value, before any yielding.
    pub wanted: Option<String>,
    pub source: Option<String>,
    /// The winning entry's parameter or file, and its line.
    pub position: Option<String>,
    /// If that parameter is confined, the parameter and line of the grant that gives it the key.
    pub grant: Option<String>,
    /// The table and line that the value was looked up in.
    pub table: Option<String>,
    /// The tag that the value came from, if that is spelt otherwise.
    pub spelling: Option<Spelling>,
    pub action: Option<Action>,
    pub outranked: Vec<OutrankedEntry>,
    pub findings: Vec<FindingCode>,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Spelling {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct OutrankedEntry {
    pub source: String,
    pub value: Option<String>,
}

impl Explanation {
    /// Of these keys, or of all. None if the group does not have the resource.
    pub fn new(
        policy: &Policy,
        inventory: &Inventory,
        plan: &Plan,
        id: &ResourceId,
        keys: &[String],
    ) -> Option<Self> {
        let resource = inventory
            .iter_resources()
            .find(|resource| resource.to_id() == *id)?;
        let exclusion = resource.constraints.exclusion.clone();
        let ignored = exclusion.map(FindingKind::Ignored);
        let planned = plan
            .resource_plans()
            .find(|planned| planned.resource == *id);
        let of_resource = planned.and_then(|planned| planned.skip_reason.clone());
        let left_alone = ignored.or_else(|| plan.skip_reason.clone()).or(of_resource);

        let mut shown: BTreeSet<&str> = keys.iter().map(String::as_str).collect();
        if shown.is_empty() {
            shown.extend(resource.tags.keys().map(String::as_str));
            shown.extend(
                planned
                    .into_iter()
                    .flat_map(|planned| planned.changes.keys())
                    .map(|key| &**key),
            );
            shown.remove(MARKER);
        }
        let matched = Matched::new(policy, inventory);
        let rules = policy
            .fits(inventory)
            .into_iter()
            .map(|fit| RuleMatch::new(&fit, &matched));
        Some(Self {
            version: 1,
            resource: id.id.clone(),
            resource_type: id.resource_type,
            group: inventory.group.id(),
            rules: rules.collect(),
            tags: shown
                .into_iter()
                .map(|key| {
                    KeyExplanation::new(key, resource, planned, left_alone.as_ref(), &matched)
                })
                .collect(),
            left_alone: left_alone
                .as_ref()
                .map(|reason| sentence(&reason.to_string())),
        })
    }
}

impl RuleMatch {
    fn new(fit: &Fit, matched: &Matched) -> Self {
        let is_matched = fit.misses.is_empty();
        let grants = matched
            .granted
            .grants_of(&fit.parameter)
            .iter()
            .filter(|_| is_matched);
        Self {
            source: fit.source.to_string(),
            matched: is_matched,
            reason: (!is_matched).then(|| fit.misses.join(", and ")),
            grants: grants
                .map(|grant| format!("{}, by {grant}", grant.keys))
                .collect(),
        }
    }
}

fn sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    let first = letters.next().filter(|_| !clause.starts_with("nodetag"));
    first.map_or_else(
        || format!("{clause}."),
        |first| format!("{}{}.", first.to_uppercase(), letters.as_str()),
    )
}

impl KeyExplanation {
    fn new(
        key: &str,
        resource: &Resource,
        planned: Option<&ResourcePlan>,
        left_alone: Option<&FindingKind>,
        matched: &Matched,
    ) -> Self {
        let current = resource.get_tag(key);
        let decision = planned.and_then(|planned| planned.changes.get(key));
        let winner = decision.and_then(|change| change.intent.provenance.selected.as_ref());
        let of_key = planned
            .into_iter()
            .flat_map(ResourcePlan::iter_findings)
            .filter(|(about, _)| *about == Some(key));
        let mut findings: Vec<_> = of_key.map(|(_, reason)| reason).collect();
        let is_in_question = left_alone.is_none() && (decision.is_some() || current.is_none());
        let stopped_by = matched
            .settings(key)
            .stopped_by
            .clone()
            .filter(|_| is_in_question);
        findings.extend(stopped_by.map(FindingKind::DisabledParameter));
        let grant = winner.and_then(|winner| winner.candidate.grant.as_ref());

        let mut clauses = match (left_alone, decision) {
            (Some(reason), _) => vec![reason.to_string()],
            (None, Some(decision)) => describe(decision, resource.resource_type),
            (None, None) if is_reserved(key) => {
                vec!["it is a reserved key, which nodetag never writes".to_owned()]
            }
            (None, None) => vec![describe_no_selection(resource.resource_type)],
        };
        let right_key = matched.spellings.right_key_of(key);
        clauses
            .extend(right_key.map(|right| format!("it is another spelling of {}", quote(right))));
        clauses.extend(grant.map(|grant| format!("{grant} allows that")));
        let not_granted = matched.named_without_a_grant(key);
        clauses.extend(
            not_granted
                .map(|parameter| format!("{parameter} names it, but is not granted it here")),
        );
        clauses.extend(findings.iter().map(FindingKind::to_string));
        clauses.dedup();
        let codes: BTreeSet<_> = findings.iter().map(FindingKind::code).collect();
        let changed = decision.filter(|decision| decision.is_change());
        Self {
            key: key.to_owned(),
            value: current.as_ref().map(|current| current.value.to_string()),
            owner: current.as_ref().map(Owner::of),
            wanted: winner
                .and_then(|winner| winner.value.as_deref())
                .map(str::to_owned),
            source: winner.map(|winner| winner.candidate.source.to_string()),
            position: decision
                .and_then(|decision| decision.intent.provenance.find_top_candidate())
                .map(|entry| position(&entry.position)),
            grant: grant.map(|grant| position(&grant.position)),
            table: winner.and_then(table_line),
            spelling: winner.and_then(|winner| {
                let Misspelt { key, value } = winner.value_source.spelling.as_deref()?.clone();
                Some(Spelling { key, value })
            }),
            action: changed.map(|decision| {
                Action::between(decision.current.as_ref(), decision.after.as_ref())
            }),
            outranked: decision
                .into_iter()
                .flat_map(|decision| decision.intent.provenance.iter_outranked())
                .filter_map(loser)
                .collect(),
            findings: codes.into_iter().collect(),
            reason: clauses
                .iter()
                .map(|clause| sentence(clause))
                .collect::<Vec<_>>()
                .join(" "),
        }
    }

    pub fn is_held(&self) -> bool {
        self.findings.contains(&FindingCode::Held)
    }

    /// Whether it is missing, in dispute, or about to change.
    pub fn needs_attention(&self) -> bool {
        let is_missing = self.value.is_none() && (self.wanted.is_some() || self.source.is_none());
        is_missing || self.action.is_some() || !self.findings.is_empty()
    }
}

fn position((origin, line): &(Arc<str>, usize)) -> String {
    format!("{origin}:{line}")
}

fn table_line(winner: &Selected) -> Option<String> {
    let (table, line) = winner.value_source.row.as_ref()?;
    Some(format!("{table}:{line}"))
}

fn loser(entry: &Candidate) -> Option<OutrankedEntry> {
    let value = match &entry.effect {
        Effect::Set(value, _) => Some(value.to_string()),
        Effect::SetPerResource(value) => Some(value.to_string()),
        Effect::Remove => None,
        Effect::Skip(_) | Effect::Normalize => return None,
    };
    Some(OutrankedEntry {
        source: entry.source.to_string(),
        value,
    })
}

fn describe_no_selection(resource_type: ResourceType) -> String {
    format!("no matching rule gives it to this {}", resource_type.noun())
}

fn describe_selection(winner: &Selected) -> String {
    let value = quote(winner.value.as_deref().unwrap_or_default());
    let mut clause = match winner.candidate.origin {
        Origin::Defaults if winner.value.is_none() => "`defaults` has no value here".to_owned(),
        Origin::Spellings => format!("`spellings` reads it as {value}"),
        Origin::Tags => format!("`tags` sets it to {value}"),
        Origin::Defaults => format!("`defaults` gives {value}"),
        Origin::Remove => "`remove` names it".to_owned(),
        Origin::Autoscaler => format!("`autoscaler` gives {value}"),
        Origin::Cluster => format!("it inherits {value} from the cluster"),
        Origin::Asg => format!("it inherits {value} from the ASG"),
        Origin::Nodegroup => format!("it inherits {value} from the node group"),
    };
    if let Some((table, line)) = &winner.value_source.row {
        clause += &format!(", from line {line} of {}", quote(table));
    }
    if let Some(Misspelt { key, value }) = winner.value_source.spelling.as_deref() {
        clause += &format!(", which was written {}", quote(&format!("{key}={value}")));
    }
    clause
}

/// What the policy wants, and what follows that no finding says.
fn describe(decision: &Change, resource_type: ResourceType) -> Vec<String> {
    let selected = decision.intent.provenance.selected.as_ref();
    let mut clauses =
        vec![selected.map_or_else(|| describe_no_selection(resource_type), describe_selection)];
    if let Some(theirs) = selected.and_then(|selected| selected.yields_to.as_ref()) {
        clauses.push(format!(
            "that gives way to somebody else's {}",
            quote(theirs)
        ));
    }
    let outcome = match (&decision.blocked, decision.action) {
        _ if decision.find_blocking_finding().is_some() => "",
        (None, change::Action::Adopt) => {
            "it has that value already, and `adopt` makes it nodetag's own"
        }
        (None, change::Action::Normalize) => {
            "its spelling is corrected, and it stays somebody else's"
        }
        (None, change::Action::TakeOver) => "it takes the old key's place, as somebody else's",
        (None, change::Action::Prune) => "nodetag wrote it, so it is pruned",
        (None, change::Action::WithdrawHint) => {
            "a hint that nodetag wrote is deleted as soon as no rule wants it"
        }
        (Some(Blocked::AliasConflict), _) => {
            "it stays, because its right spelling has another value"
        }
        (Some(Blocked::NoOverwrite), _) => "somebody else's value is kept",
        (Some(Blocked::NeverTouch), _) => "`never_touch` covers it",
        (Some(Blocked::CsiDriverKey), _) => "it is the storage driver's, and is never touched",
        (Some(Blocked::KarpenterName), _) => "Karpenter names its instances",
        _ => "",
    };
    clauses.extend((!outcome.is_empty()).then(|| outcome.to_owned()));
    if let Some(after) = decision
        .after
        .as_ref()
        .filter(|_| resource_type == ResourceType::Asg)
    {
        let verb = if after.propagate {
            "propagates"
        } else {
            "does not propagate"
        };
        clauses.push(format!("it {verb} at launch"));
    }
    clauses
}
