//! The bindings and Works, indexed by template, and who must look again when one changes.

mod index;

use moorline_client::cache::StaleReason;
use moorline_hub::records::{Record, Spec};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use moorline_client::cache::OnChange;
use moorline_client::queue::Queue;
use moorline_core::id::Id;
use moorline_hub::Hub;
use moorline_hub::records::Records;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::index::{Index, TemplateRecords};
use crate::binding::{self, Binding, BindingSpec, Template};
use crate::kinds::{is_crd, is_namespace};
use crate::names;
use crate::task::Task;
use crate::work::{self, Work, WorkExt, WorkSpec};

/// With fewer, a pass for each report costs little.
const MIN_MEMBERS_TO_GATHER: usize = 8;
/// Many times what a Work adds to a pass.
const GATHERING_FOR_A_WORK: Duration = Duration::from_micros(100);
const MAX_GATHERING: Duration = Duration::from_secs(15);

pub struct Store {
    /// Those of cluster-scoped templates, and those of namespaced ones.
    bindings: [Records<BindingSpec>; 2],
    pub works: Records<WorkSpec>,
    shared: Arc<StoreInner>,
}

struct StoreInner {
    index: Mutex<Index>,
    templates: Queue<Id>,
    /// Notified when a type is first or last in use.
    wake: Arc<Notify>,
}

impl Store {
    pub fn open(hub: &Hub, hub_id: &str, wake: Arc<Notify>) -> Result<Self> {
        let shared = StoreInner::new(wake);
        let bindings =
            |namespaced| hub.records(binding::info(namespaced), hub_id, shared.on_binding());
        let works = hub.records(work::info(), hub_id, shared.on_work())?;
        Ok(Self { bindings: [bindings(false)?, bindings(true)?], works, shared })
    }

    /// A store that starts with these records and is kept nowhere.
    pub fn scratch(bindings: Vec<Arc<Binding>>, works: Vec<Arc<Work>>, wake: Arc<Notify>) -> Self {
        let shared = StoreInner::new(wake);
        let (outside, inside) =
            bindings.into_iter().partition(|binding| binding.metadata.namespace.is_empty());
        let bindings =
            [outside, inside].map(|bindings| Records::scratch(bindings, shared.on_binding()));
        Self { bindings, works: Records::scratch(works, shared.on_work()), shared }
    }

    /// Keeps the records current, and wakes whoever reads [`Self::stale_reason`]. Never returns.
    pub async fn follow(&self) {
        let pass_on = self.stale_reasons().map(async |mut stale_reason| {
            while stale_reason.changed().await.is_ok() {
                self.shared.wake.notify_one();
            }
        });
        tokio::join!(
            self.bindings[0].follow(),
            self.bindings[1].follow(),
            self.works.follow(),
            futures::future::join_all(pass_on)
        );
    }

    /// Why the store may be incomplete or out of date.
    pub fn stale_reason(&self) -> Option<StaleReason> {
        match self.stale_reasons().iter().find_map(|reason| reason.borrow().clone())? {
            StaleReason::Unread => Some(StaleReason::Unread),
            why => Some(StaleReason::ReadFailed(format!(
                "cannot read the hub's bindings and Works: {why}"
            ))),
        }
    }

    fn stale_reasons(&self) -> [tokio::sync::watch::Receiver<Option<StaleReason>>; 3] {
        [
            self.bindings[0].stale_reason(),
            self.bindings[1].stale_reason(),
            self.works.stale_reason(),
        ]
    }

    pub fn bindings_of(&self, template: &Id) -> &Records<BindingSpec> {
        &self.bindings[usize::from(!template.namespace.is_empty())]
    }

    /// Do not hold it across an `await`, or while calling any of the records.
    pub fn index(&self) -> MutexGuard<'_, Index> {
        self.shared.index.lock()
    }

    /// The templates that need another look.
    pub fn templates(&self) -> &Queue<Id> {
        &self.shared.templates
    }
}

impl StoreInner {
    fn new(wake: Arc<Notify>) -> Arc<Self> {
        let templates = Queue::new(|id| is_namespace(id) || is_crd(id));
        Arc::new(Self { index: Mutex::default(), templates, wake })
    }

