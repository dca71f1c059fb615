//! `moorline run`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::app::Host;
use crate::config::{Config, Flags, LogFormat};
use crate::{logging, progress};

pub async fn run(flags: Flags, console: moorline_api::ConsoleFiles) -> Result<ExitCode> {
    let config = Config::load(flags)?;
    let is_interactive = std::io::stderr().is_terminal() && config.log_format == LogFormat::Text;
    let _log = logging::init_in_background(
        config.log_format,
        if is_interactive { "warn,moorline::plugin=info" } else { logging::USUAL },
    );
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Unhandled, it would end the host at a limit on file size. Now the write fails, as on a full disk.
    let _past_file_size = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let bar = is_interactive.then(progress::Bar::start);
    let host = tokio::select! {
        host = Host::start(config, console) => host?,
        () = signalled() => return Ok(ExitCode::SUCCESS),
    };
    let kubeconfig = std::path::absolute(host.kubeconfig())?;
    tracing::info!(
        "serving on https://{}, with the kubeconfig {}",
        host.address(),
        kubeconfig.display()
    );
    let progress = tokio::spawn(progress::follow(host.fleet(), bar, kubeconfig));

    let stop = CancellationToken::new();
    let running = host.run(stop.clone());
    let stopping = async {
        signalled().await;
        progress.abort();
        tracing::info!("stopping");
        stop.cancel();
        signalled().await;
    };
    tokio::select! {
        outcome = running => outcome.map(|()| ExitCode::SUCCESS),
        () = stopping => bail!("stopped at once on a second signal; the next run fetches what was not yet stored"),
    }
}
