//! AWS's config files. The SDK is stricter with them than the AWS CLI, and passes over some faults in silence.

use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;

use aws_config::profile::{self, ProfileFileLoadError, ProfileSet};
use nodetag_core::model::text::quote;
use nodetag_core::model::{ErrorClass, OperationError, ShellCommand};

use crate::error::causes;

/// Each file's variable, and its default name.
const FILES: [(&str, &str); 2] = [
    ("AWS_CONFIG_FILE", "config"),
    ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
];
/// Beside letters and digits, what the SDK allows in a section's name.
const NAME_CHARACTERS: &str = "_-/.%@:+";

pub(super) struct ProfileFiles {
    profile: String,
    parsed: Result<ProfileSet, ProfileFileLoadError>,
}

impl ProfileFiles {
    pub async fn load(profile: Option<&str>) -> Self {
        let named = profile.map(str::to_owned).or(env::var("AWS_PROFILE").ok());
        let profile = named.unwrap_or_else(|| "default".to_owned());
        let (system, environment, files) = Default::default();
        let parsed =
            profile::load(&system, &environment, &files, Some(profile.clone().into())).await;
        Self { profile, parsed }
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.parsed.as_ref().ok()?.get(name)
    }

    /// For a sign-in that has failed with these words: the fault in the files, if they have one that explains it.
    pub fn why_unreadable(&self, said: &str) -> Option<OperationError> {
        let cause = match &self.parsed {
            Err(error) => causes(error)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            Ok(_) => paths().find_map(|path| self.silent_fault(path, said))?,
        };
        let export = ShellCommand::new("aws configure export-credentials")
            .option("--profile", [&self.profile])
            .option("--format", ["env"]);
        let message = format!(
            "the AWS SDK cannot read your configuration: {cause}. Fix that; or run `eval \"$({export})\"`, \
             and then give --region and no --profile"
        );
        Some(OperationError::new(ErrorClass::Denied, message))
    }

    fn silent_fault(&self, path: PathBuf, said: &str) -> Option<String> {
        let file = path.display();
        let text = match std::fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => return Some(format!("{file}: {error}")),
        };
        let is_odd = |name: &&str| {
            name.contains(|c: char| !c.is_ascii_alphanumeric() && !NAME_CHARACTERS.contains(c))
        };
        let is_needed = |name: &&str| {
            let name = name.trim_matches(['"', '\'']);
            name == self.profile || said.contains(name)
        };
        let name = text
            .lines()
            .filter_map(section_name)
            .filter(is_odd)
            .find(is_needed)?;
        Some(format!(
            "{file} has the name {}, and the SDK accepts only letters, digits and `{NAME_CHARACTERS}`",
            quote(name)
        ))
    }
}

fn paths() -> impl Iterator<Item = PathBuf> {
    FILES.into_iter().filter_map(|(variable, name)| {
        let in_home = || Some(env::home_dir()?.join(".aws").join(name));
        env::var_os(variable).map(PathBuf::from).or_else(in_home)
    })
}

/// Of a line such as `[profile prod]`.
fn section_name(line: &str) -> Option<&str> {
    let (inside, _) = line.trim().strip_prefix('[')?.split_once(']')?;
    let kinds = ["profile ", "sso-session ", "services "].iter();
    let mut names = kinds.filter_map(|kind| inside.trim().strip_prefix(kind));
    Some(names.next().unwrap_or(inside).trim())
}
