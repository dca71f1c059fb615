//! Watches for the creates that may still arrive in one member, and has what they create withdrawn again.

use std::time::Duration;

use moorline_core::id::Id;
use moorline_core::text;
use tokio::time::Instant;

use super::{Applier, BRIEF};
use crate::binding::Template;
use crate::names;
use crate::snapshot::Snapshot;

impl Applier {
    pub(super) fn expected_creates(&self) -> Vec<Template> {
        self.shared.late_creates.lock().expected(&self.member, Instant::now())
    }

    /// For an object that has no Work. Returns when to look again.
    pub(super) async fn undo_late_create(&self, id: &Id, snapshot: &Snapshot) -> Option<Duration> {
        let late_creates = &self.shared.late_creates;
        let template = late_creates.lock().template(&self.member, id, Instant::now())?;
        let catalog = self.discovery.current()?;
        let info = catalog.by_kind(&template.api_version, &template.kind)?;
        let interpretation = snapshot.interpretation(&template).await;
        let Ok(watch) = self.watches.of(info, &interpretation).await else {
            return Some(BRIEF);
        };
        let live = watch.get(id).filter(|live| !live.is_deleting)?;
        let work = late_creates.lock().work_for(&self.member, id, &live.uid, live.revision)?;
        if self.shared.binder.store.works.create(work, &names::of_work(id)).await.is_err() {
            return Some(BRIEF);
        }
        late_creates.lock().forget(&self.member, id);
        let id = text::printable(&id.to_string());
        tracing::warn!(member = %self.member, "a delayed request has created {id}, so it is withdrawn again");
        None
    }
}
