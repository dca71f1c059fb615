//! Which types have changed lately, so that a reader of all changes need not ask about the quiet ones.

use std::collections::HashMap;

use moorline_core::resource::ResourceType;

/// Accounts for every change after `from` and up to `through`.
#[derive(Default)]
pub struct Activity {
    from: u64,
    through: u64,
    /// No change of the type is later than this revision.
    latest: HashMap<ResourceType, u64>,
}

impl Activity {
    pub fn through(&self) -> u64 {
        self.through
    }

    /// Those that are known to have changed after a revision.
    pub fn changed_after(&self, revision: u64) -> impl Iterator<Item = &ResourceType> {
        self.latest
            .iter()
            .filter(move |(_, latest)| **latest > revision)
            .map(|(resource, _)| resource)
    }

    /// Whether the type is known to have no change between a revision and [`Self::through`].
    pub(super) fn is_quiet(&self, resource: &ResourceType, after: u64) -> bool {
        after >= self.from && self.latest.get(resource).is_none_or(|latest| *latest <= after)
    }

    pub(super) fn starting_at(head: u64) -> Self {
        Self { from: head, through: head, latest: HashMap::new() }
    }

    /// `changed` has every type that has changed since the last call.
    pub(super) fn advance(
        &mut self,
        head: u64,
        changed: impl Iterator<Item = ResourceType>,
    ) -> bool {
        self.latest.extend(changed.map(|resource| (resource, head.max(self.through))));
        let has_advanced = head > self.through;
        self.through = self.through.max(head);
        has_advanced
    }
}
