//! Reads a value under `tags` or `defaults`.

use super::yaml::{self, Node, Pair, Result};
use super::{Notes, warnings};
use crate::model::tag::{MARKER, normalize_case};
use crate::model::text::quote;
use crate::model::{TagKey, ValidationError, hint};
use crate::policy::is_table_name;
use crate::policy::placeholder::{Field, Template};
use crate::policy::table::Columns;
use crate::policy::value::{Item, Lookup, Value};

pub const LOOKUP_FIELDS: [&str; 3] = ["table", "where", "column"];
const LOOKUP_EXAMPLE: &str = "{table: teams.csv, where: {Team: \"{tag:Team}\"}}";

pub fn read(key: &TagKey, node: &Node, notes: &mut Notes) -> Result<Value> {
    let yaml::Value::List(nodes) = &node.value else {
        return read_item(key, node, notes).map(Value::One);
    };
    let Some((_, before_the_last)) = nodes.split_last() else {
        let cause = format!("the list under {} is empty", quote(key));
        return Err(node.refuse(cause, "give it a value; \"\" is an empty one"));
    };
    let items = nodes.iter().map(|node| read_item(key, node, notes));
    let items = items.collect::<Result<Vec<_>>>()?;
    for (item, node) in items.iter().zip(before_the_last) {
        if matches!(item, Item::Text(_)) && item.placeholders().next().is_none() {
            return Err(node.refuse(
                "a list gives its first item that has a value, so plain text can only be the last",
                "move it to the end; for a value with commas, write one text in quotes",
            ));
        }
    }
    Ok(Value::List(items))
}

fn read_item(key: &TagKey, node: &Node, notes: &mut Notes) -> Result<Item> {
    if let yaml::Value::Map(fields) = &node.value
        && fields
            .iter()
            .any(|pair| LOOKUP_FIELDS.contains(&&*pair.key))
    {
        return read_lookup(key, node, fields, notes).map(Item::Lookup);
    }
    let template = read_text(key, node, key, notes)?;
    if let (None, Ok(text)) = (template.placeholders().next(), template.render(|_| None)) {
        hint::validate_value(key, &text).map_err(|mistake| mistake.at(&node.span))?;
    }
    Ok(Item::Text(template))
}

/// `key` is the tag that the text goes into.
fn read_text(key: &TagKey, node: &Node, field: &str, notes: &mut Notes) -> Result<Template> {
    let template = Template::parse(node.text(field)?).map_err(|mistake| mistake.at(&node.span))?;
    for placeholder in template.placeholders() {
        if let Some(doubt) = warnings::fallback(placeholder) {
            notes.warn(doubt.at(&node.span));
        }
        if placeholder.field != Field::Tag {
            continue;
        }
        if placeholder.key == MARKER {
            let cause = "the marker changes with each tag, so no tag can read it";
            return Err(node.refuse(cause, "read another key"));
        }
        notes.links.add_read(key, &placeholder.key, &node.span);
    }
    Ok(template)
}

fn read_lookup(key: &TagKey, node: &Node, fields: &[Pair], notes: &mut Notes) -> Result<Lookup> {
    let is_unknown = |pair: &&Pair| !LOOKUP_FIELDS.contains(&&*pair.key);
    if let Some(unknown) = fields.iter().find(is_unknown) {
        return Err(unknown.unknown("a lookup", &LOOKUP_FIELDS));
    }
    let field = |name: &str| {
        let pair = fields.iter().find(|pair| &*pair.key == name);
        pair.map(|pair| &pair.value).ok_or_else(|| {
            let fix = format!("write it like `{LOOKUP_EXAMPLE}`");
            node.refuse(format!("this lookup has no `{name}`"), fix)
        })
    };
    let table = table_name(field("table")?)?;
    let result = match field("column") {
        Ok(column) => column_name(column.text("column")?).map_err(|m| m.at(&column.span))?,
        Err(_) => key.to_string(),
    };

    let mut searched = Vec::<String>::new();
    let mut texts = Vec::new();
    let conditions = field("where")?.filled("where")?;
    for pair in conditions.map("where", "where: {Team: \"{tag:Team}\"}")? {
        let name = column_name(&pair.key).map_err(|mistake| pair.refuse(mistake))?;
        if searched
            .iter()
            .any(|other| normalize_case(other) == normalize_case(&name))
        {
            let cause = format!("the column {} is repeated", quote(&name));
            return Err(pair.refuse(ValidationError::new(
                cause,
                "keep one; capitals do not count here",
            )));
        }
        searched.push(name);
        texts.push(read_text(key, &pair.value, &pair.key, notes)?);
    }
    let columns = Columns {
        table: table.into(),
        searched,
        result,
    };
    let lookup = Lookup { columns, texts };
    notes
        .links
        .lookups
        .push((lookup.clone(), node.span.clone()));
    Ok(lookup)
}

fn table_name(node: &Node) -> Result<&str> {
    let name = node.text("table")?;
    if !is_table_name(name) || name.starts_with(['/', '.']) {
        let cause = format!("{} is not a table's name", quote(name));
        let fix = "give its name under the policy's path, with `.csv`, as in `teams.csv`";
        return Err(node.refuse(cause, fix));
    }
    Ok(name)
}

fn column_name(name: &str) -> std::result::Result<String, ValidationError> {
    match name.trim() {
        "" => Err(ValidationError::new(
            "the column has no name",
            "give the text in its header",
        )),
        name => Ok(name.to_owned()),
    }
}
