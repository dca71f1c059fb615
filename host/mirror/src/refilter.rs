//! Puts stored objects through the filters that are new to them, while their member cannot be listed.
//!
//! That hides what a new filter hides. What an earlier one took out comes back only with the next list.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use moorline_core::object::Object;
use moorline_query::Key;
use moorline_sandbox::wit::Member;
use moorline_store::plugins::Pipeline;
use moorline_store::storage::{Action, Stamped, Write};
use tokio::time::{sleep, timeout};

use crate::checkpoint::Checkpoint;
use crate::context::Services;
use crate::filtered::Filtered;
use crate::filtering::Filters;
use crate::writer::{SavedCheckpoint, Writer};

/// A member that is only connecting will be listed, which does more.
const GRACE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(60);

/// Follows the filters for these types of one member. Never returns. Cancel-safe.
pub async fn follow(services: &Services, member: &str, types: Vec<SavedCheckpoint>) {
    let mut chain = services.chain.clone();
    sleep(GRACE).await;
    loop {
        chain.mark_unchanged();
        for saved in &types {
            once(services, member, saved).await;
        }
        if let Ok(Err(_)) = timeout(RETRY, chain.changed()).await {
            return std::future::pending().await;
        }
    }
}

/// Does nothing if the objects have been through all of the present filters.
pub async fn once(services: &Services, member: &str, saved: &SavedCheckpoint) {
    let Some(mut checkpoint) = saved.lock().await.clone() else { return };
    let labels = checkpoint.filtered.clone().unwrap_or_default().labels;
    let shown = Member { name: member.into(), labels: labels.clone().into_iter().collect() };
    let all = services.chain.borrow().inbound(&Arc::new(shown), &checkpoint.info);
    let filtered = checkpoint.filtered.clone().unwrap_or_else(|| {
        // It is not known which have run, and only `redact` is sure to do no harm a second time.
        Filtered::new(all.filtered(|name, _| name != "redact").marks(), labels)
    });
    let new = all.filtered(|_, mark| !filtered.by.contains(mark));
    if new.is_empty() || new.blockage().is_some() {
        return;
    }
    let resource = checkpoint.info.id.clone();
    let done = filtered.extended(&new.marks());
    checkpoint.filtered = checkpoint.filtered.map(|it| it.including(done.sets()));
    match rewrite(services, saved, checkpoint, &new, done).await {
        Ok(()) => tracing::info!(%member, %resource, "its stored objects have been filtered again"),
        Err(error) => {
            tracing::warn!(%member, %resource, "cannot filter its stored objects again: {error}")
        }
    }
}

async fn rewrite(
    services: &Services,
    saved: &SavedCheckpoint,
    mut checkpoint: Checkpoint,
    pipeline: &Pipeline,
    done: Filtered,
) -> Result<()> {
    let storage = &services.storage;
    let member = pipeline.member();
    let resource = checkpoint.info.id.clone();
    // Storage is about to differ from what any set of filters would make of the member's objects.
    checkpoint.filters.clear();
    let marks = pipeline.marks();
    let mut writer = Writer::new(services, member, saved.clone(), checkpoint, marks.clone());
    let mut failure = None;
    let mut cursor = None;
    loop {
        let page = storage.stamps(member, &resource, cursor).await?;
        for Stamped { namespace, name, stamp } in page.stamps {
            let before = writer.filters_of(&stamp);
            let lacking = pipeline.filtered(|_, mark| !before.marks.contains(mark));
            let key = Key { member: member.into(), namespace, name };
            let action = match storage.get(&resource, &key).await? {
                Some(found) if !lacking.is_empty() => {
                    let object = Object::from_served(found.json)?;
                    Filters::new(lacking, services).apply(object).await.map(|it| it.write.action)
                }
                _ => Ok(Action::Keep),
            };
            match action {
                Ok(action) => {
                    let Key { namespace, name, .. } = key;
                    let write = Write { namespace, name, action, stamp: Some(stamp) };
                    writer.push_with(write.into(), &before, &before.extended(&marks));
                }
                Err(cause) => failure = Some(cause),
            }
            writer.make_room().await?;
        }
        cursor = page.cursor;
        if cursor.is_none() {
            break;
        }
    }
    writer.flush().await?;
    storage.erase(&resource, storage.head()).await?;
    if let Some(cause) = failure {
        return Err(anyhow!(cause));
    }
    writer.checkpoint_mut().filtered = Some(done);
    Ok(writer.flush().await?)
}
