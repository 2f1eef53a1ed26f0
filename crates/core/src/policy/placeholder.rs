//! Values with placeholders, such as `{cluster}-{label:team|none}`.

use std::fmt;

use strum::{Display, EnumString, VariantNames};

use crate::model::tag::MAX_VALUE_LENGTH;
use crate::model::{TagValue, ValidationError};

/// In bytes. Placeholders can be longer than their values, so the exact limit is checked later.
const MAX_SOURCE: usize = 16 * MAX_VALUE_LENGTH;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Field {
    Cluster,
    Nodegroup,
    Asg,
    Account,
    Region,
    Label,
    NodegroupTag,
    ClusterTag,
    Tag,
    InstanceId,
    InstanceType,
    Zone,
    Lifecycle,
    Namespace,
    Claim,
}

impl Field {
    pub fn is_per_instance(self) -> bool {
        matches!(
            self,
            Self::InstanceId | Self::InstanceType | Self::Zone | Self::Lifecycle | Self::Claim
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholder {
    pub(crate) field: Field,
    /// The label or tag to read. Empty for the fields that take none.
    pub(crate) key: String,
    pub(crate) fallback: Option<String>,
}

impl Placeholder {
    pub(super) fn parse(inside: &str) -> Result<Self, ValidationError> {
        if inside.contains('{') {
            return Err(ValidationError::new(
                "a placeholder cannot hold another",
                "give it a fallback of plain text",
            ));
        }
        let (head, fallback) = inside
            .split_once('|')
            .map_or((inside, None), |(head, rest)| (head, Some(rest)));
        let (name, key) = head
            .split_once(':')
            .map_or((head, None), |(name, key)| (name, Some(key)));
        let Ok(field) = name.parse() else {
            let mut unknown = ValidationError::unknown_name(name, "a placeholder", Field::VARIANTS);
            unknown.help += r"; for a plain brace write `\{`";
            return Err(unknown);
        };
        let keyed = matches!(
            field,
            Field::Label | Field::NodegroupTag | Field::ClusterTag | Field::Tag
        );
        if !keyed && key.is_some() {
            let fix = format!("write `{{{name}}}`, or `{{{name}|fallback}}`");
            return Err(ValidationError::new(
                format!("the placeholder `{name}` takes no key"),
                fix,
            ));
        }
        let key = key.unwrap_or_default();
        if keyed && (key.is_empty() || key.trim() != key) {
            let cause = format!("the placeholder `{name}` needs a key, with no space around it");
            return Err(ValidationError::new(
                cause,
                format!("write `{{{name}:KEY}}`"),
            ));
        }
        Ok(Self {
            field,
            key: key.to_owned(),
            fallback: fallback.map(str::to_owned),
        })
    }
}

/// Without its braces and fallback.
impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.key.is_empty() { "" } else { ":" };
        write!(f, "{}{colon}{}", self.field, self.key)
    }
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Placeholder(Placeholder),
}

#[derive(Clone, Debug)]
pub struct Template(Vec<Part>);

/// What stands between the braces, if the text after a `{` is shaped like `word}`, `word:…}` or `word|…}`.
fn placeholder_shape(after_brace: &str) -> Option<&str> {
    let word = after_brace.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')?;
    let starts_well = after_brace.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if !starts_well || !after_brace[word..].starts_with(['}', ':', '|']) {
        return None;
    }
    after_brace.find('}').map(|end| &after_brace[..end])
}

impl Template {
    pub fn parse(source: &str) -> Result<Self, ValidationError> {
        if source.len() > MAX_SOURCE {
            let cause = format!(
                "the value has {} characters, and AWS allows {MAX_VALUE_LENGTH}",
                source.chars().count()
            );
            return Err(ValidationError::new(cause, "shorten it"));
        }
        let mut parts = Vec::new();
        let mut text = String::new();
        let mut rest = source;
        while let Some((before, after)) = rest.split_once('{') {
            rest = after;
            if let Some(before) = before.strip_suffix('\\') {
                text.extend([before, "{"]);
            } else if let Some(mistake) = foreign_syntax(before, after) {
                return Err(mistake);
            } else if let Some(inside) = placeholder_shape(after) {
                text.push_str(before);
                parts.extend([
                    Part::Text(std::mem::take(&mut text)),
                    Part::Placeholder(Placeholder::parse(inside)?),
                ]);
                rest = &after[inside.len() + 1..];
            } else {
                text.extend([before, "{"]);
            }
        }
        parts.push(Part::Text(text + rest));
        let template = Self(parts);
        template.check_fixed_text()?;
        Ok(template)
    }

    /// Refuses a value that is invalid even if each placeholder gives one character.
    fn check_fixed_text(&self) -> Result<(), ValidationError> {
        let shortest = self.0.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::Placeholder(_) => "-",
        });
        TagValue::parse(&shortest.collect::<String>()).map(drop)
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.0.iter().filter_map(|part| match part {
            Part::Placeholder(placeholder) => Some(placeholder),
            Part::Text(_) => None,
        })
    }

    /// If it is one placeholder, and no other text.
    pub(crate) fn only_placeholder(&self) -> Option<&Placeholder> {
        match &self.0[..] {
            [
                Part::Text(before),
                Part::Placeholder(only),
                Part::Text(after),
            ] => (before.is_empty() && after.is_empty()).then_some(only),
            _ => None,
        }
    }

    /// The text, or the first placeholder that has neither a value nor a fallback.
    pub fn render(
        &self,
        mut value_of: impl FnMut(&Placeholder) -> Option<String>,
    ) -> Result<String, &Placeholder> {
        let mut rendered = String::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => rendered += text,
                Part::Placeholder(p) => {
                    rendered += value_of(p).as_ref().or(p.fallback.as_ref()).ok_or(p)?
                }
            }
        }
        Ok(rendered)
    }
}

pub(crate) fn unexpanded(fix: &str) -> ValidationError {
    ValidationError::new(
        "`${…}` is Terraform's or a shell's, and nothing has expanded it",
        fix,
    )
}

/// `${x}` and `{{x}}` are other tools' placeholders, and must not pass as text.
fn foreign_syntax(before_brace: &str, after_brace: &str) -> Option<ValidationError> {
    if before_brace.ends_with('$') && after_brace.contains('}') {
        let fix = r"placeholders have no `$`: write `{cluster}`, or `$\{` for the text itself";
        return Some(unexpanded(fix));
    }
    (after_brace.starts_with('{') && after_brace.contains("}}")).then(|| {
        ValidationError::new(
            "SSM refuses `{{…}}`",
            "placeholders have single braces: write `{cluster}`",
        )
    })
}

/// As it was written, less any fallbacks.
impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Placeholder(placeholder) => write!(f, "{{{placeholder}}}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(source: &str) -> Result<String, String> {
        let template = Template::parse(source).unwrap();
        template
            .render(|p| (p.field == Field::Cluster).then(|| "prod".into()))
            .map_err(Placeholder::to_string)
    }

    #[test]
    fn placeholders_fallbacks_and_plain_braces() {
        for (source, expected) in [
            ("{cluster}-{label:a:b|x|y}-{asg|}", "prod-x|y-"),
            (
                r#"\{cluster} {"a": {"b": 1}} { cluster } {3} {cluster"#,
                r#"{cluster} {"a": {"b": 1}} { cluster } {3} {cluster"#,
            ),
            (r"$\{cluster} \n", r"${cluster} \n"),
            ("{cluster}aws:x", "prodaws:x"),
        ] {
            assert_eq!(rendered(source).as_deref(), Ok(expected));
        }
        assert_eq!(rendered("a{label:team}"), Err("label:team".into()));
    }
}
