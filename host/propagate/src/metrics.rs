//! Propagation's metrics.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use moorline_core::metrics::{Labels, Scrape, label};
use moorline_store::local_objects::LocalObjects;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use crate::binding::MoveReason;
use crate::status::{Status, propagations};

/// Whoever writes to a member chooses their manager's name.
const MAX_REPAIR_SERIES: u64 = 200;

static MEMBER_WRITES: LazyLock<Counter> = LazyLock::new(Counter::default);
static REPAIRS: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static REPAIR_SERIES: AtomicU64 = AtomicU64::new(0);

/// Each series starts at 0, so that an alert sees the first move.
static MOVES: LazyLock<Family<Labels, Counter>> = LazyLock::new(|| {
    let moves = Family::<Labels, Counter>::default();
    for reason in MoveReason::ALL {
        drop(moves.get_or_create(&label("reason", reason.name())));
    }
    moves
});

pub(crate) fn moved(reason: MoveReason) {
    MOVES.get_or_create(&label("reason", reason.name())).inc();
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

pub fn add_to(scrape: &mut Scrape, local_objects: &LocalObjects) {
    let all = local_objects.statuses::<Status>(&propagations());
    let each = |value: fn(&Status) -> usize| {
        all.iter().map(move |(_, status)| (Vec::new(), value(status) as f64))
    };
    scrape.gauge("bindings", "Templates that are bound", each(|status| status.bindings));
    scrape.gauge(
        "bindings_applied",
        "Bindings whose present version is in all their members",
        each(|status| status.fully_applied),
    );
    scrape.gauge(
        "bindings_healthy",
        "Bindings whose present version is healthy in all their members",
        each(|status| status.healthy),
    );
    scrape.gauge(
        "bundles_unhealthy",
        "Bundles that are not healthy in all their members",
        each(|status| status.bundles.values().flatten().count()),
    );
    scrape.gauge(
        "objects_undelivered",
        "A folder's objects that nothing delivers",
        each(|status| status.undelivered),
    );
    scrape.gauge(
        "bindings_waiting",
        "Templates that are held or have failed",
        each(|status| status.waiting),
    );
    scrape.gauge(
        "propagation_problems",
        "Problems that concern no single template, such as invalid policies",
        each(|status| status.problems.len()),
    );
    scrape.gauge(
        "bindings_stuck",
        "Templates that should leave a member, but cannot",
        each(|status| status.stuck),
    );
    scrape.gauge(
        "failover_brake",
        "1 while too many members look unhealthy for anything to be evicted",
        each(|status| status.is_braked.into()),
    );
    scrape.register("moves", "Moves of templates between members, by reason", MOVES.clone());
    scrape.register("member_writes", "Objects that were applied to members", MEMBER_WRITES.clone());
    scrape.register(
        "drift_repairs",
        "Repairs of drift, by kind and by the manager that caused it",
        REPAIRS.clone(),
    );
}
