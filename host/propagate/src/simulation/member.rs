//! A member's objects and pods, and an applier for it that makes its requests at once.

use std::collections::BTreeMap;
use std::fmt;

use moorline_core::condition::Fault;
use moorline_core::id::Id;
use moorline_rules::kinds::Interpreter;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::host::Host;
use crate::annotations::revision_of;
use crate::apply::{Live, Prepared, prepare, status_of};
use crate::bind::tests::world::up;
use crate::binding::Template;
use crate::inventory::{Copy, Unsettled};
use crate::members::Reachability;
use crate::task::Task;
use crate::work::{LastApplied, Work, WorkExt};

pub struct Member {
    pub name: &'static str,
    pub is_up: bool,
    pub objects: BTreeMap<Id, Value>,
    /// Its share of `web`, and which members were up when the host decided on that.
    pub share: (Option<u32>, [bool; 3]),
    /// The objects that need another look.
    due: Vec<Id>,
    link: Reachability,
}

/// One change that the host has made to a member.
pub struct Write {
    pub member: &'static str,
    pub name: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Member {
    pub fn new(name: &'static str) -> Self {
        thread_local!(static LINK: Reachability = up(None));
        let link = LINK.with(Reachability::clone);
        Self {
            name,
            is_up: true,
            objects: BTreeMap::new(),
            share: Default::default(),
            due: Vec::new(),
            link,
        }
    }

    pub fn reachability(&self) -> Reachability {
        if self.is_up { self.link.clone() } else { Reachability::Down("it is unhealthy".into()) }
    }

    pub fn web(&self) -> Option<&Value> {
        self.objects.iter().find(|(id, _)| id.name == "web").map(|(_, object)| object)
    }

    pub fn note_share(&mut self, host: &Host, are_up: [bool; 3]) {
        let index = host.binder.store.index();
        let web = index.works_of(self.name).find(|(id, _)| id.name == "web");
        let share = web.and_then(|(_, work)| work.spec.replicas);
        if share != self.share.0 {
            self.share = (share, are_up);
        }
    }

    pub fn start_pods(&mut self) {
        for (id, object) in self.objects.iter_mut().filter(|(id, _)| id.name == "web") {
            let replicas = &object["spec"]["replicas"];
            let status = json!({
                "observedGeneration": object["metadata"]["generation"],
                "replicas": replicas,
                "updatedReplicas": replicas,
                "availableReplicas": replicas,
            });
            if std::mem::replace(&mut object["status"], status) != object["status"] {
                self.due.push(id.clone());
            }
        }
    }

    /// Works off the applier's queue. The status of a write is saved at once only with this `chance`.
    pub async fn serve(&mut self, host: &Host, random: &mut StdRng, chance: f64) -> Vec<Write> {
        let Some(queue) = host.applier(self.name) else { return Vec::new() };
        queue.extend(self.due.drain(..).map(Task::apply));
        let mut writes = Vec::new();
        while let Some(task) = queue.pop() {
            let id = match task {
                Task::Apply(id) => Id::clone(&id),
                Task::ListCopies(key) => {
                    let (api_version, kind) = (*key).clone();
                    self.list_copies(
                        host,
                        &Template { api_version, kind, ..Template::default() }.id(),
                    );
                    continue;
                }
                Task::Sweep(_) => continue,
            };
            let Some(work) = host.binder.store.index().work(&id, self.name).cloned() else {
                continue;
            };
            let before = self.objects.get(&id).cloned();
            let is_done = match work.spec.withdrawing {
                true => self.withdraw(host, &work, random.random_bool(chance)).await,
                false => self.apply(host, &work, random.random_bool(chance)).await,
            };
            self.due.extend((!is_done).then(|| id.clone()));
            let after = self.objects.get(&id);
            if before.as_ref() != after {
                writes.push(Write {
                    member: self.name,
                    name: id.name.into(),
                    before,
                    after: after.cloned(),
                });
            }
        }
        writes
    }

    fn list_copies(&mut self, host: &Host, example: &Id) {
        if !host.binder.inventory().is_listed(self.name, example) {
            let objects = self.objects.iter().filter(|(id, _)| id.kind == example.kind);
            let copies =
                objects.filter_map(|(_, object)| Copy::of(object, &Interpreter::default()));
            self.due.extend(host.binder.note_copies(self.name, example, Ok(copies.collect())));
        }
    }

    fn may_write(&mut self, host: &Host, work: &Work) -> bool {
        let id = work.id();
        let checked =
            host.binder.inventory().check(work, self.objects.get(&id).map_or(0, revision_of));
        if checked == Err(Unsettled::Unread) {
            self.list_copies(host, &id);
        }
        checked.is_ok() && !work.spec.suspend_dispatching
    }

    async fn withdraw(&mut self, host: &Host, work: &Work, saves: bool) -> bool {
        let store = &host.binder.store;
        let is_decided =
            host.snapshot.stale_reason.is_none() && !store.templates().is_busy_with(&work.id());
        if !is_decided || !self.may_write(host, work) {
            return false;
        }
        self.objects.remove(&work.id());
        saves && store.works.delete(work).await.is_ok()
    }

    async fn apply(&mut self, host: &Host, work: &Work, saves: bool) -> bool {
        let id = work.id();
        let interpreter = Interpreter::default();
        let summary =
            |objects: &BTreeMap<Id, Value>| objects.get(&id).map(|it| Live::of(it, &interpreter));
        let mut live = summary(&self.objects);
        let mut last = work.status.last_applied.clone();
        let mut is_applied = live.as_ref().is_some_and(|live| match &last {
            _ if work.is_adopted() => live.digest == work.spec.workload.digest,
            Some(last) => live.is_in_line(work, last),
            None => false,
        });
        if !is_applied
            && self.may_write(host, work)
            && let Some(manifest) = work.manifest(&host.binder.sealer)
            && let Ok(Prepared::Apply(body)) =
                prepare(work, manifest, self.objects.get(&id), &interpreter)
        {
            self.store(&id, body);
            live = summary(&self.objects);
            last = live.as_ref().map(|live| {
                LastApplied {
                    digest: live.digest.clone(),
                    fields: live.fields.clone(),
                    dependencies: Vec::new(),
                }
                .into()
            });
            is_applied = true;
        }
        let verdict =
            if is_applied { Ok("Applied") } else { Err(Fault::new("Waiting", "it waits")) };
        let status = status_of(work, verdict, live.as_ref(), last);
        if saves && status != work.status {
            host.binder.store.works.update_status(Work { status, ..work.clone() }).await.unwrap();
        }
        if saves {
            host.binder.note_report(work);
        }
        saves && is_applied
    }

    /// Pods beyond the new count stop at once.
    fn store(&mut self, id: &Id, mut object: Value) {
        let earlier = self.objects.remove(id).unwrap_or_default();
        let is_same = earlier["spec"] == object["spec"]
            && earlier["metadata"]["labels"] == object["metadata"]["labels"];
        let generation = earlier["metadata"]["generation"].as_u64().unwrap_or_default();
        let metadata = &mut object["metadata"];
        metadata["generation"] = (generation + u64::from(!is_same)).into();
        metadata["uid"] = format!("{}-{}", self.name, id.name).into();
        metadata["resourceVersion"] = "1".into();
        metadata["managedFields"] = json!([{"manager": "moorline", "operation": "Apply"}]);
        object["status"] = earlier["status"].clone();
        if let Some(replicas) = object["spec"]["replicas"].as_u64() {
            object["status"]["availableReplicas"] = available(Some(&earlier)).min(replicas).into();
        }
        self.objects.insert(id.clone(), object);
    }
}

pub fn available(web: Option<&Value>) -> u64 {
    web.and_then(|web| web["status"]["availableReplicas"].as_u64()).unwrap_or_default()
}

impl fmt::Display for Write {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [before, after] = [&self.before, &self.after].map(|object| match object {
            Some(it) => {
                let version = &it["metadata"]["labels"]["version"];
                format!("version {version}, {}/{}", available(Some(it)), it["spec"]["replicas"])
            }
            None => "nothing".into(),
        });
        write!(formatter, "  {} in {}: from {before} to {after}", self.name, self.member)
    }
}
