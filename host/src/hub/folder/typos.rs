//! Tells an object whose `kind` or `apiVersion` was mistyped, or whose `namespace` was lost, from one that was removed.
//!
//! A cluster would refuse such an edit, or keep both objects. A folder knows no types, and would see one object go and another come.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::ledger::Entry;
use super::manifest::Id;
use crate::text::slips;

const MOST_SLIPS: usize = 2;

/// The entries that are no longer declared, but whose file has since got their name under nearly their type, or in
/// `default`.
pub fn suspects(entries: &BTreeMap<Id, Entry>, is_declared: impl Fn(&Id) -> bool) -> BTreeSet<Id> {
    let (present, absent): (Vec<_>, Vec<_>) = entries
        .iter()
        .filter(|(_, entry)| entry.file.is_some())
        .partition(|(id, _)| is_declared(id));
    if absent.is_empty() {
        return BTreeSet::new();
    }
    let mut namesakes = HashMap::<_, HashMap<_, &String>>::new();
    for (id, entry) in present {
        let types = namesakes.entry((&entry.file, &id.name)).or_default();
        let latest = types.entry((&id.group, &id.kind)).or_insert(&entry.created);
        *latest = (*latest).max(&entry.created);
    }
    let suspects = absent.into_iter().filter(|(id, entry)| {
        let homeless = Id { namespace: "default".into(), ..Id::clone(id) };
        let has_lost_namespace = entries.get(&homeless).is_some_and(|other| {
            is_declared(&homeless) && other.file == entry.file && other.created > entry.created
        });
        let mut types = namesakes.get(&(&entry.file, &id.name)).into_iter().flatten();
        has_lost_namespace
            || types.any(|(&(group, kind), &created)| {
                *created >= entry.created
                    && (group, kind) != (&id.group, &id.kind)
                    && slips(kind, &id.kind) <= MOST_SLIPS
            })
    });
    suspects.map(|(id, _)| id.clone()).collect()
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
        (Id { group, kind, namespace, name }, entry)
    }

    #[test]
    fn only_a_later_namesake_of_nearly_the_same_type_in_the_same_file_is_suspect() {
        for (present, is_suspect) in [
            ("a apps DEPLOYMENT shop web 6", true),
            ("a apps Deploymnet shop web 5", true),
            ("a app Deployment default web 6", true),
            ("a apps Deployment default web 6", true),
            ("a apps Deployment default web 5", false),
            ("b apps Deployment default web 6", false),
            ("a apps Deploymnet shop web 4", false),
            ("a apps StatefulSet shop web 6", false),
            ("a apps Deployment other web 6", false),
            ("a apps Deploymnet shop other 6", false),
            ("b apps Deploymnet shop web 6", false),
        ] {
            let (absent, other) = (entry("a apps Deployment shop web 5"), entry(present));
            let gone = absent.0.clone();
            let found = suspects(&[absent, other].into(), |id| *id != gone);
            assert_eq!(found.contains(&gone), is_suspect, "{present}");
        }
    }
}
