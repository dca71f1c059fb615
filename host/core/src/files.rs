//! Tells when a folder that people edit has changed and come to rest, and whether anything is still writing to it.

pub mod git;
mod writers;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

pub use self::writers::Writers;

/// An editor's save and a ConfigMap's swap are several steps, none of which must be taken for the result.
pub const SETTLE: Duration = Duration::from_millis(200);

/// Catches what makes no event: network file systems, a replaced folder, and files that links lead to.
const POLL: Duration = Duration::from_secs(5);

/// Changes whenever a file's content may have. Links are followed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stamp(Option<[i64; 6]>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self::from(fs::metadata(path).ok().as_ref())
    }

    pub fn is_of_empty_file(&self) -> bool {
        self.0.is_some_and(|[_, size, ..]| size == 0)
    }
}

impl From<Option<&fs::Metadata>> for Stamp {
    fn from(file: Option<&fs::Metadata>) -> Self {
        let stamp = |file: &fs::Metadata| {
            [
                file.ino().cast_signed(),
                file.size().cast_signed(),
                file.mtime(),
                file.mtime_nsec(),
                file.ctime(),
                file.ctime_nsec(),
            ]
        };
        Self(file.map(stamp))
    }
}

/// Opening a pipe would wait for ever.
pub fn require_regular(path: &Path) -> anyhow::Result<()> {
    let metadata =
        path.metadata().map_err(|error| anyhow::anyhow!("it cannot be read: {error}"))?;
    anyhow::ensure!(metadata.is_file(), "it is not a regular file; remove it");
    Ok(())
}

pub struct Changes {
    folder: Option<PathBuf>,
    depth: RecursiveMode,
    settle: Duration,
    watcher: Option<(RecommendedWatcher, u64)>,
    shared: Arc<ChangesInner>,
}

#[derive(Default)]
struct ChangesInner {
    changed: Notify,
    writers: Writers,
}

impl Changes {
    pub fn new(folder: Option<PathBuf>, depth: RecursiveMode) -> Self {
        let mut changes =
            Self { folder, depth, settle: SETTLE, watcher: None, shared: Arc::default() };
        changes.watch();
        changes
    }

    /// Sets how long the folder must have been quiet.
    #[must_use]
    pub fn settling_in(self, settle: Duration) -> Self {
        Self { settle, ..self }
    }

    /// Completes when the folder is worth another look.
    pub async fn next(&mut self) {
        let changed = &self.shared.changed;
        if tokio::time::timeout(POLL, changed.notified()).await.is_ok() {
            let start = Instant::now();
            while start.elapsed() < 5 * SETTLE
                && tokio::time::timeout(self.settle, changed.notified()).await.is_ok()
            {}
        }
        self.watch();
    }

    pub fn writers(&self) -> Writers {
        self.shared.writers.clone()
    }

    /// A watch follows an inode, so it is made anew when the path leads to another.
    fn watch(&mut self) {
        let Some(folder) = self.folder.as_ref().and_then(|folder| folder.canonicalize().ok())
        else {
            return;
        };
        let Ok(inode) = fs::metadata(&folder).map(|folder| folder.ino()) else { return };
        if self.watcher.as_ref().is_some_and(|(_, watched)| *watched == inode) {
            return;
        }
        self.shared.writers.forget_all();
        let shared = self.shared.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            shared.note(event.unwrap_or_default())
        });
        match watcher.and_then(|mut watcher| watcher.watch(&folder, self.depth).map(|()| watcher)) {
            Ok(watcher) => self.watcher = Some((watcher, inode)),
            Err(error) => {
                tracing::debug!("cannot watch {}, so it is only polled: {error}", folder.display())
            }
        }
    }
}

impl ChangesInner {
    fn note(&self, event: Event) {
        self.writers.note(&event);
        // Our own reads make the other events of this kind.
        let is_read = matches!(event.kind, EventKind::Access(access) if access != AccessKind::Close(AccessMode::Write));
        if !is_read {
            self.changed.notify_one();
        }
    }
}
