//! What the feeding of sinks reads from and writes to.

use std::sync::Arc;

use moorline_hub::lookups::Lookups;
use moorline_hub::member_state::Fleet;
use moorline_store::feed::Feed;
use moorline_store::plugins::{Chain, Targets};
use moorline_store::state_store::StateStore;
use moorline_store::storage::Storage;
use tokio::sync::watch;

#[derive(Clone)]
pub struct Services {
    pub storage: Storage,
    pub feed: Feed,
    pub fleet: Fleet,
    pub lookups: Lookups,
    /// Also knows the members that are declared, and not yet in the fleet.
    pub targets: Arc<dyn Targets>,
    pub chain: watch::Receiver<Arc<Chain>>,
    pub state_store: StateStore,
}
