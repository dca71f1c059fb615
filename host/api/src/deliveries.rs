//! `GET /deliveries`: a window on the matrix of templates and members.

use moorline_core::id::Id;
use moorline_hub::deliveries::{MatrixQuery, Window};

use crate::access::{Place, Verb};
use crate::admin;
use crate::call::Call;
use crate::error::ApiError;
use crate::reply::{self, Response};

const GROUP: &str = "work.karmada.io";
const BINDINGS: [&str; 2] = ["resourcebindings", "clusterresourcebindings"];
const PARAMETERS: [&str; 8] =
    ["contains", "bundle", "member", "troubled", "limit", "offset", "memberLimit", "memberOffset"];
const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;

pub fn answer(call: &Call) -> Result<Response, ApiError> {
    let query = &call.query;
    query.refuse_others(&PARAMETERS)?;
    // A row says what its binding says, and that names every member.
    let may_list = |plural, namespace: Option<&str>| {
        call.grants.allows_some(Verb::List, GROUP, plural, Place { member: Some("*"), namespace })
    };
    if !BINDINGS.into_iter().any(|plural| may_list(plural, None)) {
        return Err(call.grants.refusal(
            Verb::List,
            &format!("{}.{GROUP}", BINDINGS[0]),
            Place::default(),
        ));
    }
    let window = |offset, limit| {
        let limit = query.number(limit)?.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
        Ok::<_, ApiError>(Window { offset: query.number(offset)?.unwrap_or_default(), limit })
    };
    let matrix = call.state.deliveries.matrix(&MatrixQuery {
        may_see: &|id: &Id| {
            may_list(BINDINGS[usize::from(id.namespace.is_empty())], Some(&id.namespace))
        },
        contains: query.text("contains"),
        bundle: query.values("bundle").next(),
        member: query.text("member"),
        only_troubled: query.is_on("troubled"),
        rows: window("offset", "limit")?,
        members: window("memberOffset", "memberLimit")?,
    });
    Ok(reply::whole("application/json", matrix.map_err(admin::refusal)?.to_string()))
}
