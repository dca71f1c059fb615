//! Finds what is there, by paged lists of metadata.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::tuning::ListMode;

use super::request::{Requests, within};
use super::served::Served;
use super::{Object, concurrently};
use crate::error::RequestError;
use crate::listwatch::{Part, Source};

/// Of one resource, in one inventory. More take several passes.
pub const MAX_OBJECTS: usize = 50_000;
/// For a list that can be done without, or whose group has failed already.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(4);

/// The objects of one resource.
#[derive(Clone, Debug)]
pub struct Found {
    pub info: Arc<ResourceInfo>,
    pub objects: Vec<Object>,
    /// To watch from. `None` if the list was cut at its limit.
    pub version: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// Only resources that have objects.
    pub found: Vec<Found>,
    /// Why each group, or all, could not be discovered.
    pub undiscovered: Vec<String>,
    pub unlisted: Vec<(Arc<ResourceInfo>, RequestError)>,
    /// The UIDs of owners whose kinds are not served. No garbage collector takes them for gone, so neither do we.
    pub unknown_owners: BTreeSet<String>,
}

impl Inventory {
    pub fn of_discovery(served: &Served) -> Self {
        let causes = served.catalog.failed.values().cloned();
        Self { undiscovered: causes.collect(), ..Self::default() }
    }

    pub fn objects(&self) -> impl Iterator<Item = (&Arc<ResourceInfo>, &Object)> {
        self.found.iter().flat_map(|found| found.objects.iter().map(|object| (&found.info, object)))
    }

    pub fn list_failures(&self) -> impl Iterator<Item = String> {
        self.unlisted
            .iter()
            .map(|(info, error)| format!("cannot list {}: {error}", info.id.qualified_name()))
    }

    /// Keeps only the objects that have been deleted and are held back.
    pub fn held(mut self) -> Self {
        self.found.retain_mut(|found| {
            found.objects.retain(|object| object.held_by().is_some());
            !found.objects.is_empty()
        });
        self
    }

    /// Returns the resources whose list got 404 or 405. One such answer may be a stray, and counts as a failure; a
    /// resource that gave it `before` as well is taken to have no list.
    pub fn pass_over_unsupported(
        &mut self,
        before: &BTreeSet<ResourceType>,
    ) -> BTreeSet<ResourceType> {
        let refused = self.unlisted.iter().filter(|(_, error)| error.is_unsupported());
        let refused: BTreeSet<_> = refused.map(|(info, _)| info.id.clone()).collect();
        self.unlisted
            .retain(|(info, _)| !(refused.contains(&info.id) && before.contains(&info.id)));
        refused
    }

    /// Fails unless it shows everything that was asked for.
    pub fn whole(self) -> Result<Self, RequestError> {
        let cut = self.found.iter().filter(|found| found.version.is_none()).map(|found| {
            format!(
                "there are more {} than the limit of {MAX_OBJECTS}",
                found.info.id.qualified_name()
            )
        });
        let gaps: Vec<_> =
            self.undiscovered.iter().cloned().chain(self.list_failures()).chain(cut).collect();
        if gaps.is_empty() { Ok(self) } else { Err(RequestError::Failed(gaps.join("; "))) }
    }
}

impl Requests {
    /// `namespace` is empty for all.
    pub(super) fn source(&self, id: &ResourceType, namespace: &str, fields: String) -> Source {
        let namespace = (!namespace.is_empty()).then(|| namespace.to_owned());
        Source::new(self.client.clone(), id).metadata_only().within(&Part {
            namespace,
            fields,
            ..Part::default()
        })
    }

    pub(super) async fn list(
        &self,
        info: &Arc<ResourceInfo>,
        namespace: &str,
        most: usize,
    ) -> Result<Found, RequestError> {
        let source =
            self.source(&info.id, if info.namespaced { namespace } else { "" }, String::new());
        let mut listing = source.list(ListMode::Paged).await?;
        let mut found = Found { info: info.clone(), objects: Vec::new(), version: None };
        while let Some(json) = listing.next().await? {
            found.objects.push(Object::parse(&json)?);
            if found.objects.len() >= most {
                return Ok(found);
            }
        }
        Ok(Found { version: Some(listing.version().to_owned()), ..found })
    }

    /// Adds the lists of these resources.
    pub(super) async fn extend(
        &self,
        inventory: &mut Inventory,
        served: &Served,
        namespace: &str,
        resources: Vec<Arc<ResourceInfo>>,
    ) {
        let list = |info: Arc<ResourceInfo>| async move {
            let listing = self.list(&info, namespace, MAX_OBJECTS);
            if served.catalog.failed.contains_key(&info.id.group) {
                within(SHORT_TIMEOUT, listing).await
            } else {
                listing.await
            }
        };
        let lists = concurrently(resources.iter().cloned().map(list).collect()).await;
        for (info, listed) in resources.into_iter().zip(lists) {
            match listed {
                Ok(found) if found.objects.is_empty() => {}
                Ok(found) => inventory.found.push(found),
                Err(error) => inventory.unlisted.push((info, error)),
            }
        }
    }
}
