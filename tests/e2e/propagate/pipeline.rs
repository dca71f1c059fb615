//! From template and policy to the members, and their status back.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Cluster, Host, guest, objects};
use serde_json::{Value, json};

use super::rig::Rig;
use super::samples::{IMAGE, config_map, deployment, flush, only_in, policy, roll_out};

on_both_hubs!(
    a_weighted_deployment_arrives_overridden_after_its_dependencies,
    scaling_never_lowers_a_share_on_the_way_up_and_deletes_nothing_at_zero,
    a_claim_is_sticky_until_it_is_preempted_and_a_deleted_policy_leaves_things_in_place,
    a_suspension_holds_the_change_that_came_with_it_for_each_member,
);

const WEIGHTS: &str = "placement: {replicaScheduling: {weightPreference: {staticWeightList: [\
    {targetCluster: {clusterNames: [east]}, weight: 2}, {targetCluster: {clusterNames: [west]}, weight: 1}]}}}";

const APPLICATION: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: mirror}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  overrideRules:
    - targetCluster: {fieldSelector: {matchExpressions: [{key: region, operator: In, values: [us]}]}}
      overriders: {imageOverrider: [{component: Registry, operator: replace, value: us.example.com}]}
---
{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {team: shop}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: runner
      initContainers: [{name: first, image: registry.example.com/first:1}]
      containers:
        - name: app
          image: registry.example.com/web:1
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: keys}}, {secretRef: {name: the-members-own}}]
";

fn a_weighted_deployment_arrives_overridden_after_its_dependencies(mut rig: Rig) -> Result<()> {
    rig.plugin("tag.wasm", std::fs::read(guest::build("tests/guests/unruly")?)?)?;
    rig.plugin(
        "tag.yaml",
        "{match: {directions: [outbound], kinds: [Deployment]}, settings: {memberLabel: sent-to}}",
    )?;
    let password = "correct horse battery staple";
    let encoded = BASE64_STANDARD.encode(password);
    let data = json!({"password": encoded, "bytes": BASE64_STANDARD.encode((0..=255).collect::<Vec<u8>>())});
    rig.apply_object(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "data": data}),
    )?;
    let text = "yes\r\n\t<&> \u{7f}\u{85}\u{2028}\u{feff} é 🚢 ";
    rig.apply_object(objects::config_map("settings", json!({"text": text})))?;
    rig.apply(
        &(APPLICATION.to_owned()
            + &config_map("unneeded", 1)
            + &policy("Deployment", &format!("propagateDeps: true, {WEIGHTS}"))),
    )?;
    rig.start_with(rig.builder().members(rig.members()).sync("secrets"))?;
    rig.wait_settled(5)?;

    for (member, replicas, registry) in [(rig.east, 4, "registry"), (rig.west, 2, "us")] {
        let get = |object| member.api().get(&rig.path(object));
        let web = get("Deployment web")?;
        assert_eq!(
            (&web["spec"]["replicas"], &web["metadata"]["labels"]["sent-to"]),
            (&json!(replicas), &json!(member.name()))
        );
        assert_eq!(web.pointer(IMAGE), Some(&json!(format!("{registry}.example.com/web:1"))));
        assert_eq!(
            web["spec"]["template"]["spec"]["initContainers"][0]["image"],
            format!("{registry}.example.com/first:1")
        );
        assert_eq!(
            (&get("Secret keys")?["data"], &get("ConfigMap settings")?["data"]["text"]),
            (&data, &json!(text))
        );
        assert_eq!(get("Namespace $NS")?["metadata"]["labels"]["team"], "shop");
        assert!(!rig.has(member.api(), "ConfigMap unneeded")?);
        let writes = rig.writes(member)?;
        assert_eq!(
            (writes.len(), &*writes[0], &*writes[4]),
            (5, &*format!("patch namespaces/{}", rig.namespace), "patch deployments/web")
        );
        roll_out(&rig, member, true)?;
    }
    let template = rig.wait(rig.hub(), "Deployment web", "/status/availableReplicas", 6)?;
    assert_eq!(template["status"]["observedGeneration"], template["metadata"]["generation"]);
    rig.wait(
        rig.hub(),
        "ResourceBinding web-deployment",
        "/status/aggregatedStatus/1/health",
        "Healthy",
    )?;
    rig.wait(
        rig.hub(),
        "ResourceBinding keys-secret",
        "/spec/requiredBy/0/name",
        "web-deployment",
    )?;
    for policy in ["PropagationPolicy all", "OverridePolicy mirror"] {
        rig.wait(
            rig.hub(),
            policy,
            "/status/templates",
            json!([format!("Deployment {}/web", rig.namespace)]),
        )?;
    }

    rig.host().wait_synced("east", "secrets")?;
    let mirrored = rig.until("the Secret is mirrored", || {
        rig.host().cluster("east").get(&rig.path("Secret keys"))
    })?;
    let shown = json!([
        rig.works("east")?,
        rig.hub().items(&rig.collection("ResourceBinding"))?,
        mirrored,
        rig.host().log()
    ])
    .to_string();
    for value in [password, &encoded] {
        assert!(!shown.contains(value) && !crate::hub::data_dir_holds(rig.host(), value)?);
    }
    let is_secret = |work: &Value| work["spec"]["template"]["kind"] == "Secret";
    let of_secret = rig.works("east")?.into_iter().find(is_secret).unwrap();
    assert_eq!(
        of_secret["spec"]["workload"]["sealed"].is_string(),
        rig.cluster.is_some(),
        "a folder keeps no Secret in any form"
    );
    Ok(())
}

