//! A cache of the metadata queries. Groups share many of them, and each is sent once.

use std::collections::{BTreeMap, BTreeSet};

use super::launch_templates::{TemplateListing, TemplatePage};
use crate::model::{EksDetails, Group, LaunchTemplate, OperationError, Tags, TemplateRef};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query {
    Nodegroup(Group),
    Cluster(String),
    Template(TemplateRef),
    /// Holds the pagination token of the previous page.
    TemplatePage(Option<String>),
    WarmPool(String),
    InstanceTypes(Vec<String>),
}

/// The response to the `Query` variant of the same name. `None` means that the resource does not exist.
#[derive(Clone, Debug)]
pub enum QueryResult {
    Nodegroup(Option<(Tags, EksDetails)>),
    Cluster(Option<Tags>),
    Template(Option<LaunchTemplate>),
    TemplatePage(TemplatePage),
    WarmPool(Vec<String>),
    /// IPv4 addresses per interface, by instance type.
    InstanceTypes(BTreeMap<String, u32>),
}

#[derive(Debug, Default)]
pub(crate) struct Cache {
    pub listing: TemplateListing,
    pub unsent: Vec<Query>,
    in_flight: BTreeSet<Query>,
    results: BTreeMap<Query, Result<QueryResult, OperationError>>,
}

impl Cache {
    pub fn request(&mut self, query: &Query) {
        let query = match query {
            _ if self.results.contains_key(query) || self.in_flight.contains(query) => return,
            Query::Template(reference) if self.listing.should_list(reference) => {
                Query::TemplatePage(self.listing.next_token.clone())
            }
            other => other.clone(),
        };
        if self.in_flight.insert(query.clone()) {
            self.unsent.push(query);
        }
    }

    /// Requests the uncached `queries`. Returns `None` until all of them have a result.
    pub fn poll(&mut self, queries: &[Query]) -> Option<Result<Vec<QueryResult>, OperationError>> {
        queries.iter().for_each(|query| self.request(query));
        let results = queries.iter().map(|query| self.results.get(query));
        let results: Vec<_> = results.collect::<Option<_>>()?;
        let results = results.into_iter().cloned().collect();
        // These queries are specific to one group, so evict their results.
        for query in queries {
            if matches!(query, Query::Nodegroup(_) | Query::WarmPool(_)) {
                self.results.remove(query);
            }
        }
        Some(results)
    }

    pub fn record(&mut self, query: Query, result: Result<QueryResult, OperationError>) {
        self.in_flight.remove(&query);
        let page = match (query, result) {
            (_, Ok(QueryResult::TemplatePage(page))) => page,
            // A failed page ends the listing.
            (Query::TemplatePage(_), _) => TemplatePage::default(),
            (query, result) => return drop(self.results.insert(query, result)),
        };
        for (reference, template) in self.listing.record_page(page) {
            let result = QueryResult::Template(Some(template));
            self.results.insert(Query::Template(reference), Ok(result));
        }
    }
}
