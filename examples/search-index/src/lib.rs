//! Keeps an index of the words in every object, in a granted SQLite database. To find what mentions a server:
//!
//! ```sql
//! SELECT member, type, namespace, name FROM words WHERE word = 'db.example.com'
//! ```
//!
//! It shows how a sink keeps a copy right. Each row notes the revision of the event that wrote it, so the rows that are
//! older than a reset when its type is complete belong to objects that are gone.

use std::collections::BTreeSet;

use moorline_sdk::sink::{Action, Completion, Event, ObjectEvent, Sink};
use moorline_sdk::sql::{self, Access, Rows, Transaction, Value};
use moorline_sdk::{NoSettings, Result};

const DATABASE: &str = "search-index";
const SCHEMA: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS words (type TEXT, member TEXT, namespace TEXT, name TEXT, word TEXT, revision INTEGER,
     PRIMARY KEY (type, member, namespace, name, word))",
    "CREATE INDEX IF NOT EXISTS by_word ON words (word)",
];

struct SearchIndex;

impl Sink for SearchIndex {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn deliver(&self, events: &[Event]) -> Result<()> {
        let transaction = sql::begin(DATABASE, Access::Write)?;
        for statement in SCHEMA {
            transaction.query(statement, &[])?;
        }
        for event in events {
            match event {
                Event::Object(event) => index(&transaction, event)?,
                // The old rows stay, so searches work while the objects come again.
                Event::Reset(_) => {}
                Event::Complete(completion) => sweep(&transaction, completion)?,
            }
        }
        Ok(Transaction::commit(transaction)?)
    }
}

/// An event that comes twice has the same result as once.
fn index(transaction: &Transaction, event: &ObjectEvent) -> Result<()> {
    let header = &event.object.header;
    let object_type = type_name(&header.group, &header.version, &header.kind);
    let key = [&object_type, &event.member.name, &header.namespace, &header.name]
        .map(|it| Value::from(&**it));
    transaction.query(
        "DELETE FROM words WHERE (type, member, namespace, name) = (?1, ?2, ?3, ?4)",
        &key,
    )?;
    if event.action == Action::Deleted {
        return Ok(());
    }
    let revision = i64::try_from(event.revision)?;
    let rows = words(&event.object.parse()?).into_iter().map(|word| {
        let [object_type, member, namespace, name] = key.clone();
        [object_type, member, namespace, name, word.into(), revision.into()]
    });
    transaction.batch("INSERT INTO words VALUES (?1, ?2, ?3, ?4, ?5, ?6)", &Rows::of(rows))?;
    Ok(())
}

fn sweep(transaction: &Transaction, completion: &Completion) -> Result<()> {
    let of = &completion.object_type;
    transaction.query(
        "DELETE FROM words WHERE type = ?1 AND revision < ?2 AND member NOT IN (SELECT value FROM json_each(?3))",
        &[
            type_name(&of.group, &of.version, &of.kind).into(),
            i64::try_from(completion.revision)?.into(),
            serde_json::to_string(&completion.missing_members)?.into(),
        ],
    )?;
    Ok(())
}

fn type_name(group: &str, version: &str, kind: &str) -> String {
    format!("{kind}.{version}.{group}").trim_end_matches('.').into()
}

fn words(json: &serde_json::Value) -> BTreeSet<String> {
    match json {
        serde_json::Value::String(text) => {
            let words = text.split(|it: char| !it.is_alphanumeric() && !"-._".contains(it));
            words.filter(|word| (2..=100).contains(&word.len())).map(str::to_lowercase).collect()
        }
        serde_json::Value::Array(items) => items.iter().flat_map(words).collect(),
        serde_json::Value::Object(entries) => entries.values().flat_map(words).collect(),
        _ => BTreeSet::new(),
    }
}

moorline_sdk::export_sink!(SearchIndex);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_in_a_url_is_a_word() {
        let json = serde_json::json!({"data": [{"url": "postgres://DB.example.com/shop"}], "n": 1});
        assert_eq!(Vec::from_iter(words(&json)), ["db.example.com", "postgres", "shop"]);
    }
}
