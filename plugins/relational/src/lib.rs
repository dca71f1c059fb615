//! A storage backend on a SQL database: a row for each version of each object.
//!
//! An instance keeps no data between calls, and each call is one transaction. [`plan`] and [`effects`] decide what to
//! read and write without knowing any SQL. The other modules hold the SQL that all databases agree on, and ask a
//! [`Dialect`] for the rest. A plugin brings that dialect, and the tables.

mod commit;
mod database;
mod dialect;
mod effects;
mod log;
mod plan;
mod progress;
mod search;
mod select;

pub use commit::raise_fence;
pub use database::{Database, integer, text, unsigned};
pub use dialect::{Dialect, Each};
pub use log::raise_head;
use moorline_sdk::NoSettings;
use moorline_sdk::sharing::{self, Note, NotePage, Sharing, Standing};
use moorline_sdk::storage::{
    Batch, Budget, ChangePage, CheckpointPage, Cursor, Error, Instancing, Key, Opened, Page,
    ResourceType, Result, Row, Search, StampPage, Storage,
};

pub struct Store<D>(D);

impl<D: Dialect + Default + 'static> Storage for Store<D> {
    type Settings = NoSettings;
    const INSTANCING: Instancing = Instancing::Shared;

    fn new(_: NoSettings) -> moorline_sdk::Result<Self> {
        Ok(Self(D::default()))
    }

    fn open(&mut self, floor: u64) -> Result<Opened> {
        if floor > 1 << 62 {
            return Err(Error::Failed(format!("revision {floor} is too high to count on from")));
        }
        self.0.open(floor)
    }

    fn commit(&mut self, batch: Batch) -> Result<u64> {
        Database::write(&self.0, |database| commit::commit(database, batch))
    }

    fn checkpoints(&self, cursor: Option<Cursor>, budget: Budget) -> Result<CheckpointPage> {
        progress::checkpoints(&Database::read(&self.0)?, cursor, capped(budget))
    }

    fn stamps(
        &self,
        member: String,
        of: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage> {
        progress::stamps(&Database::read(&self.0)?, member, &of, cursor, capped(budget))
    }

    fn get(&self, of: ResourceType, key: Key) -> Result<Option<Row>> {
        search::get(&Database::read(&self.0)?, &of, key)
    }

    fn query(&self, search: Search, cursor: Option<Cursor>, budget: Budget) -> Result<Page> {
        search::query(&Database::read(&self.0)?, search, cursor, capped(budget))
    }

    fn count(&self, search: Search) -> Result<Option<u64>> {
        search::count(&Database::read(&self.0)?, search)
    }

    fn changes(&self, of: ResourceType, after: u64, budget: Budget) -> Result<ChangePage> {
        log::changes(&Database::read(&self.0)?, &of, after, capped(budget))
    }

    fn compact(
        &mut self,
        of: ResourceType,
        through: u64,
        erase: bool,
        budget: Budget,
    ) -> Result<bool> {
        let more = Database::write(&self.0, |database| {
            log::compact(database, &of, through, capped(budget))
        })?;
        if erase && !more {
            moorline_sdk::sql::scrub(self.0.label())?;
        }
        Ok(more)
    }
}

impl<D: Sharing> Sharing for Store<D> {
    fn expect(&mut self, revision: u64) {
        self.0.expect(revision);
    }

    fn news(&self, since: u64) -> Result<Standing> {
        self.0.news(since)
    }

    fn claim(&self, member: String, fence: u64) -> Result<Vec<(sharing::ResourceType, String)>> {
        self.0.claim(member, fence)
    }

    fn leave_notes(&self, notes: Vec<Note>) -> Result<()> {
        self.0.leave_notes(notes)
    }

    fn notes(&self, after: u64) -> Result<NotePage> {
        self.0.notes(after)
    }

    fn reserve(&self, tenant: String, milliseconds: u32) -> Result<Option<String>> {
        self.0.reserve(tenant, milliseconds)
    }
}

/// Keeps each result of SQL well below the host's limits, whatever the caller allows.
fn capped(budget: Budget) -> Budget {
    Budget { items: budget.items.clamp(1, 4096), bytes: budget.bytes.min(4 << 20) }
}
