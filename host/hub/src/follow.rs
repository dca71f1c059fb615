//! Fills a view from a hub that is an API server, while that is healthy and serves the type.

use moorline_client::cache::StaleReason;
use moorline_client::cache::{Item, unreported};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_client::discovery::Catalog;
use moorline_client::error::RequestError;
use moorline_client::listwatch::{Change, Part, Source};
use moorline_core::backoff::Backoff;
use moorline_core::id::Name;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::tuning::ListMode;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::view::{FILLED_IN, Selector, name_of, uid_of};
use crate::view_writer::Writer;

/// A view is held in memory, so one of a type such as all pods is refused.
const MAX_OBJECTS: usize = 50_000;

pub async fn follow(cluster: Arc<Cluster>, selector: Selector, writer: Writer) {
    let mut availability = cluster.availability.subscribe();
    let find = |availability: &Result<Arc<Catalog>, StaleReason>| {
        served(&selector, availability.as_ref().map_err(Clone::clone)?)
            .map_err(StaleReason::Unavailable)
    };
    loop {
        let found = find(&availability.borrow_and_update());
        let work = async {
            match &found {
                Ok(info) => keep_reading(&cluster, info, &selector, &writer).await,
                Err(why) => writer.set_stale_reason(Some(why.clone())),
            }
            std::future::pending().await
        };
        tokio::select! {
            () = async { availability.wait_for(|availability| find(availability) != found).await.ok(); } => {}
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
) -> Result<BTreeMap<Name, (String, u64)>, RequestError> {
    let source = Source::new(cluster.connection.client(), resource).metadata_only();
    let mut listing = source.list(ListMode::Paged).await?;
    let mut found = BTreeMap::new();
    while let Some(json) = listing.next().await? {
        let object: Value = serde_json::from_slice(&json).unwrap_or_default();
        let generation = object["metadata"]["generation"].as_u64().unwrap_or_default();
        found.insert(name_of(&object), (uid_of(&object).into(), generation));
    }
    Ok(found)
}

pub fn unreadable(resource: &str, error: &RequestError) -> StaleReason {
    StaleReason::ReadFailed(format!("cannot read {resource} on the hub: {error}"))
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
    let backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
    let on = |change: Change<Item<Arc<Value>>>| {
        writer.update(|view| {
            match &change {
                Change::Listed(..) => {
                    view.resource = Some(info.id.clone());
                    view.stale_reason = None;
                }
                Change::Put(_) => {}
                Change::Deleted(item) => view.record_deletion(&item.entry),
            }
            view.objects.apply(change, &unreported);
            true
        });
    };
    let failed = |error: RequestError, _| {
        if matches!(error, RequestError::NotFound { .. }) {
            cluster.discovery.refresh();
        }
        writer.set_stale_reason(Some(unreadable(&selector.qualified_name(), &error)));
    };
    let parse = |json: &[u8]| Ok(Item::new(json, Arc::new(parse(json, info, selector)?)));
    source.follow(MAX_OBJECTS, backoff, parse, on, failed).await;
}

fn parse(json: &[u8], info: &ResourceInfo, selector: &Selector) -> Result<Value, String> {
    let malformed = || "the hub sent an object that cannot be read".to_owned();
    let mut object: Value = serde_json::from_slice(json).map_err(|_| malformed())?;
    object.get("metadata").and_then(Value::as_object).ok_or_else(malformed)?;
    object["apiVersion"] = info.id.api_version().into();
    object["kind"] = info.kind.clone().into();
    // Templates are followed by their kind.
    if selector.kind.is_some() {
        object["metadata"][FILLED_IN] = moorline_rules::fields::filled_in(&object).into();
    }
    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    Ok(object)
}
