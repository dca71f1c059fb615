//! Reaching through to a member, to read. Such answers bypass the filters, so each takes the operator's setting and
//! the verb `forward` on all that it could return.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use moorline_client::connection::{Access, Connection, Material};

use crate::access::{CONNECTIONS, Place, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::parameters::{Parameters, is_true};
use crate::relay;
use crate::reply::Response;
use crate::route::{Document, Endpoint, Route, Target, View};

const HEADER: &str = "x-clusterpedia-forward";
const LABEL: &str = "search.clusterpedia.io/forward";
const TOKEN: &str = "X-Clusterpedia-Proxy-Token";
const AUTHORITY: &str = "X-Clusterpedia-Proxy-CA";
const CERTIFICATE: &str = "X-Clusterpedia-Proxy-Client-Cert";
const KEY: &str = "X-Clusterpedia-Proxy-Client-Key";

pub fn is_asked_for(route: &Route, headers: &HeaderMap, query: &Parameters) -> bool {
    let by_header = headers.get(HEADER).and_then(|value| value.to_str().ok()).is_some_and(is_true);
    let by_label = || {
        query.values("labelSelector").flat_map(requirements).any(|it| label_value(it) == Some(true))
    };
    match route {
        Route::Within(_, Endpoint::Objects(target)) => {
            by_header || is_log(target) || connection_resource(target).is_some() || by_label()
        }
        Route::Within(_, Endpoint::Discovery(_) | Endpoint::Version) => by_header,
        _ => false,
    }
}

/// `nodes/proxy` reaches a kubelet's exec with a GET, and a proxied page would share the console's origin.
pub fn refuse_proxy(endpoint: &Endpoint) -> Result<(), ApiError> {
    let is_proxy = match endpoint {
        Endpoint::Objects(Target { subresource: Some(path), .. }) => {
            path.split('/').next() == Some("proxy")
        }
        other => matches!(other, Endpoint::Proxy),
    };
    match is_proxy {
        true => Err(ApiError::not_allowed(
            "`proxy` is not supported; use port-forward, or the member's own kubeconfig",
        )),
        false => Ok(()),
    }
}

pub async fn answer(call: Arc<Call>, view: View, endpoint: Endpoint) -> Result<Response, ApiError> {
    let member = member(&call, &view, "a log or a forwarded request")?;
    let path = match &endpoint {
        Endpoint::Objects(target) => permit_objects(&call, member, target)?,
        other => permit_discovery(&call, member, other)?,
    };
    let connection = connection(&call, member).await?;
    let uri = format!("{path}?{}", passed_on(&call.query));
    relay::get(call, member, &connection, uri.trim_end_matches('?')).await
}

/// The member that `what` goes to, if anything may.
pub fn member<'a>(call: &Call, view: &'a View, what: &str) -> Result<&'a str, ApiError> {
    let member = view.member().ok_or_else(|| {
        ApiError::bad_request(format!(
            "{what} needs a cluster in the path; use the context cluster/NAME"
        ))
    })?;
    match call.state.forwarding.enabled {
        true => Ok(member),
        false => Err(ApiError::forbidden(format!(
            "{what} needs forwarding, which is off; the operator can set forwarding.enabled in the config file"
        ))),
    }
}

/// Whether forwarding is on, and there are credentials to do it with.
fn is_possible(call: &Call) -> bool {
    let has_own = [TOKEN, CERTIFICATE].into_iter().any(|name| call.head.headers.contains_key(name));
    call.state.forwarding.enabled && (call.state.forwarding.host_credentials || has_own)
}

/// Whether the caller could use a subresource of pods somewhere in this place.
pub fn may_reach(call: &Call, verb: Verb, subresource: &str, place: Place) -> bool {
    is_possible(call)
        && place.member.is_some()
        && call.grants.allows_some(verb, "", subresource, place)
}

/// The way to the member with the caller's own credentials, or else with the host's if they are lent.
pub async fn connection(call: &Call, member: &str) -> Result<Connection, ApiError> {
    let host = relay::connection(call, member)?;
    match callers_connection(call, &host).await? {
        Some(own) => Ok(own),
        None if call.state.forwarding.host_credentials => Ok(host),
        None => Err(ApiError::forbidden(format!(
            "send your own credentials for the member in {TOKEN}, or have the operator set forwarding.hostCredentials"
        ))),
    }
}

/// One of [`CONNECTIONS`], if that is what the path names.
pub fn connection_resource(target: &Target) -> Option<&'static str> {
    let asked = format!("{}/{}", target.id.qualified_name(), target.subresource.as_ref()?);
    CONNECTIONS.into_iter().find(|resource| *resource == asked)
}

fn is_log(target: &Target) -> bool {
    target.id.qualified_name() == "pods" && target.subresource.as_deref() == Some("log")
}

