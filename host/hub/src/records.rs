//! Objects that a controller keeps on the hub by the thousand, such as Works.
//!
//! Unlike a view's they are typed, and each change is reported by itself. On a cluster they are objects that carry the
//! hub's label. A folder keeps them in a database, and serves them on the host's own API.

mod journal;
mod local;
mod remote;
mod writer;

use moorline_client::cache::StaleReason;
use moorline_client::error::RequestError;
use moorline_core::shared::{Interner, Shared};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::LazyLock;

use anyhow::Result;
use moorline_client::cache::{OnChange, SharedCache};
use moorline_core::id::Name;
use moorline_core::resource::ResourceInfo;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;
use tokio::sync::watch;

use self::local::Local;
use self::remote::Remote;
pub use self::writer::Flush;
use crate::cluster::Cluster;

/// Its value says which hub an object belongs to.
pub const HUB_LABEL: &str = "moorline.io/hub";

pub trait Spec:
    Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    type Status: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    /// Whether two records stand for the same thing, whatever their names.
    fn is_about_the_same(&self, other: &Self) -> bool;

    /// Shares the parts that many records have in common.
    fn intern(&mut self, _: &mut Self::Status) {}

    /// A copy without what a folder must neither keep nor serve, if there is any such thing.
    fn without_secrets(&self) -> Option<Self> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", bound = "")]
pub struct Record<S: Spec> {
    pub api_version: Shared<String>,
    pub kind: Shared<String>,
    pub metadata: Metadata,
    pub spec: S,
    #[serde(default)]
    pub status: S::Status,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: SmolStr,
    #[serde(skip_serializing_if = "SmolStr::is_empty")]
    pub namespace: SmolStr,
    /// Empty until the record is made.
    #[serde(skip_serializing_if = "SmolStr::is_empty")]
    pub uid: SmolStr,
    #[serde(skip_serializing_if = "SmolStr::is_empty")]
    pub resource_version: SmolStr,
    pub generation: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<SmolStr>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Shared<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Shared<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
}

/// The records of one type. A write that is based on an outdated record answers [`RequestError::Conflict`].
pub struct Records<S: Spec> {
    cache: SharedCache<Arc<Record<S>>>,
    home: Backend,
}

enum Backend {
    Remote(Box<Remote>),
    Local(Box<Local>),
}

impl<S: Spec> Record<S> {
    pub fn new(info: &ResourceInfo, namespace: &str, spec: S) -> Self {
        let metadata = Metadata { namespace: namespace.into(), ..Metadata::default() };
        Self {
            api_version: info.id.api_version().into(),
            kind: info.kind.clone().into(),
            metadata,
            spec,
            status: S::Status::default(),
        }
    }

    /// The form in which it is kept, with what it has in common with others held once.
    fn into_shared(mut self) -> Arc<Self> {
        static TEXTS: LazyLock<Interner<String>> = LazyLock::new(Interner::default);
        static MAPS: LazyLock<Interner<BTreeMap<String, String>>> =
            LazyLock::new(Interner::default);
        TEXTS.intern(&mut self.api_version);
        TEXTS.intern(&mut self.kind);
        MAPS.intern(&mut self.metadata.labels);
        MAPS.intern(&mut self.metadata.annotations);
        self.spec.intern(&mut self.status);
        Arc::new(self)
    }

    pub fn name(&self) -> Name {
        (self.metadata.namespace.clone(), self.metadata.name.clone())
    }

    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).expect("a record is plain data")
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record is plain data")
    }
}

impl<S: Spec> Records<S> {
    pub(super) fn on_cluster(
        cluster: Arc<Cluster>,
        info: ResourceInfo,
        hub_id: &str,
        on_change: OnChange<Arc<Record<S>>>,
    ) -> Self {
        let home = Backend::Remote(Remote::new(cluster, info, hub_id).into());
        Self { cache: SharedCache::new(on_change), home }
    }

