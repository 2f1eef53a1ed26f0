//! Every decision that nodetag makes. Synchronous: no SDK, no clock, no I/O.
//!
//! The folders are the pipeline, and each imports only from those before it:
//!
//! 1. [`model`]: tags, resources, and what was observed of a group.
//! 2. [`input`]: an event says where to look.
//! 3. [`policy`]: what is wanted, and which rules match.
//! 4. [`plan`]: a decision for each resource and key.
//! 5. [`execute`]: what to read and write, in which order, and what a failure leads to.
//! 6. [`report`]: what was decided and done.
//! 7. [`undo`], [`doctor`], [`verify`] and [`draft`]: what the command line builds on those.

pub mod doctor;
pub mod draft;
pub mod execute;
#[cfg(test)]
mod fixture;
pub mod input;
pub mod model;
pub mod plan;
pub mod policy;
pub mod report;
pub mod undo;
pub mod verify;
