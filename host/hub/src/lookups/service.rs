//! Checks each lookup against its grant, and keeps the answers that one piece of work has been given.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use moorline_core::resource::{ResourceInfo, group_and_version, group_of, pediaclusters};
use moorline_sandbox::wit::Member;
use moorline_sandbox::wit::filter::Direction;
use moorline_sandbox::wit::lookup::{Error, Query, Source};
use moorline_sandbox::{LookupAnswer, LookupCaller, LookupSource, with_lookups};
use moorline_store::feed::Feed;
use moorline_store::plugins::check_lookup_grant;
use moorline_store::storage::Storage;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::cycles::{Dependencies, Edge, Kind};
use super::sources::Sources;
use super::topic::{Entry, OnChange, Topic};
use crate::handle::Hub;
use crate::member_state::{Fleet, Phase};

/// For one template, or the objects of one type in one namespace of one member.
const MAX_READS: usize = 20_000;
const MAX_READS_IN_ALL: usize = 500_000;
/// Each has a task.
const MAX_TOPICS: usize = 500;
const MAX_QUERY_BYTES: usize = 4 << 10;
const MAX_LIST_WAIT: Duration = Duration::from_secs(60);
const LIST_POLL: Duration = Duration::from_millis(20);

/// The default has neither a mirror nor a hub.
#[derive(Clone, Default)]
pub struct Lookups(Arc<LookupsInner>);

#[derive(Default)]
struct LookupsInner {
    sources: Arc<Sources>,
    /// By whether it is the hub's, its API version and its kind.
    topics: Mutex<HashMap<(bool, String, String), Arc<Topic>>>,
    dependencies: Dependencies,
    remembered: AtomicUsize,
}

/// What one piece of work has looked up.
pub struct Reads {
    lookups: Lookups,
    /// None if nothing is remembered.
    on_change: Option<OnChange>,
    /// By address.
    entries: Mutex<HashMap<usize, Arc<Entry>>>,
    edges: Mutex<HashMap<Kind, Edge>>,
}

impl Lookups {
    pub fn new(mirror: Option<(Storage, Feed)>, fleet: Fleet, hub: Option<Hub>) -> Self {
        let sources = Arc::new(Sources::new(mirror, fleet, hub));
        Self(Arc::new(LookupsInner { sources, ..LookupsInner::default() }))
    }

    /// Answers the lookups of the plugins that `work` calls, and remembers none.
    pub fn untracked<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        with_lookups(Arc::new(Reads::new(self.clone(), None)), work)
    }

    /// Waits a while for the types of a member that are about to be listed, so that lookups of them do not fail.
    pub async fn until_listed(&self, member: &str, is_wanted: impl Fn(&ResourceInfo) -> bool) {
        let is_coming = || {
            let members = self.0.sources.fleet.members();
            let mut streams = members.get(member).into_iter().flat_map(|it| it.streams.values());
            streams.any(|it| {
                matches!(it.phase, Phase::Pending | Phase::Listing) && is_wanted(&it.info)
            })
        };
        let wait = async {
            while is_coming() {
                sleep(LIST_POLL).await;
            }
        };
        timeout(MAX_LIST_WAIT, wait).await.ok();
    }

    fn topic(&self, query: &Query) -> Result<Arc<Topic>, Error> {
        let key = (query.source == Source::Hub, query.api_version.clone(), query.kind.clone());
        let mut topics = self.0.topics.lock();
        if let Some(topic) = topics.get(&key) {
            return Ok(topic.clone());
        }
        if topics.len() >= MAX_TOPICS {
            return Err(Error::Invalid(format!(
                "plugins may look up {MAX_TOPICS} kinds at a time"
            )));
        }
        let topic = Arc::new(Topic::new(self.0.sources.clone()));
        topics.insert(key.clone(), topic.clone());
        let inner = Arc::downgrade(&self.0);
        let own = topic.clone();
        let example = query.clone();
        tokio::spawn(async move {
            let may_end = || {
                let Some(inner) = inner.upgrade() else { return true };
                let mut topics = inner.topics.lock();
                // Only the map and this task have it.
                Arc::strong_count(&own) == 2 && topics.remove(&key).is_some()
            };
            own.run(&example, may_end).await;
        });
        Ok(topic)
    }

    fn check_grant(&self, query: &Query, caller: LookupCaller) -> Result<(), Error> {
        let Query { source, api_version, kind, .. } = query;
        let (group, version) = group_and_version(api_version);
        let mirrored = match source {
            Source::Hub => None,
            Source::Member(member) => self.0.sources.mirrored(member, query).ok(),
        };
        let info =
            mirrored.map_or_else(|| ResourceInfo::usual(group, version, kind).into(), |it| it.info);
        if *source == Source::Hub && group == pediaclusters().group && kind == "PediaCluster" {
            return Err(Error::Denied(
                "a PediaCluster holds credentials; ask for the members instead".into(),
            ));
        }
        check_lookup_grant(caller.grant, *source == Source::Hub, &info)
    }
}

