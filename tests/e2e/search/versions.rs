//! Members that serve different versions.

use anyhow::Result;
use moorline_tests::{Cluster, Host, objects, shared_pair};
use serde_json::json;

use super::fixture::host;
use super::{found, synced};

#[test]
fn a_crd_at_different_versions_is_one_list_and_a_narrower_version_warns() -> Result<()> {
    let host = host()?;
    let preferred = |api: moorline_tests::Api| {
        anyhow::Ok(api.get("/apis/example.com")?["preferredVersion"]["version"].take())
    };
    assert_eq!([preferred(host.fleet())?, preferred(host.cluster("m2"))?], ["v1", "v2"]);
    assert_eq!(
        host.kubectl("fleet")?.run(&["get", "widgets", "-A", "--no-headers"])?.lines().count(),
        7
    );
    let narrower = host.fleet().raw("/apis/example.com/v2/widgets")?;
    let warning = r#"299 - "member m1 is left out: it has widgets.example.com only at v1""#;
    assert_eq!(narrower.header("warning"), Some(warning));
    Ok(())
}

#[test]
#[ignore = "slow: installs an older Kubernetes"]
fn an_older_member_beside_a_current_one_gives_one_list() -> Result<()> {
    let old = Cluster::builder("old").version("1.25.3").start()?;
    let [east, _] = shared_pair()?;
    let scaler = json!({
        "metadata": {"name": "web"},
        "spec": {"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
    });
    let scalers =
        |version| format!("/apis/autoscaling/{version}/namespaces/skew/horizontalpodautoscalers");
    for member in [&old, east] {
        member.create_namespace("skew")?;
        member.api().create("/api/v1/namespaces/skew/pods", &objects::pod("web"))?;
        member.api().create(&scalers("v1"), &scaler)?;
    }
    let resources =
        "pods,horizontalpodautoscalers.autoscaling,flowschemas.flowcontrol.apiserver.k8s.io";
    let host = synced(Host::builder(), &[&old, east], resources)?;

    for path in ["/api/v1/namespaces/skew/pods".to_owned(), scalers("v2")] {
        assert_eq!(found(&host.fleet(), &path)?, ["east/skew/web", "old/skew/web"], "{path}");
    }
    // The two releases have no version of FlowSchemas in common.
    let current = host.fleet().raw("/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas")?;
    assert!(
        current.header("warning").is_some_and(|warning| warning.contains("member old is left out"))
    );
    let all =
        format!("{}/any?groups=flowcontrol.apiserver.k8s.io&names=exempt", super::COLLECTIONS);
    assert_eq!(found(host.api(), &all)?, ["east//exempt", "old//exempt"]);

    assert_eq!(host.cluster("old").get("/version")?, old.api().get("/version")?);
    assert_eq!(host.fleet().get("/version")?, east.api().get("/version")?);
    let explained = |context| host.kubectl(context)?.run(&["explain", "pods.spec.securityContext"]);
    assert!(
        explained("fleet")?.contains("appArmorProfile")
            && !explained("cluster/old")?.contains("appArmorProfile")
    );
    Ok(())
}
