//! The remembered answers about one kind, and the task that finds which of them have changed.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use moorline_core::resource::ResourceType;
use moorline_query::Key;
use moorline_sandbox::wit::lookup::{Error, Query, Source};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::sources::{Objects, Sources};

/// How often the answers that may have changed are read again.
const REVIEW: Duration = Duration::from_millis(200);
const REVIEWS_BETWEEN_CLEANINGS: u32 = 300;
/// A larger answer is read anew for each lookup.
const MAX_CACHED_BYTES: usize = 4 << 10;

pub type OnChange = Arc<dyn Fn() + Send + Sync>;
type Reader = Weak<dyn Fn() + Send + Sync>;

/// A member, a namespace and a name. The first is none on the hub, and the others for all.
type Place = [Option<String>; 3];

pub struct Topic {
    sources: Arc<Sources>,
    hasher: RandomState,
    /// In the mirror: the type, and a revision from before its first lookup.
    followed: OnceLock<(ResourceType, u64)>,
    state: Mutex<TopicState>,
}

#[derive(Default)]
struct TopicState {
    entries: HashMap<Place, Vec<Weak<Entry>>>,
    in_doubt: Vec<Weak<Entry>>,
    /// Counts the changes, to tell of one that came during a read.
    changes: u64,
}

/// One answer to one query. It is remembered for as long as someone holds it.
pub struct Entry {
    query: Query,
    max_bytes: usize,
    /// None if the source was unavailable.
    digest: Option<u64>,
    cached: Option<Objects>,
    is_in_doubt: AtomicBool,
    /// None once the answer has changed.
    readers: Mutex<Option<Vec<Reader>>>,
    _topic: Arc<Topic>,
}

impl Topic {
    pub fn new(sources: Arc<Sources>) -> Self {
        Self {
            sources,
            hasher: RandomState::new(),
            followed: OnceLock::new(),
            state: Mutex::default(),
        }
    }

    pub async fn find(
        self: &Arc<Self>,
        query: &Query,
        max_bytes: usize,
    ) -> (Result<Objects, Error>, Arc<Entry>) {
        // An answer from the hub is never cached, or a gate could see an older hub than the snapshot that it judges.
        if let Source::Member(member) = &query.source
            && self.sources.mirrored(member, query).is_ok()
            && let Some(entry) = self.cached(query)
        {
            return (Ok(entry.cached.clone().unwrap_or_default()), entry);
        }
        self.read(query, max_bytes).await
    }

    fn cached(&self, query: &Query) -> Option<Arc<Entry>> {
        let state = self.state.lock();
        let mut entries = state.entries.get(&place_of(query))?.iter().filter_map(Weak::upgrade);
        entries.find(|it| {
            it.query == *query && it.cached.is_some() && !it.is_in_doubt.load(Ordering::SeqCst)
        })
    }

    async fn read(
        self: &Arc<Self>,
        query: &Query,
        max_bytes: usize,
    ) -> (Result<Objects, Error>, Arc<Entry>) {
        if let (Source::Member(member), Some((storage, _))) = (&query.source, &self.sources.mirror)
            && let Ok(mirrored) = self.sources.mirrored(member, query)
        {
            self.followed.get_or_init(|| (mirrored.info.id.clone(), storage.head()));
        }
        let changes = self.state.lock().changes;
        let is_followed = query.source == Source::Hub || self.followed.get().is_some();
        let answer = Box::pin(self.sources.read(query, max_bytes)).await;
        let digest = match &answer {
            Err(Error::Unavailable(_)) => None,
            answer => Some(self.hasher.hash_one(answer.as_ref().ok())),
        };
        let mut state = self.state.lock();
        let is_in_doubt = digest.is_none() || !is_followed || state.changes != changes;
        let held = state.entries.entry(place_of(query)).or_default();
        let mut same = None;
        let mut outdated = Vec::new();
        held.retain(|entry| match entry.upgrade() {
            Some(entry) if entry.query != *query || entry.max_bytes != max_bytes => true,
            Some(entry) if entry.digest == digest => same.replace(entry).is_none(),
            // An answer stands while its source is unavailable.
            Some(_) if digest.is_none() => true,
            entry => {
                outdated.extend(entry);
                false
            }
        });
        let entry = same.unwrap_or_else(|| {
            let is_small =
                |it: &&Objects| it.iter().map(Vec::len).sum::<usize>() <= MAX_CACHED_BYTES;
            let entry = Arc::new(Entry {
                query: query.clone(),
                max_bytes,
                digest,
                cached: answer
                    .as_ref()
                    .ok()
                    .filter(|_| query.source != Source::Hub)
                    .filter(is_small)
                    .cloned(),
                is_in_doubt: AtomicBool::new(false),
                readers: Mutex::new(Some(Vec::new())),
                _topic: self.clone(),
            });
            held.push(Arc::downgrade(&entry));
            entry
        });
        if is_in_doubt {
            entry.doubt(&mut state.in_doubt);
        }
        drop(state);
        outdated.iter().for_each(|it| it.tell_readers());
        (answer, entry)
    }

