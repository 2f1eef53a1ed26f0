//! The flags that several commands take.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use nodetag_core::input::selector::{Names, Selector};
use nodetag_core::model::ValidationError;

use crate::gate;

#[derive(Args)]
pub struct StackName {
    /// The CloudFormation stack that nodetag is deployed as
    #[arg(long, default_value = "nodetag", value_name = "NAME")]
    pub stack_name: String,
}

#[derive(Args)]
pub struct Scope {
    /// A policy file, in place of the stored policy. Repeat it for several, and for their tables
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    #[command(flatten)]
    pub names: Selection,
    /// Delete the tags that nodetag wrote and no rule wants, in every selected node group, even if no rule matches it
    #[arg(long)]
    pub prune: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub output: Format,
}

#[derive(Args)]
pub struct Selection {
    /// Only this cluster's node groups and storage
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Only this node group of the cluster
    #[arg(long, value_name = "NAME", requires = "cluster")]
    nodegroup: Option<String>,
    /// Only the cluster's storage in this namespace
    #[arg(
        long,
        value_name = "NAME",
        requires = "cluster",
        conflicts_with = "nodegroup"
    )]
    namespace: Option<String>,
    /// Only this ASG's node group
    #[arg(long, value_name = "NAME", conflicts_with_all = ["cluster", "nodegroup", "namespace"])]
    asg: Option<String>,
}

impl Selection {
    /// With no name, everything.
    pub fn selector(&self) -> Result<Selector, ValidationError> {
        Selector::named(Names {
            all: self.cluster.is_none() && self.asg.is_none(),
            cluster: self.cluster.as_deref(),
            nodegroup: self.nodegroup.as_deref(),
            namespace: self.namespace.as_deref().map(Some),
            asg: self.asg.as_deref(),
        })
    }
}

#[derive(Args)]
pub struct Gate {
    /// Exit with 2 if the plan has any of these: `changes`, or findings' codes, separated by commas
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = gate::choices(), hide_possible_values = true)]
    pub fail_on: Vec<String>,
}

#[derive(Args)]
pub struct Detail {
    /// With many places, show each place and group too
    #[arg(long, short)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct Consent {
    /// Do not ask. Without this or a terminal, nothing is written
    #[arg(long, short)]
    pub yes: bool,
    /// Refuse if the plan has more changes than this, in all places together
    #[arg(long, value_name = "N")]
    pub max_changes: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Markdown,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum CoverageFormat {
    #[default]
    Text,
    Json,
    Csv,
    Markdown,
    Html,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum ExplainFormat {
    #[default]
    Text,
    Json,
}
