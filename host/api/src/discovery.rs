//! `/version`, and discovery in its classic and aggregated forms. A caller sees only the types that it may read.

use std::collections::BTreeSet;
use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, ResourceType, api_version};
use serde_json::{Value, json};

use crate::access::Verb;
use crate::call::Call;
use crate::catalog::{self, Catalog, Served};
use crate::error::ApiError;
use crate::media::{Media, Shape};
use crate::plan::allows;
use crate::reply::{self, Response};
use crate::route::{Document, SEARCH_GROUP, SEARCH_VERSION, View};

/// The release whose API the host itself follows.
const KUBERNETES_MINOR: &str = "34";

/// That of the newest member in view, so that clients judge features and skew by what they will be shown.
pub fn version(call: &Call, view: &View) -> Result<Response, ApiError> {
    let members = call.state.fleet.members();
    let in_view = catalog::in_view(view);
    let known = members.iter().filter(|(name, _)| in_view(name) && call.grants.knows_member(name));
    let versions = known.filter_map(|(_, member)| member.version.as_ref());
    let newest =
        versions.max_by_key(|version| moorline_client::discovery::release(Some(version))).cloned();
    let own = || {
        json!({
            "major": "1", "minor": KUBERNETES_MINOR,
            "gitVersion": format!("v1.{KUBERNETES_MINOR}.0+moorline-{}", env!("CARGO_PKG_VERSION")),
            "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "", "compiler": "rustc",
            "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
        })
    };
    Ok(reply::document(call.media(Media::is_plain)?, &newest.unwrap_or_else(own)))
}

pub fn answer(call: &Call, view: &View, document: &Document) -> Result<Response, ApiError> {
    let is_root = matches!(document, Document::CoreVersions | Document::Groups);
    let media = call.media(|media| media.is_plain() || is_root && !media.shows_objects())?;
    let discovery = Discovery { call, view, catalog: visible(call, view) };
    let value = match (document, media.shape) {
        (Document::CoreVersions, Shape::AggregatedDiscovery(form)) => {
            discovery.aggregated(form, &[""])
        }
        (_, Shape::AggregatedDiscovery(form)) => discovery.aggregated(form, &discovery.groups()),
        (Document::CoreVersions, _) => {
            json!({"kind": "APIVersions", "versions": discovery.versions(""), "serverAddressByClientCIDRs": []})
        }
        (Document::Groups, _) => {
            let groups = discovery.groups().into_iter().filter_map(|name| discovery.group(name));
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups.collect::<Value>()})
        }
        (Document::Group(name), _) => {
            let mut group = discovery.group(name).ok_or_else(ApiError::no_such_path)?;
            (group["kind"], group["apiVersion"]) = ("APIGroup".into(), "v1".into());
            group
        }
        (Document::Resources { group, version }, _) => {
            discovery.resources(group, version).ok_or_else(ApiError::no_such_path)?
        }
    };
    Ok(reply::document(media, &value))
}

pub fn visible(call: &Call, view: &View) -> Catalog {
    if *view != View::Own {
        let verbs = [Verb::Get, Verb::List, Verb::Watch, Verb::Forward];
        return catalog::mirrored(call, &verbs, catalog::in_view(view));
    }
    let mut own = call.state.local_objects.resources();
    own.retain(|info| Verb::READS.iter().any(|&verb| allows(call, view, verb, info, None)));
    for (plural, kind, verbs) in [
        ("resources", "Resources", &[][..]),
        ("collectionresources", "CollectionResource", &["get", "list"]),
    ] {
        let info = ResourceInfo::plain(
            ResourceType::new(SEARCH_GROUP, SEARCH_VERSION, plural),
            kind,
            false,
        );
        own.push(ResourceInfo { verbs: verbs.iter().copied().map(String::from).collect(), ..info });
    }
    let served = |info| Served { info: Arc::new(info), members: BTreeSet::new() };
    own.into_iter().map(|info| (info.id.clone(), served(info))).collect()
}

struct Discovery<'a> {
    call: &'a Call,
    view: &'a View,
    catalog: Catalog,
}

