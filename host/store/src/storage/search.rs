//! Runs a query through a backend's steps, and applies the stages that the backend left undone.

use std::sync::Arc;

use moorline_query::Matcher;
use moorline_sandbox::wit::store::{self, Budget, Page, Undone};

use super::past::PastObjects;
use super::query::Query;
use super::request::Request;
use super::scan::{STEP, Scan};
use super::sort::{SortMemory, Sorter};
use super::{Found, Storage, StorageError, explain};

/// The objects that a query found, all at one revision. Dropping it ends the search.
pub struct Results {
    scan: Scan,
    sorter: Option<Sorter>,
    to_skip: u64,
    wanted: u64,
}

impl Storage {
    pub async fn search(&self, query: Query) -> Result<Results, StorageError> {
        self.search_within(query, self.sort_memory(1)).await
    }

    /// For a request that has this many searches open at once.
    pub fn sort_memory(&self, sorts: usize) -> SortMemory {
        SortMemory { turns: self.0.sort_turns.clone(), turn: Arc::default(), sorts }
    }

    pub async fn search_within(
        &self,
        query: Query,
        memory: SortMemory,
    ) -> Result<Results, StorageError> {
        let request = Request::of(&query, self.indexed_fields());
        let withheld = request.withheld;
        let sorted = request.sorted;
        let wanted = query.limit.unwrap_or(u64::MAX);
        let is_past_page = query.past.is_some() && withheld == Undone::Order && !sorted;
        let items = if withheld == Undone::Nothing || is_past_page {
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
        let start = query.after.as_ref().filter(|_| !sorted).map(|rank| rank.key().clone());
        let scan = Scan {
            storage: self.clone(),
            search: Arc::new(search),
            matcher: Matcher::new(&query.filter),
            filtered,
            revision: page.revision,
            rows: page.rows.into_iter(),
            cursor: page.cursor,
            ahead: None,
            past: PastObjects::of(&query, start, items),
            waiting: None,
        };
        let sorter = (sorted && !in_order)
            .then(|| Sorter::new(query.order, query.after, wanted.saturating_add(to_skip), memory));
        Ok(Results { scan, sorter, to_skip, wanted })
    }

    /// How many objects pass the query's filter. Its later stages are ignored.
    pub async fn count(&self, query: &Query) -> Result<u64, StorageError> {
        let query = Query {
            revision: query.revision,
            past: query.past.clone(),
            ..Query::new(query.resource.clone(), query.filter.clone())
        };
        let request = Request::of(&query, self.indexed_fields());
        let backend = self.backend();
        if request.withheld == Undone::Nothing
            && let Some(count) = backend
                .count(request.search.into())
                .await
                .map_err(|error| explain(&backend, error))?
        {
            return Ok(count);
        }
        let mut scan = self.search(query).await?.scan;
        let mut count = 0;
        while scan.next(true).await?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    pub(crate) async fn step(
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
