//! A pool of connections to one server.
//!
//! hyper's own pool puts every request on one HTTP/2 connection, and queues for ever what the server's limit on
//! streams does not allow. This one counts streams and dials again. An HTTP/1.1 connection counts as having room for one.

use http_body_util::Full;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use futures::channel::mpsc;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use http_body::{Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::rt::Executor;
use hyper_util::rt::{TokioIo, TokioTimer};

use moorline_core::text::explain;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::cluster_check::ClusterCheck;
use super::dial::{Dialled, Dialler};

/// An API server allows 100, and counts a cancelled stream for a little longer than we do.
const STREAMS_PER_CONNECTION: usize = 80;
const STREAM_WINDOW: u32 = 512 << 10;
const PING_INTERVAL: Duration = Duration::from_secs(30);
pub const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// Hundreds of watches retry when a member goes away. They share one attempt.
const FAILURE_LIFE: Duration = Duration::from_secs(2);
const MAX_IDLE_CONNECTIONS: usize = 2;

type Body = Full<Bytes>;

/// The first request on each new connection, and what judges its answer.
pub type FirstRequest<'a> = Option<(Box<Request<Bytes>>, &'a ClusterCheck)>;

pub struct Pool {
    dialler: Arc<Dialler>,
    state: Mutex<State>,
    dialling: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    links: Vec<Arc<Link>>,
    failure: Option<(Instant, String)>,
    /// Also reaches the links that have left the pool but still carry streams.
    scope: CancellationToken,
}

/// One connection. It closes when it has left the pool and its last stream has ended.
struct Link {
    sender: Sender,
    capacity: usize,
    free: Arc<Semaphore>,
    tls: Arc<ClientConfig>,
    tasks: Tasks,
}

enum Sender {
    Http1(tokio::sync::Mutex<http1::SendRequest<Body>>),
    Http2(http2::SendRequest<Body>),
}

/// The right to one stream.
struct Lease {
    _stream: OwnedSemaphorePermit,
    link: Arc<Link>,
}

/// A response's body, which holds its stream until it is dropped.
pub struct Leased {
    body: Incoming,
    _lease: Lease,
}

/// Why a request got no answer.
enum SendError {
    /// The server has not acted on it: the connection had closed, or the server was closing it.
    Unprocessed,
    Broken(hyper::Error),
}

impl Pool {
    pub fn new(dialler: Arc<Dialler>) -> Self {
        Self { dialler, state: Mutex::default(), dialling: tokio::sync::Mutex::default() }
    }

    /// Sends a request with an absolute URL, on a connection that was made with `tls`.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        tls: &Arc<ClientConfig>,
        first: FirstRequest<'_>,
    ) -> Result<Response<Leased>> {
        // Each idle connection may turn out to be closed; after those, a new one gets its turn.
        for _ in 0..MAX_IDLE_CONNECTIONS + 2 {
            let lease = self.lease(tls, &first).await?;
            match lease.link.sender.send(request.clone().map(Full::new)).await {
                Ok(response) => return Ok(response.map(|body| Leased { body, _lease: lease })),
                Err(SendError::Broken(error)) => bail!("the connection broke: {}", explain(&error)),
                Err(SendError::Unprocessed) => {}
            }
            self.state.lock().links.retain(|link| !Arc::ptr_eq(link, &lease.link));
        }
        bail!("the server closes each connection before a request can be sent")
    }

    /// Closes every connection, whatever it carries.
    pub fn disconnect(&self) {
        std::mem::take(&mut *self.state.lock()).scope.cancel();
    }

    async fn lease(&self, tls: &Arc<ClientConfig>, first: &FirstRequest<'_>) -> Result<Lease> {
        if let Some(lease) = self.state.lock().lease(tls) {
            return Ok(lease);
        }
        let _turn = self.dialling.lock().await;
        let tasks = {
            let mut state = self.state.lock();
            if let Some(lease) = state.lease(tls) {
                return Ok(lease);
            }
            if let Some((_, cause)) =
                state.failure.as_ref().filter(|(at, _)| at.elapsed() < FAILURE_LIFE)
            {
                bail!("{cause}");
            }
            Tasks::start(state.scope.child_token())
        };
        let open = async {
            let link = Link::open(&self.dialler, tls, tasks).await?;
            if let Some((request, check)) = first {
                let answer = link.sender.send(Request::clone(request).map(Full::new)).await;
                check.judge(answer.map_err(|_| anyhow!("the connection broke"))?).await?;
            }
            Ok(link)
        };
        // Boxed, or every request's future would be as large as a TLS handshake.
        let opened = timeout(DIAL_TIMEOUT, Box::pin(open)).await;
        let mut state = self.state.lock();
        match opened.unwrap_or_else(|_| Err(anyhow!("no answer within {DIAL_TIMEOUT:?}"))) {
            Ok(link) => {
                let link = Arc::new(link);
                state.links.push(link.clone());
                Ok(link.lease().expect("a new connection has room for a stream"))
            }
            Err(error) => {
                let cause = match self.dialler.agent {
                    Some(_) => explain(&*error),
                    None => format!("cannot connect: {}", explain(&*error)),
                };
                state.failure = Some((Instant::now(), cause.clone()));
                bail!("{cause}")
            }
        }
    }
}

