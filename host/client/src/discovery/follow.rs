//! The two watches that say when discovery has changed.

use std::convert::Infallible;
use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::resource::ResourceType;
use moorline_core::tuning::ListMode;
use moorline_sdk::json::Json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Discovery;
use super::crds::Crds;
use crate::error::RequestError;
use crate::listwatch::{Event, Source};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(300);
/// A watch that held for this long shows that the earlier failures are over.
const STEADY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Followed {
    Crds,
    ApiServices,
}

impl Discovery {
    /// Never returns. `tried` is told when the first list has ended, well or badly.
    pub(super) async fn follow(&self, followed: Followed, tried: &Notify) {
        let source = |group, plural| {
            Source::new(self.0.client.clone(), &ResourceType::new(group, "v1", plural))
        };
        let source = match followed {
            Followed::Crds => source("apiextensions.k8s.io", "customresourcedefinitions"),
            Followed::ApiServices => {
                source("apiregistration.k8s.io", "apiservices").metadata_only()
            }
        };
        let mut retry = Backoff::new(FIRST_RETRY, MAX_RETRY);
        let mut position = None;
        loop {
            let started = Instant::now();
            let Err(error) = self.follow_from(&mut position, followed, &source, tried).await;
            tracing::debug!("discovery polls while it cannot watch {followed:?}: {error}");
            // Other failures keep their place, since a list of CRDs can be very large.
            if !matches!(
                error,
                RequestError::Refused { .. } | RequestError::Conflict(_) | RequestError::Failed(_)
            ) {
                position = None;
            }
            if started.elapsed() > STEADY {
                retry.reset();
            }
            retry.wait().await;
        }
    }

    async fn follow_from(
        &self,
        position: &mut Option<String>,
        followed: Followed,
        source: &Source,
        tried: &Notify,
    ) -> Result<Infallible, RequestError> {
        let version = match position {
            Some(version) => version,
            None => {
                let listed = Box::pin(self.start(followed, source)).await;
                tried.notify_one();
                let version = listed?;
                // Something may have changed since the last reading, with no watch to see it.
                if self.current().is_some() {
                    self.refresh();
                }
                position.insert(version)
            }
        };
        loop {
            let earliest_next = Instant::now() + FIRST_RETRY;
            let mut watch = source.watch(version).await?;
            while let Some(event) = watch.next().await? {
                *version = self.apply(followed, event);
            }
            sleep_until(earliest_next).await;
        }
    }

    /// Returns the version to watch from.
    async fn start(&self, followed: Followed, source: &Source) -> Result<String, RequestError> {
        if followed == Followed::ApiServices {
            return source.current_version().await;
        }
        let listing = source.list(ListMode::Paged).await;
        if let Err(RequestError::Forbidden(_) | RequestError::NotFound { .. }) = listing {
            *self.0.crds.lock() = Crds::default();
        }
        let mut listing = listing?;
        let mut crds = Crds::default();
        while let Some(crd) = listing.next().await? {
            crds.put(&crd);
        }
        *self.0.crds.lock() = crds;
        Ok(listing.version().to_owned())
    }

    /// Returns the event's version.
    fn apply(&self, followed: Followed, event: Event) -> String {
        let (object, is_deleted) = match event {
            Event::Bookmark(version) => return version,
            Event::Put(object) => (object, false),
            Event::Delete(object) => (object, true),
        };
        match followed {
            Followed::Crds if is_deleted => self.0.crds.lock().remove(&object),
            Followed::Crds => self.0.crds.lock().put(&object),
            Followed::ApiServices => {}
        }
        self.refresh();
        let version =
            Json::new(&object).at(&["metadata", "resourceVersion"]).and_then(Json::as_str);
        version.unwrap_or_default().into_owned()
    }
}
