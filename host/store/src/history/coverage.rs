//! When members were in step, which types they have lost, and which snapshot of the hub propagation had when.

use std::collections::BTreeMap;

use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_sandbox::wit::history::Span;
use serde::{Deserialize, Serialize};

use super::{History, now};
use crate::storage::StorageError;

/// Past this many spans of one type, the earliest count as gaps.
const MAX_SPANS: u32 = 50_000;
/// How long a snapshot is remembered if the host stops before there is another.
const LAST_SNAPSHOT_LASTS: u64 = 365 * 24 * 3600 * 1000;

/// From one time to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stretch {
    pub since: u64,
    pub until: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub hub: String,
    pub number: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// Their spans are about this type, and belong to no member.
fn snapshots() -> ResourceType {
    ResourceType::new("moorline.io", "v1alpha1", "snapshots")
}

/// A span about this type has, as its note, the description of a type that its member has lost.
fn former_types() -> ResourceType {
    ResourceType::new("moorline.io", "v1alpha1", "formertypes")
}

impl History {
    /// Keeps the description of a type that is about to leave a member's mirror, for as long as its history.
    pub async fn note_former(&self, member: &str, info: &ResourceInfo) -> Result<(), StorageError> {
        if self.limits_of(info).is_err() || !self.has_span(&info.id, member).await? {
            return Ok(());
        }
        let note = serde_json::json!(info).to_string();
        let span = Span { member: member.into(), since: now(), until: now(), note };
        self.note_spans(vec![(span, vec![former_types(), info.id.clone()])]).await
    }

    /// Each with its member, the latest first. A type may have come back since.
    pub async fn former(&self) -> Result<Vec<(String, ResourceInfo)>, StorageError> {
        if !self.is_supported() {
            return Ok(Vec::new());
        }
        let spans = self.spans(&former_types(), None, u64::MAX, MAX_SPANS).await?;
        let read = |span: Span| Some((span.member, serde_json::from_str(&span.note).ok()?));
        Ok(spans.into_iter().filter_map(read).collect())
    }

    /// Notes that each of these members was in step with some types.
    pub async fn note_in_step(
        &self,
        all: Vec<(String, Stretch, Vec<ResourceType>)>,
    ) -> Result<(), StorageError> {
        let span = |(member, Stretch { since, until }, types): (_, _, Vec<_>)| {
            (Span { member, since, until, note: String::new() }, types)
        };
        self.note_spans(all.into_iter().map(span).collect()).await
    }

    /// By member. The stretches may overlap, and are in no order.
    pub async fn in_step(
        &self,
        resource: &ResourceType,
    ) -> Result<BTreeMap<String, Vec<Stretch>>, StorageError> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for Span { member, since, until, .. } in
            self.spans(resource, None, u64::MAX, MAX_SPANS).await?
        {
            all.entry(member).or_default().push(Stretch { since, until });
        }
        Ok(all)
    }

    pub(super) async fn has_span(
        &self,
        resource: &ResourceType,
        member: &str,
    ) -> Result<bool, StorageError> {
        Ok(!self.spans(resource, Some(member), u64::MAX, 1).await?.is_empty())
    }

    /// Notes that propagation acts on this snapshot from a time on.
    pub async fn note_snapshot(&self, since: u64, snapshot: &Snapshot) -> Result<(), StorageError> {
        if !self.is_supported() {
            return Ok(());
        }
        let earlier = self.spans(&snapshots(), Some(""), since.saturating_sub(1), 1).await?;
        let note = serde_json::json!(snapshot).to_string();
        let own = Span { member: String::new(), since, until: since + LAST_SNAPSHOT_LASTS, note };
        let spans = earlier.into_iter().map(|span| Span { until: since, ..span }).chain([own]);
        self.note_spans(spans.map(|span| (span, vec![snapshots()])).collect()).await
    }

    pub async fn snapshot_at(&self, time: u64) -> Result<Option<Snapshot>, StorageError> {
        let span = self.spans(&snapshots(), Some(""), time, 1).await?.pop();
        Ok(span.filter(|it| it.until >= time).and_then(|it| serde_json::from_str(&it.note).ok()))
    }

    /// The latest of those that were in force in this time, each with when it began.
    pub async fn snapshots(
        &self,
        time: Stretch,
        most: u32,
    ) -> Result<Vec<(u64, Snapshot)>, StorageError> {
        let spans = self.spans(&snapshots(), Some(""), time.until, most).await?;
        let read = |span: Span| Some((span.since, serde_json::from_str(&span.note).ok()?));
        Ok(spans.into_iter().filter(|span| span.until >= time.since).filter_map(read).collect())
    }

    async fn note_spans(&self, spans: Vec<(Span, Vec<ResourceType>)>) -> Result<(), StorageError> {
        let spans =
            spans.into_iter().map(|(span, types)| (span, types.iter().map(Into::into).collect()));
        let keep_since = now().saturating_sub(self.settings.longest_age());
        let noted = self.storage.backend().note_spans(spans.collect(), keep_since).await;
        noted.map_err(|error| self.explain(error))
    }

    async fn spans(
        &self,
        resource: &ResourceType,
        member: Option<&str>,
        begun_by: u64,
        most: u32,
    ) -> Result<Vec<Span>, StorageError> {
        let spans = self
            .storage
            .backend()
            .spans(resource.into(), member.map(String::from), begun_by, most)
            .await;
        spans.map_err(|error| self.explain(error))
    }
}
