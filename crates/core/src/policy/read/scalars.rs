//! Reads text, switches, choices, patterns and maps from the tree.

use super::yaml::{Node, Pair, Result, Value};
use super::{Notes, syntax, warnings};
use crate::model::ValidationError;
use crate::model::text::{format_suggestion, quote};
use crate::policy::diagnostic::Located;
use crate::policy::pattern::Patterns;
use crate::policy::placeholder;

/// What a pattern is matched against. It decides which words are more likely a habit than a name.
#[derive(Clone, Copy, PartialEq)]
pub enum Sought {
    Keys,
    Names,
    Values,
}

impl Node {
    pub fn refuse(&self, cause: impl Into<String>, fix: impl Into<String>) -> Located {
        ValidationError::new(cause, fix).at(&self.span)
    }

    fn wrong_shape(&self, field: &str, wanted: &str, fix: &str) -> Located {
        let found = match self.value {
            Value::Null => return self.refuse(format!("{} has no value", quote(field)), fix),
            Value::Text { .. } => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        self.refuse(format!("{} takes {wanted}, not {found}", quote(field)), fix)
    }

    pub fn text(&self, field: &str) -> Result<&str> {
        match &self.value {
            Value::Text { text, .. } => Ok(text),
            Value::Map(pairs)
                if matches!(
                    &**pairs,
                    [Pair {
                        value: Node {
                            value: Value::Null,
                            ..
                        },
                        ..
                    }]
                ) =>
            {
                Err(syntax::unquoted_placeholder().at(&self.span))
            }
            Value::Null => Err(self.wrong_shape(
                field,
                "text",
                "give it one after `: `; \"\" is an empty value",
            )),
            _ => Err(self.wrong_shape(
                field,
                "text",
                "write one value, in quotes if it starts with a bracket",
            )),
        }
    }

    pub fn switch(&self, field: &str) -> Result<bool> {
        let fix = format!("write `{field}: true` or `{field}: false`");
        let Value::Text { text, .. } = &self.value else {
            return Err(self.wrong_shape(field, "true or false", &fix));
        };
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.refuse(format!("{} is neither true nor false", quote(text)), fix)),
        }
    }

    pub fn list(&self, field: &str, fix: &str) -> Result<&[Node]> {
        if let Value::List(items) = &self.value {
            Ok(items)
        } else {
            Err(self.wrong_shape(field, "a list", fix))
        }
    }

    pub fn map(&self, field: &str, example: &str) -> Result<&[Pair]> {
        match &self.value {
            Value::Map(pairs) => Ok(pairs),
            _ => Err(self.wrong_shape(field, "a map", &format!("write it like `{example}`"))),
        }
    }

    /// A list of texts, or the one text that stands for a list of one.
    pub fn words(&self, field: &str) -> Result<Vec<(&str, &Node)>> {
        if matches!(self.value, Value::Null)
            || matches!(&self.value, Value::Map(pairs) if pairs.len() != 1)
        {
            return Err(self.wrong_shape(
                field,
                "text or a list",
                &format!("write `{field}: [a, b]`, or remove it"),
            ));
        }
        let mut words = Vec::new();
        for item in self.items() {
            let text = item.text(field)?;
            if text.contains("${") {
                return Err(
                    placeholder::unexpanded("write the name itself, or a pattern").at(&item.span),
                );
            }
            if text.contains(", ") || (text.contains(',') && !self.insists_on(item)) {
                let fix = format!("write a list: {}", quote(&format!("[{text}]")));
                return Err(item.refuse(
                    format!("{} would be read as one item, commas included", quote(text)),
                    fix,
                ));
            }
            words.push((text, item));
        }
        Ok(words)
    }

    /// An empty scope could mean everything or nothing, and a wrong guess tags the wrong nodes.
    pub fn filled(&self, field: &str) -> Result<&Self> {
        let is_empty = match &self.value {
            Value::Null => true,
            Value::Text { .. } => false,
            Value::List(items) => items.is_empty(),
            Value::Map(pairs) => pairs.is_empty(),
        };
        if is_empty {
            return Err(self.refuse(
                format!("`{field}` is empty"),
                "fill it in and check the indentation, or remove it",
            ));
        }
        Ok(self)
    }

    /// Tries each of its patterns, less any `!`.
    pub fn warn_of(
        &self,
        field: &str,
        doubt: fn(&str) -> Option<ValidationError>,
        notes: &mut Notes,
    ) {
        for (word, item) in self.words(field).unwrap_or_default() {
            if let Some(mistake) = doubt(word.strip_prefix('!').unwrap_or(word)) {
                notes.warn(mistake.at(&item.span));
            }
        }
    }

    /// Quotes inside a list say that a suspect word is meant as it stands.
    pub fn insists_on(&self, item: &Node) -> bool {
        matches!(
            (&self.value, &item.value),
            (Value::List(_), Value::Text { quote: true, .. })
        )
    }

    pub fn choices<T: Copy>(&self, field: &str, named: &[(&str, T)]) -> Result<Vec<T>> {
        let choose =
            |(word, node): (&str, &Node)| match named.iter().find(|(name, _)| *name == word) {
                Some((_, choice)) => Ok(*choice),
                None => {
                    let names: Vec<_> = named.iter().map(|(name, _)| *name).collect();
                    Err(node.refuse(
                        format!("`{field}` cannot be {}", quote(word)),
                        format_suggestion(word, &names),
                    ))
                }
            };
        self.words(field)?.into_iter().map(choose).collect()
    }

    pub fn patterns(&self, field: &str, sought: Sought, notes: &mut Notes) -> Result<Patterns> {
        let words = self.words(field)?;
        self.warn_of(field, warnings::pattern, notes);
        for (word, item) in words.iter().filter(|_| sought != Sought::Values) {
            notes.keep(self.check_pattern(word, item, sought));
        }
        Ok(Patterns::new(words.into_iter().map(|(word, _)| word)))
    }

    fn check_pattern(&self, word: &str, item: &Node, sought: Sought) -> Result<()> {
        if word.contains(',') {
            let cause = format!(
                "{} would be read as one pattern, commas included",
                quote(word)
            );
            return Err(item.refuse(
                cause,
                "write a list, as in [\"a\", \"b\"]; `?` matches a comma",
            ));
        }
        let name = word.strip_prefix('!').unwrap_or(word);
        if name.is_empty() || name.trim() != name {
            let cause = format!(
                "the pattern {} is empty, or starts or ends with a space",
                quote(word)
            );
            return Err(item.refuse(
                cause,
                "remove the space; \"*\" is everything and [] is nothing",
            ));
        }
        let is_habit = match word.to_lowercase().as_str() {
            "all" | "true" | "false" | ".*" => true,
            "yes" | "no" | "none" => sought == Sought::Keys,
            _ => false,
        };
        // A node group can well be called `all`. A key hardly is, and JSON quotes every word.
        let can_insist = sought == Sought::Names;
        if is_habit && !(can_insist && self.insists_on(item)) {
            let exact = if can_insist {
                format!("; [\"{word}\"] matches exactly that name")
            } else {
                String::new()
            };
            let fix = format!("write \"*\" for everything, or [] for nothing{exact}");
            return Err(item.refuse(
                format!("as a pattern, `{word}` matches only the text \"{word}\""),
                fix,
            ));
        }
        Ok(())
    }
}

impl Pair {
    pub fn refuse(&self, mistake: ValidationError) -> Located {
        mistake.at(&self.key_span)
    }

    pub fn unknown(&self, place: &str, fields: &[&str]) -> Located {
        self.refuse(ValidationError::unknown_name(
            &self.key,
            &format!("a field of {place}"),
            fields,
        ))
    }
}
