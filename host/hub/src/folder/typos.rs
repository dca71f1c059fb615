//! Tells an object whose type, name or namespace was mistyped from one that was removed.
//!
//! A cluster would refuse such an edit, or keep both objects. A folder knows no types, and would see one object go and another come.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use moorline_core::id::Id;
use moorline_core::text::edit_distance;
use moorline_rules::typos::is_typo;

use super::entry::Entry;

const MAX_EDIT_DISTANCE: usize = 2;
/// Each is compared with its whole file, so more are only looked up by name.
const MAX_COMPARED: usize = 100;

/// The entries that are no longer declared, but whose file has since got their name under nearly their type or in
/// `default`, or their type under nearly their name or namespace. `declared` has each object's file.
pub fn suspects(entries: &BTreeMap<Id, Entry>, declared: &BTreeMap<&Id, &Path>) -> BTreeSet<Id> {
    let mut namesakes = HashMap::<_, Vec<_>>::new();
    for (&id, &file) in declared {
        namesakes.entry((file, &id.name)).or_default().push(id);
    }
    let absent = entries.iter().filter(|(id, _)| !declared.contains_key(id));
    let is_respelt = |(id, entry): &(&Id, &Entry)| {
        let mut neighbours = declared
            .iter()
            .filter(|(other, file)| other.kind == id.kind && entry.file.as_deref() == Some(**file));
        neighbours.any(|(other, _)| {
            let is_near = match (other.name == id.name, other.namespace == id.namespace) {
                (true, false) => is_typo(&other.namespace, &id.namespace),
                (false, true) => is_typo(&other.name, &id.name),
                _ => false,
            };
            is_near && entries.get(other).is_none_or(|other| other.created > entry.created)
        })
    };
    let respelt = absent.clone().take(MAX_COMPARED).filter(is_respelt);
    let suspects = absent.filter(|(id, entry)| {
        let Some(file) = entry.file.as_deref() else { return false };
        namesakes.get(&(file, &id.name)).into_iter().flatten().any(|other| {
            let order = entries.get(other).map(|other| other.created.cmp(&entry.created));
            if (&other.group, &other.kind) == (&id.group, &id.kind) {
                other.namespace == "default" && order.is_none_or(Ordering::is_gt)
            } else {
                edit_distance(&other.kind, &id.kind) <= MAX_EDIT_DISTANCE
                    && order.is_none_or(Ordering::is_ge)
            }
        })
    });
    suspects.chain(respelt).map(|(id, _)| id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of `FILE GROUP KIND NAMESPACE NAME CREATED`.
    fn entry(words: &str) -> (Id, Entry) {
        let words: Vec<_> = words.split(' ').map(String::from).collect();
        let [file, group, kind, namespace, name, created] = words.try_into().unwrap();
        let entry = Entry {
            uid: String::new(),
            generation: 1,
            created,
            digests: Default::default(),
            file: Some(file.into()),
            object: None,
        };
        (
            Id {
                group: group.into(),
                kind: kind.into(),
                namespace: namespace.into(),
                name: name.into(),
            },
            entry,
        )
    }

    #[test]
    fn only_a_later_namesake_of_nearly_the_same_type_in_the_same_file_is_suspect() {
        for (present, is_suspect) in [
            ("a apps DEPLOYMENT shop web 6", true),
            ("a apps Deploymnet shop web 5", true),
            ("a app Deployment default web 6", true),
            ("a apps Deployment default web 6", true),
            ("a apps Deployment shpo web 6", true),
            ("a apps Deployment shop wbe 6", true),
            ("a apps Deployment shop wbe 5", false),
            ("a apps Deployment shop web2 6", false),
            ("a apps Deployment default web 5", false),
            ("b apps Deployment default web 6", false),
            ("a apps Deploymnet shop web 4", false),
            ("a apps StatefulSet shop web 6", false),
            ("a apps Deployment other web 6", false),
            ("a apps Deploymnet shop other 6", false),
            ("b apps Deploymnet shop web 6", false),
        ] {
            let absent = entry("a apps Deployment shop web 5");
            let other = entry(present);
            let gone = absent.0.clone();
            let declared = [(&other.0, other.1.file.as_deref().unwrap())].into();
            let found = suspects(&[absent, other.clone()].into(), &declared);
            assert_eq!(found.contains(&gone), is_suspect, "{present}");
        }
    }
}
