//! A Job runs once for each version.

use anyhow::{Result, ensure};
use moorline_tests::Cluster;
use serde_json::json;

use super::kinds::pedia_cluster;
use super::rig::Rig;
use super::samples::{IMAGE, bundle, config_map, finish_job, only_in, policy};

fn job(tag: u8, more: &str) -> String {
    let pod =
        format!("{{spec: {{restartPolicy: Never, containers: [{{name: a, image: 'a:{tag}'}}]}}}}");
    format!(
        "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: once}}, spec: {{template: {pod}, {more}}}}}\n"
    )
}

/// What the host had to do in the member before, it has done once this arrives.
fn flush(rig: &Rig, member: &Cluster, version: usize) -> Result<()> {
    rig.apply(&config_map("marker", version))?;
    rig.wait(member.api(), "ConfigMap marker", "/data/version", version.to_string())?;
    rig.wait_settled(3)
}

#[test]
fn a_finished_job_is_not_started_again_until_there_is_a_new_version() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let ttl = "ttlSecondsAfterFinished: 0";
    rig.apply(&(policy("ConfigMap Job", &only_in("east")) + &job(1, ttl)))?;
    rig.start()?;
    rig.wait(rig.east.api(), "Job once", "/spec/ttlSecondsAfterFinished", 0)?;
    finish_job(&rig, rig.east, "once")?;
    rig.east.kubectl()?.run(&["delete", "job", "once", "--namespace", &rig.namespace])?;
    flush(&rig, rig.east, 1)?;
    rig.host_mut().restart()?;
    rig.apply(&job(1, "ttlSecondsAfterFinished: 60"))?;
    flush(&rig, rig.east, 2)?;
    rig.apply(&policy("ConfigMap Job", &only_in("west")))?;
    flush(&rig, rig.west, 3)?;
    assert!(!rig.has(rig.east.api(), "Job once")? && !rig.has(rig.west.api(), "Job once")?);

    rig.apply(&job(2, ttl))?;
    rig.wait(rig.west.api(), "Job once", IMAGE, "a:2").map(drop)
}

#[test]
fn a_bundles_finished_job_does_not_run_again_when_its_member_is_replaced() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.save("app/all.yaml", &(config_map("settings", 1) + &job(1, "")))?;
    rig.save("bundle.yaml", &bundle("path: app"))?;
    rig.save("member.yaml", &pedia_cluster(rig.east, json!({})).to_string())?;
    rig.start_with(rig.builder().config("members", json!({})))?;
    rig.wait_settled(3)?;
    finish_job(&rig, rig.east, "once")?;
    rig.command(&["wait", "--timeout", "1m"])?;
    rig.save("member.yaml", &pedia_cluster(rig.west, json!({})).to_string())?;
    rig.until("the Job's only Work is west's", || {
        rig.command(&["confirm", "--all"])?;
        ensure!(rig.works("east")?.is_empty() && rig.works("west")?.len() == 3, "not yet");
        Ok(())
    })?;
    rig.command(&["wait", "--timeout", "1m"])?;
    assert!(!rig.has(rig.west.api(), "Job once")?);
    Ok(())
}

#[test]
fn a_job_that_a_member_has_finished_does_not_follow_a_move_after_the_records_are_lost() -> Result<()>
{
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap Job", &only_in("east")) + &job(1, "")))?;
    rig.start()?;
    rig.wait(rig.east.api(), "Job once", IMAGE, "a:1")?;
    finish_job(&rig, rig.east, "once")?;
    rig.host_mut().kill();
    rig.apply(&policy("ConfigMap Job", &only_in("west")))?;
    rig.start()?;
    rig.until("west's Work says that the Job has run", || {
        let works = json!(rig.works("west")?).to_string();
        ensure!(works.contains(r#""reason":"Finished""#), "{works}");
        Ok(())
    })?;
    assert!(!rig.has(rig.west.api(), "Job once")?);
    Ok(())
}

#[test]
fn a_new_version_replaces_a_job_only_once_that_has_finished() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("Job", &only_in("east")) + &job(1, "")))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.apply(&job(2, ""))?;
    rig.wait_status(&["spec.template is immutable", "once it has finished"])?;
    assert_eq!(rig.deletes()?, [""; 0]);
    finish_job(&rig, rig.east, "once")?;
    rig.wait(rig.east.api(), "Job once", IMAGE, "a:2").map(drop)
}

