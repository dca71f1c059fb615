//! Our columns and cells against those of a real API server, for every kind that it lists.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use moorline_tables::{CrdColumn, Printer};
use moorline_tests::{Api, Cluster, eventually, objects};
use serde_json::{Map, Value, json};

const GADGET_COLUMNS: [(&str, &str); 23] = [
    ("string", ".spec.text"),
    ("integer", ".spec.size"),
    ("number", ".spec.ratio"),
    ("boolean", ".spec.enabled"),
    ("date", ".spec.time"),
    ("string", ".spec.size"),
    ("string", ".spec.dashed-name"),
    ("string", ".spec.list"),
    ("string", ".spec.list[*]"),
    ("string", ".spec.list[1]"),
    ("string", ".spec.list[-1]"),
    ("string", ".spec.list[1:]"),
    ("string", ".spec.list[2,0]"),
    ("string", ".spec['text']"),
    ("string", ".spec..leaf"),
    ("string", r".metadata.labels.example\.com/tier"),
    ("string", r".metadata.labels['example\.com/tier']"),
    ("string", r#".spec.parts[?(@.type=="Ready")].state"#),
    ("string", ".spec.parts[?(@.type != 'Ready')].state"),
    ("string", ".spec.parts[?(@.weight>2)].type"),
    ("string", ".spec.parts[?(@.weight==@.goal)].type"),
    ("string", ".spec.parts[?(@.deep)].deep.*"),
    ("string", ".spec.parts[?(@.type=='Absent')].state"),
];

#[test]
fn every_kind_prints_as_a_real_api_server_prints_it() -> Result<()> {
    let cluster = Cluster::start("printers")?;
    let api = cluster.api();
    let columns = GADGET_COLUMNS.iter().zip(0..).map(|((kind, path), number)| CrdColumn {
        name: format!("Column {number}"),
        r#type: kind.to_string(),
        priority: number % 2,
        json_path: path.to_string(),
        ..CrdColumn::default()
    });
    let columns: Vec<_> = columns.collect();
    let mut gadgets = objects::crd("example.com", "Gadget");
    gadgets["spec"]["versions"][0]["additionalPrinterColumns"] = json!(columns);
    cluster.install_crd(&gadgets)?;
    cluster.install_crd(&objects::crd("example.com", "Plain"))?;
    let types = listable_types(api)?;
    create_samples(api, &types)?;

    let mut differences = Vec::new();
    for listed in &types {
        let declared = match listed.kind.as_str() {
            "Gadget" => Some(&columns[..]),
            "Plain" => Some(&[][..]),
            _ => None,
        };
        let (group, version) =
            listed.api_version.split_once('/').unwrap_or(("", &listed.api_version));
        differences.extend(compare(
            api,
            listed,
            &Printer::new(group, version, &listed.kind, declared),
        )?);
    }
    assert!(types.len() >= 60, "discovery found only {} types", types.len());
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

struct Listed {
    api_version: String,
    plural: String,
    kind: String,
    namespaced: bool,
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version == "v1" { "api" } else { "apis" })
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn listable_types(api: &Api) -> Result<Vec<Listed>> {
    let groups = api.get("/apis")?;
    let versions = each(&groups["groups"]).flat_map(|group| each(&group["versions"]));
    let mut types = Vec::new();
    for api_version in versions.filter_map(|version| version["groupVersion"].as_str()).chain(["v1"])
    {
        let resources = api.get(&root(api_version))?;
        // Listing ComponentStatuses makes the API server probe fixed ports, which belong to no test.
        let wanted = |it: &&Value| {
            each(&it["verbs"]).any(|verb| verb == "list") && it["kind"] != "ComponentStatus"
        };
        types.extend(each(&resources["resources"]).filter(wanted).map(|resource| Listed {
            api_version: api_version.to_owned(),
            plural: resource["name"].as_str().unwrap_or_default().to_owned(),
            kind: resource["kind"].as_str().unwrap_or_default().to_owned(),
            namespaced: resource["namespaced"] == true,
        }));
    }
    Ok(types)
}

fn create_samples(api: &Api, types: &[Listed]) -> Result<()> {
    let samples: Map<String, Value> = serde_saphyr::from_str(include_str!("data/printed.yaml"))?;
    for (name, samples) in samples {
        let listed = types
            .iter()
            .find(|it| name == format!("{}/{}", it.api_version, it.plural))
            .context(name)?;
        let namespace = if listed.namespaced { "/namespaces/default" } else { "" };
        let collection = format!("{}{namespace}/{}", root(&listed.api_version), listed.plural);
        for mut object in each(&samples).cloned() {
            (object["apiVersion"], object["kind"]) =
                (json!(listed.api_version), json!(listed.kind));
            let path = format!("{collection}/{}", objects::name(&object));
            api.create(&collection, &object)?;
            if let Some(status) = object.get("status") {
                api.patch(&format!("{path}/status"), &json!({"status": status}))?;
            }
            if object["metadata"].get("finalizers").is_some() {
                api.delete(&path)?;
            }
        }
    }
    eventually("the APIService to be found dead", || {
        let service = api.get("/apis/apiregistration.k8s.io/v1/apiservices/v1.dead.example.com")?;
        service.pointer("/status/conditions/0").map(drop).context("it has no condition")
    })
}

fn compare(api: &Api, listed: &Listed, printer: &Printer) -> Result<Vec<String>> {
    let path = format!("{}/{}", root(&listed.api_version), listed.plural);
    let asked = Timestamp::now();
    let as_table = api.accepting("application/json;as=Table;g=meta.k8s.io;v=v1");
    let table = as_table.get(&format!("{path}?includeObject=Object"))?;
    let answered = Timestamp::now();

    let mut differences = Vec::new();
    let heads = |columns: &Value| -> Value {
        each(columns)
            .map(|it| json!([it["name"], it["type"], it["format"], it["priority"]]))
            .collect()
    };
    let ours = heads(&json!(printer.columns()));
    let theirs = heads(&table["columnDefinitions"]);
    if ours != theirs {
        differences.push(format!("{path}\n  ours   {ours}\n  theirs {theirs}"));
    }
    if each(&table["rows"]).count() == 0 {
        differences.push(format!("{path} has no sample"));
    }
    for row in each(&table["rows"]) {
        // The server read its clock at some moment of the request.
        let moments = (0..).map(|step| asked + SignedDuration::from_millis(500 * step));
        let mut moments = moments.take_while(|moment| *moment < answered).chain([answered]);
        // A server gives IPAddresses one cell more than they have columns.
        let theirs: Vec<_> = each(&row["cells"]).take(printer.columns().len()).cloned().collect();
        if !moments.any(|now| printer.cells(&row["object"], now) == theirs) {
            let ours = json!(printer.cells(&row["object"], answered));
            differences.push(format!("{path}\n  ours   {ours}\n  theirs {}", row["cells"]));
        }
    }
    Ok(differences)
}
