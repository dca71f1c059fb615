//! Keeps one type of one member mirrored, through every failure and every change of filters.

use std::mem::take;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use moorline_client::error::RequestError;
use moorline_client::listwatch::Part;
use moorline_core::backoff::{Backoff, jittered};
use moorline_core::object::{Object, ObjectError};
use moorline_core::resource::ResourceInfo;
use moorline_hub::member_state::{Phase, Reason};
use moorline_store::history::RedactedHashes;
use moorline_store::storage::{Action, Storage, StorageError};
use tokio::time::Instant;

use crate::checkpoint::{Checkpoint, Present};
use crate::failures::Failures;
use crate::filtered::Filtered;
use crate::filtering::{Filters, write};
use crate::refilter;
use crate::session::Session;
use crate::sources::Sources;
use crate::writer::{SavedCheckpoint, Writer};

/// A connection that fails for less than this is the probe's to report, once for all streams.
const PASSING_TROUBLE: Duration = Duration::from_secs(20);

/// A watch that has lasted this long shows that the trouble is over.
const SETTLED: Duration = Duration::from_secs(10);

/// After a gap in the watch an audit comes soon, but a flaky connection must not cause one after another.
const AUDIT_AFTER_GAP: Duration = Duration::from_secs(8);
const BETWEEN_AUDITS: Duration = Duration::from_secs(300);

pub struct Stream {
    pub session: Arc<Session>,
    pub info: Arc<ResourceInfo>,
    pub sources: Sources,
    parts: Vec<Part>,
    saved: SavedCheckpoint,
    /// Why the checkpoint cannot be trusted, if we have learnt that.
    pub untrusted_reason: Option<&'static str>,
    pub watching_since: Option<Instant>,
    pub last_audit: Option<Instant>,
    pub next_audit: Instant,
    /// Objects are not fetched again before this because a lookup has changed.
    pub next_refresh: Instant,
    /// Between lists that are only made because too many objects failed a filter.
    pub relists: Backoff,
    /// From the last run, if all that it wrote is stored.
    redacted: RedactedHashes,
    /// What the log last said of it.
    complaint: Option<String>,
}

/// One stretch of mirroring with one set of filters, from a list or a checkpoint until something breaks.
pub struct Run<'a> {
    pub stream: &'a mut Stream,
    pub filters: Filters,
    pub writer: Writer,
    pub failures: Failures,
}

