//! The built-in `sqlite` backend: a row for each version of each object, in the host's database `mirror`.
//!
//! An instance keeps nothing between calls, and each call is one transaction. [`plan`] and [`effects`] decide what to
//! read and write without knowing any SQL; the other modules speak SQLite.

mod commit;
mod database;
mod effects;
mod history;
mod plan;
mod progress;
mod schema;
mod search;
mod select;

use database::Database;
use moorline_sdk::NoSettings;
use moorline_sdk::storage::{
    Batch, Budget, ChangePage, CheckpointPage, Cursor, Instancing, Key, Opened, Page, ResourceType,
    Result, Row, Search, StampPage, Storage,
};

struct Sqlite;

impl Storage for Sqlite {
    type Settings = NoSettings;
    const INSTANCING: Instancing = Instancing::Shared;

    fn new(_: NoSettings) -> moorline_sdk::Result<Self> {
        Ok(Self)
    }

    fn open(&mut self, floor: u64) -> Result<Opened> {
        Database::write(|database| schema::open(database, floor))
    }

    fn commit(&mut self, batch: Batch) -> Result<u64> {
        Database::write(|database| commit::commit(database, batch))
    }

    fn checkpoints(&self, cursor: Option<Cursor>, budget: Budget) -> Result<CheckpointPage> {
        progress::checkpoints(&Database::read()?, cursor, capped(budget))
    }

    fn stamps(
        &self,
        member: String,
        of: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage> {
        progress::stamps(&Database::read()?, member, &of, cursor, capped(budget))
    }

    fn get(&self, of: ResourceType, key: Key) -> Result<Option<Row>> {
        search::get(&Database::read()?, &of, key)
    }

    fn query(&self, search: Search, cursor: Option<Cursor>, budget: Budget) -> Result<Page> {
        search::query(&Database::read()?, search, cursor, capped(budget))
    }

    fn count(&self, search: Search) -> Result<Option<u64>> {
        search::count(&Database::read()?, search)
    }

    fn changes(&self, of: ResourceType, after: u64, budget: Budget) -> Result<ChangePage> {
        history::changes(&Database::read()?, &of, after, capped(budget))
    }

    fn compact(
        &mut self,
        of: ResourceType,
        through: u64,
        erase: bool,
        budget: Budget,
    ) -> Result<bool> {
        let more =
            Database::write(|database| history::compact(database, &of, through, capped(budget)))?;
        if erase && !more {
            Database::scrub()?;
        }
        Ok(more)
    }
}

/// Keeps each result of SQL well below the host's limits, whatever the caller allows.
fn capped(budget: Budget) -> Budget {
    Budget { items: budget.items.clamp(1, 4096), bytes: budget.bytes.min(4 << 20) }
}

moorline_sdk::export_storage!(Sqlite);
