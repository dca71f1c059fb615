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
        "Whether the host runs the jobs that have one owner",
        each(|status| status.leads.into()),
    );
    scrape.gauge(
        "host_members",
        "Members that the host mirrors",
        each(|status| status.members as f64),
    );
    scrape.gauge(
        "host_problems",
        "Ways in which the host is at odds with this one, or with the hub",
        each(|status| status.problems.len() as f64),
    );
}
