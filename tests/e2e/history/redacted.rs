//! Changes to values that storage never has.

use anyhow::{Result, ensure};
use moorline_tests::{Host, eventually, shared_pair, stdout_of};
use serde_json::{Value, json};

use super::{Maps, builder, wait_begun};

const SECRETS: &str = "/api/v1/namespaces/rotation/secrets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/rotation/deployments";
const SERVICES: &str = "/api/v1/namespaces/rotation/services";

#[test]
fn a_change_to_only_a_redacted_value_is_in_the_timeline_and_no_other_write_passes_for_one()
-> Result<()> {
    let [east, _] = shared_pair()?;
    let maps = Maps::new("rotation", &[east])?;
    let api = east.api();
    let patch = |path: &str, patch| api.patch(&format!("{path}/db?fieldManager=vault"), &patch);
    let set = |password: &str| {
        patch(SECRETS, json!({"stringData": {"password": password}}))?;
        let env = json!([{"name": "DB_PASSWORD", "value": password}]);
        let pod = json!({"spec": {"containers": [{"name": "a", "image": "a", "env": env}]}});
        patch(DEPLOYMENTS, json!({"spec": {"template": pod}}))?;
        // A Service has a status, and no generation.
        let url = format!("postgres://app:{password}@db");
        patch(SERVICES, json!({"metadata": {"annotations": {"url": url}}}))
    };
    let labels = json!({"app": "db"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    for (path, spec) in [
        (SECRETS, Value::Null),
        (DEPLOYMENTS, json!({"selector": {"matchLabels": labels}, "template": pod})),
        (SERVICES, json!({"clusterIP": "None"})),
    ] {
        let object = json!({"metadata": {"name": "db"}, "spec": spec});
        api.create(&format!("{path}?fieldManager=vault"), &object)?;
    }
    set("hunter2-first")?;
    let cause = json!({"kubernetes.io/change-cause": "kubectl set env deploy/db DB_PASSWORD=hunter2-first"});
    patch(DEPLOYMENTS, json!({"metadata": {"annotations": cause}}))?;
    let mut host = builder([east.member()]).sync("secrets,deployments.apps,services").start()?;
    [SECRETS, DEPLOYMENTS, SERVICES].iter().try_for_each(|path| wait_begun(&host, path))?;
    let wait_hidden = |host: &Host, want: &[&str]| {
        eventually(&format!("the timeline has {want:?}"), || {
            let changes = maps.changes(host, "objects=true")?;
            ensure!(changes.iter().map(|it| &it["hidden"]).eq(want), "{changes:?}");
            for change in changes {
                assert_eq!(json!([change["managers"], change["fields"]]), json!([["vault"], []]));
                assert!(!change.to_string().contains("hunter2"), "{change}");
            }
            Ok(())
        })
    };

    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
    let pruned = patch(SECRETS, json!({"metadata": {"annotations": applied}}))?;
    eventually("the write to a pruned field is mirrored", || {
        let mirrored = host.cluster("east").get(&format!("{SECRETS}/db"))?;
        let version = &mirrored["metadata"]["annotations"]["moorline.io/source-resource-version"];
        ensure!(*version == pruned["metadata"]["resourceVersion"]);
        Ok(())
    })?;
    assert_eq!(maps.changes(&host, "")?, Vec::<Value>::new());
    set("hunter2-second")?;
    wait_hidden(&host, &["redacted"; 3])?;
    let printed = stdout_of(&mut host.command(&["history", "secret", "db", "-n", "rotation"]))?;
    assert!(
        printed.contains("changed by vault") && printed.contains("a redacted value"),
        "{printed}"
    );

    // A host that has restarted does not know the earlier values, and does not claim to.
    host.terminate()?;
    patch(SECRETS, json!({"stringData": {"password": "hunter2-third"}}))?;
    host.restart()?;
    wait_hidden(&host, &["unknown", "redacted", "redacted", "redacted"])
}
