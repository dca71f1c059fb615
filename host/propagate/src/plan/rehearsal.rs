//! `moorline plan --without`: runs the host's own passes with some members taken to have been down for long.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, ensure};
use moorline_core::condition;
use moorline_core::id::Id;
use moorline_core::text::{nearest, printable};
use moorline_rules::availability::FleetAvailability;
use moorline_rules::member::{Readiness, Traits};
use moorline_rules::schedule::Target;
use serde::Serialize;

use super::dry_run::DryRun;
use crate::bind::{Obstacle, SCHEDULED, describe_targets, obstacle_of};
use crate::binding::{Binding, is_claimed_by_bundle};
use crate::kinds::may_run;
use crate::members::{Members, Reachability};

pub enum Losses {
    /// Each is a member's name, or `KEY=VALUE`.
    Together(Vec<String>),
    Each,
}

#[derive(Serialize)]
pub struct Rehearsal {
    pub losses: Vec<Loss>,
    /// What may make the result wrong.
    pub errors: Vec<String>,
    #[serde(skip)]
    is_table: bool,
}

#[derive(Serialize)]
pub struct Loss {
    pub without: Vec<String>,
    pub templates: Vec<Effect>,
}

/// What becomes of one template or Bundle that a lost member has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    pub object: Id,
    pub outcome: Fate,
    pub before: Vec<Target>,
    pub after: Vec<Target>,
    /// Why it does not move, or what its move waits for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Moves,
    NowhereToGo,
    NoFailover,
    /// Other members have a whole copy.
    Elsewhere,
}

const FATES: [(Fate, &str); 4] = [
    (Fate::Moves, "Moves"),
    (Fate::NowhereToGo, "Has nowhere to go"),
    (Fate::NoFailover, "Has no failover"),
    (Fate::Elsewhere, "Is in other members too"),
];

pub async fn run(
    dry_run: &mut DryRun,
    losses: Losses,
    max_percent: usize,
    errors: Vec<String>,
) -> Result<Rehearsal> {
    let members = dry_run.snapshot.members.clone();
    let availability = dry_run.snapshot.availability.clone();
    let bindings: BTreeMap<_, _> =
        dry_run.binder.store.index().bindings.clone().into_iter().collect();
    let works = dry_run.binder.store.works.all();
    let mut rehearsal =
        Rehearsal { losses: Vec::new(), errors, is_table: matches!(losses, Losses::Each) };
    let sets = match losses {
        Losses::Together(words) => vec![select(&members, &words)?],
        Losses::Each => members
            .iter()
            .filter(|(_, it)| !it.declared.is_read_only)
            .map(|(name, _)| vec![name.clone()])
            .collect(),
    };
    for without in sets {
        dry_run.restart_from(bindings.values().cloned().collect(), works.clone());
        suppose_lost(dry_run, &members, &availability, &without, max_percent).await;
        dry_run.settle().await?;
        let is_own = |id: &Id, it: &Binding| id.is_bundle() || !is_claimed_by_bundle(it);
        let concerned = bindings.iter().filter(|(id, it)| {
            is_own(id, it) && without.iter().any(|name| it.spec.target(name).is_some())
        });
        let templates = concerned
            .map(|(id, before)| effect(dry_run, id, before, &without, Cause::Loss))
            .collect();
        rehearsal.losses.push(Loss { without, templates });
    }
    Ok(rehearsal)
}

fn select(members: &Members, words: &[String]) -> Result<Vec<String>> {
    let fits = |word: &str, traits: &Traits| match word.split_once('=') {
        None => traits.name == word,
        Some(("region", value)) if traits.region.as_deref() == Some(value) => true,
        Some(("provider", value)) if traits.provider.as_deref() == Some(value) => true,
        Some(("zone", value)) if traits.zones.iter().any(|it| it == value) => true,
        Some((key, value)) => traits.labels.get(key).is_some_and(|it| it == value),
    };
    for word in words {
        let hint = nearest(word, members.keys())
            .map_or("see `moorline status`".into(), |it| format!("did you mean `{it}`?"));
        ensure!(
            members.values().any(|it| fits(word, &it.declared.traits)),
            "`--without {}` matches no member; {hint}",
            printable(word)
        );
    }
    let chosen =
        members.iter().filter(|(_, it)| words.iter().any(|word| fits(word, &it.declared.traits)));
    Ok(chosen.map(|(name, _)| name.clone()).collect())
}

