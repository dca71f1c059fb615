//! TLS settings for a member, made from PEM text.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, ensure};
use hyper_rustls::ConfigBuilderExt;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WantsClientCert};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme,
    WantsVerifier,
};

type Trust = ConfigBuilder<ClientConfig, WantsClientCert>;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pems {
    pub authority: Option<Vec<u8>>,
    /// A certificate chain and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

pub fn config(pems: &Pems, skip_verify: bool) -> Result<Arc<ClientConfig>> {
    let trust = match (&pems.authority, skip_verify) {
        (authority, true) => {
            ensure!(
                authority.is_none(),
                "it has both a certificate authority and `insecure-skip-tls-verify`; remove one"
            );
            let builder = builder()?;
            let verifier = AnyServer(builder.crypto_provider().signature_verification_algorithms);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
        (Some(pem), false) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
            ensure!(!roots.is_empty(), "its certificate authority holds no PEM certificate");
            builder()?.with_root_certificates(roots)
        }
        (None, false) => system_trust()?,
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

/// `insecure-skip-tls-verify`.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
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
