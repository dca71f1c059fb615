//! Reaches the running host through the kubeconfig that it wrote.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use moorline_agent::ThroughHost;
use moorline_client::connection::Tunnels;
use moorline_core::resource::{ResourceType, api_path};
use moorline_core::{data_dir, text, yaml};
use moorline_store::deletion_guard::{self, Group};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::Location;

pub const TIMEOUT: Duration = Duration::from_secs(30);

/// A client for `fleet`, `cluster/NAME` or `moorline`.
pub async fn connect(location: &Location, context: &str) -> Result<kube::Client> {
    Ok(config(location, context).await?.try_into()?)
}

pub async fn config(location: &Location, context: &str) -> Result<kube::Config> {
    let path = location.data_dir()?.join(data_dir::KUBECONFIG);
    let unusable = || {
        format!(
            "cannot use {}; start `moorline run`, or pass the --data-dir of one that runs",
            path.display()
        )
    };
    let kubeconfig: Kubeconfig =
        yaml::read(&path).and_then(|text| yaml::settings(&text)).with_context(unusable)?;
    let options =
        KubeConfigOptions { context: Some(context.to_owned()), ..KubeConfigOptions::default() };
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.with_context(unusable)?;
    // The host is on this machine, whatever proxy the environment names.
    config.proxy_url = None;
    config.default_retry = false;
    Ok(config)
}

/// The way to the agents of the host that has this data folder. None if no host has run there.
pub fn tunnels(data_dir: &Path) -> Option<Arc<dyn Tunnels>> {
    let identity = data_dir::load(&data_dir.join(data_dir::IDENTITY)).ok()??;
    let text = yaml::read(&data_dir.join(data_dir::KUBECONFIG)).ok()?;
    let kubeconfig: Value = serde_json::from_str(&text).ok()?;
    let url: http::Uri = kubeconfig["clusters"][0]["cluster"]["server"].as_str()?.parse().ok()?;
    Some(Arc::new(ThroughHost::new(identity, url.authority()?.to_string()).ok()?))
}

/// Puts a failed request to the host into words.
pub fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", text::printable(&status.message)),
        other => anyhow!(
            "cannot reach the host ({}); start it with `moorline run`",
            text::explain(&other)
        ),
    }
}

/// The hub's status, if the host has a hub.
pub async fn hub(location: &Location) -> Result<Option<moorline_hub::status::Status>> {
    Ok(statuses_if_served(location, &moorline_hub::status::hubs())
        .await?
        .pop()
        .map(|(_, status)| status))
}

/// The groups that wait for `moorline confirm`.
pub async fn pending_deletions(location: &Location) -> Result<Vec<Group>> {
    let groups = statuses_if_served(location, &deletion_guard::pending_deletions()).await?;
    let mut groups: Vec<Group> = groups.into_iter().map(|(_, group)| group).collect();
    groups.sort_by(|one, other| one.summary.cmp(&other.summary));
    Ok(groups)
}

/// None if the host does not have the type.
pub async fn statuses_if_served<T: DeserializeOwned>(
    location: &Location,
    resource: &ResourceType,
) -> Result<Vec<(String, T)>> {
    match request_list(location, resource).await? {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        list => statuses(&list.map_err(explain)?),
    }
}

/// The list of one of the host's own types.
pub async fn local_objects(location: &Location, resource: &ResourceType) -> Result<Value> {
    request_list(location, resource).await?.map_err(explain)
}

async fn request_list(location: &Location, resource: &ResourceType) -> Result<kube::Result<Value>> {
    let request = http::Request::get(format!(
        "{}/{}",
        api_path(&resource.group, &resource.version),
        resource.plural
    ));
    let client = connect(location, "moorline").await?;
    let answer = tokio::time::timeout(TIMEOUT, client.request(request.body(Vec::new())?)).await;
    answer.context("the host does not answer; see its log")
}

/// The name and status of each item.
pub fn statuses<T: DeserializeOwned>(list: &Value) -> Result<Vec<(String, T)>> {
    let read = |item: &Value| {
        Ok((String::deserialize(&item["metadata"]["name"])?, T::deserialize(&item["status"])?))
    };
    list["items"].as_array().into_iter().flatten().map(read).collect()
}
