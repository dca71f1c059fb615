//! The timeline of changes, and who may see it.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::{eventually, objects, paths, shared_pair, stdout_of};
use serde_json::{Value, json};

use super::{Maps, builder, moment, on_postgres, value, wait_begun};

#[test]
fn a_timeline_names_fields_and_managers_and_leaves_out_status_and_heartbeats() -> Result<()> {
    let [east, _] = shared_pair()?;
    let maps = Maps::new("timeline", &[east])?;
    let pods = "/api/v1/namespaces/timeline/pods";
    east.api().create(pods, &objects::pod("earlier"))?;
    let host = on_postgres(builder([east.member()]).sync("configmaps,pods"))?.start()?;
    wait_begun(&host, pods)?;
    east.api().create(
        &format!("{pods}?fieldManager=maker"),
        &objects::labelled(objects::pod("web"), json!({"a": "1"})),
    )?;
    let ready = |status, probed| json!({"status": {"conditions": [{"type": "Ready", "status": status, "lastProbeTime": probed}]}});
    for (status, probed) in [
        ("True", "2020-01-01T00:00:00Z"),
        ("True", "2020-01-01T00:01:00Z"),
        ("False", "2020-01-01T00:02:00Z"),
    ] {
        east.api()
            .patch(&format!("{pods}/web/status?fieldManager=kubelet"), &ready(status, probed))?;
    }
    east.api().patch(
        &format!("{pods}/web?fieldManager=editor"),
        &json!({"metadata": {"labels": {"a": "2"}}}),
    )?;
    let summary = |it: &Value| {
        let paths =
            it["fields"].as_array().into_iter().flatten().map(|field| field["path"].clone());
        json!([it["name"], it["action"], it["managers"], Value::from_iter(paths)])
    };
    let edit = json!(["web", "changed", ["editor"], ["metadata.labels.a"]]);
    let creation = json!(["web", "created", ["maker"], []]);
    eventually("the edit is in the timeline", || {
        let found = Vec::from_iter(maps.changes(&host, "")?.iter().map(summary));
        ensure!(found == [edit.clone(), creation.clone()], "it is {found:?}");
        Ok(())
    })?;
    let all = maps.changes(&host, "status=true")?;
    assert_eq!(all.len(), 4, "{all:?}");
    assert_eq!(
        summary(&all[1]),
        json!(["web", "changed", ["kubelet"], ["status.conditions[type=Ready].status"]])
    );
    assert_eq!(
        json!([all[1]["fields"][0]["before"], all[1]["fields"][0]["after"]]),
        json!(["True", "False"])
    );
    assert_eq!(maps.changes(&host, "status=true&labelSelector=a%3D2")?, all[..1]);

    let first = host.api().get("/changes?namespaces=timeline&status=true&limit=3")?;
    let token = first["continue"].as_str().unwrap_or_default();
    assert_eq!(maps.changes(&host, &format!("status=true&continue={token}"))?, all[3..]);
    Ok(())
}

#[test]
fn access_rules_apply_to_the_past() -> Result<()> {
    let members @ [east, west] = shared_pair()?;
    let [own, other] = [Maps::new("past-own", &members)?, Maps::new("past-other", &members)?];
    let token = paths::scratch("access")?.join("token");
    fs::write(&token, "token-of-ann-0123456789")?;
    let rule = json!({"users": ["ann"], "members": ["east"], "namespaces": ["past-own"], "resources": ["configmaps"]});
    let access = json!({"users": [{"name": "ann", "tokenFile": token}], "rules": [rule]});
    let host = builder([east.member(), west.member()]).config("access", access).start()?;
    own.wait_begun(&host)?;
    let places = [(&own, east, "hers"), (&own, west, "secret"), (&other, east, "secret")];
    places.iter().try_for_each(|(maps, member, name)| maps.set(member, name, value(1)))?;
    places.iter().try_for_each(|(maps, member, _)| maps.wait_equal(&host, member).map(drop))?;
    let then = moment();
    places.iter().try_for_each(|(maps, member, name)| maps.delete(member, name))?;
    places.iter().try_for_each(|(maps, member, _)| maps.wait_equal(&host, member).map(drop))?;

    let ann = host.api().with_token("token-of-ann-0123456789");
    let search = "/apis/clusterpedia.io/v1beta1";
    for path in [
        format!("{search}/resources/api/v1/configmaps?at={then}"),
        format!("{search}/resources/at/{then}/merged/api/v1/configmaps"),
        format!("{search}/collectionresources/kuberesources?at={then}"),
        format!("/counts?by=name&at={then}"),
        format!("/differences?at={then}"),
        "/changes?objects=true".into(),
    ] {
        let [hers, all] = [&ann, host.api()].map(|api| api.raw(&path).map(|it| it.text()));
        let (hers, all) = (hers?, all?);
        assert!(
            hers.contains("hers") && !hers.contains("secret") && !hers.contains("west"),
            "{path}: {hers}"
        );
        assert!(all.contains("secret"), "{path}: {all}");
    }
    Ok(())
}

