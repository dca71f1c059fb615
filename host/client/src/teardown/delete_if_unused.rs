//! Removes a namespace or a CRD that we made, unless somebody else still uses it.

use std::collections::HashSet;
use std::sync::Arc;

use http::Method;
use moorline_core::resource::{ResourceInfo, ResourceType, object_path};
use moorline_sdk::json::Json;

use super::deletion_round::DeleteMode;
use super::inventory::Inventory;
use super::namespace::{CONTROLLER_TIMEOUT, made_by_kubernetes};
use super::owner_graph::going;
use super::remaining::{name_of, some_of};
use super::{Cluster, Object};
use crate::error::RequestError;
use crate::listwatch::JSON;

/// To delete what is left, to delete the guards, and to see that nothing remains.
const PASSES_TO_FINISH: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeleteOutcome {
    Gone,
    /// Ask again later.
    Waiting(String),
    /// It stays, because of these objects.
    Occupied(String),
}

impl Cluster {
    /// Deletes the namespace if it holds only what Kubernetes put there and dependents of this hub's objects.
    pub async fn delete_namespace_if_unused(
        &self,
        name: &str,
        uid: &str,
        hub_id: &str,
    ) -> Result<DeleteOutcome, RequestError> {
        let mut waiting = String::new();
        for _ in 0..PASSES_TO_FINISH {
            let Some(namespace) = self.requests().namespace_with_uid(name, uid).await? else {
                return Ok(DeleteOutcome::Gone);
            };
            if namespace.terminating_for.is_some_and(|time| time < CONTROLLER_TIMEOUT) {
                return Ok(DeleteOutcome::Waiting("waits for the cluster to empty it".into()));
            }
            let (served, mut inventory) = self.shared_inventory(name).await?;
            self.add_owners(&mut inventory, &served, name).await;
            let mut inventory = inventory.whole()?;
            if let Some(obstacle) = obstacle(&inventory, |info| info.namespaced, hub_id) {
                return Ok(obstacle);
            }
            if namespace.terminating_for.is_none() {
                self.requests().delete_namespace(&namespace).await?;
                continue;
            }
            inventory.found.retain(|found| found.info.namespaced);
            let Some(round) =
                self.delete_round(&namespace, &served, inventory, DeleteMode::ItemByItem).await
            else {
                return Ok(DeleteOutcome::Gone);
            };
            waiting = round.remaining.lines().join("; ");
            if round.remaining.has_failed() {
                return Err(RequestError::Failed(waiting));
            }
            if round.remaining.is_empty() {
                return Ok(self
                    .requests()
                    .finalize(&namespace)
                    .await?
                    .map_or(DeleteOutcome::Gone, DeleteOutcome::Waiting));
            }
            if !round.has_deleted {
                break;
            }
        }
        Ok(DeleteOutcome::Waiting(waiting))
    }

    /// Deletes the CRD if its only objects, in any namespace, are dependents of this hub's.
    pub async fn remove_crd_if_unused(
        &self,
        name: &str,
        uid: &str,
        hub_id: &str,
    ) -> Result<DeleteOutcome, RequestError> {
        let crds = ResourceType::new("apiextensions.k8s.io", "v1", "customresourcedefinitions");
        let whole = match self
            .requests()
            .send(Method::GET, &object_path(&crds, "", name), JSON, None)
            .await
        {
            Err(RequestError::NotFound { is_object: true, .. }) => return Ok(DeleteOutcome::Gone),
            answer => answer?.into_body(),
        };
        let crd = Object::parse(&whole)?;
        if crd.uid != uid {
            return Ok(DeleteOutcome::Gone);
        }
        if !crd.is_deleting() && is_established(Json::new(&whole)) {
            let served = self.0.resources.served_now().await?;
            let mut inventory = Inventory::of_discovery(&served).whole()?;
            let (plural, group) = name.split_once('.').unwrap_or_default();
            let Some(info) = served.catalog.by_resource(group, plural) else {
                return Err(RequestError::Failed(format!(
                    "{name} is not served, so its objects cannot be checked"
                )));
            };
            self.requests().extend(&mut inventory, &served, "", vec![Arc::new(info.clone())]).await;
            self.add_owners(&mut inventory, &served, "").await;
            if let Some(obstacle) =
                obstacle(&inventory.whole()?, |other| other.id == info.id, hub_id)
            {
                return Ok(obstacle);
            }
        }
        let held = self.requests().delete(&crds, &crd).await?;
        Ok(held.map_or(DeleteOutcome::Gone, |cause| {
            DeleteOutcome::Waiting(format!("waits for {cause}"))
        }))
    }
}

/// One that never was has no objects.
fn is_established(crd: Json<'_>) -> bool {
    let says =
        |condition: Json<'_>, key, text| condition.get(key).is_some_and(|value| value.is_str(text));
    let mut conditions = crd.at(&["status", "conditions"]).into_iter().flat_map(Json::elements);
    conditions.any(|condition| {
        says(condition, "type", "Established") && says(condition, "status", "True")
    })
}

