//! The host's own objects, such as `pediaclusters` and `plugins`, which the `moorline` context serves.
//!
//! Their owners publish them as they are now. This module gives each difference a revision, so that they can be listed
//! and watched like any others. They live in memory, and must hold no credential.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use moorline_core::id::Name;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_query::Key;
use moorline_sdk::json::Json;
use moorline_tables::CrdColumn;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::feed::{Keep, Subscription, Topic};
use crate::storage::{Change, Changes, Found};

/// How long after a read a watch can start from its revision.
const WATCH_WINDOW: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub struct LocalObjects(Arc<Mutex<BTreeMap<ResourceType, Collection>>>);

struct Collection {
    info: ResourceInfo,
    objects: BTreeMap<Name, Entry>,
    topic: Arc<Topic>,
    deleter: Option<mpsc::Sender<Deletion>>,
    /// When someone last learnt a revision, from which they may come to watch.
    read_at: Option<Instant>,
}

#[derive(Clone)]
struct Entry {
    revision: u64,
    content: Content,
}

#[derive(Clone)]
enum Content {
    /// Boxed, so that the many others are small.
    Text(Box<Bytes>),
    LazyJson(Arc<dyn LazyJson>),
}

/// An object that its owner keeps anyway, by the thousand. It is written out only when someone asks for it.
pub trait LazyJson: Send + Sync {
    /// The whole object, with this as its resource version.
    fn json(&self, revision: u64) -> Bytes;
}

/// A request to delete an object, by namespace and name, and where to send the UID that it had.
pub type Deletion = (Name, oneshot::Sender<Result<String, DeleteError>>);

#[derive(Debug)]
pub enum DeleteError {
    NotFound,
    Failed(String),
}

impl LocalObjects {
    /// Starts to serve a type, unless it is served already.
    pub fn register(&self, info: ResourceInfo) {
        // Revisions from before a restart are then too old, and not mistaken for ours.
        let head = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        let topic = Arc::new(Topic::new(head, Keep::Recent, Arc::default()));
        self.0.lock().entry(info.id.clone()).or_insert(Collection {
            info,
            objects: BTreeMap::new(),
            topic,
            deleter: None,
            read_at: None,
        });
    }

    pub fn resources(&self) -> Vec<ResourceInfo> {
        self.0.lock().values().map(|collection| collection.info.clone()).collect()
    }

    /// The present revision and all objects in key order, with an empty member. None for a type that is not ours.
    pub fn list(
        &self,
        resource: &ResourceType,
    ) -> Option<(u64, impl Iterator<Item = Found> + use<>)> {
        let (head, objects) = {
            let mut all = self.0.lock();
            let collection = all.get_mut(resource)?;
            collection.read_at = Some(Instant::now());
            (collection.topic.through(), collection.objects.clone())
        };
        Some((head, objects.into_iter().map(|(name, held)| held.found(key_of(&name)))))
    }

    /// The present revision and one object. None for a type that is not ours.
    pub fn get(&self, resource: &ResourceType, key: &Key) -> Option<(u64, Option<Found>)> {
        self.0.lock().get_mut(resource).map(|collection| {
            collection.read_at = Some(Instant::now());
            let name = (key.namespace.as_str().into(), key.name.as_str().into());
            let held = collection.objects.get(&name).filter(|_| key.member.is_empty());
            let found = held.map(|held| held.found(key.clone()));
            (collection.topic.through(), found)
        })
    }

    /// The name and status of each object of a type.
    pub fn statuses<T: DeserializeOwned>(&self, resource: &ResourceType) -> Vec<(String, T)> {
        let objects = self.list(resource).into_iter().flat_map(|(_, objects)| objects);
        let read =
            |json: &[u8]| serde_json::from_slice(Json::new(json).get("status")?.bytes()).ok();
        objects.filter_map(|found| Some((found.key.name, read(&found.json)?))).collect()
    }

