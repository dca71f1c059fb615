//! One complete list: from pages, from the server's cache, or from a watch that starts with every object.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use moorline_core::backoff::Backoff;
use moorline_sdk::json::Json;

use super::Source;
use super::page::{Metadata, Page};
use super::request::within;
use super::watch::{Notice, Watch};
use crate::error::RequestError;

/// A server that ignores `sendInitialEvents` never marks their end.
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// Together they outlast a minute of throttling, and end well before a `continue` token does.
const TRIES_FOR_A_PAGE: usize = 10;

/// How many more objects make it worth giving up a page. More than that may not be read within a server's time limit.
const WORTH_THE_CACHE: RangeInclusive<u64> = 1500..=100_000;

pub struct Listing {
    source: Source,
    state: State,
    version: String,
}

enum State {
    Paging {
        page: Page,
        token: String,
    },
    /// One response that has every object.
    Cached(Page),
    Streaming {
        watch: Watch,
        first: Option<Bytes>,
    },
    Complete,
    /// Also while a step is under way, so that a list with a hole in it can never be completed.
    Broken,
}

impl Listing {
    pub(super) async fn paged(
        source: &Source,
        position: &[(&str, &str)],
    ) -> Result<Self, RequestError> {
        let state = State::Paging { page: source.open_page(position).await?, token: String::new() };
        Ok(Self { source: source.clone(), state, version: String::new() })
    }

    /// Waits for the first event too, since that is where some servers refuse.
    pub(super) async fn streamed(source: &Source) -> Result<Self, RequestError> {
        let options = [("sendInitialEvents", "true"), ("resourceVersionMatch", "NotOlderThan")];
        let mut watch = Watch::new(source.open_watch(&options).await?, MAX_PAUSE);
        let mut version = String::new();
        let state = match initial_event(&mut watch, &mut version).await? {
            None => State::Complete,
            first => State::Streaming { watch, first },
        };
        Ok(Self { source: source.clone(), state, version })
    }

    /// Whether [`Self::prefer_cache`] may pay. Ask before the first object.
    pub async fn is_long(&mut self) -> Result<bool, RequestError> {
        let State::Paging { page, .. } = &mut self.state else { return Ok(false) };
        let remaining = page.leading_metadata().await?.remaining;
        Ok(remaining.is_some_and(|count| WORTH_THE_CACHE.contains(&count))
            && !self.source.must_page.load(Ordering::Relaxed))
    }

    /// Exchanges the pages for one response from the server's cache, if that is no older than they are. Returns whether
    /// it has. Call it before the first object.
    ///
    /// A cache ignores the limit of a list at version 0. A server that has none keeps to it, and so is not burdened.
    pub async fn prefer_cache(&mut self) -> Result<bool, RequestError> {
        let State::Paging { page, .. } = &mut self.state else { return Ok(false) };
        let version = |metadata: &Metadata| metadata.resource_version.parse::<u64>().ok();
        let Some(present) = version(page.leading_metadata().await?) else { return Ok(false) };
        let Ok(mut cached) = self.source.open_page(&[("resourceVersion", "0")]).await else {
            return Ok(false);
        };
        let metadata = cached.leading_metadata().await;
        let is_fit = metadata.is_ok_and(|it| it.next.is_empty() && version(it) >= Some(present));
        if is_fit {
            self.state = State::Cached(cached);
        }
        Ok(is_fit)
    }

    /// The next object, or `None` after a complete list. After an error or a cancelled call, list anew.
    pub async fn next(&mut self) -> Result<Option<Bytes>, RequestError> {
        loop {
            let (state, item) = match std::mem::replace(&mut self.state, State::Broken) {
                State::Paging { mut page, token } => match page.next().await {
                    Ok(None) => (self.turn(page, &token).await?, None),
                    Ok(item) => (State::Paging { page, token }, item),
                    Err(error) => {
                        self.source.note_failed_page(&error, page.asked);
                        return Err(error);
                    }
                },
                State::Cached(mut page) => {
                    match page.next().await.inspect_err(|_| self.source.use_only_pages())? {
                        None => (self.turn(page, "").await?, None),
                        item => (State::Cached(page), item),
                    }
                }
                State::Streaming { watch, first: first @ Some(_) } => {
                    (State::Streaming { watch, first: None }, first)
                }
                State::Streaming { mut watch, first } => {
                    let item = initial_event(&mut watch, &mut self.version).await;
                    match item.inspect_err(|_| self.source.use_only_pages())? {
                        None => (State::Complete, None),
                        item => (State::Streaming { watch, first }, item),
                    }
                }
                State::Complete => (State::Complete, None),
                State::Broken => {
                    return Err(RequestError::Failed("the list was interrupted".into()));
                }
            };
            self.state = state;
            if item.is_some() || matches!(self.state, State::Complete) {
                return Ok(item);
            }
        }
    }

    /// The version to watch from. It is known once [`Self::next`] has given `None`.
    pub fn version(&self) -> &str {
        &self.version
    }

    async fn turn(&mut self, page: Page, token: &str) -> Result<State, RequestError> {
        let metadata = page.into_metadata();
        if self.version.is_empty() {
            self.version = metadata.resource_version;
        }
        match metadata.next {
            next if next.is_empty() => Ok(State::Complete),
            next if next == token => Err(RequestError::malformed("repeats its `continue` token")),
            next => Ok(State::Paging { page: later_page(&self.source, &next).await?, token: next }),
        }
    }
}

/// A member that sheds load would never see a long list through if each 429 began it again.
async fn later_page(source: &Source, token: &str) -> Result<Page, RequestError> {
    let position = [("continue", token)];
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(20));
    for _ in 1..TRIES_FOR_A_PAGE {
        match source.open_page(&position).await {
            Err(RequestError::Refused { code: 429, .. }) => backoff.wait().await,
            answer => return answer,
        }
    }
    source.open_page(&position).await
}

/// The next of a watch's initial objects, or `None` with `version` set at their end.
async fn initial_event(
    watch: &mut Watch,
    version: &mut String,
) -> Result<Option<Bytes>, RequestError> {
    within(MAX_PAUSE, async {
        loop {
            let bookmark = match watch.notice().await? {
                Some(Notice::Added(object)) => return Ok(Some(object)),
                Some(Notice::Bookmark(bookmark)) => bookmark,
                _ => {
                    return Err(RequestError::malformed(
                        "does not mark the end of a streaming list",
                    ));
                }
            };
            let mark =
                Json::new(&bookmark).at(&["metadata", "annotations", "k8s.io/initial-events-end"]);
            if mark.is_some_and(|mark| mark.is_str("true")) {
                *version = super::watch::bookmarked_version(&bookmark)?;
                return Ok(None);
            }
        }
    })
    .await
}
