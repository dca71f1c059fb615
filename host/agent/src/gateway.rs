//! The host's end: holds the agents' tunnels, opens streams in them, and closes those that have lost their right.

mod accept;
mod invite;
mod readmit;

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use moorline_client::connection::{Stream, Target, Tunnels};
use moorline_core::identity::Identity;
use moorline_core::metrics::Scrape;
use moorline_hub::Hub;
use moorline_hub::member_state::{Fleet, OrderKind};
use moorline_store::storage::Storage;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use self::accept::Applicants;
pub use self::invite::{InviteError, InviteRequest, Invited};
pub use self::readmit::{ReadmitRequest, Readmitted};
use crate::admission::waits_for_readmission;
use crate::certificates::Authority;
use crate::multiplexer::Opener;
use crate::protocol::Purpose;
use crate::registry::{Record, Registry, Watermark};
use crate::relay::Relay;
use crate::settings::Settings;

/// How long a tunnel of this host's has to answer before the other hosts are asked too.
const HEAD_START: Duration = Duration::from_millis(250);
/// Bounds how often all tunnels are checked.
const PAUSE: Duration = Duration::from_millis(200);

pub struct Services {
    pub identity: Arc<Identity>,
    pub hub: Hub,
    pub fleet: Fleet,
    pub storage: Storage,
    /// The registry's file.
    pub path: PathBuf,
    /// Where a client on this machine finds the host.
    pub address: SocketAddr,
    /// The addresses of the other hosts.
    pub peers: watch::Receiver<BTreeSet<String>>,
    /// Whether they have this one's.
    pub is_advertised: bool,
}

pub struct Gateway {
    settings: Settings,
    services: Services,
    authority: Authority,
    registry: Registry,
    relay: OnceLock<Relay>,
    /// By member.
    tunnels: Mutex<HashMap<String, Vec<Tunnel>>>,
    applicants: Applicants,
    /// Until then, it does no work at all.
    first_use: Notify,
}

struct Tunnel {
    opener: Opener,
    /// The digest of the agent's key.
    key: String,
}

