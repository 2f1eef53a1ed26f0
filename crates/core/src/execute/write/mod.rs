//! The write phase. It chooses no value, flag or owner: they all come from the plan.
//!
//! An `edit` changes one key. `resource` orders one resource's writes, `group` one group's, and `writer` one chunk's.
//! Writes share a `batch`, `bisect` isolates the cause of a failed one, and `revalidate` detects stale inputs.

pub mod batch;
mod bisect;
pub mod edit;
pub(crate) mod group;
pub mod group_result;
pub(crate) mod resource;
pub mod revalidate;
mod simulate;
pub mod writer;
