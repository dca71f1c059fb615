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

use super::journal::Journal;
use super::{Record, RecordStorage, Spec};

/// A write outlives the process at once, and a loss of power after this long.
const FLUSH: Duration = Duration::from_secs(1);

type RecordCache<S> = SharedCache<Arc<Record<S>>>;

/// With nothing in it, the records are in memory alone. Its lock makes writers take turns.
#[derive(Default)]
pub struct Local(Mutex<Option<Persistence>>);

struct Persistence {
    journal: Journal,
    local_objects: LocalObjects,
    resource: ResourceType,
}

impl Local {
    pub fn open<S: Spec>(
        info: ResourceInfo,
        record_storage: &RecordStorage,
        cache: &RecordCache<S>,
    ) -> Result<Self> {
        let path = record_storage.folder.join(&info.id.plural);
        let (journal, records) = Journal::open::<Record<S>>(path, record_storage.sealer.clone())?;
        let local_objects = record_storage.local_objects.clone();
        let resource = info.id.clone();
        local_objects.register(ResourceInfo {
            verbs: [info.verbs.clone(), vec!["delete".into()]].concat(),
            ..info
        });
        for (name, record) in records {
            let record = record.into_shared();
            local_objects.publish_lazy(&resource, &name.0, &name.1, Some(record.clone()));
            cache.set(name, Some(record));
        }
        cache.set_stale_reason(None);
        Ok(Self(Mutex::new(Some(Persistence { journal, local_objects, resource }))))
    }

    pub async fn keep_flushing(&self) {
        loop {
            tokio::time::sleep(FLUSH).await;
            let unflushed =
                self.0.lock().as_mut().and_then(|persistence| persistence.journal.unflushed());
            if let Some(file) = unflushed
                && let Ok(Err(error)) = tokio::task::spawn_blocking(move || file.sync_data()).await
            {
                tracing::error!("cannot flush the hub's records to disk: {error}");
            }
        }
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
            let persistence = &mut *self.0.lock();
            let held = cache.get(&name).ok_or(DeleteError::NotFound);
            let deleted = held.and_then(|held| match commit(persistence, name, None, cache) {
                Ok(()) => Ok(held.metadata.uid.clone()),
                Err(error) => Err(DeleteError::Failed(error.to_string())),
            });
            reply.send(deleted).ok();
        }
    }

    pub fn create<S: Spec>(
        &self,
        mut record: Record<S>,
        cache: &RecordCache<S>,
    ) -> Result<Arc<Record<S>>, RequestError> {
        let persistence = &mut *self.0.lock();
        if cache.get(&record.name()).is_some() {
            return Err(RequestError::conflict());
        }
        let metadata = &mut record.metadata;
        (metadata.uid, metadata.generation, metadata.resource_version) =
            (id::new_uid(), 1, "1".into());
        metadata.creation_timestamp = Some(timestamp(jiff::Timestamp::now()));
        let record = record.into_shared();
        commit(persistence, record.name(), Some(record.clone()), cache).map(|()| record)
    }

    pub fn replace<S: Spec>(
        &self,
        mut record: Record<S>,
        cache: &RecordCache<S>,
    ) -> Result<Arc<Record<S>>, RequestError> {
        let persistence = &mut *self.0.lock();
        let held = current(&record, cache)?;
        let version = held.metadata.resource_version.parse::<u64>().unwrap_or_default();
        record.metadata.resource_version = (version + 1).to_string();
        record.metadata.generation = held.metadata.generation + u64::from(held.spec != record.spec);
        let record = record.into_shared();
        commit(persistence, record.name(), Some(record.clone()), cache).map(|()| record)
    }

    pub fn delete<S: Spec>(
        &self,
        record: &Record<S>,
        cache: &RecordCache<S>,
    ) -> Result<(), RequestError> {
        let persistence = &mut *self.0.lock();
        commit(persistence, current(record, cache)?.name(), None, cache)
    }
}

impl<S: Spec> LazyJson for Record<S> {
    fn json(&self, revision: u64) -> Bytes {
        let mut served = self.clone();
        served.metadata.resource_version = revision.to_string();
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

/// Nobody acts on a record before the journal has it.
fn commit<S: Spec>(
    persistence: &mut Option<Persistence>,
    name: Name,
    record: Option<Arc<Record<S>>>,
    cache: &RecordCache<S>,
) -> Result<(), RequestError> {
    if let Some(Persistence { journal, local_objects, resource }) = persistence {
        let shown = record.as_ref().map(shown);
        let all =
            || cache.all().iter().map(|record| (record.name(), self::shown(record))).collect();
        journal
            .append(&name, shown.as_ref(), all)
            .map_err(|error| RequestError::Failed(format!("{error:#}")))?;
        local_objects.publish_lazy(
            resource,
            &name.0,
            &name.1,
            shown.map(|record| record as Arc<dyn LazyJson>),
        );
    }
    cache.set(name, record);
    Ok(())
}

fn shown<S: Spec>(record: &Arc<Record<S>>) -> Arc<Record<S>> {
    match record.spec.without_secrets() {
        Some(spec) => Arc::new(Record { spec, ..Record::clone(record) }),
        None => record.clone(),
    }
}
