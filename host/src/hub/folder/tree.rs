//! Reads the manifests under a folder, parsing only the files that have changed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::manifest::{self, Id};
use crate::files::{Stamp, require_regular};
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
    /// Whether a file is still being written.
    pub is_busy: bool,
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
    being_written: Vec<PathBuf>,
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

    /// Returns whether anything has changed. A file that is `being_written` is taken as it last was.
    pub async fn scan(&mut self, being_written: Vec<PathBuf>) -> bool {
        let (root, namespace, last) =
            (self.root.clone(), self.namespace.clone(), self.reading.clone());
        let walk = move || {
            // Resolved once, so that a link that is swapped meanwhile cannot give a mixture of two trees.
            let real_root = root.canonicalize().unwrap_or(root);
            let mut walk = Walk {
                real_root,
                namespace,
                being_written,
                last,
                reading: Reading::default(),
                entries: 0,
                bytes: 0,
            };
            let lock = walk
                .real_root
                .ancestors()
                .map(|folder| folder.join(".git/index.lock"))
                .find(|lock| lock.exists());
            walk.reading.problems.extend(lock.map(|lock| {
                format!("git is at work, so nothing is removed until {} is gone", lock.display())
            }));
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
                continue;
            }
            self.entries += 1;
            if self.entries > MOST_ENTRIES || self.bytes > MOST_BYTES {
                self.reading.problems = vec![format!(
                    "the manifests folder exceeds the limit of {MOST_ENTRIES} entries or {} MiB, so nothing is removed; move other files out of it, or use a cluster as the hub",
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
            } else if path.extension().is_some_and(|extension| {
                ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
            }) {
                self.file(path.into(), metadata.as_ref());
            }
        }
        above.pop();
    }

    fn file(&mut self, path: Arc<Path>, metadata: Option<&fs::Metadata>) {
        let real = self.real_root.join(&path);
        let (stamp, last) = (Stamp::from(metadata), self.last.files.get(&path));
        self.bytes += metadata.map_or(0, |file| file.len().min(yaml::LARGEST_FILE));
        let file = if self.being_written.contains(&real) {
            self.reading.is_busy = true;
            last.cloned()
        } else if let Some(last) = last.filter(|last| last.stamp == stamp) {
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
