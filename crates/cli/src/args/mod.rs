//! The commands.

mod own;
mod shared;
mod verify;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use nodetag_core::model::PolicyPath;

pub use self::own::*;
pub use self::shared::*;
pub use self::verify::Verify;

/// Carries tags from EKS clusters and node groups to their ASGs, instances and volumes
#[derive(Parser)]
#[command(name = "nodetag", version, max_term_width = 100)]
#[command(
    after_help = "Example:\n  nodetag coverage\n  nodetag init > policy.yaml\n  nodetag plan --policy policy.yaml"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub account: Account,
}

#[derive(Args)]
#[command(next_help_heading = "AWS")]
pub struct Account {
    /// The AWS profile to use
    #[arg(long, global = true)]
    pub profile: Option<String>,
    /// The AWS region to work in
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// The path in Parameter Store that holds the policy [default: /nodetag]
    #[arg(long, global = true, value_name = "PATH")]
    pub ssm_path: Option<PolicyPath>,
}

impl Account {
    pub fn path(&self) -> PolicyPath {
        self.ssm_path.clone().unwrap_or_default()
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Print a first policy, drafted from the tags that are there. Reads only
    #[command(
        after_help = "Examples:\n  nodetag init > policy.yaml\n  nodetag init --key CostCenter --key Team --org --regions all"
    )]
    Init(Init),
    /// Check policy files and tables, offline
    #[command(after_help = "Example:\n  nodetag check policy.yaml teams/*.yaml teams.csv")]
    Check {
        /// A policy, or a table as CSV. Give a policy's tables too, to check them with it
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Fail on a warning too
        #[arg(long)]
        strict: bool,
    },
    /// Show how much is tagged with each key, now and after the policy is applied. Reads only, and needs no policy
    #[command(
        after_help = "Examples:\n  nodetag coverage\n  nodetag coverage --by Team --output json > november.json\n  nodetag coverage --by Team --compare november.json --output html > december.html"
    )]
    Coverage(CoverageArgs),
    /// Show whether each key reaches the bill, and activate those that do not. AWS charges $0.01 a request
    #[command(
        after_help = "Examples:\n  nodetag billing\n  nodetag billing --policy policy.yaml --activate --profile management"
    )]
    Billing(BillingArgs),
    /// Show why one resource has or lacks each tag
    #[command(
        after_help = "Example:\n  nodetag explain ip-10-0-1-17.us-west-2.compute.internal --key Team"
    )]
    Explain(Explain),
    /// Show what a policy would change. Reads only, and needs nothing deployed
    #[command(after_help = "Example:\n  nodetag plan --policy policy.yaml --cluster prod")]
    Plan(PlanArgs),
    /// Show the plan, ask, and apply that plan
    #[command(
        after_help = "Example:\n  nodetag apply --cluster prod --nodegroup web --max-changes 500"
    )]
    Apply(Apply),
    /// Take changes back: those in a saved report, or those that the function made since a given time
    #[command(
        after_help = "Examples:\n  nodetag undo --since 2h --key CostCenter\n  nodetag undo report.json\n  nodetag undo --since 2026-03-04T10:15:00Z --org --regions all --role nodetag-operator"
    )]
    Undo(UndoArgs),
    /// Store, print or roll back the policy that the function follows
    #[command(subcommand, after_help = "Example:\n  nodetag policy push policy.yaml")]
    Policy(PolicyCommand),
    /// Ask the deployed function to look again, and print its report
    #[command(
        after_help = "Examples:\n  nodetag replay --cluster prod --nodegroup web\n  nodetag replay --dead-letters"
    )]
    Replay(Replay),
    /// Check each link between an event and a tag in the deployed stack
    #[command(
        after_help = "Example:\n  nodetag doctor --profile prod --region eu-west-1\n  nodetag doctor --org --regions all"
    )]
    Doctor(Doctor),
    /// Send a test tag through the deployed function to one node group, and remove it again
    #[command(
        after_help = "Examples:\n  nodetag verify --cluster test --nodegroup web\n  nodetag verify --cluster test --nodegroup web --yes --output markdown > evidence.md\n  nodetag verify --cleanup"
    )]
    Verify(Verify),
    /// Print the policy's JSON Schema, for editors
    #[command(after_help = "Example:\n  nodetag schema > policy.schema.json")]
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(nodetag completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Check a file, show what it would change, ask, and store it
    #[command(
        after_help = "Examples:\n  nodetag policy push ml.yaml --name teams/ml\n  nodetag policy push teams.csv\n  nodetag policy push policy.yaml teams.csv --org --regions all --role nodetag-operator"
    )]
    Push(Push),
    /// Print the stored policy
    #[command(after_help = "Example:\n  nodetag policy show --name policy > policy.yaml")]
    Show {
        /// Print this parameter alone, exactly as stored
        #[arg(long)]
        name: Option<String>,
        /// Print this version of it
        #[arg(long, value_name = "N")]
        version: Option<i64>,
    },
    /// List a parameter's versions, and who stored each one and when
    #[command(
        after_help = "Examples:\n  nodetag policy history --name teams/ml\n  nodetag policy history --org --regions all --role nodetag-operator"
    )]
    History(History),
    /// Push an earlier version again, and print the command that undoes the later versions' changes
    #[command(
        after_help = "Examples:\n  nodetag policy rollback\n  nodetag policy rollback --to 4\n  nodetag policy rollback --before 2026-03-04T10:15:00Z --org --regions all --role nodetag-operator"
    )]
    Rollback(Rollback),
}

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory};

    fn assert_has_examples(command: &Command) {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        assert!(
            help.starts_with("Example") && help.contains("nodetag "),
            "{}",
            command.get_name()
        );
        command.get_subcommands().for_each(assert_has_examples);
    }

    #[test]
    fn every_help_has_an_example() {
        super::Cli::command().debug_assert();
        assert_has_examples(&super::Cli::command());
    }
}
