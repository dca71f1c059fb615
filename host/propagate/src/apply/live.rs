//! Watches our own objects in one member, and keeps of each only what tells drift and health.

use moorline_client::cache::StaleReason;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use moorline_client::cache::SharedCache;
use moorline_client::listwatch::{Part, Source};
use moorline_client::queue::Queue;
use moorline_core::id::{Id, Name};
use moorline_core::json_text::JsonText;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_hub::records::HUB_LABEL;
use moorline_hub::{is_deleting, uid_of};
use moorline_rules::kinds::{Health, Interpreter, JobEnd};
use parking_lot::Mutex;
use serde_json::{Value, json};
use smol_str::SmolStr;
use tokio_util::task::AbortOnDropHandle;

use crate::annotations::{DIGEST, revision_of};
use crate::binding::Template;
use crate::interpretation::{Interpretation, Reading, comparable};
use crate::kinds::is_job;
use crate::names;
use crate::ownership::our_entry;
use crate::task::Task;
use crate::work::{LastApplied, Work, WorkExt};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub uid: SmolStr,
    /// Of the manifest that it was last written from.
    pub digest: SmolStr,
    pub revision: u64,
    pub fields: SmolStr,
    pub is_deleting: bool,
    pub status: Option<JsonText>,
    pub health: Health,
    pub health_message: Option<Box<str>>,
    /// For a kind that a plugin may read: the object, until [`Self::interpreted`].
    object: Option<JsonText>,
}

pub struct Watches {
    client: kube::Client,
    part: Part,
    queue: Arc<Queue<Task>>,
    running: Mutex<BTreeMap<ResourceType, (Watch, AbortOnDropHandle<()>)>>,
    /// Each Job that has gone, as it was last seen. A member may clean one up before its end has been noted.
    gone_jobs: Arc<Mutex<HashMap<Id, Arc<Live>>>>,
}

#[derive(Clone)]
pub struct Watch {
    cache: Arc<SharedCache<Arc<Live>>>,
    info: Arc<ResourceInfo>,
    interpreter: Arc<Interpreter>,
    keeps_objects: bool,
    recent: Arc<Recent>,
}

/// The last few summaries, by a hash of their text. Each write comes back twice: as its answer, and as an event.
#[derive(Default)]
struct Recent {
    hasher: RandomState,
    summaries: Mutex<VecDeque<(u64, Arc<Live>)>>,
}

impl Live {
    pub fn of(object: &Value, interpreter: &Interpreter) -> Self {
        let status = interpreter.reflect(object).filter(Value::is_object);
        Self {
            uid: uid_of(object).into(),
            digest: object["metadata"]["annotations"][DIGEST].as_str().unwrap_or_default().into(),
            revision: revision_of(object),
            fields: fields_digest(object).into(),
            is_deleting: is_deleting(object),
            status: status.map(|status| JsonText::of(&status)),
            health: interpreter.health(object),
            ..Self::default()
        }
    }

    /// With the status and health that plugins give it, and whether one of them has failed.
    pub async fn interpreted(
        self: Arc<Self>,
        interpretation: &Interpretation,
    ) -> (Arc<Self>, bool) {
        let Some(object) = &self.object else { return (self, false) };
        let Reading { status, health, message, has_failed } =
            interpretation.read(&object.parse()).await;
        let live = Self {
            status: status.unwrap_or_else(|| self.status.clone()),
            health: health.unwrap_or(self.health),
            health_message: message,
            object: None,
            ..Self::clone(&self)
        };
        (live.into(), has_failed)
    }

    /// Whether it is as `last` left it, and that is what the Work holds.
    pub fn is_in_line(&self, work: &Work, last: &LastApplied) -> bool {
        let digest = &work.spec.workload.digest;
        (&self.digest, &last.digest, &self.fields) == (digest, digest, &last.fields)
            && self.revision == work.revision()
    }

    pub fn job_end(&self) -> Option<JobEnd> {
        JobEnd::of(&self.status.as_ref()?.parse())
    }

    /// Stands in for a Job that has finished, and is not in the member.
    pub fn of_finished_job(work: &Work) -> Option<Self> {
        let end = work.job_end()?;
        let reported = work.status.manifest_statuses.first().cloned().unwrap_or_default();
        let status = reported.status.filter(|status| JobEnd::of(&status.parse()) == Some(end));
        Some(Self {
            uid: reported.identifier.uid,
            status: status.or_else(|| Some(JsonText::of(&end.status()))),
            health: if end == JobEnd::Complete { Health::Healthy } else { Health::Unhealthy },
            ..Self::default()
        })
    }

    /// A namespace that is not ours, and so is not watched.
    pub fn accepted() -> Self {
        Self { health: Health::Healthy, ..Self::default() }
    }
}

impl Watches {
    pub fn new(client: kube::Client, hub_id: &str, queue: Arc<Queue<Task>>) -> Self {
        let part = Part { labels: format!("{HUB_LABEL}={hub_id}"), ..Part::default() };
        Self { client, part, queue, running: Mutex::default(), gone_jobs: Arc::default() }
    }

