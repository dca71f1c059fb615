//! Removes a type that is no longer mirrored from storage. Watchers see each object deleted.

use std::sync::Arc;
use std::time::Duration;

use super::session::Session;
use super::writer::{Saved, Writer};
use crate::backoff::Backoff;
use crate::fleet::Phase;
use crate::listwatch::{Source, SourceError};
use crate::resource::ResourceType;
use crate::storage::StorageError;

/// An API server that has just started, or one of several, may lack a type for a moment.
const CONFIRMATIONS: usize = 3;
const BETWEEN_CONFIRMATIONS: Duration = Duration::from_secs(1);

/// Removes a type that discovery no longer lists, once the member has itself denied it several times running.
pub async fn vanished(session: Arc<Session>, resource: ResourceType, saved: Saved) {
    let source = Source::new(session.client.clone(), &resource);
    let (mut backoff, mut denials) =
        (Backoff::new(Duration::from_secs(1), Duration::from_secs(120)), 0);
    let stop = |message: String| {
        session.update_stream(&resource, |stream| {
            stream.enter(Phase::Stopped { reason: "SynchroRemoved", message })
        })
    };
    stop("the member no longer lists it".into());
    while denials < CONFIRMATIONS {
        match source.current_version().await {
            Err(SourceError::NotFound) => {
                denials += 1;
                tokio::time::sleep(BETWEEN_CONFIRMATIONS).await;
                continue;
            }
            Ok(_) => session.discovery.refresh(),
            Err(error) => stop(format!(
                "the member no longer lists it, but has not confirmed that it is gone: {error}"
            )),
        }
        denials = 0;
        backoff.wait().await;
    }
    remove(session, resource, saved).await;
}

pub async fn remove(session: Arc<Session>, resource: ResourceType, saved: Saved) {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    while let Err(error) = purge(&session, &saved).await {
        session.update_stream(&resource, |stream| {
            stream
                .enter(Phase::Stopped { reason: "CleanResourceFailed", message: error.to_string() })
        });
        backoff.wait().await;
    }
    session
        .context
        .services
        .fleet
        .update(&session.member.name, |member| _ = member.streams.remove(&resource));
    tracing::info!(member = %session.member.name, %resource, "no longer mirrored; its stored objects are removed");
}

async fn purge(session: &Session, saved: &Saved) -> Result<(), StorageError> {
    let Some(mut checkpoint) = saved.lock().await.clone() else { return Ok(()) };
    // If it is wanted again halfway, it must be listed.
    checkpoint.version = None;
    let mut writer = Writer::new(
        session.context.services.storage.clone(),
        &session.member.name,
        saved.clone(),
        checkpoint,
    );
    writer.sweep(|_| true).await?;
    writer.close().await
}
