//! What the loops and the appliers of one running propagation share.

use crate::late_creates::LateCreates;
use crate::turns::Turns;
use std::sync::Arc;

use moorline_hub::Hub;
use moorline_store::local_objects::LocalObjects;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::bind::Binder;
use crate::reconcile_results::ReconcileResults;
use crate::setup::Setup;
use crate::snapshot::Snapshot;
use crate::template_status::TemplateStatus;

/// What the loops and the appliers have in common.
pub struct Propagator {
    pub(super) binder: Binder,
    pub(super) availability: crate::availability::AvailabilityStore,
    pub(super) hub: Hub,
    pub(super) local_objects: LocalObjects,
    pub(super) setup: Arc<Setup>,
    pub(super) snapshot: Mutex<Arc<Snapshot>>,
    pub(super) results: Mutex<ReconcileResults>,
    pub(super) late_creates: Mutex<LateCreates>,
    pub(super) turns: Turns,
    pub(super) template_status: TemplateStatus,
    /// Held by the one dry run that may be under way.
    pub(super) previewing: Arc<tokio::sync::Mutex<()>>,
    /// Asks for a new snapshot.
    pub(super) wake: Arc<Notify>,
}

impl Propagator {
    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.lock().clone()
    }
}