async fn suppose_lost(
    dry_run: &mut DryRun,
    members: &Members,
    availability: &FleetAvailability,
    lost: &[String],
    max_percent: usize,
) {
    let mut members = members.clone();
    for (name, member) in &mut members {
        match &member.reachability {
            _ if lost.contains(name) => {
                member.reachability = Reachability::Down("it is lost".into())
            }
            Reachability::Up(link) => link.capacity.rewind().await,
            _ => {}
        }
    }
    let snapshot = &mut dry_run.snapshot;
    snapshot.members = Arc::new(members);
    let readiness = |name: &str| match snapshot.members[name].reachability {
        Reachability::Up(_) => Some(Readiness::Ready),
        // An agent is lost with its cluster.
        Reachability::Down(_) if !snapshot.members[name].declared.outlasts_its_agent => {
            Some(Readiness::Unreachable)
        }
        _ => Some(Readiness::Unknown),
    };
    let mut availability = availability.clone();
    snapshot.observe(&mut availability, readiness, max_percent, dry_run.binder.now());
    availability.brake.released_at = 0;
    for (_, member) in availability.members.iter_mut().filter(|(name, _)| lost.contains(name)) {
        (member.since, member.is_supposed_lost) = (0, true);
        member.taints.iter_mut().for_each(|(_, since)| *since = 0);
    }
    snapshot.availability = availability.into();
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Loss,
    /// It also moves what has no failover.
    Drain,
}

pub fn effect(
    dry_run: &DryRun,
    id: &Id,
    before: &Binding,
    lost: &[String],
    cause: Cause,
) -> Effect {
    let index = dry_run.binder.store.index();
    let after = index.bindings.get(id).map_or(before, |it| &**it);
    let spec = &after.spec;
    let rollout = dry_run.snapshot.rollout(id);
    let parts: Vec<_> = rollout
        .iter()
        .flat_map(|it| it.objects.keys())
        .filter_map(|id| Some((id, index.bindings.get(id)?)))
        .collect();
    let unscheduled = parts.iter().find_map(|(id, it)| {
        let found =
            condition::find(&it.status.conditions, SCHEDULED).filter(|it| it.status == "False")?;
        Some(format!("{id}: {}", found.message))
    });
    let has_replicas =
        spec.replicas.is_some() || parts.iter().any(|(_, it)| it.spec.replicas.is_some());
    let divides = has_replicas && spec.placement.as_ref().is_some_and(|it| it.divides());
    let is_up = |target: &Target| {
        !lost.contains(&target.name)
            && dry_run.snapshot.members.get(&target.name).is_some_and(|it| it.obstacle().is_none())
    };
    let stays = spec.clusters.iter().any(|it| lost.contains(&it.name) && it.replicas != Some(0));
    let is_unnoticed = lost.iter().any(|name| {
        let member = dry_run.snapshot.members.get(name);
        spec.target(name).is_some() && member.is_some_and(|it| it.declared.outlasts_its_agent)
    });
    let (outcome, reason) = match (obstacle_of(after), unscheduled) {
        (_, Some(why)) if !stays => (Fate::NowhereToGo, why),
        _ if spec.clusters.iter().all(|it| !lost.contains(&it.name)) => {
            (Fate::Moves, waits_of(after, if cause == Cause::Loss { lost } else { &[] }))
        }
        _ if !stays || (!divides && spec.clusters.iter().any(is_up)) => {
            (Fate::Elsewhere, String::new())
        }
        _ if spec.failover.is_none() && cause == Cause::Loss => (Fate::NoFailover, String::new()),
        _ if is_unnoticed && cause == Cause::Loss => (
            Fate::NoFailover,
            "a lost agent starts none; set its member's `agent.failoverWhenDisconnected`, or drain that by hand".into(),
        ),
        (Some((Obstacle::Braked, _)), _) => (
            Fate::NowhereToGo,
            "with so many members lost, the brake stops all evictions until you drain them".into(),
        ),
        (Some((_, why)), _) => (Fate::NowhereToGo, why.into()),
        (None, _) => {
            let scheduled =
                condition::find(&after.status.conditions, SCHEDULED).map(|it| it.message.clone());
            (
                Fate::NowhereToGo,
                scheduled
                    .filter(|it| !it.is_empty())
                    .unwrap_or("the host does not choose its members".into()),
            )
        }
    };
    Effect {
        object: id.clone(),
        outcome,
        before: before.spec.clusters.clone(),
        after: spec.clusters.clone(),
        reason,
    }
}

