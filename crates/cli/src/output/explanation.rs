//! What `explain` prints: first the keys that are missing, in dispute or about to change.

use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::report::change::{Action, Owner};
use nodetag_core::report::explanation::{Explanation, KeyExplanation};

use super::plan::lines::{sign, value};
use super::wrapped;
use crate::terminal::{BOLD, DIM, GREEN, YELLOW};

const RULES_SHOWN: usize = 10;

pub fn explanation(explanation: &Explanation) -> String {
    let Explanation {
        resource,
        resource_type,
        group,
        left_alone,
        tags,
        ..
    } = explanation;
    let mut text = wrapped(
        "",
        2,
        &format!(
            "{BOLD}{}{BOLD:#}: {} in {}",
            escape_control_chars(resource),
            resource_type.noun(),
            escape_control_chars(&group.to_string())
        ),
    );
    if let Some(reason) = left_alone {
        text += &format!(
            "\n{}",
            wrapped(
                "",
                0,
                &format!("{YELLOW}{}{YELLOW:#}", escape_control_chars(reason))
            )
        );
    }
    let (mut open, settled): (Vec<_>, Vec<_>) = tags.iter().partition(|tag| tag.needs_attention());
    open.sort_by_key(|tag| (tag.findings.is_empty(), tag.value.is_some()));
    for tag in open {
        text += &format!("\n{}", heading(tag));
        if left_alone.is_none() {
            text += &details(tag);
        }
    }
    let (wished, others): (Vec<_>, Vec<_>) =
        settled.into_iter().partition(|tag| tag.source.is_some());
    if !wished.is_empty() {
        text += &format!("\n{BOLD}As the policy wants{BOLD:#}\n");
        for tag in wished {
            text += &wrapped(
                "  ",
                6,
                &format!("{}  {DIM}{}{DIM:#}", pair(tag), provenance(tag)),
            );
        }
    }
    if !others.is_empty() {
        let keys: Vec<_> = others
            .iter()
            .map(|tag| escape_control_chars(&tag.key))
            .collect();
        text += &format!(
            "\n{BOLD}In no rule{BOLD:#}\n{}",
            wrapped("  ", 2, &keys.join(", "))
        );
    }
    text + &rules(explanation)
}

fn pair(tag: &KeyExplanation) -> String {
    let key = escape_control_chars(&tag.key);
    match (&tag.value, tag.owner) {
        (Some(held), Some(Owner::Other)) => format!("{key} = {} (somebody else's)", value(held)),
        (Some(held), _) => format!("{key} = {}", value(held)),
        (None, _) => format!("{key} is missing"),
    }
}

fn provenance(tag: &KeyExplanation) -> String {
    escape_control_chars(&format!(
        "{} {}",
        tag.reason,
        tag.position.as_deref().unwrap_or_default()
    ))
    .into_owned()
}

fn heading(tag: &KeyExplanation) -> String {
    let (mark, style) = tag.action.map_or(('!', YELLOW), sign);
    let mut notes: Vec<_> = tag
        .findings
        .iter()
        .map(|code| code.into_str().to_owned())
        .collect();
    notes.extend(tag.action.map(|action| {
        let verb = match action {
            Action::Add => "add",
            Action::Update => "update",
            Action::Remove => "remove",
            Action::Adopt => "adopt",
        };
        let writer = if tag.is_held() {
            "`nodetag apply`"
        } else {
            "a run"
        };
        format!("{writer} would {verb} it")
    }));
    let notes = if notes.is_empty() {
        String::new()
    } else {
        format!(": {}", notes.join(", "))
    };
    wrapped(
        &format!("{style}{mark}{style:#} "),
        4,
        &format!("{BOLD}{}{BOLD:#}{notes}", pair(tag)),
    )
}

fn details(tag: &KeyExplanation) -> String {
    let mut text = wrapped("    ", 4, &escape_control_chars(&tag.reason));
    if let Some(position) = &tag.position {
        text += &wrapped(
            "    ",
            6,
            &format!("{DIM}See {}{DIM:#}", escape_control_chars(position)),
        );
    }
    for loser in tag.outranked.iter().take(RULES_SHOWN) {
        let wish = loser.value.as_deref().map_or("remove".to_owned(), value);
        text += &wrapped(
            "    ",
            6,
            &format!(
                "{DIM}Outranks {wish} from {}{DIM:#}",
                escape_control_chars(&loser.source)
            ),
        );
    }
    text
}

/// Those that match come first.
fn rules(explanation: &Explanation) -> String {
    let mut rules: Vec<_> = explanation.rules.iter().collect();
    rules.sort_by_key(|rule| !rule.matched);
    let mut text = format!("\n{BOLD}Rules{BOLD:#}\n");
    for rule in rules.iter().take(RULES_SHOWN) {
        let source = escape_control_chars(&rule.source);
        let grants = match &rule.grants[..] {
            [] => String::new(),
            grants => format!(
                ": only for {}",
                escape_control_chars(&grants.join(", and "))
            ),
        };
        text += &match &rule.reason {
            None => wrapped(
                &format!("  {GREEN}matches{GREEN:#}   "),
                12,
                &format!("{source}{grants}"),
            ),
            Some(reason) => wrapped(
                "  no match  ",
                12,
                &format!("{source}: {}", escape_control_chars(reason)),
            ),
        };
    }
    match rules.len().saturating_sub(RULES_SHOWN) {
        _ if rules.is_empty() => text + "  The policy has none.\n",
        0 => text,
        more => {
            text + &format!(
                "  {} more; --output json has them all\n",
                pluralize(more, "rule")
            )
        }
    }
}