fn scaling_never_lowers_a_share_on_the_way_up_and_deletes_nothing_at_zero(
    mut rig: Rig,
) -> Result<()> {
    rig.apply(&policy("Deployment", WEIGHTS))?;
    rig.start()?;
    for (total, east, west) in
        [(2, 1, 1), (3, 2, 1), (4, 3, 1), (5, 3, 2), (1, 1, 0), (0, 0, 0), (9, 6, 3)]
    {
        rig.apply(&deployment(total, "1"))?;
        rig.wait(rig.east.api(), "Deployment web", "/spec/replicas", east)?;
        rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", west)?;
        rig.wait(
            rig.hub(),
            "ResourceBinding web-deployment",
            "/spec/clusters",
            json!([{"name": "east", "replicas": east}, {"name": "west", "replicas": west}]),
        )?;
    }
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

fn a_claim_is_sticky_until_it_is_preempted_and_a_deleted_policy_leaves_things_in_place(
    mut rig: Rig,
) -> Result<()> {
    let rival = |more: &str| {
        format!(
            "{{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {{name: rival}}, \
             spec: {{priority: 5, resourceSelectors: [{{apiVersion: v1, kind: ConfigMap, name: one}}], {more}}}}}"
        )
    };
    rig.apply(&(policy("ConfigMap", &only_in("east")) + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.apply(&rival(""))?;
    rig.wait(rig.hub(), "PropagationPolicy rival", "/status/matched", 0)?;
    rig.apply(&config_map("one", 2))?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "2")?;
    assert!(!rig.has(rig.west.api(), "ConfigMap one")?);

    rig.apply(&rival("preemption: Always"))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    rig.delete("PropagationPolicy all")?;
    rig.delete("PropagationPolicy rival")?;
    rig.wait_condition("ResourceBinding one-configmap", "Synced=False", &["no policy selects it"])?;
    rig.east.api().delete(&rig.path("ConfigMap one"))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    assert_eq!(rig.deletes()?, [""; 0]);

    let kubectl =
        rig.cluster.as_ref().map_or_else(|| rig.host().kubectl("moorline"), |hub| hub.kubectl())?;
    let delete = |more: &str| {
        kubectl.run(&["delete", "rb", "one-configmap", "--namespace", &rig.namespace, more])
    };
    assert_eq!(delete("--dry-run=server").is_ok(), rig.cluster.is_some());
    assert!(rig.has(rig.hub(), "ResourceBinding one-configmap")?);
    delete("--wait")?;
    rig.wait_gone(rig.west.api(), "ConfigMap one")
}

fn a_suspension_holds_the_change_that_came_with_it_for_each_member(mut rig: Rig) -> Result<()> {
    let version = |rig: &Rig, member: &moorline_tests::Cluster| {
        anyhow::Ok(member.api().get(&rig.path("ConfigMap one"))?["data"]["version"].take())
    };
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1) + &config_map("two", 1)))?;
    rig.start()?;
    rig.wait_settled(3)?;

    rig.apply(&(policy("ConfigMap", "suspension: {dispatching: true}") + &config_map("one", 2)))?;
    rig.delete("ConfigMap two")?;
    rig.wait_condition(
        "ResourceBinding one-configmap",
        "Synced=False",
        &["east: dispatching is suspended", "west: dispatching is suspended"],
    )?;
    rig.wait_status(&["two", "west", "to be withdrawn", "suspended"])?;
    assert_eq!(
        (version(&rig, rig.east)?, version(&rig, rig.west)?, rig.deletes()?),
        (json!("1"), json!("1"), vec![])
    );

    rig.apply(&policy("ConfigMap", "suspension: {dispatchingOnClusters: {clusterNames: [west]}}"))?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "2")?;
    rig.wait_gone(rig.east.api(), "ConfigMap two")?;
    rig.west.api().patch(&rig.path("ConfigMap one"), &json!({"data": {"version": "by hand"}}))?;
    rig.wait_status(&["one", "west", "differs from its Work"])?;
    assert_eq!(
        (version(&rig, rig.west)?, rig.has(rig.west.api(), "ConfigMap two")?),
        (json!("by hand"), true)
    );

    rig.apply(&policy("ConfigMap", ""))?;
    rig.wait(rig.west.api(), "ConfigMap one", "/data/version", "2")?;
    rig.wait_gone(rig.west.api(), "ConfigMap two")
}