/// Why a run ended.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("the watch ended early")]
    Reconnect { brought_changes: bool },
    #[error("{0}")]
    Relist(&'static str),
    #[error(transparent)]
    Source(#[from] RequestError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("the member sent an object that cannot be used: {0}")]
    Object(#[from] ObjectError),
    #[error("Moorline panicked; please report the lines above in its log")]
    Panic,
}

impl Stream {
    pub fn new(
        session: Arc<Session>,
        info: Arc<ResourceInfo>,
        parts: Vec<Part>,
        saved: SavedCheckpoint,
    ) -> Self {
        Self {
            sources: Sources::new(&session.client, &info.id, &parts),
            parts,
            next_audit: Instant::now() + jittered(session.context.tuning.audit_interval),
            relists: Backoff::new(Duration::from_secs(10), Duration::from_secs(900)),
            session,
            info,
            saved,
            untrusted_reason: None,
            watching_since: None,
            last_audit: None,
            next_refresh: Instant::now(),
            redacted: RedactedHashes::default(),
            complaint: None,
        }
    }

    /// Never returns. It may be cancelled at any point.
    pub async fn run(mut self) {
        let mut chain = self.session.context.services.chain.clone();
        let member = self.session.member.clone();
        let info = self.info.clone();
        let mut reads = None;
        loop {
            let pipeline = chain.borrow_and_update().inbound(&member, &info);
            let is_replaced = async {
                if chain
                    .wait_for(|chain| !chain.inbound(&member, &info).is_same(&pipeline))
                    .await
                    .is_err()
                {
                    std::future::pending().await
                }
            };
            let services = self.session.context.services.clone();
            let mut filters = Filters::new(pipeline.clone(), &services);
            // A filter that has only started anew, as with another credential, has read what it read before.
            match (&mut filters.reads, reads.take()) {
                (Some(new), Some(earlier)) => *new = earlier,
                (Some(_), None) => {
                    self.untrusted_reason =
                        Some("what its filters have looked up is not remembered")
                }
                (None, _) => {}
            }
            reads.clone_from(&filters.reads);
            let is_stored = self.saved.lock().await.as_ref().is_some_and(|it| it.listed);
            let show_stored = async {
                if is_stored && pipeline.has_shadows() {
                    let show = crate::shadow::show_stored(&services.storage, &info.id, &pipeline);
                    Box::pin(services.lookups.untracked(show)).await;
                }
                std::future::pending().await
            };
            self.relists.reset();
            self.watching_since = None;
            tokio::select! {
                biased;
                () = is_replaced => {}
                () = self.run_with(&filters) => {}
                () = show_stored => {}
            }
        }
    }

    async fn run_with(&mut self, filters: &Filters) {
        if let Some(message) = filters.pipeline.blockage() {
            self.enter(Phase::Stopped { reason: Reason::FilterBlocked, message });
            return std::future::pending().await;
        }
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(60));
        let mut troubled_since = Instant::now();
        loop {
            let ended = AssertUnwindSafe(self.attempt(filters.clone())).catch_unwind().await;
            let Err(cause) = ended.unwrap_or(Err(RunError::Panic));
            let had_settled =
                self.watching_since.take().is_some_and(|since| since.elapsed() > SETTLED);
            // A member drops a watch that falls behind a burst, and a longer wait would leave it further behind.
            if had_settled || matches!(cause, RunError::Reconnect { brought_changes: true }) {
                backoff.reset();
                troubled_since = Instant::now();
            }
            let cannot_list = matches!(cause, RunError::Source(_) | RunError::Object(_));
            self.react(cause, troubled_since.elapsed() > PASSING_TROUBLE);
            if cannot_list {
                let services = &self.session.context.services;
                Box::pin(refilter::once(services, &self.session.member.name, &self.saved)).await;
            }
            // Or a list would be asked of the member again and again, with nowhere to put it.
            self.storage().reachable().await;
            backoff.wait().await;
        }
    }

    async fn attempt(&mut self, filters: Filters) -> Result<std::convert::Infallible, RunError> {
        let storage = self.storage().clone();
        let indexed: Vec<_> = storage.indexed_fields().iter().map(ToString::to_string).collect();
        let cluster = Box::pin(self.session.cluster_uid()).await?;
        let digest = filters.pipeline.digest(&serde_json::json!([indexed, self.parts, "image"]));
        let filtered = self.filtered_by(&filters);
        let present = Present { info: self.info.clone(), cluster, filters: digest, filtered };
        let saved = self.saved.lock().await.clone();
        let resumed = match &saved {
            Some(saved) => Box::pin(self.resumable(saved, &present)).await?,
            None => None,
        };
        let must_list = resumed.is_none();
        let checkpoint = resumed.unwrap_or_else(|| Checkpoint::listing(saved.as_ref(), present));
        let mut writer = Writer::new(
            &self.session.context.services,
            &self.session.member.name,
            self.saved.clone(),
            checkpoint.clone(),
            filters.pipeline.marks(),
        );
        writer.redacted = take(&mut self.redacted);
        let history = &self.session.context.services.history;
        if saved.is_some_and(|saved| !must_list && saved != checkpoint)
            || !must_list && Box::pin(history.must_begin_again(&self.info)).await
        {
            writer.checkpoint_mut();
        }
        let mut run = Run { stream: self, filters, writer, failures: Failures::default() };
        if must_list {
            Box::pin(run.relist()).await?;
            run.stream.untrusted_reason = None;
            run.stream.next_audit =
                Instant::now() + jittered(run.stream.session.context.tuning.audit_interval);
        } else {
            let allowed =
                run.stream.last_audit.map_or_else(Instant::now, |last| last + BETWEEN_AUDITS);
            run.stream.next_audit = run.stream.next_audit.min(allowed + jittered(AUDIT_AFTER_GAP));
        }
        run.note_filtered();
        let Err(cause) = run.follow().await;
        if !matches!(cause, RunError::Storage(_)) {
            run.writer.flush().await?;
            run.stream.redacted = run.writer.redacted;
        }
        Err(cause)
    }

    fn filtered_by(&self, filters: &Filters) -> Filtered {
        let labels = self.session.member.labels.iter().cloned().collect();
        Filtered::new(filters.pipeline.marks(), labels)
    }

    /// The checkpoint to carry on from, if there is one.
    async fn resumable(
        &mut self,
        saved: &Checkpoint,
        present: &Present,
    ) -> Result<Option<Checkpoint>, RunError> {
        let cause = match self.untrusted_reason.map_or_else(|| saved.resume_point(present), Err) {
            // A watch from a version that the member has yet to reach would just stay silent.
            Ok(version) if self.sources.has_gone_back(version).await? => {
                "the member's resource versions have gone back, as after a restore from backup"
            }
            Ok(_) => {
                let mut resumed = saved.clone();
                (resumed.info, resumed.cluster) =
                    (present.info.clone(), present.cluster.clone().or(resumed.cluster));
                return Ok(Some(resumed));
            }
            Err(cause) => cause,
        };
        if self.complaint.is_none() {
            tracing::info!(member = %self.session.member.name, resource = %self.info.id, "listing again: {cause}");
        }
        Ok(None)
    }

    fn react(&mut self, cause: RunError, is_lasting: bool) {
        let (reason, is_news) = match &cause {
            RunError::Reconnect { .. } => return,
            RunError::Relist(cause) => return self.untrusted_reason = Some(cause),
            RunError::Source(RequestError::Expired) => {
                return self.untrusted_reason =
                    Some("the member no longer has the history since our checkpoint");
            }
            RunError::Source(RequestError::TooNew) => {
                return self.untrusted_reason = Some(
                    "the member's resource versions have gone back, as after a restore from backup",
                );
            }
            RunError::Source(RequestError::NotFound { .. }) => {
                self.session.discovery.refresh();
                (Reason::ResourceWatchFailed, is_lasting)
            }
            RunError::Source(
                RequestError::Refused { .. } | RequestError::Conflict(_) | RequestError::Failed(_),
            ) => (Reason::ResourceWatchFailed, is_lasting),
            RunError::Source(RequestError::Forbidden(_))
            | RunError::Object(_)
            | RunError::Panic => (Reason::ResourceWatchFailed, true),
            RunError::Storage(_) => (Reason::StorageFailed, true),
        };
        let message = cause.to_string();
        if is_news {
            self.complain(Some(&message));
        }
        self.enter(Phase::Failed { reason, message });
    }

    /// Logs a trouble when it begins and when it ends.
    pub fn complain(&mut self, trouble: Option<&str>) {
        let member = &self.session.member.name;
        let resource = &self.info.id;
        match (&self.complaint, trouble) {
            (None, Some(trouble)) => tracing::warn!(%member, %resource, "not in sync: {trouble}"),
            (Some(_), None) => tracing::info!(%member, %resource, "in sync again"),
            _ => {}
        }
        self.complaint = trouble.map(String::from);
    }

    pub fn enter(&self, phase: Phase) {
        self.session.update_stream(&self.info.id, |stream| stream.enter(phase));
    }

    pub fn storage(&self) -> &Storage {
        &self.session.context.services.storage
    }
}

impl Run<'_> {
    /// For when no version from earlier filters waits to be replaced, and all writes are stored.
    pub fn note_filtered(&mut self) {
        let filtered = Some(self.stream.filtered_by(&self.filters));
        let checkpoint = self.writer.checkpoint();
        if checkpoint.filtered != filtered && !checkpoint.may_have_unfiltered() {
            self.writer.checkpoint_mut().filtered = filtered;
        }
    }

    /// Filters one version of an object into the next batch. If a filter fails, the last good copy stays.
    pub async fn put(&mut self, object: Object) {
        let identity = object.identity();
        self.failures.forget(&identity.namespace, &identity.name);
        let write = match self.filters.apply(object.clone()).await {
            Ok(write) => write,
            Err(cause) => {
                let filters = self.filters.clone();
                self.failures.hold(&object, cause, move |object| {
                    let filters = filters.clone();
                    async move { filters.apply(object).await }
                });
                self.writer.checkpoint_mut().incomplete = true;
                write(&object, Action::Keep).into()
            }
        };
        self.writer.push(write);
    }
}
