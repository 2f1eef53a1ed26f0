//! The Parameter Store path that contains the policy's parameters.

use std::fmt;
use std::str::FromStr;

use super::text::quote;
use super::validation_error::ValidationError;

const DEFAULT_PATH: &str = "/nodetag";
/// The parameter that applies first.
pub const MAIN_NAME: &str = "policy";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyPath(String);

fn validate_name(name: &str) -> Result<(), ValidationError> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    if name
        .split('/')
        .all(|level| !level.is_empty() && level.chars().all(is_allowed))
    {
        return Ok(());
    }
    let help = "use letters, digits, `_`, `.` and `-`, with one `/` between levels";
    Err(ValidationError::new(
        format!("SSM does not allow the name {}", quote(name)),
        help,
    ))
}

impl FromStr for PolicyPath {
    type Err = ValidationError;

    fn from_str(path: &str) -> Result<Self, ValidationError> {
        let Some(levels) = path.trim_end_matches('/').strip_prefix('/') else {
            let message = format!(
                "{} is not a path under the root of Parameter Store",
                quote(path)
            );
            return Err(ValidationError::new(
                message,
                format!("write it like `{DEFAULT_PATH}`"),
            ));
        };
        if ["aws", "ssm"]
            .iter()
            .any(|reserved| levels.to_lowercase().starts_with(reserved))
        {
            let message = format!(
                "{} starts with `aws` or `ssm`, and SSM reserves such names",
                quote(path)
            );
            return Err(ValidationError::new(
                message,
                format!("choose another path, such as `{DEFAULT_PATH}`"),
            ));
        }
        validate_name(levels).map(|()| Self(format!("/{levels}")))
    }
}

impl Default for PolicyPath {
    fn default() -> Self {
        Self(DEFAULT_PATH.to_owned())
    }
}

impl fmt::Display for PolicyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl PolicyPath {
    pub(crate) fn to_relative_name<'a>(&self, parameter: &'a str) -> Option<&'a str> {
        parameter.strip_prefix(&self.0)?.strip_prefix('/')
    }

    pub(crate) fn contains(&self, parameter: &str) -> bool {
        self.to_relative_name(parameter).is_some()
    }

    /// Returns the full name of a parameter under this path. `name` may be relative or already fully qualified.
    pub fn resolve_name(&self, name: &str) -> Result<String, ValidationError> {
        let name = self.to_relative_name(name).unwrap_or(name);
        if name.starts_with('/') {
            let message = format!("{} is not under {self}", quote(name));
            return Err(ValidationError::new(
                message,
                format!("give the part after the path, such as `{MAIN_NAME}`"),
            ));
        }
        validate_name(name).map(|()| format!("{self}/{name}"))
    }

    /// Returns the path unless it is the default, for `--ssm-path` in a printed command.
    pub fn as_non_default(&self) -> Option<&str> {
        (self.0 != DEFAULT_PATH).then_some(&self.0)
    }

    pub fn is_main(&self, parameter: &str) -> bool {
        self.to_relative_name(parameter) == Some(MAIN_NAME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validates_paths_and_resolves_parameter_names() {
        let path: PolicyPath = "/team/tags/".parse().unwrap();
        assert!(
            path.contains("/team/tags/a/b")
                && !path.contains("/team/tagsx/a")
                && !path.contains("/team/tags")
        );
        assert_eq!(path.resolve_name("a/b").unwrap(), "/team/tags/a/b");
        assert_eq!(path.resolve_name("/team/tags/a").unwrap(), "/team/tags/a");
        assert!(path.resolve_name("/other/a").is_err() && path.resolve_name("a b").is_err());
        for invalid_path in ["", "/", "nodetag", "/a//b", "/aws/tags", "/SSM-tags"] {
            assert!(
                invalid_path.parse::<PolicyPath>().is_err(),
                "{invalid_path}"
            );
        }
    }
}
