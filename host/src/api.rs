//! The Kubernetes-style read API over the mirror. No other module knows about serving HTTP.
//!
//! `dispatch` authenticates a request and routes it. `plan` turns it into typed filters that already hold the caller's
//! grants, and everything after that sees only those filters.
//!
//! # Guarantees
//!
//! - Without credentials only `/livez` and `/readyz` answer. Every error is a `Status`.
//! - No list, count, page, watch, collection, owner search or injected Event draws on an object outside the grants.
//! - An answer is written as it is read. One that fails halfway is broken off, never closed as if it were whole.
//! - A caller who hangs up stops the query. A watcher that does not read is closed, and no event is skipped.

mod access;
mod admin;
mod authentication;
mod call;
mod catalog;
mod collection;
mod delegation;
mod discovery;
mod dispatch;
mod error;
mod events;
mod forward;
mod list;
mod listener;
mod media;
pub mod metrics;
mod objects;
mod openapi;
mod owner;
mod plan;
mod quota;
mod relay;
mod render;
mod reply;
mod review;
mod route;
mod rows;
pub mod settings;
mod tls;
mod token;
mod watch;
mod yaml;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::access::Rule;
use self::authentication::Authenticator;
use self::collection::Definition;
use self::delegation::Delegation;
use self::quota::Quotas;
pub use self::settings::Settings;
use self::settings::{Forwarding, Limits};
use self::tls::Tls;
use crate::admin::{Commands, Explain};
use crate::feed::Feed;
use crate::fleet::Fleet;
use crate::hub::Hub;
use crate::identity::Identity;
use crate::own::OwnObjects;
use crate::storage::Storage;

/// What the API reads from.
pub struct Services {
    pub storage: Storage,
    pub feed: Feed,
    pub fleet: Fleet,
    pub own: OwnObjects,
    pub identity: Arc<Identity>,
    pub commands: Commands,
    pub explainer: Arc<dyn Explain>,
    pub metrics: RenderMetrics,
    pub hub: Option<Hub>,
}

/// Makes the answer to `GET /metrics`.
pub type RenderMetrics = Box<dyn Fn() -> BoxFuture<'static, String> + Send + Sync>;

pub struct Server {
    listener: TcpListener,
    tls: Arc<Tls>,
    state: Arc<State>,
}

/// What all requests share.
struct State {
    storage: Storage,
    feed: Feed,
    fleet: Fleet,
    own: OwnObjects,
    commands: Commands,
    explainer: Arc<dyn Explain>,
    metrics: RenderMetrics,
    signing_key: ring::hmac::Key,
    authenticator: Authenticator,
    rules: Vec<Arc<Rule>>,
    collections: Vec<Definition>,
    forwarding: Forwarding,
    limits: Limits,
    quotas: Quotas,
    bookmark_interval: Duration,
    shutdown: CancellationToken,
}

impl Server {
    /// Checks the API's settings and reads the files that they name.
    pub fn new(listener: TcpListener, services: Services, settings: &Settings) -> Result<Self> {
        let Services { storage, feed, fleet, own, identity, commands, explainer, metrics, hub } =
            services;
        let Settings { access, collections, forwarding, limits, aggregated, .. } = settings;
        let delegation = aggregated.then(|| Delegation::new(hub.as_ref())).transpose()?;
        limits.check()?;
        for (number, rule) in (1..).zip(&access.rules) {
            rule.check().with_context(|| format!("cannot use rule {number} of access.rules"))?;
        }
        let state = State {
            metrics,
            storage,
            feed,
            fleet,
            own,
            commands,
            explainer,
            signing_key: identity.signing_key(),
            authenticator: Authenticator::new(
                identity.token(),
                &access.users,
                &settings.base,
                delegation,
            )?,
            rules: access.rules.iter().cloned().map(Arc::new).collect(),
            collections: Definition::all(collections)?,
            forwarding: *forwarding,
            limits: *limits,
            quotas: Quotas::new(*limits),
            bookmark_interval: settings.bookmark_interval,
            shutdown: CancellationToken::new(),
        };
        let tls = Arc::new(Tls::new(&identity, listener.local_addr()?, settings)?);
        Ok(Self { listener, tls, state: Arc::new(state) })
    }

    /// Serves until `shutdown`. Then it ends the watches cleanly, lets other requests finish, and returns.
    pub async fn run(self, shutdown: CancellationToken) {
        let own = self.state.shutdown.clone();
        let pass_on = async {
            shutdown.cancelled().await;
            own.cancel();
        };
        tokio::join!(pass_on, listener::serve(self.listener, self.tls, self.state));
    }
}
