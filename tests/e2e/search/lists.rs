//! Selectors, order, paging and formats, on both backends.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use moorline_tests::{Api, Host, escape, eventually, objects};
use serde_json::{Value, json};

use super::fixture::{fixture, host, hosts};
use super::{
    BACKENDS, COLLECTIONS, TABLE, assert_refused, each, found, pair_with, place, synced, url,
};

const WIDGETS: &str = "/apis/example.com/v1/widgets";

#[test]
fn a_field_selector_takes_arrays_numbers_booleans_and_plain_text() -> Result<()> {
    for host in hosts()? {
        for (selector, want) in [
            ("spec.ports[]=443", &["m1/shop/store"][..]),
            ("spec.ports[0]=80", &["m1/shop/store"]),
            ("spec.ports[0]=443", &[]),
            ("spec.size>9", &["m1/shop/web", "m2/shop/store"]),
            ("spec.ratio<1", &["m2/shop/store"]),
            ("spec.offset<-1", &["m1/infra/gauge"]),
            ("spec.enabled=false", &["m1/shop/web", "m2/shop/spare"]),
            ("spec.enabled=0", &[]),
            ("spec.color in (green,Red)", &["m1/infra/gauge", "m2/shop/store"]),
            ("spec.color='red'", &["m1/blog/plain"]),
            ("spec.color=re%", &[]),
            ("spec.color=r_d", &[]),
            ("spec.color=x';--", &[]),
        ] {
            assert_eq!(
                found(&host.fleet(), &format!("{WIDGETS}?fieldSelector={selector}"))?,
                want,
                "{selector}"
            );
        }
        for (search, want) in [
            ("fieldSelector=spec.containers[].image=example.com/db:1", &["m1/shop/db-0"][..]),
            ("labelSelector=internalstorage.clusterpedia.io/fuzzy-name=b-0", &["m1/shop/db-0"]),
            ("labelSelector=internalstorage.clusterpedia.io/fuzzy-name=b_0", &[]),
            ("names=db-_,db%,db-0'", &[]),
            (
                "names=logs-1&labelSelector=search.clusterpedia.io/clusters notin (m1)",
                &["m2/infra/logs-1"],
            ),
        ] {
            assert_eq!(found(&host.fleet(), &format!("/api/v1/pods?{search}"))?, want, "{search}");
        }
        assert_eq!(place(&host.cluster("m1").get("/api/v1/namespaces/shop")?), "m1//shop");
    }
    Ok(())
}

#[test]
fn a_json_path_orders_numbers_as_numbers_and_ties_by_key() -> Result<()> {
    for host in hosts()? {
        for order in [".spec.size desc", "JSON_EXTRACT(object,'$.spec.size') desc"] {
            let search = format!("{WIDGETS}?names=store,web,spare&orderby={order}");
            let want = ["m2/shop/store", "m1/shop/web", "m1/shop/store", "m2/shop/spare"];
            assert_eq!(found(&host.fleet(), &search)?, want, "{order}");
        }
        let tied = found(&host.fleet(), "/api/v1/pods?names=web-1&orderby=status.phase desc")?;
        assert_eq!(tied, ["m1/blog/web-1", "m1/shop/web-1", "m2/shop/web-1"]);
        let by_revision = host.fleet().items("/api/v1/pods?orderby=resource_version")?;
        let revisions = by_revision.iter().map(objects::revision).collect::<Result<Vec<_>>>()?;
        assert!(revisions.len() == 16 && revisions.is_sorted(), "{revisions:?}");
    }
    Ok(())
}

/// Follows the tokens of a list or a collection, and checks each page's count against what then comes.
fn paged(api: &Api, search: &str, limit: usize) -> Result<Vec<Value>> {
    let first = url(&format!("{search}&limit={limit}&withRemainingCount=true"));
    let mut next = Some(first.clone());
    let mut items = Vec::new();
    let mut totals = Vec::new();
    while let Some(path) = next {
        let page = api.get(&path)?;
        let paging = if page["kind"] == "CollectionResource" { &page } else { &page["metadata"] };
        ensure!((1..=limit).contains(&each(&page["items"]).count()), "{path} gave {page}");
        items.extend(each(&page["items"]).cloned());
        totals.push(items.len() as u64 + paging["remainingItemCount"].as_u64().context("a count")?);
        next =
            paging["continue"].as_str().map(|token| format!("{first}&continue={}", escape(token)));
    }
    ensure!(totals.iter().all(|&total| total == items.len() as u64), "{search} counted {totals:?}");
    Ok(items)
}

