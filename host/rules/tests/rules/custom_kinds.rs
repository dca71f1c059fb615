//! Custom kinds, by their CRD and by configured paths.

use moorline_rules::kinds::Health::{Healthy, Unhealthy, Unknown};
use moorline_rules::kinds::{Interpreter, KindPaths};

use crate::fleet::targets;
use crate::status::{aggregated, condition, live};
use crate::{object, yaml};

const SCALED: &str = "x.io/v1/Cache";
const PLAIN: &str = "x.io/v0/Cache";

fn paths(fields: &str) -> KindPaths {
    serde_json::from_value(yaml(&format!("{{group: x.io, kind: Cache, {fields}}}"))).unwrap()
}

fn interpreter(configured: &str) -> Interpreter {
    let scale = "scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.size}";
    let crd = yaml(&format!(
        "{{spec: {{versions: [{{name: v0}}, {{name: v1, subresources: {{status: {{}}, {scale}}}}}]}}}}"
    ));
    assert_eq!(paths(configured).check(), Ok(()));
    Interpreter::new(Some(&crd), Some(&paths(configured)).filter(|_| !configured.is_empty()))
}

#[test]
fn replicas_come_from_configured_paths_and_then_from_the_versions_scale() {
    let spec = "spec: {replicas: 3, pool: {size: 5}, pod: {spec: {priorityClassName: high, serviceAccountName: runner}}}";
    let mut cache = object(SCALED, spec);
    assert_eq!(interpreter("").replicas(&cache), Some((3, None)));
    assert_eq!(interpreter("").replicas(&object(PLAIN, spec)), None);

    let configured = interpreter("replicas: spec.pool.size, podTemplate: /spec/pod");
    let (replicas, requirements) = configured.replicas(&cache).unwrap();
    assert_eq!((replicas, requirements.unwrap().priority_class_name.as_str()), (5, "high"));
    assert_eq!(configured.dependencies(&cache)[0].name, "runner");
    configured.revise(&mut cache, "A", &targets("A4 B1"), true, "");
    assert_eq!(cache.pointer(&configured.replicas_pointer(&cache).unwrap()).unwrap(), 4);
}

#[test]
fn health_comes_from_configured_paths_and_then_from_standard_conditions() {
    let ready = condition("Ready", "True");
    let by_phase = "healthPath: .status.phase, healthyValues: [Up]";
    for (configured, kind, status, want) in [
        ("", PLAIN, "", Healthy),
        ("", SCALED, "", Unknown),
        ("", SCALED, "size: 3", Healthy),
        ("", SCALED, "size: 2", Unhealthy),
        ("", SCALED, &ready, Healthy),
        ("", SCALED, &condition("Available", "False"), Unhealthy),
        ("", SCALED, &format!("observedGeneration: 1, {ready}"), Unknown),
        ("", SCALED, "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]", Unknown),
        ("", SCALED, &format!("observedGeneration: '1', {ready}"), Unknown),
        ("", PLAIN, &condition("Stalled", "True"), Unhealthy),
        ("", PLAIN, &condition("Reconciling", "True"), Unhealthy),
        (by_phase, SCALED, "phase: Up", Healthy),
        (by_phase, SCALED, &format!("phase: Down, {ready}"), Unhealthy),
        ("healthyConditions: [Synced]", SCALED, &condition("Synced", "True"), Healthy),
        ("healthyConditions: [Synced]", SCALED, &ready, Unknown),
        ("readyReplicas: .status.up", SCALED, "size: 3, up: 2", Unhealthy),
    ] {
        assert_eq!(
            interpreter(configured).health(&live(kind, status)),
            want,
            "{configured} {status}"
        );
    }
}

#[test]
fn counters_add_up_and_the_worst_condition_shows() {
    let member = |ready| {
        format!(
            "observedGeneration: 2, size: 2, pool: {{up: 1}}, conditions: [{{type: Ready, status: '{ready}', message: why}}]"
        )
    };
    for (second, generation, ready) in [
        (member("True"), 7, "status: 'True', message: why"),
        (member("False"), 7, "status: 'False', message: 'B: why'"),
        (
            format!("!{}", member("True")),
            6,
            "status: Unknown, message: not every member has reported on this version",
        ),
    ] {
        let status = aggregated(
            &interpreter("readyReplicas: .status.pool.up"),
            SCALED,
            "observedGeneration: 6",
            &[&member("True"), &second],
        );
        let want = format!(
            "{{observedGeneration: {generation}, size: 4, pool: {{up: 2}}, conditions: [{{type: Ready, {ready}}}]}}"
        );
        assert_eq!(status, Some(yaml(&want)));
    }
}

#[test]
fn an_observed_generation_that_members_write_as_a_string_is_summed_as_one() {
    let status = aggregated(&interpreter(""), SCALED, "", &["observedGeneration: '2', size: 2"]);
    assert_eq!(status, Some(yaml("{observedGeneration: '7', size: 2}")));
}

#[test]
fn a_bad_entry_is_refused_by_name() {
    for (fields, want) in [
        ("replicas: spec..size", "replicas of Cache is not a path"),
        ("podTemplate: '.spec.pods[0]'", "podTemplate of Cache is not a path"),
        ("readyReplicas: .spec.up", "readyReplicas of Cache must be a path under .status"),
        ("healthPath: .status.phase", "only one of healthPath and healthyValues"),
    ] {
        assert!(paths(fields).check().unwrap_err().contains(want), "{fields}");
    }
    assert!(KindPaths::default().check().unwrap_err().contains("no kind"));
    assert!(serde_json::from_value::<KindPaths>(yaml("{kind: Cache, replica: a}")).is_err());
}
