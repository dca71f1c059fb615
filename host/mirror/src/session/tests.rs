//! Seeded runs of one stream against a scripted member, into a real backend, on a paused clock.

use std::collections::{BTreeMap, HashMap};

use futures::channel::mpsc::UnboundedSender;
use moorline_client::listwatch::Part;
use moorline_client::listwatch::fake::{Reply, serve};
use moorline_core::resource::ResourceInfo;
use moorline_core::tuning::Tuning;
use moorline_hub::member_state::Fleet;
use moorline_query::Filter;
use moorline_store::feed::Feed;
use moorline_store::plugins::fixture;
use moorline_store::storage::{Query, Storage};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::context::Services;
use crate::stream::Stream;
use crate::writer::SavedCheckpoint;

const AUDIT_INTERVAL: Duration = Duration::from_secs(60);
/// It is never deleted in the member. It is the last of each list, so it is the first that a cut one lacks.
const KEEPER: &str = "z";

/// The version of each object, by name.
type Objects = BTreeMap<String, usize>;

#[derive(Default)]
struct Member {
    /// The objects at each version.
    states: Vec<Objects>,
    compacted: usize,
    watches: Vec<UnboundedSender<String>>,
    cuts_next_list: bool,
}

impl Member {
    fn change(&mut self, name: &str, is_put: bool) {
        let mut objects = self.states.last().cloned().unwrap_or_default();
        let version = self.states.len();
        let was_there = objects.remove(name).is_some();
        objects.extend(is_put.then(|| (name.into(), version)));
        if is_put || was_there {
            self.states.push(objects);
            let event = self.event(version);
            self.watches.retain(|watch| watch.unbounded_send(event.clone()).is_ok());
        }
    }

    fn event(&self, version: usize) -> String {
        let now = &self.states[version];
        let none = Objects::new();
        let before = version.checked_sub(1).map_or(&none, |earlier| &self.states[earlier]);
        let name = now
            .keys()
            .chain(before.keys())
            .find(|name| now.get(*name) != before.get(*name))
            .unwrap();
        let kind = if now.contains_key(name) { "MODIFIED" } else { "DELETED" };
        format!("{}\n", json!({"type": kind, "object": object(name, version)}))
    }

