//! Sends a GET to a member and streams its answer back.
//!
//! It uses connections of its own, so that a caller who stops reading cannot hold up the mirror.

use std::io;
use std::sync::Arc;

use futures::StreamExt;
use http::HeaderValue;
use http::header::{
    ACCEPT, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, RETRY_AFTER, WARNING,
};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use kube::client::Body;
use moorline_client::connection::Connection;
use moorline_core::text::explain;
use moorline_hub::member_state::State;

use crate::call::Call;
use crate::error::ApiError;
use crate::reply::Response;

/// The way to a member, with the host's credentials, unless it is not to be touched now.
pub fn connection(call: &Call, member: &str) -> Result<Connection, ApiError> {
    let members = call.state.fleet.members();
    let healthy = members.get(member).filter(|member| member.state == State::Healthy);
    let unhealthy = || {
        ApiError::unavailable(format!(
            "member {member} is not healthy; only its stored objects can be read"
        ))
    };
    healthy.and_then(|member| member.connection.clone()).ok_or_else(unhealthy)
}

/// Of the caller's headers only `Accept` is passed on.
pub async fn get(
    call: Arc<Call>,
    member: &str,
    connection: &Connection,
    uri: &str,
) -> Result<Response, ApiError> {
    let mut request = http::Request::get(uri);
    for accept in call.head.headers.get_all(ACCEPT) {
        request = request.header(ACCEPT, accept);
    }
    let request =
        request.body(Body::empty()).map_err(|error| ApiError::bad_request(error.to_string()))?;
    let client = connection.separate_client();
    let answer = client.send(request).await.map_err(|error| unreachable(member, &error))?;
    let (head, body) = answer.into_parts();
    let end = async move { call.must_end().await };
    let frames = BodyStream::new(body).take_until(end).map(move |frame| {
        let _held_until_the_end = &client;
        frame.map_err(io::Error::other)
    });
    let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
    *response.status_mut() = head.status;
    for name in [CONTENT_TYPE, CONTENT_ENCODING, RETRY_AFTER, WARNING] {
        for value in head.headers.get_all(&name) {
            response.headers_mut().append(&name, value.clone());
        }
    }
    // What a member sends must never run as a page of the console's origin.
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    Ok(response)
}

/// The cause may quote an exec plugin's output, which is not the caller's to see.
pub fn unreachable(member: &str, cause: &dyn std::error::Error) -> ApiError {
    tracing::warn!(member, "a relayed request failed: {}", explain(cause));
    ApiError::unavailable(format!("member {member} could not be reached"))
}

/// A URL path from segments that `route` has checked.
pub fn path<'a>(segments: impl IntoIterator<Item = &'a str>) -> String {
    const KEPT: percent_encoding::AsciiSet =
        percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
    let encoded = |segment| format!("/{}", percent_encoding::utf8_percent_encode(segment, &KEPT));
    segments.into_iter().map(encoded).collect()
}

/// The segments under which a group version is served.
pub fn root<'a>(group: &'a str, version: &'a str) -> Vec<&'a str> {
    if group.is_empty() { vec!["api", version] } else { vec!["apis", group, version] }
}
