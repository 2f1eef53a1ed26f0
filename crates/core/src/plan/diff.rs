//! Compares one key's intent with its current tag. No other stage can propose a delete.
//!
//! | Current tag | Intent                             | Proposed tag                                             |
//! |-------------|------------------------------------|----------------------------------------------------------|
//! | none, owned | `Set`                              | that value, owned                                        |
//! | unowned     | `Set` to the same value            | unchanged; owned if the intent adopts                    |
//! | unowned     | `Set` to its canonical form        | that form, unowned; owned if the intent adopts           |
//! | unowned     | `Set` to another value             | that value, owned                                        |
//! | any         | `Remove`                           | none; after a prune, the value that a launch would give  |
//! | any         | `Restore`                          | that tag, with its owner and flag                        |
//! | any         | `Keep`                             | unchanged; stale if it is owned and maintained           |

use std::sync::Arc;

use super::change::{Action, Change};
use super::context::Context;
use super::intent::{Intent, KeyIntent, Removal};
use crate::model::{Resource, TagState, TagValue};

pub(super) fn diff_key(
    key: Arc<str>,
    intent: KeyIntent,
    resource: &Resource,
    context: &Context,
) -> Change {
    let current = resource.get_tag(&key);
    let (action, proposed) = propose_tag(&key, &intent, current.as_ref(), context);
    let allowed_keys = context.run.allowed_keys;
    Change {
        is_key_allowed: allowed_keys.is_none_or(|keys| keys.allows(&key)),
        key,
        intent,
        action,
        current,
        after: proposed.clone(),
        proposed,
        blocked: None,
        findings: Vec::new(),
        dependencies: Vec::new(),
        rename: None,
        is_resent: false,
        already_on: Vec::new(),
        stops_launch_risk: false,
        is_drift: false,
    }
}

fn propose_tag(
    key: &str,
    intent: &KeyIntent,
    current: Option<&TagState>,
    context: &Context,
) -> (Action, Option<TagState>) {
    let make_tag = |value: &TagValue, owned| TagState {
        value: value.clone(),
        owned,
        propagate: current.is_some_and(|tag| tag.propagate),
    };
    let unowned = current.filter(|tag| !tag.owned).map(|tag| &tag.value);
    match intent.operation() {
        &Intent::Set {
            ref value,
            overwrites,
            adopts,
        } => {
            let spellings = context.policy.spellings;
            let is_equal = current.is_some_and(|tag| tag.value == *value);
            let is_variant = unowned.is_some_and(|old| spellings.right_value(key, old) == &**value);
            if is_equal && adopts && unowned.is_some() {
                (Action::Adopt, Some(make_tag(value, true)))
            } else if is_equal || (is_variant && !overwrites) {
                (Action::Unchanged, current.cloned())
            } else if is_variant && !adopts {
                (Action::Normalize, Some(make_tag(value, false)))
            } else {
                (Action::Write, Some(make_tag(value, true)))
            }
        }
        Intent::Remove(Removal::Prune { launch_default, .. }) => {
            let replacement = launch_default.as_ref().map(|value| make_tag(value, false));
            (Action::Prune, replacement)
        }
        Intent::Remove(Removal::UnusedHint) => (Action::WithdrawHint, None),
        Intent::Remove(Removal::Explicit) if current.is_some() => (Action::Write, None),
        Intent::Restore { tag, .. } if tag.as_ref() != current => (Action::Write, tag.clone()),
        Intent::Keep if intent.is_maintained && current.is_some_and(|tag| tag.owned) => {
            (Action::Stale, current.cloned())
        }
        _ => (Action::Unchanged, current.cloned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, format_change, parse_tag};

    #[test]
    fn intent_and_current_tag_give_the_proposed_tag() {
        let set = |adopts| Intent::Set {
            value: TagValue::unchecked("x"),
            overwrites: true,
            adopts,
        };
        let (tag, is_launch_risk) = (Some(parse_tag("y")), false);
        for (current, intent, expected) in [
            ("", set(false), "A=x!"),
            ("A=x", set(false), "A=x"),
            ("A=x", set(true), "A=x!"),
            ("A=X", set(false), "A=x"),
            ("A=y", set(false), "A=x!"),
            ("A=y", Intent::Remove(Removal::Explicit), "A=-"),
            (
                "A=x!",
                Intent::Restore {
                    tag,
                    is_launch_risk,
                },
                "A=y",
            ),
            ("A=x!", Intent::Keep, "A=x!"),
        ] {
            let fixture = Fixture::new("spellings: {A: {values: {x: []}}}").with_instance(current);
            let instance = &fixture.inventory.resources[0];
            let change =
                fixture.with_context(|it| diff_key("A".into(), intent.into(), instance, it));
            assert_eq!(format_change(&change), expected, "{current}");
        }
    }
}
