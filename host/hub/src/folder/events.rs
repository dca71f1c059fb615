//! The latest Events of a folder, on the host's own API.

use std::collections::VecDeque;

use moorline_core::id::Name;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_store::local_objects::LocalObjects;
use serde_json::Value;

use crate::view::name_of;

const MAX_EVENTS: usize = 500;

#[derive(Default)]
pub struct Events(VecDeque<Name>);

impl Events {
    pub fn add(&mut self, event: Value, local_objects: &LocalObjects) {
        let events = ResourceType::new("", "v1", "events");
        local_objects.register(ResourceInfo::plain(events.clone(), "Event", true));
        let (namespace, name) = self.0.push_back_mut(name_of(&event));
        local_objects.publish(&events, namespace, name, Some(event));
        if self.0.len() > MAX_EVENTS
            && let Some((namespace, name)) = self.0.pop_front()
        {
            local_objects.publish(&events, &namespace, &name, None);
        }
    }
}
