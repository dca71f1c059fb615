//! The files that one render may read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use moorline_core::files::Stamp;
use sha2::{Digest, Sha256};

const MAX_FILES: usize = 50_000;
const MAX_BYTES: u64 = 256 << 20;

/// Paths are real, and relative to the root.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    tops: BTreeSet<PathBuf>,
    pub files: BTreeMap<PathBuf, Stamp>,
}

/// Where `path` really is, relative to `root`, which is real.
pub fn resolve(root: &Path, path: &Path) -> Result<PathBuf> {
    let shown = path.display();
    let real = root.join(path).canonicalize();
    let real = real.map_err(|error| {
        anyhow!("`{shown}` cannot be found ({}); put it back, or correct the path", error.kind())
    })?;
    let inside = real.strip_prefix(root).ok().map(PathBuf::from);
    inside.with_context(|| format!("`{shown}` leads out of the hub's folder; copy it in"))
}

impl Inputs {
    /// All that is under these files and folders.
    pub fn list(root: &Path, tops: BTreeSet<PathBuf>) -> Result<Self> {
        let mut unvisited: Vec<_> = tops.iter().cloned().collect();
        let mut folders = BTreeSet::new();
        let mut files = BTreeMap::new();
        let mut bytes = 0;
        while let Some(path) = unvisited.pop() {
            let metadata = fs::symlink_metadata(root.join(&path)).ok();
            match &metadata {
                _ if path.ends_with(".git") => {}
                Some(link) if link.is_symlink() && root.join(&path).exists() => {
                    unvisited.push(resolve(root, &path)?);
                    files.insert(path, Stamp::from(Some(link)));
                }
                Some(folder) if folder.is_dir() && folders.insert(path.clone()) => {
                    for entry in fs::read_dir(root.join(&path))? {
                        unvisited.push(path.join(entry?.file_name()));
                    }
                }
                Some(file) if file.is_file() => {
                    bytes += file.len();
                    files.insert(path, Stamp::from(Some(file)));
                }
                _ => {}
            }
            ensure!(
                files.len() + folders.len() <= MAX_FILES && bytes <= MAX_BYTES,
                "it has more than the limit of {MAX_FILES} files or {} MiB; move others out of it",
                MAX_BYTES >> 20
            );
        }
        Ok(Self { tops, files })
    }

    pub fn is_current(&self, root: &Path) -> bool {
        Self::list(root, self.tops.clone()).is_ok_and(|now| now == *self)
    }

    /// Of content and `name` only, so it is the same in another checkout. A file with no name does not count.
    pub fn digest(&self, root: &Path, name: impl Fn(&Path) -> Option<&Path>) -> Result<String> {
        let mut hasher = Sha256::new();
        let files = self.files.keys().filter(|path| root.join(path).is_file());
        for (path, name) in files.filter_map(|path| Some((path, name(path)?))) {
            let content = fs::read(root.join(path));
            hasher.update(Sha256::digest(name.as_os_str().as_encoded_bytes()));
            hasher.update(Sha256::digest(
                content.with_context(|| format!("cannot read {}", path.display()))?,
            ));
        }
        Ok(hex::encode(hasher.finalize()))
    }
}
