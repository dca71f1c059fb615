//! One scrape of Prometheus metrics, to which each part of the host adds its own.
//!
//! Most are read off the host's state when they are asked for, so what has gone leaves no series. Labels are bounded by
//! what the operator configures: members, resources and plugins, but never two of them together.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub type Labels = Vec<(&'static str, String)>;

pub struct Scrape(Registry);

impl Default for Scrape {
    fn default() -> Self {
        Self(Registry::with_prefix("moorline"))
    }
}

impl Scrape {
    /// Adds a metric that its owner keeps between scrapes.
    pub fn register(&mut self, name: &str, help: &str, metric: impl Metric) {
        self.0.register(name, help, metric);
    }

    pub fn into_text(self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.0)
            .expect("a string takes any text");
        text
    }

    pub fn gauge(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        series.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        self.0.register(name, help, family);
    }

    pub fn counter(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        series
            .into_iter()
            .for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, family);
    }
}

/// A plugin is named by its file, which may have any character in its name.
pub fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, crate::text::printable(value).replace(['"', '\\'], "_"))]
}

/// From a millisecond to a minute.
pub fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.001, 3.0, 11))
}
