//! Seeded runs of commits, subscriptions and compactions on a real backend, on a paused clock.

use moorline_core::object::Object;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::*;
use crate::plugins::fixture;
use crate::storage::{Action, Write};

/// A revision, and whether an object was there before it and after it.
type Entry = (u64, bool, bool);

struct Run {
    storage: Storage,
    resource: ResourceType,
    log: Vec<Entry>,
    is_there: [bool; 4],
    compacted: u64,
}

impl Run {
    /// A few large objects overflow what the feed keeps in memory.
    async fn change(&mut self, random: &mut StdRng) {
        let number = random.random_range(0..4);
        let is_large = random.random_ratio(1, 8);
        let was_there = self.is_there[number];
        let name = number.to_string();
        let is_put = !was_there || random.random_ratio(3, 4);
        let object = json!({
            "apiVersion": "v1", "kind": "Thing", "metadata": {"name": name, "uid": name},
            "count": self.log.len(), "padding": "x".repeat(if is_large { 1 << 20 } else { 0 }),
        });
        let stored = Object::parse(object.to_string().into()).unwrap().to_stored("m").unwrap();
        let action = if is_put { self.storage.put(stored) } else { Action::Delete };
        let write = Write { namespace: String::new(), name, action, stamp: None };
        let head = self.storage.commit("m", &self.resource, vec![write], None).await.unwrap();
        self.is_there[number] = is_put;
        self.log.push((head, was_there, is_put));
    }

    /// Returns whether the subscription can go on.
    async fn read(&self, subscription: &mut Subscription, seen: &mut u64, seed: u64) -> bool {
        let owed: Vec<_> = self.log.iter().copied().filter(|entry| entry.0 > *seen).collect();
        match tokio::time::timeout(3 * TICK, subscription.next()).await {
            Err(_) => assert_eq!(owed, [], "seed {seed}: it waits, though changes are owed"),
            Ok(Err(error)) => {
                assert_eq!(error, StorageError::Expired, "seed {seed}");
                assert!(subscription.position() < self.compacted, "seed {seed}: expired too soon");
                return false;
            }
            Ok(Ok(Changes { changes, .. })) => {
                let entries = changes
                    .iter()
                    .map(|it| (it.revision, it.previous.is_some(), it.current.is_some()));
                let got: Vec<_> = entries.collect();
                let bodies = changes.iter().flat_map(|it| it.previous.iter().chain(&it.current));
                let bytes: usize = bodies.map(|json| json.len()).sum();
                assert!(bytes < 5 << 20, "seed {seed}: {bytes} bytes were unpacked at once");
                assert!(owed.starts_with(&got), "seed {seed}: got {got:?} of {owed:?}");
                *seen = got.last().map_or(*seen, |entry| entry.0);
            }
        }
        true
    }
}

#[tokio::test(start_paused = true)]
async fn every_subscription_gets_every_change_once_and_in_order_until_history_is_compacted() {
    let (storage, _folder) = fixture::storage(moorline_built_in::EMBEDDED).await;
    let feed = Feed::new(storage.clone());
    let mut endings = [0, 0];
    for seed in 0..12 {
        let random = &mut StdRng::seed_from_u64(seed);
        let start = storage.head();
        let resource = ResourceType::new("", "v1", &format!("things{seed}"));
        let mut run = Run {
            storage: storage.clone(),
            resource,
            log: Vec::new(),
            is_there: [false; 4],
            compacted: 0,
        };
        let mut readers = Vec::new();
        for _ in 0..80 {
            let past =
                run.log.get(random.random_range(0..=run.log.len())).map_or(start, |entry| entry.0);
            match random.random_range(0..20) {
                0..9 => run.change(random).await,
                9..12 => readers.push((feed.subscribe(&run.resource, past), past)),
                12..18 if !readers.is_empty() => {
                    let (mut subscription, mut seen) =
                        readers.swap_remove(random.random_range(0..readers.len()));
                    let goes_on = run.read(&mut subscription, &mut seen, seed).await;
                    readers.extend(goes_on.then_some((subscription, seen)));
                }
                18 => {
                    storage.erase(&run.resource, past).await.unwrap();
                    run.compacted = run.compacted.max(past);
                }
                _ => tokio::time::sleep(TICK).await,
            }
        }
        for (mut subscription, mut seen) in readers {
            let is_behind = |seen| run.log.last().is_some_and(|last| seen < last.0);
            while is_behind(seen) && run.read(&mut subscription, &mut seen, seed).await {}
            endings[usize::from(is_behind(seen))] += 1;
        }
    }
    assert!(endings.iter().all(|count| *count > 0), "caught up and expired: {endings:?}");
}
