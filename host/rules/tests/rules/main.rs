//! Tests of the rules, through the interface that the controller uses.

mod availability;
mod bundles;
mod capacity;
mod custom_kinds;
mod division;
mod fields;
mod fleet;
mod manifests;
mod overrides;
mod placement;
mod policies;
mod properties;
mod status;

use serde_json::Value;

/// One line of YAML is the shortest way to write an object.
fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// An object named `web` in `shop`, of a type such as `apps/v1/Deployment`, with `fields` laid over it.
fn object(type_name: &str, fields: &str) -> Value {
    let (api_version, kind) = type_name.rsplit_once('/').unwrap();
    let mut object = yaml(&format!(
        "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: web, namespace: shop}}}}"
    ));
    json_patch::merge(&mut object, &yaml(&format!("{{{fields}}}")));
    object
}

const DEPLOYMENT: &str = "apps/v1/Deployment";
const JOB: &str = "batch/v1/Job";
