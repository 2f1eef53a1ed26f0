//! The flags of `verify`.

use std::time::Duration;

use clap::Args;
use nodetag_core::input::selector::{Names, Selector};
use nodetag_core::model::ValidationError;
use nodetag_core::policy::probe;
use nodetag_core::verify::causes::LONGEST_TIMEOUT;

use super::{Format, StackName};

#[derive(Args)]
pub struct Verify {
    /// The node group's cluster
    #[arg(
        long,
        value_name = "NAME",
        required_unless_present = "cleanup",
        requires = "nodegroup"
    )]
    cluster: Option<String>,
    /// A managed node group that you can spare. Its nodes keep running
    #[arg(
        long,
        value_name = "NAME",
        required_unless_present = "cleanup",
        requires = "cluster"
    )]
    nodegroup: Option<String>,
    /// The test tag's key, which nothing else may use [default: NodetagCheck]
    #[arg(long, value_parser = probe::parse_key)]
    pub key: Option<String>,
    /// How long each step waits
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = timeout)]
    pub timeout: Duration,
    /// Do not ask. Without this or a terminal, nothing is written
    #[arg(long, short)]
    pub yes: bool,
    /// Only remove what a killed run has left. It does not ask
    #[arg(long)]
    pub cleanup: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub output: Format,
    #[command(flatten)]
    pub stack: StackName,
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let is_sensible = |timeout: &Duration| !timeout.is_zero() && *timeout <= LONGEST_TIMEOUT;
    let timeout = humantime::parse_duration(text).ok().filter(is_sensible);
    timeout.ok_or("give a time of up to an hour, with its unit, as in 90s or 10m")
}

impl Verify {
    /// The cluster and the node group. Only `--cleanup` can do without.
    pub fn group(&self) -> Result<Option<(&str, &str)>, ValidationError> {
        let (cluster, nodegroup) = (self.cluster.as_deref(), self.nodegroup.as_deref());
        if cluster.is_some() {
            Selector::named(Names {
                cluster,
                nodegroup,
                ..Names::default()
            })?;
        }
        Ok(cluster.zip(nodegroup))
    }
}
