//! The plugin folder: which plugins it names, and when it has changed and settled.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// An editor's save and a ConfigMap's swap are several steps, none of which must be taken for the result.
pub const SETTLE: Duration = Duration::from_millis(200);

/// Catches what makes no event: network file systems, a replaced folder, and the files that settings name.
const POLL: Duration = Duration::from_secs(5);

/// After this, a file that is still open for writing is read as it is.
const LONGEST_WRITE: Duration = Duration::from_secs(30);

const MOST_PLUGINS: usize = 256;

/// Changes whenever a file's content may have. Links are followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp(Option<[i64; 6]>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let stamp = |file: fs::Metadata| {
            [
                file.ino().cast_signed(),
                file.size().cast_signed(),
                file.mtime(),
                file.mtime_nsec(),
                file.ctime(),
                file.ctime_nsec(),
            ]
        };
        Self(fs::metadata(path).ok().map(stamp))
    }
}

/// Whether there is such an entry. A dangling link is one: it is a broken file, not a removed one.
pub fn has(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub fn names(folder: &Path) -> io::Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        names.extend(plugin_name(&entry?.path()));
        if names.len() > MOST_PLUGINS {
            return Err(io::Error::other(format!(
                "it holds more than the limit of {MOST_PLUGINS} plugins"
            )));
        }
    }
    Ok(names)
}

fn plugin_name(path: &Path) -> Option<String> {
    let name = path.file_stem().and_then(OsStr::to_str).filter(|name| !name.starts_with('.'))?;
    matches!(path.extension()?.to_str()?, "wasm" | "yaml" | "yml").then(|| name.to_owned())
}

pub struct Changes {
    folder: Option<PathBuf>,
    watcher: Option<(RecommendedWatcher, u64)>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    changed: Notify,
    open_for_writing: Mutex<HashMap<PathBuf, Instant>>,
}

impl Changes {
    pub fn new(folder: Option<PathBuf>) -> Self {
        let mut changes = Self { folder, watcher: None, shared: Arc::default() };
        changes.watch();
        changes
    }

    /// Completes when the folder is worth another look.
    pub async fn next(&mut self) {
        if tokio::time::timeout(POLL, self.shared.changed.notified()).await.is_ok() {
            let start = Instant::now();
            while tokio::time::timeout(SETTLE, self.shared.changed.notified()).await.is_ok()
                && start.elapsed() < 5 * SETTLE
            {}
        }
        self.watch();
    }

    pub fn is_being_written(&self, name: &str) -> bool {
        let mut open = self.shared.open_for_writing.lock();
        open.retain(|_, since| since.elapsed() < LONGEST_WRITE);
        open.keys().any(|path| plugin_name(path).as_deref() == Some(name))
    }

    /// A watch follows an inode, so it is made anew when the path leads to another.
    fn watch(&mut self) {
        let Some(folder) = &self.folder else { return };
        let Ok(inode) = fs::metadata(folder).map(|folder| folder.ino()) else { return };
        if self.watcher.as_ref().is_some_and(|(_, watched)| *watched == inode) {
            return;
        }
        let shared = self.shared.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            shared.note(event.unwrap_or_default())
        });
        match watcher.and_then(|mut watcher| {
            watcher.watch(folder, RecursiveMode::NonRecursive).map(|()| watcher)
        }) {
            Ok(watcher) => self.watcher = Some((watcher, inode)),
            Err(error) => {
                tracing::debug!("cannot watch {}, so it is only polled: {error}", folder.display())
            }
        }
    }
}

impl Shared {
    fn note(&self, event: Event) {
        let paths = event.paths.into_iter().filter(|path| plugin_name(path).is_some());
        let mut open = self.open_for_writing.lock();
        match event.kind {
            // Only Linux reports the close that ends a write.
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                open.extend(paths.map(|path| (path, Instant::now())))
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write))
            | EventKind::Remove(_)
            | EventKind::Modify(ModifyKind::Name(_)) => {
                paths.for_each(|path| _ = open.remove(&path));
            }
            // Our own reads.
            EventKind::Access(_) => return,
            _ => {}
        }
        self.changed.notify_one();
    }
}
