//! Who made what, and removing it when its owner goes. No hub is sure to collect garbage.

use moorline_client::error::RequestError;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::reader::Objects;
use super::report::title;
use super::{Importer, spec};
use crate::view::{Selector, is_deleting, name_of, uid_of};

pub fn reference_to(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": uid_of(owner), "controller": true,
    })
}

fn references(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["ownerReferences"].as_array().into_iter().flatten()
}

pub fn is_owned_by(object: &Value, owner: &Value) -> bool {
    references(object).any(|reference| reference["uid"] == uid_of(owner))
}

pub fn owner_among<'a>(object: &Value, owners: &'a Objects) -> Option<&'a Value> {
    owners.values().map(|owner| &**owner).find(|owner| is_owned_by(object, owner))
}

impl Importer {
    /// Deletes what an owner that is being deleted has made, or with `--cascade=orphan` disowns it. Then lets it go.
    pub(super) async fn wind_up(
        &mut self,
        owner: &Value,
        finalizer: &str,
        dependents: &Objects,
    ) -> Result<(), RequestError> {
        let finalizers = owner["metadata"]["finalizers"].as_array();
        let is_orphaning = finalizers.is_some_and(|all| all.iter().any(|held| held == "orphan"));
        let mut is_done = true;
        for dependent in dependents.values() {
            if is_deleting(dependent) || !is_owned_by(dependent, owner) {
                continue;
            }
            is_done = false;
            if is_orphaning {
                let others: Vec<_> =
                    references(dependent).filter(|other| other["uid"] != uid_of(owner)).collect();
                self.hub.patch(dependent, json!({"metadata": {"ownerReferences": others}})).await?;
            } else {
                self.remove(dependent, "its owner is being deleted").await?;
            }
        }
        if is_done { self.hub.set_finalizer(owner, finalizer, false).await } else { Ok(()) }
    }

    /// Deletes what owners of this `kind` left behind that went at once: in a folder, or by force.
    pub(super) async fn sweep(
        &mut self,
        selector: &Selector,
        kind: &str,
        owners: &Objects,
        dependents: &Objects,
    ) {
        let living: BTreeSet<_> = owners.values().map(|owner| uid_of(owner)).collect();
        for dependent in dependents.values() {
            let uid = owner_uid(dependent, kind);
            let Some(uid) = uid.filter(|uid| !living.contains(uid)) else { continue };
            let is_confirmed = self.reader.read(selector, |view| view.confirms_deletion(uid));
            if is_confirmed == Ok(true) && !is_deleting(dependent) {
                let outcome = self.remove(dependent, "its owner was deleted").await;
                self.note(dependent, outcome);
            }
        }
    }

    pub(super) async fn remove(&mut self, object: &Value, why: &str) -> Result<(), RequestError> {
        self.changed.insert(name_of(object).1.into());
        self.hub.delete(object).await?;
        tracing::info!("deleted {}: {why}", title(object));
        Ok(())
    }
}

fn owner_uid<'a>(object: &'a Value, kind: &str) -> Option<&'a str> {
    let is_ours = |reference: &&Value| {
        let group = reference["apiVersion"].as_str().and_then(|version| version.split('/').next());
        reference["kind"] == kind && group == Some(spec::GROUP)
    };
    references(object).find(is_ours)?["uid"].as_str()
}