#[test]
fn a_watch_of_the_past_stays_there_and_a_purged_member_has_no_past() -> Result<()> {
    let members @ [east, west] = shared_pair()?;
    let maps = Maps::new("past-watch", &members)?;
    let mut host = builder([east.member(), west.member()]).start()?;
    maps.wait_begun(&host)?;
    maps.set(west, "name-of-a-purged-object", value(1))?;
    let then = maps.wait_equal(&host, west)?;
    maps.delete(west, "name-of-a-purged-object")?;
    let mut watch = host.fleet().watch(&format!("{}?at={then}&timeoutSeconds=2", maps.path))?;
    maps.set(east, "later", value(1))?;
    assert_eq!(watch.event()?.summary(), "ADDED name-of-a-purged-object");
    assert!(watch.event().is_err());

    host.terminate()?;
    let host = builder([east.member()]).data_dir(host.data_dir()).start()?;
    stdout_of(&mut host.command(&["purge", "west"]))?;
    eventually("its history has gone", || {
        let mut again = host.command(&["status"]);
        ensure!(!stdout_of(&mut again)?.contains("west"));
        Ok(())
    })?;
    let data = host.data_dir().to_owned();
    drop(host);
    let host = builder([east.member(), west.member()]).data_dir(&data).start()?;
    maps.wait_begun(&host)?;
    assert!(maps.changes(&host, "clusters=west")?.is_empty());
    Ok(())
}

#[test]
fn a_diff_compares_all_copies_of_what_matches_and_misses_no_member() -> Result<()> {
    const RARITIES: &str = "/apis/diff.example.com/v1/namespaces/diffs/rarities";
    let members @ [east, west] = shared_pair()?;
    let maps = Maps::new("diffs", &members)?;
    let mut crd = objects::crd("diff.example.com", "Rarity");
    crd["metadata"]["name"] = "rarities.diff.example.com".into();
    crd["spec"]["names"]["plural"] = "rarities".into();
    west.install_crd(&crd)?;
    let rarity =
        json!({"apiVersion": "diff.example.com/v1", "kind": "Rarity", "metadata": {"name": "one"}});
    west.api().create(RARITIES, &rarity)?;
    for member in members {
        maps.set(member, "map", value(1))?;
        let spec = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": [{"port": 80}]});
        member.api().create(
            "/api/v1/namespaces/diffs/services",
            &json!({"metadata": {"name": "web"}, "spec": spec}),
        )?;
        member.api().create(
            "/api/v1/namespaces/diffs/secrets",
            &json!({"metadata": {"name": "db"}, "stringData": {"key": member.name()}}),
        )?;
    }
    let host = builder([east.member(), west.member()])
        .sync("services,secrets,rarities.diff.example.com")
        .start()?;
    for path in [&maps.path, RARITIES, "/api/v1/services", "/api/v1/secrets"] {
        wait_begun(&host, path)?;
    }
    let then = moment();
    maps.set(west, "map", value(2))?;
    maps.wait_equal(&host, west)?;
    let diff = |query: &str| host.api().get(&format!("/differences?namespaces=diffs&{query}"));
    let changed = "resources=/configmaps&fieldSelector=data.value%3D2";
    let [between, since] = [diff(changed)?, diff(&format!("{changed}&at={then}"))?];
    assert_eq!(between["items"][0]["variants"][1]["fields"][0]["path"], "data.value", "{between}");
    assert_eq!(since["items"][0]["action"], "changed", "{since}");
    assert_eq!(diff("groups=diff.example.com")?["items"][0]["missingIn"], json!(["east"]));
    assert_eq!(diff("resources=/services")?["items"], json!([]));
    assert!(diff("resources=/secrets")?["warnings"].to_string().contains("redacted"));
    Ok(())
}

#[test]
fn a_diff_calls_nothing_missing_in_a_member_whose_type_it_has_not_read() -> Result<()> {
    let members @ [east, west] = shared_pair()?;
    let maps = Maps::new("unread", &members)?;
    members.into_iter().try_for_each(|member| maps.set(member, "map", value(1)))?;
    let own = json!({"east": {"syncResources": [{"group": "", "resources": ["services"]}]}});
    let host = builder([east.member(), west.member()]).config("members", own).start()?;
    host.wait_synced("east", "services")?;
    maps.wait_equal(&host, west)?;
    let diff = host.api().get("/differences?namespaces=unread&resources=/configmaps")?;
    assert_eq!(diff["items"], json!([]));
    assert!(
        diff["warnings"].to_string().contains("configmaps are not mirrored from east"),
        "{diff}"
    );
    Ok(())
}
