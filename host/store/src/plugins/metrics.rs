//! The metrics of each plugin.

use moorline_core::metrics::{Scrape, label};

use super::status::{self, Status};
use crate::local_objects::LocalObjects;

pub fn add_to(scrape: &mut Scrape, local_objects: &LocalObjects) {
    let plugins = local_objects.statuses::<Status>(&status::plugins());
    let each = |value: fn(&Status) -> f64| {
        plugins.iter().map(move |(name, status)| (label("plugin", name), value(status)))
    };
    scrape.counter("plugin_calls", "Calls to the plugin", each(|status| status.calls as f64));
    scrape.counter(
        "plugin_call_seconds",
        "Time spent in calls to the plugin",
        each(|status| status.call_seconds),
    );
    scrape.counter(
        "plugin_failures",
        "Calls that failed in any way",
        each(|status| status.failures as f64),
    );
    scrape.counter(
        "plugin_traps",
        "Calls that trapped or broke a limit",
        each(|status| status.traps as f64),
    );
    let verdicts = plugins.iter().flat_map(|(name, status)| {
        status.verdicts.iter().map(move |(verdict, count)| {
            ([label("plugin", name), label("verdict", verdict)].concat(), *count as f64)
        })
    });
    scrape.counter(
        "plugin_verdicts",
        "Answers of a filter, predicate or audit, and what a sink has taken",
        verdicts,
    );
    let counters = plugins.iter().flat_map(|(name, status)| {
        status.counters.iter().map(move |(counter, count)| {
            ([label("plugin", name), label("counter", counter)].concat(), *count as f64)
        })
    });
    scrape.counter("plugin_counters", "What a plugin counts itself", counters);
    let sinks = plugins
        .iter()
        .filter_map(|(name, status)| Some((label("plugin", name), status.behind_seconds? as f64)));
    scrape.gauge("sink_behind_seconds", "How long the sink has been behind the mirror", sinks);
    scrape.gauge(
        "plugin_peak_memory_bytes",
        "The most memory that one instance has had",
        each(|status| status.peak_memory_bytes as f64),
    );
    scrape.gauge(
        "plugin_refused",
        "Whether what is in place under this name cannot run",
        each(|status| status.is_refused().into()),
    );
}
