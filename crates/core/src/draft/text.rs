//! The draft as YAML, with a comment on each choice.

use std::collections::BTreeSet;

use super::census::Census;
use super::keys::{ChosenBy, DraftKey};
use super::values::DraftValue;
use super::words::is_plain;
use crate::input::selector::Selector;
use crate::model::GroupKind;
use crate::model::tag::normalize_case;
use crate::model::text::{escape_control_chars, pluralize};
use crate::policy::is_a_field;

const COUNTS_SHOWN: usize = 5;

pub(super) fn write(census: &Census, keys: &[DraftKey], selector: &Selector) -> String {
    let parts = if keys.is_empty() {
        vec![heading(census), nothing_to_draft(census)]
    } else {
        vec![
            heading(census),
            scope(census, selector),
            spellings(keys) + &kept_apart(census, keys),
            defaults(keys),
            require(keys),
            protect(keys),
            renames(keys),
        ]
    };
    parts.join("\n").trim_end().to_owned() + "\n"
}

/// JSON's quotes are YAML's too.
fn in_quotes(text: &str) -> String {
    serde_json::json!(text).to_string()
}

fn scalar(text: &str) -> String {
    let is_a_word = text.starts_with(char::is_alphanumeric)
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./".contains(c));
    if is_a_word && normalize_case(text) != "null" && !is_a_field(text) {
        text.to_owned()
    } else {
        in_quotes(text)
    }
}

fn list<'t>(items: impl IntoIterator<Item = &'t str>) -> String {
    format!(
        "[{}]",
        Vec::from_iter(items.into_iter().map(scalar)).join(", ")
    )
}

/// Those that differ from the right one, and from each other, by more than capitals.
fn others<'s>(right: &str, spellings: &'s [(String, usize)]) -> Vec<&'s str> {
    let mut seen = BTreeSet::from([normalize_case(right)]);
    let all = spellings.iter().map(|(text, _)| text.trim());
    all.filter(|text| seen.insert(normalize_case(text)))
        .collect()
}

fn counts(spellings: &[(String, usize)]) -> String {
    let shown = spellings.iter().take(COUNTS_SHOWN);
    let mut counts: Vec<_> = shown
        .map(|(text, count)| format!("{} ({count})", escape_control_chars(&scalar(text))))
        .collect();
    if spellings.len() > COUNTS_SHOWN {
        counts.push(format!("and {} more", spellings.len() - COUNTS_SHOWN));
    }
    counts.join(", ")
}

fn heading(census: &Census) -> String {
    let accounts: BTreeSet<_> = census.places.iter().map(|place| &place.account).collect();
    let regions: BTreeSet<_> = census.places.iter().map(|place| &place.region).collect();
    let source = match Vec::from_iter(&census.places)[..] {
        [only] => format!("account {}, {}", only.account, only.region),
        _ => format!(
            "{} and {}",
            pluralize(accounts.len(), "account"),
            pluralize(regions.len(), "region")
        ),
    };
    let mut text = format!("# Drafted by `nodetag init` from the tags in {source}.\n");
    if census.is_incomplete {
        text += "# Not all of that could be read, so a kind or a spelling may be missing.\n";
    }
    text
}

fn nothing_to_draft(census: &Census) -> String {
    let cause = if census.has_groups() {
        "# No tag there means a cost centre, environment, team, owner, project or application.\n\
         # Name your keys, as in `nodetag init --key CostCenter --key Team`.\n"
    } else {
        "# There are no nodes or persistent volumes to tag. Check the account and the region.\n"
    };
    cause.to_owned()
}

/// A name as a pattern in a list. `?` stands for a character that a pattern would not take as it is.
fn name_pattern(name: &str) -> String {
    let plain = |c: char| if is_plain(&c.to_string()) { c } else { '?' };
    format!(
        "[{}]",
        in_quotes(&name.chars().map(plain).collect::<String>())
    )
}

fn scope(census: &Census, selector: &Selector) -> String {
    let found = census.kinds.iter().map(|(kind, groups)| match kind {
        GroupKind::Storage => format!("storage in {}", pluralize(*groups, "namespace")),
        _ => pluralize(*groups, &format!("{} group", kind.name())),
    });
    let mut text = format!("# Found: {}.\n", Vec::from_iter(found).join(", "));
    if census.kinds.keys().any(|kind| *kind != GroupKind::Managed) {
        text += "# The function follows a kind other than managed only if its stack enables that kind.\n";
    }
    text += &format!(
        "match:\n  kind: {}\n",
        list(census.kinds.keys().map(|kind| kind.name()))
    );
    let names = match selector {
        Selector::Cluster(cluster) => vec![("cluster", cluster)],
        Selector::NodeGroup { cluster, name } => vec![("cluster", cluster), ("nodegroup", name)],
        Selector::Namespace { cluster, name } => {
            let namespace = name.iter().map(|name| ("namespace", name));
            [("cluster", cluster)]
                .into_iter()
                .chain(namespace)
                .collect()
        }
        Selector::Asg(name) => vec![("asg", name)],
        _ => Vec::new(),
    };
    if !names.is_empty() {
        text += "  # Only this was looked at.\n";
    }
    for (field, name) in names {
        text += &format!("  {field}: {}\n", name_pattern(name));
    }
    text
}

