//! Replays the answers recorded from Clusterpedia: status, items, order, paging fields and columns.

use anyhow::Result;
use moorline_tests::{Host, objects};
use serde_json::{Value, json};

use super::fixture::{RESOURCES, fixture};
use super::{BACKENDS, each, synced};

#[test]
fn every_recorded_answer_is_ours_on_every_backend() -> Result<()> {
    let fixture = fixture()?;
    let mut cases = include_str!("../data/search/answers.jsonl").to_owned();
    for (object, uid) in &fixture.uids {
        cases = cases.replace(&format!("{{uid:{object}}}"), uid);
    }
    let cases: Vec<Value> = cases.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert_eq!(cases.len(), 128);
    assert!(cases.iter().all(|case| !case["path"].to_string().contains("{uid:")));

    let mut differences = Vec::new();
    for backend in BACKENDS {
        let host = synced(Host::builder().storage(backend), &fixture.members(), RESOURCES)?;
        for case in &cases {
            let ours = replay(&host, case)?;
            let compared = ours.as_object().into_iter().flatten();
            for (key, ours) in
                compared.filter(|(key, ours)| case.get(key).is_some_and(|theirs| theirs != *ours))
            {
                differences.push(format!(
                    "{backend}: {}: {key} is {ours}, not {}",
                    case["why"], case[key]
                ));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

/// Our answer, under the keys of a case.
fn replay(host: &Host, case: &Value) -> Result<Value> {
    let path = text(&case["path"]);
    let accept = case["accept"].as_str().unwrap_or("application/json");
    let answer = host.api().accepting(accept).raw(path)?;
    if answer.status != 200 {
        return Ok(json!({"status": answer.status}));
    }
    let body = answer.json()?;
    let asked_kind = accept.split(';').find_map(|parameter| parameter.strip_prefix("as="));
    assert!(asked_kind.is_none_or(|kind| body["kind"] == kind), "{path} is a {}", body["kind"]);

    let mut items: Vec<_> = if body["kind"] == "Table" {
        each(&body["rows"]).map(|row| row_name(path, &body["columnDefinitions"], row)).collect()
    } else {
        let is_one = body.get("items").is_none() && body["kind"] != "CollectionResource";
        let objects: Vec<_> = if is_one { vec![&body] } else { each(&body["items"]).collect() };
        if asked_kind.is_some() || path.contains("onlyMetadata") {
            for object in &objects {
                let keys: Vec<_> =
                    object.as_object().into_iter().flat_map(|object| object.keys()).collect();
                assert_eq!(keys.len(), 3, "{path} gave {keys:?}");
            }
        }
        objects.into_iter().map(|object| item_name(path, object)).collect()
    };
    if case["ordered"] != true {
        items.sort();
    }
    let paging = if body["kind"] == "CollectionResource" { &body } else { &body["metadata"] };
    let columns: Vec<_> = each(&body["columnDefinitions"]).map(|column| &column["name"]).collect();
    Ok(json!({
        "status": 200, "items": items, "columns": columns,
        "continue": paging["continue"], "remaining": paging["remainingItemCount"],
    }))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn item_name(path: &str, object: &Value) -> String {
    let kind = Some(text(&object["kind"])).filter(|kind| *kind != "PartialObjectMetadata");
    let kind = kind.unwrap_or_else(|| kind_in(path));
    let namespace = text(&object["metadata"]["namespace"]);
    format!("{}/{kind}/{namespace}/{}", objects::member(object), objects::name(object))
}

/// From the cells, where the table has them.
fn row_name(path: &str, columns: &Value, row: &Value) -> String {
    let cell = |name: &str| {
        Some(text(&row["cells"][each(columns).position(|column| column["name"] == name)?]))
    };
    let kind = cell("Kind").unwrap_or_else(|| kind_in(path));
    let namespace = cell("Namespace").unwrap_or(text(&row["object"]["metadata"]["namespace"]));
    [cell("Cluster").unwrap_or_default(), kind, namespace, cell("Name").unwrap_or_default()]
        .join("/")
}

fn kind_in(path: &str) -> &'static str {
    let kinds = ["Pod", "Service", "ConfigMap", "Deployment", "Widget"];
    kinds
        .into_iter()
        .find(|kind| path.contains(&format!("/{}s", kind.to_lowercase())))
        .unwrap_or("?")
}
