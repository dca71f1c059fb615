//! Writes the status that a member's controllers would, since the lab runs none.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Api, objects};

pub fn finish_job(api: &Api, path: &str) -> Result<()> {
    let time = "2030-01-01T00:00:00Z";
    let conditions = ["SuccessCriteriaMet", "Complete"]
        .map(|name| json!({"type": name, "status": "True", "lastTransitionTime": time}));
    let status = json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions});
    api.patch(&format!("{path}/status"), &json!({"status": status})).map(drop)
}

pub fn finish_all_jobs(api: &Api) -> Result<()> {
    let jobs = api.items("/apis/batch/v1/jobs")?;
    jobs.iter().filter(|job| job["status"]["completionTime"].is_null()).try_for_each(|job| {
        let [namespace, name] =
            ["namespace", "name"].map(|key| job["metadata"][key].as_str().unwrap_or_default());
        finish_job(api, &format!("/apis/batch/v1/namespaces/{namespace}/jobs/{name}"))
    })
}

pub fn run_pod(api: &Api, path: &str) -> Result<()> {
    let container = json!({"name": "app", "ready": true, "state": {"running": {}}});
    let ready = json!({"type": "Ready", "status": "True"});
    let status =
        json!({"phase": "Running", "conditions": [ready], "containerStatuses": [container]});
    api.patch(&format!("{path}/status"), &json!({"status": status})).map(drop)
}

/// Lets deleted namespaces go, so that they can be created again. What is left in one stays in etcd.
pub fn finish_namespaces(api: &Api) -> Result<()> {
    for mut namespace in api.items("/api/v1/namespaces?fieldSelector=status.phase=Terminating")? {
        namespace["spec"]["finalizers"] = json!([]);
        let path = format!("/api/v1/namespaces/{}/finalize", objects::name(&namespace));
        api.send("PUT", &path, namespace.to_string().as_bytes())?.json()?;
    }
    Ok(())
}

pub fn roll_out_all(api: &Api) -> Result<()> {
    api.items("/apis/apps/v1/deployments")?.iter().try_for_each(|it| reconcile(api, it))
}

/// Makes a Deployment's replicas available, or finishes its deletion in the foreground.
pub fn reconcile(api: &Api, deployment: &Value) -> Result<()> {
    let metadata = &deployment["metadata"];
    let namespace = metadata["namespace"].as_str().unwrap_or_default();
    let path =
        format!("/apis/apps/v1/namespaces/{namespace}/deployments/{}", objects::name(deployment));
    if metadata["finalizers"] == json!(["foregroundDeletion"]) {
        api.patch(&path, &json!({"metadata": {"uid": metadata["uid"], "finalizers": null}}))?;
    } else if deployment["status"]["observedGeneration"] != metadata["generation"] {
        let status = objects::rolled_out(
            metadata["generation"].clone(),
            deployment["spec"]["replicas"].clone(),
        );
        api.patch(
            &format!("{path}/status"),
            &json!({"metadata": {"uid": metadata["uid"]}, "status": status}),
        )?;
    }
    Ok(())
}
