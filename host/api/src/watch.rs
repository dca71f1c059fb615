//! Streams the changes that a filter matches, one event a line.

use futures::FutureExt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{StatusCode, Version};
use moorline_hub::member_state::Missing;
use moorline_query::{Matcher, Options};
use moorline_store::feed::Subscription;
use moorline_store::storage::{Change, Changes, Found};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use crate::call::Call;
use crate::error::ApiError;
use crate::events::Injector;
use crate::media::Media;
use crate::merged;
use crate::plan::Part;
use crate::render::{self, Renderer};
use crate::reply::{self, Response, Sink};
use crate::rows::{Search, Source};

/// Clients resume where they were, so an end costs them nothing, and their credentials are checked again.
const MAX_DURATION: Duration = Duration::from_secs(3600);
/// A token is taken for a moment after its end, in case the clocks differ, and its holder must not spin meanwhile.
const MIN_DURATION: Duration = Duration::from_secs(1);
/// The hub takes a watch under our paths for an ordinary request, and cuts that off after a minute.
const MAX_DURATION_THROUGH_HUB: Duration = Duration::from_secs(50);

pub struct Watch {
    pub call: Arc<Call>,
    pub source: Source,
    pub part: Part,
    pub options: Options,
    pub renderer: Renderer,
    pub injector: Option<Injector>,
}

impl Watch {
    pub async fn answer(self, media: Media) -> Result<Response, ApiError> {
        reply::stream(Media { gzip: false, ..media }, |sink| async move {
            let matcher = Matcher::new(&self.part.filter);
            let mut stream =
                Stream { watch: &self, matcher, sink, started: false, sent_columns: false };
            let outcome = tokio::select! {
                biased;
                outcome = stream.run() => outcome,
                // What the client holds may no longer be all, or only, what it may see.
                () = Box::pin(self.call.access_changed()) => Err(ApiError::expired("your access has changed; list again").into()),
            };
            match outcome {
                Ok(()) => {}
                // kube-rs lists again only if an expired version comes as an event.
                Err(Stop::Failed(error)) if stream.started || error.code == StatusCode::GONE => {
                    stream.line("ERROR", |out| render::write(out, &error.status()));
                }
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Slow) => return Err(self.cut_off()),
            }
            Ok(stream.sink)
        })
        .await
    }

    fn cut_off(&self) -> ApiError {
        // Over HTTP/2 the caller's other streams may be doing well.
        if self.call.head.version != Version::HTTP_2 {
            self.call.peer.hang_up.cancel();
        }
        let limit = self.call.state.limits.slow_watcher;
        ApiError::timeout(format!("a slow watcher was closed: it read nothing for {limit:?}"))
    }

    fn subscribe(&self, after: Option<u64>) -> Result<Subscription, ApiError> {
        let state = &self.call.state;
        let id = &self.part.info.id;
        match self.source {
            Source::Storage => Ok(state.feed.subscribe(id, after.unwrap_or(state.storage.head()))),
            Source::Own => {
                let after = after.or_else(|| Some(state.local_objects.list(id)?.0));
                after
                    .and_then(|after| state.local_objects.subscribe(id, after))
                    .ok_or_else(ApiError::no_such_path)
            }
        }
    }

    fn is_mirrored(&self) -> bool {
        let admits = |name: &str| self.part.filter.admits_member(name);
        self.source == Source::Storage
            && !matches!(
                self.call.state.fleet.coverage(&self.part.info.id, admits),
                Err(Missing::Unknown)
            )
    }
}

enum Stop {
    Slow,
    Failed(ApiError),
}

impl<E: Into<ApiError>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

struct Stream<'a> {
    watch: &'a Watch,
    matcher: Matcher,
    sink: Sink,
    /// Whether the headers are out.
    started: bool,
    sent_columns: bool,
}

