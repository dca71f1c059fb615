//! What the fields of a kind mean: by the interpreter plugins that know it, and otherwise by the host's own rules.

mod answer_cache;
mod kind_plugins;
mod registry;

use std::sync::Arc;

use moorline_core::json_text::JsonText;
use moorline_core::text::shortened;
use moorline_hub::records::HUB_LABEL;
use moorline_rules::capacity::ReplicaRequirements;
use moorline_rules::fields::take_retained;
use moorline_rules::kinds::{Health, Interpreter, Report, is_behind};
use moorline_sandbox::wit::interpretation::{self as wit, Operations};
use moorline_sandbox::wit::lookup::{self, Query, Source};
use moorline_sandbox::{LookupCaller, LookupGrant, current_lookups};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::kind_plugins::{KindPlugins, Needed, Request};
pub use self::registry::Interpreters;
use crate::binding::{Component, MemberStatus, Template};
use crate::work::Dependency;

/// Of the names that one label selector finds.
const MAX_SELECTED_BYTES: usize = 1 << 20;

/// Reads the objects of one kind. An error names the plugin and the cause.
#[derive(Clone, Default)]
pub struct Interpretation {
    pub rules: Arc<Interpreter>,
    /// None if no plugin knows the kind.
    plugins: Option<Arc<KindPlugins>>,
}

/// A template's pods.
#[derive(Default)]
pub struct Sizing {
    /// None if it has none that could be divided.
    pub replicas: Option<(u32, Option<ReplicaRequirements>)>,
    pub components: Vec<Component>,
}

/// What plugins make of a member's copy. A part is none if the host's own rules decide it.
#[derive(Default)]
pub struct Reading {
    pub status: Option<Option<JsonText>>,
    pub health: Option<Health>,
    pub message: Option<Box<str>>,
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Dependencies {
    pub all: Vec<Dependency>,
    /// Some were chosen by their labels, so they may change while the manifest does not.
    pub has_selected: bool,
}

impl Interpretation {
    pub async fn new(
        rules: Arc<Interpreter>,
        interpreters: &Interpreters,
        kind: impl FnOnce() -> moorline_core::resource::ResourceInfo,
    ) -> Self {
        let may_have_plugins = !interpreters.is_empty() && !rules.is_configured();
        let plugins = if may_have_plugins { Box::pin(interpreters.of(kind())).await } else { None };
        Self { rules, plugins }
    }

    /// Whether a copy must be kept whole, for a plugin to read.
    pub fn needs_objects(&self) -> bool {
        self.plugins.is_some()
    }

    /// Whether a plugin that may know the kind cannot say so.
    pub fn is_broken(&self) -> bool {
        self.plugins.as_ref().is_some_and(|plugins| plugins.is_broken())
    }

    /// None if no plugin offers it.
    async fn ask<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
        object: &Value,
    ) -> Result<Option<T>, String> {
        let Some(plugins) = &self.plugins else { return Ok(None) };
        Box::pin(plugins.ask(request, object)).await
    }

    fn offers(&self, operation: Operations) -> bool {
        self.plugins.as_ref().is_some_and(|plugins| plugins.offers(operation))
    }

    /// Plugins get `pruned`, which stays the same when only the template's status changes.
    pub async fn sizing(&self, template: &Value, pruned: &Value) -> Result<Sizing, String> {
        let replicas = self.ask(Request::Replicas, pruned).await?;
        Ok(Sizing {
            replicas: replicas.unwrap_or_else(|| self.rules.replicas(template)),
            components: self.ask(Request::Components, pruned).await?.unwrap_or_default(),
        })
    }

