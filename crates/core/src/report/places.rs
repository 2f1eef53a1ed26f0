//! One document for many accounts and regions.

use serde::Serialize;

use super::finding::Finding;
use crate::model::AccountRegion;

#[derive(Clone, Debug, Serialize)]
pub struct Places<T> {
    pub version: u32,
    pub places: Vec<T>,
    pub findings: Vec<Finding>,
    pub errors: Vec<PlaceError>,
    /// The regions that a service control policy denies, under `--regions all`.
    pub skipped: Vec<AccountRegion>,
}

/// A place that could not be read, or not all of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PlaceError {
    pub account: String,
    /// None if not even the account's regions could be listed.
    pub region: Option<String>,
    pub message: String,
}

impl<T> Places<T> {
    pub fn new(places: Vec<T>, mut errors: Vec<PlaceError>, skipped: Vec<AccountRegion>) -> Self {
        errors.sort();
        Self {
            version: 1,
            places,
            findings: Vec::new(),
            errors,
            skipped,
        }
    }
}
