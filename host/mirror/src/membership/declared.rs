//! The members that the hub declares as `PediaCluster` objects: their coming, changing and going.

use moorline_hub::members::NoPlan;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use moorline_client::connection::Tunnels;
use moorline_core::id::Id;
use moorline_core::resource::pediaclusters;
use moorline_core::text;
use moorline_hub::member_state::{DeclarationError, Fleet, State};
use moorline_hub::members::{Order, Planner};
use moorline_hub::{Following, Hub, Selector, View, is_deleting, uid_of};
use moorline_store::deletion_guard::{
    self, Approvals, DeletionGuard, GuardDecision, Request, Scope,
};
use moorline_store::local_objects::LocalObjects;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::member_list::{MemberList, MemberListFile};
use crate::manager::Mirror;

pub struct DeclaredOptions {
    pub hub: Hub,
    pub fleet: Fleet,
    pub local_objects: LocalObjects,
    pub approvals: Approvals,
    pub wake: Arc<Notify>,
    /// The names of the kubeconfigs' members, which win.
    pub taken: BTreeSet<String>,
    pub trusts_kubeconfigs: bool,
    /// Whether it can be one of several hosts.
    pub has_peers: bool,
    pub tunnels: Option<Arc<dyn Tunnels>>,
}

pub struct Declared {
    setting: DeclaredOptions,
    clusters: Following,
    planner: Planner,
    member_list: MemberList,
    file: MemberListFile,
    guard: Arc<DeletionGuard>,
    /// How many members there are, for the guard's task.
    population: Arc<AtomicUsize>,
    _guard_task: AbortOnDropHandle<()>,
    status: moorline_hub::status::Status,
}

