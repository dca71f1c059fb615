//! `moorline search`. The manual's examples cover its tables.

use anyhow::Result;
use moorline_tests::{Host, Process, objects, paths, stdout_of};
use serde_json::{Value, json};

use super::fixture::{fixture, host};
use super::{each, pair_with, place, synced};

fn search(host: &Host, line: &str) -> std::process::Command {
    host.command(&["search"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
}

#[test]
fn flags_become_search_options() -> Result<()> {
    let host = host()?;
    let uid = &fixture()?.uids["m1/ReplicaSet/shop/web-old"];
    for (line, want) in [
        ("po web-1 -c m1 -n blog,infra", &["m1/blog/web-1"][..]),
        ("pods -l app=web -l tier -f status.phase=Failed --since 2h", &["m1/shop/web-3"]),
        ("pods --before 2h", &[]),
        ("pod --name-contains web --name-contains 0", &["m2/shop/web-10"]),
        (&format!("pods -c m1 --owner-uid {uid}"), &["m1/shop/web-3"]),
        ("pods -c m2 --owner metrics --owner-type deploy --seniority 1", &["m2/infra/metrics-1"]),
        ("nodes --order-by name --offset 1 --limit 2", &["m2//node-1", "m1//node-2"]),
        ("widgets.v2.example.com gauge", &["m2/infra/gauge"]),
        ("svc,sts db", &["m1/shop/db", "m1/shop/db"]),
        ("workloads -n blog", &["m1/blog/web"]),
    ] {
        let json: Value =
            serde_json::from_str(&stdout_of(&mut search(host, &format!("{line} -o json")))?)?;
        assert_eq!(each(&json["items"]).map(place).collect::<Vec<_>>(), want, "{line}");
    }
    let yaml =
        stdout_of(&mut search(host, "pods web-1 -c m2 --only-metadata --inject-events -o yaml"))?;
    assert!(
        yaml.contains("kind: PodList") && yaml.contains("pulled in m2") && !yaml.contains("spec:"),
        "{yaml}"
    );
    Ok(())
}

#[test]
fn a_field_is_matched_by_substring_prefix_pattern_or_quoted_value() -> Result<()> {
    for (selector, want) in [
        ("metadata.name*=eb-10", "web-10"),
        ("metadata.name^=web-10", "web-10"),
        ("metadata.name^=eb-10", ""),
        (r"metadata.name~='^web-\d{2,3}$'", "web-10"),
        (r"metadata.name*='web-\d'", ""),
    ] {
        let line = format!("pods -f {selector} -o jsonpath={{.items[*].metadata.name}}");
        assert_eq!(stdout_of(&mut search(host()?, &line))?.trim(), want, "{selector}");
    }
    Ok(())
}

#[test]
fn a_csv_cell_stays_text_in_a_spreadsheet() -> Result<()> {
    let [east, _] = pair_with("search-csv")?;
    let event = json!({
        "metadata": {"name": "formula"},
        "involvedObject": {"kind": "Pod", "namespace": "search-csv", "name": "web"},
        "reason": "1/2",
        "message": "=SUM(1,2)",
    });
    east.api().create("/api/v1/namespaces/search-csv/events", &event)?;
    let host = synced(Host::builder(), &[east], "events")?;
    let found = stdout_of(&mut search(&host, "events -n search-csv -o csv"))?;
    assert!(found.contains(",'1/2,") && found.contains(r#","'=SUM(1,2)""#), "{found}");
    let count = ["count", "events", "-n", "search-csv", "--by", "message", "-o", "csv"];
    assert_eq!(stdout_of(&mut host.command(&count))?, "MESSAGE,COUNT\n\"'=SUM(1,2)\",1\n");
    Ok(())
}

#[test]
fn a_mistake_is_named() -> Result<()> {
    for (line, named) in [
        ("pdos", "did you mean `pods`"),
        ("pods -c m3", r#"cluster "m3""#),
        ("pods --order-by colour", "colour"),
        ("pods --owner web", "cluster must be specified"),
        ("workloads --watch", "only one type"),
    ] {
        let output = search(host()?, line).output()?;
        let said = String::from_utf8(output.stderr)?;
        assert!(!output.status.success() && said.contains(named), "{line}: {said}");
    }
    Ok(())
}

#[test]
fn a_watch_prints_each_change_and_fails_when_the_host_is_gone() -> Result<()> {
    let [east, west] = pair_with("search-watch")?;
    let maps = "/api/v1/namespaces/search-watch/configmaps";
    east.api().create(maps, &objects::config_map("first", json!({})))?;
    let mut host = synced(Host::builder(), &[east, west], "configmaps")?;
    let log = paths::scratch("search")?.join("output");
    let mut watch = Process::spawn(&mut search(&host, "cm -n search-watch --watch"), &log)?;
    watch.wait_for_line(&["ADDED", "east", "search-watch", "first"])?;
    west.api().create(maps, &objects::config_map("second", json!({})))?;
    watch.wait_for_line(&["ADDED", "west", "second"])?;
    east.api().delete(&format!("{maps}/first"))?;
    watch.wait_for_line(&["DELETED", "east", "first"])?;
    host.terminate()?;
    assert!(!watch.wait()?.success());
    assert_eq!(watch.log().matches("CLUSTER").count(), 1, "{}", watch.log());
    Ok(())
}
