//! Follows the Leases on the hub, renews this host's, and carries out what `placement` decides.

mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use moorline_core::crypto::digest;
use moorline_core::identity::Identity;
use moorline_hub::{Following, Hub, Selector, View};
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use self::writes::Writes;
use super::leader_election::{LeaderElection, Term};
use super::leader_status::LeaderStatus;
use super::lease::{self, LEAD, Lease, Profile};
use super::liveness::Liveness;
use super::placement::{Move, Placement, Situation, rule_of};
use super::spread::Hosts;
use super::status::StatusPublisher;
use super::{Peers, Services, Settings};
use crate::context::OwnedMembers;

const RENEWALS_PER_LEASE: u32 = 5;

/// Lets a burst of changes share one pass.
const PAUSE: Duration = Duration::from_millis(50);

/// How long a host that stops tries to give its Leases up.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// A fence that storage refuses may come from a clock that is ahead. This makes up a minute of that.
const FENCE_JUMP: u64 = 1 << 26;

pub struct LeaseController {
    name: String,
    services: Services,
    hub: Hub,
    profile: Profile,
    duration: Duration,
    wake: Arc<Notify>,
    leases: Following,
    writes: Writes,
    liveness: Liveness,
    placement: Placement,
    status_publisher: StatusPublisher,
    next_renewal: Instant,
    highest_fence: u64,
    /// Whether it shows another host's leader status.
    follows: bool,
    lead: LeaderElection,
    term: watch::Sender<Term>,
    owned_members: watch::Sender<OwnedMembers>,
    unassigned: watch::Sender<BTreeSet<String>>,
    addresses: watch::Sender<BTreeSet<String>>,
}

impl LeaseController {
    pub fn new(
        name: String,
        hub: Hub,
        services: Services,
        settings: &Settings,
        identity: &Identity,
    ) -> Self {
        let wake = Arc::new(Notify::new());
        let duration = settings.tuning.lease_duration;
        let (term, terms) = watch::channel(None);
        let selector =
            Selector { namespace: Some(hub.namespace().into()), ..Selector::all(&lease::leases()) };
        let profile = Profile {
            sharding_name: settings.sharding_name.clone(),
            members: services.fixed.clone(),
            jobs: [settings.propagate, settings.bare_hub],
            identity: identity.digest(),
            address: services.address.clone(),
            ..Profile::default()
        };
        tracing::info!(
            "this is host {name}; it shares the work with any others on its hub and database"
        );
        Self {
            leases: hub.follow(selector, &wake),
            writes: Writes::new(hub.clone(), duration / RENEWALS_PER_LEASE),
            liveness: Liveness::new(duration),
            placement: Placement::new(duration / 4),
            status_publisher: StatusPublisher::new(services.local_objects.clone(), name.clone()),
            next_renewal: Instant::now(),
            highest_fence: 0,
            follows: false,
            lead: LeaderElection::during(terms),
            term,
            owned_members: watch::Sender::default(),
            unassigned: watch::Sender::default(),
            addresses: watch::Sender::default(),
            name,
            services,
            hub,
            profile,
            duration,
            wake,
        }
    }

    pub fn lead(&self) -> LeaderElection {
        self.lead.clone()
    }

    pub fn owned_members(&self) -> watch::Receiver<OwnedMembers> {
        self.owned_members.subscribe()
    }

    pub fn addresses(&self) -> watch::Receiver<BTreeSet<String>> {
        self.addresses.subscribe()
    }

    pub fn peers(&self) -> Peers {
        let Services { storage, fleet, .. } = &self.services;
        Peers {
            name: self.name.clone(),
            storage: storage.clone(),
            fleet: fleet.clone(),
            unassigned: self.unassigned.subscribe(),
        }
    }

    pub async fn run(mut self, stop: &CancellationToken) {
        let mut members = self.services.fleet.changes();
        let mut refused = self.services.storage.refused_fences();
        let view = self.leases.view.clone();
        let mut report = self.hub.report();
        let mut groups = self.services.approvals.groups();
        while !stop.is_cancelled() {
            let fences = refused.borrow_and_update().clone();
            self.pass(&view.borrow(), &fences, Instant::now());
            sleep(PAUSE).await;
            tokio::select! {
                () = stop.cancelled() => {}
                () = self.wake.notified() => {}
                () = self.writes.ended() => {}
                _ = members.changed() => {}
                _ = refused.changed() => {}
                _ = report.changed() => {}
                _ = groups.changed() => {}
                () = sleep_until(self.next_renewal), if view.borrow().is_read() => {}
            }
        }
        timeout(RELEASE_TIMEOUT, self.resign()).await.ok();
    }

    fn pass(&mut self, view: &View, refused: &BTreeMap<String, u64>, now: Instant) {
        let all = || view.objects.values().map(|object| Lease(object));
        let is_due = view.is_read() && now >= self.next_renewal;
        if is_due {
            self.renew(self.find(view, &lease::of_host(&self.name)), now);
        }
        let own = self.find(view, &lease::of_host(&self.name));
        let lead = self.find(view, LEAD);
        let renewed = all()
            .filter(|lease| lease.member().is_none())
            .map(|lease| (lease.name(), lease.version()));
        self.liveness.observe(own.map(Lease::renewed), renewed, now);
        let is_current = self.liveness.is_current(now);

        let mut hosts = Hosts::new();
        for (lease, (host, profile)) in all().filter_map(|lease| Some((lease, lease.host()?))) {
            if !self.liveness.has_run_out(lease.name(), lease.duration()) {
                hosts.insert(host, profile);
            } else if is_current {
                self.writes.delete(lease, now);
            }
        }
        let others = hosts.iter().filter(|(host, _)| **host != self.name);
        let addresses = BTreeSet::from_iter(others.filter_map(|(_, it)| it.address.clone()));
        self.addresses.send_if_modified(|held| std::mem::replace(held, addresses) != *held);
        self.contend(lead, is_due, is_current, now);
        let members: BTreeMap<_, _> =
            all().filter_map(|lease| Some((lease.member()?, lease))).collect();
        if view.is_read() {
            self.place(&hosts, &members, refused, is_current, now);
        }
        let trouble = view.problem().or(self.writes.failure());
        self.status_publisher.publish(&hosts, &members, lead.and_then(Lease::holder), trouble);
    }

