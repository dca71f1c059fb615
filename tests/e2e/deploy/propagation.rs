//! Propagation on an installed chart, with no more permissions than the shipped files grant.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::aggregation::aggregating_hub;
use moorline_tests::{Cluster, eventually, kubeconfig, paths};
use serde_json::json;

use super::fleet::check_reads_are_allowed;
use super::pod::Pod;
use super::{NAMESPACE, apply, install, issue_token, shipped};

const SPACE: &str = "/api/v1/namespaces/storefront";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/storefront/deployments/storefront";
const POLICY: &str =
    "/apis/policy.karmada.io/v1alpha1/namespaces/storefront/propagationpolicies/storefront";

#[test]
fn an_application_is_held_until_the_role_is_bound_then_arrives_and_is_withdrawn() -> Result<()> {
    let hub = aggregating_hub("hub")?;
    let east = Cluster::start("east")?;
    install(&hub, &json!({"propagate": true, "apiService": {"enabled": false}}))?;
    let _host = Pod::installed_on(&hub)?.start(&hub)?;
    apply(&east, &shipped("member-rbac.yaml"))?;
    let token = issue_token(&east, "moorline-member", "moorline", json!({}))?;
    let config = BASE64_STANDARD.encode(kubeconfig(&[east.member().with_token(&token)]));
    let spec = json!({"kubeconfig": config, "syncResources": []});
    let member = json!({
        "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": {"name": "east"}, "spec": spec,
    });
    hub.api().create("/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters", &member)?;
    hub.create_namespace("storefront")?;
    apply(&hub, &paths::workspace().join("examples/storefront"))?;
    eventually("an Event says that it waits", || {
        ensure!(!hub.api().items(&format!("{SPACE}/events"))?.is_empty());
        Ok(())
    })?;
    assert_eq!(east.api().raw(SPACE)?.status, 404);

    let bind = "create clusterrolebinding moorline-propagate --clusterrole=moorline-propagate \
                --serviceaccount=moorline-member:moorline";
    east.kubectl()?.run(&bind.split(' ').collect::<Vec<_>>())?;
    eventually("it has arrived", || east.api().get(DEPLOYMENT))?;
    east.api().patch(&format!("{DEPLOYMENT}/status"), &json!({"status": {"replicas": 5}}))?;
    eventually("the template and the policy have their status", || {
        ensure!(hub.api().get(DEPLOYMENT)?["status"]["replicas"] == 5);
        ensure!(hub.api().get(POLICY)?["status"]["matched"] == 1);
        Ok(())
    })?;

    hub.api().delete(DEPLOYMENT)?;
    eventually("nothing is left of it", || {
        ensure!(east.api().raw(SPACE)?.status == 404, "its namespace is there");
        for records in
            ["v1alpha1/works", "v1alpha2/resourcebindings", "v1alpha2/clusterresourcebindings"]
        {
            let left = hub.api().items(&format!("/apis/work.karmada.io/{records}"))?;
            ensure!(left.is_empty(), "{left:?}");
        }
        Ok(())
    })?;
    check_reads_are_allowed(&hub, NAMESPACE)?;
    check_reads_are_allowed(&east, "moorline-member")
}
