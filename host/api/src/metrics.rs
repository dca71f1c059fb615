//! The API's own metrics.

use std::sync::LazyLock;
use std::time::Duration;

use moorline_core::metrics::{Labels, Scrape, seconds};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

static REQUESTS: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static REQUEST_TIME: LazyLock<Histogram> = LazyLock::new(seconds);

pub fn request_answered(status: u16, after: Duration) {
    REQUESTS.get_or_create(&vec![("code", status.to_string())]).inc();
    REQUEST_TIME.observe(after.as_secs_f64());
}

pub fn add_to(scrape: &mut Scrape) {
    scrape.register("requests", "Requests answered, by status", REQUESTS.clone());
    scrape.register(
        "request_duration_seconds",
        "Time until an answer begins",
        REQUEST_TIME.clone(),
    );
}
