//! The members that the hub declares as `PediaCluster` objects: their coming, changing and going.

mod plans;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

pub use self::plans::Planner;
use super::removal::{Removals, Verdict};
use super::roster::{Roster, RosterFile};
use crate::fleet::status::pediaclusters;
use crate::fleet::{Fleet, State, Trouble};
use crate::hub::{self, Following, Hub, Selector, View, is_deleting, uid_of};
use crate::mirror::{Mirror, Order};
use crate::own::OwnObjects;
use crate::text;

pub struct Setting {
    pub hub: Hub,
    pub fleet: Fleet,
    pub own: OwnObjects,
    pub wake: Arc<Notify>,
    /// The names of the kubeconfigs' members, which win.
    pub taken: BTreeSet<String>,
    pub trusts_kubeconfigs: bool,
    /// Whether it can be one of several hosts.
    pub has_peers: bool,
}

pub struct Declared {
    setting: Setting,
    clusters: Following,
    planner: Planner,
    roster: Roster,
    file: RosterFile,
    removals: Removals,
    /// The members that wait for confirmation.
    unconfirmed: BTreeSet<String>,
    /// The UIDs of objects that the operator has let the hub drop.
    confirmed: BTreeSet<String>,
    status: hub::status::Status,
}

impl Declared {
    pub fn new(setting: Setting, roster: &Path) -> Result<Self> {
        let (file, mut roster) = RosterFile::open(roster)?;
        roster.members.retain(|name, _| !setting.taken.contains(name));
        setting.own.register(hub::status::info());
        Ok(Self {
            clusters: setting.hub.follow(Selector::all(&pediaclusters()), &setting.wake),
            planner: Planner::new(
                setting.hub.clone(),
                setting.wake.clone(),
                setting.trusts_kubeconfigs,
                setting.has_peers,
            ),
            setting,
            roster,
            file,
            removals: Removals::default(),
            unconfirmed: BTreeSet::new(),
            confirmed: BTreeSet::new(),
            status: hub::status::Status::default(),
        })
    }

    pub fn hub_report(&self) -> watch::Receiver<hub::Report> {
        self.setting.hub.report()
    }

    pub fn has(&self, name: &str) -> bool {
        self.roster.members.contains_key(name)
    }

    /// Returns whether something will change with time alone.
    pub fn reconcile(&mut self, mirror: &mut Mirror) -> bool {
        let (clusters, report) = (self.clusters.view.clone(), self.hub_report().borrow().clone());
        let view = clusters.borrow();
        let identity = report.identity.as_deref().filter(|_| view.is_read);
        self.enrol(&view, identity);
        let distrust = identity.and_then(|identity| self.roster.distrust(identity));
        let verdicts =
            if view.doubt.is_none() { self.judge(&view, distrust) } else { BTreeMap::new() };
        // The orders below must not get ahead of what a restart would know.
        let unsaved = self.file.save(&self.roster).err().map(|error| format!("{error:#}"));

        self.planner.begin_pass();
        for (name, enrolled) in &self.roster.members {
            let object = view.get("", name);
            let wish = match (verdicts.get(name), object) {
                _ if enrolled.leaving && unsaved.is_none() => Ok(Order::Purge),
                (Some(Verdict::Ask(why)), _) => Err(Some(Trouble::new(
                    "AwaitingConfirmation",
                    &format!("it has left the hub, but {why}; `moorline confirm` purges it"),
                ))),
                (None, Some(object)) if !is_deleting(object) && !enrolled.leaving => {
                    self.planner.plan(object, distrust).map(Order::Sync)
                }
                _ => Err(view
                    .doubt
                    .as_ref()
                    .filter(|_| !view.is_pending() && !mirror.is_syncing(name))
                    .map(|doubt| Trouble::new("HubUnavailable", doubt))),
            };
            self.pass_on(mirror, name, wish, object.map(|object| &**object));
        }
        self.planner.end_pass();

        let mut problems = report.problems;
        problems.extend(
            view.doubt
                .clone()
                .filter(|doubt| !view.is_pending() && !problems.contains(doubt))
                .into_iter()
                .chain(unsaved),
        );
        problems.extend(
            view.objects.keys().filter_map(|(namespace, name)| self.fault_in_name(namespace, name)),
        );
        let mut awaiting_confirmation: Vec<_> = distrust
            .iter()
            .map(|why| format!("trusting this hub: {why}"))
            .chain(report.unconfirmed)
            .chain(report.asked)
            .collect();
        awaiting_confirmation.extend(verdicts.iter().filter_map(|(name, verdict)| match verdict {
            Verdict::Ask(why) => Some(format!("purging member {name}: {why}")),
            _ => None,
        }));
        let (identity, ready) =
            (report.identity.unwrap_or_default(), view.doubt.is_none() && problems.is_empty());
        self.publish(
            hub::status::Status { identity, ready, problems, awaiting_confirmation },
            view.doubt.as_deref().filter(|_| !view.is_pending()),
        );
        self.roster.members.values().any(|enrolled| enrolled.leaving)
            || verdicts.values().any(|verdict| *verdict == Verdict::Settling)
    }

    fn enrol(&mut self, view: &View, identity: Option<&str>) {
        self.roster
            .members
            .retain(|name, enrolled| !enrolled.leaving || self.setting.fleet.contains(name));
        let Some(identity) = identity else { return };
        if self.roster.members.is_empty() {
            self.roster.trust(identity);
        }
        for ((namespace, name), object) in &view.objects {
            if self.fault_in_name(namespace, name).is_none()
                && (!is_deleting(object) || self.setting.fleet.contains(name))
            {
                self.roster.enrol(
                    name,
                    uid_of(object),
                    object["metadata"]["generation"].as_u64().unwrap_or_default(),
                );
            }
        }
    }

