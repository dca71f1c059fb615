//! Takes withdrawn objects out of a member, a namespace at a time, so that the teardown engine can order them.
//!
//! A Work goes only after its object has, or has been left there on purpose.

use moorline_hub::records::Flush;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use moorline_client::discovery::Catalog;
use moorline_client::teardown::{DeleteOutcome, Item};
use moorline_core::condition::{self, Fault};
use moorline_core::id::Id;
use moorline_core::text;
use moorline_hub::records::HUB_LABEL;
use moorline_hub::uid_of;
use moorline_store::deletion_guard::{self, GuardDecision, Scope};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Applier;
use super::request::Objects;
use crate::annotations::{CREATED, DIGEST, REVISION, revision_of};
use crate::kinds::{is_crd, is_namespace, is_volume};
use crate::members::Reachability;
use crate::ownership::is_ours;
use crate::snapshot::Presence;
use crate::work::{APPLIED, Work, WorkExt};

const CONCURRENT_OBJECTS: usize = 8;
/// How long the Works of withdrawals that were approved together have to be marked, and so be swept together.
const GATHERING: Duration = Duration::from_secs(5);
const SOON: Duration = Duration::from_millis(200);
/// Our watches do not show the pods, or anyone else's objects, that a withdrawal waits for.
const POLL: Duration = Duration::from_secs(3);
const SLOW_POLL: Duration = Duration::from_secs(15);

enum Step {
    /// Nothing of ours is to be done there any more.
    Done,
    /// The member lacks the object. It holds the UID of the one that was deleted, if any was.
    Gone(String),
    Delete(Item),
    /// Why it is still there, unless that is as its Work says already, and when to look again.
    Wait(Option<String>, Duration),
}

impl Applier {
    pub(super) async fn sweep(&self, namespace: &str) -> Option<Duration> {
        let verdicts: Vec<_> = {
            let guard = self.shared.binder.guard.state();
            let scope = Scope::Withdrawal(self.member.clone());
            let leaving = guard.verdicts(&scope).filter(|(id, _)| id.namespace == namespace);
            leaving.map(|(_, verdict)| verdict).collect()
        };
        let now = deletion_guard::now();
        let is_gathering = |verdict: &GuardDecision| matches!(verdict, GuardDecision::Approved(since) if now.abs_diff(*since) < GATHERING);
        if verdicts.iter().any(is_gathering) {
            return Some(SOON);
        }
        let works = self.withdrawn_in(namespace);
        if works.is_empty() {
            return None;
        }
        let is_decided = self.is_decided(works.iter().map(|work| work.id()));
        let Some(catalog) = self.discovery.current().filter(|_| is_decided) else {
            return Some(SOON);
        };
        if self.shared.binder.store.works.flush(Flush::Decisions).await.is_err() {
            return Some(POLL);
        }
        drop(self.applying.write().await);
        // Putting the templates back, or suspending, must stop a long sweep too.
        let taken_back = async {
            while works.iter().all(|work| {
                self.shared
                    .binder
                    .store
                    .works
                    .get(&work.name())
                    .is_none_or(|now| now.spec == work.spec)
            }) {
                tokio::time::sleep(SOON).await;
            }
        };
        tokio::select! {
            again = self.withdraw(namespace, &works, &catalog, !verdicts.is_empty()) => again,
            () = taken_back => Some(SOON),
        }
    }

    /// A Work may be from before a restart, or before the hub changed its mind, until its template has had a pass.
    fn is_decided(&self, mut ids: impl Iterator<Item = Id>) -> bool {
        let snapshot = self.shared.snapshot();
        let templates = self.shared.binder.store.templates();
        let is_up = snapshot
            .members
            .get(&self.member)
            .is_some_and(|member_state| member_state.obstacle().is_none());
        let is_known = snapshot.stale_reason.is_none()
            && snapshot
                .members
                .values()
                .all(|member_state| member_state.reachability != Reachability::Pending);
        is_up
            && is_known
            && ids.all(|id| {
                !templates.is_busy_with(&id) && !matches!(snapshot.template(&id), Presence::Pending)
            })
    }

