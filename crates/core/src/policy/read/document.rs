//! Reads documents and rules from the tree.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::scalars::Sought;
use super::yaml::{Node, Pair, Result, Value};
use super::{Notes, autoscaler, delegate, scope, spellings, tags, warnings};
use crate::model::text::quote;
use crate::model::{GroupKind, ResourceType, ValidationError};
use crate::policy::diagnostic::Located;
use crate::policy::pattern::Patterns;
use crate::policy::{Document, Inherit, Match, Rule};

/// The fields that a document has and a rule has not.
const TOP_FIELDS: [&str; 5] = ["version", "spellings", "protect", "delegate", "rules"];
/// The fields that say where actions apply. In a rule, `never_touch` is an action too.
const BINDING_FIELDS: [&str; 5] = ["name", "match", "except", "targets", "never_touch"];
const ACTIONS: [&str; 8] = [
    "inherit",
    "tags",
    "defaults",
    "remove",
    "autoscaler",
    "prune",
    "require",
    "adopt",
];
pub const INHERIT_FIELDS: [&str; 3] = ["cluster", "asg", "nodegroup"];

pub fn rule_fields() -> Vec<&'static str> {
    [&BINDING_FIELDS[..], &ACTIONS].concat()
}

pub fn document_fields() -> Vec<&'static str> {
    [&TOP_FIELDS[..], &rule_fields()].concat()
}

/// Where a parameter is, which decides the fields that it may have.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// Directly. A file counts as that.
    BelowThePath,
    InAFolder,
    /// In a folder, under `delegate`.
    Confined,
}

impl Standing {
    fn check(self, pair: &Pair) -> Result<()> {
        let field = &*pair.key;
        let holder = match (self, field) {
            (Self::InAFolder, "delegate") => "a parameter in a folder",
            (Self::Confined, "delegate" | "protect" | "spellings") => "a team's parameter",
            _ => return Ok(()),
        };
        let cause = format!("`{field}` applies to the whole policy, so {holder} cannot have it");
        let fix = "move it to a parameter directly under the path, such as `policy`";
        Err(pair.refuse(ValidationError::new(cause, fix)))
    }
}

/// `origin` is the parameter or file.
pub fn read(
    node: &Node,
    origin: &Arc<str>,
    standing: Standing,
    notes: &mut Notes,
) -> Result<Document> {
    let pairs = fields(node, "a policy")?;
    let field = |name| field_of(node, name);
    // First, because a later version's fields would be unknown here.
    if let Some(version) = field("version")
        && version.text("version")? != "1"
    {
        let cause = format!(
            "this release knows no policy version {}",
            quote(version.text("version")?)
        );
        return Err(version.refuse(cause, "write `version: 1`, or upgrade nodetag"));
    }
    let top = Rule {
        source: origin.clone(),
        origin: origin.clone(),
        targets: ResourceType::list_default_targets(),
        ..Rule::default()
    };
    let mut document = Document {
        version: 1,
        spellings: (),
        protect: Patterns::default(),
        delegate: Vec::new(),
        top,
        rules: Vec::new(),
    };
    for pair in pairs {
        let result = standing
            .check(pair)
            .and_then(|()| read_top_field(&mut document, pair, notes));
        notes.keep(result);
    }
    let Document { top, rules, .. } = &mut document;
    refuse_reads_of_removed_keys(node, top, notes);
    if let Some(listed) = field("rules") {
        for node in listed.list("rules", "start each rule with `- `, or remove `rules`")? {
            let rule = read_rule(node, top, notes);
            if let Some(rule) = notes.keep(rule) {
                warn_of_other_kinds(node, &rule, &[rule.kinds_below(top)], notes);
                rules.push(rule);
            }
        }
    }
    warn_of_other_kinds(node, top, &kinds_bound_by(top, rules), notes);
    warn_of_an_idle_scope(node, &document, notes);
    Ok(document)
}

/// Of a `match` or `except` that can only be meant for `protect` or a grant.
fn warn_of_an_idle_scope(node: &Node, document: &Document, notes: &mut Notes) {
    let binds_something =
        document.top.acts || !document.rules.is_empty() || !document.top.never_touch.is_empty();
    let is_a_guard = !document.protect.is_empty() || !document.delegate.is_empty();
    if binds_something || !is_a_guard {
        return;
    }
    for field in ["match", "except"] {
        if let Some(stated) = field_of(node, field) {
            notes.warn(warnings::idle_scope(field).at(&stated.span));
        }
    }
}

