//! An operator's slips, none of which may cost a member its objects or its protection.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::paths;
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, only_in, policy};

on_both_hubs!(a_mistyped_member_keeps_its_objects_until_it_is_really_left_out);

fn a_mistyped_member_keeps_its_objects_until_it_is_really_left_out(mut rig: Rig) -> Result<()> {
    rig.apply(&(policy("ConfigMap", &only_in("east, west")) + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;

    rig.apply(&policy("ConfigMap", &only_in("east, wset")))?;
    rig.wait_status(&["policy", "`wset`", "did you mean `west`?"])?;
    rig.wait_status(&["one", "may be a typo for west", "moorline confirm"])?;
    assert_eq!(rig.deletes()?, [""; 0]);

    rig.apply(&policy("ConfigMap", &only_in("east")))?;
    rig.wait_gone(rig.west.api(), "ConfigMap one")?;
    rig.host().process().wait_for_line(&["deleted ConfigMap", "one", "west"]).map(drop)
}

#[test]
fn a_kind_or_a_key_that_is_mistyped_in_a_folder_withdraws_nothing() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let file = rig.folder.join("one.yaml");
    let map = |version| {
        config_map("one", version)
            .replace("name: one", &format!("name: one, namespace: {}", rig.namespace))
    };
    let (first, second) = (map(1), map(2));
    rig.apply(&policy("ConfigMap", ""))?;
    std::fs::write(&file, &first)?;
    rig.start()?;
    rig.wait_settled(2)?;

    std::fs::write(&file, first.replace("ConfigMap", "Configmap"))?;
    rig.wait_status(&["ConfigMap", "one", "mistyped"])?;
    std::fs::write(&file, first.replace("namespace:", "namespce:"))?;
    rig.wait_status(&["one.yaml", "`metadata.namespce`", "write `namespace`"])?;
    std::fs::write(&file, second)?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

#[test]
fn a_mistyped_read_only_lets_nothing_be_written() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let members = json!({"eats": {"readOnly": true}});
    let refusal = rig.builder().members(rig.members()).config("members", members).refusal()?;
    assert!(
        refusal.contains("did you mean `east`?") && refusal.contains("`readOnly`"),
        "{refusal}"
    );

    let west = rig.west.member();
    let declare = |rig: &Rig, key: &str| {
        let kubeconfig =
            BASE64_STANDARD.encode(moorline_tests::kubeconfig(std::slice::from_ref(&west)));
        rig.apply_object(json!({
            "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster",
            "metadata": {"name": "west"}, "spec": {"kubeconfig": kubeconfig, key: key == "readonly"},
        }))
    };
    declare(&rig, "readOnly")?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start_with(rig.builder().member(rig.east))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1")?;
    declare(&rig, "readonly")?;
    rig.apply(&config_map("one", 2))?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "2")?;
    rig.wait_status(&["one", "west", "unknown field `readonly`"])?;
    rig.wait(rig.west.api(), "ConfigMap one", "/data/version", "1").map(drop)
}

#[test]
fn a_gate_holds_the_change_that_is_saved_right_after_it() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.plugin("cel.yaml", "settings: {mayWrite: 'false'}")?;
    rig.apply(&config_map("one", 2))?;
    rig.wait_status(&["one", "`cel` holds it"])?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1").map(drop)
}

#[test]
fn restoring_an_older_backup_rolls_no_member_back() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let archive = paths::scratch("backup")?.join("backup.tar.gz").display().to_string();
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.command(&["backup", &archive])?;
    rig.apply(&config_map("one", 2))?;
    let before = rig.wait_in_both("ConfigMap one", "/data/version", "2")?;

    rig.host_mut().terminate()?;
    rig.command(&["restore", "--force", &archive])?;
    rig.host_mut().restart()?;
    rig.apply(&config_map("later", 1))?;
    rig.wait_settled(3)?;
    assert_eq!(rig.wait_in_both("ConfigMap one", "/data/version", "2")?, before);
    Ok(())
}
