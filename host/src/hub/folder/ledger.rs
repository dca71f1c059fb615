//! A folder's objects, with their UIDs and generations, and what a reading of the files does to them. It does no I/O.
//!
//! An object goes only when a stable, error-free reading lacks it. If it went with its whole folder, or the tree is
//! empty or another one, or its type looks mistyped, it stays until the operator confirms.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::Id;
use super::tree::{Objects, Reading};
use super::typos;
use crate::hub::{WriteError, uid_of};
use crate::json_text::JsonText;
use crate::text;

pub struct Ledger {
    /// The folder that the objects came from.
    pub root: PathBuf,
    pub entries: BTreeMap<Id, Entry>,
    /// What each file held when it was last taken in, which need not be hashed again.
    taken: HashMap<Arc<Path>, Objects>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub uid: String,
    pub generation: u64,
    pub created: String,
    /// Keyed hashes of all that was declared, and of the part that makes a generation.
    pub digests: [String; 2],
    /// None for an object that a controller made.
    pub file: Option<PathBuf>,
    /// None if its content was not kept across a restart, and its file has not been read since.
    #[serde(skip)]
    pub object: Option<Arc<Value>>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub problems: Vec<String>,
    pub unconfirmed: BTreeMap<Id, &'static str>,
}

impl Ledger {
    pub fn new(root: PathBuf) -> Self {
        Self::restored(root, BTreeMap::new())
    }

    pub fn restored(root: PathBuf, entries: BTreeMap<Id, Entry>) -> Self {
        Self { root, entries, taken: HashMap::new() }
    }

    pub fn take_in(
        &mut self,
        root: &Path,
        reading: &Reading,
        is_stable: bool,
        digest: impl Fn(&Value) -> String,
    ) -> Outcome {
        let shown = |path: &Path| text::printable(&root.join(path).to_string_lossy());
        let (mut problems, mut declared) =
            (reading.problems.clone(), BTreeMap::<&Id, Vec<(&Arc<Path>, &JsonText)>>::new());
        for (path, file) in &reading.files {
            match &file.objects {
                Err(cause) => problems.push(text::printable(&format!(
                    "cannot use {}: {cause}; its last good objects stay",
                    shown(path)
                ))),
                // That is how a file looks for a moment while it is saved, and for good if saving it failed.
                Ok(objects)
                    if objects.is_empty()
                        && self
                            .entries
                            .values()
                            .any(|entry| entry.file.as_deref() == Some(&**path)) =>
                {
                    problems.push(format!(
                        "{} is empty; its last good objects stay until it is filled or removed",
                        shown(path)
                    ));
                }
                Ok(objects) => objects
                    .iter()
                    .for_each(|(id, object)| declared.entry(id).or_default().push((path, object))),
            }
        }
        let readable = reading
            .files
            .iter()
            .filter_map(|(path, file)| Some((path.clone(), file.objects.clone().ok()?)));
        let mut taken: HashMap<_, _> = readable.collect();
        let earlier = std::mem::take(&mut self.taken);
        for (&id, places) in &declared {
            match places[..] {
                [(path, _)]
                    if earlier
                        .get(path)
                        .zip(taken.get(path))
                        .is_some_and(|(earlier, now)| Arc::ptr_eq(earlier, now)) => {}
                [(path, object)] => {
                    self.put(id.clone(), object.parse(), Some(path.to_path_buf()), &digest)
                }
                [(one, _), (other, _), ..] => {
                    places.iter().for_each(|(path, _)| _ = taken.remove(*path));
                    problems.push(format!(
                        "{id} is in both {} and {}; remove one",
                        shown(one),
                        shown(other)
                    ));
                }
                [] => {}
            }
        }
        self.taken = taken;
        let mut unconfirmed = BTreeMap::new();
        if is_stable && !reading.is_busy && problems.is_empty() {
            let mistyped = typos::suspects(&self.entries, |id| declared.contains_key(id));
            self.entries.retain(|id, entry| {
                let Some(file) = entry.file.as_ref().filter(|_| !declared.contains_key(id)) else {
                    return true;
                };
                let doubt = match file.parent() {
                    _ if self.root != root => "it came from another folder than the present one",
                    _ if declared.is_empty() => "the folder holds no object at all",
                    Some(folder) if !reading.files.keys().any(|path| path.starts_with(folder)) => {
                        "its whole subfolder is missing or empty"
                    }
                    _ if mistyped.contains(id) => {
                        "its `kind`, `apiVersion` or `namespace` may have been mistyped"
                    }
                    _ => return false,
                };
                unconfirmed.insert(id.clone(), doubt);
                true
            });
            if unconfirmed.is_empty() {
                root.clone_into(&mut self.root);
            }
        }
        Outcome { problems, unconfirmed }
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
            let created = crate::resource::timestamp(jiff::Timestamp::now());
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
        entry.generation += u64::from(entry.digests[1] != digests[1]);
        entry.digests = digests;
        let metadata = &mut object["metadata"];
        (metadata["uid"], metadata["generation"]) =
            (entry.uid.clone().into(), entry.generation.into());
        metadata["creationTimestamp"] = entry.created.clone().into();
        // A file may state a status, as an import's source does. Otherwise the controllers' stays.
        if let Some(status) = entry
            .object
            .as_ref()
            .and_then(|held| held.get("status"))
            .filter(|_| object.get("status").is_none())
        {
            object["status"] = status.clone();
        }
        entry.object = Some(Arc::new(object));
    }

