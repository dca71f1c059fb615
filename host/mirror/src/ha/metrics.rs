//! The metrics of each of several hosts.

use moorline_core::metrics::{Scrape, label};
use moorline_store::local_objects::LocalObjects;

use super::status::{self, Status};

pub fn add_to(scrape: &mut Scrape, local_objects: &LocalObjects) {
    let hosts = local_objects.statuses::<Status>(&status::hosts());
    let each = |value: fn(&Status) -> f64| {
        hosts.iter().map(move |(name, status)| (label("host", name), value(status)))
    };
    scrape.gauge(
        "host_leads",
        "Whether the host is the leader",
        each(|status| status.leads.into()),
    );
    scrape.gauge(
        "host_members",
        "Members that the host mirrors",
        each(|status| status.members as f64),
    );
    scrape.gauge(
        "host_problems",
        "Problems of the host, such as settings that differ from this host's",
        each(|status| status.problems.len() as f64),
    );
}