impl Reads {
    pub fn new(lookups: Lookups, on_change: Option<OnChange>) -> Self {
        Self { lookups, on_change, entries: Mutex::default(), edges: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.lock().is_empty()
    }

    fn check_for_loop(&self, query: &Query, caller: LookupCaller) -> Result<(), Error> {
        let Some((header, direction)) = caller.filtering else { return Ok(()) };
        let read = (group_of(&query.api_version).to_owned(), query.kind.clone());
        let is_own_kind = header.group == read.0 && header.kind == read.1;
        let problem = match (direction, &query.source) {
            (Direction::Inbound, Source::Hub) => return Ok(()),
            (Direction::Outbound, Source::Hub) if !is_own_kind => return Ok(()),
            (Direction::Outbound, _) => "an outbound filter may look up only other kinds of the hub, since its result changes the rest".into(),
            (Direction::Inbound, Source::Member(_)) => {
                let mut edges = self.edges.lock();
                if edges.contains_key(&read) {
                    return Ok(());
                }
                let filtered = (header.group.clone(), header.kind.clone());
                if let Some(edge) = self.lookups.0.dependencies.add(&filtered, &read) {
                    edges.insert(read, edge);
                    return Ok(());
                }
                format!(
                    "a lookup of {0} while {1} is filtered would make a loop, since {0} depends on {1}; narrow `match.kinds`",
                    read.1, filtered.1
                )
            }
        };
        Err(Error::Denied(problem))
    }

    fn remember(&self, entry: Arc<Entry>) -> Result<(), Error> {
        let Some(on_change) = &self.on_change else { return Ok(()) };
        let address = Arc::as_ptr(&entry).addr();
        let mut entries = self.entries.lock();
        if entries.contains_key(&address) {
            return Ok(());
        }
        let in_all = &self.lookups.0.remembered;
        if entries.len() >= MAX_READS || in_all.load(Ordering::Relaxed) >= MAX_READS_IN_ALL {
            // Many may be of objects that have gone, and starting over forgets those.
            on_change();
            return Err(Error::Invalid(format!(
                "the host remembers {MAX_READS} lookups for one namespace or template, and {MAX_READS_IN_ALL} in all; make fewer"
            )));
        }
        in_all.fetch_add(1, Ordering::Relaxed);
        entry.add_reader(on_change);
        entries.insert(address, entry);
        Ok(())
    }
}

impl Drop for Reads {
    fn drop(&mut self) {
        self.lookups.0.remembered.fetch_sub(self.entries.get_mut().len(), Ordering::Relaxed);
    }
}

impl LookupSource for Reads {
    fn find<'a>(self: Arc<Self>, query: Query, caller: LookupCaller<'a>) -> LookupAnswer<'a> {
        Box::pin(async move {
            let member = if let Source::Member(name) = &query.source { Some(name) } else { None };
            let texts = [&query.api_version, &query.kind, &query.label_selector].into_iter();
            let texts = texts.chain(member).chain(&query.namespace).chain(&query.name);
            if texts.map(String::len).sum::<usize>() > MAX_QUERY_BYTES {
                return Err(Error::Invalid(format!(
                    "a lookup's query may have {MAX_QUERY_BYTES} bytes"
                )));
            }
            self.lookups.check_grant(&query, caller)?;
            self.check_for_loop(&query, caller)?;
            let (answer, entry) = self.lookups.topic(&query)?.find(&query, caller.max_bytes).await;
            self.remember(entry)?;
            answer
        })
    }

    fn members(&self) -> Vec<Member> {
        let members = self.lookups.0.sources.fleet.members();
        let shown = members.iter().map(|(name, it)| Member {
            name: name.clone(),
            labels: Vec::from_iter(it.labels.clone()),
        });
        shown.collect()
    }
}
