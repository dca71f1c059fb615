//! Records as objects of a hub that is an API server.

use moorline_client::cache::StaleReason;
use moorline_client::error::RequestError;
use std::sync::Arc;

use http::Method;
use moorline_client::cache::SharedCache;
use moorline_client::listwatch::{JSON, Part, Source};
use moorline_core::resource::{ResourceInfo, path_segment};
use serde_json::json;

use super::{HUB_LABEL, Record, Spec};
use crate::cluster::Cluster;
use crate::write::collection_path;

type RecordCache<S> = SharedCache<Arc<Record<S>>>;

pub struct Remote {
    cluster: Arc<Cluster>,
    info: ResourceInfo,
    hub_id: String,
}

impl Remote {
    pub fn new(cluster: Arc<Cluster>, info: ResourceInfo, hub_id: &str) -> Self {
        Self { cluster, info, hub_id: hub_id.into() }
    }

    pub async fn follow<S: Spec>(&self, cache: &RecordCache<S>) {
        let part = Part { labels: format!("{HUB_LABEL}={}", self.hub_id), ..Part::default() };
        let source = Source::new(self.cluster.connection.client(), &self.info.id).within(&part);
        let mut availability = self.cluster.availability.subscribe();
        loop {
            availability.wait_for(Result::is_ok).await.ok();
            let down = async { availability.wait_for(Result::is_err).await.ok()?.clone().err() };
            tokio::select! {
                why = down => cache.set_stale_reason(why.or(Some(StaleReason::Unread))),
                () = cache.follow(&source, |json| self.parse(json)) => {}
            }
        }
    }

    /// None if its name is taken by an object that is not this hub's.
    pub async fn create<S: Spec>(
        &self,
        record: &Record<S>,
        cache: &RecordCache<S>,
    ) -> Result<Option<Arc<Record<S>>>, RequestError> {
        let path = collection_path(&self.info, &record.metadata.namespace);
        match self.cluster.send(Method::POST, path, JSON, record.to_json()).await {
            Err(RequestError::Conflict(_)) => {}
            answer => return self.take_in(&answer?, cache).map(Some),
        }
        match self.cluster.send(Method::GET, self.path(record), JSON, String::new()).await {
            Ok(found) if self.is_ours(&found) => {
                self.take_in(&found, cache).and(Err(RequestError::conflict()))
            }
            Ok(_) => Ok(None),
            Err(RequestError::Conflict(_)) => Err(RequestError::NotFound {
                is_object: false,
                message: "its namespace is not on the hub".into(),
            }),
            Err(failed) => Err(failed),
        }
    }

    pub async fn replace<S: Spec>(
        &self,
        record: &Record<S>,
        subresource: &str,
        cache: &RecordCache<S>,
    ) -> Result<Arc<Record<S>>, RequestError> {
        let path = self.path(record) + subresource;
        self.take_in(&self.cluster.send(Method::PUT, path, JSON, record.to_json()).await?, cache)
    }

    /// The record stays in the cache until the watch has seen it go.
    pub async fn delete<S: Spec>(&self, record: &Record<S>) -> Result<(), RequestError> {
        let uid = &record.metadata.uid;
        let version = &record.metadata.resource_version;
        let options = json!({"preconditions": {"uid": uid, "resourceVersion": version}, "propagationPolicy": "Background"});
        self.cluster
            .send(Method::DELETE, self.path(record), JSON, options.to_string())
            .await
            .map(drop)
    }

    fn is_ours(&self, json: &str) -> bool {
        let label =
            moorline_sdk::json::Json::new(json.as_bytes()).at(&["metadata", "labels", HUB_LABEL]);
        label.and_then(|label| label.as_str()).is_some_and(|label| label == self.hub_id)
    }

    fn take_in<S: Spec>(
        &self,
        answer: &str,
        cache: &RecordCache<S>,
    ) -> Result<Arc<Record<S>>, RequestError> {
        let record = self.parse(answer.as_bytes()).map_err(RequestError::Failed)?;
        cache.note_answer(answer.as_bytes(), record.clone());
        Ok(record)
    }

    fn parse<S: Spec>(&self, json: &[u8]) -> Result<Arc<Record<S>>, String> {
        serde_json::from_slice(json).map(Record::into_shared).map_err(|error| {
            let name = moorline_core::object::identify(json)
                .map(|(identity, _)| identity.name)
                .unwrap_or_default();
            moorline_core::text::printable(&format!(
                "the {} `{name}` cannot be read: {error}; delete it",
                self.info.kind
            ))
        })
    }

    fn path<S: Spec>(&self, record: &Record<S>) -> String {
        let collection = collection_path(&self.info, &record.metadata.namespace);
        format!("{collection}/{}", path_segment(&record.metadata.name))
    }
}
