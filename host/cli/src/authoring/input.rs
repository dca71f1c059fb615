//! The objects and members that an author tries a plugin on.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use moorline_core::object::Object;
use moorline_core::yaml;
use moorline_sandbox::wit::gate::Binding;
use moorline_sandbox::wit::{Header, Member};
use moorline_sdk::json::Json;
use serde_json::{Map, Value, json};

pub const SAMPLE: &str = include_str!("templates/pod.yaml");

const MAX_INPUT_BYTES: u64 = 64 << 20;

/// The objects in these files, in order. `-` is standard input.
pub fn read(files: &[PathBuf]) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for file in files {
        let found = text_of(file).and_then(|text| parse(&text));
        let shown = if file == "-" { "standard input".into() } else { file.to_string_lossy() };
        objects.extend(found.with_context(|| format!("cannot read objects from {shown}"))?);
    }
    ensure!(
        !objects.is_empty(),
        "the input holds no object; give it some, such as the output of `kubectl get pods -o yaml`"
    );
    Ok(objects)
}

fn text_of(file: &Path) -> Result<String> {
    let source: Box<dyn Read> = if file == "-" {
        ensure!(!io::stdin().is_terminal(), "it is a terminal; name a file, or pipe one in");
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(file)?)
    };
    let mut bytes = Vec::new();
    source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT_BYTES,
        "it is larger than the limit of {} MiB; split it",
        MAX_INPUT_BYTES >> 20
    );
    yaml::decode(&bytes)
}

/// Reads YAML documents or a series of JSON values. A list stands for its items.
pub fn parse(text: &str) -> Result<Vec<Object>> {
    let as_json: Result<Vec<Value>, _> =
        serde_json::Deserializer::from_str(text).into_iter().collect();
    let documents = as_json.or_else(|_| yaml::documents(text))?;
    let objects = documents.into_iter().flat_map(items_of).zip(1..).map(|(value, number)| {
        let object =
            Object::parse(value.to_string().into()).with_context(|| format!("object {number}"))?;
        let identity = object.identity();
        ensure!(
            !identity.api_version.is_empty() && !identity.kind.is_empty(),
            "object {number} lacks `apiVersion` or `kind`; add both"
        );
        Ok(object)
    });
    objects.collect()
}

fn items_of(mut document: Value) -> Vec<Value> {
    let kind =
        document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let (Some(kind), Some(items)) = (kind, document.get_mut("items").and_then(Value::as_array_mut))
    else {
        return vec![document];
    };
    let mut items = std::mem::take(items);
    // An API server leaves the type out of the items of a built-in kind.
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.entry("kind").or_insert_with(|| kind.as_str().into());
        item.entry("apiVersion").or_insert_with(|| document["apiVersion"].clone());
    }
    items
}

/// Reads `NAME` or `NAME,KEY=VALUE,...`.
pub fn member(text: &str) -> Result<Member, &'static str> {
    const FORM: &str = "write a name and then any labels, as in prod,region=eu";
    let mut parts = text.split(',');
    let name = parts.next().filter(|name| !name.is_empty() && !name.contains('=')).ok_or(FORM)?;
    let labels =
        parts.map(|label| label.split_once('=').map(|(key, value)| (key.into(), value.into())));
    let labels: std::collections::BTreeMap<_, _> = labels.collect::<Option<_>>().ok_or(FORM)?;
    Ok(Member { name: name.into(), labels: labels.into_iter().collect() })
}

/// The object if it is a binding, or else a binding, just scheduled, that has it as its template.
pub fn binding(object: &Object) -> Binding {
    let own = Header::from(object.identity());
    if own.group == "work.karmada.io" && own.kind.ends_with("ResourceBinding") {
        let moorline_sdk::Header { group, version, kind, namespace, name, uid } =
            moorline_sdk::predicate::Binding::from_json(object.json()).template;
        return Binding {
            header: own,
            object: object.json().into(),
            template: Header { group, version, kind, namespace, name, uid },
        };
    }
    let header = Header {
        group: "work.karmada.io".into(),
        version: "v1alpha2".into(),
        kind: if own.namespace.is_empty() { "ClusterResourceBinding" } else { "ResourceBinding" }
            .into(),
        namespace: own.namespace.clone(),
        name: format!("{}-{}", own.name, own.kind.to_lowercase()),
        uid: String::new(),
    };
    let labels = Json::new(object.json()).at(&["metadata", "labels"]);
    let labels: Map<_, _> =
        labels.and_then(|labels| serde_json::from_slice(labels.bytes()).ok()).unwrap_or_default();
    let binding = json!({
        "apiVersion": format!("{}/{}", header.group, header.version),
        "kind": header.kind,
        "metadata": {"namespace": header.namespace, "name": header.name, "generation": 1, "labels": labels},
        "status": {"schedulerObservedGeneration": 1},
        "spec": {"placement": {}, "resource": {
            "apiVersion": object.identity().api_version,
            "kind": own.kind,
            "namespace": own.namespace,
            "name": own.name,
            "uid": own.uid,
        }},
    });
    Binding { header, object: binding.to_string().into(), template: own }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_series_and_lists_give_the_same_objects() {
        let pod =
            |name| format!(r#"{{"apiVersion":"v1","kind":"Pod","metadata":{{"name":"{name}"}}}}"#);
        let a = pod("a");
        let b = pod("b");
        for text in [
            format!("{a}\n{b}"),
            format!("---\n{a}\n---\n# nothing\n---\n{b}\n"),
            format!("apiVersion: v1\nkind: List\nitems: [{a}, {b}]"),
            "{apiVersion: v1, kind: PodList, items: [metadata: {name: a}, metadata: {name: b}]}"
                .into(),
        ] {
            let objects = parse(&text).unwrap();
            assert_eq!(
                objects.iter().map(Object::json).collect::<Vec<_>>(),
                [a.as_bytes(), b.as_bytes()],
                "{text}"
            );
        }
    }

    #[test]
    fn what_is_not_an_object_is_refused_by_its_number() {
        for text in ["just words", "[1]", "metadata: {name: a}", "{kind: List, items: [7]}"] {
            let error = parse(&format!("{SAMPLE}---\n{text}")).unwrap_err();
            assert!(error.to_string().starts_with("object 2"), "{text}: {error}");
        }
    }

    #[test]
    fn a_template_and_its_binding_are_the_same_to_a_predicate() {
        let made = binding(&parse(SAMPLE).unwrap()[0]);
        assert_eq!((made.header.name.as_str(), made.template.kind.as_str()), ("web-pod", "Pod"));
        assert_eq!(binding(&Object::parse(made.object.clone().into()).unwrap()), made);
    }
}