    pub fn gone_job(&self, id: &Id) -> Option<Arc<Live>> {
        self.gone_jobs.lock().get(id).cloned()
    }

    pub fn forget(&self, id: &Id) {
        self.gone_jobs.lock().remove(id);
    }

    /// The watch of a type, once it has listed. The error says why it cannot be relied on.
    pub async fn of(
        &self,
        info: &ResourceInfo,
        interpretation: &Interpretation,
    ) -> Result<Watch, String> {
        let watch = {
            let mut running = self.running.lock();
            let is_outdated = |(watch, _): &(Watch, _)| {
                watch.interpreter != interpretation.rules
                    || watch.keeps_objects != interpretation.needs_objects()
            };
            if running.get(&info.id).is_some_and(is_outdated) {
                running.remove(&info.id);
            }
            running
                .entry(info.id.clone())
                .or_insert_with(|| self.start(info, interpretation))
                .0
                .clone()
        };
        let mut stale_reason = watch.cache.stale_reason();
        let has_listed = stale_reason.wait_for(|why| *why != Some(StaleReason::Unread));
        let listed = tokio::time::timeout(super::BRIEF, has_listed).await;
        match listed.map(|seen| seen.map(|why| why.clone())) {
            Ok(Ok(None)) => Ok(watch),
            Ok(Ok(Some(why))) => Err(format!("cannot watch {}: {why}", info.id.qualified_name())),
            _ => Err(format!("the member is slow to list {}", info.id.qualified_name())),
        }
    }

    /// Ends the watches of the types that none of these has.
    pub fn keep<'a>(&self, templates: impl Iterator<Item = &'a Template> + Clone) {
        self.running.lock().retain(|id, (watch, _)| {
            let api_version = id.api_version();
            templates.clone().any(|template| {
                template.kind == watch.info.kind && template.api_version == api_version
            })
        });
    }

    fn start(
        &self,
        info: &ResourceInfo,
        interpretation: &Interpretation,
    ) -> (Watch, AbortOnDropHandle<()>) {
        let queue = self.queue.clone();
        let group = info.id.group.clone();
        let kind = info.kind.clone();
        let gone_jobs = self.gone_jobs.clone();
        let on_change = move |name: &Name, was: Option<&Arc<Live>>, now: Option<&Arc<Live>>| {
            let (namespace, name) = name.clone();
            let id =
                Id { group: group.as_str().into(), kind: kind.as_str().into(), namespace, name };
            match (was, now) {
                _ if !is_job(&id) => {}
                (Some(was), None) => _ = gone_jobs.lock().insert(id.clone(), was.clone()),
                _ => _ = gone_jobs.lock().remove(&id),
            }
            queue.push(Task::apply(id));
        };
        let watch = Watch {
            cache: Arc::new(SharedCache::new(Box::new(on_change))),
            info: Arc::new(info.clone()),
            interpreter: interpretation.rules.clone(),
            keeps_objects: interpretation.needs_objects(),
            recent: Arc::default(),
        };
        let source = Source::new(self.client.clone(), &info.id).within(&self.part);
        let own = watch.clone();
        let task =
            tokio::spawn(
                async move { own.cache.follow(&source, |json| Ok(own.summarise(json))).await },
            );
        (watch, AbortOnDropHandle::new(task))
    }
}

impl Watch {
    pub fn get(&self, id: &Id) -> Option<Arc<Live>> {
        self.cache.get(&(id.namespace.clone(), id.name.clone()))
    }

    pub fn note_answer(&self, json: &str) -> Arc<Live> {
        let live = self.summarise(json.as_bytes());
        self.cache.note_answer(json.as_bytes(), live.clone());
        live
    }

    fn summarise(&self, json: &[u8]) -> Arc<Live> {
        let hash = self.recent.hasher.hash_one(json.trim_ascii());
        let summaries = &mut *self.recent.summaries.lock();
        if let Some((_, live)) = summaries.iter().find(|(held, _)| *held == hash) {
            return live.clone();
        }
        let mut object = Value::Object(serde_json::from_slice(json).unwrap_or_default());
        (object["apiVersion"], object["kind"]) =
            (self.info.id.api_version().into(), self.info.kind.clone().into());
        let whole = self.keeps_objects.then(|| JsonText::of(&comparable(&object)));
        let live = Arc::new(Live { object: whole, ..Live::of(&object, &self.interpreter) });
        summaries.truncate(2 * super::CONCURRENT_OBJECTS - 1);
        summaries.push_front((hash, live.clone()));
        live
    }
}

/// Changes whenever a field that we set is changed by someone else. A server that tracks no owners shows any change.
fn fields_digest(object: &Value) -> String {
    let content = || {
        let parts = object
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !["metadata", "status"].contains(&key.as_str()));
        json!([parts.collect::<Vec<_>>(), object["metadata"]["labels"]])
    };
    names::short_hash(&our_entry(object).map_or_else(|| content().to_string(), Value::to_string))
}
