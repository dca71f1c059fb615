//! Reads an API server's discovery documents: aggregated ones if it has them, else one for each group version.

use std::time::Duration;

use futures::{StreamExt, stream};
use moorline_core::resource::{ResourceInfo, ResourceType, api_path, api_version};
use moorline_core::text::printable;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::{Catalog, REQUEST_TIMEOUT};
use crate::error::RequestError;
use crate::listwatch::{JSON, fetch};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
const CONCURRENT_REQUESTS: usize = 16;
/// An aggregated API that hangs delays each reading by this much.
const GROUP_TIMEOUT: Duration = Duration::from_secs(4);

/// `/api` or `/apis`, in any of their forms.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Root {
    kind: String,
    #[serde(deserialize_with = "or_default")]
    items: Vec<AggregatedGroup>,
    #[serde(deserialize_with = "or_default")]
    groups: Vec<ClassicGroup>,
    #[serde(deserialize_with = "or_default")]
    versions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AggregatedGroup {
    metadata: Named,
    #[serde(deserialize_with = "or_default")]
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClassicGroup {
    name: String,
    #[serde(deserialize_with = "or_default")]
    versions: Vec<Version>,
    preferred_version: Version,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    #[serde(deserialize_with = "or_default")]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct ResourceList {
    #[serde(deserialize_with = "or_default")]
    resources: Vec<Resource>,
}

/// A resource in either form.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    #[serde(alias = "resource")]
    name: String,
    #[serde(alias = "singularResource")]
    singular_name: String,
    kind: String,
    response_kind: Option<ResponseKind>,
    namespaced: bool,
    scope: String,
    #[serde(deserialize_with = "or_default")]
    verbs: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    short_names: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    categories: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

/// Go writes an empty list as null.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// A group version, with its resources if the root document has them.
struct Entry {
    group: String,
    version: String,
    resources: Option<Vec<Resource>>,
}

/// One reading, with nothing carried over from an earlier one.
pub async fn read(client: &kube::Client) -> Result<Catalog, RequestError> {
    let (version, core, groups) = tokio::join!(
        get::<serde_json::Value>(client, "/version", JSON, REQUEST_TIMEOUT),
        get::<Root>(client, "/api", AGGREGATED, REQUEST_TIMEOUT),
        get::<Root>(client, "/apis", AGGREGATED, REQUEST_TIMEOUT),
    );
    let mut catalog = Catalog { version: version.unwrap_or_default(), ..Catalog::default() };
    let entries = entries(core?)?.into_iter().chain(entries(groups?)?);
    let completed = stream::iter(entries).map(|Entry { group, version, resources }| async move {
        let resources = match resources {
            Some(resources) => Ok(resources),
            None => {
                let list =
                    get::<ResourceList>(client, &api_path(&group, &version), JSON, GROUP_TIMEOUT)
                        .await;
                list.map(|list| list.resources)
            }
        };
        (group, version, resources)
    });
    let mut completed = completed.buffered(CONCURRENT_REQUESTS);
    while let Some((group, version, resources)) = completed.next().await {
        add(&mut catalog, &group, &version, resources);
    }
    Ok(catalog)
}

/// In order of preference.
fn entries(root: Root) -> Result<Vec<Entry>, RequestError> {
    if !["APIGroupDiscoveryList", "APIVersions", "APIGroupList"].contains(&root.kind.as_str()) {
        return Err(RequestError::Failed(
            "the server does not answer as a Kubernetes API does".into(),
        ));
    }
    let unread = |group: &str, version| Entry { group: group.to_owned(), version, resources: None };
    let mut entries: Vec<_> =
        root.versions.into_iter().map(|version| unread("", version)).collect();
    for ClassicGroup { name, mut versions, preferred_version } in root.groups {
        versions.sort_by_key(|served| served.version != preferred_version.version);
        entries.extend(versions.into_iter().map(|served| unread(&name, served.version)));
    }
    for AggregatedGroup { metadata, versions } in root.items {
        // A stale version is asked itself: that gives the cause, and the mark can outlast the outage.
        entries.extend(versions.into_iter().map(|Version { version, freshness, resources }| {
            Entry {
                resources: (freshness != "Stale").then_some(resources),
                ..unread(&metadata.name, version)
            }
        }));
    }
    Ok(entries)
}

fn add(
    catalog: &mut Catalog,
    group: &str,
    version: &str,
    resources: Result<Vec<Resource>, RequestError>,
) {
    match resources {
        Ok(resources) => catalog
            .resources
            .extend(resources.into_iter().filter_map(|found| describe(group, version, found))),
        Err(cause) => {
            let cause =
                printable(&format!("{} is unavailable: {cause}", api_version(group, version)));
            catalog.failed.entry(printable(group)).or_insert(cause);
        }
    }
}

/// `None` for a subresource, and for names that would not be safe in a URL or a log.
fn describe(group: &str, version: &str, found: Resource) -> Option<ResourceInfo> {
    let is_plain = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    let kind = found.response_kind.map_or(found.kind, |response| response.kind);
    let is_sound = (group.is_empty() || is_plain(group))
        && [version, &found.name, &kind].into_iter().all(is_plain);
    is_sound.then(|| ResourceInfo {
        id: ResourceType::new(group, version, &found.name),
        singular: if found.singular_name.is_empty() {
            kind.to_lowercase()
        } else {
            found.singular_name
        },
        kind,
        namespaced: found.namespaced || found.scope == "Namespaced",
        short_names: found.short_names,
        categories: found.categories,
        verbs: found.verbs,
        columns: None,
    })
}

async fn get<T: DeserializeOwned>(
    client: &kube::Client,
    path: &str,
    accept: &'static str,
    limit: Duration,
) -> Result<T, RequestError> {
    let body = fetch(client, path, accept, limit).await?;
    serde_json::from_slice(&body).map_err(|error| {
        RequestError::Failed(printable(&format!("{path} is not a discovery document: {error}")))
    })
}
