//! `exec`, `attach` and `port-forward`: joins the caller's connection to one that the member has upgraded.
//!
//! The bytes are not read here, so WebSocket and SPDY are alike.

use std::sync::Arc;

use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_EXTENSIONS, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use moorline_client::connection::splice;
use serde_json::Value;
use tracing::Instrument;

use crate::access::{Place, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::reply::{self, Response};
use crate::route::{Target, View};
use crate::{forward, relay, websocket};

const STREAM_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");
const MAX_REFUSAL_BYTES: usize = 64 << 10;

pub async fn answer(
    call: Arc<Call>,
    view: &View,
    target: &Target,
    resource: &str,
) -> Result<Response, ApiError> {
    let member = forward::member(&call, view, resource)?;
    let (Some(namespace), Some(pod), Some(action)) =
        (target.namespace.as_deref(), target.name.as_deref(), target.subresource.as_deref())
    else {
        return Err(ApiError::no_such_path());
    };
    let place = Place { member: Some(member), namespace: Some(namespace) };
    if !call.grants.allows_all(Verb::Connect, "", resource, place) {
        return Err(call.grants.refusal(Verb::Connect, resource, place));
    }
    let head = &call.head;
    let caller = head.extensions.get::<OnUpgrade>().cloned();
    let caller = caller.filter(|_| matches!(head.method, Method::GET | Method::POST));
    let caller = caller.ok_or_else(|| {
        ApiError::bad_request(format!(
            "{resource} needs an HTTP/1.1 GET or POST that upgrades to WebSocket or SPDY; \
             check that each proxy on the way passes upgrades on"
        ))
    })?;
    websocket::check_origin(&head.headers)?;
    let connection = forward::connection(&call, member).await?;

    let path = relay::path(["api", "v1", "namespaces", namespace, "pods", pod, action]);
    // Written anew, so that the member cannot read another command from it than the log shows.
    let query =
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&call.query.0).finish();
    let request = Request::builder().method(&head.method).uri(format!("{path}?{query}")).body(());
    let mut request = request.map_err(|error| ApiError::bad_request(error.to_string()))?;
    *request.headers_mut() = handshake(&head.headers, [SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION]);
    let [container, command] =
        ["container", "command"].map(|name| Vec::from_iter(call.query.values(name)));
    tracing::info!(member, namespace, pod, action, ?container, ?command, "connecting to a pod");

    let answer = connection.upgrade(request).await;
    let mut answer = answer.map_err(|error| relay::unreachable(member, &*error))?;
    // A connection that still speaks HTTP would take the caller's next requests as the host's own.
    if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(refusal(member, answer).await);
    }
    let upgraded = hyper::upgrade::on(&mut answer).await;
    let upgraded = upgraded.map_err(|error| relay::unreachable(member, &error))?;

    let mut response = reply::whole("application/json", "");
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    *response.headers_mut() = handshake(answer.headers(), [SEC_WEBSOCKET_ACCEPT]);
    let joined = async move {
        tokio::select! {
            () = async { if let Ok(caller) = caller.await { splice(TokioIo::new(caller), TokioIo::new(upgraded)).await } } => {}
            () = call.must_end() => {}
        }
        tracing::info!(seconds = call.started.elapsed().as_secs(), "disconnected from a pod");
    };
    tokio::spawn(joined.in_current_span());
    Ok(response)
}

/// The only headers that cross, in either direction: those by which the two ends agree on a protocol.
fn handshake(from: &HeaderMap, also: impl IntoIterator<Item = HeaderName>) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(CONNECTION, HeaderValue::from_static("Upgrade"))]);
    let both = [UPGRADE, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_EXTENSIONS, STREAM_PROTOCOL];
    for name in both.into_iter().chain(also) {
        for value in from.get_all(&name) {
            headers.append(&name, value.clone());
        }
    }
    headers
}

async fn refusal(member: &str, answer: http::Response<Incoming>) -> ApiError {
    let code = answer.status();
    let body = Limited::new(answer.into_body(), MAX_REFUSAL_BYTES).collect().await;
    let body = body.map(|body| body.to_bytes()).unwrap_or_default();
    let status: Value = serde_json::from_slice(&body).unwrap_or_default();
    // A kubelet's refusal comes as plain text.
    let message = status["message"].as_str().or(str::from_utf8(&body).ok());
    let is_error = code.is_client_error() || code.is_server_error();
    match message.filter(|message| is_error && !message.trim().is_empty()) {
        Some(message) => ApiError::new(code, "", format!("member {member}: {message}")),
        None => ApiError::new(
            StatusCode::BAD_GATEWAY,
            "",
            format!(
                "member {member} answered {code} instead of upgrading the connection; \
                 check that each proxy before it passes upgrades on"
            ),
        ),
    }
}
