//! Batches writes into calls, even across groups: identical writes to EC2 resources, or any writes to ASGs.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::edit::{ASG_TAGS_PER_CALL, TagWrite};
use crate::model::{Group, OperationError, ResourceId, Tag, TaggingApi};
use crate::plan::write_results::{KeyWriteResults, WriteResults};

/// EC2's limit. AWS recommends fewer ids, but its rate limit counts calls, and the clusters share it.
pub(crate) const IDS_PER_CALL: usize = 1000;
/// If a write to at most this many ids times out, its size is not the cause, so it is not halved.
const MAX_SMALL_BATCH_IDS: usize = 25;

/// One resource's next write.
#[derive(Clone, Debug)]
pub struct BatchEntry {
    pub resource: ResourceId,
    pub write: Rc<TagWrite>,
    pub(crate) group: Rc<Group>,
    /// Whether an event reports that the resource's instance has just started.
    pub(crate) is_launched: bool,
}

impl BatchEntry {
    /// Returns the results of the earlier writes with the same group, resource type, operation and key.
    pub(crate) fn get_key_results<'a>(
        &self,
        results: &'a WriteResults,
        tag: &Tag,
    ) -> Option<&'a KeyWriteResults> {
        let group_results = results.get_group(&self.group)?;
        group_results.get_key(
            (self.resource.resource_type, self.write.operation),
            &tag.key,
        )
    }
}

/// One API call, to EC2 or to Auto Scaling. It is never empty, and all its entries have the same operation.
#[derive(Clone, Debug)]
pub struct Batch {
    pub entries: Vec<BatchEntry>,
    /// The error of the last attempt, until it is handled.
    pub(crate) failure: Option<OperationError>,
}

impl Batch {
    pub(crate) fn new(entries: Vec<BatchEntry>) -> Self {
        let failure = None;
        Self { entries, failure }
    }

    /// Returns the first entry's write. In an EC2 batch, all entries have the same write.
    pub fn write(&self) -> &TagWrite {
        &self.entries[0].write
    }

    pub fn tagging_api(&self) -> TaggingApi {
        self.entries[0].resource.resource_type.tagging_api()
    }

    pub fn is_for_ec2(&self) -> bool {
        self.tagging_api() == TaggingApi::Ec2
    }

    /// Returns true if the batch should be halved after a timeout, instead of retried.
    pub fn is_large(&self) -> bool {
        self.is_for_ec2() && self.entries.len() > MAX_SMALL_BATCH_IDS
    }

    pub(crate) fn split_into_chunks(&self, size: usize) -> Vec<Self> {
        let chunks = self.entries.chunks(size);
        chunks.map(|chunk| Self::new(chunk.to_vec())).collect()
    }

    pub(crate) fn iter_groups(&self) -> impl Iterator<Item = &Rc<Group>> {
        self.entries.iter().map(|entry| &entry.group)
    }

    /// Retains the entries that satisfy `predicate`, or returns `None` if none does. Removing an entry clears
    /// `failure`, because that entry may have caused it.
    pub(crate) fn filter(mut self, predicate: impl FnMut(&BatchEntry) -> bool) -> Option<Self> {
        let old_len = self.entries.len();
        self.entries.retain(predicate);
        self.failure.take_if(|_| self.entries.len() < old_len);
        (!self.entries.is_empty()).then_some(self)
    }

    pub(crate) fn from_entries(entries: impl IntoIterator<Item = BatchEntry>) -> Vec<Self> {
        let mut by_write = BTreeMap::<Rc<TagWrite>, Vec<BatchEntry>>::new();
        let mut batches = Vec::new();
        for mut entry in entries {
            if entry.resource.resource_type.tagging_api() == TaggingApi::Ec2 {
                let shared = by_write.entry(entry.write.clone());
                entry.write = shared.key().clone();
                shared.or_default().push(entry);
            } else {
                add_asg_entry(&mut batches, entry);
            }
        }
        for entries in by_write.into_values() {
            batches.extend(Self::new(entries).split_into_chunks(IDS_PER_CALL));
        }
        batches
    }
}

/// Adds `entry` to an Auto Scaling batch without splitting it, so that an ASG's tags and marker share a call.
fn add_asg_entry(batches: &mut Vec<Batch>, entry: BatchEntry) {
    let has_capacity = |batch: &&mut Batch| {
        let entries = batch.entries.iter().chain([&entry]);
        let tag_count: usize = entries.map(|entry| entry.write.tags.len()).sum();
        batch.write().operation == entry.write.operation && tag_count <= ASG_TAGS_PER_CALL
    };
    match batches.iter_mut().find(has_capacity) {
        Some(batch) => batch.entries.push(entry),
        None => batches.push(Batch::new(vec![entry])),
    }
}
