//! What an API server serves, kept up to date. It knows a client, not a member.
//!
//! The server's discovery documents are the only source of resources. Watches on CRDs and APIServices say when to
//! read those again, and a poll covers for watches that are forbidden.
//!
//! # Guarantees
//!
//! - A discovery that fails in part removes nothing: the group is marked and keeps its last known resources.
//! - A dead aggregated API spoils only its own group.

mod catalog;
mod crds;
mod documents;
mod follow;

use std::sync::Arc;
use std::time::Duration;

use moorline_core::backoff::{Backoff, jittered};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

pub use self::catalog::{Catalog, Catalogs, release};
use self::crds::Crds;
use self::follow::Followed;
use crate::cluster_uid;
use crate::error::RequestError;
use crate::listwatch::{JSON, fetch};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Lets a burst of changes, such as a chart's CRDs, share one reading.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// The documents lag behind the event that announces a change, so they are read again after each of these pauses.
const SETTLING: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// How long the first reading waits for the watches' starting points, and with them for the CRDs' printer columns.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Discovery(Arc<DiscoveryInner>);

struct DiscoveryInner {
    client: kube::Client,
    poll: Duration,
    catalog: watch::Sender<Option<Arc<Catalog>>>,
    failure: watch::Sender<Option<String>>,
    crds: Mutex<Crds>,
    stale: Notify,
    /// The last reading that was made on demand, and when it began.
    demanded: tokio::sync::Mutex<Option<(Instant, Reading)>>,
}

type Reading = Result<Arc<Catalog>, RequestError>;

impl Discovery {
    pub fn new(client: kube::Client, poll: Duration) -> Self {
        let catalog = watch::Sender::new(None);
        let failure = watch::Sender::new(None);
        Self(Arc::new(DiscoveryInner {
            client,
            poll,
            catalog,
            failure,
            crds: Mutex::default(),
            stale: Notify::new(),
            demanded: tokio::sync::Mutex::default(),
        }))
    }

    /// Keeps the catalog current until the future is dropped. It may be run again; the catalog stays meanwhile.
    pub async fn run(&self) {
        let crds = Notify::new();
        let services = Notify::new();
        let read = async {
            let _ = timeout(WATCH_TIMEOUT, async {
                tokio::join!(crds.notified(), services.notified())
            })
            .await;
            self.keep_reading().await;
        };
        tokio::join!(
            read,
            self.follow(Followed::Crds, &crds),
            self.follow(Followed::ApiServices, &services)
        );
    }

    /// `None` until the first reading. Receivers are woken by each change, and by the first reading of each run.
    pub fn catalog(&self) -> watch::Receiver<Option<Arc<Catalog>>> {
        self.0.catalog.subscribe()
    }

    /// Why the last reading failed as a whole, if it did.
    pub fn failure(&self) -> watch::Receiver<Option<String>> {
        self.0.failure.subscribe()
    }

    /// Asks for a new reading soon, as after a 404 for a resource that the catalog has.
    pub fn refresh(&self) {
        self.0.stale.notify_one();
    }

    /// A reading that began after this call, for a decision that an outdated catalog would make wrong. Concurrent
    /// callers share one. It needs no [`Self::run`], and is not published.
    pub async fn read_afresh(&self) -> Reading {
        let asked = Instant::now();
        let mut last = self.0.demanded.lock().await;
        if let Some((_, reading)) = last.as_ref().filter(|(begun, _)| *begun > asked) {
            return reading.clone();
        }
        let begun = Instant::now();
        let reading = Box::pin(documents::read(&self.0.client))
            .await
            .map(|found| Arc::new(found.completed(self.current().as_deref(), &self.0.crds.lock())));
        last.insert((begun, reading)).1.clone()
    }

    /// The UID of `kube-system`, which tells one cluster from another; `None` if it is absent or we may not read it.
    pub async fn cluster_uid(&self) -> Result<Option<String>, RequestError> {
        match fetch(&self.0.client, cluster_uid::PATH, JSON, REQUEST_TIMEOUT).await {
            Ok(namespace) => Ok(cluster_uid::read(&namespace)),
            Err(RequestError::Forbidden(_) | RequestError::NotFound { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The last published catalog.
    pub fn current(&self) -> Option<Arc<Catalog>> {
        self.0.catalog.borrow().clone()
    }

    async fn keep_reading(&self) {
        let mut retry =
            Backoff::new(Duration::from_millis(500), self.0.poll.max(Duration::from_secs(1)));
        let mut announced = false;
        let mut settling = [].iter();
        loop {
            // Boxed, so that an idle member does not pay for the room that a reading needs.
            let outcome = Box::pin(documents::read(&self.0.client)).await;
            self.report(outcome.as_ref().err());
            let is_whole = outcome
                .is_ok_and(|found| self.publish(found, !std::mem::replace(&mut announced, true)));
            if is_whole {
                retry.reset();
            }
            let regular = if is_whole { jittered(self.0.poll) } else { retry.next_delay() };
            let pause = settling.next().map_or(regular, |soon| regular.min(*soon));
            if timeout(pause, self.0.stale.notified()).await.is_ok() {
                settling = SETTLING.iter();
                sleep(DEBOUNCE).await;
            }
        }
    }

    /// Returns whether every group could be read.
    fn publish(&self, found: Catalog, even_if_unchanged: bool) -> bool {
        let previous = self.current();
        let catalog = found.completed(previous.as_deref(), &self.0.crds.lock());
        let is_whole = catalog.failed.is_empty();
        if even_if_unchanged || previous.as_deref() != Some(&catalog) {
            self.0.catalog.send_replace(Some(Arc::new(catalog)));
        }
        is_whole
    }

    fn report(&self, error: Option<&RequestError>) {
        let failure = error.map(|error| format!("cannot discover the server's resources: {error}"));
        self.0
            .failure
            .send_if_modified(|known| std::mem::replace(known, failure.clone()) != failure);
    }
}

#[cfg(test)]
mod tests;
