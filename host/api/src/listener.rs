//! Accepts TLS connections and speaks HTTP/1.1 and HTTP/2 on them.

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
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::caller::{Certified, Peer};
use crate::dispatch;
use crate::state::State;
use crate::tls::Tls;

const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a connection may go without an authenticated request, and an HTTP/1.1 one may idle.
const IDLE: Duration = Duration::from_secs(120);
const PING: Duration = Duration::from_secs(30);
const DRAIN: Duration = Duration::from_secs(5);
const STREAMS: u32 = 1000;
const HEADER_BYTES: u32 = 256 << 10;

/// Serves until the state's shutdown, then gives the requests under way a moment to end.
pub async fn serve(listener: TcpListener, tls: Arc<Tls>, state: Arc<State>) {
    let room = Arc::new(Semaphore::new(state.limits.connections));
    let connections = TaskTracker::new();
    let hang_up = CancellationToken::new();
    let accepting = async {
        while let Ok(permit) = room.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((socket, address)) => {
                    let hang_up = hang_up.child_token();
                    let served =
                        connection(socket, address, tls.clone(), state.clone(), hang_up.clone());
                    connections.spawn(async move {
                        if let Some(Err(error)) = hang_up.run_until_cancelled(served).await {
                            tracing::debug!(%address, "a connection ended: {error:#}");
                        }
                        drop(permit);
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
            }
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
    hang_up: CancellationToken,
) -> Result<()> {
    socket.set_nodelay(true)?;
    let stream = timeout(HANDSHAKE, tls.acceptor.accept(socket)).await??;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
    let is_signed =
        tls.client_authorities.as_ref().is_some_and(|authorities| authorities.have_signed(&chain));
    let certified = chain.first().filter(|_| is_signed).and_then(Certified::read);
    let peer =
        Arc::new(Peer { address, chain, certified, on_trial: CancellationToken::new(), hang_up });
    let shutdown = state.shutdown.clone();
    let on_trial = peer.on_trial.clone();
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
    let mut served = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        outcome = served.as_mut() => return outcome.map_err(anyhow::Error::from_boxed),
        Some(()) = on_trial.run_until_cancelled(sleep(IDLE)) => {}
        () = shutdown.cancelled() => {}
    }
    served.as_mut().graceful_shutdown();
    timeout(DRAIN, served).await?.map_err(anyhow::Error::from_boxed)
}
