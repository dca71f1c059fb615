//! The types that one caller can see, and which members serve each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::core::Version;
use moorline_core::resource::{ResourceInfo, ResourceType};

use crate::access::{Place, Verb};
use crate::call::Call;
use crate::route::View;

pub struct Served {
    pub info: Arc<ResourceInfo>,
    pub members: BTreeSet<String>,
}

pub type Catalog = BTreeMap<ResourceType, Served>;

/// Where a type's objects can be, within a member or the fleet.
pub fn place<'a>(info: &ResourceInfo, member: Option<&'a str>) -> Place<'a> {
    Place { member, namespace: (!info.namespaced).then_some("") }
}

/// The mirrored types on which the caller has one of `verbs`, in the members that `admits`.
pub fn mirrored(call: &Call, verbs: &[Verb], admits: impl Fn(&str) -> bool) -> Catalog {
    let mut catalog = Catalog::new();
    for (name, member) in call.state.fleet.members().iter().filter(|(name, _)| admits(name)) {
        for info in member.streams.values().map(|it| &it.info).chain(call.former.of(name)) {
            let id = &info.id;
            let place = place(info, Some(name));
            if verbs.iter().any(|&verb| call.grants.allows_some(verb, &id.group, &id.plural, place))
            {
                let first = || Served { info: info.clone(), members: BTreeSet::new() };
                catalog.entry(id.clone()).or_insert_with(first).members.insert(name.clone());
            }
        }
    }
    catalog
}

pub fn in_view(view: &View) -> impl Fn(&str) -> bool {
    move |name| *view != View::Own && view.member().is_none_or(|member| member == name)
}

/// Leaves each member only with its best version of each resource, so that no object is met twice.
pub fn once_per_member(catalog: Catalog) -> Vec<Served> {
    let mut all: Vec<_> = catalog.into_values().collect();
    all.sort_by_cached_key(|Served { info, .. }| {
        (info.id.group.clone(), info.id.plural.clone(), best_first(&info.id.version))
    });
    let mut taken = BTreeSet::new();
    all.retain_mut(|Served { info, members }| {
        members.retain(|member| taken.insert((info.id.qualified_name(), member.clone())));
        !members.is_empty()
    });
    all
}

/// A group's versions, preferred first: the one whose lists miss the fewest members, and then as Kubernetes ranks them.
pub fn versions<'a>(catalog: &'a Catalog, group: &str) -> Vec<&'a str> {
    let of_group = || catalog.iter().filter(|(id, _)| id.group == group);
    let mut anywhere: BTreeMap<&str, BTreeSet<&String>> = BTreeMap::new();
    for (id, served) in of_group() {
        anywhere.entry(&id.plural).or_default().extend(&served.members);
    }
    let mut missed: BTreeMap<&str, usize> = BTreeMap::new();
    for (id, served) in of_group() {
        *missed.entry(&id.version).or_default() +=
            anywhere[&*id.plural].len() - served.members.len();
    }
    let mut versions: Vec<_> = missed.keys().copied().collect();
    versions.sort_by_cached_key(|version| (missed[version], best_first(version)));
    versions
}

fn best_first(version: &str) -> impl Ord + use<> {
    Reverse(Version::parse(version).priority())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catalog(served: &[(&str, &[&str])]) -> Catalog {
        let entry = |(version, members): &(&str, &[&str])| {
            let id = ResourceType::new("example.com", version, "widgets");
            let info = Arc::new(ResourceInfo::plain(id.clone(), "Widget", true));
            (id, Served { info, members: members.iter().map(|name| name.to_string()).collect() })
        };
        served.iter().map(entry).collect()
    }

    #[test]
    fn the_preferred_version_is_the_best_of_those_that_cover_most() {
        let both: &[&str] = &["a", "b"];
        let served = catalog(&[("v1beta1", both), ("v1", both), ("v2", &["b"])]);
        assert_eq!(versions(&served, "example.com"), ["v1", "v1beta1", "v2"]);
        let once = once_per_member(served);
        let once =
            once.iter().map(|served| format!("{} {:?}", served.info.id.version, served.members));
        assert_eq!(once.collect::<Vec<_>>(), [r#"v2 {"b"}"#, r#"v1 {"a"}"#]);
    }
}
