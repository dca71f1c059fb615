//! The built-in `prune` filter: removes bulky fields that nobody searches for.

mod cut;
mod path;

use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{Object, Result};
use path::Segment;
use serde::Deserialize;

const MANAGED_FIELDS: &str = "metadata.managedFields";
const LAST_APPLIED: &str =
    "metadata.annotations['kubectl.kubernetes.io/last-applied-configuration']";
const IDENTITY: [&str; 6] =
    ["apiVersion", "kind", "metadata", "metadata.namespace", "metadata.name", "metadata.uid"];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    managed_fields: bool,
    last_applied_configuration: bool,
    paths: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { managed_fields: true, last_applied_configuration: true, paths: Vec::new() }
    }
}

struct Prune {
    paths: Vec<Vec<Segment>>,
}

impl Transform for Prune {
    type Settings = Settings;

    fn new(mut settings: Settings) -> Result<Self> {
        settings.paths.extend(settings.managed_fields.then(|| MANAGED_FIELDS.into()));
        settings.paths.extend(settings.last_applied_configuration.then(|| LAST_APPLIED.into()));
        let parse = |text: &String| {
            let path = path::parse(text).map_err(|cause| format!("path `{text}`: {cause}"))?;
            if IDENTITY.iter().any(|field| path::parse(field).as_ref() == Ok(&path)) {
                return Err(format!(
                    "path `{text}` is part of an object's identity, which must stay; remove the path"
                ));
            }
            Ok(path)
        };
        Ok(Self { paths: settings.paths.iter().map(parse).collect::<Result<_, _>>()? })
    }

    fn apply(&self, object: &Object, _: &Context) -> Result<Verdict> {
        Ok(cut::without(object.json().bytes(), &self.paths)?
            .map_or(Verdict::Unchanged, Verdict::Replace))
    }
}

moorline_sdk::export_transform!(Prune);

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn prune(settings: Value) -> Result<Prune> {
        Prune::new(moorline_sdk::parse_settings(&settings.to_string())?)
    }

    fn check(settings: Value, object: &Value, want: Option<Value>) {
        let prune = prune(settings).unwrap();
        for text in [format!("{object}"), format!("{object:#}\n")] {
            let got = match prune.apply(&Object::from_json(text), &Context::inbound("a")).unwrap() {
                Verdict::Replace(json) => Some(serde_json::from_slice(&json).unwrap()),
                _ => None,
            };
            assert_eq!(got, want, "{object}");
        }
    }

    #[test]
    fn each_default_can_be_switched_off() {
        let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "{\"a\":1}"});
        let object = json!({"metadata": {"annotations": applied, "managedFields": [{}], "name": "a"}, "spec": 1});
        check(json!({}), &object, Some(json!({"metadata": {"name": "a"}, "spec": 1})));
        let want = json!({"metadata": {"managedFields": [{}], "name": "a"}, "spec": 1});
        check(json!({"managedFields": false}), &object, Some(want));
        let want = json!({"metadata": {"annotations": applied, "name": "a"}, "spec": 1});
        check(json!({"lastAppliedConfiguration": false}), &object, Some(want));
        check(json!({"managedFields": false, "lastAppliedConfiguration": false}), &object, None);
    }

    #[test]
    fn any_subset_of_entries_or_elements_can_go() {
        for chosen in 1..16 {
            let (gone, kept): (Vec<_>, Vec<_>) = (0..4).partition(|index| chosen >> index & 1 == 1);
            let shape = |indexes: &[i32]| {
                let map: Value =
                    indexes.iter().map(|index| (format!("k{index}"), *index)).collect();
                json!({"list": indexes, "map": map, "rest": true})
            };
            let paths: Vec<_> = gone
                .iter()
                .flat_map(|index| [format!("list[{index}]"), format!("map.k{index}")])
                .collect();
            check(json!({"paths": paths}), &shape(&[0, 1, 2, 3]), Some(shape(&kept)));
        }
    }

    #[test]
    fn a_wildcard_reaches_every_element_and_passes_over_other_shapes() {
        let object = json!({"c": [{"env": 1, "x": 1}, 7, {"env": [], "x": 2}, {}], "env": 1});
        let want = json!({"c": [{}, 7, {"x": 2}, {}], "env": 1});
        check(
            json!({"paths": ["c[].env", "c[0].x", "c.env", "env[*]", "env.x"]}),
            &object,
            Some(want),
        );
    }

    #[test]
    fn what_stays_keeps_its_exact_text() {
        let object = Object::from_json(
            r#"{"metadata":{"managedFields":[],"n":1.50},"big":18446744073709551617}"#,
        );
        let got = prune(json!({})).unwrap().apply(&object, &Context::inbound("a")).unwrap();
        assert_eq!(
            got,
            Verdict::Replace(br#"{"metadata":{"n":1.50},"big":18446744073709551617}"#.into())
        );
    }

    #[test]
    fn a_bad_path_is_refused_by_name() {
        for path in ["", "a..b", "a.", "a[", "a[x]", "a['b", "a[0]b", "metadata['name']", "kind"] {
            let error = prune(json!({"paths": [path]})).err().expect(path).to_string();
            assert!(error.starts_with(&format!("path `{path}`")), "{error}");
        }
    }
}
