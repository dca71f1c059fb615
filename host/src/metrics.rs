//! Prometheus metrics. Most are read off the host's state when they are asked for, so what has gone leaves no series.
//!
//! Labels are bounded by what the operator configures: members, resources and plugins, but never two of them together.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use moorline_query::Filter;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::deletion_guard::{Group, pending_deletions};
use crate::feed::Feed;
use crate::fleet::{Fleet, Member, Phase, State};
use crate::own::OwnObjects;
use crate::storage::{Query, Storage};
use crate::{hosts, hub, plugins, propagate};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Counting scans an index, so a busy store is not counted for every scrape.
const COUNT_EVERY: Duration = Duration::from_secs(10);

/// Whoever writes to a member chooses their manager's name.
const MAX_REPAIR_SERIES: u64 = 200;

type Labels = Vec<(&'static str, String)>;

/// From a millisecond to a minute.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.001, 3.0, 11))
}

static REQUESTS: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static REQUEST_TIME: LazyLock<Histogram> = LazyLock::new(seconds);
static MEMBER_WRITES: LazyLock<Counter> = LazyLock::new(Counter::default);
static REPAIRS: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static REPAIR_SERIES: AtomicU64 = AtomicU64::new(0);
static COMMIT_LAG: LazyLock<Histogram> = LazyLock::new(seconds);

static TEARDOWN_REQUESTS: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static TEARDOWN_PASSES: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static TERMINATING: LazyLock<Gauge> = LazyLock::new(Gauge::default);
static COLLECTED: LazyLock<Counter> = LazyLock::new(Counter::default);

pub fn teardown_answered(status: u16) {
    TEARDOWN_REQUESTS.get_or_create(&label("code", &status.to_string())).inc();
}

pub fn teardown_passed(has_failed: bool) {
    TEARDOWN_PASSES
        .get_or_create(&label("outcome", if has_failed { "failed" } else { "ok" }))
        .inc();
}

pub fn garbage_collected() {
    COLLECTED.inc();
}

/// Counts as one terminating namespace until it is dropped.
pub struct Terminating(());

impl Terminating {
    pub fn count() -> Self {
        TERMINATING.inc();
        Self(())
    }
}

impl Drop for Terminating {
    fn drop(&mut self) {
        TERMINATING.dec();
    }
}

pub fn request_answered(status: u16, after: Duration) {
    REQUESTS.get_or_create(&vec![("code", status.to_string())]).inc();
    REQUEST_TIME.observe(after.as_secs_f64());
}

pub fn member_written() {
    MEMBER_WRITES.inc();
}

pub fn drift_repaired(kind: &str, manager: &str) {
    let labels = |manager| [label("kind", kind), label("manager", manager)].concat();
    let is_known = REPAIRS.get(&labels(manager)).is_some();
    let has_room = is_known || REPAIR_SERIES.fetch_add(1, Ordering::Relaxed) < MAX_REPAIR_SERIES;
    REPAIRS.get_or_create(&labels(if has_room { manager } else { "" })).inc();
}

pub fn batch_committed(after: Duration) {
    COMMIT_LAG.observe(after.as_secs_f64());
}

pub struct Metrics {
    storage: Storage,
    feed: Feed,
    fleet: Fleet,
    own: OwnObjects,
    counted: tokio::sync::Mutex<Option<Counted>>,
}

struct Counted {
    at: Instant,
    head: u64,
    objects: Vec<(Labels, f64)>,
}

struct Scrape(Registry);

impl Metrics {
    pub fn new(storage: Storage, feed: Feed, fleet: Fleet, own: OwnObjects) -> Self {
        Self { storage, feed, fleet, own, counted: Default::default() }
    }

    pub async fn render(&self) -> String {
        let mut scrape = Scrape(Registry::with_prefix("moorline"));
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
        scrape.members(&self.fleet.members());
        scrape.plugins(&self.own.statuses(&plugins::status::plugins()));
        scrape.hub(&self.own.statuses(&hub::status::hubs()));
        let groups = self.own.statuses::<Group>(&pending_deletions());
        scrape.gauge(
            "hub_awaiting_confirmation",
            "Things that wait for moorline confirm",
            [(Vec::new(), groups.iter().map(|(_, group)| group.count).sum::<usize>() as f64)],
        );
        scrape.hosts(&self.own.statuses(&hosts::status::hosts()));
        let is_up = !self.storage.pulse().borrow().is_down;
        scrape.gauge("storage_up", "Whether storage can be reached", [(Vec::new(), is_up.into())]);
        scrape.propagation(&self.own.statuses(&propagate::status::propagations()));
        let Scrape(mut registry) = scrape;
        registry.register(
            "member_writes",
            "Objects that were applied to members",
            MEMBER_WRITES.clone(),
        );
        registry.register(
            "drift_repairs",
            "Repairs of drift, by kind and by the manager that caused it",
            REPAIRS.clone(),
        );
        registry.register("requests", "Requests answered, by status", REQUESTS.clone());
        registry.register(
            "request_duration_seconds",
            "Time until an answer begins",
            REQUEST_TIME.clone(),
        );
        registry.register(
            "commit_lag_seconds",
            "Time from a batch's first filtered object until it is stored",
            COMMIT_LAG.clone(),
        );
        registry.register(
            "teardown_requests",
            "Teardown's requests other than lists and watches, by status",
            TEARDOWN_REQUESTS.clone(),
        );
        registry.register(
            "teardown_passes",
            "Passes over a bare hub's terminating namespaces",
            TEARDOWN_PASSES.clone(),
        );
        registry.register(
            "teardown_namespaces",
            "Namespaces of a bare hub that are being emptied",
            TERMINATING.clone(),
        );
        registry.register(
            "teardown_collected",
            "Dependents that a bare hub's garbage collector has deleted",
            COLLECTED.clone(),
        );
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("a string takes any text");
        text
    }

