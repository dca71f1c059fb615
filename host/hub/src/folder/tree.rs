//! Reads the manifests under a folder, parsing only the files that have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use moorline_core::files::{Stamp, Writers, git, require_regular};
use moorline_core::id::Id;
use moorline_core::json_text::JsonText;
use moorline_core::{text, yaml};
use serde_json::Value;

use super::manifest::{self, Namespaces};
use super::truncation::Ending;
use super::weight;

use crate::render::FILE_NAMES;

const IGNORE_FILE: &str = ".moorlineignore";
const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 32;
const MAX_BYTES: u64 = 256 << 20;

pub struct Tree {
    root: PathBuf,
    namespace: String,
    reading: Arc<Reading>,
}

/// Paths are relative to the root.
#[derive(Clone, Default, PartialEq)]
pub struct Reading {
    /// With no link in it.
    pub real_root: PathBuf,
    pub files: BTreeMap<Arc<Path>, File>,
    /// Why files may be missing from the reading.
    pub problems: Vec<String>,
    /// What git or rsync is doing to the tree.
    pub operation: Option<String>,
    /// The files that are open for writing, and so are taken as they last were.
    pub open: BTreeSet<Arc<Path>>,
    pub commit: Option<String>,
    /// The file of each kustomization, by its folder.
    pub kustomizations: BTreeMap<PathBuf, Arc<Path>>,
    pub charts: BTreeSet<PathBuf>,
    /// The files and folders that are there, but are not taken for objects. Some have a fault.
    pub passed_over: BTreeMap<Arc<Path>, Option<String>>,
    /// What the operator may not expect to be passed over.
    pub notes: Vec<String>,
    /// The identities under which objects were declared before the scope of their kind was known.
    pub rescoped: BTreeSet<Id>,
}

impl Reading {
    pub fn is_busy(&self) -> bool {
        self.operation.is_some() || !self.open.is_empty()
    }
}

#[derive(Clone)]
pub struct File {
    /// The memory that its objects take in the hub.
    pub weight: usize,
    pub stamp: Stamp,
    pub objects: Result<Objects, String>,
    pub ending: Option<Ending>,
}

pub type Objects = Arc<[(Id, JsonText)]>;

pub fn as_text(objects: Vec<(Id, Value)>) -> Objects {
    objects.into_iter().map(|(id, object)| (id, JsonText::of(&object))).collect()
}

impl File {
    /// For objects that were not read from it.
    pub fn with(objects: Result<Objects, String>) -> Self {
        Self { weight: 0, stamp: Stamp::from(None), objects, ending: None }
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&(Id, JsonText), &(Id, JsonText))| one.1.is_same(&other.1);
        self.stamp == other.stamp
            && match (&self.objects, &other.objects) {
                (Ok(one), Ok(other)) => {
                    one.len() == other.len() && one.iter().zip(&**other).all(is_same)
                }
                (one, other) => one.as_ref().err() == other.as_ref().err(),
            }
    }
}

struct Walk {
    real_root: PathBuf,
    namespace: String,
    writers: Writers,
    last: Arc<Reading>,
    reading: Reading,
    /// The rules of the folders on the way to the present one.
    ignored: Vec<Gitignore>,
    entries: usize,
    bytes: u64,
    weight: usize,
}

