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
use crate::config::{Config, Tuning};
use crate::data_dir::{self, DataDir};
use crate::feed::Feed;
use crate::fleet::{self, Fleet};
use crate::hub::Hub;
use crate::identity::Identity;
use crate::membership::{self, Membership};
use crate::mirror::{self, Mirror};
use crate::own::OwnObjects;
use crate::plugins::Plugins;
use crate::sandbox::Backend;
use crate::storage::History;
use crate::{api, import, teardown, text};

/// A host that is ready to serve: its port is open, and its kubeconfig written.
pub struct Host {
    tuning: Tuning,
    data_dir: DataDir,
    membership: Membership,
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
        let fixed = tokio::task::block_in_place(|| membership::from_kubeconfigs(&config))?;
        let data_dir = DataDir::open(&config.data_dir)?;
        let listener = TcpListener::bind(&config.listen).await.map_err(|error| {
            anyhow!("cannot listen on {}: {error}; pass another --listen, such as 127.0.0.1:0 for any free port", text::printable(&config.listen))
        })?;
        let (address, identity) =
            (listener.local_addr()?, Arc::new(Identity::load_or_create(&data_dir.identity())?));

        let (own, fleet, mut background) =
            (OwnObjects::default(), Fleet::default(), JoinSet::new());
        let known = vec![
            fleet::status::info(),
            membership::spec::cluster_sync_resources(),
            import::spec::policies(),
            import::spec::lifecycles(),
        ];
        let hub = Hub::open(&config, &data_dir, &identity, &own, known).await?;
        let (plugins, storage, history) = Plugins::start(&config, &data_dir, own.clone()).await?;
        let feed = Feed::new(storage.clone());
        let services = mirror::Services {
            storage: storage.clone(),
            feed: feed.clone(),
            fleet: fleet.clone(),
            chain: plugins.chain(),
        };
        let mut mirror = Mirror::restore(services.clone(), config.tuning, history).await?;
        let taken = fixed.keys().cloned().collect();
        let (mut membership, commands) =
            Membership::new(fixed, hub.clone(), &config, &data_dir, fleet.clone(), own.clone())?;
        let served = api::Services {
            storage: storage.clone(),
            feed,
            fleet: fleet.clone(),
            own: own.clone(),
            identity: identity.clone(),
            commands,
            hub: hub.clone(),
        };
        let server = api::Server::new(listener, served, &config)?;

        membership.begin(&mut mirror);
        background.spawn(plugins.run());
        background.spawn(fleet::status::publish(fleet.clone(), own));
        if storage.is_shared() {
            background.spawn(storage.clone().follow());
        }
        background.spawn(storage.keep_history_for(config.tuning.history));
        if let Some(hub) = hub {
            background.spawn(membership::report_to_hub(hub.clone(), fleet.clone(), taken));
            background.spawn(import::run(hub.clone()));
            if let Some(engine) = hub.teardown(&config.teardown).filter(|_| config.bare_hub) {
                background.spawn(teardown::bare_hub::run(engine, CancellationToken::new()));
            }
            background.spawn(hub.run());
        }
        background.spawn(write_kubeconfig(data_dir.kubeconfig(), identity, address, fleet)?);
        Ok(Self {
            tuning: config.tuning,
            data_dir,
            membership,
            services,
            mirror,
            server,
            address,
            background,
        })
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
        let Self { tuning, data_dir, membership, services, mirror, server, mut background, .. } =
            self;
        let serving = tokio::spawn(server.run(stop.clone()));
        let mirroring = keep_mirroring(membership, mirror, &services, tuning, &stop);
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

/// Writes it now. The future, which never completes, writes it again whenever a member comes or goes.
fn write_kubeconfig(
    path: PathBuf,
    identity: Arc<Identity>,
    address: SocketAddr,
    fleet: Fleet,
) -> Result<impl Future<Output = ()>> {
    let write = move |names: &[String]| {
        data_dir::replace(&path, &identity.kubeconfig(address, names))
            .with_context(|| format!("cannot write {}", path.display()))
    };
    let (mut changes, mut names) = (fleet.changes(), fleet.names());
    write(&names)?;
    Ok(async move {
        while changes.changed().await.is_ok() {
            if !fleet.members().keys().eq(&names) {
                names = fleet.names();
                write(&names).unwrap_or_else(|error| tracing::error!("{error:#}"));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
}

/// Starts over whenever storage loses data.
async fn keep_mirroring(
    mut membership: Membership,
    mut mirror: Mirror,
    services: &mirror::Services,
    tuning: Tuning,
    stop: &CancellationToken,
) {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(60));
    loop {
        let started = tokio::time::Instant::now();
        let lost = tokio::select! {
            lost = stop.run_until_cancelled(services.storage.lost()) => lost,
            () = membership.run(&mut mirror) => None,
        };
        mirror.stop().await;
        let Some(lost) = lost else { return };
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
            match start_over(&lost, services, tuning).await {
                Ok(mirror) => break mirror,
                Err(error) => tracing::error!("cannot start storage again: {error:#}"),
            }
        };
        membership.begin(&mut mirror);
    }
}

async fn start_over(lost: &Backend, services: &mirror::Services, tuning: Tuning) -> Result<Mirror> {
    services.storage.reopen(lost.restart().await?).await?;
    Mirror::restore(services.clone(), tuning, History::Lost).await
}
