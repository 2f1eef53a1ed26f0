//! Reads `delegate`.

use std::sync::Arc;

use super::scalars::Sought;
use super::yaml::{Node, Pair, Result};
use super::{Notes, scope};
use crate::model::ValidationError;
use crate::model::text::quote;
use crate::policy::Rule;
use crate::policy::delegation::Grant;
use crate::policy::pattern::{Patterns, has_wildcard};
use crate::policy::placeholder::unexpanded;

pub const FIELDS: [&str; 2] = ["match", "keys"];
const EXAMPLE: &str = "teams/ml: {match: {nodegroup: ml-*}, keys: [Project]}";

pub fn read(node: &Node, origin: &Arc<str>, notes: &mut Notes) -> Result<Vec<Arc<Grant>>> {
    let mut grants = Vec::new();
    for pair in node.map("delegate", &format!("delegate: {{{EXAMPLE}}}"))? {
        notes.keep(check_name(&pair.key).map_err(|mistake| pair.refuse(mistake)));
        for item in pair.value.items() {
            let grant = read_grant(pair, item, origin, notes);
            grants.extend(notes.keep(grant).map(Arc::new));
        }
    }
    Ok(grants)
}

/// Refuses a name that no parameter in a folder could have.
fn check_name(name: &str) -> std::result::Result<(), ValidationError> {
    let plain = name.strip_prefix('!').unwrap_or(name);
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-*?".contains(c);
    let is_a_level = |level: &str| !level.is_empty() && level.chars().all(is_allowed);
    let cause = if name.contains("${") {
        return Err(unexpanded(
            "write the parameter's name itself, or a pattern",
        ));
    } else if !plain.split('/').all(is_a_level) {
        format!("no parameter under the path has the name {}", quote(name))
    } else if !plain.contains('/') && !has_wildcard(plain) {
        format!(
            "{} is in no folder, so `delegate` never limits it",
            quote(name)
        )
    } else {
        return Ok(());
    };
    let fix =
        "give one name as `--name` takes it, such as `teams/ml`, or a pattern such as \"teams/*\"";
    Err(ValidationError::new(cause, fix))
}

fn read_grant(named: &Pair, node: &Node, origin: &Arc<str>, notes: &mut Notes) -> Result<Grant> {
    let mut groups = Rule::default();
    let mut keys = None;
    for pair in node.map(&named.key, EXAMPLE)? {
        match &*pair.key {
            "match" => {
                groups.scope = Some(scope::read(&pair.value, "match", notes)?);
                let kinds = groups.kinds_below(&groups);
                scope::warn_of_other_kinds(&pair.value, groups.scope.as_slice(), &kinds, notes);
            }
            "keys" => keys = Some(pair.value.patterns("keys", Sought::Keys, notes)?),
            _ => return Err(pair.unknown("a grant", &FIELDS)),
        }
    }
    let no_keys = || {
        named.refuse(ValidationError::new(
            "this grant has no `keys`",
            format!("write it like `{EXAMPLE}`"),
        ))
    };
    let is_one_of_several = named.value.items().len() > 1;
    Ok(Grant {
        name: Patterns::new([&*named.key]),
        groups,
        keys: keys.ok_or_else(no_keys)?,
        position: (
            origin.clone(),
            if is_one_of_several {
                node.line
            } else {
                named.line
            },
        ),
    })
}
