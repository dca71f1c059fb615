//! The context `merged`, in which the fleet looks like one cluster.
//!
//! A namespace is called `NAMESPACE@MEMBER`, and an object that is in none `NAME@MEMBER`. No member's name has an `@`.

use moorline_core::resource::ResourceType;
use moorline_query::{Condition, Filter, OptionError, Path, Scope, Test};
use moorline_sdk::json::{Json, ObjectWriter};
use moorline_store::storage::Found;

use crate::error::ApiError;
use crate::route::{Endpoint, Route, View};

const NAMESPACE: &[&str] = &["metadata", "namespace"];
const NAME: &[&str] = &["metadata", "name"];

/// The fields, beside its own key, in which a kind names a namespace or an object that is in none.
fn references(id: &ResourceType) -> &'static [&'static [&'static str]] {
    match (&*id.group, &*id.plural) {
        ("", "pods") => &[&["spec", "nodeName"], &["status", "nominatedNodeName"]],
        ("", "persistentvolumeclaims") => &[&["spec", "volumeName"], &["spec", "storageClassName"]],
        ("", "persistentvolumes") => {
            &[&["spec", "claimRef", "namespace"], &["spec", "storageClassName"]]
        }
        ("", "events") => &[&["involvedObject", "namespace"], &["involvedObject", "name"]],
        ("events.k8s.io", "events") => &[&["regarding", "namespace"], &["regarding", "name"]],
        _ => &[],
    }
}

/// A path with a merged name is one to that member.
pub fn route(route: Route) -> Result<Route, ApiError> {
    let Route::Within(View::Fleet, Endpoint::Objects(mut target)) = route else { return Ok(route) };
    let named = target.namespace.as_mut().or(target.name.as_mut());
    let member = named.and_then(|name| {
        let (own, member) = name.rsplit_once('@')?;
        let member = member.to_owned();
        name.truncate(own.len());
        Some(member)
    });
    match member {
        Some(member) => Ok(Route::Within(View::Member(member), Endpoint::Objects(target))),
        None if target.name.is_some() => Err(ApiError::not_found(
            "in the context `merged`, write a namespace as NAMESPACE@MEMBER, and a name outside any as NAME@MEMBER",
        )),
        None => Ok(Route::Within(View::Fleet, Endpoint::Objects(target))),
    }
}

/// Turns the merged names in field selectors into the members' own.
pub fn translate(
    filter: &mut Filter,
    id: &ResourceType,
    is_namespaced: bool,
) -> Result<(), OptionError> {
    let own = [if is_namespaced { NAMESPACE } else { NAME }];
    let paths = Vec::from_iter(
        references(id).iter().chain(&own).map(|keys| Path::of_keys(keys.iter().copied())),
    );
    let mut members = Vec::new();
    for condition in &mut filter.conditions {
        let Condition::Field(path, test) = condition else { continue };
        let is_negative = matches!(test, Test::NotIn(_));
        let (Test::In(values) | Test::NotIn(values)) = test else { continue };
        let merged =
            values.iter().find_map(|value| value.rsplit_once('@')).filter(|_| paths.contains(path));
        let Some((name, member)) =
            merged.map(|(name, member)| (name.to_owned(), member.to_owned()))
        else {
            continue;
        };
        if is_negative || values.len() > 1 {
            let problem = format!(
                "a name with @ works only as {path}=NAME@MEMBER; without @ it stands for every member's"
            );
            return Err(OptionError::new("fieldSelector", problem));
        }
        *values = [name].into();
        members.push(member);
    }
    for member in members {
        filter.restrict(&[Scope { members: Some([member].into()), namespaces: None }]);
    }
    Ok(())
}

pub fn rename(found: &mut Found, id: &ResourceType) {
    let object = Json::new(&found.json);
    let has =
        |path: &[&str]| object.at(path).and_then(Json::as_str).is_some_and(|it| !it.is_empty());
    let mut paths = Vec::from_iter(references(id).iter().copied().filter(|path| has(path)));
    // What an Event is about has a merged name only if it has no namespace.
    paths.retain(|path| path[1] != "name" || !has(&[path[0], "namespace"]));
    paths.push(if found.key.namespace.is_empty() { NAME } else { NAMESPACE });
    let mut out = Vec::with_capacity(found.json.len() + 64);
    write(&mut out, object, &paths, &found.key.member);
    found.json = out.into();
}

fn write(out: &mut Vec<u8>, json: Json<'_>, paths: &[&[&str]], member: &str) {
    if let Some(name) = json.as_str() {
        return moorline_sdk::json::write_string(out, &format!("{name}@{member}"));
    }
    let mut writer = ObjectWriter::new(out);
    for (key, value) in json.entries() {
        let deeper = paths
            .iter()
            .filter_map(|path| path.split_first())
            .filter(|(first, _)| key.is_str(first));
        match Vec::from_iter(deeper.map(|(_, rest)| rest)) {
            deeper if deeper.is_empty() => writer.copy(key, value),
            deeper => write(writer.raw_key(key), value, &deeper, member),
        }
    }
    writer.end();
}
