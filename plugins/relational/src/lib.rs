//! A storage backend on a SQL database: a row for each version of each object.
//!
//! An instance keeps no data between calls, and each call is one transaction. [`plan`] and [`effects`] decide what to
//! read and write without knowing any SQL. The other modules hold the SQL that all databases agree on, and ask a
//! [`Dialect`] for the rest. A plugin brings that dialect, and the tables.

mod commit;
mod database;
mod dialect;
mod effects;
mod history;
mod log;
mod plan;
mod progress;
mod search;
mod select;
mod statement;

pub use commit::raise_fence;
pub use database::{Database, integer, text, unsigned};
pub use dialect::{Dialect, Each};
pub use log::raise_head;
use moorline_sdk::NoSettings;
use moorline_sdk::grouping::{Group, Grouping, Request};
use moorline_sdk::history::{self as past, History, Recording};
use moorline_sdk::sharing::{self, Note, NotePage, Sharing, Standing};
use moorline_sdk::storage::{
    Batch, Budget, ChangePage, CheckpointPage, Cursor, Error, Instancing, Key, Opened, Page,
    ResourceType, Result, Row, Search, StampPage, Storage,
};

pub struct Store<D> {
    dialect: D,
    /// For the next call, which is a commit.
    recording: Option<Recording>,
}

impl<D: Dialect + Default + 'static> Storage for Store<D> {
    type Settings = NoSettings;
    const INSTANCING: Instancing = Instancing::Shared;

    fn new(_: NoSettings) -> moorline_sdk::Result<Self> {
        Ok(Self { dialect: D::default(), recording: None })
    }

    fn open(&mut self, floor: u64) -> Result<Opened> {
        if floor > 1 << 62 {
            return Err(Error::Failed(format!("revision {floor} is too high to count on from")));
        }
        self.dialect.open(floor)
    }

    fn commit(&mut self, batch: Batch) -> Result<u64> {
        let recording = self.recording.take();
        Database::write(&self.dialect, |database| commit::commit(database, batch, recording))
    }

    fn checkpoints(&self, cursor: Option<Cursor>, budget: Budget) -> Result<CheckpointPage> {
        progress::checkpoints(&Database::read(&self.dialect)?, cursor, capped(budget))
    }

    fn stamps(
        &self,
        member: String,
        of: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage> {
        progress::stamps(&Database::read(&self.dialect)?, member, &of, cursor, capped(budget))
    }

    fn get(&self, of: ResourceType, key: Key) -> Result<Option<Row>> {
        search::get(&Database::read(&self.dialect)?, &of, key)
    }

    fn query(&self, search: Search, cursor: Option<Cursor>, budget: Budget) -> Result<Page> {
        search::query(&Database::read(&self.dialect)?, search, cursor, capped(budget))
    }

    fn count(&self, search: Search) -> Result<Option<u64>> {
        search::count(&Database::read(&self.dialect)?, search)
    }

    fn changes(&self, of: ResourceType, after: u64, budget: Budget) -> Result<ChangePage> {
        log::changes(&Database::read(&self.dialect)?, &of, after, capped(budget))
    }

    fn compact(
        &mut self,
        of: ResourceType,
        through: u64,
        erase: bool,
        budget: Budget,
    ) -> Result<bool> {
        let more = Database::write(&self.dialect, |database| {
            log::compact(database, &of, through, capped(budget))
        })?;
        if erase && !more {
            moorline_sdk::sql::scrub(self.dialect.label())?;
        }
        Ok(more)
    }
}

impl<D: Sharing> Sharing for Store<D> {
    fn expect(&mut self, revision: u64) {
        self.dialect.expect(revision);
    }

    fn news(&self, since: u64) -> Result<Standing> {
        self.dialect.news(since)
    }

    fn claim(&self, member: String, fence: u64) -> Result<Vec<(sharing::ResourceType, String)>> {
        self.dialect.claim(member, fence)
    }