    pub fn set_status(
        &mut self,
        object: &Value,
        status: Value,
    ) -> Result<(Id, Arc<Value>), WriteError> {
        let id = self.find(object)?;
        let held = self
            .entries
            .get_mut(&id)
            .and_then(|entry| entry.object.as_mut())
            .ok_or(WriteError::Conflict)?;
        Arc::make_mut(held)["status"] = status;
        Ok((id, held.clone()))
    }

    pub fn create(
        &mut self,
        object: Value,
        digest: impl Fn(&Value) -> String,
    ) -> Result<(), WriteError> {
        let id = Id::of(&object).map_err(|error| WriteError::Failed(error.to_string()))?;
        if self.entries.contains_key(&id) {
            return Err(WriteError::Conflict);
        }
        self.put(id, object, None, digest);
        Ok(())
    }

    pub fn patch(
        &mut self,
        object: &Value,
        patch: &Value,
        digest: impl Fn(&Value) -> String,
    ) -> Result<(), WriteError> {
        let id = self.find_made(object)?;
        let mut patched =
            Value::clone(self.entries[&id].object.as_ref().ok_or(WriteError::Conflict)?);
        json_patch::merge(&mut patched, patch);
        if Id::of(&patched).ok().as_ref() != Some(&id) {
            return Err(WriteError::Failed(format!("a patch cannot rename {id}")));
        }
        self.put(id, patched, None, digest);
        Ok(())
    }

    pub fn delete(&mut self, object: &Value) -> Result<(), WriteError> {
        self.find_made(object).map(|id| _ = self.entries.remove(&id))
    }

    fn find(&self, object: &Value) -> Result<Id, WriteError> {
        Id::of(object)
            .ok()
            .filter(|id| self.entries.get(id).is_some_and(|entry| entry.uid == uid_of(object)))
            .ok_or(WriteError::Conflict)
    }

    fn find_made(&self, object: &Value) -> Result<Id, WriteError> {
        let id = self.find(object)?;
        match &self.entries[&id].file {
            Some(file) => Err(WriteError::Failed(text::printable(&format!(
                "{id} is defined by {}; change it there",
                file.display()
            )))),
            None => Ok(id),
        }
    }
}

pub fn new_uid() -> String {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string()
}

#[cfg(test)]
mod tests {
    use super::super::manifest;
    use super::super::tree::{File, as_text};
    use super::*;
    use crate::files::Stamp;

