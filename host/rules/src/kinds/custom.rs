//! Custom kinds: what their CRD and their configured paths say about them.

use json_patch::jsonptr::Pointer;
use serde_json::{Value, json};

use super::aggregate::observe;
use super::report::total;
use super::{Health, Interpreter, Report, is_stale, observed_generation};
use crate::conditions::{condition, is_true};
use crate::json::{at, count, items, remove, set, text};
use crate::shape::api_types;

/// Conditions that are True when all is well. The first that an object has decides.
const GOOD_CONDITIONS: [&str; 2] = ["Ready", "Available"];
const BAD_CONDITIONS: [&str; 2] = ["Stalled", "Reconciling"];

api_types! {
    /// Where a kind keeps what propagation needs. A path is a JSON pointer, or dotted as in `.spec.size`.
    #[serde(deny_unknown_fields)]
    pub struct KindPaths {
        /// The kind's API group.
        pub group: String,
        /// The kind.
        pub kind: String,
        /// The wanted replicas.
        pub replicas: Option<String>,
        /// The replicas that exist.
        pub status_replicas: Option<String>,
        /// The replicas that are ready.
        pub ready_replicas: Option<String>,
        /// The pod template, for requests and dependencies.
        pub pod_template: Option<String>,
        /// Types of condition that must all be True for an object to be healthy.
        pub healthy_conditions: Vec<String>,
        /// A field that must have one of healthyValues for an object to be healthy.
        pub health_path: Option<String>,
        /// The values of healthPath that are healthy.
        pub healthy_values: Vec<Value>,
    }
}

impl KindPaths {
    pub fn check(&self) -> Result<(), String> {
        if self.kind.is_empty() {
            return Err("an entry has no kind; give its group and kind".into());
        }
        let kind = &self.kind;
        for (field, path) in self.clone().paths() {
            let Some(pointer) = path.as_deref().map(pointer) else { continue };
            if Pointer::parse(&pointer).is_err()
                || pointer.contains(['[', '*'])
                || pointer.split('/').skip(1).any(str::is_empty)
            {
                return Err(format!(
                    "{field} of {kind} is not a path; write it as .spec.size or /spec/size"
                ));
            }
            if matches!(field, "statusReplicas" | "readyReplicas")
                && !pointer.starts_with("/status/")
            {
                return Err(format!("{field} of {kind} must be a path under .status"));
            }
        }
        if self.health_path.is_some() == self.healthy_values.is_empty() {
            return Err(format!(
                "{kind} has only one of healthPath and healthyValues; give both or neither"
            ));
        }
        Ok(())
    }

    fn paths(&mut self) -> [(&'static str, &mut Option<String>); 5] {
        [
            ("replicas", &mut self.replicas),
            ("statusReplicas", &mut self.status_replicas),
            ("readyReplicas", &mut self.ready_replicas),
            ("podTemplate", &mut self.pod_template),
            ("healthPath", &mut self.health_path),
        ]
    }
}

fn pointer(path: &str) -> String {
    match path.starts_with('/') {
        true => path.into(),
        false => format!("/{}", path.strip_prefix('.').unwrap_or(path).replace('.', "/")),
    }
}

/// One version of a CRD.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Version {
    name: String,
    has_status: bool,
    pub replicas: Option<String>,
    status_replicas: Option<String>,
}

impl Interpreter {
    /// `crd` is the definition of the kind that is to be read.
    pub fn new(crd: Option<&Value>, configured: Option<&KindPaths>) -> Interpreter {
        let mut configured = configured.cloned();
        for (_, path) in configured.iter_mut().flat_map(KindPaths::paths) {
            *path = path.as_deref().map(pointer);
        }
        let versions =
            crd.into_iter().flat_map(|crd| items(crd, "/spec/versions")).map(|version| {
                let scale =
                    |field: &str| at(version, "/subresources/scale")[field].as_str().map(pointer);
                Version {
                    name: text(version, "/name").into(),
                    has_status: at(version, "/subresources/status").is_object(),
                    replicas: scale("specReplicasPath"),
                    status_replicas: scale("statusReplicasPath"),
                }
            });
        Interpreter { configured, versions: versions.collect() }
    }

    /// Whether the config file describes the kind.
    pub fn is_configured(&self) -> bool {
        self.configured.is_some()
    }

    pub(super) fn is_custom(&self) -> bool {
        self.configured.is_some() || !self.versions.is_empty()
    }

    pub(super) fn version(&self, object: &Value) -> Option<&Version> {
        let name = text(object, "/apiVersion").rsplit('/').next()?;
        self.versions.iter().find(|version| version.name == name)
    }

    fn status_replicas(&self, object: &Value) -> Option<&str> {
        let configured =
            self.configured.as_ref().and_then(|paths| paths.status_replicas.as_deref());
        configured.or_else(|| self.version(object)?.status_replicas.as_deref())
    }