impl Gateway {
    pub fn new(services: Services, settings: Settings) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            authority: Authority::new(services.identity.clone())?,
            registry: Registry::open(
                services.path.clone(),
                services.storage.clone(),
                Watermark::on(&services.hub),
            )?,
            relay: OnceLock::new(),
            tunnels: Mutex::default(),
            applicants: Applicants::default(),
            first_use: Notify::new(),
            settings,
            services,
        }))
    }

    /// Follows what the hub and the other hosts say of the agents. Never returns.
    pub async fn run(self: Arc<Self>) {
        self.first_use.notified().await;
        let Services { fleet, storage, peers, .. } = &self.services;
        let (mut members, mut notes, mut peers) =
            (fleet.changes(), storage.shared_state(), peers.clone());
        let mut is_behind = true;
        loop {
            if is_behind {
                is_behind = self.registry.refresh().await.is_err();
            }
            self.close_revoked();
            self.relay.get().inspect(|relay| relay.keep_only(&peers.borrow_and_update()));
            sleep(PAUSE).await;
            tokio::select! {
                Ok(()) = notes.changed() => is_behind = true,
                Ok(()) = members.changed() => {}
                Ok(()) = peers.changed() => {}
                () = sleep(PAUSE), if is_behind => {}
            }
        }
    }

    pub fn add_metrics(&self, scrape: &mut Scrape) {
        let tunnels = self.tunnels.lock().values().map(Vec::len).sum::<usize>();
        let help = "Agents that are connected to this host";
        scrape.gauge("agent_tunnels", help, [(Vec::new(), tunnels as f64)]);
        let refusals = self.applicants.refusals() as f64;
        scrape.counter(
            "agent_refusals",
            "Times that an agent was refused",
            [(Vec::new(), refusals)],
        );
    }

    fn is_declared(&self, member: &str) -> bool {
        self.services.fleet.members().get(member).is_some_and(|member| {
            // A mistake in a declaration leaves the last good one in force.
            let is_in_use = member.connection.as_ref().is_some_and(|it| it.is_through_agent());
            member.order_kind != OrderKind::Purge && (is_in_use || member.agent_spec().is_some())
        })
    }

    /// An agent whose tunnel closes dials again, and is then told why.
    fn close_revoked(&self) {
        let members = Vec::from_iter(self.tunnels.lock().keys().cloned());
        members.iter().for_each(|member| self.close_revoked_of(member));
    }

    fn close_revoked_of(&self, member: &str) {
        let tunnels = self.tunnels.lock();
        let key = self.registry.get(member).filter(|it| !it.is_restored).and_then(|it| it.key);
        let key = key.filter(|_| self.is_declared(member));
        let own = tunnels.get(member).into_iter().flatten();
        own.filter(|it| key.as_ref() != Some(&it.key)).for_each(|it| it.opener.end.cancel());
    }

    /// The first tunnel to answer gets the stream, so one that has died unnoticed delays nothing.
    async fn open_among(
        &self,
        target: &Target,
        peers: BTreeSet<String>,
    ) -> Result<Box<dyn Stream>> {
        let own = Vec::from_iter(
            self.tunnels
                .lock()
                .get(&target.member)
                .into_iter()
                .flatten()
                .map(|it| it.opener.clone()),
        );
        let head_start = if own.is_empty() { Duration::ZERO } else { HEAD_START };
        let mut attempts = FuturesUnordered::<BoxFuture<Result<Option<_>>>>::new();
        for opener in own {
            attempts.push(Box::pin(async move { Ok(opener.open(target).await.ok()) }));
        }
        for address in peers {
            let relay = self.relay()?;
            attempts.push(Box::pin(async move {
                sleep(head_start).await;
                relay.open(&address, target).await
            }));
        }
        let mut failure = None;
        while let Some(outcome) = attempts.next().await {
            match outcome {
                Ok(Some(stream)) => return Ok(stream),
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
        }
        match (self.why_absent(&target.member), failure) {
            (why, None) => Err(anyhow!(why)),
            (why, Some(error)) => bail!("{why}; it may be at another host, but: {error:#}"),
        }
    }

    fn relay(&self) -> Result<&Relay> {
        if let Some(relay) = self.relay.get() {
            return Ok(relay);
        }
        let relay = Relay::new(&self.authority, Purpose::Peer)?;
        Ok(self.relay.get_or_init(|| relay))
    }

    fn why_absent(&self, member: &str) -> String {
        let invite = format!("run `moorline invite {member}`");
        let record = self.registry.get(member).filter(|it| it.invitation.is_some());
        match (record, self.applicants.last_refusal(member)) {
            (Some(Record { is_restored: true, .. }), _) => waits_for_readmission(member),
            (_, Some(refusal)) => format!("its agent was refused: {refusal}"),
            (None, _) => format!("it waits for an agent; {invite}"),
            (Some(Record { key: Some(_), .. }), _) => "its agent is not connected".into(),
            (Some(Record { expires, .. }), _) if expires < jiff::Timestamp::now() => {
                format!("no agent has used its invitation, which has expired; {invite}")
            }
            (Some(_), _) => "it waits for an agent to use its invitation".into(),
        }
    }
}

impl Tunnels for Gateway {
    fn open<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Box<dyn Stream>>> {
        self.first_use.notify_one();
        let peers = self.services.peers.borrow().clone();
        Box::pin(self.open_among(target, peers))
    }

    fn keeps_out(&self, member: &str) -> bool {
        self.is_restored(member)
    }

    fn revoke<'a>(&'a self, member: &'a str) -> BoxFuture<'a, Result<()>> {
        let removed = |record: Option<&Record>| {
            let record = record.filter(|it| it.invitation.is_some());
            anyhow::Ok(record.map(|it| Record::after(Some(it))))
        };
        Box::pin(async move {
            self.registry.update(member, removed).await??;
            self.applicants.forget(member);
            self.close_revoked_of(member);
            Ok(())
        })
    }
}
