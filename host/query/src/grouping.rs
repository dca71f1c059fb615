//! What a count groups by and sums, and which groups an object falls into.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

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

/// The values to be summed at one path, by their place in the object, so that none is added twice.
pub type Amounts<'a> = BTreeMap<usize, Cow<'a, str>>;
/// By the value of each key, the amounts for each sum.
pub type Groups<'a> = BTreeMap<Vec<Option<String>>, Vec<Amounts<'a>>>;

impl Grouping {
    /// Reads two lists with commas, such as `cluster,label:app,status.phase` and `spec.replicas`.
    pub fn parse(by: &str, sum: &str) -> Result<Self, OptionError> {
        let key = |name: &str| Ok((name.to_owned(), GroupKey::parse(name)?));
        Ok(Self { keys: list("by", by, key)?, sums: list("sum", sum, parse_path)? })
    }

    /// The groups that an object is in, each with the amounts that it adds there. None if they are too many.
    ///
    /// It is in one group for each distinct value at a path, and in the group of `None` if it has none there. Paths
    /// through the same list are read element by element, so a container's name goes with its own requests.
    pub fn groups_of<'a>(&self, key: &Key, json: &'a [u8]) -> Option<Groups<'a>> {
        let json = Json::new(json);
        let keys = self
            .keys
            .iter()
            .map(|(_, by)| if let GroupKey::Field(path) = by { &*path.0 } else { &[] });
        let paths = keys.chain(self.sums.iter().map(|path| &*path.0)).map(|path| (json, path));
        let mut groups = Groups::new();
        self.gather(key, paths.collect(), &mut groups, &mut { limits::GROUPS })?;
        Some(groups)
    }

    /// `paths` has, for each key and then each sum, a value and the rest of the path from there.
    fn gather<'a>(
        &self,
        key: &Key,
        paths: Vec<(Json<'a>, &[Segment])>,
        groups: &mut Groups<'a>,
        steps_left: &mut usize,
    ) -> Option<()> {
        let (keys, sums) = paths.split_at(self.keys.len());
        if let Some((start, list)) = keys
            .iter()
            .filter_map(first_list)
            .find(|list| paths.iter().filter(|path| goes_through(path, list)).count() > 1)
        {
            let mut elements = values_at(start, list);
            elements.extend(elements.is_empty().then(|| Json::new(b"null")));
            return elements.into_iter().try_for_each(|element| {
                let within = paths.iter().map(|path| match goes_through(path, &(start, list)) {
                    true => (element, &path.1[list.len()..]),
                    false => *path,
                });
                self.gather(key, within.collect(), groups, steps_left)
            });
        }
        let mut combinations = vec![Vec::new()];
        for ((_, by), &(json, path)) in self.keys.iter().zip(keys) {
            let values = by.values_of(key, json, path);
            steps_left.checked_sub(combinations.len() * values.len())?;
            let longer = |group: &Vec<_>, value: &Option<String>| {
                [&group[..], std::slice::from_ref(value)].concat()
            };
            combinations = combinations
                .iter()
                .flat_map(|group| values.iter().map(move |value| longer(group, value)))
                .collect();
        }
        *steps_left = steps_left.checked_sub(combinations.len())?;
        for values in combinations {
            let amounts = groups.entry(values).or_insert_with(|| vec![Amounts::new(); sums.len()]);
            for (amounts, &(json, path)) in amounts.iter_mut().zip(sums) {
                let placed = |value: Json<'a>| (value.bytes().as_ptr().addr(), text_of(value));
                amounts.extend(values_at(json, path).into_iter().map(placed));
            }
        }
        Some(())
    }
}

/// A path up to its first `[]`, with the value that it starts from.
type List<'a, 'b> = (Json<'a>, &'b [Segment]);

fn first_list<'a, 'b>((start, path): &(Json<'a>, &'b [Segment])) -> Option<List<'a, 'b>> {
    Some((*start, &path[..=path.iter().position(|it| *it == Segment::Each)?]))
}

fn goes_through((start, path): &(Json<'_>, &[Segment]), list: &List<'_, '_>) -> bool {
    std::ptr::eq(start.bytes(), list.0.bytes()) && path.starts_with(list.1)
}

fn values_at<'a>(json: Json<'a>, path: &[Segment]) -> Vec<Json<'a>> {
    let mut all = Vec::new();
    any_at(json, path, &mut |value| {
        all.push(value);
        false
    });
    all
}

/// An object or a list is written as JSON.
fn text_of(value: Json<'_>) -> Cow<'_, str> {
    text(value).unwrap_or_else(|| String::from_utf8_lossy(value.bytes()))
}

impl Path {
    /// Each value that it finds, as text.
    pub fn texts(&self, json: Json<'_>) -> Vec<String> {
        values_at(json, &self.0).into_iter().map(|value| text_of(value).into()).collect()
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

    fn values_of(&self, key: &Key, json: Json<'_>, path: &[Segment]) -> BTreeSet<Option<String>> {
        let texts = match self {
            Self::Member => vec![key.member.clone()],
            Self::Namespace => vec![key.namespace.clone()],
            Self::Label(label) => Path::of_keys(["metadata", "labels", label]).texts(json),
            Self::Field(_) => {
                values_at(json, path).into_iter().map(|it| text_of(it).into()).collect()
            }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_through_one_list_are_read_element_by_element() {
        let key = Key { member: "m".into(), namespace: "n".into(), name: "o".into() };
        let items = json!([{"a": "x", "b": "p", "n": 1}, {"a": "y", "b": "q", "n": 2}, {"a": "x", "b": "q", "n": 4}]);
        let object = json!({"items": items, "none": [], "n": 8}).to_string();
        for (by, sum, want) in [
            ("cluster", "items[].n", "m: 1+2+4"),
            ("items[].a", "items[].n,n", "x: 1+4, 8; y: 2, 8"),
            ("items[].a,items[].b", "", "x p: ; x q: ; y q: "),
            ("none[].a,none[].b", "n", "- -: 8"),
        ] {
            let groups =
                Grouping::parse(by, sum).unwrap().groups_of(&key, object.as_bytes()).unwrap();
            let shown = groups.into_iter().map(|(values, sums)| {
                let values = Vec::from_iter(values.into_iter().map(|it| it.unwrap_or("-".into())));
                let sums = sums.into_iter().map(|it| Vec::from_iter(it.into_values()).join("+"));
                format!("{}: {}", values.join(" "), Vec::from_iter(sums).join(", "))
            });
            assert_eq!(Vec::from_iter(shown).join("; "), want, "{by}");
        }
    }
}
