//! Evaluates a value of the policy: its placeholders, its table lookups, and the choice from a list.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::candidate::{Effect, ValueSource};
use crate::model::storage::PVC_NAME;
use crate::model::{Inventory, Resource, tag};
use crate::plan::findings::kind::FindingKind;
use crate::plan::findings::missing_value::MissingValue;
use crate::policy::matched::Matched;
use crate::policy::placeholder::{Field, Placeholder, Template};
use crate::policy::spellings::{Misspelt, ReadTags};
use crate::policy::table::{Columns, Row};
use crate::policy::value::{Item, Value};

/// Returns the value of `{tag:KEY}`.
type ReadTag<'r> = &'r mut dyn FnMut(&str) -> Option<String>;
/// By the searched texts, the index of the matching row.
type LookupCache = BTreeMap<Vec<String>, Option<usize>>;

pub(super) struct Evaluator<'a> {
    inventory: &'a Inventory,
    policy: &'a Matched<'a>,
    /// A group's resources look up the same few texts.
    cache: RefCell<BTreeMap<Columns, LookupCache>>,
}

pub(super) struct EvaluatedValue {
    /// `None` if `varies` is set and no other item has a value.
    pub effect: Option<Effect>,
    /// An item that needs an instance was skipped.
    pub varies: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(inventory: &'a Inventory, policy: &'a Matched<'a>) -> Self {
        Self {
            inventory,
            policy,
            cache: RefCell::default(),
        }
    }

    /// `member` is the instance or persistent volume that per-resource placeholders read.
    pub fn evaluate(
        &self,
        key: &str,
        value: &Value,
        member: Option<&Resource>,
        read_tag: ReadTag,
    ) -> EvaluatedValue {
        let mut varies = false;
        let mut missing = Vec::new();
        for item in value.items() {
            if item.is_per_instance() && member.is_none() {
                varies = true;
                continue;
            }
            match self.evaluate_item(item, member, read_tag) {
                Ok((text, _)) if text.trim().is_empty() && matches!(value, Value::List(_)) => {
                    missing.push(MissingValue::Empty(item.to_string()))
                }
                Ok((text, mut source)) => {
                    let canonical = self.policy.spellings.right_value(key, &text);
                    if canonical != text && source.spelling.is_none() {
                        source.spelling = Some(Misspelt::new(key, &text).into());
                    }
                    let effect = Some(Effect::set(key, canonical, source));
                    return EvaluatedValue { effect, varies };
                }
                Err(cause) => missing.push(cause),
            }
        }
        let effect = (!varies).then_some(Effect::Skip(FindingKind::MissingValue(missing)));
        EvaluatedValue { effect, varies }
    }

    fn evaluate_item(
        &self,
        item: &Item,
        member: Option<&Resource>,
        read_tag: ReadTag,
    ) -> Result<(String, ValueSource), MissingValue> {
        let mut source = ValueSource::default();
        let lookup = match item {
            Item::Lookup(lookup) => lookup,
            Item::Text(template) => {
                let find_original = |it: &Placeholder| self.get_tags(it)?.originals.get(&it.key);
                let original = template.placeholders().find_map(find_original);
                source.spelling = original.cloned().map(Into::into);
                return Ok((self.render_template(template, member, read_tag)?, source));
            }
        };
        let render = |template| self.render_template(template, member, read_tag);
        let texts: Vec<_> = lookup.texts.iter().map(render).collect::<Result<_, _>>()?;
        match self.find_row(&lookup.columns, &texts) {
            Some(row) if !row.result.is_empty() => {
                source.row = Some((lookup.columns.table.clone(), row.line));
                Ok((row.result.clone(), source))
            }
            row => Err(MissingValue::InTable {
                columns: lookup.columns.clone(),
                texts,
                empty_line: row.map(|row| row.line),
            }),
        }
    }

    fn find_row(&self, columns: &Columns, texts: &[String]) -> Option<&'a Row> {
        let rows = self.policy.tables.get(columns)?;
        let texts = texts.iter().map(|text| tag::normalize_case(text)).collect();
        let mut cache = self.cache.borrow_mut();
        let entry = cache.entry(columns.clone()).or_default().entry(texts);
        let index = entry.or_insert_with_key(|texts| rows.iter().position(|row| row.fits(texts)));
        index.map(|index| &rows[index])
    }

    fn render_template(
        &self,
        template: &Template,
        member: Option<&Resource>,
        read_tag: ReadTag,
    ) -> Result<String, MissingValue> {
        let get_value = |placeholder: &Placeholder| match placeholder.field {
            Field::Tag => read_tag(&placeholder.key),
            _ => self.get_value(placeholder, member).map(str::to_owned),
        };
        template.render(get_value).map_err(|placeholder| {
            let source = self.get_tags(placeholder).into_iter();
            let keys = source.flat_map(|source| source.tags.keys());
            MissingValue::Placeholder {
                placeholder: placeholder.clone(),
                case_variant: tag::find_case_variant(&placeholder.key, keys).map(str::to_owned),
            }
        })
    }

    /// Returns the group's labels or tags that a placeholder with a key reads.
    fn get_tags(&self, placeholder: &Placeholder) -> Option<&ReadTags> {
        let tags = &self.policy.group_tags;
        match placeholder.field {
            Field::Label => Some(&tags.labels),
            Field::NodegroupTag => Some(&tags.group),
            Field::ClusterTag => Some(&tags.cluster),
            _ => None,
        }
    }

    fn get_value<'v>(
        &'v self,
        placeholder: &Placeholder,
        member: Option<&'v Resource>,
    ) -> Option<&'v str> {
        let group = &self.inventory.group;
        let instance = member.and_then(|member| member.instance.as_ref());
        Some(match placeholder.field {
            Field::Cluster => group.cluster()?,
            Field::Nodegroup => group.nodegroup()?,
            Field::Asg => group.asg()?,
            Field::Namespace => group.namespace()?,
            Field::Claim => member.filter(|_| group.is_storage())?.tags.get(PVC_NAME)?,
            Field::Account => &self.inventory.account_region.account,
            Field::Region => &self.inventory.account_region.region,
            Field::Label | Field::NodegroupTag | Field::ClusterTag | Field::Tag => {
                self.get_tags(placeholder)?.tags.get(&placeholder.key)?
            }
            Field::InstanceId => &instance.and(member)?.id,
            Field::InstanceType => &instance?.instance_type,
            Field::Zone => &instance?.zone,
            Field::Lifecycle if instance?.is_spot => "spot",
            Field::Lifecycle => "on-demand",
        })
    }
}
