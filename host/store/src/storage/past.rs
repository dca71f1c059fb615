//! Reads, in key order, what the objects that have changed since some time were then.

use std::collections::VecDeque;

use moorline_core::object::{self, body, delta};
use moorline_core::resource::ResourceType;
use moorline_query::{Condition, Filter, Key};
use moorline_sandbox::wit::history::{self, Budget, PastObject};
use moorline_sandbox::wit::store::Error;

use super::query::{Past, Query};
use super::request::listed;
use super::{Storage, StorageError, explain};

const STEP: Budget = Budget { items: 2048, bytes: 1 << 20 };

pub struct PastObjects {
    resource: ResourceType,
    past: Past,
    scopes: Vec<history::Scope>,
    name: Option<String>,
    start: Option<Key>,
    /// How many objects the next step asks for.
    items: u32,
    unread: VecDeque<PastObject>,
    /// All up to this key have been fetched.
    through: Option<Key>,
    is_done: bool,
}

impl PastObjects {
    /// None for a query of the present.
    pub fn of(query: &Query, start: Option<Key>, items: u32) -> Option<Self> {
        Some(Self {
            past: query.past.clone()?,
            resource: query.resource.clone(),
            scopes: past_scopes(&query.filter),
            name: sole_name(&query.filter),
            through: start.clone(),
            start,
            items,
            unread: VecDeque::new(),
            is_done: false,
        })
    }

    pub fn rewind(&mut self) {
        (self.unread, self.through, self.is_done) = (VecDeque::new(), self.start.clone(), false);
    }

    /// The next one, unless its key is beyond `bound`.
    pub async fn next(
        &mut self,
        storage: &Storage,
        bound: Option<&Key>,
    ) -> Result<Option<PastObject>, StorageError> {
        while self.unread.is_empty()
            && !self.is_done
            && (bound.is_none() || self.through.as_ref() < bound)
        {
            self.fetch(storage).await?;
        }
        let is_within = |next: &mut PastObject| {
            let key = &next.key;
            bound.is_none_or(|it| {
                (&key.member, &key.namespace, &key.name) <= (&it.member, &it.namespace, &it.name)
            })
        };
        let Some(next) = self.unread.pop_front_if(is_within) else { return Ok(None) };
        let filters = next.version.as_ref().and_then(|version| version.filters.as_ref());
        match filters {
            Some(filters) if !self.past.admits(&next.key.member, filters) => {
                Err(StorageError::Unfiltered)
            }
            _ => Ok(Some(next)),
        }
    }

    async fn fetch(&mut self, storage: &Storage) -> Result<(), StorageError> {
        let backend = storage.backend();
        let after = self.through.take().map(|Key { member, namespace, name }| history::Key {
            member,
            namespace,
            name,
        });
        let budget = Budget { items: std::mem::replace(&mut self.items, STEP.items), ..STEP };
        let moment = ((&self.resource).into(), self.past.time);
        let page =
            backend.past(moment, (self.scopes.clone(), self.name.clone()), after, budget).await;
        let page = page.map_err(|error| match error {
            Error::Expired => StorageError::BeforeHistory,
            other => explain(&backend, other),
        })?;
        self.unread = page.objects.into();
        self.is_done = page.through.is_none();
        self.through = page.through.map(from_past_key);
        Ok(())
    }
}

pub fn past_scopes(filter: &Filter) -> Vec<history::Scope> {
    let scopes = filter.scopes.iter();
    scopes
        .map(|it| history::Scope {
            members: listed(&it.members),
            namespaces: listed(&it.namespaces),
        })
        .collect()
}

/// The name that every match has, if there is one.
pub fn sole_name(filter: &Filter) -> Option<String> {
    filter.conditions.iter().find_map(|condition| match condition {
        Condition::NameIn(names) if names.len() == 1 => names.first().cloned(),
        _ => None,
    })
}

pub fn from_past_key(history::Key { member, namespace, name }: history::Key) -> Key {
    Key { member, namespace, name }
}

/// As clients see it. A present version has no delta.
pub fn unpack_version(
    base: &[u8],
    delta: &[u8],
    revision: u64,
) -> Result<bytes::Bytes, StorageError> {
    let json = body::unpack(base)
        .and_then(|base| object::with_revision(delta::apply(base, delta)?, revision));
    json.map(Into::into).map_err(|error| StorageError::Unavailable(error.to_string()))
}
