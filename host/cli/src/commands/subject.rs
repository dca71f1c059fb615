//! Finds what a person means by `po`, `deployments.apps` or `workloads`.

use anyhow::{Result, anyhow, bail};
use moorline_core::identity::FLEET_PATH;
use moorline_core::resource::{ResourceType, api_path};
use moorline_core::text::nearest;
use serde_json::Value;

use crate::client;

const COLLECTIONS: &str = "/apis/clusterpedia.io/v1beta1/collectionresources";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub struct Subject {
    pub path: String,
    pub parameters: Vec<(&'static str, String)>,
    /// The same types, as `/changes`, `/counts` and `/differences` take them.
    pub types_parameter: Option<(&'static str, String)>,
    pub is_collection: bool,
    /// Whether its table needs a column for the namespace.
    pub namespaced: bool,
    types: Vec<Type>,
}

struct Type {
    id: ResourceType,
    namespaced: bool,
    /// The plural, the singular and the short names.
    names: Vec<String>,
}

impl Subject {
    pub async fn resolve(host: &kube::Client, what: &str, members: &[String]) -> Result<Self> {
        // In a filter an unknown member just matches nothing, which a person would take for an answer.
        for member in members {
            let member =
                percent_encoding::utf8_percent_encode(member, percent_encoding::NON_ALPHANUMERIC);
            get(host, &format!("{FLEET_PATH}/clusters/{member}/version"), "application/json")
                .await?;
        }
        match Self::among(host, what, FLEET_PATH).await {
            // Discovery in a context of the past also has the types that only history knows.
            Err(unknown) => {
                Self::among(host, what, &format!("{FLEET_PATH}/at/0")).await.or(Err(unknown))
            }
            found => found,
        }
    }

    async fn among(host: &kube::Client, what: &str, context: &str) -> Result<Self> {
        let mut types = Vec::new();
        for root in ["api", "apis"] {
            types.extend(discovered(&get(host, &format!("{context}/{root}"), DISCOVERY).await?));
        }
        let collection = |name: &str, parameters: Vec<(&'static str, String)>, types| {
            let path = format!("{COLLECTIONS}/{name}");
            let own = if name == "any" {
                parameters.first().cloned()
            } else {
                Some(("collection", name.into()))
            };
            let types_parameter = own.filter(|(key, _)| *key != "groups");
            Self {
                path,
                parameters,
                types_parameter,
                is_collection: true,
                namespaced: false,
                types,
            }
        };
        if what == "any" {
            return Ok(collection(what, vec![("groups", "*".into())], types));
        }
        if what.contains(',') {
            let item =
                |name| find(&types, name).map(|it| format!("{}/{}", it.id.group, it.id.plural));
            let items = what.split(',').map(item).collect::<Result<Vec<_>>>()?;
            return Ok(collection("any", vec![("resources", items.join(","))], types));
        }
        match find(&types, what) {
            Ok(Type { id, namespaced, .. }) => Ok(Self {
                path: format!("{FLEET_PATH}{}/{}", api_path(&id.group, &id.version), id.plural),
                parameters: Vec::new(),
                types_parameter: Some(("resources", format!("{}/{}", id.group, id.plural))),
                is_collection: false,
                namespaced: *namespaced,
                types,
            }),
            Err(unknown) => {
                let collections = get(host, COLLECTIONS, "application/json").await?;
                let is_collection =
                    each(&collections["items"]).any(|it| it["metadata"]["name"] == what);
                if is_collection { Ok(collection(what, Vec::new(), types)) } else { Err(unknown) }
            }
        }
    }

    pub fn is_mirrored(&self, typed: &str) -> bool {
        find(&self.types, typed).is_ok()
    }

    pub fn qualified_name(&self, typed: &str) -> Result<String> {
        Ok(find(&self.types, typed)?.id.qualified_name())
    }
}

pub async fn get(host: &kube::Client, path: &str, accept: &str) -> Result<Value> {
    let request = http::Request::get(path).header("accept", accept).body(Vec::new())?;
    let answer = tokio::time::timeout(client::TIMEOUT, host.request(request)).await;
    answer.map_err(|_| anyhow!("the host does not answer; see its log"))?.map_err(client::explain)
}

pub fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// In the host's order of preference.
fn discovered(discovery: &Value) -> Vec<Type> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut types = Vec::new();
    for group in each(&discovery["items"]) {
        for version in each(&group["versions"]) {
            types.extend(each(&version["resources"]).map(|resource| {
                let group = text(&group["metadata"]["name"]);
                let version = text(&version["version"]);
                let names = [&resource["resource"], &resource["singularResource"]].into_iter();
                Type {
                    id: ResourceType { group, version, plural: text(&resource["resource"]) },
                    namespaced: resource["scope"] == "Namespaced",
                    names: names.chain(each(&resource["shortNames"])).map(text).collect(),
                }
            }));
        }
    }
    types
}

/// Takes `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`, as kubectl does.
fn find<'a>(types: &'a [Type], typed: &str) -> Result<&'a Type> {
    let lower = typed.trim().to_lowercase();
    let (name, rest) = lower.split_once('.').unwrap_or((&lower, ""));
    let found = types.iter().find(|Type { id, names, .. }| {
        names.iter().any(|own| own == name)
            && (rest.is_empty()
                || rest == id.group
                || rest == format!("{}.{}", id.version, id.group))
    });
    match (found, nearest(name, types.iter().map(|it| &it.id.plural))) {
        (Some(found), _) => Ok(found),
        (None, Some(close)) => bail!("no type `{typed}` is mirrored; did you mean `{close}`?"),
        (None, None) => {
            bail!("no type `{typed}` is mirrored; `moorline status -o wide` shows those that are")
        }
    }
}
