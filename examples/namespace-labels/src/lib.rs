//! Copies labels from each pod's namespace. When the namespace is relabelled, the host filters its pods again.

use moorline_sdk::lookup::Lookup;
use moorline_sdk::transform::{Context, Direction, Transform, Verdict};
use moorline_sdk::{GroupKind, Object, Result, counters};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

#[derive(Deserialize)]
struct NamespaceLabels {
    labels: Vec<String>,
}

impl Transform for NamespaceLabels {
    type Settings = Self;

    fn settings_schema() -> Option<&'static str> {
        Some(
            r#"{"type": "object", "required": ["labels"],
                "properties": {"labels": {"type": "array", "minItems": 1, "items": {"type": "string"}}}}"#,
        )
    }

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("", "Pod")]
    }

    fn directions() -> Vec<Direction> {
        vec![Direction::Inbound]
    }

    fn new(settings: Self) -> Result<Self> {
        Ok(settings)
    }

    fn apply(&self, pod: &Object, context: &Context) -> Result<Verdict> {
        let namespaces = Lookup::member(&context.member.name, "v1", "Namespace").metadata_only();
        // The mirror may get a pod before its namespace. The host then calls again.
        let Some(namespace) = namespaces.get(&pod.header.namespace)? else {
            return Ok(Verdict::Unchanged);
        };
        let label = |key: &String| Some((key.clone(), namespace.label(key)?.into()));
        let copied: Map<_, _> = self.labels.iter().filter_map(label).collect();
        if copied.is_empty() {
            return Ok(Verdict::Unchanged);
        }
        counters::add("labelled", 1);
        // Only the metadata is parsed, which takes a fraction of the time.
        let mut parts: BTreeMap<&str, &RawValue> = pod.parse()?;
        let mut metadata: Value = serde_json::from_str(parts["metadata"].get())?;
        copied.into_iter().for_each(|(key, value)| metadata["labels"][key] = value);
        let metadata = serde_json::value::to_raw_value(&metadata)?;
        parts.insert("metadata", &metadata);
        Verdict::replace(&parts)
    }
}

moorline_sdk::export_transform!(NamespaceLabels);
