//! Tells callers who they are and what they may do: `kubectl auth can-i` and `whoami`, and k9s before each view.

use http::Method;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use prost::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::{CONNECTIONS, Place, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::media::Media;
use crate::reply::{self, Response};
use crate::route::{Endpoint, View};
use crate::{discovery, forward, plan};

const MAX_BODY_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Review {
    Access,
    Rules,
    Identity,
}

/// The envelope of Kubernetes' protobuf encoding. Here and below, the tags are those of its `generated.proto` files.
#[derive(Message)]
struct Unknown {
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

#[derive(Message, Deserialize)]
struct AccessReview {
    #[prost(message, optional, tag = "2")]
    spec: Option<AccessSpec>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessSpec {
    #[prost(message, optional, tag = "1")]
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_attributes: Option<ResourceAttributes>,
    #[prost(message, optional, tag = "2")]
    #[serde(skip_serializing_if = "Option::is_none")]
    non_resource_attributes: Option<PathAttributes>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(default)]
struct ResourceAttributes {
    #[prost(string, tag = "1")]
    namespace: String,
    #[prost(string, tag = "2")]
    verb: String,
    #[prost(string, tag = "3")]
    group: String,
    #[prost(string, tag = "5")]
    resource: String,
    #[prost(string, tag = "6")]
    subresource: String,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(default)]
struct PathAttributes {
    #[prost(string, tag = "1")]
    path: String,
    #[prost(string, tag = "2")]
    verb: String,
}

#[derive(Message, Deserialize)]
struct RulesReview {
    #[prost(message, optional, tag = "2")]
    spec: Option<RulesSpec>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(default)]
struct RulesSpec {
    #[prost(string, tag = "1")]
    namespace: String,
}

impl Review {
    pub fn at(endpoint: &Endpoint) -> Option<Self> {
        let Endpoint::Objects(target) = endpoint else { return None };
        match (target.id.group.as_str(), target.id.version.as_str(), target.id.plural.as_str()) {
            ("authorization.k8s.io", "v1", "selfsubjectaccessreviews") => Some(Self::Access),
            ("authorization.k8s.io", "v1", "selfsubjectrulesreviews") => Some(Self::Rules),
            ("authentication.k8s.io", "v1", "selfsubjectreviews") => Some(Self::Identity),
            _ => None,
        }
    }

    pub async fn answer(
        self,
        call: &Call,
        view: &View,
        body: Incoming,
    ) -> Result<Response, ApiError> {
        if call.head.method != Method::POST {
            return Err(ApiError::not_allowed("a review can only be created; POST it"));
        }
        let media = call.media(Media::is_plain)?;
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|_| {
            ApiError::bad_request(format!(
                "the review was cut off, or has more than {MAX_BODY_BYTES} bytes"
            ))
        })?;
        let body = body.to_bytes();
        let (group, kind, mut review) = match self {
            Self::Access => {
                let spec = decode::<AccessReview>(call, &body)?.spec.unwrap_or_default();
                let status = json!({"allowed": is_allowed(call, view, &spec)?});
                (
                    "authorization",
                    "SelfSubjectAccessReview",
                    json!({"spec": spec, "status": status}),
                )
            }
            Self::Rules => {
                let spec = decode::<RulesReview>(call, &body)?.spec.unwrap_or_default();
                let status = rules(call, view, &spec.namespace);
                ("authorization", "SelfSubjectRulesReview", json!({"spec": spec, "status": status}))
            }
            Self::Identity => {
                let user = json!({"username": call.caller.name, "groups": call.caller.groups});
                ("authentication", "SelfSubjectReview", json!({"status": {"userInfo": user}}))
            }
        };
        review["apiVersion"] = format!("{group}.k8s.io/v1").into();
        (review["kind"], review["metadata"]) = (kind.into(), json!({}));
        Ok(reply::created(reply::document(media, &review)))
    }
}

fn decode<T: Message + Default + DeserializeOwned>(
    call: &Call,
    body: &[u8],
) -> Result<T, ApiError> {
    let content_type = call.head.headers.get(CONTENT_TYPE);
    let is_protobuf = content_type
        .is_some_and(|it| it.as_bytes().starts_with(b"application/vnd.kubernetes.protobuf"));
    let decoded = match body.strip_prefix(b"k8s\0") {
        Some(envelope) if is_protobuf => Unknown::decode(envelope)
            .and_then(|unknown| T::decode(unknown.raw.as_slice()))
            .map_err(|error| error.to_string()),
        _ => serde_json::from_slice(body).map_err(|error| error.to_string()),
    };
    decoded.map_err(|cause| {
        ApiError::bad_request(format!("the review is not valid JSON or protobuf: {cause}"))
    })
}

/// Yes means that such a request is answered. Across namespaces or members it may show only the caller's part.
fn is_allowed(call: &Call, view: &View, spec: &AccessSpec) -> Result<bool, ApiError> {
    let asked = match (&spec.resource_attributes, &spec.non_resource_attributes) {
        (Some(asked), None) => asked,
        (None, Some(PathAttributes { path, verb })) => {
            let open = ["api", "apis", "version", "openapi", "livez", "readyz"];
            return Ok(
                verb == "get" && path.split('/').nth(1).is_some_and(|first| open.contains(&first))
            );
        }
        _ => {
            return Err(ApiError::bad_request(
                "give either spec.resourceAttributes or spec.nonResourceAttributes",
            ));
        }
    };
    let ResourceAttributes { group, resource, .. } = asked;
    let namespace = Some(asked.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    let place = Place { member: view.member(), namespace };
    if !asked.subresource.is_empty() {
        let whole = format!("{resource}/{}", asked.subresource);
        let is_asked = |(name, verbs): (_, &[&str])| name == whole && verbs.contains(&&*asked.verb);
        return Ok(group.is_empty() && subresources(call, place).any(is_asked));
    }
    let Some(verb) = Verb::READS.into_iter().find(|verb| verb.name() == asked.verb) else {
        return Ok(false);
    };
    let visible = discovery::visible(call, view);
    Ok(
        match visible
            .values()
            .find(|it| (&it.info.id.group, &it.info.id.plural) == (group, resource))
        {
            Some(_) if *view == View::Own && resource == "collectionresources" => {
                verb != Verb::Watch
            }
            Some(served) => plan::allows(call, view, verb, &served.info, namespace),
            // A client that is told yes goes on to ask, and k9s then retries a type that is not mirrored for ever.
            None => resource == "*" && call.grants.allows_some(verb, group, resource, place),
        },
    )
}

/// Those that the caller may reach, each with the verbs that a member's RBAC has for it and that of our rules.
fn subresources(
    call: &Call,
    place: Place<'_>,
) -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    let log = ("pods/log", Verb::Forward, &["get", "forward"][..]);
    let connections =
        CONNECTIONS.map(|name| (name, Verb::Connect, &["get", "create", "connect"][..]));
    let all = [log].into_iter().chain(connections);
    let granted = all.filter(move |(name, verb, _)| forward::may_reach(call, *verb, name, place));
    granted.map(|(name, _, verbs)| (name, verbs))
}

fn rules(call: &Call, view: &View, namespace: &str) -> Value {
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    let mut rules = Vec::new();
    for served in discovery::visible(call, view).values() {
        let granted = Verb::READS
            .into_iter()
            .filter(|&verb| plan::allows(call, view, verb, &served.info, namespace));
        let verbs = granted.map(Verb::name).collect::<Vec<_>>();
        let id = &served.info.id;
        let rule = json!({"verbs": verbs, "apiGroups": [id.group], "resources": [id.plural]});
        if !verbs.is_empty() && !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    for (name, verbs) in subresources(call, Place { member: view.member(), namespace }) {
        rules.push(json!({"verbs": verbs, "apiGroups": [""], "resources": [name]}));
    }
    json!({"resourceRules": rules, "nonResourceRules": [], "incomplete": false})
}
