//! What mirrored objects were in the past, and what has changed.
//!
//! Each commit also stores the versions that it ends, as `wit/history.wit` describes. Spans say when each member was in
//! step, so whatever no span covers is a gap, including the time in which the host was not running.
//!
//! # Guarantees
//!
//! - A change and its entry are stored together or not at all.
//! - No past version is given out before it has been through every filter that is now configured for it.
//! - When storage is full, history is given up before a commit fails.

mod coverage;
mod managers;
mod record;
mod redacted;
mod refilter;
mod retention;
mod settings;
mod timeline;

use std::sync::Arc;

use jiff::Timestamp;
use moorline_core::resource::ResourceInfo;
use moorline_sandbox::wit::Member;
pub use moorline_sandbox::wit::history::{Place, Usage};
use moorline_sandbox::wit::store;
use tokio::sync::{OnceCell, watch};

pub use self::coverage::{Snapshot, Stretch};
pub use self::record::{Batch, Observed};
pub use self::redacted::{HiddenChange, RedactedHash, RedactedHashes, RedactedValues};
pub use self::refilter::Part;
pub use self::retention::DiskLimit;
pub use self::settings::{Limits, Settings};
pub use self::timeline::{Change, Timeline};
use crate::plugins::Chain;
use crate::storage::{self, Past, Storage, StorageError};

#[derive(Clone)]
pub struct History {
    storage: Storage,
    settings: Arc<Settings>,
    chain: watch::Receiver<Arc<Chain>>,
    /// As it was when the host first asked.
    first_usages: Arc<OnceCell<Vec<Usage>>>,
}

/// Why a type has no history.
#[derive(Debug, thiserror::Error)]
pub enum NoHistory {
    #[error("the storage plugin `{0}` keeps no history; `sqlite` and `postgres` do")]
    Unsupported(String),
    #[error("no history of {0} is kept; see `history` in the config file")]
    Off(String),
}

impl History {
    pub fn new(storage: Storage, settings: Settings, chain: watch::Receiver<Arc<Chain>>) -> Self {
        Self { storage, settings: settings.into(), chain, first_usages: Arc::default() }
    }

    /// Whether an earlier run kept no history of the type. It begins again with the next commit, even an empty one.
    pub async fn must_begin_again(&self, info: &ResourceInfo) -> bool {
        if self.limits_of(info).is_err() {
            return false;
        }
        let has_ended = |it: &Usage| it.horizon.is_none() && it.resource_type == (&info.id).into();
        let usages = self.first_usages.get_or_try_init(|| self.usages()).await;
        usages.map_or(true, |all| all.iter().any(has_ended))
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn is_supported(&self) -> bool {
        self.storage.backend().has_history()
    }

    pub fn limits_of(&self, info: &ResourceInfo) -> Result<Limits, NoHistory> {
        if !self.is_supported() {
            return Err(NoHistory::Unsupported(self.storage.backend().name().into()));
        }
        self.settings.limits_of(info).ok_or_else(|| NoHistory::Off(info.id.qualified_name()))
    }

    /// A moment of one type, for reading the past of these members.
    pub fn past<'a>(
        &self,
        info: &ResourceInfo,
        members: impl Iterator<Item = &'a String>,
        time: u64,
    ) -> Past {
        let chain = self.chain.borrow().clone();
        let marks = members.map(|name| {
            let member = Arc::new(Member { name: name.clone(), labels: Vec::new() });
            (name.clone(), chain.inbound(&member, info).marks())
        });
        Past { time, marks: Arc::new(marks.collect()) }
    }

    fn explain(&self, error: store::Error) -> StorageError {
        storage::explain(&self.storage.backend(), error)
    }
}

/// History's times are milliseconds since the Unix epoch.
pub fn millis(time: Timestamp) -> u64 {
    time.as_millisecond().try_into().unwrap_or(0)
}

pub fn time_of(millis: u64) -> Timestamp {
    i64::try_from(millis)
        .ok()
        .and_then(|it| Timestamp::from_millisecond(it).ok())
        .unwrap_or(Timestamp::MAX)
}

pub fn now() -> u64 {
    millis(Timestamp::now())
}
