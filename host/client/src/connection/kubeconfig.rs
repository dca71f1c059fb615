//! Kubeconfig files. A context is interpreted only when it is asked for, so that its faults are its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use moorline_core::{text, yaml};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::kubeconfig_section::Section;
use super::{Access, Exec, Material};

const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub struct Kubeconfig {
    origin: String,
    folder: PathBuf,
    current_context: Option<String>,
    entries: Vec<Entry>,
}

struct Entry {
    /// `cluster`, `user` or `context`.
    kind: &'static str,
    name: String,
    value: Value,
}

impl Kubeconfig {
    pub fn read(path: &Path) -> Result<Self> {
        let text = yaml::read(path)
            .map_err(|error| anyhow!("{error:#}; name a readable file with --kubeconfig"))?;
        let path = std::path::absolute(path)?;
        Self::parse(&text, &path.display().to_string(), path.parent().unwrap_or(&path))
    }

    /// `origin` names it in messages, and its paths are relative to `folder`.
    pub fn parse(text: &str, origin: &str, folder: &Path) -> Result<Self> {
        let mut current_context = None;
        let mut entries = Vec::new();
        for value in &yaml::documents::<Value>(text).context("it is not valid YAML or JSON")? {
            ensure!(
                value.is_object(),
                "it is not a kubeconfig, which has `clusters`, `users` and `contexts`"
            );
            let document = Section { value, folder };
            current_context = current_context.or(document.text("current-context")?);
            for kind in ["cluster", "user", "context"] {
                for (index, entry) in document.list(&format!("{kind}s"))?.enumerate() {
                    let name = entry
                        .text("name")
                        .ok()
                        .flatten()
                        .unwrap_or_else(|| format!("unnamed-{}", index + 1));
                    entries.push(Entry { kind, name, value: entry.value.clone() });
                }
            }
        }
        Ok(Self { origin: origin.to_owned(), folder: folder.to_owned(), current_context, entries })
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The current context, or else the only one.
    pub fn chosen_context(&self) -> Result<&str> {
        let only = || self.contexts().next().filter(|_| self.contexts().count() == 1);
        self.current_context
            .as_deref()
            .or_else(only)
            .context("it has no `current-context`; set one")
    }

    /// Whether a context names a file to read or a program to run, which only a trusted source may. It reads nothing.
    pub fn uses_this_machine(&self, context: &str) -> bool {
        const KEYS: [&str; 5] =
            ["certificate-authority", "client-certificate", "client-key", "tokenFile", "exec"];
        let section = |kind| {
            self.find(kind, &self.find("context", context, &[]).ok()?.text(kind).ok()??, &[]).ok()
        };
        let is_set = |value: &Value| !value.is_null() && value != "";
        ["cluster", "user"]
            .into_iter()
            .filter_map(section)
            .any(|section| KEYS.iter().any(|&key| is_set(&section.value[key])))
    }

    pub fn contexts(&self) -> impl Iterator<Item = &str> {
        self.names("context")
    }

    /// What a context says. A cluster or user that this file lacks is looked for in `shared`.
    pub fn access(&self, context: &str, shared: &[Self]) -> Result<Access> {
        let context = self.find("context", context, &[])?;
        let cluster_name = context.text("cluster")?.context("it names no `cluster`")?;
        let cluster = self.find("cluster", &cluster_name, shared)?;
        let mut access =
            read_cluster(cluster).with_context(|| format!("in cluster `{cluster_name}`"))?;
        if let Some(name) = context.text("user")? {
            let user = self.find("user", &name, shared)?;
            read_user(user, cluster, &mut access).with_context(|| format!("in user `{name}`"))?;
        }
        Ok(access)
    }

    fn names(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(move |entry| entry.kind == kind).map(|entry| entry.name.as_str())
    }

    fn find<'a>(&'a self, kind: &str, name: &str, shared: &'a [Self]) -> Result<Section<'a>> {
        for file in std::iter::once(self).chain(shared) {
            let mut found =
                file.entries.iter().filter(|entry| entry.kind == kind && entry.name == name);
            let Some(Entry { value, .. }) = found.next() else { continue };
            ensure!(
                found.all(|other| other.value == *value),
                "{kind} `{name}` is defined twice; remove or rename one"
            );
            let entry = Section { value, folder: &file.folder };
            let folder = &file.folder;
            return Ok(entry.child(kind)?.unwrap_or(Section { value: &Value::Null, folder }));
        }
        match text::nearest(name, self.names(kind)) {
            Some(nearest) => bail!("there is no {kind} `{name}`; did you mean `{nearest}`?"),
            None => bail!("there is no {kind} `{name}`; add it under `{kind}s`"),
        }
    }
}

fn read_cluster(cluster: Section<'_>) -> Result<Access> {
    Ok(Access {
        server: cluster.text("server")?.context("there is no `server`")?.trim().to_owned(),
        authority: cluster.material("certificate-authority")?,
        skip_tls_verify: cluster.flag("insecure-skip-tls-verify")?,
        server_name: cluster.text("tls-server-name")?,
        proxy_url: cluster.text("proxy-url")?,
        ..Access::default()
    })
}

fn read_user(user: Section<'_>, cluster: Section<'_>, access: &mut Access) -> Result<()> {
    ensure!(
        user.value["auth-provider"].is_null(),
        "`auth-provider` is not supported; use the provider's `exec` plugin"
    );
    access.identity = match (user.material("client-certificate")?, user.material("client-key")?) {
        (Some(certificate), Some(key)) => Some((certificate, key)),
        (None, None) => None,
        _ => bail!("`client-certificate` and `client-key` go together; add the missing one"),
    };
    access.token =
        user.file("tokenFile")?.or(user.text("token")?.map(|token| Material::Inline(token.into())));
    access.basic = user.text("username")?.zip(user.text("password")?);
    access.headers = impersonation(user)?;
    access.exec = user.child("exec")?.map(|exec| read_exec(exec, cluster, access)).transpose()?;
    Ok(())
}

fn impersonation(user: Section<'_>) -> Result<HeaderMap> {
    let mut pairs = Vec::new();
    pairs.extend(user.text("as")?.map(|name| ("user".to_owned(), name)));
    pairs.extend(user.text("as-uid")?.map(|uid| ("uid".to_owned(), uid)));
    pairs.extend(user.texts("as-groups")?.into_iter().map(|group| ("group".to_owned(), group)));
    if let Some(extra) = user.child("as-user-extra")? {
        for key in extra.value.as_object().into_iter().flat_map(|map| map.keys()) {
            let name = format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC));
            pairs.extend(extra.texts(key)?.into_iter().map(|value| (name.clone(), value)));
        }
    }
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let value =
            HeaderValue::try_from(value).context("an `as` key holds a control character")?;
        headers.try_append(HeaderName::try_from(format!("impersonate-{name}"))?, value)?;
    }
    Ok(headers)
}

