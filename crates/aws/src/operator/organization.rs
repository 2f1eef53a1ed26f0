//! An organization's accounts, and the way into each of their regions.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use aws_config::Region;
use aws_config::sts::AssumeRoleProvider;
use aws_sdk_organizations::Client;
use aws_sdk_organizations::types::{Account, AccountState};
use aws_sdk_sts::config::SharedCredentialsProvider;
use nodetag_core::execute::read::discovery_queries::AsgQuery;
use nodetag_core::model::{ErrorReason, OperationError};

use super::credentials::Remembered;
use crate::Aws;

const LIST_ALL: &str = "organizations:ListAccounts";
const LIST_IN_UNIT: &str = "organizations:ListAccountsForParent";
const LIST_UNITS: &str = "organizations:ListOrganizationalUnitsForParent";
/// A name to ask for, where only a denial matters.
const PROBE: &str = "nodetag-probe";

pub struct ListedAccount {
    pub name: String,
    pub is_management: bool,
}

/// By id.
pub type Accounts = BTreeMap<String, ListedAccount>;

fn listed(account: Account) -> Option<(String, ListedAccount)> {
    let id = account.id?;
    // An account's ARN has the management account in the owner's place.
    let owner = account.arn.as_ref().and_then(|arn| arn.split(':').nth(4));
    let listed = ListedAccount {
        name: account.name.unwrap_or_default(),
        is_management: owner == Some(&id),
    };
    Some((id, listed))
}

fn active(accounts: Option<Vec<Account>>) -> impl Iterator<Item = (String, ListedAccount)> {
    let all = accounts.into_iter().flatten();
    let active = all.filter(|account| account.state == Some(AccountState::Active));
    active.filter_map(listed)
}

impl Aws {
    pub async fn all_accounts(&self) -> Result<Accounts, OperationError> {
        let request = Client::new(&self.config).list_accounts();
        let pages = request.into_paginator().send();
        let accounts = self.pages(LIST_ALL, pages, |page| active(page.accounts));
        Ok(accounts.await?.into_iter().collect())
    }

    /// At any depth. One call at a time: Organizations allows few.
    pub async fn accounts_below(&self, unit: &str) -> Result<Accounts, OperationError> {
        let client = Client::new(&self.config);
        let mut accounts = Accounts::new();
        let mut units = vec![unit.to_owned()];
        while let Some(unit) = units.pop() {
            let request = client.list_accounts_for_parent().parent_id(&unit);
            let pages = request.into_paginator().send();
            let in_unit = self.pages(LIST_IN_UNIT, pages, |page| active(page.accounts));
            accounts.extend(in_unit.await?);

            let request = client.list_organizational_units_for_parent();
            let pages = request.parent_id(&unit).into_paginator().send();
            let below = self.pages(LIST_UNITS, pages, |page| {
                page.organizational_units.unwrap_or_default()
            });
            units.extend(below.await?.into_iter().filter_map(|below| below.id));
        }
        Ok(accounts)
    }

    /// Fails if the role cannot be assumed.
    pub async fn assume(
        &self,
        role_arn: &str,
        external_id: Option<&str>,
    ) -> Result<Self, OperationError> {
        let mut provider = AssumeRoleProvider::builder(role_arn).session_name("nodetag");
        if let Some(external_id) = external_id {
            provider = provider.external_id(external_id);
        }
        let provider = provider.configure(&self.config).build().await;
        let credentials = Remembered::new(SharedCredentialsProvider::new(provider));
        if let Err(failure) = credentials.get().await {
            let message = format!(
                "cannot assume {role_arn}: {}",
                self.why_not_assumed(&failure)
            );
            return Err(failure.with_message(message));
        }
        let config = self.config.to_builder();
        let config = config.credentials_provider(SharedCredentialsProvider::new(credentials));
        Ok(self.reconfigured(config.build()))
    }

    /// The cause, and the fix.
    fn why_not_assumed(&self, failure: &OperationError) -> String {
        let check = "check that it exists and trusts you, and whether it asks for an --external-id. \
                     Or name another with --role: Control Tower's is AWSControlTowerExecution";
        match failure.reason {
            ErrorReason::ControlPolicy => {
                "a service control policy denies it; ask for your role to be exempted there, or set AWS_REGION to a \
                 region that it allows"
                    .to_owned()
            }
            ErrorReason::RegionDisabled => format!(
                "that account has turned STS off in {}; set AWS_REGION to another region, or turn it on in the \
                 account's IAM settings",
                self.region()
            ),
            ErrorReason::RoleDenied => format!("sts:AssumeRole was denied; {check}"),
            _ => format!("{failure}; {check}"),
        }
    }

    /// With limits of its own, as AWS's are for each account and region.
    #[must_use]
    pub fn in_region(&self, region: &str) -> Self {
        let config = self.config.to_builder();
        self.reconfigured(config.region(Region::new(region.to_owned())).build())
    }

    /// Whether a service control policy shuts the whole region. It asks only if one has denied some call.
    /// Control Tower leaves such a region enabled, so only a call can tell. Both Auto Scaling and EC2 must be denied.
    pub async fn region_is_denied(&self) -> bool {
        if !self.was_denied_by_control_policy.load(Ordering::Relaxed) {
            return false;
        }
        let an_asg = AsgQuery::from_names(vec![PROBE.to_owned()]);
        let (asgs, instances) =
            futures::join!(self.asgs(&an_asg), self.instances_by("tag-key", &[PROBE]));
        let is_denied = |failure: &Option<OperationError>| {
            failure
                .as_ref()
                .is_some_and(|failure| failure.reason == ErrorReason::ControlPolicy)
        };
        [asgs.err(), instances.err()].iter().all(is_denied)
    }

    pub async fn enabled_regions(&self) -> Result<Vec<String>, OperationError> {
        let reply = self
            .call("ec2:DescribeRegions", self.ec2.describe_regions().send())
            .await?;
        Ok(reply
            .regions
            .into_iter()
            .flatten()
            .filter_map(|region| region.region_name)
            .collect())
    }
}
