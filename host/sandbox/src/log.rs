//! Carries a plugin's log lines, standard output and panics into the host's log, under its name and within its rate.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use moorline_core::text;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::bindings::imports::log::Level;
use crate::setup::Setup;

const MAX_LINE_LENGTH: usize = 1024;

pub struct GuestLog {
    plugin: String,
    secrets: Vec<String>,
    lines_per_second: u32,
    window: Mutex<(Instant, u32)>,
}

impl GuestLog {
    pub fn new(setup: &Setup) -> Self {
        Self {
            plugin: text::printable(&setup.name),
            secrets: setup.secrets.clone(),
            lines_per_second: setup.limits.log_lines_per_second,
            window: Mutex::new((Instant::now(), 0)),
        }
    }

    /// The plugin's words, fit for a log or a status.
    pub fn printable(&self, words: &str) -> String {
        text::printable(&text::conceal(words, &self.secrets))
    }

    pub fn write(&self, level: Level, message: &str) {
        if (level == Level::Debug
            && !tracing::enabled!(target: "moorline::plugin", tracing::Level::DEBUG))
            || !self.admit()
        {
            return;
        }
        let plugin = &self.plugin;
        let message = self.printable(message);
        match level {
            Level::Debug => tracing::debug!(target: "moorline::plugin", %plugin, "{message}"),
            Level::Info => tracing::info!(target: "moorline::plugin", %plugin, "{message}"),
            Level::Warn => tracing::warn!(target: "moorline::plugin", %plugin, "{message}"),
            Level::Error => tracing::error!(target: "moorline::plugin", %plugin, "{message}"),
        }
    }

    fn admit(&self) -> bool {
        let (start, lines) = &mut *self.window.lock();
        if start.elapsed() >= Duration::from_secs(1) {
            (*start, *lines) = (Instant::now(), 0);
        }
        if *lines == self.lines_per_second {
            let plugin = &self.plugin;
            let limit = self.lines_per_second;
            tracing::warn!(target: "moorline::plugin", %plugin, "dropping log lines above the limit of {limit} a second");
        }
        *lines = lines.saturating_add(1);
        *lines <= self.lines_per_second
    }
}

/// One instance's standard output or error. It never blocks the guest.
#[derive(Clone)]
pub struct Output {
    log: Arc<GuestLog>,
    level: Level,
    is_muted: Arc<AtomicBool>,
    buffers: Arc<Mutex<Buffers>>,
}

#[derive(Default)]
struct Buffers {
    line: Vec<u8>,
    /// The end of what the present call wrote, which after a trap is the panic's message.
    recent: String,
}

impl Output {
    pub fn new(log: &Arc<GuestLog>, level: Level, is_muted: Arc<AtomicBool>) -> Self {
        Self { log: log.clone(), level, is_muted, buffers: Arc::default() }
    }

    pub fn take_recent(&self) -> String {
        let mut buffers = self.buffers.lock();
        self.end_line(&mut buffers);
        std::mem::take(&mut buffers.recent)
    }

    fn push(&self, bytes: &[u8]) {
        if self.is_muted.load(Ordering::Relaxed) {
            return;
        }
        let mut buffers = self.buffers.lock();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = MAX_LINE_LENGTH.saturating_sub(buffers.line.len());
            buffers.line.extend(piece.iter().take(room));
            if piece.ends_with(b"\n") {
                self.end_line(&mut buffers);
            }
        }
    }

    fn end_line(&self, Buffers { line, recent }: &mut Buffers) {
        let text = String::from_utf8_lossy(line.trim_ascii());
        if !text.is_empty() && !text.starts_with("note: run with `RUST_BACKTRACE") {
            self.log.write(self.level, &text);
            if recent.len() + text.len() > MAX_LINE_LENGTH {
                recent.clear();
            }
            recent.extend([&text, " "]);
        }
        line.clear();
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    // The default writes from another task, so a panic's message could arrive after its trap.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.push(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

impl AsyncWrite for Output {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.push(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
