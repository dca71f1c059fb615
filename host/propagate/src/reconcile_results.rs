//! What the latest pass over each template had to say, for as long as that is anything. It does no I/O.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::id::Id;

use crate::bind::Outcome;

#[derive(Default)]
pub struct ReconcileResults {
    pub waiting: BTreeMap<Id, Vec<String>>,
    /// The override policies that fail on a template, each by its title and with its message.
    pub override_faults: BTreeMap<Id, Vec<(String, String)>>,
    /// The inputs have changed, and are not yet still.
    is_settling: bool,
    /// Counts the changes.
    pub revision: u64,
    failing: HashMap<Id, Backoff>,
}

impl ReconcileResults {
    pub fn is_settling(&self) -> bool {
        self.is_settling
    }

    pub fn set_settling(&mut self, is_settling: bool) {
        self.revision +=
            u64::from(std::mem::replace(&mut self.is_settling, is_settling) != is_settling);
    }

    /// Returns when the template needs another pass.
    pub fn note(&mut self, id: &Id, outcome: Outcome) -> Option<Duration> {
        let changes = [
            replace(&mut self.waiting, id, outcome.waiting),
            replace(&mut self.override_faults, id, outcome.override_faults),
        ];
        self.revision += u64::from(changes.contains(&true));
        if !outcome.has_failed {
            self.failing.remove(id);
            return outcome.again_in;
        }
        let backoff = self
            .failing
            .entry(id.clone())
            .or_insert_with(|| Backoff::new(Duration::from_millis(50), Duration::from_secs(60)));
        outcome.again_in.into_iter().chain([backoff.next_delay()]).min()
    }
}

/// Returns whether that changed anything.
fn replace<T: PartialEq>(lists: &mut BTreeMap<Id, Vec<T>>, id: &Id, list: Vec<T>) -> bool {
    if list.is_empty() {
        return lists.remove(id).is_some();
    }
    lists.get(id) != Some(&list) && {
        lists.insert(id.clone(), list);
        true
    }
}
