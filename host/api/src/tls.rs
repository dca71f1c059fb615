//! The server's certificates, and the checking of its clients'.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use moorline_core::files::Stamp;
use moorline_core::identity::Identity;
use moorline_core::paths::locate;
use moorline_core::tls::JudgedLater;
use moorline_core::{crypto, yaml};
use parking_lot::Mutex;
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::settings::Settings;

pub struct Tls {
    pub acceptor: TlsAcceptor,
    /// Those whose certificates name a caller.
    pub client_authorities: Option<Authorities>,
}

/// Certificate authorities for clients.
#[derive(Clone)]
pub struct Authorities(Arc<dyn ClientCertVerifier>);

impl Tls {
    pub fn new(identity: &Identity, address: SocketAddr, settings: &Settings) -> Result<Self> {
        let read = |file: PathBuf| {
            yaml::read(&file)
                .and_then(|pem| Authorities::parse(&pem))
                .with_context(|| format!("cannot use access.clientCaFile {}", file.display()))
        };
        let client_authorities = settings
            .access
            .client_ca_file
            .as_ref()
            .map(|file| read(locate(&settings.base, file)))
            .transpose()?;
        let verifier = match &client_authorities {
            // The hub's authority can change while a connection lasts.
            _ if settings.aggregated => Arc::new(JudgedLater::default()),
            Some(authorities) => authorities.0.clone(),
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let (certificate, key) = identity.serving_certificate(address, &settings.server_names)?;
        let generated =
            Arc::new(CertifiedKey::from_der(vec![certificate], key, &crypto::provider())?);
        let from_files =
            settings.tls_files.clone().map(FromFiles::load).transpose()?.map(Mutex::new);
        let mut tls = ServerConfig::builder_with_provider(crypto::provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(Certificates { generated, from_files }));
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self { acceptor: Arc::new(tls).into(), client_authorities })
    }
}

impl Authorities {
    pub fn parse(pem: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
            roots.add(certificate?)?;
        }
        ensure!(!roots.is_empty(), "it holds no certificate; give it the authority's, as PEM");
        Ok(Self(
            WebPkiClientVerifier::builder_with_provider(roots.into(), crypto::provider())
                .allow_unauthenticated()
                .build()?,
        ))
    }

    /// Whether the chain is valid for a client now.
    pub fn have_signed(&self, chain: &[CertificateDer<'_>]) -> bool {
        chain.split_first().is_some_and(|(own, above)| {
            self.0.verify_client_cert(own, above, UnixTime::now()).is_ok()
        })
    }
}

/// The operator's certificate goes to clients that ask for one of its names. The rest, among them all who use the
/// generated kubeconfig, get the generated one.
#[derive(Debug)]
struct Certificates {
    generated: Arc<CertifiedKey>,
    from_files: Option<Mutex<FromFiles>>,
}

#[derive(Debug)]
struct FromFiles {
    paths: [PathBuf; 2],
    stamps: [Stamp; 2],
    last_good: Arc<CertifiedKey>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let from_files = || {
            let name = ServerName::try_from(hello.server_name()?).ok()?;
            let key = self.from_files.as_ref()?.lock().current();
            verify_server_name(&ParsedCertificate::try_from(key.cert.first()?).ok()?, &name)
                .ok()?;
            Some(key)
        };
        from_files().or_else(|| Some(self.generated.clone()))
    }
}

impl FromFiles {
    fn load(paths: [PathBuf; 2]) -> Result<Self> {
        let stamps = paths.each_ref().map(|path| Stamp::of(path));
        let read = || {
            let chain = CertificateDer::pem_slice_iter(yaml::read(&paths[0])?.as_bytes())
                .collect::<Result<Vec<_>, _>>();
            let chain = chain
                .ok()
                .filter(|chain| !chain.is_empty())
                .context("the first holds no PEM certificate")?;
            let key = PrivateKeyDer::from_pem_slice(yaml::read(&paths[1])?.as_bytes())
                .map_err(|_| anyhow!("the second holds no PEM key"))?;
            CertifiedKey::from_der(chain, key, &crypto::provider()).context("they are not a pair")
        };
        let key = read().with_context(|| {
            format!(
                "cannot serve the certificate {} with the key {}",
                paths[0].display(),
                paths[1].display()
            )
        })?;
        Ok(Self { paths, stamps, last_good: Arc::new(key) })
    }

    /// Between the writing of one file and the other they do not match, and the last good pair stays.
    fn current(&mut self) -> Arc<CertifiedKey> {
        let stamps = self.paths.each_ref().map(|path| Stamp::of(path));
        if stamps != self.stamps {
            self.stamps = stamps;
            match Self::load(self.paths.clone()) {
                Ok(loaded) => *self = loaded,
                Err(error) => tracing::warn!("{error:#}; the earlier certificate stays in use"),
            }
        }
        self.last_good.clone()
    }
}
