//! The built-in `sqlite` backend: the relational store, in the host's database `mirror`.

mod schema;

use moorline_relational::{Database, Dialect, Each, Store};
use moorline_sdk::sql::{Rows, Transaction, Value};
use moorline_sdk::storage::{Opened, Result};

/// With more values than this, reading a row's own terms is quicker than a lookup for each value.
const MAX_LOOKUPS: usize = 4;

const OWN_TERMS: &str = "versions own CROSS JOIN json_each(own.terms) id";

#[derive(Default)]
struct Sqlite;

impl Dialect for Sqlite {
    fn label(&self) -> &'static str {
        "mirror"
    }

    fn open(&self, floor: u64) -> Result<Opened> {
        Database::write(self, |database| schema::open(database, floor))
    }

    /// The host gives SQLite's writers their turns.
    fn enter(&self, _: &Database<'_>, _: bool) -> Result<()> {
        Ok(())
    }

    fn query(&self, within: &Transaction, statement: &str, parameters: &[Value]) -> Result<Rows> {
        Ok(within.query(statement, parameters)?)
    }

    fn each(&self, within: &Transaction, statement: Each, parameters: &Rows) -> Result<Rows> {
        Ok(within.batch(text_of(statement), parameters)?)
    }

    fn versions_by_key(&self) -> &'static str {
        "versions v INDEXED BY by_key"
    }

    fn versions_of(&self, revisions: &str) -> String {
        format!("({revisions}) p CROSS JOIN versions v NOT INDEXED ON v.revision = p.revision")
    }

    fn join_each(&self, table: &str, condition: &str) -> String {
        format!("CROSS JOIN {table} ON {condition}")
    }

    fn row_bytes(&self) -> usize {
        34
    }

    fn unindexed(&self, column: &str) -> String {
        format!("+{column}")
    }

    fn list(&self, items: &[&str]) -> Value {
        serde_json::to_string(items).expect("strings are JSON").into()
    }

    fn in_list(&self, column: &str, list: &str, _: bool) -> String {
        format!("{column} IN (SELECT value FROM json_each({list}))")
    }

    fn in_query(&self, column: &str, query: &str) -> String {
        format!("{column} IN ({query})")
    }

    fn contains(&self, column: &str, part: &str) -> String {
        format!("instr({column}, {part}) > 0")
    }

    fn term_columns(&self) -> &'static str {
        ""
    }

    fn has_term_among(&self, ids: &str, most: usize) -> String {
        if most <= MAX_LOOKUPS {
            format!(
                "EXISTS (SELECT 1 FROM postings WHERE term IN ({ids}) AND revision = v.revision)"
            )
        } else {
            format!(
                "EXISTS (SELECT 1 FROM {OWN_TERMS} WHERE own.revision = v.revision AND id.value IN ({ids}))"
            )
        }
    }

    fn has_term_named(&self, name: &str) -> String {
        format!(
            "EXISTS (SELECT 1 FROM {OWN_TERMS} CROSS JOIN terms t ON t.id = id.value
                     WHERE own.revision = v.revision AND t.name = {name})"
        )
    }
}

fn text_of(statement: Each) -> &'static str {
    match statement {
        Each::Get => {
            "SELECT v.revision, b.body FROM types t
             CROSS JOIN versions v INDEXED BY by_key ON v.type = t.id CROSS JOIN bodies b ON b.revision = v.revision
             WHERE (t.api_group, t.version, t.plural) = (?1, ?2, ?3)
               AND (v.member, v.namespace, v.name) = (?4, ?5, ?6) AND v.superseded IS NULL"
        }
        Each::Body => "SELECT body FROM bodies WHERE revision = ?1",
        Each::Live => {
            "SELECT ?1, revision, digest, size FROM versions INDEXED BY by_key
             WHERE type = ?2 AND member = ?3 AND namespace = ?4 AND name = ?5 AND superseded IS NULL"
        }
        Each::TermId => "SELECT ?1, id FROM terms WHERE type = ?2 AND name = ?3 AND value = ?4",
        Each::TermsOf => "SELECT revision, terms FROM versions WHERE revision = ?1",
        Each::AddTerm => "INSERT INTO terms VALUES (?1, ?2, ?3, ?4)",
        Each::AddVersion => "INSERT INTO versions VALUES (?1, ?2, ?3, ?4, ?5, NULL, ?6, ?7, ?8, ?9)",
        Each::AddBody => "INSERT INTO bodies VALUES (?1, ?2)",
        Each::AddPosting => "INSERT INTO postings VALUES (?1, ?2)",
        Each::AddChange => "INSERT INTO log VALUES (?1, ?2, ?3)",
        Each::Supersede => "UPDATE versions SET superseded = ?2 WHERE revision = ?1",
        Each::SetStamp => "REPLACE INTO stamps VALUES (?1, ?2, ?3, ?4, ?5)",
        Each::RemoveStamp => {
            "DELETE FROM stamps WHERE type = ?1 AND member = ?2 AND namespace = ?3 AND name = ?4"
        }
        Each::RemoveVersion => "DELETE FROM versions WHERE revision = ?1",
        Each::RemoveBody => "DELETE FROM bodies WHERE revision = ?1",
        Each::RemovePosting => "DELETE FROM postings WHERE term = ?1 AND revision = ?2",
        Each::RemoveTerm => {
            "DELETE FROM terms WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM postings WHERE term = ?1)"
        }
        Each::LatestSeries => {
            "SELECT ?1, v.id, v.part, v.base, count(*), min(e.moment), max(e.moment)
             FROM history_series v CROSS JOIN history_entries e ON e.series = v.id
             WHERE v.id = (SELECT max(id) FROM history_series
                           WHERE type = ?2 AND member = ?3 AND namespace = ?4 AND name = ?5)
             HAVING count(*) > 0"
        }
        Each::PartOfSeries => "SELECT id, part FROM history_series WHERE id = ?1",
        Each::EndedVersion => {
            "SELECT e.delta, v.base, p.filters FROM history_entries e
             CROSS JOIN history_series v ON v.id = e.series CROSS JOIN history_parts p ON p.id = v.part
             WHERE e.revision = ?1"
        }
        Each::AddSeries => "INSERT INTO history_series VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
        Each::AddEntry => "INSERT INTO history_entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
        Each::RemoveEntry => "DELETE FROM history_entries WHERE revision = ?1",
        Each::RemoveSeries => {
            "DELETE FROM history_series
             WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM history_entries WHERE series = ?1) RETURNING size"
        }
        Each::SetSpan => "REPLACE INTO history_spans VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
    }
}

moorline_sdk::export_storage!(Store<Sqlite>);
moorline_sdk::export_history!(Store<Sqlite>);
moorline_sdk::export_grouping!(Store<Sqlite>);
