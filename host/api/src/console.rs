//! What is under `/console/`: the page's files and signing in. All else that the page does goes through the public API.

mod sign_in;

use http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, ETAG, HOST, IF_NONE_MATCH, LOCATION,
    REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::uri::Authority;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use moorline_core::crypto;

use crate::caller::{Peer, is_loopback_name};
use crate::error::ApiError;
use crate::reply::{self, Response};
use crate::state::State;

const ROOT: &str = "/console/";
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn is_asked_for(request: &Request<Incoming>) -> bool {
    let wants_page =
        request.headers().get(ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    let path = request.uri().path();
    path.starts_with(ROOT) || path == "/console" || path == "/" && wants_page
}

/// Another site can point its own name at this machine, and then no certificate gives it away.
pub fn check_host(request: &Request<Incoming>, peer: &Peer) -> Result<(), ApiError> {
    match !peer.is_plain || authority(request).is_some_and(|it| is_loopback_name(it.host())) {
        true => Ok(()),
        false => Err(ApiError::forbidden(
            "without TLS, the host must be called localhost or 127.0.0.1; use https",
        )),
    }
}

fn authority(request: &Request<Incoming>) -> Option<Authority> {
    let from_header = || request.headers().get(HOST)?.as_bytes().try_into().ok();
    request.uri().authority().cloned().or_else(from_header)
}

pub async fn answer(state: &State, peer: &Peer, request: Request<Incoming>) -> Response {
    let path = request.uri().path().strip_prefix(ROOT).map(String::from);
    let exchange = sign_in::Exchange { authenticator: &state.authenticator, peer };
    let answer = match (request.method(), path.as_deref()) {
        (&Method::GET, Some("session")) => Ok(exchange.describe(request.headers())),
        (&Method::POST, Some("session")) => exchange.begin(request).await,
        (&Method::DELETE, Some("session")) => Ok(exchange.end(request.headers())),
        (&Method::GET, Some("login")) => {
            exchange.leave_for_provider(&request).await.or_else(sign_in::show_failure)
        }
        (&Method::GET, Some("callback")) => {
            exchange.return_from_provider(&request).await.or_else(sign_in::show_failure)
        }
        (&Method::GET | &Method::HEAD, Some(name)) => file(state, name, &request),
        (&Method::GET | &Method::HEAD, None) => redirect(ROOT),
        _ => Err(ApiError::not_allowed("the console's files can only be read")),
    };
    let mut response = answer.unwrap_or_else(|error| reply::failure(&error));
    let headers = response.headers_mut();
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Every screen is the same page.
fn file(state: &State, name: &str, request: &Request<Incoming>) -> Result<Response, ApiError> {
    let (name, content_type) = match name.rsplit_once('.') {
        Some((_, "js")) => (name, "text/javascript; charset=utf-8"),
        Some((_, "css")) => (name, "text/css; charset=utf-8"),
        Some((_, "svg")) => (name, "image/svg+xml"),
        _ => ("index.html", "text/html; charset=utf-8"),
    };
    let (_, content) =
        state.console.iter().find(|(own, _)| *own == name).ok_or_else(ApiError::no_such_path)?;
    let tag = format!("\"{}\"", crypto::digest(content));
    let is_known = request.headers().get(IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let mut response = reply::whole(content_type, if is_known { &[] } else { *content });
    if is_known {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    }
    response.headers_mut().extend(tag.parse().map(|tag| (ETAG, tag)));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    Ok(response)
}

fn redirect(target: &str) -> Result<Response, ApiError> {
    let mut response = reply::whole("text/plain", "");
    *response.status_mut() = StatusCode::SEE_OTHER;
    let target = target.parse().map_err(|_| ApiError::bad_request("that is no URL"))?;
    response.headers_mut().insert(LOCATION, target);
    Ok(response)
}
