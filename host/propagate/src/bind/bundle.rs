//! The pass over a Bundle: it chooses the members and asks the gates, once for all its objects. Its binding has no Works.

use moorline_client::error::RequestError;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_core::condition::Fault;
use moorline_rules::bundle::{Chart, policy_name};
use moorline_rules::kinds::Health;
use moorline_rules::policy::Policy;
use moorline_rules::schedule::Target;
use serde_json::json;

use super::gates::Gates;
use super::release::file_is_gone;
use super::{Reconciler, Subject, rendered, status};
use crate::binding::Binding;
use crate::rollout::{BundleDecision, BundleState, Members, Rollout};
use crate::snapshot::Presence;
use crate::work::WorkExt;

/// On a Bundle's binding, as JSON: the release that each member was first given whole. It is empty once that has had another.
const INSTALLED: &str = "moorline.io/installed";

impl Reconciler<'_> {
    pub(super) async fn run_bundle(
        &mut self,
        stored: Option<Arc<Binding>>,
    ) -> Result<(), RequestError> {
        let snapshot = self.cx.snapshot;
        let parsed = snapshot.policies.get("", &policy_name(&self.cx.id.name));
        let Some((parsed, rollout)) = parsed.zip(snapshot.rollout(self.cx.id)) else {
            return self.unbind(stored).await;
        };
        let policy = &parsed.policy;
        let is_ready = !rollout.is_incomplete && !self.awaits_member(Some(&policy.spec.placement));
        let Some(parts) = rollout.bindings().filter(|_| is_ready) else { return Ok(()) };
        let template = parsed.object.clone();
        let subject = Subject {
            template,
            is_implied: false,
            policy: Some(policy),
            required: BTreeSet::new(),
        };
        let pruned = rendered::prune(&subject.template, snapshot.source);
        let (mut draft, fault) =
            self.drafter().draft(&subject, &pruned, Ok(Default::default()), stored.as_deref());
        if draft.spec.clusters.is_empty() {
            self.resume_bundle(&mut draft, rollout, policy);
        }
        self.gates = Gates::of_all(snapshot, &draft.spec.resource, parts);
        let fault = fault.or_else(|| Some(Fault::new("InvalidBundle", rollout.fault.as_ref()?)));
        let fault = fault.or_else(|| {
            rollout.objects.is_empty().then(|| Fault::new("Empty", "it has no object yet"))
        });
        let hold = fault.as_ref().map(|fault| fault.message.clone());
        self.observation = super::degradation::observe_bundle(&draft.spec, rollout);
        let turn = super::affinity::take_turn(self.cx.binder, &draft).await;
        let (scheduling, moved) = self.place(&mut draft, &subject, &pruned, fault).await;
        let chart = policy.bundle.as_ref().and_then(|bundle| bundle.contents.chart.as_ref());
        let members = note_installs(&mut draft, chart, rollout);
        let (stored, mut binding) = self.store(draft, stored).await?;
        drop(turn);
        self.outcome.moved = moved.map(|moved| (stored.to_value(), moved));
        status::note_scheduling(&mut binding, scheduling.as_ref());
        if rollout.place(members) {
            self.cx.binder.store.templates().extend(rollout.objects.keys().cloned());
        }
        let Some(bundle_states) = rollout.bundle_states() else { return Ok(()) };
        let hold = self.judge(&mut binding, bundle_states, hold, chart, rollout).await;
        self.conclude(binding, Some(&stored), scheduling.and_then(Result::err), hold).await
    }

    /// A new binding starts from where the objects are, so that nothing moves and nothing is installed again.
    fn resume_bundle(&self, draft: &mut Binding, rollout: &Rollout, policy: &Policy) {
        let index = self.cx.binder.store.index();
        let works = rollout.objects.keys().flat_map(|id| index.known(id).works);
        let names: BTreeSet<_> =
            works.filter(|(_, work)| work.is_placed()).map(|(name, _)| name).collect();
        let upgraded: BTreeMap<_, _> = names.iter().map(|name| (name, "")).collect();
        draft.metadata.annotations.insert(INSTALLED.into(), json!(upgraded).to_string());
        draft.spec.clusters =
            names.into_iter().map(|name| Target { name, replicas: None }).collect();
        self.drafter().resume_scheduling(draft, &policy.spec.placement);
    }

    /// What holds one object must hold all, or a hook would run for a release that does not follow.
    fn absent_input(&self, rollout: &Rollout, member: &str) -> Option<String> {
        let snapshot = Some(self.cx.snapshot).filter(|it| !it.absent.is_empty())?;
        let policy = snapshot.policies.get("", &policy_name(&self.cx.id.name)).map(|it| &it.policy);
        let absent =
            rollout.objects.keys().filter(|id| !snapshot.absent.contains_key(*id)).find_map(|id| {
                let Presence::Present(versions) = snapshot.template(id) else { return None };
                snapshot.absent_input(versions.first()?, policy, member)
            });
        absent.map(file_is_gone)
    }

    /// Says how far each member may go. Returns why the Bundle as a whole is held.
    async fn judge(
        &mut self,
        binding: &mut Binding,
        mut bundle_states: BTreeMap<String, BundleState>,
        mut hold: Option<String>,
        chart: Option<&Chart>,
        rollout: &Rollout,
    ) -> Option<String> {
        for (name, bundle_state) in &mut bundle_states {
            let Some(why) = chart.and_then(|chart| why_unrendered(chart, name)) else { continue };
            bundle_state.status.up_to_date = false;
            bundle_state.problem = Some(why.clone());
            self.held.insert(name.clone(), why);
        }
        binding.status.aggregated_status =
            bundle_states.values().map(|it| it.status.clone()).collect();
        let behind =
            bundle_states.iter().filter(|(_, bundle_state)| !bundle_state.status.up_to_date);
        let behind = self.shown_members(behind.map(|(name, _)| name));
        if hold.is_none() && !behind.is_empty() {
            let shown = self.gates.show(binding).before_rendering();
            hold = self.gates.may_sync(&shown).await.map(|objection| objection.message);
            let placed = self.shown_members(bundle_states.keys());
            for member in behind.iter().filter(|_| hold.is_none()) {
                let obstacle = self.cx.snapshot.members[&member.name].obstacle().map(String::from);
                let objection = match obstacle.or_else(|| self.absent_input(rollout, &member.name))
                {
                    Some(obstacle) => Some(obstacle),
                    None if self.is_suspended(binding, &member.name) => {
                        Some(super::SUSPENDED.into())
                    }
                    None => {
                        self.gates.may_write(&shown, member, &placed).await.map(|it| it.message)
                    }
                };
                objection
                    .into_iter()
                    .for_each(|why| _ = self.held.entry(member.name.clone()).or_insert(why));
            }
        }
        let mut verdicts = BTreeMap::new();
        for (status, (name, bundle_state)) in
            binding.status.aggregated_status.iter_mut().zip(bundle_states)
        {
            let own = self.held.get(&name).cloned();
            status.held_message = own.clone().unwrap_or_default();
            let is_healthy = bundle_state.problem.is_none();
            let obstacle = self
                .cx
                .snapshot
                .members
                .get(&name)
                .and_then(|member_state| member_state.obstacle());
            let cause = obstacle.map(|why| format!("the member cannot be used, since {why}"));
            let cause = cause.or_else(|| {
                own.clone()
                    .or(hold.clone())
                    .filter(|_| bundle_state.status.health != Health::Unhealthy)
            });
            self.problems.extend(
                bundle_state.problem.map(|problem| (name.clone(), cause.unwrap_or(problem))),
            );
            verdicts.insert(
                name,
                BundleDecision {
                    hold: hold.clone().or(own),
                    is_asked: !bundle_state.status.up_to_date,
                    next: bundle_state.next,
                    is_healthy,
                },
            );
        }
        self.cx.binder.store.templates().extend(rollout.decide(verdicts));
        hold
    }
}