    fn leave_notes(&self, notes: Vec<Note>) -> Result<()> {
        self.dialect.leave_notes(notes)
    }

    fn notes(&self, after: u64) -> Result<NotePage> {
        self.dialect.notes(after)
    }

    fn reserve(&self, tenant: String, milliseconds: u32) -> Result<Option<String>> {
        self.dialect.reserve(tenant, milliseconds)
    }
}

impl<D: Dialect + 'static> Grouping for Store<D> {
    fn count_groups(&self, request: Request) -> Result<Vec<Group>> {
        search::count_groups(&Database::read(&self.dialect)?, request)
    }
}

impl<D: Dialect + 'static> History for Store<D> {
    fn record(&mut self, recording: Recording) {
        self.recording = Some(recording);
    }

    fn priors(
        &mut self,
        part: past::Part,
        intents: Vec<past::Intent>,
        budget: past::Budget,
    ) -> Result<past::PriorPage> {
        history::priors(&Database::read(&self.dialect)?, part, intents, capped(budget))
    }

    fn past(
        &mut self,
        of: past::ResourceType,
        time: u64,
        scopes: Vec<past::Scope>,
        name: Option<String>,
        after: Option<past::Key>,
        budget: past::Budget,
    ) -> Result<past::PastPage> {
        history::past(
            &Database::read(&self.dialect)?,
            &of.into(),
            time,
            &Vec::from_iter(scopes.into_iter().map(Into::into)),
            name,
            after.map(Into::into),
            capped(budget),
        )
    }

    fn changes(
        &mut self,
        timeline: past::Timeline,
        before: past::Place,
        budget: past::Budget,
    ) -> Result<past::ChangePage> {
        history::changes(&Database::read(&self.dialect)?, timeline, before, capped(budget))
    }

    fn note_spans(
        &mut self,
        spans: Vec<(past::Span, Vec<past::ResourceType>)>,
        keep_since: u64,
    ) -> Result<()> {
        Database::write(&self.dialect, |database| history::note_spans(database, spans, keep_since))
    }

    fn spans(
        &mut self,
        of: past::ResourceType,
        member: Option<String>,
        begun_by: u64,
        most: u32,
    ) -> Result<Vec<past::Span>> {
        history::spans(&Database::read(&self.dialect)?, &of, member, begun_by, most)
    }

    fn usages(&mut self) -> Result<Vec<past::Usage>> {
        history::usages(&Database::read(&self.dialect)?)
    }

    fn trim(&mut self, of: past::ResourceType, through: u64, budget: past::Budget) -> Result<bool> {
        Database::write(&self.dialect, |database| {
            history::trim(database, &of.into(), through, capped(budget))
        })
    }

    fn parts(&mut self, cursor: Option<u64>) -> Result<past::PartPage> {
        history::parts(&Database::read(&self.dialect)?, cursor)
    }

    fn read_series(
        &mut self,
        part: past::Part,
        start: Option<past::Key>,
        budget: past::Budget,
    ) -> Result<Vec<past::Series>> {
        history::read_series(&Database::read(&self.dialect)?, part, start, capped(budget))
    }

    fn rewrite(
        &mut self,
        part: past::Part,
        filters: String,
        series: Vec<past::Series>,
    ) -> Result<()> {
        Database::write(&self.dialect, |database| {
            history::rewrite(database, part, &filters, series)
        })
    }

    fn forget(&mut self, member: String, budget: past::Budget) -> Result<bool> {
        Database::write(&self.dialect, |database| {
            history::forget(database, &member, capped(budget))
        })
    }
}

/// Keeps each result of SQL well below the host's limits, whatever the caller allows.
fn capped(budget: impl Into<Budget>) -> Budget {
    let budget = budget.into();
    Budget { items: budget.items.clamp(1, 4096), bytes: budget.bytes.min(4 << 20) }
}