fn read_exec(exec: Section<'_>, cluster: Section<'_>, access: &Access) -> Result<Exec> {
    let command = exec.text("command")?.context("`exec` has no `command`")?;
    ensure!(
        exec.text("interactiveMode")?.as_deref() != Some("Always"),
        "the exec plugin wants a terminal, which a server lacks; set `interactiveMode: IfAvailable`"
    );
    let variable = |entry: Section<'_>| {
        let name = entry.text("name")?.context("an entry of `env` has no `name`")?;
        Ok((name, entry.text("value")?.unwrap_or_default()))
    };
    Ok(Exec {
        command: if command.contains('/') { exec.folder.join(command) } else { command.into() },
        args: exec.texts("args")?,
        env: exec.list("env")?.map(variable).collect::<Result<_>>()?,
        api_version: exec
            .text("apiVersion")?
            .context("`exec` has no `apiVersion`; add client.authentication.k8s.io/v1")?,
        install_hint: exec.text("installHint")?,
        cluster: exec
            .flag("provideClusterInfo")?
            .then(|| cluster_info(cluster, access))
            .transpose()?,
    })
}

fn cluster_info(cluster: Section<'_>, access: &Access) -> Result<Value> {
    let authority =
        access.authority.as_ref().map(|pem| pem.read("certificate authority")).transpose()?;
    let extension =
        cluster.list("extensions")?.find(|extension| extension.value["name"] == EXEC_EXTENSION);
    Ok(json!({
        "server": access.server,
        "tls-server-name": access.server_name,
        "insecure-skip-tls-verify": access.skip_tls_verify,
        "certificate-authority-data": authority.map(|pem| BASE64_STANDARD.encode(pem)),
        "proxy-url": access.proxy_url,
        "config": extension.map(|extension| &extension.value["extension"]),
    }))
}
