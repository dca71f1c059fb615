//! The objects that a dry run shows in place of those on the hub.

use moorline_client::cache::unreported;
use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::id::Id;
use moorline_core::resource::usual_plural;
use serde_json::Value;

use crate::view::{Selector, View};

/// Objects that are shown in place of the hub's own, or beside them.
#[derive(Clone, Default)]
pub struct Overlay(pub(super) Arc<BTreeMap<Id, Value>>);

impl Overlay {
    pub(super) fn selected_by(&self, selector: &Selector) -> Self {
        let is_selected = |id: &Id| {
            let is_of_kind = |kind: &String| *kind == id.kind;
            id.group == selector.group
                && selector
                    .kind
                    .as_ref()
                    .map_or(usual_plural(&id.kind) == selector.plural, is_of_kind)
                && selector.namespace.iter().all(|namespace| *namespace == id.namespace)
                && selector.name.iter().all(|name| *name == id.name)
        };
        let selected = self.0.iter().filter(|(id, _)| is_selected(id));
        Self(Arc::new(selected.map(|(id, object)| (id.clone(), object.clone())).collect()))
    }

    /// An object that the hub has stays the same one, as it would if it were applied.
    pub(super) fn lay_over(&self, view: &mut View) {
        for (id, object) in self.0.iter() {
            let mut object = object.clone();
            if let Some(held) = view.get(&id.namespace, &id.name) {
                for key in ["uid", "generation"] {
                    object["metadata"][key] = held["metadata"][key].clone();
                }
            }
            let name = (id.namespace.clone(), id.name.clone());
            view.objects.set(name, Some(Arc::new(object)), &unreported);
        }
    }
}
