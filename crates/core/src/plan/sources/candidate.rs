//! What one rule says about one key, and which of those candidates is selected for a resource.

use std::sync::Arc;

use crate::model::{ResourceType, TagKey, TagValue, hint};
use crate::plan::findings::kind::FindingKind;
use crate::policy::delegation::Grant;
use crate::policy::spellings::Misspelt;
use crate::policy::value::Value;

/// Highest first. Within one priority the last candidate wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// `tags`, `remove`, declared hints, and keys that `inherit` names.
    Explicit,
    /// Copied and derived hints.
    Hint,
    /// The resource's unowned tag, in its canonical form.
    Normalized,
    /// Keys that `inherit` matches by wildcard or exclusion. From here on, a candidate yields to unowned values.
    Wildcard,
    Default,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Tags,
    Defaults,
    Remove,
    Autoscaler,
    Spellings,
    Cluster,
    Asg,
    Nodegroup,
}

/// Where a value came from, for `explain`.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueSource {
    /// A table, and the line of its row.
    pub row: Option<(Arc<str>, usize)>,
    pub spelling: Option<Arc<Misspelt>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    Set(TagValue, ValueSource),
    SetPerResource(Arc<Value>),
    /// Sets the value that the resource has under any alias of the key.
    Normalize,
    Remove,
    /// The candidate is skipped. The finding is reported wherever it would have been selected.
    Skip(FindingKind),
}

impl Effect {
    /// Validates a key and value that come from outside the policy's text.
    pub(super) fn set(key: &str, value: &str, source: ValueSource) -> Self {
        if let Err(error) = hint::validate_key(key).and_then(|()| hint::validate_value(key, value))
        {
            return Self::Skip(FindingKind::Hint(error));
        }
        match TagKey::parse(key).and_then(|_| TagValue::parse(value)) {
            Ok(value) => Self::Set(value, source),
            Err(error) => Self::Skip(FindingKind::InvalidValue(error)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub priority: Priority,
    pub effect: Effect,
    pub origin: Origin,
    pub source: Arc<str>,
    /// The index of its rule among those that match.
    pub(super) rule_index: usize,
    /// The parameter or file, and the line.
    pub position: (Arc<str>, usize),
    /// For a delegated parameter: the grant that covers the key.
    pub grant: Option<Arc<Grant>>,
    pub(super) targets: Vec<ResourceType>,
}

/// The candidates for one resource type and key, the best first. A group's resources share it.
pub(in crate::plan) type Ranking = Arc<Vec<Arc<Candidate>>>;

/// The selected candidate, evaluated for one resource.
#[derive(Clone, Debug)]
pub(crate) struct Selected {
    pub candidate: Arc<Candidate>,
    /// `None` removes the key, unless `yields_to` is set.
    pub value: Option<TagValue>,
    pub value_source: ValueSource,
    /// The unowned value that replaces `value`.
    pub yields_to: Option<TagValue>,
}

impl Selected {
    pub(super) fn new(candidate: &Arc<Candidate>, value: Option<TagValue>) -> Self {
        Self {
            candidate: candidate.clone(),
            value,
            value_source: ValueSource::default(),
            yields_to: None,
        }
    }

    pub fn desired(&self) -> Option<&TagValue> {
        self.yields_to.as_ref().or(self.value.as_ref())
    }

    pub fn describe_source(&self) -> Arc<str> {
        match self.yields_to {
            Some(_) => format!("{} (yielding)", self.candidate.source).into(),
            None => self.candidate.source.clone(),
        }
    }
}

/// How the policy arrived at an intent. It is empty for other sources.
#[derive(Clone, Debug, Default)]
pub(crate) struct Provenance {
    pub(super) ranking: Ranking,
    /// The candidates ahead of the selected one, each with the reason why it has no value.
    pub skipped: Vec<(Arc<Candidate>, FindingKind)>,
    pub selected: Option<Selected>,
}

impl Provenance {
    pub fn priority(&self) -> Option<Priority> {
        Some(self.selected.as_ref()?.candidate.priority)
    }

    /// Returns the selected candidate, or else the best skipped one.
    pub fn find_top_candidate(&self) -> Option<&Candidate> {
        let selected = self.selected.as_ref().map(|selected| &*selected.candidate);
        selected.or(self.skipped.first().map(|(candidate, _)| &**candidate))
    }

    pub fn iter_outranked(&self) -> impl Iterator<Item = &Candidate> {
        let selected = self.selected.as_ref().map(|selected| &selected.candidate);
        let is_ahead =
            move |other: &&Arc<Candidate>| selected.is_none_or(|it| !Arc::ptr_eq(it, other));
        self.ranking
            .iter()
            .skip_while(is_ahead)
            .skip(1)
            .map(Arc::as_ref)
    }
}
