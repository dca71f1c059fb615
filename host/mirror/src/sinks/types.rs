//! Learns which types the mirror has, and what they are called.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use moorline_core::object;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_store::storage::{Storage, StorageError};
use tokio::sync::watch;
use tokio::time::Instant;

use super::context::Services;
use crate::checkpoint::Checkpoint;

/// Reading the fleet costs in proportion to its size.
const FLEET_INTERVAL: Duration = Duration::from_millis(500);

pub struct TypeFinder {
    known: HashSet<ResourceType>,
    has_read_storage: bool,
    fleet_changes: watch::Receiver<()>,
    next_fleet_read: Instant,
}

impl TypeFinder {
    pub fn new(services: &Services) -> Self {
        Self {
            known: HashSet::new(),
            has_read_storage: false,
            fleet_changes: services.fleet.changes(),
            next_fleet_read: Instant::now(),
        }
    }

    /// The types that it has not returned before, and a revision up to which no other has changed since `after`.
    pub async fn find(
        &mut self,
        services: &Services,
        after: u64,
    ) -> Result<(Vec<ResourceInfo>, u64), StorageError> {
        let (changed, until) = {
            let activity = services.storage.activity();
            let activity = activity.borrow();
            let changed = activity.changed_after(after).filter(|it| !self.known.contains(it));
            (Vec::from_iter(changed.cloned()), activity.through())
        };
        let mut found = Vec::new();
        if !self.has_read_storage || !changed.is_empty() {
            found = stored(&services.storage, changed, after).await?;
            self.has_read_storage = true;
        }
        // A type that has no objects makes no change.
        if Instant::now() >= self.next_fleet_read
            && self.fleet_changes.has_changed().unwrap_or(false)
        {
            self.fleet_changes.mark_unchanged();
            self.next_fleet_read = Instant::now() + FLEET_INTERVAL;
            found.extend(services.fleet.resources(|_| true));
        }
        let new = found.iter().filter(|info| self.known.insert(info.id.clone()));
        let names = |info: &Arc<ResourceInfo>| ResourceInfo {
            columns: None,
            verbs: Vec::new(),
            ..ResourceInfo::clone(info)
        };
        Ok((new.map(names).collect(), until))
    }
}

/// The types in storage, and those of `changed` that have left it since `after`.
///
/// A checkpoint is stored with a type's first objects, so unlike the fleet's status it is never late.
async fn stored(
    storage: &Storage,
    changed: Vec<ResourceType>,
    after: u64,
) -> Result<Vec<Arc<ResourceInfo>>, StorageError> {
    let mut found = BTreeMap::new();
    for (_, resource, text) in storage.checkpoints().await? {
        if !found.contains_key(&resource)
            && let Ok(Some(checkpoint)) = Checkpoint::read(&text, &resource)
        {
            found.insert(resource, checkpoint.info);
        }
    }
    for resource in changed {
        if !found.contains_key(&resource)
            && let Some(info) = from_history(storage, &resource, after).await?
        {
            found.insert(resource, info.into());
        }
    }
    Ok(found.into_values().collect())
}

async fn from_history(
    storage: &Storage,
    resource: &ResourceType,
    after: u64,
) -> Result<Option<ResourceInfo>, StorageError> {
    let changes = match storage.changes(resource, after).await {
        Err(StorageError::Expired) => return Ok(None),
        read => read?.0.changes,
    };
    let json = changes.first().and_then(|it| it.current.as_ref().or(it.previous.as_ref()));
    let identified = json.and_then(|json| object::identify(json).ok());
    // What only raises the head has no kind.
    Ok(identified.filter(|(identity, _)| !identity.kind.is_empty()).map(|(identity, _)| {
        ResourceInfo {
            id: resource.clone(),
            namespaced: !identity.namespace.is_empty(),
            ..ResourceInfo::usual(&resource.group, &resource.version, &identity.kind)
        }
    }))
}
