//! Carries many streams of bytes in one, as HTTP/2 CONNECT requests. Each has flow control of its own.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::rt::Executor;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{client, server};
use hyper_util::rt::{TokioIo, TokioTimer};
use moorline_client::connection::{Stream, Target};
use tokio_util::sync::CancellationToken;

const MEMBER: &str = "moorline-member";
const ANONYMOUS: &str = "moorline-anonymous";

const MAX_STREAMS: u32 = 500;
const STREAM_WINDOW: u32 = 2 << 20;
/// With room for every stream's window, those that nobody reads cannot starve the rest.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * MAX_STREAMS;
/// To a proxy these are data, so they also keep it from closing an idle tunnel.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

/// The end that opens streams.
#[derive(Clone)]
pub struct Opener {
    sender: client::conn::http2::SendRequest<Empty<Bytes>>,
    /// Cancelled when the connection has ended, or to end it with all its streams.
    pub end: CancellationToken,
}

impl Opener {
    pub async fn start(stream: Box<dyn Stream>) -> Result<Self> {
        let end = CancellationToken::new();
        let tasks = Tasks(end.clone());
        let (sender, connection) = client::conn::http2::Builder::new(tasks.clone())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(stream))
            .await?;
        let ended = end.clone().drop_guard();
        tasks.execute(async { (connection.await.ok(), ended) });
        Ok(Self { sender, end })
    }

    pub async fn open(&self, target: &Target) -> Result<Box<dyn Stream>> {
        let mut request = Request::connect("member:443").header(MEMBER, &target.member);
        if target.is_anonymous {
            request = request.header(ANONYMOUS, "true");
        }
        let answer = self.sender.clone().send_request(request.body(Empty::new())?).await?;
        ensure!(answer.status().is_success(), "it has no tunnel to that member");
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(answer).await?)))
    }
}

/// A stream that can be used once it has been accepted.
pub struct Pending(OnUpgrade);

impl Pending {
    pub async fn accepted(self) -> Option<impl Stream> {
        self.0.await.ok().map(TokioIo::new)
    }
}

/// The other end. `accept` says whether it takes a stream. Returns when the connection has ended.
pub async fn serve<F>(
    stream: Box<dyn Stream>,
    accept: impl Fn(Target, Pending) -> F + Send + 'static,
) -> Result<()>
where
    F: Future<Output = bool> + Send + 'static,
{
    let service = service_fn(move |request: Request<Incoming>| {
        let member = request.headers().get(MEMBER).and_then(|it| it.to_str().ok());
        let target = Target {
            member: member.unwrap_or_default().into(),
            is_anonymous: request.headers().contains_key(ANONYMOUS),
        };
        let is_accepted = accept(target, Pending(hyper::upgrade::on(request)));
        async {
            let mut answer = Response::new(Empty::<Bytes>::new());
            if !is_accepted.await {
                *answer.status_mut() = StatusCode::NOT_FOUND;
            }
            Ok::<_, Infallible>(answer)
        }
    });
    let end = CancellationToken::new();
    let _end = end.clone().drop_guard();
    server::conn::http2::Builder::new(Tasks(end))
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .context("the connection broke")
}

/// Runs a connection's tasks until it is to end. Otherwise open streams would keep it alive.
#[derive(Clone)]
struct Tasks(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Tasks {
    fn execute(&self, future: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(future));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn streams_that_nobody_reads_hold_up_no_other_and_all_end_with_the_connection() {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (sender, mut accepted) = mpsc::unbounded_channel();
        let served = tokio::spawn(serve(Box::new(far), move |_, pending| {
            std::future::ready(sender.send(pending).is_ok())
        }));
        let opener = Opener::start(Box::new(near)).await.unwrap();
        let mut pair = async || {
            let target = Target { member: "a".into(), is_anonymous: false };
            let near = opener.open(&target).await.unwrap();
            (near, accepted.recv().await.unwrap().accepted().await.unwrap())
        };
        let mut stalled = Vec::new();
        for _ in 0..4 {
            let (near, mut far) = pair().await;
            let flood = async { while far.write_all(&[0; 1 << 16]).await.is_ok() {} };
            // Time passes only once every task waits.
            assert!(tokio::time::timeout(Duration::from_secs(1), flood).await.is_err());
            stalled.push((near, far));
        }
        let (mut near, mut far) = pair().await;
        far.write_u8(7).await.unwrap();
        assert_eq!(near.read_u8().await.unwrap(), 7);

        assert!(near.read_u8().now_or_never().is_none());
        opener.end.cancel();
        served.await.unwrap().ok();
        assert!(near.read_u8().await.is_err() && far.read_u8().await.is_err());
    }
}
