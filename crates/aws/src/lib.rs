//! Makes the calls that `nodetag-core` asks for. No SDK type leaves this crate, and it decides nothing.
//!
//! [`Aws::run`] is what both binaries share.

mod client;
mod error;
#[cfg(feature = "operator")]
pub mod operator;
mod run;
mod service;

// Listed before its first use, so that one build of the SDK has the features that it enables.
#[cfg(feature = "operator")]
use aws_sdk_s3 as _;
pub use client::{Aws, Deadline, Interruption};
pub use error::catch_panic;
