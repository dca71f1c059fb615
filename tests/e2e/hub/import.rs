//! Import policies, on both kinds of hub.

mod faults;
mod shipped;

use anyhow::{Context, Result, ensure};
use moorline_tests::{Api, Host, eventually, objects};
use serde_json::Value;

use super::Hub;

const POLICY_VERSION: &str = "policy.clusterpedia.io/v1alpha1";
const POLICIES: &str = "/apis/policy.clusterpedia.io/v1alpha1/clusterimportpolicies";
const LIFECYCLES: &str = "/apis/policy.clusterpedia.io/v1alpha1/pediaclusterlifecycles";

/// Where a hub's policies and lifecycles are read.
fn api_of<'a>(hub: &'a Hub, host: &'a Host) -> &'a Api {
    match hub {
        Hub::Folder(_) => host.api(),
        Hub::Cluster(cluster) => cluster.api(),
    }
}

/// Waits for a condition to have this reason, and returns its message.
fn wait_reason(
    api: &Api,
    collection: &str,
    name: &str,
    kind: &str,
    reason: &str,
) -> Result<String> {
    eventually(&format!("{kind} of {name} is {reason}"), || {
        let status = &api.get(&format!("{collection}/{name}"))?["status"];
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let found = conditions.find(|found| found["type"] == kind && found["reason"] == reason);
        let found = found.with_context(|| format!("its status is {status}"))?;
        Ok(found["message"].as_str().unwrap_or_default().to_owned())
    })
}

fn wait_names(api: &Api, collection: &str, want: &[&str]) -> Result<()> {
    eventually(&format!("{collection} are {want:?}"), || {
        let items: Vec<Value> = api.items(collection)?;
        let names: Vec<_> = items.iter().map(objects::name).collect();
        ensure!(names == want, "they are {names:?}");
        Ok(())
    })
}
