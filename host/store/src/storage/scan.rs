//! Reads a backend's rows a step at a time.

use std::sync::Arc;

use moorline_query::{Key, Matcher};
use moorline_sandbox::wit::store::{self, Budget, Page};
use tokio_util::task::AbortOnDropHandle;

use super::past::{PastObjects, from_past_key, unpack_version};
use super::request::from_key;
use super::{Found, Storage, StorageError};

pub const STEP: Budget = Budget { items: 2048, bytes: 1 << 20 };

/// A row that has not been unpacked.
pub struct Packed {
    pub key: Key,
    pub revision: u64,
    pub body: Vec<u8>,
    /// Against `body`, for a past version.
    pub delta: Vec<u8>,
}

/// The rows that pass the filter, in the order that the backend gives them.
pub struct Scan {
    pub(super) storage: Storage,
    pub(super) search: Arc<store::Search>,
    pub(super) matcher: Matcher,
    /// Whether the backend applied the whole filter.
    pub(super) filtered: bool,
    pub(super) revision: u64,
    pub(super) rows: std::vec::IntoIter<store::Row>,
    pub(super) cursor: Option<store::Cursor>,
    /// The next step, which a long scan runs while it works through the present one.
    pub(super) ahead: Option<AbortOnDropHandle<Result<Page, StorageError>>>,
    /// For a past time: these take the place of the present objects with their keys.
    pub(super) past: Option<PastObjects>,
    /// A present object that waits for the past ones before it.
    pub(super) waiting: Option<Packed>,
}

impl Scan {
    /// `long` says that the caller is likely to read past the present step.
    pub async fn next(&mut self, long: bool) -> Result<Option<Packed>, StorageError> {
        loop {
            if self.waiting.is_none() {
                self.waiting = self.next_present(long).await?;
            }
            let Some(past) = &mut self.past else { return Ok(self.waiting.take()) };
            let bound = self.waiting.as_ref().map(|row| &row.key);
            let Some(changed) = past.next(&self.storage, bound).await? else {
                return Ok(self.waiting.take());
            };
            let key = from_past_key(changed.key);
            self.waiting.take_if(|row| row.key == key);
            let Some(version) = changed.version.filter(|_| self.matcher.admits_key(&key)) else {
                continue;
            };
            // The last revision at which the object was so.
            let revision = changed.revision.saturating_sub(1);
            let row = Packed { key, revision, body: version.base, delta: version.delta };
            if !self.matcher.needs_body() || self.matcher.matches(&row.key, &row.json()?) {
                return Ok(Some(row));
            }
        }
    }

    async fn next_present(&mut self, long: bool) -> Result<Option<Packed>, StorageError> {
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
        (self.rows, self.cursor, self.waiting) = Default::default();
        self.past.iter_mut().for_each(PastObjects::rewind);
        self.start_step(None);
    }

    pub(super) fn run_ahead(&mut self) {
        if let Some(cursor) = self.cursor.take() {
            self.start_step(Some(cursor));
        }
    }

    pub(super) fn start_step(&mut self, cursor: Option<store::Cursor>) {
        let storage = self.storage.clone();
        let search = self.search.clone();
        self.ahead = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            storage.step(search, cursor, STEP).await
        })));
    }
}

impl Packed {
    pub fn json(&self) -> Result<bytes::Bytes, StorageError> {
        unpack_version(&self.body, &self.delta, self.revision)
    }

    pub fn unpack(self) -> Result<Found, StorageError> {
        Ok(Found { json: self.json()?, key: self.key, revision: self.revision })
    }
}

impl From<store::Row> for Packed {
    fn from(store::Row { key, revision, body }: store::Row) -> Self {
        Self { key: from_key(key), revision, body, delta: Vec::new() }
    }
}
