//! New text for some of a place's parameters: what `push` and `rollback` store, and what they refuse or warn of.

use std::collections::BTreeSet;

use super::delegation::NotDelegated;
use super::diagnostic::{Diagnostic, InvalidPolicy};
use super::read::parameters::confined_among;
use super::{Policy, Source, store};
use crate::model::text::quote;
use crate::model::{PolicyPath, ValidationError};

/// Parameters in the order in which they apply, and the policy that they make.
pub struct Parameters {
    pub sources: Vec<Source>,
    pub policy: Result<Policy, InvalidPolicy>,
}

impl Parameters {
    fn new(sources: Vec<Source>) -> Self {
        let policy = Policy::parse(&sources);
        Self { sources, policy }
    }

    /// With these in place of those of the same names.
    fn with(&self, path: &PolicyPath, new: &[Source]) -> Self {
        let mut sources = self.sources.clone();
        sources.retain(|stored| new.iter().all(|new| new.name != stored.name));
        sources.extend_from_slice(new);
        store::sort(path, &mut sources);
        Self::new(sources)
    }

    fn mistakes(&self) -> &[Diagnostic] {
        match &self.policy {
            Ok(_) => &[],
            Err(invalid) => &invalid.0,
        }
    }

    fn is_broken(&self, name: &str) -> bool {
        self.mistakes().iter().any(|mistake| mistake.origin == name)
    }

    fn has_stopped(&self, name: &str) -> bool {
        let mut stopped = self.policy.iter().flat_map(Policy::stopped);
        stopped.any(|confined| *confined.name == *name)
    }
}

pub struct Replacement<'a> {
    path: &'a PolicyPath,
    /// In the order in which they are stored.
    new: &'a [Source],
    before: Parameters,
    pub after: Parameters,
}

impl<'a> Replacement<'a> {
    pub fn new(path: &'a PolicyPath, stored: Vec<Source>, new: &'a [Source]) -> Self {
        let before = Parameters::new(stored);
        let after = before.with(path, new);
        Self {
            path,
            new,
            before,
            after,
        }
    }

    /// The stored parameter that this one replaces.
    pub fn old(&self, new: &Source) -> Option<&Source> {
        let mut stored = self.before.sources.iter();
        stored.find(|old| old.name == new.name)
    }

