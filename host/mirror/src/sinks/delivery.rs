//! Feeds one sink: reads what it is owed from storage, calls it, and moves its cursor.
//!
//! A batch that failed is read again and not kept, so what has been erased from storage meanwhile is never sent.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use moorline_core::backoff::Backoff;
use moorline_core::text::printable;
use moorline_query::{Filter, Key, Rank, Scope};
use moorline_store::plugins::{SinkLink, names_kind};
use moorline_store::propagation_event;
use moorline_store::storage::{Activity, ChangeLog, LogError, Query, StorageError};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::batch::{Batch, BatchSize, Origin};
use super::context::Services;
use super::cursor::{Cursor, Cursors, FollowedType, Phase};
use super::types::TypeFinder;

/// How often the fleet is asked whether a type is complete.
const COMPLETION_INTERVAL: Duration = Duration::from_millis(500);
/// The most that one step reads, whether the sink matches it or not.
const MAX_READ: u64 = 4096;

pub struct Delivery {
    services: Services,
    sink: SinkLink,
    cursors: watch::Sender<Cursors>,
    cursor: Cursor,
    activity: watch::Receiver<Activity>,
    /// Lets an erasure of history wait for the sink.
    position: Arc<AtomicU64>,
    finder: TypeFinder,
    /// None whenever it may be ahead of the cursor, or lack a type.
    log: Option<ChangeLog>,
    listing: Option<Listing>,
    /// The missing members of the last completion of each type.
    told_missing: HashMap<usize, Vec<String>>,
    next_completions: Instant,
    /// A time, and the head then. Once the cursor has passed that head, the sink is behind only since that time.
    head_sample: Option<(Timestamp, u64)>,
    size: BatchSize,
}

/// Each type's index, with its missing members.
type Completions = Vec<(usize, Vec<String>)>;

/// A reset that the sink has taken, and the last of its objects that it has.
#[derive(Clone)]
struct Listing {
    type_index: usize,
    after: Option<Rank>,
}

