//! A hub that is an API server, with all that happens to those.

use anyhow::{Result, ensure};
use moorline_tests::{Cluster, Host, eventually, shared_pair};

use super::{API_VERSION, confirm, create_map, pedia_cluster, prepare, wait_maps, wait_status};

#[test]
fn a_hub_gets_status_and_removes_nothing_when_it_is_down_restored_or_replaced() -> Result<()> {
    let [east, _] = shared_pair()?;
    let mut hub = Cluster::start("hub")?;
    let namespace = "hub-faults";
    east.create_namespace(namespace)?;
    create_map(east, namespace, "map")?;
    let members = format!("/apis/{API_VERSION}/pediaclusters");
    let mut host = Host::builder().flag("--hub", hub.kubeconfig()).start()?;
    wait_status(&host, &["hub:", "pediaclusters.cluster.clusterpedia.io", "install its CRD"])?;
    prepare(&hub)?;
    hub.api().create(&members, &pedia_cluster("a", east, namespace))?;
    let mut invalid = pedia_cluster("invalid", east, namespace);
    invalid["spec"]["tokenData"] = serde_json::Value::Null;
    hub.api().create(&members, &invalid)?;
    eventually("the hub has status, the finalizer and an Event", || {
        let member = hub.api().get(&format!("{members}/a"))?;
        ensure!(
            member["metadata"]["finalizers"][0] == "clusterpedia.io/cluster-synchro-controller",
            "{member}"
        );
        ensure!(member["status"]["conditions"][3]["status"] == "True", "{member}");
        ensure!(
            member["status"]["syncResources"][0]["resources"][0]["syncConditions"][0]["status"]
                == "Syncing",
            "{member}"
        );
        let events = hub.api().items("/api/v1/events?fieldSelector=involvedObject.name=invalid")?;
        ensure!(events.len() == 1 && events[0]["reason"] == "InvalidConfig", "{events:?}");
        Ok(())
    })?;
    hub.api().delete(&format!("{members}/invalid"))?;
    eventually("its finalizer is released", || {
        ensure!(hub.api().items(&members)?.len() == 1);
        Ok(())
    })?;
    let before_b = hub.snapshot()?;
    hub.api().create(&members, &pedia_cluster("b", east, namespace))?;
    wait_maps(&host, &["a/map", "b/map"])?;

    let complaints = || host.log().matches("members keep syncing").count();
    let earlier = complaints();
    hub.stop();
    wait_status(&host, &["the hub is unhealthy"])?;
    create_map(east, namespace, "new")?;
    let all = ["a/map", "a/new", "b/map", "b/new"];
    wait_maps(&host, &all)?;
    assert_eq!(complaints(), earlier + 1);

    hub.restore(&before_b)?;
    wait_status(&host, &["moorline confirm", "member b", "not seen"])?;
    wait_maps(&host, &all)?;

    hub.replace()?;
    host.restart()?;
    prepare(&hub)?;
    let mut emptied = pedia_cluster("a", east, namespace);
    emptied["spec"]["syncResources"] = serde_json::json!([]);
    hub.api().create(&members, &emptied)?;
    wait_status(&host, &["moorline confirm", "trusting this hub", "replaced by a different one"])?;
    wait_status(&host, &["a: configmaps", "may be incomplete"])?;
    // Until `a` was declared again, it may have been in that group too.
    wait_status(&host, &["purging member b"])?;
    wait_maps(&host, &all)?;
    assert!(confirm(&host)?.contains("trusting this hub"));
    eventually("nothing is left", || {
        ensure!(host.fleet().raw("/api/v1/configmaps")?.status == 404);
        Ok(())
    })
}
