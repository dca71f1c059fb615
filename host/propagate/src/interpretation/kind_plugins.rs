//! Calls the interpreter plugins of one kind.

use std::sync::Arc;
use std::time::Duration;

use moorline_core::text::{shortened, some_of};
use moorline_rules::capacity::ReplicaRequirements;
use moorline_sandbox::wit::interpretation::{Kind, Operations, Replicas, Report};
use moorline_sandbox::{CallError, Interpreter};
use moorline_sdk::Header;
use moorline_sdk::json::Json;
use moorline_store::plugins::Link;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::answer_cache::{Answer, AnswerCache, Key};

const FAILURE_LASTS: Duration = Duration::from_secs(30);
/// After a call that ran out of time, none is made for this many times as long, so that other kinds keep their turns.
const PAUSE_FACTOR: u32 = 5;
/// Longer than the pause, so that the other objects of the kind are read meanwhile.
const TIMEOUT_LASTS: Duration = Duration::from_secs(300);

pub struct KindPlugins {
    kind: Kind,
    /// In their order. The error holds every template of the kind.
    offers: Result<Vec<(Operations, Arc<Link>)>, String>,
    made: Instant,
    cache: Arc<Mutex<AnswerCache>>,
    /// Until when, and why.
    pause: Mutex<Option<(Instant, Arc<str>)>>,
}

#[derive(Clone, Copy)]
pub enum Request<'a> {
    Replicas,
    Components,
    SetReplicas(u32),
    Dependencies,
    Health,
    Reflect,
    Aggregate(&'a [Report]),
    /// With the member's copy.
    Retain(&'a Value),
}

/// A dependency as a plugin names it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Needed {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub label_selector: String,
}

impl KindPlugins {
    pub fn new(
        kind: Kind,
        offers: Result<Vec<(Operations, Arc<Link>)>, String>,
        cache: Arc<Mutex<AnswerCache>>,
    ) -> Self {
        Self { kind, offers, made: Instant::now(), cache, pause: Mutex::default() }
    }

    pub fn is_broken(&self) -> bool {
        self.offers.is_err()
    }

    /// Whether the plugins should be asked again what they offer.
    pub fn is_expired(&self) -> bool {
        self.is_broken() && self.made.elapsed() > FAILURE_LASTS
    }

    pub fn offers(&self, operation: Operations) -> bool {
        self.offers.iter().flatten().any(|(offered, _)| offered.contains(operation))
    }

    /// None if no plugin offers it.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
        object: &Value,
    ) -> Result<Option<T>, String> {
        let mut offers = self.offers.as_ref().map_err(String::clone)?.iter();
        let Some((_, link)) = offers.find(|(offered, _)| offered.contains(request.operation()))
        else {
            return Ok(None);
        };
        let json = object.to_string();
        let key = request.key(&json);
        let cached = self.cache.lock().get(&key);
        let answer = match cached {
            Some(answer) => answer,
            None => self.call(link, request, json.as_bytes(), key).await,
        };
        let text = answer.map_err(|why| why.to_string())?;
        serde_json::from_str(&text).map(Some).map_err(|error| error.to_string())
    }

    async fn call(&self, link: &Link, request: Request<'_>, json: &[u8], key: Key) -> Answer {
        let pause = self.pause.lock().clone();
        if let Some((_, why)) = pause.filter(|(end, _)| *end > Instant::now()) {
            return Err(why);
        }
        let result = request.send(link.plugin()?, &self.kind, json).await;
        let mut lasts = result.is_err().then_some(FAILURE_LASTS);
        let answer = result.map(|value| value.to_string().into()).map_err(|error| {
            let why = failure(link, &self.kind, request.purpose(), &error).into();
            if let CallError::TimedOut(limit) = error {
                let end = Instant::now() + limit.saturating_mul(PAUSE_FACTOR).min(TIMEOUT_LASTS);
                *self.pause.lock() = Some((end, Arc::clone(&why)));
                lasts = Some(TIMEOUT_LASTS);
            }
            why
        });
        self.cache.lock().put(key, answer.clone(), lasts);
        answer
    }
}

