//! Decides which members there are, from the kubeconfigs and the hub, and gives the mirror its orders.
//!
//! # Guarantees
//!
//! - A member's objects are purged only when the hub confirms its deletion, or on the operator's command.
//! - A configuration that turns bad leaves a running sync as it was.
//! - A member that is merely missing is kept, and shown as stale.

mod declared;
mod member_list;
mod reporter;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use moorline_client::connection::Tunnels;
use moorline_core::data_dir::DataDir;
use moorline_core::text;
use moorline_hub::Hub;
use moorline_hub::admin::{Answer, Command, Commands, Request};
use moorline_hub::member_state::{Fleet, State};
use moorline_hub::members::{Order, Settings};
use moorline_store::deletion_guard::{Approvals, DeletionGuard, Limits};
use moorline_store::local_objects::LocalObjects;
use moorline_store::state_store::StateStore;
use tokio::sync::{Notify, mpsc};

use self::declared::Declared;
pub use self::reporter::report_to_hub;
use crate::manager::Mirror;

/// Lets a burst of changes on the hub share one pass.
const PAUSE: Duration = Duration::from_millis(20);

/// How often to look while waiting for a purge to end.
const TICK: Duration = Duration::from_millis(200);

const REMOVAL_LIMITS: Limits = Limits { count: 2, percent: 25 };

pub struct Services {
    pub hub: Option<Hub>,
    pub fleet: Fleet,
    pub local_objects: LocalObjects,
    pub approvals: Approvals,
    /// Where the removals that wait are kept. It is shared if this is one of several hosts.
    pub store: StateStore,
    pub tunnels: Option<Arc<dyn Tunnels>>,
}

pub struct Membership {
    fleet: Fleet,
    approvals: Approvals,
    /// The members of the kubeconfigs.
    fixed: BTreeMap<String, Order>,
    declared: Option<Declared>,
    /// Stale members that the operator has had purged.
    purging: BTreeSet<String>,
    wake: Arc<Notify>,
    commands: mpsc::Receiver<Request>,
}

impl Membership {
    pub async fn new(
        fixed: BTreeMap<String, Order>,
        Services { hub, fleet, local_objects, approvals, store, tunnels }: Services,
        settings: &Settings,
        data_dir: &DataDir,
    ) -> Result<(Self, Commands)> {
        let wake = Arc::new(Notify::new());
        let (sender, commands) = Commands::channel();
        let mut declared = None;
        if let Some(hub) = hub {
            let setting = declared::DeclaredOptions {
                hub,
                fleet: fleet.clone(),
                local_objects,
                approvals: approvals.clone(),
                wake: wake.clone(),
                taken: fixed.keys().cloned().collect(),
                trusts_kubeconfigs: settings.trust_hub_kubeconfigs,
                has_peers: matches!(store, StateStore::Shared(_)),
                tunnels,
            };
            let guard = DeletionGuard::open(store, "members", REMOVAL_LIMITS).await?;
            declared = Some(Declared::new(setting, &data_dir.member_list(), guard)?);
        }
        let purging = BTreeSet::new();
        Ok((Self { fleet, approvals, fixed, declared, purging, wake, commands }, sender))
    }

    /// Gives a new mirror its first orders.
    pub fn begin(&mut self, mirror: &mut Mirror) {
        self.fixed.iter().for_each(|(name, order)| mirror.order(name, order.clone()));
        self.reconcile(mirror);
        mirror.first_orders_given();
        for name in self
            .fleet
            .names()
            .iter()
            .filter(|name| self.is_stale(name) && self.host_of(name).is_none())
        {
            tracing::warn!(member = %name, "it is not among this run's members; its stored objects are served until `moorline purge {name}`");
        }
    }

    /// Never returns. Cancel-safe.
    pub async fn run(&mut self, mirror: &mut Mirror) {
        let mut report = self.declared.as_ref().map(Declared::hub_report);
        let mut groups = self.approvals.groups();
        loop {
            let is_waiting = self.reconcile(mirror);
            tokio::select! {
                () = self.wake.notified() => tokio::time::sleep(PAUSE).await,
                Some(Ok(())) = async { Some(report.as_mut()?.changed().await) } => {}
                Ok(()) = groups.changed() => {}
                () = tokio::time::sleep(TICK), if is_waiting => {}
                Some((command, reply)) = self.commands.recv() => drop(reply.send(self.execute(command))),
                never = mirror.watch_over() => match never {},
            }
        }
    }

    /// Returns whether something will change with time alone.
    fn reconcile(&mut self, mirror: &mut Mirror) -> bool {
        mirror.forget_purged();
        self.purging = std::mem::take(&mut self.purging)
            .into_iter()
            .filter(|name| self.fleet.contains(name) && self.is_stale(name))
            .collect();
        self.purging.iter().for_each(|name| mirror.order(name, Order::Purge));
        self.declared.as_mut().is_some_and(|declared| declared.reconcile(mirror))
            || !self.purging.is_empty()
    }

    fn is_stale(&self, name: &str) -> bool {
        !self.fixed.contains_key(name)
            && !self.declared.as_ref().is_some_and(|declared| declared.has(name))
    }

    /// The other host that has it among its members.
    fn host_of(&self, name: &str) -> Option<String> {
        let members = self.fleet.members();
        let member = members
            .get(name)
            .filter(|member| !matches!(member.state, State::Stale | State::Purging))?;
        Some(member.host.clone()).filter(|host| !host.is_empty())
    }

    fn execute(&mut self, command: Command) -> Answer {
        let name = match command {
            Command::Confirm(id) => {
                let group = self.approvals.confirm(&id).ok_or_else(|| {
                    format!(
                        "no group has the id `{}` now, so nothing was confirmed; see what waits with `moorline confirm --dry-run`",
                        text::printable(&id)
                    )
                })?;
                return Ok(vec![group.summary]);
            }
            Command::Purge(name) => name,
        };
        let shown = text::printable(&name);
        if !self.fleet.contains(&name) {
            let hint = text::nearest(&shown, self.fleet.names())
                .map(|name| format!("; did you mean `{name}`?"))
                .unwrap_or_default();
            return Err(format!("there is no member `{shown}`{hint}"));
        }
        if self.fixed.contains_key(&name) {
            return Err(format!(
                "`{shown}` is in this run's kubeconfig; remove it there, and restart the host first"
            ));
        }
        if self
            .declared
            .as_ref()
            .is_some_and(|declared| declared.has(&name) && !declared.let_go(&name))
        {
            return Err(format!(
                "`{shown}` is declared on the hub; delete its PediaCluster instead"
            ));
        }
        if let Some(host) = self.host_of(&name).filter(|_| self.is_stale(&name)) {
            return Err(format!(
                "`{shown}` is a member of host {host}; run the command on that host"
            ));
        }
        self.purging.insert(name);
        Ok(vec![format!("purging {shown}")])
    }
}