/// What stands in the way of deleting the resources `at_stake`. The inventory's others are there as owners.
fn obstacle(
    inventory: &Inventory,
    at_stake: impl Fn(&ResourceInfo) -> bool,
    hub_id: &str,
) -> Option<DeleteOutcome> {
    let is_core = |info: &ResourceInfo, kind: &str| info.id.group.is_empty() && info.kind == kind;
    // What a namespace owns is its content like any other.
    let is_ours = |info: &ResourceInfo, object: &Object| {
        object.labels.hub.as_deref() == Some(hub_id) && !is_core(info, "Namespace")
    };
    let ours_and_dependents = going(inventory, is_ours);
    let is_foreign = |object: &Object| !ours_and_dependents.contains(object.uid.as_str());
    let services =
        inventory.objects().filter(|(info, object)| is_core(info, "Service") && is_foreign(object));
    let foreign_services: HashSet<_> = services.map(|(_, service)| &service.name).collect();

    let mut foreign = Vec::new();
    let mut ours = Vec::new();
    for (info, object) in inventory.objects().filter(|(info, _)| at_stake(info)) {
        // These have their Service's labels, ours among them.
        let service = match (info.id.group.as_str(), info.kind.as_str()) {
            ("", "Endpoints") => Some(&object.name),
            ("discovery.k8s.io", "EndpointSlice") => object.labels.service.as_ref(),
            _ => None,
        };
        if is_core(info, "Event")
            || made_by_kubernetes(info) == Some(&object.name)
            || service.is_some_and(|name| !foreign_services.contains(name))
        {
            continue;
        }
        if is_foreign(object) || (is_core(info, "PersistentVolumeClaim") && !object.is_deleting()) {
            foreign.push(name_of(info, object));
        } else if is_ours(info, object) {
            ours.push(name_of(info, object));
        }
    }
    match (&foreign[..], &ours[..]) {
        ([], []) => None,
        ([], _) => Some(DeleteOutcome::Waiting(format!("waits for {} to go", some_of(&ours)))),
        _ => Some(DeleteOutcome::Occupied(some_of(&foreign))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::teardown::tests::{found, object};

    #[test]
    fn only_what_is_foreign_or_a_claim_keeps_a_namespace() {
        let of_hub = |hub: &str, name| {
            let mut object = object(name, &[]);
            object.labels.hub = Some(hub.into());
            object
        };
        let ours = |name| of_hub("us", name);
        let plain = |name| object(name, &[]);
        let mut slice = ours("web-1");
        slice.labels.service = Some("web".into());
        let occupied = |names: &str| Some(DeleteOutcome::Occupied(names.into()));
        for (case, objects, want) in [
            ("empty", vec![], None),
            (
                "what Kubernetes makes",
                vec![
                    ("ConfigMap", plain("kube-root-ca.crt")),
                    ("ServiceAccount", plain("default")),
                    ("Event", plain("e")),
                ],
                None,
            ),
            (
                "their names on another kind",
                vec![("Secret", plain("default"))],
                occupied("Secret default"),
            ),
            ("another hub's", vec![("Secret", of_hub("them", "a"))], occupied("Secret a")),
            (
                "ours",
                vec![("Secret", ours("a"))],
                Some(DeleteOutcome::Waiting("waits for Secret a to go".into())),
            ),
            (
                "ours and foreign",
                vec![("Secret", ours("a")), ("Pod", plain("b"))],
                occupied("Pod b"),
            ),
            (
                "dependents of what is gone",
                vec![
                    ("ReplicaSet.apps", object("set", &[("Deployment.apps", "web")])),
                    ("Pod", object("pod", &[("ReplicaSet.apps", "set")])),
                ],
                None,
            ),
            (
                "a dependent of a foreign node",
                vec![("Node", plain("node")), ("Pod", object("pod", &[("Node", "node")]))],
                occupied("Pod pod"),
            ),
            (
                "a dependent of the namespace itself",
                vec![
                    ("Namespace", ours("shop")),
                    ("Secret", object("a", &[("Namespace", "shop")])),
                ],
                occupied("Secret a"),
            ),
            (
                "endpoints of a Service that is gone",
                vec![("Endpoints", ours("web")), ("EndpointSlice.discovery.k8s.io", slice)],
                None,
            ),
            (
                "our claim",
                vec![("PersistentVolumeClaim", ours("data"))],
                occupied("PersistentVolumeClaim data"),
            ),
            (
                "a claim whose owner is gone",
                vec![("PersistentVolumeClaim", object("data", &[("StatefulSet.apps", "db")]))],
                occupied("PersistentVolumeClaim data"),
            ),
        ] {
            let found = objects.into_iter().map(|(kind, object)| found(kind, [object])).collect();
            let inventory = Inventory { found, ..Inventory::default() };
            assert_eq!(obstacle(&inventory, |info| info.namespaced, "us"), want, "{case}");
        }
    }
}
