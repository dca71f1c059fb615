//! The events of one call to a sink.

use moorline_core::resource::ResourceInfo;
use moorline_hub::member_state::Fleet;
use moorline_query::Key;
use moorline_sandbox::wit::delivery::{
    Action, Completion, Event, ObjectEvent, ObjectType, Reset, ResetReason,
};
use moorline_sandbox::wit::{Header, Member};
use moorline_sdk::json::Json;

use super::cursor::{FollowedType, Phase};

const MAX_EVENTS: usize = 512;
const MAX_BYTES: usize = 512 << 10;

/// How many events a batch may have. It shrinks after a failure, since the receiver may have found the batch too large.
#[derive(Clone, Copy)]
pub struct BatchSize(usize);

pub struct Batch {
    pub events: Vec<Event>,
    size: BatchSize,
    bytes: usize,
}

impl BatchSize {
    pub const FULL: Self = Self(MAX_EVENTS);

    pub fn after(self, has_succeeded: bool) -> Self {
        Self(if has_succeeded { self.0 * 2 } else { self.0 / 2 }.clamp(1, MAX_EVENTS))
    }
}

impl Batch {
    pub fn new(size: BatchSize) -> Self {
        Self { events: Vec::new(), size, bytes: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= self.size.0 || self.bytes >= MAX_BYTES / MAX_EVENTS * self.size.0
    }

    pub fn add_reset(&mut self, followed: &FollowedType) {
        let reason =
            if followed.phase == Phase::Gap { ResetReason::Gap } else { ResetReason::Start };
        let object_type = type_of(&followed.info);
        self.events.push(Event::Reset(Reset { object_type, revision: followed.reset_at, reason }));
    }

    pub fn add_completion(&mut self, followed: &FollowedType, missing_members: Vec<String>) {
        let object_type = type_of(&followed.info);
        let completion = Completion { object_type, revision: followed.reset_at, missing_members };
        self.events.push(Event::Complete(completion));
    }

    pub fn add_present(&mut self, origin: Origin, object: Vec<u8>) {
        self.add_object(origin, Action::Present, object, None);
    }

    pub fn add_change(&mut self, origin: Origin, [previous, current]: [Option<Vec<u8>>; 2]) {
        match (previous, current) {
            (None, Some(object)) => self.add_object(origin, Action::Added, object, None),
            (previous, Some(object)) => self.add_object(origin, Action::Modified, object, previous),
            (Some(object), None) => self.add_object(origin, Action::Deleted, object, None),
            (None, None) => {}
        }
    }

    fn add_object(
        &mut self,
        origin: Origin,
        action: Action,
        object: Vec<u8>,
        previous: Option<Vec<u8>>,
    ) {
        let Origin { fleet, info, key, revision } = origin;
        let ObjectType { group, version, kind } = type_of(info);
        let uid = Json::new(&object).at(&["metadata", "uid"]).and_then(Json::as_str);
        let uid = uid.unwrap_or_default().into_owned();
        let header = Header { group, version, kind, namespace: key.namespace, name: key.name, uid };
        let labels = fleet.members().get(&key.member).map(|it| Vec::from_iter(it.labels.clone()));
        let member = Member { name: key.member, labels: labels.unwrap_or_default() };
        self.bytes += object.len() + previous.as_ref().map_or(0, Vec::len);
        self.events.push(Event::Object(ObjectEvent {
            action,
            header,
            member,
            revision,
            object,
            previous,
        }));
    }
}

/// Where and when an object was stored.
pub struct Origin<'a> {
    pub fleet: &'a Fleet,
    pub info: &'a ResourceInfo,
    pub key: Key,
    pub revision: u64,
}

fn type_of(info: &ResourceInfo) -> ObjectType {
    ObjectType {
        group: info.id.group.clone(),
        version: info.id.version.clone(),
        kind: info.kind.clone(),
    }
}
