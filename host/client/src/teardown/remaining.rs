//! What a namespace still waits for, in words.

use std::collections::{BTreeMap, BTreeSet};

use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::text::printable;

use super::Object;
use super::inventory::{Found, Inventory};
use crate::error::RequestError;

/// Of any one list in a message.
const MAX_NAMES: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Remaining {
    pub inventory: Inventory,
    /// Requests that failed, other than the inventory's.
    pub failures: Vec<String>,
    pub waiting_guards: BTreeSet<ResourceType>,
}

pub fn name_of(info: &ResourceInfo, object: &Object) -> String {
    format!("{} {}", info.kind, object.name)
}

/// The first few, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    let (shown, rest) = names.split_at(names.len().min(MAX_NAMES));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    printable(&(shown.join(", ") + &more))
}

impl Remaining {
    pub fn of(inventory: Inventory) -> Self {
        Self { inventory, ..Self::default() }
    }

    pub fn of_failure(error: &RequestError) -> Self {
        Self { failures: vec![error.to_string()], ..Self::default() }
    }

    pub fn has_failed(&self) -> bool {
        !(self.failures.is_empty()
            && self.inventory.undiscovered.is_empty()
            && self.inventory.unlisted.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.inventory.found.is_empty() && !self.has_failed()
    }

    /// One for each cause.
    pub fn lines(&self) -> Vec<String> {
        [self.inventory.undiscovered.clone(), self.content_failures(), self.objects()].concat()
    }

    pub fn content_failures(&self) -> Vec<String> {
        let sorted: BTreeSet<_> =
            self.inventory.list_failures().chain(self.failures.iter().cloned()).collect();
        sorted.into_iter().collect()
    }

    pub fn objects(&self) -> Vec<String> {
        self.inventory.found.iter().flat_map(|found| self.describe(found)).collect()
    }

    fn describe(&self, Found { info, objects, .. }: &Found) -> Vec<String> {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for object in objects {
            let pods = self.waiting_guards.contains(&info.id).then(|| "the pods to go".to_owned());
            by_cause.entry(object.held_by().or(pods)).or_default().push(object.name.clone());
        }
        let line = |(cause, names): (Option<String>, Vec<String>)| {
            let state = cause.map_or("still there".into(), |cause| format!("waiting for {cause}"));
            format!("{} {}: {state}", info.kind, some_of(&names))
        };
        by_cause.into_iter().take(MAX_NAMES).map(line).collect()
    }
}
