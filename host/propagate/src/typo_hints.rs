//! Finds the names in policies that are no member's, but nearly. It does no I/O.
//!
//! A policy may name a member that has yet to join, so such a name is no error.

use moorline_core::text;

use crate::members::Members;
use crate::policies::{Overrides, Propagations, title};

/// A line for each.
pub fn in_policies<'a>(
    propagations: &'a Propagations,
    overrides: &'a Overrides,
    members: &'a Members,
) -> impl Iterator<Item = String> {
    let overrides = overrides.0.iter();
    let policies = propagations
        .0
        .iter()
        .map(|(name, one)| ("propagation", name, one.policy.spec.member_names()))
        .chain(overrides.map(|(name, one)| ("override", name, one.policy.spec.member_names())));
    policies.flat_map(|(kind, (namespace, name), lists)| {
        let typos = lists.iter().flat_map(|list| {
            unknown(list, members).filter_map(|typed| {
                let unnamed = members.keys().filter(|name| !list.contains(name));
                Some((typed, text::nearest(typed, unnamed)?))
            })
        });
        let lines = typos.map(|(typed, meant)| {
            let title = title(namespace, name);
            format!("the {kind} policy {title} names `{typed}`, which is no member; did you mean `{meant}`?")
        });
        lines.collect::<Vec<_>>()
    })
}

/// What one of the lists has in place of `member`.
pub fn for_member<'a>(
    member: &String,
    lists: &[Vec<&'a String>],
    members: &Members,
) -> Option<&'a String> {
    let mut lacking = lists.iter().filter(|list| !list.contains(&member));
    lacking.find_map(|list| {
        unknown(list, members).find(|typed| text::nearest(typed, [member]).is_some())
    })
}

fn unknown<'a>(list: &[&'a String], members: &Members) -> impl Iterator<Item = &'a String> {
    list.iter().copied().filter(|name| !members.contains_key(*name))
}