    /// Those whose text is not stored already.
    pub fn changed(&self) -> impl Iterator<Item = &'a Source> {
        let differs = |new: &&Source| self.old(new).is_none_or(|old| !old.has_same_text(new));
        self.new.iter().filter(differs)
    }

    fn is_new(&self, name: &str) -> bool {
        self.new.iter().any(|new| new.name == name)
    }

    /// Fails if the last `delegate` goes while a folder holds a policy.
    pub fn check_still_confined(&self) -> Result<(), ValidationError> {
        let confined = confined_among(&self.before.sources);
        if confined.is_empty()
            || self.new.iter().all(Source::is_in_a_folder)
            || !confined_among(&self.after.sources).is_empty()
        {
            return Ok(());
        }
        let names: Vec<_> = confined.iter().map(|source| source.name.as_str()).collect();
        let cause = format!(
            "this removes the last `delegate`, so {} could change every tag in every group",
            names.join(", ")
        );
        let fix =
            "keep `delegate`, or first delete what is in folders with `aws ssm delete-parameter`";
        Err(ValidationError::new(cause, fix))
    }

    /// Fails if a new text is a confined parameter with a mistake, or a table that stops one. A team must not
    /// be able to block what the unconfined parameters need, so their text and their tables may stop it.
    pub fn check_stops_nothing(&self) -> Result<(), InvalidPolicy> {
        let Ok(after) = &self.after.policy else {
            return Ok(());
        };
        let is_only_for_teams =
            |new: &Source| new.is_table() && !after.used_tables.contains(&new.name);
        let changes_a_teams_table = self.changed().any(is_only_for_teams);
        let is_refused = |name: &str| {
            self.is_new(name) || (changes_a_teams_table && !self.before.has_stopped(name))
        };
        match after.stopped().find(|confined| is_refused(&confined.name)) {
            Some(confined) => Err(InvalidPolicy(confined.mistakes.clone())),
            None => Ok(()),
        }
    }

    /// SSM stores one parameter at a time, and a write can fail. So a valid policy must be valid after each.
    pub fn check_valid_throughout(&self) -> Result<(), ValidationError> {
        if self.before.policy.is_err() {
            return Ok(());
        }
        for stored in 1..self.new.len() {
            let between = self.before.with(self.path, &self.new[..stored]);
            if let Some(mistake) = between.mistakes().first() {
                let cause = format!(
                    "tables are stored first, and the old policy would be invalid with the new {} ({mistake})",
                    self.new[stored - 1].name
                );
                let fix =
                    "keep the columns that the old policy reads, and remove them with a later push";
                return Err(ValidationError::new(cause, fix));
            }
        }
        Ok(())
    }

    /// The keys that the new texts spell out beyond their grants.
    pub fn not_delegated(&self) -> Vec<NotDelegated> {
        let all = self.after.policy.iter().flat_map(Policy::not_delegated);
        all.filter(|key| self.is_new(&key.parameter)).collect()
    }

    /// What is wrong afterwards, if all of that is wrong already and none of it is in a new text.
    pub fn others_mistakes(&self) -> Option<&InvalidPolicy> {
        let is_old = |mistake: &Diagnostic| {
            let is_alike =
                |old: &Diagnostic| (&old.origin, old.line) == (&mistake.origin, mistake.line);
            !self.is_new(&mistake.origin) && self.before.mistakes().iter().any(is_alike)
        };
        let invalid = self.after.policy.as_ref().err()?;
        invalid.0.iter().all(is_old).then_some(invalid)
    }

    /// Such a one is stored despite the others' mistakes: two broken parameters could never be mended if each
    /// waited for the other.
    pub fn is_a_repair(&self) -> bool {
        let mends = |new: &Source| new.is_table() || self.before.is_broken(&new.name);
        self.changed().all(mends)
    }

    /// The names of the new tables that no rule reads.
    pub fn unused_tables(&self) -> impl Iterator<Item = &str> {
        let is_used = |name: &str| self.after.policy.iter().any(|after| after.uses_table(name));
        let tables = self.new.iter().filter(|new| new.is_table());
        let names = tables.map(|table| table.name.as_str());
        names.filter(move |name| !is_used(name))
    }

    /// Those about a new text or a table, which a check of each text alone has not given.
    pub fn warnings_beside_the_others(&self) -> Vec<&Diagnostic> {
        let Ok(after) = &self.after.policy else {
            return Vec::new();
        };
        let alone: Vec<_> = self.new.iter().flat_map(warnings_alone).collect();
        let changes_a_table = self.changed().any(Source::is_table);
        let is_about_them = |warning: &Diagnostic| {
            changes_a_table || self.is_new(&warning.origin) || after.uses_table(&warning.origin)
        };
        let all = after.warnings.iter();
        all.filter(|warning| is_about_them(warning) && !alone.contains(warning))
            .collect()
    }

    /// What changes for good, and would not show in a plan.
    pub fn lasting_effects(&self) -> Vec<String> {
        let effects = match (&self.before.policy, &self.after.policy) {
            (Ok(before), Ok(after)) => vec![unprotected(before, after), ungranted(before, after)],
            (Err(_), Ok(after)) => vec![self.perhaps_set_free(after)],
            (_, Err(_)) => Vec::new(),
        };
        effects.into_iter().flatten().collect()
    }

    /// A broken parameter may have been meant to hold `delegate`.
    fn perhaps_set_free(&self, after: &Policy) -> Option<String> {
        let could_have_had_it =
            |new: &Source| self.before.is_broken(&new.name) && !new.is_in_a_folder();
        let all = self.after.sources.iter();
        let in_folders = all.filter(|source| source.is_in_a_folder() && !source.is_table());
        let names: Vec<_> = in_folders.map(|source| source.name.as_str()).collect();
        let may_be_set_free = after.confined.is_empty() && !names.is_empty();
        (may_be_set_free && self.new.iter().any(could_have_had_it)).then(|| {
            format!(
                "with no `delegate`, {} can change every tag in every group; if the broken text had one, keep it",
                names.join(", ")
            )
        })
    }
}

fn warnings_alone(source: &Source) -> Vec<Diagnostic> {
    let checked = if source.is_table() {
        source.check_table()
    } else {
        Policy::parse_offline(std::slice::from_ref(source)).map(|alone| alone.warnings)
    };
    checked.unwrap_or_default()
}

/// Judges the keys that the earlier policy names, as a pattern's are without end.
fn unprotected(before: &Policy, after: &Policy) -> Option<String> {
    let mut keys = BTreeSet::from_iter(before.written_keys());
    for document in &before.documents {
        keys.extend(document.protect.literal_keys().map(str::to_owned));
    }
    keys.retain(|key| before.protects(key) && !after.protects(key));
    let names: Vec<_> = keys.iter().map(|key| quote(key)).collect();
    if !names.is_empty() {
        return Some(format!("this ends the protection of {}", names.join(", ")));
    }
    (before.protects_any() && !after.protects_any())
        .then(|| "this ends the protection of all keys".to_owned())
}

fn ungranted(before: &Policy, after: &Policy) -> Option<String> {
    fn without_a_grant(policy: &Policy) -> BTreeSet<&str> {
        let confined = policy.confined.iter();
        confined
            .filter(|confined| confined.grants.is_empty())
            .map(|confined| &*confined.name)
            .collect()
    }
    let names = Vec::from_iter(&without_a_grant(after) - &without_a_grant(before));
    (!names.is_empty()).then(|| {
        format!(
            "no grant names {}, so nothing there applies, not even `never_touch`; \
             add a grant under `delegate`, or move your own parameters out of folders",
            names.join(", ")
        )
    })
}
