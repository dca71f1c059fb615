//! A small blocking client for Kubernetes-style APIs: a member's or the host's.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use std::iter;
use std::net::TcpStream;
use std::sync::Arc;
use tokio_tungstenite::tungstenite::{self, client::IntoClientRequest};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use ureq::http::{self, HeaderMap};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsConfigBuilder};
use ureq::{Agent, Body};

use crate::{TIMEOUT, Watch};

/// The one crypto provider that the workspace builds.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which the lab does not need")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn tls() -> TlsConfigBuilder {
    TlsConfig::builder().unversioned_rustls_crypto_provider(crypto())
}

/// A server, a base path and the headers to send. The methods that return `Self` leave the original as it is.
#[derive(Clone)]
pub struct Api {
    agent: Agent,
    authority: Certificate<'static>,
    base: String,
    headers: Vec<(String, String)>,
}

/// An answer of any status.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_slice(&self.body)
            .with_context(|| format!("not JSON: {} {}", self.status, self.text()))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn read(response: http::Response<Body>) -> Result<Self> {
        let (head, body) = response.into_parts();
        let body = body.into_with_config().limit(u64::MAX).read_to_vec()?;
        Ok(Self { status: head.status.as_u16(), headers: head.headers, body })
    }
}

impl Api {
    /// An anonymous client for `server` that trusts only the authority in `ca_pem`.
    pub fn new(server: &str, ca_pem: &str) -> Result<Self> {
        let authority = Certificate::from_pem(ca_pem.as_bytes())?;
        let base = server.trim_end_matches('/').to_owned();
        Ok(Self { agent: agent(&authority, None), authority, base, headers: Vec::new() })
    }

    /// A client for a server on loopback that has no TLS.
    pub fn plain(port: u16) -> Result<Self> {
        Self::new(&format!("http://127.0.0.1:{port}"), &crate::Authority::new("unused")?.pem())
    }

    /// The server's URL, with the base path.
    pub fn url(&self) -> &str {
        &self.base
    }

    /// The same server, with `prefix` put before every path.
    pub fn at(&self, prefix: &str) -> Self {
        Self { base: format!("{}{prefix}", self.base), ..self.clone() }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut api = self.without_header(name);
        api.headers.push((name.to_owned(), value.to_owned()));
        api
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    /// A client that presents this certificate and no token.
    pub fn with_certificate(&self, certificate_pem: &str, key_pem: &str) -> Result<Self> {
        let chain = [Certificate::from_pem(certificate_pem.as_bytes())?];
        let identity =
            ClientCert::new_with_certs(&chain, PrivateKey::from_pem(key_pem.as_bytes())?);
        Ok(Self { agent: agent(&self.authority, Some(identity)), ..self.anonymous() })
    }

    /// A client with connections of its own, and no certificate.
    pub fn separate(&self) -> Self {
        Self { agent: agent(&self.authority, None), ..self.clone() }
    }

    pub fn anonymous(&self) -> Self {
        self.without_header("authorization")
    }

    /// Opens a WebSocket as a browser does. The function returns each next message.
    pub fn websocket(&self, path: &str) -> Result<impl FnMut() -> Result<Value> + use<>> {
        let mut request =
            format!("{}{path}", self.base.replacen("https", "wss", 1)).into_client_request()?;
        let token = self.headers.iter().find_map(|(_, value)| value.strip_prefix("Bearer "));
        let token = BASE64_URL_SAFE_NO_PAD.encode(token.unwrap_or_default());
        let protocols =
            format!("base64url.bearer.authorization.k8s.io.{token}, base64.binary.k8s.io");
        request.headers_mut().insert("sec-websocket-protocol", protocols.parse()?);
        request.headers_mut().insert("origin", "https://console.test".parse()?);
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.authority.der().to_vec().into())?;
        let config = rustls::ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let tls = rustls::ClientConnection::new(config.into(), "127.0.0.1".try_into()?)?;
        let socket = TcpStream::connect(("127.0.0.1", request.uri().port_u16().unwrap_or(443)))?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        let opened = tungstenite::client(request, rustls::StreamOwned::new(tls, socket));
        let (mut socket, _) = opened.map_err(|error| anyhow::anyhow!("{error}"))?;
        Ok(move || Ok(serde_json::from_str(socket.read()?.to_text()?)?))
    }

    pub fn accepting(&self, media_type: &str) -> Self {
        self.with_header("accept", media_type)
    }

    fn without_header(&self, name: &str) -> Self {
        let mut api = self.clone();
        api.headers.retain(|(held, _)| !held.eq_ignore_ascii_case(name));
        api
    }

