//! Reads a backend's rows a step at a time.

use std::sync::Arc;

use moorline_query::{Key, Matcher};
use moorline_sandbox::wit::store::{self, Budget, Page};
use tokio_util::task::AbortOnDropHandle;

use super::request::from_key;
use super::{Found, Storage, StorageError, served};

pub const STEP: Budget = Budget { items: 2048, bytes: 1 << 20 };

/// A row that has not been unpacked.
pub struct Packed {
    pub key: Key,
    pub revision: u64,
    pub body: Vec<u8>,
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
