//! Decides how a search finds its rows. It knows no SQL.
//!
//! A database's own planner cannot know that one label value is rare and another is on every pod. So each way in is
//! probed, by counting its rows up to [`FEW`], and the narrowest is taken.

use std::collections::BTreeSet;

use moorline_sdk::storage::{Key, Scope};

/// Up to this many rows are quicker to fetch and sort than to look for in key order.
pub const FEW: u64 = 4000;

/// Up to this many names are quicker to look up in each namespace than to look for among all keys.
pub const FEW_NAMES: usize = 8;

/// Where the candidate rows come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// The index of keys.
    Keys,
    /// The postings of the term test at this index of the conditions.
    Postings(usize),
    /// The index of keys, entered in each namespace for the names at this index of the conditions.
    Names(usize),
}

/// Chooses among the probed sources. `stops_early` is for a page in key order, which ends once it is full.
pub fn choose(probed: &[(Source, u64)], stops_early: bool) -> Source {
    let narrowest = probed.iter().min_by_key(|(source, rows)| (*rows, *source == Source::Keys));
    match narrowest {
        Some(&(source, rows)) if rows < FEW || !stops_early => source,
        _ => Source::Keys,
    }
}

/// A stretch of key order that an index can seek to.
#[derive(Debug, PartialEq)]
pub enum Range<'a> {
    /// Every key, or every key after this one.
    After(Option<&'a Key>),
    /// The names after this key's, in its namespace.
    RestOfNamespace(&'a Key),
    /// One member's namespaces: all, or all after this one.
    Member(&'a str, Option<&'a str>),
    /// These namespaces of one member.
    Namespaces(&'a str, BTreeSet<&'a str>),
}

pub fn covers_everything(scopes: &[Scope]) -> bool {
    scopes.iter().any(|scope| scope.members.is_none() && scope.namespaces.is_none())
}

/// The ranges, in order, that hold exactly the keys in `scopes` after `after`. `members` are all there are, sorted.
pub fn ranges<'a>(
    scopes: &'a [Scope],
    members: &'a [String],
    after: Option<&'a Key>,
) -> Vec<Range<'a>> {
    if covers_everything(scopes) {
        return vec![Range::After(after)];
    }
    let mut ranges = Vec::new();
    for member in members.iter().filter(|&member| after.is_none_or(|after| *member >= after.member))
    {
        let applying = scopes
            .iter()
            .filter(|scope| scope.members.as_ref().is_none_or(|list| list.contains(member)));
        let namespaces = union(applying.map(|scope| &scope.namespaces));
        let resume = after.filter(|after| after.member == *member);
        let is_open =
            |key: &&Key| namespaces.as_ref().is_none_or(|list| list.contains(&*key.namespace));
        ranges.extend(resume.filter(is_open).map(Range::RestOfNamespace));
        let passed = resume.map(|key| &*key.namespace);
        match namespaces {
            None => ranges.push(Range::Member(member, passed)),
            Some(mut list) => {
                list.retain(|&namespace| Some(namespace) > passed);
                ranges.extend((!list.is_empty()).then_some(Range::Namespaces(member, list)));
            }
        }
    }
    ranges
}

/// Joins lists, of which `None` stands for all.
pub fn union<'a>(
    lists: impl Iterator<Item = &'a Option<Vec<String>>>,
) -> Option<BTreeSet<&'a str>> {
    let lists: Option<Vec<_>> = lists.map(Option::as_ref).collect();
    Some(lists?.into_iter().flatten().map(String::as_str).collect())
}

#[cfg(test)]
mod tests {
    use super::Source::{Keys, Names, Postings};
    use super::*;

    #[test]
    fn the_narrowest_source_drives_unless_a_scan_can_stop_early() {
        for (case, probed, stops_early, want) in [
            ("no term test", vec![], true, Keys),
            ("a rare label", vec![(Postings(0), FEW), (Postings(1), 3)], true, Postings(1)),
            ("a page of a common label", vec![(Postings(0), FEW)], true, Keys),
            (
                "a count of a common label",
                vec![(Keys, FEW), (Postings(0), FEW)],
                false,
                Postings(0),
            ),
            ("a name and a common label", vec![(Names(0), 50), (Postings(1), 51)], true, Names(0)),
            ("a page of a name that is everywhere", vec![(Names(0), FEW)], true, Keys),
            ("a small namespace", vec![(Keys, 9), (Postings(0), 90)], false, Keys),
        ] {
            assert_eq!(choose(&probed, stops_early), want, "{case}");
        }
    }

    #[test]
    fn ranges_resume_inside_a_namespace_and_leave_out_what_is_behind() {
        let list = |names: &[&str]| Some(names.iter().map(|&name| name.into()).collect());
        let scopes = [
            Scope { members: None, namespaces: list(&["z", "x", "y"]) },
            Scope { members: list(&["c"]), namespaces: None },
        ];
        let members = ["a", "b", "c"].map(String::from);
        let after = Key { member: "b".into(), namespace: "y".into(), name: "n".into() };
        let want = [
            Range::RestOfNamespace(&after),
            Range::Namespaces("b", ["z"].into()),
            Range::Member("c", None),
        ];
        assert_eq!(ranges(&scopes, &members, Some(&after)), want);
    }
}
