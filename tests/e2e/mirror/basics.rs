//! Two healthy members, seen through kubectl.

use moorline_tests::shared_pair;

use super::*;

#[test]
fn kubectl_lists_and_watches_the_pods_of_two_members_and_sees_a_delete() -> Result<()> {
    let members = shared_pair()?;
    let pods = "/api/v1/namespaces/mirror-basics/pods";
    let [east, west] = members;
    for cluster in members {
        cluster.create_namespace("mirror-basics")?;
        cluster.api().create(pods, &objects::pod("basics-twin"))?;
    }
    let hosts = on_both_backends(Host::builder().members(members).sync("pods"))?;
    let mut watches = Vec::new();
    for host in &hosts {
        members.iter().try_for_each(|cluster| host.wait_synced(cluster.name(), "pods"))?;
        let table = host.kubectl("fleet")?.run(&["get", "pods", "-A"])?;
        let rows: Vec<_> = table.lines().filter(|row| row.contains("basics-twin")).collect();
        assert!(table.contains("CLUSTER") && rows.len() == 2, "{table}");
        assert!(rows[0].contains("east") && rows[1].contains("west"), "{table}");

        let kubectl =
            host.kubectl("fleet")?.spawn(&["get", "pods", "-A", "-w", "--output-watch-events"])?;
        kubectl.wait_for_line(&["ADDED", "west", "basics-twin"])?;
        watches.push((kubectl, watch_from_now(&host.cluster("east"), pods)?));
    }

    west.api().create(pods, &objects::pod("basics-late"))?;
    east.api()
        .patch(&format!("{pods}/basics-twin/status"), &json!({"status": {"phase": "Running"}}))?;
    east.api().delete(&format!("{pods}/basics-twin"))?;

    for (host, (kubectl, mut watch)) in hosts.iter().zip(watches) {
        kubectl.wait_for_line(&["ADDED", "west", "basics-late"])?;
        kubectl.wait_for_line(&["DELETED", "east", "basics-twin"])?;
        let events = watch.until(|event| event.kind == "DELETED")?;
        let revisions = events
            .iter()
            .map(|event| objects::revision(&event.object))
            .collect::<Result<Vec<_>>>()?;
        assert!(revisions.is_sorted_by(|earlier, later| earlier < later), "{revisions:?}");
        assert_eq!(events[events.len() - 1].object["spec"]["containers"][0]["name"], "app");

        assert_eq!(names(&host.cluster("east"), pods)?, [""; 0]);
        assert_eq!(names(&host.fleet(), pods)?, ["basics-late", "basics-twin"]);
        wait_equal(host, west, pods)?;
    }
    Ok(())
}

#[test]
fn unknown_fields_odd_text_and_64_bit_integers_survive_a_list_and_a_watch() -> Result<()> {
    let [east, _] = shared_pair()?;
    let widgets = Widgets::install("fidelity", east)?;
    let spec = json!({
        "largest": i64::MAX, "smallest": i64::MIN, "odd": (1u64 << 53) + 1, "fraction": 0.1, "nothing": [null, {}, []],
        "text": "\"}]\\ \n\u{0} <é😀>", "metadata": {"resourceVersion": "not ours"}, "large": "x".repeat(1 << 20),
    });
    widgets.create(east, "listed", spec.clone())?;
    let hosts = on_both_backends(Host::builder().member(east).sync(&widgets.resource))?;
    hosts.iter().try_for_each(|host| host.wait_synced("east", &widgets.resource))?;
    widgets.create(east, "watched", spec.clone())?;
    for host in &hosts {
        wait_equal(host, east, &widgets.path)?;
        for name in ["listed", "watched"] {
            let path = format!("{}/{name}", widgets.path);
            let mirrored = host.cluster("east").get(&path)?;
            let real = east.api().get(&path)?;
            assert!(mirrored["spec"] == spec, "the spec of {name} differs");
            let source_version =
                &mirrored["metadata"]["annotations"]["moorline.io/source-resource-version"];
            assert_eq!(*source_version, real["metadata"]["resourceVersion"]);
        }
    }
    widgets.delete(east, "listed")?;
    widgets.delete(east, "watched")
}

