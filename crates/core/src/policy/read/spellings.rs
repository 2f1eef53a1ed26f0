//! Reads `spellings`.

use std::ops::Range;

use super::yaml::{Node, Pair, Result, Value};
use super::{Notes, tags, warnings};
use crate::model::text::quote;
use crate::model::{TagKey, TagValue, ValidationError, hint, tag};
use crate::policy::diagnostic::Located;
use crate::policy::spellings::Spellings;

pub const FIELDS: [&str; 2] = ["keys", "values"];

/// One thing that is listed under a right key. Whether it clashes depends on the other parameters too.
pub struct Listed {
    right_key: TagKey,
    what: What,
    span: Range<usize>,
}

enum What {
    Key(String),
    Value(TagValue, Vec<String>),
}

impl Listed {
    pub fn add_to(&self, spellings: &mut Spellings) -> Result<()> {
        let added = match &self.what {
            What::Key(key) => spellings.add_key(&self.right_key, key),
            What::Value(right, others) => spellings.add_value(&self.right_key, right, others),
        };
        added.map_err(|mistake| mistake.at(&self.span))
    }
}

/// Gives the right keys.
pub fn read(node: &Node, notes: &mut Notes) -> Result<Vec<TagKey>> {
    let mut right_keys = Vec::new();
    for pair in node.map("spellings", "spellings: {CostCenter: [cost-center]}")? {
        let right_key = read_key(pair, notes);
        right_keys.extend(notes.keep(right_key));
    }
    Ok(right_keys)
}

fn read_key(pair: &Pair, notes: &mut Notes) -> Result<TagKey> {
    check_key(&pair.key).map_err(|mistake| pair.refuse(mistake))?;
    let right_key = tags::settable_key(pair, &pair.key, notes)?;
    let mut listed = vec![(What::Key(right_key.to_string()), pair.key_span.clone())];
    match &pair.value.value {
        Value::Map(fields) => {
            for field in fields.iter() {
                match &*field.key {
                    "keys" => listed.extend(other_keys(&field.value, "keys")?),
                    "values" => listed.extend(values(&field.value, notes)?),
                    _ => return Err(unknown_field(field, &right_key)),
                }
            }
        }
        Value::Null => {
            let cause = format!("{} has no spellings", quote(&right_key));
            let fix = "list them; with `[]` only its other capitals count";
            return Err(pair.refuse(ValidationError::new(cause, fix)));
        }
        _ => listed.extend(other_keys(&pair.value, &right_key)?),
    }
    for (what, span) in listed {
        notes.links.spellings.push(Listed {
            right_key: right_key.clone(),
            what,
            span,
        });
    }
    Ok(right_key)
}

fn unknown_field(field: &Pair, right_key: &str) -> Located {
    let place = format!("{} under `spellings`", quote(right_key));
    let mut unknown = field.unknown(&place, &FIELDS);
    unknown.mistake.help += "; a value's spellings go under `values`";
    unknown
}

/// Capitals are ignored here, so a reserved key is refused in any.
fn check_key(key: &str) -> std::result::Result<(), ValidationError> {
    tags::check_exact(key, "`spellings`")?;
    TagKey::parse(key.trim())?;
    let folded = tag::normalize_case(key);
    TagKey::parse(&folded)?;
    if hint::is_hint(&folded) {
        let cause = format!("{} is a hint, which has no other spelling", quote(key));
        return Err(ValidationError::new(cause, "remove it"));
    }
    Ok(())
}

fn other_keys(node: &Node, field: &str) -> Result<Vec<(What, Range<usize>)>> {
    let mut keys = Vec::new();
    for (key, item) in node.words(field)? {
        check_key(key).map_err(|mistake| mistake.at(&item.span))?;
        keys.push((What::Key(key.to_owned()), item.span.clone()));
    }
    Ok(keys)
}

fn values(node: &Node, notes: &mut Notes) -> Result<Vec<(What, Range<usize>)>> {
    let mut values = Vec::new();
    for pair in node.map("values", "values: {production: [prod, prd]}")? {
        let right = TagValue::parse(&pair.key).map_err(|mistake| pair.refuse(mistake))?;
        pair.value.warn_of(&pair.key, warnings::pattern, notes);
        let words = pair.value.words(&pair.key)?;
        let others = words.into_iter().map(|(word, _)| word.to_owned()).collect();
        values.push((What::Value(right, others), pair.key_span.clone()));
    }
    Ok(values)
}
