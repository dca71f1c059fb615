//! Reads the changes of several types as one sequence, the latest first.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use moorline_core::resource::ResourceType;
use moorline_query::{Difference, Filter, Key, Matcher};
use moorline_sandbox::wit::history::{self, Budget, Place, Version};

use super::History;
use super::record::REDACTED_NOTE;
use super::redacted::{HiddenChange, may_hide_change};
use crate::storage::{Past, StorageError, from_past_key, past_scopes, sole_name, unpack_version};

/// Each source starts with a small step, since there may be hundreds of them.
const FIRST_STEP: Budget = Budget { items: 4, bytes: 64 << 10 };
const MAX_STEP: Budget = Budget { items: 128, bytes: 256 << 10 };

pub struct Timeline {
    history: History,
    /// Each source that has a change left, by the time and revision of that change.
    sources: BTreeMap<(u64, u64), Source>,
}

/// One change to an object that matched the filter before it or after it.
pub struct Change {
    pub key: Key,
    pub place: Place,
    pub managers: Vec<String>,
    pub before: Option<Bytes>,
    pub after: Option<Bytes>,
    /// What it is if its versions look alike.
    hidden: Option<HiddenChange>,
}

impl Change {
    /// `changed` has the differences between its versions.
    pub fn hidden(&self, changed: &[Difference]) -> Option<HiddenChange> {
        let (before, after) = self.before.as_ref().zip(self.after.as_ref())?;
        self.hidden.filter(|_| may_hide_change(changed, before, after))
    }
}

/// The changes of status, or the others, of one type.
struct Source {
    index: usize,
    timeline: history::Timeline,
    past: Past,
    matcher: Matcher,
    budget: Budget,
    unread: VecDeque<history::Change>,
    next: Option<Place>,
}

impl Timeline {
    pub fn new(history: History) -> Self {
        Self { history, sources: BTreeMap::new() }
    }

    /// Adds a type's changes from `past` on, and before a place. They come back with `index`.
    pub async fn add(
        &mut self,
        index: usize,
        resource: &ResourceType,
        filter: &Filter,
        past: &Past,
        before: Place,
        is_status: bool,
    ) -> Result<(), StorageError> {
        let timeline = history::Timeline {
            resource_type: resource.into(),
            scopes: past_scopes(filter),
            name: sole_name(filter),
            is_status,
            since: past.time,
        };
        let matcher = Matcher::new(filter);
        let past = past.clone();
        self.advance(Source {
            index,
            timeline,
            past,
            matcher,
            budget: FIRST_STEP,
            unread: VecDeque::new(),
            next: Some(before),
        })
        .await
    }

    async fn advance(&mut self, mut source: Source) -> Result<(), StorageError> {
        while source.unread.is_empty()
            && let Some(before) = source.next
        {
            let page = self
                .history
                .storage
                .backend()
                .timeline(source.timeline.clone(), before, source.budget)
                .await;
            let page = page.map_err(|error| self.history.explain(error))?;
            (source.unread, source.next) = (page.changes.into(), page.next);
            source.budget =
                Budget { items: MAX_STEP.items.min(4 * source.budget.items), ..MAX_STEP };
        }
        if let Some(Place { time, revision }) = source.unread.front().map(|change| change.place) {
            self.sources.insert((time, revision), source);
        }
        Ok(())
    }

    pub async fn next(&mut self) -> Result<Option<(usize, Change)>, StorageError> {
        while let Some((_, mut source)) = self.sources.pop_last() {
            let change = source.unread.pop_front().map(|change| source.read(change)).transpose()?;
            let index = source.index;
            self.advance(source).await?;
            if let Some(change) = change.flatten() {
                return Ok(Some((index, change)));
            }
        }
        Ok(None)
    }
}

impl Source {
    /// None if it does not match.
    fn read(&self, change: history::Change) -> Result<Option<Change>, StorageError> {
        let history::Change { key, place, note, before, after } = change;
        let key = from_past_key(key);
        if !self.matcher.admits_key(&key) {
            return Ok(None);
        }
        let unpack = |version: Version, revision| match version.filters {
            Some(filters) if !self.past.admits(&key.member, &filters) => {
                Err(StorageError::Unfiltered)
            }
            _ => unpack_version(&version.base, &version.delta, revision),
        };
        let before = before.map(|it| unpack(it, place.revision.saturating_sub(1))).transpose()?;
        let after = after.map(|it| unpack(it, place.revision)).transpose()?;
        let is_match = before.iter().chain(&after).any(|json| self.matcher.matches(&key, json));
        let (hidden, managers) = match note.strip_prefix(REDACTED_NOTE) {
            Some(managers) => (Some(HiddenChange::Redacted), managers),
            None => ((!self.timeline.is_status).then_some(HiddenChange::Unknown), &*note),
        };
        Ok(is_match.then(|| Change {
            key,
            place,
            managers: managers.lines().map(String::from).collect(),
            before,
            after,
            hidden,
        }))
    }
}
