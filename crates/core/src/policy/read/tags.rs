//! Reads `tags`, `defaults`, `remove` and `require`, and stops the forms that other tools use for them.

use std::collections::BTreeMap;

use super::scalars::Sought;
use super::yaml::{Node, Pair, Result, Value};
use super::{Notes, value};
use crate::model::text::quote;
use crate::model::{TagKey, ValidationError, hint, tag};
use crate::policy::Stated;
use crate::policy::pattern::{Patterns, has_wildcard};
use crate::policy::placeholder::{Template, unexpanded};

/// Fields that would pass for tags if they were indented too far. `name` and `version` are common tags.
const SLIPPED_IN: [&str; 7] = [
    "targets",
    "inherit",
    "remove",
    "autoscaler",
    "prune",
    "never_touch",
    "require",
];
/// More such fields. Policies with tags of these names are older than the fields, so these are only warned of.
const OLDER_AS_TAGS: [&str; 2] = ["adopt", "protect"];

pub fn is_propagation_flag(key: &str) -> bool {
    key.replace(['_', '-'], "")
        .eq_ignore_ascii_case("propagateatlaunch")
}

pub fn use_targets(flag: &str) -> ValidationError {
    ValidationError::new(
        format!(
            "{} is another tool's setting: nodetag works out what propagates",
            quote(flag)
        ),
        "remove it; for a tag that stays on the ASG, give its rule `targets: [asg]`",
    )
}

fn has_key(pairs: &[Pair], name: &str) -> bool {
    pairs.iter().any(|pair| pair.key.eq_ignore_ascii_case(name))
}

pub fn values(node: &Node, field: &str, notes: &mut Notes) -> Result<BTreeMap<TagKey, Stated>> {
    let as_pairs = || {
        let cause =
            format!("`{field}` is a map from key to value, not a list or a `Key` and a `Value`");
        node.refuse(
            cause,
            format!(
                "write `{field}: {{Team: web}}`; `targets` says where they go and what propagates"
            ),
        )
    };
    let pairs = match &node.value {
        Value::List(_) => return Err(as_pairs()),
        Value::Map(pairs) if has_key(pairs, "key") && has_key(pairs, "value") => {
            return Err(as_pairs());
        }
        _ => node.map(field, &format!("{field}: {{Team: web}}"))?,
    };
    let mut values = BTreeMap::new();
    for pair in pairs {
        let tag = read_tag(pair, field, notes);
        values.extend(notes.keep(tag));
    }
    Ok(values)
}

fn read_tag(pair: &Pair, field: &str, notes: &mut Notes) -> Result<(TagKey, Stated)> {
    let nested = if let Value::Map(nested) = &pair.value.value {
        &**nested
    } else {
        &[]
    };
    if let Some(flag) = [pair]
        .into_iter()
        .chain(nested)
        .find(|pair| is_propagation_flag(&pair.key))
    {
        return Err(flag.refuse(use_targets(&flag.key)));
    }
    let is_refused = SLIPPED_IN.contains(&&*pair.key);
    if !pair.key_is_quoted && (is_refused || OLDER_AS_TAGS.contains(&&*pair.key)) {
        let holder = if &*pair.key == "protect" {
            "a policy"
        } else {
            "a rule"
        };
        let cause = format!(
            "`{}` is a field of {holder}, and here it would be written as a tag",
            pair.key
        );
        let fix =
            format!("indent it as far as `{field}`; for a tag of that name, put the key in quotes");
        let slip = pair.refuse(ValidationError::new(cause, fix));
        if is_refused {
            return Err(slip);
        }
        notes.warn(slip);
    }
    let key = settable_key(pair, &pair.key, notes)?;
    let stated = Stated {
        value: value::read(&key, &pair.value, notes)?.into(),
        line: pair.line,
    };
    Ok((key, stated))
}

/// Checks a key that the pair sets.
pub fn settable_key(pair: &Pair, key: &str, notes: &mut Notes) -> Result<TagKey> {
    let key = TagKey::parse(key).map_err(|mistake| pair.refuse(mistake))?;
    hint::validate_key(&key).map_err(|mistake| pair.refuse(mistake))?;
    if key.contains("${")
        || Template::parse(&key).is_ok_and(|key| key.placeholders().next().is_some())
    {
        let cause = format!(
            "the key {} holds a placeholder, and only values can",
            quote(&key)
        );
        return Err(pair.refuse(ValidationError::new(cause, "write the exact key")));
    }
    if let Some(doubt) = hint::warn_unknown_option(&key) {
        notes.warn(pair.refuse(doubt));
    }
    Ok(key)
}

pub fn check_exact(key: &str, place: &str) -> std::result::Result<(), ValidationError> {
    if key.contains("${") {
        return Err(unexpanded("write the exact key"));
    }
    if has_wildcard(key) || key.starts_with('!') {
        return Err(ValidationError::new(
            format!("{place} takes exact keys, and {} is a pattern", quote(key)),
            "name each key",
        ));
    }
    Ok(())
}

pub fn removed(node: &Node, notes: &mut Notes) -> Result<Vec<TagKey>> {
    let mut keys = Vec::new();
    for (key, item) in node.words("remove")? {
        let parse = if node.insists_on(item) {
            TagKey::parse_untrimmed
        } else {
            TagKey::parse
        };
        let key = check_exact(key, "`remove`").and_then(|()| parse(key));
        keys.extend(notes.keep(key.map_err(|mistake| mistake.at(&item.span))));
    }
    Ok(keys)
}

/// Keys alone, or each with patterns for its value.
pub fn required(node: &Node, notes: &mut Notes) -> Result<BTreeMap<String, Option<Patterns>>> {
    let check = |key: &str| check_exact(key, "`require`").and_then(|()| tag::validate_key(key));
    let mut required = BTreeMap::new();
    if let Value::Map(pairs) = &node.value {
        for pair in pairs.iter() {
            notes.keep(check(&pair.key).map_err(|mistake| pair.refuse(mistake)));
            notes.links.add_compared(pair);
            let allowed = pair.value.patterns(&pair.key, Sought::Values, notes);
            required.insert(pair.key.to_string(), notes.keep(allowed));
        }
        return Ok(required);
    }
    for (key, item) in node.words("require")? {
        notes.keep(check(key).map_err(|mistake| mistake.at(&item.span)));
        required.insert(key.to_owned(), None);
    }
    Ok(required)
}
