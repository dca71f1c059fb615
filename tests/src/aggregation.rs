//! A hub with its aggregation layer on, which reaches the host on loopback.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::pki::Authority;
use crate::{Cluster, eventually, paths};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const API_SERVICE: &str = "v1beta1.clusterpedia.io";

/// A cluster whose front proxy has a certificate from `authority`, under the one name that is allowed.
pub fn aggregating_hub_with(name: &str, authority: &Authority) -> Result<Cluster> {
    let dir = paths::scratch("front-proxy")?;
    let proxy = authority.client("front-proxy", "proxies")?;
    let mut builder = Cluster::builder(name)
        .flag("--requestheader-allowed-names=front-proxy")
        .flag("--requestheader-username-headers=X-Remote-User")
        .flag("--requestheader-group-headers=X-Remote-Group")
        .flag("--requestheader-extra-headers-prefix=X-Remote-Extra-");
    for (flag, content) in [
        ("requestheader-client-ca-file", authority.pem()),
        ("proxy-client-cert-file", proxy.certificate),
        ("proxy-client-key-file", proxy.key),
    ] {
        fs::write(dir.join(flag), content)?;
        builder = builder.flag(&format!("--{flag}={}", dir.join(flag).display()));
    }
    builder.start()
}

pub fn aggregating_hub(name: &str) -> Result<Cluster> {
    aggregating_hub_with(name, &Authority::new("front-proxy authority")?)
}

/// Makes a Service stand for this machine, points the existing APIService at `port`, and waits until it is available.
pub fn register(hub: &Cluster, namespace: &str, service: &str, port: u16) -> Result<()> {
    let api = hub.api();
    let services = format!("/api/v1/namespaces/{namespace}/services");
    api.send("DELETE", &format!("{services}/{service}"), &[])?;
    api.create(&services, &json!({"metadata": {"name": service}, "spec": {"type": "ExternalName", "externalName": "localhost"}}))?;
    let path = format!("{API_SERVICES}/{API_SERVICE}");
    api.patch(&path, &json!({"spec": {"service": {"port": port}}}))?;
    eventually("the APIService is available", || {
        let conditions = api.get(&path)?["status"]["conditions"].take();
        ensure!(conditions[0]["status"] == "True", "{conditions}");
        api.get("/apis/clusterpedia.io/v1beta1").map(drop)
    })
}