/// A script that has run out of time cannot give its own name.
pub fn failure(link: &Link, kind: &Kind, purpose: &str, error: &CallError) -> String {
    let names =
        kind.customizations.iter().map(|it| format!("`{}`", Header::of(Json::new(it)).name));
    let scripts = match some_of(names, 3) {
        names if names.is_empty() => names,
        names => format!(" by the customization {names}"),
    };
    shortened(format!("the interpreter `{}` cannot {purpose}{scripts}: {error}", link.name))
}

impl Request<'_> {
    fn operation(self) -> Operations {
        self.operation_and_purpose().0
    }

    fn purpose(self) -> &'static str {
        self.operation_and_purpose().1
    }

    fn operation_and_purpose(self) -> (Operations, &'static str) {
        match self {
            Self::Replicas => (Operations::REPLICAS, "count its replicas"),
            Self::Components => (Operations::COMPONENTS, "list its components"),
            Self::SetReplicas(_) => (Operations::SET_REPLICAS, "set its replicas"),
            Self::Dependencies => (Operations::DEPENDENCIES, "list its dependencies"),
            Self::Health => (Operations::HEALTH, "tell its health"),
            Self::Reflect => (Operations::REFLECT_STATUS, "read its status"),
            Self::Aggregate(_) => (Operations::AGGREGATE_STATUS, "sum its statuses"),
            Self::Retain(_) => (Operations::RETAIN, "tell which fields are the member's"),
        }
    }

    /// The object says which kind it is.
    fn key(self, json: &str) -> Key {
        let more = match self {
            Self::SetReplicas(count) => count.to_string(),
            Self::Aggregate(reports) => format!("{reports:?}"),
            Self::Retain(live) => live.to_string(),
            _ => String::new(),
        };
        Sha256::new()
            .chain_update(self.purpose())
            .chain_update(json)
            .chain_update(more)
            .finalize()
            .into()
    }

    async fn send(
        self,
        plugin: &Interpreter,
        kind: &Kind,
        json: &[u8],
    ) -> Result<Value, CallError> {
        Ok(match self {
            Self::Replicas => {
                json!(plugin.replicas(kind, json).await?.map(|it| checked(plugin, it)).transpose()?)
            }
            Self::Components => {
                let components = plugin.components(kind, json).await?.into_iter().map(|it| {
                    let (count, needs) = checked(plugin, it.replicas)?;
                    Ok(json!({"name": it.name, "replicas": count, "replicaRequirements": needs}))
                });
                components.collect::<Result<_, CallError>>()?
            }
            Self::SetReplicas(count) => plugin.set_replicas(kind, json, count).await?,
            Self::Dependencies => {
                let needed = plugin.dependencies(kind, json).await?.into_iter().map(|it| Needed {
                    api_version: it.api_version,
                    kind: it.kind,
                    namespace: it.namespace,
                    name: it.name,
                    label_selector: it.label_selector,
                });
                json!(Vec::from_iter(needed))
            }
            Self::Health => {
                let health = plugin.health(kind, json).await?;
                json!([health.state as u8, health.message])
            }
            Self::Reflect => plugin.reflect_status(kind, json).await?,
            Self::Aggregate(reports) => plugin.aggregate_status(kind, json, reports).await?,
            Self::Retain(live) => plugin.retain(kind, json, live.to_string().as_bytes()).await?,
        })
    }
}

fn checked(
    plugin: &Interpreter,
    replicas: Replicas,
) -> Result<(u32, Option<ReplicaRequirements>), CallError> {
    let requirements = replicas.requirements.map(|json| ReplicaRequirements::parse(&json));
    let requirements = requirements.transpose().map_err(|why| plugin.invalid(why))?;
    i32::try_from(replicas.count).map_err(|_| plugin.invalid("the count is too large"))?;
    Ok((replicas.count, requirements.flatten()))
}
