//! The typed query that every request becomes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::image::Image;
use crate::pattern::Pattern;

/// Names one object within a type. The derived order is the API's default order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub member: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

/// A part of the fleet. `None` stands for all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub members: Option<BTreeSet<String>>,
    pub namespaces: Option<BTreeSet<String>>,
}

/// Which objects a request is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    /// An object is in at least one of these, so an empty list matches nothing.
    pub scopes: Vec<Scope>,
    /// An object meets all of these.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    NameIn(BTreeSet<String>),
    NameContains(String),
    /// Unix seconds, inclusive.
    CreatedSince(i64),
    /// Unix seconds, exclusive.
    CreatedBefore(i64),
    /// The controlling owner has one of these UIDs.
    OwnedBy(BTreeSet<String>),
    Label(String, Test),
    Field(Path, Test),
    /// Tests the first text at these paths that is not empty, or else the empty string.
    FirstField(Vec<Path>, Test),
    /// Some container has this image.
    Image(Image),
}

/// A test of the values found at a label or path. A path through `[]` can find several.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Exists,
    Missing,
    /// Some value is one of these, compared as text.
    In(BTreeSet<String>),
    /// No value is one of these, which also holds when there is none.
    NotIn(BTreeSet<String>),
    GreaterThan(i64),
    LessThan(i64),
    /// Some value fits the pattern.
    Matches(Pattern),
    /// No value does, which also holds when there is none.
    MatchesNot(Pattern),
}

/// A way into an object, such as `spec.containers[].image`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
    /// Every element of an array.
    Each,
    /// The elements of an array that have this text at this path.
    Where(Path, String),
}

/// One level of a sort. Ties after the last level break by [`Key`].
#[derive(Clone, Debug, PartialEq)]
pub struct Sort {
    pub key: SortKey,
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SortKey {
    Member,
    Namespace,
    Name,
    Created,
    Revision,
    Field(Path),
}