impl Stream<'_> {
    async fn run(&mut self) -> Result<(), Stop> {
        let Watch { call, options, .. } = self.watch;
        let longest = if call.is_through_hub() { MAX_DURATION_THROUGH_HUB } else { MAX_DURATION };
        let lifetime = options.timeout_seconds.map_or(longest, Duration::from_secs).min(longest);
        let lifetime =
            call.time_left().map_or(lifetime, |left| left.max(MIN_DURATION).min(lifetime));
        let mut end = std::pin::pin!(sleep(lifetime));
        let was_mirrored = self.watch.is_mirrored();
        let mut subscription =
            if options.send_initial_events.unwrap_or(options.resource_version.is_none()) {
                self.send_initial().await?
            } else {
                self.watch.subscribe(options.resource_version)?
            };
        // The first answer comes at once, and says whether the revision can be served.
        self.send_changes(subscription.next().await?).await?;

        let period = call.state.bookmark_interval;
        let mut gone_at = None;
        let mut ticks = interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = call.state.shutdown.cancelled() => break,
                () = &mut end => break,
                _ = ticks.tick() => {
                    // When the type is gone and its deletions are sent, the client should ask again and be told so.
                    let is_gone = was_mirrored && !self.watch.is_mirrored();
                    gone_at = is_gone.then(|| gone_at.unwrap_or(call.state.storage.head()));
                    if gone_at.is_some_and(|revision| subscription.position() >= revision) {
                        break;
                    }
                    self.bookmark_if_asked(&subscription);
                    self.flush().await?;
                }
                changes = subscription.next() => self.send_changes(changes?).await?,
            }
        }
        self.bookmark_if_asked(&subscription);
        Ok(())
    }

    async fn send_initial(&mut self) -> Result<Subscription, Stop> {
        let Watch { call, options, source, part, .. } = self.watch;
        let search = Search { parts: vec![part.clone()], ..Search::unpaged(options, *source) };
        // The headers go out first, so that waiting for a turn looks like a quiet watch.
        let mut turn = std::pin::pin!(call.state.quotas.initial_events(&call.caller.name));
        let _turn = match turn.as_mut().now_or_never() {
            Some(turn) => turn,
            None => {
                self.flush().await?;
                turn.await
            }
        };
        let mut rows = search.open(&call.state).await?;
        let subscription = self.watch.subscribe(Some(rows.revision))?;
        loop {
            let batch = rows.batch(u64::MAX).await?;
            if batch.is_empty() {
                break;
            }
            self.send(batch.into_iter().map(|(_, found)| ("ADDED", found)).collect()).await?;
        }
        if options.send_initial_events == Some(true) {
            self.bookmark(rows.revision, true);
        }
        Ok(subscription)
    }

    async fn send_changes(&mut self, changes: Changes) -> Result<(), Stop> {
        // The past does not change, but a client that lists and then watches must be able to.
        let is_present = self.watch.part.past.is_none();
        let events = changes.changes.iter().filter(|_| is_present).filter_map(|change| {
            let (kind, json) = event(change, &self.matcher)?;
            Some((
                kind,
                Found { key: change.key.clone(), revision: change.revision, json: json.clone() },
            ))
        });
        self.send(events.collect()).await
    }

    async fn send(&mut self, mut events: Vec<(&'static str, Found)>) -> Result<(), Stop> {
        let Watch { call, part, renderer, injector, .. } = self.watch;
        if let Some(injector) = injector {
            injector.inject(events.iter_mut().map(|(_, found)| found)).await?;
        }
        for (kind, mut found) in events {
            if call.is_merged {
                merged::rename(&mut found, &part.info.id);
            }
            let with_columns = !std::mem::replace(&mut self.sent_columns, true);
            self.line(kind, |out| renderer.object(out, &found.json, with_columns));
            if self.sink.is_full() {
                self.flush().await?;
            }
        }
        self.flush().await
    }

    fn bookmark_if_asked(&mut self, subscription: &Subscription) {
        if self.watch.options.bookmarks {
            self.bookmark(subscription.position(), false);
        }
    }

    fn bookmark(&mut self, revision: u64, ends_initial_events: bool) {
        let bookmark = self.watch.renderer.bookmark(revision, ends_initial_events);
        self.line("BOOKMARK", |out| render::write(out, &bookmark));
    }

    fn line(&mut self, kind: &str, object: impl FnOnce(&mut Vec<u8>)) {
        let out = &mut self.sink.buffer;
        for piece in [r#"{"type":""#, kind, r#"","object":"#] {
            out.extend_from_slice(piece.as_bytes());
        }
        object(out);
        out.extend_from_slice(b"}\n");
    }

    async fn flush(&mut self) -> Result<(), Stop> {
        if std::mem::replace(&mut self.started, true) && self.sink.buffer.is_empty() {
            return Ok(());
        }
        let limit = self.watch.call.state.limits.slow_watcher;
        timeout(limit, self.sink.flush()).await.map_err(|_| Stop::Slow)
    }
}

/// What a change is to this watcher: an object that starts or stops matching is added or deleted.
fn event<'a>(change: &'a Change, matcher: &Matcher) -> Option<(&'static str, &'a Bytes)> {
    let matching =
        |json: &'a Option<Bytes>| json.as_ref().filter(|json| matcher.matches(&change.key, json));
    match (matching(&change.previous), matching(&change.current)) {
        (None, Some(current)) => Some(("ADDED", current)),
        (Some(_), Some(current)) => Some(("MODIFIED", current)),
        (Some(previous), None) => Some(("DELETED", previous)),
        (None, None) => None,
    }
}
