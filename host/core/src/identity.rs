//! Who the host is to its clients: a CA and an administrator's token that outlive restarts, and the kubeconfig that
//! carries them.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::*;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::data_dir;

/// Where Clusterpedia's clients expect the objects of all members.
pub const FLEET_PATH: &str = "/apis/clusterpedia.io/v1beta1/resources";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    ca_certificate: String,
    ca_key: String,
    token: String,
}

impl Identity {
    pub fn load_or_create(path: &Path) -> Result<Self> {
        if let Some(identity) = data_dir::load(path)? {
            return Ok(identity);
        }
        let key = KeyPair::generate()?;
        let identity = Self {
            ca_certificate: authority().self_signed(&key)?.pem(),
            ca_key: key.serialize_pem(),
            token: hex::encode(rand::random::<[u8; 32]>()),
        };
        data_dir::save(path, &identity)?;
        Ok(identity)
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Tells it from another identity, and gives nothing away.
    pub fn digest(&self) -> String {
        crate::crypto::digest(self.ca_certificate.as_bytes())
    }

    /// A key that no client knows, for signing what we hand out and expect back.
    pub fn signing_key(&self) -> ring::hmac::Key {
        ring::hmac::Key::new(ring::hmac::HMAC_SHA256, self.ca_key.as_bytes())
    }

    /// A new certificate for loopback, `address` and `names`.
    pub fn serving_certificate(
        &self,
        address: SocketAddr,
        names: &[String],
    ) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
        let own = [
            "localhost".into(),
            "127.0.0.1".into(),
            "::1".into(),
            reachable(address).ip().to_string(),
        ];
        let mut params = CertificateParams::new([&own, names].concat())
            .context("serverNames must be host names or addresses")?;
        params.distinguished_name.push(DnType::CommonName, "moorline");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok((self.issue(params, &key)?.into(), PrivatePkcs8KeyDer::from(key.serialize_der()).into()))
    }

    pub fn issue(
        &self,
        params: CertificateParams,
        key: &impl PublicKeyData,
    ) -> Result<Certificate> {
        let own =
            KeyPair::from_pem(&self.ca_key).context("the CA key in identity.json is damaged")?;
        Ok(params.signed_by(key, &Issuer::new(authority(), own))?)
    }

    pub fn authority_certificate(&self) -> Result<CertificateDer<'static>> {
        CertificateDer::from_pem_slice(self.ca_certificate.as_bytes())
            .context("the CA certificate in identity.json is damaged")
    }

    /// A kubeconfig with the contexts `fleet`, `merged`, `moorline` and `cluster/NAME` for each member.
    pub fn kubeconfig(&self, address: SocketAddr, members: &[String]) -> Vec<u8> {
        let mut paths = vec![
            ("fleet".to_owned(), FLEET_PATH.to_owned()),
            ("merged".to_owned(), format!("{FLEET_PATH}/merged")),
            ("moorline".to_owned(), String::new()),
        ];
        paths.extend(
            members
                .iter()
                .map(|name| (format!("cluster/{name}"), format!("{FLEET_PATH}/clusters/{name}"))),
        );
        let authority = BASE64_STANDARD.encode(&self.ca_certificate);
        let clusters = paths.iter().map(|(name, path)| {
            let server = format!("https://{}{path}", reachable(address));
            json!({"name": name, "cluster": {"server": server, "certificate-authority-data": authority}})
        });
        let contexts = paths.iter().map(|(name, _)| json!({"name": name, "context": {"cluster": name, "user": "moorline-admin"}}));
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "fleet",
            "clusters": clusters.collect::<Vec<_>>(),
            "contexts": contexts.collect::<Vec<_>>(),
            "users": [{"name": "moorline-admin", "user": {"token": self.token}}],
        });
        format!("{config:#}\n").into_bytes()
    }
}

fn authority() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "moorline-ca");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

/// A host that listens on every address is reached through loopback.
pub fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}
