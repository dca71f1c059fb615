//! Objects that are not ours, invalid policies, and what a member refuses.

use anyhow::{Context, Result};
use moorline_tests::{Cluster, objects};
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, deployment, flush, only_in, policy};

on_both_hubs!(
    an_object_that_is_not_ours_is_changed_only_with_overwrite,
    a_templates_word_on_conflicts_beats_its_policys,
    an_invalid_policy_or_override_shows_its_field_and_holds_only_its_own_templates,
    a_members_refusal_is_shown_and_tried_again_ever_more_rarely,
);

fn an_object_that_is_not_ours_is_changed_only_with_overwrite(mut rig: Rig) -> Result<()> {
    let owners = [
        ("plain", json!({}), "of its own"),
        ("karmadas", json!({"karmada.io/managed": "true"}), "Karmada's"),
        ("others", json!({"moorline.io/hub": "other"}), "hub `other`"),
    ];
    rig.east.create_namespace(&rig.namespace)?;
    rig.apply(&policy("ConfigMap", ""))?;
    let mut theirs = Vec::new();
    for (name, labels, _) in &owners {
        let map = objects::labelled(
            objects::config_map(name, json!({"version": "theirs", "same": "in both"})),
            labels.clone(),
        );
        theirs.push(rig.east.api().create(&rig.collection("ConfigMap"), &map)?);
        rig.apply(&config_map(name, 1))?;
    }
    rig.start()?;
    for (name, _, whose) in &owners {
        rig.wait_status(&[name, "east", whose, "Overwrite"])?;
        rig.wait(rig.west.api(), &format!("ConfigMap {name}"), "/data/version", "1")?;
    }
    rig.delete("ConfigMap others")?;
    rig.wait_gone(rig.hub(), "ResourceBinding others-configmap")?;
    for map in &theirs {
        assert_eq!(
            rig.east.api().get(&rig.path(&format!("ConfigMap {}", objects::name(map))))?,
            *map
        );
    }

    rig.apply_object(objects::config_map("karmadas", json!({"version": "2", "same": "in both"})))?;
    rig.wait(rig.west.api(), "ConfigMap karmadas", "/data/version", "2")?;
    rig.apply(&policy("ConfigMap", "conflictResolution: Overwrite"))?;
    rig.wait_settled(3)?;
    rig.wait_in_both("ConfigMap karmadas", "/data/version", "2")?;
    // The takeover did not change the field `same`, and it must still follow the template.
    rig.apply(&config_map("karmadas", 3))?;
    rig.wait_in_both("ConfigMap karmadas", "/data", json!({"version": "3"}))?;
    assert!(
        rig.east.api().get(&rig.path("Namespace $NS"))?["metadata"]["labels"]["moorline.io/hub"]
            .is_null()
    );
    Ok(())
}

fn a_templates_word_on_conflicts_beats_its_policys(mut rig: Rig) -> Result<()> {
    let apply = |rig: &Rig, name: &str, word: &str| {
        let mut map = objects::config_map(name, json!({"version": "ours"}));
        map["metadata"]["annotations"] = json!({"work.karmada.io/conflict-resolution": word});
        let theirs = objects::config_map(name, json!({"version": "theirs"}));
        rig.east.api().create(&rig.collection("ConfigMap"), &theirs)?;
        rig.apply_object(map)
    };
    rig.east.create_namespace(&rig.namespace)?;
    rig.apply(&policy("ConfigMap", ""))?;
    apply(&rig, "taken", "overwrite")?;
    rig.start()?;
    rig.wait_in_both("ConfigMap taken", "/data/version", "ours")?;

    rig.apply(&policy("ConfigMap", "conflictResolution: Overwrite"))?;
    rig.wait(
        rig.hub(),
        "ResourceBinding taken-configmap",
        "/spec/conflictResolution",
        "Overwrite",
    )?;
    apply(&rig, "spared", "abort")?;
    rig.wait_status(&["spared", "east", "of its own"])?;
    assert_eq!(rig.east.api().get(&rig.path("ConfigMap spared"))?["data"]["version"], "theirs");
    Ok(())
}