    /// The hub's RBAC divides rights by namespace, so a binding counts only beside its template.
    fn on_binding(self: &Arc<Self>) -> OnChange<Arc<Binding>> {
        let shared = self.clone();
        let counts =
            |binding: &&Arc<Binding>| binding.metadata.namespace == binding.spec.resource.namespace;
        Box::new(move |_, was, now| shared.binding_changed(was.filter(counts), now.filter(counts)))
    }

    /// Likewise, a Work counts only in its member's namespace.
    fn on_work(self: &Arc<Self>) -> OnChange<Arc<Work>> {
        let shared = self.clone();
        let counts =
            |work: &&Arc<Work>| names::is_space_of(&work.metadata.namespace, &work.spec.member);
        Box::new(move |_, was, now| shared.work_changed(was.filter(counts), now.filter(counts)))
    }

    fn binding_changed(&self, was: Option<&Arc<Binding>>, now: Option<&Arc<Binding>>) {
        let index = &mut *self.index.lock();
        index.revision += 1;
        if let Some(was) = was {
            index.bindings.remove(&was.spec.resource.id());
        }
        index.bindings.extend(now.map(|now| (now.spec.resource.id(), now.clone())));
        for (binding, is_added) in [(now, true), (was, false)] {
            let Some(binding) = binding else { continue };
            self.count(index, &binding.spec.resource, is_added);
            let id = binding.spec.resource.id();
            // Its objects may be placed wherever a CRD is going.
            if is_crd(&id) && was.map(|was| &was.spec.clusters) != now.map(|now| &now.spec.clusters)
            {
                let group = id.name.split_once('.').unwrap_or_default().1;
                self.templates
                    .extend(index.bindings.keys().filter(|id| id.group == group).cloned());
            }
            let is_status = was.zip(now).is_some_and(|(was, now)| is_same_but_status(was, now));
            let may_wait = is_status || (now.is_some() && self.templates.is_running(&id));
            self.requeue(id, binding.spec.clusters.len(), may_wait);
        }
    }

    /// A pass costs in proportion to the template's members, and each of those reports a status. So the more of such
    /// work is waiting, the more reports a pass gathers. What a pass has written itself `may_wait` for them too.
    fn requeue(&self, id: Id, members: usize, may_wait: bool) {
        if !may_wait || members < MIN_MEMBERS_TO_GATHER {
            return self.templates.push(id);
        }
        let works = u32::try_from(members * (self.templates.timers() + 1)).unwrap_or(u32::MAX);
        self.templates
            .extend_after([id], GATHERING_FOR_A_WORK.saturating_mul(works).min(MAX_GATHERING));
    }

    fn work_changed(&self, was: Option<&Arc<Work>>, now: Option<&Arc<Work>>) {
        let index = &mut *self.index.lock();
        index.revision += 1;
        if !was.zip(now).is_some_and(|(was, now)| is_listed_alike(was, now)) {
            was.into_iter().for_each(|was| self.unlist(index, was));
            now.into_iter().for_each(|now| self.list(index, now));
        }
        let Some(work) = now.or(was) else { return };
        let id = work.id();
        let member = &work.spec.member;
        let key = index.key(id.clone());
        let is_last_report = now.is_some_and(|now| index.put(key.clone(), now.clone()));
        if was.is_some_and(|was| was.spec.suspend_dispatching != work.spec.suspend_dispatching) {
            self.templates.extend(work.needs().map(|need| need.id()));
        }
        if let Some(applier) = index.appliers.get(member.as_str()) {
            if now.is_some_and(|now| now.is_in_place()) != was.is_some_and(|was| was.is_in_place())
            {
                let needers = index
                    .needed
                    .get(&id)
                    .and_then(|members| members.get(member))
                    .into_iter()
                    .flatten();
                applier.extend(needers.cloned().map(Task::Apply));
            }
            applier.push(Task::Apply(key));
        }
        let is_status = was.zip(now).is_some_and(|(was, now)| is_same_but_status(was, now));
        let is_release = || {
            now.is_some_and(|now| !now.spec.withdrawing && !now.is_adopted())
                && self.templates.is_running(&id)
        };
        let may_wait = !is_last_report && (is_status || is_release());
        let placed = index.bindings.get(&id).map_or(0, |binding| binding.spec.clusters.len());
        let members = index.spread.get(&id).map_or(0, |spread| spread.works.len());
        self.requeue(id, members.max(placed), may_wait);
    }

