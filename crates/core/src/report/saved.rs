//! JSON that nodetag wrote earlier, and that a person gives back to it.

use serde::de::DeserializeOwned;
use serde_json::error::Category;

use crate::model::ValidationError;
use crate::model::text::quote;

/// A report of 100,000 changes has about 50 MB, and so has coverage with 100,000 values.
pub const MAX_SIZE: usize = 512 * 1024 * 1024;

/// What a file should be, in the words of an error.
pub(crate) struct Expected {
    /// Such as `a report`.
    pub name: &'static str,
    /// How to get one.
    pub fix: &'static str,
}

impl Expected {
    pub fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T, ValidationError> {
        serde_json::from_str(text).map_err(|error| match error.classify() {
            Category::Eof if !text.trim().is_empty() => {
                ValidationError::new("it is cut short", "give the whole file")
            }
            _ => {
                // It can hold the file's text, which `quoted` cuts and makes printable.
                let quote = quote(&error.to_string());
                let detail = quote.trim_matches('`');
                ValidationError::new(format!("it is not {} ({detail})", self.name), self.fix)
            }
        })
    }

    pub fn check_version(&self, version: u32) -> Result<(), ValidationError> {
        match version {
            1 => Ok(()),
            _ => Err(ValidationError::new(
                format!("it is {} of version {version}", self.name),
                "upgrade nodetag",
            )),
        }
    }
}
