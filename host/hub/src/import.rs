//! Makes members of the clusters that other systems declare on the hub.
//!
//! A `ClusterImportPolicy` keeps a `PediaClusterLifecycle` for each source object, and that keeps a `PediaCluster`. One
//! task reconciles both from the same views, so it never sees an object that it made before it sees the owner.
//!
//! # Guarantees
//!
//! - Only what names its owner by UID is deleted. Objects that a restore has made anew have other UIDs, and stay.
//! - Nothing is deleted while its view is stale, or because a template failed.
//! - No status, Event or log quotes a template's data, or any output but a valid name.

mod functions;
mod lifecycle;
mod member;
mod ownership;
mod plan;
mod policy;
mod reader;
mod report;
pub mod spec;
mod template;

use moorline_client::cache::StaleReason;
use moorline_client::error::RequestError;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::resource::pediaclusters;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use self::reader::{Objects, Reader};
use crate::handle::Hub;
use crate::view::Selector;

/// Lets a burst of changes share one pass, and the views catch up with the last one's writes.
const PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(5);

struct Importer {
    hub: Hub,
    reader: Reader,
    /// The lifecycles that this pass has changed, whose place in the snapshot is out of date.
    changed: BTreeSet<String>,
    /// Something failed in this pass that no view will tell the end of.
    needs_retry: bool,
    /// What this pass found worth a warning, beyond the objects' conditions.
    problems: BTreeSet<String>,
}

/// The hub as a pass began.
struct Snapshot {
    policies: Objects,
    lifecycles: Objects,
    members: Objects,
}

/// Never returns.
pub async fn run(hub: Hub) {
    let wake = Arc::new(Notify::new());
    let mut importer = Importer {
        reader: Reader::new(hub.clone(), wake.clone()),
        hub,
        changed: BTreeSet::new(),
        needs_retry: false,
        problems: BTreeSet::new(),
    };
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
    loop {
        let started = Instant::now();
        let known = std::mem::take(&mut importer.problems);
        importer.reconcile().await;
        importer.problems.difference(&known).for_each(|problem| tracing::warn!("{problem}"));
        sleep(started.elapsed().clamp(PAUSE, MAX_PAUSE)).await;
        if std::mem::take(&mut importer.needs_retry) {
            tokio::time::timeout(backoff.next_delay(), wake.notified()).await.ok();
        } else {
            backoff.reset();
            wake.notified().await;
        }
    }
}

impl Importer {
    async fn reconcile(&mut self) {
        let [policies, lifecycles, members] =
            [spec::policies().id, spec::lifecycles().id, pediaclusters()]
                .map(|resource| Selector::all(&resource));
        let Some(snapshot) = self.snapshot([&policies, &lifecycles, &members]) else { return };
        self.changed.clear();
        self.sweep(&policies, &spec::policies().kind, &snapshot.policies, &snapshot.lifecycles)
            .await;
        self.sweep(&lifecycles, &spec::lifecycles().kind, &snapshot.lifecycles, &snapshot.members)
            .await;
        for policy in snapshot.policies.values() {
            let outcome = self.reconcile_policy(policy, &snapshot).await;
            self.note(policy, outcome);
        }
        for ((_, name), lifecycle) in &snapshot.lifecycles {
            if !self.changed.contains(name.as_str()) {
                let outcome = self.reconcile_lifecycle(lifecycle, &snapshot).await;
                self.note(lifecycle, outcome);
            }
            tokio::task::yield_now().await;
        }
        self.reader.end_pass();
    }

    fn snapshot(&mut self, selectors: [&Selector; 3]) -> Option<Snapshot> {
        let mut read = |selector: &Selector| match self.reader.all(selector) {
            Ok(objects) => Some(objects),
            Err(StaleReason::ReadFailed(why)) if self.hub.version(selector).is_ok() => {
                self.problems.extend([format!("imports wait: {why}")]);
                None
            }
            // A hub without the CRDs has no use for imports, and one that is down says so itself.
            Err(_) => None,
        };
        let [policies, lifecycles, members] = selectors;
        Some(Snapshot {
            policies: read(policies)?,
            lifecycles: read(lifecycles)?,
            members: read(members)?,
        })
    }

    fn note(&mut self, object: &serde_json::Value, outcome: Result<(), RequestError>) {
        self.needs_retry |= outcome.is_err();
        if let Err(why) = outcome.or_else(RequestError::unless_conflict) {
            self.problems.insert(format!("cannot reconcile {}: {why}", report::title(object)));
        }
    }
}
