//! Inputs that are read while they are only half there.

use std::fs;
use std::io::Write;
use std::process::Command;

use anyhow::Result;
use moorline_tests::{paths, stdout_of};
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, only_in, policy};

on_both_hubs!(a_template_and_the_policy_that_follows_it_at_once_are_taken_together);

fn a_template_and_the_policy_that_follows_it_at_once_are_taken_together(
    mut rig: Rig,
) -> Result<()> {
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    // Longer than a slow machine takes from one request to the next.
    rig.start_with(rig.builder().members(rig.members()).tuning("settle", "2s"))?;
    rig.wait_settled(2)?;
    rig.wait_status(&["snapshot 1 of"])?;
    let narrow = policy("ConfigMap", &only_in("east"))
        .replace("name: all", "name: narrow")
        .replace("ConfigMap}", "ConfigMap, name: key}");
    rig.apply(&(config_map("key", 1) + &narrow))?;
    rig.wait_settled(3)?;
    rig.wait_status(&["snapshot 2 of"])?;
    assert!(
        rig.has(rig.east.api(), "ConfigMap key")? && !rig.has(rig.west.api(), "ConfigMap key")?
    );
    Ok(())
}

#[test]
fn a_file_that_is_cut_off_changes_nothing_although_it_parses() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let map = |name| {
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: $NS}}\ndata:\n  host: db.internal\n"
        )
    };
    rig.apply(&policy("ConfigMap", ""))?;
    rig.save("maps.yaml", &(map("one") + &map("two")))?;
    rig.start()?;
    rig.wait_settled(3)?;
    let cut = map("one").replace(".internal\n", "");
    rig.save("maps.yaml", &cut)?;
    rig.wait_status(&["the next snapshot waits", "maps.yaml", "looks cut off"])?;
    rig.wait_in_both("ConfigMap one", "/data/host", "db.internal")?;
    assert_eq!(rig.deletes()?, [""; 0]);
    rig.save("maps.yaml", &(cut + "\n"))?;
    rig.wait_in_both("ConfigMap one", "/data/host", "db").map(drop)
}

#[test]
fn nothing_new_goes_out_while_an_override_is_not_all_there_but_drift_is_repaired() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let folder = rig.folder.clone();
    let file = folder.join("override.yaml");
    let git = |args: &[&str]| {
        let author = ["-c", "user.name=Lab", "-c", "user.email=lab@example.com"];
        stdout_of(Command::new("git").arg("-C").arg(&folder).args(author).args(args))
    };
    let namespace = rig.namespace.clone();
    let overriding = |version: usize| {
        let overrider =
            json!({"path": "/data/override", "operator": "add", "value": version.to_string()});
        json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
            "metadata": {"name": "site", "namespace": namespace},
            "spec": {"overrideRules": [{"overriders": {"plaintext": [overrider]}}],
                "resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}]},
        })
        .to_string()
    };
    fs::write(&file, overriding(0))?;
    rig.apply(&(policy("ConfigMap", &only_in("east")) + &config_map("one", 0)))?;
    [&["init"][..], &["add", "."], &["commit", "-m", "First"]]
        .iter()
        .try_for_each(|it| git(it).map(drop))?;
    rig.start()?;
    rig.wait_status(&["snapshot 1 of", git(&["rev-parse", "HEAD"])?.trim()])?;
    rig.wait_settled(2)?;

    let east = rig.east.api();
    let data =
        |version: usize| json!({"version": version.to_string(), "override": version.to_string()});
    let harms = ["cannot use", "is empty", "open for writing", "git is at work", "rsync"];
    let markers = [folder.join(".git/index.lock"), folder.join(".override.yaml.Xk3p9Q")];
    for (before, harm) in harms.into_iter().enumerate() {
        let mut open = None;
        match harm {
            "cannot use" => fs::write(&file, &overriding(before + 1)[..40])?,
            "is empty" => fs::write(&file, "")?,
            "open for writing" => {
                open.insert(fs::File::create(&file)?).write_all(overriding(before).as_bytes())?
            }
            "git is at work" => fs::write(&markers[0], "")?,
            _ => open = Some(fs::File::create(&markers[1])?),
        }
        rig.apply(&config_map("one", before + 1))?;
        rig.wait_status(&["the next snapshot waits", harm])?;
        east.patch(&rig.path("ConfigMap one"), &json!({"data": {"version": "by hand"}}))?;
        rig.wait(east, "ConfigMap one", "/data", data(before))?;

        fs::write(&file, overriding(before + 1))?;
        drop(open);
        markers.iter().filter(|marker| marker.exists()).try_for_each(fs::remove_file)?;
        rig.wait(east, "ConfigMap one", "/data", data(before + 1))?;
    }
    let writes = rig.writes(rig.east)?.into_iter().filter(|write| write.ends_with("/one"));
    assert_eq!(
        writes.count(),
        1 + 2 * harms.len(),
        "one for each version, and one for each repair"
    );
    Ok(())
}

#[test]
fn a_slow_copy_into_an_emptied_folder_deletes_nothing() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let everything = policy("ConfigMap", "") + &config_map("one", 1) + &config_map("two", 1);
    rig.apply(&everything)?;
    rig.start()?;
    rig.wait_settled(3)?;
    paths::files_under(&rig.folder)?.into_iter().try_for_each(fs::remove_file)?;
    let all = rig.wait_group(&["removing", "no object at all"])?;

    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 2)))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    assert_ne!(rig.wait_group(&["removing ConfigMap", "/two:"])?, all);
    rig.apply(&config_map("two", 2))?;
    rig.wait_in_both("ConfigMap two", "/data/version", "2")?;
    rig.until("no removal waits", || {
        anyhow::ensure!(rig.command(&["confirm"])?.contains("Nothing waits"));
        Ok(())
    })?;
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

#[test]
fn a_change_that_propagation_made_names_its_snapshot() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap", "placement: {}") + &config_map("app", 1)))?;
    rig.start_with(rig.builder().members(rig.members()).sync("configmaps"))?;
    rig.host().wait_synced("east", "configmaps")?;
    rig.wait_settled(2)?;
    rig.apply(&config_map("app", 2))?;
    rig.wait(&rig.host().cluster("east"), "ConfigMap app", "/data/version", "2")?;
    rig.until("the timeline names the snapshot", || {
        let status = rig.command(&["status"])?;
        let number =
            status.split("snapshot ").nth(1).and_then(|it| it.split(' ').next()).unwrap_or("none");
        let changes = rig.command(&["changes", "-c", "east", "-n", &rig.namespace])?;
        anyhow::ensure!(
            changes.contains(&format!("changed by moorline, from snapshot {number}")),
            "{changes}"
        );
        Ok(())
    })
}
