//! The collector's requests. Each write names the version that it was decided on.

use std::collections::HashMap;
use std::sync::Arc;

use http::Method;
use moorline_core::resource::object_path;
use serde_json::{Value, json};

use super::decision::{Decision, FOREGROUND, ORPHAN, OwnerState, decide};
use super::graph::Node;
use super::{Collector, is_collected};
use crate::error::RequestError;
use crate::listwatch::METADATA;
use crate::teardown::object::{Object, Owner};
use crate::teardown::{concurrently, metrics};

impl Collector<'_> {
    /// Returns whether the watches will say when it next needs a look.
    pub(super) async fn process(&self, node: &Node) -> Result<bool, RequestError> {
        match &node.object {
            object if object.awaits(ORPHAN) => self.orphan_dependents(node).await,
            object if object.awaits(FOREGROUND) => self.await_dependents(node).await,
            object if object.is_deleting() => Ok(true),
            _ => self.check_owners(node).await,
        }
    }

    async fn check_owners(&self, node: &Node) -> Result<bool, RequestError> {
        let object = &node.object;
        let is_confirmed = |owner| self.graph.lock().confirms(owner, &object.namespace);
        if object.owners.iter().all(is_confirmed) {
            return Ok(true);
        }
        let mut owner_states = Vec::new();
        for owner in &object.owners {
            owner_states.push(self.owner_state(owner, &object.namespace).await?);
        }
        let dependents = self.graph.lock().dependents(&object.uid);
        let policy = match decide(object, &owner_states, !dependents.is_empty()) {
            // No watch may tell of the end of an owner that the graph lacks.
            Decision::Keep => return Ok(false),
            Decision::KeepOwners(owners) => {
                return self.patch(node, json!({"ownerReferences": owners})).await.map(|()| true);
            }
            Decision::Delete(policy) => policy,
        };
        // With an owner and a dependent that both wait, it may close a circle in which each waits for the next.
        let closes_circle = owner_states.contains(&OwnerState::Waiting)
            && dependents.iter().any(|dependent| dependent.object.awaits(FOREGROUND));
        if closes_circle && object.owners.iter().any(Owner::is_blocked) {
            let unblock =
                |owner: &Owner| Owner { block_owner_deletion: Some(false), ..owner.clone() };
            let owners: Vec<_> = object.owners.iter().map(unblock).collect();
            return self.patch(node, json!({"ownerReferences": owners})).await.map(|()| true);
        }
        let preconditions = json!({"uid": object.uid, "resourceVersion": object.resource_version});
        self.write(
            Method::DELETE,
            node,
            json!({"propagationPolicy": policy, "preconditions": preconditions}),
        )
        .await?;
        metrics::garbage_collected();
        Ok(true)
    }

    async fn owner_state(
        &self,
        owner: &Owner,
        namespace: &str,
    ) -> Result<OwnerState, RequestError> {
        let catalog = self.cluster.0.resources.discovery.current().unwrap_or_default();
        let (info, namespace) =
            match catalog.by_kind_at_any_version(&owner.api_version, &owner.kind) {
                None if self.graph.lock().saw_deletion_of(owner) => return Ok(OwnerState::Gone),
                Some(info) if !info.namespaced => (info, ""),
                Some(info) if !namespace.is_empty() => (info, namespace),
                // A kind may yet come, and a cluster-scoped object cannot say where a namespaced owner is.
                _ => return Ok(OwnerState::Alive),
            };
        Ok(
            match self
                .cluster
                .requests()
                .get(&info.id, &Object::named(namespace, &owner.name, &owner.uid))
                .await?
            {
                None => OwnerState::Gone,
                Some(found) if found.awaits(FOREGROUND) => OwnerState::Waiting,
                Some(_) => OwnerState::Alive,
            },
        )
    }

    async fn orphan_dependents(&self, node: &Node) -> Result<bool, RequestError> {
        let (dependents, failure) = self.search_dependents(node).await?;
        let mut patches = Vec::new();
        for dependent in &dependents {
            let others =
                dependent.object.owners.iter().filter(|owner| owner.uid != node.object.uid);
            patches.push(
                self.patch(dependent, json!({"ownerReferences": others.collect::<Vec<_>>()})),
            );
        }
        concurrently(patches)
            .await
            .into_iter()
            .chain(failure.map(Err))
            .collect::<Result<(), _>>()?;
        self.release(node, ORPHAN).await
    }

    async fn await_dependents(&self, node: &Node) -> Result<bool, RequestError> {
        let blocks = |dependent: &Arc<Node>| {
            dependent
                .object
                .owners
                .iter()
                .any(|owner| owner.uid == node.object.uid && owner.is_blocked())
        };
        if self.graph.lock().dependents(&node.object.uid).iter().any(blocks) {
            return Ok(true);
        }
        if self.search_dependents(node).await?.0.iter().any(blocks) {
            return Ok(false);
        }
        self.release(node, FOREGROUND).await
    }

    /// The graph's dependents and those that it has yet to hear of, with a list's failure that may hide more. An API
    /// that cannot even be discovered is passed over, or one dead API would hold every such deletion.
    async fn search_dependents(
        &self,
        node: &Node,
    ) -> Result<(Vec<Arc<Node>>, Option<RequestError>), RequestError> {
        let (served, mut inventory) = self.cluster.shared_inventory(&node.object.namespace).await?;
        let known = self.graph.lock().dependents(&node.object.uid);
        let mut dependents: HashMap<_, _> =
            known.into_iter().map(|known| (known.object.uid.clone(), known)).collect();
        for (info, object) in inventory.objects() {
            if is_collected(info) && object.owners.iter().any(|owner| owner.uid == node.object.uid)
            {
                dependents.insert(
                    object.uid.clone(),
                    Arc::new(Node { info: info.clone(), object: object.clone() }),
                );
            }
        }
        inventory.unlisted.retain(|(info, _)| {
            is_collected(info) && !served.catalog.failed.contains_key(&info.id.group)
        });
        Ok((
            dependents.into_values().collect(),
            inventory.list_failures().next().map(RequestError::Failed),
        ))
    }

    async fn release(&self, node: &Node, finalizer: &str) -> Result<bool, RequestError> {
        // It may have changed during the search.
        let Some(node) = self.graph.lock().get(&node.object.uid) else { return Ok(true) };
        let others: Vec<_> =
            node.object.finalizers.iter().filter(|other| *other != finalizer).collect();
        self.patch(&node, json!({"finalizers": others})).await.map(|()| true)
    }

    async fn patch(&self, node: &Node, mut metadata: Value) -> Result<(), RequestError> {
        metadata["uid"] = node.object.uid.as_str().into();
        metadata["resourceVersion"] = node.object.resource_version.as_str().into();
        self.write(Method::PATCH, node, json!({"metadata": metadata})).await
    }

    async fn write(
        &self,
        method: Method,
        Node { info, object }: &Node,
        body: Value,
    ) -> Result<(), RequestError> {
        let path = object_path(&info.id, &object.namespace, &object.name);
        match self.cluster.requests().send(method, &path, METADATA, Some(body)).await {
            Ok(_) | Err(RequestError::NotFound { is_object: true, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
