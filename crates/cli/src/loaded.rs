//! A policy, from files or from SSM.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::ensure;
use nodetag_core::execute::job::StoredPolicyRef;
use nodetag_core::model::PolicyPath;
use nodetag_core::policy::{Policy, Source};
use nodetag_core::report::survey::assumed_policy;

use crate::{policy, terminal};

/// A policy, and where and when it was read.
#[derive(Clone)]
pub struct Loaded {
    pub sources: Vec<Source>,
    pub policy: Policy,
    /// None for files.
    pub stored_below: Option<PolicyPath>,
    pub read_at: Instant,
}

impl Loaded {
    pub fn unstored(sources: Vec<Source>, policy: Policy) -> Self {
        Self {
            sources,
            policy,
            stored_below: None,
            read_at: Instant::now(),
        }
    }

    /// None if no file is named. Files come before signing in: a mistake in one is worth hearing of without credentials.
    pub fn from_files(paths: &[PathBuf]) -> anyhow::Result<Option<Self>> {
        if paths.is_empty() {
            return Ok(None);
        }
        let sources = paths
            .iter()
            .map(|path| policy::read(path))
            .collect::<Result<Vec<_>, _>>()?;
        let policy = Policy::parse(&sources)?;
        policy::warnings(&policy).for_each(|warning| terminal::warn(&warning));
        ensure!(
            policy.exists,
            "--policy names only tables; give the policy too, or see a table's effect on the stored \
             one with `nodetag policy push --dry-run FILE`"
        );
        if policy.has_grants() && sources.iter().filter(|source| !source.is_table()).count() > 1 {
            terminal::warn(
                "`delegate` limits stored parameters, not files, so each file here reaches everything.\n\
                 To see what a team's file would do, run `nodetag policy push --dry-run FILE --name NAME`.",
            );
        }
        Ok(Some(Self::unstored(sources, policy)))
    }

    /// Where there is no policy, the one that shows what a first could do. `sources` is then empty.
    pub fn or_assumed(mut self) -> anyhow::Result<Self> {
        if !self.policy.exists {
            self.sources.clear();
            self.policy = Policy::parse(&[assumed_policy()])?;
        }
        Ok(self)
    }

    pub fn stored(&self) -> Option<StoredPolicyRef<'_>> {
        self.stored_below.as_ref().map(|path| StoredPolicyRef {
            path,
            sources: &self.sources,
        })
    }
}
