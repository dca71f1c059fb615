//! What one reading of the files declares, and what keeps it from being whole. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::ledger::Ledger;
use super::manifest::Id;
use super::tree::Reading;
use super::typos;
use crate::json_text::JsonText;
use crate::text;

pub struct Declarations<'a> {
    /// Where each object stands.
    pub places: BTreeMap<&'a Id, Vec<(&'a Arc<Path>, &'a JsonText)>>,
    /// Why the files may not say all that their author means.
    pub problems: Vec<String>,
}

impl<'a> Declarations<'a> {
    pub fn of(root: &Path, reading: &'a Reading, ledger: &Ledger) -> Self {
        let shown = |path: &Path| root.join(path).display().to_string();
        let mut problems = reading.problems.clone();
        problems.extend(reading.operation.clone());
        problems.extend(reading.open.iter().map(|path| {
            format!("{} is open for writing; close it, or save it again", shown(path))
        }));
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (path, file) in &reading.files {
            let had_objects =
                || ledger.entries.values().any(|entry| entry.file.as_deref() == Some(&**path));
            match &file.objects {
                Err(cause) => problems.push(format!("cannot use {}: {cause}", shown(path))),
                // That is how a file looks if saving it failed.
                Ok(objects) if objects.is_empty() && had_objects() => {
                    problems.push(format!("{} is empty; fill it, or remove it", shown(path)));
                }
                Ok(objects) => {
                    for (id, object) in objects.iter() {
                        places.entry(id).or_default().push((path, object));
                    }
                }
            }
        }
        for (id, places) in &places {
            if let [(one, _), (other, _), ..] = places[..] {
                let [one, other] = [one, other].map(|path| shown(path));
                problems.push(format!("{id} is in both {one} and {other}; remove one"));
            }
        }
        Self { places, problems: problems.iter().map(|line| text::printable(line)).collect() }
    }

    /// The ledger's objects that no file has any more, each with the reason why that may not be meant.
    pub fn absences(
        &self,
        root: &Path,
        reading: &Reading,
        ledger: &Ledger,
    ) -> BTreeMap<Id, Option<&'static str>> {
        let absent = ledger.entries.iter().filter(|(id, _)| !self.places.contains_key(id));
        let absent: Vec<_> =
            absent.filter_map(|(id, entry)| Some((id, entry.file.as_deref()?))).collect();
        if absent.is_empty() {
            return BTreeMap::new();
        }
        let files = self.places.iter().map(|(id, places)| (*id, &**places[0].0));
        let mistyped = typos::suspects(&ledger.entries, &files.collect());
        let folders: BTreeSet<_> = reading.files.keys().flat_map(|path| path.ancestors()).collect();
        let doubt = |id: &Id, file: &Path| match file.parent() {
            _ if ledger.root != root => Some("it came from another folder than the present one"),
            _ if self.places.is_empty() => Some("the folder held no object at all"),
            Some(folder) if !folders.contains(folder) => {
                Some("its whole subfolder was missing or empty")
            }
            _ => mistyped.contains(id).then_some(
                "its `kind`, `apiVersion`, `name` or `namespace` may have been mistyped",
            ),
        };
        absent.into_iter().map(|(id, file)| (id.clone(), doubt(id, file))).collect()
    }
}
