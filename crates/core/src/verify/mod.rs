//! Watches one tag, the `Probe`, travel through a deployed stack.
//!
//! 1. `preflight` refuses to start unless a `rehearsal` shows that the probe can arrive, and changes nothing else.
//! 2. `steps` is a state machine: it gives each `call`, takes its answer, and ends with an `outcome` for each step.
//!    `watch` judges each `look` at the group, and `causes` says why a step may be broken.
//! 3. `cleanup` is a second state machine, which needs nothing from the first. `removal` plans its deletes.
//! 4. `evidence` is the document of it all.

pub mod call;
pub mod causes;
pub mod cleanup;
pub mod evidence;
pub mod look;
pub mod outcome;
pub mod preflight;
mod rehearsal;
pub mod removal;
pub mod steps;
mod watch;
