//! Answers a guest's calls to the `sql` interface.

use wasmtime::component::Resource;

use crate::bindings::Handle;
use crate::bindings::imports::sql::{Access, Dialect, Error, Host, HostTransaction, Rows, Value};
use crate::postgres;
use crate::sql::{Transaction, ended};
use crate::state::State;

fn width_of(parameters: &Rows) -> Result<usize, Error> {
    let count = parameters.cells.len();
    let width = parameters.width as usize;
    if count.is_multiple_of(width) {
        return Ok(width.max(1));
    }
    Err(Error::Failed(format!("{count} parameters do not make rows of {width}")))
}

impl State {
    fn dialect(&self, label: &str) -> Result<Dialect, Error> {
        if !self.context.setup.grants.sql.iter().any(|granted| granted == label) {
            return Err(Error::Denied(format!(
                "the database `{label}` is not granted; list it under `grants.sql`"
            )));
        }
        Ok(if label == postgres::LABEL { Dialect::Postgres } else { Dialect::Sqlite })
    }

    fn dialect_for_new_work(&self, label: &str) -> Result<Dialect, Error> {
        if self.sql.open.is_some() {
            return Err(Error::Failed("a transaction is open; commit or drop it first".into()));
        }
        self.dialect(label)
    }

    fn largest_result(&self) -> usize {
        self.context.setup.limits.result.0
    }
}

impl Host for State {
    fn dialect_of(&mut self, label: String) -> Result<Dialect, Error> {
        self.dialect(&label)
    }

    async fn begin(&mut self, label: String, access: Access) -> Result<Resource<Handle>, Error> {
        let databases = self.sql.databases.clone();
        let deadline = self.deadline;
        self.sql.open = Some(match self.dialect_for_new_work(&label)? {
            Dialect::Sqlite => Transaction::Sqlite(
                databases.sqlite.get(&label).begin(access, deadline.into_std()).await?,
            ),
            Dialect::Postgres => {
                Transaction::Postgres(Box::pin(databases.postgres.begin(access, deadline)).await?)
            }
        });
        self.sql.serial = self.sql.serial.wrapping_add(1);
        Ok(Resource::new_own(self.sql.serial))
    }

    async fn scrub(&mut self, label: String) -> Result<(), Error> {
        match self.dialect_for_new_work(&label)? {
            Dialect::Sqlite => {
                let database = self.sql.databases.sqlite.get(&label);
                database.scrub().await
            }
            // Not even a vacuum overwrites a deleted row, and its log is the operator's to keep.
            Dialect::Postgres => Ok(()),
        }
    }
}

impl HostTransaction for State {
    async fn query(
        &mut self,
        handle: Resource<Handle>,
        statement: String,
        parameters: Vec<Value>,
    ) -> Result<Rows, Error> {
        let largest = self.largest_result();
        match self.sql.get(&handle)? {
            Transaction::Sqlite(open) => {
                open.run(&statement, std::iter::once(parameters.as_slice()), largest)
            }
            Transaction::Postgres(open) => open.run(&statement, vec![parameters], largest).await,
        }
    }

    async fn batch(
        &mut self,
        handle: Resource<Handle>,
        statement: String,
        parameters: Rows,
    ) -> Result<Rows, Error> {
        let largest = self.largest_result();
        let runs = parameters.cells.chunks(width_of(&parameters)?);
        match self.sql.get(&handle)? {
            Transaction::Sqlite(open) => open.run(&statement, runs, largest),
            Transaction::Postgres(open) => {
                open.run(&statement, runs.map(<[_]>::to_vec).collect(), largest).await
            }
        }
    }

    async fn by_columns(
        &mut self,
        handle: Resource<Handle>,
        statement: String,
        parameters: Rows,
    ) -> Result<Rows, Error> {
        let largest = self.largest_result();
        let width = width_of(&parameters)?;
        match self.sql.get(&handle)? {
            Transaction::Sqlite(_) => {
                Err(Error::Failed("SQLite has no arrays; use `batch`".into()))
            }
            Transaction::Postgres(open) => {
                open.run_by_columns(&statement, width, parameters.cells, largest).await
            }
        }
    }

    fn announce(&mut self, handle: Resource<Handle>) {
        if let Ok(Transaction::Postgres(open)) = self.sql.get(&handle) {
            open.announce();
        }
    }

    async fn commit(&mut self, handle: Resource<Handle>) -> Result<(), Error> {
        match self.sql.take(&handle).ok_or_else(ended)? {
            Transaction::Sqlite(open) => open.commit(),
            Transaction::Postgres(open) => open.commit().await,
        }
    }

    fn drop(&mut self, handle: Resource<Handle>) -> wasmtime::Result<()> {
        self.sql.take(&handle);
        Ok(())
    }
}
