//! What one reading of the files declares, and what keeps it from being whole. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use moorline_core::id::Id;
use moorline_core::json_text::JsonText;
use moorline_core::text;
use moorline_rules::annotations::OWNER;
use moorline_rules::policy::is_own_group;

use super::entry::Entry;
use super::object_table::{ObjectTable, Places};
use super::tree::Reading;
use super::typos;

pub struct Declarations<'a> {
    pub places: Places<'a>,
    /// Why the files may not say all that their author means.
    pub problems: Vec<String>,
}

impl<'a> Declarations<'a> {
    pub fn of(root: &Path, reading: &'a Reading, object_table: &ObjectTable) -> Self {
        let shown = |path: &Path| root.join(path).display().to_string();
        let mut problems = reading.problems.clone();
        problems.extend(reading.operation.clone());
        problems.extend(reading.open.iter().map(|path| {
            format!("{} is open for writing; close it, or save it again", shown(path))
        }));
        let mut places = BTreeMap::<_, Vec<_>>::new();
        let in_use: BTreeSet<_> =
            object_table.entries.values().filter_map(|it| it.file.as_deref()).collect();
        for (path, fault) in
            reading.passed_over.iter().filter(|(path, _)| in_use.contains(&***path))
        {
            problems
                .extend(fault.iter().map(|cause| format!("cannot use {}: {cause}", shown(path))));
        }
        for (path, file) in &reading.files {
            match &file.objects {
                Err(cause) => problems.push(format!("cannot use {}: {cause}", shown(path))),
                // That is how a file looks if saving it failed.
                Ok(objects) if objects.is_empty() && in_use.contains(&**path) => {
                    problems.push(format!("{} is empty; fill it, or remove it", shown(path)));
                }
                Ok(objects) => {
                    for (id, object) in objects.iter() {
                        places.entry(id).or_default().push((path, object));
                    }
                }
            }
        }
        let mut clashing = BTreeSet::new();
        for (id, places) in &places {
            let [one, other, ..] = places[..] else { continue };
            let fix = if owner(one.1).or(owner(other.1)).is_some() {
                "keep it in one"
            } else {
                "remove one"
            };
            let [one, other] = [one, other].map(|(path, object)| match owner(object) {
                Some(bundle) => format!("the Bundle `{bundle}` ({})", shown(path)),
                None => shown(path),
            });
            // Two Bundles with one path have every object in common.
            if clashing.insert((one.clone(), other.clone())) {
                problems.push(format!("{id} is in both {one} and {other}; {fix}"));
            }
        }
        Self { places, problems: problems.iter().map(|line| text::printable(line)).collect() }
    }

    /// Takes out what the files of this Bundle now declare on their own. Returns the objects that it had.
    pub fn withhold_bundle(&mut self, name: &str, object_table: &ObjectTable) -> Vec<Id> {
        let owned =
            object_table.entries.iter().filter(|(_, entry)| recorded_owner(entry) == Some(name));
        let files: BTreeSet<_> =
            owned.clone().filter_map(|(_, entry)| entry.file.as_deref()).collect();
        self.places.retain(|id, places| {
            let (file, object) = places[0];
            is_own_group(&id.group) || !files.contains(&**file) || owner(object).is_some()
        });
        owned.map(|(id, _)| id).filter(|id| !self.places.contains_key(id)).cloned().collect()
    }

    /// The object table's objects that no file has any more, each with the reason why that may not be meant.
    pub fn absences(
        &self,
        root: &Path,
        reading: &Reading,
        object_table: &ObjectTable,
    ) -> BTreeMap<Id, Option<&'static str>> {
        let absent = object_table.entries.iter().filter(|(id, _)| !self.places.contains_key(id));
        let absent: Vec<_> =
            absent.filter_map(|(id, entry)| Some((id, entry.file.as_deref()?))).collect();
        if absent.is_empty() {
            return BTreeMap::new();
        }
        let files = self.places.iter().map(|(id, places)| (*id, &**places[0].0));
        let mistyped = typos::suspects(&object_table.entries, &files.collect());
        let folders: BTreeSet<_> = reading.files.keys().flat_map(|path| path.ancestors()).collect();
        // Its file is then read on its own, and so in another namespace.
        let has_lost_its_bundle = |id: &Id| {
            let bundle = recorded_owner(&object_table.entries[id]);
            bundle.is_some_and(|name| !self.places.contains_key(&Id::of_bundle(name)))
        };
        let hold_reason = |id: &Id, file: &Path| match file.parent() {
            _ if object_table.root != root => {
                Some("it came from another folder than the present one")
            }
            _ if self.places.is_empty() => Some("the folder held no object at all"),
            _ if file.ancestors().any(|path| reading.passed_over.contains_key(path)) => {
                Some("its file is still there, but is no longer read as a manifest")
            }
            _ if reading.rescoped.contains(id) => None,
            Some(folder) if !folders.contains(folder) => {
                Some("its whole subfolder was missing or empty")
            }
            _ if has_lost_its_bundle(id) => None,
            _ => mistyped.contains(id).then_some(
                "its `kind`, `apiVersion`, `name` or `namespace` may have been mistyped",
            ),
        };
        absent.into_iter().map(|(id, file)| (id.clone(), hold_reason(id, file))).collect()
    }
}

/// The Bundle that an object is from.
pub fn owner(object: &JsonText) -> Option<String> {
    Some(object.as_json().at(&["metadata", "annotations"])?.str(OWNER)?.into())
}

fn recorded_owner(entry: &Entry) -> Option<&str> {
    entry.object.as_ref()?["metadata"]["annotations"][OWNER].as_str()
}
