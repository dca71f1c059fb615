//! Accepts connections and speaks HTTP/1.1 and HTTP/2 on them. Only those from this machine may do without TLS.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::caller::{Certified, Peer};
use crate::dispatch;
use crate::state::State;
use crate::tls::Tls;

/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 22;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a connection may go without an authenticated request, and an HTTP/1.1 one may idle.
const IDLE: Duration = Duration::from_secs(120);
const PING: Duration = Duration::from_secs(30);
const DRAIN: Duration = Duration::from_secs(5);
const STREAMS: u32 = 1000;
const HEADER_BYTES: u32 = 256 << 10;

#[derive(Clone)]
struct Signals {
    /// Cancelled by the first request that is authenticated.
    authenticated: CancellationToken,
    hang_up: CancellationToken,
}

/// Serves until the state's shutdown, then gives the requests under way a moment to end.
pub async fn serve(listener: TcpListener, tls: Arc<Tls>, state: Arc<State>) {
    let room = Arc::new(Semaphore::new(state.limits.connections));
    let connections = TaskTracker::new();
    let hang_up = CancellationToken::new();
    let accepting = async {
        let mut on_trial = VecDeque::<Signals>::new();
        loop {
            let (socket, address) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            on_trial.retain(|it| !it.authenticated.is_cancelled() && !it.hang_up.is_cancelled());
            // Otherwise anyone could fill the room, with no credential at all.
            if room.available_permits() == 0 {
                on_trial.pop_front().inspect(|oldest| oldest.hang_up.cancel());
            }
            let Ok(permit) = room.clone().acquire_owned().await else { return };
            let signals =
                Signals { authenticated: CancellationToken::new(), hang_up: hang_up.child_token() };
            on_trial.push_back(signals.clone());
            let served = connection(socket, address, tls.clone(), state.clone(), signals.clone());
            connections.spawn(async move {
                if let Some(Err(error)) = signals.hang_up.run_until_cancelled(served).await {
                    tracing::debug!(%address, "a connection ended: {error:#}");
                }
                signals.hang_up.cancel();
                drop(permit);
            });
        }
    };
    state.shutdown.run_until_cancelled(accepting).await;
    drop(listener);
    connections.close();
    if timeout(DRAIN, connections.wait()).await.is_err() {
        hang_up.cancel();
        connections.wait().await;
    }
}

async fn connection(
    socket: TcpStream,
    address: SocketAddr,
    tls: Arc<Tls>,
    state: Arc<State>,
    Signals { authenticated: on_trial, hang_up }: Signals,
) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut first = [TLS_HANDSHAKE];
    if address.ip().to_canonical().is_loopback() {
        timeout(HANDSHAKE, socket.peek(&mut first)).await??;
    }
    // No browser trusts the generated certificate, and what stays on this machine needs none.
    let is_plain = first != [TLS_HANDSHAKE];
    let (chain, stream) = if is_plain {
        (Vec::new(), Either::Left(socket))
    } else {
        let stream = timeout(HANDSHAKE, tls.acceptor.accept(socket)).await??;
        (stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec(), Either::Right(stream))
    };
    let is_signed =
        tls.client_authorities.as_ref().is_some_and(|authorities| authorities.have_signed(&chain));
    let certified = chain.first().filter(|_| is_signed).and_then(Certified::read);
    let peer =
        Arc::new(Peer { address, is_plain, chain, certified, on_trial: on_trial.clone(), hang_up });
    let shutdown = state.shutdown.clone();

    let service = service_fn(move |request| {
        let answer = dispatch::answer(state.clone(), peer.clone(), request);
        async { Ok::<_, Infallible>(answer.await) }
    });

    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PING)
        .max_concurrent_streams(STREAMS)
        .max_header_list_size(HEADER_BYTES);
    let mut served =
        std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
    tokio::select! {
        outcome = served.as_mut() => return outcome.map_err(anyhow::Error::from_boxed),
        Some(()) = on_trial.run_until_cancelled(sleep(IDLE)) => {}
        () = shutdown.cancelled() => {}
    }
    served.as_mut().graceful_shutdown();
    timeout(DRAIN, served).await?.map_err(anyhow::Error::from_boxed)
}
