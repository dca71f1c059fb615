//! What is for those who run the host: the commands under `/admin/`, `GET /metrics`, and deleting a folder hub's
//! bindings and Works.

use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use moorline_core::text::printable;
use moorline_hub::admin::{Command, ExplainError, MoveCommand};
use moorline_store::local_objects::DeleteError;
use serde_json::{Value, json};

use crate::access::{Place, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::parameters::{MAX_BODY_BYTES, read_json};
use crate::reply::{self, Response};
use crate::route::Target;
use crate::sessions::LINK_LIFETIME;

pub async fn answer(call: &Call, words: &[String], body: Incoming) -> Result<Response, ApiError> {
    require_administrator(call)?;
    let command = match words {
        [verb] if verb == "explain" => return explain(call, body).await,
        [verb] if verb == "move" && call.head.method == Method::POST => {
            return carry_out(call, body).await;
        }
        [verb] if verb == "preview" && call.head.method == Method::POST => {
            return preview(call, body).await;
        }
        [verb] if ["invite", "readmit"].contains(&&**verb) && call.head.method == Method::POST => {
            return match &**verb {
                // Or a session could gain access that outlasts it.
                _ if call.caller.expires.is_some() => Err(ApiError::forbidden(format!(
                    "a session cannot {verb}; run `moorline {verb}`"
                ))),
                "invite" => crate::agents::invite(&call.state, body).await,
                _ => crate::agents::readmit(&call.state, body).await,
            };
        }
        [verb] if verb == "console-link" && call.head.method == Method::POST => {
            return console_link(call);
        }
        [verb, id] if verb == "confirm" => Command::Confirm(id.clone()),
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
    begun.iter().for_each(|line| tracing::info!("approved: {}", printable(line)));
    Ok(reply::whole("application/json", json!({"begun": begun}).to_string()))
}

async fn explain(call: &Call, body: Incoming) -> Result<Response, ApiError> {
    let query = read_json(body)
        .await
        .ok_or_else(|| ApiError::bad_request("send a `kind` and a `name` as JSON"))?;
    let lines = call.state.explainer.explain(&query).map_err(refusal)?;
    Ok(reply::whole("application/json", json!(lines).to_string()))
}

async fn carry_out(call: &Call, body: Incoming) -> Result<Response, ApiError> {
    let command: MoveCommand = read_json(body).await.ok_or_else(|| {
        ApiError::bad_request(r#"send a command as JSON, such as {"cordon": "east"}"#)
    })?;
    let done = (!matches!(command, MoveCommand::Progress(_))).then(|| json!(command).to_string());
    let report = call.state.mover.carry_out(command).await.map_err(refusal)?;
    done.iter().for_each(|command| tracing::info!("carried out {}", printable(command)));
    Ok(reply::whole("application/json", json!(report).to_string()))
}

async fn preview(call: &Call, body: Incoming) -> Result<Response, ApiError> {
    let question = read_json(body).await.ok_or_else(|| {
        ApiError::bad_request(r#"send a question as JSON, such as {"drain": "east"}"#)
    })?;
    let answer = call.state.deliveries.preview(question).await.map_err(refusal)?;
    Ok(reply::whole("application/json", answer.to_string()))
}

fn console_link(call: &Call) -> Result<Response, ApiError> {
    // Or a session could renew itself for ever.
    if call.caller.expires.is_some() {
        return Err(ApiError::forbidden("a session cannot make a link; run `moorline console`"));
    }
    let path = format!("/console/#link={}", call.state.authenticator.sessions.issue_link());
    Ok(reply::whole(
        "application/json",
        json!({"path": path, "seconds": LINK_LIFETIME.as_secs()}).to_string(),
    ))
}

pub fn refusal(error: ExplainError) -> ApiError {
    match error {
        ExplainError::NotRunning => ApiError::unavailable(error.to_string()),
        ExplainError::Refused(why) => ApiError::new(StatusCode::CONFLICT, "Conflict", why),
        _ => ApiError::new(StatusCode::NOT_FOUND, "NotFound", error.to_string()),
    }
}

/// None if objects of this type cannot be deleted.
pub async fn delete(
    call: &Call,
    target: &Target,
    body: Incoming,
) -> Option<Result<Response, ApiError>> {
    let is_deletable = call
        .state
        .local_objects
        .resources()
        .iter()
        .any(|info| info.id == target.id && info.supports("delete"));
    let name = target.name.as_ref().filter(|_| is_deletable && target.subresource.is_none())?;
    let delete = async {
        require_administrator(call)?;
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map(|body| body.to_bytes());
        let options = body.ok().and_then(|body| {
            if body.is_empty() { Some(Value::Null) } else { serde_json::from_slice(&body).ok() }
        });
        let options = options.ok_or_else(|| {
            ApiError::bad_request("the options of a deletion must be a short piece of JSON")
        })?;
        if let Some(option) = ["dryRun", "preconditions"].iter().find(|option| {
            !options[**option].is_null() || call.query.values(option).next().is_some()
        }) {
            return Err(ApiError::bad_request(format!(
                "`{option}` is not supported here; leave it out"
            )));
        }
        let namespace = target.namespace.clone().unwrap_or_default();
        match call
            .state
            .local_objects
            .delete(&target.id, (namespace.into(), name.as_str().into()))
            .await
        {
            Some(Ok(uid)) => {
                // By the UID, kubectl tells that the object has gone although its successor is there already.
                let details = json!({"name": name, "uid": uid});
                let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "details": details});
                Ok(reply::whole("application/json", status.to_string()))
            }
            Some(Err(DeleteError::NotFound)) => Err(ApiError::no_such_object(&target.id, name)),
            Some(Err(DeleteError::Failed(cause))) => Err(ApiError::internal(cause)),
            None => Err(ApiError::unavailable("propagation is not running")),
        }
    };
    Some(delete.await)
}

fn require_administrator(call: &Call) -> Result<(), ApiError> {
    if call.caller.is_administrator {
        return Ok(());
    }
    Err(ApiError::forbidden(
        "only the administrator may do this; use the kubeconfig in the data folder",
    ))
}

/// They name every member, so the grant must cover all.
pub async fn metrics(call: &Call) -> Result<Response, ApiError> {
    let everywhere = Place { member: None, namespace: None };
    if !call.grants.allows_all(Verb::Get, "moorline.io", "metrics", everywhere) {
        return Err(call.grants.refusal(Verb::Get, "metrics.moorline.io", everywhere));
    }
    Ok(reply::whole(moorline_core::metrics::CONTENT_TYPE, (call.state.metrics)().await))
}
