//! The document that `verify` gives: where it ran, what it saw, and what it did not check.

use serde::Serialize;

use super::cleanup::Cleaned;
use super::outcome::{Outcome, State};
use super::preflight::Preflight;
use super::steps::Steps;
use crate::model::text::format_timestamp;
use crate::model::{AccountRegion, ShellCommand};
use crate::policy::probe::Probe;
use crate::report::PolicyVersion;

#[derive(Debug, Serialize)]
pub struct Evidence {
    pub version: u32,
    pub account: String,
    pub region: String,
    pub cluster: String,
    pub nodegroup: String,
    pub key: String,
    pub started_at: String,
    /// Of nodetag's command line.
    pub command_version: &'static str,
    /// This and the rest but `cleanup` are empty for `--cleanup`.
    pub deployed_version: Option<String>,
    pub stack: Option<String>,
    pub policy: Vec<PolicyVersion>,
    pub steps: Vec<Outcome>,
    pub cleanup: Cleaned,
    pub not_checked: Vec<NotChecked>,
}

#[derive(Debug, Serialize)]
pub struct NotChecked {
    pub what: &'static str,
    pub how: &'static str,
    pub command: Option<ShellCommand>,
}

impl Evidence {
    pub fn of_cleanup(place: &AccountRegion, probe: &Probe, cleanup: Cleaned) -> Self {
        Self {
            version: 1,
            account: place.account.clone(),
            region: place.region.clone(),
            cluster: probe.cluster.clone(),
            nodegroup: probe.nodegroup.clone(),
            key: probe.key.clone(),
            started_at: format_timestamp(probe.started_at),
            command_version: env!("CARGO_PKG_VERSION"),
            deployed_version: None,
            stack: None,
            policy: Vec::new(),
            steps: Vec::new(),
            cleanup,
            not_checked: Vec::new(),
        }
    }

    pub fn new(preflight: &Preflight, steps: &Steps, cleanup: Cleaned) -> Self {
        let Preflight { facts, probe, .. } = preflight;
        let stored = facts.policy.iter().flatten();
        Self {
            deployed_version: facts.deployed().map(|stack| stack.version().to_string()),
            stack: Some(facts.stack_name.clone()),
            policy: stored.map(PolicyVersion::of).collect(),
            steps: steps.outcomes().to_vec(),
            not_checked: not_checked(preflight, steps),
            ..Self::of_cleanup(&facts.place, probe, cleanup)
        }
    }

    /// A skipped step has shown nothing, so it does not pass either.
    pub fn has_passed(&self) -> bool {
        let mut states = self.steps.iter().map(|outcome| outcome.state);
        states.all(|state| state == State::Ok) && self.cleanup.state == State::Ok
    }
}

fn not_checked(preflight: &Preflight, steps: &Steps) -> Vec<NotChecked> {
    let Preflight { facts, probe, .. } = preflight;
    let mut list = Vec::new();
    if steps.has_lacked_nodes() {
        list.push(NotChecked {
            what: "Instances and volumes",
            how: "The group had none that stayed. Verify one that has a node.",
            command: None,
        });
    }
    let no_such_group = ShellCommand::new("nodetag replay")
        .option("--cluster", [&probe.cluster])
        .flag("--nodegroup no-such-group");
    list.extend([
        NotChecked {
            what: "Which event brought the tag",
            how: "A sweep or a launch during the test can hide a broken step. If one happened, verify again.",
            command: None,
        },
        NotChecked {
            what: "Other kinds of group, and your policy's own keys",
            how: "If the function can tag them all, this shows no changes after a sweep:",
            command: Some(facts.on_path(ShellCommand::new("nodetag plan"))),
        },
        NotChecked {
            what: "The schedule",
            how: "The line `last sweep` should be ok in:",
            command: Some(facts.on_stack("nodetag doctor")),
        },
        NotChecked {
            what: "Alarms",
            how: "This fails on purpose, so `nodetag-function-errors` should notify you:",
            command: Some(facts.here(no_such_group)),
        },
        NotChecked {
            what: "A launch",
            how: "Add a node to a group whose volumes your policy tags. Two minutes later, its root volume should have those tags:",
            command: Some(facts.on_path(ShellCommand::new("nodetag explain VOLUME_ID"))),
        },
    ]);
    list
}