    async fn count_objects(&self) -> Vec<(Labels, f64)> {
        let (mut counted, head) = (self.counted.lock().await, self.storage.head());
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

impl Scrape {
    fn members(&mut self, members: &BTreeMap<String, Member>) {
        let each = |value: fn(&Member) -> f64| {
            members.iter().map(move |(name, member)| (label("member", name), value(member)))
        };
        self.gauge(
            "member_healthy",
            "Whether the member answers its probes",
            each(|member| (member.state == State::Healthy).into()),
        );
        self.gauge(
            "member_lag_seconds",
            "How long the member's most outdated resource has been out of step",
            each(|member| {
                let since = member.streams.values().filter_map(|stream| stream.behind_since).min();
                since.map_or(0.0, |since| {
                    Timestamp::now().duration_since(since).as_secs_f64().max(0.0)
                })
            }),
        );
        self.gauge(
            "member_resources",
            "Resources that are mirrored from the member",
            each(|member| member.streams.len() as f64),
        );
        self.gauge(
            "member_resources_failing",
            "Those that have failed, have stopped or hold objects back",
            each(|member| {
                let is_failing = |phase: &Phase| {
                    matches!(
                        phase,
                        Phase::Failed { .. } | Phase::Stopped { .. } | Phase::Filtering(_)
                    )
                };
                member.streams.values().filter(|stream| is_failing(&stream.phase)).count() as f64
            }),
        );
        self.counter(
            "member_relists",
            "Lists of resources that had been listed before",
            each(|member| member.relists as f64),
        );
    }

    fn plugins(&mut self, plugins: &[(String, plugins::status::Status)]) {
        let each = |value: fn(&plugins::status::Status) -> f64| {
            plugins.iter().map(move |(name, status)| (label("plugin", name), value(status)))
        };
        self.counter("plugin_calls", "Calls to the plugin", each(|status| status.calls as f64));
        self.counter(
            "plugin_call_seconds",
            "Time spent in them",
            each(|status| status.call_seconds),
        );
        self.counter(
            "plugin_failures",
            "Calls that failed in any way",
            each(|status| status.failures as f64),
        );
        self.counter(
            "plugin_traps",
            "Calls that trapped or broke a limit",
            each(|status| status.traps as f64),
        );
        self.gauge(
            "plugin_peak_memory_bytes",
            "The most memory that one instance has had",
            each(|status| status.peak_memory_bytes as f64),
        );
        self.gauge(
            "plugin_refused",
            "Whether what is in place under this name cannot run",
            each(|status| status.is_refused().into()),
        );
    }

    fn hub(&mut self, hub: &[(String, hub::status::Status)]) {
        let each = |value: fn(&hub::status::Status) -> f64| {
            hub.iter().map(move |(_, status)| (Vec::new(), value(status)))
        };
        self.gauge(
            "hub_ready",
            "Whether the hub is read without a problem",
            each(|status| status.ready.into()),
        );
    }

    fn hosts(&mut self, hosts: &[(String, hosts::status::Status)]) {
        let each = |value: fn(&hosts::status::Status) -> f64| {
            hosts.iter().map(move |(name, status)| (label("host", name), value(status)))
        };
        self.gauge(
            "host_leads",
            "Whether the host runs the jobs that have one owner",
            each(|status| status.leads.into()),
        );
        self.gauge(
            "host_members",
            "Members that the host mirrors",
            each(|status| status.members as f64),
        );
        self.gauge(
            "host_problems",
            "Ways in which the host is at odds with this one, or with the hub",
            each(|status| status.problems.len() as f64),
        );
    }

    fn propagation(&mut self, all: &[(String, propagate::status::Status)]) {
        let each = |value: fn(&propagate::status::Status) -> usize| {
            all.iter().map(move |(_, status)| (Vec::new(), value(status) as f64))
        };
        self.gauge("bindings", "Templates that are bound", each(|status| status.bindings));
        self.gauge(
            "bindings_applied",
            "Those whose present version is in all their members",
            each(|status| status.fully_applied),
        );
        self.gauge(
            "bindings_healthy",
            "Those that are also healthy there",
            each(|status| status.healthy),
        );
        self.gauge(
            "bundles_unhealthy",
            "Bundles that are not healthy in all their members",
            each(|status| status.bundles.values().flatten().count()),
        );
        self.gauge(
            "objects_undelivered",
            "A folder's objects that nothing delivers",
            each(|status| status.undelivered),
        );
        self.gauge(
            "bindings_waiting",
            "Templates that are held or have failed",
            each(|status| status.waiting),
        );
        self.gauge(
            "propagation_problems",
            "Invalid policies, and whatever else concerns no single template",
            each(|status| status.problems.len()),
        );
    }

    fn gauge(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        series.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        self.0.register(name, help, family);
    }

    fn counter(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        series
            .into_iter()
            .for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, family);
    }
}

/// A plugin is named by its file, which may have any character in its name.
fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, crate::text::printable(value).replace(['"', '\\'], "_"))]
}
