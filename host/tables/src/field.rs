//! Reads an object as Go reads it into a struct: what is absent has its zero value.

use jiff::Timestamp;
use serde_json::Value;

use crate::elapsed::elapsed;

/// A part of the object being printed. Paths are keys joined by dots; the empty path is the part itself.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub value: &'a Value,
    pub now: Timestamp,
}

impl<'a> Field<'a> {
    pub fn at(self, path: &str) -> Self {
        Self {
            value: path.split_terminator('.').fold(self.value, |value, key| &value[key]),
            ..self
        }
    }

    pub fn get(self, path: &str) -> Option<Self> {
        Some(self.at(path)).filter(|field| !field.value.is_null())
    }

    pub fn has(self, path: &str) -> bool {
        self.get(path).is_some()
    }

    pub fn str(self, path: &str) -> &'a str {
        self.at(path).value.as_str().unwrap_or_default()
    }

    /// The string at the first of these paths that has one that is not empty.
    pub fn first(self, paths: &[&str]) -> Option<&'a str> {
        paths.iter().map(|path| self.str(path)).find(|text| !text.is_empty())
    }

    /// A string or a number, as text.
    pub fn text(self, path: &str) -> Option<String> {
        match self.at(path).value {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    /// Counts are 32 bits wide in Kubernetes, so sums of these cannot overflow.
    pub fn count(self, path: &str) -> i64 {
        self.at(path).value.as_i64().unwrap_or_default().clamp(i32::MIN.into(), i32::MAX.into())
    }

    pub fn flag(self, path: &str) -> bool {
        self.at(path).value.as_bool().unwrap_or_default()
    }

    pub fn items(self, path: &str) -> impl DoubleEndedIterator<Item = Self> + Clone + use<'a> {
        self.at(path)
            .value
            .as_array()
            .into_iter()
            .flatten()
            .map(move |value| Self { value, ..self })
    }

    /// The string at `inner` of each element of the array at `path`.
    pub fn each(self, path: &str, inner: &'static str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.items(path).map(move |item| item.str(inner))
    }

    /// The entries of a map of strings, by key.
    pub fn pairs(self, path: &str) -> Vec<(&'a str, &'a str)> {
        let entries = self.at(path).value.as_object().into_iter().flatten();
        let mut pairs: Vec<_> = entries
            .map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()))
            .collect();
        pairs.sort_unstable();
        pairs
    }

    pub fn len(self, path: &str) -> usize {
        let value = self.at(path).value;
        value
            .as_array()
            .map(Vec::len)
            .or(value.as_object().map(|map| map.len()))
            .unwrap_or_default()
    }

    pub fn time(self, path: &str) -> Option<Timestamp> {
        self.str(path).parse().ok()
    }

    /// How long ago the time at `path` was.
    pub fn since(self, path: &str) -> Option<String> {
        self.time(path).map(|time| elapsed(time, self.now))
    }

    pub fn condition(self, kind: &str) -> Option<Self> {
        self.items("status.conditions").find(|condition| condition.str("type") == kind)
    }

    pub fn is(self, condition: &str) -> bool {
        self.condition(condition).is_some_and(|condition| condition.str("status") == "True")
    }

    pub fn is_deleted(self) -> bool {
        self.has("metadata.deletionTimestamp")
    }
}
