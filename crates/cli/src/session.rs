//! An account and region that the person is signed in to, and the policy for it.

use std::cell::RefCell;
use std::time::Instant;

use anyhow::anyhow;
use chrono::{DateTime, Utc};
use indicatif::ProgressBar;
use nodetag_aws::Aws;
use nodetag_core::doctor::facts::Facts;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{
    AccountRegion, GroupKind, Inventory, OperationError, PolicyPath, ShellCommand,
};
use nodetag_core::policy::{Policy, Source};
use nodetag_core::report::finding::{Finding, describe_held};

use crate::args::Account;
use crate::loaded::Loaded;
use crate::places::flags::{LAST_RESORT_REGION, PlaceFlags};
use crate::remark::{Level, Remark};
use crate::{policy, terminal};

pub struct Session {
    pub aws: Aws,
    pub place: AccountRegion,
    pub path: PolicyPath,
    /// Such as `aws` or `aws-cn`.
    pub partition: String,
    /// What a command that is printed for this place alone gives as `--profile`.
    pub profile: Option<String>,
    pub is_one_of_many: bool,
    /// The options that make a printed command act where this one does.
    options: ShellCommand,
    /// None if they are told at once. A `PlaceSet` gathers those of its places.
    remarks: Option<RefCell<Vec<Remark>>>,
}

impl Session {
    pub async fn open(account: &Account) -> anyhow::Result<Self> {
        Self::open_for(account, &PlaceFlags::default()).await
    }

    /// For a command that needs no region.
    pub async fn open_in_any_region(account: &Account) -> anyhow::Result<Self> {
        Self::sign_in(account, &PlaceFlags::default(), Some(LAST_RESORT_REGION)).await
    }

    /// The person's own place, from which those of the flags are reached.
    pub async fn open_for(account: &Account, flags: &PlaceFlags) -> anyhow::Result<Self> {
        Self::sign_in(account, flags, flags.fallback_region()).await
    }

    async fn sign_in(
        account: &Account,
        flags: &PlaceFlags,
        fallback_region: Option<&str>,
    ) -> anyhow::Result<Self> {
        let (profile, region) = (account.profile.as_deref(), account.region.as_deref());
        let (aws, place, partition) = Aws::sign_in(profile, region, fallback_region).await?;
        let path = account.path();
        let options = ShellCommand::options()
            .option("--profile", profile)
            .with(&flags.as_options(&place.region))
            .option("--ssm-path", path.as_non_default());
        Ok(Self {
            aws,
            place,
            path,
            partition,
            profile: account.profile.clone(),
            is_one_of_many: false,
            options,
            remarks: None,
        })
    }

    pub fn in_place(&self, aws: Aws, place: &AccountRegion, is_one_of_many: bool) -> Self {
        // Pasted with the person's own profile, a command would act on the wrong account.
        let profile = if place.account == self.place.account {
            self.profile.clone()
        } else {
            Some(format!("PROFILE_FOR_{}", place.account))
        };
        Self {
            aws,
            place: place.clone(),
            path: self.path.clone(),
            partition: self.partition.clone(),
            profile,
            is_one_of_many,
            options: self.options.clone(),
            remarks: Some(RefCell::default()),
        }
    }

    /// The command, with the flags that make it act here, or in all the places that this is one of.
    pub fn here(&self, command: ShellCommand) -> ShellCommand {
        command.with(&self.options)
    }

    pub fn note(&self, message: impl ToString) {
        self.remark(Level::Note, anyhow!(message.to_string()));
    }

    pub fn warn(&self, message: impl ToString) {
        self.warn_of(anyhow!(message.to_string()));
    }

    pub fn warn_of(&self, what: anyhow::Error) {
        self.remark(Level::Warning, what);
    }

    /// An error fails the command at its end, after what can still be shown or written.
    pub fn fail_later_if(&self, result: anyhow::Result<()>) {
        if let Err(what) = result {
            self.remark(Level::Failure, what);
        }
    }

