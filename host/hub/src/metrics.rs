//! The hub's metrics.

use moorline_core::metrics::Scrape;
use moorline_store::deletion_guard::{Group, pending_deletions};
use moorline_store::local_objects::LocalObjects;

use crate::status::{Status, hubs};

pub fn add_to(scrape: &mut Scrape, local_objects: &LocalObjects) {
    let hubs = local_objects.statuses::<Status>(&hubs());
    let ready = hubs.iter().map(|(_, status)| (Vec::new(), status.ready.into()));
    scrape.gauge("hub_ready", "Whether the hub is read without a problem", ready);
    let groups = local_objects.statuses::<Group>(&pending_deletions());
    scrape.gauge(
        "hub_awaiting_confirmation",
        "Things that wait for moorline confirm",
        [(Vec::new(), groups.iter().map(|(_, group)| group.count).sum::<usize>() as f64)],
    );
}
