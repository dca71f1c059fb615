//! Storage backends, which keep the mirrored objects and their recent history.
//!
//! `wit/storage.wit` states the contract, and `moorline plugin verify` checks a backend against it.

mod step;

use serde::de::DeserializeOwned;
pub use step::{decode_cursor, encode_cursor};

pub use crate::bindings::imports::moorline::plugin::codec::unpack;
use crate::bindings::store::exports::moorline::plugin::store::Guest;
pub use crate::bindings::store::exports::moorline::plugin::store::{
    Action, Batch, Budget, Change, ChangePage, Checkpoint, CheckpointPage, Condition, Cursor,
    Error, Extension, Instancing, Key, Object, Opened, Page, Position, ResourceType, Row, Scope,
    Search, Sort, SortKey, StampPage, Stamped, Term, TermTest, Undone, Write,
};
use crate::export::{Exported, with_plugin};
use crate::sql;

/// The result of a storage call.
pub type Result<T> = std::result::Result<T, Error>;

/// A storage backend. Export it with [`export_storage!`](crate::export_storage).
pub trait Storage: Sized + 'static {
    /// What the operator may set. Unknown keys are refused.
    type Settings: DeserializeOwned;

    /// A JSON Schema of the settings. The host checks them against it, and `moorline plugin inspect` shows it.
    fn settings_schema() -> Option<&'static str> {
        None
    }

    /// Whether the data lives outside the instance or in it.
    const INSTANCING: Instancing;

    /// Checks the settings. Every instance gets this call, but only one of a shared backend's gets `open`.
    fn new(settings: Self::Settings) -> crate::Result<Self>;

    /// Creates or migrates the store, and raises its head to at least `floor`. Skipped revisions are expired.
    fn open(&mut self, floor: u64) -> Result<Opened>;

    /// Applies the writes and saves the checkpoint, all or nothing, and returns the head.
    fn commit(&mut self, batch: Batch) -> Result<u64>;

    /// Steps through every checkpoint.
    fn checkpoints(&self, cursor: Option<Cursor>, budget: Budget) -> Result<CheckpointPage>;

    /// Steps through the stamps of one type of one member, by namespace and then name.
    fn stamps(
        &self,
        member: String,
        of: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage>;

    /// The present version of one object.
    fn get(&self, of: ResourceType, key: Key) -> Result<Option<Row>>;

    /// Runs one step of a search.
    fn query(&self, search: Search, cursor: Option<Cursor>, budget: Budget) -> Result<Page>;

    /// How many rows pass the search's filter stage. By default the host counts them.
    fn count(&self, _search: Search) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Steps through the changes of one type after a revision.
    fn changes(&self, of: ResourceType, after: u64, budget: Budget) -> Result<ChangePage>;

    /// Gives up one type's history before `through`, and returns whether more remains to be removed.
    fn compact(
        &mut self,
        of: ResourceType,
        through: u64,
        erase: bool,
        budget: Budget,
    ) -> Result<bool>;
}

impl From<sql::Error> for Error {
    fn from(error: sql::Error) -> Self {
        match error {
            sql::Error::Retryable(cause) => Self::Unavailable(cause),
            sql::Error::Full => Self::Full,
            sql::Error::TooLarge => {
                Self::Failed("a result of SQL is above the plugin's size limit; raise it".into())
            }
            sql::Error::Denied(cause) | sql::Error::Failed(cause) => Self::Failed(cause),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl<T: Storage> Guest for Exported<T> {
    fn instances() -> Instancing {
        T::INSTANCING
    }

    fn open(floor: u64) -> Result<Opened> {
        with_plugin(|plugin: &mut T| plugin.open(floor))
    }

    fn commit(batch: Batch) -> Result<u64> {
        with_plugin(|plugin: &mut T| plugin.commit(batch))
    }

    fn checkpoints(cursor: Option<Cursor>, budget: Budget) -> Result<CheckpointPage> {
        with_plugin(|plugin: &mut T| plugin.checkpoints(cursor, budget))
    }

    fn stamps(
        member: String,
        of: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage> {
        with_plugin(|plugin: &mut T| plugin.stamps(member, of, cursor, budget))
    }

    fn get(of: ResourceType, key: Key) -> Result<Option<Row>> {
        with_plugin(|plugin: &mut T| plugin.get(of, key))
    }

    fn query(search: Search, cursor: Option<Cursor>, budget: Budget) -> Result<Page> {
        with_plugin(|plugin: &mut T| plugin.query(search, cursor, budget))
    }

    fn count(search: Search) -> Result<Option<u64>> {
        with_plugin(|plugin: &mut T| plugin.count(search))
    }

    fn changes(of: ResourceType, after: u64, budget: Budget) -> Result<ChangePage> {
        with_plugin(|plugin: &mut T| plugin.changes(of, after, budget))
    }

    fn compact(of: ResourceType, through: u64, erase: bool, budget: Budget) -> Result<bool> {
        with_plugin(|plugin: &mut T| plugin.compact(of, through, erase, budget))
    }
}

/// Exports a type that implements [`Storage`] as this crate's plugin.
#[macro_export]
macro_rules! export_storage {
    ($plugin:ty) => {
        $crate::__export_world!(
            $plugin,
            $crate::storage::Storage,
            store,
            export_store_interface,
            ::std::vec::Vec::new()
        );
    };
}
