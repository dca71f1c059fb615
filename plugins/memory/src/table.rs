//! The objects, stamps and history of one type, with an account of the memory that they take.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::rc::Rc;

use moorline_sdk::storage::{Action, Change, Key, Object, Position, Row, Stamped, Term, Write};

// Upper estimates of what the allocator and the collections add to the bytes that they hold.
const KEY_OVERHEAD: usize = 192;
const VERSION_OVERHEAD: usize = 224;
const TERM_OVERHEAD: usize = 8;

#[derive(Default)]
pub struct Table {
    /// Reads before this revision are expired.
    pub oldest: u64,
    entries: BTreeMap<Rc<Key>, Entry>,
    /// The key that each revision changed, until it is compacted.
    log: BTreeMap<u64, Rc<Key>>,
    bytes: u64,
}

#[derive(Default)]
struct Entry {
    stamp: Option<Box<str>>,
    /// By rising revision. A deletion is a version without content.
    versions: VecDeque<(u64, Option<Content>)>,
}

pub struct Content {
    digest: Box<[u8]>,
    pub body: Box<[u8]>,
    pub created: i64,
    /// Names and values in turn, each after its length: one allocation instead of two for each term.
    terms: Box<[u8]>,
}

/// An object as it was at some revision.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub key: &'a Key,
    pub revision: u64,
    pub content: &'a Content,
}

impl Table {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// About how much a write would add to [`Self::bytes`].
    pub fn growth(&self, member: &str, write: &Write) -> u64 {
        let key = Key {
            member: member.into(),
            namespace: write.namespace.clone(),
            name: write.name.clone(),
        };
        let entry = self.entries.get(&key);
        let version = match &write.action {
            Action::Put(object) if !entry.is_some_and(|entry| entry.holds(object)) => {
                VERSION_OVERHEAD
                    + object.digest.len()
                    + object.body.len()
                    + packed_len(&object.terms)
            }
            _ => 0,
        };
        let is_new = entry.is_none() && (version > 0 || write.stamp.is_some());
        version as u64
            + if is_new { key_bytes(&key) + stamp_bytes(write.stamp.as_deref()) } else { 0 }
    }

    pub fn write(&mut self, member: &str, write: Write, head: &mut u64) {
        let key = Key { member: member.into(), namespace: write.namespace, name: write.name };
        let key = self
            .entries
            .get_key_value(&key)
            .map_or_else(|| Rc::new(key), |(shared, _)| shared.clone());
        let entry = self.entries.entry(key.clone()).or_insert_with(|| {
            self.bytes += key_bytes(&key);
            Entry::default()
        });
        self.bytes =
            self.bytes + stamp_bytes(write.stamp.as_deref()) - stamp_bytes(entry.stamp.as_deref());
        entry.stamp = write.stamp.map(Into::into);
        let content = match write.action {
            Action::Put(object) if !entry.holds(&object) => Some(Content::new(object)),
            Action::Delete if entry.at(u64::MAX).is_some() => None,
            _ => return self.remove_if_unused(&key),
        };
        *head += 1;
        self.bytes += version_bytes(content.as_ref());
        if entry.versions.is_empty() {
            entry.versions.reserve_exact(1);
        }
        entry.versions.push_back((*head, content));
        self.log.insert(*head, key);
    }