    pub fn subscribe(&self, resource: &ResourceType, after: u64) -> Option<Subscription> {
        self.0
            .lock()
            .get(resource)
            .map(|collection| Subscription::to(collection.topic.clone(), after))
    }

    /// Has requests to delete objects of a registered type sent to its owner.
    pub fn deletions(&self, resource: &ResourceType) -> mpsc::Receiver<Deletion> {
        let (sender, receiver) = mpsc::channel(8);
        if let Some(collection) = self.0.lock().get_mut(resource) {
            collection.deleter = Some(sender);
        }
        receiver
    }

    /// None if nobody takes such requests.
    pub async fn delete(
        &self,
        resource: &ResourceType,
        name: Name,
    ) -> Option<Result<String, DeleteError>> {
        let deleter = self.0.lock().get(resource)?.deleter.clone()?;
        let (reply, answer) = oneshot::channel();
        deleter.send((name, reply)).await.ok()?;
        answer.await.ok()
    }

    /// Publishes one object, which needs no type fields or name, or with none removes it.
    pub fn publish(
        &self,
        resource: &ResourceType,
        namespace: &str,
        name: &str,
        object: Option<Value>,
    ) {
        if let Some(collection) = self.0.lock().get_mut(resource) {
            collection.publish((namespace.into(), name.into()), object);
        }
    }

    /// As [`Self::publish`], for a type whose objects are all [`LazyJson`].
    pub fn publish_lazy(
        &self,
        resource: &ResourceType,
        name: Name,
        object: Option<Arc<dyn LazyJson>>,
    ) {
        if let Some(collection) = self.0.lock().get_mut(resource) {
            collection.publish_lazy(name, object);
        }
    }
}

fn key_of((namespace, name): &Name) -> Key {
    Key { member: String::new(), namespace: namespace.to_string(), name: name.to_string() }
}

impl Entry {
    fn found(&self, key: Key) -> Found {
        Found { key, revision: self.revision, json: self.content.json(self.revision) }
    }
}

impl Content {
    /// Text has the revision that it was published at.
    fn json(&self, revision: u64) -> Bytes {
        match self {
            Self::Text(json) => Bytes::clone(json),
            Self::LazyJson(object) => object.json(revision),
        }
    }
}

impl Collection {
    fn publish(&mut self, name: Name, mut object: Option<Value>) {
        let key = key_of(&name);
        let held = self.objects.get(&name).map(|held| held.content.json(held.revision));
        let previous = held.and_then(|json| serde_json::from_slice::<Value>(&json).ok());
        if let Some(object) = &mut object {
            object["apiVersion"] = self.info.id.api_version().into();
            object["kind"] = self.info.kind.clone().into();
            let metadata = &mut object["metadata"];
            metadata["name"] = key.name.clone().into();
            if !key.namespace.is_empty() {
                metadata["namespace"] = key.namespace.clone().into();
            }
            let earlier =
                |field| previous.as_ref().map(|previous| previous["metadata"][field].clone());
            metadata["resourceVersion"] = earlier("resourceVersion").unwrap_or_default();
            if metadata["creationTimestamp"].is_null() {
                let now = || moorline_core::resource::timestamp(jiff::Timestamp::now()).into();
                metadata["creationTimestamp"] = earlier("creationTimestamp").unwrap_or_else(now);
            }
        }
        if object == previous {
            return;
        }
        let revision = self.topic.through() + 1;
        let [previous, current] = [previous, object].map(|object| {
            let mut object = object?;
            object["metadata"]["resourceVersion"] = revision.to_string().into();
            Some(Bytes::copy_from_slice(object.to_string().as_bytes()))
        });
        let content = current.clone().map(|json| Content::Text(json.into()));
        self.commit(name, Change { key, revision, previous, current }, content);
    }

