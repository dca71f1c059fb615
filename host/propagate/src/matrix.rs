//! Templates against members, with how each stands in each. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_core::condition;
use moorline_core::id::Id;
use moorline_hub::deliveries::{MatrixQuery, Window};
use moorline_rules::bundle::named_by;
use moorline_rules::kinds::Health;
use serde::Serialize;

use crate::bind::{HEALTHY, SCHEDULED, SYNCED, obstacle_of};
use crate::binding::{self, Binding, MemberStatus};
use crate::members::Reachability;
use crate::snapshot::Snapshot;
use crate::status::Stamp;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Matrix {
    items: Vec<Row>,
    total: usize,
    troubled: usize,
    /// The window on the members that any of these rows is in.
    members: Vec<String>,
    total_members: usize,
    snapshot: Option<Stamp>,
    /// Why the rows may not be about the hub as it is now.
    stale: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    object: Id,
    api_version: String,
    problem: Option<String>,
    /// Of all its members, also those outside the window.
    states: BTreeMap<State, usize>,
    cells: BTreeMap<String, Cell>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cell {
    state: State,
    up_to_date: bool,
    health: Health,
    replicas: Option<u32>,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Failed,
    Unhealthy,
    Unreachable,
    Held,
    Leaving,
    Applying,
    Progressing,
    Healthy,
}

/// `holders` gives the members that have a Work of a template.
pub fn of(
    mut bindings: Vec<(Id, Arc<Binding>)>,
    holders: impl Fn(&Id) -> Vec<String>,
    snapshot: &Snapshot,
    query: &MatrixQuery<'_>,
) -> Matrix {
    let wanted = query.contains.to_lowercase();
    let bundles = bindings.iter().map(|(id, _)| id).filter(|id| id.is_bundle());
    let bundles: BTreeSet<_> =
        bundles.filter(|id| (query.may_see)(id)).map(|id| id.name.to_string()).collect();
    bindings.retain(|(id, binding)| {
        let claim = binding::claim(&binding.metadata).filter(|_| !id.is_bundle());
        let bundle = claim.and_then(|(_, name)| named_by(name));
        // A Bundle's row stands for its objects, unless it is gone or hidden, or they are searched for.
        let is_listed = match query.bundle {
            Some(_) => bundle == query.bundle,
            None => !wanted.is_empty() || bundle.is_none_or(|name| !bundles.contains(name)),
        };
        is_listed && (query.may_see)(id) && id.to_string().to_lowercase().contains(&wanted)
    });
    let troubled = bindings.iter().filter(|(_, it)| problem_of(it).is_some()).count();
    bindings.retain(|(_, it)| !query.only_troubled || problem_of(it).is_some());
    // By name alone, so that no row jumps while it rolls out.
    bindings.sort_by_cached_key(|(id, _)| {
        (!id.is_bundle(), id.namespace.clone(), id.name.clone(), id.clone())
    });
    let mut items = Vec::from_iter(
        within(bindings.iter(), query.rows).map(|(id, it)| row(id, it, holders(id), snapshot)),
    );
    let cells = items.iter().flat_map(|row| &row.cells);
    let shown = cells.filter(|(name, cell)| {
        name.contains(query.member) && (!query.only_troubled || cell.state != State::Healthy)
    });
    let all: BTreeSet<_> = shown.map(|(name, _)| name.clone()).collect();
    let members = Vec::from_iter(within(all.iter(), query.members).cloned());
    items
        .iter_mut()
        .for_each(|row| row.cells.retain(|name, _| members.binary_search(name).is_ok()));
    Matrix {
        items,
        total: bindings.len(),
        troubled,
        members,
        total_members: all.len(),
        snapshot: snapshot.stamp.clone(),
        stale: snapshot.stale_reason.as_ref().map(ToString::to_string),
    }
}

fn within<T>(all: impl Iterator<Item = T>, window: Window) -> impl Iterator<Item = T> {
    all.skip(window.offset).take(window.limit)
}

fn complaint<'a>(binding: &'a Binding, kind: &str) -> Option<&'a str> {
    let unmet = condition::find(&binding.status.conditions, kind).filter(|it| it.status == "False");
    unmet.map(|it| it.message.as_str())
}

fn problem_of(binding: &Binding) -> Option<String> {
    let mut members = binding.status.aggregated_status.iter();
    let refused = members.find(|it| !it.applied_message.is_empty());
    let stuck =
        obstacle_of(binding).filter(|(obstacle, _)| obstacle.is_stuck()).map(|(_, why)| why);
    match refused {
        Some(it) => Some(format!("{}: {}", it.cluster_name, it.applied_message)),
        None => stuck
            .or([SCHEDULED, SYNCED, HEALTHY].into_iter().find_map(|kind| complaint(binding, kind)))
            .map(String::from),
    }
}

