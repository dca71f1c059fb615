//! Puts the parts together, starts them in order, and stops them.

mod metrics;
mod mirroring;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinError;

use anyhow::{Context, Result, anyhow};
use futures::future::OptionFuture;
use moorline_agent::Gateway;
use moorline_client::connection::Tunnels;
use moorline_client::teardown;
use moorline_core::data_dir::{self, DataDir};
use moorline_core::identity::{self, Identity};
use moorline_core::sealing::Sealer;
use moorline_core::text;
use moorline_core::tuning::Tuning;
use moorline_hub::lookups::Lookups;
use moorline_hub::member_state::{self, Fleet};
use moorline_hub::members::{self, PluginTargets};
use moorline_hub::{Hub, import};
use moorline_mirror::ha::{self, Hosts};
use moorline_mirror::membership::{self, Membership};
use moorline_mirror::sinks;
use moorline_store::deletion_guard::Approvals;
use moorline_store::feed::Feed;
use moorline_store::findings::Findings;
use moorline_store::history::History;
use moorline_store::local_objects::LocalObjects;
use moorline_store::plugins::Plugins;
use moorline_store::state_store::StateStore;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::metrics::Metrics;
use self::mirroring::{Mirroring, Running};
use crate::config::Config;

/// A host that is ready to serve: its port is open, and its kubeconfig written.
pub struct Host {
    data_dir: DataDir,
    mirroring: Mirroring,
    mirror: Running,
    hosts: Hosts,
    server: moorline_api::Server,
    address: SocketAddr,
    /// What runs for as long as the host does, and has nothing to finish.
    background: JoinSet<()>,
}

