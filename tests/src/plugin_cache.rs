//! Carries compiled built-in plugins from one data folder to the next, so that each build compiles them once.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::paths;

/// Copies what earlier runs of `program` compiled into `data_dir`.
pub(crate) fn seed(program: &Path, data_dir: &Path) -> Result<()> {
    let (_lock, store) = open(program)?;
    paths::copy_files(&store, &data_dir.join("cache"))
}

/// Keeps what a host that now serves has compiled.
pub(crate) fn collect(program: &Path, data_dir: &Path) -> Result<()> {
    let (_lock, store) = open(program)?;
    let cache = data_dir.join("cache");
    if cache.is_dir() { paths::copy_files(&cache, &store) } else { Ok(()) }
}

/// Locks the store, and empties it if another build filled it.
fn open(program: &Path) -> Result<(fs::File, PathBuf)> {
    let root = paths::target_dir()?.join("lab/compiled");
    let lock = paths::lock(&root)?;
    let build = fs::metadata(program)?;
    let store = root.join(format!("builds/{}-{}", build.mtime(), build.size()));
    if !store.exists() {
        let _ = fs::remove_dir_all(root.join("builds"));
        fs::create_dir_all(&store)?;
    }
    Ok((lock, store))
}
