//! Plugins in OCI registries, in the layout that the CNCF's Wasm working group has set for components.
//!
//! Credentials are Docker's. Every download is checked against its digest. Only a registry on loopback is spoken to in
//! plain HTTP, unless the caller asks.

mod credentials;
mod registry;
mod signature;

use self::registry::Registry;
pub use self::signature::PublicKey;
use moorline_core::no_proxy;
use std::fmt;

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use moorline_core::crypto::digest;
use moorline_core::text;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};

use oci_client::{Client, RegistryOperation};
use serde_json::json;

use crate::component::Compiled;
use crate::error::{LoadError, MAX_COMPONENT_BYTES};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
/// The OCI distribution specification has registries take this much.
const MAX_MANIFEST_BYTES: usize = 4 << 20;
const CONNECT_TIME: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(60);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// `REGISTRY/NAME`, with a tag or a digest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference(oci_client::Reference);

impl FromStr for Reference {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "write REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST";
        // Docker takes a bare name for one on Docker Hub, which is a poor guess for code that will see every object.
        let registry = text.split_once('/').map(|(registry, _)| registry);
        let has_registry = registry
            .is_some_and(|registry| registry.contains(['.', ':']) || registry == "localhost");
        ensure!(has_registry, "`{}` names no registry; {FORM}", text::printable(text));
        text.parse()
            .map(Self)
            .map_err(|error| anyhow!("`{}`: {error}; {FORM}", text::printable(text)))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Reference {
    /// The last part of the repository's name.
    pub fn name(&self) -> &str {
        self.0.repository().rsplit('/').next().unwrap_or_default()
    }

    fn pinned_to(&self, manifest: &[u8]) -> Self {
        Self(self.0.clone_with_digest(digest(manifest)))
    }

    /// Whether the registry is spoken to in plain HTTP, and whether that is past any proxy.
    fn route(&self, plain_http: bool) -> Route {
        let registry = self.0.resolve_registry();
        let (host, port) = registry.split_once(':').unwrap_or((registry, ""));
        let is_plain = plain_http || no_proxy::is_loopback(host);
        let port = port.parse().unwrap_or(if is_plain { 80 } else { 443 });
        Route { is_plain, is_direct: no_proxy::is_direct(host, port) }
    }
}

#[derive(Clone, Copy)]
struct Route {
    is_plain: bool,
    is_direct: bool,
}

/// Uploads a component, and returns the reference that pins it.
pub async fn push(
    reference: &Reference,
    wasm: Vec<u8>,
    compiled: &Compiled,
    plain_http: bool,
) -> Result<Reference> {
    ensure!(reference.0.digest().is_none(), "a digest is known only after the push; name a tag");
    let config = json!({
        // A fixed time gives the same file the same digest in every push.
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [compiled.digest()],
        "component": {"exports": compiled.exports(), "imports": compiled.imports()},
    });
    let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
    let title = [("org.opencontainers.image.title".into(), format!("{}.wasm", reference.name()))];
    let layers = [ImageLayer::new(wasm, LAYER_TYPE.into(), Some(title.into()))];
    let manifest = OciImageManifest {
        media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
        ..OciImageManifest::build(&layers, &config, None)
    };
    let manifest = serde_json::to_vec(&manifest)?;
    let pinned = reference.pinned_to(&manifest);

    let route = reference.route(plain_http);
    let auth = Registry::open(reference, route).await?.log_in("pull,push").await?;
    let client = uploader(reference, route)?;
    let upload = async {
        client.auth(&reference.0, &auth, RegistryOperation::Push).await?;
        for blob in [&layers[0].data, &config.data] {
            client.push_blob(&reference.0, blob.clone(), &digest(blob)).await?;
        }
        client
            .push_manifest_raw(
                &reference.0,
                manifest,
                http::HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE),
            )
            .await
    };
    upload.await.map_err(|error| explain(reference, error))?;
    Ok(pinned)
}

pub struct Pulled {
    pub wasm: Vec<u8>,
    pub pinned: Reference,
    /// The digest of the key that has signed it, if any were given.
    pub signer: Option<String>,
}

/// Downloads a component. If there are `keys`, one of them must have signed it.
pub async fn pull(reference: &Reference, plain_http: bool, keys: &[PublicKey]) -> Result<Pulled> {
    let download = async {
        let mut registry = Registry::open(reference, reference.route(plain_http)).await?;
        let name = reference.0.digest().or(reference.0.tag()).unwrap_or("latest");
        let manifest = registry.fetch("manifests", name, MAX_MANIFEST_BYTES).await?;
        let manifest = manifest.with_context(|| {
            format!("its manifest is larger than the limit of {} MiB", MAX_MANIFEST_BYTES >> 20)
        })?;
        let layer = layer_in(&manifest, reference)?;
        let signer = match keys {
            [] => None,
            keys => {
                Some(signature::signer(&mut registry, &digest(&manifest), keys).await?.digest())
            }
        };
        let wasm = registry.fetch("blobs", &layer, MAX_COMPONENT_BYTES).await?;
        let wasm = wasm.ok_or(LoadError::TooLarge)?;
        ensure!(
            digest(&wasm) == layer,
            "the registry sent a file that does not have the digest {layer}"
        );
        Ok(Pulled { wasm, pinned: reference.pinned_to(&manifest), signer })
    };
    let outcome = tokio::time::timeout(DOWNLOAD_TIMEOUT, download).await;
    outcome.map_err(|_| anyhow!("the download took more than {DOWNLOAD_TIMEOUT:?}; try again"))?
}

