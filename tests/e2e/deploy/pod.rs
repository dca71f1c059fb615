//! Stands in for the kubelet, which the lab lacks: it reads the installed pod, and lays out its volumes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Cluster, Host, kubeconfig, paths};
use serde_json::{Value, json};

use super::{NAMESPACE, RELEASE, each, issue_token, text};

pub struct Pod {
    pub container: Value,
    /// Each path in the container, with the folder that is mounted there. The data volume is not among them.
    pub mounts: Vec<(String, PathBuf)>,
    /// Its service account's.
    pub token: String,
    data_mount: String,
    env: Vec<(String, String)>,
}

pub fn template(hub: &Cluster) -> Result<Value> {
    let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{RELEASE}");
    Ok(hub.api().get(&path)?["spec"]["template"].take())
}

impl Pod {
    pub fn installed_on(hub: &Cluster) -> Result<Self> {
        let mut spec = template(hub)?["spec"].take();
        let container = spec["containers"][0].take();
        let fetch = |resource: &str, name: &Value| {
            hub.api().get(&format!("/api/v1/namespaces/{NAMESPACE}/{resource}/{}", text(name)?))
        };
        let mut mounts = Vec::new();
        let mut data_mount = None;
        for mount in each(&container["volumeMounts"]) {
            let volume = each(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]);
            let volume = volume.with_context(|| format!("no volume for {mount}"))?;
            let path = text(&mount["mountPath"])?.to_owned();
            let dir = paths::scratch("volume")?;
            let object = if let Some(claim) = volume.get("persistentVolumeClaim") {
                fetch("persistentvolumeclaims", &claim["claimName"])?;
                data_mount = Some(path);
                continue;
            } else if volume.get("emptyDir").is_some() {
                data_mount = Some(path);
                continue;
            } else if let Some(secret) = volume.get("secret") {
                fetch("secrets", &secret["secretName"])?
            } else {
                fetch("configmaps", &volume["configMap"]["name"])?
            };
            for (key, value) in object["data"].as_object().into_iter().flatten() {
                let value = text(value)?;
                let is_encoded = object["kind"] == "Secret";
                let bytes = if is_encoded { BASE64_STANDARD.decode(value)? } else { value.into() };
                fs::write(dir.join(key), bytes)?;
            }
            mounts.push((path, dir));
        }
        let variable = |variable: &Value| {
            let value = match variable.pointer("/valueFrom/secretKeyRef") {
                Some(from) => {
                    let secret = fetch("secrets", &from["name"])?;
                    String::from_utf8(
                        BASE64_STANDARD.decode(text(&secret["data"][text(&from["key"])?])?)?,
                    )?
                }
                None if variable["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP" => {
                    "127.0.0.1".into()
                }
                None => text(&variable["value"])?.to_owned(),
            };
            Ok((text(&variable["name"])?.to_owned(), value))
        };
        let env = each(&container["env"]).map(variable).collect::<Result<_>>()?;
        let token = issue_token(hub, NAMESPACE, text(&spec["serviceAccountName"])?, json!({}))?;
        Ok(Self {
            container,
            mounts,
            token,
            env,
            data_mount: data_mount.context("no data volume")?,
        })
    }

    pub fn args(&self) -> Result<Vec<&str>> {
        each(&self.container["args"]).map(text).collect()
    }

    /// Runs the host with the pod's arguments, changing only the places that they name.
    pub fn start(&self, hub: &Cluster) -> Result<Host> {
        let account = paths::scratch("account")?.join("kubeconfig");
        fs::write(&account, kubeconfig(&[hub.member().with_token(&self.token)]))?;
        let args = self.args()?;
        let mut host = Host::builder();
        ensure!(args[0] == "run", "{args:?}");
        for arg in &args[1..] {
            match arg.split_once('=') {
                Some(("--hub", "in-cluster")) => {
                    host = host.flag("--hub", &account).flag("--hub-namespace", NAMESPACE);
                }
                // The lab supplies these two.
                Some(("--data-dir", dir)) => ensure!(dir == self.data_mount, "{arg}"),
                Some(("--listen", address)) => {
                    let port = &self.container["ports"][0]["containerPort"];
                    ensure!(address == format!(":{port}"), "{arg}");
                }
                Some((flag, path)) => host = host.flag(flag, self.outside(path)?),
                None => host = host.arg(arg),
            }
        }
        for (name, value) in &self.env {
            host = host.env(name, self.outside(value).unwrap_or_else(|_| value.into()));
        }
        host.start()
    }

    fn outside(&self, path: &str) -> Result<PathBuf> {
        let below = |(mount, dir): &(String, PathBuf)| {
            Some(dir.join(Path::new(path).strip_prefix(mount).ok()?))
        };
        self.mounts.iter().find_map(below).with_context(|| format!("{path} is on no volume"))
    }
}
