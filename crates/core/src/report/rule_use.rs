//! Which rules matched, in one place or in many. Those places may hold different policies.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::AccountRegion;
use crate::policy::Policy;

/// A rule's source, and how many rules before it have the same.
type RuleName = (String, usize);

/// For each rule that is meant for these places, whether it matched in any.
#[derive(Clone, Debug, Default)]
pub struct RuleUse(BTreeMap<RuleName, bool>);

impl RuleUse {
    /// `used` has the positions of the rules that matched.
    pub fn new(policy: &Policy, place: &AccountRegion, used: &BTreeSet<usize>) -> Self {
        let meant = policy.rules_for(place);
        let mut seen = BTreeMap::<_, usize>::new();
        let mut rules = BTreeMap::new();
        for (at, source) in policy.rule_sources().enumerate() {
            let namesakes = seen.entry(source).or_default();
            if meant.contains(&at) {
                rules.insert((source.to_owned(), *namesakes), used.contains(&at));
            }
            *namesakes += 1;
        }
        Self(rules)
    }

    /// The sources of the rules that matched nowhere.
    pub(super) fn unused(&self) -> BTreeSet<&str> {
        let unused = self.0.iter().filter(|(_, has_matched)| !**has_matched);
        unused.map(|((source, _), _)| source.as_str()).collect()
    }
}

/// That of many places together.
impl FromIterator<Self> for RuleUse {
    fn from_iter<I: IntoIterator<Item = Self>>(places: I) -> Self {
        let mut rules = BTreeMap::new();
        for (rule, has_matched) in places.into_iter().flat_map(|place| place.0) {
            *rules.entry(rule).or_default() |= has_matched;
        }
        Self(rules)
    }
}
