//! YAML or JSON as a tree that keeps each scalar's text and position, within fixed limits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};

use super::syntax;
use crate::model::ValidationError;
use crate::model::text::quote;
use crate::policy::MAX_SIZE;
use crate::policy::diagnostic::Located;

pub const MAX_DEPTH: usize = 32;
/// Keys and values in a whole policy, with aliases expanded. Long text counts once more for every 64 bytes.
const MAX_VALUES: usize = 100_000;

pub type Result<T> = std::result::Result<T, Located>;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub span: Range<usize>,
    pub line: usize,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Text { text: Rc<str>, quote: bool },
    List(Rc<[Node]>),
    Map(Rc<[Pair]>),
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub key: Rc<str>,
    pub key_span: Range<usize>,
    pub key_is_quoted: bool,
    pub line: usize,
    pub value: Node,
}

#[derive(Default)]
pub struct Budget {
    values: usize,
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.values > MAX_VALUES
    }

    fn spend(&mut self, values: usize, span: &Range<usize>) -> Result<()> {
        self.values += values;
        if self.is_spent() {
            let cause =
                format!("the policy has more than {MAX_VALUES} values, with its aliases expanded");
            return Err(ValidationError::new(
                cause,
                "use fewer aliases, or patterns in place of long lists",
            )
            .at(span));
        }
        Ok(())
    }
}

/// The documents that are not empty.
pub fn parse(text: &str, budget: &mut Budget) -> Result<Vec<Node>> {
    if text.len() > MAX_SIZE {
        let cause = format!("the policy is larger than {} KiB", MAX_SIZE / 1024);
        return Err(
            ValidationError::new(cause, "check that this is the right file, or split it")
                .at(&(0..0)),
        );
    }
    syntax::check_characters(text)?;
    let mut builder = Builder {
        text,
        parser: Parser::new_from_str(text),
        anchors: BTreeMap::new(),
        budget,
    };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(documents),
            (
                Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. },
                _,
            ) => {}
            (event, span) => documents.extend(
                Some(builder.node(event, span, 0)?).filter(|n| !matches!(n.value, Value::Null)),
            ),
        }
    }
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchored node, and what an alias of it costs.
    anchors: BTreeMap<usize, (Node, usize)>,
    budget: &'a mut Budget,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(event) => event.map_err(|error| syntax::explain(&error, self.text)),
            None => Err(ValidationError::new("the text ends early", "complete it")
                .at(&(self.text.len()..self.text.len()))),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node> {
        let line = span.start.line();
        let spent_before = self.budget.values;
        let mut bytes = span.byte_range().unwrap_or_default();
        if depth > MAX_DEPTH {
            return Err(syntax::too_deep(MAX_DEPTH).at(&bytes));
        }
        let is_text = event
            .tag()
            .is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        if let Some(tag) = event.tag().filter(|_| !is_text) {
            return Err(unquoted_exclusion(tag).at(&span
                .tag_span()
                .and_then(|span| span.byte_range())
                .unwrap_or(bytes)));
        }
        self.budget.spend(
            1 + event.scalar().map_or(0, |(text, _)| text.len() / 64),
            &bytes,
        )?;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, &bytes),
            Event::Scalar { value, style, .. } => {
                let quote = is_text || !matches!(style, ScalarStyle::Plain { .. });
                match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if !quote => Value::Null,
                    text if !quote && text.starts_with(['“', '”', '‘', '’', '„']) => {
                        let cause = "YAML takes curly quotes as part of the text";
                        return Err(
                            ValidationError::new(cause, "use straight quotes: \"…\"").at(&bytes)
                        );
                    }
                    text => Value::Text {
                        text: text.into(),
                        quote,
                    },
                }
            }
            Event::SequenceStart { .. } => Value::List(self.children(depth, &mut bytes)?.into()),
            _ => Value::Map(pairs(&self.children(depth, &mut bytes)?)?.into()),
        };
        let node = Node {
            value,
            span: bytes,
            line,
        };
        if let Some(anchor) = anchor {
            self.anchors
                .insert(anchor, (node.clone(), self.budget.values - spent_before));
        }
        Ok(node)
    }

    fn children(&mut self, depth: usize, bytes: &mut Range<usize>) -> Result<Vec<Node>> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, end) => {
                    bytes.end = end.byte_range().map_or(bytes.end, |end| end.end);
                    return Ok(children);
                }
                (event, span) => children.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn alias(&mut self, anchor: usize, span: &Range<usize>) -> Result<Node> {
        let Some((node, cost)) = self.anchors.get(&anchor) else {
            return Err(
                ValidationError::new("this alias is inside its own anchor", "move it out").at(span),
            );
        };
        self.budget.spend(*cost, span)?;
        Ok(node.clone())
    }
}

fn unquoted_exclusion(tag: &Tag) -> ValidationError {
    let written = tag.original();
    let fix = format!("put it in quotes: {}", quote(&format!("\"{written}\"")));
    ValidationError::new(
        format!(
            "YAML reads an unquoted {} as a type, not as text",
            quote(&written)
        ),
        fix,
    )
}

/// Pairs keys with values. What `<<` merges in gives way to the map's own keys.
fn pairs(keys_and_values: &[Node]) -> Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    let mut merged = Vec::new();
    let mut seen = BTreeSet::new();
    for [key, value] in keys_and_values.as_chunks().0 {
        let Value::Text {
            text,
            quote: is_quoted,
        } = &key.value
        else {
            let fix = "put it in quotes; a placeholder has single braces, as in \"{cluster}\"";
            return Err(ValidationError::new("a key must be text", fix).at(&key.span));
        };
        if !seen.insert(text.clone()) {
            return Err(ValidationError::new(
                format!("{} is repeated", quote(text)),
                "keep one of them",
            )
            .at(&key.span));
        }
        if &**text == "<<" && !is_quoted {
            for node in value.items() {
                let Value::Map(more) = &node.value else {
                    return Err(ValidationError::new(
                        "`<<` merges maps only",
                        "give it the alias of a map",
                    )
                    .at(&key.span));
                };
                merged.extend(more.iter().cloned());
            }
            continue;
        }
        let mut value = value.clone();
        if value.span.is_empty() {
            value.span = key.span.clone();
        }
        pairs.push(Pair {
            key: text.clone(),
            key_span: key.span.clone(),
            key_is_quoted: *is_quoted,
            line: key.line,
            value,
        });
    }
    pairs.extend(
        merged
            .into_iter()
            .filter(|pair| seen.insert(pair.key.clone())),
    );
    Ok(pairs)
}

impl Node {
    /// A list's items. Anything else is a list of one.
    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value {
            items
        } else {
            std::slice::from_ref(self)
        }
    }
}
