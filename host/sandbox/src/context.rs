//! What all instances of one plugin share.

use std::sync::Arc;

use crate::bindings::imports;
use crate::log::GuestLog;
use crate::setup::Setup;

/// What all instances of one plugin share.
pub struct Context {
    pub setup: Setup,
    pub(super) log: Arc<GuestLog>,
}

impl From<Setup> for Arc<Context> {
    fn from(setup: Setup) -> Self {
        Arc::new(Context { log: Arc::new(GuestLog::new(&setup)), setup })
    }
}

impl Context {
    pub fn printable(&self, words: &str) -> String {
        self.log.printable(words)
    }

    pub fn warn(&self, message: &str) {
        self.log.write(imports::log::Level::Warn, message);
    }
}
