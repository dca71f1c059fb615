//! A folder's objects, with their UIDs and generations. It does no I/O.

use moorline_client::error::RequestError;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use moorline_core::id::{Id, new_uid};
use moorline_core::json_text::JsonText;
use moorline_core::text;
use serde_json::Value;

use super::entry::Entry;
use crate::view::uid_of;

/// Each object that the files declare, with every place where it stands.
pub type Places<'a> = BTreeMap<&'a Id, Vec<(&'a Arc<Path>, &'a JsonText)>>;

pub struct ObjectTable {
    /// The folder that the objects came from.
    pub root: PathBuf,
    pub entries: BTreeMap<Id, Entry>,
    /// What each object was last taken in from, which need not be hashed again.
    taken: HashMap<Id, JsonText>,
}

impl ObjectTable {
    pub fn new(root: PathBuf) -> Self {
        Self::restored(root, BTreeMap::new())
    }

    pub fn restored(root: PathBuf, entries: BTreeMap<Id, Entry>) -> Self {
        Self { root, entries, taken: HashMap::new() }
    }

    /// Adds and updates what the files declare. It removes nothing.
    pub fn take_in(&mut self, declared: &Places, digest: impl Fn(&Value) -> String) {
        self.taken.retain(|id, _| declared.contains_key(id));
        for (&id, places) in declared {
            let [(path, object)] = places[..] else { continue };
            let is_taken = self.taken.get(id).is_some_and(|taken| taken.is_same(object))
                && self.entries.get(id).is_some_and(|it| it.file.as_deref() == Some(&**path));
            if !is_taken {
                self.put(id.clone(), object.parse(), Some(path.to_path_buf()), &digest);
                self.taken.insert(id.clone(), object.clone());
            }
        }
    }

    /// Gets back the content that was not kept across a restart, from files that still have the very same.
    pub fn refill(&mut self, declared: &Places, digest: impl Fn(&Value) -> String) {
        let lacking = self.entries.iter().filter(|(_, entry)| entry.object.is_none());
        let found = lacking.filter_map(|(id, entry)| {
            let object = declared.get(id)?.first()?.1.parse();
            (digest(&object) == entry.digests[0]).then(|| (id.clone(), object, entry.file.clone()))
        });
        for (id, object, file) in found.collect::<Vec<_>>() {
            self.put(id, object, file, &digest);
        }
    }

    fn put(
        &mut self,
        id: Id,
        mut object: Value,
        file: Option<PathBuf>,
        digest: impl Fn(&Value) -> String,
    ) {
        let content = object
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !["metadata", "status"].contains(&key.as_str()));
        let digests = [
            digest(&object),
            digest(&content.map(|(key, value)| (key.clone(), value.clone())).collect()),
        ];
        let entry = self.entries.entry(id).or_insert_with(|| {
            let created = moorline_core::resource::timestamp(jiff::Timestamp::now());
            Entry {
                uid: new_uid(),
                generation: 0,
                created,
                digests: Default::default(),
                file: None,
                object: None,
            }
        });
        entry.file = file;
        if entry.digests == digests && entry.object.is_some() {
            return;
        }
        let is_edited = entry.digests[1] != digests[1];
        entry.generation += u64::from(is_edited);
        // The end of a Job's run is final, so the next run needs a status of its own.
        let keeps_status =
            object.get("status").is_none() && !(is_edited && object["kind"] == "Job");
        entry.digests = digests;
        let metadata = &mut object["metadata"];
        (metadata["uid"], metadata["generation"]) =
            (entry.uid.clone().into(), entry.generation.into());
        metadata["creationTimestamp"] = entry.created.clone().into();
        // A file may state a status, as an import's source does. Otherwise the controllers' stays.
        if let Some(status) =
            entry.object.as_ref().and_then(|held| held.get("status")).filter(|_| keeps_status)
        {
            object["status"] = status.clone();
        }
        entry.object = Some(Arc::new(object));
    }

    pub fn set_status(
        &mut self,
        object: &Value,
        status: Value,
    ) -> Result<(Id, Arc<Value>), RequestError> {
        let id = self.find(object)?;
        let held = self
            .entries
            .get_mut(&id)
            .and_then(|entry| entry.object.as_mut())
            .ok_or(RequestError::conflict())?;
        Arc::make_mut(held)["status"] = status;
        Ok((id, held.clone()))
    }

    pub fn create(
        &mut self,
        object: Value,
        digest: impl Fn(&Value) -> String,
    ) -> Result<(), RequestError> {
        let id = Id::of(&object).map_err(|error| RequestError::Failed(error.to_string()))?;
        if self.entries.contains_key(&id) {
            return Err(RequestError::conflict());
        }
        self.put(id, object, None, digest);
        Ok(())
    }

    pub fn patch(
        &mut self,
        object: &Value,
        patch: &Value,
        digest: impl Fn(&Value) -> String,
    ) -> Result<(), RequestError> {
        let id = self.find_made(object)?;
        let mut patched =
            Value::clone(self.entries[&id].object.as_ref().ok_or(RequestError::conflict())?);
        json_patch::merge(&mut patched, patch);
        if Id::of(&patched).ok().as_ref() != Some(&id) {
            return Err(RequestError::Failed(format!("a patch cannot rename {id}")));
        }
        self.put(id, patched, None, digest);
        Ok(())
    }

    pub fn delete(&mut self, object: &Value) -> Result<(), RequestError> {
        self.find_made(object).map(|id| _ = self.entries.remove(&id))
    }

    fn find(&self, object: &Value) -> Result<Id, RequestError> {
        Id::of(object)
            .ok()
            .filter(|id| self.entries.get(id).is_some_and(|entry| entry.uid == uid_of(object)))
            .ok_or(RequestError::conflict())
    }

    fn find_made(&self, object: &Value) -> Result<Id, RequestError> {
        let id = self.find(object)?;
        match &self.entries[&id].file {
            Some(file) => Err(RequestError::Failed(text::printable(&format!(
                "{id} is defined by {}; change it there",
                file.display()
            )))),
            None => Ok(id),
        }
    }
}
