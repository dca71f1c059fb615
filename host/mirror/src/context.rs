//! What all parts of the mirror share.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::tuning::Tuning;
use moorline_hub::lookups::Lookups;
use moorline_hub::member_state::Fleet;
use moorline_store::feed::Feed;
use moorline_store::history::History;
use moorline_store::plugins::Chain;
use moorline_store::storage::Storage;
use tokio::sync::watch;

use crate::list_limiter::ListLimiter;

/// What the mirror reads from and writes to.
#[derive(Clone)]
pub struct Services {
    pub storage: Storage,
    pub history: History,
    pub feed: Feed,
    pub fleet: Fleet,
    pub lookups: Lookups,
    pub chain: watch::Receiver<Arc<Chain>>,
    /// None on a host that is alone, which mirrors all members.
    pub owned_members: Option<watch::Receiver<OwnedMembers>>,
    /// None without a hub, where no member has an agent.
    pub tunnels: Option<Arc<dyn moorline_client::connection::Tunnels>>,
}

/// Among several hosts, the members that this one is to mirror, each with its fence.
pub type OwnedMembers = BTreeMap<String, u64>;

pub struct Context {
    pub(super) services: Services,
    pub(super) tuning: Tuning,
    pub(super) list_limiter: ListLimiter,
}
