//! The policy, as checked rules. `read` makes them from text, and `matching` says which apply to a group.
//!
//! `schema` describes these types for editors, with the fields' comments as its descriptions.

mod circles;
pub mod copies;
pub mod delegation;
pub mod diagnostic;
pub(crate) mod granted;
mod keys;
pub(crate) mod matched;
pub(crate) mod matching;
pub(crate) mod pattern;
pub(crate) mod placeholder;
pub mod probe;
mod read;
pub mod replacement;
mod schema;
pub(crate) mod scope;
pub(crate) mod spellings;
pub mod store;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;

use self::circles::KeyReads;
use self::delegation::{Confined, Grant};
use self::diagnostic::Diagnostic;
use self::pattern::Patterns;
pub use self::read::parameters::confined_among;
use self::schema::{OneOrList, Scalar};
use self::spellings::Spellings;
use self::table::Tables;
use self::value::Value;
use crate::model::hint::is_hint;
use crate::model::{PolicyPath, ResourceType, TagKey, TagValue};

/// The most bytes in one parameter or file.
pub const MAX_SIZE: usize = 256 * 1024;

pub fn json_schema() -> String {
    schema::text_of::<Document>()
}

/// A tag of such a name needs quotes.
pub(crate) fn is_a_field(key: &str) -> bool {
    key == "protect" || read::document::rule_fields().contains(&key)
}

pub fn is_table_name(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".csv")
}

/// An SSM parameter, or a file. It holds a policy or a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    /// The parameter's version. A file has none.
    pub version: Option<i64>,
    pub text: String,
    /// A parameter's name below the policy's path, which is what a lookup calls a table.
    below_path: Option<String>,
}

impl Source {
    pub fn file(name: &str, text: &str) -> Self {
        Self {
            name: name.to_owned(),
            version: None,
            text: text.to_owned(),
            below_path: None,
        }
    }

    pub fn parameter(path: &PolicyPath, name: &str, version: Option<i64>, text: &str) -> Self {
        Self {
            version,
            below_path: path.to_relative_name(name).map(str::to_owned),
            ..Self::file(name, text)
        }
    }

    /// Such as `teams/ml`. A file is in none.
    pub fn is_in_a_folder(&self) -> bool {
        self.below_path
            .as_ref()
            .is_some_and(|name| name.contains('/'))
    }

    pub(crate) fn has_a_tables_name(&self) -> bool {
        is_table_name(&self.name)
    }

    pub fn has_same_text(&self, other: &Self) -> bool {
        text::is_same_text(&self.text, &other.text)
    }

    pub(crate) fn body(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// False if there is no parameter or file but tables. One with no rules exists.
    pub exists: bool,
    /// Those of the parameters or files that are not confined.
    pub(crate) documents: Vec<Document>,
    pub(crate) confined: Vec<Confined>,
    /// Which keys those documents have read each other.
    reads: KeyReads,
    pub(crate) spellings: Spellings,
    pub(crate) tables: Tables,
    /// The parameters or files that their lookups read.
    pub used_tables: BTreeSet<String>,
    /// The tables that an offline check was not given.
    pub lacking_tables: BTreeSet<String>,
    /// Prunes in every node group, matched or not: the command line's `--prune`.
    pub prune_everywhere: bool,
    /// What is allowed, but may not do what its author expects.
    pub warnings: Vec<Diagnostic>,
}

impl Policy {
    pub fn has_grants(&self) -> bool {
        self.grants().next().is_some()
    }

    fn grants(&self) -> impl Iterator<Item = &Arc<Grant>> {
        self.documents
            .iter()
            .flat_map(|document| &document.delegate)
    }

    pub fn protects_any(&self) -> bool {
        self.documents
            .iter()
            .any(|document| !document.protect.is_empty())
    }