    fn fault_in_name(&self, namespace: &str, name: &str) -> Option<String> {
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        let fault = match name {
            _ if !namespace.is_empty() => "it has a namespace; remove that",
            _ if !name.split('.').all(is_label) => {
                "its name is not a DNS subdomain; use lower-case letters, digits, dashes and dots"
            }
            _ if self.setting.taken.contains(name) => super::reporter::NAME_TAKEN,
            _ => return None,
        };
        Some(text::printable(&format!("cannot use PediaCluster {name}: {fault}")))
    }

    fn judge(&mut self, view: &View, distrust: Option<&str>) -> BTreeMap<String, Verdict> {
        let is_present = |name: &str| view.get("", name).is_some_and(|object| !is_deleting(object));
        for (_, enrolled) in self.roster.members.iter_mut().filter(|(name, _)| !is_present(name)) {
            enrolled.leaving |= self.confirmed.remove(&enrolled.uid);
        }
        let staying = || self.roster.members.iter().filter(|(_, enrolled)| !enrolled.leaving);
        let absences = staying().filter(|(name, _)| !is_present(name)).map(|(name, enrolled)| {
            (name.clone(), view.get("", name).is_some() || view.vouches_for_deletion(&enrolled.uid))
        });
        let verdicts =
            self.removals.judge(absences.collect(), staying().count(), distrust, Instant::now());
        self.unconfirmed.clear();
        for (name, verdict) in &verdicts {
            match verdict {
                Verdict::Purge => self.leave(name),
                Verdict::Ask(_) => _ = self.unconfirmed.insert(name.clone()),
                Verdict::Settling => {}
            }
        }
        verdicts
    }

    fn leave(&mut self, name: &str) {
        self.roster.members.get_mut(name).into_iter().for_each(|enrolled| enrolled.leaving = true);
    }

    /// With no order to give, a running sync goes on as it is.
    fn pass_on(
        &self,
        mirror: &mut Mirror,
        name: &str,
        wish: Result<Order, Option<Trouble>>,
        object: Option<&Value>,
    ) {
        let trouble = wish.as_ref().err().cloned().flatten();
        match wish {
            Ok(order) => mirror.order(name, order),
            Err(_) if mirror.is_syncing(name) => {}
            Err(trouble) => mirror.order(
                name,
                Order::Keep(if trouble.is_some() { State::Held } else { State::Connecting }),
            ),
        }
        let declaration = object.map(without_credentials);
        let is_news = |member: &crate::fleet::Member| {
            member.trouble != trouble
                || (declaration.is_some() && member.declaration != declaration)
        };
        if self.setting.fleet.members().get(name).is_some_and(is_news) {
            self.setting.fleet.update(name, |member| {
                if let Some(trouble) = trouble.as_ref().filter(|trouble| {
                    member.trouble.as_ref() != Some(trouble)
                        && trouble.reason.starts_with("Invalid")
                }) {
                    tracing::error!(
                        "member {name} cannot be used as it is declared: {}",
                        trouble.message
                    );
                }
                member.trouble = trouble;
                member.declaration = declaration.or(member.declaration.take());
            });
        }
    }

    fn publish(&mut self, status: hub::status::Status, doubt: Option<&str>) {
        // The hub logs its own problems.
        let is_ours = |problem: &&String| {
            problem.starts_with("cannot use PediaCluster")
                || (Some(problem.as_str()) == doubt
                    && !self.hub_report().borrow().problems.contains(problem))
        };
        for problem in status
            .problems
            .iter()
            .filter(is_ours)
            .filter(|problem| !self.status.problems.contains(problem))
        {
            tracing::warn!("{problem}");
        }
        for waiting in status
            .awaiting_confirmation
            .iter()
            .filter(|waiting| !self.status.awaiting_confirmation.contains(waiting))
        {
            tracing::warn!("waiting for `moorline confirm`: {waiting}");
        }
        self.setting.own.publish(
            &hub::status::hubs(),
            "",
            hub::status::NAME,
            Some(json!({"status": status})),
        );
        self.status = status;
    }

    /// Agrees to all that waits, and returns what that was.
    pub fn confirm(&mut self) -> Vec<String> {
        self.confirmed = self.setting.hub.confirm().into_iter().collect();
        std::mem::take(&mut self.unconfirmed).iter().for_each(|name| self.leave(name));
        self.removals.confirmed();
        if let Some(identity) = self
            .hub_report()
            .borrow()
            .identity
            .as_ref()
            .filter(|_| !self.status.awaiting_confirmation.is_empty())
        {
            self.roster.trust(identity);
        }
        self.status.awaiting_confirmation.clone()
    }

    /// Agrees to one member's purge, if that waits.
    pub fn let_go(&mut self, name: &str) -> bool {
        self.unconfirmed.remove(name).then(|| self.leave(name)).is_some()
    }
}

/// Annotations go too: kubectl repeats the whole object in one.
fn without_credentials(object: &Value) -> Value {
    let pick = |from: &Value, keys: &[&str]| -> Value {
        keys.iter().filter_map(|&key| Some((key.to_owned(), from.get(key)?.clone()))).collect()
    };
    let mut spec = pick(
        &object["spec"],
        &[
            "syncResources",
            "syncAllCustomResources",
            "syncResourcesRefName",
            "namespaces",
            "labelSelector",
            "shardingName",
            "provider",
            "region",
            "zones",
            "taints",
            "readOnly",
        ],
    );
    if let Some(from) =
        super::credentials::spec_of(object).ok().and(object["spec"].get("authenticationFrom"))
    {
        spec["authenticationFrom"] = from.clone();
    }
    json!({"metadata": pick(&object["metadata"], &["uid", "generation", "creationTimestamp", "labels", "ownerReferences"]), "spec": spec})
}
