//! Reads the objects of one type, or of several as one sequence, all at one revision.

use std::collections::{BTreeMap, VecDeque};

use moorline_query::{Matcher, Options, Paging, Rank, Sort, SortKey};
use moorline_store::storage::{Found, Query, Results, Storage};

use crate::call::Call;
use crate::error::ApiError;
use crate::plan::Part;
use crate::state::State;
use crate::token::Cursor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Storage,
    Own,
}

/// With no order the parts follow one another, each in key order.
pub struct Search {
    pub source: Source,
    pub parts: Vec<Part>,
    pub order: Vec<Sort>,
    /// None for the head, which must then be at least `not_before`.
    pub revision: Option<u64>,
    pub not_before: Option<u64>,
    pub after: Option<Cursor>,
    pub offset: u64,
    pub limit: Option<u64>,
}

impl Search {
    /// All that the parts match, which have yet to be added.
    pub fn unpaged(options: &Options, source: Source) -> Self {
        Self {
            source,
            parts: Vec::new(),
            order: options.order.clone(),
            revision: options.resource_version.filter(|_| options.exact),
            not_before: options.resource_version,
            after: None,
            offset: 0,
            limit: None,
        }
    }

    /// One page. Under a cursor it reads one object more, to learn whether there is a next page.
    pub fn of(
        call: &Call,
        options: &Options,
        subject: &str,
        source: Source,
    ) -> Result<Self, ApiError> {
        let mut search = Self::unpaged(options, source);
        match &options.paging {
            Paging::Offset { skip, .. } => (search.offset, search.limit) = (*skip, options.limit),
            Paging::Cursor(token) => {
                let open = |token| Cursor::open(token, &call.state.signing_key, subject);
                search.after = token.as_deref().map(open).transpose()?;
                search.revision =
                    search.after.as_ref().map(|after| after.revision).or(search.revision);
                search.limit = options.limit.map(|limit| limit.saturating_add(1));
            }
        }
        Ok(search)
    }

    /// Settles the revision now, for queries that must agree with this one.
    pub async fn pin(&mut self, call: &Call) -> Result<u64, ApiError> {
        let head = call.state.storage.latest().await?;
        Ok(*self.revision.get_or_insert(head.max(self.not_before.unwrap_or(0))))
    }

    /// Objects of different types can share a key, but never a revision. With it last, a cursor names one place.
    pub fn order_across_types(&mut self) {
        if self.order.is_empty() {
            return;
        }
        for key in [SortKey::Member, SortKey::Namespace, SortKey::Name, SortKey::Revision] {
            if self.order.iter().all(|sort| sort.key != key) {
                self.order.push(Sort { key, descending: false });
            }
        }
    }

    pub fn rank(&self, found: &Found) -> Rank {
        Rank::of(&self.order, &found.key, found.revision, &found.json)
    }

    pub async fn open(&self, state: &State) -> Result<Rows, ApiError> {
        let rows = match self.source {
            Source::Storage => self.open_stored(&state.storage).await?,
            Source::Own => {
                let (head, matching) = self.local_objects(state)?;
                if self.after.is_none() && self.revision.is_some_and(|revision| revision < head) {
                    return Err(moorline_store::storage::StorageError::Expired.into());
                }
                // There are no snapshots of these. A watch from the first page's revision makes up for that.
                let revision = self.after.as_ref().map_or(head, |after| after.revision);
                let after = self.after.as_ref().map(|after| &after.rank);
                let wanted = self.limit.map_or(u64::MAX, |limit| limit.saturating_add(self.offset));
                let ranked = matching.map(|found| (self.rank(&found), found));
                let mut page = BTreeMap::new();
                for (rank, found) in ranked.filter(|(rank, _)| Some(rank) > after) {
                    page.insert(rank, found);
                    if page.len() as u64 > wanted {
                        page.pop_last();
                    }
                }
                let reader = Reader::Held(page.into_values().collect());
                self.rows(revision, reader, self.offset)
            }
        };
        if self.not_before > Some(rows.revision) { Err(ApiError::too_new()) } else { Ok(rows) }
    }

    /// How many objects there are on all pages together.
    pub async fn count(&self, state: &State, revision: u64) -> Result<u64, ApiError> {
        if self.source == Source::Own {
            return Ok(self.local_objects(state)?.1.count() as u64);
        }
        let mut count = 0;
        for part in &self.parts {
            count += state.storage.count(&part.query(Some(revision))).await?;
        }
        Ok(count)
    }

    fn local_objects(&self, state: &State) -> Result<(u64, impl Iterator<Item = Found>), ApiError> {
        let part = self.parts.first().ok_or_else(ApiError::no_such_path)?;
        let (head, all) =
            state.local_objects.list(&part.info.id).ok_or_else(ApiError::no_such_path)?;
        let matcher = Matcher::new(&part.filter);
        Ok((head, all.filter(move |found| matcher.matches(&found.key, &found.json))))
    }

