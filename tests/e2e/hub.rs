//! Members as objects, on both kinds of hub.

mod aggregated;
mod cluster;
mod crds;
mod folder;
mod import;
mod members;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Cluster, Host, HostBuilder, eventually, objects, paths, stdout_of};
use serde_json::{Value, json};

const API_VERSION: &str = "cluster.clusterpedia.io/v1alpha2";
const NAMESPACE: &str = "clusterpedia-system";

enum Hub {
    Folder(PathBuf),
    Cluster(Box<Cluster>),
}

impl Hub {
    fn folder() -> Result<Self> {
        paths::scratch("manifests").map(Self::Folder)
    }

    fn cluster() -> Result<Self> {
        let cluster = Cluster::start("hub")?;
        prepare(&cluster)?;
        Ok(Self::Cluster(cluster.into()))
    }

    fn host(&self) -> HostBuilder {
        match self {
            Self::Folder(folder) => Host::builder().flag("--manifests", folder),
            Self::Cluster(cluster) => Host::builder().flag("--hub", cluster.kubeconfig()),
        }
    }

    fn apply(&self, object: &Value) -> Result<()> {
        match self {
            Self::Folder(folder) => {
                Ok(fs::write(folder.join(file_name(object)), object.to_string())?)
            }
            Self::Cluster(cluster) => {
                let api = cluster.api().with_header("content-type", "application/apply-patch+yaml");
                let answer = api.send(
                    "PATCH",
                    &format!("{}?fieldManager=test&force=true", path(object)),
                    object.to_string().as_bytes(),
                )?;
                ensure!(answer.status / 100 == 2, "{}", answer.text());
                Ok(())
            }
        }
    }

    fn delete(&self, object: &Value) -> Result<()> {
        match self {
            Self::Folder(folder) => Ok(fs::remove_file(folder.join(file_name(object)))?),
            Self::Cluster(cluster) => cluster.api().delete(&path(object)).map(drop),
        }
    }
}

/// Gives a cluster what a hub needs.
pub fn prepare(cluster: &Cluster) -> Result<()> {
    let printed = stdout_of(Command::new(paths::moorline()?).arg("crds"))?;
    for crd in serde_saphyr::from_multiple::<Value>(&printed)? {
        cluster.install_crd(&crd)?;
    }
    cluster.create_namespace(NAMESPACE)
}

fn file_name(object: &Value) -> String {
    format!("{}-{}.json", object["kind"].as_str().unwrap_or_default(), objects::name(object))
}

fn path(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let plural = match text("/kind") {
        "ClusterSyncResources" => "clustersyncresources".into(),
        "ClusterImportPolicy" => "clusterimportpolicies".into(),
        kind => kind.to_lowercase() + "s",
    };
    let within = match text("/metadata/namespace") {
        "" => String::new(),
        namespace => format!("/namespaces/{namespace}"),
    };
    let api_version = text("/apiVersion");
    let name = objects::name(object);
    let root = if api_version == "v1" { "api" } else { "apis" };
    format!("/{root}/{api_version}{within}/{plural}/{name}")
}

/// A member that mirrors the ConfigMaps of one namespace, with the administrator's token inline.
fn pedia_cluster(name: &str, cluster: &Cluster, namespace: &str) -> Value {
    let spec = json!({
        "apiserver": cluster.api().url(),
        "caData": cluster.member().cluster["certificate-authority-data"],
        "tokenData": BASE64_STANDARD.encode(cluster.token()),
        "namespaces": [namespace],
        "syncResources": [{"group": "", "resources": ["configmaps"]}],
    });
    json!({"apiVersion": API_VERSION, "kind": "PediaCluster", "metadata": {"name": name}, "spec": spec})
}

fn secret(name: &str, plain: Value) -> Value {
    let data: Value = plain
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| {
            (key.clone(), BASE64_STANDARD.encode(value.as_str().unwrap_or_default()))
        })
        .collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": NAMESPACE}, "data": data})
}

fn create_map(cluster: &Cluster, namespace: &str, name: &str) -> Result<()> {
    cluster
        .api()
        .create(
            &format!("/api/v1/namespaces/{namespace}/configmaps"),
            &objects::config_map(name, json!({})),
        )
        .map(drop)
}

/// Waits until the fleet has just these ConfigMaps, each as `MEMBER/NAME`.
fn wait_maps(host: &Host, want: &[&str]) -> Result<()> {
    eventually(&format!("the fleet has {want:?}"), || {
        let items = host.fleet().items("/api/v1/configmaps")?;
        let found: Vec<_> = items
            .iter()
            .map(|item| format!("{}/{}", objects::member(item), objects::name(item)))
            .collect();
        ensure!(found == want, "it has {found:?}");
        Ok(())
    })
}

fn wait_gone(host: &Host, member: &str) -> Result<()> {
    eventually(&format!("{member} is gone"), || {
        ensure!(
            host.api().raw(&format!("/apis/{API_VERSION}/pediaclusters/{member}"))?.status == 404
        );
        Ok(())
    })
}

/// Waits until one line of `moorline status` has all these words.
fn wait_status(host: &Host, words: &[&str]) -> Result<()> {
    eventually(&format!("status says {words:?}"), || {
        let status = stdout_of(&mut host.command(&["status"]))?;
        ensure!(
            status.lines().any(|line| words.iter().all(|word| line.contains(word))),
            "it says {status}"
        );
        Ok(())
    })
}

fn confirm(host: &Host) -> Result<String> {
    stdout_of(&mut host.command(&["confirm", "--all"]))
}

pub fn data_dir_holds(host: &Host, text: &str) -> Result<bool> {
    let mut files = paths::files_under(host.data_dir())?
        .into_iter()
        .filter(|file| !file.starts_with(host.data_dir().join("cache")));
    Ok(files
        .any(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text)))
}
