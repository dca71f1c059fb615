//! Finds the lists in a policy that are written but empty, as when the last entry is commented out.
//!
//! Left out, each of these lists means "all". Written, it was meant to name some, so an empty one is a fault.

use serde_json::Value;

use crate::json::last_applied;
use crate::shape::Faults;

/// Each field that narrows a choice, with the fields beside it that make it needless.
pub const NARROWING_FIELDS: [(&str, &[&str]); 13] = [
    ("name", &["labelSelector"]),
    ("resourceSelectors", &[]),
    ("placement", &[]),
    ("targetCluster", &[]),
    ("targetClusters", &[]),
    ("clusterNames", &[]),
    ("clusterAffinity", &["clusterAffinities"]),
    ("clusterAffinities", &["clusterAffinity"]),
    ("staticWeightList", &["dynamicWeight"]),
    ("labelSelector", &["name", "clusterNames", "fieldSelector"]),
    ("fieldSelector", &["clusterNames", "labelSelector"]),
    ("matchLabels", &["matchExpressions"]),
    ("matchExpressions", &["matchLabels"]),
];

/// Below these, an empty list means "none", or is the author's own data.
const OTHER_FIELDS: [&str; 3] = ["suspension", "overriders", "values"];

/// `kubectl apply` sends an emptied field as a removal, so on a cluster only its annotation shows what was written.
pub(crate) fn check(policy: &Value, faults: &mut Faults) {
    let applied = last_applied(policy);
    for written in [&policy["spec"], &applied["spec"]] {
        walk(written, &policy["spec"], "spec", faults);
    }
}

fn walk(written: &Value, stored: &Value, path: &str, faults: &mut Faults) {
    for (index, entry) in written.as_array().into_iter().flatten().enumerate() {
        walk(entry, &stored[index], &format!("{path}[{index}]"), faults);
    }
    for (key, value) in written.as_object().into_iter().flatten() {
        let path = format!("{path}.{key}");
        // Elsewhere, `{}` is how one writes "all" on purpose.
        let is_empty = !is_filled(value) && (!value.is_object() || key == "matchLabels");
        match NARROWING_FIELDS.iter().find(|(field, _)| field == key) {
            Some((_, others)) if is_empty => {
                let is_narrowed =
                    others.iter().chain([&key.as_str()]).any(|field| is_filled(&stored[field]));
                if !is_narrowed && !faults.concern(&path) {
                    faults.add(&path, "is empty; fill it, or leave it out to choose all");
                }
            }
            _ if key == "matchLabels" => {
                let mut labels = value.as_object().into_iter().flatten();
                let is_unset =
                    labels.any(|(key, it)| it.is_null() && stored["matchLabels"][key].is_null());
                if is_unset && !faults.concern(&path) {
                    faults.add(
                        &path,
                        "has a label whose value is empty; fill it, or remove the label",
                    );
                }
            }
            _ if OTHER_FIELDS.contains(&key.as_str()) => {}
            _ => walk(value, &stored[key], &path, faults),
        }
    }
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(list) => !list.is_empty(),
        Value::Object(map) => !map.is_empty(),
        Value::Bool(_) | Value::Number(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::overrides::Override;
    use crate::policy::Policy;

    fn policy(placement: &Value) -> Value {
        let selectors = json!([{"apiVersion": "v1", "kind": "Secret"}]);
        json!({"spec": {"resourceSelectors": selectors, "placement": placement}})
    }

    #[test]
    fn a_list_that_is_written_but_empty_never_means_all() {
        let labels = |selector| json!({"clusterAffinity": {"labelSelector": selector}});
        let weights = json!({"weightPreference": {"staticWeightList": null}});
        for (placement, field) in [
            (json!({"clusterAffinity": {"clusterNames": null}}), Some("clusterNames")),
            (json!({"clusterAffinity": {"clusterNames": []}}), Some("clusterNames")),
            (json!({"clusterAffinity": null}), Some("clusterAffinity")),
            (json!({"clusterAffinities": []}), Some("clusterAffinities")),
            (json!({"replicaScheduling": weights}), Some("staticWeightList")),
            (labels(json!({"matchLabels": null})), Some("matchLabels")),
            (labels(json!({"matchExpressions": []})), Some("matchExpressions")),
            (labels(json!({"matchLabels": {}})), Some("matchLabels")),
            (labels(json!({"matchLabels": {"a": "b", "c": null}})), Some("matchLabels")),
            (labels(json!({"matchLabels": {"name": ""}})), None),
            (Value::Null, Some("placement")),
            (labels(json!({"matchLabels": {"a": "b"}, "matchExpressions": []})), None),
            (json!({"clusterAffinity": {"exclude": []}}), None),
            (json!({"clusterAffinity": {}}), None),
            (json!({}), None),
        ] {
            let fault = Policy::parse(&policy(&placement)).fault;
            let named = fault.as_ref().and_then(|fault| fault.split_once(' '));
            assert_eq!(named.and_then(|(path, _)| path.rsplit('.').next()), field, "{placement}");
        }
    }

    #[test]
    fn an_empty_name_does_not_select_the_whole_kind() {
        let selectors = json!([{"apiVersion": "v1", "kind": "Secret", "name": ""}]);
        let fault = Policy::parse(&json!({"spec": {"resourceSelectors": selectors}})).fault;
        assert!(fault.unwrap().contains("resourceSelectors[0].name is empty"));
    }

    #[test]
    fn a_list_that_kubectl_took_out_counts_until_it_is_filled() {
        let names = |names| json!({"clusterAffinity": {"clusterNames": names}});
        let applied = policy(&names(Value::Null)).to_string();
        for (stored, is_faulty) in
            [(json!({"clusterAffinity": {}}), true), (names(json!(["east"])), false)]
        {
            let mut stored = policy(&stored);
            crate::json::set(
                &mut stored,
                "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
                applied.clone().into(),
            );
            assert_eq!(Policy::parse(&stored).fault.is_some(), is_faulty);
        }
    }

    #[test]
    fn an_override_with_an_emptied_target_changes_no_member() {
        let overriders =
            json!({"plaintext": [{"path": "/a", "operator": "add", "value": {"placement": []}}]});
        let rule = |names| {
            let rule = json!({"targetCluster": {"clusterNames": names}, "overriders": overriders});
            Override::parse(&json!({"spec": {"overrideRules": [rule]}})).fault
        };
        assert!(rule(json!([])).unwrap().contains("targetCluster.clusterNames is empty"));
        assert_eq!(rule(json!(["east"])), None);
    }
}