    /// An exclusion in one document takes nothing from another.
    /// Hints are never protected, because they must follow the node group.
    pub(crate) fn protects(&self, key: &str) -> bool {
        !is_hint(key)
            && self
                .documents
                .iter()
                .any(|document| document.protect.matches(key))
    }
}

/// A rule, plus `version`, `spellings`, `protect`, `delegate` and `rules`. Its `match`, `except` and `never_touch` also apply to its `rules`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(title = "nodetag policy", deny_unknown_fields)]
#[schemars(extend("additionalProperties" = false))]
pub(crate) struct Document {
    /// The version of the policy format.
    #[schemars(schema_with = "schema::version")]
    #[expect(
        dead_code,
        reason = "there is one version, and the schema describes the field"
    )]
    pub version: u8,
    /// For each key, its other spellings. The policy reads those as this key, and corrects the spelling on resources.
    #[schemars(with = "BTreeMap<String, schema::Spelling>")]
    #[expect(dead_code, reason = "they hold for the whole policy, which keeps them")]
    pub spellings: (),
    /// Keys whose values the function does not change or delete. A person does, with `nodetag apply`.
    pub protect: Patterns,
    /// What each parameter in a folder, such as teams/ml, may do. The names are patterns.
    #[schemars(with = "BTreeMap<String, OneOrList<schema::Grant>>")]
    pub delegate: Vec<Arc<Grant>>,
    #[schemars(flatten)]
    pub top: Rule,
    /// More rules, which apply after the top level and in order.
    pub rules: Vec<Rule>,
}

impl Document {
    /// The top level first.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rule> {
        [&self.top].into_iter().chain(&self.rules)
    }
}

#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Rule {
    /// Shown as the source of the rule's changes.
    #[schemars(rename = "name", with = "Scalar")]
    pub source: Arc<str>,
    /// The node groups that the rule is for. Default: every managed one.
    #[schemars(rename = "match", with = "Match")]
    pub scope: Option<Match>,
    /// Node groups to leave out.
    #[schemars(with = "OneOrList<Match>")]
    pub except: Vec<Match>,
    /// Where `inherit`, `tags`, `defaults`, `remove`, `require` and `spellings` apply. Default: asg, instances and volumes. Only storage has snapshots.
    #[schemars(with = "OneOrList<ResourceType>")]
    pub targets: Vec<ResourceType>,
    /// The keys to copy from the cluster, the ASG and the node group. Patterns with no source apply to all three.
    #[schemars(schema_with = "schema::either::<Patterns, Inherit>")]
    pub inherit: Inherit,
    /// Tags to set, over any other value. A list gives its first item that has a value.
    #[schemars(with = "BTreeMap<String, OneOrList<schema::Value>>")]
    pub tags: BTreeMap<TagKey, Stated>,
    /// Tags to set only where nobody else supplies the key.
    #[schemars(with = "BTreeMap<String, OneOrList<schema::Value>>")]
    pub defaults: BTreeMap<TagKey, Stated>,
    /// Exact keys to delete, whoever wrote them.
    #[schemars(with = "OneOrList<Scalar>")]
    pub remove: Vec<TagKey>,
    /// Cluster Autoscaler hints. `true` copies the labels and taints; `false` undoes earlier rules.
    #[schemars(schema_with = "schema::either::<bool, Autoscaler>")]
    pub autoscaler: Option<Switch>,
    /// Delete the tags that nodetag wrote and no rule wants any more.
    #[schemars(with = "bool")]
    pub prune: Option<bool>,
    /// Keys never to write or delete in the node group, whatever any rule says.
    pub never_touch: Patterns,
    /// Keys that each target must end up with, or a map from each to patterns for its value.
    #[schemars(schema_with = "schema::either::<OneOrList<Scalar>, BTreeMap<String, Patterns>>")]
    pub require: BTreeMap<String, Option<Patterns>>,
    /// Make somebody else's tag nodetag's own where it has the wanted value already.
    #[schemars(with = "bool")]
    pub adopt: Option<bool>,
    /// The keys under a top level's `spellings`.
    #[schemars(skip)]
    pub respelt: Vec<TagKey>,
    /// The parameter or file.
    #[schemars(skip)]
    pub origin: Arc<str>,
    /// Of each field that is stated.
    #[schemars(skip)]
    pub lines: BTreeMap<String, usize>,
    /// False for a top level that only binds its `rules`.
    #[schemars(skip)]
    pub acts: bool,
}

