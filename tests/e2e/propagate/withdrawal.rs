//! Taking things out of members again.

use anyhow::{Context, Result};
use moorline_tests::objects;
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, deployment, flush, only_in, policy};

on_both_hubs!(
    a_template_that_is_deleted_and_at_once_made_again_stays,
    a_member_that_leaves_a_placement_is_emptied_in_order_and_foreign_objects_survive,
    preserved_objects_and_volumes_stay,
    many_withdrawals_at_once_wait_for_the_operator,
    a_protected_template_stays_until_it_has_been_there_without_the_label,
);

fn a_template_that_is_deleted_and_at_once_made_again_stays(mut rig: Rig) -> Result<()> {
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1) + &config_map("marker", 1)))?;
    rig.start()?;
    let before = rig.wait_in_both("ConfigMap one", "/data/version", "1")?;
    rig.delete("ConfigMap one")?;
    rig.apply(&config_map("one", 2))?;
    // Its withdrawal begins later than the first would have.
    rig.delete("ConfigMap marker")?;
    rig.wait_gone(rig.east.api(), "ConfigMap marker")?;
    let after = rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    assert_eq!(
        before.map(|one| one["metadata"]["uid"].clone()),
        after.map(|one| one["metadata"]["uid"].clone())
    );
    let uid = rig.hub().get(&rig.path("ConfigMap one"))?["metadata"]["uid"].take();
    rig.wait(rig.hub(), "ResourceBinding one-configmap", "/spec/resource/uid", uid)?;
    rig.wait_settled(2)
}

fn a_member_that_leaves_a_placement_is_emptied_in_order_and_foreign_objects_survive(
    mut rig: Rig,
) -> Result<()> {
    const KINDS: &str = "ConfigMap Deployment NetworkPolicy";
    let guard = "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}}}\n";
    rig.apply(&(policy(KINDS, "") + guard + &config_map("one", 1) + &deployment(1, "1")))?;
    rig.start()?;
    rig.wait_settled(4)?;
    let west = rig.west.api();
    let mut pod = objects::pod("web-1");
    let uid = west.get(&rig.path("Deployment web"))?["metadata"]["uid"].take();
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid, "controller": true}]);
    west.create(&rig.collection("Pod"), &pod)?;
    west.create(&rig.collection("ConfigMap"), &objects::config_map("theirs", json!({})))?;

    rig.apply(&policy(KINDS, &only_in("east")))?;
    rig.wait_status(&["deny", "west", "being withdrawn", "web-1"])?;
    assert_eq!(rig.deletes()?, ["delete deployments/web", "delete configmaps/one"]);
    // The member has no garbage collector to do this.
    west.delete(&rig.path("Pod web-1"))?;
    rig.wait_gone(west, "NetworkPolicy deny")?;
    rig.wait_status(&["Namespace", "west", "still holds ConfigMap theirs"])?;
    assert!(
        rig.has(west, "ConfigMap theirs")?
            && west.get(&rig.path("Namespace $NS"))?["status"]["phase"] == "Active"
    );

    west.delete(&rig.path("ConfigMap theirs"))?;
    rig.wait_gone(west, "Namespace $NS")?;
    rig.wait_settled(4)?;
    assert!(
        rig.works("west")?.is_empty()
            && rig.writes(rig.east)?.iter().all(|write| write.starts_with("patch"))
    );
    Ok(())
}

fn preserved_objects_and_volumes_stay(mut rig: Rig) -> Result<()> {
    let claim = |name: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}}, \
             spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}\n"
        )
    };
    let claims =
        policy("PersistentVolumeClaim", &only_in("east")).replace("name: all", "name: claims");
    let scratch = claims
        .replace("name: claims", "name: scratch, annotations: {moorline.io/delete-volumes: 'true'}")
        .replace("Claim}", "Claim, name: scratch}");
    let preserving =
        policy("ConfigMap", &format!("preserveResourcesOnDeletion: true, {}", only_in("east")));
    rig.east.create_namespace(&rig.namespace)?;
    rig.apply(
        &(preserving
            + &claims
            + &scratch
            + &config_map("one", 1)
            + &claim("data")
            + &claim("scratch")),
    )?;
    rig.start()?;
    rig.wait_settled(4)?;

    ["ConfigMap one", "PersistentVolumeClaim data", "PersistentVolumeClaim scratch"]
        .iter()
        .try_for_each(|template| rig.delete(template))?;
    rig.until("the scratch claim is deleted", || rig.deletes()?.pop().context("not yet"))?;
    // No controller releases it.
    rig.east
        .api()
        .patch(
            &rig.path("PersistentVolumeClaim scratch"),
            &json!({"metadata": {"finalizers": null}}),
        )
        .ok();
    rig.wait_settled(0)?;
    assert!(
        rig.deletes()?.iter().all(|delete| delete == "delete persistentvolumeclaims/scratch")
            && rig.works("east")?.is_empty()
    );
    assert!(rig.has(rig.east.api(), "PersistentVolumeClaim data")?);
    for object in ["ConfigMap one", "Namespace $NS"] {
        let kept = rig.east.api().get(&rig.path(object))?;
        assert!(
            kept["metadata"]["labels"]["moorline.io/hub"].is_null()
                && kept["metadata"]["deletionTimestamp"].is_null(),
            "{kept}"
        );
    }
    Ok(())
}

