//! Gathers the metrics of all parts, and counts what is stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_client::teardown;
use moorline_core::metrics::{Labels, Scrape, label};
use moorline_core::resource::ResourceType;
use moorline_core::text::printable;
use moorline_hub::member_state;
use moorline_mirror::counts::NamedCount;
use moorline_mirror::{Services, ha};
use moorline_query::Filter;
use moorline_store::findings::Findings;
use moorline_store::local_objects::LocalObjects;
use moorline_store::storage::Query;
use moorline_store::{history, plugins};

/// Counting scans an index, so a busy store is not counted for every scrape.
const COUNT_EVERY: Duration = Duration::from_secs(10);

pub struct Metrics {
    mirror: Services,
    local_objects: LocalObjects,
    findings: Findings,
    agents: Option<Arc<moorline_agent::Gateway>>,
    counts: Vec<NamedCount>,
    counted: tokio::sync::Mutex<Option<Counted>>,
}

type Series = Vec<(Labels, f64)>;

#[derive(Clone)]
struct Counted {
    at: Instant,
    head: u64,
    objects: Series,
    /// For each named count; the error is why it has failed.
    named: Vec<Result<Series, String>>,
}

impl Metrics {
    pub fn new(
        mirror: Services,
        local_objects: LocalObjects,
        findings: Findings,
        agents: Option<Arc<moorline_agent::Gateway>>,
        counts: Vec<NamedCount>,
    ) -> Self {
        Self { mirror, local_objects, findings, agents, counts, counted: Default::default() }
    }

    pub async fn render(self: Arc<Self>) -> String {
        let mut scrape = Scrape::default();
        self.add_counts(&mut scrape).await;
        self.add_history(&mut scrape).await;
        scrape.gauge(
            "watchers",
            "Open watches of mirrored objects",
            [(Vec::new(), self.mirror.feed.watchers() as f64)],
        );
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        scrape.gauge("tasks", "The host's asynchronous tasks", [(Vec::new(), tasks as f64)]);
        let is_up = !self.mirror.storage.shared_state().borrow().is_down;
        scrape.gauge("storage_up", "Whether storage can be reached", [(Vec::new(), is_up.into())]);
        member_state::metrics::add_to(&mut scrape, &self.mirror.fleet);
        plugins::metrics::add_to(&mut scrape, &self.local_objects);
        self.findings.add_to(&mut scrape);
        self.agents.iter().for_each(|agents| agents.add_metrics(&mut scrape));
        moorline_hub::metrics::add_to(&mut scrape, &self.local_objects);
        ha::metrics::add_to(&mut scrape, &self.local_objects);
        moorline_propagate::metrics::add_to(&mut scrape, &self.local_objects);
        moorline_api::metrics::add_to(&mut scrape);
        moorline_mirror::metrics::add_to(&mut scrape);
        teardown::metrics::add_to(&mut scrape);
        scrape.into_text()
    }

    async fn add_history(&self, scrape: &mut Scrape) {
        let history = &self.mirror.history;
        let usages = if history.is_supported() {
            history.usages().await.unwrap_or_default()
        } else {
            Vec::new()
        };
        let (bytes, ages): (Vec<_>, Vec<_>) = (usages.into_iter())
            .filter_map(|it| {
                let labels = label("resource", &ResourceType::from(it.resource_type).to_string());
                let age = history::now().saturating_sub(it.earliest?) / 1000;
                Some(((labels.clone(), it.bytes as f64), (labels, age as f64)))
            })
            .unzip();
        scrape.gauge("history_bytes", "About how much room each resource's history takes", bytes);
        scrape.gauge(
            "history_age_seconds",
            "The age of each resource's earliest change in history",
            ages,
        );
    }

    async fn add_counts(&self, scrape: &mut Scrape) {
        let Counted { objects, named, .. } = self.count().await;
        scrape.gauge("objects", "Stored objects of each resource and version", objects);
        let failures = self
            .counts
            .iter()
            .zip(&named)
            .map(|(count, it)| (label("count", &count.name), it.is_err().into()));
        scrape.gauge(
            "counts_failing",
            "Whether each count of the config file cannot be made",
            Vec::from_iter(failures),
        );
        for (count, series) in self.counts.iter().zip(named) {
            scrape.gauge(
                &format!("count_{}", count.name),
                "A count of the config file",
                series.unwrap_or_default(),
            );
        }
    }

    async fn count(&self) -> Counted {
        let Services { storage, fleet, .. } = &self.mirror;
        let mut last = self.counted.lock().await;
        let head = storage.head();
        let is_fresh = |it: &&Counted| {
            it.named.iter().all(Result::is_ok) && it.head == head || it.at.elapsed() < COUNT_EVERY
        };
        if let Some(counted) = last.as_ref().filter(is_fresh) {
            return counted.clone();
        }
        let mut counted =
            Counted { at: Instant::now(), head, objects: Vec::new(), named: Vec::new() };
        for (index, count) in self.counts.iter().enumerate() {
            let series = count
                .series(storage, fleet)
                .await
                .map_err(|error| printable(&format!("{error:#}")));
            if let Err(why) = &series
                && last.as_ref().is_none_or(|last| last.named[index] != series)
            {
                tracing::warn!("cannot make the count `{}`: {why}", count.name);
            }
            counted.named.push(series);
        }
        for info in fleet.resources(|_| true) {
            // While storage fails, the other metrics matter most.
            let Ok(count) = storage.count(&Query::new(info.id.clone(), Filter::everything())).await
            else {
                return counted;
            };
            counted.objects.push((label("resource", &info.id.to_string()), count as f64));
        }
        last.insert(counted).clone()
    }
}
