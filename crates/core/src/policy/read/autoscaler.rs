//! Reads `autoscaler`.

use std::collections::BTreeMap;

use super::scalars::Sought;
use super::yaml::{Node, Pair, Result, Value};
use super::{Notes, tags};
use crate::model::text::quote;
use crate::model::{TagKey, TagValue, ValidationError, hint};
use crate::policy::placeholder::unexpanded;
use crate::policy::{Autoscaler, Derive, Switch};

pub const FIELDS: [&str; 8] = [
    "copy_labels",
    "copy_taints",
    "labels",
    "taints",
    "resources",
    "options",
    "derive",
    "discovery",
];

pub fn read(node: &Node, notes: &mut Notes) -> Result<Switch> {
    let Value::Map(pairs) = &node.value else {
        return Ok(if node.switch("autoscaler")? {
            Switch::On(Box::default())
        } else {
            Switch::Off
        });
    };
    let mut settings = Autoscaler::default();
    for pair in pairs.iter() {
        let result = read_field(&mut settings, pair, notes);
        notes.keep(result);
    }
    Ok(Switch::On(Box::new(settings)))
}

fn read_field(settings: &mut Autoscaler, pair: &Pair, notes: &mut Notes) -> Result<()> {
    let name = &*pair.key;
    let node = &pair.value;
    match name {
        "copy_labels" => settings.copy_labels = Some(node.patterns(name, Sought::Keys, notes)?),
        "copy_taints" => settings.copy_taints = Some(node.patterns(name, Sought::Keys, notes)?),
        "labels" => settings.labels = declared(pair, hint::LABEL, "role: ci", notes)?,
        "taints" => {
            settings.taints = declared(pair, hint::TAINT, "dedicated: \"ci:NoSchedule\"", notes)?
        }
        "resources" => {
            settings.resources = declared(pair, hint::RESOURCE, "nvidia.com/gpu: 1", notes)?
        }
        "options" => {
            settings.options = declared(pair, hint::OPTION, "scaledownunneededtime: 2m", notes)?
        }
        "derive" => settings.derive = Some(node.choices(name, &Derive::NAMED)?),
        "discovery" => settings.discovery = Some(node.switch(name)?),
        _ => return Err(pair.unknown("`autoscaler`", &FIELDS)),
    }
    Ok(())
}

fn declared(
    field: &Pair,
    family: &str,
    example: &str,
    notes: &mut Notes,
) -> Result<BTreeMap<TagKey, TagValue>> {
    let mut hints = BTreeMap::new();
    for pair in field
        .value
        .map(&field.key, &format!("{}: {{{example}}}", field.key))?
    {
        let hint = read_hint(pair, family, notes);
        hints.extend(notes.keep(hint));
    }
    Ok(hints)
}

fn read_hint(pair: &Pair, family: &str, notes: &mut Notes) -> Result<(TagKey, TagValue)> {
    let key = tags::settable_key(pair, &hint::key(family, &pair.key), notes)?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !pair
        .key
        .split('/')
        .all(|part| !part.is_empty() && part.chars().all(is_allowed))
    {
        let cause = format!("{} cannot be a name in Kubernetes", quote(&pair.key));
        let fix = "write `name` or `prefix/name`, in letters, digits, `-`, `_` and `.`";
        return Err(pair.refuse(ValidationError::new(cause, fix)));
    }
    let text = pair.value.text(&pair.key)?;
    if text.contains("${") {
        return Err(unexpanded("write the value itself").at(&pair.value.span));
    }
    let value = hint::validate_value(&key, text).and_then(|()| TagValue::parse(text));
    Ok((key, value.map_err(|mistake| mistake.at(&pair.value.span))?))
}