fn why_unrendered(chart: &Chart, member: &str) -> Option<String> {
    match chart.failures.get(member) {
        _ if chart.members.contains(member) => None,
        Some(why) => Some(format!("its chart cannot be rendered for this member: {why}")),
        None => Some("its chart has not been rendered for this member yet".into()),
    }
}

/// Helm's hooks are each for an install, an upgrade or both.
fn note_installs(draft: &mut Binding, chart: Option<&Chart>, rollout: &Rollout) -> Members {
    let release = chart.map_or("manifests", |chart| &chart.release);
    let noted =
        draft.metadata.annotations.get(INSTALLED).and_then(|it| serde_json::from_str(it).ok());
    let mut installed: BTreeMap<String, String> = noted.unwrap_or_default();
    installed.retain(|name, _| draft.spec.clusters.iter().any(|target| target.name == *name));
    installed.values_mut().filter(|first| *first != release).for_each(String::clear);
    for (name, bundle_state) in rollout.bundle_states().into_iter().flatten() {
        if bundle_state.status.up_to_date
            && chart.is_some_and(|chart| chart.members.contains(&name))
        {
            installed.entry(name).or_insert_with(|| release.into());
        }
    }
    draft.metadata.annotations.insert(INSTALLED.into(), json!(installed).to_string());
    let is_install = |name: &String| installed.get(name).is_none_or(|first| first == release);
    draft.spec.clusters.iter().map(|it| (it.name.clone(), is_install(&it.name))).collect()
}
