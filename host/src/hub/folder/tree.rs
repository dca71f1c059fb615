//! Reads the manifests under a folder, parsing only the files that have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::manifest::{self, Id};
use crate::files::{Stamp, Writers, git, require_regular};
use crate::json_text::JsonText;
use crate::{text, yaml};

const MOST_ENTRIES: usize = 50_000;
const DEEPEST: usize = 32;
const MOST_BYTES: u64 = 256 << 20;

pub struct Tree {
    root: PathBuf,
    namespace: String,
    reading: Arc<Reading>,
}

/// Paths are relative to the root.
#[derive(Default, PartialEq)]
pub struct Reading {
    pub files: BTreeMap<Arc<Path>, File>,
    /// Why files may be missing from the reading.
    pub problems: Vec<String>,
    /// What git or rsync is doing to the tree.
    pub operation: Option<String>,
    /// The files that are open for writing, and so are taken as they last were.
    pub open: BTreeSet<Arc<Path>>,
    pub commit: Option<String>,
}

#[derive(Clone)]
pub struct File {
    pub stamp: Stamp,
    pub objects: Result<Objects, String>,
}

pub type Objects = Arc<[(Id, JsonText)]>;

pub fn as_text(objects: Vec<(Id, Value)>) -> Objects {
    objects.into_iter().map(|(id, object)| (id, JsonText::of(&object))).collect()
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.stamp == other.stamp
    }
}

struct Walk {
    real_root: PathBuf,
    namespace: String,
    writers: Writers,
    last: Arc<Reading>,
    reading: Reading,
    entries: usize,
    bytes: u64,
}

impl Tree {
    pub fn new(root: PathBuf, namespace: String) -> Self {
        Self { root, namespace, reading: Arc::default() }
    }

    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    /// Returns whether anything has changed.
    pub async fn scan(&mut self, writers: Writers) -> bool {
        let (root, namespace, last) =
            (self.root.clone(), self.namespace.clone(), self.reading.clone());
        let walk = move || {
            // Resolved once, so that a link that is swapped meanwhile cannot give a mixture of two trees.
            let real_root = root.canonicalize().unwrap_or(root);
            let mut walk = Walk {
                real_root,
                namespace,
                writers,
                last,
                reading: Reading::default(),
                entries: 0,
                bytes: 0,
            };
            walk.reading.operation = git::operation_around(&walk.real_root);
            walk.reading.commit = git::commit(&walk.real_root);
            walk.folder(Path::new(""), &mut Vec::new());
            walk.reading
        };
        let reading = tokio::task::spawn_blocking(walk).await;
        let reading = reading.unwrap_or_else(|panic| Reading {
            problems: vec![format!("cannot read the manifests: {panic}")],
            ..Reading::default()
        });
        std::mem::replace(&mut self.reading, Arc::new(reading)) != self.reading
    }
}

impl Walk {
    /// `above` are the folders on the way here, which a link must not lead back to.
    fn folder(&mut self, path: &Path, above: &mut Vec<(u64, u64)>) {
        let real = self.real_root.join(path);
        let mut list = || {
            let metadata = fs::metadata(&real)?;
            if above.contains(&(metadata.dev(), metadata.ino())) {
                return Ok(None);
            }
            if above.len() > DEEPEST {
                return Err(std::io::Error::other(format!(
                    "it lies more than {DEEPEST} folders deep"
                )));
            }
            let entries =
                fs::read_dir(&real)?.take(MOST_ENTRIES + 1).collect::<std::io::Result<Vec<_>>>()?;
            above.push((metadata.dev(), metadata.ino()));
            Ok(Some(entries))
        };
        let entries = match list() {
            Ok(Some(entries)) => entries,
            Ok(None) => return,
            Err(error) => {
                return self.reading.problems.push(text::printable(&format!(
                    "cannot read the folder {}: {error}",
                    real.display()
                )));
            }
        };
        for entry in entries {
            let name = entry.file_name();
            if name.as_encoded_bytes().starts_with(b".") {
                self.note_hidden(&entry.path(), &real);
                continue;
            }
            self.entries += 1;
            if self.entries > MOST_ENTRIES || self.bytes > MOST_BYTES {
                self.reading.problems = vec![format!(
                    "the manifests folder exceeds the limit of {MOST_ENTRIES} entries or {} MiB; move other files out of it, or use a cluster as the hub",
                    MOST_BYTES >> 20
                )];
                break;
            }
            let path = path.join(name);
            // Asking the open folder is twice as fast as resolving a path, but follows no link.
            let metadata = match entry.metadata() {
                Ok(metadata) if !metadata.is_symlink() => Some(metadata),
                _ => fs::metadata(entry.path()).ok(),
            };
            if metadata.as_ref().is_some_and(fs::Metadata::is_dir) {
                self.folder(&path, above);
            } else if is_manifest(&path) {
                self.file(path.into(), metadata.as_ref());
            }
        }
        above.pop();
    }

    fn note_hidden(&mut self, entry: &Path, folder: &Path) {
        let operation = if entry.ends_with(".git") {
            git::operation(folder)
        } else {
            self.writers.transfer(entry, is_manifest)
        };
        self.reading.operation = self.reading.operation.take().or(operation);
    }

    fn file(&mut self, path: Arc<Path>, metadata: Option<&fs::Metadata>) {
        let real = self.real_root.join(&path);
        let (stamp, last) = (Stamp::from(metadata), self.last.files.get(&path));
        self.bytes += metadata.map_or(0, |file| file.len().min(yaml::LARGEST_FILE));
        let unchanged = last.filter(|last| last.stamp == stamp);
        let may_be_open =
            unchanged.is_none() || self.last.open.contains(&path) || self.writers.is_opened(&real);
        let file = if may_be_open && self.writers.is_open_for_writing(&real) {
            self.reading.open.insert(path.clone());
            last.cloned()
        } else if let Some(last) = unchanged {
            Some(last.clone())
        } else {
            let objects = require_regular(&real)
                .and_then(|()| manifest::parse(&yaml::read(&real)?, &self.namespace));
            Some(File {
                stamp,
                objects: objects.map(as_text).map_err(|error| format!("{error:#}")),
            })
        };
        self.reading.files.extend(file.map(|file| (path, file)));
    }
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}
