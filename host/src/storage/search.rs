//! Runs a query through a backend's steps, and applies the stages that the backend left undone.

use std::sync::Arc;

use moorline_query::{Filter, Key, Matcher, Rank, Sort};
use tokio_util::task::AbortOnDropHandle;

use super::request::{Request, from_key};
use super::sort::Sorter;
use super::{Found, Storage, StorageError, explain, served};
use crate::resource::ResourceType;
use crate::sandbox::wit::store::{self, Budget, Page, Undone};

const STEP: Budget = Budget { items: 2048, bytes: 1 << 20 };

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

/// The objects that a query found, all at one revision. Dropping it ends the search.
pub struct Results {
    scan: Scan,
    sorter: Option<Sorter>,
    to_skip: u64,
    wanted: u64,
}

/// A row that has not been unpacked.
pub struct Packed {
    pub key: Key,
    pub revision: u64,
    pub body: Vec<u8>,
}

/// The rows that pass the filter, in the order that the backend gives them.
pub struct Scan {
    storage: Storage,
    search: Arc<store::Search>,
    matcher: Matcher,
    /// Whether the backend applied the whole filter.
    filtered: bool,
    revision: u64,
    rows: std::vec::IntoIter<store::Row>,
    cursor: Option<store::Cursor>,
    /// The next step, which a long scan runs while it works through the present one.
    ahead: Option<AbortOnDropHandle<Result<Page, StorageError>>>,
}

impl Storage {
    pub async fn search(&self, query: Query) -> Result<Results, StorageError> {
        let request = Request::of(&query, self.indexed_fields());
        let (withheld, sorted, wanted) =
            (request.withheld, request.sorted, query.limit.unwrap_or(u64::MAX));
        let items = if withheld == Undone::Nothing {
            wanted.clamp(1, STEP.items.into()) as u32
        } else {
            STEP.items
        };
        let mut search = request.search;
        let page = self.step(Arc::new(search.clone()), None, Budget { items, ..STEP }).await?;
        search.revision = Some(page.revision);
        let undone = |stage| page.undone == stage || withheld == stage;
        let filtered = !undone(Undone::Filter);
        let in_order = filtered && !undone(Undone::Order);
        let to_skip = if in_order && !undone(Undone::Offset) { 0 } else { query.offset };
        let scan = Scan {
            storage: self.clone(),
            search: Arc::new(search),
            matcher: Matcher::new(&query.filter),
            filtered,
            revision: page.revision,
            rows: page.rows.into_iter(),
            cursor: page.cursor,
            ahead: None,
        };
        let sorter = (sorted && !in_order)
            .then(|| Sorter::new(query.order, query.after, wanted.saturating_add(to_skip)));
        Ok(Results { scan, sorter, to_skip, wanted })
    }

    /// How many objects pass the query's filter. Its later stages are ignored.
    pub async fn count(&self, query: &Query) -> Result<u64, StorageError> {
        let query = Query {
            revision: query.revision,
            ..Query::new(query.resource.clone(), query.filter.clone())
        };
        let (request, backend) = (Request::of(&query, self.indexed_fields()), self.backend());
        if request.withheld == Undone::Nothing
            && let Some(count) = backend
                .count(request.search.into())
                .await
                .map_err(|error| explain(&backend, error))?
        {
            return Ok(count);
        }
        let (mut scan, mut count) = (self.search(query).await?.scan, 0);
        while scan.next(true).await?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    async fn step(
        &self,
        search: Arc<store::Search>,
        cursor: Option<store::Cursor>,
        budget: Budget,
    ) -> Result<Page, StorageError> {
        let backend = self.backend();
        backend.query(search, cursor, budget).await.map_err(|error| explain(&backend, error))
    }
}

impl Results {
    pub fn revision(&self) -> u64 {
        self.scan.revision
    }

    /// Not cancel-safe: drop the results after cancelling it.
    pub async fn next(&mut self) -> Result<Option<Found>, StorageError> {
        while self.wanted > 0 {
            let row = match &mut self.sorter {
                Some(sorter) => sorter.next(&mut self.scan).await?,
                None => {
                    self.scan
                        .next(self.wanted.saturating_add(self.to_skip) > STEP.items.into())
                        .await?
                }
            };
            let Some(row) = row else { break };
            if self.to_skip == 0 {
                self.wanted -= 1;
                return row.unpack().map(Some);
            }
            self.to_skip -= 1;
        }
        Ok(None)
    }
}

impl Scan {
    /// `long` says that the caller is likely to read past the present step.
    pub async fn next(&mut self, long: bool) -> Result<Option<Packed>, StorageError> {
        loop {
            if self.cursor.is_some() && (long || !self.filtered) {
                self.run_ahead();
                // A new task waits on this very thread, so it would not start until these rows were done.
                tokio::task::yield_now().await;
            }
            for row in self.rows.by_ref().map(Packed::from) {
                let settled = self.filtered || !self.matcher.needs_body();
                if self.matcher.admits_key(&row.key)
                    && (settled || self.matcher.matches(&row.key, &row.json()?))
                {
                    return Ok(Some(row));
                }
            }
            self.run_ahead();
            let Some(step) = self.ahead.take() else { return Ok(None) };
            let page =
                step.await.map_err(|error| StorageError::Unavailable(error.to_string()))??;
            (self.rows, self.cursor) = (page.rows.into_iter(), page.cursor);
        }
    }

    /// Starts again at the first row of the same revision.
    pub fn rewind(&mut self) {
        (self.rows, self.cursor) = Default::default();
        self.start_step(None);
    }

    fn run_ahead(&mut self) {
        if let Some(cursor) = self.cursor.take() {
            self.start_step(Some(cursor));
        }
    }

    fn start_step(&mut self, cursor: Option<store::Cursor>) {
        let (storage, search) = (self.storage.clone(), self.search.clone());
        self.ahead = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            storage.step(search, cursor, STEP).await
        })));
    }
}

impl Packed {
    pub fn json(&self) -> Result<bytes::Bytes, StorageError> {
        served(&self.body, self.revision)
    }

    pub fn unpack(self) -> Result<Found, StorageError> {
        Ok(Found { json: self.json()?, key: self.key, revision: self.revision })
    }
}

impl From<store::Row> for Packed {
    fn from(store::Row { key, revision, body }: store::Row) -> Self {
        Self { key: from_key(key), revision, body }
    }
}
