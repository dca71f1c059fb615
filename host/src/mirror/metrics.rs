//! The mirror's metrics.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::histogram::Histogram;

use crate::metrics::{Scrape, seconds};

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
