//! What follows from who has written a field.

use moorline_rules::fields::{cede, drift, filled_in, typo_in_ceded, updated};
use serde_json::{Value, json};

use crate::yaml;

/// A Deployment with this spec, and each manager's fields of that.
fn live(spec: &str, owners: &[(&str, &str)]) -> Value {
    let entries = owners.iter().map(|(manager, fields)| {
        json!({"manager": manager, "apiVersion": "apps/v1", "fieldsV1": {"f:spec": yaml(fields)}})
    });
    let metadata = json!({"managedFields": Value::from_iter(entries)});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": yaml(spec)})
}

const PORT_80: &str = r#"{f:ports: {'k:{"port":80}': {.: {}, f:port: {}}}}"#;

#[test]
fn what_no_author_owns_was_filled_in() {
    let spec = "{ports: [{port: 80, nodePort: 30001}], replicas: 1}";
    let want = ["/spec/ports/0/nodePort", "/spec/replicas"];
    let sorted = |object: &Value| {
        let mut pointers = filled_in(object);
        pointers.sort();
        pointers
    };
    assert_eq!(sorted(&live(spec, &[("kubectl", PORT_80)])), want);
    assert_eq!(
        sorted(&live(spec, &[("kubectl", PORT_80), ("helm", "{f:replicas: {}}")])),
        want[..1]
    );
    assert_eq!(sorted(&live(spec, &[])), [""; 0]);

    let client_side = "kubectl-client-side-apply";
    let mut applied = live(spec, &[(client_side, PORT_80), (client_side, "{f:replicas: {}}")]);
    let copy = json!({"spec": {"ports": [{"port": 80}]}}).to_string();
    applied["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        copy.into();
    assert_eq!(sorted(&applied), want);
}

#[test]
fn a_ceded_field_is_left_out_once_it_is_anothers_and_else_sent_as_it_is() {
    let present = "{replicas: 5, items: [{name: b, size: 7}, {name: a, size: 8}]}";
    for (path, owner, want) in [
        ("spec.replicas", "hpa", "{items: [{name: a, size: 1}]}"),
        ("/spec/replicas", "moorline", "{replicas: 5, items: [{name: a, size: 1}]}"),
        ("spec.other, spec.items[a].size", "hpa", "{replicas: 2, items: [{name: a, size: 8}]}"),
        ("spec.items[*].size", "hpa", "{replicas: 2, items: [{name: a, size: 8}]}"),
        ("spec.items[b].size", "hpa", "{replicas: 2, items: [{name: a, size: 1}]}"),
    ] {
        let spec = yaml("{replicas: 2, items: [{name: a, size: 1}]}");
        let annotations = json!({"moorline.io/ignore-fields": path});
        let mut manifest = json!({"metadata": {"annotations": annotations}, "spec": spec});
        cede(&mut manifest, &live(present, &[(owner, "{f:replicas: {}}")]), None);
        assert_eq!(manifest["spec"], yaml(want), "{path}");
    }
}

#[test]
fn drift_names_the_field_and_its_manager_but_not_the_members_spelling() {
    let owners = [("moorline", "{f:cpu: {}}"), ("hpa", "{f:replicas: {}}")];
    let found =
        drift(&yaml("{spec: {cpu: 0.5, replicas: 2}}"), &live("{cpu: 500m, replicas: 5}", &owners));
    let found: Vec<_> = found.iter().map(|it| (&*it.field, it.manager.as_deref())).collect();
    assert_eq!(found, [("spec.replicas", Some("hpa"))]);
}

#[test]
fn an_update_drops_only_what_is_ours_or_in_the_way() {
    let present = "{replicas: 5, paused: true, strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}, \
                   env: [{name: A, valueFrom: {}}, {name: THEIRS}, {name: OLD}]}";
    let ours = r#"{f:paused: {}, f:env: {'k:{"name":"OLD"}': {f:name: {}}}}"#;
    let wanted = yaml(
        "{spec: {strategy: {type: Recreate}, env: [{name: A, value: a}, {name: A, value: b}]}}",
    );
    let refused = ["spec.strategy.rollingUpdate", "spec.env[0].valueFrom"].map(String::from);
    let got = updated(
        &live(present, &[("moorline", ours), ("hpa", "{f:replicas: {}}")]),
        &wanted,
        &refused,
    );
    let want = "{replicas: 5, strategy: {type: Recreate}, env: [{name: A, value: a}, {name: A, value: b}, {name: THEIRS}]}";
    assert_eq!(got["spec"], yaml(want));
}

#[test]
fn only_a_ceded_path_that_nearly_fits_is_a_typo() {
    for (path, is_typo) in [
        ("spec.replica", true),
        ("spec.items[*].szie", true),
        ("spec.replicas, spec.paused", false),
    ] {
        let spec = yaml("{replicas: 2, items: [{name: a, size: 1}]}");
        let manifest =
            json!({"metadata": {"annotations": {"moorline.io/ignore-fields": path}}, "spec": spec});
        assert_eq!(typo_in_ceded(&manifest).is_some(), is_typo, "{path}");
    }
}
