//! The administrator's commands: `POST /admin/confirm` and `POST /admin/purge/NAME`.

use http::{Method, StatusCode};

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
