//! What the confined parameters may do in one group.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::delegation::{Confined, Grant};
use super::matching::may_have_matched;
use super::scope::Knowledge;
use super::{Policy, Rule};
use crate::model::ValidationError;

pub(crate) struct Granted<'p> {
    policy: &'p Policy,
    /// By the name of each confined parameter, those of its grants that match.
    grants: BTreeMap<&'p str, Vec<&'p Arc<Grant>>>,
    /// Those that go by the tags of a cluster that is gone.
    undecidable: Vec<&'p Grant>,
    /// The parameters that have a grant here, and a mistake.
    stopped: Vec<&'p Confined>,
    /// The mistakes that show only here: a parameter closes a circle with the keys of another team.
    pub circles: Vec<(Arc<str>, ValidationError)>,
}

impl<'p> Granted<'p> {
    pub(super) fn new(policy: &'p Policy, known: &Knowledge) -> Self {
        let mut granted = Self {
            policy,
            grants: BTreeMap::new(),
            undecidable: Vec::new(),
            stopped: Vec::new(),
            circles: Vec::new(),
        };
        for confined in &policy.confined {
            let mut matching = Vec::new();
            for grant in &confined.grants {
                let misses = grant.misses(known);
                if misses.is_empty() {
                    matching.push(grant);
                } else if may_have_matched(&misses) {
                    granted.undecidable.push(grant);
                }
            }
            if confined.is_stopped() && !matching.is_empty() {
                granted.stopped.push(confined);
            }
            granted.grants.insert(&confined.name, matching);
        }
        granted.stop_circles();
        granted
    }

    /// Each has been checked against the unconfined parameters. Teams meet only in a group that they share.
    fn stop_circles(&mut self) {
        let is_here = |confined: &&Confined| !self.grants[&*confined.name].is_empty();
        let readers = self
            .policy
            .confined
            .iter()
            .filter(|confined| !confined.reads.is_empty());
        let readers: Vec<_> = readers.filter(is_here).collect();
        if readers.len() < 2 {
            return;
        }
        let mut reads = self.policy.reads.clone();
        for confined in readers {
            let mut with_it = reads.clone();
            for [key, read] in &confined.reads {
                if self.grant(&confined.name, key).is_some() {
                    with_it.add(key, read);
                }
            }
            match with_it.check() {
                Ok(()) => reads = with_it,
                Err(chain) => {
                    self.stopped.push(confined);
                    self.circles.push((confined.name.clone(), chain.mistake));
                }
            }
        }
    }

    pub fn is_confined(&self, rule: &Rule) -> bool {
        self.grants.contains_key(&*rule.origin)
    }

    /// Those of a parameter's grants that match. An unconfined one has none.
    pub fn grants_of(&self, parameter: &str) -> &[&'p Arc<Grant>] {
        self.grants.get(parameter).map_or(&[], Vec::as_slice)
    }

    /// The one that gives the parameter this key.
    pub fn grant(&self, parameter: &str, key: &str) -> Option<&'p Arc<Grant>> {
        let mut grants = self.grants_of(parameter).iter().copied();
        grants.find(|grant| grant.covers(key, &self.policy.spellings))
    }

    /// Whether anything that the rule says counts for this key.
    pub fn reaches(&self, rule: &Rule, key: &str) -> bool {
        !self.is_confined(rule) || self.grant(&rule.origin, key).is_some()
    }

    pub fn has_stopped_any(&self) -> bool {
        !self.stopped.is_empty()
    }

    pub(super) fn is_stopped(&self, rule: &Rule) -> bool {
        self.stopped
            .iter()
            .any(|confined| confined.name == rule.origin)
    }

    /// A parameter that is granted the key, and has a mistake.
    pub(super) fn stopped_by(&self, key: &str) -> Option<Arc<str>> {
        let mut names = self.stopped.iter().map(|confined| &confined.name);
        names.find(|name| self.grant(name, key).is_some()).cloned()
    }

    /// Whether a team may have had the key while the group's cluster existed.
    pub fn may_have_been_granted(&self, key: &str) -> bool {
        let mut grants = self.undecidable.iter();
        grants.any(|grant| grant.covers(key, &self.policy.spellings))
    }
}
