//! Removes a type or a member that is no longer mirrored from storage. Watchers see each object deleted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_client::error::RequestError;
use moorline_client::listwatch::{Part, Source};
use moorline_core::backoff::Backoff;
use moorline_core::resource::ResourceType;
use moorline_hub::member_state::{Phase, Reason};
use moorline_store::storage::StorageError;

use crate::context::Services;
use crate::session::Session;
use crate::writer::{SavedCheckpoint, Writer};

/// An API server that has just started, or one of several, may lack a type for a moment.
const CONFIRMATIONS: usize = 3;
const BETWEEN_CONFIRMATIONS: Duration = Duration::from_secs(1);

/// Removes a type that discovery no longer lists, once the member has itself denied it several times running.
pub async fn vanished(session: Arc<Session>, resource: ResourceType, saved: SavedCheckpoint) {
    let is_namespaced =
        saved.lock().await.as_ref().is_some_and(|checkpoint| checkpoint.info.namespaced);
    let part = Part {
        namespace: session.selection.some_namespace().filter(|_| is_namespaced),
        ..Part::default()
    };
    let source = Source::new(session.client.clone(), &resource).within(&part);
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));
    let mut denials = 0;
    let stop = |message: String| {
        session.update_stream(&resource, |stream| {
            stream.enter(Phase::Stopped { reason: Reason::SynchroRemoved, message })
        })
    };
    stop("the member no longer lists it".into());
    while denials < CONFIRMATIONS {
        match source.current_version().await {
            Err(RequestError::NotFound { .. }) => {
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

pub async fn remove(session: Arc<Session>, resource: ResourceType, saved: SavedCheckpoint) {
    let name = &session.member.name;
    let services = &session.context.services;
    let info = saved.lock().await.as_ref().map(|checkpoint| checkpoint.info.clone());
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    // On a full disk the removal makes room, and must not wait.
    while let Some(info) = &info
        && let Err(StorageError::Unavailable(_)) = services.history.note_former(name, info).await
    {
        backoff.wait().await;
    }
    resource_of(services, name, &resource, &saved).await;
    tracing::info!(member = %name, %resource, "no longer mirrored; its stored objects are removed");
}

pub async fn member(
    services: &Services,
    name: &str,
    saved: &HashMap<ResourceType, SavedCheckpoint>,
) {
    let was_revoked = revoke_agent(services, name).await;
    // Without a span, the deletions make no history. Its streams may have noted one meanwhile, hence the second time.
    forget_history(services, name).await;
    for (resource, saved) in saved {
        resource_of(services, name, resource, saved).await;
    }
    forget_history(services, name).await;
    // If a full disk kept the revocation from being stored, the deletions have made room for it.
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    while !was_revoked && !revoke_agent(services, name).await {
        backoff.wait().await;
    }
    services.fleet.set(name, None);
    tracing::info!("member {name} is removed, with its stored objects");
}

async fn revoke_agent(services: &Services, member: &str) -> bool {
    let Some(tunnels) = &services.tunnels else { return true };
    let revoked = tunnels.revoke(member).await;
    revoked
        .inspect_err(|error| tracing::warn!(%member, "cannot yet revoke its agent: {error:#}"))
        .is_ok()
}

async fn forget_history(services: &Services, member: &str) {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    while let Err(error) = services.history.forget(member).await {
        tracing::warn!(%member, "cannot yet remove its history: {error}");
        backoff.wait().await;
    }
}

async fn resource_of(
    services: &Services,
    member: &str,
    resource: &ResourceType,
    saved: &SavedCheckpoint,
) {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    while let Err(error) = purge(services, member, saved).await {
        let phase =
            Phase::Stopped { reason: Reason::CleanResourceFailed, message: error.to_string() };
        services.fleet.update_stream(member, resource, |stream| stream.enter(phase));
        backoff.wait().await;
    }
    services.fleet.update(member, |member| _ = member.streams.remove(resource));
}

async fn purge(
    services: &Services,
    member: &str,
    saved: &SavedCheckpoint,
) -> Result<(), StorageError> {
    let Some(mut checkpoint) = saved.lock().await.clone() else { return Ok(()) };
    // If it is wanted again halfway, it must be listed before it is served.
    (checkpoint.version, checkpoint.listed) = (None, false);
    let resource = checkpoint.info.id.clone();
    services.fleet.update_stream(member, &resource, |stream| stream.listed = false);
    let mut writer = Writer::new(services, member, saved.clone(), checkpoint, Vec::new());
    writer.sweep(|_| true).await?;
    writer.close().await
}