#[derive(Debug, thiserror::Error)]
enum StepError {
    #[error("its changes of one type are no longer stored")]
    Expired { type_index: usize },
    #[error("{0}")]
    Storage(#[from] StorageError),
    #[error("{0}")]
    Sink(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    CaughtUp,
    Behind,
}

impl Delivery {
    pub fn new(services: Services, sink: SinkLink, cursors: watch::Sender<Cursors>) -> Self {
        let activity = services.storage.activity();
        let stored = cursors.borrow().sinks.get(sink.name()).cloned();
        let cursor = stored.unwrap_or_else(|| Cursor {
            revision: activity.borrow().through(),
            ..Cursor::default()
        });
        Self {
            position: services.feed.add_reader(cursor.revision),
            finder: TypeFinder::new(&services),
            services,
            sink,
            cursors,
            cursor,
            activity,
            log: None,
            listing: None,
            told_missing: HashMap::new(),
            next_completions: Instant::now(),
            head_sample: None,
            size: BatchSize::FULL,
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let Some(selection) = self.sink.selection() else {
            self.publish(Progress::Behind);
            return std::future::pending().await;
        };
        self.select(selection);
        let plugin = self.sink.name().to_owned();
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
        let mut complaint = None;
        let mut has_checked_kinds = false;
        loop {
            let outcome = match self.step().await {
                Err(StepError::Expired { type_index }) => self.skip_gap(type_index),
                outcome => outcome,
            };
            self.publish(*outcome.as_ref().unwrap_or(&Progress::Behind));
            let progress = match outcome {
                Ok(progress) => progress,
                Err(error) => {
                    let error = error.to_string();
                    if complaint.as_ref() != Some(&error) {
                        tracing::warn!(%plugin, "delivery failed, and will be tried again: {error}");
                    }
                    complaint = Some(error);
                    backoff.wait().await;
                    continue;
                }
            };
            backoff.reset();
            if progress == Progress::CaughtUp {
                if complaint.take().is_some() {
                    tracing::info!(%plugin, "the sink has caught up");
                }
                if !has_checked_kinds && let Some(absent) = self.absent_kinds() {
                    has_checked_kinds = true;
                    for kind in absent {
                        tracing::warn!(%plugin, "the sink matches {kind} that is mirrored; add it to --sync");
                    }
                }
                timeout(COMPLETION_INTERVAL, self.activity.changed()).await.ok();
            }
        }
    }

    /// What it is waiting for in vain, in words. None until every member's types are known.
    fn absent_kinds(&self) -> Option<Vec<String>> {
        let fleet = &self.services.fleet;
        let is_discovered = {
            let members = fleet.members();
            !members.is_empty() && members.values().all(|member| member.discovered)
        };
        let mut types = is_discovered.then(|| fleet.resources(|_| true))?;
        types.push(propagation_event::info().clone().into());
        if !types.iter().any(|info| self.sink.covers_type(info)) {
            return Some(vec!["no type".into()]);
        }
        let kinds = self.sink.matching().kinds.iter().flatten();
        let absent = kinds.filter(|kind| !types.iter().any(|info| names_kind(kind, info)));
        Some(absent.map(|kind| format!("no `{}`", printable(kind))).collect())
    }

    /// Starts every type over if the sink matches other objects than before.
    fn select(&mut self, selection: String) {
        if self.cursor.selection == selection {
            return;
        }
        self.cursor.selection = selection;
        self.cursor.types.retain(|followed| self.sink.covers_type(&followed.info));
        for followed in self.cursor.types.iter_mut().filter(|it| !it.phase.needs_reset()) {
            // Receivers tell one reset from the next by its revision.
            followed.reset_at = self.cursor.revision.max(followed.reset_at + 1);
            followed.phase = Phase::Start;
        }
    }

    async fn step(&mut self) -> Result<Progress, StepError> {
        let completions = self.completions().await?;
        let until = self.follow_new_types().await?;
        let owed = || self.cursor.types.iter().position(|it| it.phase.needs_reset());
        match self.listing.as_ref().map(|listing| listing.type_index).or_else(owed) {
            Some(type_index) => self.deliver_listing(type_index).await.map(|()| Progress::Behind),
            None => self.deliver_changes(until, completions).await,
        }
    }

    /// Returns a revision up to which no other type that the sink matches has changed.
    async fn follow_new_types(&mut self) -> Result<u64, StepError> {
        self.activity.mark_unchanged();
        let reset_at = self.cursor.revision;
        let (found, until) = self.finder.find(&self.services, reset_at).await?;
        let found = found.into_iter().chain([propagation_event::info().clone()]);
        for info in found.filter(|info| self.sink.covers_type(info)) {
            if self.cursor.types.iter().all(|followed| followed.info.id != info.id) {
                self.cursor.types.push(FollowedType { info, reset_at, phase: Phase::Start });
                self.log = None;
            }
        }
        Ok(until)
    }

    /// Starts a type over at the head.
    fn skip_gap(&mut self, type_index: usize) -> Result<Progress, StepError> {
        let head = self.services.storage.head();
        let followed = &mut self.cursor.types[type_index];
        if std::mem::replace(&mut followed.reset_at, head) == head {
            return Err(StorageError::Expired.into());
        }
        if std::mem::replace(&mut followed.phase, Phase::Gap) != Phase::Gap {
            tracing::warn!(
                plugin = %self.sink.name(),
                resource = %followed.info.id,
                "the sink has missed changes that are no longer stored; it is told so, and given the present objects"
            );
        }
        self.listing = None;
        Ok(Progress::Behind)
    }

    /// Delivers the next part of a reset and its objects.
    async fn deliver_listing(&mut self, type_index: usize) -> Result<(), StepError> {
        let followed = &self.cursor.types[type_index];
        let failed = |cause| StepError::from(LogError { type_index, cause });
        if followed.reset_at > self.services.storage.head() {
            self.services.storage.raise_head().await?;
        }
        let mut batch = Batch::new(self.size);
        let mut listing = self.listing.clone().unwrap_or_else(|| {
            batch.add_reset(followed);
            Listing { type_index, after: None }
        });
        let everything = Filter { scopes: vec![Scope::default()], conditions: Vec::new() };
        let revision = followed.reset_at;
        let query = Query {
            revision: Some(revision),
            after: listing.after.clone(),
            ..Query::new(followed.info.id.clone(), everything)
        };
        let mut results = self.services.storage.search(query).await.map_err(failed)?;
        let mut is_done = false;
        for _ in 0..MAX_READ {
            if batch.is_full() {
                break;
            }
            let Some(found) = results.next().await.map_err(failed)? else {
                is_done = true;
                break;
            };
            listing.after = Some(Rank::of(&[], &found.key, found.revision, &[]));
            if self.covers(&found.key) {
                let fleet = &self.services.fleet;
                let origin = Origin { fleet, info: &followed.info, key: found.key, revision };
                batch.add_present(origin, found.json.into());
            }
        }
        drop(results);
        self.send(batch).await?;
        let followed = &mut self.cursor.types[type_index];
        if self.listing.is_none() && followed.phase == Phase::Gap {
            // Otherwise a sink that is past the limit would lose the objects before it has them all.
            self.cursor.behind_since = Some(Timestamp::now());
            self.head_sample = None;
        }
        self.listing = (!is_done).then_some(listing);
        if is_done {
            followed.phase = Phase::Listed;
            self.told_missing.remove(&type_index);
        }
        Ok(())
    }

    async fn deliver_changes(
        &mut self,
        until: u64,
        completions: Completions,
    ) -> Result<Progress, StepError> {
        let types = &self.cursor.types;
        let mut log = self.log.take().unwrap_or_else(|| {
            let positions = types.iter().map(|it| (it.info.id.clone(), self.cursor.position(it)));
            ChangeLog::new(self.services.storage.clone(), positions)
        });
        let mut batch = Batch::new(self.size);
        let mut revision = self.cursor.revision;
        let mut progress = Progress::Behind;
        for _ in 0..MAX_READ {
            if batch.is_full() {
                break;
            }
            let Some(change) = log.next(until).await? else {
                revision = revision.max(until);
                progress = Progress::CaughtUp;
                break;
            };
            revision = change.revision;
            let info = &types[change.type_index].info;
            if info.id == propagation_event::info().id {
                // The host adds and deletes each at once, so that only history has it.
                if let [None, Some(event)] = change.unpack()?
                    && self.sink.matching().covers_namespace(&change.key.namespace)
                {
                    let key = Key { member: String::new(), ..change.key };
                    let origin = Origin { fleet: &self.services.fleet, info, key, revision };
                    batch.add_change(origin, [None, Some(event)]);
                }
            } else if self.covers(&change.key) {
                let versions = change.unpack()?;
                let origin =
                    Origin { fleet: &self.services.fleet, info, key: change.key, revision };
                batch.add_change(origin, versions);
            }
        }
        let completions = if progress == Progress::CaughtUp { completions } else { Vec::new() };
        for (type_index, missing) in &completions {
            batch.add_completion(&types[*type_index], missing.clone());
        }
        self.send(batch).await?;
        self.log = Some(log);
        self.cursor.revision = revision;
        for (type_index, missing) in completions {
            if missing.is_empty() {
                self.cursor.types[type_index].phase = Phase::Complete;
            }
            self.told_missing.insert(type_index, missing);
        }
        Ok(progress)
    }

    /// The completions to send as soon as the sink has caught up.
    async fn completions(&mut self) -> Result<Completions, StepError> {
        let Services { storage, fleet, targets, .. } = &self.services;
        let types = self.cursor.types.iter().enumerate();
        let listed = types.filter(|(_, followed)| followed.phase == Phase::Listed);
        if listed.clone().next().is_none()
            || Instant::now() < self.next_completions
            || targets.is_pending()
        {
            return Ok(Vec::new());
        }
        let members = targets.members().members.into_iter().map(|member| member.name);
        let members: Vec<_> = members.filter(|it| self.sink.matching().covers_member(it)).collect();
        let due =
            listed.filter_map(|(index, it)| Some((index, fleet.unlisted(&it.info.id, &members)?)));
        let due = due.filter(|(index, missing)| self.told_missing.get(index) != Some(missing));
        let due: Vec<_> = due.collect();
        self.next_completions = Instant::now() + COMPLETION_INTERVAL;
        if due.is_empty() {
            return Ok(due);
        }
        // The news that a member is listed may overtake that of another host's commits.
        let head = storage.latest().await?;
        let heard = self.activity.wait_for(|activity| activity.through() >= head);
        Ok(if timeout(COMPLETION_INTERVAL, heard).await.is_ok() { due } else { Vec::new() })
    }

    fn covers(&self, key: &Key) -> bool {
        let matching = self.sink.matching();
        matching.covers_member(&key.member) && matching.covers_namespace(&key.namespace)
    }

    async fn send(&mut self, batch: Batch) -> Result<(), StepError> {
        if batch.events.is_empty() {
            return Ok(());
        }
        let outcome = self.services.lookups.untracked(self.sink.deliver(&batch.events)).await;
        self.size = self.size.after(outcome.is_ok());
        outcome.map_err(StepError::Sink)
    }

    /// Makes the cursor known to status, and has it saved.
    fn publish(&mut self, progress: Progress) {
        if progress == Progress::CaughtUp {
            self.cursor.behind_since = None;
            self.head_sample = None;
        } else {
            let now = Timestamp::now();
            self.cursor.behind_since.get_or_insert(now);
            let (time, head) = *self.head_sample.get_or_insert((now, self.services.storage.head()));
            if self.cursor.revision > head {
                self.cursor.behind_since = Some(time);
                self.head_sample = None;
            }
        }
        self.sink.set_behind_since(self.cursor.behind_since);
        self.position.store(self.cursor.revision, Ordering::SeqCst);
        self.cursors.send_if_modified(|cursors| {
            let has_changed = cursors.sinks.get(self.sink.name()) != Some(&self.cursor);
            if has_changed {
                cursors.sinks.insert(self.sink.name().to_owned(), self.cursor.clone());
            }
            has_changed
        });
    }
}

impl Drop for Delivery {
    /// A host that no longer leads knows nothing of the sink.
    fn drop(&mut self) {
        self.sink.set_behind_since(None);
    }
}

impl From<LogError> for StepError {
    fn from(LogError { type_index, cause }: LogError) -> Self {
        match cause {
            StorageError::Expired => Self::Expired { type_index },
            cause => Self::Storage(cause),
        }
    }
}
