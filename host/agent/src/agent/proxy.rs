//! Answers the host's requests by sending them to the member's API server, with the agent's credential.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HOST, UPGRADE};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use moorline_client::connection::{AGENT_PROBE, Connection, Failure, ProbeError, Target, splice};
use moorline_client::discovery::Discovery;
use moorline_client::error::RequestError;
use moorline_core::object::MAX_OBJECT_BYTES;
use moorline_core::text::explain;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::multiplexer::Pending;

const CLUSTER_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// An agent that cannot reach the API server answers this late, so that another agent of the member gets the stream.
const HANDICAP: Duration = Duration::from_millis(500);
/// As an API server allows.
const STREAMS_PER_CONNECTION: u32 = 100;
/// What waits here for a host that reads slowly, for each request.
const SEND_BUFFER_BYTES: usize = 64 << 10;

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

pub struct Proxy {
    connection: Connection,
    /// Whether the tunnel crosses no network, so that compression would only cost time.
    is_local: bool,
    is_failing: AtomicBool,
}

/// For one tunnel.
pub struct Session {
    proxy: Arc<Proxy>,
    /// It leads only to the cluster that has joined. The host would replace what it has stored with another's objects.
    connection: Connection,
    other_cluster: CancellationToken,
}

/// For one stream of the tunnel. Its connections to the API server close with it.
struct Upstream {
    session: Arc<Session>,
    connection: Connection,
    client: kube::Client,
    is_anonymous: bool,
}

impl Proxy {
    pub fn new(connection: Connection, is_local: bool) -> Arc<Self> {
        Arc::new(Self { connection, is_local, is_failing: AtomicBool::new(false) })
    }

    /// The UID of `kube-system`. None if the agent may not read it.
    pub async fn cluster(&self) -> Result<Option<String>, RequestError> {
        // A connection of its own is sure to lead to where the next one will.
        let discovery = Discovery::new(self.connection.separate_client(), Duration::MAX);
        timeout(CLUSTER_CHECK_TIMEOUT, discovery.cluster_uid()).await.unwrap_or_else(|_| {
            Err(RequestError::Failed(format!("no answer within {CLUSTER_CHECK_TIMEOUT:?}")))
        })
    }

    pub fn session(self: &Arc<Self>, cluster: Option<String>) -> Arc<Session> {
        let other_cluster = CancellationToken::new();
        let connection = match cluster {
            Some(uid) => self.connection.only_to(uid, other_cluster.clone()),
            None => self.connection.clone(),
        };
        Arc::new(Session { proxy: self.clone(), connection, other_cluster })
    }

    async fn probe(&self, time_limit: Duration) -> Option<ProbeError> {
        // The probe's own limits are each for one step.
        let late = || ProbeError {
            failure: Failure::Unreachable,
            message: format!("no answer within {time_limit:?}"),
        };
        let probed = timeout(time_limit * 11 / 10, self.connection.probe(time_limit)).await;
        let failure = probed.unwrap_or_else(|_| Err(late())).err();
        match (self.is_failing.swap(failure.is_some(), Ordering::Relaxed), &failure) {
            (false, Some(cause)) => tracing::warn!("the member's API server is unhealthy: {cause}"),
            (true, None) => tracing::info!("the member's API server is healthy again"),
            _ => {}
        }
        failure
    }
}

impl Session {
    /// Cancelled once the API server has turned out to be another cluster's.
    pub fn other_cluster(&self) -> CancellationToken {
        self.other_cluster.clone()
    }

    pub async fn accept(self: Arc<Self>, target: Target, pending: Pending) -> bool {
        if self.proxy.is_failing.load(Ordering::Relaxed) {
            sleep(HANDICAP).await;
        }
        let own = &self.connection;
        let connection = match target.is_anonymous {
            true => tokio::task::block_in_place(|| Connection::new(own.anonymous_access())),
            false => Ok(own.clone()),
        };
        let Ok(connection) = connection else { return false };
        let client = connection.separate_client();
        let is_anonymous = target.is_anonymous;
        let upstream = Arc::new(Upstream { session: self, connection, client, is_anonymous });
        tokio::spawn(async move {
            let Some(stream) = pending.accepted().await else { return };
            let service = service_fn(move |request| upstream.clone().answer(request));
            let mut builder = auto::Builder::new(TokioExecutor::new());
            builder
                .http2()
                .max_concurrent_streams(STREAMS_PER_CONNECTION)
                .max_send_buf_size(SEND_BUFFER_BYTES);
            builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await.ok();
        });
        true
    }
}

impl Upstream {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        if request.uri().path() == AGENT_PROBE {
            let millis = request.uri().query().and_then(|it| it.parse::<u32>().ok());
            let time_limit = Duration::from_millis(millis.unwrap_or_default().into());
            return Ok(json(StatusCode::OK, &json!(self.session.proxy.probe(time_limit).await)));
        }
        Ok(self.forward(request).await.unwrap_or_else(|error| {
            let message = format!("the agent cannot use its API server: {}", explain(&*error));
            let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 502, "message": message});
            json(StatusCode::BAD_GATEWAY, &status)
        }))
    }

    async fn forward(&self, mut request: Request<Incoming>) -> Result<Response<Body>> {
        // Of the address, only the path is the host's to choose.
        let path = request.uri().path_and_query().filter(|it| it.path().starts_with('/'));
        let path = Uri::from(path.ok_or_else(|| anyhow!("the request has no path"))?.clone());
        let mut sent = Request::builder().method(request.method()).uri(path).body(())?;
        *sent.headers_mut() = std::mem::take(request.headers_mut());
        let headers = sent.headers_mut();
        headers.remove(HOST);
        if !self.is_anonymous {
            headers.remove(AUTHORIZATION);
        }
        if self.session.proxy.is_local {
            headers.remove(ACCEPT_ENCODING);
        }
        if headers.contains_key(UPGRADE) {
            return self.upgrade(request, sent).await;
        }
        let body = Limited::new(request.into_body(), MAX_OBJECT_BYTES).collect().await;
        let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
        let answer = self.client.send(sent.map(|()| body.into())).await?;
        Ok(answer.map(|body| body.map_err(anyhow::Error::from).boxed_unsync()))
    }

    /// Unless the member upgrades, the host's next request is read here like any other.
    async fn upgrade(
        &self,
        request: Request<Incoming>,
        sent: Request<()>,
    ) -> Result<Response<Body>> {
        let mut answer = self.connection.upgrade(sent).await?;
        if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
            let member = hyper::upgrade::on(&mut answer).await?;
            tokio::spawn(async {
                if let Ok(host) = hyper::upgrade::on(request).await {
                    splice(TokioIo::new(host), TokioIo::new(member)).await;
                }
            });
        }
        Ok(answer.map(|body| body.map_err(anyhow::Error::from).boxed_unsync()))
    }
}

fn json(status: StatusCode, content: &serde_json::Value) -> Response<Body> {
    let body = Full::from(content.to_string()).map_err(|never| match never {});
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
