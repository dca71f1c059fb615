//! What all requests share.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::access::Rule;
use super::authentication::Authenticator;
use super::collection::Definition;
use super::quota::Quotas;
use super::settings::{Forwarding, Limits};
use crate::admin::{Commands, Explain};
use crate::feed::Feed;
use crate::fleet::Fleet;
use crate::own::OwnObjects;
use crate::storage::Storage;

/// What all requests share.
pub struct State {
    pub(super) storage: Storage,
    pub(super) feed: Feed,
    pub(super) fleet: Fleet,
    pub(super) own: OwnObjects,
    pub(super) commands: Commands,
    pub(super) explainer: Arc<dyn Explain>,
    pub(super) metrics: RenderMetrics,
    pub(super) signing_key: ring::hmac::Key,
    pub(super) authenticator: Authenticator,
    pub(super) rules: Vec<Arc<Rule>>,
    pub(super) collections: Vec<Definition>,
    pub(super) forwarding: Forwarding,
    pub(super) limits: Limits,
    pub(super) quotas: Quotas,
    pub(super) bookmark_interval: Duration,
    pub(super) shutdown: CancellationToken,
}

/// Makes the answer to `GET /metrics`.
pub type RenderMetrics = Box<dyn Fn() -> BoxFuture<'static, String> + Send + Sync>;