    /// Sends any request. A status other than 2xx is not an error.
    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> Result<Response> {
        Response::read(self.open(method, path, body)?)
    }

    /// A GET whose status is the caller's to judge.
    pub fn raw(&self, path: &str) -> Result<Response> {
        self.send("GET", path, &[])
    }

    /// A GET that must succeed with JSON.
    pub fn get(&self, path: &str) -> Result<Value> {
        self.exchange("GET", path, &[])
    }

    /// The `items` of a list.
    pub fn items(&self, path: &str) -> Result<Vec<Value>> {
        serde_json::from_value(self.get(path)?["items"].take())
            .with_context(|| format!("{path} is not a list"))
    }

    /// The pages of the list at `path`, each fetched when it is asked for.
    pub fn pages(&self, path: &str, limit: usize) -> impl Iterator<Item = Result<Value>> {
        let first = with_parameter(path, &format!("limit={limit}"));
        let mut next = Some(first.clone());
        iter::from_fn(move || {
            let page = self.get(&next.take()?);
            let token = page.as_ref().ok().and_then(|page| page["metadata"]["continue"].as_str());
            next = token
                .filter(|token| !token.is_empty())
                .map(|token| format!("{first}&continue={}", escape(token)));
            Some(page)
        })
    }

    pub fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        self.with_header("content-type", "application/json").exchange(
            "POST",
            collection,
            &serde_json::to_vec(object)?,
        )
    }

    /// A forced server-side apply.
    pub fn apply(&self, path: &str, object: &Value) -> Result<Value> {
        let api = self.with_header("content-type", "application/apply-patch+yaml");
        let path = with_parameter(path, "fieldManager=lab&force=true");
        api.exchange("PATCH", &path, &serde_json::to_vec(object)?)
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        let api = self.with_header("content-type", "application/merge-patch+json");
        api.exchange("PATCH", path, &serde_json::to_vec(patch)?)
    }

    /// Deletes with no grace period, since no kubelet would ever confirm that a pod has stopped.
    pub fn delete(&self, path: &str) -> Result<Value> {
        self.with_header("content-type", "application/json").exchange(
            "DELETE",
            path,
            br#"{"gracePeriodSeconds":0}"#,
        )
    }

    /// Opens a watch on `path`, which may carry a query; `watch=true` is added to it.
    pub fn watch(&self, path: &str) -> Result<Watch> {
        let path = with_parameter(path, "watch=true");
        let response = self.open("GET", &path, &[])?;
        let status = response.status();
        ensure!(
            status == 200,
            "GET {path} answered {status}: {}",
            Response::read(response)?.text()
        );
        Ok(Watch::new(response.into_body().into_reader()))
    }

    fn exchange(&self, method: &str, path: &str, body: &[u8]) -> Result<Value> {
        let response = self.send(method, path, body)?;
        ensure!(
            response.status / 100 == 2,
            "{method} {path} answered {}: {}",
            response.status,
            response.text()
        );
        response.json()
    }

    /// Sends any request and leaves the answer's body unread.
    pub fn open(&self, method: &str, path: &str, body: &[u8]) -> Result<http::Response<Body>> {
        let url = format!("{}{path}", self.base);
        let mut request = http::Request::builder().method(method).uri(&url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        // With no length these go in chunks, and a server that answers before the last one hangs up on the next request.
        let needs_length = matches!(method, "POST" | "PUT" | "PATCH");
        let response = if body.is_empty() && !needs_length {
            self.agent.run(request.body(())?)
        } else {
            self.agent.run(request.body(body)?)
        };
        response.with_context(|| format!("{method} {url}"))
    }
}

/// Percent-encodes a query parameter's value.
pub fn escape(value: &str) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") }
    };
    value.bytes().map(encode).collect()
}

fn with_parameter(path: &str, parameter: &str) -> String {
    format!("{path}{}{parameter}", if path.contains('?') { '&' } else { '?' })
}

fn agent(authority: &Certificate<'static>, identity: Option<ClientCert>) -> Agent {
    let roots = RootCerts::new_with_certs(std::slice::from_ref(authority));
    Agent::config_builder()
        .tls_config(tls().root_certs(roots).client_cert(identity).build())
        .proxy(None)
        .user_agent("moorline-lab")
        .http_status_as_error(false)
        .timeout_connect(Some(TIMEOUT))
        .timeout_per_read(Some(TIMEOUT))
        .max_idle_connections_per_host(8)
        .build()
        .new_agent()
}