    /// Gives the manifest a share of `total`, where the host's own rules cannot. Returns whether they are not needed.
    pub async fn set_replicas(
        &self,
        manifest: &mut Value,
        share: u32,
        total: Option<u32>,
    ) -> Result<bool, String> {
        if let Some(revised) = self.ask(Request::SetReplicas(share), manifest).await? {
            let counted = self
                .ask::<Option<(u32, Option<ReplicaRequirements>)>>(Request::Replicas, &revised)
                .await?;
            if let Some((count, _)) = counted.flatten().filter(|(count, _)| *count != share) {
                return Err(format!(
                    "its interpreter was to set its replicas to {share}, and then counts {count}; make it set the field that it counts"
                ));
            }
            *manifest = revised;
            return Ok(true);
        }
        // The field that the rules know may be another than the one that the plugin counts.
        let has_own_count = self.offers(Operations::REPLICAS)
            && self.rules.replicas(manifest).map(|(count, _)| count) != total;
        match has_own_count {
            true if Some(share) != total => Err(
                "its interpreter counts its replicas, but cannot set them; add that, or place it on one member".into(),
            ),
            is_done => Ok(is_done),
        }
    }

    /// Label selectors are looked up on the hub, within the surrounding `with_lookups`.
    pub async fn dependencies(&self, manifest: &Value) -> Result<Dependencies, String> {
        let Some(needed) = self.ask::<Vec<Needed>>(Request::Dependencies, manifest).await? else {
            let all = self.rules.dependencies(manifest).into_iter().map(Into::into).collect();
            return Ok(Dependencies { all, has_selected: false });
        };
        let namespace = Template::of(manifest).namespace;
        let mut found = Dependencies::default();
        for need in needed {
            let Needed { api_version, kind, name, .. } = need.clone();
            if !need.namespace.is_empty() && need.namespace != namespace {
                return Err(shortened(format!(
                    "it needs a {kind} in the namespace `{}`, and only its own is followed; give that a policy, and turn off `propagateDeps`",
                    need.namespace
                )));
            }
            found.has_selected |= name.is_empty();
            let names =
                if name.is_empty() { selected(&need, &namespace).await? } else { vec![name] };
            let dependency =
                |name| Dependency { api_version: api_version.clone(), kind: kind.clone(), name };
            found.all.extend(names.into_iter().map(dependency));
        }
        found.all.sort();
        found.all.dedup();
        Ok(found)
    }

    /// The replicas and named dependencies that a member's copy shows.
    pub async fn of_copy(&self, live: &Value) -> Result<(Option<u32>, Vec<Dependency>), String> {
        let live = &comparable(live);
        let replicas = self.sizing(live, live).await?.replicas.map(|(count, _)| count);
        let Some(needed) = self.ask::<Vec<Needed>>(Request::Dependencies, live).await? else {
            return Ok((
                replicas,
                self.rules.dependencies(live).into_iter().map(Into::into).collect(),
            ));
        };
        let named = needed.into_iter().filter(|it| !it.name.is_empty());
        let named = named.map(|Needed { api_version, kind, name, .. }| Dependency {
            api_version,
            kind,
            name,
        });
        Ok((replicas, named.collect()))
    }

    pub async fn read(&self, live: &Value) -> Reading {
        let mut reading = Reading::default();
        match self.ask(Request::Reflect, live).await {
            // A plugin that sums the statuses may need any part of them.
            Ok(None) if self.offers(Operations::AGGREGATE_STATUS) => {
                reading.status = Some(self.reflected(live, live["status"].clone()))
            }
            Ok(status) => reading.status = status.map(|it| self.reflected(live, it)),
            Err(why) => {
                (reading.status, reading.has_failed) = (Some(None), true);
                reading.message = Some(why.into());
            }
        }
        let (health, message) = match self.ask::<(u8, String)>(Request::Health, live).await {
            Ok(None) => return reading,
            // Many scripts take the status of the last version for that of this one.
            _ if is_behind(live) && !self.is_broken() => {
                (Health::Unknown, "Progressing: its controller has yet to see this version".into())
            }
            Ok(Some((state, message))) => describe(state, message),
            Err(why) => {
                reading.has_failed = true;
                (Health::Unknown, why)
            }
        };
        reading.health = Some(health);
        let message = Some(shortened(message)).filter(|it| !it.is_empty());
        reading.message = message.map(Into::into).or(reading.message);
        reading
    }

