//! The members that the hub declares as `PediaCluster` objects: their coming, changing and going.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use moorline_core::id::Id;
use moorline_core::resource::pediaclusters;
use moorline_core::text;
use moorline_hub::member_state::{Fleet, State, Trouble};
use moorline_hub::members::{Order, Planner};
use moorline_hub::{Following, Hub, Selector, View, is_deleting, uid_of};
use moorline_store::deletion_guard::{self, Approvals, DeletionGuard, Request, Scope, Verdict};
use moorline_store::local_objects::OwnObjects;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::member_list::{Roster, RosterFile};
use crate::manager::Mirror;

pub struct Setting {
    pub hub: Hub,
    pub fleet: Fleet,
    pub own: OwnObjects,
    pub approvals: Approvals,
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
    guard: Arc<DeletionGuard>,
    /// How many members there are, for the guard's task.
    population: Arc<AtomicUsize>,
    _guard_task: AbortOnDropHandle<()>,
    status: moorline_hub::status::Status,
}

impl Declared {
    pub fn new(setting: Setting, roster: &Path, guard: DeletionGuard) -> Result<Self> {
        let (file, mut roster) = RosterFile::open(roster)?;
        roster.members.retain(|name, _| !setting.taken.contains(name));
        setting.own.register(moorline_hub::status::info());
        let guard = Arc::new(guard);
        let population = Arc::new(AtomicUsize::new(0));
        let guard_task = tokio::spawn({
            let guard = guard.clone();
            let population = population.clone();
            let approvals = setting.approvals.clone();
            let wake = setting.wake.clone();
            async move {
                let count = |_: &Scope| population.load(Ordering::Relaxed);
                guard.run(&approvals, count, |_| wake.notify_one()).await
            }
        });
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
            guard,
            population,
            _guard_task: AbortOnDropHandle::new(guard_task),
            status: moorline_hub::status::Status::default(),
        })
    }

    pub fn hub_report(&self) -> watch::Receiver<moorline_hub::Report> {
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
        let distrust = identity.and_then(|identity| self.distrust(identity));
        let verdicts =
            if view.doubt.is_none() { self.judge(&view, distrust) } else { BTreeMap::new() };
        // The orders below must not get ahead of what a restart would know.
        let unsaved = self.file.save(&self.roster).err().map(|error| format!("{error:#}"));

        self.planner.begin_pass();
        for (name, enrolled) in &self.roster.members {
            let object = view.get("", name);
            let wish = match (verdicts.get(name), object) {
                _ if enrolled.leaving && unsaved.is_none() => Ok(Order::Purge),
                (Some(Verdict::Waiting(why)), _) => Err(Some(Trouble::new(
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
        let groups = self.setting.approvals.groups();
        let awaiting_confirmation = groups.borrow().iter().map(|it| it.summary.clone()).collect();
        let (identity, ready) =
            (report.identity.unwrap_or_default(), view.doubt.is_none() && problems.is_empty());
        self.publish(
            moorline_hub::status::Status { identity, ready, problems, awaiting_confirmation },
            view.doubt.as_deref().filter(|_| !view.is_pending()),
        );
        self.roster.members.values().any(|enrolled| enrolled.leaving)
    }

    /// Why nothing is to be removed on this hub's word, until the operator confirms.
    fn distrust(&mut self, identity: &str) -> Option<&'static str> {
        let mut guard = self.guard.state();
        let id = Id::named("hub", identity);
        if let Some(why) = self.roster.distrust(identity) {
            guard.retain_in(&Scope::Hub, |held| *held == id);
            if !matches!(guard.hold(&Scope::Hub, &id, "", why), Verdict::Approved(_)) {
                return Some(why);
            }
            self.roster.trust(identity);
        }
        guard.retain_in(&Scope::Hub, |_| false);
        None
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
        let mut guard = self.guard.state();
        let mut verdicts = BTreeMap::new();
        let staying = self.roster.members.iter_mut().filter(|(_, enrolled)| !enrolled.leaving);
        let staying: Vec<_> = staying.collect();
        self.population.store(staying.len(), Ordering::Relaxed);
        for (name, enrolled) in staying {
            let object = view.get("", name);
            if object.is_some_and(|object| !is_deleting(object)) {
                continue;
            }
            let is_seen = object.is_some() || view.vouches_for_deletion(&enrolled.uid);
            let unseen = "its deletion was not seen, so the hub may have been restored or emptied";
            let doubt = distrust.or((!is_seen).then_some(unseen)).map(String::from);
            let request = Request { uid: enrolled.uid.clone(), doubt, ..Request::default() };
            let verdict = guard.request(&Scope::Members, &Id::named("member", name), request);
            enrolled.leaving = matches!(verdict, Verdict::Approved(_));
            verdicts.insert(name.clone(), verdict);
        }
        guard.retain_in(&Scope::Members, |id| verdicts.contains_key(&id.name));
        verdicts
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
        let is_news = |member: &moorline_hub::member_state::Member| {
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

    fn publish(&mut self, status: moorline_hub::status::Status, doubt: Option<&str>) {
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
        self.setting.own.publish(
            &moorline_hub::status::hubs(),
            "",
            moorline_hub::status::NAME,
            Some(json!({"status": status})),
        );
        self.status = status;
    }

    /// Agrees to one member's purge, if that waits.
    pub fn let_go(&self, name: &str) -> bool {
        let ids = vec![Id::named("member", name)];
        self.guard.state().confirm_each(&Scope::Members, ids, deletion_guard::now())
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
    if let Some(from) = moorline_hub::members::credentials::spec_of(object)
        .ok()
        .and(object["spec"].get("authenticationFrom"))
    {
        spec["authenticationFrom"] = from.clone();
    }
    json!({"metadata": pick(&object["metadata"], &["uid", "generation", "creationTimestamp", "labels", "ownerReferences"]), "spec": spec})
}
