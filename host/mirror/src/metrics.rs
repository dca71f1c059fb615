//! The mirror's metrics.

use std::sync::LazyLock;
use std::time::Duration;

use moorline_core::metrics::{Scrape, seconds};
use prometheus_client::metrics::histogram::Histogram;

static COMMIT_LAG: LazyLock<Histogram> = LazyLock::new(seconds);

pub fn batch_committed(after: Duration) {
    COMMIT_LAG.observe(after.as_secs_f64());
}

pub fn add_to(scrape: &mut Scrape) {
    scrape.register(
        "commit_lag_seconds",
        "Time from a batch's first filtered object until it is stored",
        COMMIT_LAG.clone(),
    );
}
