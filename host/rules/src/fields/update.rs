//! Merges a manifest into a member's object, for a change that server-side apply refuses.
//!
//! The server's merge keeps every field that is not ours, also a default or an edit that contradicts the manifest. This one
//! does the same, except that around each refused field only the manifest counts.

use serde_json::{Map, Value};

use super::{FieldSet, counterpart};

struct Place<'a> {
    /// Without the indexes of lists.
    path: Vec<&'a str>,
    ours: FieldSet<'a>,
    others: FieldSet<'a>,
    refused: &'a [Vec<&'a str>],
}

/// `refused` are fields as the server names them, such as `spec.ports[1].name`.
pub fn updated(live: &Value, manifest: &Value, refused: &[String]) -> Value {
    let refused: Vec<_> = refused.iter().map(|field| surroundings(field)).collect();
    let ours = FieldSet::ours(live);
    let others = FieldSet::others(live);
    merge(live, manifest, &Place { path: Vec::new(), ours, others, refused: &refused })
}

/// The map or list that holds the field. That is never a whole `spec`, where an autoscaler has its replicas.
fn surroundings(field: &str) -> Vec<&str> {
    let outside_brackets = field.split(['[', ']']).step_by(2);
    let mut path: Vec<_> = outside_brackets.flat_map(|part| part.split('.')).collect();
    path.retain(|key| !key.is_empty());
    if path.len() > 2 {
        path.pop();
    }
    path
}

fn merge<'a>(live: &'a Value, wanted: &'a Value, place: &Place<'a>) -> Value {
    match (live, wanted) {
        (Value::Object(present), Value::Object(map)) if !place.is_refused() => {
            let foreign = present.iter().filter(|(key, _)| !map.contains_key(*key));
            let foreign = foreign
                .filter_map(|(key, value)| Some((key.clone(), remainder(value, &place.key(key))?)));
            let own =
                map.iter().map(|(key, it)| (key.clone(), merge(&live[key], it, &place.key(key))));
            Value::Object(own.chain(foreign).collect())
        }
        (Value::Array(present), Value::Array(list)) => {
            let own = list.iter().enumerate().map(|(index, item)| {
                match counterpart(list, index, present).filter(|_| item["name"].is_string()) {
                    Some(at) => merge(&present[at], item, &place.item(&present[at])),
                    None => item.clone(),
                }
            });
            let foreign = present.iter().filter(|item| {
                let Place { ours, others, .. } = place.item(item);
                item["name"].is_string()
                    && list.iter().all(|own| own["name"] != item["name"])
                    && ours.is_empty()
                    && !others.is_inside_leaf
            });
            own.chain(foreign.cloned()).collect()
        }
        _ => wanted.clone(),
    }
}

/// What stays of a value that the manifest does not have.
fn remainder<'a>(live: &'a Value, place: &Place<'a>) -> Option<Value> {
    match live {
        _ if place.is_refused() => None,
        _ if !place.ours.is_empty() && place.others.is_empty() => None,
        Value::Object(map) => {
            let staying = map
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), remainder(value, &place.key(key))?)));
            Some(staying.collect::<Map<_, _>>().into())
        }
        _ => Some(live.clone()),
    }
}

impl<'a> Place<'a> {
    fn key(&self, key: &'a str) -> Self {
        let path = [&self.path[..], &[key]].concat();
        Self { path, ours: self.ours.key(key), others: self.others.key(key), ..*self }
    }

    fn item(&self, item: &Value) -> Self {
        let path = self.path.clone();
        Self { path, ours: self.ours.item(item), others: self.others.item(item), ..*self }
    }

    fn is_refused(&self) -> bool {
        self.path.len() > 1 && self.refused.contains(&self.path)
    }
}
