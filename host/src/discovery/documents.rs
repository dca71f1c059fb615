//! Reads an API server's discovery documents: aggregated ones if it has them, else one for each group version.

use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::{Catalog, REQUEST_TIMEOUT};
use crate::listwatch::{JSON, SourceError, fetch};
use crate::resource::{ResourceInfo, ResourceType, api_path, api_version};
use crate::text::printable;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
const CONCURRENT_REQUESTS: usize = 8;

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

/// One reading, with nothing carried over from an earlier one.
pub async fn read(client: &kube::Client) -> Result<Catalog, SourceError> {
    let (version, core, groups) = tokio::join!(
        get::<serde_json::Value>(client, "/version", JSON),
        get::<Root>(client, "/api", AGGREGATED),
        get::<Root>(client, "/apis", AGGREGATED),
    );
    let mut catalog = Catalog { version: version.unwrap_or_default(), ..Catalog::default() };
    for root in [core?, groups?] {
        match root.kind.as_str() {
            "APIGroupDiscoveryList" => add_aggregated(&mut catalog, root.items),
            "APIVersions" | "APIGroupList" => add_classic(&mut catalog, client, root).await,
            _ => {
                return Err(SourceError::Other(
                    "the server does not answer as a Kubernetes API does".into(),
                ));
            }
        }
    }
    Ok(catalog)
}

fn add_aggregated(catalog: &mut Catalog, groups: Vec<AggregatedGroup>) {
    for AggregatedGroup { metadata: Named { name: group }, versions } in groups {
        for Version { version, freshness, resources } in versions {
            let stale = || "the member cannot reach the server behind its APIService".to_owned();
            add(
                catalog,
                &group,
                &version,
                if freshness == "Stale" { Err(stale()) } else { Ok(resources) },
            );
        }
    }
}

async fn add_classic(catalog: &mut Catalog, client: &kube::Client, root: Root) {
    let mut wanted: Vec<_> =
        root.versions.into_iter().map(|version| (String::new(), version)).collect();
    for ClassicGroup { name, mut versions, preferred_version } in root.groups {
        versions.sort_by_key(|served| served.version != preferred_version.version);
        wanted.extend(versions.into_iter().map(|served| (name.clone(), served.version)));
    }
    let requests = stream::iter(wanted).map(|(group, version)| async move {
        let list = get::<ResourceList>(client, &api_path(&group, &version), JSON).await;
        (group, version, list.map(|list| list.resources).map_err(|error| error.to_string()))
    });
    let mut answers = requests.buffered(CONCURRENT_REQUESTS);
    while let Some((group, version, resources)) = answers.next().await {
        add(catalog, &group, &version, resources);
    }
}

fn add(
    catalog: &mut Catalog,
    group: &str,
    version: &str,
    resources: Result<Vec<Resource>, String>,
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
) -> Result<T, SourceError> {
    let body = fetch(client, path, accept, REQUEST_TIMEOUT).await?;
    serde_json::from_slice(&body).map_err(|error| {
        SourceError::Other(printable(&format!("{path} is not a discovery document: {error}")))
    })
}
