//! Gathers the metrics of all parts, and counts what is stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_client::teardown;
use moorline_core::metrics::{Labels, Scrape, label};
use moorline_hub::member_state::{self, Fleet};
use moorline_mirror::ha;
use moorline_query::Filter;
use moorline_store::feed::Feed;
use moorline_store::findings::Findings;
use moorline_store::local_objects::LocalObjects;
use moorline_store::plugins;
use moorline_store::storage::{Query, Storage};

/// Counting scans an index, so a busy store is not counted for every scrape.
const COUNT_EVERY: Duration = Duration::from_secs(10);

pub struct Metrics {
    storage: Storage,
    feed: Feed,
    fleet: Fleet,
    local_objects: LocalObjects,
    findings: Findings,
    counted: tokio::sync::Mutex<Option<Counted>>,
}

struct Counted {
    at: Instant,
    head: u64,
    objects: Vec<(Labels, f64)>,
}

impl Metrics {
    pub fn new(
        storage: Storage,
        feed: Feed,
        fleet: Fleet,
        local_objects: LocalObjects,
        findings: Findings,
    ) -> Self {
        Self { storage, feed, fleet, local_objects, findings, counted: Default::default() }
    }

    pub async fn render(self: Arc<Self>) -> String {
        let mut scrape = Scrape::default();
        scrape.gauge(
            "objects",
            "Stored objects of each resource and version",
            self.count_objects().await,
        );
        scrape.gauge(
            "watchers",
            "Open watches of mirrored objects",
            [(Vec::new(), self.feed.watchers() as f64)],
        );
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        scrape.gauge("tasks", "The host's asynchronous tasks", [(Vec::new(), tasks as f64)]);
        let is_up = !self.storage.shared_state().borrow().is_down;
        scrape.gauge("storage_up", "Whether storage can be reached", [(Vec::new(), is_up.into())]);
        member_state::metrics::add_to(&mut scrape, &self.fleet);
        plugins::metrics::add_to(&mut scrape, &self.local_objects);
        self.findings.add_to(&mut scrape);
        moorline_hub::metrics::add_to(&mut scrape, &self.local_objects);
        ha::metrics::add_to(&mut scrape, &self.local_objects);
        moorline_propagate::metrics::add_to(&mut scrape, &self.local_objects);
        moorline_api::metrics::add_to(&mut scrape);
        moorline_mirror::metrics::add_to(&mut scrape);
        teardown::metrics::add_to(&mut scrape);
        scrape.into_text()
    }

    async fn count_objects(&self) -> Vec<(Labels, f64)> {
        let mut counted = self.counted.lock().await;
        let head = self.storage.head();
        if let Some(counted) = counted
            .as_ref()
            .filter(|counted| counted.head == head || counted.at.elapsed() < COUNT_EVERY)
        {
            return counted.objects.clone();
        }
        let mut objects = Vec::new();
        for info in self.fleet.resources(|_| true) {
            // While storage fails, the other metrics matter most.
            let Ok(count) =
                self.storage.count(&Query::new(info.id.clone(), Filter::everything())).await
            else {
                return objects;
            };
            objects.push((label("resource", &info.id.to_string()), count as f64));
        }
        counted.insert(Counted { at: Instant::now(), head, objects }).objects.clone()
    }
}
