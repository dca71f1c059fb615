//! Decides whether history can answer for a time, and what the reader should know about its gaps.

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderValue;
use jiff::Timestamp;
use moorline_core::text::some_of;
use moorline_query::Scope;
use moorline_store::history::{self, Stretch, Usage, time_of};

use crate::call::Call;
use crate::error::ApiError;
use crate::plan::Part;
use crate::reply::Response;

const MOMENT_HEADER: &str = "x-moorline-at";
/// How many types a warning names.
const MAX_NAMED: usize = 3;

/// What history has of one type, in the members that a request is about.
pub struct Coverage {
    /// What it is called.
    pub what: String,
    /// Nothing earlier is kept.
    pub horizon: u64,
    /// When each member was in step, in order. The last stretch of one that still is has no end.
    members: BTreeMap<String, Vec<Stretch>>,
    /// The members that no longer have it.
    lost_by: BTreeSet<String>,
}

impl Coverage {
    /// The error is for storage that fails. The inner one says why the type has no history.
    pub async fn of(
        call: &Call,
        part: &Part,
        usages: &[Usage],
    ) -> Result<Result<Self, String>, ApiError> {
        let history = &call.state.history;
        let id = &part.info.id;
        let limits = match history.limits_of(&part.info) {
            Ok(limits) => limits,
            Err(why) => return Ok(Err(why.to_string())),
        };
        let usage = usages.iter().find(|it| it.resource_type == id.into());
        let horizon = usage.map_or(0, |it| it.horizon.unwrap_or(u64::MAX));
        let mut stored = history.in_step(id).await?;
        let fleet = call.state.fleet.members();
        let mut lost_by = BTreeSet::new();
        let members = fleet.iter().filter(|(name, _)| part.filter.admits_member(name)).filter_map(
            |(name, member)| {
                let present = match member.streams.get(id) {
                    Some(stream) => stream.in_step_since(),
                    None => {
                        call.former.of(name).find(|it| it.id == *id)?;
                        lost_by.insert(name.clone());
                        None
                    }
                };
                let mut stretches = stored.remove(name).unwrap_or_default();
                stretches.extend(
                    present.map(|since| Stretch { since: history::millis(since), until: u64::MAX }),
                );
                Some((name.clone(), joined(stretches)))
            },
        );
        let horizon = horizon.max(history::now().saturating_sub(limits.age));
        let members = members.collect();
        Ok(Ok(Self { what: id.qualified_name(), horizon, members, lost_by }))
    }

    /// The earliest time that can be answered for. It is in the future while there is none.
    pub fn beginning(&self) -> u64 {
        let firsts =
            self.members.values().map(|all| all.first().map_or(u64::MAX, |first| first.since));
        firsts.min().unwrap_or(0).max(self.horizon)
    }

    pub fn members(&self) -> impl Iterator<Item = &String> {
        self.members.keys()
    }

    /// Each gap that lies in this time, after the member's history began. One that lasts has no end.
    pub fn outages(&self, asked: Stretch) -> impl Iterator<Item = (&String, Stretch)> {
        self.members.iter().flat_map(move |(member, stretches)| {
            let ends = stretches.iter().skip(1).map(|next| next.since).chain([u64::MAX]);
            let gaps = stretches
                .iter()
                .zip(ends)
                .map(|(before, until)| Stretch { since: before.until, until });
            gaps.filter(move |gap| gap.since < asked.until && asked.since < gap.until)
                .map(move |gap| (member, gap))
        })
    }

    pub fn is_lost_by(&self, member: &str) -> bool {
        self.lost_by.contains(member)
    }

    /// A warning for each of the [`Self::outages`].
    pub fn gaps(&self, asked: Stretch) -> impl Iterator<Item = String> {
        self.outages(asked).map(|(member, gap)| {
            let since = time_of(gap.since);
            match gap.until {
                u64::MAX if self.is_lost_by(member) => {
                    format!("member {member} no longer has {} in the mirror, since {since:.0}", self.what)
                }
                u64::MAX => format!("member {member} may be out of step since {since:.0}; what has changed there since is missing"),
                until => format!(
                    "member {member} may have been out of step from {since:.0} to {:.0}; what changed there then shows late, or not at all",
                    time_of(until)
                ),
            }
        })
    }

    /// The members whose history begins after a time, each with when it does.
    pub fn late_members(&self, time: u64) -> impl Iterator<Item = (&String, u64)> {
        self.members.iter().filter_map(move |(member, stretches)| {
            let since = stretches.first().map_or(u64::MAX, |first| first.since);
            (since > time).then_some((member, since))
        })
    }
}

