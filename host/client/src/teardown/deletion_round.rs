//! One pass over a namespace: deletes what an inventory found, stage by stage, and never waits.

use std::collections::BTreeMap;

use moorline_core::resource::ResourceInfo;

use super::inventory::{Found, Inventory};
use super::namespace::{Namespace, made_by_kubernetes};
use super::order::Stage;
use super::remaining::{Remaining, name_of};
use super::served::{Operation, Served};
use super::{Cluster, Object, concurrently};
use crate::error::RequestError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeleteMode {
    /// With `deletecollection` where that is served.
    Wholesale,
    ItemByItem,
}

pub struct DeletionRound {
    /// What was there when it began, and what failed.
    pub remaining: Remaining,
    pub has_deleted: bool,
}

struct Work<'a> {
    cluster: &'a Cluster,
    namespace: &'a Namespace,
    served: &'a Served,
    mode: DeleteMode,
}

/// The objects of one resource that a request would move. With none, the resource could not be listed.
type Batch<'a> = (&'a ResourceInfo, Vec<&'a Object>);

impl Cluster {
    /// `None` if the namespace has gone meanwhile, or another has its name.
    pub(super) async fn delete_round(
        &self,
        namespace: &Namespace,
        served: &Served,
        inventory: Inventory,
        mode: DeleteMode,
    ) -> Option<DeletionRound> {
        let work = Work { cluster: self, namespace, served, mode };
        let stages = self.0.order.stages(&inventory.found);
        let mut staged = BTreeMap::<_, Vec<Batch<'_>>>::new();
        for batch in work.batches(&inventory) {
            staged.entry(stages.of(batch.0)).or_default().push(batch);
        }
        let is_controller = |stage| matches!(stage, Stage::Controllers(_));
        let mut controllers_stand =
            inventory.unlisted.iter().any(|(info, _)| is_controller(stages.of(info)));
        let mut failures = Vec::new();
        let mut has_deleted = false;
        let mut guards_wait = false;
        for (stage, batches) in staged {
            // Once a namespace is terminating, admission refuses every new pod.
            let pods_return = controllers_stand && !namespace.object.is_deleting();
            let attempt = async {
                if stage >= Stage::Pods && pods_return
                    || stage == Stage::Guards && work.has_pods().await?
                {
                    guards_wait |= stage == Stage::Guards;
                    return Ok(Vec::new());
                }
                work.check_namespace().await?;
                Ok(concurrently(batches.iter().map(|batch| work.delete(batch)).collect()).await)
            };
            let outcomes = match self.0.throttle.in_turn(attempt).await {
                Err(RequestError::NotFound { is_object: true, .. }) => return None,
                Err(error) => {
                    guards_wait |= stage == Stage::Guards;
                    vec![Err(error.to_string())]
                }
                Ok(outcomes) => outcomes,
            };
            has_deleted |= outcomes.contains(&Ok(true));
            controllers_stand |= is_controller(stage) && outcomes.iter().any(Result::is_err);
            failures.extend(outcomes.into_iter().filter_map(Result::err));
        }
        let guards = inventory
            .found
            .iter()
            .filter(|found| guards_wait && stages.of(&found.info) == Stage::Guards);
        let waiting_guards = guards.map(|found| found.info.id.clone()).collect();
        Some(DeletionRound {
            remaining: Remaining { inventory, failures, waiting_guards },
            has_deleted,
        })
    }
}

impl Work<'_> {
    fn spared(&self, info: &ResourceInfo) -> Option<&'static str> {
        made_by_kubernetes(info).filter(|_| !self.namespace.object.is_deleting())
    }

    fn batches<'a>(&'a self, inventory: &'a Inventory) -> Vec<Batch<'a>> {
        let mut batches = Vec::new();
        for Found { info, objects, .. } in &inventory.found {
            let is_due = |object: &&Object| {
                object.held_by().is_none() && self.spared(info) != Some(&object.name)
            };
            let due: Vec<_> = objects.iter().filter(is_due).collect();
            batches.extend((!due.is_empty()).then_some((&**info, due)));
        }
        let refused = inventory.unlisted.iter().filter(|(_, error)| error.is_unsupported());
        let unlistable =
            self.served.namespaced().filter(|info| self.served.lacks(info, Operation::List));
        let unseen =
            unlistable.chain(refused.map(|(info, _)| info)).filter(|info| self.is_wholesale(info));
        batches.extend(unseen.map(|info| (&**info, Vec::new())));
        batches
    }

    fn is_wholesale(&self, info: &ResourceInfo) -> bool {
        self.mode == DeleteMode::Wholesale && !self.served.lacks(info, Operation::DeleteCollection)
    }

    /// A collection has no UID to guard its deletion, so its namespace's is checked just before.
    async fn check_namespace(&self) -> Result<(), RequestError> {
        let Object { name, uid, .. } = &self.namespace.object;
        let found = self
            .cluster
            .requests()
            .namespace_with_uid(name, uid)
            .await
            .map_err(|error| error.during("read the namespace"))?;
        let gone =
            || RequestError::NotFound { is_object: true, message: "it does not exist".into() };
        found.map(drop).ok_or_else(gone)
    }

    async fn has_pods(&self) -> Result<bool, RequestError> {
        let Some(pods) = self.served.resolve("v1", "Pod")? else { return Ok(false) };
        let found = self
            .cluster
            .requests()
            .list(&pods.clone().into(), &self.namespace.object.name, 1)
            .await;
        Ok(!found.map_err(|error| error.during("list pods"))?.objects.is_empty())
    }

    /// Returns whether it deleted anything that was seen.
    async fn delete(&self, (info, objects): &Batch<'_>) -> Result<bool, String> {
        if self.is_wholesale(info) {
            match self
                .cluster
                .requests()
                .delete_collection(info, &self.namespace.object.name, self.spared(info))
                .await
            {
                Ok(()) => return Ok(!objects.is_empty()),
                Err(error) if matches!(error.code(), Some(404 | 405)) => {}
                Err(error) => {
                    return Err(format!("cannot delete {}: {error}", info.id.qualified_name()));
                }
            }
        }
        // A whole round that fails ends it, so that a dead webhook does not cost a request for each object.
        let mut failures = Vec::new();
        for round in objects.chunks(super::CONCURRENT_REQUESTS) {
            let before = failures.len();
            let each = round.iter().map(|object| self.cluster.requests().delete(&info.id, object));
            for (object, outcome) in round.iter().zip(concurrently(each.collect()).await) {
                failures.extend(
                    outcome
                        .err()
                        .map(|error| format!("cannot delete {}: {error}", name_of(info, object))),
                );
            }
            if failures.len() - before == round.len() {
                break;
            }
        }
        failures.into_iter().next().map_or(Ok(!objects.is_empty()), Err)
    }
}
