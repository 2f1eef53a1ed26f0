//! The keys that a launch from an ASG would carry, and whether one more would make it fail.

use std::collections::BTreeSet;

use crate::model::Inventory;
use crate::model::tag::{MARKER, MAX_TAGS, counts_toward_limit, is_allowed_in_metadata};
use crate::plan::findings::kind::FindingKind;

pub(in crate::plan) struct LaunchKeySets {
    /// The keys of each launch template, and an empty set for a launch without one.
    template_keys: Vec<BTreeSet<String>>,
    asg_keys: BTreeSet<String>,
    exposes_tags: bool,
}

/// The marker propagates while any owned tag does.
fn with_marker(key: &str, is_owned: bool) -> impl Iterator<Item = &str> {
    [key].into_iter().chain(is_owned.then_some(MARKER))
}

impl LaunchKeySets {
    /// Starts with none of the ASG's tags.
    pub fn new(inventory: &Inventory) -> Self {
        let mut template_keys = vec![BTreeSet::new()];
        for template in &inventory.templates {
            let keys = template.instance_tags.keys();
            template_keys.push(
                keys.filter(|key| counts_toward_limit(key))
                    .cloned()
                    .collect(),
            );
        }
        // The account can expose tags by default, which only its instances show.
        let mut instances = inventory.iter_instances();
        let exposes_tags = inventory.templates.iter().any(|it| it.exposes_tags)
            || instances.any(|instance| instance.constraints.exposes_tags);
        Self {
            template_keys,
            asg_keys: BTreeSet::new(),
            exposes_tags,
        }
    }

    pub fn add(&mut self, key: &str, is_owned: bool) {
        let keys = with_marker(key, is_owned).filter(|key| counts_toward_limit(key));
        self.asg_keys.extend(keys.map(str::to_owned));
    }

    pub fn remove(&mut self, key: &str) {
        self.asg_keys.remove(key);
    }

    pub fn find_risk(&self, key: &str, is_owned: bool) -> Option<FindingKind> {
        if self.exposes_tags && !is_allowed_in_metadata(key) {
            return Some(FindingKind::MetadataKey);
        }
        let overflows = |template: &BTreeSet<String>| {
            let is_new = |key: &&str| !template.contains(*key) && !self.asg_keys.contains(*key);
            template.union(&self.asg_keys).count()
                + with_marker(key, is_owned).filter(is_new).count()
                > MAX_TAGS
        };
        self.template_keys
            .iter()
            .any(overflows)
            .then_some(FindingKind::LaunchLimit)
    }

    pub fn exceeds_limit(&self) -> bool {
        let mut templates = self.template_keys.iter();
        templates.any(|keys| keys.union(&self.asg_keys).count() > MAX_TAGS)
    }
}
