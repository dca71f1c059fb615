//! Checks that a cluster hub has Moorline's CRDs.

use std::time::Duration;

use anyhow::{Result, bail};
use moorline_client::error::RequestError;
use moorline_client::listwatch::{JSON, fetch};
use moorline_hub::Hub;
use serde_json::Value;

use crate::{binding, work};

pub const OUTDATED_CRDS: &str = "the hub's CRDs are of an earlier release; apply the output of `moorline crds`, and restart the host";

const TASKS: &str =
    "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/gracefulEvictionTasks";

/// Under Karmada's own definitions, the hub would silently drop what makes a binding or a Work ours.
///
/// Returns whether its bindings can have eviction tasks, which those of an earlier release cannot.
pub async fn check_definitions(hub: &Hub) -> Result<bool> {
    let Some(connection) = hub.connection() else { return Ok(true) };
    let mut keeps_tasks = true;
    for (info, field) in [
        (binding::info(true), "templateDigest"),
        (binding::info(false), "templateDigest"),
        (work::info(), "lastApplied"),
    ] {
        let name = info.id.qualified_name();
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
        let fix = "apply the output of `moorline crds`";
        match fetch(&connection.client(), &path, JSON, Duration::from_secs(15)).await {
            Ok(crd) if memchr::memmem::find(&crd, field.as_bytes()).is_some() => {
                let crd: Value = serde_json::from_slice(&crd)?;
                keeps_tasks &= info.kind == "Work" || crd.pointer(TASKS).is_some();
            }
            Ok(_) => bail!("the hub's CRD {name} is not Moorline's; stop Karmada, and {fix}"),
            Err(RequestError::NotFound { .. }) => {
                bail!("the hub lacks the CRD {name}; {fix}")
            }
            Err(error) => bail!("cannot read the hub's CRD {name}: {error}"),
        }
    }
    Ok(keeps_tasks)
}