    fn reflected(&self, live: &Value, status: Value) -> Option<JsonText> {
        let status = self.rules.complete_reflected(live, Some(status).filter(Value::is_object)?)?;
        Some(JsonText::of(&status))
    }

    /// The template's new status, unless it has that already. `members` are those of `reports`.
    pub async fn aggregate(
        &self,
        template: &Value,
        reports: &[Report<'_>],
        members: &[MemberStatus],
    ) -> Result<Option<Value>, String> {
        if self.plugins.is_none() {
            return Ok(self.rules.aggregate(template, reports));
        }
        let shown = reports.iter().zip(members).map(|(report, member)| wit::Report {
            member: report.member.into(),
            status: report.status.map(|status| status.to_string().into()),
            applied: member.applied,
            up_to_date: report.is_current,
            state: match member.health {
                Health::Healthy => wit::State::Healthy,
                Health::Unhealthy => wit::State::Degraded,
                Health::Unknown => wit::State::Unknown,
            },
        });
        let shown: Vec<_> = shown.collect();
        Ok(match self.ask::<Value>(Request::Aggregate(&shown), &comparable(template)).await? {
            Some(status) => Some(status).filter(|it| *it != template["status"] && *it != json!({})),
            None => self.rules.aggregate(template, reports),
        })
    }

    /// Leaves to the member what a plugin says is the member's.
    pub async fn retain(&self, manifest: &mut Value, live: &Value) -> Result<(), String> {
        if self.plugins.is_some()
            && let Some(retained) = self.ask(Request::Retain(&comparable(live)), manifest).await?
        {
            let label = manifest["metadata"]["labels"][HUB_LABEL].clone();
            take_retained(manifest, &retained, live);
            moorline_rules::json::set(
                manifest,
                &format!("/metadata/labels/{}", HUB_LABEL.replace('/', "~1")),
                label,
            );
        }
        Ok(())
    }
}

/// Without what changes when nothing that an interpreter reads has.
pub fn comparable(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| {
            !["managedFields", "resourceVersion", "filledIn"].contains(&key.as_str())
        });
    }
    object
}

/// A binding has Karmada's three words. What is only on its way is not called unhealthy.
fn describe(state: u8, message: String) -> (Health, String) {
    let (health, word) = match state {
        _ if state == wit::State::Healthy as u8 => return (Health::Healthy, String::new()),
        _ if state == wit::State::Progressing as u8 => (Health::Unknown, "Progressing"),
        _ if state == wit::State::Degraded as u8 => (Health::Unhealthy, "Degraded"),
        _ => return (Health::Unknown, message),
    };
    (health, if message.is_empty() { word.into() } else { format!("{word}: {message}") })
}

/// The names of the hub's objects that have the labels.
async fn selected(need: &Needed, namespace: &str) -> Result<Vec<String>, String> {
    let query = Query {
        source: Source::Hub,
        api_version: need.api_version.clone(),
        kind: need.kind.clone(),
        namespace: Some(namespace.into()),
        name: None,
        label_selector: need.label_selector.clone(),
        metadata_only: true,
    };
    let grant = &LookupGrant { hub: vec!["*".into()], ..LookupGrant::default() };
    let caller = LookupCaller { grant, filtering: None, max_bytes: MAX_SELECTED_BYTES };
    let found = current_lookups().ok_or("there is no hub")?.find(query, caller).await;
    let found = found.map_err(|error| {
        let (lookup::Error::Denied(why)
        | lookup::Error::Unavailable(why)
        | lookup::Error::Invalid(why)) = error;
        format!("its dependencies are not known: {why}")
    })?;
    let name = |json: &Vec<u8>| moorline_sdk::Header::of(moorline_sdk::json::Json::new(json)).name;
    Ok(found.iter().map(name).collect())
}
