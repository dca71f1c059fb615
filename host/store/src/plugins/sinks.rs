//! The sinks in the chain, as the code that feeds them sees them.

use std::sync::Arc;

use jiff::Timestamp;
use moorline_core::crypto;
use moorline_core::resource::ResourceInfo;
use moorline_sandbox::Sink;
use moorline_sandbox::wit::delivery::Event;
use serde_json::json;

use super::call_counts::Export;
use super::chain::{Chain, Link};
use super::matching::Match;

/// One version of one sink.
#[derive(Clone)]
pub struct SinkLink(Arc<Link<Sink>>);

impl Chain {
    pub fn sinks(&self) -> impl Iterator<Item = SinkLink> {
        self.sinks.iter().cloned().map(SinkLink)
    }
}

impl SinkLink {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A digest of what it matches. None if it cannot run, since only its code says which kinds it takes.
    pub fn selection(&self) -> Option<String> {
        let Match { members, groups, kinds, namespaces, .. } = self.0.matching();
        let wanted = self.0.plugin.as_ref().ok()?.manifest().matches.iter();
        let wanted: Vec<_> = wanted.map(|it| (&it.group, &it.kind)).collect();
        Some(crypto::digest(
            json!([members, groups, kinds, namespaces, wanted]).to_string().as_bytes(),
        ))
    }

    pub fn matching(&self) -> &Match {
        self.0.matching()
    }

    pub fn covers_type(&self, info: &ResourceInfo) -> bool {
        self.0.covers_type(info) && (info.namespaced || self.matching().covers_namespace(""))
    }

    pub async fn deliver(&self, events: &[Event]) -> Result<(), String> {
        let outcome = self.0.plugin.as_ref().map_err(String::clone)?.deliver(events).await;
        self.0.tally.note(Export::Last, outcome.is_ok());
        outcome.map_err(|error| error.to_string())
    }

    /// For its status.
    pub fn set_behind_since(&self, time: Option<Timestamp>) {
        *self.0.behind_since.lock() = time;
    }
}
