//! The HTTP client for each host that a plugin has been granted.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::Context;
use hyper_rustls::builderstates::WantsSchemes;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use moorline_core::{crypto, tls};
use wasmtime_wasi_http::WasiBody;

use crate::host_pattern::HostPattern;
use crate::http_grant::HttpGrant;

type HttpClient = Client<HttpsConnector<HttpConnector>, WasiBody>;

/// For the grants that name no certificate.
static CLIENT: LazyLock<HttpClient> = LazyLock::new(|| {
    // On a machine with no CA roots, plain HTTP still works and every certificate is refused.
    let trusting_nobody = || {
        let builder = rustls::ClientConfig::builder_with_provider(crypto::provider())
            .with_safe_default_protocol_versions();
        let config = builder
            .expect("ring supports them")
            .with_root_certificates(rustls::RootCertStore::empty());
        HttpsConnectorBuilder::new().with_tls_config(config.with_no_client_auth())
    };
    let tls = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(crypto::provider())
        .unwrap_or_else(|_| trusting_nobody());
    client(tls)
});

fn client(tls: HttpsConnectorBuilder<WantsSchemes>) -> HttpClient {
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_max_idle_per_host(4)
        .build(tls.https_or_http().enable_http1().build())
}

/// The hosts that one plugin may call, each with its client if it has certificates of its own.
#[derive(Clone, Default)]
pub struct HttpClients(Vec<(HostPattern, Option<HttpClient>)>);

impl HttpClients {
    /// Reads the files that the grants name, which are relative to `base`.
    pub fn new(grants: &[HttpGrant], base: &Path) -> anyhow::Result<Self> {
        let own_client = |grant: &HttpGrant| {
            let Some(pems) = grant.pems(base)? else { return anyhow::Ok(None) };
            let mut config = Arc::unwrap_or_clone(tls::config(&pems, tls::Verify::Full)?);
            config.alpn_protocols.clear();
            Ok(Some(client(HttpsConnectorBuilder::new().with_tls_config(config))))
        };
        let clients = grants.iter().map(|grant| {
            let place = || format!("`grants.http` for {}", String::from(grant.host().clone()));
            Ok((grant.host().clone(), own_client(grant).with_context(place)?))
        });
        clients.collect::<anyhow::Result<_>>().map(Self)
    }

    pub fn allow(&self, url: &str) -> bool {
        url.parse().is_ok_and(|uri| self.0.iter().any(|(host, _)| host.allows(&uri)))
    }

    /// Of the first grant that fits.
    pub(super) fn client_for(&self, uri: &http::Uri) -> Option<&HttpClient> {
        let (_, own) = self.0.iter().find(|(host, _)| host.allows(uri))?;
        Some(own.as_ref().unwrap_or_else(|| &CLIENT))
    }
}
