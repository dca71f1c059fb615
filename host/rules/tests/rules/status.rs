//! Health and status of the built-in kinds.

use moorline_rules::kinds::Health::{Healthy, Unhealthy, Unknown};
use moorline_rules::kinds::{Interpreter, Report};
use serde_json::{Value, json};

use crate::{DEPLOYMENT, JOB, object, yaml};

pub fn condition(name: &str, status: &str) -> String {
    format!("conditions: [{{type: {name}, status: '{status}'}}]")
}

/// An object at generation 2 that wants 3 replicas.
pub fn live(kind: &str, status: &str) -> Value {
    object(
        kind,
        &format!(
            "metadata: {{generation: 2}}, spec: {{replicas: 3, type: LoadBalancer}}, status: {{{status}}}"
        ),
    )
}

/// The status of a template at generation 7. A member's status that starts with `!` is of an earlier version.
pub fn aggregated(
    interpreter: &Interpreter,
    kind: &str,
    before: &str,
    members: &[&str],
) -> Option<Value> {
    let mut template = live(kind, before);
    template["metadata"]["generation"] = 7.into();
    let statuses: Vec<_> = members
        .iter()
        .map(|status| interpreter.reflect(&live(kind, status.trim_start_matches('!'))))
        .collect();
    let reports: Vec<_> = (0..members.len())
        .map(|at| Report {
            member: ["A", "B"][at],
            status: statuses[at].as_ref(),
            is_current: !members[at].starts_with('!'),
        })
        .collect();
    let status = interpreter.aggregate(&template, &reports)?;
    template["status"] = status.clone();
    assert_eq!(
        interpreter.aggregate(&template, &reports),
        None,
        "a settled status is not written again"
    );
    Some(status)
}

#[test]
fn health_follows_each_kinds_own_signs() {
    let seen = |counts: &str| format!("observedGeneration: 2, {counts}");
    let address = "loadBalancer: {ingress: [{hostname: a}]}";
    for (kind, status, want) in [
        (
            DEPLOYMENT,
            seen("replicas: 3, updatedReplicas: 3, availableReplicas: 3").as_str(),
            Healthy,
        ),
        (DEPLOYMENT, &seen("replicas: 3, updatedReplicas: 3, availableReplicas: 2"), Unhealthy),
        (DEPLOYMENT, &seen("replicas: 4, updatedReplicas: 3, availableReplicas: 3"), Unhealthy),
        (
            DEPLOYMENT,
            "observedGeneration: 1, replicas: 3, updatedReplicas: 3, availableReplicas: 3",
            Unknown,
        ),
        ("apps/v1/StatefulSet", &seen("updatedReplicas: 3, availableReplicas: 3"), Healthy),
        ("apps/v1/StatefulSet", &seen("updatedReplicas: 2, availableReplicas: 3"), Unhealthy),
        ("apps/v1/ReplicaSet", &seen("availableReplicas: 3"), Healthy),
        ("apps/v1/ReplicaSet", &seen("availableReplicas: 2"), Unhealthy),
        (
            "apps/v1/DaemonSet",
            &seen("desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2"),
            Healthy,
        ),
        (
            "apps/v1/DaemonSet",
            &seen("desiredNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 2"),
            Unhealthy,
        ),
        (JOB, "active: 1", Healthy),
        (JOB, &condition("Failed", "True"), Unhealthy),
        ("v1/Service", address, Healthy),
        ("v1/Service", "", Unhealthy),
        ("networking.k8s.io/v1/Ingress", address, Healthy),
        ("networking.k8s.io/v1/Ingress", "loadBalancer: {ingress: [{}]}", Unhealthy),
        ("v1/Pod", "phase: Succeeded", Healthy),
        ("v1/Pod", &format!("phase: Running, {}", condition("Ready", "True")), Healthy),
        ("v1/Pod", "phase: Running", Unhealthy),
        ("v1/PersistentVolumeClaim", "phase: Bound", Healthy),
        ("v1/PersistentVolumeClaim", "phase: Pending", Unhealthy),
        ("policy/v1/PodDisruptionBudget", &seen("currentHealthy: 2, desiredHealthy: 2"), Healthy),
        ("policy/v1/PodDisruptionBudget", &seen("currentHealthy: 1, desiredHealthy: 2"), Unhealthy),
        (
            "apiextensions.k8s.io/v1/CustomResourceDefinition",
            &condition("Established", "True"),
            Healthy,
        ),
        ("apiextensions.k8s.io/v1/CustomResourceDefinition", "", Unhealthy),
        ("autoscaling/v2/HorizontalPodAutoscaler", "", Healthy),
        ("batch/v1/CronJob", "", Healthy),
        ("v1/PersistentVolume", "", Healthy),
        ("v1/ConfigMap", "", Healthy),
    ] {
        assert_eq!(Interpreter::default().health(&live(kind, status)), want, "{kind} {status}");
    }
    for strategy in ["{type: OnDelete}", "{rollingUpdate: {partition: 2}}"] {
        let mut set =
            live("apps/v1/StatefulSet", &seen("updatedReplicas: 1, availableReplicas: 3"));
        set["spec"]["updateStrategy"] = yaml(strategy);
        assert_eq!(Interpreter::default().health(&set), Healthy, "{strategy}");
    }
    assert_eq!(Interpreter::default().health(&object("v1/Service", "")), Healthy);
}