impl Declared {
    pub fn new(setting: DeclaredOptions, member_list: &Path, guard: DeletionGuard) -> Result<Self> {
        let (file, mut member_list) = MemberListFile::open(member_list)?;
        member_list.members.retain(|name, _| !setting.taken.contains(name));
        setting.local_objects.register(moorline_hub::status::info());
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
                setting.tunnels.clone(),
            ),
            setting,
            member_list,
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
        self.member_list.members.contains_key(name)
    }

    /// Returns whether something will change with time alone.
    pub fn reconcile(&mut self, mirror: &mut Mirror) -> bool {
        let clusters = self.clusters.view.clone();
        let report = self.hub_report().borrow().clone();
        let view = clusters.borrow();
        let identity = report.identity.as_deref().filter(|_| view.is_read());
        self.enrol(&view, identity);
        let untrusted_reason = identity.and_then(|identity| self.untrusted_reason(identity));
        let verdicts = if view.stale_reason.is_none() {
            self.judge(&view, untrusted_reason)
        } else {
            BTreeMap::new()
        };
        // The orders below must not get ahead of what a restart would know.
        let unsaved = self.file.save(&self.member_list).err().map(|error| format!("{error:#}"));

        self.planner.begin_pass();
        for (name, listed_member) in &self.member_list.members {
            let object = view.get("", name);
            let wanted = match (verdicts.get(name), object) {
                _ if listed_member.leaving && unsaved.is_none() => Ok(Order::Purge),
                (Some(GuardDecision::Waiting(why)), _) => {
                    Err(NoPlan::Invalid(DeclarationError::new(
                        "AwaitingConfirmation",
                        &format!("it has left the hub, but {why}; `moorline confirm` purges it"),
                    )))
                }
                (None, Some(object)) if !is_deleting(object) && !listed_member.leaving => {
                    self.planner.plan(object, untrusted_reason).map(Order::Sync)
                }
                _ => match view.problem().filter(|_| !mirror.is_syncing(name)) {
                    Some(why) => {
                        Err(NoPlan::Invalid(DeclarationError::new("HubUnavailable", &why)))
                    }
                    None => Err(NoPlan::Pending),
                },
            };
            self.pass_on(mirror, name, wanted, object.map(|object| &**object));
        }
        self.planner.end_pass();

        let mut problems = report.problems;
        // The hub logs its own problems, and those found here are logged once each.
        let stale = view.problem().filter(|why| !problems.contains(why));
        let misnamed: Vec<_> = view
            .objects
            .keys()
            .filter_map(|(namespace, name)| self.fault_in_name(namespace, name))
            .collect();
        for problem in stale.iter().chain(&misnamed).filter(|it| !self.status.problems.contains(it))
        {
            tracing::warn!("{problem}");
        }
        problems.extend(stale.into_iter().chain(unsaved).chain(misnamed));
        let groups = self.setting.approvals.groups();
        let awaiting_confirmation = groups.borrow().iter().map(|it| it.summary.clone()).collect();
        let identity = report.identity.unwrap_or_default();
        let ready = view.stale_reason.is_none() && problems.is_empty();
        self.publish(moorline_hub::status::Status {
            identity,
            ready,
            problems,
            awaiting_confirmation,
        });
        self.member_list.members.values().any(|listed_member| listed_member.leaving)
    }

    /// Why nothing is to be removed on this hub's word, until the operator confirms.
    fn untrusted_reason(&mut self, identity: &str) -> Option<&'static str> {
        let mut guard = self.guard.state();
        let id = Id::named("hub", identity);
        if let Some(why) = self.member_list.untrusted_reason(identity) {
            guard.retain_in(&Scope::Hub, |held| *held == id);
            if !matches!(guard.hold(&Scope::Hub, &id, "", why), GuardDecision::Approved(_)) {
                return Some(why);
            }
            self.member_list.trust(identity);
        }
        guard.retain_in(&Scope::Hub, |_| false);
        None
    }

    fn enrol(&mut self, view: &View, identity: Option<&str>) {
        self.member_list.members.retain(|name, listed_member| {
            !listed_member.leaving || self.setting.fleet.contains(name)
        });
        let Some(identity) = identity else { return };
        if self.member_list.members.is_empty() {
            self.member_list.trust(identity);
        }
        for ((namespace, name), object) in view.objects.iter() {
            if self.fault_in_name(namespace, name).is_none()
                && (!is_deleting(object) || self.setting.fleet.contains(name))
            {
                self.member_list.enrol(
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

    fn judge(
        &mut self,
        view: &View,
        untrusted_reason: Option<&str>,
    ) -> BTreeMap<String, GuardDecision> {
        let mut guard = self.guard.state();
        let mut verdicts = BTreeMap::new();
        let staying =
            self.member_list.members.iter_mut().filter(|(_, listed_member)| !listed_member.leaving);
        let staying: Vec<_> = staying.collect();
        self.population.store(staying.len(), Ordering::Relaxed);
        for (name, listed_member) in staying {
            let object = view.get("", name);
            if object.is_some_and(|object| !is_deleting(object)) {
                continue;
            }
            let is_seen = object.is_some() || view.confirms_deletion(&listed_member.uid);
            let unseen = "its deletion was not seen, so the hub may have been restored or emptied";
            let hold_reason = untrusted_reason.or((!is_seen).then_some(unseen)).map(String::from);
            let request =
                Request { uid: listed_member.uid.clone(), hold_reason, ..Request::default() };
            let verdict = guard.request(&Scope::Members, &Id::named("member", name), request);
            listed_member.leaving = matches!(verdict, GuardDecision::Approved(_));
            verdicts.insert(name.clone(), verdict);
        }
        guard.retain_in(&Scope::Members, |id| verdicts.contains_key(id.name.as_str()));
        verdicts
    }

    /// With no order to give, a running sync goes on as it is.
    fn pass_on(
        &self,
        mirror: &mut Mirror,
        name: &str,
        wanted: Result<Order, NoPlan>,
        object: Option<&Value>,
    ) {
        let trouble = match &wanted {
            Err(NoPlan::Invalid(trouble)) => Some(trouble.clone()),
            _ => None,
        };
        match wanted {
            Ok(order) => mirror.order(name, order),
            Err(_) if mirror.is_syncing(name) => {}
            Err(NoPlan::Invalid(_)) => mirror.order(name, Order::Keep(State::Held)),
            Err(NoPlan::Pending) => mirror.order(name, Order::Keep(State::Connecting)),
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

    fn publish(&mut self, status: moorline_hub::status::Status) {
        self.setting.local_objects.publish(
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
            "agent",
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
