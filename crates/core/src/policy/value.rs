//! A value under `tags` or `defaults`: text, a lookup in a table, or a list of those.

use std::fmt;

use super::placeholder::{Field, Placeholder, Template};
use super::table::Columns;

#[derive(Clone, Debug)]
pub(crate) enum Value {
    One(Item),
    /// The first that has a value which is not empty.
    List(Vec<Item>),
}

#[derive(Clone, Debug)]
pub(crate) enum Item {
    Text(Template),
    Lookup(Lookup),
}

#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    pub columns: Columns,
    /// What to look for in each of the `where` columns.
    pub texts: Vec<Template>,
}

impl Item {
    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        let templates = match self {
            Self::Text(template) => std::slice::from_ref(template),
            Self::Lookup(lookup) => &lookup.texts,
        };
        templates.iter().flat_map(Template::placeholders)
    }

    pub fn is_per_instance(&self) -> bool {
        self.placeholders().any(|read| read.field.is_per_instance())
    }
}

impl Value {
    pub fn items(&self) -> &[Item] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::List(items) => items,
        }
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.items().iter().flat_map(Item::placeholders)
    }

    /// The keys under `{tag:KEY}`.
    pub fn keys_read(&self) -> impl Iterator<Item = &str> {
        let reads = self.placeholders().filter(|read| read.field == Field::Tag);
        reads.map(|read| read.key.as_str())
    }

    /// Whether it can differ between a group's resources.
    pub fn is_per_resource(&self) -> bool {
        self.keys_read().next().is_some() || self.items().iter().any(Item::is_per_instance)
    }

    /// Whether no item can give an ASG a value.
    pub fn is_per_instance(&self) -> bool {
        self.items().iter().all(Item::is_per_instance)
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(template) => template.fmt(f),
            Self::Lookup(lookup) => write!(f, "{{table: {}}}", lookup.columns.table),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(item) => item.fmt(f),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Item::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
        }
    }
}
