//! The way to one member: a client for its API, and a probe that shares no connection with that client.

use super::health::{Failure, ProbeError};
use super::retry_after::Pauses;
use http::header::ACCEPT_ENCODING;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use kube::client::Body;
use moorline_core::text::{printable, shortened};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::cluster_check::ClusterCheck;
use super::credentials::{Credential, Credentials};
use super::dial::Dialler;
use super::pool::{Leased, Pool};
use super::upgrade;
use super::{AGENT_PROBE, Access};

const AGENT: &str = concat!("moorline/", env!("CARGO_PKG_VERSION"));
const MAX_PROBE_ANSWER_BYTES: usize = 64 << 10;

/// Nothing is dialled or run until the first request.
#[derive(Clone)]
pub struct Connection {
    transport: Arc<Transport>,
    /// Made on first use, since that needs a runtime.
    client: Arc<OnceLock<kube::Client>>,
}

struct Transport {
    /// Where the member is and how to trust it, with nothing that says who we are.
    anonymous: Access,
    dialler: Arc<Dialler>,
    credentials: Arc<Credentials>,
    headers: HeaderMap,
    requests: Pool,
    probes: Pool,
    pauses: Pauses,
    cluster_check: Option<ClusterCheck>,
}

/// An extension of a request whose sender can read a compressed answer.
#[derive(Clone)]
pub(crate) struct TakesGzip;

impl Connection {
    /// Checks `access` and reads the files that it names. It blocks.
    pub fn new(mut access: Access) -> Result<Self> {
        ensure!(
            access.tunnel.is_none() || access.identity.is_none(),
            "a client certificate cannot pass through an agent; use a token"
        );
        let dialler = Arc::new(Dialler::new(&access)?);
        let anonymous = Access {
            server: access.server.clone(),
            authority: access.authority.clone(),
            skip_tls_verify: access.skip_tls_verify,
            server_name: access.server_name.clone(),
            proxy_url: access.proxy_url.clone(),
            tunnel: access.tunnel.clone().map(|mut tunnel| {
                tunnel.target.is_anonymous = true;
                tunnel
            }),
            ..Access::default()
        };
        let mut headers = std::mem::take(&mut access.headers);
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        if !dialler.is_encrypted() {
            // As for kubectl, no credential is sent in the clear.
            access = Access { skip_tls_verify: true, ..Access::default() };
        }
        let transport = Transport {
            anonymous,
            credentials: Credentials::new(access)?,
            headers,
            requests: Pool::new(dialler.clone()),
            probes: Pool::new(dialler.clone()),
            pauses: Pauses::default(),
            cluster_check: None,
            dialler,
        };
        Ok(Self { transport: Arc::new(transport), client: Arc::default() })
    }

    /// A copy that checks, on each new connection, that `kube-system` has this UID.
    ///
    /// `other_cluster` is cancelled if it has another.
    pub fn only_to(&self, uid: String, other_cluster: CancellationToken) -> Self {
        let Transport { anonymous, dialler, credentials, headers, .. } = &*self.transport;
        let transport = Transport {
            anonymous: anonymous.clone(),
            credentials: credentials.clone(),
            headers: headers.clone(),
            requests: Pool::new(dialler.clone()),
            probes: Pool::new(dialler.clone()),
            pauses: Pauses::default(),
            cluster_check: Some(ClusterCheck { uid, other_cluster }),
            dialler: dialler.clone(),
        };
        Self { transport: Arc::new(transport), client: Arc::default() }
    }

    /// A client that neither retries nor sets deadlines.
    pub fn client(&self) -> kube::Client {
        let make = || {
            let transport = self.transport.clone();
            let service = tower::service_fn(move |request| {
                let transport = transport.clone();
                async move { transport.send(&transport.requests, request).await.map_err(BoxError::from) }
            });
            kube::Client::new(service, "default")
        };
        self.client.get_or_init(make).clone()
    }

    /// A client with connections of its own, for a reader that may stall. They close when it is dropped.
    pub fn separate_client(&self) -> kube::Client {
        let shared = Arc::new((self.transport.clone(), Pool::new(self.transport.dialler.clone())));
        let service = tower::service_fn(move |request| {
            let shared = shared.clone();
            async move { shared.0.send(&shared.1, request).await.map_err(BoxError::from) }
        });
        kube::Client::new(service, "default")
    }