    fn answer(&mut self, uri: &str) -> Reply {
        let Some((_, query)) = uri.split_once('?') else { return Reply::new(404, "{}") };
        let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let head = self.states.len() - 1;
        let version = query.get("resourceVersion").map_or(head, |version| version.parse().unwrap());
        if version < self.compacted {
            return Reply::new(410, "{}");
        }
        if query.contains_key("watch") {
            let (watch, reply) = Reply::live();
            (version + 1..=head).for_each(|later| watch.unbounded_send(self.event(later)).unwrap());
            self.watches.push(watch);
            return reply;
        }
        let Some(objects) = self.states.get(version) else {
            return Reply::new(504, json!({"message": "Too large resource version"}));
        };
        let items =
            json!(objects.iter().map(|(name, version)| object(name, *version)).collect::<Vec<_>>());
        let list = format!(
            r#"{{"kind":"ThingList","metadata":{{"resourceVersion":"{version}"}},"items":{items}}}"#
        );
        let is_cut = query["limit"] != "1" && std::mem::take(&mut self.cuts_next_list);
        Reply::ok(if is_cut { &list[..list.rfind(r#"{"apiVersion""#).unwrap()] } else { &list })
    }
}

fn object(name: &str, version: usize) -> Value {
    let metadata = json!({"name": name, "uid": name, "resourceVersion": version.to_string()});
    json!({"apiVersion": "v1", "kind": "Thing", "metadata": metadata, "version": version})
}

fn session(storage: &Storage, member: Arc<Mutex<Member>>) -> (Arc<Session>, impl Sized + use<>) {
    let (client, _) = serve(move |uri| member.lock().answer(uri));
    let chain = tokio::sync::watch::Sender::default();
    let services = Services {
        storage: storage.clone(),
        history: moorline_store::history::History::new(
            storage.clone(),
            Default::default(),
            chain.subscribe(),
        ),
        feed: Feed::new(storage.clone()),
        fleet: Fleet::default(),
        lookups: Default::default(),
        chain: chain.subscribe(),
        owned_members: None,
        tunnels: None,
    };
    let tuning = Tuning { audit_interval: AUDIT_INTERVAL, ..Tuning::default() };
    let session = Session {
        context: Arc::new(Context { services, tuning, list_limiter: Default::default() }),
        member: Arc::new(wit::Member { name: "m".into(), labels: Vec::new() }),
        selection: Selection::parse(&[]).unwrap(),
        discovery: Discovery::new(client.clone(), tuning.discovery_poll),
        client,
        lists: Semaphore::new(MAX_LISTS),
        uid: Default::default(),
    };
    (Arc::new(session), chain)
}

async fn stored(storage: &Storage, resource: &ResourceType) -> Objects {
    let mut results =
        storage.search(Query::new(resource.clone(), Filter::everything())).await.unwrap();
    let mut objects = Objects::new();
    while let Some(found) = results.next().await.unwrap() {
        let object: Value = serde_json::from_slice(&found.json).unwrap();
        objects.insert(found.key.name, object["version"].as_u64().unwrap() as usize);
    }
    objects
}

#[tokio::test(start_paused = true)]
async fn storage_ends_equal_to_the_member_and_never_loses_what_the_member_kept() {
    let (storage, _folder) = fixture::storage(moorline_built_in::EMBEDDED).await;
    for seed in 0..24 {
        let mut random = StdRng::seed_from_u64(seed);
        let first = storage.head();
        let resource = ResourceType::new("", "v1", &format!("things{seed}"));
        let info = Arc::new(ResourceInfo::plain(resource.clone(), "Thing", false));
        let member = Arc::new(Mutex::new(Member::default()));
        let saved = SavedCheckpoint::default();
        member.lock().change(KEEPER, true);
        let (session, _chain) = session(&storage, member.clone());
        let start = || {
            let stream =
                Stream::new(session.clone(), info.clone(), vec![Part::default()], saved.clone());
            AbortOnDropHandle::new(tokio::spawn(stream.run()))
        };
        let mut stream = start();
        for _ in 0..60 {
            let name = random.random_range(0..6).to_string();
            let step = random.random_range(0..20);
            let pause = Duration::from_millis(1 << random.random_range(0..15));
            if step == 0 {
                stream.abort();
                stream.await.ok();
                stream = start();
            } else if step < 7 {
                tokio::time::sleep(pause).await;
            }
            let member = &mut *member.lock();
            match step {
                0..7 => {}
                7..15 => member.change(&name, step < 12),
                15 => member.cuts_next_list = true,
                16 => member.compacted = member.states.len() - 1,
                17 => {
                    // A restore from a backup, after which the same versions are given out again.
                    member.states.truncate(random.random_range(1..=member.states.len()));
                    member.compacted = member.compacted.min(member.states.len() - 1);
                    member.watches.clear();
                }
                _ => member.watches.clear(),
            }
        }
        tokio::time::sleep(10 * AUDIT_INTERVAL).await;
        let want = member.lock().states.last().cloned().unwrap();
        assert_eq!(stored(&storage, &resource).await, want, "seed {seed}");
        let (history, has_more) = storage.changes(&resource, first).await.unwrap();
        let keepers = history.changes.iter().filter(|change| change.key.name == KEEPER);
        assert_eq!((keepers.count(), has_more), (1, false), "seed {seed}: the keeper was touched");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_watch_is_backed_off_from_only_while_it_brings_nothing() {
    let (storage, _folder) = fixture::storage(moorline_built_in::EMBEDDED).await;
    for (plural, is_busy) in [("busy", true), ("quiet", false)] {
        let info = ResourceInfo::plain(ResourceType::new("", "v1", plural), "Thing", false);
        let member = Arc::new(Mutex::new(Member::default()));
        member.lock().change(KEEPER, true);
        let (session, _chain) = session(&storage, member.clone());
        let stream =
            Stream::new(session, info.into(), vec![Part::default()], SavedCheckpoint::default());
        let _stream = AbortOnDropHandle::new(tokio::spawn(stream.run()));
        let start = tokio::time::Instant::now();
        for _ in 0..12 {
            while member.lock().watches.is_empty() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            let member = &mut *member.lock();
            if is_busy {
                member.change("a", true);
            }
            member.watches.clear();
        }
        assert_eq!(start.elapsed() < Duration::from_secs(30), is_busy, "{:?}", start.elapsed());
    }
}
