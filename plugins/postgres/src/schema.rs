//! The tables: how they are created, migrated and recognised, and how it is noticed that they may have gone back.

use moorline_relational::{Database, integer, raise_head, text, unsigned};
use moorline_sdk::storage::{Error, Opened, Result};

/// Each takes the store from the format before it to the next. One that has been released never changes.
const MIGRATIONS: &[&[&str]] = &[MIRROR, HISTORY];

const MIRROR: &[&str] = &[
    // One row. No type has history before `oldest`.
    "CREATE TABLE moorline_store (format int8 NOT NULL, epoch text NOT NULL, head int8 NOT NULL, oldest int8 NOT NULL)",
    // What `SERVER` was at the last `open`. Being unlogged, the table is emptied by a crash, and is empty on a replica.
    "CREATE UNLOGGED TABLE opened (server text NOT NULL, generation int8 NOT NULL)",
    // The revisions strictly between the two heads were never part of this store.
    "CREATE TABLE gaps (new_head int8 PRIMARY KEY, old_head int8 NOT NULL)",
    "CREATE TABLE types (
        id int8 GENERATED ALWAYS AS IDENTITY, oldest int8 NOT NULL DEFAULT 0,
        api_group bytea NOT NULL, version bytea NOT NULL, plural bytea NOT NULL,
        PRIMARY KEY (id), UNIQUE (api_group, version, plural))",
    "CREATE TABLE members (name bytea PRIMARY KEY, fence int8 NOT NULL)",
    "CREATE TABLE checkpoints (type int8, member bytea, text bytea NOT NULL, PRIMARY KEY (type, member))",
    "CREATE TABLE stamps (
        type int8, member bytea, namespace bytea, name bytea, stamp bytea NOT NULL,
        PRIMARY KEY (type, member, namespace, name))",
    // `superseded` is the revision that replaced or deleted the version.
    "CREATE TABLE versions (
        revision int8 PRIMARY KEY, type int8 NOT NULL, superseded int8, created int8 NOT NULL, size int8 NOT NULL,
        member bytea NOT NULL, namespace bytea NOT NULL, name bytea NOT NULL, digest bytea NOT NULL,
        terms int8[] NOT NULL)",
    // Covers a scan, so that listing and sorting touch nothing else.
    "CREATE INDEX by_key ON versions (type, member, namespace, name) INCLUDE (superseded, revision, created, size)",
    "CREATE TABLE bodies (revision int8 PRIMARY KEY, body bytea NOT NULL)",
    // Bodies come compressed.
    "ALTER TABLE bodies ALTER body SET STORAGE EXTERNAL",
    // A row for each change until it is compacted. A deletion is a revision that wrote no version.
    "CREATE TABLE log (type int8, revision int8, previous int8, PRIMARY KEY (type, revision))",
    "CREATE TABLE terms (
        id int8 PRIMARY KEY, type int8 NOT NULL, name bytea NOT NULL, value bytea NOT NULL, UNIQUE (type, name, value))",
    "CREATE TABLE postings (term int8, revision int8, PRIMARY KEY (term, revision))",
    "CREATE TABLE notes (name bytea PRIMARY KEY, serial int8 NOT NULL UNIQUE, fence int8 NOT NULL, text bytea)",
    "CREATE UNLOGGED TABLE tenant (name bytea NOT NULL, until int8 NOT NULL)",
];

const HISTORY: &[&str] = &[
    "ALTER TABLE types ADD history_horizon int8 NOT NULL DEFAULT 0, ADD history_bytes int8 NOT NULL DEFAULT 0",
    "CREATE TABLE history_parts (
        id int8 PRIMARY KEY, type int8 NOT NULL, member bytea NOT NULL, filters bytea NOT NULL,
        UNIQUE (member, type, filters))",
    "CREATE TABLE history_series (
        id int8 PRIMARY KEY, part int8 NOT NULL, type int8 NOT NULL, member bytea NOT NULL,
        namespace bytea NOT NULL, name bytea NOT NULL, size int8 NOT NULL, base bytea NOT NULL)",
    "ALTER TABLE history_series ALTER base SET STORAGE EXTERNAL",
    "CREATE INDEX series_by_key ON history_series (type, member, namespace, name, id)",
    "CREATE TABLE history_entries (
        revision int8 PRIMARY KEY, type int8 NOT NULL, status int8 NOT NULL, moment int8 NOT NULL,
        series int8 NOT NULL, size int8 NOT NULL, note bytea NOT NULL, delta bytea)",
    "CREATE INDEX entries_by_series ON history_entries (series, moment, revision)",
    "CREATE INDEX entries_by_time ON history_entries (type, status, moment, revision)",
    "CREATE TABLE history_spans (
        member bytea, since int8, digest int8, until int8 NOT NULL, note bytea NOT NULL, types bytea NOT NULL,
        PRIMARY KEY (member, since, digest))",
];

