//! Whether a pod may run on a node, by its node selector, its required affinity and its tolerations.

use serde_json::Value;

use crate::json::{at, items, text};

/// A node's readiness is judged by its condition, which this taint only follows.
const NOT_READY: &str = "node.kubernetes.io/not-ready";

#[derive(Clone, Debug)]
pub struct NodeTraits {
    name: String,
    labels: Value,
    /// Those that keep pods off.
    taints: Vec<Value>,
}

impl NodeTraits {
    pub fn of(node: &Value) -> Self {
        let bars =
            |taint: &&Value| taint["effect"] != "PreferNoSchedule" && taint["key"] != NOT_READY;
        Self {
            name: text(node, "/metadata/name").into(),
            labels: at(node, "/metadata/labels").clone(),
            taints: items(node, "/spec/taints").iter().filter(bars).cloned().collect(),
        }
    }

    pub fn admits(&self, claim: &Value) -> bool {
        let mut selector = claim["nodeSelector"].as_object().into_iter().flatten();
        let terms = items(claim, "/hardNodeAffinity/nodeSelectorTerms");
        let is_tolerated =
            |taint| items(claim, "/tolerations").iter().any(|it| tolerates(it, taint));
        selector.all(|(key, value)| self.labels[key] == *value)
            && (terms.is_empty() || terms.iter().any(|term| self.meets(term)))
            && self.taints.iter().all(is_tolerated)
    }

    /// An empty term matches no node.
    fn meets(&self, term: &Value) -> bool {
        let [labels, fields] =
            ["/matchExpressions", "/matchFields"].map(|pointer| items(term, pointer));
        labels.len() + fields.len() > 0
            && labels.iter().all(|test| holds(test, self.labels[text(test, "/key")].as_str()))
            && fields.iter().all(|test| holds(test, Some(&self.name)))
    }
}

fn holds(test: &Value, found: Option<&str>) -> bool {
    let is_listed = found.is_some_and(|found| items(test, "/values").iter().any(|it| it == found));
    let numbers =
        || Some((found?.parse::<i64>().ok()?, text(test, "/values/0").parse::<i64>().ok()?));
    match text(test, "/operator") {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => found.is_some(),
        "DoesNotExist" => found.is_none(),
        "Gt" => numbers().is_some_and(|(own, bound)| own > bound),
        "Lt" => numbers().is_some_and(|(own, bound)| own < bound),
        _ => false,
    }
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let matches = |pointer| ["", text(taint, pointer)].contains(&text(toleration, pointer));
    matches("/effect")
        && matches("/key")
        && (toleration["operator"] == "Exists"
            || text(toleration, "/value") == text(taint, "/value"))
}
