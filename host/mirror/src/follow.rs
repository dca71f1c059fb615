//! Applies a member's watch events from a checkpoint on, with audits, retries and erasure going on beside it.

use std::convert::Infallible;
use std::time::Duration;

use moorline_client::error::RequestError;
use moorline_client::listwatch::{Event, FULL_WATCH};
use moorline_core::backoff::{Backoff, jittered};
use moorline_core::object::{self, Object};
use moorline_hub::member_state::Phase;
use moorline_store::storage::{Action, Write};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::audit::Fingerprint;
use crate::stream::{Run, RunError};
use crate::{refresh, sources};

/// How long watchers get to read what a new filter changed, before the older versions are erased.
const LAST_CALL: Duration = Duration::from_secs(5);

/// For an audit at a version that the member no longer had: by then a bookmark has brought a newer one.
const AUDIT_RETRY: Duration = Duration::from_secs(120);

enum Done {
    Audit(Result<Option<bool>, RequestError>),
    /// Whether it was erased with no failed object left, which still has a version from the earlier filters.
    Erase {
        is_final: bool,
    },
    /// The wait for another list, after too many objects failed.
    Backoff,
}

#[derive(Default)]
struct BackgroundTasks {
    running: JoinSet<Done>,
    awaits_relist: bool,
    /// What status last said of failed objects.
    reported: Option<String>,
}

impl Run<'_> {
    pub async fn follow(&mut self) -> Result<Infallible, RunError> {
        let mut background = BackgroundTasks::default();
        self.erase(&mut background).await?;
        loop {
            let mut watch = Box::pin(self.stream.sources.watch(self.version())).await?;
            let opened = Instant::now();
            let mut brought_changes = false;
            if self.stream.watching_since.is_none() {
                self.stream.watching_since = Some(opened);
                self.report(&mut background);
            }
            loop {
                tokio::select! {
                    biased;
                    error = self.writer.drive() => return Err(error.into()),
                    Some(done) = background.running.join_next() => self.conclude(done.map_err(|_| RunError::Panic)?)?,
                    write = self.failures.recovered() => self.writer.push(write),
                    () = sleep_until(self.stream.next_audit) => Box::pin(self.audit(&mut background)).await?,
                    namespaces = refresh::outdated(&self.filters, self.stream.next_refresh) => {
                        Box::pin(self.refresh(namespaces)).await?
                    }
                    event = watch.next() => match event? {
                        Some((part, event)) => {
                            brought_changes |= !matches!(event, Event::Bookmark(_));
                            Box::pin(self.apply(part, event)).await?;
                        }
                        None => break,
                    },
                }
                if self.writer.checkpoint().incomplete {
                    self.review_failures(&mut background).await?;
                }
                self.writer.make_room().await?;
            }
            if opened.elapsed() < FULL_WATCH {
                return Err(RunError::Reconnect { brought_changes });
            }
        }
    }

    fn version(&self) -> &str {
        self.writer.checkpoint().version.as_deref().unwrap_or_default()
    }

    async fn apply(&mut self, part: usize, event: Event) -> Result<(), RunError> {
        let version = match event {
            Event::Bookmark(version) => version,
            Event::Put(json) => {
                let object = Object::received(json, &self.stream.info)?;
                let version = object.source_version().to_owned();
                self.put(object).await;
                version
            }
            Event::Delete(json) => {
                let (identity, version) = object::identify(&json)?;
                self.failures.forget(&identity.namespace, &identity.name);
                self.writer.push(Write {
                    namespace: identity.namespace,
                    name: identity.name,
                    action: Action::Delete,
                    stamp: None,
                });
                version
            }
        };
        let advanced = sources::advanced(self.version(), part, &version);
        if !version.is_empty() && advanced != self.version() {
            self.writer.checkpoint_mut().version = Some(advanced);
        }
        Ok(())
    }

    async fn review_failures(&mut self, background: &mut BackgroundTasks) -> Result<(), RunError> {
        if self.failures.summary() != background.reported {
            self.report(background);
        }
        if self.failures.is_empty() {
            self.writer.checkpoint_mut().incomplete = false;
            self.erase(background).await?;
            self.note_filtered();
        }
        Ok(())
    }

    fn report(&mut self, background: &mut BackgroundTasks) {
        background.reported = self.failures.summary();
        self.stream.complain(background.reported.as_deref());
        self.stream.enter(background.reported.clone().map_or(Phase::Syncing, Phase::Filtering));
        if self.failures.has_overflowed() && !std::mem::replace(&mut background.awaits_relist, true)
        {
            let delay = self.stream.relists.next_delay();
            background.running.spawn(async move {
                sleep(delay).await;
                Done::Backoff
            });
        }
    }

    /// Reads our side at once, and the member's side beside the watch.
    async fn audit(&mut self, background: &mut BackgroundTasks) -> Result<(), RunError> {
        self.writer.flush().await?;
        let session = self.stream.session.clone();
        let sources = self.stream.sources.clone();
        let version = self.version().to_owned();
        let stored = Fingerprint::of_stored(
            self.stream.storage(),
            &session.member.name,
            &self.stream.info.id,
        )
        .await?;
        self.stream.last_audit = Some(Instant::now());
        self.stream.next_audit = Instant::now() + jittered(session.context.tuning.audit_interval);
        background.running.spawn(async move {
            let _permit = session.lists.acquire().await;
            Done::Audit(stored.agrees_with(&sources, &version).await)
        });
        Ok(())
    }

    async fn erase(&mut self, background: &mut BackgroundTasks) -> Result<(), RunError> {
        if !self.writer.checkpoint().erase {
            return Ok(());
        }
        self.writer.flush().await?;
        let services = self.stream.session.context.services.clone();
        let resource = self.stream.info.id.clone();
        let through = services.storage.head();
        let is_final = self.failures.is_empty();
        background.running.spawn(async move {
            timeout(LAST_CALL, services.feed.delivered(&resource, through)).await.ok();
            let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
            while let Err(error) = services.storage.erase(&resource, through).await {
                tracing::warn!(%resource, "cannot yet erase the versions from before its filters changed: {error}");
                backoff.wait().await;
            }
            Done::Erase { is_final }
        });
        Ok(())
    }

    fn conclude(&mut self, done: Done) -> Result<(), RunError> {
        match done {
            Done::Audit(Ok(Some(false))) => {
                return Err(RunError::Relist(
                    "an audit found that storage differs from the member",
                ));
            }
            Done::Audit(Ok(_)) => {}
            Done::Audit(Err(RequestError::TooNew)) => return Err(RequestError::TooNew.into()),
            Done::Audit(Err(error)) => {
                tracing::debug!(member = %self.stream.session.member.name, resource = %self.stream.info.id, "cannot audit: {error}");
                self.stream.next_audit =
                    self.stream.next_audit.min(Instant::now() + jittered(AUDIT_RETRY));
            }
            Done::Erase { is_final } => self.writer.checkpoint_mut().erase &= !is_final,
            Done::Backoff => return Err(RunError::Relist("some of its objects failed a filter")),
        }
        Ok(())
    }
}
