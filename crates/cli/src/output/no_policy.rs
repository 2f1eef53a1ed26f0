//! What `plan` prints when there is no policy: the node groups, and how to get a first policy.

use nodetag_core::model::text::{escape_control_chars, pluralize};
use nodetag_core::model::{AccountRegion, Inventory, PolicyPath};

use super::wrapped;
use crate::terminal::BOLD;

pub fn no_policy(place: &AccountRegion, path: &PolicyPath, found: &[Inventory]) -> String {
    let groups = pluralize(found.len(), "node group");
    let mut text = wrapped(
        "",
        0,
        &format!(
            "There is no policy under {path}. Account {}, {} has {groups}.",
            place.account, place.region
        ),
    );
    text += "\n";
    for Inventory { group, members, .. } in found {
        let name = group.to_string();
        let size = pluralize(members.len(), "instance");
        text += &wrapped(
            "  ",
            4,
            &format!(
                "{BOLD}{:<40}{BOLD:#} {:<13} {size}",
                escape_control_chars(&name),
                group.kind().name()
            ),
        );
    }
    text +=
        "\nDraft a first policy from the tags that are there, so that the nodes inherit them.\n";
    text + "Read it, and see what it would change:\n\n  nodetag init > policy.yaml\n  nodetag plan --policy policy.yaml\n"
}
