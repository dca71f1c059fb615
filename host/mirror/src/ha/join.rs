//! How a host starts on a shared store: its name, the identity that it serves under, and its right to be there.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use moorline_client::discovery::Discovery;
use moorline_client::error::RequestError;
use moorline_client::request::{Call, Server};
use moorline_core::backoff::Backoff;
use moorline_core::data_dir::{self, DataDir};
use moorline_core::identity::Identity;
use moorline_core::resource::path_segment;
use moorline_core::text;
use moorline_core::tuning::Tuning;
use moorline_hub::Hub;
use moorline_store::storage::Storage;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

const TIMEOUT: Duration = Duration::from_secs(15);
const IDENTITY_SECRET: &str = "moorline-identity";
const SECRET_KEY: &str = "identity.json";

const RESERVATION: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The data folder's lock keeps two processes from having it at once.
    pub name: String,
    /// The hosts that it has joined. With that it can start while the hub is down.
    group: Option<String>,
}

enum Failure {
    Refused(anyhow::Error),
    Passing(String),
}

impl Record {
    pub fn load_or_create(data_dir: &DataDir) -> Result<Self> {
        if let Some(record) = data_dir::load(&data_dir.host())? {
            return Ok(record);
        }
        let machine =
            std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().to_lowercase();
        let words = machine
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let suffix = hex::encode(rand::random::<[u8; 3]>());
        let record = Self {
            name: words.chain([suffix.as_str()]).collect::<Vec<_>>().join("-"),
            group: None,
        };
        data_dir::save(&data_dir.host(), &record).map(|()| record)
    }

    /// Takes on the identity of the hub's hosts, or as the first gives them its own. Returns what the group is called.
    pub async fn join(
        &mut self,
        hub: &Hub,
        tuning: Tuning,
        data_dir: &DataDir,
        identity: &mut Arc<Identity>,
    ) -> Result<String> {
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
        let mut has_warned = false;
        loop {
            let asked = timeout(tuning.probe_timeout, ask(hub, tuning, identity)).await;
            match (
                asked.unwrap_or_else(|_| Err(Failure::Passing("it does not answer".into()))),
                &self.group,
            ) {
                (Ok((group, shared)), _) => {
                    data_dir::save(&data_dir.identity(), &shared)?;
                    (*identity, self.group) = (Arc::new(shared), Some(group.clone()));
                    return data_dir::save(&data_dir.host(), self).map(|()| group);
                }
                (Err(Failure::Refused(error)), _) => return Err(error),
                (Err(Failure::Passing(_)), Some(group)) => return Ok(group.clone()),
                (Err(Failure::Passing(cause)), None) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(
                            "waiting for the hub, which has the identity that hosts share: {cause}"
                        );
                    }
                }
            }
            backoff.wait().await;
        }
    }
}

async fn ask(hub: &Hub, tuning: Tuning, own: &Identity) -> Result<(String, Identity), Failure> {
    let client = hub.connection().expect("the hub is a cluster").client();
    let namespace = text::printable(hub.namespace());
    let secrets = format!("/api/v1/namespaces/{}/secrets", path_segment(hub.namespace()));
    let server = Server { client: &client, title: "the hub", time_limit: TIMEOUT };
    let path = format!("{secrets}/{IDENTITY_SECRET}");
    let fetch = || server.text(Call::new(Method::GET, &path, String::new()));
    let secret = match fetch().await {
        Err(RequestError::NotFound { .. }) => {
            let data = json!({SECRET_KEY: BASE64_STANDARD.encode(json!(own).to_string())});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": IDENTITY_SECRET}, "data": data});
            match server.text(Call::new(Method::POST, &secrets, secret.to_string())).await {
                Err(RequestError::Conflict(_)) => fetch().await,
                created => created,
            }
        }
        found => found,
    };
    let secret = secret.map_err(|error| match (error.code(), error.printable().to_string()) {
        (Some(401 | 403 | 404), message) => Failure::Refused(anyhow!(
            "cannot share the serving identity through the hub: {message}; let this host get and create Secrets in the \
             namespace `{namespace}`, which must exist, or pass another --hub-namespace"
        )),
        (_, message) => Failure::Passing(message),
    })?;
    let secret: Value = serde_json::from_str(&secret).unwrap_or_default();
    let read = || {
        serde_json::from_slice(&BASE64_STANDARD.decode(secret["data"][SECRET_KEY].as_str()?).ok()?)
            .ok()
    };
    let shared = read()
        .with_context(|| {
            format!(
                "the Secret `{IDENTITY_SECRET}` in the hub's namespace `{namespace}` is damaged; delete it"
            )
        })
        .map_err(Failure::Refused)?;
    let uid = Discovery::new(client.clone(), tuning.discovery_poll).cluster_uid().await;
    let uid = uid.map_err(|error| Failure::Passing(error.to_string()))?.unwrap_or_default();
    Ok((format!("the hosts in the namespace `{namespace}` of the hub {uid}"), shared))
}

/// Keeps hosts that would not know of each other out of one store.
pub struct Tenant {
    storage: Storage,
    name: String,
    is_alone: bool,
}

impl Tenant {
    /// A tenant that has just been killed is waited out.
    pub async fn move_in(storage: Storage, name: String, is_alone: bool) -> Result<Self> {
        let start = Instant::now();
        while let Some(other) = storage.reserve(&name, RESERVATION).await? {
            if start.elapsed() > RESERVATION + RENEWAL {
                bail!(in_use(&other));
            }
            sleep(RENEWAL / 8).await;
        }
        Ok(Self { storage, name, is_alone })
    }

    pub async fn run(self, stop: &CancellationToken) {
        let renew = async {
            let mut rival = None;
            loop {
                sleep(RENEWAL).await;
                let Ok(other) = self.storage.reserve(&self.name, RESERVATION).await else {
                    continue;
                };
                if let Some(other) = other.as_ref().filter(|_| other != rival) {
                    tracing::error!("{}", in_use(other));
                }
                rival = other;
            }
        };
        stop.run_until_cancelled(renew).await;
        if self.is_alone {
            timeout(RENEWAL, self.storage.reserve(&self.name, Duration::ZERO)).await.ok();
        }
    }
}

fn in_use(other: &str) -> String {
    format!(
        "the database is in use by {}; hosts can share one only if they all have the same cluster as their --hub, \
         and the same --hub-namespace",
        text::printable(other)
    )
}
