//! Watches, on both backends.

use anyhow::Result;
use moorline_tests::{Cluster, Event, Host, eventually, objects, shared_pair};
use serde_json::json;

use super::{BACKENDS, METADATA, TABLE, assert_refused, pair_with, place, synced, url};

const STREAMED: &str =
    "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

/// Runs `test` on each backend with the path of the ConfigMaps in a namespace of its own.
fn on_each_backend(
    name: &str,
    test: impl Fn(&Host, [&Cluster; 2], &str) -> Result<()>,
) -> Result<()> {
    for backend in BACKENDS {
        let namespace = format!("{name}-{backend}");
        let pair = pair_with(&namespace)?;
        let host = synced(
            Host::builder().storage(backend).tuning("bookmarkInterval", "200ms"),
            &pair,
            "configmaps",
        )?;
        test(&host, pair, &format!("/api/v1/namespaces/{namespace}/configmaps"))?;
    }
    Ok(())
}

fn create(host: &Host, member: &Cluster, maps: &str, name: &str, size: &str) -> Result<()> {
    let map =
        objects::labelled(objects::config_map(name, json!({"size": size})), json!({"app": "web"}));
    member.api().create(maps, &map)?;
    eventually("it is mirrored", || {
        host.cluster(member.name()).get(&format!("{maps}/{name}")).map(drop)
    })
}

#[test]
fn every_filter_holds_on_a_watch_and_an_object_that_leaves_it_is_deleted() -> Result<()> {
    on_each_backend("watch-filters", |host, [east, west], maps| {
        create(host, east, maps, "item-old", "9")?;
        let search = format!(
            "{maps}?clusters=east&since=2001-01-01&fieldSelector=data.size>5\
             &labelSelector=app=web,internalstorage.clusterpedia.io/fuzzy-name=item"
        );
        let mut watch = host.fleet().watch(&url(&search))?;
        create(host, west, maps, "item-elsewhere", "9")?;
        create(host, east, maps, "misnamed", "9")?;
        create(host, east, maps, "item-small", "1")?;
        let small = format!("{maps}/item-small");
        let mut events = vec![watch.event()?];
        for patch in [
            json!({"data": {"size": "6"}}),
            json!({"data": {"size": "7"}}),
            json!({"metadata": {"labels": null}}),
        ] {
            east.api().patch(&small, &patch)?;
            events.push(watch.event()?);
        }
        let summaries: Vec<_> = events.iter().map(Event::summary).collect();
        assert_eq!(
            summaries,
            ["ADDED item-old", "ADDED item-small", "MODIFIED item-small", "DELETED item-small"]
        );
        let revisions = events
            .iter()
            .map(|event| objects::revision(&event.object))
            .collect::<Result<Vec<_>>>()?;
        assert!(revisions.is_sorted_by(|earlier, later| earlier < later), "{revisions:?}");

        let mut resumed =
            host.fleet().watch(&url(&format!("{search}&resourceVersion={}", revisions[1])))?;
        assert_eq!([resumed.event()?, resumed.event()?], events[2..]);
        Ok(())
    })
}

#[test]
fn a_deletion_arrives_whole_at_a_new_revision_in_every_form() -> Result<()> {
    on_each_backend("watch-forms", |host, [east, _], maps| {
        create(host, east, maps, "doomed", "3")?;
        let listed = objects::revision(&host.fleet().get(maps)?)?;
        east.api().delete(&format!("{maps}/doomed"))?;
        let deletion = |accept| {
            let path = format!("{maps}?resourceVersion={listed}&includeObject=Object");
            let event = host.fleet().accepting(accept).watch(&path)?.event()?;
            assert_eq!(event.kind, "DELETED");
            assert!(objects::revision(&event.object)? > listed);
            anyhow::Ok(event.object)
        };
        let whole = deletion("application/json")?;
        let partial = deletion(METADATA)?;
        let table = deletion(TABLE)?;
        assert_eq!(whole["data"]["size"], "3");
        let metadata = &whole["metadata"];
        assert_eq!(
            partial,
            json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": metadata})
        );
        assert_eq!(table["rows"][0]["object"], whole);
        assert_eq!(
            (&table["columnDefinitions"][0]["name"], &table["rows"][0]["cells"][0]),
            (&json!("Cluster"), &json!("east"))
        );
        Ok(())
    })
}

#[test]
fn initial_events_end_with_a_bookmark_and_a_quiet_watch_gets_more() -> Result<()> {
    on_each_backend("watch-initial", |host, [east, west], maps| {
        let end = host.fleet().watch(&format!("{maps}?{STREAMED}"))?.event()?;
        let metadata = json!({
            "resourceVersion": end.object["metadata"]["resourceVersion"],
            "annotations": {"k8s.io/initial-events-end": "true"},
        });
        assert_eq!(end.kind, "BOOKMARK");
        assert_eq!(
            end.object,
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        );

        create(host, east, maps, "same", "1")?;
        create(host, west, maps, "same", "1")?;
        let mut watch = host.fleet().watch(&format!("{maps}?names=same&{STREAMED}"))?;
        let initial = watch.until(|event| event.kind == "BOOKMARK")?;
        assert_eq!(
            initial.iter().map(|event| objects::member(&event.object)).collect::<Vec<_>>(),
            ["east", "west", ""]
        );

        create(host, east, maps, "unwatched", "1")?;
        let unwatched =
            objects::revision(&host.cluster("east").get(&format!("{maps}/unwatched"))?)?;
        let quiet = watch.until(|event| {
            objects::revision(&event.object).is_ok_and(|revision| revision >= unwatched)
        })?;
        assert!(quiet.iter().all(|event| event.kind == "BOOKMARK"), "{quiet:?}");

        let from_now = "sendInitialEvents=false&resourceVersionMatch=NotOlderThan";
        let mut later = host.cluster("west").watch(&format!("{maps}?{from_now}"))?;
        create(host, west, maps, "later", "1")?;
        assert_eq!(later.event()?.summary(), "ADDED later");
        Ok(())
    })
}

