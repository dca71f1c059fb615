//! The data folder: its lock, its layout, and the small stamped files in it.

use std::fmt::Display;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const KUBECONFIG: &str = "kubeconfig";

pub const STATE: &str = "state.json";
pub const DATABASES: &str = "sql";
pub const IDENTITY: &str = "identity.json";
pub const HUB: &str = "hub";
pub const HUB_STAMP: &str = "hub.json";
pub const RECORDS: &str = "records";
pub const RENDERED: &str = "rendered";
pub const PENDING: &str = "pending";
/// It is not backed up: its absence tells propagation that the members may be ahead of its records.
pub const PROPAGATION: &str = "propagation";
const MEMBER_LIST: &str = "members.json";
pub const AGENTS: &str = "agents.json";
const LAST_GOOD: &str = "last-good";

/// What a backup holds. The rest is made anew at each start.
pub const PERSISTENT: [&str; 11] = [
    DATABASES,
    STATE,
    IDENTITY,
    HUB,
    HUB_STAMP,
    RECORDS,
    RENDERED,
    PENDING,
    MEMBER_LIST,
    AGENTS,
    LAST_GOOD,
];

/// The format of the folder's layout and of each JSON file in it.
const FORMAT: u32 = 1;

/// A data folder that this process alone uses, for as long as the value lives.
#[derive(Debug)]
pub struct DataDir {
    root: PathBuf,
    _lock: File,
}

#[derive(Deserialize)]
struct Stamp {
    format: u32,
}

#[derive(Serialize)]
struct Stamped<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl DataDir {
    pub fn open(root: &Path) -> Result<Self> {
        let shown = root.display();
        let unusable = |error| {
            anyhow!(
                "cannot write to the data folder {shown}: {error}; make it writable, or pass another --data-dir"
            )
        };
        // A newer release's folder is refused before anything in it is touched.
        load::<serde_json::Map<_, _>>(&root.join(STATE))?;
        create_private(root).map_err(unusable)?;
        tempfile::tempfile_in(root).map_err(unusable)?;
        let lock =
            File::options().create(true).append(true).open(root.join("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { root: root.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "the data folder {shown} is in use by another moorline; stop that one, or pass another --data-dir"
                )
            }
            Err(TryLockError::Error(error)) => Err(unusable(error)),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.root.join(KUBECONFIG)
    }

    pub fn identity(&self) -> PathBuf {
        self.root.join(IDENTITY)
    }

    /// Its name among several hosts. It is not backed up, since no two may have the same.
    pub fn host(&self) -> PathBuf {
        self.root.join("host.json")
    }

    pub fn state(&self) -> PathBuf {
        self.root.join(STATE)
    }

    /// The objects of a folder hub.
    pub fn hub(&self) -> PathBuf {
        self.root.join(HUB)
    }

    /// The format of those objects. In format 1, it holds them.
    pub fn hub_stamp(&self) -> PathBuf {
        self.root.join(HUB_STAMP)
    }

    /// The bindings and Works of a folder hub.
    pub fn records(&self) -> PathBuf {
        self.root.join(RECORDS)
    }

    /// The last renders of a folder hub's charts, and the scopes of its kinds.
    pub fn rendered(&self) -> PathBuf {
        self.root.join(RENDERED)
    }

    /// For files that are needed only while a program runs.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    /// The members, plugins and objects of a folder hub whose removal waits.
    pub fn pending(&self) -> PathBuf {
        self.root.join(PENDING)
    }

    /// The withdrawals that wait, and the number of the last snapshot.
    pub fn propagation(&self) -> PathBuf {
        self.root.join(PROPAGATION)
    }

    /// How far each sink has got. It is not backed up, since a sink must start over after a restore.
    pub fn sinks(&self) -> PathBuf {
        self.root.join("sinks")
    }

    /// The members that came from the hub.
    pub fn member_list(&self) -> PathBuf {
        self.root.join(MEMBER_LIST)
    }

    /// The invitations and keys of the members' agents.
    pub fn agents(&self) -> PathBuf {
        self.root.join(AGENTS)
    }

    /// Compiled components. They are trusted native code, so they are kept apart from the plugin folder.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn databases(&self) -> PathBuf {
        self.root.join(DATABASES)
    }

    /// The last version of each plugin that worked.
    pub fn last_good_plugins(&self) -> PathBuf {
        self.root.join(LAST_GOOD)
    }
}

/// Reads a file that [`save`] wrote, if it is there.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let shown = path.display();
    let bytes = match fs::read(path) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(None);
        }
        read => read.with_context(|| {
            format!("cannot read {shown}; let this user read it, or pass another --data-dir")
        })?,
    };
    decode(&bytes, shown).map(Some)
}

/// Reads stamped JSON from the place that messages call `shown`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], shown: impl Display) -> Result<T> {
    let damaged = |_| {
        anyhow!("{shown} is damaged; restore it from a backup, or remove it to have it made anew")
    };
    let Stamp { format } = serde_json::from_slice(bytes).map_err(damaged)?;
    if format > FORMAT {
        bail!(
            "{shown} has format {format}, from a newer version of Moorline than this one, which reads format {FORMAT}; \
             upgrade Moorline, or pass another --data-dir"
        );
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

/// A struct as JSON, stamped with its format.
pub fn encode<T: Serialize>(content: &T) -> String {
    serde_json::to_string(&Stamped { format: FORMAT, content }).expect("it is plain data")
}

/// Writes a struct as JSON, stamped with its format.
pub fn save<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    let stamped = Stamped { format: FORMAT, content };
    replace_with(path, |file| Ok(serde_json::to_writer_pretty(file, &stamped)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a file so that a crash leaves the old content or the new. Only the owner can read it.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(content))
}

/// As [`replace`], with the content that `fill` writes.
pub fn replace_with(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private(folder)?;
    let mut writer = io::BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
    fill(&mut writer)?;
    let file = writer.into_inner()?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// The bytes that are left on a folder's file system.
pub fn free_space(folder: &Path) -> io::Result<u64> {
    let system = rustix::fs::statvfs(folder)?;
    Ok(system.f_bavail.saturating_mul(system.f_frsize))
}
