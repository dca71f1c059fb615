//! What all parts of the mirror share.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::turns::Turns;
use crate::config::tuning::Tuning;
use crate::feed::Feed;
use crate::fleet::Fleet;
use crate::plugins::Chain;
use crate::storage::Storage;

/// What the mirror reads from and writes to.
#[derive(Clone)]
pub struct Services {
    pub storage: Storage,
    pub feed: Feed,
    pub fleet: Fleet,
    pub chain: watch::Receiver<Arc<Chain>>,
    /// None on a host that is alone, which mirrors all members.
    pub seats: Option<watch::Receiver<Seats>>,
}

/// Among several hosts, the members that this one is to mirror, each with its fence.
pub type Seats = BTreeMap<String, u64>;

pub struct Context {
    pub(super) services: Services,
    pub(super) tuning: Tuning,
    pub(super) turns: Turns,
}
