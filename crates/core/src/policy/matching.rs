//! Which rules apply to a group, and which field keeps each of the others from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::delegation::{Confined, Grant};
use super::pattern::Patterns;
use super::placeholder::Field;
use super::scope::{GroupTags, Knowledge, Miss};
use super::{Document, Match, Policy, Rule};
use crate::model::{AccountRegion, GroupKind, Inventory};

impl Rule {
    /// What its `match` and `except` have against the group.
    pub(super) fn misses<'p>(&'p self, known: &Knowledge<'p>) -> Vec<Miss<'p>> {
        let mut misses: Vec<_> = self
            .scope
            .iter()
            .flat_map(|scope| scope.misses(known))
            .collect();
        if self.except.iter().any(|scope| scope.surely_fits(known)) {
            misses.push(Miss::Excepted);
        } else if self.scopes().any(|scope| scope.cannot_be_judged(known)) {
            misses.push(Miss::ClusterIsGone);
        }
        misses
    }

    fn is_for(&self, place: &AccountRegion) -> bool {
        let leaves_it_out = |scope: &Match| scope.names_only_places() && scope.allows(place);
        self.scope.iter().all(|scope| scope.allows(place)) && !self.except.iter().any(leaves_it_out)
    }

    /// The kinds that it is for, below this top level. That can be the rule itself.
    pub(super) fn kinds_below(&self, top: &Rule) -> Vec<GroupKind> {
        let bound = Bound {
            top,
            rule: self,
            confined: None,
        };
        GroupKind::ALL
            .into_iter()
            .filter(|kind| bound.takes(*kind))
            .collect()
    }

    fn scopes(&self) -> impl Iterator<Item = &Match> {
        self.scope.iter().chain(&self.except)
    }
}

impl Grant {
    fn as_a_rule(&self) -> Bound<'_> {
        Bound {
            top: &self.groups,
            rule: &self.groups,
            confined: None,
        }
    }

    pub(super) fn misses<'p>(&'p self, known: &Knowledge<'p>) -> Vec<Miss<'p>> {
        self.as_a_rule().misses(known)
    }
}

impl Confined {
    /// None if any of its grants matches.
    fn miss<'p>(&'p self, known: &Knowledge<'p>) -> Option<Miss<'p>> {
        let fits = self.grants.iter().map(|grant| (grant, grant.misses(known)));
        match fits.min_by_key(|(_, misses)| misses.len()) {
            None => Some(Miss::NoGrant),
            Some((_, misses)) if misses.is_empty() => None,
            Some((nearest, misses)) => Some(Miss::NotGranted(nearest, misses)),
        }
    }

    fn takes(&self, kind: GroupKind) -> bool {
        self.grants
            .iter()
            .any(|grant| grant.as_a_rule().takes(kind))
    }

    /// One with no grant is at fault everywhere.
    fn is_for(&self, place: &AccountRegion) -> bool {
        self.grants.is_empty() || self.grants.iter().any(|grant| grant.groups.is_for(place))
    }
}

/// A rule that has an action, with the top level that binds it.
#[derive(Clone, Copy)]
pub(super) struct Bound<'p> {
    top: &'p Rule,
    pub rule: &'p Rule,
    /// Its parameter, if that is confined.
    pub confined: Option<&'p Confined>,
}

impl<'p> Bound<'p> {
    /// The top level, then the rule if it is another.
    fn levels(self) -> impl Iterator<Item = &'p Rule> {
        let below = (!std::ptr::eq(self.top, self.rule)).then_some(self.rule);
        [self.top].into_iter().chain(below)
    }

    fn named_kinds(self) -> impl Iterator<Item = &'p Patterns> {
        self.levels()
            .filter_map(|level| level.scope.as_ref()?.kind.as_ref())
    }

    fn takes(self, kind: GroupKind) -> bool {
        if self.named_kinds().next().is_none() {
            return kind == GroupKind::Managed;
        }
        self.named_kinds().all(|kinds| kinds.takes(kind))
    }

    /// The rule matches if there are none.
    pub(super) fn misses(self, known: &Knowledge<'p>) -> Vec<Miss<'p>> {
        let kind = known.inventory.group.kind();
        let mut misses: Vec<_> = self
            .levels()
            .flat_map(|level| level.misses(known))
            .collect();
        let names_another = misses.iter().any(Miss::is_of_the_kind);
        if !self.takes(kind) && !names_another {
            misses.push(Miss::KindNotNamed(kind));
        }
        misses.extend(self.confined.and_then(|confined| confined.miss(known)));
        misses
    }
}

impl Policy {
    /// In the order in which they apply, each with its parameter if that is confined.
    fn all_documents(&self) -> impl Iterator<Item = (&Document, Option<&Confined>)> {
        let of_teams = self.confined.iter().flat_map(|confined| {
            let documents = confined.documents.iter();
            documents.map(move |document| (document, Some(confined)))
        });
        self.documents
            .iter()
            .map(|document| (document, None))
            .chain(of_teams)
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = Bound<'_>> {
        let all = self.all_documents().flat_map(|(document, confined)| {
            let top = &document.top;
            document.all_rules().map(move |rule| Bound {
                top,
                rule,
                confined,
            })
        });
        all.filter(|bound| bound.rule.acts)
    }

    /// The top levels that guard their whole scope, even where only another document's rules match.
    pub(super) fn guards(&self) -> impl Iterator<Item = &Rule> {
        let tops = self.all_documents().map(|(document, _)| &document.top);
        tops.filter(|top| !top.never_touch.is_empty())
    }

    /// Each rule's source, in order.
    pub fn rule_sources(&self) -> impl Iterator<Item = &str> {
        self.rules().map(|bound| &*bound.rule.source)
    }

