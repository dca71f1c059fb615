//! `GET /changes`: the timeline of creations, changes and deletions, the latest first.

use std::collections::HashMap;

use jiff::Timestamp;
use moorline_hub::records::HUB_LABEL;
use moorline_query::{Difference, OptionError, Path, differences, parse_moment};
use moorline_sdk::json::Json;
use moorline_store::history::{self, Change, History, Place, Snapshot, Stretch, Timeline, time_of};
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::ApiError;
use crate::fields;
use crate::past::{self, Coverage, describe_beginning};
use crate::plan::Part;
use crate::reply::Response;
use crate::selection::{MAX_PAGE_BYTES, Selection};

const PARAMETERS: [&str; 6] = ["from", "to", "status", "wholeValues", "objects", "continue"];
/// Where propagation says when it decided on an object's version, in milliseconds.
const REVISION: &str = "moorline.io/revision";
/// In milliseconds.
const SETTLING: u64 = 10_000;
const OWN_MANAGER: &str = "moorline";

pub async fn answer(call: &Call) -> Result<Response, ApiError> {
    call.include_former_types(true).await?;
    let mut selection = Selection::of(call, &PARAMETERS).await?;
    if selection.options.at.is_some() {
        return Err(OptionError::new("at", "changes take `from` and `to` instead").into());
    }
    selection.leave_out(&["events", "events.events.k8s.io"]);
    let (asked, before) = range(&selection)?;
    let mut timeline = open(call, &mut selection, asked, before).await?;
    if selection.parts.iter().any(|part| part.info.id.qualified_name() == "secrets") {
        selection.warnings.push("a change to a Secret's redacted values cannot be seen".into());
    }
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
        bytes += item.to_string().len();
        last = Some(change.place);
        items.push(item);
    }
    let [from, to] = [asked.since, asked.until].map(|time| time_of(time).to_string());
    let from = selection.text("from").map(|_| from);
    Ok(selection.answer(json!({"items": items, "continue": token, "from": from, "to": to})))
}

/// The time that is asked about, and where this page starts.
fn range(selection: &Selection) -> Result<(Stretch, Place), OptionError> {
    let now = Timestamp::now();
    let time = |name| {
        let parsed = selection.text(name).map(|text| parse_moment(text, now).map(history::millis));
        parsed.transpose().map_err(|problem| OptionError::new(name, problem))
    };
    let (from, to) = (time("from")?, time("to")?);
    let asked = Stretch { since: from.unwrap_or(0), until: to.unwrap_or(history::millis(now)) };
    if asked.since > asked.until {
        return Err(OptionError::new("from", "the start is later than the end; swap them"));
    }
    let place = |token: &str| {
        let (time, revision) = token.split_once('-')?;
        Some(Place { time: time.parse().ok()?, revision: revision.parse().ok()? })
    };
    let before = match selection.text("continue") {
        Some(token) => place(token)
            .ok_or_else(|| OptionError::new("continue", "it is not from an earlier page"))?,
        // Another host's clock may be ahead.
        None => Place { time: to.unwrap_or(u64::MAX), revision: u64::MAX },
    };
    Ok((asked, before))
}

async fn open(
    call: &Call,
    selection: &mut Selection,
    asked: Stretch,
    before: Place,
) -> Result<Timeline, ApiError> {
    let history = &call.state.history;
    let usages = past::usages(call).await?;
    let with_status = selection.is_on("status");
    let mut timeline = Timeline::new(history.clone());
    let mut covered = Vec::new();
    let mut lacking = Vec::new();
    for (index, part) in selection.parts.iter().enumerate() {
        let coverage = match Coverage::of(call, part, &usages).await? {
            Ok(coverage) => coverage,
            Err(why) => {
                lacking.push(why);
                continue;
            }
        };
        let id = &part.info.id;
        if usages.iter().any(|it| it.resource_type == id.into() && it.earliest.is_some()) {
            let past =
                history.past(&part.info, coverage.members(), asked.since.max(coverage.horizon));
            for is_status in [false, true].into_iter().filter(|is_status| with_status || !is_status)
            {
                timeline.add(index, id, &part.filter, &past, before, is_status).await?;
            }
        }
        covered.push(coverage);
    }
    let Some(beginning) = covered.iter().map(Coverage::beginning).min() else {
        return Err(ApiError::bad_request(
            lacking.pop().unwrap_or_else(|| "no such type is mirrored".into()),
        ));
    };
    let begins = describe_beginning("what is asked about", beginning);
    if selection.text("to").is_some() && asked.until < beginning {
        return Err(ApiError::bad_request(format!(
            "cannot answer for {}: {begins}",
            time_of(asked.until)
        )));
    }
    let since = asked.since.max(beginning);
    selection.warnings.extend(lacking);
    selection
        .warnings
        .extend((asked.since < beginning && selection.text("from").is_some()).then_some(begins));
    // Types come in step a moment after each other.
    let settled = asked.since.max(beginning.saturating_add(SETTLING));
    for coverage in &covered {
        selection.warnings.extend(coverage.gaps(Stretch { since, ..asked }));
        match coverage.beginning() {
            own if own > settled => {
                selection.warnings.push(describe_beginning(&coverage.what, own))
            }
            _ => {
                selection.warnings.extend(coverage.latecomers(settled).map(|(_, warning)| warning))
            }
        }
    }
    Ok(timeline)
}

/// None if nothing that is asked about has changed, as after a new filter has hidden it.
fn describe(change: &Change, part: &Part, selection: &Selection) -> Option<Value> {
    let mut item = fields::item_of(&part.info, &change.key);
    let mut changed = Vec::new();
    if let (Some(before), Some(after)) = (&change.before, &change.after) {
        let generation = Path::of_keys(["metadata", "generation"]);
        changed = differences(before, after);
        changed
            .retain(|it| it.path != generation && (selection.is_on("status") || !it.is_status()));
        changed.sort_by_key(Difference::is_status);
        changed.first()?;
    }
    item["time"] = time_of(change.place.time).to_string().into();
    item["member"] = change.key.member.clone().into();
    item["action"] = fields::action(change.before.is_some(), change.after.is_some()).into();
    item["managers"] = change.managers.clone().into();
    fields::add_to(&mut item, &changed, selection.is_on("wholeValues"));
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
