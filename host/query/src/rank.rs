//! An object's place in a sort.

use std::cmp::Reverse;

use moorline_sdk::json::Json;
use serde::{Deserialize, Serialize};

use crate::values::{Number, first_at};
use crate::{Key, Sort, SortKey};

/// Text in a field sorts by this many bytes, since ranks are held in memory and travel in continue tokens.
const TEXT_BYTES: usize = 256;

/// Compares as its sort says, and then by key. Only ranks of the same sort can be compared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    levels: Vec<Level>,
    key: Key,
    created: i64,
    revision: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Level {
    Up(Value),
    Down(Reverse<Value>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Value {
    /// Also `null`, an object or an array.
    Missing,
    Bool(bool),
    Number(Number),
    Text(String),
}

impl Rank {
    /// `json` may be empty unless [`order_needs_body`]. A path through `[]` sorts by the first value it finds.
    pub fn of(order: &[Sort], key: &Key, revision: u64, json: &[u8]) -> Self {
        let object = Json::new(json);
        let by_age = order.iter().any(|sort| sort.key == SortKey::Created);
        let created = if by_age { object.get("metadata").map_or(0, created_at) } else { 0 };
        let level = |sort: &Sort| {
            let value = match &sort.key {
                SortKey::Member => Value::Text(key.member.clone()),
                SortKey::Namespace => Value::Text(key.namespace.clone()),
                SortKey::Name => Value::Text(key.name.clone()),
                SortKey::Created => Value::Number(created.into()),
                SortKey::Revision => Value::Number(revision.into()),
                SortKey::Field(path) => {
                    first_at(object, &path.0).and_then(sortable).unwrap_or(Value::Missing)
                }
            };
            if sort.descending { Level::Down(Reverse(value)) } else { Level::Up(value) }
        };
        Self { levels: order.iter().map(level).collect(), key: key.clone(), created, revision }
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The time of creation if the sort uses it, else 0.
    pub fn created(&self) -> i64 {
        self.created
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }
}

fn sortable(value: Json<'_>) -> Option<Value> {
    match value.bytes() {
        b"true" => Some(Value::Bool(true)),
        b"false" => Some(Value::Bool(false)),
        [b'"', ..] => value
            .as_str()
            .map(|text| Value::Text(text[..text.floor_char_boundary(TEXT_BYTES)].to_owned())),
        [b'{' | b'[', ..] => None,
        digits => Number::parse(std::str::from_utf8(digits).ok()?).map(Value::Number),
    }
}

/// Whether [`Rank::of`] reads the object for this sort.
pub fn order_needs_body(order: &[Sort]) -> bool {
    order.iter().any(|sort| matches!(sort.key, SortKey::Created | SortKey::Field(_)))
}

/// An object's `creationTimestamp` in Unix seconds, or 0 if it has none.
pub fn created_at(metadata: Json<'_>) -> i64 {
    let time =
        metadata.str("creationTimestamp").and_then(|text| text.parse::<jiff::Timestamp>().ok());
    time.map_or(0, jiff::Timestamp::as_second)
}
