//! The commands that mend a link. Each says where it acts.

use super::facts::{Facts, Stack};
use crate::model::{AllowedKeys, ShellCommand};
use crate::policy::probe::Probe;

pub const DEFAULT_STACK: &str = "nodetag";
const STACK_SET_PROFILE: &str = "PROFILE_FOR_THE_STACK_SET";

impl ShellCommand {
    pub(super) fn stack_instances(stack_set: &str, account: &str) -> Self {
        Self::new("aws cloudformation list-stack-instances")
            .option("--stack-set-name", [stack_set])
            .option("--stack-instance-account", [account])
            .option("--profile", [STACK_SET_PROFILE])
    }
}

/// SAM splits an override at spaces, unless its value is in quotes of its own.
fn sam_override((name, value): (&str, &str)) -> String {
    if value.contains([' ', '"', '\'']) {
        format!("{name}=\"{}\"", value.replace('"', "\\\""))
    } else {
        format!("{name}={value}")
    }
}

/// The AWS CLI would read a comma as the start of another field.
fn shorthand_value(value: &str) -> String {
    if value.contains([',', ' ', '"', '\'', '[', '{', '=']) {
        format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
    } else {
        value.to_owned()
    }
}

fn previous_value((name, _): (&str, &str)) -> String {
    format!("ParameterKey={name},UsePreviousValue=true")
}

fn unchanged<'a>(
    stack: &'a Stack,
    changed: &[(&str, &str)],
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let all = stack.parameters.iter();
    let others = all.filter(|(name, _)| changed.iter().all(|(other, _)| other != name));
    others.map(|(name, value)| (name.as_str(), value.as_str()))
}

impl Facts {
    /// With the profile and the region: the SAM CLI does not follow `AWS_REGION`.
    pub(crate) fn here(&self, fix: ShellCommand) -> ShellCommand {
        fix.option("--profile", &self.profile)
            .option("--region", [&self.place.region])
    }

    /// A command with one option.
    pub(crate) fn command(
        &self,
        command: &'static str,
        option: &'static str,
        value: &str,
    ) -> ShellCommand {
        self.here(ShellCommand::new(command).option(option, [value]))
    }

    /// For a command that takes `--stack-name`.
    pub(crate) fn on_stack(&self, command: &'static str) -> ShellCommand {
        let name = (self.stack_name != DEFAULT_STACK).then_some(&self.stack_name);
        self.here(ShellCommand::new(command).option("--stack-name", name))
    }

    /// For a command that reads the policy, and does not look its path up in the stack.
    pub(crate) fn on_path(&self, fix: ShellCommand) -> ShellCommand {
        self.here(fix)
            .option("--ssm-path", self.path.as_non_default())
    }

    pub fn cleanup(&self, probe: &Probe) -> ShellCommand {
        self.on_path(probe.cleanup())
    }

    /// `list` is the stack's `AllowedTagKeys`. A key's own commas and wildcards must not allow more, so each becomes `?`.
    pub(crate) fn allow_keys(&self, list: &str, keys: &[String]) -> ShellCommand {
        let patterns = keys.iter().map(|key| key.replace([',', '*', '$'], "?"));
        let wider = Vec::from_iter([list.to_owned()].into_iter().chain(patterns)).join(",");
        self.deploy(&[(AllowedKeys::PARAMETER, &wider)])
    }

    /// SAM would replace such a stack's template, and with it delete the organization's policy.
    fn plain_stack(&self) -> Option<&Stack> {
        self.deployed()
            .filter(|stack| stack.parameters.contains_key("CodeBucketPrefix"))
    }

    /// For a plain stack.
    fn update(&self, stack: &Stack, changed: &[(&str, &str)]) -> ShellCommand {
        let set = |(name, value)| {
            format!(
                "ParameterKey={name},ParameterValue={}",
                shorthand_value(value)
            )
        };
        let others = unchanged(stack, changed);
        let changed = changed.iter().copied();
        let Some(stack_set) = stack.stack_set() else {
            let update = ShellCommand::new("aws cloudformation update-stack")
                .option("--stack-name", [&stack.name])
                .flag("--use-previous-template --capabilities CAPABILITY_IAM");
            let parameters = changed.map(set).chain(others.map(previous_value));
            return self.here(update).option("--parameters", parameters);
        };
        // An override that is left out ends, and these decide what the function may write.
        let switches = others.filter(|(name, value)| match *name {
            AllowedKeys::PARAMETER => *value != "*",
            _ => *name == "ReportOnly" || name.starts_with("Enable"),
        });
        let overrides = changed.chain(switches).map(set);
        let account = format!("Accounts={}", self.place.account);
        ShellCommand::new("aws cloudformation update-stack-instances")
            .option("--stack-set-name", [stack_set])
            .option("--profile", [STACK_SET_PROFILE])
            .option("--deployment-targets", [account])
            .option("--regions", [&self.place.region])
            .option("--parameter-overrides", overrides)
    }

    fn sam_build(&self) -> ShellCommand {
        let architecture = self
            .deployed()
            .and_then(|stack| stack.parameter("Architecture"));
        let architecture = architecture.map(|value| sam_override(("Architecture", value)));
        ShellCommand::new("sam build").option("--parameter-overrides", architecture)
    }

    fn sam_deploy(&self, changed: &[(&str, &str)]) -> ShellCommand {
        let stack = self.deployed().into_iter();
        let others = stack.flat_map(|stack| unchanged(stack, changed));
        // An empty one is the template's default.
        let kept = others.filter(|(_, value)| !value.is_empty());
        let overrides = changed.iter().copied().chain(kept).map(sam_override);
        self.on_stack("sam deploy")
            .option("--parameter-overrides", overrides)
    }

    /// A deployment with the stack's own parameters, but for these.
    pub(crate) fn deploy(&self, changed: &[(&str, &str)]) -> ShellCommand {
        match self.plain_stack() {
            Some(stack) => self.update(stack, changed),
            None => self.sam_build().then(self.sam_deploy(changed)),
        }
    }

    /// It is to be run beside the newer release's files, or in a checkout of it.
    pub(super) fn upgrade(&self) -> ShellCommand {
        let Some(stack) = self.plain_stack() else {
            return self.deploy(&[]);
        };
        let Some(stack_set) = stack.stack_set() else {
            let deploy = self.command("aws cloudformation deploy", "--stack-name", &stack.name);
            return deploy
                .flag("--template-file nodetag-template.yaml --capabilities CAPABILITY_IAM");
        };
        ShellCommand::new("aws cloudformation update-stack-set")
            .option("--stack-set-name", [stack_set])
            .option("--profile", [STACK_SET_PROFILE])
            .flag("--template-body file://nodetag-template.yaml --capabilities CAPABILITY_IAM")
            .flag("--operation-preferences FailureTolerancePercentage=100,MaxConcurrentCount=5")
            .option("--parameters", unchanged(stack, &[]).map(previous_value))
    }

    /// A deployment does not undo changes made outside CloudFormation. The build comes first, as it can fail.
    pub(super) fn recreate(&self) -> ShellCommand {
        let Some(stack) = self.plain_stack() else {
            let deleted = self.sam_build().then(self.on_stack("sam delete"));
            return deleted.then(self.sam_deploy(&[]));
        };
        // Its release's files are not at hand here, so it cannot be made again: this shows what to restore.
        let show = match stack.status.as_str() {
            "ROLLBACK_COMPLETE" => "aws cloudformation describe-stack-events",
            _ => "aws cloudformation detect-stack-drift",
        };
        self.command(show, "--stack-name", &stack.name)
    }
}
