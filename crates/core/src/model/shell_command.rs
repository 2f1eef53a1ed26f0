//! A remediation command. Its arguments are shell-quoted, so it is safe to paste.

use std::fmt;

use super::text::escape_control_chars;

/// A shell command line.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct ShellCommand(String);

impl ShellCommand {
    /// `command` is not quoted, so it must be a static string.
    pub fn new(command: &'static str) -> Self {
        Self(command.to_owned())
    }

    /// Appends the option `name` with `values`, or nothing if `values` is empty.
    pub fn option(
        self,
        name: &'static str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let values = Vec::from_iter(values);
        match &values[..] {
            [] => self,
            // As a separate argument, the value would be parsed as another option.
            [value] if value.as_ref().starts_with('-') => {
                self.argument(&format!("{name}={}", value.as_ref()))
            }
            _ => values.iter().fold(self.flag(name), |command, value| {
                command.argument(value.as_ref())
            }),
        }
    }

    pub fn argument(self, argument: &str) -> Self {
        Self(format!("{self} {}", quote_argument(argument)))
    }

    /// Returns an empty command that collects options to pass to `with`.
    pub fn options() -> Self {
        Self::new("")
    }

    pub fn with(self, options: &Self) -> Self {
        Self(format!("{self}{options}"))
    }

    pub fn flag(self, name: &'static str) -> Self {
        Self(format!("{self} {name}"))
    }

    pub(crate) fn then(self, next: Self) -> Self {
        Self(format!("{self} && {next}"))
    }
}

/// Shell-quotes `argument` if necessary. `shlex` alone would also quote each `=`.
fn quote_argument(argument: &str) -> String {
    let is_shell_safe = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    if !argument.is_empty() && argument.chars().all(is_shell_safe) {
        return argument.to_owned();
    }
    shlex::try_quote(&escape_control_chars(argument))
        .unwrap_or_default()
        .into_owned()
}

impl fmt::Display for ShellCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn value_with_leading_dash_is_joined_to_its_option() {
        let command = ShellCommand::new("nodetag").option("--a", ["-x"]);
        let command = command
            .option("--b", ["y z", "w"])
            .option("--c", None::<&str>);
        assert_eq!(command.to_string(), "nodetag --a=-x --b 'y z' w");
    }
}
