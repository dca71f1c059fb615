//! Sends the log to standard error, above the progress bar if there is one.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use tracing_subscriber::EnvFilter;

use crate::config::LogFormat;

pub const USUAL: &str = "warn,moorline=info";
/// It logs each failed request without saying which, and we report the same failure with its cause.
const REDUNDANT: &str = "kube_client::client::builder";

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// `MOORLINE_LOG` replaces the `default` filter.
pub fn init(format: LogFormat, default: &str) {
    let directives =
        std::env::var("MOORLINE_LOG").unwrap_or_else(|_| format!("{default},{REDUNDANT}=off"));
    let filter = EnvFilter::builder().parse_lossy(directives);
    let colours = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| AboveBars)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => subscriber.with_target(false).with_ansi(colours).init(),
        LogFormat::Json => subscriber.json().flatten_event(true).with_span_list(false).init(),
    }
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
