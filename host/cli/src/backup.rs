//! Copies a data folder into one archive, also while its host runs, and puts such an archive back.
//!
//! The archive is a gzipped tar of a stamp, a snapshot of each database, and the folder's other lasting files.

use moorline_core::data_dir::{HUB, RECORDS};
use moorline_hub::database::is_companion;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use moorline_core::data_dir::{
    self, AGENTS, DATABASES, DataDir, IDENTITY, PERSISTENT, PROPAGATION, STATE,
};
use rusqlite::{Connection, OpenFlags};
use serde_json::{Map, json};

const STAMP: &str = "backup.json";

/// Where a forced restore leaves what it replaced.
const REPLACED: &str = "before-restore";

pub fn write(root: &Path, out: impl Write) -> Result<()> {
    let is_data_dir = data_dir::load::<Map<_, _>>(&root.join(STATE))?.is_some();
    ensure!(
        is_data_dir,
        "{} is not a data folder that Moorline has run in; pass its --data-dir",
        root.display()
    );
    // The data folder may be the only place that can be written.
    let scratch = tempfile::Builder::new()
        .prefix(".backup-")
        .tempdir_in(root)
        .with_context(|| format!("cannot write to {}", root.display()))?;
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
    data_dir::save(&scratch.path().join(STAMP), &json!({"version": env!("CARGO_PKG_VERSION")}))?;
    archive.append_path_with_name(scratch.path().join(STAMP), STAMP)?;
    // They go first, so that the revisions reserved in the state file are above all of theirs.
    for folder in [DATABASES, HUB, RECORDS] {
        for name in names_in(&root.join(folder))?.iter().filter(|name| name.ends_with(".db")) {
            let database = root.join(folder).join(name);
            let copy = scratch.path().join(name);
            let snapshot = || open(&database)?.execute("VACUUM INTO ?1", [copy.to_string_lossy()]);
            snapshot().with_context(|| format!("cannot copy {}", database.display()))?;
            archive.append_path_with_name(&copy, Path::new(folder).join(name))?;
            fs::remove_file(copy)?;
        }
    }
    for name in PERSISTENT.into_iter().filter(|&name| name != DATABASES) {
        let is_copied = |file: &String| file.ends_with(".db") || is_companion(file);
        let inside = names_in(&root.join(name))?.into_iter().filter(|file| !is_copied(file));
        let inside = inside.map(|file| Path::new(name).join(file));
        for path in inside.chain([name.into()]).filter(|path| root.join(path).is_file()) {
            // The host replaces files by renaming, so what an open one holds now stays whole.
            let file = File::open(root.join(&path))?;
            let mut header = tar::Header::new_gnu();
            let metadata = file.metadata()?;
            header.set_metadata(&metadata);
            archive
                .append_data(&mut header, &path, file.take(metadata.len()))
                .with_context(|| format!("cannot copy {}", path.display()))?;
        }
    }
    Ok(archive.into_inner()?.finish()?.flush()?)
}

/// Whether a backup may take this path: it is free, an empty file or an earlier backup.
pub fn may_replace(path: &Path) -> bool {
    let is_backup = || {
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(path).ok()?));
        let first = archive.entries().ok()?.next()?.ok()?;
        Some(first.path().ok()? == Path::new(STAMP))
    };
    let is_expendable =
        |file: fs::Metadata| file.is_file() && (file.len() == 0 || is_backup() == Some(true));
    path.metadata().ok().is_none_or(is_expendable)
}

/// Nothing in the folder is touched until the whole archive has been unpacked and checked. Returns how many agents wait to
/// be readmitted.
pub fn restore(archive: impl Read, root: &Path, replace: bool) -> Result<usize> {
    let _lock = DataDir::open(root)?;
    let replaced = PERSISTENT.into_iter().chain([PROPAGATION]);
    let held: Vec<_> = replaced.filter(|name| root.join(name).exists()).collect();
    ensure!(
        replace || held.is_empty(),
        "{} already holds data; pass an empty --data-dir, or --force to move that data to {REPLACED}/",
        root.display()
    );
    let unpacked = tempfile::Builder::new().prefix(".restore-").tempdir_in(root)?;
    unpack(archive, unpacked.path()).context("cannot use the backup, so nothing was changed")?;

    // Clients may hold revisions from after the backup, which must not be used again.
    let reserved = |folder: &Path| data_dir::load::<Map<_, _>>(&folder.join(STATE)).ok().flatten();
    if let (Some(present), Some(mut state)) = (reserved(root), reserved(unpacked.path())) {
        let highest = [&present, &state].map(|state| state.get("reserved")?.as_u64());
        state.insert("reserved".into(), highest[0].max(highest[1]).into());
        state.remove("format");
        data_dir::save(&unpacked.path().join(STATE), &state)?;
    }
    // An agent that has been revoked since must stay so, and one that has joined since must get in.
    let identity = |folder: &Path| fs::read(folder.join(IDENTITY)).ok();
    let waiting = if identity(root) == identity(unpacked.path())
        && let Ok(Some(_)) = data_dir::load::<Map<_, _>>(&root.join(AGENTS))
    {
        fs::copy(root.join(AGENTS), unpacked.path().join(AGENTS))?;
        0
    } else {
        moorline_agent::mark_restored(&unpacked.path().join(AGENTS))?
    };
    if !held.is_empty() {
        let aside = root
            .join(REPLACED)
            .join(jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3f").to_string());
        data_dir::create_private(&aside)?;
        held.iter().try_for_each(|name| fs::rename(root.join(name), aside.join(name)))?;
    }
    for name in PERSISTENT.into_iter().filter(|name| unpacked.path().join(name).exists()) {
        fs::rename(unpacked.path().join(name), root.join(name))?;
    }
    File::open(root)?.sync_all()?;
    Ok(waiting)
}

fn unpack(archive: impl Read, into: &Path) -> Result<()> {
    const DAMAGED: &str = "it is cut short, damaged or not from `moorline backup`";
    let mut archive = tar::Archive::new(GzDecoder::new(archive));
    for entry in archive.entries().context(DAMAGED)? {
        let mut entry = entry.context(DAMAGED)?;
        let path = entry.path().context(DAMAGED)?.into_owned();
        let is_plain = entry.header().entry_type().is_file()
            && path.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || !PERSISTENT.iter().chain([&STAMP]).any(|name| path.starts_with(name)) {
            bail!(
                "it holds {}, which is no part of a backup",
                moorline_core::text::printable(&path.to_string_lossy())
            );
        }
        let target = into.join(&path);
        data_dir::create_private(target.parent().unwrap_or(into))?;
        let mut file = tempfile::NamedTempFile::new_in(into)?;
        io::copy(&mut entry, &mut file).context(DAMAGED)?;
        file.persist(&target)?.sync_all()?;
        if path == Path::new(STAMP) {
            data_dir::load::<Map<_, _>>(&target)?;
        }
    }
    // The checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context(DAMAGED)?;
    ensure!(
        into.join(STAMP).exists() && data_dir::load::<Map<_, _>>(&into.join(STATE))?.is_some(),
        DAMAGED
    );
    Ok(())
}

fn open(database: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(std::time::Duration::from_secs(30))?;
    Ok(connection)
}

/// None if it is no folder. Temporary files are left out.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let names =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    names.filter(|name| !name.as_ref().is_ok_and(|name| name.starts_with('.'))).collect()
}