    fn find<'a>(&self, view: &'a View, name: &str) -> Option<Lease<'a>> {
        view.get(self.hub.namespace(), name).map(|object| Lease(object))
    }

    fn renew(&mut self, own: Option<Lease<'_>>, now: Instant) {
        let Services { storage, chain, .. } = &self.services;
        let indexed: Vec<_> = storage.indexed_fields().iter().map(ToString::to_string).collect();
        self.profile.filters =
            digest(json!([chain.borrow().inbound_filters(), indexed]).to_string().as_bytes())[..12]
                .into();
        self.profile.store = storage.epoch();
        let content = lease::with_profile(lease::renewal(&self.name, self.duration), &self.profile);
        self.liveness.sent(Lease(&content).renewed(), now);
        self.writes.put(&lease::of_host(&self.name), own, content, now);
        self.next_renewal = now + self.duration / RENEWALS_PER_LEASE;
    }

    fn contend(&mut self, lead: Option<Lease<'_>>, is_due: bool, is_current: bool, now: Instant) {
        let is_mine = lead.and_then(Lease::holder) == Some(&self.name);
        let is_free = lead.is_none_or(|lead| {
            lead.holder().is_none() || self.liveness.has_run_out(LEAD, lead.duration())
        });
        let theirs = lead.filter(|_| !is_mine).map(Lease::leader_status);
        let followed = theirs.is_some();
        if followed || self.follows {
            theirs.unwrap_or_default().show(&self.services);
        }
        let leader_status =
            if is_mine { LeaderStatus::gather(&self.services) } else { LeaderStatus::default() };
        // Another host can confirm only what it has been shown.
        let is_due =
            is_due || lead.is_some_and(|lead| lead.leader_status().groups != leader_status.groups);
        self.follows = followed;
        if (is_mine && is_due) || (!is_mine && is_free && is_current) {
            let content = lease::with_leader_status(
                lease::renewal(&self.name, self.duration),
                &leader_status,
            );
            self.writes.put(LEAD, lead, lease::if_unchanged(content, lead), now);
        }
        // The last third is for the jobs to end, and for clocks that run at different rates.
        let term = self
            .writes
            .lead_renewed()
            .map(|sent| sent + self.duration * 2 / 3)
            .filter(|until| is_mine && *until > now);
        match (self.term.send_replace(term), term) {
            (None, Some(_)) => tracing::info!("this host leads"),
            (Some(_), None) => tracing::warn!("this host no longer leads"),
            _ => {}
        }
    }

    fn place(
        &mut self,
        hosts: &Hosts<'_>,
        leases: &BTreeMap<&str, Lease<'_>>,
        refused: &BTreeMap<String, u64>,
        is_current: bool,
        now: Instant,
    ) {
        let Services { storage, fleet, fixed, .. } = &self.services;
        let rules = fleet
            .members()
            .iter()
            .map(|(name, member)| (name.clone(), rule_of(member, fixed.contains(name))))
            .collect();
        let outcome = self
            .placement
            .decide(&Situation { me: &self.name, hosts, leases, rules: &rules, refused }, now);
        self.owned_members.send_if_modified(|owned_members| {
            std::mem::replace(owned_members, outcome.owned_members) != *owned_members
        });
        self.highest_fence =
            leases.values().map(|lease| lease.fence()).fold(self.highest_fence, u64::max);
        if !is_current {
            return;
        }
        self.unassigned.send_if_modified(|unassigned| {
            std::mem::replace(unassigned, outcome.unassigned) != *unassigned
        });
        // The head is above the fence of a host that ran alone, and the clock covers Leases that have been deleted.
        let fence = (self.highest_fence + 1)
            .max(storage.head())
            .max(jiff::Timestamp::now().as_microsecond().unsigned_abs());
        for (member, step) in outcome.moves {
            let held = leases.get(member).copied();
            match step {
                Move::Grant(to) => {
                    let fence = refused
                        .get(member)
                        .map_or(fence, |refused| fence.max(refused + FENCE_JUMP));
                    let content = lease::if_unchanged(lease::grant(member, to, fence), held);
                    self.writes.put_in_turn(&lease::of_member(member), held, content, now);
                }
                Move::Delete => held.into_iter().for_each(|held| self.writes.delete(held, now)),
            }
        }
    }

    /// Its members are free once its own Lease is gone. The leader's Lease goes only after the jobs have ended.
    async fn resign(mut self) {
        self.writes.abandon().await;
        self.term.send_replace(None);
        let read = |name: &str| self.leases.view.borrow().get(self.hub.namespace(), name).cloned();
        if let Some(own) = read(&lease::of_host(&self.name)) {
            self.hub.delete(&own).await.ok();
        }
        self.lead.idle().await;
        while let Some(lead) = read(LEAD).filter(|lead| Lease(lead).holder() == Some(&self.name))
            && self
                .hub
                .patch(&lead, lease::if_unchanged(lease::release(), Some(Lease(&lead))))
                .await
                .is_err()
        {
            sleep(PAUSE).await;
        }
    }
}
