//! Teardown's metrics.

use std::sync::LazyLock;

use moorline_core::metrics::{Labels, Scrape, label};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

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

pub fn add_to(scrape: &mut Scrape) {
    scrape.register(
        "teardown_requests",
        "Teardown's requests other than lists and watches, by status",
        TEARDOWN_REQUESTS.clone(),
    );
    scrape.register(
        "teardown_passes",
        "Passes over a bare hub's terminating namespaces",
        TEARDOWN_PASSES.clone(),
    );
    scrape.register(
        "teardown_namespaces",
        "Namespaces of a bare hub that are being emptied",
        TERMINATING.clone(),
    );
    scrape.register(
        "teardown_collected",
        "Dependents that a bare hub's garbage collector has deleted",
        COLLECTED.clone(),
    );
}
