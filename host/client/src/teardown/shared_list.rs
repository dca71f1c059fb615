//! Inventories that are asked for at about the same time share their requests.
//!
//! Most resources have few objects in a whole cluster, so one list of each answers for any number of namespaces. A
//! resource that has too many, fails or is slow is listed in each namespace by itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout_at};

use super::inventory::{Found, Inventory, MAX_OBJECTS, SHORT_TIMEOUT};
use super::served::Served;
use super::{Cluster, concurrently};
use crate::error::RequestError;

/// A round stays open until nobody has joined for this long, and ten times as long at most.
const QUIET_PERIOD: Duration = Duration::from_millis(100);
const MAX_QUIET_PERIODS: usize = 10;
const MIN_NAMESPACES: usize = 5;
/// Reading this many objects of other namespaces costs about as much as one more request.
const OBJECTS_PER_NAMESPACE: usize = 100;

/// The round that may still be joined.
#[derive(Default)]
pub struct Rounds(Mutex<Arc<Round>>);

#[derive(Default)]
struct Round {
    inventories: Mutex<HashMap<String, Arc<OnceCell<Inventory>>>>,
    common: OnceCell<Result<Common, RequestError>>,
}

struct Common {
    served: Arc<Served>,
    /// Whole lists across all namespaces.
    lists: Vec<Found>,
}

impl Rounds {
    /// Returns once `round` is closed.
    async fn gather(&self, round: &Arc<Round>) {
        for _ in 0..MAX_QUIET_PERIODS {
            let joined = round.inventories.lock().len();
            sleep(QUIET_PERIOD).await;
            if round.inventories.lock().len() == joined {
                break;
            }
        }
        let mut open = self.0.lock();
        if Arc::ptr_eq(&open, round) {
            *open = Arc::default();
        }
    }
}

impl Cluster {
    /// A discovery and an inventory that both began after this call. `namespace` is empty for the whole cluster.
    pub(super) async fn shared_inventory(
        &self,
        namespace: &str,
    ) -> Result<(Arc<Served>, Inventory), RequestError> {
        let (round, inventory) = {
            let open = self.0.rounds.0.lock();
            (open.clone(), open.inventories.lock().entry(namespace.to_owned()).or_default().clone())
        };
        let Common { served, lists } = round
            .common
            .get_or_init(|| self.read_common(&round))
            .await
            .as_ref()
            .map_err(RequestError::clone)?;
        let complete = || async {
            let mut inventory = Inventory::of_discovery(served);
            let mut rest = Vec::new();
            for info in served.listable(namespace) {
                match lists.iter().find(|all| all.info.id == info.id) {
                    Some(all) => inventory.found.extend(all.within(namespace)),
                    None => rest.push(info.clone()),
                }
            }
            if !rest.is_empty() {
                self.0
                    .throttle
                    .in_turn(self.requests().extend(&mut inventory, served, namespace, rest))
                    .await;
            }
            inventory
        };
        Ok((served.clone(), inventory.get_or_init(complete).await.clone()))
    }

    async fn read_common(&self, round: &Arc<Round>) -> Result<Common, RequestError> {
        self.0.rounds.gather(round).await;
        let served = self.0.resources.served_now().await?;
        let count = round.inventories.lock().len();
        let most = MAX_OBJECTS.min(count * OBJECTS_PER_NAMESPACE);
        let deadline = Instant::now() + SHORT_TIMEOUT;
        let mut lists = Vec::new();
        if count >= MIN_NAMESPACES {
            for info in served.listable("").filter(|info| info.namespaced) {
                lists.push(timeout_at(deadline, self.requests().list(info, "", most)));
            }
        }
        let lists = concurrently(lists).await.into_iter().flatten().flatten();
        Ok(Common { lists: lists.filter(|found| found.version.is_some()).collect(), served })
    }
}

impl Found {
    fn within(&self, namespace: &str) -> Option<Self> {
        let objects = self
            .objects
            .iter()
            .filter(|object| namespace.is_empty() || object.namespace == namespace);
        let objects: Vec<_> = objects.cloned().collect();
        (!objects.is_empty()).then(|| Self {
            info: self.info.clone(),
            objects,
            version: self.version.clone(),
        })
    }
}
