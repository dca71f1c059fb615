//! Shows the stored objects to the filters in shadow mode, which cause no list of their own.

use anyhow::Result;
use moorline_core::object::Object;
use moorline_core::resource::ResourceType;
use moorline_query::Key;
use moorline_store::plugins::Pipeline;
use moorline_store::storage::{Stamped, Storage};

pub async fn show_stored(storage: &Storage, resource: &ResourceType, pipeline: &Pipeline) {
    if let Err(error) = observe_all(storage, resource, pipeline).await {
        let member = pipeline.member();
        tracing::warn!(%member, %resource, "cannot show its stored objects to the filters in shadow mode: {error}");
    }
}

async fn observe_all(
    storage: &Storage,
    resource: &ResourceType,
    pipeline: &Pipeline,
) -> Result<()> {
    let member = pipeline.member();
    let mut cursor = None;
    loop {
        let page = storage.stamps(member, resource, cursor).await?;
        for Stamped { namespace, name, .. } in page.stamps {
            let key = Key { member: member.into(), namespace, name };
            if let Some(found) = storage.get(resource, &key).await? {
                pipeline.observe(&Object::from_served(found.json)?).await;
            }
        }
        cursor = page.cursor;
        if cursor.is_none() {
            return Ok(());
        }
    }
}
