//! The changes that the user has approved. A later plan makes only those, and only if they still apply.

use std::collections::{BTreeSet, HashMap};

use super::change::{Blocked, Change, Changes};
use crate::model::{Group, Resource, TagKey, TagState};

#[derive(Clone, Debug)]
pub(crate) struct ApprovedChange {
    pub key: TagKey,
    pub old: Option<TagState>,
    pub new: Option<TagState>,
}

#[derive(Clone, Debug, Default)]
pub struct Approval {
    /// The groups that had any write, including an update of a marker.
    pub groups: BTreeSet<Group>,
    pub(crate) by_resource: HashMap<String, Vec<ApprovedChange>>,
}

impl Approval {
    pub(super) fn block_unapproved(&self, changes: &mut Changes, resource: &Resource) {
        for change in changes.values_mut() {
            if change.is_change() && self.find_approved(change, resource).is_none() {
                change.block(Blocked::NotApproved);
            }
        }
    }

    /// Returns the approved change to the same key, if it starts from the same tag and leads to the same value.
    pub(super) fn find_approved(
        &self,
        change: &Change,
        resource: &Resource,
    ) -> Option<&ApprovedChange> {
        let mut approved = self.by_resource.get(&resource.id)?.iter();
        let approved = approved.find(|approved| *approved.key == *change.key)?;
        let value = approved.new.as_ref().map(|new| &new.value);
        (approved.old == change.current && value == change.value_after()).then_some(approved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, parse_tag};

    #[test]
    fn only_the_approved_values_are_written() {
        let (key, old, new) = (TagKey::parse("A").unwrap(), None, Some(parse_tag("x!")));
        let mut approval = Approval::default();
        approval
            .by_resource
            .insert("i-1".into(), vec![ApprovedChange { key, old, new }]);
        for (tags, expected) in [
            ("", "A=x! B=-(NotApproved)"),
            ("A=y B=x", "A=y(NotApproved) B=x"),
        ] {
            let mut fixture = Fixture::new("tags: {A: x, B: x}").with_instance(tags);
            fixture.run.approval = Some(&approval);
            assert_eq!(fixture.format_plan("i-1"), expected);
        }
    }
}