    /// Sends a request that asks for another protocol, on a connection of its own.
    pub async fn upgrade(&self, request: Request<()>) -> Result<Response<Incoming>> {
        let Transport { dialler, credentials, .. } = &*self.transport;
        let mut request = request.map(|()| bytes::Bytes::new());
        let credential = self.transport.prepare(&mut request).await?;
        let response = upgrade::send(dialler, request, &credential.tls).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            credentials.reject(&credential);
        }
        Ok(response)
    }

    pub fn is_through_agent(&self) -> bool {
        self.transport.dialler.agent.is_some()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.transport, &other.transport)
    }

    /// The way to the same member, with no credentials.
    pub fn anonymous_access(&self) -> Access {
        self.transport.anonymous.clone()
    }

    /// Asks whether the member is ready and accepts our credentials.
    pub async fn probe(&self, timeout: Duration) -> Result<(), ProbeError> {
        if self.is_through_agent() {
            return self.probe_through_agent(timeout).await;
        }
        match tokio::time::timeout(timeout, self.transport.credentials.current()).await {
            Ok(Ok(_)) => {}
            Ok(Err(why)) => return Err(failed(Failure::Credentials, &why)),
            Err(_) => {
                return Err(failed(
                    Failure::Credentials,
                    &format!("its credentials did not come within {timeout:?}"),
                ));
            }
        }
        let answer = tokio::time::timeout(timeout, self.ask("/readyz")).await;
        let outcome = match answer.unwrap_or_else(|_| Err(anyhow!("no answer within {timeout:?}")))
        {
            Ok((status, body)) => judge(status, &String::from_utf8_lossy(&body)).map_err(|why| {
                let is_refusal = status == StatusCode::UNAUTHORIZED;
                failed(if is_refusal { Failure::Credentials } else { Failure::NotReady }, &why)
            }),
            Err(error) if is_about_certificates(&error) => {
                Err(failed(Failure::Credentials, &format!("{error:#}")))
            }
            Err(error) => Err(failed(Failure::Unreachable, &format!("{error:#}"))),
        };
        // The path may be broken, or lead to the one server behind a balancer that is shutting down.
        outcome.inspect_err(|_| self.transport.probes.disconnect())
    }

    /// The agent has less time than we do, so a silent API server is told from a silent tunnel.
    async fn probe_through_agent(&self, timeout: Duration) -> Result<(), ProbeError> {
        let path = format!("{AGENT_PROBE}?{}", (timeout * 2 / 3).as_millis());
        let answer = tokio::time::timeout(timeout, self.ask(&path)).await;
        let answer =
            answer.unwrap_or_else(|_| bail!("its agent has not answered within {timeout:?}"));
        let error = match answer.and_then(|(_, body)| Ok(serde_json::from_slice(&body)?)) {
            Ok(None) => return Ok(()),
            Ok(Some(ProbeError { failure, message })) => {
                failed(failure, &format!("its agent reports: {}", shortened(message)))
            }
            Err(error)
                if self
                    .transport
                    .dialler
                    .agent
                    .iter()
                    .any(|it| it.tunnels.keeps_out(&it.target.member)) =>
            {
                failed(Failure::Credentials, &format!("{error:#}"))
            }
            Err(error) => failed(Failure::Disconnected, &format!("{error:#}")),
        };
        // Another agent of the member may do better.
        self.transport.probes.disconnect();
        Err(error)
    }

    /// Closes the client's connections and fails the requests on them. Later requests dial anew.
    pub fn disconnect(&self) {
        self.transport.requests.disconnect();
    }

    async fn ask(&self, path: &str) -> Result<(StatusCode, bytes::Bytes)> {
        let request = Request::get(path).body(Body::empty())?;
        let (head, body) = self.transport.send(&self.transport.probes, request).await?.into_parts();
        match Limited::new(body, MAX_PROBE_ANSWER_BYTES).collect().await {
            Ok(body) => Ok((head.status, body.to_bytes())),
            Err(error) => bail!("the answer to a probe cannot be read: {error}"),
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Connection({})", self.transport.dialler.url)
    }
}

impl Transport {
    async fn send(&self, pool: &Pool, request: Request<Body>) -> Result<Response<Leased>> {
        let (head, body) = request.into_parts();
        let mut request = Request::from_parts(head, body.collect_bytes().await?);
        let resource = request.uri().path().to_owned();
        let is_probe = std::ptr::eq(pool, &self.probes);
        if !is_probe {
            self.pauses.wait(&resource).await;
        }
        if request.extensions().get::<TakesGzip>().is_some() && !self.dialler.is_local() {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let credential = self.prepare(&mut request).await?;
        let mut first = None;
        if let Some(check) = self.cluster_check.as_ref().filter(|_| !is_probe) {
            let mut request =
                Box::new(Request::get(crate::cluster_uid::PATH).body(bytes::Bytes::new())?);
            self.prepare(&mut request).await?;
            first = Some((request, check));
        }
        let response = pool.send(request, &credential.tls, first).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.credentials.reject(&credential);
        }
        self.pauses.note(resource, response.status(), response.headers());
        Ok(response)
    }

    /// Gives the request the member's address and our credential, which it returns.
    async fn prepare(&self, request: &mut Request<bytes::Bytes>) -> Result<Arc<Credential>> {
        let credential = self.credentials.current().await.map_err(anyhow::Error::msg)?;
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let url: Uri =
            format!("{}{path}", self.dialler.url.to_string().trim_end_matches('/')).parse()?;
        *request.uri_mut() = url;
        request.headers_mut().extend(self.headers.clone());
        if let Some(authorization) = &credential.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        Ok(credential)
    }
}

fn failed(failure: Failure, message: &str) -> ProbeError {
    ProbeError { failure, message: printable(message) }
}

/// A server that takes part in TLS is there, whoever is not trusted.
fn is_about_certificates(error: &anyhow::Error) -> bool {
    let is_tls =
        |cause: &std::io::Error| cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>());
    error.chain().any(|cause| {
        cause.is::<super::dial::Untrusted>() || cause.downcast_ref().is_some_and(is_tls)
    })
}

fn judge(status: StatusCode, body: &str) -> Result<(), String> {
    match status.as_u16() {
        // A server that hides this path from us, or is busy, is there all the same.
        200..300 | 403 | 404 | 429 => Ok(()),
        401 => {
            Err("it rejects our credentials (401 Unauthorized); renew them in the kubeconfig"
                .into())
        }
        _ => {
            let failed =
                body.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next());
            let checks = failed.collect::<Vec<_>>().join(", ");
            let detail =
                if checks.is_empty() { checks } else { format!("; these checks fail: {checks}") };
            Err(printable(&format!("it is not ready: /readyz answered {status}{detail}")))
        }
    }
}

#[cfg(test)]
mod tests;
