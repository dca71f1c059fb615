//! Lists and then watches, again and again, for a caller that keeps its copy in memory.

use std::convert::Infallible;
use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::tuning::ListMode;
use moorline_sdk::json::Json;
use tokio::time::Instant;

use super::{Event, FULL_WATCH, Source};
use crate::error::RequestError;

/// A watch that held for this long shows that the earlier failures are over.
const STEADY: Duration = Duration::from_secs(30);

/// A server drops a watch that falls behind a burst of changes, right after the last event that it had queued.
const BUSY: Duration = Duration::from_secs(1);

/// A server answers 429 until it has filled its cache of a type, which it begins when first asked for a new CRD.
const QUIET_ATTEMPTS: usize = 4;

pub enum Change<T> {
    /// All that there are at this version.
    Listed(Vec<T>, String),
    Put(T),
    Deleted(T),
}

impl Source {
    /// Tells `on` of up to `most` objects, and of each change to them. After `failed`, which also gets the pause
    /// until the next list, they may be out of date. Never returns.
    pub async fn follow<T>(
        &self,
        most: usize,
        mut backoff: Backoff,
        parse: impl Fn(&[u8]) -> Result<T, String>,
        mut on: impl FnMut(Change<T>),
        failed: impl Fn(RequestError, Duration),
    ) {
        let parse = |json: &[u8]| parse(json).map_err(RequestError::Failed);
        for attempt in 1_usize.. {
            let started = Instant::now();
            let Err(error) = self.list_and_watch(most, parse, &mut on).await;
            if started.elapsed() > STEADY {
                backoff.reset();
            }
            let delay = backoff.next_delay();
            if attempt > QUIET_ATTEMPTS || error.code() != Some(429) {
                failed(error, delay);
            }
            tokio::time::sleep(delay).await;
        }
    }

    /// A watch that ends early may be answered next by a server with another history, so that takes a new list,
    /// unless it was [`BUSY`] and is resumed at once.
    async fn list_and_watch<T>(
        &self,
        most: usize,
        parse: impl Fn(&[u8]) -> Result<T, RequestError>,
        on: &mut impl FnMut(Change<T>),
    ) -> Result<Infallible, RequestError> {
        let mut listing = self.list(ListMode::Paged).await?;
        let mut objects = Vec::new();
        while let Some(json) = listing.next().await? {
            objects.push(parse(&json)?);
            if objects.len() > most {
                return Err(RequestError::Failed(format!(
                    "there are more than the limit of {most}"
                )));
            }
        }
        let mut version = listing.version().to_owned();
        on(Change::Listed(objects, version.clone()));
        loop {
            let mut watch = self.watch(&version).await?;
            let opened = Instant::now();
            let mut last_change = None;
            while let Some(event) = watch.next().await? {
                let (json, change): (_, fn(_) -> _) = match event {
                    Event::Put(json) => (json, Change::Put),
                    Event::Delete(json) => (json, Change::Deleted),
                    Event::Bookmark(bookmark) => {
                        version = bookmark;
                        continue;
                    }
                };
                on(change(parse(&json)?));
                last_change = Some(Instant::now());
                let reached = Json::new(&json).at(&["metadata", "resourceVersion"]);
                version = reached.and_then(Json::as_str).unwrap_or_default().into_owned();
            }
            if opened.elapsed() < FULL_WATCH && last_change.is_none_or(|at| at.elapsed() > BUSY) {
                return Err(RequestError::Failed("its watch ended early".into()));
            }
        }
    }
}
