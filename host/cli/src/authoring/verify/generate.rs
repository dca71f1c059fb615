//! Makes random objects, writes and searches from a few awkward words, so that they often collide.

use std::collections::BTreeSet;

use moorline_core::object::Object;
use moorline_query::{Path, Segment};
use moorline_sandbox::wit::store::{
    Action, Budget, Condition, Extension, Key, Position, ResourceType, Scope, Search, Sort,
    SortKey, TermTest, Write,
};
use moorline_store::storage;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

// Some are prefixes of others, differ only in case, mean something in SQL, or sort otherwise in UTF-16.
pub const MEMBERS: [&str; 3] = ["a", "a-b", "b"];
const NAMESPACES: [&str; 4] = ["", "a", "a-b", "ab"];
const NAMES: [&str; 10] =
    ["a", "A", "a.b", "a_b", "a%", "it's", "\"\\", "10", "\u{ff5e}", "\u{1f600}"];
const PARTS: [&str; 7] = ["", "a", "A", "_", "%", "'", "-7"];
const VALUES: [&str; 6] = ["", "web", "Web", "7", "07", "o'%_"];
const TERMS: [&str; 5] =
    ["label:app", "label:tier", "label:absent", "owner", "field:spec.containers[].image"];

/// The last is never written.
const TYPES: [[&str; 3]; 4] = [
    ["", "v1", "pods"],
    ["example.com", "v1", "pods"],
    ["example.com", "v2", "pods"],
    ["example.com", "v1", "ghosts"],
];

pub struct Generator {
    random: StdRng,
    serial: u64,
}

pub fn types() -> [ResourceType; 4] {
    TYPES.map(|[group, version, plural]| ResourceType {
        group: group.into(),
        version: version.into(),
        plural: plural.into(),
    })
}

