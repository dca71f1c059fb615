//! What can be deleted in a cluster, and which operations each resource lacks.
//!
//! Only discovery fills this. Were a stray 404 or 405 remembered, every later teardown would pass over that resource.

use std::collections::HashSet;
use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, ResourceType, group_of};
use parking_lot::Mutex;

use crate::discovery::{Catalog, Discovery};
use crate::error::RequestError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    List,
    DeleteCollection,
}

/// One cluster's discovery, and what follows from its latest catalog.
pub struct Resources {
    pub discovery: Discovery,
    cached: Mutex<Arc<Served>>,
}

#[derive(Default)]
pub struct Served {
    pub catalog: Arc<Catalog>,
    /// Each resource that offers `delete`, at its preferred version.
    pub deletable: Vec<Arc<ResourceInfo>>,
    lacking: HashSet<(ResourceType, Operation)>,
}

impl Resources {
    pub fn new(discovery: Discovery) -> Self {
        Self { discovery, cached: Mutex::default() }
    }

    pub(super) async fn served_now(&self) -> Result<Arc<Served>, RequestError> {
        let failed = |error: RequestError| error.during("discover the resources");
        Ok(self.of(self.discovery.read_afresh().await.map_err(failed)?))
    }

    /// Costs no request if the kind is known. `None` if a fresh discovery shows that it is not served.
    pub(super) async fn resolve(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<ResourceInfo>, RequestError> {
        let known = self.discovery.current();
        match known.as_ref().and_then(|catalog| catalog.by_kind_at_any_version(api_version, kind)) {
            Some(info) => Ok(Some(info.clone())),
            None => Ok(self.served_now().await?.resolve(api_version, kind)?.cloned()),
        }
    }

    pub fn of(&self, catalog: Arc<Catalog>) -> Arc<Served> {
        let mut cached = self.cached.lock();
        if cached.catalog != catalog {
            *cached = Arc::new(Served::new(catalog));
        }
        cached.clone()
    }
}

impl Served {
    fn new(catalog: Arc<Catalog>) -> Self {
        // The Events of this group are those of the core group again.
        let mut seen = HashSet::from([("events.k8s.io", "events")]);
        let mut deletable = Vec::new();
        let mut lacking = HashSet::new();
        for info in catalog.resources.iter().filter(|info| info.supports("delete")) {
            if seen.insert((&info.id.group, &info.id.plural)) {
                deletable.push(Arc::new(info.clone()));
            }
            let all =
                [(Operation::List, "list"), (Operation::DeleteCollection, "deletecollection")];
            let absent = all.into_iter().filter(|(_, verb)| !info.supports(verb));
            lacking.extend(absent.map(|(operation, _)| (info.id.clone(), operation)));
        }
        Self { deletable, lacking, catalog }
    }

    pub fn lacks(&self, info: &ResourceInfo, operation: Operation) -> bool {
        self.lacking.contains(&(info.id.clone(), operation))
    }

    pub fn namespaced(&self) -> impl Iterator<Item = &Arc<ResourceInfo>> {
        self.deletable.iter().filter(|info| info.namespaced)
    }

    /// What can be listed and deleted in a namespace, or with an empty name in the whole cluster.
    pub fn listable(&self, namespace: &str) -> impl Iterator<Item = &Arc<ResourceInfo>> {
        let in_scope = self.deletable.iter().filter(|info| info.namespaced || namespace.is_empty());
        in_scope.filter(|info| !self.lacks(info, Operation::List))
    }

    /// `None` if the kind is certainly not served.
    pub fn resolve(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<&ResourceInfo>, RequestError> {
        let found = self.catalog.by_kind_at_any_version(api_version, kind);
        match self.catalog.failed.get(group_of(api_version)) {
            Some(cause) if found.is_none() => Err(RequestError::Failed(cause.clone())),
            _ => Ok(found),
        }
    }
}
