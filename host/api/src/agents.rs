//! `GET /agent`, which opens the WebSocket of an agent's tunnel, `POST /admin/invite` and `POST /admin/readmit`.

use std::sync::Arc;

use http::{Request, StatusCode};
use hyper::body::Incoming;
use moorline_agent::{Gateway, InviteError, InviteRequest};
use moorline_core::text::printable;
use serde_json::json;

use crate::caller::Peer;
use crate::error::ApiError;
use crate::parameters::read_json;
use crate::reply::{self, Response};
use crate::state::State;
use crate::websocket;

pub fn accept(
    state: &State,
    peer: &Peer,
    request: Request<Incoming>,
) -> Result<Response, ApiError> {
    let gateway = gateway(state)?;
    let key = websocket::key_of(request.headers()).ok_or_else(|| {
        ApiError::bad_request(
            "this is where agents open a WebSocket; check that each proxy on the way passes upgrades on",
        )
    })?;
    let response = websocket::switching_protocols(key);
    let from = peer.address.ip().to_canonical();
    tokio::spawn(gateway.clone().accept(hyper::upgrade::on(request), from));
    Ok(response)
}

pub async fn invite(state: &State, body: Incoming) -> Result<Response, ApiError> {
    let request: InviteRequest = read_json(body).await.ok_or_else(|| {
        ApiError::bad_request(r#"send JSON such as {"member": "edge", "seconds": 3600}"#)
    })?;
    let member = printable(&request.member);
    let invited = gateway(state)?.invite(request).await.map_err(refusal)?;
    tracing::info!(revoked = invited.has_revoked, "invited an agent for member {member}");
    Ok(reply::whole("application/json", json!(invited).to_string()))
}

pub async fn readmit(state: &State, body: Incoming) -> Result<Response, ApiError> {
    let request = read_json(body).await;
    let request = request
        .ok_or_else(|| ApiError::bad_request(r#"send JSON such as {"members": ["edge"]}"#))?;
    let readmitted = gateway(state)?.readmit(request).await.map_err(refusal)?;
    Ok(reply::whole("application/json", json!(readmitted).to_string()))
}

fn refusal(error: InviteError) -> ApiError {
    match error {
        InviteError::Refused(why) => ApiError::new(StatusCode::CONFLICT, "Conflict", why),
        InviteError::NotStored(_) => ApiError::unavailable(error.to_string()),
    }
}

fn gateway(state: &State) -> Result<&Arc<Gateway>, ApiError> {
    state.agents.as_ref().ok_or_else(|| {
        ApiError::not_found(
            "agents need a hub to declare their members on; add --manifests or --hub",
        )
    })
}
