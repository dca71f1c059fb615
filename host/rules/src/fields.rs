//! Who has written which field of an object, by its `managedFields`, and what follows from that.

mod authorship;
mod ceding;
mod drift;
mod retention;
mod update;

pub use authorship::{filled_in, remove_unchanged};
pub use ceding::{IGNORE_FIELDS, cede, typo_in_ceded};
pub use drift::{Drift, drift};
pub use retention::take_retained;
use serde_json::{Map, Value};
pub use update::updated;

use crate::json::items;

/// The name under which Moorline writes.
pub const MANAGER: &str = "moorline";

/// What some managers own at one place of an object.
#[derive(Clone, Default)]
pub(crate) struct FieldSet<'a> {
    nodes: Vec<&'a Value>,
    /// One of them owns a value around this place whole, as an atomic list is.
    is_inside_leaf: bool,
}

impl<'a> FieldSet<'a> {
    /// Of the entries of `managedFields` that count.
    pub fn of(object: &'a Value, counts: impl Fn(&Value) -> bool) -> Self {
        let entries = entries(object).filter(|entry| counts(entry));
        Self { nodes: entries.map(|entry| &entry["fieldsV1"]).collect(), is_inside_leaf: false }
    }

    pub fn ours(object: &'a Value) -> Self {
        Self::of(object, |entry| entry["manager"] == MANAGER)
    }

    pub fn others(object: &'a Value) -> Self {
        Self::of(object, |entry| entry["manager"] != MANAGER)
    }

    pub fn key(&self, key: &str) -> Self {
        let key = format!("f:{key}");
        self.below(self.nodes.iter().filter_map(|node| node.get(&key)).collect())
    }

    pub fn item(&self, item: &Value) -> Self {
        let children = self.nodes.iter().filter_map(|node| node.as_object()).flatten();
        self.below(children.filter(|(key, _)| names_item(key, item)).map(|(_, it)| it).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && !self.is_inside_leaf
    }

    /// Whether this very value is owned as one piece.
    pub fn is_leaf(&self) -> bool {
        self.nodes.iter().any(|node| node.as_object().is_some_and(Map::is_empty))
    }

    pub fn is_whole(&self) -> bool {
        self.is_inside_leaf || self.is_leaf()
    }

    fn below(&self, nodes: Vec<&'a Value>) -> Self {
        Self { nodes, is_inside_leaf: self.is_whole() }
    }
}

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    items(object, "/metadata/managedFields").iter().filter(|entry| entry["subresource"] != "status")
}

/// An item of a list is named by its key fields, or by its value.
fn names_item(key: &str, item: &Value) -> bool {
    let Some((form, json)) = key.split_once(':') else { return false };
    match (form, serde_json::from_str(json)) {
        ("k", Ok(Value::Object(fields))) => fields.iter().all(|(key, value)| item[key] == *value),
        ("v", Ok(value)) => *item == value,
        _ => false,
    }
}

/// The item of `live` that stands for the one at `index` of `wanted`: its namesake, or else the one in its place.
fn counterpart(wanted: &[Value], index: usize, live: &[Value]) -> Option<usize> {
    let name = &wanted[index]["name"];
    let earlier = wanted[..index].iter().filter(|item| item["name"] == *name).count();
    let mut namesakes = live.iter().enumerate().filter(|(_, item)| item["name"] == *name);
    namesakes.nth(earlier).map(|(index, _)| index)
}
