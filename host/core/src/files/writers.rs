//! Tells whether a file is open for writing, and whether rsync is at work.
//!
//! Linux knows for certain, but tells only the file's owner. For other files, the folder's events have to do.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind};
use parking_lot::Mutex;

/// Paths are under the folder's real path.
#[derive(Clone, Default)]
pub struct Writers(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    /// Opened by anyone, and not closed since.
    opened: HashSet<PathBuf>,
    /// Written to, and not closed since.
    written: HashSet<PathBuf>,
    has_transfer: bool,
}

impl Writers {
    /// Whether it is worth asking about a file that has not changed.
    pub fn is_opened(&self, path: &Path) -> bool {
        self.0.lock().opened.contains(path)
    }

    pub fn is_open_for_writing(&self, path: &Path) -> bool {
        has_writer(path).unwrap_or_else(|| self.0.lock().written.contains(path))
    }

    /// Says that rsync is at work, if this is a part of a transfer. `is_wanted` tells the files that matter here, whose
    /// transfer counts even if it was cut off.
    pub fn transfer(&self, path: &Path, is_wanted: impl Fn(&Path) -> bool) -> Option<String> {
        let name = path.file_name()?;
        let is_temporary = temporary_name(name).is_some_and(|(file, suffix)| {
            let is_word = suffix.bytes().all(|byte| byte.is_ascii_lowercase());
            (is_wanted(Path::new(file)) && !is_word) || self.is_open_for_writing(path)
        });
        // That is where `--delay-updates` gathers files.
        (is_temporary || name == ".~tmp~").then(|| {
            let path = path.display();
            format!("rsync is at work, since {path} exists; let it finish, or remove that")
        })
    }

    /// Whether one of rsync's temporary files has come or gone since the last call. Most are too brief to be listed.
    pub fn take_transfer(&self) -> bool {
        std::mem::take(&mut self.0.lock().has_transfer)
    }

    pub(super) fn forget_all(&self) {
        *self.0.lock() = Seen::default();
    }

    pub(super) fn note(&self, Event { kind, paths, .. }: &Event) {
        let seen = &mut *self.0.lock();
        for path in paths {
            match kind {
                EventKind::Access(AccessKind::Open(_)) => _ = seen.opened.insert(path.clone()),
                // Only Linux reports the close that ends a write.
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                    seen.written.insert(path.clone());
                }
                EventKind::Access(AccessKind::Close(AccessMode::Write))
                | EventKind::Remove(_)
                | EventKind::Modify(ModifyKind::Name(_)) => {
                    seen.opened.remove(path);
                    seen.written.remove(path);
                    seen.has_transfer |= path.file_name().and_then(temporary_name).is_some();
                }
                EventKind::Access(AccessKind::Close(_)) => _ = seen.opened.remove(path),
                _ => {}
            }
        }
    }
}

/// rsync receives `FILE` as `.FILE.SUFFIX`, with six random letters and digits.
fn temporary_name(name: &OsStr) -> Option<(&str, &str)> {
    let (file, suffix) = name.to_str()?.strip_prefix('.')?.rsplit_once('.')?;
    let is_random = suffix.len() == 6 && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_random.then_some((file, suffix))
}

/// A read lease is refused exactly if some process has the file open for writing. None if we may not ask for one.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no leases")]
fn has_writer(path: &Path) -> Option<bool> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    const F_SETSIG: libc::c_int = 10;
    const NFS: u32 = 0x6969;
    const SMB: [u32; 2] = [0xFF53_4D42, 0xFE53_4D42];

    let file =
        std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let descriptor = file.as_raw_fd();
    // SAFETY: the descriptor is open, and `fstatfs` gets room for its answer. A writer that comes before the file is
    // closed again sends the chosen signal, which unlike the usual SIGIO is ignored.
    let answer = unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        if libc::fstatfs(descriptor, &raw mut system) != 0
            || libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) != 0
        {
            return None;
        }
        // These refuse a lease for reasons of their own.
        if system.f_type as u32 == NFS || SMB.contains(&(system.f_type as u32)) {
            return None;
        }
        libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK)
    };
    if answer == 0 {
        return Some(false);
    }
    (std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)).then_some(true)
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &Path) -> Option<bool> {
    None
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn a_file_that_was_opened_before_the_folder_was_watched_counts() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.yaml");
        let file = File::create(&path).unwrap();
        assert!(Writers::default().is_open_for_writing(&path));
        drop(file);
        // A process that another test is just starting shares our descriptors for a moment.
        let is_closed = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            !Writers::default().is_open_for_writing(&path)
        };
        assert!((0..1000).any(is_closed));
    }

    #[test]
    fn only_what_rsync_would_make_is_a_transfer() {
        let folder = tempfile::tempdir().unwrap();
        for (name, is_transfer) in [
            (".app.yaml.Xq3LmZ", true),
            (".~tmp~", true),
            (".app.yaml.backup", false),
            (".app.yaml.swp", false),
            (".env.Xq3LmZ", false),
        ] {
            let path = folder.path().join(name);
            fs::write(&path, "").unwrap();
            let is_yaml = |file: &Path| file.extension().is_some_and(|it| it == "yaml");
            assert_eq!(
                Writers::default().transfer(&path, is_yaml).is_some(),
                is_transfer,
                "{name}"
            );
        }
    }
}