impl Host {
    /// What can be refused without touching the data folder is checked first.
    pub async fn start(config: Config, console: moorline_api::ConsoleFiles) -> Result<Self> {
        let fixed = tokio::task::block_in_place(|| members::from_kubeconfigs(&config.members))?;
        let data_dir = DataDir::open(&config.data_dir)?;
        let listener = listen(&config.listen).await.map_err(|error| {
            anyhow!("cannot listen on {}: {error}; pass another --listen, such as 127.0.0.1:0 for any free port", text::printable(&config.listen))
        })?;
        let mut address = listener.local_addr()?;
        if config.listen.starts_with(':') {
            // The kubeconfig names loopback, of which a pod may have only the IPv4 address.
            address.set_ip(Ipv4Addr::UNSPECIFIED.into());
        }
        let mut identity = Arc::new(Identity::load_or_create(&data_dir.identity())?);

        let local_objects = LocalObjects::default();
        let fleet = Fleet::default();
        let mut background = JoinSet::new();
        let mut known = vec![
            member_state::status::info(),
            members::spec::cluster_sync_resources(),
            import::spec::policies(),
            import::spec::lifecycles(),
        ];
        known.extend(moorline_propagate::policies::infos());
        known.extend(moorline_propagate::policies::other_infos());
        let approvals = Approvals::default();
        background.spawn(approvals.publish(local_objects.clone()));
        let hub = config.hub.as_ref().map(|settings| {
            Hub::open(settings, &data_dir, &identity, &local_objects, known, !config.propagate)
        });
        let hub = OptionFuture::from(hub).await.transpose()?;
        let targets = PluginTargets::new(&config.members, fixed.keys(), fleet.clone(), hub.clone());
        let targets = Arc::new(if config.propagate { targets.propagating() } else { targets });
        let (plugins, storage, continuity) =
            Plugins::start(&config.plugins, &data_dir, local_objects.clone(), targets.clone())
                .await?;
        let taken: BTreeSet<_> = fixed.keys().cloned().collect();
        let advertised =
            config.advertise_address.or(Some(address.ip())).filter(|it| !it.is_unspecified());
        let for_hosts = ha::Services {
            storage: storage.clone(),
            fleet: fleet.clone(),
            local_objects: local_objects.clone(),
            approvals: approvals.clone(),
            hub: hub.clone(),
            chain: plugins.chain(),
            fixed: taken.clone(),
            leader_status_type: moorline_propagate::status::info(),
            address: advertised.map(|ip| SocketAddr::new(ip, address.port()).to_string()),
        };
        let hosts = Hosts::join(for_hosts, &config.hosts, &data_dir, &mut identity).await?;
        let for_agents = hub.clone().map(|hub| moorline_agent::Services {
            hub,
            identity: identity.clone(),
            fleet: fleet.clone(),
            storage: storage.clone(),
            path: data_dir.agents(),
            address: identity::reachable(address),
            peers: hosts.addresses(),
            is_advertised: advertised.is_some(),
        });
        let agents = for_agents.map(|it| Gateway::new(it, config.agents)).transpose()?;
        background.extend(agents.clone().map(Gateway::run));
        let tunnels = agents.clone().map(|it| it as Arc<dyn Tunnels>);
        let feed = Feed::new(storage.clone());
        let history = History::new(storage.clone(), config.history, plugins.chain());
        let lookups =
            Lookups::new(Some((storage.clone(), feed.clone())), fleet.clone(), hub.clone());
        let findings = Findings::default();
        let lead = hosts.lead();
        let peers = hosts.peers();
        let services = moorline_mirror::Services {
            storage: storage.clone(),
            history: history.clone(),
            feed: feed.clone(),
            fleet: fleet.clone(),
            lookups: lookups.clone(),
            chain: plugins.chain(),
            owned_members: hosts.owned_members(),
            tunnels: tunnels.clone(),
        };
        let store = |folder| match peers {
            Some(_) => StateStore::Shared(storage.clone()),
            None => StateStore::Folder(folder),
        };
        let for_sinks = sinks::Services {
            storage: storage.clone(),
            feed: feed.clone(),
            fleet: fleet.clone(),
            lookups: lookups.clone(),
            targets,
            chain: plugins.chain(),
            state_store: store(data_dir.sinks()),
        };
        let explainer = moorline_propagate::explain::Explainer::default();
        let propagation =
            hub.clone().filter(|_| config.propagate).map(|hub| moorline_propagate::Services {
                hub,
                fleet: fleet.clone(),
                local_objects: local_objects.clone(),
                chain: plugins.chain(),
                lookups,
                storage: storage.clone(),
                history: history.clone(),
                freshness: plugins.freshness(),
                approvals: approvals.clone(),
                state_store: store(data_dir.propagation()),
                sealer: Sealer::new(&identity.signing_key()),
                setup: Arc::new(moorline_propagate::Setup::new(
                    &config.propagation,
                    &config.teardown,
                    config.tuning,
                    &config.members,
                    fixed.keys(),
                )),
                explainer: explainer.clone(),
            });
        let for_members = membership::Services {
            hub: hub.clone(),
            fleet: fleet.clone(),
            local_objects: local_objects.clone(),
            approvals: approvals.clone(),
            store: store(data_dir.pending()),
            tunnels,
        };
        let (membership, mut commands) =
            Membership::new(fixed, for_members, &config.members, &data_dir).await?;
        let mut mirroring = Mirroring {
            membership,
            services,
            tuning: config.tuning,
            peers: peers.clone(),
            commands: commands.clone(),
        };
        if let Some(peers) = peers {
            let relay;
            (commands, relay) = peers.relay(commands);
            background.spawn(relay);
        }
        let metrics = Metrics::new(
            mirroring.services.clone(),
            local_objects.clone(),
            findings.clone(),
            agents.clone(),
            config.counts,
        );
        let metrics = Arc::new(metrics);
        let served = moorline_api::Services {
            storage: storage.clone(),
            history,
            feed,
            fleet: fleet.clone(),
            local_objects: local_objects.clone(),
            findings: findings.clone(),
            identity: identity.clone(),
            commands,
            mover: Arc::new(explainer.clone()),
            deliveries: Arc::new(explainer.clone()),
            console,
            explainer: Arc::new(explainer),
            metrics: Box::new(move || Box::pin(metrics.clone().render())),
            hub: hub.clone(),
            agents,
        };
        let server = moorline_api::Server::new(listener, served, &config.api)?;

        let mirror = mirroring.start(continuity).await?;
        background.spawn(moorline_mirror::findings::run(mirroring.services.clone(), findings));
        background.spawn(plugins.run(approvals.clone()));
        background.spawn(member_state::status::publish(fleet.clone(), local_objects));
        if storage.is_shared() {
            background.spawn(storage.clone().follow());
        }
        let (for_history, tuning) = (mirroring.services.clone(), config.tuning);
        background.spawn(moorline_mirror::history::note_spans(for_history.clone(), tuning));
        let disk = (!storage.is_shared()).then(|| data_dir.root().to_owned());
        background.spawn(lead.run_until_lost(move || {
            moorline_mirror::history::maintain(for_history.clone(), tuning, disk.clone())
        }));
        let Tuning { history, sink_history, .. } = config.tuning;
        let cursors = for_sinks.state_store.clone();
        let holds = move || sinks::holds(cursors.clone(), sink_history);
        background.spawn(storage.keep_history_for(history, holds));
        background.spawn(lead.run(move |stop| sinks::run(for_sinks.clone(), stop)));
        if let Some(services) = propagation {
            background.spawn(lead.run(move |stop| moorline_propagate::run(services.clone(), stop)));
        }
        if let Some(hub) = hub {
            let reported = hub.clone();
            let members = fleet.clone();
            let imported = hub.clone();
            background.spawn(lead.run_until_lost(move || {
                membership::report_to_hub(reported.clone(), members.clone(), taken.clone())
            }));
            background.spawn(lead.run_until_lost(move || import::run(imported.clone())));
            if config.bare_hub
                && let Some((connection, discovery)) = hub.connection().zip(hub.discovery())
            {
                let engine =
                    teardown::Cluster::new(connection.client(), discovery, config.teardown);
                background
                    .spawn(lead.run(move |stop| teardown::bare_hub::run(engine.clone(), stop)));
            }
            background.spawn(hub.run(approvals));
        }
        background.spawn(write_kubeconfig(data_dir.kubeconfig(), identity, address, fleet)?);
        Ok(Self { data_dir, mirroring, mirror, hosts, server, address, background })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.data_dir.kubeconfig()
    }

