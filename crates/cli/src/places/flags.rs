//! Which places to work in. What cannot be one is refused before any call.

use std::collections::BTreeSet;

use anyhow::ensure;
use clap::{ArgGroup, Args};
use nodetag_core::model::{ShellCommand, is_region};

use crate::args::Account;

const ALL_REGIONS: &str = "all";
const DEFAULT_ROLE: &str = "OrganizationAccountAccessRole";
/// Where STS and the services without regions are asked, if nothing names a region.
pub const LAST_RESORT_REGION: &str = "us-east-1";

#[derive(Args, Default)]
#[command(next_help_heading = "Many accounts and regions")]
#[command(group(ArgGroup::new("whose").args(["org", "ou", "accounts"])))]
pub struct PlaceFlags {
    /// In place of --region: regions separated by commas, or `all` for every region that each account has enabled
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = region)]
    pub regions: Vec<String>,
    /// Every active account of the organization
    #[arg(long)]
    pub org: bool,
    /// The accounts under this organizational unit, at any depth
    #[arg(long, value_name = "ID", value_parser = unit)]
    pub ou: Option<String>,
    /// These accounts, separated by commas
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = account)]
    pub accounts: Vec<String>,
    /// Leave these accounts out
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = account, requires = "whose")]
    pub exclude_accounts: Vec<String>,
    /// The role to assume in each account but your own [default: OrganizationAccountAccessRole]
    #[arg(long, value_name = "NAME", value_parser = role, requires = "whose")]
    role: Option<String>,
    /// The external id that the role's trust policy asks for
    #[arg(long, value_name = "ID", value_parser = external_id, requires = "whose")]
    pub external_id: Option<String>,
}

type Parsed = Result<String, &'static str>;

fn checked(text: &str, is_right: impl Fn(&str) -> bool, fix: &'static str) -> Parsed {
    if is_right(text.trim()) {
        Ok(text.trim().to_owned())
    } else {
        Err(fix)
    }
}

fn region(text: &str) -> Parsed {
    checked(
        text,
        |name| name == ALL_REGIONS || is_region(name),
        "give a region such as us-west-2, or `all`",
    )
}

fn account(text: &str) -> Parsed {
    let is_an_id = |id: &str| id.len() == 12 && id.chars().all(|digit| digit.is_ascii_digit());
    checked(
        text,
        is_an_id,
        "give an account's 12 digits, without dashes",
    )
}

fn unit(text: &str) -> Parsed {
    let is_part = |part: &&str| {
        part.len() >= 4
            && part
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    let is_an_id = |id: &str| match id.split('-').collect::<Vec<_>>()[..] {
        ["r", root] => is_part(&root),
        ["ou", root, unit] => is_part(&root) && is_part(&unit),
        _ => false,
    };
    checked(
        text,
        is_an_id,
        "give a unit's id, such as ou-a1b2-c3d4e5f6, not its name",
    )
}

fn role(text: &str) -> Parsed {
    let is_part = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c))
    };
    checked(
        text,
        |name| name.split('/').all(is_part),
        "give the role's name, with any path before it, not its ARN",
    )
}

fn external_id(text: &str) -> Parsed {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+=,.@:/_-".contains(c);
    checked(
        text,
        |id| (2..=1224).contains(&id.len()) && id.chars().all(is_allowed),
        "give the id as the role's trust policy has it: 2 to 1,224 letters, digits and `+=,.@:/_-`",
    )
}

impl PlaceFlags {
    /// Whether any of these flags is given. The output then has the form for many places, even if they are one.
    pub fn is_many(&self) -> bool {
        self.org || self.ou.is_some() || !self.accounts.is_empty() || !self.regions.is_empty()
    }

    pub(super) fn check(&self, account: &Account) -> anyhow::Result<()> {
        ensure!(
            account.region.is_none() || self.regions.is_empty(),
            "give --region or --regions, not both"
        );
        ensure!(
            !self.takes_all_regions() || self.regions.len() == 1,
            "--regions takes `all` or some regions, not both"
        );
        Ok(())
    }

    /// Where to sign in, if nothing else names a region.
    pub fn fallback_region(&self) -> Option<&str> {
        match self.regions.first()?.as_str() {
            ALL_REGIONS => Some(LAST_RESORT_REGION),
            named => Some(named),
        }
    }

    /// For a command that is printed. `region` is the one that the person is signed in to.
    pub fn as_options(&self, region: &str) -> ShellCommand {
        let list = |items: &[String]| (!items.is_empty()).then(|| items.join(","));
        let options = ShellCommand::options();
        let options = if self.org {
            options.flag("--org")
        } else {
            options
        };
        options
            .option("--ou", &self.ou)
            .option("--accounts", list(&self.accounts))
            .option("--exclude-accounts", list(&self.exclude_accounts))
            .option("--regions", list(&self.regions))
            .option("--region", self.regions.is_empty().then_some(region))
            .option("--role", &self.role)
            .option("--external-id", &self.external_id)
    }

    pub(super) fn takes_all_regions(&self) -> bool {
        self.regions.iter().any(|region| region == ALL_REGIONS)
    }

    pub(super) fn role(&self) -> &str {
        self.role.as_deref().unwrap_or(DEFAULT_ROLE)
    }

    /// None for all.
    pub(super) fn named_regions(&self, default: &str) -> Option<Vec<String>> {
        match &self.regions[..] {
            [] => Some(vec![default.to_owned()]),
            [only] if only == ALL_REGIONS => None,
            named => Some(
                BTreeSet::from_iter(named.iter().cloned())
                    .into_iter()
                    .collect(),
            ),
        }
    }
}