    pub fn get(&self, key: &Key) -> Option<Found<'_>> {
        let (key, entry) = self.entries.get_key_value(key)?;
        entry.at(u64::MAX).map(|(revision, content)| Found { key, revision, content })
    }

    /// The objects as they were at a revision, in key order.
    pub fn scan(
        &self,
        after: Option<&Key>,
        revision: u64,
    ) -> impl Iterator<Item = Found<'_>> + use<'_> {
        let entries = self
            .entries
            .range::<Key, _>((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        entries.filter_map(move |(key, entry)| {
            entry.at(revision).map(|(revision, content)| Found { key, revision, content })
        })
    }

    pub fn stamps(
        &self,
        member: &str,
        after: Option<(String, String)>,
    ) -> impl Iterator<Item = Stamped> {
        let key = |(namespace, name)| Key { member: member.into(), namespace, name };
        let start = after.map_or_else(
            || Bound::Included(key(Default::default())),
            |last| Bound::Excluded(key(last)),
        );
        let entries = self.entries.range::<Key, _>((start, Bound::Unbounded));
        entries.take_while(move |(key, _)| key.member == member).filter_map(|(key, entry)| {
            let stamp = entry.stamp.as_deref()?.into();
            Some(Stamped { namespace: key.namespace.clone(), name: key.name.clone(), stamp })
        })
    }

    pub fn changes(&self, after: u64) -> impl Iterator<Item = Change> {
        self.log.range((Bound::Excluded(after), Bound::Unbounded)).map(|(&revision, key)| {
            let body_at = |revision| {
                self.entries.get(key)?.at(revision).map(|(_, content)| content.body.to_vec())
            };
            Change {
                key: Key::clone(key),
                revision,
                previous: body_at(revision - 1),
                current: body_at(revision),
            }
        })
    }

    /// Forgets up to `most` changes, and returns whether more remain.
    pub fn compact(&mut self, through: u64, most: usize) -> bool {
        self.oldest = self.oldest.max(through);
        for _ in 0..most {
            let Some(first) = self.log.first_entry().filter(|first| *first.key() <= through) else {
                break;
            };
            let (revision, key) = first.remove_entry();
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            let is_over = |(written, content): &mut (u64, Option<_>)| {
                *written < revision || (*written == revision && content.is_none())
            };
            while let Some((_, content)) = entry.versions.pop_front_if(is_over) {
                self.bytes -= version_bytes(content.as_ref());
            }
            if entry.versions.capacity() > 4 * entry.versions.len() {
                entry.versions.shrink_to_fit();
            }
            self.remove_if_unused(&key);
        }
        self.log.first_key_value().is_some_and(|(&revision, _)| revision <= through)
    }

    fn remove_if_unused(&mut self, key: &Key) {
        if self
            .entries
            .get(key)
            .is_some_and(|entry| entry.stamp.is_none() && entry.versions.is_empty())
        {
            self.entries.remove(key);
            self.bytes -= key_bytes(key);
        }
    }
}

impl Entry {
    fn at(&self, revision: u64) -> Option<(u64, &Content)> {
        let later = self.versions.partition_point(|(written, _)| *written <= revision);
        let (written, content) = &self.versions[later.checked_sub(1)?];
        Some((*written, content.as_ref()?))
    }

    fn holds(&self, object: &Object) -> bool {
        self.at(u64::MAX).is_some_and(|(_, content)| *content.digest == *object.digest)
    }
}

impl Content {
    fn new(object: Object) -> Self {
        let mut terms = Vec::with_capacity(packed_len(&object.terms));
        for text in object.terms.iter().flat_map(|term| [&term.name, &term.value]) {
            terms.extend((text.len() as u32).to_le_bytes());
            terms.extend(text.as_bytes());
        }
        Self {
            digest: object.digest.into(),
            body: object.body.into(),
            created: object.created,
            terms: terms.into(),
        }
    }

    /// The name and value of each term.
    pub fn terms(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &*self.terms;
        let mut next = move || {
            let (length, tail) = rest.split_first_chunk()?;
            let text;
            (text, rest) = tail.split_at(u32::from_le_bytes(*length) as usize);
            Some(text)
        };
        std::iter::from_fn(move || next().zip(next()))
    }
}

impl Found<'_> {
    pub fn row(&self) -> Row {
        Row { key: self.key.clone(), revision: self.revision, body: self.content.body.to_vec() }
    }

    pub fn position(&self) -> Position {
        Position { key: self.key.clone(), created: self.content.created, revision: self.revision }
    }
}

fn packed_len(terms: &[Term]) -> usize {
    terms.iter().map(|term| TERM_OVERHEAD + term.name.len() + term.value.len()).sum()
}

fn key_bytes(key: &Key) -> u64 {
    (KEY_OVERHEAD + key.member.len() + key.namespace.len() + key.name.len()) as u64
}

fn stamp_bytes(stamp: Option<&str>) -> u64 {
    stamp.map_or(0, str::len) as u64
}

fn version_bytes(content: Option<&Content>) -> u64 {
    (VERSION_OVERHEAD
        + content
            .map_or(0, |content| content.digest.len() + content.body.len() + content.terms.len()))
        as u64
}
