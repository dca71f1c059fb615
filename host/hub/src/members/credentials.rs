//! From a `PediaCluster` to the way to its member. No message quotes a credential.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_client::connection::{Access, Kubeconfig, Material};
use moorline_core::yaml;
use serde::Deserialize;
use serde_json::Value;

use super::spec::{CREDENTIAL_FIELDS, INSECURE_ANNOTATION, PediaClusterSpec, SecretKey};

/// One set of credentials. Inline ones and those from Secrets are never mixed.
#[derive(Default)]
struct Set {
    kubeconfig: Option<Vec<u8>>,
    token: Option<Vec<u8>>,
    authority: Option<Vec<u8>>,
    certificate: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

pub fn spec_of(object: &Value) -> Result<PediaClusterSpec> {
    let spec = &object["spec"];
    ensure!(spec.is_object(), "it has no `spec`");
    // serde would quote a value of the wrong type.
    for field in CREDENTIAL_FIELDS {
        ensure!(
            spec[field].is_null() || spec[field].is_string(),
            "`spec.{field}` must be a string in base64"
        );
    }
    let references =
        spec["authenticationFrom"].as_object().into_iter().flat_map(|from| from.values());
    ensure!(
        references
            .chain([&spec["authenticationFrom"]])
            .all(|reference| reference.is_null() || reference.is_object()),
        "each entry of `spec.authenticationFrom` must be a Secret's `name` and `key`"
    );
    PediaClusterSpec::deserialize(spec).context("in `spec`")
}

/// `secret` gives the base64 text of a Secret's key.
pub fn access(
    object: &Value,
    spec: &PediaClusterSpec,
    is_trusted: bool,
    mut secret: impl FnMut(&SecretKey) -> Result<String>,
) -> Result<Access> {
    let inline = |field: &str, text: &Option<String>| {
        text.as_deref()
            .filter(|text| !text.is_empty())
            .map(|text| decode(text, &format!("`spec.{field}`")))
            .transpose()
    };
    let mut set = Set {
        kubeconfig: inline("kubeconfig", &spec.kubeconfig)?,
        token: inline("tokenData", &spec.token_data)?,
        authority: inline("caData", &spec.ca_data)?,
        certificate: inline("certData", &spec.cert_data)?,
        key: inline("keyData", &spec.key_data)?,
    };
    if let Some(from) = spec.authentication_from.as_ref().filter(|_| set.is_empty()) {
        let mut read = |reference: &Option<SecretKey>| {
            reference
                .as_ref()
                .map(|reference| {
                    decode(
                        &secret(reference)?,
                        &format!("`{}` of the Secret `{}`", reference.key, reference.name),
                    )
                })
                .transpose()
        };
        set = match read(&from.kubeconfig)? {
            kubeconfig @ Some(_) => Set { kubeconfig, ..Set::default() },
            None => Set {
                kubeconfig: None,
                token: read(&from.token)?,
                authority: read(&from.ca)?,
                certificate: read(&from.cert)?,
                key: read(&from.key)?,
            },
        };
    }
    ensure!(
        !set.is_empty(),
        "it has no credential; give `kubeconfig`, `tokenData`, `certData` with `keyData`, or `authenticationFrom`; \
         or for a member that dials the host, `agent: {{}}`"
    );
    if let Some(kubeconfig) = set.kubeconfig {
        return from_kubeconfig(&kubeconfig, is_trusted).context("in its kubeconfig");
    }
    let identity = match (set.certificate, set.key) {
        (Some(certificate), Some(key)) => {
            Some((Material::Inline(certificate), Material::Inline(key)))
        }
        (None, None) => None,
        _ => bail!("a client certificate and its key go together; add the missing one"),
    };
    Ok(Access {
        server: spec
            .apiserver
            .clone()
            .filter(|server| !server.is_empty())
            .context("it has no `spec.apiserver`")?,
        authority: set.authority.map(Material::Inline),
        skip_tls_verify: object["metadata"]["annotations"][INSECURE_ANNOTATION] == "true",
        token: set.token.map(Material::Inline),
        identity,
        ..Access::default()
    })
}

impl Set {
    fn is_empty(&self) -> bool {
        [&self.kubeconfig, &self.token, &self.certificate, &self.key]
            .iter()
            .all(|part| part.is_none())
    }
}

fn from_kubeconfig(bytes: &[u8], is_trusted: bool) -> Result<Access> {
    let kubeconfig = Kubeconfig::parse(&yaml::decode(bytes)?, "", Path::new("/"))?;
    let context = kubeconfig.chosen_context()?;
    ensure!(
        is_trusted || !kubeconfig.uses_this_machine(context),
        "it runs a command or reads a file of the host's; put the credentials inline, or set `trustHubKubeconfigs: true` in Moorline's config file"
    );
    kubeconfig.access(context, &[])
}

fn decode(text: &str, what: &str) -> Result<Vec<u8>> {
    let bytes = BASE64_STANDARD
        .decode(text.split_whitespace().collect::<String>())
        .ok()
        .with_context(|| format!("{what} is not base64"))?;
    ensure!(!bytes.is_empty(), "{what} is empty");
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(spec: Value, is_trusted: bool) -> Result<Access> {
        let object = json!({"spec": spec});
        access(&object, &spec_of(&object)?, is_trusted, |reference| {
            Ok(BASE64_STANDARD.encode(&reference.key))
        })
    }

    fn kubeconfig(user: Value) -> String {
        let config = json!({
            "clusters": [{"name": "c", "cluster": {"server": "https://from-kubeconfig"}}], "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}], "current-context": "x",
        });
        BASE64_STANDARD.encode(config.to_string())
    }

    #[test]
    fn the_first_source_of_credentials_wins_whole() {
        let inline = BASE64_STANDARD.encode("inline");
        let from = json!({"token": {"name": "s", "key": "secret"}});
        for (spec, server, token, has_authority) in [
            (
                json!({"kubeconfig": kubeconfig(json!({"token": "own"})), "apiserver": "a", "tokenData": inline}),
                "https://from-kubeconfig",
                "own",
                false,
            ),
            (
                json!({"apiserver": "a", "tokenData": inline, "caData": inline, "authenticationFrom": from}),
                "a",
                "inline",
                true,
            ),
            (
                json!({"apiserver": "a", "tokenData": "", "caData": inline, "authenticationFrom": from}),
                "a",
                "secret",
                false,
            ),
        ] {
            let access = resolve(spec, false).unwrap();
            assert_eq!(
                (access.server.as_str(), access.authority.is_some(), access.skip_tls_verify),
                (server, has_authority, false)
            );
            assert!(access.token == Some(Material::Inline(token.into())), "{token}");
        }
    }

    #[test]
    fn a_fault_is_named_without_its_value() {
        for (spec, named) in [
            (json!({"apiserver": "a"}), "no credential"),
            (json!({"tokenData": "aHVudGVyMg=="}), "spec.apiserver"),
            (json!({"apiserver": "a", "tokenData": "hunter2!"}), "not base64"),
            (json!({"apiserver": "a", "tokenData": {"hunter2": 1}}), "must be a string"),
            (
                json!({"apiserver": "a", "authenticationFrom": {"token": "hunter2"}}),
                "authenticationFrom",
            ),
            (json!({"apiserver": "a", "certData": "aHVudGVyMg=="}), "go together"),
            (json!({"tokn": "hunter2"}), "tokn"),
        ] {
            let error = format!("{:#}", resolve(spec, false).err().unwrap());
            assert!(error.contains(named) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_kubeconfig_reaches_the_hosts_files_and_commands_only_if_trusted() {
        for user in [
            json!({"tokenFile": "/token"}),
            json!({"exec": {"command": "true", "apiVersion": "client.authentication.k8s.io/v1"}}),
        ] {
            let spec = json!({"kubeconfig": kubeconfig(user)});
            assert!(
                format!("{:#}", resolve(spec.clone(), false).err().unwrap())
                    .contains("trustHubKubeconfigs")
            );
            assert!(resolve(spec, true).is_ok());
        }
    }
}
