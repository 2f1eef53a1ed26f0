//! The JSON Schema of a policy document, for editors.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::Match;
use super::pattern::Patterns;

pub fn text_of<T: JsonSchema>() -> String {
    let every_field_is_optional =
        RecursiveTransform(|schema: &mut Schema| drop(schema.remove("required")));
    let generator = SchemaSettings::draft07()
        .with_transform(every_field_is_optional)
        .into_generator();
    format!("{:#}\n", generator.into_root_schema_for::<T>().to_value())
}

/// Values stay as typed, so what YAML would call a number or a boolean is text too.
pub struct Scalar;

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

pub struct OneOrList<T>(PhantomData<T>);

impl<T: JsonSchema> JsonSchema for OneOrList<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}OrList", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        either::<T, Vec<T>>(generator)
    }
}

impl JsonSchema for Patterns {
    fn schema_name() -> Cow<'static, str> {
        "Patterns".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = OneOrList::<Scalar>::json_schema(generator);
        schema.insert(
            "description".into(),
            "One pattern or a list: * and ? are wildcards, a leading ! excludes.".into(),
        );
        schema
    }
}

/// Text, which can hold placeholders such as "{cluster}" and "{tag:KEY}", or a lookup in a table.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes")]
pub enum Value {
    Text(Scalar),
    Lookup(Lookup),
}

/// One column of the first row that matches.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "it only describes")]
pub struct Lookup {
    /// The table's name under the policy's path, such as teams.csv.
    table: String,
    /// For each column to search, the text to look for, such as "{tag:Team}".
    r#where: BTreeMap<String, Scalar>,
    /// The column that has the value. Default: the tag's key.
    column: Scalar,
}

/// The key's other spellings, or `keys` and `values`. Capitals need no listing.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes")]
pub enum Spelling {
    Keys(OneOrList<Scalar>),
    KeysAndValues(KeysAndValues),
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "it only describes")]
pub struct KeysAndValues {
    /// The key's other spellings. Where a resource has several, the first wins.
    keys: OneOrList<Scalar>,
    /// For each right value, patterns for its other spellings.
    values: BTreeMap<String, Patterns>,
}

/// Some keys in some groups.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "it only describes")]
pub struct Grant {
    /// The node groups that the parameter may tag. Default: every managed one.
    r#match: Match,
    /// The keys that it may set, delete, prune or adopt there.
    keys: Patterns,
}

pub fn either<A: JsonSchema, B: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [generator.subschema_for::<A>(), generator.subschema_for::<B>()]})
}

pub fn version(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": [1, "1"]})
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::policy::read::{autoscaler, delegate, document, scope, spellings, value};

    #[test]
    fn the_reader_and_the_schema_know_the_same_fields() {
        let schema: serde_json::Value =
            serde_json::from_str(&crate::policy::json_schema()).unwrap();
        let types = &schema["definitions"];
        for (described, read) in [
            (&schema, &document::document_fields()[..]),
            (&types["Rule"], &document::rule_fields()),
            (&types["Match"], &scope::FIELDS),
            (&types["Inherit"], &document::INHERIT_FIELDS),
            (&types["Autoscaler"], &autoscaler::FIELDS),
            (&types["Grant"], &delegate::FIELDS),
            (&types["Lookup"], &value::LOOKUP_FIELDS),
            (&types["KeysAndValues"], &spellings::FIELDS),
        ] {
            let described: BTreeSet<_> = described["properties"]
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str)
                .collect();
            assert_eq!(described, read.iter().copied().collect());
        }
    }
}