    /// Each file is such as `dir/a.yaml=a,b`; `!` stands for one that does not parse.
    fn reading(files: &str) -> Reading {
        let file = |file: &str| {
            let (path, names) = file.split_once('=').unwrap();
            let documents = names.split_terminator(',').map(|name| {
                let (name, size) = name.split_once(':').unwrap_or((name, "1"));
                format!("---\n{{apiVersion: v1, kind: Thing, metadata: {{name: {name}}}, size: {size}}}\n")
            });
            let objects = if names == "!" {
                Err("line 1".into())
            } else {
                Ok(as_text(manifest::parse(&documents.collect::<String>(), "").unwrap()))
            };
            (Path::new(path).into(), File { stamp: Stamp::of(Path::new("")), objects })
        };
        Reading { files: files.split_whitespace().map(file).collect(), ..Reading::default() }
    }

    fn started() -> Ledger {
        let mut ledger = Ledger::new("/hub".into());
        ledger.take_in(
            Path::new("/hub"),
            &reading("a.yaml=a,b sub/c.yaml=c sub/d.yaml=d"),
            true,
            Value::to_string,
        );
        ledger
    }

    #[test]
    fn an_absence_counts_only_when_nothing_casts_doubt_on_it() {
        let busy = Reading { is_busy: true, ..reading("a.yaml=a sub/c.yaml=c") };
        for (case, root, now, is_stable, left, problems, unconfirmed) in [
            ("removed", "/hub", reading("a.yaml=a sub/c.yaml=c"), true, "ac", 0, 0),
            ("not yet stable", "/hub", reading("a.yaml=a sub/c.yaml=c"), false, "abcd", 0, 0),
            ("a file is being written", "/hub", busy, true, "abcd", 0, 0),
            (
                "another file is broken",
                "/hub",
                reading("a.yaml=a sub/c.yaml=!"),
                true,
                "abcd",
                1,
                0,
            ),
            (
                "an emptied file",
                "/hub",
                reading("a.yaml= sub/c.yaml=c sub/d.yaml=d new.yaml="),
                true,
                "abcd",
                1,
                0,
            ),
            ("a duplicate", "/hub", reading("a.yaml=a sub/c.yaml=c,a"), true, "abcd", 1, 0),
            ("moved", "/hub", reading("all.yaml=a,b,c,d"), true, "abcd", 0, 0),
            ("a missing subfolder", "/hub", reading("a.yaml=a"), true, "acd", 0, 2),
            ("an empty tree", "/hub", reading(""), true, "abcd", 0, 4),
            ("another tree", "/other", reading("a.yaml=a sub/c.yaml=c"), true, "abcd", 0, 2),
        ] {
            let mut ledger = started();
            let outcome = ledger.take_in(Path::new(root), &now, is_stable, Value::to_string);
            let names: String = ledger.entries.keys().map(|id| id.name.as_str()).collect();
            assert_eq!(
                (names.as_str(), outcome.problems.len(), outcome.unconfirmed.len()),
                (left, problems, unconfirmed),
                "{case}"
            );
        }
    }

    #[test]
    fn an_object_keeps_its_uid_and_status_and_only_new_content_is_a_new_generation() {
        let mut ledger = started();
        let first =
            |ledger: &Ledger| ledger.entries.values().next().unwrap().object.clone().unwrap();
        let before = first(&ledger);
        ledger.set_status(&before, "fine".into()).unwrap();
        for (files, generation) in [("moved.yaml=a", 1), ("moved.yaml=a:2", 2), ("moved.yaml=!", 2)]
        {
            ledger.take_in(Path::new("/hub"), &reading(files), false, Value::to_string);
            let now = first(&ledger);
            assert_eq!(
                (uid_of(&now), &now["metadata"]["generation"], &now["status"]),
                (uid_of(&before), &generation.into(), &"fine".into())
            );
        }
        assert!(
            matches!(ledger.delete(&before), Err(WriteError::Failed(why)) if why.contains("moved.yaml"))
        );
    }
}
