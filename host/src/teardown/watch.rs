//! Watches: those that end a wait, and those that feed a controller.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;

use super::namespace::{Namespace, namespaces};
use super::remains::Remains;
use super::{Cluster, Error, Object};
use crate::backoff::Backoff;
use crate::config::ListMode;
use crate::listwatch::{Event, FULL_WATCH, Source};
use crate::resource::ResourceType;

/// For one namespace. What they miss is seen at the next look.
const MOST_WATCHES: usize = 4;
/// A watch that held for this long shows that the earlier failures are over.
const STEADY: Duration = Duration::from_secs(30);

pub enum Change {
    /// All that there are now.
    Listed(Vec<Object>),
    Put(Object),
    Deleted(Object),
}

impl Cluster {
    /// Returns when a held object or the namespace goes, or when a discovery that had failed is whole again.
    pub(super) async fn until_progress(&self, remains: &Remains, namespace: Option<&Namespace>) {
        let mut watches = FuturesUnordered::new();
        for found in remains.survey.clone().held().found.into_iter().take(MOST_WATCHES) {
            let source = self.source(&found.info.id, &found.objects[0].namespace, String::new());
            watches.extend(found.version.map(|version| sees_deletion(source, version)));
        }
        if let Some(Namespace { object, .. }) = namespace {
            let source = self.source(&namespaces(), "", format!("metadata.name={}", object.name));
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
        let mut catalogs = self.0.discovery.catalog();
        let recovery = async {
            while !remains.survey.undiscovered.is_empty() && catalogs.changed().await.is_ok() {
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
    pub(super) async fn follow(&self, id: &ResourceType, mut on: impl FnMut(Change)) {
        let source = self.source(id, "", String::new());
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
        loop {
            let started = Instant::now();
            let Err(error) = list_and_watch(&source, &mut on).await;
            let delay = backoff.next_delay();
            // A restart of the server, or a resource that is just going, is not worth a warning.
            if delay > Duration::from_secs(4) {
                tracing::warn!("cannot follow the hub's {}: {error}", id.qualified_name());
            }
            if started.elapsed() > STEADY {
                backoff.reset();
            } else {
                tokio::time::sleep(delay).await;
            }
        }
    }
}

async fn sees_deletion(source: Source, version: String) -> Result<bool, Error> {
    let mut watch = source.watch(&version).await?;
    while let Some(event) = watch.next().await? {
        if let Event::Delete(_) = event {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A watch that ends early may be answered next by a server with another history, so that takes a new list.
async fn list_and_watch(source: &Source, on: &mut impl FnMut(Change)) -> Result<Infallible, Error> {
    let (mut listing, mut objects) = (source.list(ListMode::Paged).await?, Vec::new());
    while let Some(json) = listing.next().await? {
        objects.push(Object::parse(&json)?);
    }
    on(Change::Listed(objects));
    let mut version = listing.version().to_owned();
    loop {
        let (mut watch, opened) = (source.watch(&version).await?, Instant::now());
        while let Some(event) = watch.next().await? {
            let (object, change): (_, fn(_) -> _) = match event {
                Event::Put(json) => (Object::parse(&json)?, Change::Put),
                Event::Delete(json) => (Object::parse(&json)?, Change::Deleted),
                Event::Bookmark(bookmark) => {
                    version = bookmark;
                    continue;
                }
            };
            version.clone_from(&object.resource_version);
            on(change(object));
        }
        if opened.elapsed() < FULL_WATCH {
            return Err(Error::Failed("its watch ended early".into()));
        }
    }
}