fn an_invalid_policy_or_override_shows_its_field_and_holds_only_its_own_templates(
    mut rig: Rig,
) -> Result<()> {
    let web = |more: &str| policy("Deployment", more).replace("name: all", "name: web");
    let patch = |path: &str| {
        format!(
            "---\n{{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {{name: patch}}, spec: {{\
             resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment}}], overrideRules: [{{targetCluster: {{clusterNames: [west]}}, \
             overriders: {{plaintext: [{{path: {path}, operator: replace, value: 7}}]}}}}]}}}}\n"
        )
    };
    let replicas = |rig: &Rig, member: &Cluster| {
        anyhow::Ok(member.api().get(&rig.path("Deployment web"))?["spec"]["replicas"].take())
    };
    rig.apply(&(policy("ConfigMap", "") + &web("") + &deployment(1, "1")))?;
    rig.start()?;
    rig.wait_settled(2)?;

    rig.apply(
        &(web(&format!("failover: {{cluster: {{purgeMode: Never}}}}, {}", only_in("east")))
            + &deployment(2, "1")),
    )?;
    rig.wait_condition("PropagationPolicy web", "Valid=False", &["spec.failover"])?;
    rig.wait_condition(
        "ResourceBinding web-deployment",
        "Synced=False",
        &["web is invalid", "spec.failover"],
    )?;
    rig.wait_status(&["policy", "web is invalid", "spec.failover"])?;
    flush(&rig, "unhindered")?;
    assert_eq!((replicas(&rig, rig.east)?, rig.deletes()?), (json!(1), vec![]));

    rig.apply(&(patch("/spec/missing") + &web("")))?;
    rig.wait(rig.east.api(), "Deployment web", "/spec/replicas", 2)?;
    rig.wait_condition(
        "ResourceBinding web-deployment",
        "Synced=False",
        &["west: the override policy", "plaintext"],
    )?;
    rig.wait_condition("OverridePolicy patch", "Valid=False", &["web", "west", "plaintext"])?;
    assert_eq!(replicas(&rig, rig.west)?, 1);

    rig.apply(&patch("/spec/replicas"))?;
    rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", 7)?;
    rig.wait_condition("OverridePolicy patch", "Valid=True", &[]).map(drop)
}

fn a_members_refusal_is_shown_and_tried_again_ever_more_rarely(mut rig: Rig) -> Result<()> {
    const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
    let west = rig.west.api();
    let name = rig.namespace.clone();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["secrets"]});
    let validation = json!({"expression": "false", "messageExpression": "'no Secret may hold ' + string(object.data.key)"});
    let spec = json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}, "validations": [validation]});
    west.create(&format!("{ADMISSION}ies"), &json!({"metadata": {"name": name}, "spec": spec}))?;
    west.create(&format!("{ADMISSION}ybindings"), &json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}}))?;
    rig.west.create_namespace(&name)?;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "data": {"key": "b3BlbiBzZXNhbWU="}});
    rig.until("the rule is in force", || {
        west.create(&format!("{}?dryRun=All", rig.collection("Secret")), &secret)
            .err()
            .context("not yet")
    })?;
    rig.apply_object(secret)?;
    rig.apply(&policy("Secret ConfigMap", ""))?;
    rig.start()?;

    rig.wait_status(&["keys", "west", "no Secret may hold [hidden]"])?;
    let binding =
        rig.wait_condition("ResourceBinding keys-secret", "FullyApplied=False", &["west"])?;
    flush(&rig, "unhindered")?;
    let shown = json!([
        binding,
        rig.works("west")?,
        rig.host().log(),
        rig.hub().items(&rig.collection("Event"))?
    ])
    .to_string();
    assert!(
        shown.contains("no Secret may hold")
            && !shown.contains("b3BlbiBzZXNhbWU")
            && !shown.contains("open sesame")
    );
    let times = rig.until("it has been tried six times", || {
        let attempts = rig.west.audit_log()?.into_iter().filter(|event| {
            event.verb == "patch" && event.uri.contains(&format!("{name}/secrets"))
        });
        Some(attempts.map(|event| event.received).collect::<Vec<_>>())
            .filter(|times| times.len() >= 6)
            .context("not yet")
    })?;
    assert!(times[5].duration_since(times[4]).as_millis() >= 1500, "{times:?}");

    west.delete(&format!("{ADMISSION}ybindings/{name}"))?;
    rig.wait_settled(3)
}

#[test]
fn a_hub_without_our_definitions_is_refused_with_the_fix() -> Result<()> {
    let mut rig = Rig::on(Cluster::start("hub")?)?;
    rig.start()?;
    rig.wait_status(&["lacks the CRD resourcebindings.work.karmada.io", "moorline crds"])?;
    let karmadas = objects::crd("work.karmada.io", "ResourceBinding");
    rig.cluster.iter().try_for_each(|hub| hub.install_crd(&karmadas))?;
    rig.wait_status(&["resourcebindings.work.karmada.io is not Moorline's", "stop Karmada"])
}

#[test]
fn an_empty_customization_and_pull_mode_are_refused_by_name() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let unsupported = "{apiVersion: config.karmada.io/v1alpha1, kind: ResourceInterpreterCustomization, metadata: {name: lua}, \
                       spec: {target: {apiVersion: apps/v1, kind: Deployment}}}\n---\n\
                       {apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {syncMode: Pull}}\n";
    rig.apply(
        &(unsupported.to_owned() + &policy("Deployment ConfigMap", "") + &deployment(1, "1")),
    )?;
    rig.start()?;
    rig.wait_status(&["`edge`", "syncMode: Pull", "not supported"])?;
    rig.wait_condition(
        "ResourceBinding web-deployment",
        "Synced=False",
        &["customization `lua`", "has no script"],
    )?;
    flush(&rig, "unhindered")?;
    assert!(!rig.has(rig.east.api(), "Deployment web")?);
    Ok(())
}
