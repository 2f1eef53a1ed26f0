//! What the looks so far have shown, and whether that makes a step `ok`.

use std::collections::BTreeSet;

use super::look::{Look, counted};
use super::outcome::Step;
use crate::model::{Inventory, ResourceId};
use crate::policy::probe::{FIRST_VALUE, SECOND_VALUE};
use crate::undo::history::History;

/// How a check falls short of `ok`.
#[derive(Debug)]
pub(super) struct Shortfall {
    pub summary: String,
    pub is_partly_done: bool,
}

/// What was seen if the step is `ok`.
pub(super) type Verdict = Result<String, Shortfall>;

pub(super) struct Watch<'a> {
    key: &'a str,
    expected: &'a BTreeSet<ResourceId>,
    latest: Look,
    /// The expected resources that any look has shown with the tag.
    ever_tagged: BTreeSet<ResourceId>,
    /// Those that had it just before the step's delete. An ASG whose tag never came back cannot show one.
    tagged_before: BTreeSet<ResourceId>,
    /// A look since then has shown the ASG without it.
    was_asg_untagged: bool,
}

impl<'a> Watch<'a> {
    pub fn new(key: &'a str, expected: &'a BTreeSet<ResourceId>) -> Self {
        Self {
            key,
            expected,
            latest: Look::default(),
            ever_tagged: BTreeSet::new(),
            tagged_before: BTreeSet::new(),
            was_asg_untagged: false,
        }
    }

    pub fn latest(&self) -> &Look {
        &self.latest
    }

    pub fn has_seen_a_tag(&self) -> bool {
        !self.ever_tagged.is_empty()
    }

    pub fn has_seen_a_node_tagged(&self) -> bool {
        let mut tagged = self.ever_tagged.iter();
        tagged.any(|resource| !resource.resource_type.is_asg())
    }

    fn tagged_now(&self) -> BTreeSet<ResourceId> {
        let tagged = self.latest.ours().map(|(resource, _)| resource);
        let expected = tagged.filter(|resource| self.expected.contains(resource));
        expected.cloned().collect()
    }

    pub fn see(&mut self, inventory: &Inventory) {
        self.latest = Look::new(inventory, self.key);
        self.ever_tagged.extend(self.tagged_now());
        self.was_asg_untagged |= self.latest.ours_on_asg().is_none();
    }

    pub fn see_before_a_delete(&mut self, inventory: &Inventory) {
        self.see(inventory);
        self.tagged_before = self.tagged_now();
        self.was_asg_untagged = false;
    }

    /// On the latest look. Until `reads_are_fresh`, it may not show the step's own write yet.
    pub fn verdict(&self, step: Step, reads_are_fresh: bool) -> Verdict {
        let (awaited, wanted, [done, not_done]) = match step {
            Step::Policy => (
                self.expected,
                Some(FIRST_VALUE),
                ["the tag reached", "the tag is not on"],
            ),
            Step::Eks => (
                self.expected,
                Some(SECOND_VALUE),
                ["the new value reached", "the new value is not on"],
            ),
            Step::Delete => (
                &self.tagged_before,
                None,
                ["the tag went from", "the tag is still on"],
            ),
            Step::Asg | Step::Log => return self.verdict_on_asg(reads_are_fresh),
        };
        let mut right = Vec::new();
        let mut wrong = Vec::new();
        // One that the look lacks is gone.
        for (resource, value) in &self.latest.0 {
            match awaited.contains(resource) {
                true if value.as_deref() == wanted => right.push(resource),
                true => wrong.push(resource),
                false => {}
            }
        }
        if wrong.is_empty() {
            return Ok(format!("{done} {}", counted(right)));
        }
        Err(Shortfall {
            summary: format!("{not_done} {}", counted(wrong)),
            is_partly_done: !right.is_empty(),
        })
    }

    /// The function can put the tag back before any look has shown it gone.
    fn verdict_on_asg(&self, reads_are_fresh: bool) -> Verdict {
        let was_deleted = self.was_asg_untagged || reads_are_fresh;
        if was_deleted && self.latest.ours_on_asg().is_some() {
            return Ok("the tag came back to the ASG".to_owned());
        }
        Err(Shortfall {
            summary: "the tag has not come back to the ASG".to_owned(),
            is_partly_done: false,
        })
    }

    pub fn verdict_on_log(&self, history: &History) -> Verdict {
        let all = self.ever_tagged.iter();
        let lacking: Vec<_> = all.filter(|resource| !history.has(&resource.id)).collect();
        if lacking.is_empty() {
            let all = counted(&self.ever_tagged);
            return Ok(format!("the log has the changes to {all}"));
        }
        Err(Shortfall {
            is_partly_done: lacking.len() < self.ever_tagged.len(),
            summary: format!("the log lacks the changes to {}", counted(lacking)),
        })
    }
}