/// The one field that has terms.
fn indexed_path() -> Path {
    let key = |key: &str| Segment::Key(key.into());
    Path(vec![key("spec"), key("containers"), Segment::Each, key("image")])
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), serial: 0 }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).expect("there is a choice").clone()
    }

    /// Text that is never the same twice, or now and then none.
    pub fn note(&mut self) -> Option<String> {
        self.serial += 1;
        (!self.one_in(5)).then(|| format!("{}{}", self.pick(&VALUES), self.serial))
    }

    pub fn written_type(&mut self) -> ResourceType {
        let others = self.one_in(3);
        self.pick(&types()[..if others { 3 } else { 1 }])
    }

    pub fn any_type(&mut self) -> ResourceType {
        if self.one_in(5) { self.pick(&types()) } else { self.written_type() }
    }

    pub fn key(&mut self) -> Key {
        Key {
            member: self.pick(&MEMBERS).into(),
            namespace: self.pick(&NAMESPACES).into(),
            name: self.pick(&NAMES).into(),
        }
    }

    /// A budget that may be tiny, but gets through this many items in a few dozen steps.
    pub fn budget(&mut self, items: usize) -> Budget {
        let scale = 1 + items as u32 / 40;
        let items = self.pick(&[scale, 2 * scale, 7 * scale, 500, u32::MAX]);
        Budget { items, bytes: self.pick(&[1 + (scale - 1) * 300, scale * 700, 1 << 20, 4 << 20]) }
    }

    pub fn writes(&mut self, member: &str) -> Vec<Write> {
        let mut writes = Vec::new();
        for _ in 0..self.pick(&[0, 1, 3, 12]) {
            let Key { namespace, name, .. } = self.key();
            let mut content = self.content(&namespace, &name);
            // A key written again in the same batch, often with the same content in another body.
            for _ in 0..self.pick(&[1, 1, 1, 3]) {
                if self.one_in(2) {
                    content = self.content(&namespace, &name);
                }
                let action = match self.below(8) {
                    0 => Action::Keep,
                    1 | 2 => Action::Delete,
                    _ => self.put(member, content.clone()),
                };
                writes.push(Write {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    action,
                    stamp: self.note(),
                });
            }
        }
        writes
    }

    /// One of the many objects of the large case.
    pub fn numbered(&mut self, member: &str, number: u32) -> Write {
        let namespace = self.pick(&NAMESPACES);
        let name = format!("pod-{number}");
        let mut content = self.content(namespace, &name);
        if !self.one_in(10) {
            content["metadata"]["labels"]["app"] = "web".into();
        }
        Write {
            namespace: namespace.into(),
            name,
            action: self.put(member, content),
            stamp: self.note(),
        }
    }

    pub fn put(&mut self, member: &str, mut content: Value) -> Action {
        self.serial += 1;
        content["metadata"]["resourceVersion"] = self.serial.to_string().into();
        let stored =
            Object::parse(content.to_string().into()).and_then(|object| object.to_stored(member));
        storage::put(stored.expect("generated objects are valid"), &[indexed_path()])
    }

    fn content(&mut self, namespace: &str, name: &str) -> Value {
        let created = jiff::Timestamp::from_second(self.time()).expect("the time is in range");
        let containers: Vec<_> =
            self.some_of(&VALUES).into_iter().map(|image| json!({"image": image})).collect();
        let mut metadata = json!({"namespace": namespace, "name": name, "creationTimestamp": created, "labels": {}});
        for label in ["app", "tier"] {
            if !self.one_in(4) {
                metadata["labels"][label] = self.pick(&VALUES).into();
            }
        }
        if self.one_in(2) {
            metadata["ownerReferences"] =
                json!([{"controller": true, "uid": self.pick(&VALUES[1..])}]);
        }
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}})
    }

    fn time(&mut self) -> i64 {
        self.pick(&[-1, 0, 999_999_999, 1_000_000_000, 1_000_000_001, 5_000_000_000])
    }

    fn some_of(&mut self, words: &[&str]) -> Vec<String> {
        let chosen: BTreeSet<_> =
            (0..self.pick(&[0, 1, 1, 1, 2, 2, 3, 5])).map(|_| self.pick(words)).collect();
        chosen.into_iter().rev().map(Into::into).collect()
    }

    /// Some of `words`, in no order, and now and then among thousands of others.
    fn list(&mut self, words: &[&str]) -> Vec<String> {
        let mut list = self.some_of(words);
        let others = self.pick(&[0, 0, 0, 0, 0, 0, 1, 6]) * if self.one_in(20) { 500 } else { 1 };
        list.extend((0..others).map(|number| format!("pod-{number}")));
        list
    }

    fn list_or_all(&mut self, words: &[&str]) -> Option<Vec<String>> {
        self.one_in(2).then(|| self.list(words))
    }

    /// A search at the head. `revisions` are some that a place in an order may have.
    pub fn search(&mut self, of: ResourceType, revisions: &[u64]) -> Search {
        let scopes = match self.pick(&[None, None, None, Some(1), Some(1), Some(3)]) {
            _ if self.one_in(30) => Vec::new(),
            None => vec![Scope { members: None, namespaces: None }],
            Some(count) => (0..count)
                .map(|_| Scope {
                    members: self.list_or_all(&MEMBERS),
                    namespaces: self.list_or_all(&NAMESPACES),
                })
                .collect(),
        };
        Search {
            resource_type: of,
            revision: None,
            scopes,
            conditions: (0..self.pick(&[0, 1, 1, 1, 2, 3])).map(|_| self.condition()).collect(),
            order: (0..self.pick(&[0, 0, 0, 1, 1, 2, 4])).map(|_| self.sort()).collect(),
            after: self.one_in(3).then(|| Position {
                key: self.key(),
                created: self.time(),
                revision: self.pick(revisions),
            }),
            offset: if self.one_in(4) {
                self.pick(&[1, 2, 9, 40, revisions.len() as u64 / 2, 1 << 40])
            } else {
                0
            },
        }
    }

    fn condition(&mut self) -> Condition {
        match self.below(16) {
            0 => Condition::Extension(unknown()),
            1 => Condition::NameIn(self.list(&NAMES)),
            2 | 3 => Condition::NameContains(self.pick(&PARTS).into()),
            4 => Condition::CreatedSince(self.time()),
            5 => Condition::CreatedBefore(self.time()),
            6 | 7 => Condition::Term(TermTest {
                name: TERMS[0].into(),
                values: Some(vec!["web".into()]),
                negated: false,
            }),
            _ => {
                let values = (!self.one_in(4)).then(|| self.list(&VALUES));
                Condition::Term(TermTest {
                    name: self.pick(&TERMS).into(),
                    values,
                    negated: self.one_in(3),
                })
            }
        }
    }

    fn sort(&mut self) -> Sort {
        let known = [
            SortKey::Member,
            SortKey::Namespace,
            SortKey::Name,
            SortKey::Created,
            SortKey::Revision,
        ];
        Sort {
            key: if self.one_in(12) { SortKey::Extension(unknown()) } else { self.pick(&known) },
            descending: self.one_in(2),
        }
    }
}

fn unknown() -> Extension {
    Extension { name: "verify.moorline.io/unknown".into(), value: "?".into() }
}
