//! One interface to either kind of hub.

use moorline_client::cache::StaleReason;
use moorline_client::error::RequestError;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use moorline_client::cache::OnChange;
use moorline_client::connection::{self, Connection};
use moorline_client::discovery::{Catalogs, Discovery};
use moorline_core::data_dir::DataDir;
use moorline_core::id::{Id, Name};
use moorline_core::identity::Identity;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::sealing::Sealer;
use moorline_rules::kinds::Source;
use moorline_store::deletion_guard::{Approvals, DeletionGuard, Limits};
use moorline_store::local_objects::LocalObjects;
use moorline_store::state_store::StateStore;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{self, Cluster};
use crate::folder::{self, Folder};
use crate::overlay::Overlay;
use crate::records::{self, Record, Records, Spec};
use crate::report::Report;
use crate::settings::{Location, Settings};
use crate::view::{Selector, View};
use crate::{event, follow, render, view_writer};

#[derive(Clone)]
pub struct Hub {
    pub(super) kind: Kind,
    pub(super) namespace: Arc<str>,
    pub(super) report: watch::Sender<Report>,
    pub(super) overlay: Overlay,
}

#[derive(Clone)]
pub enum Kind {
    Cluster(Arc<Cluster>),
    Folder(Arc<Folder>),
}

/// A view that is kept up to date for as long as a clone of this lives.
#[derive(Clone)]
pub struct Following {
    pub view: watch::Receiver<View>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Hub {
    /// `known` are the types that a folder cannot describe itself.
    /// With `takes_parts`, a folder's readable files count while others are not.
    pub async fn open(
        settings: &Settings,
        data_dir: &DataDir,
        identity: &Identity,
        local_objects: &LocalObjects,
        known: Vec<ResourceInfo>,
        takes_parts: bool,
    ) -> Result<Self> {
        let Settings { location, namespace, tuning, rendering } = settings.clone();
        let in_cluster =
            (location == Location::InCluster).then(connection::own_namespace).flatten();
        let namespace = namespace.or(in_cluster).unwrap_or_else(|| "clusterpedia-system".into());
        let report = watch::Sender::new(Report::default());
        let sender = report.clone();
        let kind = match location {
            Location::Folder(path) => {
                let store = StateStore::Folder(data_dir.pending());
                let setting = folder::FolderOptions {
                    namespace: namespace.clone(),
                    known,
                    record_storage: records::RecordStorage {
                        folder: data_dir.records(),
                        sealer: Sealer::new(&identity.signing_key()),
                        local_objects: local_objects.clone(),
                        writer: Default::default(),
                    },
                    report: sender,
                    guard: DeletionGuard::open(store, "folder", Limits::default()).await?,
                    settle: tuning.settle,
                    takes_parts,
                    runner: render::Runner { settings: rendering, scratch: data_dir.scratch() },
                    rendered: data_dir.rendered(),
                };
                Kind::Folder(Folder::open(&path, data_dir, setting).await?)
            }
            Location::Kubeconfig(path) => {
                Kind::Cluster(Cluster::new(cluster::from_kubeconfig(&path)?, tuning, sender)?)
            }
            Location::InCluster => Kind::Cluster(Cluster::new(
                connection::from_service_account("--hub in-cluster")?,
                tuning,
                sender,
            )?),
        };
        Ok(Self { kind, namespace: namespace.into(), report, overlay: Overlay::default() })
    }

    /// Never returns.
    pub async fn run(self, approvals: Approvals) {
        match self.kind {
            Kind::Cluster(cluster) => cluster.run().await,
            Kind::Folder(folder) => folder.run(&approvals).await,
        }
    }

    /// Moorline's own namespace, where members' Secrets are.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn report(&self) -> watch::Receiver<Report> {
        self.report.subscribe()
    }

    /// Whether it serves or holds any such type.
    pub fn has_type(&self, is_wanted: impl Fn(&ResourceInfo) -> bool) -> bool {
        match &self.kind {
            Kind::Cluster(cluster) => {
                cluster.discovery.current().is_some_and(|it| it.resources.iter().any(is_wanted))
            }
            Kind::Folder(folder) => folder.has_type(is_wanted),
        }
    }

    /// The way to a hub that is an API server.
    pub fn connection(&self) -> Option<Connection> {
        match &self.kind {
            Kind::Cluster(cluster) => Some(cluster.connection.clone()),
            Kind::Folder(_) => None,
        }
    }

    /// A folder renders its charts for these members, and learns from them which kinds have namespaces.
    pub fn note_members(&self, catalogs: impl FnOnce() -> Catalogs) {
        if let Kind::Folder(folder) = &self.kind {
            folder.note_members(catalogs());
        }
    }

    /// All that a folder's files give. A cluster is not listed whole, and gives none.
    pub fn declared(&self) -> Vec<Id> {
        match &self.kind {
            Kind::Cluster(_) => Vec::new(),
            Kind::Folder(folder) => folder.ids(),
        }
    }

    pub fn source(&self) -> Source {
        match &self.kind {
            Kind::Cluster(_) => Source::Cluster,
            Kind::Folder(_) => Source::Folder,
        }
    }

