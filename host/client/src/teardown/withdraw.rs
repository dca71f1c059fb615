//! Deletes given objects and no others, one by one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, is_built_in_group};

use super::inventory::Inventory;
use super::order::{Stage, is_pod};
use super::owner_graph::going;
use super::remaining::some_of;
use super::{Cluster, Object, concurrently};
use crate::error::RequestError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    /// If it is not empty, the object is deleted only at this resource version.
    pub version: String,
    /// It counts as gone only once its pods and other dependents have.
    pub in_foreground: bool,
}

/// Each item's UID is in `gone` or in `waiting`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Withdrawal {
    pub gone: BTreeSet<String>,
    /// What it waits for, or the server's refusal.
    pub waiting: BTreeMap<String, String>,
    /// Some request failed, so back off.
    pub failed: bool,
}

impl Withdrawal {
    fn record(&mut self, item: &Item, outcome: Result<Option<String>, RequestError>) {
        self.failed |= outcome.is_err();
        match outcome.unwrap_or_else(|error| Some(error.to_string())) {
            None => _ = self.gone.insert(item.uid.clone()),
            Some(cause) => _ = self.waiting.insert(item.uid.clone(), cause),
        }
    }
}

impl Cluster {
    /// One pass over these items of one namespace, or of none. Call it again with those that remain.
    ///
    /// An item counts as gone too if its name now has another UID, or its kind is no longer served.
    pub async fn withdraw(&self, namespace: &str, items: &[Item]) -> Withdrawal {
        let mut withdrawal = Withdrawal::default();
        let mut known = Vec::new();
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for item in items {
            kinds.entry((&item.api_version, &item.kind)).or_default().push(item);
        }
        for ((api_version, kind), items) in &kinds {
            let resolved =
                self.0.resources.resolve(api_version, kind).await.map(|info| info.map(Arc::new));
            for item in items {
                match resolved.clone() {
                    Ok(Some(info)) => known.push((info, *item)),
                    unknown => withdrawal.record(item, unknown.map(|_| None)),
                }
            }
        }
        // Only a custom kind can turn out to make pods, and that matters only beside another kind.
        let is_uncertain =
            kinds.len() > 1 && known.iter().any(|(info, _)| !is_built_in_group(&info.id.group));
        let mut workloads = Inventory::default();
        if is_uncertain && !namespace.is_empty() {
            let makes_pods = |info: &ResourceInfo| self.0.order.known_height(info).is_some();
            // What cannot be listed costs only the better order: guards have a check of their own.
            workloads = self.with_owners(namespace, makes_pods).await.unwrap_or_default();
        }
        let stages = self.0.order.stages(&workloads.found);
        let mut staged = BTreeMap::<_, Vec<_>>::new();
        for (info, item) in known {
            staged.entry(stages.of(&info)).or_default().push((info, item));
        }

        let mut refused = Vec::new();
        let mut still_there = Vec::new();
        for (stage, items) in staged {
            let hold = match stage {
                Stage::Controllers(_) | Stage::Content => Ok(Vec::new()),
                // They would only be replaced.
                Stage::Pods => Ok(refused.clone()),
                Stage::Guards if !still_there.is_empty() || namespace.is_empty() => {
                    Ok(still_there.clone())
                }
                Stage::Guards => self.leaving_pods(namespace).await,
            };
            let hold = hold.map(|names| {
                (!names.is_empty()).then(|| format!("waits for {} to go", some_of(&names)))
            });
            let outcomes = match hold {
                Ok(None) => {
                    let each = items.iter().map(|(info, item)| self.remove(namespace, info, item));
                    concurrently(each.collect()).await
                }
                hold => vec![hold; items.len()],
            };
            for ((_, item), outcome) in items.iter().zip(outcomes) {
                if stage != Stage::Content && outcome != Ok(None) {
                    let name = format!("{} {}", item.kind, item.name);
                    refused.extend(outcome.is_err().then(|| name.clone()));
                    still_there.push(name);
                }
                withdrawal.record(item, outcome);
            }
        }
        withdrawal
    }

    async fn remove(
        &self,
        namespace: &str,
        info: &ResourceInfo,
        item: &Item,
    ) -> Result<Option<String>, RequestError> {
        let namespace = if info.namespaced { namespace } else { "" };
        let object = Object::named(namespace, &item.name, &item.uid);
        let outcome = match self
            .requests()
            .delete_at(&info.id, &object, &item.version, item.in_foreground)
            .await
        {
            Err(error) if error.is_unsupported() => {
                self.0.resources.discovery.refresh();
                match self.0.resources.served_now().await?.resolve(&item.api_version, &item.kind)? {
                    Some(_) => Err(error),
                    None => Ok(None),
                }
            }
            Err(RequestError::Conflict(_)) if !item.version.is_empty() => {
                Ok(Some("another try, since it changed meanwhile".into()))
            }
            outcome => outcome,
        };
        Ok(outcome?.map(|cause| format!("waits for {cause}")))
    }

    /// The pods that are on their way out. Whose they were cannot be told once their owners are gone, so all count.
    async fn leaving_pods(&self, namespace: &str) -> Result<Vec<String>, RequestError> {
        let inventory = self.with_owners(namespace, is_pod).await?.whole()?;
        let going = going(&inventory, |_, object| object.is_deleting());
        let pods = inventory
            .objects()
            .filter(|(info, pod)| is_pod(info) && going.contains(pod.uid.as_str()));
        Ok(pods.map(|(_, pod)| format!("Pod {}", pod.name)).collect())
    }

    async fn with_owners(
        &self,
        namespace: &str,
        wanted: impl Fn(&ResourceInfo) -> bool,
    ) -> Result<Inventory, RequestError> {
        let served = self.0.resources.served_now().await?;
        let mut inventory = Inventory::default();
        inventory.undiscovered.extend(served.catalog.failed.get("").cloned());
        let resources = served.namespaced().filter(|info| wanted(info)).cloned().collect();
        self.requests().extend(&mut inventory, &served, namespace, resources).await;
        self.add_owners(&mut inventory, &served, namespace).await;
        Ok(inventory)
    }
}
