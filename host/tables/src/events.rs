//! Events, which two API groups serve under different field names.

use crate::column::{Definition, computed, name, path};
use crate::field::Field;
use crate::format::UNKNOWN;

pub struct Names {
    object: &'static str,
    message: &'static str,
    component: [&'static str; 2],
    host: [&'static str; 2],
    first_time: &'static str,
    last_time: &'static str,
    count: &'static str,
}

pub const CORE: Names = Names {
    object: "involvedObject",
    message: "message",
    component: ["source.component", "reportingComponent"],
    host: ["source.host", "reportingInstance"],
    first_time: "firstTimestamp",
    last_time: "lastTimestamp",
    count: "count",
};

pub const EVENTS_GROUP: Names = Names {
    object: "regarding",
    message: "note",
    component: ["deprecatedSource.component", "reportingController"],
    host: ["deprecatedSource.host", "reportingInstance"],
    first_time: "deprecatedFirstTimestamp",
    last_time: "deprecatedLastTimestamp",
    count: "deprecatedCount",
};

pub fn columns(names: &'static Names) -> Vec<Definition> {
    let first_seen = |event: Field<'_>| {
        event.since(names.first_time).or_else(|| event.since("eventTime")).unwrap_or(UNKNOWN.into())
    };
    vec![
        computed("Last Seen", move |event| {
            let last =
                event.since("series.lastObservedTime").or_else(|| event.since(names.last_time));
            last.unwrap_or_else(|| first_seen(event))
        }),
        path("Type", "type"),
        path("Reason", "reason"),
        computed("Object", |event| {
            let object = event.at(names.object);
            let kind = object.str("kind").to_lowercase();
            object.first(&["name"]).map_or(kind.clone(), |name| format!("{kind}/{name}"))
        }),
        computed("Subobject", |event| event.at(names.object).str("fieldPath").to_owned()).wide(),
        computed("Source", |event| {
            let component = event.first(&names.component).unwrap_or_default();
            event
                .first(&names.host)
                .map_or(component.to_owned(), |host| format!("{component}, {host}"))
        })
        .wide(),
        computed("Message", |event| event.str(names.message).trim().to_owned()),
        computed("First Seen", first_seen).wide(),
        computed("Count", |event| {
            event
                .get("series")
                .map_or(event.count(names.count).max(1), |series| series.count("count"))
        })
        .wide(),
        name().wide(),
    ]
}