    pub(super) fn in_folder(
        record_storage: &RecordStorage,
        info: ResourceInfo,
        on_change: OnChange<Arc<Record<S>>>,
    ) -> Result<Self> {
        let cache = SharedCache::new(on_change);
        let home = Backend::Local(Local::open(info, record_storage, &cache)?.into());
        Ok(Self { cache, home })
    }

    /// Records that start as `records` and are kept nowhere, for trying things out.
    pub fn scratch(records: Vec<Arc<Record<S>>>, on_change: OnChange<Arc<Record<S>>>) -> Self {
        let cache = SharedCache::new(on_change);
        records.into_iter().for_each(|record| cache.set(record.name(), Some(record)));
        cache.set_stale_reason(None);
        Self { cache, home: Backend::Local(Box::default()) }
    }

    /// Never returns.
    pub async fn follow(&self) {
        match &self.home {
            Backend::Remote(remote) => remote.follow(&self.cache).await,
            Backend::Local(local) => {
                _ = tokio::join!(local.keep_flushing(), local.take_deletions(&self.cache))
            }
        }
    }

    pub fn stale_reason(&self) -> watch::Receiver<Option<StaleReason>> {
        self.cache.stale_reason()
    }

    /// Returns once the writes so far outlive a crash, also those to the hub's other records. Nothing outside the host may
    /// be changed for a record before that.
    pub async fn flush(&self, which: Flush) -> Result<(), RequestError> {
        match &self.home {
            Backend::Remote(_) => Ok(()),
            Backend::Local(local) => local.flush(which).await,
        }
    }

    pub fn lists(&self) -> u64 {
        self.cache.lists()
    }

    pub fn get(&self, name: &Name) -> Option<Arc<Record<S>>> {
        self.cache.get(name)
    }

    pub fn all(&self) -> Vec<Arc<Record<S>>> {
        self.cache.all()
    }

    /// Makes a record under the first of `names` that nothing else has. `NotFound` says that its namespace is missing.
    pub async fn create(
        &self,
        mut record: Record<S>,
        names: &[String; 2],
    ) -> Result<Arc<Record<S>>, RequestError> {
        for name in names {
            record.metadata.name = name.into();
            match self.cache.get(&record.name()) {
                Some(held) if held.spec.is_about_the_same(&record.spec) => {
                    return Err(RequestError::conflict());
                }
                Some(_) => continue,
                None => {}
            }
            let made = match &self.home {
                Backend::Remote(remote) => remote.create(&record, &self.cache).await?,
                Backend::Local(local) => return local.create(record, &self.cache),
            };
            if let Some(made) = made {
                return Ok(made);
            }
        }
        Err(RequestError::Failed(format!(
            "the hub has a {} `{}` that is not Moorline's; delete it",
            *record.kind, record.metadata.name
        )))
    }

    /// Writes all but the status.
    pub async fn update(&self, record: Record<S>) -> Result<Arc<Record<S>>, RequestError> {
        match &self.home {
            Backend::Remote(remote) => remote.replace(&record, "", &self.cache).await,
            Backend::Local(local) => local.replace(record, true, &self.cache),
        }
    }

    pub async fn update_status(&self, record: Record<S>) -> Result<Arc<Record<S>>, RequestError> {
        match &self.home {
            Backend::Remote(remote) => remote.replace(&record, "/status", &self.cache).await,
            Backend::Local(local) => local.replace(record, false, &self.cache),
        }
    }

    pub async fn delete(&self, record: &Record<S>) -> Result<(), RequestError> {
        match &self.home {
            Backend::Remote(remote) => remote.delete(record).await,
            Backend::Local(local) => local.delete(record, &self.cache),
        }
    }
}

/// Where a folder's records go.
pub(super) struct RecordStorage {
    pub folder: std::path::PathBuf,
    pub sealer: moorline_core::sealing::Sealer,
    pub local_objects: moorline_store::local_objects::LocalObjects,
    /// Opened with the first records.
    pub writer: parking_lot::Mutex<Option<Arc<writer::Writer>>>,
}
