//! What a search asks for.

use moorline_core::resource::ResourceType;
use moorline_query::{Filter, Rank, Sort};

/// A search of one type. Its stages are filter, order, `after`, offset and limit.
#[derive(Clone, Debug)]
pub struct Query {
    pub resource: ResourceType,
    /// None for the head.
    pub revision: Option<u64>,
    pub filter: Filter,
    /// Ties, and an empty order, go by key.
    pub order: Vec<Sort>,
    /// A rank under `order`.
    pub after: Option<Rank>,
    pub offset: u64,
    pub limit: Option<u64>,
}

impl Query {
    /// All that matches, at the head, in key order.
    pub fn new(resource: ResourceType, filter: Filter) -> Self {
        Self {
            resource,
            revision: None,
            filter,
            order: Vec::new(),
            after: None,
            offset: 0,
            limit: None,
        }
    }
}
