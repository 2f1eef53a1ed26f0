//! The read phase. `discovery_queries` finds the groups, and `schedule` divides them into chunks. Each `group_state` is
//! loaded as far as `spec` requires: first its `group_metadata`, through `cache`, and then its members.

pub mod cache;
pub mod discovery_queries;
pub(crate) mod group_metadata;
pub mod group_state;
pub mod launch_templates;
pub mod schedule;
pub mod spec;
