//! Tells whether the chain is behind the plugin folder, so that a change saved after a gate cannot overtake it.

use std::sync::Arc;

use super::slot::Slot;
use super::source::Sources;
use super::{Plugins, SlotTable};

#[derive(Clone)]
pub struct Freshness {
    sources: Arc<Sources>,
    table: SlotTable,
}

impl Plugins {
    pub fn freshness(&self) -> Freshness {
        Freshness { sources: self.sources.clone(), table: self.table.clone() }
    }
}

impl Freshness {
    /// Why the chain is behind, if it is. It looks at the files, since their events may still be on their way. Ask
    /// before reading the chain.
    pub fn delay(&self, has_customizations: bool) -> Option<String> {
        // A folder that cannot be read changes nothing.
        let names = self.sources.names().ok()?;
        let slots = self.table.slots.lock();
        // A slot with no stamps has failed, and is tried again and again.
        let mut stamped = slots.iter().filter(|(_, slot)| !slot.stamps.is_empty());
        let is_behind = names.iter().any(|name| !slots.contains_key(name))
            || (has_customizations && slots.values().any(Slot::awaits_customizations))
            || stamped
                .any(|(name, slot)| slot.stamps != self.sources.stamps(name, &slot.settings_files));
        let activity = || self.table.activity.lock().clone();
        is_behind.then(|| activity().unwrap_or_else(|| "changed plugins are being loaded".into()))
    }
}
