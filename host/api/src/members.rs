//! `GET /members`: a line for each member that the caller knows of, those with a problem first.

use moorline_core::resource::pediaclusters;
use moorline_hub::member_state::status::Summary;
use serde_json::{Value, json};

use crate::access::{Place, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::reply::{self, Response};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;

pub fn answer(call: &Call) -> Result<Response, ApiError> {
    let query = &call.query;
    query.refuse_others(&["contains", "limit", "offset"])?;
    let limit = query.number("limit")?.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
    let offset = query.number("offset")?.unwrap_or_default();
    let wanted = query.text("contains");
    let id = pediaclusters();
    let cordons = call.state.deliveries.cordons();
    let mut all = Vec::new();
    for (name, member) in
        call.state.fleet.members().iter().filter(|(name, _)| call.grants.knows_member(name))
    {
        let place = Place { member: Some(name), namespace: None };
        let may_see_all = call.grants.allows_all(Verb::List, &id.group, &id.plural, place);
        let summary = if may_see_all { Summary::of(member) } else { Summary::of_health(member) };
        let mut labels = summary.details.iter().flat_map(|it| &it.labels);
        if name.contains(wanted)
            || labels.any(|(key, value)| format!("{key}={value}").contains(wanted))
        {
            all.push((name.clone(), summary));
        }
    }
    all.sort_by_key(|(_, summary)| summary.state);
    let items = all.iter().skip(offset).take(limit).map(|(name, summary)| {
        let mut item = json!(summary);
        item["name"] = name.clone().into();
        item["cordon"] = json!(summary.details.as_ref().and(cordons.get(name)));
        item
    });
    let troubled = all.iter().filter(|(_, summary)| summary.has_problem()).count();
    let body = json!({"items": Value::from_iter(items), "total": all.len(), "troubled": troubled});
    Ok(reply::whole("application/json", body.to_string()))
}
