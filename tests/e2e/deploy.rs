//! What is shipped: the chart, the image and the ways to install.

mod chart;
mod fleet;
mod packages;
mod pod;
mod propagation;
mod replicas;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use moorline_tests::{Cluster, paths, stdout_of, tools};
use serde_json::{Value, json};

/// The name of the release, and so of most of its objects.
const RELEASE: &str = "moorline";
const NAMESPACE: &str = "moorline-system";

fn shipped(path: &str) -> PathBuf {
    paths::workspace().join("deploy").join(path)
}

/// Helm, away from the developer's own clusters and settings.
fn helm_on(hub: Option<&Cluster>) -> Result<Command> {
    let mut helm = Command::new(tools::program("helm", "kubernetes-helm")?);
    helm.env_clear().env("HOME", paths::scratch("helm")?).env("HELM_NAMESPACE", NAMESPACE);
    helm.envs(hub.map(|hub| ("KUBECONFIG", hub.kubeconfig())));
    Ok(helm)
}

fn helm(args: &[&str], chart: &Path, values: &Value, hub: Option<&Cluster>) -> Result<String> {
    let file = paths::scratch("values")?.join("values.json");
    fs::write(&file, values.to_string())?;
    stdout_of(helm_on(hub)?.args(args).arg(chart).arg("--values").arg(file))
}

/// Installs the chart, or upgrades it.
fn install(hub: &Cluster, values: &Value) -> Result<()> {
    let args = ["upgrade", "--install", "--create-namespace", "--reset-values", RELEASE];
    helm(&args, &shipped("chart"), values, Some(hub)).map(drop)
}

fn apply(cluster: &Cluster, file: &Path) -> Result<()> {
    stdout_of(cluster.kubectl()?.command(&["apply", "--filename"]).arg(file)).map(drop)
}

/// A service account's token, as the kubelet or `kubectl create token` would ask for it.
fn issue_token(cluster: &Cluster, namespace: &str, account: &str, spec: Value) -> Result<String> {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
    let issued = cluster.api().create(&path, &json!({"spec": spec}))?;
    Ok(text(&issued["status"]["token"])?.to_owned())
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("{value} is not text"))
}

fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