impl State {
    fn lease(&mut self, tls: &Arc<ClientConfig>) -> Option<Lease> {
        let mut idle = 0;
        self.links.retain(|link| {
            let is_idle = link.free.available_permits() == link.capacity;
            // A server checks a connection's certificate at each request, so a renewed one needs a new connection.
            let usable = !link.is_closed() && Arc::ptr_eq(&link.tls, tls);
            idle += usize::from(usable && is_idle);
            usable && (!is_idle || idle <= MAX_IDLE_CONNECTIONS)
        });
        self.links.iter().find_map(Link::lease)
    }
}

impl Link {
    async fn open(dialler: &Dialler, tls: &Arc<ClientConfig>, tasks: Tasks) -> Result<Self> {
        let abandoned = tasks.end.clone().drop_guard();
        let Dialled { stream, speaks_http2 } = dialler.dial(tls).await?;
        let (sender, capacity) = if speaks_http2 {
            let mut builder = http2::Builder::new(tasks.clone());
            builder
                .timer(TokioTimer::new())
                .keep_alive_interval(PING_INTERVAL)
                .initial_max_send_streams(0);
            // With room for every stream's window, those that nobody reads cannot starve the rest.
            builder.initial_stream_window_size(STREAM_WINDOW);
            builder.initial_connection_window_size(STREAM_WINDOW * STREAMS_PER_CONNECTION as u32);
            let (sender, mut connection) = builder.handshake(TokioIo::new(stream)).await?;
            // hyper has no way to await the server's settings.
            while connection.current_max_send_streams() == 0 {
                tokio::select! {
                    _ = &mut connection => bail!("the server closed the connection at once; it may refuse the client certificate"),
                    () = sleep(Duration::from_millis(4)) => {}
                }
            }
            let allowed = connection.current_max_send_streams();
            tasks.execute(connection);
            (Sender::Http2(sender), (allowed - allowed / 5).min(STREAMS_PER_CONNECTION))
        } else {
            let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tasks.execute(connection);
            (Sender::Http1(sender.into()), 1)
        };
        abandoned.disarm();
        Ok(Self {
            sender,
            capacity,
            free: Arc::new(Semaphore::new(capacity)),
            tls: tls.clone(),
            tasks,
        })
    }

    fn lease(self: &Arc<Self>) -> Option<Lease> {
        Some(Lease { _stream: self.free.clone().try_acquire_owned().ok()?, link: self.clone() })
    }

    fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.try_lock().is_ok_and(|sender| sender.is_closed()),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.tasks.end.cancel();
    }
}

impl Sender {
    async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, SendError> {
        let sent = match self {
            Self::Http2(sender) => sender.clone().try_send_request(request).await,
            Self::Http1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await.map_err(|_| SendError::Unprocessed)?;
                to_origin_form(&mut request);
                sender.try_send_request(request).await
            }
        };
        sent.map_err(|mut error| match (error.take_message(), error.into_error()) {
            (None, error) if !is_refusal(&error) => SendError::Broken(error),
            _ => SendError::Unprocessed,
        })
    }
}

/// HTTP/1.1 has the URL's host in a header.
pub fn to_origin_form<B>(request: &mut Request<B>) {
    let url = request.uri().clone();
    if let Some(host) = url.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
        request.headers_mut().insert(HOST, host);
    }
    *request.uri_mut() = url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
}

/// A GOAWAY fails only the streams that are past the last one that the server has taken.
fn is_refusal(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|it| it.downcast_ref::<h2::Error>());
    cause.filter(|cause| cause.is_remote()).is_some_and(|cause| {
        cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM)
    })
}

/// Runs all the futures of one connection in one task, since hyper has two for each request. Ending it closes the socket.
#[derive(Clone)]
struct Tasks {
    futures: mpsc::UnboundedSender<BoxFuture<'static, ()>>,
    end: CancellationToken,
}

impl Tasks {
    fn start(end: CancellationToken) -> Self {
        let (futures, waiting) = mpsc::unbounded();
        let run_all = waiting.for_each_concurrent(None, std::convert::identity);
        tokio::spawn(end.clone().run_until_cancelled_owned(run_all));
        Self { futures, end }
    }
}

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Tasks {
    fn execute(&self, future: F) {
        self.futures.unbounded_send(future.map(drop).boxed()).ok();
    }
}

impl http_body::Body for Leased {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