    /// The position of each rule that is not for another account or region.
    pub(crate) fn rules_for(&self, place: &AccountRegion) -> BTreeSet<usize> {
        let is_for_it = |bound: &Bound| {
            let is_granted = bound.confined.is_none_or(|confined| confined.is_for(place));
            is_granted && bound.levels().all(|level| level.is_for(place))
        };
        let here = self
            .rules()
            .enumerate()
            .filter(|(_, bound)| is_for_it(bound));
        here.map(|(at, _)| at).collect()
    }

    pub(crate) fn named_kinds(&self) -> BTreeSet<GroupKind> {
        let is_named = |kind: &GroupKind| {
            let is_granted = |confined: &Confined| confined.takes(*kind);
            let takes = |bound: Bound| bound.takes(*kind) && bound.confined.is_none_or(is_granted);
            self.rules().any(takes) || self.stopped().any(is_granted)
        };
        GroupKind::ALL.into_iter().filter(is_named).collect()
    }

    /// The kinds worth looking for. With no rules that is `managed`, so that what is left unmatched is reported.
    pub fn kinds(&self) -> BTreeSet<GroupKind> {
        let named = if self.prune_everywhere {
            GroupKind::ALL.into()
        } else {
            self.named_kinds()
        };
        if named.is_empty() {
            [GroupKind::Managed].into()
        } else {
            named
        }
    }

    /// False if the group is left alone, or its names rule every rule out.
    pub(crate) fn may_match(&self, inventory: &Inventory) -> bool {
        let known = Knowledge::of_names(inventory);
        let fits = |rule: Bound| rule.misses(&known).is_empty();
        let is_granted = |confined: &Confined| confined.miss(&known).is_none();
        let may_fit = || self.rules().any(fits) || self.stopped().any(is_granted);
        inventory.find_exclusion().is_none() && (self.prune_everywhere || may_fit())
    }

    /// Whether the cluster must be read to tell which rules match.
    pub(crate) fn needs_cluster_to_match(&self, inventory: &Inventory) -> bool {
        let known = Knowledge::of_names(inventory);
        // Storage is not pruned once its cluster is known to be gone. That must not depend on what a team's rules read.
        let is_granted_storage = inventory.group.is_storage()
            && self.grants().any(|grant| grant.misses(&known).is_empty());
        let (levels, _) = self.candidates(inventory);
        let mut scopes = levels.into_iter().flat_map(Rule::scopes);
        is_granted_storage || scopes.any(|scope| !scope.cluster_tags.is_empty())
    }

    /// For each rule, what keeps it from matching the group.
    pub(crate) fn fits(&self, inventory: &Inventory) -> Vec<Fit> {
        let tags = GroupTags::new(inventory, &self.spellings);
        // EKS is not asked about a group that cannot match, so its labels and tags are unknown.
        let known = Knowledge {
            inventory,
            tags: self.may_match(inventory).then_some(&tags),
        };
        let fit = |bound: Bound| {
            let misses = bound.misses(&known);
            Fit {
                source: bound.rule.source.clone(),
                parameter: bound.rule.origin.clone(),
                is_for_the_kind: !misses.iter().any(Miss::is_of_the_kind),
                misses: misses.iter().map(Miss::to_string).collect(),
            }
        };
        self.rules().map(fit).collect()
    }

    pub(crate) fn nearest_rule(&self, inventory: &Inventory) -> Option<Fit> {
        self.fits(inventory)
            .into_iter()
            .min_by_key(|fit| (fit.misses.len(), !fit.is_for_the_kind))
    }

    /// What might apply to the group, whatever its tags are: all that has a `match` or `except`, and the rules.
    fn candidates<'p>(&'p self, inventory: &Inventory) -> (Vec<&'p Rule>, Vec<&'p Rule>) {
        let known = Knowledge::of_names(inventory);
        let bound: Vec<_> = self
            .rules()
            .filter(|rule| rule.misses(&known).is_empty())
            .collect();
        let guards = self.guards().filter(|top| top.misses(&known).is_empty());
        let grants = self
            .grants()
            .filter(|grant| grant.misses(&known).is_empty());
        let levels = guards
            .chain(grants.map(|grant| &grant.groups))
            .chain(bound.iter().flat_map(|bound| bound.levels()));
        (
            levels.collect(),
            bound.iter().map(|bound| bound.rule).collect(),
        )
    }

    /// Rules that do not match now count too: changing a tag that they read could make them match.
    pub(super) fn deciding_keys(
        &self,
        inventory: &Inventory,
        reaches: impl Fn(&Rule, &str) -> bool,
    ) -> BTreeSet<&str> {
        let mut keys = BTreeSet::new();
        if inventory.group.kind() != GroupKind::SelfManaged {
            return keys;
        }
        let (levels, rules) = self.candidates(inventory);
        for level in levels {
            let matched_on = level.scopes().flat_map(|scope| scope.tags.keys());
            keys.extend(
                matched_on
                    .map(String::as_str)
                    .filter(|key| reaches(level, key)),
            );
        }
        for rule in rules {
            let reads = rule
                .placeholders()
                .filter(|read| read.field == Field::NodegroupTag);
            keys.extend(
                reads
                    .map(|read| read.key.as_str())
                    .filter(|key| reaches(rule, key)),
            );
        }
        keys
    }
}

/// Whether a rule with these misses may have matched while its cluster existed.
pub(super) fn may_have_matched(misses: &[Miss]) -> bool {
    misses
        .iter()
        .all(|miss| matches!(miss, Miss::ClusterIsGone))
}

/// How one rule fits one group. It matches if there are no misses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fit {
    pub source: Arc<str>,
    pub(crate) parameter: Arc<str>,
    pub misses: Vec<String>,
    is_for_the_kind: bool,
}
