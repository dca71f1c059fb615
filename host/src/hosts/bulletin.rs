//! What only the leader's jobs know, passed to the other hosts on the lead's Lease so that any can show it.

use serde::{Deserialize, Serialize};

use crate::hub::Hub;
use crate::own::OwnObjects;
use crate::propagate::status::{self, Status};

/// Annotations are limited in size.
const MOST_QUESTIONS: usize = 100;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bulletin {
    /// What waits for `moorline confirm`, which any host takes.
    pub asked: Vec<String>,
    propagation: Option<Status>,
}

impl Bulletin {
    pub fn gather(hub: &Hub, own: &OwnObjects) -> Self {
        let mut asked = hub.report().borrow().asked.clone();
        if asked.len() > MOST_QUESTIONS {
            let more = asked.split_off(MOST_QUESTIONS).len();
            asked.push(format!("{more} more, which the host that leads lists"));
        }
        Self {
            asked,
            propagation: own.statuses(&status::propagations()).pop().map(|(_, status)| status),
        }
    }

    pub fn show(&self, hub: &Hub, own: &OwnObjects) {
        hub.ask_operator(self.asked.clone());
        if self.propagation.is_some() || own.list(&status::propagations()).is_some() {
            status::publish(own, self.propagation.as_ref());
        }
    }
}
