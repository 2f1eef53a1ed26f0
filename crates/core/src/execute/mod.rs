//! `run` is the loop that executes a `job`: it reads groups (`read`), plans them, and writes their tags (`write`).
//! `disposition` maps the results to an outcome for each request. `nodetag-aws` makes the API calls.

pub mod disposition;
pub mod job;
pub mod read;
pub mod run;
pub mod write;