const FORMAT: u64 = MIGRATIONS.len() as u64;

const TABLES: &str = "moorline_store, opened, gaps, types, members, checkpoints, stamps, versions, bodies, log, terms, \
                      postings, notes, tenant, history_parts, history_series, history_entries, history_spans";

/// Differs after a restart or a failover, and once the tables have been made anew, as restoring a dump does.
const SERVER: &str = "(extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filepath('moorline_store'))";

/// The database's clock, in microseconds.
pub const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000000)::int8";

/// More revisions than a replica is likely to lack. It counts only if the clocks and the host's floor are all too low.
const MIN_SKIP: u64 = 1 << 26;

/// Searches choose their own way in. Statistics, which lag while a fleet is first listed, must not change it.
const PLANNER: &str = "SELECT FROM set_config('enable_seqscan', 'off', true) a,
    set_config('enable_bitmapscan', 'off', true) b, set_config('enable_hashjoin', 'off', true) c,
    set_config('enable_mergejoin', 'off', true) d, set_config('enable_material', 'off', true) e,
    set_config('plan_cache_mode', 'force_generic_plan', true) f, set_config('jit', 'off', true) g,
    set_config('max_parallel_workers_per_gather', '0', true) h";

const TAKE_TURN: &str = "SELECT FROM moorline_store FOR UPDATE";

pub enum Condition {
    Sound { head: u64, generation: u64 },
    Unopened,
    Lost,
}

/// Readies a transaction, and says whether the store is as it was opened and has `expected` in its history.
pub fn enter(database: &Database<'_>, writes: bool, expected: u64) -> Result<Condition> {
    database.execute(PLANNER, &[])?;
    if writes {
        database.execute(TAKE_TURN, &[])?;
    }
    let statement = format!(
        "SELECT format, head, (SELECT generation FROM opened WHERE server = {SERVER}),
                ?1::int8 = 0 OR ?1 BETWEEN oldest AND head
                    AND NOT EXISTS (SELECT FROM gaps WHERE new_head > ?1 AND old_head < ?1)
         FROM moorline_store"
    );
    let Some([format, head, generation, is_known]) =
        database.rows(&statement, &[integer(expected)])?.pop()
    else {
        return Ok(Condition::Unopened);
    };
    let is_current = known_format(unsigned(format)?)? == FORMAT;
    Ok(match generation.non_null().filter(|_| is_current) {
        None => Condition::Unopened,
        Some(_) if is_known.integer()? == 0 => Condition::Lost,
        Some(generation) => {
            Condition::Sound { head: unsigned(head)?, generation: unsigned(generation)? }
        }
    })
}

pub fn exists(database: &Database<'_>) -> Result<bool> {
    let columns = database.number(
        "SELECT count(*) FROM pg_attribute
         WHERE attrelid = to_regclass('moorline_store') AND attname IN ('format', 'epoch', 'head', 'oldest')",
        &[],
    )?;
    Ok(columns == 4)
}

pub fn open(database: &Database<'_>, floor: u64) -> Result<Opened> {
    // Hosts that start together take turns before there is a row to lock.
    database.execute(
        "SELECT FROM pg_advisory_xact_lock(hashtext(current_setting('search_path')))",
        &[],
    )?;
    let schema = make_schema(database)?;
    let format = if exists(database)? {
        // Before a row is locked, which another host may be waiting for.
        make_publishable(database)?;
        stored_format(database)?
    } else {
        check_free(database, &schema)?
    };
    let due = MIGRATIONS.iter().skip(format as usize).copied().flatten();
    due.into_iter().try_for_each(|statement| database.execute(statement, &[]))?;
    make_publishable(database)?;
    database
        .execute("UPDATE moorline_store SET format = ?1 WHERE format < ?1", &[integer(FORMAT)])?;

    let [epoch, head, is_same_server, now] = loop {
        let statement = format!(
            "SELECT epoch, head, EXISTS (SELECT FROM opened WHERE server = {SERVER}), {NOW} FROM moorline_store"
        );
        match database.rows(&statement, &[])?.pop() {
            Some(row) => break row,
            None => begin_history(database, floor)?,
        }
    };
    let head = unsigned(head)?;
    let mut floor = floor;
    if is_same_server.integer()? == 0 {
        floor = floor.max(unsigned(now)?).max(head + MIN_SKIP);
        mark_opened(database, floor)?;
    }
    let head = raise_head(database, head, floor)?;
    database.announce();
    Ok(Opened { epoch: text(epoch)?, head })
}