#[test]
fn pages_add_up_to_the_whole_list_in_any_order_and_across_types() -> Result<()> {
    let any = format!("{COLLECTIONS}/any?groups=*&names=web,web-1,logs,gauge");
    for host in hosts()? {
        let pods = (host.fleet(), "/api/v1/pods?labelSelector=app".to_owned());
        for (api, search) in [pods, (host.api().clone(), any.clone())] {
            for order in
                ["", "name desc", "created_at", "namespace,resource_version desc", "status.phase"]
            {
                let search = format!("{search}&orderby={order}");
                let whole = api.items(&url(&search))?;
                assert!(whole.len() > 10, "{search}");
                for limit in [1, 4] {
                    assert_eq!(paged(&api, &search, limit)?, whole, "{search} by {limit}");
                }
                let skipped = api.items(&url(&format!("{search}&continue=3&limit=5")))?;
                assert_eq!(skipped, whole[3..8], "{search}");
            }
        }
        let members =
            paged(host.api(), "/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters?pretty=0", 1)?;
        assert_eq!(members.iter().map(objects::name).collect::<Vec<_>>(), ["m1", "m2"]);
    }
    Ok(())
}

#[test]
fn pages_share_one_snapshot_until_it_expires() -> Result<()> {
    for backend in BACKENDS {
        let namespace = format!("snapshot-{backend}");
        let [east, _] = pair_with(&namespace)?;
        let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
        for name in ["a", "b", "d"] {
            east.api().create(&maps, &objects::config_map(name, json!({"v": "old"})))?;
        }
        let [host, forgetful] = ["5m", "1s"].map(|history| {
            synced(
                Host::builder().storage(backend).tuning("history", history),
                &[east],
                "configmaps",
            )
        });
        let host = host?;
        let forgetful = forgetful?;
        let second_page = |host: &Host| {
            let first = host.fleet().get(&format!("{maps}?limit=1"))?;
            let token = first["metadata"]["continue"].as_str().context("a token")?;
            anyhow::Ok((objects::revision(&first)?, format!("{maps}?continue={}", escape(token))))
        };
        let (revision, rest) = second_page(&host)?;
        let (old, stale) = second_page(&forgetful)?;

        east.api().delete(&format!("{maps}/b"))?;
        east.api().patch(&format!("{maps}/d"), &json!({"data": {"v": "new"}}))?;
        east.api().create(&maps, &objects::config_map("c", json!({})))?;
        eventually("the changes are mirrored", || host.cluster("east").get(&format!("{maps}/c")))?;

        let page = host.fleet().get(&rest)?;
        let seen: Vec<_> = each(&page["items"])
            .map(|map| json!([map["metadata"]["name"], map["data"]["v"]]))
            .collect();
        assert_eq!(seen, [json!(["b", "old"]), json!(["d", "old"])]);
        assert_eq!(objects::revision(&page)?, revision);
        let exact = format!("{maps}?resourceVersion={revision}&resourceVersionMatch=Exact");
        assert_eq!(host.fleet().items(&exact)?[1]["metadata"]["name"], "b");

        eventually("the history is compacted", || {
            ensure!(forgetful.fleet().raw(&stale)?.status != 200);
            Ok(())
        })?;
        assert_refused(forgetful.fleet().raw(&stale), 410, "continue token");
        let expired = forgetful.fleet().watch(&format!("{maps}?resourceVersion={old}"))?.event()?;
        assert_eq!((expired.kind.as_str(), &expired.object["code"]), ("ERROR", &json!(410)));
        assert_eq!(expired.object["reason"], "Expired");

        assert_refused(host.fleet().raw(&stale), 400, "continue");
        assert_refused(host.fleet().raw(&format!("{rest}&orderby=name")), 400, "continue");
    }
    Ok(())
}

