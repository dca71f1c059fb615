//! Reads the changes of several types as one sequence, by rising revision.
//!
//! It keeps at most one compressed step of each type in memory.

use std::collections::VecDeque;

use moorline_core::object;
use moorline_core::resource::ResourceType;
use moorline_query::Key;
use moorline_sandbox::wit::store;

use super::{CHANGES, Storage, StorageError, explain, request};

pub struct ChangeLog {
    storage: Storage,
    types: Vec<Unread>,
}

/// Every change of one type up to `through` that has not been returned.
struct Unread {
    resource: ResourceType,
    through: u64,
    changes: VecDeque<store::Change>,
}

/// A change that is still compressed.
pub struct LoggedChange {
    /// Its type's place among those that the log was made with.
    pub type_index: usize,
    pub key: Key,
    pub revision: u64,
    previous: Option<Vec<u8>>,
    current: Option<Vec<u8>>,
}

pub struct LogError {
    pub type_index: usize,
    pub cause: StorageError,
}

impl ChangeLog {
    /// Each type comes with the revision after which its changes are wanted.
    pub fn new(storage: Storage, types: impl Iterator<Item = (ResourceType, u64)>) -> Self {
        let unread = |(resource, through)| Unread { resource, through, changes: VecDeque::new() };
        Self { storage, types: types.map(unread).collect() }
    }

    /// None once every change up to `until` has been returned. That must be no later than the storage's activity.
    pub async fn next(&mut self, until: u64) -> Result<Option<LoggedChange>, LogError> {
        for (type_index, unread) in self.types.iter_mut().enumerate() {
            while unread.changes.is_empty() && unread.through < until {
                let read = unread.read(&self.storage, until).await;
                read.map_err(|cause| LogError { type_index, cause })?;
            }
        }
        let fronts = self.types.iter().enumerate();
        let fronts = fronts.filter_map(|(index, it)| Some((it.changes.front()?.revision, index)));
        let Some((revision, type_index)) = fronts.min().filter(|(revision, _)| *revision <= until)
        else {
            return Ok(None);
        };
        Ok(self.types[type_index].changes.pop_front().map(|change| LoggedChange {
            type_index,
            key: request::from_key(change.key),
            revision,
            previous: change.previous,
            current: change.current,
        }))
    }
}

impl Unread {
    async fn read(&mut self, storage: &Storage, until: u64) -> Result<(), StorageError> {
        if storage.0.activity.borrow().is_quiet(&self.resource, self.through) {
            self.through = until;
            return Ok(());
        }
        let backend = storage.backend();
        let page = backend.changes((&self.resource).into(), self.through, CHANGES).await;
        let page = page.map_err(|error| explain(&backend, error))?;
        if page.through <= self.through {
            return Err(StorageError::TooNew);
        }
        self.through = page.through;
        self.changes = page.changes.into();
        Ok(())
    }
}

impl LoggedChange {
    /// The object before the change and after it, as clients see them.
    pub fn unpack(&self) -> Result<[Option<Vec<u8>>; 2], StorageError> {
        let unpack = |body: &Option<Vec<u8>>| {
            let json = body.as_ref().map(|body| object::served(body, self.revision)).transpose();
            json.map_err(|error| StorageError::Unavailable(error.to_string()))
        };
        Ok([unpack(&self.previous)?, unpack(&self.current)?])
    }
}
