//! The `sql` capability as a guest sees it: granted labels, and one transaction at a time that never outlives a call.

use std::sync::Arc;

use wasmtime::component::Resource;

use super::bindings::imports::sql::{Access, Dialect, Error, Host, HostTransaction, Rows, Value};
use super::instance::State;
use super::sqlite::{Database, Databases, Transaction};

/// A guest's handle on a transaction. It carries only a serial number, so one kept past its call is merely stale.
pub struct Handle;

pub struct Session {
    databases: Databases,
    open: Option<Transaction>,
    serial: u32,
}

impl Session {
    pub fn new(databases: Databases) -> Self {
        Self { databases, open: None, serial: 0 }
    }

    pub fn roll_back(&mut self) {
        self.open = None;
    }

    fn slot(&mut self, handle: &Resource<Handle>) -> Option<&mut Option<Transaction>> {
        (handle.rep() == self.serial).then_some(&mut self.open)
    }
}

fn ended() -> Error {
    Error::Failed("the transaction has ended; none outlives the call that began it".into())
}

impl State {
    fn database(&self, label: &str) -> Result<Arc<Database>, Error> {
        if !self.context.setup.grants.sql.iter().any(|granted| granted == label) {
            return Err(Error::Denied(format!(
                "the database `{label}` is not granted; list it under `grants.sql`"
            )));
        }
        Ok(self.sql.databases.get(label))
    }

    fn database_for_new_work(&self, label: &str) -> Result<Arc<Database>, Error> {
        if self.sql.open.is_some() {
            return Err(Error::Failed("a transaction is open; commit or drop it first".into()));
        }
        self.database(label)
    }

    fn run<'a>(
        &mut self,
        handle: &Resource<Handle>,
        statement: &str,
        runs: impl Iterator<Item = &'a [Value]>,
    ) -> Result<Rows, Error> {
        let largest = self.context.setup.limits.result.0;
        self.sql
            .slot(handle)
            .and_then(Option::as_mut)
            .ok_or_else(ended)?
            .run(statement, runs, largest)
    }
}

impl Host for State {
    fn dialect_of(&mut self, label: String) -> Result<Dialect, Error> {
        self.database(&label).map(|_| Dialect::Sqlite)
    }

    async fn begin(&mut self, label: String, access: Access) -> Result<Resource<Handle>, Error> {
        let database = self.database_for_new_work(&label)?;
        self.sql.open = Some(database.begin(access, self.deadline.into_std()).await?);
        self.sql.serial = self.sql.serial.wrapping_add(1);
        Ok(Resource::new_own(self.sql.serial))
    }

    async fn scrub(&mut self, label: String) -> Result<(), Error> {
        let database = self.database_for_new_work(&label)?;
        database.scrub().await
    }
}

impl HostTransaction for State {
    fn query(
        &mut self,
        handle: Resource<Handle>,
        statement: String,
        parameters: Vec<Value>,
    ) -> Result<Rows, Error> {
        self.run(&handle, &statement, std::iter::once(parameters.as_slice()))
    }

    fn batch(
        &mut self,
        handle: Resource<Handle>,
        statement: String,
        parameters: Rows,
    ) -> Result<Rows, Error> {
        let width = parameters.width as usize;
        if !parameters.cells.len().is_multiple_of(width) {
            return Err(Error::Failed(format!(
                "{} parameters do not make rows of {width}",
                parameters.cells.len()
            )));
        }
        self.run(&handle, &statement, parameters.cells.chunks(width.max(1)))
    }

    fn commit(&mut self, handle: Resource<Handle>) -> Result<(), Error> {
        self.sql.slot(&handle).and_then(Option::take).ok_or_else(ended)?.commit()
    }

    fn drop(&mut self, handle: Resource<Handle>) -> wasmtime::Result<()> {
        self.sql.slot(&handle).and_then(Option::take);
        Ok(())
    }
}
