//! From the flags to the places: lists the accounts, assumes the role in each, and finds its regions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use nodetag_aws::Aws;
use nodetag_aws::operator::Accounts;
use nodetag_core::model::{AccountRegion, ErrorReason, OperationError};

use super::flags::PlaceFlags;
use super::names::AccountNames;
use super::{AT_ONCE, ByPlace};
use crate::session::Session;
use crate::terminal;

#[derive(Default)]
pub struct Entered {
    /// Each with its account's credentials.
    pub places: ByPlace<Aws>,
    pub names: AccountNames,
    /// By account.
    pub failures: BTreeMap<String, OperationError>,
}

pub async fn enter(home: &Session, flags: &PlaceFlags) -> anyhow::Result<Entered> {
    let listed = list(home, flags).await?;
    let ids = select(home, flags, listed.as_ref())?;
    let listed = listed.unwrap_or_default();
    let mut entered = Entered::default();
    let attempts = stream::iter(&ids).map(async |id| (id, enter_one(home, id, flags).await));
    let mut attempts = attempts.buffer_unordered(AT_ONCE);
    while let Some((id, attempt)) = attempts.next().await {
        match attempt {
            Ok(places) => entered.places.extend(places),
            Err(problem) => {
                let is_management = listed.get(id).is_some_and(|account| account.is_management);
                let is_assumed = *id != home.place.account;
                let failure = explained(id, problem, is_management && is_assumed);
                entered.failures.insert(id.clone(), failure);
            }
        }
    }
    let names = listed.into_iter().map(|(id, account)| (id, account.name));
    entered.names = names.filter(|(_, name)| !name.is_empty()).collect();
    Ok(entered)
}

fn explained(id: &str, error: OperationError, is_management: bool) -> OperationError {
    if !is_management {
        return error;
    }
    let message = format!(
        "this is the management account, where a StackSet creates no role; leave it out with \
         --exclude-accounts {id}, or deploy the role there as a stack of its own. {error}"
    );
    OperationError::new(error.class, message)
}

/// None unless the flags name the organization or a unit.
async fn list(home: &Session, flags: &PlaceFlags) -> anyhow::Result<Option<Accounts>> {
    let listed = match &flags.ou {
        Some(unit) => Some(home.aws.accounts_below(unit).await),
        None if flags.org => Some(home.aws.all_accounts().await),
        None => None,
    };
    let cause = "cannot list the accounts, which only the management account or a delegated administrator may do";
    listed.transpose().context(cause)
}

fn select(
    home: &Session,
    flags: &PlaceFlags,
    listed: Option<&Accounts>,
) -> anyhow::Result<BTreeSet<String>> {
    let mut ids: BTreeSet<_> = match listed {
        Some(listed) => listed.keys().cloned().collect(),
        None if flags.accounts.is_empty() => [home.place.account.clone()].into(),
        None => flags.accounts.iter().cloned().collect(),
    };
    // The same flags can serve for any unit, so there an account that is outside it is no mistake.
    let is_unknown = |id: &&String| flags.ou.is_none() && !ids.contains(*id);
    for id in flags.exclude_accounts.iter().filter(is_unknown) {
        terminal::warn(&format!(
            "--exclude-accounts {id} leaves nothing out, as it is not among the active accounts that are selected; check its digits"
        ));
    }
    ids.retain(|id| !flags.exclude_accounts.contains(id));
    ensure!(
        !ids.is_empty(),
        "no active account is selected; check --ou and --exclude-accounts"
    );
    Ok(ids)
}

async fn enter_one(
    home: &Session,
    id: &str,
    flags: &PlaceFlags,
) -> Result<ByPlace<Aws>, OperationError> {
    let aws = if id == home.place.account {
        home.aws.clone()
    } else {
        let role = format!("arn:{}:iam::{id}:role/{}", home.partition, flags.role());
        home.aws.assume(&role, flags.external_id.as_deref()).await?
    };
    let regions = match flags.named_regions(&home.place.region) {
        Some(named) => named,
        None => enabled_regions(&aws, home).await?,
    };
    let place = |region| AccountRegion {
        account: id.to_owned(),
        region,
    };
    let places = regions.into_iter().map(place);
    Ok(places.map(|place| (place, aws.clone())).collect())
}

async fn enabled_regions(aws: &Aws, home: &Session) -> Result<Vec<String>, OperationError> {
    // On clients of their own, which close their connection afterwards.
    match aws.in_region(&home.place.region).enabled_regions().await {
        // The account may be denied the very region that is asked.
        Err(failure) if failure.reason == ErrorReason::ControlPolicy => {
            home.aws.enabled_regions().await
        }
        enabled => enabled,
    }
}