    async fn withdraw(
        &self,
        namespace: &str,
        works: &[Arc<Work>],
        catalog: &Catalog,
        others_stay: bool,
    ) -> Option<Duration> {
        let mut steps = Vec::new();
        for work in works {
            steps.push(self.step(work, catalog, others_stay));
        }
        let steps: Vec<_> =
            futures::stream::iter(steps).buffered(CONCURRENT_OBJECTS).collect().await;
        let items: Vec<_> = steps
            .iter()
            .filter_map(
                |step| if let Step::Delete(item) = step { Some(item.clone()) } else { None },
            )
            .collect();
        let mut withdrawal = self.engine.withdraw(namespace, &items).await;
        let mut endings = Vec::new();
        for (work, step) in works.iter().zip(steps) {
            let step = match step {
                Step::Delete(item) if withdrawal.gone.contains(&item.uid) => {
                    self.deleted(&work.id(), &item.uid)
                }
                Step::Delete(item) => Step::Wait(
                    withdrawal.waiting.remove(&item.uid),
                    if withdrawal.failed { SLOW_POLL } else { POLL },
                ),
                step => step,
            };
            endings.push(self.end(work, step));
        }
        let delays: Vec<_> =
            futures::stream::iter(endings).buffer_unordered(CONCURRENT_OBJECTS).collect().await;
        delays.into_iter().flatten().min()
    }

    /// Also ends the watches that no Work needs any more.
    fn withdrawn_in(&self, namespace: &str) -> Vec<Arc<Work>> {
        let expected = self.expected_creates();
        let index = self.shared.binder.store.index();
        let works = index.works_of(&self.member);
        self.watches.keep(works.clone().map(|(_, work)| &*work.spec.template).chain(&expected));
        works
            .filter(|(id, work)| work.spec.withdrawing && id.namespace == namespace)
            .map(|(_, work)| work.clone())
            .collect()
    }

    /// `others_stay` is whether something in the namespace is to leave too, but is held.
    async fn step(&self, work: &Work, catalog: &Catalog, others_stay: bool) -> Step {
        let id = work.id();
        let spec = &work.spec;
        let wait = |why: String| Step::Wait(Some(why), SLOW_POLL);
        if spec.suspend_dispatching {
            return wait("dispatching is suspended".into());
        }
        let Some(info) = catalog.by_kind_at_any_version(&spec.template.api_version, &id.kind)
        else {
            return catalog.failed.get(id.group.as_str()).map_or(Step::Done, |why| {
                wait(format!("the member cannot say whether it serves {}: {why}", id.kind))
            });
        };
        let objects = Objects { client: &self.client, info };
        let live = match objects.get(&id).await {
            _ if info.namespaced == id.namespace.is_empty() => return Step::Done,
            Ok(Some(live)) if is_ours(&live, work, &self.shared.binder.hub_id) => live,
            Ok(Some(_)) => return Step::Done,
            Ok(None) => return Step::Gone(String::new()),
            Err(refusal) => return wait(refusal.to_string()),
        };
        let uid = uid_of(&live);
        let is_container = is_namespace(&id) || is_crd(&id);
        let version = live["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        if let Err(why) = self.check_inventory(work, revision_of(&live)) {
            return Step::Wait(Some(why), POLL);
        }
        if let Some(twin) = self.twin_that_keeps(&id, uid) {
            return self.leave(&id, &format!("{twin} is the same cluster, and is to keep it"));
        }
        if let Some(why) = why_disowned(work, &live) {
            let unmarked = json!({"metadata": {
                "uid": uid,
                "resourceVersion": version,
                "labels": {HUB_LABEL: null},
                "annotations": {DIGEST: null, REVISION: null, CREATED: null},
            }});
            return match objects.merge(&id, &unmarked).await {
                Ok(_) => self.leave(&id, why),
                Err(refusal) if refusal.is_conflict() => Step::Wait(None, SOON),
                Err(refusal) => wait(refusal.to_string()),
            };
        }
        if is_container {
            return self.delete_if_unused(&id, uid, work).await;
        }
        if let Some(why) = why_kept(work) {
            return self.leave(&id, why);
        }
        if others_stay && self.shared.setup.order.is_guard(info) {
            return Step::Wait(
                Some(
                    "it protects pods, so it waits for the other withdrawals from its namespace"
                        .into(),
                ),
                POLL,
            );
        }
        Step::Delete(Item {
            api_version: info.id.api_version(),
            kind: id.kind.into(),
            name: id.name.into(),
            uid: uid.into(),
            version: version.into(),
            in_foreground: work.metadata.annotations.contains_key(crate::work::EXCLUSIVE),
        })
    }

