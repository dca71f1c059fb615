//! Plugins in OCI registries, in the layout that the CNCF's Wasm working group has set for components.
//!
//! Credentials are Docker's. Every download is checked against its digest. Only a registry on loopback is spoken to in
//! plain HTTP, unless the caller asks.

mod credentials;

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::TryStreamExt;
use moorline_core::crypto::digest;
use moorline_core::text;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};
use serde_json::json;

use crate::component::Compiled;
use crate::error::{LoadError, MAX_COMPONENT_BYTES};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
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

    /// How to reach the registry.
    fn route(&self, plain_http: bool) -> ClientConfig {
        let host = self.0.registry().split(':').next().unwrap_or_default();
        let loopback = host == "localhost"
            || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        ClientConfig {
            protocol: if plain_http || loopback {
                ClientProtocol::Http
            } else {
                ClientProtocol::Https
            },
            // A proxy would see the password. The client ignores those of the environment only if it is given one.
            http_proxy: loopback.then(|| format!("http://{}", self.0.registry())),
            no_proxy: loopback.then(|| host.into()),
            ..ClientConfig::default()
        }
    }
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

    let (client, auth) = connect(reference, plain_http).await?;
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

/// Downloads a component, and returns it with the reference that pins it.
pub async fn pull(reference: &Reference, plain_http: bool) -> Result<(Vec<u8>, Reference)> {
    let (client, auth) = connect(reference, plain_http).await?;
    let explain = |error| explain(reference, error);
    let download = async {
        let (manifest, _) = client
            .pull_manifest_raw(&reference.0, &auth, &[OCI_IMAGE_MEDIA_TYPE])
            .await
            .map_err(explain)?;
        let layer = layer_in(&manifest, reference)?;
        let mut chunks =
            client.pull_blob_stream(&reference.0, layer.as_str()).await.map_err(explain)?;
        let mut wasm = Vec::new();
        // The stream's own errors may quote a signed URL.
        let broken = |_| {
            anyhow!(
                "the download broke off, or does not have the digest {layer}; try again, or push it anew"
            )
        };
        while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
            ensure!(wasm.len() + chunk.len() <= MAX_COMPONENT_BYTES, LoadError::TooLarge);
            wasm.extend_from_slice(&chunk);
        }
        ensure!(
            digest(&wasm) == layer,
            "the registry sent a file that does not have the digest {layer}"
        );
        Ok((wasm, reference.pinned_to(&manifest)))
    };
    let outcome = tokio::time::timeout(DOWNLOAD_TIMEOUT, download).await;
    outcome.map_err(|_| anyhow!("the download took more than {DOWNLOAD_TIMEOUT:?}; try again"))?
}

/// Downloads the component that a `source:` names. A tag is refused: whoever can move it could run their own code on
/// every object.
pub async fn pull_pinned(reference: &str) -> Result<Vec<u8>> {
    let reference: Reference = reference.parse()?;
    ensure!(
        reference.0.digest().is_some(),
        "`{reference}` is not pinned by digest; use the reference with @sha256: that `moorline plugin push` and `pull` print"
    );
    let (wasm, _) =
        pull(&reference, false).await.with_context(|| format!("cannot pull {reference}"))?;
    Ok(wasm)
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

async fn connect(reference: &Reference, plain_http: bool) -> Result<(Client, RegistryAuth)> {
    let client = Client::try_from(ClientConfig {
        // Not every registry takes uploads in chunks.
        use_monolithic_push: true,
        connect_timeout: Some(CONNECT_TIME),
        read_timeout: Some(SILENCE),
        ..reference.route(plain_http)
    })?;
    let registry = reference.0.registry().to_owned();
    Ok((client, tokio::task::spawn_blocking(move || credentials::find(&registry)).await??))
}

fn explain(reference: &Reference, error: OciDistributionError) -> anyhow::Error {
    use OciDistributionError::{
        AuthenticationFailure, ImageManifestNotFoundError, RegistryError, RequestError,
        ServerError, UnauthorizedError,
    };
    let registry = reference.0.registry();
    let says = |codes: &[OciErrorCode]| matches!(&error, RegistryError { envelope, .. } if envelope.errors.iter().any(|error| codes.contains(&error.code)));
    if matches!(
        error,
        AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 401 | 403, .. }
    ) || says(&[OciErrorCode::Unauthorized, OciErrorCode::Denied])
    {
        anyhow!(
            "the registry refused access; run `docker login {registry}`, or point DOCKER_CONFIG at its credentials"
        )
    } else if matches!(error, ImageManifestNotFoundError(_))
        || says(&[OciErrorCode::ManifestUnknown, OciErrorCode::NameUnknown])
    {
        anyhow!("the registry does not have it; check the name and the tag or digest")
    } else if let RequestError(error) = error {
        // A URL that a registry redirects to may hold a signature.
        anyhow!("{registry} cannot be reached: {}", text::explain(&error.without_url()))
    } else {
        anyhow!(text::explain(&error))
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
            assert_eq!(
                reference.route(false).protocol == ClientProtocol::Http,
                loopback,
                "{reference}"
            );
            assert_eq!(reference.route(true).protocol, ClientProtocol::Http);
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
        let error = pull_pinned("registry.invalid/demo:1").await.unwrap_err();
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