#[test]
fn replicas_follow_the_room_that_nodes_and_pods_leave() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    // Nodes in the shared members would draw other tests' workloads.
    let [east, west] = [Cluster::start("east")?, Cluster::start("west")?];
    for (member, cpus) in [(&east, 8), (&west, 4)] {
        let status = json!({"allocatable": {"cpu": cpus.to_string(), "pods": "100"}, "conditions": [{"type": "Ready", "status": "True"}]});
        member
            .api()
            .create("/api/v1/nodes", &json!({"metadata": {"name": "only"}, "status": status}))?;
    }
    let mut pod = objects::pod("hungry");
    (pod["spec"]["nodeName"], pod["spec"]["containers"][0]["resources"]) =
        ("only".into(), json!({"requests": {"cpu": "6"}}));
    east.api().create("/api/v1/namespaces/default/pods", &pod)?;
    let dynamic =
        "placement: {replicaScheduling: {weightPreference: {dynamicWeight: AvailableReplicas}}}";
    rig.apply(&(policy("Deployment", dynamic) + &deployment(3, "1")))?;
    rig.start_with(rig.builder().members([east.member(), west.member()]))?;
    rig.wait(east.api(), "Deployment web", "/spec/replicas", 1)?;
    rig.wait(west.api(), "Deployment web", "/spec/replicas", 2)?;

    rig.apply(&deployment(12, "2"))?;
    let binding = rig.wait_condition("ResourceBinding web-deployment", "Scheduled=False", &[])?;
    assert_eq!(binding["status"]["conditions"][0]["reason"], "Unschedulable");
    assert_eq!(
        west.api().get(&rig.path("Deployment web"))?.pointer(IMAGE),
        Some(&json!("registry.example.com/web:1"))
    );
    east.api().delete("/api/v1/namespaces/default/pods/hungry")?;
    for (member, replicas) in [(east, 7), (west, 5)] {
        let web = rig.wait(member.api(), "Deployment web", IMAGE, "registry.example.com/web:2")?;
        assert_eq!(web["spec"]["replicas"], replicas);
    }
    Ok(())
}

#[test]
fn without_the_flag_nothing_is_written_and_a_setting_copies_every_namespace() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let skipped = "labels: {namespace.karmada.io/skip-auto-propagation: 'true'}";
    rig.apply(&format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: $NS-empty}}}}\n---\n\
         {{apiVersion: v1, kind: Namespace, metadata: {{name: $NS-skipped, {skipped}}}}}\n"
    ))?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start_with(
        Host::builder().flag("--manifests", &rig.folder).members(rig.members()).sync("configmaps"),
    )?;
    rig.host().wait_synced("east", "configmaps")?;
    ensure!(
        rig.hub().get(&rig.path("PropagationPolicy all"))?["status"] == Value::Null
            && rig.writes(rig.east)?.is_empty()
    );

    rig.start_with(
        rig.builder().members(rig.members()).config("propagation", json!({"copyNamespaces": true})),
    )?;
    rig.wait_in_both("Namespace $NS-empty", "/status/phase", "Active")?;
    flush(&rig, "two")?;
    assert!(!rig.has(rig.east.api(), "Namespace $NS-skipped")?);
    Ok(())
}
