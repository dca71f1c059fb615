//! A scripted member, for numbers and rates that a real one cannot reach on one machine. It speaks HTTP/2 over TLS, and
//! serves generated pods. Their lists never change; changes go to the watches that are open.

mod applied;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use moorline_tests::{Authority, Member, pods};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::broadcast;
use tokio_rustls::TlsAcceptor;

use self::applied::Applied;

const PAGE: usize = 500;
const WRITABLE: [&str; 6] = ["get", "list", "watch", "create", "patch", "delete"];

pub struct Scripted {
    script: Arc<Script>,
    cluster: Value,
    _runtime: Runtime,
}

struct Script {
    applied: Applied,
    pods: Vec<Value>,
    pages: Vec<Bytes>,
    version: AtomicU64,
    events: broadcast::Sender<Bytes>,
}

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

impl Scripted {
    pub fn start(pods: usize) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let authority = Authority::new("scripted")?;
        let script = Arc::new(Script::new(pods));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let cluster = json!({
            "server": format!("https://{}", listener.local_addr()?),
            "certificate-authority-data": BASE64_STANDARD.encode(authority.pem()),
        });
        runtime.spawn(serve(listener, acceptor(&authority)?, script.clone()));
        Ok(Self { script, cluster, _runtime: runtime })
    }

    /// Any number of names can lead to it, and the host gives each its own connections.
    pub fn member(&self, name: &str) -> Member {
        Member { name: name.into(), cluster: self.cluster.clone(), user: json!({"token": "any"}) }
    }

    /// A member that also keeps the namespaces and ConfigMaps that are applied to it.
    pub fn writable_member(&self, name: &str) -> Member {
        let mut member = self.member(name);
        member.cluster["server"] =
            format!("{}/members/{name}", self.cluster["server"].as_str().unwrap_or_default())
                .into();
        member
    }

    /// How many applies all members together have taken.
    pub fn writes(&self) -> usize {
        self.script.applied.writes()
    }

    /// Sends a new version of a pod, with one more annotation.
    pub fn annotate(&self, number: usize, key: &str, value: &str) -> Result<()> {
        self.change(number, |pod| pod["metadata"]["annotations"][key] = value.into())
    }

    /// Sends a new version of a pod: the listed one, as `edit` leaves it.
    pub fn change(&self, number: usize, edit: impl FnOnce(&mut Value)) -> Result<()> {
        let mut pod = self.script.pods[number].clone();
        let version = self.script.version.fetch_add(1, Ordering::Relaxed) + 1;
        pod["metadata"]["resourceVersion"] = version.to_string().into();
        edit(&mut pod);
        self.script
            .events
            .send(format!("{}\n", json!({"type": "MODIFIED", "object": pod})).into())?;
        Ok(())
    }
}

impl Script {
    fn new(count: usize) -> Self {
        let stored = |number| {
            let mut pod = pods::pod(number);
            pod["metadata"]["uid"] = format!("00000000-0000-4000-8000-{number:012x}").into();
            pod["metadata"]["resourceVersion"] = "1".into();
            pod["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
            pod["status"] = json!({"phase": pods::phase(number).unwrap_or("Pending")});
            pod
        };
        let pods: Vec<_> = (0..count).map(stored).collect();
        let pages = (1..).zip(pods.chunks(PAGE)).map(|(next, items)| {
            let token = if next * PAGE < count { next.to_string() } else { String::new() };
            let metadata = json!({"resourceVersion": "1", "continue": token});
            let head = r#""kind":"PodList","apiVersion":"v1""#;
            format!(r#"{{{head},"metadata":{metadata},"items":{}}}"#, json!(items)).into()
        });
        let pages = pages.collect();
        let events = broadcast::Sender::new(1 << 14);
        Self { applied: Applied::default(), pods, pages, version: AtomicU64::new(1), events }
    }

    fn answer(&self, uri: &Uri, body: &[u8]) -> Response<Body> {
        let own = uri
            .path()
            .strip_prefix("/members/")
            .and_then(|rest| Some(rest.split_at(rest.find('/')?)));
        let (member, path) = own.unwrap_or(("", uri.path()));
        let parameter = |name: &str| {
            let mut pairs = uri.query()?.split('&').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value)
        };
        let is_watch = parameter("watch").is_some();
        let document = match path {
            _ if parameter("sendInitialEvents").is_some() => {
                return refusal(StatusCode::BAD_REQUEST);
            }
            "/api/v1/pods" if is_watch => {
                let next = async |mut events: broadcast::Receiver<Bytes>| {
                    Some((events.recv().await.ok()?, events))
                };
                return respond(stream::unfold(self.events.subscribe(), next).boxed());
            }
            "/api/v1/pods" => {
                let page = parameter("continue").and_then(|page| page.parse().ok()).unwrap_or(0);
                return respond(stream::iter(self.pages.get(page).cloned()).boxed());
            }
            path if path.ends_with("/customresourcedefinitions")
                || path.ends_with("/apiservices") =>
            {
                if is_watch {
                    return respond(stream::pending().boxed());
                }
                json!({"kind": "List", "metadata": {"resourceVersion": "1"}, "items": []})
            }
            "/readyz" => json!("ok"),
            "/version" => json!({"major": "1", "minor": "30", "gitVersion": "v1.30.0"}),
            "/api" => json!({"kind": "APIVersions", "versions": ["v1"]}),
            "/apis" => json!({"kind": "APIGroupList", "groups": []}),
            "/api/v1" => json!({"resources": [
                {"name": "pods", "kind": "Pod", "namespaced": true, "verbs": ["get", "list", "watch"]},
                {"name": "namespaces", "kind": "Namespace", "namespaced": false, "verbs": WRITABLE},
                {"name": "configmaps", "kind": "ConfigMap", "namespaced": true, "verbs": WRITABLE},
            ]}),
            _ if own.is_some() => return self.applied.answer(member, path, is_watch, body),
            _ => return refusal(StatusCode::NOT_FOUND),
        };
        respond(stream::iter([document.to_string().into()]).boxed())
    }
}

fn respond(parts: BoxStream<'static, Bytes>) -> Response<Body> {
    Response::new(StreamBody::new(parts.map(|part| Ok(Frame::data(part))).boxed()))
}

fn refusal(code: StatusCode) -> Response<Body> {
    let status = json!({"kind": "Status", "status": "Failure", "code": code.as_u16()});
    let mut response = respond(stream::iter([status.to_string().into()]).boxed());
    *response.status_mut() = code;
    response
}

fn acceptor(authority: &Authority) -> Result<TlsAcceptor> {
    let identity = authority.loopback_server()?;
    let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?];
    let mut config = ServerConfig::builder_with_provider(moorline_tests::crypto())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor, script: Arc<Script>) -> Result<()> {
    loop {
        let socket = listener.accept().await?.0;
        let acceptor = acceptor.clone();
        let script = script.clone();
        socket.set_nodelay(true)?;
        tokio::spawn(async move {
            let stream = TokioIo::new(acceptor.accept(socket).await?);
            let service = service_fn(|request: hyper::Request<Incoming>| {
                let script = script.clone();
                async move {
                    let (head, body) = request.into_parts();
                    anyhow::Ok(script.answer(&head.uri, &body.collect().await?.to_bytes()))
                }
            });
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await?;
            anyhow::Ok(())
        });
    }
}