    /// Pointers, within the status, to the counters that add up across members.
    pub(super) fn custom_counters(&self, object: &Value) -> impl Iterator<Item = &str> {
        let ready = self.configured.as_ref().and_then(|paths| paths.ready_replicas.as_deref());
        self.status_replicas(object)
            .into_iter()
            .chain(ready)
            .filter_map(|pointer| pointer.strip_prefix("/status"))
    }

    fn has_replicas(&self, live: &Value, pointer: &str) -> bool {
        count(live, pointer) >= self.replicas(live).map_or(1, |(replicas, _)| replicas.into())
    }

    /// `None` if nothing about health is configured.
    pub(super) fn configured_health(&self, live: &Value) -> Option<Health> {
        let paths = self.configured.as_ref()?;
        let by_value = paths.health_path.iter().map(|pointer| match at(live, pointer) {
            Value::Null => Health::Unknown,
            value => Health::of(paths.healthy_values.contains(value)),
        });
        let by_condition = paths
            .healthy_conditions
            .iter()
            .map(|name| condition_health(live, name).unwrap_or_default());
        let by_count =
            paths.ready_replicas.iter().map(|pointer| Health::of(self.has_replicas(live, pointer)));
        let worst =
            by_value.chain(by_condition).chain(by_count).max_by_key(|health| health.severity())?;
        Some(if is_unobserved(live) { Health::Unknown } else { worst })
    }

    pub(super) fn custom_health(&self, live: &Value) -> Health {
        let status = &live["status"];
        let expects_status = self.version(live).is_some_and(|version| version.has_status);
        if is_unobserved(live) && (expects_status || status.get("observedGeneration").is_some()) {
            return Health::Unknown;
        }
        if BAD_CONDITIONS.iter().any(|name| is_true(status, name)) {
            return Health::Unhealthy;
        }
        GOOD_CONDITIONS.iter().find_map(|name| condition_health(live, name)).unwrap_or_else(|| {
            Health::of(
                self.status_replicas(live).is_none_or(|pointer| self.has_replicas(live, pointer)),
            )
        })
    }

    /// Sums the counters, and takes each standard condition from the member where it is worst.
    pub(super) fn aggregate_custom(&self, template: &Value, reports: &[Report]) -> Option<Value> {
        let statuses = || reports.iter().filter_map(|report| report.status);
        let mut status = template
            .get("status")
            .filter(|status| status.is_object())
            .cloned()
            .unwrap_or(json!({}));
        for pointer in self.custom_counters(template) {
            set(
                &mut status,
                pointer,
                total(statuses().map(|status| count(status, pointer))).into(),
            );
        }
        let mut good = GOOD_CONDITIONS.to_vec();
        let configured = self.configured.iter().flat_map(|paths| &paths.healthy_conditions);
        good.extend(configured.map(String::as_str).filter(|name| !GOOD_CONDITIONS.contains(name)));
        let names = good
            .into_iter()
            .map(|name| (name, "True"))
            .chain(BAD_CONDITIONS.map(|name| (name, "False")));
        let conditions: Vec<_> =
            names.filter_map(|(name, fine)| worst_condition(reports, name, fine)).collect();
        remove(&mut status, "", &["conditions"]);
        if !conditions.is_empty() {
            set(&mut status, "/conditions", conditions.into());
        }
        if statuses().any(|status| observed_generation(status).is_some()) {
            observe(&mut status, template, reports);
        }
        (status != json!({}) || template.get("status").is_some()).then_some(status)
    }
}

fn is_unobserved(live: &Value) -> bool {
    let status = &live["status"];
    status.as_object().is_none_or(|status| status.is_empty())
        || is_stale(status, count(live, "/metadata/generation"))
}

fn condition_health(live: &Value, name: &str) -> Option<Health> {
    let condition = condition(&live["status"], name)?;
    Some(match text(condition, "/status") {
        _ if is_stale(condition, count(live, "/metadata/generation")) => Health::Unknown,
        "True" => Health::Healthy,
        "False" => Health::Unhealthy,
        _ => Health::Unknown,
    })
}

/// A member's own condition is copied, since it is known to fit the kind's schema.
fn worst_condition(reports: &[Report], name: &str, fine: &str) -> Option<Value> {
    let found =
        || reports.iter().filter_map(|report| Some((report, condition(report.status?, name)?)));
    let (report, worst) =
        found().min_by_key(|(_, found)| (found["status"] == fine, found["status"] == "Unknown"))?;
    let mut worst = worst.clone();
    remove(&mut worst, "", &["observedGeneration"]);
    if worst["status"] != fine {
        let message = format!("{}: {}", report.member, text(&worst, "/message"));
        set(&mut worst, "/message", message.into());
    } else if fine == "True" {
        let is_sure = |(report, found): &(&Report, &Value)| {
            report.is_caught_up() && !is_stale(found, report.generation())
        };
        if found().filter(is_sure).count() < reports.len() {
            set(&mut worst, "/status", "Unknown".into());
            set(&mut worst, "/message", "not every member has reported on this version".into());
        }
    }
    Some(worst)
}
