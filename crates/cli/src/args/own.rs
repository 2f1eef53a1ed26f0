//! Each command's own flags.

use std::path::PathBuf;

use chrono::{DateTime, TimeDelta, Utc};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use nodetag_core::model::MAIN_NAME;

use super::{
    Consent, CoverageFormat, Detail, ExplainFormat, Format, Gate, Scope, Selection, StackName,
};
use crate::places::flags::PlaceFlags;

#[derive(Args)]
pub struct Init {
    #[command(flatten)]
    pub names: Selection,
    /// A key for the policy, in its right spelling. Repeat it for several [default: those that the tag policy
    /// requires, and those in use for a cost centre, environment, team, owner, project or application]
    #[arg(long)]
    pub key: Vec<String>,
    #[command(flatten)]
    pub places: PlaceFlags,
}

#[derive(Args)]
pub struct History {
    /// The parameter's name under the path
    #[arg(long, default_value = MAIN_NAME)]
    pub name: String,
    #[command(flatten)]
    pub places: PlaceFlags,
}

#[derive(Args)]
pub struct Rollback {
    /// The parameter's name under the path
    #[arg(long, default_value = MAIN_NAME)]
    pub name: String,
    /// The version to go back to [default: the one before the current version]
    #[arg(long, value_name = "N")]
    pub to: Option<i64>,
    /// Go back to what was stored at this time: 2026-03-04T10:15:00Z, or 90m, 2h or 3d ago. Required with many places
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "to")]
    pub before: Option<DateTime<Utc>>,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub places: PlaceFlags,
}

#[derive(Args)]
#[command(group(ArgGroup::new("input").required(true).args(["report", "since"])))]
pub struct UndoArgs {
    /// A JSON report, such as `apply` saves
    pub report: Option<PathBuf>,
    /// Undo what the function's log shows since this time: 2026-03-04T10:15:00Z, or 90m, 2h or 3d ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<DateTime<Utc>>,
    /// With --since: leave out the changes after this time
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "report")]
    pub until: Option<DateTime<Utc>>,
    /// Only this key. Repeat it for several
    #[arg(long)]
    pub key: Vec<String>,
    #[command(flatten)]
    pub names: Selection,
    /// Show the plan, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub output: Format,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub places: PlaceFlags,
}

fn time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Ok(time.to_utc());
    }
    // To humantime `M` is months, which nobody who writes `90M` means.
    let ago = humantime::parse_duration(text.trim_end_matches("ago").trim())
        .ok()
        .filter(|_| !text.contains('M'));
    let time = ago.and_then(|ago| Utc::now().checked_sub_signed(TimeDelta::from_std(ago).ok()?));
    time.ok_or("give a time with its zone, as in 2026-03-04T10:15:00Z, or how long ago, as in 90m, 2h or 3d")
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub scope: Scope,
    /// Exit with 2 if there are changes or a `required` finding
    #[arg(long)]
    pub detailed_exitcode: bool,
    #[command(flatten)]
    pub gate: Gate,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub places: PlaceFlags,
}

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub places: PlaceFlags,
}

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    pub stack: StackName,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub output: Format,
    #[command(flatten)]
    pub places: PlaceFlags,
}

#[derive(Args)]
pub struct CoverageArgs {
    /// A policy file, in place of the stored policy. Repeat it for several, and for their tables
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    #[command(flatten)]
    pub names: Selection,
    /// A key to count. Repeat it for several [default: those under `require`, else all that the policy wants]
    #[arg(long)]
    pub key: Vec<String>,
    /// Show the figures for each value of this key, and count the key too. Repeat it for several
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    pub by: Vec<String>,
    /// Show the change since an earlier `--output json`
    #[arg(long, value_name = "FILE")]
    pub compare: Option<PathBuf>,
    /// Exit with 2 if any key is on less than this share of the vCPUs or of the GiB
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub fail_under: Option<f64>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub output: CoverageFormat,
    #[command(flatten)]
    pub places: PlaceFlags,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or("give a number from 0 to 100, such as 95 or 99.5")
}

#[derive(Args)]
pub struct BillingArgs {
    /// A key to check. Repeat it for several [default: those that the policy names]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub key: Vec<String>,
    /// A policy file, in place of the stored policy. Repeat it for several, and for their tables
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    /// Ask, and activate the inactive keys as cost allocation tags
    #[arg(long)]
    pub activate: bool,
    /// Do not ask. Without this or a terminal, nothing is activated
    #[arg(long, short, requires = "activate")]
    pub yes: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub output: Format,
}

#[derive(Args)]
pub struct Explain {
    /// An instance, volume, interface or snapshot id, an ASG's name, or a node's name or provider id
    pub resource: String,
    /// A policy file, in place of the stored policy. Repeat it for several, and for their tables
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    /// Only this key. Repeat it for several
    #[arg(long)]
    pub key: Vec<String>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub output: ExplainFormat,
}

#[derive(Args)]
#[command(mut_arg("fail_on", |flag| flag.requires("dry_run")))]
pub struct Push {
    /// A policy, a table as CSV, or a policy and its tables
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The parameter's name under the path. With several files, it names the policy [default: policy, or a table's file name]
    #[arg(long)]
    pub name: Option<String>,
    /// Store it as a SecureString under this KMS key. Without it, a SecureString gets SSM's default key
    #[arg(long, value_name = "KEY")]
    pub kms_key: Option<String>,
    /// Show the plan, and store nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The output format, with --dry-run
    #[arg(long, value_enum, default_value_t, requires = "dry_run")]
    pub output: Format,
    #[command(flatten)]
    pub gate: Gate,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub places: PlaceFlags,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["all", "cluster", "asg", "dead_letters"])))]
pub struct Replay {
    /// Every node group: a sweep
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub names: Selection,
    /// Move the dead letters back to the queue
    #[arg(long, conflicts_with_all = ["dry_run", "output", "nodegroup", "namespace"])]
    pub dead_letters: bool,
    /// The function only plans, and writes nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub output: Format,
    #[command(flatten)]
    pub stack: StackName,
}