#[test]
fn a_streaming_list_is_tried_first_and_pages_follow_only_if_the_member_refuses() -> Result<()> {
    let [east, _] = shared_pair()?;
    let widgets = Widgets::install("streaming", east)?;
    widgets.create_all(east, &["a", "b"])?;
    // An API server on an old etcd refuses, with an event.
    let streaming = format!(
        "{}?sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true",
        widgets.path
    );
    let refuses =
        eventually("its cache is ready", || east.api().watch(&streaming))?.event()?.kind == "ERROR";
    println!("the member refuses streaming lists: {refuses}");
    let member = as_reader(east, "streaming")?;
    let host = Host::builder()
        .member(member)
        .sync(&widgets.resource)
        .tuning("list", "streaming")
        .start()?;
    host.wait_synced("east", &widgets.resource)?;
    assert_eq!(names(&host.fleet(), &widgets.path)?, ["a", "b"]);
    widgets.delete(east, "a")?;
    wait_equal(&host, east, &widgets.path)?;

    let mut lists = requests_of(east, "streaming")?;
    lists.retain(|request| request.resource == "widgets" && request.is_relist());
    let verbs: Vec<_> = lists.iter().map(|request| request.verb.as_str()).collect();
    assert_eq!(verbs, if refuses { &["watch", "list"][..] } else { &["watch"] });
    Ok(())
}

#[test]
#[ignore = "slow: creates 2,100 objects"]
fn a_long_list_comes_from_the_members_cache_unless_it_has_none() -> Result<()> {
    for has_cache in [true, false] {
        let cluster = Cluster::builder("long").reporting_progress();
        let cluster = cluster.flag(&format!("--watch-cache={has_cache}")).start()?;
        for number in 0..2100 {
            let map = objects::config_map(&format!("map-{number}"), json!({}));
            cluster.api().create("/api/v1/namespaces/default/configmaps", &map)?;
        }
        let host = Host::builder().member(as_reader(&cluster, "long")?).sync("configmaps");
        // The cache lags for up to a second after each write of another resource.
        eventually("a first sync takes the cheapest way", || {
            let before = requests_of(&cluster, "long")?.len();
            let host = host.start()?;
            host.wait_synced("long", "configmaps")?;
            wait_equal(&host, &cluster, "/api/v1/configmaps")?;
            let requests = requests_of(&cluster, "long")?.split_off(before);
            let later_pages = requests.iter().filter(|it| it.parameter("continue").is_some());
            let later_pages = later_pages.filter(|it| !it.is_audit()).count();
            ensure!((later_pages == 0) == has_cache, "it asked for {later_pages} later pages");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "slow: installs Kubernetes 1.30, the last that streams lists on any etcd"]
fn a_streaming_list_needs_no_list_request() -> Result<()> {
    let cluster = Cluster::builder("streams").version("1.30.3").reporting_progress();
    let cluster = cluster.flag("--feature-gates=WatchList=true").start()?;
    let host = Host::builder().member(as_reader(&cluster, "streams")?).sync("configmaps");
    let host = host.tuning("list", "streaming").start()?;
    host.wait_synced("streams", "configmaps")?;
    cluster.api().create(
        "/api/v1/namespaces/default/configmaps",
        &objects::config_map("later", json!({})),
    )?;
    wait_equal(&host, &cluster, "/api/v1/configmaps")?;
    let mut lists = requests_of(&cluster, "streams")?;
    lists.retain(|request| request.resource == "configmaps" && request.is_relist());
    assert!(matches!(&lists[..], [only] if only.verb == "watch"), "{lists:?}");
    Ok(())
}

#[test]
fn by_default_all_but_secrets_events_and_leases_is_mirrored_and_members_are_only_read() -> Result<()>
{
    let [_, west] = shared_pair()?;
    let host = Host::builder().member(as_reader(west, "defaults")?).start()?;
    host.wait_synced(
        "west",
        "pods,namespaces,deployments.apps,clusterroles.rbac.authorization.k8s.io",
    )?;
    wait_equal(&host, west, "/apis/rbac.authorization.k8s.io/v1/clusterroles")?;
    for request in requests_of(west, "defaults")? {
        assert!(["get", "list", "watch"].contains(&request.verb.as_str()), "{request:?}");
        assert!(
            !["secrets", "events", "leases"].contains(&request.resource.as_str()),
            "{request:?}"
        );
    }
    assert_eq!(host.fleet().raw("/api/v1/secrets")?.status, 404);
    Ok(())
}
