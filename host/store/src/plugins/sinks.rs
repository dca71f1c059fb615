//! The sinks in the chain, as the code that feeds them sees them.

use std::sync::Arc;

use jiff::Timestamp;
use moorline_core::crypto;
use moorline_core::resource::ResourceInfo;
use moorline_sandbox::wit::delivery::Event;
use moorline_sandbox::{Sink, World};
use serde_json::json;

use super::chain::Chain;
use super::link::Link;
use super::matching::{Match, names_kind};
use crate::propagation_event;

/// One version of one sink.
#[derive(Clone)]
pub struct SinkLink(Arc<Link>);

impl Chain {
    pub fn sinks(&self) -> impl Iterator<Item = SinkLink> {
        self.of(World::Sink).cloned().map(SinkLink)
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
        let wanted = self.0.plugin::<Sink>().ok()?.manifest().matches.iter();
        let wanted: Vec<_> = wanted.map(|it| (&it.group, &it.kind)).collect();
        Some(crypto::digest(
            json!([members, groups, kinds, namespaces, wanted]).to_string().as_bytes(),
        ))
    }

    pub fn matching(&self) -> &Match {
        self.0.matching()
    }

    pub fn covers_type(&self, info: &ResourceInfo) -> bool {
        if info.id == propagation_event::info().id {
            return self.asks_for_propagation();
        }
        self.0.covers_mirrored(info)
    }

    /// It must name their kind, so that a sink of all mirrored objects gets nothing else.
    pub fn asks_for_propagation(&self) -> bool {
        let info = propagation_event::info();
        let mut matched = self.matching().kinds.iter().flatten();
        self.0.covers_type(info)
            && (matched.any(|kind| !kind.starts_with('*') && names_kind(kind, info))
                || self.0.requirements.wanted.iter().any(|it| it.kind == info.kind))
    }

    pub async fn deliver(&self, events: &[Event]) -> Result<(), String> {
        let outcome = self.0.plugin::<Sink>()?.deliver(events).await;
        self.0.note_call(outcome.is_ok());
        outcome.map_err(|error| error.to_string())
    }

    /// For its status.
    pub fn set_behind_since(&self, time: Option<Timestamp>) {
        *self.0.behind_since.lock() = time;
    }
}