fn read_top_field(document: &mut Document, pair: &Pair, notes: &mut Notes) -> Result<()> {
    let node = &pair.value;
    let top = &mut document.top;
    match &*pair.key {
        // `read` takes one before all the others, and one after them.
        "version" | "rules" => {}
        "spellings" => {
            top.lines.insert(pair.key.to_string(), pair.line);
            top.acts = true;
            top.respelt = spellings::read(node, notes)?;
        }
        "protect" => {
            node.warn_of("protect", warnings::protected_hint, notes);
            notes.links.add_protected(node);
            document.protect = node.patterns("protect", Sought::Keys, notes)?;
        }
        "delegate" => document.delegate = delegate::read(node, &top.origin, notes)?,
        _ => read_field(top, pair, None, notes)?,
    }
    Ok(())
}

pub fn field_of<'n>(node: &'n Node, name: &str) -> Option<&'n Node> {
    let pairs = fields(node, "").ok()?;
    let pair = pairs.iter().find(|pair| &*pair.key == name)?;
    Some(&pair.value)
}

/// The kinds of each rule that a top level binds. One that only has `never_touch` guards every kind.
fn kinds_bound_by(top: &Rule, rules: &[Rule]) -> Vec<Vec<GroupKind>> {
    let acting = [top].into_iter().chain(rules).filter(|rule| rule.acts);
    let mut kinds: Vec<_> = acting.map(|rule| rule.kinds_below(top)).collect();
    if kinds.is_empty() {
        kinds.push(GroupKind::ALL.into());
    }
    kinds
}

/// A `match` must suit each of the rules that it binds, and an `except` any of them.
fn warn_of_other_kinds(
    node: &Node,
    rule: &Rule,
    kinds_of_rules: &[Vec<GroupKind>],
    notes: &mut Notes,
) {
    if let Some(stated) = field_of(node, "match") {
        for kinds in kinds_of_rules {
            scope::warn_of_other_kinds(stated, rule.scope.as_slice(), kinds, notes);
        }
    }
    if let Some(stated) = field_of(node, "except") {
        let all = BTreeSet::from_iter(kinds_of_rules.concat());
        scope::warn_of_other_kinds(stated, &rule.except, &Vec::from_iter(all), notes);
    }
}

fn read_rule(node: &Node, top: &Rule, notes: &mut Notes) -> Result<Rule> {
    let mut rule = Rule {
        source: format!("{}: rule at line {}", top.origin, node.line).into(),
        origin: top.origin.clone(),
        targets: top.targets.clone(),
        ..Rule::default()
    };
    let mistakes_before = notes.mistakes.len();
    for pair in fields(node, "a rule")? {
        let result = read_field(&mut rule, pair, Some(top), notes);
        notes.keep(result);
        rule.acts |= &*pair.key == "never_touch";
    }
    refuse_reads_of_removed_keys(node, &rule, notes);
    // A misspelt action is mistake enough.
    if !rule.acts && notes.mistakes.len() == mistakes_before {
        let fix = format!(
            "give it one of: {}, never_touch; or check its indentation",
            ACTIONS.join(", ")
        );
        return Err(node.refuse("this rule has no action", fix));
    }
    Ok(rule)
}

/// It looks like a rename, but would lose the value: `{tag:KEY}` reads what the policy leaves.
fn refuse_reads_of_removed_keys(node: &Node, rule: &Rule, notes: &mut Notes) {
    let removed: BTreeSet<&str> = rule.remove.iter().map(|key| &**key).collect();
    for (field, values) in [("tags", &rule.tags), ("defaults", &rule.defaults)] {
        for (key, stated) in values {
            let Some(read) = stated.value.keys_read().find(|read| removed.contains(read)) else {
                continue;
            };
            let cause = format!(
                "this rule removes {}, so there is nothing for {} to read",
                quote(read),
                quote(key)
            );
            let fix = format!(
                "to rename a key, keep `remove` and write {} at the top level",
                quote(&format!("spellings: {{{}: [{read}]}}", &**key))
            );
            let value = field_of(node, field).and_then(|values| field_of(values, key));
            notes.refuse(value.unwrap_or(node).refuse(cause, fix));
        }
    }
}