impl Discovery<'_> {
    /// Kubernetes' own come first, as clients give an ambiguous name such as `ingresses` to the first group with it.
    fn groups(&self) -> Vec<&str> {
        let mut groups: Vec<_> = self.catalog.keys().map(|id| id.group.as_str()).collect();
        groups.dedup();
        groups.retain(|group| !group.is_empty());
        groups.sort_by_cached_key(|group| !moorline_core::resource::is_built_in_group(group));
        groups
    }

    /// Older clients take a listed version with no resources for a failure, so an empty core group lists none.
    fn versions(&self, group: &str) -> Vec<&str> {
        catalog::versions(&self.catalog, group)
    }

    fn group(&self, name: &str) -> Option<Value> {
        let entry =
            |version| json!({"groupVersion": api_version(name, version), "version": version});
        let versions: Vec<_> = self.versions(name).into_iter().map(entry).collect();
        Some(json!({"name": name, "preferredVersion": versions.first()?, "versions": versions}))
    }

    fn at(&self, group: &str, version: &str) -> impl Iterator<Item = &ResourceInfo> {
        let infos = self.catalog.values().map(|served| served.info.as_ref());
        infos.filter(move |info| info.id.group == group && info.id.version == version)
    }

    fn verbs(&self, info: &ResourceInfo) -> Vec<String> {
        if *self.view == View::Own && info.id.group == SEARCH_GROUP {
            return info.verbs.clone();
        }
        let granted =
            Verb::READS.into_iter().filter(|&verb| allows(self.call, self.view, verb, info, None));
        granted.map(|verb| verb.name().to_owned()).collect()
    }

    fn has_log(&self, info: &ResourceInfo) -> bool {
        let place = catalog::place(info, self.view.member());
        info.id.qualified_name() == "pods"
            && crate::forward::may_reach(self.call, Verb::Forward, "pods/log", place)
    }

    fn resources(&self, group: &str, version: &str) -> Option<Value> {
        let mut resources = Vec::new();
        for info in self.at(group, version) {
            let resource = json!({
                "name": info.id.plural, "singularName": info.singular, "namespaced": info.namespaced,
                "kind": info.kind, "verbs": self.verbs(info),
            });
            resources.push(with_aliases(resource, info));
            if self.has_log(info) {
                resources.push(json!({
                    "name": "pods/log", "singularName": "", "namespaced": true, "kind": "Pod", "verbs": ["get"],
                }));
            }
        }
        let group_version = api_version(group, version);
        (!resources.is_empty() || group_version == "v1").then(|| {
            json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": resources})
        })
    }

    fn aggregated(&self, form: &str, groups: &[&str]) -> Value {
        let resource = |info: &ResourceInfo| {
            let kind =
                json!({"group": info.id.group, "version": info.id.version, "kind": info.kind});
            let mut resource = json!({
                "resource": info.id.plural, "singularResource": info.singular, "responseKind": kind,
                "scope": if info.namespaced { "Namespaced" } else { "Cluster" }, "verbs": self.verbs(info),
            });
            if self.has_log(info) {
                resource["subresources"] =
                    json!([{"subresource": "log", "responseKind": kind, "verbs": ["get"]}]);
            }
            with_aliases(resource, info)
        };
        let group = |name: &&str| {
            let version = |version| {
                let resources: Value = self.at(name, version).map(resource).collect();
                json!({"version": version, "resources": resources, "freshness": "Current"})
            };
            let versions: Vec<_> = self.versions(name).into_iter().map(version).collect();
            (!versions.is_empty())
                .then(|| json!({"metadata": {"name": name}, "versions": versions}))
        };
        let items: Value = groups.iter().filter_map(group).collect();
        json!({"kind": "APIGroupDiscoveryList", "apiVersion": form, "metadata": {}, "items": items})
    }
}

fn with_aliases(mut resource: Value, info: &ResourceInfo) -> Value {
    for (key, names) in [("shortNames", &info.short_names), ("categories", &info.categories)] {
        if !names.is_empty() {
            resource[key] = json!(names);
        }
    }
    resource
}
