//! Karmada's objects that ask for what Moorline does not do. They are refused by name, never ignored.

use std::sync::Arc;

use moorline_client::cache::StaleReason;
use moorline_core::id::Id;
use moorline_core::resource::group_of;
use moorline_core::text::{edit_distance, printable};
use moorline_hub::{Following, Hub, Selector, name_of};
use moorline_rules::kinds::{CUSTOMIZATION, KindPaths, is_interpretable};
use serde_json::Value;
use tokio::sync::Notify;

use crate::kinds::Type;

const KINDS: [(&str, &str); 3] = [
    CUSTOMIZATION,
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

    /// The ResourceInterpreterCustomizations, unless they have never been read, and why they may be out of date.
    pub fn customizations(&self, hub: &Hub) -> (Option<Vec<Arc<Value>>>, Option<StaleReason>) {
        let is_served = hub.version(&Selector::of_kind(CUSTOMIZATION.0, CUSTOMIZATION.1)).is_ok();
        let view = self.0[0].view.borrow();
        let is_known = view.is_read() || !(is_served || view.is_pending());
        let objects = is_known.then(|| view.objects.values().cloned().collect());
        (objects, view.stale_reason.clone().filter(|_| is_served))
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
    let is_script = object["kind"] == CUSTOMIZATION.1;
    held.retain(|(group, kind)| {
        let is_run = is_script && is_interpretable(group, kind);
        !is_run && !described.iter().any(|paths| paths.group == *group && paths.kind == *kind)
    });
    let message = match is_script {
        true => {
            format!("{title} is not run, since only the host may interpret its kind; delete it")
        }
        false => format!(
            "{title} is not called; move its logic to a script or a plugin, or describe its kind in `propagation.kinds`"
        ),
    };
    (!held.is_empty()).then_some(UnsupportedObject { message, held })
}

/// Says so if a customization's target is missing, or is only nearly one of the types that are followed.
pub fn misaimed<'a>(
    customization: &Value,
    types: impl Iterator<Item = &'a Type> + Clone,
) -> Option<String> {
    let target = &customization["spec"]["target"];
    let title = format!("the {} `{}`", CUSTOMIZATION.1, name_of(customization).1);
    let Some((api_version, kind)) = target["apiVersion"].as_str().zip(target["kind"].as_str())
    else {
        return Some(printable(&format!(
            "{title} is not run; give it a `spec.target` with an `apiVersion` and a `kind`"
        )));
    };
    if types.clone().any(|(own_version, own)| own_version == api_version && own == kind) {
        return None;
    }
    let (near_version, near) = types.into_iter().find(|(own_version, own)| {
        (own == kind
            && (group_of(own_version) == group_of(api_version)
                || edit_distance(own_version, api_version) <= 2))
            || (own_version == api_version && edit_distance(own, kind) <= 1)
    })?;
    Some(printable(&format!(
        "{title} targets {kind} at {api_version}, so it does not apply to {near} at {near_version}; correct its `spec.target` if it should"
    )))
}