    fn list(&self, index: &mut Index, work: &Work) {
        let id = index.key(work.id());
        let member = &work.spec.member;
        self.count(index, &work.spec.template, true);
        for need in work.needs() {
            self.count(index, &need, true);
            let needers =
                index.needed.entry(need.id()).or_default().entry(member.clone()).or_default();
            needers.insert(id.clone());
            self.requeue_need(
                &need,
                needers.len() == 1 || work.spec.preserve_resources_on_deletion,
            );
        }
        index.spread.entry(id.clone()).or_default();
        index.placed.entry(member.clone()).or_default().insert(id);
    }

    fn unlist(&self, index: &mut Index, work: &Work) {
        let id = work.id();
        let member = &work.spec.member;
        self.count(index, &work.spec.template, false);
        for need in work.needs() {
            self.count(index, &need, false);
            let members = index.needed.entry(need.id()).or_default();
            let was_last = members
                .get_mut(member)
                .is_some_and(|needers| needers.remove(&id) && needers.is_empty());
            if was_last {
                members.remove(member);
            }
            if members.is_empty() {
                index.needed.remove(&need.id());
            }
            self.requeue_need(&need, was_last);
        }
        index.remove(&id, member);
    }

    /// A namespace is needed by thousands, and cares about few of their changes.
    fn requeue_need(&self, need: &Template, matters_to_a_namespace: bool) {
        let id = need.id();
        if matters_to_a_namespace || !is_namespace(&id) {
            self.templates.push(id);
        }
    }

    fn count(&self, index: &mut Index, template: &Template, is_added: bool) {
        if index.count(template, is_added) {
            self.wake.notify_one();
        }
    }
}

fn is_same_but_status<S: Spec>(was: &Record<S>, now: &Record<S>) -> bool {
    let [one, other] = [&was.metadata, &now.metadata];
    (&one.uid, one.generation, &one.deletion_timestamp, &one.labels, &one.annotations)
        == (
            &other.uid,
            other.generation,
            &other.deletion_timestamp,
            &other.labels,
            &other.annotations,
        )
}

/// Whether the two are the same to the templates that they need.
fn is_listed_alike<'a>(was: &'a Work, now: &'a Work) -> bool {
    let terms = |work: &'a Work| {
        let spec = &work.spec;
        let Template { api_version, kind, namespace, name, uid: _ } = &*spec.template;
        let applied = work.status.last_applied.as_ref().map_or(&[][..], |it| &it.dependencies);
        let flags = (spec.on_conflict, spec.preserve_resources_on_deletion, spec.delete_volumes);
        (&spec.member, [api_version, kind, namespace, name], flags, &spec.dependencies[..], applied)
    };
    terms(was) == terms(now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn reports_of_many_members_are_gathered_until_the_last_has_come() {
        let store = Store::scratch(Vec::new(), Vec::new(), Arc::default());
        let template = Template { kind: "Node".into(), name: "a".into(), ..Template::default() };
        let names = names::of_work(&template.id());
        let mut works = Vec::new();
        for member in 0..MIN_MEMBERS_TO_GATHER {
            let work = Work::blank(&format!("m{member}"), template.clone());
            works.push(store.works.create(work, &names).await.unwrap());
        }
        assert_eq!(store.templates().pop(), Some(template.id()));
        for (number, work) in (1..).zip(works) {
            let mut reported = Work::clone(&work);
            reported.status.observed_generation = work.metadata.generation;
            store.works.update_status(reported).await.unwrap();
            assert_eq!(store.templates().pop().is_some(), number == MIN_MEMBERS_TO_GATHER);
            assert_eq!(store.templates().timers(), 1, "a member may never report");
        }
    }
}
