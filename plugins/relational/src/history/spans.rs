//! Stores spans. A span's types are one text, since a member has few spans and many types.

use std::hash::{DefaultHasher, Hash, Hasher};

use moorline_sdk::history::{ResourceType, Span};
use moorline_sdk::sql::Value;
use moorline_sdk::storage::Result;

use crate::Each;
use crate::database::{Database, integer, text, unsigned};
use crate::statement::Statement;

pub fn note_spans(
    database: &Database,
    spans: Vec<(Span, Vec<ResourceType>)>,
    keep_since: u64,
) -> Result<()> {
    let rows = spans.into_iter().map(|(Span { member, since, until, note }, types)| {
        let types: String = types.iter().map(name_of).collect();
        // An index cannot hold a long text. If another release hashes differently, a span is merely stored twice.
        let mut hasher = DefaultHasher::new();
        types.hash(&mut hasher);
        [
            member.into(),
            integer(since),
            hasher.finish().cast_signed().into(),
            integer(until),
            note.into(),
            types.into(),
        ]
    });
    database.execute_each(Each::SetSpan, rows)?;
    database.execute("DELETE FROM history_spans WHERE until < ?1", &[integer(keep_since)])
}

pub fn spans(
    database: &Database,
    of: &ResourceType,
    member: Option<String>,
    begun_by: u64,
    most: u32,
) -> Result<Vec<Span>> {
    let mut statement = Statement::new(database.dialect);
    let rows = format!(
        "SELECT member, since, until, note FROM history_spans WHERE {} AND since <= {} AND {} ORDER BY since DESC LIMIT {}",
        member
            .map_or_else(|| "TRUE".into(), |member| format!("member = {}", statement.bind(member))),
        statement.bind(integer(begun_by)),
        database.dialect.contains("types", &statement.bind(name_of(of))),
        statement.bind(i64::from(most))
    );
    let span = |[member, since, until, note]: [Value; 4]| {
        Ok(Span {
            member: text(member)?,
            since: unsigned(since)?,
            until: unsigned(until)?,
            note: text(note)?,
        })
    };
    database.rows(&rows, &statement.parameters)?.into_iter().map(span).collect()
}

/// No other type's name has it as a part.
fn name_of(ResourceType { group, version, plural }: &ResourceType) -> String {
    format!("<{group}/{version}/{plural}>")
}
