//! What all requests share.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use moorline_hub::admin::{Commands, Explain, Move};
use moorline_hub::deliveries::Deliveries;
use moorline_hub::member_state::Fleet;
use moorline_store::feed::Feed;
use moorline_store::findings::Findings;
use moorline_store::history::History;
use moorline_store::local_objects::LocalObjects;
use moorline_store::storage::Storage;
use tokio_util::sync::CancellationToken;

use crate::authentication::Authenticator;
use crate::collection_definition::Definition;
use crate::quota::Quotas;
use crate::settings::{Forwarding, Limits};

/// What all requests share.
pub struct State {
    pub(super) storage: Storage,
    pub(super) history: History,
    pub(super) feed: Feed,
    pub(super) fleet: Fleet,
    pub(super) local_objects: LocalObjects,
    pub(super) findings: Findings,
    pub(super) commands: Commands,
    pub(super) agents: Option<Arc<moorline_agent::Gateway>>,
    pub(super) explainer: Arc<dyn Explain>,
    pub(super) mover: Arc<dyn Move>,
    pub(super) deliveries: Arc<dyn Deliveries>,
    pub(super) metrics: RenderMetrics,
    pub(super) signing_key: ring::hmac::Key,
    pub(super) authenticator: Authenticator,
    pub(super) console: ConsoleFiles,
    pub(super) collections: Vec<Definition>,
    pub(super) forwarding: Forwarding,
    pub(super) limits: Limits,
    pub(super) quotas: Quotas,
    pub(super) bookmark_interval: Duration,
    pub(super) shutdown: CancellationToken,
}

/// Makes the answer to `GET /metrics`.
pub type RenderMetrics = Box<dyn Fn() -> BoxFuture<'static, String> + Send + Sync>;

/// Each by its path under `/console/`.
pub type ConsoleFiles = &'static [(&'static str, &'static [u8])];