/// `top` is none for the top level itself.
fn read_field(rule: &mut Rule, pair: &Pair, top: Option<&Rule>, notes: &mut Notes) -> Result<()> {
    let name = &*pair.key;
    let node = &pair.value;
    rule.acts |= ACTIONS.contains(&name);
    rule.lines.insert(name.to_owned(), pair.line);
    match name {
        "name" => rule.source = format!("{}: {}", rule.origin, node.text(name)?).into(),
        "match" => rule.scope = Some(scope::read(node, name, notes)?),
        "except" => rule.except = exceptions(node, notes)?,
        "targets" => {
            rule.targets = node.filled(name)?.choices(
                name,
                &Vec::from_iter(
                    ResourceType::iter_all().map(|each| (each.info().policy_name, each)),
                ),
            )?
        }
        "inherit" => rule.inherit = inherit(node, notes)?,
        "tags" => rule.tags = tags::values(node, name, notes)?,
        "defaults" => rule.defaults = tags::values(node, name, notes)?,
        "remove" => rule.remove = tags::removed(node, notes)?,
        "require" => rule.require = tags::required(node, notes)?,
        "autoscaler" => rule.autoscaler = Some(autoscaler::read(node, notes)?),
        "prune" => rule.prune = Some(node.switch(name)?),
        "adopt" => rule.adopt = Some(node.switch(name)?),
        "never_touch" => rule.never_touch = node.patterns(name, Sought::Keys, notes)?,
        _ if top.is_some() => return Err(unknown_field(pair, "a rule", &rule_fields())),
        _ => return Err(unknown_field(pair, "a policy", &document_fields())),
    }
    Ok(())
}

fn unknown_field(pair: &Pair, place: &str, known: &[&str]) -> Located {
    let name = &*pair.key;
    if TOP_FIELDS.contains(&name) {
        let fix = match name {
            "spellings" | "protect" | "delegate" => {
                "move it to the top level; it applies to the whole policy"
            }
            _ => "move it to the top level; `rules` is one flat list",
        };
        pair.refuse(ValidationError::new(
            format!("`{name}` is not allowed inside a rule"),
            fix,
        ))
    } else if tags::is_propagation_flag(name) {
        pair.refuse(tags::use_targets(name))
    } else if scope::FIELDS.contains(&name) {
        let fix = format!("to choose node groups, put it under `match`: `match: {{{name}: …}}`");
        pair.refuse(ValidationError::new(
            format!("`{name}` is not a field of {place}"),
            fix,
        ))
    } else {
        pair.unknown(place, known)
    }
}

fn fields<'n>(node: &'n Node, what: &str) -> Result<&'n [Pair]> {
    let Value::Map(pairs) = &node.value else {
        let cause = format!("{what} is a map of fields, and this is not");
        return Err(node.refuse(cause, "write it like `tags: {Team: web}`"));
    };
    Ok(pairs)
}

fn exceptions(node: &Node, notes: &mut Notes) -> Result<Vec<Match>> {
    let mut scopes = Vec::new();
    for item in node.filled("except")?.items() {
        let scope = scope::read(item, "except", notes);
        scopes.extend(notes.keep(scope));
    }
    Ok(scopes)
}

fn inherit(node: &Node, notes: &mut Notes) -> Result<Inherit> {
    let Value::Map(pairs) = &node.value else {
        let all = node.patterns("inherit", Sought::Keys, notes)?;
        return Ok(Inherit {
            cluster: all.clone(),
            asg: all.clone(),
            nodegroup: all,
        });
    };
    node.filled("inherit")?;
    let mut inherit = Inherit::default();
    for pair in pairs.iter() {
        let patterns = match &*pair.key {
            "cluster" => &mut inherit.cluster,
            "asg" => &mut inherit.asg,
            "nodegroup" => &mut inherit.nodegroup,
            _ => {
                notes.refuse(pair.unknown("`inherit`", &INHERIT_FIELDS));
                continue;
            }
        };
        let read = pair.value.patterns(&pair.key, Sought::Keys, notes);
        *patterns = notes.keep(read).unwrap_or_default();
    }
    Ok(inherit)
}
