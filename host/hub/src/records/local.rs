//! Records that the host keeps itself, with the versions and conflicts that an API server would give them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use moorline_client::cache::{Replica, Standing};
use moorline_core::id::{self, Name};
use moorline_core::resource::{ResourceInfo, ResourceType, timestamp};
use moorline_store::local_objects::{DeleteError, Lent, OwnObjects};
use parking_lot::Mutex;

use super::journal::Journal;
use super::{Keeping, Record, Spec};
use crate::error::WriteError;

/// A write outlives the process at once, and a loss of power after this long.
const FLUSH: Duration = Duration::from_secs(1);

type Held<S> = Replica<Arc<Record<S>>>;

/// With nothing in it, the records are in memory alone. Its lock makes writers take turns.
#[derive(Default)]
pub struct Local(Mutex<Option<Lasting>>);

struct Lasting {
    journal: Journal,
    own: OwnObjects,
    resource: ResourceType,
}

impl Local {
    pub fn open<S: Spec>(info: ResourceInfo, keeping: &Keeping, replica: &Held<S>) -> Result<Self> {
        let path = keeping.folder.join(&info.id.plural);
        let (journal, records) = Journal::open::<Record<S>>(path, keeping.vault.clone())?;
        let (own, resource) = (keeping.own.clone(), info.id.clone());
        own.register(ResourceInfo {
            verbs: [info.verbs.clone(), vec!["delete".into()]].concat(),
            ..info
        });
        for (name, record) in records {
            let record = Arc::new(record);
            own.lend(&resource, &name.0, &name.1, Some(record.clone()));
            replica.set(name, Some(record));
        }
        replica.stand(Standing::Current);
        Ok(Self(Mutex::new(Some(Lasting { journal, own, resource }))))
    }

    pub async fn keep_flushing(&self) {
        loop {
            tokio::time::sleep(FLUSH).await;
            let unflushed = self.0.lock().as_mut().and_then(|lasting| lasting.journal.unflushed());
            if let Some(file) = unflushed
                && let Ok(Err(error)) = tokio::task::spawn_blocking(move || file.sync_data()).await
            {
                tracing::error!("cannot flush the hub's records to disk: {error}");
            }
        }
    }

    /// The operator can delete a record through the host's API, as on a cluster.
    pub async fn take_deletions<S: Spec>(&self, replica: &Held<S>) {
        let deletions =
            self.0.lock().as_ref().map(|lasting| lasting.own.deletions(&lasting.resource));
        let Some(mut deletions) = deletions else { return };
        while let Some((name, reply)) = deletions.recv().await {
            let lasting = &mut *self.0.lock();
            let held = replica.get(&name).ok_or(DeleteError::NotFound);
            let deleted = held.and_then(|held| match commit(lasting, name, None, replica) {
                Ok(()) => Ok(held.metadata.uid.clone()),
                Err(error) => Err(DeleteError::Failed(error.to_string())),
            });
            reply.send(deleted).ok();
        }
    }

    pub fn create<S: Spec>(
        &self,
        mut record: Record<S>,
        replica: &Held<S>,
    ) -> Result<Arc<Record<S>>, WriteError> {
        let lasting = &mut *self.0.lock();
        if replica.get(&record.name()).is_some() {
            return Err(WriteError::Conflict);
        }
        let metadata = &mut record.metadata;
        (metadata.uid, metadata.generation, metadata.resource_version) =
            (id::new_uid(), 1, "1".into());
        metadata.creation_timestamp = Some(timestamp(jiff::Timestamp::now()));
        let record = Arc::new(record);
        commit(lasting, record.name(), Some(record.clone()), replica).map(|()| record)
    }

    pub fn replace<S: Spec>(
        &self,
        mut record: Record<S>,
        replica: &Held<S>,
    ) -> Result<Arc<Record<S>>, WriteError> {
        let lasting = &mut *self.0.lock();
        let held = current(&record, replica)?;
        let version = held.metadata.resource_version.parse::<u64>().unwrap_or_default();
        record.metadata.resource_version = (version + 1).to_string();
        record.metadata.generation = held.metadata.generation + u64::from(held.spec != record.spec);
        let record = Arc::new(record);
        commit(lasting, record.name(), Some(record.clone()), replica).map(|()| record)
    }

    pub fn delete<S: Spec>(&self, record: &Record<S>, replica: &Held<S>) -> Result<(), WriteError> {
        let lasting = &mut *self.0.lock();
        commit(lasting, current(record, replica)?.name(), None, replica)
    }
}

impl<S: Spec> Lent for Record<S> {
    fn json(&self, revision: u64) -> Bytes {
        let mut served = self.clone();
        served.metadata.resource_version = revision.to_string();
        served.to_json().into()
    }
}

fn current<S: Spec>(record: &Record<S>, replica: &Held<S>) -> Result<Arc<Record<S>>, WriteError> {
    let is_current = |held: &Arc<Record<S>>| {
        held.metadata.uid == record.metadata.uid
            && held.metadata.resource_version == record.metadata.resource_version
    };
    replica.get(&record.name()).filter(is_current).ok_or(WriteError::Conflict)
}

/// Nobody acts on a record before the journal has it.
fn commit<S: Spec>(
    lasting: &mut Option<Lasting>,
    name: Name,
    record: Option<Arc<Record<S>>>,
    replica: &Held<S>,
) -> Result<(), WriteError> {
    if let Some(Lasting { journal, own, resource }) = lasting {
        let shown = record.as_ref().map(shown);
        let all =
            || replica.all().iter().map(|record| (record.name(), self::shown(record))).collect();
        journal
            .append(&name, shown.as_ref(), all)
            .map_err(|error| WriteError::Failed(format!("{error:#}")))?;
        own.lend(resource, &name.0, &name.1, shown.map(|record| record as Arc<dyn Lent>));
    }
    replica.set(name, record);
    Ok(())
}

fn shown<S: Spec>(record: &Arc<Record<S>>) -> Arc<Record<S>> {
    match record.spec.without_secrets() {
        Some(spec) => Arc::new(Record { spec, ..Record::clone(record) }),
        None => record.clone(),
    }
}