#[test]
fn a_divided_job_keeps_its_completions_through_an_edit() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let divided = policy("Job", "placement: {replicaScheduling: {}}");
    rig.apply(&(divided + &job(1, "completions: 9, parallelism: 3")))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let shares = || {
        let jobs = rig.wait_in_both("Job once", "/kind", "Job")?;
        anyhow::Ok(json!(jobs.map(|job| job["spec"]["completions"].clone())))
    };
    let before = shares()?;
    assert!(before == json!([3, 6]) || before == json!([6, 3]), "{before}");
    rig.apply(&job(1, "completions: 9, parallelism: 2"))?;
    rig.wait_in_both("Job once", "/spec/parallelism", 1)?;
    rig.wait_settled(2)?;
    assert_eq!(shares()?, before);
    Ok(())
}

#[test]
fn an_indexed_job_is_not_divided() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let divided = policy("Job", "placement: {replicaScheduling: {}}");
    rig.apply(&(divided + &job(1, "completionMode: Indexed, completions: 10, parallelism: 4")))?;
    rig.start()?;
    rig.wait_status(&["once", "an Indexed Job cannot be divided"])?;
    assert_eq!(rig.writes(rig.east)?, [""; 0]);
    Ok(())
}

#[test]
fn a_job_that_was_cleaned_up_runs_again_after_the_records_are_lost_only_when_confirmed()
-> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(
        &(policy("ConfigMap Job", &only_in("east")) + &job(1, "ttlSecondsAfterFinished: 0")),
    )?;
    rig.start()?;
    rig.wait(rig.east.api(), "Job once", IMAGE, "a:1")?;
    finish_job(&rig, rig.east, "once")?;
    rig.east.kubectl()?.run(&["delete", "job", "once", "--namespace", &rig.namespace])?;
    flush(&rig, rig.east, 1)?;
    rig.start()?;
    rig.wait_group(&["running", "once", "in east", "may have run"])?;
    rig.host_mut().restart()?;
    rig.apply(&config_map("marker", 2))?;
    rig.wait(rig.east.api(), "ConfigMap marker", "/data/version", "2")?;
    rig.wait_status(&["once", "remove or edit the Job"])?;
    assert!(!rig.has(rig.east.api(), "Job once")?);
    rig.confirm(&["running", "once"])?;
    rig.wait(rig.east.api(), "Job once", IMAGE, "a:1").map(drop)
}

#[test]
fn a_job_that_ran_after_a_backup_does_not_run_again_when_that_is_restored() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let archive =
        moorline_tests::paths::scratch("backup")?.join("backup.tar.gz").display().to_string();
    rig.apply(&(policy("ConfigMap Job", &only_in("east")) + &config_map("marker", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.command(&["backup", &archive])?;
    rig.apply(&job(1, "ttlSecondsAfterFinished: 0"))?;
    rig.wait(rig.east.api(), "Job once", IMAGE, "a:1")?;
    finish_job(&rig, rig.east, "once")?;
    rig.host_mut().terminate()?;
    rig.east.kubectl()?.run(&["delete", "job", "once", "--namespace", &rig.namespace])?;
    rig.command(&["restore", "--force", &archive])?;
    rig.host_mut().restart()?;
    rig.wait_group(&["running", "once", "in east"])?;
    assert!(!rig.has(rig.east.api(), "Job once")?);
    Ok(())
}