/// A value under `tags` or `defaults`.
#[derive(Clone, Debug)]
pub(crate) struct Stated {
    pub value: Arc<Value>,
    pub line: usize,
}

/// All the given fields must match.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields, extend("minProperties" = 1))]
pub(crate) struct Match {
    /// managed (the default), self-managed, spot-fleet or karpenter; also auto-mode or storage, which a wildcard never matches.
    #[schemars(with = "Patterns")]
    pub kind: Option<Patterns>,
    #[schemars(with = "Patterns")]
    pub account: Option<Patterns>,
    #[schemars(with = "Patterns")]
    pub region: Option<Patterns>,
    #[schemars(with = "Patterns")]
    pub cluster: Option<Patterns>,
    #[schemars(with = "Patterns")]
    pub nodegroup: Option<Patterns>,
    #[schemars(with = "Patterns")]
    pub asg: Option<Patterns>,
    /// Only for storage.
    #[schemars(with = "Patterns")]
    pub namespace: Option<Patterns>,
    /// Labels that the node group must have, with patterns for their values.
    pub labels: BTreeMap<String, Patterns>,
    /// Tags that the node group must have, with patterns for their values.
    pub tags: BTreeMap<String, Patterns>,
    /// Tags that the cluster must have, with patterns for their values.
    pub cluster_tags: BTreeMap<String, Patterns>,
}

#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields, extend("minProperties" = 1))]
pub(crate) struct Inherit {
    pub cluster: Patterns,
    pub asg: Patterns,
    pub nodegroup: Patterns,
}

#[derive(Clone, Debug)]
pub(crate) enum Switch {
    Off,
    On(Box<Autoscaler>),
}

/// When several rules match, maps are merged, a later list replaces an earlier one, and an omitted field keeps its value.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Autoscaler {
    /// The labels to copy from a managed node group. Default: "*".
    #[schemars(with = "Patterns")]
    pub copy_labels: Option<Patterns>,
    /// The taints to copy from a managed node group. Default: "*". A start-up taint must be named, without a wildcard.
    #[schemars(with = "Patterns")]
    pub copy_taints: Option<Patterns>,
    /// Labels that only the kubelet knows, or a self-managed group's.
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub labels: BTreeMap<TagKey, TagValue>,
    /// Taints, as VALUE:EFFECT or :EFFECT.
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub taints: BTreeMap<TagKey, TagValue>,
    /// Resources, as Kubernetes quantities.
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub resources: BTreeMap<TagKey, TagValue>,
    /// The autoscaler's options for this group.
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub options: BTreeMap<TagKey, TagValue>,
    /// Hints to work out from the disk, the AMI and the instance types.
    #[schemars(with = "OneOrList<Derive>")]
    pub derive: Option<Vec<Derive>>,
    /// Put the two auto-discovery tags on a self-managed group.
    #[schemars(with = "bool")]
    pub discovery: Option<bool>,
}

impl Autoscaler {
    pub fn declared(&self) -> impl Iterator<Item = (&TagKey, &TagValue)> {
        [&self.labels, &self.taints, &self.resources, &self.options]
            .into_iter()
            .flatten()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub(crate) enum Derive {
    EphemeralStorage,
    Windows,
}

impl Derive {
    pub const ALL: [Self; 2] = [Self::EphemeralStorage, Self::Windows];
    const NAMED: [(&str, Self); 2] = [
        ("ephemeral-storage", Self::EphemeralStorage),
        ("windows", Self::Windows),
    ];
}
