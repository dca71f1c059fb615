//! What a pass has found, as the status of the binding and of the template.

use moorline_client::error::RequestError;
use std::sync::Arc;

use moorline_core::condition::{self, ConditionResult, Fault};
use moorline_core::json_text::JsonText;
use moorline_core::text::{printable, some_of};
use moorline_rules::kinds::{Health, Report};
use serde_json::Value;

use super::place::Scheduling;
use super::rendered::Renderings;
use super::{Reconciler, Subject};
use crate::binding::{Binding, MemberStatus};
use crate::members::Reachability;
use crate::work::{ManifestStatus, Work, WorkExt};

pub const SCHEDULED: &str = "Scheduled";
pub const SYNCED: &str = "Synced";
pub const FULLY_APPLIED: &str = "FullyApplied";
pub const HEALTHY: &str = "Healthy";
const WAITING_FOR_SCHEDULER: &str = "WaitingForScheduler";
/// Of the members' statuses in one binding, which must fit etcd. Their Works have them all.
const MAX_STATUS_BYTES: usize = 512 << 10;

pub fn note_scheduling(binding: &mut Binding, scheduling: Option<&Scheduling>) {
    let status = &mut binding.status;
    let generation = binding.metadata.generation;
    let held = condition::find(&status.conditions, SCHEDULED);
    // Another scheduler's own word stays.
    let is_theirs =
        held.is_some_and(|held| held.status == "False" && held.reason != WAITING_FOR_SCHEDULER);
    let verdict = match (scheduling, &binding.spec.scheduler_name) {
        (Some(Ok(())), _) => {
            status.scheduler_observed_generation = generation;
            Ok("Success")
        }
        (Some(Err(fault)), _) => Err(fault.clone()),
        _ if binding.spec.placement.is_none() => {
            status.ruled_out.clear();
            return status.conditions.retain(|condition| condition.r#type != SCHEDULED);
        }
        _ if status.scheduler_observed_generation != generation && !is_theirs => {
            let name = binding.spec.scheduler_name.as_deref().unwrap_or_default();
            Err(Fault::new(
                WAITING_FOR_SCHEDULER,
                format!(
                    "the scheduler `{name}` has not placed this generation; run it, or remove `schedulerName`"
                ),
            ))
        }
        _ if status.scheduler_observed_generation == generation
            && held.is_none_or(|held| held.status == "False") =>
        {
            Ok("Success")
        }
        _ => return,
    };
    condition::set(&mut status.conditions, SCHEDULED, verdict);
}

impl Reconciler<'_> {
    pub(super) fn member_statuses(&self, renderings: &Renderings) -> Vec<MemberStatus> {
        let describe =
            |(name, rendering): (&String, &Result<Arc<super::rendered::Rendered>, String>)| {
                let held_message =
                    self.held.get(name).map(|why| printable(why)).unwrap_or_default();
                let blank = MemberStatus {
                    cluster_name: name.clone(),
                    held_message,
                    ..MemberStatus::default()
                };
                let Some(work) = self.cx.works.get(name) else { return blank };
                let is_up = self.cx.snapshot.members.get(name).is_some_and(|member_state| {
                    matches!(member_state.reachability, Reachability::Up(_))
                });
                let reported = work.status.manifest_statuses.first();
                let health =
                    reported.filter(|_| is_up).map_or(Health::Unknown, |reported| reported.health);
                let up_to_date = work.is_applied()
                    && rendering
                        .as_ref()
                        .is_ok_and(|rendered| rendered.digest == work.spec.workload.digest);
                MemberStatus {
                    applied: work.is_applied(),
                    applied_message: trouble_of(work).unwrap_or_default().into(),
                    up_to_date,
                    health,
                    health_message: reported
                        .filter(|_| is_up)
                        .and_then(|it| it.health_message.clone()),
                    healthy_since: work
                        .status
                        .healthy_since
                        .clone()
                        .filter(|_| up_to_date && health == Health::Healthy),
                    status: reported.and_then(|reported| reported.status.clone()),
                    ..blank
                }
            };
        renderings.iter().map(describe).collect()
    }

    /// No applier runs for a member that is down, so its Works would go on showing their last health.
    pub(super) async fn note_unreachable(&mut self) {
        for (member, work) in &mut self.cx.works {
            let reachability =
                self.cx.snapshot.members.get(member).map(|member_state| &member_state.reachability);
            let is_known = |reported: &ManifestStatus| reported.health != Health::Unknown;
            if !matches!(reachability, Some(Reachability::Down(_) | Reachability::Unknown(_)))
                || !work.status.manifest_statuses.iter().any(is_known)
            {
                continue;
            }
            let mut unknown = Work::clone(work);
            unknown.status.manifest_statuses.iter_mut().for_each(|it| it.health = Health::Unknown);
            match self.cx.binder.store.works.update_status(unknown).await {
                Ok(written) => *work = written,
                Err(_) => self.outcome.has_failed = true,
            }
        }
    }

    /// None if the template is to keep the one that it has.
    pub(super) async fn template_status(
        &self,
        subject: &Subject<'_>,
        binding: &Binding,
    ) -> Result<Option<Value>, String> {
        let members = &binding.status.aggregated_status;
        let statuses: Vec<_> = members
            .iter()
            .map(|member| member.status.as_ref().map(|status| status.parse()))
            .collect();
        if subject.is_implied || statuses.iter().all(Option::is_none) {
            return Ok(None);
        }
        let is_scheduled = binding.spec.placement.is_none()
            || binding.status.scheduler_observed_generation == binding.metadata.generation;
        let reports = members.iter().zip(&statuses).map(|(member, status)| Report {
            member: &member.cluster_name,
            status: status.as_ref(),
            is_current: member.up_to_date && is_scheduled,
        });
        let reports: Vec<_> = reports.collect();
        self.cx.interpretation.aggregate(&subject.template, &reports, members).await
    }

    /// `after` is none for a binding that is going.
    pub(super) async fn tell_sinks(&self, before: &Binding, after: Option<&Binding>) {
        if let Some(events) = &self.cx.binder.events
            && self.cx.snapshot.chain.sinks().any(|sink| sink.asks_for_propagation())
        {
            Box::pin(events.record(before, after)).await;
        }
    }

    /// True only if the present version is healthy in every member.
    fn health(&self, members: &[MemberStatus], applied: &ConditionResult) -> ConditionResult {
        let troubled = members.iter().filter_map(|member| {
            let MemberStatus { cluster_name, health, health_message, .. } = member;
            match (self.problems.get(cluster_name), health_message) {
                (Some(problem), _) => Some(format!("{cluster_name}: {problem}")),
                _ if *health == Health::Healthy => None,
                (None, Some(message)) => Some(format!("{cluster_name}: {message}")),
                (None, None) => Some(format!("{cluster_name}: {health:?}")),
            }
        });
        let troubled: Vec<_> = troubled.collect();
        let is_unhealthy = members.iter().any(|member| member.health == Health::Unhealthy);
        match applied {
            _ if is_unhealthy => Err(Fault::new("Unhealthy", some_of(troubled.iter(), 5))),
            _ if !troubled.is_empty() => Err(Fault::new("Unknown", some_of(troubled.iter(), 5))),
            Err(fault) => Err(Fault::new("NotApplied", &fault.message)),
            Ok(_) => Ok(HEALTHY),
        }
    }

    /// `hold` is why the binding as a whole is held.
    pub(super) async fn conclude(
        &mut self,
        mut binding: Binding,
        stored: Option<&Binding>,
        unscheduled: Option<Fault>,
        hold: Option<String>,
    ) -> Result<(), RequestError> {
        let held = self.held.iter().map(|(member, why)| format!("{member}: {why}"));
        let holds: Vec<_> = hold.iter().cloned().chain(held).collect();
        let synced = if holds.is_empty() {
            Ok("Released")
        } else {
            Err(Fault::new("Held", some_of(holds.iter(), 5)))
        };
        let members = &binding.status.aggregated_status;
        let behind: Vec<_> = members
            .iter()
            .filter(|member| !member.up_to_date)
            .map(|member| &member.cluster_name)
            .collect();
        let applied = match &behind[..] {
            [] if self.membership.as_ref().is_some_and(|it| it.is_needless()) => Ok("NotNeeded"),
            [] if members.is_empty() => {
                Err(Fault::new("FullyAppliedFailed", "it is placed on no member"))
            }
            [] if hold.is_some() => Err(Fault::new("FullyAppliedFailed", "it is held")),
            [] => Ok("FullyAppliedSuccess"),
            _ => Err(Fault::new(
                "FullyAppliedFailed",
                format!("the present version is not in {}", some_of(behind.iter(), 5)),
            )),
        };
        let healthy = unscheduled.clone().map_or_else(|| self.health(members, &applied), Err);
        condition::set(&mut binding.status.conditions, SYNCED, synced);
        condition::set(&mut binding.status.conditions, FULLY_APPLIED, applied);
        condition::set(&mut binding.status.conditions, HEALTHY, healthy);
        let mut bytes = 0;
        for member in &mut binding.status.aggregated_status {
            bytes += member.status.as_ref().map_or(0, JsonText::size);
            member.status.take_if(|_| bytes > MAX_STATUS_BYTES);
        }

        let reason = unscheduled.as_ref().map_or("Held", |fault| fault.reason);
        let is_own = |member: &String| {
            self.membership.as_ref().is_none_or(|it| !it.waiting_in.contains(member))
        };
        let held = self.held.iter().filter(|(member, _)| is_own(member));
        let held = held.map(|(member, why)| format!("{member}: {why}"));
        let troubles = self
            .cx
            .works
            .iter()
            .filter_map(|(member, work)| Some(format!("{member}: {}", trouble_of(work)?)));
        self.outcome.waiting = unscheduled
            .map(|fault| fault.message)
            .or(hold)
            .into_iter()
            .chain(held)
            .chain(troubles)
            .chain(
                super::obstacle_of(&binding)
                    .filter(|(why, _)| *why != super::Obstacle::Duplicated)
                    .map(|(_, it)| it.into()),
            )
            .collect();
        let Some(stored) = stored.filter(|stored| stored.status != binding.status) else {
            return Ok(());
        };
        let complaints = |binding: &Binding| {
            let conditions = binding
                .status
                .conditions
                .iter()
                .filter(|condition| ![FULLY_APPLIED, HEALTHY].contains(&&*condition.r#type))
                .map(|condition| &condition.message);
            let members =
                binding.status.aggregated_status.iter().map(|member| &member.applied_message);
            conditions
                .chain(members)
                .filter(|message| !message.is_empty())
                .cloned()
                .collect::<Vec<_>>()
        };
        let before = complaints(stored);
        let is_news = complaints(&binding).iter().any(|complaint| !before.contains(complaint));
        self.tell_sinks(stored, Some(&binding)).await;
        let written = self.cx.binder.store.bindings_of(self.cx.id).update_status(binding).await?;
        if is_news && !self.outcome.waiting.is_empty() {
            self.outcome.event = Some((
                written.to_value(),
                Fault::new(reason, some_of(self.outcome.waiting.iter(), 5)),
            ));
        }
        Ok(())
    }
}

fn trouble_of(work: &Work) -> Option<&str> {
    work.outcome()
        .filter(|outcome| outcome.status == "False")
        .map(|outcome| outcome.message.as_str())
}
