//! Karmada's objects that ask for what Moorline does not do. They are refused by name, never ignored.

use std::sync::Arc;

use moorline_core::id::Id;
use moorline_core::resource::group_of;
use moorline_hub::{Following, Hub, Selector, name_of};
use moorline_rules::kinds::KindPaths;
use serde_json::Value;
use tokio::sync::Notify;

const KINDS: [(&str, &str); 3] = [
    ("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization"),
    ("config.karmada.io/v1alpha1", "ResourceInterpreterWebhookConfiguration"),
    ("cluster.karmada.io/v1alpha1", "Cluster"),
];

/// A hub that does not serve these kinds has none of them.
pub struct Unsupported([Following; 3]);

#[derive(Clone, Debug, PartialEq)]
pub struct UnsupportedObject {
    pub message: String,
    /// The groups and kinds whose templates are held, since they would be treated otherwise than was meant.
    held: Vec<(String, String)>,
}

impl Unsupported {
    pub fn new(hub: &Hub, wake: &Arc<Notify>) -> Self {
        Self(
            KINDS.map(|(api_version, kind)| hub.follow(Selector::of_kind(api_version, kind), wake)),
        )
    }

    /// None until they have been read. A kind that is `described` in the config file needs no interpreter.
    pub fn read(&self, described: &[KindPaths]) -> Option<Vec<UnsupportedObject>> {
        let views = self.0.each_ref().map(|following| following.view.borrow());
        let objects = views.iter().flat_map(|view| view.objects.values());
        let refusals = objects.filter_map(|object| refusal(object, described)).collect();
        views.iter().all(|view| !view.is_pending()).then_some(refusals)
    }
}

impl UnsupportedObject {
    pub fn holds(&self, template: &Id) -> bool {
        self.held.iter().any(|(group, kind)| *group == template.group && *kind == template.kind)
    }
}

fn refusal(object: &Value, described: &[KindPaths]) -> Option<UnsupportedObject> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |value: &'_ Value| value.as_array().cloned().unwrap_or_default();
    let title = format!("the {} `{}`", text(&object["kind"]), name_of(object).1);
    if object["kind"] == "Cluster" {
        let message = format!(
            "{title} has `syncMode: Pull`, which is not supported; declare it as a PediaCluster that the host can reach"
        );
        return (object["spec"]["syncMode"] == "Pull")
            .then_some(UnsupportedObject { message, held: Vec::new() });
    }
    let target = &object["spec"]["target"];
    let mut held = Vec::from_iter(
        target
            .is_object()
            .then(|| (group_of(&text(&target["apiVersion"])).to_owned(), text(&target["kind"]))),
    );
    for rule in list(&object["webhooks"]).iter().flat_map(|webhook| list(&webhook["rules"])) {
        for group in list(&rule["apiGroups"]) {
            held.extend(list(&rule["kinds"]).iter().map(|kind| (text(&group), text(kind))));
        }
    }
    held.retain(|(group, kind)| {
        !described.iter().any(|paths| paths.group == *group && paths.kind == *kind)
    });
    let message = format!(
        "{title} is not run, as no Lua or webhook interpreter is; describe its kind in `propagation.kinds`, or delete it"
    );
    (!held.is_empty()).then_some(UnsupportedObject { message, held })
}
