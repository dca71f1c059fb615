//! Requests, and the room for them.

use moorline_rules::capacity::{Capacity, ReplicaRequirements};
use moorline_rules::kinds::Interpreter;
use serde_json::Value;

use crate::{object, yaml};

fn asking(requests: &str) -> String {
    format!("containers: [{{resources: {{requests: {{{requests}}}}}}}]")
}

fn requirements(pod_spec: &str) -> Option<ReplicaRequirements> {
    Interpreter::default().replicas(&object("v1/Pod", &format!("spec: {{{pod_spec}}}"))).unwrap().1
}

fn cpu(pod_spec: &str) -> String {
    requirements(pod_spec).map(|needs| needs.resource_request["cpu"].clone()).unwrap_or_default()
}

fn node(name: &str, ready: &str, spec: &str) -> Value {
    let status = format!(
        "conditions: [{{type: Ready, status: '{ready}'}}], allocatable: {{cpu: '4', memory: 1Gi, pods: '10'}}"
    );
    yaml(&format!("{{metadata: {{name: {name}}}, spec: {{{spec}}}, status: {{{status}}}}}"))
}

#[test]
fn quantities_are_exact() {
    for (written, want) in [
        ("0.1", "100m"),
        ("'.5'", "500m"),
        ("'+2'", "2"),
        ("1.5Gi", "1536Mi"),
        ("'1e3'", "1000"),
        ("'1E-3'", "1m"),
        ("2k", "2000"),
        ("1u", "1000n"),
        ("0.1n", "1n"),
        ("'9007199254740993'", "9007199254740993"),
        ("1Ei", "1073741824Gi"),
        ("'1e2000000000'", "9223372036854775807"),
        ("'-1'", ""),
        ("1.2.3", ""),
        ("Mi", ""),
        ("1mi", ""),
    ] {
        assert_eq!(cpu(&asking(&format!("cpu: {written}"))), want, "{written}");
    }
}

#[test]
fn a_pod_asks_for_the_most_that_it_needs_at_any_time() {
    let init = |cpu| format!("{{resources: {{requests: {{cpu: {cpu}}}}}}}");
    let sidecar = "{restartPolicy: Always, resources: {limits: {cpu: 2}}}";
    for (more, want) in [
        (format!("initContainers: [{}]", init(1)), "3"),
        (format!("initContainers: [{}, {}]", init(5), init(4)), "5"),
        (format!("initContainers: [{sidecar}]"), "5"),
        (format!("initContainers: [{sidecar}, {}]", init(4)), "6"),
        (format!("initContainers: [{}, {sidecar}]", init(4)), "5"),
        ("overhead: {cpu: 250m}".into(), "3250m"),
        ("resources: {requests: {cpu: 8}}".into(), "8"),
    ] {
        assert_eq!(cpu(&format!("{}, {more}", asking("cpu: 3"))), want, "{more}");
    }
}

#[test]
fn room_is_what_usable_nodes_have_left_of_the_scarcest_resource() {
    let pod = |node: &str, phase: &str| {
        yaml(&format!(
            "{{spec: {{nodeName: '{node}', {}}}, status: {{phase: {phase}}}}}",
            asking("cpu: 1")
        ))
    };
    let mut capacity = Capacity::default();
    assert_eq!(capacity.free(None), 0);
    for node in [
        node("up", "True", ""),
        node("down", "Unknown", ""),
        node("cordoned", "True", "unschedulable: true"),
    ] {
        capacity.add_node(&node);
    }
    for pod in
        [pod("up", "Running"), pod("", "Pending"), pod("up", "Succeeded"), pod("down", "Running")]
    {
        capacity.add_pod(&pod);
    }
    capacity.place_pending();
    for (requests, want) in
        [("", 8), ("cpu: 300m", 6), ("cpu: 300m, memory: 300Mi", 3), ("example.com/gpu: 1", 0)]
    {
        assert_eq!(capacity.free(requirements(&asking(requests)).as_ref()), want, "{requests}");
    }
    let needs = requirements(&asking("cpu: 300m"));
    capacity.assume(needs.as_ref(), 4);
    assert_eq!((capacity.free(needs.as_ref()), capacity.free(None)), (2, 4));
    capacity.assume(needs.as_ref(), u32::MAX);
    assert_eq!(capacity.free(needs.as_ref()), 0);
}

#[test]
fn a_replica_must_fit_one_node_that_admits_it() {
    let mut capacity = Capacity::default();
    let mut gpu = node("gpu", "True", "taints: [{key: gpu, effect: NoSchedule}]");
    gpu["metadata"]["labels"] = yaml("{pool: gpu, cores: '8'}");
    [node("a", "True", ""), node("b", "True", ""), gpu].iter().for_each(|it| capacity.add_node(it));
    let tolerant = |more: &str| format!("tolerations: [{{key: gpu, operator: Exists}}], {more}");
    let affinity = |test: &str| {
        let terms = format!("nodeSelectorTerms: [{{matchExpressions: [{{{test}}}]}}]");
        tolerant(&format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{{terms}}}}}}}"
        ))
    };
    for (more, want) in [
        (String::new(), 2),
        (tolerant(""), 3),
        ("nodeSelector: {pool: gpu}".into(), 0),
        (tolerant("nodeSelector: {pool: gpu}"), 1),
        (affinity("key: pool, operator: NotIn, values: [gpu]"), 2),
        (affinity("key: cores, operator: Gt, values: ['4']"), 1),
    ] {
        let needs = requirements(&format!("{}, {more}", asking("cpu: 2500m")));
        assert_eq!(capacity.free(needs.as_ref()), want, "{more}");
    }
    assert_eq!(capacity.free(requirements(&asking("cpu: 5")).as_ref()), 0);
}
