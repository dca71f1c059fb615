//! What others do to our objects.

use anyhow::Result;
use serde_json::{Value, json};

use super::rig::Rig;
use super::samples::{IMAGE, config_map, deployment, flush, policy};

on_both_hubs!(
    drift_is_repaired_and_what_others_add_stays,
    a_restart_writes_nothing_but_the_repair_of_what_drifted_meanwhile,
    an_autoscaler_keeps_its_replicas_and_a_pull_secret_causes_no_fight,
);

fn drift_is_repaired_and_what_others_add_stays(mut rig: Rig) -> Result<()> {
    rig.apply(
        &(policy("ConfigMap", "")
            + &config_map("one", 1).replace("version:", "dropped: later, version:")),
    )?;
    rig.start()?;
    rig.wait_settled(2)?;
    let east = rig.east.api();
    let path = rig.path("ConfigMap one");

    let writes = rig.writes(rig.east)?;
    east.patch(
        &path,
        &json!({"metadata": {"labels": {"theirs": "yes"}}, "data": {"theirs": "yes"}}),
    )?;
    flush(&rig, "marker")?;
    assert_eq!(rig.writes(rig.east)?[writes.len()..], ["patch configmaps/marker"]);

    for drift in [json!("changed"), Value::Null] {
        east.patch(&path, &json!({"data": {"version": drift}}))?;
        rig.wait(east, "ConfigMap one", "/data/version", "1")?;
    }
    rig.apply(&config_map("one", 2))?;
    let one = rig.wait(east, "ConfigMap one", "/data", json!({"version": "2", "theirs": "yes"}))?;
    assert_eq!(one["metadata"]["labels"]["theirs"], "yes");
    east.delete(&path)?;
    rig.wait(east, "ConfigMap one", "/data", json!({"version": "2"})).map(drop)
}

fn a_restart_writes_nothing_but_the_repair_of_what_drifted_meanwhile(mut rig: Rig) -> Result<()> {
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: keys}, data: {a: YQ==}}\n";
    rig.apply(
        &(policy("ConfigMap Deployment Secret", "")
            + &deployment(1, "1")
            + secret
            + &config_map("one", 1)),
    )?;
    rig.start()?;
    rig.wait_settled(4)?;
    rig.host_mut().kill();
    let before = [rig.writes(rig.east)?.len(), rig.writes(rig.west)?.len()];
    let on_hub = |rig: &Rig| rig.cluster.as_ref().map_or(Ok(Vec::new()), |hub| hub.audit_log());
    let hub_requests = on_hub(&rig)?.len();
    rig.east.api().patch(&rig.path("Secret keys"), &json!({"data": {"a": "Yg=="}}))?;

    rig.host_mut().restart()?;
    rig.wait(rig.east.api(), "Secret keys", "/data/a", "YQ==")?;
    flush(&rig, "marker")?;
    assert_eq!(
        rig.writes(rig.east)?[before[0]..],
        ["patch secrets/keys", "patch configmaps/marker"]
    );
    assert_eq!(rig.writes(rig.west)?[before[1]..], ["patch configmaps/marker"]);
    for request in on_hub(&rig)?
        .iter()
        .skip(hub_requests)
        .filter(|request| ["update", "patch", "delete"].contains(&request.verb.as_str()))
    {
        assert!(
            ["/keys-", "/marker-", "policies/all"].iter().any(|name| request.uri.contains(name)),
            "{request:?}"
        );
    }
    Ok(())
}

fn an_autoscaler_keeps_its_replicas_and_a_pull_secret_causes_no_fight(mut rig: Rig) -> Result<()> {
    let web = |replicas, tag| {
        deployment(replicas, tag).replace(
            "{name: web}",
            "{name: web, labels: {resourcetemplate.karmada.io/retain-replicas: 'true'}}",
        )
    };
    let accounts = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: bare}}\n\
                    ---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [name: ours]}\n";
    rig.apply(&(policy("Deployment ServiceAccount ConfigMap", "") + &web(3, "1") + accounts))?;
    rig.start()?;
    rig.wait_settled(4)?;

    rig.east.api().patch(
        &format!("{}/scale", rig.path("Deployment web")),
        &json!({"spec": {"replicas": 7}}),
    )?;
    let pull_secrets = [
        ("bare", json!([{"name": "theirs"}])),
        ("puller", json!([{"name": "ours"}, {"name": "theirs"}])),
    ];
    for (name, secrets) in &pull_secrets {
        rig.east.api().patch(
            &rig.path(&format!("ServiceAccount {name}")),
            &json!({"imagePullSecrets": secrets}),
        )?;
    }
    rig.apply(&web(5, "2"))?;
    let [east, west] = rig.wait_in_both("Deployment web", IMAGE, "registry.example.com/web:2")?;
    assert_eq!([east, west].map(|web| web["spec"]["replicas"].clone()), [7, 3]);

    flush(&rig, "first")?;
    let writes = rig.writes(rig.east)?.len();
    rig.east.api().patch(
        &format!("{}/scale", rig.path("Deployment web")),
        &json!({"spec": {"replicas": 8}}),
    )?;
    flush(&rig, "second")?;
    assert_eq!(rig.writes(rig.east)?[writes..], ["patch configmaps/second"]);
    for (name, secrets) in pull_secrets {
        assert_eq!(
            rig.east.api().get(&rig.path(&format!("ServiceAccount {name}")))?["imagePullSecrets"],
            secrets
        );
    }
    Ok(())
}
