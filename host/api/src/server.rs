//! Builds the server from its settings, and runs it.

use std::sync::Arc;

use anyhow::Result;
use futures::future::OptionFuture;
use moorline_core::identity::Identity;
use moorline_hub::Hub;
use moorline_hub::admin::{Commands, Explain, Move};
use moorline_hub::deliveries::Deliveries;
use moorline_hub::member_state::Fleet;
use moorline_store::feed::Feed;
use moorline_store::findings::Findings;
use moorline_store::history::History;
use moorline_store::local_objects::LocalObjects;
use moorline_store::storage::Storage;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::access_reload::Reloader;
use crate::authentication::{Authenticator, Policy};
use crate::collection_definition::Definition;
use crate::delegation::Delegation;
use crate::listener;
use crate::quota::Quotas;
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::state::{ConsoleFiles, RenderMetrics, State};
use crate::tls::Tls;

/// What the API reads from.
pub struct Services {
    pub storage: Storage,
    pub history: History,
    pub feed: Feed,
    pub fleet: Fleet,
    pub local_objects: LocalObjects,
    pub findings: Findings,
    pub identity: Arc<Identity>,
    pub commands: Commands,
    pub explainer: Arc<dyn Explain>,
    pub mover: Arc<dyn Move>,
    pub deliveries: Arc<dyn Deliveries>,
    pub console: ConsoleFiles,
    pub metrics: RenderMetrics,
    pub hub: Option<Hub>,
    /// None without a hub.
    pub agents: Option<Arc<moorline_agent::Gateway>>,
}

pub struct Server {
    listener: TcpListener,
    tls: Arc<Tls>,
    state: Arc<State>,
    reloader: Option<Reloader>,
}

impl Server {
    /// Checks the API's settings and reads the files that they name.
    pub fn new(listener: TcpListener, services: Services, settings: &Settings) -> Result<Self> {
        let Services {
            storage,
            history,
            feed,
            fleet,
            local_objects,
            findings,
            identity,
            commands,
            explainer,
            mover,
            deliveries,
            console,
            metrics,
            hub,
            agents,
        } = services;
        let Settings { access, collections, forwarding, limits, aggregated, .. } = settings;
        let delegation = aggregated.then(|| Delegation::new(hub.as_ref())).transpose()?;
        limits.check()?;
        let policy = Arc::new(Policy::new(access, &identity, &settings.base)?);
        let state = State {
            agents,
            metrics,
            storage,
            history,
            feed,
            fleet,
            local_objects,
            findings,
            commands,
            explainer,
            mover,
            deliveries,
            console,
            signing_key: identity.signing_key(),
            authenticator: Authenticator {
                policy: tokio::sync::watch::Sender::new(policy),
                sessions: Sessions::new(&identity),
                delegation,
            },
            collections: Definition::all(collections)?,
            forwarding: *forwarding,
            limits: *limits,
            quotas: Quotas::new(*limits),
            bookmark_interval: settings.bookmark_interval,
            shutdown: CancellationToken::new(),
        };
        let tls = Arc::new(Tls::new(&identity, listener.local_addr()?, settings)?);
        let reloader = settings
            .config_file
            .clone()
            .map(|file| Reloader::new(file, access, identity, settings.base.clone()));
        Ok(Self { listener, tls, state: Arc::new(state), reloader })
    }

    /// Serves until `shutdown`. Then it ends the watches cleanly, lets other requests finish, and returns.
    pub async fn run(self, shutdown: CancellationToken) {
        let own = self.state.shutdown.clone();
        let pass_on = async {
            let reloading = OptionFuture::from(self.reloader.map(|it| it.run(&self.state)));
            tokio::join!(shutdown.run_until_cancelled(reloading), shutdown.cancelled());
            own.cancel();
        };
        tokio::join!(pass_on, listener::serve(self.listener, self.tls, self.state.clone()));
    }
}
