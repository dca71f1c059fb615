//! Finds the fields of ours that someone has changed in a member, and who that was.

use serde_json::Value;

use super::{FieldSet, MANAGER, counterpart, entries};
use crate::json::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drift {
    /// As `moorline.io/ignore-fields` takes it.
    pub field: String,
    /// Nobody owns a field that was removed, so for such a one it is the last to have written the object.
    pub manager: Option<String>,
}

#[derive(Clone)]
struct Owners<'a> {
    ours: FieldSet<'a>,
    others: Vec<(&'a str, FieldSet<'a>)>,
}

/// `manifest` is the one that `live` was last written from.
pub fn drift(manifest: &Value, live: &Value) -> Vec<Drift> {
    let mut others: Vec<_> = entries(live).filter(|entry| entry["manager"] != MANAGER).collect();
    others.sort_by_key(|entry| std::cmp::Reverse(text(entry, "/time")));
    let others = others.into_iter().map(|entry| {
        (text(entry, "/manager"), FieldSet::of(live, |other| std::ptr::eq(entry, other)))
    });
    let owners = Owners { ours: FieldSet::ours(live), others: others.collect() };
    let mut found = Vec::new();
    compare(manifest, live, &owners, String::new(), &mut found);
    found
}

fn compare(wanted: &Value, live: &Value, owners: &Owners, field: String, found: &mut Vec<Drift>) {
    // What is still ours differs only by the member's defaults and spelling.
    if wanted == live || wanted.is_null() || owners.ours.is_whole() {
        return;
    }
    let is_one_piece = owners.others.iter().any(|(_, owned)| owned.is_leaf());
    match (wanted, live) {
        (Value::Object(map), Value::Object(_) | Value::Null) if !is_one_piece => {
            for (key, value) in map {
                let field = match key.contains(['.', '/']) {
                    true => format!("{field}[{key}]"),
                    false if field.is_empty() => key.clone(),
                    false => format!("{field}.{key}"),
                };
                compare(value, &live[key], &owners.below(|set| set.key(key)), field, found);
            }
        }
        (Value::Array(list), Value::Array(live)) if !is_one_piece => {
            for (index, item) in list.iter().enumerate() {
                let present = counterpart(list, index, live).map_or(&Value::Null, |at| &live[at]);
                let name = item["name"].as_str().map_or_else(|| index.to_string(), String::from);
                let owners = owners.below(|set| set.item(present));
                compare(item, present, &owners, format!("{field}[{name}]"), found);
            }
        }
        _ => {
            let owner = owners.others.iter().find(|(_, owned)| !owned.is_empty());
            let manager = owner.or(owners.others.first()).map(|(name, _)| (*name).to_owned());
            found.push(Drift { field, manager });
        }
    }
}

impl<'a> Owners<'a> {
    fn below(&self, step: impl Fn(&FieldSet<'a>) -> FieldSet<'a>) -> Self {
        let others = self.others.iter().map(|(name, owned)| (*name, step(owned)));
        Self { ours: step(&self.ours), others: others.collect() }
    }
}
