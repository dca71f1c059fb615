//! Sends the log to standard error, above the progress bar if there is one.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::OnceLock;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::fmt::writer::BoxMakeWriter;

use indicatif::MultiProgress;
use tracing_subscriber::EnvFilter;

use crate::config::LogFormat;

pub const USUAL: &str = "warn,moorline=info";
/// It logs each failed request without saying which, and we report the same failure with its cause.
const REDUNDANT: &str = "kube_client::client::builder";

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Lines that wait for standard error. While there are more, they are dropped.
const MAX_WAITING_LINES: usize = 8192;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

/// For a command that may as well wait for its reader.
pub fn init(format: LogFormat, default: &str) {
    install(format, default, BoxMakeWriter::new(AboveBars::default));
}

/// For a host, which must go on though nobody reads its log. Dropping the guard writes out what is waiting.
pub fn init_in_background(format: LogFormat, default: &str) -> WorkerGuard {
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MAX_WAITING_LINES);
    let (writer, guard) = builder.thread_name("log").finish(AboveBars::default());
    DROPPED.set(writer.error_counter()).ok();
    install(format, default, BoxMakeWriter::new(writer));
    guard
}

/// `MOORLINE_LOG` replaces the `default` filter.
fn install(format: LogFormat, default: &str, writer: BoxMakeWriter) {
    let directives =
        std::env::var("MOORLINE_LOG").unwrap_or_else(|_| format!("{default},{REDUNDANT}=off"));
    let filter = EnvFilter::builder().parse_lossy(directives);
    let colours = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(writer)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => subscriber.with_target(false).with_ansi(colours).init(),
        LogFormat::Json => subscriber.json().flatten_event(true).with_span_list(false).init(),
    }
}

#[derive(Default)]
struct AboveBars {
    /// How many dropped lines have been reported.
    reported: usize,
}

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    /// The background writer calls it whenever it has caught up.
    fn flush(&mut self) -> io::Result<()> {
        let dropped = DROPPED.get().map_or(0, ErrorCounter::dropped_lines);
        let more = dropped - std::mem::replace(&mut self.reported, dropped);
        if more > 0 {
            tracing::warn!(
                "{more} log lines were dropped, because standard error was not read fast enough"
            );
        }
        Ok(())
    }
}
