//! Which filters each stored object has been through, so that none is missed and none runs twice.
//!
//! The checkpoint has the sets of filters that are in use, and each object's stamp names its set.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Past this, the objects of the earliest set count as having only the common filters.
const MAX_SETS: usize = 16;
const TAG_SEPARATOR: char = '|';

/// What it takes to filter stored objects again without their member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filtered {
    /// The marks of the filters that every stored object has been through.
    pub by: Vec<String>,
    /// All marks of each group of objects, while groups differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sets: Vec<Vec<String>>,
    /// The member's.
    pub labels: BTreeMap<String, String>,
}

/// The marks of the filters that one object has been through.
#[derive(Debug, PartialEq)]
pub struct FilterSet {
    pub marks: Vec<String>,
    tag: String,
}

impl Filtered {
    /// For when all objects have been through the same filters.
    pub fn new(by: Vec<String>, labels: BTreeMap<String, String>) -> Self {
        Self { by, sets: Vec::new(), labels }
    }

    pub fn sets(&self) -> &[Vec<String>] {
        if self.sets.is_empty() { std::slice::from_ref(&self.by) } else { &self.sets }
    }

    /// For when objects may also have one of these sets.
    pub fn including(&self, more: &[Vec<String>]) -> Self {
        self.with_sets([self.sets(), more].concat())
    }

    /// For when each object has also been through those of these filters that it lacked.
    pub fn extended(&self, marks: &[String]) -> Self {
        let extended = self.with_sets(self.sets().iter().map(|set| union(set, marks)).collect());
        Self { by: union(&self.by, marks), ..extended }
    }

    fn with_sets(&self, all: Vec<Vec<String>>) -> Self {
        let mut by = self.by.clone();
        by.retain(|mark| all.iter().all(|set| set.contains(mark)));
        let mut sets = Vec::new();
        for set in all.into_iter().rev() {
            if !sets.contains(&set) && sets.len() < MAX_SETS {
                sets.insert(0, set);
            }
        }
        if sets == [by.as_slice()] {
            sets.clear();
        }
        Self { by, sets, labels: self.labels.clone() }
    }

    /// Each set, and last the common filters, which hold for a stamp that names no set.
    pub fn filter_sets(&self) -> impl Iterator<Item = FilterSet> {
        self.sets.iter().chain([&self.by]).cloned().map(FilterSet::new)
    }
}

impl FilterSet {
    pub fn new(marks: Vec<String>) -> Self {
        Self { tag: hex::encode(&Sha256::digest(marks.join(","))[..4]), marks }
    }

    pub fn extended(&self, marks: &[String]) -> Self {
        Self::new(union(&self.marks, marks))
    }

    pub fn is_named_by(&self, stamp: &str) -> bool {
        stamp.rsplit_once(TAG_SEPARATOR).is_some_and(|(_, tag)| tag == self.tag)
    }

    /// The stamp, naming this set.
    pub fn tag(&self, stamp: &str) -> String {
        format!("{}{TAG_SEPARATOR}{}", untagged(stamp), self.tag)
    }
}

pub fn untagged(stamp: &str) -> &str {
    stamp.rsplit_once(TAG_SEPARATOR).map_or(stamp, |(rest, _)| rest)
}

fn union(set: &[String], more: &[String]) -> Vec<String> {
    set.iter().chain(more.iter().filter(|mark| !set.contains(mark))).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marks(letters: &str) -> Vec<String> {
        letters.chars().map(String::from).collect()
    }

    fn marks_of(filtered: &Filtered, written_with: &str) -> String {
        let stamp = FilterSet::new(marks(written_with)).tag("7 uid");
        let named = filtered.filter_sets().find(|set| set.is_named_by(&stamp));
        named.map_or(filtered.by.concat(), |set| set.marks.concat())
    }

    #[test]
    fn each_object_keeps_its_own_filters_through_lists_that_break_off() {
        let all = Filtered::new(marks("fg"), BTreeMap::new());
        assert_eq!(all.including(&[marks("fg")]), all);
        let mixed = all.including(&[marks("fh")]).including(&[marks("fg")]);
        assert_eq!(["fg", "fh", "x"].map(|it| marks_of(&mixed, it)), ["fg", "fh", "f"]);
        let done = mixed.extended(&marks("g"));
        assert_eq!(["fg", "fhg", "x"].map(|it| marks_of(&done, it)), ["fg", "fhg", "fg"]);
    }

    #[test]
    fn a_set_that_is_forgotten_counts_as_the_common_filters() {
        let first = Filtered::new(marks("fg"), BTreeMap::new());
        let mixed = ('A'..='Z').fold(first, |it, mark| it.including(&[marks(&format!("f{mark}"))]));
        assert_eq!(mixed.sets().len(), MAX_SETS);
        assert_eq!(["fg", "fZ"].map(|it| marks_of(&mixed, it)), ["f", "fZ"]);
    }
}
