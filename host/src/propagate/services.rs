//! The other parts of the host that propagation uses.

use std::sync::Arc;

use tokio::sync::watch;

use super::explain;
use super::setup::Setup;
use crate::deletion_guard::Approvals;
use crate::fleet::Fleet;
use crate::hub::Hub;
use crate::own::OwnObjects;
use crate::plugins::{Chain, Freshness};
use crate::state_store::StateStore;
use crate::vault::Vault;

#[derive(Clone)]
pub struct Services {
    pub hub: Hub,
    pub fleet: Fleet,
    pub own: OwnObjects,
    pub chain: watch::Receiver<Arc<Chain>>,
    pub freshness: Freshness,
    pub approvals: Approvals,
    pub store: StateStore,
    pub vault: Vault,
    pub setup: Arc<Setup>,
    pub explainer: explain::Explainer,
}
