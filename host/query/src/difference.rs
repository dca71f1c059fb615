//! The fields in which two versions of an object differ.

use std::borrow::Cow;
use std::collections::BTreeMap;

use moorline_sdk::json::Json;

use crate::{Path, Segment, limits};

/// What tells the elements of a list apart, in most of Kubernetes' lists.
const ELEMENT_KEYS: [&str; 2] = ["name", "type"];

pub struct Difference<'a> {
    pub path: Path,
    pub before: Option<Json<'a>>,
    pub after: Option<Json<'a>>,
}

impl Difference<'_> {
    pub fn is_status(&self) -> bool {
        matches!(self.path.0.first(), Some(Segment::Key(key)) if key == "status")
    }
}

/// In the order of their paths. Heartbeats and the bookkeeping of versions are left out.
pub fn differences<'a>(before: &'a [u8], after: &'a [u8]) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    compare(&mut Vec::new(), [before, after].map(|it| Some(Json::new(it))), &mut found);
    found
}

type Pair<'a> = [Option<Json<'a>>; 2];

fn compare<'a>(path: &mut Vec<Segment>, pair: Pair<'a>, found: &mut Vec<Difference<'a>>) {
    if is_ignored(path) {
        return;
    }
    let [before, after] = pair.map(|side| side.filter(|it| !it.is_null()));
    let is_same_text =
        || before.and_then(Json::as_str).is_some_and(|it| Some(it) == after.and_then(Json::as_str));
    if before.map(Json::bytes) == after.map(Json::bytes) || is_same_text() {
        return;
    }
    let children = match (before, after) {
        _ if path.len() >= limits::PATH_SEGMENTS => None,
        (Some(before), Some(after)) if before.is_object() && after.is_object() => {
            Some(entries([before, after]))
        }
        (Some(before), Some(after)) if before.is_array() && after.is_array() => {
            elements([before, after])
        }
        _ => None,
    };
    let Some(children) = children else {
        return found.push(Difference { path: Path(path.clone()), before, after });
    };
    for (segment, pair) in children {
        path.push(segment);
        compare(path, pair, found);
        path.pop();
    }
}

fn is_ignored(path: &[Segment]) -> bool {
    let key = |segment: &Segment, names: &[&str]| matches!(segment, Segment::Key(key) if names.contains(&&**key));
    match path {
        [top, field] if key(top, &["metadata"]) => {
            key(field, &["resourceVersion", "managedFields"])
        }
        [top, field] if key(top, &["spec"]) => key(field, &["renewTime"]),
        [top, map, name] if key(top, &["metadata"]) && key(map, &["annotations"]) => key(
            name,
            &["moorline.io/source-resource-version", "control-plane.alpha.kubernetes.io/leader"],
        ),
        [top, .., last] => {
            key(top, &["status"]) && key(last, &["lastHeartbeatTime", "lastProbeTime"])
        }
        _ => false,
    }
}

fn entries(objects: [Json<'_>; 2]) -> Vec<(Segment, Pair<'_>)> {
    let named =
        objects.map(|it| it.entries().filter_map(|(key, value)| Some((key.as_str()?, value))));
    differing(named).map(|(key, pair)| (Segment::Key(key.into()), pair)).collect()
}

/// None if the elements cannot be paired, so that the list differs as a whole.
fn elements(lists: [Json<'_>; 2]) -> Option<Vec<(Segment, Pair<'_>)>> {
    let [before, after] = lists.map(|list| Vec::from_iter(list.elements()));
    for key in ELEMENT_KEYS {
        let [Some(old), Some(new)] = [&before, &after].map(|list| named_by(key, list)) else {
            continue;
        };
        if !has_same_order(&old, &new) {
            return None;
        }
        let named = [old, new].map(|it| it.into_iter().map(|(name, (_, element))| (name, element)));
        let segment = |name: Cow<str>| Segment::Where(Path::of_keys([key]), name.into());
        return Some(differing(named).map(|(name, pair)| (segment(name), pair)).collect());
    }
    let paired = before.iter().zip(&after).enumerate();
    (before.len() == after.len()).then(|| {
        paired
            .map(|(index, (old, new))| (Segment::Index(index), [Some(*old), Some(*new)]))
            .collect()
    })
}

type Named<'a> = BTreeMap<Cow<'a, str>, (usize, Json<'a>)>;

/// Each element with its place, if each has a name of its own under this key.
fn named_by<'a>(key: &str, list: &[Json<'a>]) -> Option<Named<'a>> {
    let named =
        list.iter().enumerate().filter_map(|(place, it)| Some((it.str(key)?, (place, *it))));
    Some(Named::from_iter(named)).filter(|named| named.len() == list.len())
}

fn has_same_order(old: &Named, new: &Named) -> bool {
    let places = old.iter().filter_map(|(name, (place, _))| Some((*place, new.get(name)?.0)));
    BTreeMap::from_iter(places).into_values().is_sorted()
}

fn differing<'a>(
    sides: [impl Iterator<Item = (Cow<'a, str>, Json<'a>)>; 2],
) -> impl Iterator<Item = (Cow<'a, str>, Pair<'a>)> {
    let mut pairs = BTreeMap::<_, Pair>::new();
    for (side, named) in sides.into_iter().enumerate() {
        named.for_each(|(name, value)| pairs.entry(name).or_default()[side] = Some(value));
    }
    pairs
        .into_iter()
        .filter(|(_, [before, after])| before.map(Json::bytes) != after.map(Json::bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_changed_is_named() {
        for (before, after, want) in [
            (r#"{"a":1,"b":{"c":"<"},"n":null}"#, r#"{"b":{"c":"\u003c"},"a":1}"#, ""),
            (r#"{"a":1,"b":{"c":2}}"#, r#"{"b":{"c":3},"d.e":4}"#, "a b.c ['d.e']"),
            (
                r#"{"l":[{"name":"a","v":1}]}"#,
                r#"{"l":[{"name":"z"},{"name":"a","v":2}]}"#,
                "l[name=a].v l[name=z]",
            ),
            (r#"{"l":[{"name":"a"},{"name":"b"}]}"#, r#"{"l":[{"name":"b"},{"name":"a"}]}"#, "l"),
            (
                r#"{"l":[{"name":"a","v":1},{"name":"a"}]}"#,
                r#"{"l":[{"name":"a"},{"name":"a"}]}"#,
                "l[0].v",
            ),
            (r#"{"l":[1]}"#, r#"{"l":[1,2]}"#, "l"),
            (r#"{"spec":{"renewTime":1}}"#, r#"{"spec":{"renewTime":2}}"#, ""),
            (
                r#"{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":1,"status":"True"}]}}"#,
                r#"{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":2,"status":"False"}]}}"#,
                "status.conditions[type=Ready].status",
            ),
        ] {
            let found = differences(before.as_bytes(), after.as_bytes());
            assert_eq!(Vec::from_iter(found.iter().map(|it| it.path.to_string())).join(" "), want);
        }
    }
}
