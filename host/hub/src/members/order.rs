//! What is to become of one member.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_client::connection::Connection;

use super::Selection;
use crate::member_state::State;

/// What is to become of one member.
#[derive(Clone, PartialEq)]
pub enum Order {
    Sync(Plan),
    /// Leave its stored objects as they are, and show this state.
    Keep(State),
    /// Delete its stored objects, and then take it out of the fleet.
    Purge,
    Stop,
}

#[derive(Clone)]
pub struct Plan {
    pub server: String,
    pub connection: Arc<Connection>,
    pub labels: BTreeMap<String, String>,
    pub selection: Selection,
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection)
            && (&self.labels, &self.selection) == (&other.labels, &other.selection)
    }
}
