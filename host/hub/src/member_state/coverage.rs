//! Decides whether a read of one type may be answered, and with which warnings.
//!
//! A client takes a list for the whole truth. So one that would be empty only because nothing has been listed yet, or
//! would lack objects that storage has lost and is about to get back, is refused. Any other gap gets a warning: one
//! member must not keep the rest from being read.

use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, ResourceType};

use super::{Member, Phase, State};

const MAX_WARNINGS: usize = 8;

#[derive(Debug)]
pub struct Coverage {
    pub info: Arc<ResourceInfo>,
    /// The members that the type is mirrored from.
    pub members: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Missing {
    /// None of these members has the type mirrored.
    Unknown,
    /// Ask again later.
    NotReady(String),
}

pub fn of<'a>(
    resource: &ResourceType,
    members: impl Iterator<Item = (&'a String, &'a Member)>,
) -> Result<Coverage, Missing> {
    let mut info = None;
    let mut mirrored = Vec::new();
    let mut warnings = Vec::new();
    let mut any_listed = false;
    let mut any_discovered = false;
    let mut any_coming = false;
    let mut first_gap = None;
    for (name, member) in members {
        let stream = member.streams.get(resource);
        let is_known = has_known_types(member);
        any_discovered |= is_known;
        if stream.is_none() && is_known {
            continue;
        }
        if let Some(stream) = stream {
            info.get_or_insert_with(|| stream.info.clone());
            mirrored.push(name.clone());
        }
        let trouble = trouble(member, stream.map(|stream| &stream.phase));
        if stream.is_some_and(|stream| stream.listed) {
            any_listed = true;
            warnings.extend(
                trouble.map(|trouble| {
                    format!("member {name} {trouble}; its objects may be out of date")
                }),
            );
            continue;
        }
        let what = resource.qualified_name();
        let gap = match trouble {
            Some(trouble) => format!("member {name} {trouble}; its {what} have not been listed"),
            None => format!("the {what} of member {name} are still being listed"),
        };
        if trouble.is_none() && member.refilling {
            return Err(Missing::NotReady(gap));
        }
        any_coming |= trouble.is_none();
        first_gap.get_or_insert_with(|| gap.clone());
        warnings.push(gap);
    }
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.split_off(MAX_WARNINGS - 1).len();
        warnings.push(format!(
            "{more} more members are incomplete or out of date; see `moorline status`"
        ));
    }
    match (info, first_gap) {
        (Some(info), _) if any_listed => Ok(Coverage { info, members: mirrored, warnings }),
        (info, Some(gap)) if info.is_some() || any_coming || !any_discovered => {
            Err(Missing::NotReady(gap))
        }
        _ => Err(Missing::Unknown),
    }
}

/// The members that may have objects of a type which storage lacks. None while one of them is about to be listed.
pub fn unlisted<'a>(
    resource: &ResourceType,
    members: impl Iterator<Item = (&'a String, Option<&'a Member>)>,
) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for (name, member) in members {
        let member = member?;
        let stream = member.streams.get(resource);
        let is_known = has_known_types(member);
        if !stream.map_or(is_known, |stream| stream.listed) {
            trouble(member, stream.map(|stream| &stream.phase))?;
            names.push(name.clone());
        }
    }
    Some(names)
}

/// Whether the lack of a stream means that the type is not mirrored from it.
fn has_known_types(member: &Member) -> bool {
    member.discovered || !member.streams.is_empty()
}

/// Gives no causes: they are for those who may read the member's status.
fn trouble(member: &Member, phase: Option<&Phase>) -> Option<&'static str> {
    match (&member.state, phase) {
        (State::Stale, _) => Some("is no longer configured"),
        (State::Invalid(_), _) => Some("has an invalid configuration"),
        (State::Held, _) => Some("is not being synced"),
        (State::Purging, _) => Some("is being removed"),
        (State::Unhealthy(_), _) => Some("is unhealthy"),
        (_, Some(Phase::Failed { .. } | Phase::Stopped { .. })) => {
            Some("is not syncing this resource")
        }
        (_, Some(Phase::Filtering(_))) => Some("has objects that a filter fails on"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::member_state::Stream;

    fn pods() -> ResourceType {
        ResourceType::new("", "v1", "pods")
    }

    /// Such as `down listed`.
    fn member(traits: &str) -> Member {
        let stream = Stream::new(
            Arc::new(ResourceInfo::plain(pods(), "Pod", true)),
            traits.contains("listed"),
        );
        let has_stream = traits.contains("list");
        Member {
            state: if traits.contains("down") {
                State::Unhealthy("refused".into())
            } else {
                State::Healthy
            },
            discovered: has_stream || traits.contains("without"),
            refilling: traits.contains("lost"),
            streams: has_stream.then(|| (pods(), stream)).into_iter().collect(),
            ..Member::default()
        }
    }

    #[test]
    fn a_member_has_refilled_once_its_last_list_is_in() {
        let mut lost = member("lost listing");
        let nodes = ResourceType::new("", "v1", "nodes");
        lost.streams.insert(nodes.clone(), lost.streams[&pods()].clone());
        lost.note_listed(&pods());
        assert!(lost.refilling);
        lost.note_listed(&nodes);
        assert!(!lost.refilling);
    }

    #[test]
    fn a_list_is_refused_only_when_it_would_mislead() {
        for (fleet, want) in [
            (&["listed", "without"][..], "0 warnings"),
            (&["listed", "down listed"], "1 warnings"),
            (&["listed", "listing", "new"], "2 warnings"),
            (&["listed", "down lost"], "1 warnings"),
            (&["listed", "lost listing"], "not ready"),
            (&["listed", "lost new"], "not ready"),
            (&["listing"], "not ready"),
            (&["down"], "not ready"),
            (&["without", "new"], "not ready"),
            (&["without", "down"], "unknown"),
            (&[], "unknown"),
            (&["down listed"; 20], "8 warnings"),
        ] {
            let members: Vec<_> =
                fleet.iter().map(|&traits| (traits.to_owned(), member(traits))).collect();
            let answer = match of(&pods(), members.iter().map(|(name, member)| (name, member))) {
                Ok(coverage) => format!("{} warnings", coverage.warnings.len()),
                Err(Missing::NotReady(_)) => "not ready".into(),
                Err(Missing::Unknown) => "unknown".into(),
            };
            assert_eq!(answer, want, "{fleet:?}");
        }
    }
}