impl Tree {
    pub fn new(root: PathBuf, namespace: String) -> Self {
        Self { root, namespace, reading: Arc::default() }
    }

    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    /// Returns whether anything has changed. It blocks.
    pub fn scan(&mut self, writers: Writers) -> bool {
        // Resolved once, so that a link that is swapped meanwhile cannot give a mixture of two trees.
        let real_root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        let reading = Reading {
            operation: git::operation_around(&real_root),
            commit: git::commit(&real_root),
            real_root: real_root.clone(),
            ..Reading::default()
        };
        let mut walk = Walk {
            real_root,
            namespace: self.namespace.clone(),
            writers,
            last: self.reading.clone(),
            reading,
            ignored: Vec::new(),
            entries: 0,
            bytes: 0,
            weight: 0,
        };
        walk.folder(Path::new(""), &mut Vec::new());
        std::mem::replace(&mut self.reading, Arc::new(walk.reading)) != self.reading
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
            if above.len() > MAX_DEPTH {
                return Err(std::io::Error::other(format!(
                    "it lies more than {MAX_DEPTH} folders deep"
                )));
            }
            let entries =
                fs::read_dir(&real)?.take(MAX_ENTRIES + 1).collect::<std::io::Result<Vec<_>>>()?;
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
        let has_rules = entries.iter().any(|entry| entry.file_name() == IGNORE_FILE);
        let rules = has_rules.then(|| self.ignore_rules(path));
        self.ignored.extend(rules);
        for entry in entries {
            let name = entry.file_name();
            if name.as_encoded_bytes().starts_with(b".") {
                self.note_hidden(&entry.path(), &real);
                continue;
            }
            self.entries += 1;
            if self.entries > MAX_ENTRIES || self.bytes > MAX_BYTES {
                self.reading.problems = vec![format!(
                    "the manifests folder exceeds the limit of {MAX_ENTRIES} entries or {} MiB; move other files out of it, or use a cluster as the hub",
                    MAX_BYTES >> 20
                )];
                break;
            }
            let folder = path;
            let path = path.join(&name);
            // Asking the open folder is twice as fast as resolving a path, but follows no link.
            let metadata = match entry.metadata() {
                Ok(metadata) if !metadata.is_symlink() => Some(metadata),
                _ => fs::metadata(entry.path()).ok(),
            };
            let is_folder = metadata.as_ref().is_some_and(fs::Metadata::is_dir);
            let verdicts = self.ignored.iter().rev().map(|it| it.matched(entry.path(), is_folder));
            if verdicts.filter(|it| !it.is_none()).take(1).any(|it| it.is_ignore()) {
                self.reading.passed_over.insert(path.into(), None);
            } else if is_folder {
                self.folder(&path, above);
            } else {
                if FILE_NAMES.iter().any(|known| name == *known) {
                    self.reading.kustomizations.insert(folder.into(), path.as_path().into());
                } else if name == "Chart.yaml" {
                    self.reading.charts.insert(folder.into());
                }
                if is_manifest(&path) {
                    self.file(path.into(), metadata.as_ref());
                }
            }
        }
        self.ignored.pop_if(|_| has_rules);
        above.pop();
    }

    fn ignore_rules(&mut self, folder: &Path) -> Gitignore {
        let path = folder.join(IGNORE_FILE);
        let real = self.real_root.join(&path);
        if self.writers.is_open_for_writing(&real) {
            self.reading.open.insert(path.into());
        }
        let read = || {
            require_regular(&real)?;
            let mut rules = GitignoreBuilder::new(self.real_root.join(folder));
            for line in yaml::read(&real)?.lines() {
                rules.add_line(None, line)?;
            }
            anyhow::Ok(rules.build()?)
        };
        read().unwrap_or_else(|error| {
            self.reading.problems.push(format!("cannot use {}: {error:#}", real.display()));
            Gitignore::empty()
        })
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
        if self.weight > weight::MAX_OF_FOLDER {
            return;
        }
        let real = self.real_root.join(&path);
        let stamp = Stamp::from(metadata);
        let last = self.last.files.get(&path);
        self.bytes += metadata.map_or(0, |file| file.len().min(yaml::MAX_FILE_BYTES));
        let unchanged = last.filter(|last| last.stamp == stamp);
        let may_be_open =
            unchanged.is_none() || self.last.open.contains(&path) || self.writers.is_opened(&real);
        let file = if may_be_open && self.writers.is_open_for_writing(&real) {
            self.reading.open.insert(path.clone());
            last.cloned()
        } else if let Some(last) = unchanged {
            Some(last.clone())
        } else {
            Some(self.read(&real, stamp))
        };
        self.weight += file.as_ref().map_or(0, |file| file.weight);
        if self.weight > weight::MAX_OF_FOLDER {
            self.reading.problems = vec![format!(
                "the objects of the manifests folder would take more than the limit of {} MiB of memory; move some out of it, or use a cluster as the hub",
                weight::MAX_OF_FOLDER >> 20
            )];
            return;
        }
        self.reading.files.extend(file.map(|file| (path, file)));
    }

    fn read(&self, real: &Path, stamp: Stamp) -> File {
        let text = require_regular(real).and_then(|()| yaml::read(real));
        let ending = text.as_deref().ok().map(Ending::of);
        let mut weight = 0;
        let objects = text.and_then(|text| {
            let objects = manifest::parse(&text, Namespaces::of_hub(&self.namespace))?;
            weight = objects.iter().map(|(_, object)| weight::of(object)).sum();
            Ok(as_text(objects))
        });
        File { weight, stamp, objects: objects.map_err(|error| format!("{error:#}")), ending }
    }
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}
