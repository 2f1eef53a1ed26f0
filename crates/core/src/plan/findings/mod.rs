//! What nodetag did not do, and why. `code` and `kind` define the findings, `blocked` derives them from changes, and
//! `warnings` adds those that block nothing. Resources share a finding if it has the same key and the same fix.

mod blocked;
pub mod code;
pub mod held;
pub mod kind;
pub(super) mod missing_value;
pub(super) mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use itertools::Itertools;

use self::code::FindingCode;
use self::kind::FindingKind;
use self::missing_value::MissingValue;

/// A value can differ for each instance. After this many invalid ones, the last finding covers the rest.
const MAX_QUOTED_VALUES: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct Occurrence {
    pub kind: FindingKind,
    pub resources: BTreeSet<String>,
}

/// One group's findings, by code and key.
#[derive(Clone, Debug, Default)]
pub(crate) struct FindingSet(BTreeMap<(FindingCode, Option<String>), Vec<Occurrence>>);

impl FindingSet {
    pub fn add(&mut self, kind: FindingKind, key: Option<&str>, resource_id: Option<&str>) {
        let entry = self.0.entry((kind.code(), key.map(str::to_owned)));
        let known = entry.or_default();
        let equal = known.iter().position(|it| is_equivalent(&it.kind, &kind));
        let is_similar = |other: &Occurrence| differs_only_in_value(&other.kind, &kind);
        let occurrence = match equal.or_else(|| {
            known
                .iter()
                .positions(is_similar)
                .nth(MAX_QUOTED_VALUES - 1)
        }) {
            Some(index) => &mut known[index],
            None => known.push_mut(Occurrence {
                kind,
                resources: BTreeSet::new(),
            }),
        };
        occurrence.resources.extend(resource_id.map(str::to_owned));
    }

    /// Returns the findings about a tag that AWS would reject, or that has failed a launch.
    pub fn iter_rejections(&self) -> impl Iterator<Item = (Option<&str>, &Occurrence)> {
        use FindingKind::{ForbiddenAtLaunch, KeyNotAllowed, LaunchFailed, TagPolicy};
        self.iter().filter(|(_, Occurrence { kind, .. })| {
            matches!(
                kind,
                TagPolicy(_) | ForbiddenAtLaunch(_) | LaunchFailed(_) | KeyNotAllowed
            )
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (Option<&str>, &Occurrence)> {
        let entries = self.0.iter();
        entries.flat_map(|((_, key), list)| list.iter().map(|it| (key.as_deref(), it)))
    }
}

/// Whether one message serves for both. AWS's text can differ for each resource.
fn is_equivalent(a: &FindingKind, b: &FindingKind) -> bool {
    match a.error().zip(b.error()) {
        Some((a, b)) => a.has_same_cause(b),
        None => a == b,
    }
}

fn differs_only_in_value(a: &FindingKind, b: &FindingKind) -> bool {
    use FindingKind::{Held, InvalidValue, NoLongerAllowed, NonCompliant, NotAllowed, TagPolicy};
    match (a, b) {
        (NotAllowed { allowed: a, .. }, NotAllowed { allowed: b, .. }) => a == b,
        (Held(a), Held(b)) => discriminant(&a.change) == discriminant(&b.change),
        (InvalidValue(a), InvalidValue(b)) => a.help == b.help,
        (FindingKind::MissingValue(a), FindingKind::MissingValue(b)) => {
            let [a, b] = [a, b].map(|items| items.iter().find_map(MissingValue::table));
            a.is_some() && a == b
        }
        (TagPolicy(_) | NonCompliant(_) | NoLongerAllowed(_), _) => {
            discriminant(a) == discriminant(b)
        }
        _ => false,
    }
}
