//! The tables, and how a store is created, recognised and opened.

use moorline_relational::{Database, integer, raise_head, unsigned};
use moorline_sdk::storage::{Error, Opened, Result};

const FORMAT: u64 = 1;

const TABLES: &[&str] = &[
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

pub fn open(database: &Database, floor: u64) -> Result<Opened> {
    if database.number("SELECT count(*) FROM sqlite_schema", &[])? == 0 {
        create(database, floor)?;
    }
    check_format(database)?;
    let [epoch, head] = database.row("SELECT epoch, head FROM moorline_store", &[])?;
    Ok(Opened { epoch: epoch.text()?, head: raise_head(database, unsigned(head)?, floor)? })
}

fn create(database: &Database, floor: u64) -> Result<()> {
    TABLES.iter().try_for_each(|table| database.execute(table, &[]))?;
    database.execute(
        "INSERT INTO moorline_store VALUES (?1, lower(hex(randomblob(16))), ?2, ?2)",
        &[integer(FORMAT), integer(floor)],
    )
}

fn check_format(database: &Database) -> Result<()> {
    if database.number("SELECT count(*) FROM sqlite_schema WHERE name = 'moorline_store'", &[])?
        == 0
    {
        return Err(Error::Failed(
            "the database holds another program's tables; use an empty one".into(),
        ));
    }
    match database.number("SELECT format FROM moorline_store", &[])? {
        FORMAT => Ok(()),
        other => Err(Error::Failed(format!(
            "the database has format {other}, but this version reads only format {FORMAT}; \
             run the newer version that wrote it, or use another data folder"
        ))),
    }
}