    /// `example` is any query of this topic. Returns once `may_end` says so.
    pub async fn run(self: &Arc<Self>, example: &Query, may_end: impl Fn() -> bool) {
        let review = async {
            while !may_end() {
                for _ in 0..REVIEWS_BETWEEN_CLEANINGS {
                    sleep(REVIEW).await;
                    self.review().await;
                }
                self.state.lock().entries.retain(|_, held| {
                    held.retain(|entry| entry.strong_count() > 0);
                    !held.is_empty()
                });
            }
        };
        let follow = async {
            match example.source {
                Source::Hub => self.follow_hub(example).await,
                Source::Member(_) => self.follow_mirror().await,
            }
            std::future::pending().await
        };
        tokio::select! {
            () = review => {}
            () = follow => {}
        }
    }

    async fn review(self: &Arc<Self>) {
        let in_doubt = std::mem::take(&mut self.state.lock().in_doubt);
        for entry in in_doubt.iter().filter_map(Weak::upgrade) {
            if entry.readers.lock().is_none() {
                continue;
            }
            entry.is_in_doubt.store(false, Ordering::SeqCst);
            if let (Err(Error::Unavailable(_)), _) = self.read(&entry.query, entry.max_bytes).await
            {
                entry.doubt(&mut self.state.lock().in_doubt);
            }
            tokio::task::consume_budget().await;
        }
    }

    async fn follow_hub(&self, example: &Query) {
        let Ok(mut following) = self.sources.view(example) else { return };
        loop {
            following.view.mark_unchanged();
            self.doubt_all();
            sleep(REVIEW).await;
            if following.view.changed().await.is_err() {
                return;
            }
        }
    }

    async fn follow_mirror(&self) {
        let Some((storage, feed)) = &self.sources.mirror else { return };
        let (resource, revision) = loop {
            match self.followed.get() {
                Some(followed) => break followed,
                None => sleep(REVIEW).await,
            }
        };
        let mut subscription = feed.subscribe(resource, *revision);
        loop {
            match subscription.next().await {
                Ok(changes) => changes.changes.iter().for_each(|it| self.doubt_around(&it.key)),
                Err(_) => {
                    sleep(REVIEW).await;
                    subscription = feed.subscribe(resource, storage.head());
                    self.doubt_all();
                }
            }
        }
    }

    fn doubt_around(&self, Key { member, namespace, name }: &Key) {
        let TopicState { entries, in_doubt, changes } = &mut *self.state.lock();
        *changes += 1;
        for namespace in [None, Some(namespace)] {
            for name in [None, Some(name)] {
                let held = entries.get(&[Some(member), namespace, name].map(|it| it.cloned()));
                held.into_iter()
                    .flatten()
                    .filter_map(Weak::upgrade)
                    .for_each(|it| it.doubt(in_doubt));
            }
        }
    }

    fn doubt_all(&self) {
        let TopicState { entries, in_doubt, changes } = &mut *self.state.lock();
        *changes += 1;
        entries.values().flatten().filter_map(Weak::upgrade).for_each(|it| it.doubt(in_doubt));
    }
}

impl Entry {
    /// Calls `on_change` at once if the answer has changed already.
    pub fn add_reader(&self, on_change: &OnChange) {
        let mut readers = self.readers.lock();
        let Some(readers) = &mut *readers else { return on_change() };
        if readers.len() == readers.capacity() {
            readers.retain(|reader| reader.strong_count() > 0);
        }
        readers.push(Arc::downgrade(on_change));
    }

    fn tell_readers(&self) {
        let readers = self.readers.lock().take();
        readers.iter().flatten().filter_map(Weak::upgrade).for_each(|on_change| on_change());
    }

    fn doubt(self: &Arc<Self>, in_doubt: &mut Vec<Weak<Self>>) {
        if !self.is_in_doubt.swap(true, Ordering::SeqCst) {
            in_doubt.push(Arc::downgrade(self));
        }
    }
}

fn place_of(query: &Query) -> Place {
    let member = if let Source::Member(name) = &query.source { Some(name.clone()) } else { None };
    [member, query.namespace.clone(), query.name.clone()]
}
