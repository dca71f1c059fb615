//! Lists what one member has of ours, and holds back writes that the inventory does not bear out.

use std::time::Duration;

use moorline_client::error::RequestError;
use moorline_client::listwatch::{Part, Source};
use moorline_core::resource::ResourceInfo;
use moorline_core::tuning::ListMode;
use moorline_hub::records::HUB_LABEL;
use serde_json::Value;

use super::Applier;
use crate::binding::Template;
use crate::interpretation::Interpretation;
use crate::inventory::{Copy, Unsettled};
use crate::kinds::Type;
use crate::task::Task;
use crate::work::Work;

/// Passes wait this long for one member's list. Its own writes wait however long that takes.
const MAX_WAIT: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(3);

impl Applier {
    pub(super) async fn list_copies(&self, (api_version, kind): Type) -> Option<Duration> {
        let example = Template { api_version, kind, ..Template::default() };
        let id = example.id();
        if self.shared.binder.inventory().is_listed(&self.member, &id) {
            return None;
        }
        let mut list = std::pin::pin!(self.list(&example));
        let listed = match tokio::time::timeout(MAX_WAIT, &mut list).await {
            Ok(listed) => listed,
            Err(_) => {
                self.shared.binder.note_copies(
                    &self.member,
                    &id,
                    Err("the member did not list them in time".into()),
                );
                list.await
            }
        };
        let has_failed = listed.is_err();
        let works = self.shared.binder.note_copies(&self.member, &id, listed);
        let needs_retry = has_failed && !works.is_empty();
        self.queue.extend(works.into_iter().map(Task::apply));
        needs_retry.then_some(RETRY)
    }

    /// Why the object may not be written or deleted yet. `revision` is the one that the member has.
    pub(super) fn check_inventory(&self, work: &Work, revision: u64) -> Result<(), String> {
        let checked = self.shared.binder.inventory().check(work, revision);
        let list_copies = || Task::list_copies_like(&work.spec.template);
        match checked {
            Err(Unsettled::Unread) => self.queue.push(list_copies()),
            Err(Unsettled::Unlisted(_)) => self.queue.push_unless_due(list_copies()),
            _ => {}
        }
        checked.map_err(|unsettled| unsettled.to_string())
    }

    async fn list(&self, example: &Template) -> Result<Vec<Copy>, String> {
        let id = example.id();
        let catalog = self.discovery.current().ok_or("its resources are not known yet")?;
        let Some(info) = catalog.by_kind_at_any_version(&example.api_version, &example.kind) else {
            return catalog.failed.get(id.group.as_str()).cloned().map_or(Ok(Vec::new()), Err);
        };
        let interpretation = self.shared.snapshot().interpretation(example).await;
        let listed = list_copies(&self.client, info, &self.shared.binder.hub_id, &interpretation);
        listed.await.map_err(|error| error.to_string())
    }
}

pub async fn list_copies(
    client: &kube::Client,
    info: &ResourceInfo,
    hub_id: &str,
    interpretation: &Interpretation,
) -> Result<Vec<Copy>, RequestError> {
    let part = Part { labels: format!("{HUB_LABEL}={hub_id}"), ..Part::default() };
    let source = Source::new(client.clone(), &info.id).within(&part);
    let mut listing = source.list(ListMode::Paged).await?;
    let mut copies = Vec::new();
    while let Some(json) = listing.next().await? {
        let mut live = Value::Object(serde_json::from_slice(&json).unwrap_or_default());
        live["apiVersion"] = info.id.api_version().into();
        live["kind"] = info.kind.clone().into();
        let Some(mut copy) = Copy::of(&live, &interpretation.rules) else { continue };
        // A broken interpreter holds its templates anyway, and must not keep this list from ever ending.
        if interpretation.needs_objects()
            && let Ok(interpreted) = interpretation.of_copy(&live).await
        {
            (copy.replicas, copy.dependencies) = interpreted;
        }
        copies.push(copy);
    }
    Ok(copies)
}
