//! Fills a view from a hub that is an API server, while that is healthy and serves the type.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use tokio::time::Instant;

use super::cluster::Cluster;
use super::view::{Name, Selector, Writer, name_of, uid_of};
use crate::backoff::Backoff;
use crate::config::ListMode;
use crate::discovery::Catalog;
use crate::listwatch::{Event, Part, Source, SourceError};
use crate::resource::{ResourceInfo, ResourceType};

/// A view is held in memory, so one of a type such as all pods is refused.
const MOST_OBJECTS: usize = 50_000;

pub async fn follow(cluster: Arc<Cluster>, selector: Selector, writer: Writer) {
    let mut standing = cluster.standing.subscribe();
    let find = |standing: &Result<Arc<Catalog>, String>| served(&selector, standing.as_ref()?);
    loop {
        let found = find(&standing.borrow_and_update());
        let work = async {
            match &found {
                Ok(info) => keep_reading(&cluster, info, &selector, &writer).await,
                Err(why) => writer.doubt(Some(why.clone())),
            }
            std::future::pending().await
        };
        tokio::select! {
            () = async { standing.wait_for(|standing| find(standing) != found).await.ok(); } => {}
            () = work => {}
        }
    }
}

pub fn served(selector: &Selector, catalog: &Catalog) -> Result<ResourceInfo, String> {
    let all = || {
        catalog.resources.iter().filter(|info| {
            info.id.group == selector.group
                && selector
                    .kind
                    .as_ref()
                    .map_or(info.id.plural == selector.plural, |kind| info.kind == *kind)
        })
    };
    let found = match &selector.versions[..] {
        [] => all().next(),
        versions => {
            versions.iter().find_map(|version| all().find(|info| info.id.version == *version))
        }
    };
    let at = if all().next().is_some() { " at that version" } else { "; install its CRD" };
    found
        .cloned()
        .ok_or_else(|| format!("the hub does not serve {}{at}", selector.qualified_name()))
}

pub async fn generations(
    cluster: &Cluster,
    resource: &ResourceType,
) -> Result<BTreeMap<Name, (String, u64)>, SourceError> {
    let source = Source::new(cluster.connection.client(), resource).metadata_only();
    let (mut listing, mut found) = (source.list(ListMode::Paged).await?, BTreeMap::new());
    while let Some(json) = listing.next().await? {
        let object: Value = serde_json::from_slice(&json).unwrap_or_default();
        let generation = object["metadata"]["generation"].as_u64().unwrap_or_default();
        found.insert(name_of(&object), (uid_of(&object).into(), generation));
    }
    Ok(found)
}

async fn keep_reading(
    cluster: &Cluster,
    info: &ResourceInfo,
    selector: &Selector,
    writer: &Writer,
) {
    let escaped = |name: &String| name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let part = Part {
        namespace: selector.namespace.clone().filter(|_| info.namespaced),
        fields: selector
            .name
            .iter()
            .map(|name| format!("metadata.name={}", escaped(name)))
            .collect(),
        ..Part::default()
    };
    let source = Source::new(cluster.connection.client(), &info.id).within(&part);
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
    loop {
        let started = Instant::now();
        let Err(error) = read(&source, info, writer).await;
        if error == SourceError::NotFound {
            cluster.discovery.refresh();
        }
        let cause = error.to_string().replace("the member", "the hub");
        writer.doubt(Some(format!("cannot read {}: {cause}", selector.qualified_name())));
        if started.elapsed() > Duration::from_secs(30) {
            backoff.reset();
        }
        backoff.wait().await;
    }
}

/// Lists, and watches for as long as nothing suggests that another server may be answering.
async fn read(
    source: &Source,
    info: &ResourceInfo,
    writer: &Writer,
) -> Result<Infallible, SourceError> {
    let (mut listing, mut objects) = (source.list(ListMode::Paged).await?, BTreeMap::new());
    while let Some(json) = listing.next().await? {
        let object = parse(&json, info)?;
        objects.insert(name_of(&object), Arc::new(object));
        if objects.len() > MOST_OBJECTS {
            return Err(SourceError::Other(format!(
                "there are more than the limit of {MOST_OBJECTS}"
            )));
        }
    }
    let mut version = listing.version().to_owned();
    writer.update(|view| {
        (view.objects, view.resource, view.is_read, view.doubt) =
            (objects, Some(info.id.clone()), true, None);
        true
    });
    loop {
        let (mut watch, opened) = (source.watch(&version).await?, Instant::now());
        while let Some(event) = watch.next().await? {
            let (json, is_deleted) = match event {
                Event::Bookmark(bookmark) => {
                    version = bookmark;
                    continue;
                }
                Event::Put(json) => (json, false),
                Event::Delete(json) => (json, true),
            };
            let object = parse(&json, info)?;
            version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
            writer.update(|view| {
                if is_deleted {
                    view.witness_deletion(&object);
                } else {
                    view.objects.insert(name_of(&object), Arc::new(object));
                }
                true
            });
        }
        if opened.elapsed() < crate::listwatch::FULL_WATCH {
            return Err(SourceError::Other("its watch ended early".into()));
        }
    }
}

fn parse(json: &Bytes, info: &ResourceInfo) -> Result<Value, SourceError> {
    let malformed = || SourceError::Other("the hub sent an object that cannot be read".into());
    let mut object: Value = serde_json::from_slice(json).map_err(|_| malformed())?;
    object
        .get_mut("metadata")
        .and_then(Value::as_object_mut)
        .ok_or_else(malformed)?
        .remove("managedFields");
    (object["apiVersion"], object["kind"]) =
        (info.id.api_version().into(), info.kind.clone().into());
    Ok(object)
}
