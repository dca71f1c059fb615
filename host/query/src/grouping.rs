//! What a count groups by and sums, and which groups an object falls into.

use std::collections::BTreeSet;

use moorline_sdk::json::Json;

use crate::error::{OptionError, quoted};
use crate::filter::KeyPart;
use crate::path::{is_label_key, parse_path, split_outside_brackets};
use crate::values::{any_at, text};
use crate::{Condition, Key, Path, Segment, Test, limits};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grouping {
    /// Each with the name that it was given by.
    pub keys: Vec<(String, GroupKey)>,
    pub sums: Vec<Path>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupKey {
    Member,
    Namespace,
    Label(String),
    Field(Path),
}

impl Grouping {
    /// Reads two lists with commas, such as `cluster,label:app,status.phase` and `spec.replicas`.
    pub fn parse(by: &str, sum: &str) -> Result<Self, OptionError> {
        let key = |name: &str| Ok((name.to_owned(), GroupKey::parse(name)?));
        Ok(Self { keys: list("by", by, key)?, sums: list("sum", sum, parse_path)? })
    }

    /// An object is in one group for each distinct value at a path, and in the group of `None` if it has none there.
    /// None if it is in more groups than a count may have.
    pub fn groups_of(&self, key: &Key, json: &[u8]) -> Option<Vec<Vec<Option<String>>>> {
        let mut groups = vec![Vec::new()];
        for (_, by) in &self.keys {
            let values = by.values_of(key, Json::new(json));
            if groups.len() * values.len() > limits::GROUPS {
                return None;
            }
            let longer = |group: &Vec<_>, value: &Option<String>| {
                [&group[..], std::slice::from_ref(value)].concat()
            };
            groups = groups
                .iter()
                .flat_map(|group| values.iter().map(move |value| longer(group, value)))
                .collect();
        }
        Some(groups)
    }
}

impl Path {
    /// Each value that it finds, as text. An object or a list is written as JSON.
    pub fn texts(&self, json: Json<'_>) -> Vec<String> {
        let mut all = Vec::new();
        any_at(json, &self.0, &mut |value| {
            all.push(
                text(value).unwrap_or_else(|| String::from_utf8_lossy(value.bytes())).into_owned(),
            );
            false
        });
        all
    }
}

impl GroupKey {
    fn parse(name: &str) -> Result<Self, String> {
        let path = match name {
            "cluster" | "member" => return Ok(Self::Member),
            "namespace" => return Ok(Self::Namespace),
            "name" => KeyPart::Name.path(),
            _ => match name.strip_prefix("label:") {
                Some(key) if is_label_key(key) => return Ok(Self::Label(key.into())),
                Some(key) => return Err(format!("{} is not a label key", quoted(key))),
                None => parse_path(name)?,
            },
        };
        Ok(Self::Field(path))
    }

    fn values_of(&self, key: &Key, json: Json<'_>) -> BTreeSet<Option<String>> {
        let texts = match self {
            Self::Member => vec![key.member.clone()],
            Self::Namespace => vec![key.namespace.clone()],
            Self::Label(label) => Path::of_keys(["metadata", "labels", label]).texts(json),
            Self::Field(path) => path.texts(json),
        };
        if texts.is_empty() { [None].into() } else { texts.into_iter().map(Some).collect() }
    }

    /// The name of the term that has its value, if there is one and no object has several.
    pub fn term(&self, indexed: &[Path]) -> Option<String> {
        let is_single = |it: &Segment| matches!(it, Segment::Key(_) | Segment::Index(_));
        let condition = match self {
            Self::Label(key) => Condition::Label(key.clone(), Test::Exists),
            Self::Field(path) if path.0.iter().all(is_single) => {
                Condition::Field(path.clone(), Test::Exists)
            }
            _ => return None,
        };
        Some(condition.term_test(indexed)?.name)
    }
}

fn list<T>(
    option: &str,
    text: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, OptionError> {
    let names =
        Vec::from_iter(split_outside_brackets(text).map(str::trim).filter(|it| !it.is_empty()));
    if names.len() > limits::GROUP_KEYS {
        return Err(OptionError::new(
            option,
            format!("it has more than {} fields; drop some", limits::GROUP_KEYS),
        ));
    }
    names
        .into_iter()
        .map(|name| parse(name).map_err(|problem| OptionError::new(option, problem)))
        .collect()
}
