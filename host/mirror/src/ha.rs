//! Several hosts on one store: who mirrors which member, who leads, and what each tells the others.
//!
//! Hosts work together whenever their storage can be shared and their hub is a cluster. Leases on the hub say who does
//! what. Storage carries each member's state to the hosts that do not mirror it.
//!
//! # Guarantees
//!
//! - Each time a member changes hands it gets a higher fence, so storage refuses the host that had it before. That is why
//!   a host may go on mirroring while the hub is down.
//! - A host stops leading before its Lease can have passed to another. No two clocks are compared.
//! - A store has one tenant: a single host, or the hosts of one hub's namespace.

mod join;
mod leader_election;
mod leader_status;
mod lease;
mod lease_controller;
mod liveness;
pub mod metrics;
mod placement;
mod report;
mod spread;
mod state_exchange;
pub mod status;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use moorline_core::data_dir::DataDir;
use moorline_core::identity::Identity;
use moorline_core::resource::ResourceInfo;
use moorline_core::tuning::Tuning;
use moorline_hub::Hub;
use moorline_hub::admin::Commands;
use moorline_hub::member_state::Fleet;
use moorline_store::deletion_guard::Approvals;
use moorline_store::local_objects::LocalObjects;
use moorline_store::plugins::Chain;
use moorline_store::storage::Storage;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::join::Tenant;
pub use self::leader_election::LeaderElection;
use self::lease_controller::LeaseController;
pub use self::state_exchange::StateExchange;
use crate::context::OwnedMembers;

/// What the flags and the config file say about running several hosts.
#[derive(Debug)]
pub struct Settings {
    /// Empty for none.
    pub sharding_name: String,
    pub has_database_url: bool,
    pub propagate: bool,
    pub bare_hub: bool,
    pub tuning: Tuning,
}

pub struct Services {
    pub storage: Storage,
    pub fleet: Fleet,
    pub local_objects: LocalObjects,
    pub approvals: Approvals,
    pub hub: Option<Hub>,
    pub chain: watch::Receiver<Arc<Chain>>,
    /// The members of this host's kubeconfigs.
    pub fixed: BTreeSet<String>,
    /// The type of the status object that only the leader makes, and that every host serves.
    pub leader_status_type: ResourceInfo,
    /// Where the other hosts can dial this one.
    pub address: Option<String>,
}

/// This host's place among others, or alone.
pub struct Hosts {
    /// None if the store cannot be shared.
    tenant: Option<Tenant>,
    lease_controller: Option<LeaseController>,
}

/// What is needed to tell the other hosts, and to hear from them.
#[derive(Clone)]
pub struct Peers {
    name: String,
    storage: Storage,
    fleet: Fleet,
    /// The members that no host mirrors or is about to.
    unassigned: watch::Receiver<BTreeSet<String>>,
}

impl Hosts {
    /// Among several hosts, `identity` becomes the one that they share.
    pub async fn join(
        services: Services,
        settings: &Settings,
        data_dir: &DataDir,
        identity: &mut Arc<Identity>,
    ) -> Result<Self> {
        let hub = services
            .hub
            .clone()
            .filter(|hub| hub.connection().is_some() && services.storage.is_shared());
        ensure!(
            hub.is_some() || settings.sharding_name.is_empty(),
            "--sharding-name is for several hosts, which need --storage postgres and a cluster as their --hub; \
             pass those, or leave it out"
        );
        if !services.storage.is_shared() {
            if settings.has_database_url {
                tracing::warn!(
                    "a database is named, but the mirror is not kept there; for that, pass --storage postgres"
                );
            }
            return Ok(Self { tenant: None, lease_controller: None });
        }
        let mut record = join::Record::load_or_create(data_dir)?;
        let tenant = match &hub {
            Some(hub) => record.join(hub, settings.tuning, data_dir, identity).await?,
            None => format!("host {}, which runs alone", record.name),
        };
        let tenant = Tenant::move_in(services.storage.clone(), tenant, hub.is_none()).await?;
        let lease_controller =
            hub.map(|hub| LeaseController::new(record.name, hub, services, settings, identity));
        Ok(Self { tenant: Some(tenant), lease_controller })
    }

    pub fn lead(&self) -> LeaderElection {
        self.lease_controller.as_ref().map_or_else(LeaderElection::always, LeaseController::lead)
    }

    /// The members that this host is to mirror; none if it is alone, and has them all.
    pub fn owned_members(&self) -> Option<watch::Receiver<OwnedMembers>> {
        self.lease_controller.as_ref().map(LeaseController::owned_members)
    }

    /// Those of the other hosts.
    pub fn addresses(&self) -> watch::Receiver<BTreeSet<String>> {
        let alone = || watch::Sender::default().subscribe();
        self.lease_controller.as_ref().map_or_else(alone, LeaseController::addresses)
    }

    pub fn peers(&self) -> Option<Peers> {
        self.lease_controller.as_ref().map(LeaseController::peers)
    }

    /// Returns after `stop`, once what this host held is free for the others.
    pub async fn run(self, stop: CancellationToken) {
        let tenant = self.tenant.map(|tenant| tenant.run(&stop));
        let lease_controller =
            self.lease_controller.map(|lease_controller| lease_controller.run(&stop));
        tokio::join!(
            futures::future::OptionFuture::from(tenant),
            futures::future::OptionFuture::from(lease_controller)
        );
    }
}

impl Peers {
    /// Commands that go to `local`, and if it accepts them, to every other host. The future never completes.
    pub fn relay(&self, local: Commands) -> (Commands, impl Future<Output = ()> + use<>) {
        let (commands, mut received) = Commands::channel();
        let peers = self.clone();
        let relay = async move {
            while let Some((command, reply)) = received.recv().await {
                let mut answer = local.send(command.clone()).await;
                if answer.is_ok()
                    && let Err(error) = peers
                        .storage
                        .leave_notes(vec![report::command_note(&peers.name, command)])
                        .await
                {
                    answer = Err(format!(
                        "the other hosts could not be told, so repeat the command: {error}"
                    ));
                }
                reply.send(answer).ok();
            }
        };
        (commands, relay)
    }
}