#[test]
fn events_are_injected_into_the_object_that_they_are_about() -> Result<()> {
    let messages = |object: &Value| -> Result<Vec<Value>> {
        let text = object["metadata"]["annotations"]["shadow.clusterpedia.io/events"].as_str();
        let events: Value = serde_json::from_str(text.unwrap_or("[]"))?;
        Ok(each(&events).map(|event| event["message"].clone()).collect())
    };
    for host in hosts()? {
        let listed = host.fleet().items("/api/v1/pods?names=web-1&injectEvents=true")?;
        let listed = listed.iter().map(messages).collect::<Result<Vec<_>>>()?;
        assert_eq!(listed, [vec![], vec![json!("pulled in m1")], vec![json!("pulled in m2")]]);
        let one = "/api/v1/namespaces/shop/pods/web-1";
        let [with, without] =
            ["?injectEvents=true&onlyMetadata=true", ""].map(|query| format!("{one}{query}"));
        assert_eq!(messages(&host.cluster("m2").get(&with)?)?, ["pulled in m2"]);
        assert!(messages(&host.cluster("m2").get(&without)?)?.is_empty());
    }
    Ok(())
}

#[test]
fn yaml_and_gzip_hold_what_json_does() -> Result<()> {
    let host = host()?;
    let workloads = format!("{COLLECTIONS}/workloads");
    for (api, path) in [
        (host.fleet(), WIDGETS),
        (host.fleet(), "/api/v1/pods?names=none"),
        (host.cluster("m1"), "/api/v1/namespaces/shop/pods/web-1"),
        (host.fleet(), "/apis"),
        (host.api().clone(), &workloads),
        (host.api().clone(), COLLECTIONS),
    ] {
        let yaml = api.accepting("application/yaml").raw(path)?;
        assert_eq!(yaml.header("content-type"), Some("application/yaml"));
        assert!(!yaml.body.starts_with(b"{"), "{path}");
        assert_eq!(serde_saphyr::from_slice::<Value>(&yaml.body)?, api.get(path)?, "{path}");
    }
    let packed = host.fleet().with_header("accept-encoding", "gzip").raw("/api/v1/pods")?;
    assert_eq!(packed.header("content-encoding"), Some("gzip"));
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&packed.body[..]).read_to_end(&mut unpacked)?;
    assert_eq!(unpacked, host.fleet().raw("/api/v1/pods")?.body);
    Ok(())
}

#[test]
fn a_table_is_the_members_own_after_a_cluster_column() -> Result<()> {
    let [m1, _] = fixture()?.members();
    let host = host()?;
    for path in ["/api/v1/nodes", "/api/v1/pods", "/apis/apps/v1/deployments", WIDGETS] {
        // Ages move on between the two requests.
        eventually("both tables agree", || {
            let theirs = m1.api().accepting(TABLE).get(path)?;
            let ours = host.cluster("m1").accepting(TABLE).get(path)?;
            let cells = |row: &Value| each(&row["cells"]).cloned().collect::<Vec<_>>();
            let want: Vec<_> =
                each(&theirs["rows"]).map(|row| [vec![json!("m1")], cells(row)].concat()).collect();
            ensure!(
                each(&ours["rows"]).map(cells).eq(want),
                "{} against {}",
                ours["rows"],
                theirs["rows"]
            );
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn the_config_file_adds_collections_after_the_built_in_ones() -> Result<()> {
    let edge = json!([{"name": "edge", "resources": ["services", "*.example.com"]}]);
    let host = fixture()?.host(Host::builder().config("collections", edge))?;
    let listed = host.api().items(COLLECTIONS)?;
    assert_eq!(
        listed.iter().map(objects::name).collect::<Vec<_>>(),
        ["any", "workloads", "kuberesources", "edge"]
    );

    let edge = host.api().get(&format!("{COLLECTIONS}/edge?namespaces=infra"))?;
    let items: Vec<_> = each(&edge["items"]).map(place).collect();
    assert_eq!(
        items,
        ["m2/infra/metrics", "m1/infra/gauge", "m2/infra/gauge"],
        "m2 has its widget at two versions"
    );
    assert_eq!(
        edge["resourceTypes"][0],
        json!({"group": "", "version": "v1", "kind": "Service", "resource": "services"})
    );
    let empty = host.api().get(&format!("{COLLECTIONS}/kuberesources?names=gauge"))?;
    assert!(empty.get("items").is_none() && empty["resourceTypes"].is_null(), "{empty}");
    Ok(())
}
