//! What a run is asked to look at.

pub mod event;
pub mod name;
pub mod selector;