#[test]
fn a_watch_ends_cleanly_at_its_timeout_and_refuses_a_version_from_the_future() -> Result<()> {
    on_each_backend("watch-ends", |host, _, maps| {
        assert_eq!(host.fleet().watch(&format!("{maps}?timeoutSeconds=1"))?.read()?, None);
        let future = objects::revision(&host.fleet().get(maps)?)? + 1_000_000_000;
        for query in ["", "&watch=true", &format!("&watch=true&{STREAMED}")] {
            let answer = host.fleet().raw(&format!("{maps}?resourceVersion={future}{query}"))?;
            assert_eq!(
                answer.json()?["details"]["causes"][0]["reason"],
                "ResourceVersionTooLarge",
                "{query}"
            );
            assert_refused(Ok(answer), 504, "Too large resource version");
        }
        Ok(())
    })
}

#[test]
fn a_watch_ends_after_the_last_deletion_when_its_type_is_gone() -> Result<()> {
    let [east, _] = pair_with("watch-gone")?;
    east.install_crd(&objects::crd("gone.example.org", "Relic"))?;
    let relics = "/apis/gone.example.org/v1/namespaces/watch-gone/relics";
    east.api().create(relics, &objects::custom("gone.example.org", "Relic", "last"))?;
    let host = synced(
        Host::builder().tuning("bookmarkInterval", "50ms"),
        &[east],
        "relics.gone.example.org",
    )?;
    let mut watch = host.fleet().watch(relics)?;
    assert_eq!(watch.event()?.summary(), "ADDED last");
    east.api().delete(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/relics.gone.example.org",
    )?;
    watch.until(|event| event.summary() == "DELETED last")?;
    assert_eq!(watch.read()?, None);
    assert_refused(host.fleet().raw(relics), 404, "not mirrored");
    Ok(())
}

#[test]
fn the_hosts_own_objects_can_be_watched_and_shutdown_ends_a_watch_cleanly() -> Result<()> {
    let mut host = synced(Host::builder(), &shared_pair()?, "nodes")?;
    let mut watch =
        host.api().watch("/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters?names=west")?;
    assert_eq!(place(&watch.event()?.object), "//west");
    assert!(host.terminate()?.success());
    while let Some(event) = watch.read()? {
        assert_eq!(event.summary(), "MODIFIED west");
    }
    Ok(())
}

#[test]
fn a_watcher_that_does_not_read_is_closed_and_holds_up_nobody() -> Result<()> {
    let [east, _] = pair_with("watch-slow")?;
    let maps = "/api/v1/namespaces/watch-slow/configmaps";
    let limits = json!({"slowWatcher": "2s", "watchesPerCaller": 2});
    let host = synced(Host::builder().config("limits", limits), &[east], "configmaps")?;
    let mut slow = host.fleet().watch(maps)?;
    let mut keen = host.fleet().watch(maps)?;
    assert_refused(host.fleet().raw(&format!("{maps}?watch=true")), 429, "watchesPerCaller");

    // Until the sockets between the two are full, the host cannot tell.
    let large = |round: usize| {
        objects::config_map(
            "large",
            json!({"round": round.to_string(), "fill": "x".repeat(400_000)}),
        )
    };
    east.api().create(maps, &large(0))?;
    let mut rounds = 0;
    while !host.log().contains("slow watcher") {
        assert_eq!(keen.event()?.object["data"]["round"], rounds.to_string());
        rounds += 1;
        assert!(rounds < 1000, "the slow watcher is still open");
        east.api().patch(&format!("{maps}/large"), &large(rounds))?;
    }
    east.api().delete(&format!("{maps}/large"))?;
    let mut read = 0;
    while let Ok(Some(event)) = slow.read() {
        assert_eq!(event.object["data"]["round"], read.to_string(), "no event is skipped");
        read += 1;
    }
    assert!(read < rounds);

    drop(keen);
    let _both = eventually("both places are free", || {
        Ok([host.fleet().watch(maps)?, host.fleet().watch(maps)?])
    })?;
    Ok(())
}

#[test]
fn a_browser_watches_over_a_websocket_with_its_token_as_a_subprotocol() -> Result<()> {
    let [east, _] = pair_with("websocket")?;
    let maps = "/api/v1/namespaces/websocket/configmaps";
    let host = synced(Host::builder(), &[east], "configmaps")?;
    create(&host, east, maps, "before", "1")?;
    let context = host.cluster("east");
    for path in ["/healthz", "/livez", "/readyz"] {
        assert_eq!([context.raw(path)?.text(), host.fleet().raw(path)?.text()], ["ok"; 2]);
    }
    // Headlamp ends a field selector with a comma.
    let watch = format!("{maps}?watch=1&fieldSelector=metadata.name!=other,");
    let refusal = context.with_token("a-token-of-nobody's").websocket(&watch).err().unwrap();
    assert!(refusal.to_string().contains("401"), "{refusal}");
    let mut next = context.websocket(&watch)?;
    assert_eq!(objects::name(&next()?["object"]), "before");
    east.api().delete(&format!("{maps}/before"))?;
    assert_eq!(next()?["type"], "DELETED");
    Ok(())
}
