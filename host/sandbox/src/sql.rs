//! The `sql` capability as a guest sees it: granted labels, and one transaction at a time that never outlives a call.

use std::sync::Arc;

use wasmtime::component::Resource;

use crate::bindings::Handle;
use crate::bindings::imports::sql::Error;
use crate::{postgres, sqlite};

/// All that a label can name.
pub struct Databases {
    pub sqlite: sqlite::Databases,
    pub postgres: postgres::Postgres,
}

pub struct Session {
    pub(crate) databases: Arc<Databases>,
    pub(crate) open: Option<Transaction>,
    pub(crate) serial: u32,
}

pub(crate) enum Transaction {
    Sqlite(sqlite::Transaction),
    Postgres(postgres::Transaction),
}

impl Session {
    pub fn new(databases: Arc<Databases>) -> Self {
        Self { databases, open: None, serial: 0 }
    }

    pub fn roll_back(&mut self) {
        self.open = None;
    }

    pub(crate) fn get(&mut self, handle: &Resource<Handle>) -> Result<&mut Transaction, Error> {
        self.open.as_mut().filter(|_| handle.rep() == self.serial).ok_or_else(ended)
    }

    pub(crate) fn take(&mut self, handle: &Resource<Handle>) -> Option<Transaction> {
        self.open.take_if(|_| handle.rep() == self.serial)
    }
}

pub(crate) fn ended() -> Error {
    Error::Failed("the transaction has ended; none outlives the call that began it".into())
}