    async fn open_stored(&self, storage: &Storage) -> Result<Rows, ApiError> {
        let (offset, to_skip) =
            if self.parts.len() == 1 { (self.offset, 0) } else { (0, self.offset) };
        let mut waiting = VecDeque::new();
        for (index, part) in self.parts.iter().enumerate() {
            let id = &part.info.id;
            let after = match &self.after {
                Some(after) if self.order.is_empty() && *id < after.resource => continue,
                Some(after) if self.order.is_empty() && *id > after.resource => None,
                after => after.as_ref().map(|after| after.rank.clone()),
            };
            let order = self.order.clone();
            let limit = self.limit.map(|limit| limit.saturating_add(to_skip));
            waiting.push_back((
                index,
                Query { order, after, offset, limit, ..part.query(self.revision) },
            ));
        }
        let Some((part, first)) = waiting.pop_front() else {
            let revision = self.revision.unwrap_or(storage.head());
            return Ok(self.rows(revision, Reader::Held(VecDeque::new()), 0));
        };
        let memory = storage.sort_memory(1 + waiting.len());
        let results = storage.search_within(first, memory.clone()).await?;
        let revision = results.revision();
        waiting.iter_mut().for_each(|(_, query)| query.revision = Some(revision));
        if self.order.is_empty() || waiting.is_empty() {
            let reader = Reader::Chained(Box::new(Chain {
                storage: storage.clone(),
                part,
                results,
                waiting,
            }));
            return Ok(self.rows(revision, reader, to_skip));
        }
        let mut merge = Merge { order: self.order.clone(), heads: BTreeMap::new() };
        merge.advance(part, results).await?;
        for (part, query) in waiting {
            merge.advance(part, storage.search_within(query, memory.clone()).await?).await?;
        }
        Ok(self.rows(revision, Reader::Merged(merge), to_skip))
    }

    fn rows(&self, revision: u64, reader: Reader, to_skip: u64) -> Rows {
        Rows { revision, reader, to_skip, wanted: self.limit.unwrap_or(u64::MAX) }
    }
}

pub struct Rows {
    pub revision: u64,
    reader: Reader,
    to_skip: u64,
    wanted: u64,
}

/// An object, and the index of its part.
pub type Row = (usize, Found);

enum Reader {
    Held(VecDeque<Found>),
    Chained(Box<Chain>),
    Merged(Merge),
}

impl Rows {
    pub async fn next(&mut self) -> Result<Option<Row>, ApiError> {
        while self.wanted > 0 {
            let row = match &mut self.reader {
                Reader::Held(all) => all.pop_front().map(|found| (0, found)),
                Reader::Chained(chain) => chain.next().await?,
                Reader::Merged(merge) => merge.next().await?,
            };
            if row.is_none() || self.to_skip == 0 {
                self.wanted -= 1;
                return Ok(row);
            }
            self.to_skip -= 1;
        }
        Ok(None)
    }

    /// Up to `most` rows, and fewer if they are large. Empty at the end.
    pub async fn batch(&mut self, most: u64) -> Result<Vec<Row>, ApiError> {
        const ROWS: u64 = 256;
        const BYTES: usize = 256 << 10;
        let mut batch = Vec::new();
        let mut bytes = 0;
        while (batch.len() as u64) < most.min(ROWS)
            && bytes < BYTES
            && let Some(row) = self.next().await?
        {
            bytes += row.1.json.len();
            batch.push(row);
        }
        Ok(batch)
    }
}

struct Chain {
    storage: Storage,
    part: usize,
    results: Results,
    waiting: VecDeque<(usize, Query)>,
}

impl Chain {
    async fn next(&mut self) -> Result<Option<Row>, ApiError> {
        loop {
            if let Some(found) = self.results.next().await? {
                return Ok(Some((self.part, found)));
            }
            let Some((part, query)) = self.waiting.pop_front() else { return Ok(None) };
            (self.part, self.results) = (part, self.storage.search(query).await?);
        }
    }
}

struct Merge {
    order: Vec<Sort>,
    /// The next object of each part that has one.
    heads: BTreeMap<(Rank, usize), (Found, Results)>,
}

impl Merge {
    async fn advance(&mut self, part: usize, mut results: Results) -> Result<(), ApiError> {
        if let Some(found) = results.next().await? {
            let rank = Rank::of(&self.order, &found.key, found.revision, &found.json);
            self.heads.insert((rank, part), (found, results));
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<Row>, ApiError> {
        let Some(((_, part), (found, results))) = self.heads.pop_first() else { return Ok(None) };
        self.advance(part, results).await?;
        Ok(Some((part, found)))
    }
}
