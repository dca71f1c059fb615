//! Records that the host keeps itself, with the versions and conflicts that an API server would give them.

use moorline_client::error::RequestError;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use moorline_client::cache::SharedCache;
use moorline_core::id::{self, Name};
use moorline_core::resource::{ResourceInfo, ResourceType, timestamp};
use moorline_store::local_objects::{DeleteError, LazyJson, LocalObjects};
use parking_lot::Mutex;
use smol_str::ToSmolStr;

use super::writer::{Flush, ToJson, Writer};
use super::{Record, RecordStorage, Spec};

/// What nobody waits for is stored after this long.
const FLUSH: Duration = Duration::from_millis(250);

type RecordCache<S> = SharedCache<Arc<Record<S>>>;

/// With nothing in it, the records are in memory alone. Its lock makes writers take turns.
#[derive(Default)]
pub struct Local(Mutex<Option<Persistence>>);

struct Persistence {
    writer: Arc<Writer>,
    plural: Arc<str>,
    local_objects: LocalObjects,
    resource: ResourceType,
}

impl Local {
    pub fn open<S: Spec>(
        info: ResourceInfo,
        record_storage: &RecordStorage,
        cache: &RecordCache<S>,
    ) -> Result<Self> {
        let writer = match &mut *record_storage.writer.lock() {
            Some(writer) => writer.clone(),
            unopened => {
                let writer = Writer::open(&record_storage.folder, record_storage.sealer.clone())?;
                unopened.insert(writer.into()).clone()
            }
        };
        let plural: Arc<str> = info.id.plural.as_str().into();
        let mut records = Vec::new();
        writer.read(&plural, |record: Record<S>| records.push(record.into_shared()))?;
        let local_objects = record_storage.local_objects.clone();
        let resource = info.id.clone();
        local_objects.register(ResourceInfo {
            verbs: [info.verbs.clone(), vec!["delete".into()]].concat(),
            ..info
        });
        for record in records {
            let name = record.name();
            local_objects.publish_lazy(&resource, name.clone(), Some(record.clone()));
            cache.set(name, Some(record));
        }
        cache.set_stale_reason(None);
        Ok(Self(Mutex::new(Some(Persistence { writer, plural, local_objects, resource }))))
    }

    pub async fn flush(&self, which: Flush) -> Result<(), RequestError> {
        let Some(writer) = self.writer() else { return Ok(()) };
        writer.flush(which).await.map_err(|error| RequestError::Failed(format!("{error:#}")))
    }

    /// Also once more when it is dropped, as the host stops.
    pub async fn keep_flushing(&self) {
        let _at_the_end = self.writer().map(CommitOnDrop);
        let mut was_failing = false;
        loop {
            tokio::time::sleep(FLUSH).await;
            let failure = self.flush(Flush::All).await.err();
            failure.iter().filter(|_| !was_failing).for_each(|error| tracing::error!("{error}"));
            was_failing = failure.is_some();
        }
    }

    fn writer(&self) -> Option<Arc<Writer>> {
        self.0.lock().as_ref().map(|persistence| persistence.writer.clone())
    }

    /// The operator can delete a record through the host's API, as on a cluster.
    pub async fn take_deletions<S: Spec>(&self, cache: &RecordCache<S>) {
        let deletions = self
            .0
            .lock()
            .as_ref()
            .map(|persistence| persistence.local_objects.deletions(&persistence.resource));
        let Some(mut deletions) = deletions else { return };
        while let Some((name, reply)) = deletions.recv().await {
            let held = {
                let persistence = &*self.0.lock();
                cache.get(&name).inspect(|_| commit(persistence, name, None, true, cache))
            };
            let flushed = self.flush(Flush::Decisions).await;
            let deleted = flushed.map_err(|error| DeleteError::Failed(error.to_string()));
            let deleted = deleted
                .and(held.map(|it| it.metadata.uid.to_string()).ok_or(DeleteError::NotFound));
            reply.send(deleted).ok();
        }
    }

    pub fn create<S: Spec>(
        &self,
        mut record: Record<S>,
        cache: &RecordCache<S>,
    ) -> Result<Arc<Record<S>>, RequestError> {
        let persistence = &*self.0.lock();
        if cache.get(&record.name()).is_some() {
            return Err(RequestError::conflict());
        }
        let metadata = &mut record.metadata;
        (metadata.uid, metadata.generation, metadata.resource_version) =
            (id::new_uid().into(), 1, "1".into());
        metadata.creation_timestamp = Some(timestamp(jiff::Timestamp::now()).into());
        let record = record.into_shared();
        commit(persistence, record.name(), Some(record.clone()), true, cache);
        Ok(record)
    }

    pub fn replace<S: Spec>(
        &self,
        mut record: Record<S>,
        is_decision: bool,
        cache: &RecordCache<S>,
    ) -> Result<Arc<Record<S>>, RequestError> {
        let persistence = &*self.0.lock();
        let held = current(&record, cache)?;
        let version = held.metadata.resource_version.parse::<u64>().unwrap_or_default();
        record.metadata.resource_version = (version + 1).to_smolstr();
        record.metadata.generation = held.metadata.generation + u64::from(held.spec != record.spec);
        let record = record.into_shared();
        commit(persistence, record.name(), Some(record.clone()), is_decision, cache);
        Ok(record)
    }

    pub fn delete<S: Spec>(
        &self,
        record: &Record<S>,
        cache: &RecordCache<S>,
    ) -> Result<(), RequestError> {
        let persistence = &*self.0.lock();
        commit(persistence, current(record, cache)?.name(), None, true, cache);
        Ok(())
    }
}

struct CommitOnDrop(Arc<Writer>);

impl Drop for CommitOnDrop {
    fn drop(&mut self) {
        self.0.commit().unwrap_or_else(|error| tracing::error!("{error:#}"));
    }
}

impl<S: Spec> ToJson for Record<S> {
    fn to_json(&self) -> String {
        Self::to_json(self)
    }
}

impl<S: Spec> LazyJson for Record<S> {
    fn json(&self, revision: u64) -> Bytes {
        let mut served = self.clone();
        served.metadata.resource_version = revision.to_smolstr();
        served.to_json().into()
    }
}

fn current<S: Spec>(
    record: &Record<S>,
    cache: &RecordCache<S>,
) -> Result<Arc<Record<S>>, RequestError> {
    let is_current = |held: &Arc<Record<S>>| {
        held.metadata.uid == record.metadata.uid
            && held.metadata.resource_version == record.metadata.resource_version
    };
    cache.get(&record.name()).filter(is_current).ok_or(RequestError::conflict())
}

fn commit<S: Spec>(
    persistence: &Option<Persistence>,
    name: Name,
    record: Option<Arc<Record<S>>>,
    is_decision: bool,
    cache: &RecordCache<S>,
) {
    if let Some(Persistence { writer, plural, local_objects, resource }) = persistence {
        let shown = record.as_ref().map(shown);
        let stored = shown.clone().map(|record| record as Arc<dyn ToJson>);
        writer.note(plural, name.clone(), stored, is_decision);
        let served = shown.map(|record| record as Arc<dyn LazyJson>);
        local_objects.publish_lazy(resource, name.clone(), served);
    }
    cache.set(name, record);
}

fn shown<S: Spec>(record: &Arc<Record<S>>) -> Arc<Record<S>> {
    match record.spec.without_secrets() {
        Some(spec) => Arc::new(Record { spec, ..Record::clone(record) }),
        None => record.clone(),
    }
}