    /// What a hub that is an API server serves.
    pub fn discovery(&self) -> Option<Discovery> {
        match &self.kind {
            Kind::Cluster(cluster) => Some(cluster.discovery.clone()),
            Kind::Folder(_) => None,
        }
    }

    /// The version that [`Self::follow`] would settle on now. In a folder any will do, so it may be empty.
    pub fn version(&self, selector: &Selector) -> Result<String, String> {
        match &self.kind {
            Kind::Cluster(cluster) => {
                let catalog =
                    cluster.availability.borrow().clone().map_err(|why| why.to_string())?;
                Ok(follow::served(selector, &catalog)?.id.version)
            }
            Kind::Folder(_) => Ok(selector.versions.first().cloned().unwrap_or_default()),
        }
    }

    /// Follows the selected objects, waiting for their type if need be, and notifies `wake` of each change to the view.
    pub fn follow(&self, selector: Selector, wake: &Arc<Notify>) -> Following {
        let (sender, view) = watch::channel(View::unread());
        let writer =
            view_writer::Writer::new(sender, wake.clone(), self.overlay.selected_by(&selector));
        let task = match self.kind.clone() {
            Kind::Cluster(cluster) => tokio::spawn(follow::follow(cluster, selector, writer)),
            Kind::Folder(folder) => tokio::spawn(folder.follow(selector, writer)),
        };
        Following { view, _task: Arc::new(AbortOnDropHandle::new(task)) }
    }

    /// The records of one type that belong to `hub_id`. They are kept current while [`Records::follow`] runs.
    pub fn records<S: Spec>(
        &self,
        info: ResourceInfo,
        hub_id: &str,
        on_change: OnChange<Arc<Record<S>>>,
    ) -> Result<Records<S>> {
        match &self.kind {
            Kind::Cluster(cluster) => {
                Ok(Records::on_cluster(cluster.clone(), info, hub_id, on_change))
            }
            Kind::Folder(folder) => Records::in_folder(&folder.record_storage, info, on_change),
        }
    }

    /// Runs `read`, which may only look at views, while a folder's views all show one reading of it.
    pub fn together<T>(&self, read: impl FnOnce() -> T) -> T {
        match &self.kind {
            Kind::Cluster(_) => read(),
            Kind::Folder(folder) => folder.together(read),
        }
    }

    /// The UID and generation that each object of a type has on a cluster right now. A folder gives none.
    pub async fn generations(
        &self,
        resource: &ResourceType,
    ) -> Result<BTreeMap<Name, (String, u64)>, StaleReason> {
        match &self.kind {
            Kind::Cluster(cluster) => follow::generations(cluster, resource)
                .await
                .map_err(|error| follow::unreadable(&resource.qualified_name(), &error)),
            Kind::Folder(_) => Ok(BTreeMap::new()),
        }
    }

    /// Replaces the status, unless `object` has it already.
    pub async fn set_status(&self, object: &Value, status: Value) -> Result<(), RequestError> {
        match &self.kind {
            _ if object["status"] == status => Ok(()),
            Kind::Cluster(cluster) => cluster.set_status(object, status).await,
            Kind::Folder(folder) => folder.set_status(object, status),
        }
    }

    /// Adds or removes a finalizer, unless that is done. A folder has none: its objects go at once.
    pub async fn set_finalizer(
        &self,
        object: &Value,
        finalizer: &str,
        present: bool,
    ) -> Result<(), RequestError> {
        match &self.kind {
            Kind::Cluster(cluster) => cluster.set_finalizer(object, finalizer, present).await,
            Kind::Folder(_) => Ok(()),
        }
    }

    pub async fn create(&self, object: Value) -> Result<(), RequestError> {
        match &self.kind {
            Kind::Cluster(cluster) => cluster.create(object).await,
            Kind::Folder(folder) => folder.create(object),
        }
    }

    /// Applies a JSON merge patch. An object that a file defines is refused.
    pub async fn patch(&self, object: &Value, patch: Value) -> Result<(), RequestError> {
        match &self.kind {
            Kind::Cluster(cluster) => cluster.patch(object, patch).await,
            Kind::Folder(folder) => folder.patch(object, &patch),
        }
    }

    /// No hub is sure to collect garbage, so a controller deletes what it made. An object that a file defines is refused.
    pub async fn delete(&self, object: &Value) -> Result<(), RequestError> {
        match &self.kind {
            Kind::Cluster(cluster) => cluster.delete(object).await,
            Kind::Folder(folder) => folder.delete(object),
        }
    }

    /// Records an Event about an object, as far as the hub takes it.
    pub async fn event(&self, object: &Value, is_warning: bool, reason: &str, message: &str) {
        let event = event::about(object, is_warning, reason, message);
        match &self.kind {
            Kind::Folder(folder) => folder.event(event),
            Kind::Cluster(cluster) => cluster.create(event).await.unwrap_or_else(|error| {
                tracing::debug!("cannot record an Event on the hub: {error}")
            }),
        }
    }
}