/// Under a publication, a table without a key cannot be updated. This is no new format: older hosts are unaffected.
fn make_publishable(database: &Database<'_>) -> Result<()> {
    let lacking = database.number(
        "SELECT count(*) FROM pg_class
         WHERE oid = to_regclass('moorline_store') AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')",
        &[],
    )?;
    if lacking > 0 {
        database.execute("ALTER TABLE moorline_store REPLICA IDENTITY FULL", &[])?;
    }
    Ok(())
}

/// Returns the name of the one schema on the search path, which the host has set.
fn make_schema(database: &Database<'_>) -> Result<String> {
    let [name, may_use] = database.row(
        "SELECT path, (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE quote_ident(nspname) = path)
         FROM current_setting('search_path') path",
        &[],
    )?;
    let name = text(name)?;
    match may_use.non_null().map(unsigned).transpose()? {
        None => database.execute(&format!("CREATE SCHEMA {name}"), &[])?,
        Some(0) => return Err(lacking(&format!("USAGE on the schema {name}"))),
        Some(_) => {}
    }
    Ok(name)
}

/// Returns 0, the format before any.
fn check_free(database: &Database<'_>, schema: &str) -> Result<u64> {
    let taken = tables_where(database, "TRUE")?;
    if taken.is_empty() {
        return Ok(0);
    }
    Err(Error::Failed(format!(
        "the schema {schema} holds another program's tables ({taken}); \
         use another database, or another schema with `?schema=NAME` in the URL"
    )))
}

fn stored_format(database: &Database<'_>) -> Result<u64> {
    let closed = tables_where(
        database,
        "EXISTS (SELECT FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p WHERE NOT has_table_privilege(c.oid, p))",
    )?;
    if !closed.is_empty() {
        return Err(lacking(&format!("SELECT, INSERT, UPDATE or DELETE on {closed}")));
    }
    let format = database.rows("SELECT format FROM moorline_store FOR UPDATE", &[])?.pop();
    format.map_or(Ok(FORMAT), |[format]| known_format(unsigned(format)?))
}

/// Which of our tables' names are in use and pass a test of `pg_class c`, as a list in words.
fn tables_where(database: &Database<'_>, test: &str) -> Result<String> {
    let statement = format!(
        "SELECT coalesce(string_agg(relname::text, ', ' ORDER BY relname), '')
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE nspname = current_schema() AND relname = ANY (string_to_array(?1, ', ')) AND {test}"
    );
    let [names] = database.row(&statement, &[TABLES.into()])?;
    text(names)
}

fn known_format(format: u64) -> Result<u64> {
    if format <= FORMAT {
        return Ok(format);
    }
    Err(Error::Failed(format!(
        "the database has format {format}, but this version reads only up to format {FORMAT}; \
         run the newer version that wrote it, or use another database"
    )))
}

fn lacking(privilege: &str) -> Error {
    Error::Failed(format!("the database role lacks the privilege {privilege}; grant it"))
}

/// The tables are new, or have been emptied. Whatever was left in them belongs to no history.
fn begin_history(database: &Database<'_>, floor: u64) -> Result<()> {
    TABLES
        .split(", ")
        .try_for_each(|table| database.execute(&format!("DELETE FROM {table}"), &[]))?;
    database.execute(
        "INSERT INTO moorline_store VALUES (?1, gen_random_uuid()::text, ?2, ?2)",
        &[integer(FORMAT), integer(floor)],
    )?;
    mark_opened(database, floor)
}

fn mark_opened(database: &Database<'_>, generation: u64) -> Result<()> {
    database.execute("DELETE FROM opened", &[])?;
    database.execute(&format!("INSERT INTO opened VALUES ({SERVER}, ?1)"), &[integer(generation)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_of_tables_has_each_that_is_created() {
        let statements =
            MIGRATIONS.iter().copied().flatten().filter(|text| text.starts_with("CREATE"));
        let created: Vec<_> =
            statements.filter_map(|text| text.split_once("TABLE ")?.1.split(' ').next()).collect();
        assert_eq!(created.join(", "), TABLES);
    }
}