/// The histories that begin too late for a question. Many types begin together, so they share a warning.
///
/// The outer key is the member, and whether the history has begun by now. Under it is the beginning of each type.
#[derive(Default)]
pub struct LateHistories(BTreeMap<(Option<String>, bool), BTreeMap<String, u64>>);

impl LateHistories {
    /// `member` is None if the history of this type begins too late in every member.
    pub fn add(&mut self, what: &str, member: Option<&String>, beginning: u64) {
        let has_begun = beginning <= history::now();
        self.0.entry((member.cloned(), has_begun)).or_default().insert(what.into(), beginning);
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|((member, _), types)| {
            let place = member.as_ref().map(|it| format!(" in member {it}")).unwrap_or_default();
            let what = format!("{}{place}", some_of(types.keys(), MAX_NAMED));
            let (first, last) = types.values().min().zip(types.values().max())?;
            let described = describe_beginning(&what, *last);
            let is_spread = *last <= history::now() && first.div_ceil(1000) != last.div_ceil(1000);
            Some(if is_spread { format!("{described} at the latest") } else { described })
        })
    }
}

pub fn describe_beginning(what: &str, time: u64) -> String {
    match time > history::now() {
        true => format!("the history of {what} has not begun yet"),
        false => format!("the history of {what} begins at {}", time_of(time.div_ceil(1000) * 1000)),
    }
}

pub fn joined(mut stretches: Vec<Stretch>) -> Vec<Stretch> {
    stretches.sort_unstable();
    stretches.dedup_by(|next, kept| {
        let overlaps = next.since <= kept.until;
        if overlaps {
            kept.until = kept.until.max(next.until);
        }
        overlaps
    });
    stretches
}

pub async fn usages(call: &Call) -> Result<Vec<Usage>, ApiError> {
    let history = &call.state.history;
    Ok(if history.is_supported() { history.usages().await? } else { Vec::new() })
}

/// Makes these parts about a past time, and returns the warnings. A part with no history then is dropped, unless that
/// would drop all.
pub async fn go_back(
    call: &Call,
    parts: &mut Vec<Part>,
    at: Timestamp,
) -> Result<Vec<String>, ApiError> {
    let time = history::millis(at);
    let usages = usages(call).await?;
    let mut warnings = BTreeSet::new();
    let mut late = LateHistories::default();
    let mut refusals = Vec::new();
    for mut part in std::mem::take(parts) {
        let coverage = match Coverage::of(call, &part, &usages).await? {
            Ok(coverage) if coverage.beginning() <= time => coverage,
            Ok(coverage) => {
                late.add(&coverage.what, None, coverage.beginning());
                refusals.push((
                    coverage.beginning(),
                    describe_beginning(&coverage.what, coverage.beginning()),
                ));
                continue;
            }
            Err(why) => {
                warnings.insert(format!("{why}, so those are left out"));
                refusals.push((u64::MAX, why));
                continue;
            }
        };
        let mut members: BTreeSet<_> = coverage.members().cloned().collect();
        for (member, beginning) in coverage.late_members(time) {
            members.remove(member);
            late.add(&coverage.what, Some(member), beginning);
        }
        warnings.extend(coverage.gaps(Stretch { since: time, until: time }));
        part.past = Some(call.state.history.past(&part.info, members.iter(), time));
        part.filter.restrict(&[Scope { members: Some(members), namespaces: None }]);
        parts.push(part);
    }
    if let Some((_, why)) = refusals.iter().min().filter(|_| parts.is_empty()) {
        return Err(ApiError::bad_request(format!("cannot answer for {at}: {why}")));
    }
    warnings.extend(late.warnings().map(|why| format!("{why}, so those are left out")));
    Ok(warnings.into_iter().collect())
}

/// Says which moment an answer is about.
pub fn stamped(mut response: Response, at: Option<Timestamp>) -> Response {
    if let Some(value) = at.and_then(|at| HeaderValue::try_from(at.to_string()).ok()) {
        response.headers_mut().insert(MOMENT_HEADER, value);
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_types_share_a_warning_that_names_them_and_their_member() {
        let mut late = LateHistories::default();
        for (second, what) in (1..).zip(["a", "b", "c", "d", "e"]) {
            late.add(what, None, second * 1000);
        }
        late.add("secrets", Some(&"west".into()), u64::MAX);
        let want = [
            "the history of a; b; c; and 2 more begins at 1970-01-01T00:00:05Z at the latest",
            "the history of secrets in member west has not begun yet",
        ];
        assert_eq!(Vec::from_iter(late.warnings()), want);
    }
}
