//! The chart with several replicas on PostgreSQL, with no more permissions than it grants.

use std::fs;

use anyhow::Result;
use moorline_tests::{Cluster, Host, Installation, Postgres, objects, shared_pair};
use serde_json::json;

use super::chart::admitted_pod;
use super::pod::Pod;
use super::{NAMESPACE, RELEASE, install};

#[test]
fn replicas_share_the_members_and_a_rolling_update_keeps_a_watch_going() -> Result<()> {
    let hub = Cluster::start("replicas")?;
    let server = Postgres::shared()?;
    let [east, _] = shared_pair()?;
    let own =
        |group: &str, resource: &str| format!("/{group}/v1/namespaces/{NAMESPACE}/{resource}");
    let postgres = json!({"urlSecret": "database", "caSecret": "database"});
    // With Leases this long, members move in time only if a pod that stops can give them up.
    let config = json!({"tuning": {"leaseDuration": "5m"}});
    install(
        &hub,
        &json!({"replicas": 2, "postgres": postgres, "config": config, "apiService": {"enabled": false}}),
    )?;
    let data =
        json!({"uri": server.database()?.url(), "ca.crt": fs::read_to_string(server.authority())?});
    hub.api().create(
        &own("api", "secrets"),
        &json!({"metadata": {"name": "database"}, "stringData": data}),
    )?;

    let deployment =
        hub.api().get(&own("apis/apps", &format!("deployments/{RELEASE}")))?["spec"].take();
    let budget =
        hub.api().get(&own("apis/policy", &format!("poddisruptionbudgets/{RELEASE}")))?["spec"]
            .take();
    assert_eq!(
        (&deployment["replicas"], &deployment["strategy"]["rollingUpdate"]["maxUnavailable"]),
        (&json!(2), &json!(0))
    );
    assert_eq!(
        (&budget["maxUnavailable"], &budget["selector"]),
        (&json!(1), &deployment["selector"])
    );
    assert!(admitted_pod(&hub)?["spec"]["containers"][0]["lifecycle"]["preStop"].is_object());
    assert!(hub.api().items(&own("api", "persistentvolumeclaims"))?.is_empty());

    let pod = Pod::installed_on(&hub)?;
    let maps = "/api/v1/namespaces/deploy-replicas/configmaps";
    east.create_namespace("deploy-replicas")?;
    let installation = Installation { hub, host: Host::builder() };
    for name in ["one", "two"] {
        installation.declare(name, &east.member(), "deploy-replicas")?;
    }
    let mut hosts = [pod.start(&installation.hub)?, pod.start(&installation.hub)?];
    Installation::wait_spread(&hosts.each_ref(), 2)?;
    let mut revision = objects::revision(&hosts[0].fleet().get(maps)?)?;
    for (index, host) in hosts.iter_mut().enumerate() {
        let mut old = std::mem::replace(host, pod.start(&installation.hub)?);
        let name = format!("during-{index}");
        east.api().create(maps, &objects::config_map(&name, json!({})))?;
        assert!(old.terminate()?.success());
        let mut watch = host.fleet().watch(&format!("{maps}?resourceVersion={revision}"))?;
        for _member in 0..2 {
            let event = watch.event()?;
            assert_eq!(event.summary(), format!("ADDED {name}"));
            revision = objects::revision(&event.object)?;
        }
    }
    Installation::wait_spread(&hosts.each_ref(), 2)?;
    Ok(())
}
