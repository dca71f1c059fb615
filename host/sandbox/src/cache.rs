//! Keeps compiled components on disk, so that a restart compiles nothing.
//!
//! A file is wasmtime's own artifact followed by its SHA-256. The cache is only ever a shortcut: whatever is missing,
//! damaged or from another engine is compiled again.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use moorline_core::data_dir;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

const MAX_FILES: usize = 128;
const MAX_BYTES: u64 = 1 << 30;
const CHECKSUM_LENGTH: u64 = 32;

pub fn compile(
    engine: &Engine,
    folder: Option<&Path>,
    wasm: &[u8],
    digest: &str,
) -> wasmtime::Result<Component> {
    let Some(folder) = folder else { return Component::new(engine, wasm) };
    let path = path(engine, folder, digest);
    if let Some(component) = load(engine, &path) {
        return Ok(component);
    }
    let component = Component::new(engine, wasm)?;
    let mut artifact = component.serialize()?;
    artifact.extend(Sha256::digest(&artifact));
    if let Err(error) = data_dir::replace(&path, &artifact) {
        tracing::warn!("cannot cache a compiled plugin in {}: {error}", folder.display());
    }
    evict(folder);
    // Mapped from the file, code that never runs takes no memory.
    Ok(load(engine, &path).unwrap_or(component))
}

fn path(engine: &Engine, folder: &Path, digest: &str) -> PathBuf {
    let mut engine_id = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut engine_id);
    folder.join(format!(
        "{}-{:016x}.cwasm",
        digest.trim_start_matches("sha256:"),
        engine_id.finish()
    ))
}

#[expect(unsafe_code, reason = "wasmtime cannot check native code that it loads")]
fn load(engine: &Engine, path: &Path) -> Option<Component> {
    let file = File::open(path).ok()?;
    if !is_intact(&file)? {
        return None;
    }
    // Eviction goes by this time. If it cannot be set, the file is merely evicted sooner.
    file.set_modified(SystemTime::now()).ok();
    // SAFETY: the file is what `compile` wrote, by its checksum, in a folder that only this user can write. Files there
    // are replaced by renaming and never changed in place, so the mapping stays as it is.
    unsafe { Component::deserialize_file(engine, path) }.ok()
}

fn is_intact(mut file: &File) -> Option<bool> {
    let mut artifact = file.take(file.metadata().ok()?.len().checked_sub(CHECKSUM_LENGTH)?);
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = artifact.read(&mut buffer).ok()? {
        hasher.update(&buffer[..length]);
    }
    let mut checksum = Vec::new();
    file.read_to_end(&mut checksum).ok()?;
    Some(checksum == hasher.finalize()[..])
}

fn evict(folder: &Path) {
    let described = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(described).collect();
    files.sort_unstable();
    let mut kept_bytes = 0;
    for (newer, (_, bytes, path)) in files.into_iter().rev().enumerate() {
        kept_bytes += bytes;
        if newer >= MAX_FILES || kept_bytes > MAX_BYTES {
            fs::remove_file(path).ok();
        }
    }
}
