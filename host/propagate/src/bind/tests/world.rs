//! A hub in memory with two members that apply each Work at once. Only what a change concerns gets a pass.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_client::discovery::Catalog;
use moorline_client::listwatch::fake::{Reply, serve};
use moorline_core::condition;
use moorline_core::id::Name;
use moorline_core::json_text::JsonText;
use moorline_core::resource::{ResourceInfo, ResourceType, group_and_version, usual_plural};
use moorline_core::sealing::Sealer;
use moorline_hub::members::Profile;
use moorline_rules::kinds::Health;
use moorline_rules::policy::Policy;
use moorline_store::deletion_guard::{self, DeletionGuard, Limits, State};
use moorline_store::plugins::Chain;
use ring::hmac;
use serde_json::{Value, json};

use crate::bind::Binder;
use crate::binding::{Binding, Template};
use crate::capacity::CapacityReader;
use crate::inventory::Inventory;
use crate::members::{Declared, Link, MemberState, Reachability};
use crate::snapshot::{Snapshot, TypeCache};
use crate::store::Store;
use crate::work::{APPLIED, LastApplied, ManifestStatus, Work, WorkExt};

pub const MEMBERS: [&str; 2] = ["east", "west"];
const KINDS: [(&str, &str); 4] = [
    ("apps/v1", "Deployment"),
    ("v1", "ConfigMap"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Namespace"),
];
/// Longer than an absence takes to settle, and than a capacity reading lasts.
const WHILE: Duration = Duration::from_secs(20);

pub struct World {
    pub binder: Binder,
    /// Each as `MEMBER NAME`, and `(kept)` if the object was left there.
    pub withdrawn: Vec<String>,
    objects: BTreeMap<(String, Name), Arc<Value>>,
    members: BTreeMap<String, MemberState>,
    snapshot: Snapshot,
}

impl World {
    pub fn new(chain: Arc<Chain>) -> Self {
        let binder = Binder::new(
            Store::scratch(Vec::new(), Vec::new(), Arc::default()),
            DeletionGuard::in_memory(State::resume(None, Limits { count: 100, percent: 100 })),
            Sealer::new(&hmac::Key::new(hmac::HMAC_SHA256, b"key")),
            "hub".into(),
            "hub".into(),
        );
        let binder = Binder { inventory: Inventory::trusting().into(), ..binder };
        let (objects, members) = Default::default();
        let snapshot = Snapshot { chain, ..Snapshot::default() };
        let mut world = Self { binder, withdrawn: Vec::new(), objects, members, snapshot };
        MEMBERS.into_iter().for_each(|name| world.stand(name, up(Some(10))));
        world
    }

    pub fn stand(&mut self, member: &str, reachability: Reachability) {
        let declared = Arc::new(Declared::new(member, BTreeMap::new(), Profile::default()));
        self.members.insert(member.into(), MemberState { declared, reachability, cluster: None });
    }

    pub fn put(&mut self, mut object: Value) {
        object["metadata"]["namespace"] = "default".into();
        object["metadata"]["uid"] = object["metadata"]["name"].clone();
        let Template { kind, namespace, name, .. } = Template::of(&object);
        self.objects.insert((kind.into(), (namespace, name)), Arc::new(object));
    }

    pub fn delete(&mut self, name: &str) {
        self.objects.retain(|(_, held), _| held.1 != name);
    }

    pub fn binding(&self, name: &str) -> Arc<Binding> {
        let index = self.binder.store.index();
        index.bindings.iter().find(|(id, _)| id.name == name).unwrap().1.clone()
    }

    /// What each member has of a template at this JSON pointer; null where it has no Work.
    pub fn released(&self, name: &str, pointer: &str) -> Value {
        let works = self.binder.store.works.all();
        json!(MEMBERS.map(|member| {
            let work =
                works.iter().find(|work| work.spec.member == member && work.id().name == name)?;
            work.manifest(&self.binder.sealer)?.pointer(pointer).cloned()
        }))
    }

    /// Runs until nothing changes any more, whatever time passes.
    pub async fn settle(&mut self) {
        self.take_snapshot();
        let store = &self.binder.store;
        let mut timers = Vec::new();
        for _ in 0..20 {
            let revision = store.index().revision;
            store.templates().extend(timers.drain(..));
            while let Some(id) = store.templates().pop() {
                let outcome = self.binder.reconcile(&self.snapshot, &id).await;
                assert!(!outcome.has_failed, "{id}: {:?}", outcome.waiting);
                timers.extend(outcome.again_in.map(|_| id));
            }
            self.withdrawn.extend(act_as_members(store).await);
            tokio::time::advance(WHILE).await;
            let now = deletion_guard::now();
            let judge = |time| self.binder.guard.state().judge_unsaved(|_| 0, time);
            let judged = [now, now + WHILE].map(judge).concat();
            if judged.is_empty() && store.index().revision == revision {
                return;
            }
            store.templates().extend(judged);
        }
        panic!("it does not come to rest");
    }

    fn take_snapshot(&mut self) {
        let of_kind = |kind: &str| -> BTreeMap<_, _> {
            let objects = self.objects.iter().filter(|((own, _), _)| own == kind);
            objects.map(|((_, name), object)| (name.clone(), object.clone())).collect()
        };
        let type_caches = KINDS.map(|(api_version, kind)| {
            let type_cache = TypeCache {
                objects: of_kind(kind),
                plural: usual_plural(kind),
                ..TypeCache::default()
            };
            ((api_version.into(), kind.into()), Arc::new(type_cache))
        });
        let policies =
            self.snapshot.policies.next(of_kind("PropagationPolicy").iter(), Policy::parse);
        let snapshot = Snapshot {
            type_caches: type_caches.into(),
            policies: Arc::new(policies),
            members: Arc::new(self.members.clone()),
            ..self.snapshot.clone()
        };
        let store = &self.binder.store;
        let earlier = std::mem::replace(&mut self.snapshot, snapshot);
        let is_throughout = self.snapshot.differs_throughout(&earlier);
        store
            .templates()
            .extend(self.snapshot.concerned(Some(&earlier).filter(|_| !is_throughout)));
        if is_throughout || self.snapshot.has_other_policy_objects(&earlier) {
            let all: Vec<_> = store.index().templates().cloned().collect();
            store.templates().extend(all);
        }
    }
}

/// A healthy member with room for this many pods, or that refuses to say.
pub fn up(room: Option<u32>) -> Reachability {
    let (client, _) = serve(move |uri| {
        let Some(pods) = room else { return Reply::new(403, "{}") };
        let status = json!({"allocatable": {"pods": pods.to_string()}, "conditions": [{"type": "Ready", "status": "True"}]});
        let nodes =
            uri.contains("/nodes").then(|| json!({"metadata": {"name": "node"}, "status": status}));
        Reply::ok(
            json!({"kind": "List", "metadata": {"resourceVersion": "1"}, "items": Vec::from_iter(nodes)}),
        )
    });
    let resources = KINDS.map(|(api_version, kind)| {
        let (group, version) = group_and_version(api_version);
        ResourceInfo::plain(ResourceType::new(group, version, &usual_plural(kind)), kind, true)
    });
    let catalog = Arc::new(Catalog { resources: resources.into(), ..Catalog::default() });
    Reachability::Up(Link { catalog, capacity: Arc::new(CapacityReader::new(client)) })
}

async fn act_as_members(store: &Store) -> Vec<String> {
    let mut withdrawn = Vec::new();
    for work in store.works.all() {
        let spec = &work.spec;
        let id = work.id();
        if spec.withdrawing && !spec.suspend_dispatching {
            let is_kept =
                spec.preserve_resources_on_deletion || crate::apply::why_kept(&work).is_some();
            withdrawn.push(format!(
                "{} {}{}",
                spec.member,
                id.name,
                if is_kept { " (kept)" } else { "" }
            ));
            store.works.delete(&work).await.unwrap();
        } else if !work.is_applied() {
            let mut status = work.status.clone();
            condition::set(&mut status.conditions, APPLIED, Ok("AppliedSuccessful"));
            status.observed_generation = work.metadata.generation;
            status.manifest_statuses = vec![ManifestStatus {
                status: Some(JsonText::of(&json!({"availableReplicas": spec.replicas}))),
                health: Health::Healthy,
                ..ManifestStatus::default()
            }];
            status.last_applied = Some(
                LastApplied { dependencies: spec.dependencies.clone(), ..LastApplied::default() }
                    .into(),
            );
            store.works.update_status(Work { status, ..Work::clone(&work) }).await.unwrap();
        }
    }
    withdrawn
}
