//! Reads `match` and `except`.

use std::collections::BTreeMap;

use super::scalars::Sought;
use super::yaml::{Node, Pair, Result, Value};
use super::{Notes, tags, warnings};
use crate::model::text::{format_suggestion, quote};
use crate::model::{GroupKind, ValidationError};
use crate::policy::Match;
use crate::policy::pattern::Patterns;

pub const FIELDS: [&str; 10] = [
    "kind",
    "account",
    "region",
    "cluster",
    "nodegroup",
    "asg",
    "namespace",
    "labels",
    "tags",
    "cluster_tags",
];

pub fn read(node: &Node, field: &str, notes: &mut Notes) -> Result<Match> {
    let mut scope = Match::default();
    let pairs = node
        .filled(field)?
        .map(field, &format!("{field}: {{cluster: prod-*}}"))?;
    for pair in pairs {
        let result = read_field(&mut scope, pair, field, notes);
        notes.keep(result);
    }
    Ok(scope)
}

/// Warns of each field that none of the kinds has. `node` is a `match`, or an `except` with its items.
pub fn warn_of_other_kinds(node: &Node, scopes: &[Match], kinds: &[GroupKind], notes: &mut Notes) {
    for (item, scope) in node.items().iter().zip(scopes) {
        let Value::Map(pairs) = &item.value else {
            continue;
        };
        let fits = |kind: &GroupKind| scope.kind.iter().all(|named| named.matches(kind.name()));
        let kinds: Vec<_> = kinds.iter().copied().filter(fits).collect();
        for pair in pairs.iter() {
            if let Some(doubt) = warnings::field_of_other_kinds(&pair.key, &kinds) {
                notes.warn(pair.refuse(doubt));
            }
        }
    }
}

fn read_field(scope: &mut Match, pair: &Pair, field: &str, notes: &mut Notes) -> Result<()> {
    let name = &*pair.key;
    let node = &pair.value;
    let mut names = |doubt: fn(&str) -> Option<ValidationError>| {
        node.warn_of(name, doubt, notes);
        node.patterns(name, Sought::Names, notes).map(Some)
    };
    match name {
        "account" => scope.account = names(warnings::account)?,
        "region" => scope.region = names(warnings::region)?,
        "cluster" => scope.cluster = names(|_| None)?,
        "nodegroup" => scope.nodegroup = names(|_| None)?,
        "asg" => scope.asg = names(|_| None)?,
        "namespace" => scope.namespace = names(|_| None)?,
        "kind" => scope.kind = Some(kinds(node, notes)?),
        "labels" => scope.labels = values_by_key(node, name, notes)?,
        "tags" => scope.tags = values_by_key(node, name, notes)?,
        "cluster_tags" => scope.cluster_tags = values_by_key(node, name, notes)?,
        _ => return Err(pair.unknown(&format!("`{field}`"), &FIELDS)),
    }
    Ok(())
}

fn kinds(node: &Node, notes: &mut Notes) -> Result<Patterns> {
    let patterns = node.patterns("kind", Sought::Names, notes)?;
    for (word, item) in node.words("kind")? {
        let word = word.strip_prefix('!').unwrap_or(word);
        let one = Patterns::new([word]);
        if !GroupKind::ALL.into_iter().any(|kind| one.takes(kind)) {
            let fix = format_suggestion(word, &GroupKind::ALL.map(GroupKind::name));
            notes.refuse(item.refuse(format!("{} is not a kind of node group", quote(word)), fix));
        }
    }
    Ok(patterns)
}

fn values_by_key(
    node: &Node,
    field: &str,
    notes: &mut Notes,
) -> Result<BTreeMap<String, Patterns>> {
    let mut values = BTreeMap::new();
    for pair in node
        .filled(field)?
        .map(field, &format!("{field}: {{KEY: \"*\"}}"))?
    {
        let key = tags::check_exact(&pair.key, &format!("`{field}` in a match"));
        notes.keep(key.map_err(|mistake| pair.refuse(mistake)));
        notes.links.add_compared(pair);
        let patterns = pair.value.patterns(&pair.key, Sought::Values, notes);
        values.extend(
            notes
                .keep(patterns)
                .map(|patterns| (pair.key.to_string(), patterns)),
        );
    }
    Ok(values)
}