    /// Another member that has this very object, as when a kubeconfig has two contexts for one cluster.
    fn twin_that_keeps(&self, id: &Id, uid: &str) -> Option<String> {
        let mut works = self.shared.binder.store.index().known(id).works.into_iter();
        let keeps = |work: &Work| {
            !work.spec.withdrawing
                && work.status.manifest_statuses.iter().any(|found| found.identifier.uid == uid)
        };
        works.find(|(member, work)| *member != self.member && keeps(work)).map(|(member, _)| member)
    }

    async fn delete_if_unused(&self, id: &Id, uid: &str, work: &Work) -> Step {
        // Each look lists everything, so news of other Works must not bring one on.
        if let Err(pause) = self.rate_limiter.lock().begin(id, work, Instant::now()) {
            return Step::Wait(None, pause);
        }
        let hub_id = &self.shared.binder.hub_id;
        let outcome = match is_namespace(id) {
            true => self.engine.delete_namespace_if_unused(&id.name, uid, hub_id).await,
            false => self.engine.remove_crd_if_unused(&id.name, uid, hub_id).await,
        };
        let why = match outcome {
            Ok(DeleteOutcome::Gone) => return self.deleted(id, uid),
            Ok(DeleteOutcome::Waiting(why)) => why,
            Ok(DeleteOutcome::Occupied(names)) => format!(
                "it still holds {names}; remove that, or delete this Work to leave it there"
            ),
            Err(error) => error.to_string(),
        };
        Step::Wait(Some(why), POLL)
    }

    fn deleted(&self, id: &Id, uid: &str) -> Step {
        let id = text::printable(&id.to_string());
        tracing::info!(member = %self.member, "deleted {id}, which has been withdrawn");
        Step::Gone(uid.into())
    }

    fn leave(&self, id: &Id, why: &str) -> Step {
        tracing::info!(member = %self.member, "{} stays: {why}", text::printable(&id.to_string()));
        Step::Done
    }

    /// Deletes the Work, or says in its status what it waits for. Returns when to look again.
    async fn end(&self, work: &Work, step: Step) -> Option<Duration> {
        if let Step::Gone(uid) = &step {
            self.shared.late_creates.lock().note_gone(work, uid, Instant::now());
        }
        let Step::Wait(why, again) = step else {
            tracing::debug!(member = %self.member, "withdrew {}", text::printable(&work.id().to_string()));
            return self.shared.binder.store.works.delete(work).await.is_err().then_some(POLL);
        };
        let Some(why) = why else { return Some(again) };
        let mut status = work.status.clone();
        status.observed_generation = work.metadata.generation;
        condition::set(
            &mut status.conditions,
            APPLIED,
            Err(Fault::new("Withdrawing", format!("it is being withdrawn: {why}"))),
        );
        self.save_status(work, status).await.ok();
        Some(again)
    }
}

/// Why a withdrawn object stays, and is no longer ours.
pub fn why_disowned(work: &Work, live: &Value) -> Option<&'static str> {
    if work.spec.preserve_resources_on_deletion {
        return Some("its policy preserves it");
    }
    let is_container = is_namespace(&work.id()) || is_crd(&work.id());
    (is_container && live["metadata"]["annotations"][CREATED] != "true")
        .then_some("Moorline did not create it")
}

/// Why a withdrawn object stays. It keeps its label, so that it is ours again if it is ever placed there again.
pub fn why_kept(work: &Work) -> Option<&'static str> {
    let id = work.id();
    (is_volume(&id) && !work.spec.delete_volumes).then_some(
        "volumes are deleted only if their policy has the annotation `moorline.io/delete-volumes`",
    )
}
