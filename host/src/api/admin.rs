//! What is for those who run the host: `POST /admin/confirm`, `POST /admin/purge/NAME` and `GET /metrics`.

use http::{Method, StatusCode};

use super::access::{Place, Verb};
use super::call::Call;
use super::error::ApiError;
use super::reply::{self, Response};
use crate::membership::Command;

pub async fn answer(call: &Call, words: &[String]) -> Result<Response, ApiError> {
    if !call.caller.is_administrator {
        return Err(ApiError::forbidden(
            "only the administrator may do this; use the kubeconfig in the data folder",
        ));
    }
    let command = match words {
        [verb] if verb == "confirm" => Command::Confirm,
        [verb, member] if verb == "purge" => Command::Purge(member.clone()),
        _ => return Err(ApiError::no_such_path()),
    };
    if call.head.method != Method::POST {
        return Err(ApiError::not_allowed("a command must be sent with POST"));
    }
    let begun = call
        .state
        .commands
        .send(command)
        .await
        .map_err(|why| ApiError::new(StatusCode::CONFLICT, "Conflict", why))?;
    Ok(reply::whole("application/json", serde_json::json!({"begun": begun}).to_string()))
}

/// They name every member, so the grant must cover all.
pub async fn metrics(call: &Call) -> Result<Response, ApiError> {
    let everywhere = Place { member: None, namespace: None };
    if !call.grants.allows_all(Verb::Get, "moorline.io", "metrics", everywhere) {
        return Err(call.grants.refusal(Verb::Get, "metrics.moorline.io", everywhere));
    }
    Ok(reply::whole(crate::metrics::CONTENT_TYPE, call.state.metrics.render().await))
}
