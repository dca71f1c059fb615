//! Turns an object into the write that the filters leave of it.

use std::sync::Arc;

use bytes::Bytes;
use moorline_core::object::Object;
use moorline_hub::lookups::{Lookups, Tracker};
use moorline_store::history::RedactedHash;
use moorline_store::plugins::Pipeline;
use moorline_store::storage::{Action, Storage, Write};

use crate::audit::stamp;
use crate::context::Services;

/// The filters of one type of one member.
#[derive(Clone)]
pub struct Filters {
    pub pipeline: Pipeline,
    /// What they have looked up, by the namespace of the object. None if they make no lookups.
    pub reads: Option<Arc<Tracker<String>>>,
    storage: Storage,
    lookups: Lookups,
}

/// The write that the filters have left of an object.
pub struct Outcome {
    pub write: Write,
    /// The object as the member has it. It may be empty.
    pub source: Bytes,
    pub redacted: Option<RedactedHash>,
}

impl From<Write> for Outcome {
    fn from(write: Write) -> Self {
        Self { write, source: Bytes::new(), redacted: None }
    }
}

impl Filters {
    pub fn new(pipeline: Pipeline, Services { storage, lookups, .. }: &Services) -> Self {
        let reads = pipeline.has_lookups().then(|| Tracker::new(lookups.clone()).into());
        Self { pipeline, reads, storage: storage.clone(), lookups: lookups.clone() }
    }

    pub async fn apply(&self, mut object: Object) -> Result<Outcome, String> {
        let source = object.shared_json();
        let Self { pipeline, storage, .. } = self;
        let flow = match &self.reads {
            Some(reads) => {
                let namespace = object.identity().namespace.clone();
                Box::pin(reads.run(&namespace, pipeline.apply(&mut object))).await?
            }
            None => pipeline.apply(&mut object).await?,
        };
        if flow.is_break() {
            return Ok(write(&object, Action::Delete).into());
        }
        if pipeline.has_shadows() {
            Box::pin(self.lookups.untracked(pipeline.observe(&object))).await;
        }
        let stored = object.to_stored(pipeline.member()).map_err(|error| error.to_string())?;
        let redacted = RedactedHash::of(&source, object.json());
        Ok(Outcome { write: write(&object, storage.put(stored)), source, redacted })
    }
}

pub fn write(object: &Object, action: Action) -> Write {
    let identity = object.identity();
    let stamp = Some(stamp(identity, object.source_version()));
    Write { namespace: identity.namespace.clone(), name: identity.name.clone(), action, stamp }
}