fn many_withdrawals_at_once_wait_for_the_operator(mut rig: Rig) -> Result<()> {
    let names: Vec<_> = (0..12).map(|number| format!("map{number}")).collect();
    rig.apply(&names.iter().fold(policy("ConfigMap", ""), |all, name| all + &config_map(name, 1)))?;
    rig.start()?;
    rig.wait_settled(13)?;
    rig.host_mut().kill();
    names.iter().try_for_each(|name| rig.delete(&format!("ConfigMap {name}")))?;

    // A restart is no way around it.
    for _ in 0..2 {
        rig.host_mut().restart()?;
        for member in ["east", "west"] {
            rig.wait_status(&[
                "waiting for `moorline confirm`",
                member,
                "12 of its 13 objects are leaving",
            ])?;
        }
    }
    flush(&rig, "marker")?;
    assert_eq!(rig.deletes()?, [""; 0]);
    assert!(rig.command(&["confirm", "--all"])?.contains("withdrawing ConfigMap"));
    rig.wait_settled(2)?;
    assert_eq!(rig.deletes()?.len(), 24);
    Ok(())
}

#[test]
fn a_namespace_that_is_deleted_on_the_hub_leaves_the_members_with_all_that_is_ours() -> Result<()> {
    let mut rig = Rig::on_cluster()?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start_with(rig.builder().members(rig.members()).arg("--bare-hub"))?;
    rig.wait_settled(2)?;
    rig.delete("Namespace $NS")?;
    [rig.hub(), rig.east.api(), rig.west.api()]
        .iter()
        .try_for_each(|api| rig.wait_gone(api, "Namespace $NS"))?;
    rig.wait_settled(0)?;
    assert!(rig.works("east")?.is_empty());
    Ok(())
}

#[test]
fn a_move_between_two_names_for_one_cluster_deletes_nothing() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap", &only_in("east")) + &config_map("one", 1)))?;
    rig.start_with(rig.builder().members([rig.east.member(), rig.east.member().named("west")]))?;
    let before = rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "1")?;
    rig.apply(&policy("ConfigMap", &only_in("west")))?;
    rig.until("the first name has no Work", || {
        rig.works("east")?.is_empty().then_some(()).context("it has")
    })?;
    let after = rig.east.api().get(&rig.path("ConfigMap one"))?;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

fn a_protected_template_stays_until_it_has_been_there_without_the_label(
    mut rig: Rig,
) -> Result<()> {
    let label = "resourcetemplate.karmada.io/deletion-protected";
    let protected = config_map("one", 1)
        .replace("name: one", &format!("name: one, labels: {{{label}: Always}}"));
    rig.apply(&(policy("ConfigMap", "") + &protected))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.delete("ConfigMap one")?;
    rig.wait_status(&["one", "east", label])?;
    assert!(rig.command(&["confirm", "--all"])?.contains("Nothing waits"));

    rig.apply(&config_map("one", 2))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    assert_eq!(rig.deletes()?, [""; 0]);
    rig.delete("ConfigMap one")?;
    rig.wait_gone(rig.east.api(), "ConfigMap one")
}

#[test]
fn what_waits_outlasts_a_restart_and_the_return_of_the_rest_and_an_id_approves_only_what_it_showed()
-> Result<()> {
    let mut rig = Rig::on_folder()?;
    let names = ["a", "b", "c", "d", "e", "f"];
    rig.apply(
        &names
            .iter()
            .fold(policy("ConfigMap", &only_in("east")), |all, name| all + &config_map(name, 1)),
    )?;
    let limits = json!({"hubId": rig.namespace, "confirmAboveCount": 2});
    rig.start_with(rig.builder().members(rig.members()).config("propagation", limits))?;
    rig.wait_settled(7)?;
    let remove = |rig: &Rig, names: &[&str]| {
        names.iter().try_for_each(|it| rig.delete(&format!("ConfigMap {it}")))
    };
    remove(&rig, &["a", "b"])?;
    rig.wait_settled(5)?;

    // Two would go unasked, but the two before the restart count with them.
    rig.host_mut().restart()?;
    remove(&rig, &["c", "d"])?;
    let both = rig.wait_group(&["/c", "/d", "4 of its 7 objects"])?;
    rig.host_mut().kill();
    rig.apply(&config_map("d", 2))?;
    rig.host_mut().restart()?;
    rig.wait(rig.east.api(), "ConfigMap d", "/data/version", "2")?;
    let one = rig.wait_group(&["/c from east"])?;
    for (args, words) in
        [(&["confirm"][..], "pass --all"), (&["confirm", &both], "no group has the id")]
    {
        let refusal = rig.command(args).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    assert_eq!(rig.deletes()?.len(), 2);
    rig.command(&["confirm", &one])?;
    rig.wait_gone(rig.east.api(), "ConfigMap c")
}
