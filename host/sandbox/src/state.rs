//! The host's side of one instance: what it may reach, and how much it has used.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use moorline_core::object;
use tokio::time::Instant;
use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, Trap};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::bindings::imports;
use crate::context::Context;
use crate::error::CallError;
use crate::log::Output;
use crate::scope::CallScope;
use crate::setup::{Directory, Setup};
use crate::{backtrace, http, sql};

/// Language runtimes may need longer to start than a call is given.
const MIN_START_TIME: Duration = Duration::from_secs(5);

/// Guest limits do not cover what a guest makes the host allocate.
const MAX_HANDLES: usize = 1024;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;
const MAX_CORE_PARTS: usize = 256;

pub struct State {
    pub context: Arc<Context>,
    pub sql: sql::Session,
    pub scope: CallScope,
    /// When the present call must end.
    pub deadline: Instant,
    pub(super) memory: usize,
    pub(super) table_elements: usize,
    pub(super) refused_memory: bool,
    pub(super) is_muted: Arc<AtomicBool>,
    pub(super) stderr: Output,
    pub(super) table: ResourceTable,
    pub(super) wasi: WasiCtx,
    pub(super) http: WasiHttpCtx,
    pub(super) egress: http::Egress,
}

impl State {
    pub(super) fn new(
        databases: Arc<sql::Databases>,
        context: &Arc<Context>,
    ) -> Result<Self, CallError> {
        let Setup { limits, grants, .. } = &context.setup;
        let is_muted = Arc::new(AtomicBool::new(false));
        let output = |level| Output::new(&context.log, level, is_muted.clone());
        let stderr = output(imports::log::Level::Warn);
        let mut wasi = WasiCtx::builder();
        wasi.stdout(output(imports::log::Level::Info)).stderr(stderr.clone());
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).max_random_size(1 << 20);
        if let Some(Directory { path, writable }) = &grants.directory {
            let access = if *writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            wasi.preopened_dir(path, Directory::GUEST_PATH, access).map_err(|error| {
                CallError::Failed(format!(
                    "its granted directory {} cannot be opened: {error}; create it",
                    path.display()
                ))
            })?;
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Ok(Self {
            context: context.clone(),
            sql: sql::Session::new(databases),
            scope: CallScope::default(),
            deadline: Instant::now() + limits.time.max(MIN_START_TIME),
            memory: 0,
            table_elements: 0,
            refused_memory: false,
            is_muted,
            stderr,
            table,
            wasi: wasi.build(),
            http: WasiHttpCtx::new(),
            egress: http::Egress::new(context.clone()),
        })
    }

    /// Drops all that the instance logs or prints from now on, or no longer does.
    pub fn mute(&self, is_muted: bool) {
        self.is_muted.store(is_muted, Ordering::Relaxed);
    }

    /// Ends a call: rolls back what it left open, and puts a failure into words.
    pub fn conclude<T>(
        &mut self,
        outcome: Result<wasmtime::Result<T>, tokio::time::error::Elapsed>,
    ) -> Result<T, CallError> {
        self.sql.roll_back();
        self.scope = CallScope::default();
        let last_words = self.stderr.take_recent();
        let refused_memory = std::mem::take(&mut self.refused_memory);
        let limits = &self.context.setup.limits;
        let error = match outcome {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(_) => return Err(CallError::TimedOut(limits.time)),
        };
        let cause = error
            .downcast_ref::<Trap>()
            .map_or_else(|| error.root_cause().to_string(), Trap::to_string);
        Err(match cause {
            _ if refused_memory => CallError::OutOfMemory(limits.memory),
            // Wasmtime has no type for this error.
            _ if cause.contains("too much data is being copied") => {
                CallError::TooLarge(limits.result)
            }
            _ => {
                let words = if last_words.is_empty() { &cause } else { last_words.trim_end() };
                CallError::Trapped(
                    self.context.printable(&format!("{words}{}", backtrace::describe(&error))),
                )
            }
        })
    }
}

impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let total = self.memory.saturating_add(desired - current);
        if total > self.context.setup.limits.memory.0 {
            self.refused_memory = true;
            return Ok(false);
        }
        self.memory = total;
        self.context.setup.stats.peak_memory.fetch_max(total, Ordering::Relaxed);
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        Ok(self.table_elements <= MAX_TABLE_ELEMENTS)
    }

    fn instances(&self) -> usize {
        MAX_CORE_PARTS
    }

    fn tables(&self) -> usize {
        MAX_CORE_PARTS
    }

    fn memories(&self) -> usize {
        // Each reserves 4 GiB of address space, however small it is.
        8
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.egress }
    }
}

impl imports::log::Host for State {
    fn write(&mut self, level: imports::log::Level, message: String) {
        if !self.is_muted.load(Ordering::Relaxed) {
            self.context.log.write(level, &message);
        }
    }
}

impl imports::codec::Host for State {
    fn unpack(&mut self, body: Vec<u8>) -> Result<Vec<u8>, String> {
        object::body::unpack(&body).map_err(|error| error.to_string())
    }
}
