//! Makes a template's status from those of its copies, in the form in which an API server would store it.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::report::{Report, total};
use super::{Counters, Interpreter, job, observed_generation};
use crate::json::{at, group_and_kind, items, pick, set, strip, text};

impl Interpreter {
    /// The template's whole new status. `None` if it has that already, or its kind has none to give.
    pub fn aggregate(&self, template: &Value, reports: &[Report]) -> Option<Value> {
        let mut reports = reports.to_vec();
        reports.sort_by_key(|report| report.member);
        let status = match (group_and_kind(template), Counters::of(template)) {
            (_, Some(counters)) => sum(template, &counters, &reports),
            (("batch", "Job"), _) => job::aggregate(template, &reports)?,
            (("batch", "CronJob"), _) => cron_job(&reports),
            (("", "Service"), _) if at(template, "/spec/type") == "LoadBalancer" => {
                load_balancer(&reports)
            }
            (("networking.k8s.io", "Ingress"), _) => load_balancer(&reports),
            (("", "Pod"), _) => {
                phase(template, &reports, &["Failed", "Pending", "Running", "Succeeded"])
            }
            (("", "PersistentVolume"), _) => {
                phase(template, &reports, &["Failed", "Pending", "Available", "Bound", "Released"])
            }
            (("", "PersistentVolumeClaim"), _) => {
                phase(template, &reports, &["Lost", "Pending", "Bound"])
            }
            _ if self.is_custom() => self.aggregate_custom(template, &reports)?,
            _ => return None,
        };
        let mut present = template["status"].clone();
        strip(&mut present, |_, value| value.is_null());
        (status != present).then_some(status)
    }
}

/// Advances `observedGeneration` once every member's controller has seen the present version.
pub(super) fn observe(status: &mut Value, template: &Value, reports: &[Report]) {
    let has_seen = |report: &Report| {
        report.is_caught_up() && report.status().get("observedGeneration").is_some()
    };
    let is_observed = !reports.is_empty() && reports.iter().all(has_seen);
    let generation = match is_observed {
        true => template["metadata"]["generation"].as_i64(),
        false => observed_generation(&template["status"]),
    };
    let Some(generation) = generation.filter(|generation| *generation > 0) else { return };
    // The kind's schema takes only the type that its controller writes.
    let is_text = reports.iter().any(|report| report.status()["observedGeneration"].is_string());
    let generation = if is_text { generation.to_string().into() } else { generation.into() };
    set(status, "/observedGeneration", generation);
}

fn sum(template: &Value, counters: &Counters, reports: &[Report]) -> Value {
    let sums = counters.names().map(|name| {
        (name, total(reports.iter().filter_map(|report| report.status()[name].as_u64())))
    });
    let mut status: Value =
        sums.filter(|(name, sum)| *sum > 0 || counters.always.contains(name)).collect();
    observe(&mut status, template, reports);
    let mut disrupted = Map::new();
    for report in reports {
        let pods = report.status()["disruptedPods"].as_object().into_iter().flatten();
        disrupted
            .extend(pods.map(|(pod, time)| (format!("{}/{pod}", report.member), time.clone())));
    }
    if !disrupted.is_empty() {
        set(&mut status, "/disruptedPods", disrupted.into());
    }
    status
}

fn cron_job(reports: &[Report]) -> Value {
    let mut status = json!({});
    let active: Vec<_> =
        reports.iter().flat_map(|report| items(report.status(), "/active")).cloned().collect();
    if !active.is_empty() {
        status["active"] = active.into();
    }
    for field in ["lastScheduleTime", "lastSuccessfulTime"] {
        if let Some(latest) =
            reports.iter().filter_map(|report| report.status()[field].as_str()).max()
        {
            status[field] = latest.into();
        }
    }
    status
}

fn load_balancer(reports: &[Report]) -> Value {
    let entries = reports.iter().flat_map(|report| items(report.status(), "/loadBalancer/ingress"));
    let by_address: BTreeMap<_, _> =
        entries.map(|entry| ((text(entry, "/ip"), text(entry, "/hostname")), entry)).collect();
    if by_address.is_empty() {
        return json!({"loadBalancer": {}});
    }
    json!({"loadBalancer": {"ingress": by_address.into_values().collect::<Vec<_>>()}})
}

/// The first phase of `order` that some member is in, with that member's containers.
fn phase(template: &Value, reports: &[Report], order: &[&str]) -> Value {
    let phase_of =
        |report: &Report| order.iter().position(|phase| report.status()["phase"] == *phase);
    let pending = order.iter().position(|phase| *phase == "Pending");
    let first = reports.iter().min_by_key(|report| phase_of(report).or(pending));
    // The API server sets these itself.
    let mut status = pick(&template["status"], ["qosClass", "lastPhaseTransitionTime"]);
    status["phase"] = first.and_then(phase_of).map_or("Pending", |index| order[index]).into();
    if let Some(containers) = first.and_then(|report| report.status().get("containerStatuses")) {
        status["containerStatuses"] = containers.clone();
    }
    status
}
