//! Writes one event in the JSON format of CloudEvents 1.0. Its `data` is a watch event with a few more fields.

use std::collections::BTreeMap;

use moorline_sdk::Header;
use moorline_sdk::sink::{Action, Completion, Event, ObjectEvent, ObjectType, Reset, ResetReason};
use serde_json::{Value, json};

pub fn name_of(action: Action) -> &'static str {
    match action {
        Action::Present => "present",
        Action::Added => "added",
        Action::Modified => "modified",
        Action::Deleted => "deleted",
    }
}

pub fn write(out: &mut Vec<u8>, event: &Event) {
    match event {
        Event::Object(event) => write_object(out, event),
        Event::Reset(Reset { object_type, revision, reason }) => {
            let reason = if *reason == ResetReason::Gap { "gap" } else { "start" };
            write_marker(out, "reset", object_type, *revision, json!({"reason": reason}), "");
        }
        Event::Complete(Completion { object_type, revision, missing_members }) => {
            let data = json!({"missingMembers": missing_members});
            write_marker(out, "complete", object_type, *revision, data, &missing_members.join(","));
        }
    }
}

fn write_object(out: &mut Vec<u8>, event: &ObjectEvent) {
    let ObjectEvent { action, member, revision, object, previous } = event;
    let Header { group, version, kind, namespace, name, .. } = &object.header;
    let parts = [&type_name(group, kind), namespace, name];
    let subject =
        Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty()).map(String::as_str)).join("/");
    let (id, watch_type) = match action {
        // All objects of a reset have one revision.
        Action::Present => (format!("{revision}/{version}/{subject}"), "ADDED".into()),
        _ => (revision.to_string(), name_of(*action).to_uppercase()),
    };
    let source = match member.name.as_str() {
        "" => "/moorline/hub".into(),
        name => format!("/moorline/members/{name}"),
    };
    open(out, &envelope(&format!("object.{}", name_of(*action)), id, source, subject));
    out.extend(br#","data":"#);
    let labels: BTreeMap<_, _> = member.labels.iter().cloned().collect();
    open(
        out,
        &json!({"type": watch_type, "revision": revision.to_string(), "member": member.name, "memberLabels": labels}),
    );
    // The objects are JSON already, and are copied as they are.
    out.extend(br#","object":"#);
    out.extend(&object.bytes);
    out.extend(br#","previous":"#);
    out.extend(previous.as_ref().map_or(b"null".as_slice(), |previous| &previous.bytes));
    out.extend(b"}}");
}

/// It has the form of a bookmark, which readers of watches know to pass over.
fn write_marker(
    out: &mut Vec<u8>,
    name: &str,
    of: &ObjectType,
    revision: u64,
    mut data: Value,
    detail: &str,
) {
    let ObjectType { group, version, kind } = of;
    let subject = type_name(group, kind);
    let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
    data["type"] = "BOOKMARK".into();
    data["revision"] = revision.to_string().into();
    data["object"] = json!({"apiVersion": api_version, "kind": kind, "metadata": {"resourceVersion": revision.to_string()}});
    let id = format!("{revision}/{version}/{subject}/{name}/{detail}");
    let mut event = envelope(&format!("mirror.{name}"), id, "/moorline".into(), subject);
    event["data"] = data;
    out.extend(event.to_string().bytes());
}

fn envelope(kind: &str, id: String, source: String, subject: String) -> Value {
    json!({
        "specversion": "1.0",
        "type": format!("io.moorline.{kind}"),
        "id": id,
        "source": source,
        "subject": subject,
        "datacontenttype": "application/json",
    })
}

/// As kubectl writes it, such as `pod` or `deployment.apps`.
fn type_name(group: &str, kind: &str) -> String {
    let dot = if group.is_empty() { "" } else { "." };
    format!("{}{dot}{group}", kind.to_lowercase())
}

/// Writes a JSON object without its closing brace.
fn open(out: &mut Vec<u8>, object: &Value) {
    out.extend(object.to_string().as_bytes());
    out.pop();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(event: Event) -> Value {
        let mut out = Vec::new();
        write(&mut out, &event);
        serde_json::from_slice(&out).unwrap()
    }

    #[test]
    fn an_event_has_the_watch_event_the_previous_object_and_the_member() {
        let role = json!({"apiVersion": "a.io/v1", "kind": "Role", "metadata": {"namespace": "shop", "name": "a\"b"}});
        let event = ObjectEvent::new(Action::Deleted, "east", role.to_string());
        let want = json!({
            "specversion": "1.0", "type": "io.moorline.object.deleted", "id": "1", "source": "/moorline/members/east",
            "subject": "role.a.io/shop/a\"b", "datacontenttype": "application/json",
            "data": {"type": "DELETED", "revision": "1", "member": "east", "memberLabels": {}, "object": role, "previous": null},
        });
        assert_eq!(written(Event::Object(event)), want);
    }

    #[test]
    fn the_events_of_one_reset_have_different_ids() {
        let object_type =
            ObjectType { group: String::new(), version: "v1".into(), kind: "Pod".into() };
        let present = |name| {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}});
            Event::Object(ObjectEvent::new(Action::Present, "east", pod.to_string()))
        };
        let complete = |missing_members| {
            Event::Complete(Completion {
                object_type: object_type.clone(),
                revision: 1,
                missing_members,
            })
        };
        let reset = Event::Reset(Reset {
            object_type: object_type.clone(),
            revision: 1,
            reason: ResetReason::Gap,
        });
        let events = [
            reset,
            present("a"),
            present("b"),
            complete(vec!["west".into()]),
            complete(Vec::new()),
        ];
        let ids =
            std::collections::BTreeSet::from(events.map(|event| written(event)["id"].to_string()));
        assert_eq!(ids.len(), 5);
    }
}