/// Downloads the component that a `source:` names. A tag is refused: whoever can move it could run their own code on
/// every object.
pub async fn pull_pinned(reference: &str, keys: &[PublicKey]) -> Result<Pulled> {
    let reference: Reference = reference.parse()?;
    ensure!(
        reference.0.digest().is_some(),
        "`{reference}` is not pinned by digest; use the reference with @sha256: that `moorline plugin push` and `pull` print"
    );
    pull(&reference, false, keys).await.with_context(|| format!("cannot pull {reference}"))
}

/// The digest of the component that a manifest names.
fn layer_in(manifest: &[u8], reference: &Reference) -> Result<String> {
    ensure!(
        reference.0.digest().is_none_or(|pin| pin == digest(manifest)),
        "the registry sent a manifest with another digest"
    );
    match serde_json::from_slice::<OciImageManifest>(manifest)
        .map(|manifest| manifest.layers)
        .as_deref()
    {
        Ok([layer]) if layer.media_type == LAYER_TYPE => Ok(text::printable(&layer.digest)),
        _ => bail!(
            "it is not a wasm artifact, which has one layer of type {LAYER_TYPE}; upload one with `moorline plugin push`"
        ),
    }
}

fn uploader(reference: &Reference, route: Route) -> Result<Client> {
    Ok(Client::try_from(ClientConfig {
        protocol: if route.is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
        // The client ignores the environment's proxies only if it is given one, for which it then makes no use.
        http_proxy: route.is_direct.then(|| format!("http://{}", reference.0.registry())),
        no_proxy: route.is_direct.then(|| reference.0.registry().split(':').take(1).collect()),
        // Not every registry takes uploads in chunks.
        use_monolithic_push: true,
        connect_timeout: Some(CONNECT_TIME),
        read_timeout: Some(SILENCE),
        ..ClientConfig::default()
    })?)
}

fn explain(reference: &Reference, error: OciDistributionError) -> anyhow::Error {
    use OciDistributionError::{RegistryError, RequestError, ServerError, UnauthorizedError};
    let is_denial =
        |code: &OciErrorCode| matches!(code, OciErrorCode::Unauthorized | OciErrorCode::Denied);
    match error {
        UnauthorizedError { .. } | ServerError { code: 401 | 403, .. } => {
            registry::refused(reference)
        }
        RegistryError { envelope, .. } if envelope.errors.iter().any(|it| is_denial(&it.code)) => {
            registry::refused(reference)
        }
        RequestError(error) => registry::unreachable(reference, error),
        error => anyhow!(text::explain(&error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_registry_on_loopback_gets_plain_http_unasked() {
        for (reference, loopback) in [
            ("localhost/a:1", true),
            ("127.0.0.1:5000/a:1", true),
            ("localhost.example.com/a:1", false),
            ("127.0.0.1.example.com:5000/a:1", false),
        ] {
            let reference: Reference = reference.parse().unwrap();
            assert_eq!(reference.route(false).is_plain, loopback, "{reference}");
            assert!(reference.route(true).is_plain);
        }
    }

    #[test]
    fn a_reference_must_name_its_registry() {
        for reference in ["demo:1", "team/demo:1"] {
            assert!(
                reference
                    .parse::<Reference>()
                    .unwrap_err()
                    .to_string()
                    .contains("names no registry")
            );
        }
    }

    #[tokio::test]
    async fn a_source_with_only_a_tag_is_refused() {
        let error = pull_pinned("registry.invalid/demo:1", &[]).await.map(drop).unwrap_err();
        assert!(error.to_string().contains("not pinned by digest"), "{error}");
    }

    #[test]
    fn a_manifest_must_match_its_pin_and_hold_one_component() {
        let manifest = |layer_type| {
            let blob =
                |media_type| json!({"mediaType": media_type, "digest": digest(b"x"), "size": 1});
            json!({"schemaVersion": 2, "config": blob(CONFIG_TYPE), "layers": [blob(layer_type)]})
                .to_string()
                .into_bytes()
        };
        let pinned = |manifest: &[u8]| {
            format!("registry.example.com/a@{}", digest(manifest)).parse().unwrap()
        };
        let component = manifest(LAYER_TYPE);
        let image = manifest("application/vnd.oci.image.layer.v1.tar");
        assert_eq!(layer_in(&component, &pinned(&component)).unwrap(), digest(b"x"));
        assert!(
            layer_in(&component, &pinned(&image))
                .unwrap_err()
                .to_string()
                .contains("another digest")
        );
        assert!(
            layer_in(&image, &pinned(&image))
                .unwrap_err()
                .to_string()
                .contains("not a wasm artifact")
        );
    }
}
