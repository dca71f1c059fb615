//! The built-in `postgres` backend: the relational store, on the host's PostgreSQL server.
//!
//! # Guarantees
//!
//! - A writer holds the one row of `moorline_store` until it commits, so revisions become visible in order.
//! - Once the server or the tables are not the ones that were opened, every call fails until the next `open`, which
//!   skips all revisions that may have been lost.
//! - All text is stored as `bytea`. No collation or encoding touches it, and it may hold NUL.

mod schema;
mod sharing;
mod statements;

use std::fmt::Write;

use moorline_relational::{Database, Dialect, Each, Store};
use moorline_sdk::sql::{Rows, Transaction, Value};
use moorline_sdk::storage::{Error, Opened, Result};

use crate::schema::Condition;

#[derive(Default)]
struct Postgres {
    /// A revision that the store must have in its history, or 0.
    expected: u64,
}

impl Dialect for Postgres {
    fn label(&self) -> &'static str {
        "server:postgres"
    }

    fn open(&self, floor: u64) -> Result<Opened> {
        let database = Database::bare(self, true)?;
        let opened = schema::open(&database, floor)?;
        database.commit().map(|()| opened)
    }

    fn enter(&self, database: &Database<'_>, writes: bool) -> Result<()> {
        let cause = match schema::enter(database, writes, self.expected)? {
            Condition::Sound { .. } => return Ok(()),
            Condition::Unopened => {
                "the database has been restarted or replaced, and is being checked"
            }
            Condition::Lost => "the database has lost changes, which are being fetched again",
        };
        Err(Error::Unavailable(cause.into()))
    }

    fn query(&self, within: &Transaction, statement: &str, parameters: &[Value]) -> Result<Rows> {
        Ok(within.query(&statement.replace('?', "$"), parameters)?)
    }

    fn each(&self, within: &Transaction, statement: Each, parameters: &Rows) -> Result<Rows> {
        Ok(within.by_columns(statements::text_of(statement), parameters)?)
    }

    fn versions_by_key(&self) -> &'static str {
        "versions v"
    }

    fn versions_of(&self, revisions: &str) -> String {
        format!(
            "({revisions}) p, LATERAL (SELECT * FROM versions WHERE revision = p.revision OFFSET 0) v"
        )
    }

    fn join_each(&self, table: &str, condition: &str) -> String {
        let alias = table.rsplit(' ').next().unwrap_or_default();
        format!("CROSS JOIN LATERAL (SELECT * FROM {table} WHERE {condition} OFFSET 0) {alias}")
    }

    fn row_bytes(&self) -> usize {
        80
    }

    /// Such a column is only ever tested under `OR` or `OFFSET 0`, where the planner has no index to choose.
    fn unindexed(&self, column: &str) -> String {
        column.into()
    }

    /// The text of an array of `bytea`.
    fn list(&self, items: &[&str]) -> Value {
        let element = |item: &&str| {
            item.bytes().fold(String::from(r"\\x"), |mut hex, byte| {
                write!(hex, "{byte:02x}").expect("a string takes any text");
                hex
            })
        };
        format!("{{{}}}", items.iter().map(element).collect::<Vec<_>>().join(",")).into()
    }

    fn in_list(&self, column: &str, list: &str, seeks: bool) -> String {
        let items = format!("SELECT unnest({list}::text::bytea[])");
        // Under `IS TRUE` it is not made a join, and stays a lookup in a hash table.
        if seeks {
            self.in_query(column, &items)
        } else {
            format!("({column} IN ({items})) IS TRUE")
        }
    }

    fn in_query(&self, column: &str, query: &str) -> String {
        format!("{column} = ANY (ARRAY({query}))")
    }

    fn contains(&self, column: &str, part: &str) -> String {
        format!("position({part}::bytea IN {column}) > 0")
    }

    fn term_columns(&self) -> &'static str {
        ", v.terms"
    }

    fn has_term_among(&self, ids: &str, _: usize) -> String {
        format!("v.terms && ARRAY({ids})")
    }

    fn has_term_named(&self, name: &str) -> String {
        format!(
            "EXISTS (SELECT FROM (SELECT name FROM terms WHERE id = ANY (v.terms) OFFSET 0) t WHERE t.name = {name})"
        )
    }
}

moorline_sdk::export_storage!(Store<Postgres>);
moorline_sdk::export_sharing!(Store<Postgres>);
moorline_sdk::export_history!(Store<Postgres>);
moorline_sdk::export_grouping!(Store<Postgres>);
