//! The context `merged`, in which no two objects share a key.

use anyhow::Result;
use moorline_tests::{Host, objects};
use serde_json::json;

use super::fixture::host;
use super::{assert_refused, pair_with, synced};

#[test]
fn a_deletion_in_one_member_names_only_that_members_object() -> Result<()> {
    let members = pair_with("twins")?;
    let maps = "/api/v1/namespaces/twins/configmaps";
    for member in members {
        member.api().create(maps, &objects::config_map("same", json!({})))?;
    }
    let host = synced(Host::builder(), &members, "configmaps,namespaces")?;
    let merged = host.fleet().at("/merged");
    let mut watch = merged.watch(maps)?;
    let mut next =
        || watch.event().map(|it| format!("{} {}", it.kind, it.object["metadata"]["namespace"]));
    assert_eq!([next()?, next()?], [r#"ADDED "twins@east""#, r#"ADDED "twins@west""#]);
    members[0].api().delete(&format!("{maps}/same"))?;
    assert_eq!(next()?, r#"DELETED "twins@east""#);

    assert_eq!(objects::name(&merged.get("/api/v1/namespaces/twins@west")?), "twins@west");
    assert_eq!(
        merged.items("/api/v1/configmaps?fieldSelector=metadata.namespace%3Dtwins@west")?.len(),
        1
    );
    assert_refused(merged.raw("/api/v1/namespaces/twins@east/configmaps/same"), 404, "not found");
    assert_refused(merged.raw(&format!("{maps}/same")), 404, "NAMESPACE@MEMBER");
    Ok(())
}

#[test]
fn kubectl_describes_an_object_with_what_its_own_member_has_about_it() -> Result<()> {
    let kubectl = host()?.kubectl("merged")?;
    let pod = kubectl.run(&["describe", "pod", "web-1", "-n", "shop@m2"])?;
    assert!(pod.contains("pulled in m2") && !pod.contains("@m1"), "{pod}");
    let node = kubectl.run(&["describe", "node", "node-1@m1"])?;
    assert!(node.contains("shop@m1") && !node.contains("@m2"), "{node}");
    Ok(())
}