/// The path on the member, built from the very parts that were checked.
fn permit_objects(call: &Call, member: &str, target: &Target) -> Result<String, ApiError> {
    let Target { id, namespace, name, subresource, .. } = target;
    if let Some(subresource) = subresource.as_ref().filter(|_| !is_log(target)) {
        return Err(ApiError::not_found(format!(
            "the subresource {subresource:?} is not forwarded; only log, exec, attach and portforward of pods are"
        )));
    }
    // To a member these are not resources but prefixes, which would make the next segment the resource.
    if id.plural == "watch" || id.plural == "proxy" {
        return Err(ApiError::no_such_path());
    }
    let resource = if is_log(target) { "pods/log" } else { &id.plural };
    let place = Place { member: Some(member), namespace: namespace.as_deref() };
    if !call.grants.allows_all(Verb::Forward, &id.group, resource, place) {
        return Err(call.grants.refusal(Verb::Forward, resource, place));
    }
    let is_mirrored =
        call.state.fleet.members().get(member).is_some_and(|it| it.streams.contains_key(id));
    if !is_mirrored && !call.state.forwarding.unsynced_resources {
        return Err(ApiError::not_found(format!(
            "{id} is not mirrored from {member}; the operator can sync it, or set forwarding.unsyncedResources"
        )));
    }
    let mut segments = relay::root(&id.group, &id.version);
    segments.extend(namespace.iter().flat_map(|namespace| ["namespaces", namespace]));
    segments.push(&id.plural);
    segments.extend([name, subresource].into_iter().flatten().map(String::as_str));
    Ok(relay::path(segments))
}

fn permit_discovery(call: &Call, member: &str, endpoint: &Endpoint) -> Result<String, ApiError> {
    let place = Place { member: Some(member), namespace: None };
    if !call.grants.allows_some(Verb::Forward, "*", "*", place) {
        return Err(call.grants.refusal(Verb::Forward, "the member's own discovery", place));
    }
    Ok(relay::path(match endpoint {
        Endpoint::Discovery(Document::CoreVersions) => vec!["api"],
        Endpoint::Discovery(Document::Groups) => vec!["apis"],
        Endpoint::Discovery(Document::Group(group)) => vec!["apis", group],
        Endpoint::Discovery(Document::Resources { group, version }) => relay::root(group, version),
        _ => vec!["version"],
    }))
}

/// The way to the member with the caller's own credentials, if it sent any.
async fn callers_connection(
    call: &Call,
    host: &Connection,
) -> Result<Option<Connection>, ApiError> {
    let header = |name: &str| call.head.headers.get(name).map(|value| value.as_bytes().to_vec());
    let pem = |name: &str| {
        let decoded = header(name).map(|text| BASE64_STANDARD.decode(text).map(Material::Inline));
        decoded.transpose().map_err(|_| ApiError::bad_request(format!("{name} is not base64")))
    };
    let token = header(TOKEN).map(Material::Inline);
    let authority = pem(AUTHORITY)?;
    let identity = match (pem(CERTIFICATE)?, pem(KEY)?) {
        (Some(certificate), Some(key)) => Some((certificate, key)),
        (None, None) if token.is_none() && authority.is_none() => return Ok(None),
        (None, None) => None,
        _ => {
            return Err(ApiError::bad_request(format!(
                "send both {CERTIFICATE} and {KEY}, or neither"
            )));
        }
    };
    let mut access = Access { token, identity, ..host.anonymous_access() };
    if authority.is_some() {
        (access.authority, access.skip_tls_verify) = (authority, false);
    }
    let made = tokio::task::spawn_blocking(|| Connection::new(access)).await;
    let made = made.map_err(|error| ApiError::internal(error.to_string()))?;
    let unusable = |error| {
        ApiError::bad_request(format!("the X-Clusterpedia-Proxy headers cannot be used: {error:#}"))
    };
    made.map(Some).map_err(unusable)
}

/// The query string, less the label that asked for forwarding.
fn passed_on(query: &Parameters) -> String {
    let mut text = form_urlencoded::Serializer::new(String::new());
    for (name, value) in &query.0 {
        if name == "labelSelector" {
            let others: Vec<_> =
                requirements(value).filter(|it| label_value(it).is_none()).collect();
            text.append_pair(name, &others.join(","));
        } else {
            text.append_pair(name, value);
        }
    }
    text.finish()
}

fn requirements(selector: &str) -> impl Iterator<Item = &str> {
    let mut in_set = false;
    selector.split(move |letter| {
        in_set = letter == '(' || in_set && letter != ')';
        letter == ',' && !in_set
    })
}

/// What a requirement says about forwarding, if it is the label for that.
fn label_value(requirement: &str) -> Option<bool> {
    let rest = requirement.trim().strip_prefix(LABEL)?.trim();
    if rest.is_empty() {
        return Some(false);
    }
    let value = rest.strip_prefix('=').or(rest.strip_prefix("in"))?;
    Some(is_true(value.trim_matches(['=', '(', ')', ' '])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_forward_label_is_taken_out_of_the_query() {
        let selector = format!("a in (b,c), {LABEL} = true,{LABEL}ed=1");
        let query =
            Parameters(vec![("labelSelector".into(), selector), ("x".into(), "a&b".into())]);
        let sent = Parameters::parse(Some(&passed_on(&query))).0;
        assert_eq!(
            sent,
            [
                ("labelSelector".into(), format!("a in (b,c),{LABEL}ed=1")),
                ("x".into(), "a&b".into())
            ]
        );
    }
}
