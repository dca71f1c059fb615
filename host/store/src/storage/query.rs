//! What a search asks for.

use std::collections::HashMap;
use std::sync::Arc;

use moorline_core::resource::ResourceType;
use moorline_query::{Filter, Rank, Sort};

/// A search of one type. Its stages are filter, order, `after`, offset and limit.
#[derive(Clone, Debug)]
pub struct Query {
    pub resource: ResourceType,
    /// None for the head.
    pub revision: Option<u64>,
    /// None for the present.
    pub past: Option<Past>,
    pub filter: Filter,
    /// Ties, and an empty order, go by key.
    pub order: Vec<Sort>,
    /// A rank under `order`.
    pub after: Option<Rank>,
    pub offset: u64,
    pub limit: Option<u64>,
}

/// A moment in one type's history.
#[derive(Clone, Debug)]
pub struct Past {
    /// In milliseconds since the Unix epoch.
    pub time: u64,
    /// For each member, the marks of the filters that a version must have been through.
    pub(crate) marks: Arc<HashMap<String, Vec<String>>>,
}

impl Past {
    /// `filters` are those of a part of history.
    pub(crate) fn admits(&self, member: &str, filters: &str) -> bool {
        self.marks.get(member).is_some_and(|marks| marks.iter().all(|mark| filters.contains(mark)))
    }
}

impl Query {
    /// All that matches, at the head, in key order.
    pub fn new(resource: ResourceType, filter: Filter) -> Self {
        Self {
            resource,
            revision: None,
            past: None,
            filter,
            order: Vec::new(),
            after: None,
            offset: 0,
            limit: None,
        }
    }
}
