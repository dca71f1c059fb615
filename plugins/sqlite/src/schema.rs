//! The tables, and how a store is created, recognised and opened.

use moorline_relational::{Database, integer, raise_head, unsigned};
use moorline_sdk::storage::{Error, Opened, Result};

/// Each takes the store from the format before it to the next. One that has been released never changes.
const MIGRATIONS: &[&[&str]] = &[MIRROR, HISTORY];

const FORMAT: u64 = MIGRATIONS.len() as u64;

const MIRROR: &[&str] = &[
    // One row. No type has history before `oldest`.
    "CREATE TABLE moorline_store (
        format INTEGER NOT NULL, epoch TEXT NOT NULL, head INTEGER NOT NULL, oldest INTEGER NOT NULL)",
    // The revisions strictly between the two heads were never part of this store.
    "CREATE TABLE gaps (new_head INTEGER PRIMARY KEY, old_head INTEGER NOT NULL)",
    "CREATE TABLE types (
        id INTEGER PRIMARY KEY, api_group TEXT NOT NULL, version TEXT NOT NULL, plural TEXT NOT NULL,
        oldest INTEGER NOT NULL DEFAULT 0, UNIQUE (api_group, version, plural))",
    // Every member that was ever written.
    "CREATE TABLE members (name TEXT PRIMARY KEY, fence INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE checkpoints (type INTEGER, member TEXT, text TEXT NOT NULL, PRIMARY KEY (type, member)) WITHOUT ROWID",
    "CREATE TABLE stamps (
        type INTEGER, member TEXT, namespace TEXT, name TEXT, stamp TEXT NOT NULL,
        PRIMARY KEY (type, member, namespace, name)) WITHOUT ROWID",
    // `superseded` is the revision that replaced or deleted the version, and `terms` a JSON array of term ids.
    "CREATE TABLE versions (
        revision INTEGER PRIMARY KEY, type INTEGER NOT NULL, member TEXT NOT NULL, namespace TEXT NOT NULL,
        name TEXT NOT NULL, superseded INTEGER, created INTEGER NOT NULL, size INTEGER NOT NULL,
        digest BLOB NOT NULL, terms TEXT NOT NULL)",
    // Covers a scan, so that listing and sorting touch nothing else.
    "CREATE INDEX by_key ON versions (type, member, namespace, name, superseded, created, size)",
    "CREATE TABLE bodies (revision INTEGER PRIMARY KEY, body BLOB NOT NULL)",
    // A row for each change until it is compacted. A deletion is a revision that wrote no version.
    "CREATE TABLE log (type INTEGER, revision INTEGER, previous INTEGER, PRIMARY KEY (type, revision)) WITHOUT ROWID",
    "CREATE TABLE terms (
        id INTEGER PRIMARY KEY, type INTEGER NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL,
        UNIQUE (type, name, value))",
    "CREATE TABLE postings (term INTEGER, revision INTEGER, PRIMARY KEY (term, revision)) WITHOUT ROWID",
];

const HISTORY: &[&str] = &[
    "ALTER TABLE types ADD history_horizon INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE types ADD history_bytes INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE history_parts (
        id INTEGER PRIMARY KEY, type INTEGER NOT NULL, member TEXT NOT NULL, filters TEXT NOT NULL,
        UNIQUE (member, type, filters))",
    "CREATE TABLE history_series (
        id INTEGER PRIMARY KEY, part INTEGER NOT NULL, type INTEGER NOT NULL, member TEXT NOT NULL,
        namespace TEXT NOT NULL, name TEXT NOT NULL, size INTEGER NOT NULL, base BLOB NOT NULL)",
    "CREATE INDEX series_by_key ON history_series (type, member, namespace, name)",
    "CREATE TABLE history_entries (
        revision INTEGER PRIMARY KEY, type INTEGER NOT NULL, status INTEGER NOT NULL, moment INTEGER NOT NULL,
        series INTEGER NOT NULL, size INTEGER NOT NULL, note TEXT NOT NULL, delta BLOB)",
    "CREATE INDEX entries_by_series ON history_entries (series, moment)",
    "CREATE INDEX entries_by_time ON history_entries (type, status, moment)",
    "CREATE TABLE history_spans (
        member TEXT, since INTEGER, digest INTEGER, until INTEGER NOT NULL, note TEXT NOT NULL, types TEXT NOT NULL,
        PRIMARY KEY (member, since, digest))",
];

pub fn open(database: &Database, floor: u64) -> Result<Opened> {
    let is_new = database.number("SELECT count(*) FROM sqlite_schema", &[])? == 0;
    let format = if is_new { 0 } else { stored_format(database)? };
    let mut due = MIGRATIONS.iter().skip(format as usize).copied().flatten();
    due.try_for_each(|statement| database.execute(statement, &[]))?;
    if is_new {
        database.execute(
            "INSERT INTO moorline_store VALUES (?1, lower(hex(randomblob(16))), ?2, ?2)",
            &[integer(FORMAT), integer(floor)],
        )?;
    }
    database
        .execute("UPDATE moorline_store SET format = ?1 WHERE format < ?1", &[integer(FORMAT)])?;
    let [epoch, head] = database.row("SELECT epoch, head FROM moorline_store", &[])?;
    Ok(Opened { epoch: epoch.text()?, head: raise_head(database, unsigned(head)?, floor)? })
}

fn stored_format(database: &Database) -> Result<u64> {
    if database.number("SELECT count(*) FROM sqlite_schema WHERE name = 'moorline_store'", &[])?
        == 0
    {
        return Err(Error::Failed(
            "the database holds another program's tables; use an empty one".into(),
        ));
    }
    match database.number("SELECT format FROM moorline_store", &[])? {
        format @ 1..=FORMAT => Ok(format),
        other => Err(Error::Failed(format!(
            "the database has format {other}, but this version reads only up to format {FORMAT}; \
             run the newer version that wrote it, or use another data folder"
        ))),
    }
}
