//! Pods, whose Ready, Status and Restarts sum up their containers.

use crate::column::{Definition, age, computed, name, path_or};
use crate::elapsed::elapsed;
use crate::field::Field;
use crate::format::{NONE, or};

pub fn columns() -> Vec<Definition> {
    vec![
        name(),
        computed("Ready", ready),
        computed("Status", status),
        computed("Restarts", restarts),
        age(),
        computed("IP", |pod| {
            or(pod.each("status.podIPs", "ip").next().unwrap_or(pod.str("status.podIP")), NONE)
        })
        .wide(),
        path_or("Node", "spec.nodeName", NONE).wide(),
        path_or("Nominated Node", "status.nominatedNodeName", NONE).wide(),
        computed("Readiness Gates", readiness_gates).wide(),
    ]
}

fn sidecars(pod: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    pod.items("spec.initContainers").filter(|container| container.str("restartPolicy") == "Always")
}

fn is_sidecar(pod: Field<'_>, status: Field<'_>) -> bool {
    sidecars(pod).any(|container| container.str("name") == status.str("name"))
}

fn has_succeeded(status: Field<'_>) -> bool {
    status.get("state.terminated").is_some_and(|end| end.count("exitCode") == 0)
}

/// The first init container that the later ones are waiting for, with its position.
fn blocker(pod: Field<'_>) -> Option<(usize, Field<'_>)> {
    let is_done =
        |status| has_succeeded(status) || is_sidecar(pod, status) && status.flag("started");
    pod.items("status.initContainerStatuses").enumerate().find(|(_, status)| !is_done(*status))
}

fn is_initialized(pod: Field<'_>) -> bool {
    blocker(pod).is_none() || pod.is("Initialized")
}

/// The containers that count as serving.
fn running(pod: Field<'_>) -> usize {
    let is_up = |status: &Field| {
        status.flag("ready") && status.has("state.running") && trouble(*status).is_none()
    };
    pod.items("status.containerStatuses").filter(is_up).count()
}

fn ready(pod: Field<'_>) -> String {
    let passed = pod
        .items("status.initContainerStatuses")
        .take(blocker(pod).map_or(usize::MAX, |(at, _)| at));
    let ready_sidecars =
        passed.filter(|status| !has_succeeded(*status) && status.flag("ready")).count();
    let ready = ready_sidecars + if is_initialized(pod) { running(pod) } else { 0 };
    format!("{ready}/{}", pod.len("spec.containers") + sidecars(pod).count())
}

fn restarts(pod: Field<'_>) -> String {
    let reached = pod
        .items("status.initContainerStatuses")
        .take(blocker(pod).map_or(usize::MAX, |(at, _)| at + 1));
    let counted: Vec<_> = if is_initialized(pod) {
        reached
            .filter(|status| is_sidecar(pod, *status))
            .chain(pod.items("status.containerStatuses"))
            .collect()
    } else {
        reached.collect()
    };
    let total: i64 = counted.iter().map(|status| status.count("restartCount")).sum();
    match counted.iter().filter_map(|status| status.time("lastState.terminated.finishedAt")).max() {
        Some(last) if total != 0 => format!("{total} ({} ago)", elapsed(last, pod.now)),
        _ => total.to_string(),
    }
}

/// Why a container is not running, if it says.
fn trouble(status: Field<'_>) -> Option<String> {
    status.first(&["state.waiting.reason"]).map(str::to_owned).or_else(|| {
        let end = status.get("state.terminated")?;
        Some(match (end.str("reason"), end.count("signal")) {
            ("", 0) => format!("ExitCode:{}", end.count("exitCode")),
            ("", signal) => format!("Signal:{signal}"),
            (reason, _) => reason.to_owned(),
        })
    })
}

fn status(pod: Field<'_>) -> String {
    if pod.is_deleted() && pod.str("status.reason") == "NodeLost" {
        return "Unknown".into();
    }
    if pod.is_deleted() && !matches!(pod.str("status.phase"), "Succeeded" | "Failed") {
        return "Terminating".into();
    }
    let reason = pod
        .items("status.containerStatuses")
        .find_map(trouble)
        .filter(|_| is_initialized(pod))
        .unwrap_or_else(|| early_status(pod));
    if reason != "Completed" || !is_initialized(pod) || running(pod) == 0 {
        return reason;
    }
    if pod.is("Ready") { "Running" } else { "NotReady" }.into()
}

/// The status while the main containers have nothing to say.
fn early_status(pod: Field<'_>) -> String {
    if let Some((position, status)) = blocker(pod) {
        let progress = || format!("{position}/{}", pod.len("spec.initContainers"));
        return format!(
            "Init:{}",
            trouble(status).filter(|reason| reason != "PodInitializing").unwrap_or_else(progress)
        );
    }
    if pod
        .condition("PodScheduled")
        .is_some_and(|condition| condition.str("reason") == "SchedulingGated")
    {
        return "SchedulingGated".into();
    }
    pod.first(&["status.reason", "status.phase"]).unwrap_or_default().into()
}

fn readiness_gates(pod: Field<'_>) -> String {
    match pod.len("spec.readinessGates") {
        0 => NONE.into(),
        all => format!(
            "{}/{all}",
            pod.each("spec.readinessGates", "conditionType").filter(|gate| pod.is(gate)).count()
        ),
    }
}
