//! Opens a byte stream to a member: TCP, a proxy if there is one, then TLS.

use moorline_core::no_proxy;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;
use tower::ServiceExt;

use super::{Access, Stream};

const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub struct Dialled {
    pub stream: Box<dyn Stream>,
    pub speaks_http2: bool,
}

pub struct Dialler {
    pub url: Uri,
    /// `None` for plain HTTP.
    server_name: Option<ServerName<'static>>,
    proxy: Option<Intercept>,
    pub agent: Option<super::Tunnel>,
}

impl Dialler {
    pub fn new(access: &Access) -> Result<Self> {
        let url = access.url()?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(access.server_name.as_deref().unwrap_or(host).to_owned());
        let name = name.context("its `server` or `tls-server-name` has no valid host name")?;
        let is_encrypted = url.scheme_str() == Some("https");
        let usual_port = if is_encrypted { 443 } else { 80 };
        let proxy = match &access.proxy_url {
            Some(proxy) => {
                let proxy = Matcher::builder().all(proxy.clone()).build().intercept(&url);
                Some(
                    proxy
                        .context("its `proxy-url` is not an http://, https:// or socks5:// URL")?,
                )
            }
            None if access.ignores_proxies || access.tunnel.is_some() => None,
            None if no_proxy::is_direct(host, url.port_u16().unwrap_or(usual_port)) => None,
            None => {
                let [all, http, https] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"]
                    .map(|name| no_proxy::variable(name).unwrap_or_default());
                Matcher::builder().all(all).http(http).https(https).build().intercept(&url)
            }
        };
        if let Some(scheme @ ("socks4" | "socks4a")) =
            proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str())
        {
            bail!("its proxy speaks {scheme}; use an http://, https:// or socks5:// proxy");
        }
        Ok(Self {
            server_name: is_encrypted.then_some(name),
            proxy,
            url,
            agent: access.tunnel.clone(),
        })
    }

    pub fn is_encrypted(&self) -> bool {
        self.server_name.is_some()
    }

    /// Whether bytes to the server cross no network.
    pub fn is_local(&self) -> bool {
        self.proxy.is_none() && no_proxy::is_loopback(self.url.host().unwrap_or_default())
    }

    pub async fn dial(&self, tls: &Arc<ClientConfig>) -> Result<Dialled> {
        if let Some(agent) = &self.agent {
            let stream = agent.tunnels.open(&agent.target).await?;
            return Ok(Dialled { stream, speaks_http2: !tls.alpn_protocols.is_empty() });
        }
        let stream: Box<dyn Stream> = match &self.proxy {
            Some(proxy) => self
                .tunnel(proxy, tls)
                .await
                .with_context(|| format!("through the proxy {}", proxy.uri()))?,
            None => Box::new(tcp().oneshot(self.url.clone()).await?.into_inner()),
        };
        let Some(name) = self.server_name.clone() else {
            return Ok(Dialled { stream, speaks_http2: false });
        };
        let stream =
            TlsConnector::from(tls.clone()).connect(name, stream).await.map_err(|error| {
                let message = format!("the TLS handshake failed: {error}");
                match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(_)) => {
                        Untrusted(message + "; check `certificate-authority` and `tls-server-name`")
                            .into()
                    }
                    Some(rustls::Error::AlertReceived(_)) => Untrusted(message).into(),
                    _ => anyhow::Error::msg(message),
                }
            })?;
        let speaks_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Dialled { stream: Box::new(stream), speaks_http2 })
    }

    async fn tunnel(&self, proxy: &Intercept, tls: &ClientConfig) -> Result<Box<dyn Stream>> {
        if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp());
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            return Ok(Box::new(socks.oneshot(self.url.clone()).await?.into_inner()));
        }
        // As for kubectl, an https:// proxy is verified with the member's authority.
        let mut tls = tls.clone();
        tls.alpn_protocols.clear();
        let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpsConnector::from((tcp(), tls)));
        if let Some(authorization) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        Ok(Box::new(TokioIo::new(tunnel.oneshot(self.url.clone()).await?)))
    }
}

/// One side does not accept the other's certificate.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Untrusted(String);

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(TCP_KEEPALIVE));
    connector
}
