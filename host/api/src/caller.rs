//! Who is at the other end of a connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::pki_types::CertificateDer;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use x509_parser::time::ASN1Time;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub name: String,
    pub groups: Vec<String>,
    /// Holds the generated token. No name or group confers this.
    pub is_administrator: bool,
    pub on_hub: Option<HubUser>,
    /// When its session or its provider's token ends.
    pub expires: Option<SystemTime>,
}

impl Caller {
    pub fn user(name: &str, mut groups: Vec<String>) -> Self {
        groups.push("system:authenticated".into());
        Self { name: name.into(), groups, is_administrator: false, on_hub: None, expires: None }
    }
}

/// The subject of a connection's certificate, read as Kubernetes reads it.
#[derive(Clone)]
pub struct Certified {
    pub caller: Arc<Caller>,
    pub(super) expires: ASN1Time,
}

impl Certified {
    pub fn read(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let subject = certificate.subject();
        let name = subject.iter_common_name().next()?.as_str().ok()?;
        let groups = subject.iter_organization().filter_map(|group| group.as_str().ok());
        let caller = Arc::new(Caller::user(name, groups.map(String::from).collect()));
        Some(Self { caller, expires: certificate.validity().not_after })
    }
}

/// A user as the hub describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct HubUser {
    pub(super) username: String,
    pub(super) uid: String,
    pub(super) groups: Vec<String>,
    pub(super) extra: Map<String, Value>,
}

/// The other end of a connection.
pub struct Peer {
    pub address: SocketAddr,
    /// It has no TLS, which only a browser on this machine may do without.
    pub is_plain: bool,
    /// What it presented, whoever signed that.
    pub chain: Vec<CertificateDer<'static>>,
    pub certified: Option<Certified>,
    /// Cancelled by the first request that is authenticated.
    pub on_trial: CancellationToken,
    /// Cancel it to drop the connection.
    pub hang_up: CancellationToken,
}

/// Whether a URL's host can only be this machine.
pub fn is_loopback_name(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