#[test]
fn statuses_add_up_by_kind() {
    let seen = "observedGeneration: 2, replicas: 2, readyReplicas: 1";
    let addresses =
        ["loadBalancer: {ingress: [{ip: b}]}", "loadBalancer: {ingress: [{ip: b}, {ip: a}]}"];
    let merged = "loadBalancer: {ingress: [{ip: a}, {ip: b}]}";
    for (kind, members, want) in [
        (DEPLOYMENT, [seen, seen], "observedGeneration: 7, replicas: 4, readyReplicas: 2"),
        (
            DEPLOYMENT,
            [seen, "observedGeneration: 1"],
            "observedGeneration: 6, replicas: 2, readyReplicas: 1",
        ),
        (
            DEPLOYMENT,
            [seen, "!observedGeneration: 2"],
            "observedGeneration: 6, replicas: 2, readyReplicas: 1",
        ),
        (DEPLOYMENT, [seen, ""], "observedGeneration: 6, replicas: 2, readyReplicas: 1"),
        (
            "apps/v1/StatefulSet",
            [seen, seen],
            "observedGeneration: 7, replicas: 4, readyReplicas: 2, availableReplicas: 0",
        ),
        (
            "apps/v1/ReplicaSet",
            [seen, seen],
            "observedGeneration: 7, replicas: 4, readyReplicas: 2",
        ),
        (
            "apps/v1/DaemonSet",
            ["numberReady: 1, numberAvailable: 1"; 2],
            "observedGeneration: 6, numberReady: 2, numberAvailable: 2, currentNumberScheduled: 0, desiredNumberScheduled: 0, numberMisscheduled: 0",
        ),
        (
            "policy/v1/PodDisruptionBudget",
            ["expectedPods: 1, disruptedPods: {web: t1}"; 2],
            "observedGeneration: 6, expectedPods: 2, currentHealthy: 0, desiredHealthy: 0, disruptionsAllowed: 0, disruptedPods: {A/web: t1, B/web: t1}",
        ),
        (
            "autoscaling/v2/HorizontalPodAutoscaler",
            ["currentReplicas: 1, desiredReplicas: 2, currentMetrics: [{}]"; 2],
            "observedGeneration: 6, currentReplicas: 2, desiredReplicas: 4",
        ),
        (
            "batch/v1/CronJob",
            [
                "active: [{name: a}], lastScheduleTime: t2",
                "active: [{name: b}], lastScheduleTime: t1",
            ],
            "active: [{name: a}, {name: b}], lastScheduleTime: t2",
        ),
        ("v1/Service", addresses, merged),
        ("networking.k8s.io/v1/Ingress", addresses, merged),
        ("v1/Pod", ["phase: Running", ""], "phase: Pending"),
        (
            "v1/Pod",
            ["phase: Succeeded", "phase: Running, containerStatuses: [{name: a, containerID: a}]"],
            "phase: Running, containerStatuses: [{name: a}]",
        ),
        ("v1/PersistentVolume", ["phase: Bound", "phase: Available"], "phase: Available"),
        ("v1/PersistentVolumeClaim", ["phase: Bound", "phase: Lost"], "phase: Lost"),
        ("v1/PersistentVolumeClaim", ["phase: Bound", "phase: Bound"], "phase: Bound"),
    ] {
        let status = aggregated(&Interpreter::default(), kind, "observedGeneration: 6", &members);
        assert_eq!(status, Some(yaml(&format!("{{{want}}}"))), "{kind}");
    }
    assert_eq!(aggregated(&Interpreter::default(), "v1/Namespace", "", &["phase: Active"]), None);
}

