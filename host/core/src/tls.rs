//! TLS settings for a member or a database, made from PEM text.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hyper_rustls::ConfigBuilderExt;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    Resumption, WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, DistinguishedName,
    RootCertStore, SignatureScheme, WantsVerifier,
};

type Trust = ConfigBuilder<ClientConfig, WantsClientCert>;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pems {
    pub authority: Option<Vec<u8>>,
    /// A certificate chain and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// What is checked of a server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verify {
    Nothing,
    /// That it has the server's name, and that an authority has signed it.
    Full,
    /// As libpq does: the authority's file may hold the server's own certificate, which then needs no name.
    Database {
        checks_name: bool,
    },
}

pub fn config(pems: &Pems, verify: Verify) -> Result<Arc<ClientConfig>> {
    let custom = |trusted| -> Result<Trust> {
        Ok(builder()?.dangerous().with_custom_certificate_verifier(Verifier::of(trusted)))
    };
    let trust = match (&pems.authority, verify) {
        (Some(_), Verify::Nothing) => {
            bail!("it has both a certificate authority and `insecure-skip-tls-verify`; remove one")
        }
        (None, Verify::Nothing) => custom(Trusted::Any)?,
        // Anyone can get a certificate from a public authority, so its name is always checked.
        (None, _) => system_trust()?,
        (Some(pem), verify) => {
            let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates.clone());
            ensure!(!roots.is_empty(), "its certificate authority holds no PEM certificate");
            match verify {
                Verify::Database { checks_name } => {
                    custom(Trusted::Named(Named { certificates, roots, checks_name }))?
                }
                _ => builder()?.with_root_certificates(roots),
            }
        }
    };
    let mut config = match &pems.identity {
        Some((chain, key)) => {
            let identity = identity(&trust, chain, key)?;
            trust.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
        None => trust.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    // Connections are few and last long, so a session cache would only cost memory.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    Ok(ClientConfig::builder_with_provider(crate::crypto::provider())
        .with_safe_default_protocol_versions()?)
}

/// Loaded once, for all members.
fn system_trust() -> Result<Trust> {
    static TRUST: LazyLock<Option<Trust>> =
        LazyLock::new(|| builder().ok()?.with_native_roots().ok());
    TRUST.clone().context(
        "it has no `certificate-authority`, and this system has no root certificates; add either",
    )
}

fn identity(trust: &Trust, chain: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).flatten().collect();
    ensure!(!chain.is_empty(), "its client certificate is not a PEM certificate");
    // The parser's errors quote lines of the key.
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| anyhow!("its client key is not an unencrypted PEM key"))?;
    let key = trust
        .crypto_provider()
        .key_provider
        .load_private_key(key)
        .context("its client key cannot be used")?;
    let identity = CertifiedKey::new(chain, key);
    // Any other error is about X.509 version 1, which rustls cannot read but API servers accept.
    let mismatch = Err(rustls::InconsistentKeys::KeyMismatch.into());
    ensure!(
        identity.keys_match() != mismatch,
        "its client key does not belong to its client certificate"
    );
    Ok(identity)
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    trusted: Trusted,
}

#[derive(Debug)]
enum Trusted {
    Any,
    Named(Named),
    /// The digest of an authority's certificate, which the server sends along.
    Pinned(String),
}

/// Accepts a server of any name whose certificate is from the authority with this digest.
pub fn pinned(authority: &str) -> Arc<dyn ServerCertVerifier> {
    Verifier::of(Trusted::Pinned(authority.into()))
}

impl Verifier {
    fn of(trusted: Trusted) -> Arc<Self> {
        Arc::new(Self {
            algorithms: crate::crypto::provider().signature_verification_algorithms,
            trusted,
        })
    }
}

/// The certificates that the operator has named.
#[derive(Debug)]
struct Named {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
        let signed_by = |roots: &RootCertStore| {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )
        };
        let named = match &self.trusted {
            Trusted::Any => return Ok(ServerCertVerified::assertion()),
            Trusted::Named(named) => named,
            Trusted::Pinned(pin) => {
                let authority = intermediates.iter().find(|it| crate::crypto::digest(it) == *pin);
                let mut roots = RootCertStore::empty();
                roots.add(authority.ok_or(CertificateError::UnknownIssuer)?.clone())?;
                return signed_by(&roots).map(|()| ServerCertVerified::assertion());
            }
        };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let signed = signed_by(&named.roots);
        match signed {
            Err(rustls::Error::InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            )) => signed?,
            // A self-signed one usually calls itself an authority, which rustls refuses in a server.
            _ if named.certificates.contains(certificate) => {}
            Ok(()) if named.checks_name => verify_server_name(&parsed, name)?,
            _ => signed?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Has a client prove that it holds its certificate's key, and leaves the question of who signed that to the server.
#[derive(Debug)]
pub struct JudgedLater(WebPkiSupportedAlgorithms);

impl Default for JudgedLater {
    fn default() -> Self {
        Self(crate::crypto::provider().signature_verification_algorithms)
    }
}

impl ClientCertVerifier for JudgedLater {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    #[test]
    fn a_servers_own_certificate_is_trusted_only_between_its_dates() {
        for (from, until, want) in
            [(2000, 3000, true), (2000, 2001, false), (2999, 3000, false), (2001, 2000, false)]
        {
            let mut params = CertificateParams::default();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.not_before = date_time_ymd(from, 1, 1);
            params.not_after = date_time_ymd(until, 1, 1);
            let own = params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone();
            let mut roots = RootCertStore::empty();
            roots.add(own.clone()).unwrap();
            let named = Named { certificates: vec![own.clone()], roots, checks_name: true };
            let verifier = Verifier::of(Trusted::Named(named));
            let name = ServerName::try_from("db.test").unwrap();
            let verdict = verifier.verify_server_cert(&own, &[], &name, &[], UnixTime::now());
            assert_eq!(verdict.is_ok(), want, "from {from} until {until}");
        }
    }
}