    pub fn fleet(&self) -> Fleet {
        self.mirroring.services.fleet.clone()
    }

    /// Returns after `stop`, once requests have drained and the last commit has ended.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let Self { data_dir, mirroring, mirror, hosts, server, mut background, .. } = self;
        let serving = tokio::spawn(server.run(stop.clone()));
        let mirroring = mirroring.run(mirror, &stop);
        let sharing = hosts.run(stop.clone());
        tokio::select! {
            (served, (), ()) = async { tokio::join!(serving, mirroring, sharing) } => served?,
            // A host without one of its parts would go on looking sound.
            panic = first_panic(&mut background) => return Err(panic.into()),
        };
        background.shutdown().await;
        drop(data_dir);
        Ok(())
    }
}

/// `:PORT` is every address of both families, or of IPv4 where the system lacks IPv6.
async fn listen(address: &str) -> std::io::Result<TcpListener> {
    match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        Some(port) => {
            let all = [Ipv6Addr::UNSPECIFIED.into(), IpAddr::from(Ipv4Addr::UNSPECIFIED)];
            TcpListener::bind(&all.map(|address| SocketAddr::new(address, port))[..]).await
        }
        None => TcpListener::bind(address).await,
    }
}

/// Completes only if a task panics. One that returns has merely finished its job.
async fn first_panic(tasks: &mut JoinSet<()>) -> JoinError {
    while let Some(ended) = tasks.join_next().await {
        if let Err(panic) = ended {
            return panic;
        }
    }
    std::future::pending().await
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
    let mut changes = fleet.changes();
    let mut names = fleet.names();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_returns_does_not_hide_a_later_panic() {
        let mut tasks = JoinSet::new();
        tasks.spawn(async {});
        tasks.spawn(async {
            tokio::task::yield_now().await;
            panic!("a part has failed");
        });
        assert!(first_panic(&mut tasks).await.is_panic());
    }
}
