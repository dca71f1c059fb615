//! Turns an object into the write that the filters leave of it.

use moorline_core::object::Object;
use moorline_store::plugins::Pipeline;
use moorline_store::storage::{Action, Storage, Write};

use crate::audit::stamp;

pub async fn filtered(
    pipeline: &Pipeline,
    storage: &Storage,
    mut object: Object,
) -> Result<Write, String> {
    let action = match pipeline.apply(&mut object).await? {
        flow if flow.is_break() => Action::Delete,
        _ => {
            if pipeline.has_shadows() {
                Box::pin(pipeline.observe(&object)).await;
            }
            storage.put(object.to_stored(pipeline.member()).map_err(|error| error.to_string())?)
        }
    };
    Ok(write(&object, action))
}

pub fn write(object: &Object, action: Action) -> Write {
    let identity = object.identity();
    let stamp = Some(stamp(identity, object.source_version()));
    Write { namespace: identity.namespace.clone(), name: identity.name.clone(), action, stamp }
}
