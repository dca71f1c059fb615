//! Puts the parts together, starts them in order, and stops them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::backoff::Backoff;
use crate::config::Config;
use crate::data_dir::{self, DataDir};
use crate::feed::Feed;
use crate::fleet::{self, Fleet};
use crate::identity::Identity;
use crate::member::{self, Definition};
use crate::mirror::{self, Mirror};
use crate::own::OwnObjects;
use crate::plugins::Plugins;
use crate::sandbox::Backend;
use crate::storage::History;
use crate::{api, text};

/// A host that is ready to serve: its port is open, and its kubeconfig written.
pub struct Host {
    config: Config,
    data_dir: DataDir,
    members: Vec<Definition>,
    services: mirror::Services,
    mirror: Mirror,
    server: api::Server,
    address: SocketAddr,
    /// What runs for as long as the host does, and has nothing to finish.
    background: JoinSet<()>,
}

impl Host {
    /// What can be refused without touching the data folder is checked first.
    pub async fn start(config: Config) -> Result<Self> {
        let kubeconfigs = config.kubeconfigs.clone();
        let members = tokio::task::spawn_blocking(move || member::load(&kubeconfigs)).await??;
        report_on(&members, &config);
        let data_dir = DataDir::open(&config.data_dir)?;
        let listener = TcpListener::bind(&config.listen).await.map_err(|error| {
            anyhow!("cannot listen on {}: {error}; pass another --listen, such as 127.0.0.1:0 for any free port", text::printable(&config.listen))
        })?;
        let (address, identity) =
            (listener.local_addr()?, Arc::new(Identity::load_or_create(&data_dir.identity())?));

        let (own, fleet) = (OwnObjects::default(), Fleet::default());
        let (plugins, storage, history) = Plugins::start(&config, &data_dir, own.clone()).await?;
        let feed = Feed::new(storage.clone());
        let services = mirror::Services {
            storage: storage.clone(),
            feed: feed.clone(),
            fleet: fleet.clone(),
            chain: plugins.chain(),
        };
        let mirror = Mirror::restore(services.clone(), &config, &members, history).await?;

        let mut background = JoinSet::new();
        background.spawn(plugins.run());
        background.spawn(fleet::status::publish(fleet.clone(), own.clone()));
        background.spawn(storage.clone().keep_history_for(config.tuning.history));

        let kubeconfig = identity.kubeconfig(address, &fleet.names());
        let server = api::Server::new(
            listener,
            api::Services { storage, feed, fleet, own, identity },
            &config,
        )?;
        let path = data_dir.kubeconfig();
        data_dir::replace(&path, &kubeconfig)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { config, data_dir, members, services, mirror, server, address, background })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.data_dir.kubeconfig()
    }

    pub fn fleet(&self) -> Fleet {
        self.services.fleet.clone()
    }

    /// Returns after `stop`, once requests have drained and the last commit has ended.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let Self { config, data_dir, members, services, mirror, server, mut background, .. } = self;
        let serving = tokio::spawn(server.run(stop.clone()));
        let mirroring = keep_mirroring(mirror, &services, &config, &members, &stop);
        tokio::select! {
            (served, ()) = async { tokio::join!(serving, mirroring) } => served?,
            // A host without one of its parts would go on looking sound.
            Some(Err(panic)) = background.join_next() => return Err(panic.into()),
        };
        background.shutdown().await;
        drop(data_dir);
        Ok(())
    }
}

fn report_on(members: &[Definition], config: &Config) {
    for Definition { name, connection, .. } in members {
        if let Err(cause) = connection {
            tracing::error!("member {name} cannot be used: {cause}");
        }
    }
    let names = || members.iter().map(|member| &member.name);
    for unknown in config.members.keys().filter(|&name| !names().any(|known| known == name)) {
        let hint = text::nearest(unknown, names())
            .map(|name| format!("; did you mean `{name}`?"))
            .unwrap_or_default();
        tracing::warn!(
            "the config file has `members.{}`, but there is no such member{hint}",
            text::printable(unknown)
        );
    }
}

/// Starts over whenever a resident backend loses its data.
async fn keep_mirroring(
    mut mirror: Mirror,
    services: &mirror::Services,
    config: &Config,
    members: &[Definition],
    stop: &CancellationToken,
) {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(60));
    loop {
        let (end, started) = (stop.child_token(), tokio::time::Instant::now());
        let watch_over = async {
            let lost = end.run_until_cancelled(services.storage.lost()).await;
            end.cancel();
            lost
        };
        let ((), Some(lost)) = tokio::join!(mirror.run(end.clone()), watch_over) else { return };
        tracing::error!(
            "storage plugin `{}` has lost its data; every member will be listed again",
            lost.name()
        );
        services.fleet.forget_objects();
        if started.elapsed() > Duration::from_secs(120) {
            backoff.reset();
        }
        mirror = loop {
            if stop.run_until_cancelled(backoff.wait()).await.is_none() {
                return;
            }
            match start_over(&lost, services, config, members).await {
                Ok(mirror) => break mirror,
                Err(error) => tracing::error!("cannot start storage again: {error:#}"),
            }
        };
    }
}

async fn start_over(
    lost: &Backend,
    services: &mirror::Services,
    config: &Config,
    members: &[Definition],
) -> Result<Mirror> {
    services.storage.reopen(lost.restart().await?).await?;
    Mirror::restore(services.clone(), config, members, History::Lost).await
}
