//! Watches: those that end a wait, and those that feed a controller.

use std::future::pending;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use moorline_core::backoff::Backoff;
use moorline_core::resource::ResourceType;

use super::namespace::{Namespace, namespaces};
use super::remaining::Remaining;
use super::{Cluster, Object};
use crate::error::RequestError;
use crate::listwatch::{Change, Event, Source};

/// For one namespace. What they miss is seen at the next look.
const MAX_WATCHES: usize = 4;

impl Cluster {
    /// Returns when a held object or the namespace goes, or when a discovery that had failed is whole again.
    pub(super) async fn until_progress(
        &self,
        remaining: &Remaining,
        namespace: Option<&Namespace>,
    ) {
        let mut watches = FuturesUnordered::new();
        for found in remaining.inventory.clone().held().found.into_iter().take(MAX_WATCHES) {
            let source =
                self.requests().source(&found.info.id, &found.objects[0].namespace, String::new());
            watches.extend(found.version.map(|version| sees_deletion(source, version)));
        }
        if let Some(Namespace { object, .. }) = namespace {
            let source =
                self.requests().source(&namespaces(), "", format!("metadata.name={}", object.name));
            watches.push(sees_deletion(source, object.resource_version.clone()));
        }
        let deletion = async {
            while let Some(seen) = watches.next().await {
                if seen == Ok(true) {
                    return;
                }
            }
            pending().await
        };
        let mut catalogs = self.0.resources.discovery.catalog();
        let recovery = async {
            while !remaining.inventory.undiscovered.is_empty() && catalogs.changed().await.is_ok() {
                if catalogs.borrow().as_ref().is_some_and(|catalog| catalog.failed.is_empty()) {
                    return;
                }
            }
            pending().await
        };
        tokio::select! {
            () = deletion => {}
            () = recovery => {}
        }
    }

    /// Tells `on` of a resource's objects in all namespaces, and of each change to them. Never returns.
    pub(super) async fn follow(&self, id: &ResourceType, on: impl FnMut(Change<Object>)) {
        let backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
        let parse = |json: &[u8]| Object::parse(json).map_err(|error| error.to_string());
        let failed = |error, delay| {
            // A restart of the server, or a resource that is just going, is not worth a warning.
            if delay > Duration::from_secs(4) {
                tracing::warn!("cannot follow the hub's {}: {}", id.qualified_name(), error);
            }
        };
        self.requests()
            .source(id, "", String::new())
            .follow(usize::MAX, backoff, parse, on, failed)
            .await;
    }
}

async fn sees_deletion(source: Source, version: String) -> Result<bool, RequestError> {
    let mut watch = source.watch(&version).await?;
    while let Some(event) = watch.next().await? {
        if let Event::Delete(_) = event {
            return Ok(true);
        }
    }
    Ok(false)
}
