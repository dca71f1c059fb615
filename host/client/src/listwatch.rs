//! The list and watch protocol, for one resource of one API server.
//!
//! Objects come out as the JSON text that the server sent. Apart from [`Source::follow`], this module keeps no position
//! and retries nothing: when to list, resume or give up is the caller's decision.
//!
//! # Guarantees
//!
//! - A [`Listing`] ends only after a complete list. One that is cut off, however cleanly, is an error.
//! - Memory is bounded by the largest object, not by a page. What is not asked for is not read.
//! - Every wait has a deadline.

#[cfg(any(test, feature = "testing"))]
pub mod fake;
mod follow;
mod listing;
mod page;
mod request;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::time::Instant;

use moorline_core::backoff::jittered;
use moorline_core::resource::{ResourceType, api_path, path_segment};
use moorline_core::tuning::ListMode;

pub use self::follow::Change;
pub use self::listing::Listing;
use self::page::Page;
use self::request::Reader;
pub use self::request::{JSON, fetch};
pub use self::watch::{Event, Watch};
use crate::error::RequestError;

const PAGE_SIZE: usize = 500;
const MIN_PAGE_SIZE: usize = 10;
/// A page that fails after this long has probably run into a time limit: a server's is a minute, and some proxies' half that.
const SLOW_PAGE: Duration = Duration::from_secs(25);
/// With its jitter, it stays below the four minutes after which some load balancers drop a quiet connection.
const WATCH_LIFE: Duration = Duration::from_secs(170);

/// A watch that ends sooner than this was cut, and may reach another server when it is opened again.
pub const FULL_WATCH: Duration = Duration::from_secs(150);

pub(crate) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub(crate) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// Which of a resource's objects to ask for; by default, all.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Part {
    pub namespace: Option<String>,
    /// A label selector, or empty.
    pub labels: String,
    /// A field selector, or empty.
    pub fields: String,
}

/// One resource, or a part of it.
#[derive(Clone)]
pub struct Source {
    client: kube::Client,
    path: Arc<str>,
    part: Arc<Part>,
    metadata_only: bool,
    /// Set once a list that is not paged has failed.
    must_page: Arc<AtomicBool>,
    page_size: Arc<AtomicUsize>,
}

impl Source {
    pub fn new(client: kube::Client, resource: &ResourceType) -> Self {
        let path = format!("{}/{}", api_path(&resource.group, &resource.version), resource.plural);
        Self {
            client,
            path: path.into(),
            part: Arc::default(),
            metadata_only: false,
            must_page: Arc::default(),
            page_size: Arc::new(PAGE_SIZE.into()),
        }
    }

    #[must_use]
    pub fn within(self, part: &Part) -> Self {
        let path = match (&part.namespace, self.path.rsplit_once('/')) {
            (Some(namespace), Some((api, plural))) => {
                format!("{api}/namespaces/{}/{plural}", path_segment(namespace)).into()
            }
            _ => self.path,
        };
        Self { path, part: part.clone().into(), ..self }
    }

    /// The part of it that is in one namespace, unless that is nothing.
    pub fn in_namespace(&self, namespace: &str) -> Option<Self> {
        match &self.part.namespace {
            Some(own) => (own == namespace).then(|| self.clone()),
            None => {
                let part = Part { namespace: Some(namespace.into()), ..Part::clone(&self.part) };
                Some(self.clone().within(&part))
            }
        }
    }

    /// Asks for `PartialObjectMetadata`. A server that lacks it sends whole objects.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// Lists the present state. A streaming list gives way to pages if the server refuses it.
    pub async fn list(&self, mode: ListMode) -> Result<Listing, RequestError> {
        if mode == ListMode::Streaming && !self.must_page.load(Ordering::Relaxed) {
            match Listing::streamed(self).await {
                Err(
                    RequestError::Refused { .. }
                    | RequestError::Conflict(_)
                    | RequestError::Failed(_)
                    | RequestError::Expired
                    | RequestError::TooNew,
                ) => self.use_only_pages(),
                outcome => return outcome,
            }
        }
        Listing::paged(self, &[]).await
    }

    /// Lists the state at exactly this version.
    pub async fn list_at(&self, version: &str) -> Result<Listing, RequestError> {
        Listing::paged(self, &[("resourceVersion", version), ("resourceVersionMatch", "Exact")])
            .await
    }

    /// The version that a list would have now.
    pub async fn current_version(&self) -> Result<String, RequestError> {
        let mut page =
            Page::new(self.open(&[("limit", "1")], METADATA_LIST).await?, Instant::now());
        while page.next().await?.is_some() {}
        Ok(page.into_metadata().resource_version)
    }

    /// Watches for the changes after `version`, for a few minutes.
    pub async fn watch(&self, version: &str) -> Result<Watch, RequestError> {
        let life = jittered(WATCH_LIFE);
        let seconds = life.as_secs().to_string();
        Ok(Watch::new(
            self.open_watch(&[("resourceVersion", version), ("timeoutSeconds", &seconds)]).await?,
            life,
        ))
    }

    fn use_only_pages(&self) {
        self.must_page.store(true, Ordering::Relaxed);
    }

    async fn open_page(&self, position: &[(&str, &str)]) -> Result<Page, RequestError> {
        let limit = self.page_size.load(Ordering::Relaxed).to_string();
        let query = [&[("limit", &*limit)], position].concat();
        let asked = Instant::now();
        let opened = self.open(&query, if self.metadata_only { METADATA_LIST } else { JSON }).await;
        Ok(Page::new(opened.inspect_err(|error| self.note_failed_page(error, asked))?, asked))
    }

    /// Otherwise a list over a slow network would fail in the same way for ever.
    fn note_failed_page(&self, error: &RequestError, asked: Instant) {
        let may_be_timeout = error.code().is_none_or(|code| code == 504);
        if may_be_timeout && asked.elapsed() >= SLOW_PAGE {
            let smaller = self.page_size.load(Ordering::Relaxed) / 4;
            self.page_size.store(smaller.max(MIN_PAGE_SIZE), Ordering::Relaxed);
        }
    }

    async fn open_watch(&self, options: &[(&str, &str)]) -> Result<Reader, RequestError> {
        let query = [&[("watch", "true"), ("allowWatchBookmarks", "true")], options].concat();
        self.open(&query, if self.metadata_only { METADATA } else { JSON }).await
    }

    async fn open(
        &self,
        query: &[(&str, &str)],
        accept: &'static str,
    ) -> Result<Reader, RequestError> {
        let selectors =
            [("labelSelector", &self.part.labels), ("fieldSelector", &self.part.fields)];
        let selectors = selectors.into_iter().filter(|(_, selector)| !selector.is_empty());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .extend_pairs(selectors)
            .finish();
        request::open(&self.client, &format!("{}?{query}", self.path), accept).await
    }
}

#[cfg(test)]
mod tests;
