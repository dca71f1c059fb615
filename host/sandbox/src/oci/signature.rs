//! Checks cosign's signatures of a manifest against public keys.
//!
//! Cosign 3 stores a signature as a Sigstore bundle that refers to the manifest, and cosign 2 as a layer under a tag.

use std::path::Path;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_core::{crypto, yaml};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use super::registry::{NotFound, Registry};

/// What stands before the point in every P-256 key.
const P256_PREFIX: &str = "3059301306072a8648ce3d020106082a8648ce3d030107034200";
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// Tells a signature from an attestation, such as a report of vulnerabilities, that the same key has signed.
const SIGNING: &str = "https://sigstore.dev/cosign/sign/v1";
const LAYER_SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const MAX_SIGNATURES: usize = 32;
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct PublicKey(Vec<u8>);

impl PublicKey {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let der = SubjectPublicKeyInfoDer::from_pem_slice(yaml::read(path)?.as_bytes()).ok();
            let prefix = hex::decode(P256_PREFIX)?;
            let point = der.as_ref().and_then(|der| der.strip_prefix(&*prefix));
            point.map(|it| Self(it.into())).context(
                "it is not an ECDSA P-256 public key in PEM; use the cosign.pub that `cosign generate-key-pair` writes",
            )
        };
        read().with_context(|| format!("cannot use the key {}", path.display()))
    }

    pub fn digest(&self) -> String {
        crypto::digest(&self.0)
    }
}

/// A message that speaks of the manifest, and what is said to be its signature.
struct Signed {
    message: Vec<u8>,
    signature: Vec<u8>,
}

/// The first of the keys that has signed the manifest with this digest.
pub(super) async fn signer<'k>(
    registry: &mut Registry<'_>,
    digest: &str,
    keys: &'k [PublicKey],
) -> Result<&'k PublicKey> {
    let mut found = in_bundles(registry, digest).await?;
    found.extend(in_layers(registry, digest).await?);
    let has_signed = |key: &&PublicKey| {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &key.0);
        found.iter().any(|it| key.verify(&it.message, &it.signature).is_ok())
    };
    match keys.iter().find(has_signed) {
        Some(key) => Ok(key),
        None if found.is_empty() => bail!("it has no signature; sign it with `cosign sign --key`"),
        None => bail!(
            "none of the trusted keys has signed it; sign it with one of them, or trust its signer's key"
        ),
    }
}

async fn in_bundles(registry: &mut Registry<'_>, digest: &str) -> Result<Vec<Signed>> {
    let mut index = document(registry, "referrers", digest).await?;
    if index.is_null() {
        // Where a registry keeps no such index, its clients do.
        index = document(registry, "manifests", &digest.replace(':', "-")).await?;
    }
    let mut found = Vec::new();
    for referrer in items(&index["manifests"]) {
        let manifest = document(registry, "manifests", text(&referrer["digest"])).await?;
        let layer = &manifest["layers"][0];
        if text(&layer["mediaType"]).starts_with(BUNDLE_TYPE) {
            let bundle = document(registry, "blobs", text(&layer["digest"])).await?;
            found.extend(in_envelope(&bundle["dsseEnvelope"], digest));
        }
    }
    Ok(found)
}

fn in_envelope(envelope: &Value, digest: &str) -> Option<Signed> {
    let payload = decoded(&envelope["payload"])?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let is_subject = |it: &Value| digest.strip_prefix("sha256:") == it["digest"]["sha256"].as_str();
    if statement["predicateType"] != SIGNING || !items(&statement["subject"]).any(is_subject) {
        return None;
    }
    let head = format!("DSSEv1 {} {STATEMENT_TYPE} {} ", STATEMENT_TYPE.len(), payload.len());
    let signature = decoded(&envelope["signatures"][0]["sig"])?;
    Some(Signed { message: [head.as_bytes(), &payload].concat(), signature })
}

async fn in_layers(registry: &mut Registry<'_>, digest: &str) -> Result<Vec<Signed>> {
    let manifest =
        document(registry, "manifests", &format!("{}.sig", digest.replace(':', "-"))).await?;
    let mut found = Vec::new();
    for layer in items(&manifest["layers"]) {
        let message = bytes(registry, "blobs", text(&layer["digest"])).await?;
        let claim: Value = serde_json::from_slice(&message).unwrap_or_default();
        if claim["critical"]["image"]["docker-manifest-digest"] == digest {
            let signature = decoded(&layer["annotations"][LAYER_SIGNATURE]);
            found.extend(signature.map(|signature| Signed { message, signature }));
        }
    }
    Ok(found)
}

/// Null if it is not there, or is no JSON. Nothing in it is trusted until a signature has been checked.
async fn document(registry: &mut Registry<'_>, part: &str, name: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&bytes(registry, part, name).await?).unwrap_or_default())
}

async fn bytes(registry: &mut Registry<'_>, part: &str, name: &str) -> Result<Vec<u8>> {
    match registry.fetch(part, name, MAX_BYTES).await {
        Err(error) if error.is::<NotFound>() => Ok(Vec::new()),
        fetched => Ok(fetched.context("cannot read its signatures")?.unwrap_or_default()),
    }
}

/// The latest first.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten().rev().take(MAX_SIGNATURES)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn decoded(value: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.as_str()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_statement_counts_only_if_it_signs_this_very_manifest() {
        for (predicate, subject, want) in [
            (SIGNING, "ab", true),
            (SIGNING, "cd", false),
            ("https://spdx.dev/Document", "ab", false),
        ] {
            let statement =
                json!({"predicateType": predicate, "subject": [{"digest": {"sha256": subject}}]});
            let envelope = json!({"payload": BASE64_STANDARD.encode(statement.to_string()), "signatures": [{"sig": "AA=="}]});
            assert_eq!(in_envelope(&envelope, "sha256:ab").is_some(), want, "{statement}");
        }
    }
}