#[test]
fn a_jobs_status_moves_only_as_an_api_server_allows() {
    let running = "active: 2, ready: 1, startTime: t2";
    let done = |end| {
        format!(
            "succeeded: 1, startTime: t1, completionTime: {end}, {}",
            condition("Complete", "True")
        )
    };
    let failed = "failed: 1, startTime: t1, conditions: [{type: Failed, status: 'True', lastTransitionTime: t3}]";
    for (before, members, want, conditions) in [
        ("", [running, ""], "active: 2, ready: 1", ""),
        ("", [running, &done("t3")], "active: 2, ready: 1, succeeded: 1, startTime: t1", ""),
        (
            "startTime: t3, failed: 4",
            [running, running],
            "active: 4, ready: 2, failed: 4, startTime: t3",
            "",
        ),
        (
            "",
            [&done("t4"), &done("t3")],
            "succeeded: 2, startTime: t1, completionTime: t4",
            "SuccessCriteriaMet Complete",
        ),
        (
            "startTime: t5",
            [&done("t4"), &done("t3")],
            "succeeded: 2, startTime: t5, completionTime: t5",
            "SuccessCriteriaMet Complete",
        ),
        ("", [running, failed], "failed: 1, startTime: t1", "FailureTarget Failed"),
        ("", [running, &format!("!{failed}")], "active: 2, ready: 1", ""),
    ] {
        let mut status = aggregated(&Interpreter::default(), JOB, before, &members).unwrap();
        let found = status.as_object_mut().unwrap().remove("conditions").unwrap_or(json!([]));
        let names: Vec<_> =
            found.as_array().unwrap().iter().filter_map(|found| found["type"].as_str()).collect();
        assert_eq!((status, names.join(" ")), (yaml(&format!("{{{want}}}")), conditions.into()));
    }
    assert_eq!(
        aggregated(&Interpreter::default(), JOB, failed, &[running]),
        None,
        "it is frozen once finished"
    );
}

#[test]
fn a_reflected_status_is_small_and_ignores_heartbeats() {
    let reflect = |status: &str| Interpreter::default().reflect(&live("x.io/v1/Thing", status));
    let beat = |time| reflect(&format!("conditions: [{{type: Ready, lastHeartbeatTime: {time}}}]"));
    assert_eq!(beat("t1"), beat("t2"));
    let long = "x".repeat(17_000);
    assert_eq!(
        reflect(&format!("phase: Up, log: {long}, conditions: [{{type: Ready, message: {long}}}]")),
        Some(yaml("{phase: Up, generation: 2, conditions: [{type: Ready}]}"))
    );
    assert_eq!(reflect(&format!("conditions: [{{type: {long}}}]")), None);
    assert_eq!(Interpreter::default().reflect(&object("v1/Secret", "data: {a: b}")), None);
}