fn spellings(keys: &[DraftKey]) -> String {
    let mut text = "# The right spelling of each key and value, and the others that mean the same. Capitals need no\n\
                    # listing. The numbers count the clusters, node groups and resources that have a spelling.\n\
                    spellings:\n"
        .to_owned();
    for key in keys {
        text += &format!("  # {}\n  {}:", choice(key), scalar(&key.right));
        let others = others(&key.right, &key.spellings);
        if key.values.is_empty() {
            text += &format!(" {}\n", list(others));
        } else {
            if !others.is_empty() {
                text += &format!("\n    keys: {}", list(others));
            }
            text += "\n    values:\n";
            key.values
                .iter()
                .for_each(|value| text += &value_line(value));
        }
        if key.values_left_out > 0 {
            let rarer = pluralize(key.values_left_out, "rarer value");
            text += &format!("  # There is no room for the spellings of {rarer}.\n");
        }
    }
    text
}

fn kept_apart(census: &Census, keys: &[DraftKey]) -> String {
    let is_drafted = |key: &str| {
        keys.iter()
            .any(|drafted| normalize_case(&drafted.right) == normalize_case(key))
    };
    let apart = census
        .keys
        .iter()
        .filter(|(key, uses)| uses.means_something_else() && !is_drafted(key));
    let line = |(key, _): (&String, _)| {
        format!(
            "  # {} is left out: it is mostly found beside a similar key that has another value.\n",
            escape_control_chars(&scalar(key))
        )
    };
    apart.take(COUNTS_SHOWN).map(line).collect()
}

fn choice(key: &DraftKey) -> String {
    let counts = counts(&key.spellings);
    let who = match (key.chosen_by, key.spellings.len()) {
        (ChosenBy::Count, 1) => return format!("In use: {counts}."),
        (ChosenBy::Count, _) => return format!("The most common of {counts}."),
        (ChosenBy::Flag, _) => "--key",
        (ChosenBy::TagPolicy, _) => "the tag policy",
    };
    if key.spellings.is_empty() {
        format!("As {who} spells it. Nothing has it yet: tag the clusters or node groups.")
    } else {
        format!("As {who} spells it. In use: {counts}.")
    }
}

fn value_line(value: &DraftValue) -> String {
    let why = if value.is_the_tag_policys {
        "the tag policy's, for "
    } else {
        ""
    };
    format!(
        "      {}: {}  # {why}{}\n",
        scalar(&value.right),
        list(others(&value.right, &value.spellings)),
        counts(&value.spellings)
    )
}

fn defaults(keys: &[DraftKey]) -> String {
    let mut text = "# A resource that has a value keeps it. One that has none gets its node group's, or else its\n\
                    # cluster's. For a last resort, end a list with plain text, such as unassigned.\n\
                    defaults:\n"
        .to_owned();
    for DraftKey { right, .. } in keys {
        let sources =
            ["nodegroup_tag", "cluster_tag"].map(|source| format!("{{{source}:{right}}}"));
        text += &format!(
            "  {}: {}\n",
            scalar(right),
            list(sources.iter().map(String::as_str))
        );
    }
    text
}

fn require(keys: &[DraftKey]) -> String {
    format!(
        "# `coverage` counts these, and `plan` reports each resource that would still lack one.\nrequire: {}\n",
        list(keys.iter().map(|key| key.right.as_str()))
    )
}

fn protect(keys: &[DraftKey]) -> String {
    format!(
        "# Once the tags are right, protect them: the function then changes none of these values, and a\n\
         # person does with `nodetag apply`. Best in a parameter of its own, which outlasts a bad push.\n\
         # protect: {}\n",
        escape_control_chars(&list(keys.iter().map(|key| key.right.as_str())))
    )
}

fn renames(keys: &[DraftKey]) -> String {
    let old_keys = keys.iter().flat_map(|key| {
        let spellings = key.spellings.iter().map(|(text, _)| text.as_str());
        spellings.filter(|text| *text != key.right)
    });
    let old_keys: Vec<_> = old_keys.collect();
    if old_keys.is_empty() {
        return String::new();
    }
    format!(
        "# The old keys are kept, as reports or tools may read them. To rename them, uncomment this line:\n\
         # remove: {}\n",
        escape_control_chars(&list(old_keys))
    )
}
