//! Turns a request for one type into a filter that holds the path, the search options and the caller's grants.

use std::collections::BTreeSet;
use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, ResourceType, pediaclusters};
use moorline_hub::member_state::Missing;
use moorline_query::{Condition, Filter, Options, Scope};
use moorline_store::storage::{Past, Query};

use crate::access::{Place, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::route::{Target, View};
use crate::{catalog, merged};

/// The objects of one type that a request is about and its caller may see.
#[derive(Clone)]
pub struct Part {
    pub info: Arc<ResourceInfo>,
    pub filter: Filter,
    /// None for the present.
    pub past: Option<Past>,
}

impl Part {
    /// All of it, in key order.
    pub fn query(&self, revision: Option<u64>) -> Query {
        Query {
            revision,
            past: self.past.clone(),
            ..Query::new(self.info.id.clone(), self.filter.clone())
        }
    }
}

pub struct Plan {
    pub part: Part,
    pub warnings: Vec<String>,
}

/// Whether a request would be answered, if only with the part that the caller may see.
pub fn allows(
    call: &Call,
    view: &View,
    verb: Verb,
    info: &ResourceInfo,
    namespace: Option<&str>,
) -> bool {
    let mut place = catalog::place(info, view.member());
    place.namespace = place.namespace.or(namespace);
    granted(call, view, verb, &info.id).scopes.iter().any(|scope| place.overlaps(scope))
}

fn granted(call: &Call, view: &View, verb: Verb, id: &ResourceType) -> Filter {
    let mut scopes = call.grants.scopes(verb, &id.group, &id.plural);
    let mut conditions = Vec::new();
    // The host's own objects are in no member, but a member's status goes with that member.
    if *view == View::Own && *id == pediaclusters() {
        scopes.retain(|scope| scope.namespaces.is_none());
        let names: Option<Vec<_>> = scopes.iter_mut().map(|scope| scope.members.take()).collect();
        conditions
            .extend(names.map(|names| Condition::NameIn(names.into_iter().flatten().collect())));
        scopes.iter_mut().for_each(|scope| scope.members = None);
    } else if *view == View::Own {
        scopes.retain(|scope| scope.members.is_none());
    }
    Filter { scopes, conditions }
}

/// The caller's own filter, in which the path overrides the options.
pub fn asked(view: &View, target: &Target, options: &Options) -> Filter {
    let one = |name: &str| BTreeSet::from([name.to_owned()]);
    let mut filter = options.filter.clone();
    for Scope { members, namespaces } in &mut filter.scopes {
        *members = view.member().map(one).or(members.take());
        *namespaces = target.namespace.as_deref().map(one).or(namespaces.take());
    }
    filter.conditions.extend(target.name.as_deref().map(|name| Condition::NameIn(one(name))));
    filter
}

pub fn of(
    call: &Call,
    view: &View,
    target: &Target,
    verb: Verb,
    mut filter: Filter,
) -> Result<Plan, ApiError> {
    let id = &target.id;
    let namespace = target.namespace.as_deref();
    let place = Place { member: view.member(), namespace };
    let granted = granted(call, view, verb, id);
    let refusal = || call.grants.refusal(verb, &id.qualified_name(), place);
    // Before the look-up, so that the answer does not say whether the type exists.
    if !granted.scopes.iter().any(|scope| place.overlaps(scope)) {
        return Err(refusal());
    }
    let in_view = catalog::in_view(view);
    let info = find(call, view, id, |name| in_view(name) && granted.admits_member(name))?;
    if namespace.is_some() && !info.namespaced {
        let name = id.qualified_name();
        return Err(ApiError::not_found(format!(
            "{name} are in no namespace; leave it out of the path"
        )));
    }
    if !allows(call, view, verb, &info, namespace) {
        return Err(refusal());
    }
    if call.is_merged {
        merged::translate(&mut filter, id, info.namespaced)?;
    }
    filter.restrict(&granted.scopes);
    filter.conditions.extend(granted.conditions);
    let filter = filter.for_kind(&id.group, &info.kind);
    let warnings = if *view == View::Own { Vec::new() } else { warnings(call, id, &filter)? };
    Ok(Plan { part: Part { info, filter, past: None }, warnings })
}

fn find(
    call: &Call,
    view: &View,
    id: &ResourceType,
    admits: impl Fn(&str) -> bool,
) -> Result<Arc<ResourceInfo>, ApiError> {
    if *view == View::Own {
        let own = call.state.local_objects.resources().into_iter().find(|info| info.id == *id);
        return own.map(Arc::new).ok_or_else(|| {
            ApiError::not_found(format!(
                "the host itself has no {id}; members' objects are in the contexts `fleet` and `cluster/NAME`"
            ))
        });
    }
    let members = call.state.fleet.members();
    let info = members.iter().filter(|(name, _)| admits(name)).find_map(|(name, member)| {
        let present = member.streams.get(id).map(|stream| &stream.info);
        present.or_else(|| call.former.of(name).find(|it| it.id == *id)).cloned()
    });
    if let Some(info) = info {
        return Ok(info);
    }
    drop(members);
    match call.state.fleet.coverage(id, admits) {
        Ok(coverage) => Ok(coverage.info),
        Err(Missing::NotReady(why)) => Err(not_ready(&why)),
        Err(Missing::Unknown) => Err(ApiError::not_found(format!(
            "the server could not find the requested resource: {id} is not mirrored here; see --sync"
        ))),
    }
}

pub fn not_ready(why: &str) -> ApiError {
    ApiError::unavailable(format!("{why}; try again shortly")).retried()
}

/// What the reader should know about the members that the filter admits.
fn warnings(call: &Call, id: &ResourceType, filter: &Filter) -> Result<Vec<String>, ApiError> {
    let mut warnings = match call.state.fleet.coverage(id, |name| filter.admits_member(name)) {
        Ok(coverage) => coverage.warnings,
        Err(Missing::NotReady(why)) => return Err(not_ready(&why)),
        Err(Missing::Unknown) => Vec::new(),
    };
    for (name, member) in call.state.fleet.members().iter() {
        if !filter.admits_member(name) || member.streams.contains_key(id) {
            continue;
        }
        let same = member
            .streams
            .keys()
            .filter(|other| other.group == id.group && other.plural == id.plural);
        let versions: Vec<_> = same.map(|other| other.version.as_str()).collect();
        if !versions.is_empty() {
            let what = id.qualified_name();
            let versions = versions.join(", ");
            warnings.push(format!("member {name} is left out: it has {what} only at {versions}"));
        }
    }
    Ok(warnings)
}
