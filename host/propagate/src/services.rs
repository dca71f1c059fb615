//! The other parts of the host that propagation uses.

use std::sync::Arc;

use moorline_core::sealing::Sealer;
use moorline_hub::Hub;
use moorline_hub::lookups::Lookups;
use moorline_hub::member_state::Fleet;
use moorline_store::deletion_guard::Approvals;
use moorline_store::history::History;
use moorline_store::local_objects::LocalObjects;
use moorline_store::plugins::{Chain, Freshness};
use moorline_store::state_store::StateStore;
use moorline_store::storage::Storage;
use tokio::sync::watch;

use crate::explain;
use crate::setup::Setup;

#[derive(Clone)]
pub struct Services {
    pub hub: Hub,
    pub fleet: Fleet,
    pub lookups: Lookups,
    /// Only for the events that sinks ask for.
    pub storage: Storage,
    /// Only to note the snapshots in.
    pub history: History,
    pub local_objects: LocalObjects,
    pub chain: watch::Receiver<Arc<Chain>>,
    pub freshness: Freshness,
    pub approvals: Approvals,
    pub state_store: StateStore,
    pub sealer: Sealer,
    pub setup: Arc<Setup>,
    pub explainer: explain::Explainer,
}