fn waits_of(binding: &Binding, lost: &[String]) -> String {
    let is_exclusive =
        may_run(&binding.spec.resource.id()) && lost.iter().any(|it| binding.spec.is_exclusive(it));
    let held = binding.status.aggregated_status.iter().filter(|it| !it.held_message.is_empty());
    let held = held.map(|it| format!("{}: {}", it.cluster_name, it.held_message));
    let waits =
        is_exclusive.then(|| "only after `moorline drain --lost`".into()).into_iter().chain(held);
    Vec::from_iter(waits).join("; ")
}

impl Rehearsal {
    pub fn has_risks(&self) -> bool {
        self.losses.iter().any(Loss::has_risks)
    }
}

impl Loss {
    /// What runs nothing and has no failover, such as a member's own settings, is no risk.
    fn has_risks(&self) -> bool {
        self.templates.iter().any(|it| {
            it.outcome == Fate::NowhereToGo
                || (it.outcome == Fate::NoFailover && may_run(&it.object))
        })
    }

    fn count(&self, fate: Fate) -> usize {
        self.templates.iter().filter(|it| it.outcome == fate).count()
    }

    fn write(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [moves, stuck, fixed, elsewhere] = FATES.map(|(fate, _)| self.count(fate));
        let without = self.without.join(", ");
        write!(
            out,
            "Without {without}: {moves} would move, {stuck} with nowhere to go, {fixed} with no failover, {elsewhere} in other members too."
        )?;
        for (fate, heading) in FATES.into_iter().filter(|(fate, _)| self.count(*fate) > 0) {
            write!(out, "\n\n{heading}:")?;
            for Effect { object, before, after, reason, .. } in
                self.templates.iter().filter(|it| it.outcome == fate)
            {
                let place = match fate {
                    Fate::Moves => {
                        format!("from {} to {}", describe_targets(before), describe_targets(after))
                    }
                    _ => format!("in {}", describe_targets(before)),
                };
                let reason = if reason.is_empty() { String::new() } else { format!(": {reason}") };
                write!(out, "\n  {}", printable(&format!("{object} {place}{reason}")))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Rehearsal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_table {
            let width = self
                .losses
                .iter()
                .map(|it| it.without.concat().len())
                .fold("WITHOUT".len(), usize::max);
            write!(
                out,
                "{:width$}   MOVES   NOWHERE TO GO   NO FAILOVER   ELSEWHERE TOO   RESULT",
                "WITHOUT"
            )?;
            for loss in &self.losses {
                let [moves, stuck, fixed, elsewhere] = FATES.map(|(fate, _)| loss.count(fate));
                let result = if loss.has_risks() { "at risk" } else { "survives" };
                write!(
                    out,
                    "\n{:width$}   {moves:<5}   {stuck:<13}   {fixed:<11}   {elsewhere:<13}   {result}",
                    loss.without.concat()
                )?;
            }
        } else {
            self.losses.iter().try_for_each(|loss| loss.write(out))?;
        }
        self.errors.iter().try_for_each(|error| write!(out, "\nError: {}", printable(error)))
    }
}