fn row(id: &Id, binding: &Binding, holders: Vec<String>, snapshot: &Snapshot) -> Row {
    let statuses = &binding.status.aggregated_status;
    // The condition starts with the hold of the template as a whole, or else with the name of a held member.
    let held = complaint(binding, SYNCED);
    let held_member = held.and_then(|why| why.split_once(": "));
    let held_member = held_member.filter(|(name, _)| snapshot.members.contains_key(*name));
    let hold = held
        .filter(|_| held_member.is_none() && statuses.iter().all(|it| it.held_message.is_empty()));
    let mut cells = BTreeMap::new();
    for status in statuses {
        let name = &status.cluster_name;
        let outage = match snapshot.members.get(name).map(|it| &it.reachability) {
            Some(Reachability::Down(why) | Reachability::Unknown(why)) => Some(why.as_str()),
            _ => None,
        };
        let (state, message) = state_of(status, outage, hold);
        let replicas = binding.spec.target(name).and_then(|it| it.replicas);
        let MemberStatus { up_to_date, health, .. } = *status;
        cells.insert(
            name.clone(),
            Cell { state, up_to_date, health, replicas, message: message.into() },
        );
    }
    // The binding of a template that has gone keeps its targets, and loses their statuses.
    let has_gone = statuses.is_empty() && !binding.status.conditions.is_empty();
    let unwanted =
        holders.into_iter().filter(|name| has_gone || binding.spec.target(name).is_none());
    let tasks = &binding.spec.graceful_eviction_tasks;
    for name in tasks.iter().map(|task| task.from_cluster.clone()).chain(unwanted) {
        let task = tasks.iter().find(|task| task.from_cluster == name);
        let why = held_member.filter(|(held, _)| *held == name).map(|(_, why)| why);
        let message = why.or(task.map(|task| task.message.as_str()));
        cells.entry(name).or_insert_with(|| Cell {
            state: State::Leaving,
            up_to_date: false,
            health: Health::Unknown,
            replicas: task.and_then(|task| task.replicas),
            message: message.unwrap_or("it is to be withdrawn").into(),
        });
    }
    let is_about_placement =
        obstacle_of(binding).is_some() || complaint(binding, SCHEDULED).is_some();
    let problem = problem_of(binding)
        .map(|own| worst_of(&cells).filter(|_| !is_about_placement).unwrap_or(own));
    let mut states = BTreeMap::new();
    cells.values().for_each(|cell| *states.entry(cell.state).or_default() += 1);
    let api_version = binding.spec.resource.api_version.to_string();
    Row { object: id.clone(), api_version, problem, states, cells }
}

/// A binding's conditions repeat one reason for each of many members.
fn worst_of(cells: &BTreeMap<String, Cell>) -> Option<String> {
    let (name, worst) = cells.iter().min_by_key(|(_, cell)| cell.state)?;
    let others = cells.values().filter(|cell| cell.state == worst.state).count() - 1;
    let more = if others > 0 { format!(" and {others} more") } else { String::new() };
    let message = Some(&worst.message).filter(|it| !it.is_empty());
    Some(format!(
        "{name}{more}: {}",
        if worst.state == State::Unreachable { "not reachable" } else { message? }
    ))
}

fn state_of<'a>(
    status: &'a MemberStatus,
    outage: Option<&'a str>,
    hold: Option<&'a str>,
) -> (State, &'a str) {
    let health = status.health_message.as_deref().unwrap_or_default();
    match (outage, hold, status.health) {
        (Some(why), ..) => (State::Unreachable, why),
        _ if !status.applied_message.is_empty() => (State::Failed, &status.applied_message),
        (.., Health::Unhealthy) => (State::Unhealthy, health),
        _ if !status.held_message.is_empty() => (State::Held, &status.held_message),
        (_, Some(why), _) => (State::Held, why),
        _ if !status.up_to_date => (State::Applying, ""),
        (.., Health::Healthy) => (State::Healthy, health),
        (.., Health::Unknown) => (State::Progressing, health),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_healthy_only_with_the_present_version_in_a_member_that_answers() {
        let good =
            MemberStatus { up_to_date: true, health: Health::Healthy, ..MemberStatus::default() };
        let behind = MemberStatus { up_to_date: false, ..good.clone() };
        for (status, outage, hold, want) in [
            (good.clone(), None, None, State::Healthy),
            (good.clone(), Some("down"), None, State::Unreachable),
            (good.clone(), None, Some("frozen"), State::Held),
            (MemberStatus { health: Health::Unknown, ..good }, None, None, State::Progressing),
            (
                MemberStatus { applied_message: "refused".into(), ..behind.clone() },
                None,
                None,
                State::Failed,
            ),
            (
                MemberStatus { held_message: "wave".into(), ..behind.clone() },
                None,
                None,
                State::Held,
            ),
            (behind, None, None, State::Applying),
        ] {
            assert_eq!(state_of(&status, outage, hold).0, want);
        }
    }
}