    fn remark(&self, level: Level, what: anyhow::Error) {
        match &self.remarks {
            Some(remarks) => remarks.borrow_mut().push(Remark { level, what }),
            None => level.tell(&format!("{what:#}")),
        }
    }

    pub fn into_remarks(self) -> Vec<Remark> {
        self.remarks.unwrap_or_default().into_inner()
    }

    /// What to do about the `held` findings among those of the stored policy. None if there are none.
    pub fn advice_on_held<'a>(
        &self,
        findings: impl IntoIterator<Item = &'a Finding>,
    ) -> Option<String> {
        let apply = self.here(ShellCommand::new("nodetag apply"));
        let held = describe_held(findings)?;
        Some(format!(
            "{held}.\nTo see them, and make them if they are right: {apply}"
        ))
    }

    /// Many places share one bar.
    pub fn spinner(&self, doing: &'static str) -> ProgressBar {
        if self.is_one_of_many {
            ProgressBar::hidden()
        } else {
            terminal::spinner(doing)
        }
    }

    /// Of every kind, with the first problem in finding them.
    pub async fn node_groups(
        &self,
        selector: Selector,
    ) -> (Vec<Inventory>, Option<OperationError>) {
        let kinds = GroupKind::ALL
            .into_iter()
            .filter(|kind| *kind != GroupKind::Storage)
            .collect();
        let found = self.aws.discover(&[selector].into(), &kinds).await;
        let problem = found.errors().pop_first().cloned();
        (found.groups, problem)
    }

    /// False if the selector is a name that no group of any kind has. A lookup that fails proves nothing.
    pub async fn may_have(&self, selector: &Selector) -> bool {
        if *selector == Selector::All {
            return true;
        }
        let selectors = [selector.clone()].into();
        let found = self.aws.discover(&selectors, &GroupKind::ALL.into()).await;
        !found.groups.is_empty() || !found.failed.is_empty()
    }

    /// With no path, the policy is read where the stack says.
    pub async fn facts(
        &self,
        stack_name: &str,
        path: Option<PolicyPath>,
        now: DateTime<Utc>,
    ) -> Facts {
        Facts {
            profile: self.profile.clone(),
            ..self.aws.health(&self.place, stack_name, path, now).await
        }
    }

    pub async fn stored_policy(&self) -> anyhow::Result<Loaded> {
        let read_at = Instant::now();
        let sources = self.aws.stored_policy(&self.path).await?;
        let policy = Policy::parse(&sources)?;
        policy::warnings(&policy).for_each(|warning| self.warn(warning));
        Ok(Loaded {
            sources,
            policy,
            stored_below: Some(self.path.clone()),
            read_at,
        })
    }

    /// That of the files, if there are any.
    pub async fn policy(&self, files: Option<Loaded>) -> anyhow::Result<Loaded> {
        match files {
            Some(files) => Ok(files),
            None => self.stored_policy().await,
        }
    }

    /// The same, with a warning if the files leave out stored parameters. If those cannot be read, it goes on.
    pub async fn policy_to_preview(&self, files: Option<Loaded>) -> anyhow::Result<Loaded> {
        let Some(files) = files else {
            return self.stored_policy().await;
        };
        let stored = self.aws.stored_policy(&self.path).await.unwrap_or_default();
        let is_given =
            |stored: &Source| files.sources.iter().any(|file| file.has_same_text(stored));
        // The files bring the tables that they use.
        let left_out = stored.iter().filter(|stored| {
            !self.path.is_main(&stored.name) && !stored.is_table() && !is_given(stored)
        });
        let names: Vec<_> = left_out.map(|stored| stored.name.as_str()).collect();
        if !names.is_empty() {
            self.warn(format!(
                "--policy leaves out what is stored in {}.\n\
                 To see a file's effect beside that, run `nodetag policy push --dry-run FILE`.",
                names.join(", ")
            ));
        }
        Ok(files)
    }
}
