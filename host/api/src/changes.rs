//! `GET /changes`: the timeline of creations, changes and deletions, the latest first.

use std::collections::HashMap;

use moorline_core::object::is_redacted;
use moorline_hub::records::HUB_LABEL;
use moorline_query::OptionError;
use moorline_sdk::json::Json;
use moorline_store::history::{Change, History, Place, Snapshot, Stretch, time_of};
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::ApiError;
use crate::fields;
use crate::plan::Part;
use crate::reply::Response;
use crate::selection::{MAX_PAGE_BYTES, Selection};
use crate::timeline::{Sources, changed_fields};

const PARAMETERS: [&str; 6] = ["from", "to", "status", "wholeValues", "objects", "continue"];
/// Where propagation says when it decided on an object's version, in milliseconds.
const REVISION: &str = "moorline.io/revision";
const OWN_MANAGER: &str = "moorline";

pub async fn answer(call: &Call) -> Result<Response, ApiError> {
    let (mut selection, sources) = Sources::of(call, &PARAMETERS).await?;
    let asked = sources.asked;
    let mut timeline = sources.open(call, &selection, start(&selection, asked)?).await?;
    let mut hides_more = false;
    let mut snapshots = Snapshots { history: &call.state.history, known: HashMap::new() };
    let mut items = Vec::new();
    let mut bytes = 0;
    let mut last = None;
    let mut token = None;
    while let Some((index, change)) = timeline.next().await? {
        let Some(mut item) = describe(&change, &selection.parts[index], &selection) else {
            continue;
        };
        if items.len() == selection.limit || bytes > MAX_PAGE_BYTES {
            token = last.map(|Place { time, revision }| format!("{time}-{revision}"));
            break;
        }
        if let Some(Snapshot { number, commit, .. }) = snapshots.of(&change).await? {
            item["propagation"] = json!({"snapshot": number, "commit": commit});
        }
        hides_more |= item["action"] == "changed"
            && item["hidden"].is_null()
            && change.after.as_deref().is_some_and(is_redacted);
        bytes += item.to_string().len();
        last = Some(change.place);
        items.push(item);
    }
    if hides_more {
        selection.warnings.push("redacted values may have changed along with these fields".into());
    }
    let [from, to] = [asked.since, asked.until].map(|time| time_of(time).to_string());
    let from = selection.text("from").map(|_| from);
    Ok(selection.answer(json!({"items": items, "continue": token, "from": from, "to": to})))
}

/// Where this page starts.
fn start(selection: &Selection, asked: Stretch) -> Result<Place, OptionError> {
    let place = |token: &str| {
        let (time, revision) = token.split_once('-')?;
        Some(Place { time: time.parse().ok()?, revision: revision.parse().ok()? })
    };
    match selection.text("continue") {
        Some(token) => place(token)
            .ok_or_else(|| OptionError::new("continue", "it is not from an earlier page")),
        // Another host's clock may be ahead.
        None => Ok(Place {
            time: selection.text("to").map_or(u64::MAX, |_| asked.until),
            revision: u64::MAX,
        }),
    }
}

fn describe(change: &Change, part: &Part, selection: &Selection) -> Option<Value> {
    let mut item = fields::item_of(&part.info, &change.key);
    let changed = changed_fields(change, selection)?;
    item["time"] = time_of(change.place.time).to_string().into();
    item["member"] = change.key.member.clone().into();
    item["action"] = fields::action(change.before.is_some(), change.after.is_some()).into();
    item["managers"] = change.managers.clone().into();
    fields::add_to(&mut item, &changed, selection.is_on("wholeValues"));
    if let Some(hidden) = change.hidden(&changed) {
        item["hidden"] = json!(hidden);
    }
    if selection.is_on("objects") {
        for (name, json) in [("before", &change.before), ("after", &change.after)] {
            item[name] = json
                .as_ref()
                .and_then(|json| serde_json::from_slice(json).ok())
                .unwrap_or_default();
        }
    }
    Some(item)
}

struct Snapshots<'a> {
    history: &'a History,
    known: HashMap<u64, Option<Snapshot>>,
}

impl Snapshots<'_> {
    /// The snapshot from which this host's propagation wrote the object.
    async fn of(&mut self, change: &Change) -> Result<Option<Snapshot>, ApiError> {
        let after =
            change.after.as_ref().filter(|_| change.managers.iter().any(|it| it == OWN_MANAGER));
        let text = |map, key| Json::new(after?).at(&["metadata", map, key])?.as_str();
        let Some(time) = text("annotations", REVISION).and_then(|it| it.parse().ok()) else {
            return Ok(None);
        };
        if !self.known.contains_key(&time) {
            let snapshot = self.history.snapshot_at(time).await?;
            self.known.insert(time, snapshot);
        }
        Ok(self.known[&time]
            .clone()
            .filter(|it| text("labels", HUB_LABEL).is_some_and(|hub| hub == it.hub)))
    }
}
