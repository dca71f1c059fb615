//! The wasmtime engine, which all plugins share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine};

use crate::bindings::imports;
use crate::postgres::Postgres;
use crate::{sql, sqlite, state, ticker};

/// The engine and the host's side of every import. Clones share it.
#[derive(Clone)]
pub struct Sandbox(pub(super) Arc<SandboxInner>);

pub struct SandboxInner {
    pub(super) engine: Engine,
    pub(super) linker: Linker<state::State>,
    pub(super) ticker: ticker::Ticker,
    pub(super) cache: Option<PathBuf>,
    pub(super) databases: Arc<sql::Databases>,
}

impl Sandbox {
    /// Compiled components are kept in `cache`, if given, and granted SQLite databases in `databases`.
    pub fn new(cache: Option<PathBuf>, databases: PathBuf, postgres: Postgres) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true);
        // A copy-on-write image costs a descriptor for each plugin, to speed up what we rarely do.
        config.memory_init_cow(false);
        let engine = Engine::new(&config)?;
        Ok(Self(Arc::new(SandboxInner {
            linker: linker(&engine)?,
            ticker: ticker::Ticker::start(&engine)?,
            engine,
            cache,
            databases: Arc::new(sql::Databases {
                sqlite: sqlite::Databases::new(databases),
                postgres,
            }),
        })))
    }
}

fn linker(engine: &Engine) -> wasmtime::Result<Linker<state::State>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    imports::codec::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    imports::counters::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    imports::log::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    imports::lookup::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    imports::question::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    imports::requests::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    imports::sql::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    Ok(linker)
}