    fn publish_lazy(&mut self, name: Name, object: Option<Arc<dyn LazyJson>>) {
        let revision = self.topic.through() + 1;
        if self.topic.slowest_reader().is_some() {
            self.read_at = Some(Instant::now());
        }
        if self.read_at.is_none_or(|time| time.elapsed() > WATCH_WINDOW) {
            self.store(name, revision, object.map(Content::LazyJson));
            return self.topic.skip_to(revision);
        }
        let previous = self.objects.get(&name).map(|held| held.content.json(revision));
        let current = object.as_ref().map(|object| object.json(revision));
        if current != previous {
            let change = Change { key: key_of(&name), revision, previous, current };
            self.commit(name, change, object.map(Content::LazyJson));
        }
    }

    fn store(&mut self, name: Name, revision: u64, content: Option<Content>) {
        match content {
            Some(content) => self.objects.insert(name, Entry { revision, content }),
            None => self.objects.remove(&name),
        };
    }

    fn commit(&mut self, name: Name, change: Change, content: Option<Content>) {
        let revision = change.revision;
        self.store(name, revision, content);
        self.topic.append(Changes { changes: vec![Arc::new(change)], through: revision });
    }
}

/// A printer column; `-o wide` shows those that are `wide`.
pub fn column(name: &str, r#type: &str, json_path: &str, wide: bool) -> CrdColumn {
    CrdColumn {
        name: name.into(),
        r#type: r#type.into(),
        json_path: json_path.into(),
        priority: wide.into(),
        ..CrdColumn::default()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use serde_json::json;

    use super::*;
    use crate::storage::StorageError;

    #[tokio::test]
    async fn only_a_difference_makes_a_revision_and_a_deletion_carries_the_last_object() {
        let local_objects = LocalObjects::default();
        let things = ResourceType::new("moorline.io", "v1", "things");
        local_objects.register(ResourceInfo::plain(things.clone(), "Thing", false));
        let (start, _) = local_objects.list(&things).unwrap();
        for object in [
            Some(json!({"size": 1})),
            Some(json!({"size": 1})),
            Some(json!({"size": 2})),
            None,
            None,
        ] {
            local_objects.publish(&things, "", "a", object);
        }
        let changes =
            local_objects.subscribe(&things, start).unwrap().next().await.unwrap().changes;
        assert_eq!(
            changes.iter().map(|change| change.revision - start).collect::<Vec<_>>(),
            [1, 2, 3]
        );
        let deleted: Value = serde_json::from_slice(changes[2].previous.as_ref().unwrap()).unwrap();
        assert_eq!(
            (&deleted["size"], &deleted["metadata"]["resourceVersion"]),
            (&json!(2), &json!((start + 3).to_string()))
        );
        for (after, error) in
            [(start - 1, StorageError::Expired), (start + 4, StorageError::TooNew)]
        {
            assert_eq!(
                local_objects.subscribe(&things, after).unwrap().next().await.unwrap_err(),
                error
            );
        }
    }

    #[tokio::test]
    async fn an_object_is_written_out_only_for_someone_who_may_watch() {
        struct Counted(AtomicUsize);
        impl LazyJson for Counted {
            fn json(&self, _: u64) -> Bytes {
                self.0.fetch_add(1, Ordering::Relaxed).to_string().into()
            }
        }
        let local_objects = LocalObjects::default();
        let things = ResourceType::new("moorline.io", "v1", "things");
        local_objects.register(ResourceInfo::plain(things.clone(), "Thing", false));
        let thing = Arc::new(Counted(AtomicUsize::new(0)));
        local_objects.publish_lazy(&things, ("".into(), "a".into()), Some(thing.clone()));
        assert_eq!(thing.0.load(Ordering::Relaxed), 0);
        let (listed, objects) = local_objects.list(&things).unwrap();
        assert_eq!(objects.count(), 1);
        local_objects.publish_lazy(&things, ("".into(), "b".into()), Some(thing));
        let next = async |after| local_objects.subscribe(&things, after).unwrap().next().await;
        assert_eq!(next(listed).await.unwrap().changes.len(), 1);
        assert_eq!(next(listed - 1).await.unwrap_err(), StorageError::Expired);
    }
}
