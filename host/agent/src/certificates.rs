//! The certificates of the TLS inside a tunnel. The host's CA signs them all, and an agent knows that by its digest.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use moorline_core::crypto::{self, digest};
use moorline_core::identity::Identity;
use moorline_core::tls::{JudgedLater, pinned};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair, PublicKeyData};
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::NoServerSessionStorage;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// The name in the certificate with which hosts dial each other. An agent's has its member's after another prefix.
const HOST: &str = "moorline:host";
const AGENT_PREFIX: &str = "moorline:agent:";
static ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
/// Another host's clock may be behind.
const BACKDATING: Duration = Duration::from_secs(3600);

/// A key and its certificate, as PEM. It has no `Debug`, since it holds a secret.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct KeyAndCertificate {
    pub key: String,
    pub certificate: String,
}

/// What the other end has proved in the handshake.
#[derive(Clone)]
pub struct Presented {
    public_key: Vec<u8>,
    /// None unless this host's CA has signed the certificate.
    pub valid_until: Option<Timestamp>,
    pub is_host: bool,
}

/// The host's part: it checks and issues certificates.
pub struct Authority {
    identity: Arc<Identity>,
    certificate: CertificateDer<'static>,
    roots: Arc<dyn rustls::server::danger::ClientCertVerifier>,
}

impl KeyAndCertificate {
    /// For an agent that is about to join. It only shows that the agent holds the key.
    pub fn self_signed() -> Result<Self> {
        let key = KeyPair::generate_for(ALGORITHM)?;
        let certificate = CertificateParams::default().self_signed(&key)?.pem();
        Ok(Self { key: key.serialize_pem(), certificate })
    }

    /// Trusts only hosts whose CA has this digest. Only hosts get a server's certificate from it.
    pub fn client_config(&self, authority: &str) -> Result<Arc<ClientConfig>> {
        let read = || {
            let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes()).ok()?;
            Some((certificate, PrivateKeyDer::from_pem_slice(self.key.as_bytes()).ok()?))
        };
        let (certificate, key) = read().context("the stored key or certificate is damaged")?;
        let mut config = ClientConfig::builder_with_provider(crypto::provider())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(pinned(authority))
            .with_client_auth_cert(vec![certificate], key)?;
        config.resumption = Resumption::disabled();
        Ok(Arc::new(config))
    }
}

impl Presented {
    pub fn key_digest(&self) -> String {
        digest(&self.public_key)
    }
}

impl PublicKeyData for Presented {
    fn der_bytes(&self) -> &[u8] {
        &self.public_key
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        ALGORITHM
    }
}

impl Authority {
    pub fn new(identity: Arc<Identity>) -> Result<Self> {
        let certificate = identity.authority_certificate()?;
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let roots = rustls::server::WebPkiClientVerifier::builder_with_provider(
            roots.into(),
            crypto::provider(),
        );
        Ok(Self { identity, certificate, roots: roots.build()? })
    }

    pub fn digest(&self) -> String {
        digest(&self.certificate)
    }

    /// It takes any client's certificate, so that a refusal can give its cause.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>> {
        let key = KeyPair::generate_for(ALGORITHM)?;
        let own = self.identity.issue(params(HOST, ExtendedKeyUsagePurpose::ServerAuth), &key)?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut config = ServerConfig::builder_with_provider(crypto::provider())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(Arc::new(JudgedLater::default()))
            .with_single_cert(vec![own.into(), self.certificate.clone()], key)?;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }

    /// For dialling another host.
    pub fn host_client_config(&self) -> Result<Arc<ClientConfig>> {
        let key = KeyPair::generate_for(ALGORITHM)?;
        let own = self.identity.issue(params(HOST, ExtendedKeyUsagePurpose::ClientAuth), &key)?;
        KeyAndCertificate { key: key.serialize_pem(), certificate: own.pem() }
            .client_config(&self.digest())
    }

    pub fn issue(&self, member: &str, to: &Presented, lifetime: Duration) -> Result<String> {
        let name = format!("{AGENT_PREFIX}{member}");
        let mut params = params(&name, ExtendedKeyUsagePurpose::ClientAuth);
        let now = rcgen::date_time_ymd(1970, 1, 1) + Timestamp::now().as_duration().unsigned_abs();
        (params.not_before, params.not_after) = (now - BACKDATING, now + lifetime);
        params.serial_number = Some(rand::random::<u64>().into());
        Ok(self.identity.issue(params, to)?.pem())
    }

    pub fn read(&self, certificate: &CertificateDer) -> Option<Presented> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let end = Timestamp::from_second(parsed.validity().not_after.timestamp()).ok()?;
        // Whether it has expired is for the caller to say.
        let then =
            UnixTime::since_unix_epoch(end.min(Timestamp::now()).as_duration().unsigned_abs());
        let is_signed = self.roots.verify_client_cert(certificate, &[], then).is_ok();
        let name = parsed.subject().iter_common_name().next().and_then(|it| it.as_str().ok());
        Some(Presented {
            public_key: parsed.public_key().subject_public_key.data.to_vec(),
            valid_until: is_signed.then_some(end),
            is_host: is_signed && name == Some(HOST),
        })
    }
}

fn params(name: &str, usage: ExtendedKeyUsagePurpose) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.extended_key_usages = vec![usage];
    params
}

#[cfg(test)]
mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;

    fn authority() -> Authority {
        let folder = tempfile::tempdir().unwrap();
        Authority::new(Identity::load_or_create(&folder.path().join("a")).unwrap().into()).unwrap()
    }

    fn read(authority: &Authority, pem: &str) -> Presented {
        authority.read(&CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn only_its_own_ca_makes_a_certificate_valid_and_no_members_name_makes_a_host() {
        let [own, other] = [authority(), authority()];
        let made = KeyAndCertificate::self_signed().unwrap();
        let joining = read(&own, &made.certificate);
        assert!(joining.valid_until.is_none());
        let issued = own.issue(HOST, &joining, Duration::from_secs(60)).unwrap();
        let agent = read(&own, &issued);
        assert!(agent.valid_until > Some(Timestamp::now()) && !agent.is_host);
        assert_eq!(agent.key_digest(), joining.key_digest());
        assert!(read(&other, &issued).valid_until.is_none());
        KeyAndCertificate { certificate: issued, ..made }.client_config(&own.digest()).unwrap();
    }

    #[tokio::test]
    async fn neither_another_host_nor_an_agent_can_pass_for_the_host() {
        let [own, other] = [authority(), authority()];
        let agent = KeyAndCertificate::self_signed().unwrap();
        let issued = own.issue("a", &read(&own, &agent.certificate), Duration::from_secs(60));
        let chain = vec![
            CertificateDer::from_pem_slice(issued.unwrap().as_bytes()).unwrap(),
            own.certificate.clone(),
        ];
        let as_agent = ServerConfig::builder_with_provider(crypto::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(agent.key.as_bytes()).unwrap());
        for (server, is_trusted) in [
            (own.server_config().unwrap(), true),
            (other.server_config().unwrap(), false),
            (as_agent.unwrap().into(), false),
        ] {
            let (near, far) = tokio::io::duplex(1 << 16);
            let client = TlsConnector::from(agent.client_config(&own.digest()).unwrap());
            let (connected, _) = tokio::join!(
                client.connect("moorline".try_into().unwrap(), near),
                TlsAcceptor::from(server).accept(far)
            );
            assert_eq!(connected.is_ok(), is_trusted);
        }
    }
}
