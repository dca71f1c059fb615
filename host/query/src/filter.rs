//! Set operations on scopes and filters.

use std::collections::BTreeSet;

use crate::{Filter, Key, MEMBER_ANNOTATION, Path, Scope};

impl Scope {
    pub fn contains(&self, key: &Key) -> bool {
        admits(&self.members, &key.member) && admits(&self.namespaces, &key.namespace)
    }

    /// The part of the fleet that is in both, unless that is nothing.
    fn intersection(&self, other: &Self) -> Option<Self> {
        let members = both(&self.members, &other.members);
        let namespaces = both(&self.namespaces, &other.namespaces);
        let is_empty = [&members, &namespaces].into_iter().flatten().any(BTreeSet::is_empty);
        (!is_empty).then_some(Self { members, namespaces })
    }
}

impl Filter {
    /// Matches every object.
    pub fn everything() -> Self {
        Self { scopes: vec![Scope::default()], conditions: Vec::new() }
    }

    /// Keeps only what is also in one of `allowed`.
    pub fn restrict(&mut self, allowed: &[Scope]) {
        for own in std::mem::take(&mut self.scopes) {
            for scope in allowed.iter().filter_map(|allowed| own.intersection(allowed)) {
                if !self.scopes.contains(&scope) {
                    self.scopes.push(scope);
                }
            }
        }
    }

    /// Whether any object of this member is in scope.
    pub fn admits_member(&self, member: &str) -> bool {
        self.scopes.iter().any(|scope| admits(&scope.members, member))
    }
}

fn admits(set: &Option<BTreeSet<String>>, value: &str) -> bool {
    set.as_ref().is_none_or(|set| set.contains(value))
}

pub(crate) fn both(
    left: &Option<BTreeSet<String>>,
    right: &Option<BTreeSet<String>>,
) -> Option<BTreeSet<String>> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left & right),
        _ => left.as_ref().or(right.as_ref()).cloned(),
    }
}

/// A field that an object's key already holds, so that no body is needed to test it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyPart {
    Member,
    Namespace,
    Name,
}

impl KeyPart {
    pub fn at(path: &Path) -> Option<Self> {
        [Self::Member, Self::Namespace, Self::Name]
            .into_iter()
            .find(|part| path.is(part.keys().iter().copied()))
    }

    pub fn path(self) -> Path {
        Path::of_keys(self.keys().iter().copied())
    }

    pub fn of(self, key: &Key) -> &str {
        match self {
            Self::Member => &key.member,
            Self::Namespace => &key.namespace,
            Self::Name => &key.name,
        }
    }

    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Member => &["metadata", "annotations", MEMBER_ANNOTATION],
            Self::Namespace => &["metadata", "namespace"],
            Self::Name => &["metadata", "name"],
        }
    }
}
