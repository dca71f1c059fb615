//! Serves the members' OpenAPI documents, for `kubectl explain`.

use std::collections::BTreeSet;
use std::sync::Arc;

use http_body_util::BodyExt;
use moorline_core::resource::api_path;
use moorline_hub::member_state::State;
use serde_json::{Map, json};

use crate::access::{Place, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::media::Media;
use crate::reply::{self, Response};
use crate::route::{Schema, View};
use crate::{catalog, relay};

pub async fn answer(call: Arc<Call>, view: View, schema: Schema) -> Result<Response, ApiError> {
    let types = catalog::mirrored(&call, &Verb::READS, catalog::in_view(&view));
    let (path, candidates) = match &schema {
        Schema::V3Index => {
            let paths = types.keys().map(|id| api_path(&id.group, &id.version));
            let entry = |path: String| {
                (path[1..].to_owned(), json!({"serverRelativeURL": format!("/openapi/v3{path}")}))
            };
            let index = json!({"paths": paths.map(entry).collect::<Map<_, _>>()});
            return Ok(reply::document(call.media(Media::is_plain)?, &index));
        }
        Schema::V3 { group, version } => {
            let served =
                types.iter().filter(|(id, _)| (&id.group, &id.version) == (group, version));
            let members = served.flat_map(|(_, served)| &served.members).collect::<Vec<_>>();
            (relay::path([vec!["openapi", "v3"], relay::root(group, version)].concat()), members)
        }
        // It describes every type of the member at once.
        Schema::V2 => {
            let sees_all = |member: &&String| {
                call.grants.allows_some(
                    Verb::List,
                    "*",
                    "*",
                    Place { member: Some(member), namespace: None },
                )
            };
            let members = types.values().flat_map(|served| &served.members).filter(sees_all);
            ("/openapi/v2".to_owned(), members.collect())
        }
    };
    let member = best(&call, &candidates).ok_or_else(ApiError::no_such_path)?;
    let connection = relay::connection(&call, &member)?;
    // Read whole, so that the request's turn and time limit end with the member's answer and not the caller's reading.
    let (head, body) = relay::get(call, &member, &connection, &path).await?.into_parts();
    let body = body
        .collect()
        .await
        .map_err(|_| ApiError::unavailable(format!("member {member} broke off")))?;
    Ok(Response::from_parts(head, reply::whole("", body.to_bytes()).into_body()))
}

/// A healthy member; of those one with the most of the types, and of those the newest. One entry stands for one type.
fn best(call: &Call, candidates: &[&String]) -> Option<String> {
    let members = call.state.fleet.members();
    let distinct: BTreeSet<_> = candidates.iter().copied().collect();
    let best = distinct.into_iter().max_by_key(|name| {
        let types = candidates.iter().filter(|candidate| *candidate == name).count();
        members.get(*name).map(|member| {
            (
                member.state == State::Healthy,
                types,
                moorline_client::discovery::release(member.version.as_ref()),
            )
        })
    });
    best.cloned()
}
