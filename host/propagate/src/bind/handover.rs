//! Make before break: decides when a member may lose replicas, or its whole copy, to the others.
//!
//! Two things must hold. The members that take over run the present version, healthy, at their new share. And if the
//! member would lose anything that serves, every other member serves its own share, whatever changed the shares.

use std::collections::BTreeSet;

use moorline_core::id::Id;
use moorline_rules::kinds::Health;
use moorline_rules::schedule::Target;
use moorline_store::deletion_guard::{GuardDecision, Request, Scope};
use serde_json::{Value, json};

use super::Context;
use super::rendered::Renderings;
use crate::binding::{Binding, BindingSpec};
use crate::members::Reachability;
use crate::names;
use crate::work::{Work, WorkExt};

/// On a binding, while it moves: the members that take over, as JSON. Once they have their share, nothing else shows that.
const TAKERS: &str = "moorline.io/taking-over";

/// How far the members of the placement are. It is the same for every member that is to lose something.
struct Readiness {
    not_taken_over: Option<String>,
    /// Whether any that can be reached has a copy.
    is_anywhere: bool,
    /// Those that do not serve their share.
    lacking: Vec<String>,
}

/// What one pass has found out about a move.
#[derive(Default)]
pub(super) struct Handover {
    readiness: Option<Readiness>,
    /// Where the guard has been asked to let the operator force the move.
    requested: Vec<Scope>,
}

/// Judges the copies that the members have of one template.
pub(super) struct Copies<'a> {
    pub cx: &'a Context<'a>,
}

impl Handover {
    /// Why this Work's member may not lose what the binding takes from it yet. The operator can overrule that.
    pub(super) fn delay(
        &mut self,
        cx: &Context,
        work: &Work,
        binding: &Binding,
        renderings: &Renderings,
        of_bundle: Option<String>,
    ) -> Option<String> {
        let copies = Copies { cx };
        let readiness = self.readiness.get_or_insert_with(|| copies.assess(binding, renderings));
        let why = copies.unready(work, binding, readiness).or(of_bundle);
        let why = why.filter(|_| !cx.binder.ignores_holds)?;
        let scope = Scope::Move(work.spec.member.to_string());
        let request = Request {
            uid: names::short_hash(&json!(binding.spec.clusters).to_string()),
            hold_reason: Some("the other members do not run it yet".into()),
            version: work.revision(),
            ..Request::default()
        };
        let verdict = cx.binder.guard.state().request(&scope, cx.id, request);
        self.requested.push(scope);
        match verdict {
            GuardDecision::Approved(_) => None,
            _ => Some(format!("{why}; `moorline confirm` forces the move")),
        }
    }

    pub(super) fn has_requested(&self, scope: &Scope) -> bool {
        self.requested.contains(scope)
    }
}

impl Copies<'_> {
    pub(super) fn note_takers(&self, draft: &mut Binding) {
        let spec = &draft.spec;
        let loses = |work: &Work| match spec.target(&work.spec.member) {
            Some(target) => self.shrinks(spec, target),
            None => work.is_placed(),
        };
        let earlier = takers(draft);
        let takes = |target: &&Target| {
            let work = self.cx.works.get(&target.name).filter(|work| !work.spec.withdrawing);
            // An adopted member may have been taking over when the records were lost.
            earlier.contains(&target.name)
                || work.is_none_or(|work| work.is_adopted() || work.spec.replicas < target.replicas)
        };
        let takers: Vec<_> = spec.clusters.iter().filter(takes).map(|it| &it.name).collect();
        if !takers.is_empty() && self.cx.works.values().any(|work| loses(work)) {
            let takers = json!(takers).to_string();
            draft.metadata.annotations.insert(TAKERS.into(), takers);
        } else {
            draft.metadata.annotations.remove(TAKERS);
        }
    }

    /// Whether the member has a larger share of divided replicas than it is to have.
    pub(super) fn shrinks(&self, spec: &BindingSpec, target: &Target) -> bool {
        let work = self.cx.works.get(&target.name).filter(|work| work.is_placed());
        spec.placement.as_ref().is_some_and(|placement| placement.divides())
            && target.replicas.is_some()
            && work.is_some_and(|work| work.spec.replicas > target.replicas)
    }

    /// A workload of the same namespace that is still moving out of the member. It may need what is no workload, such as
    /// its Service, and that is healthy elsewhere long before it is.
    pub(super) fn moving_neighbour(&self, work: &Work) -> Option<Id> {
        let member = &work.spec.member;
        if is_workload(work) {
            return None;
        }
        let moving: Vec<_> = {
            let guard = self.cx.binder.guard.state();
            let scope = Scope::Move(member.to_string());
            let waiting = guard.verdicts(&scope).filter(|(id, verdict)| {
                id.namespace == self.cx.id.namespace
                    && !matches!(verdict, GuardDecision::Approved(_))
            });
            waiting.map(|(id, _)| id.clone()).collect()
        };
        let index = self.cx.binder.store.index();
        moving.into_iter().find(|id| index.work(id, member).is_some_and(|work| is_workload(work)))
    }

    /// Whether any member of the placement can be reached, and has the template.
    pub(super) fn is_anywhere(&self, spec: &BindingSpec) -> bool {
        spec.clusters.iter().any(|target| {
            let work = self.cx.works.get(&target.name).filter(|_| self.is_up(&target.name));
            work.is_some_and(|work| !work.status.manifest_statuses.is_empty())
        })
    }

    /// With failover, a member that is down is taken to serve nothing of its share.
    pub(super) fn has_failed(&self, spec: &BindingSpec, target: &Target) -> bool {
        spec.failover.is_some()
            && spec.placement.as_ref().is_some_and(|it| it.divides())
            && target.replicas > Some(0)
            && !self.is_up(&target.name)
    }

    fn unready(&self, work: &Work, binding: &Binding, readiness: &Readiness) -> Option<String> {
        let member = &work.spec.member;
        let own = binding.spec.target(member);
        if let Some(why) = &readiness.not_taken_over {
            return Some(why.clone());
        }
        if own.is_none() && !readiness.is_anywhere {
            return Some("none of the members that it is placed on is known to have it".into());
        }
        let share = own.and_then(|target| target.replicas).unwrap_or_default();
        let lacking = readiness.lacking.iter().find(|name| *name != member)?;
        // Pods may have started since the last report, and be all that serve.
        let has_failed = binding.spec.clusters.iter().any(|it| self.has_failed(&binding.spec, it));
        let unreported =
            if self.is_reported(work) && !has_failed { 0 } else { work.spec.replicas.unwrap_or(1) };
        (self.serving(work).max(unreported.into()) > u64::from(share))
            .then(|| format!("{lacking} does not have its own share of replicas available"))
    }

    fn assess(&self, binding: &Binding, renderings: &Renderings) -> Readiness {
        let spec = &binding.spec;
        let takers = takers(binding);
        let mut taking =
            spec.clusters.iter().filter(|it| takers.contains(&it.name) && !self.shrinks(spec, it));
        let lacking = spec
            .clusters
            .iter()
            .filter(|it| self.has_failed(spec, it) || !self.serves_its_share(it));
        Readiness {
            not_taken_over: taking.find_map(|Target { name, .. }| {
                let why = self.why_not_taken_over(name, renderings)?;
                Some(format!("{name}, which takes over, {why}"))
            }),
            is_anywhere: self.is_anywhere(spec),
            lacking: lacking.map(|target| target.name.clone()).collect(),
        }
    }

    fn why_not_taken_over(&self, member: &str, renderings: &Renderings) -> Option<&'static str> {
        let rendered = renderings.get(member).and_then(|rendering| rendering.as_ref().ok());
        let is_present = |work: &&std::sync::Arc<Work>| {
            work.is_applied() && rendered.is_some_and(|it| it.digest == work.spec.workload.digest)
        };
        match self.cx.works.get(member).filter(is_present) {
            _ if !self.is_up(member) => Some("cannot be reached"),
            None => Some("does not have the present version yet"),
            Some(work) => (!self.is_healthy(work)).then_some("is not healthy at its new share yet"),
        }
    }

    fn serves_its_share(&self, target: &Target) -> bool {
        let work = self.cx.works.get(&target.name).filter(|work| !work.spec.withdrawing);
        let work = work.filter(|work| work.spec.replicas >= target.replicas);
        let work = work.filter(|work| self.is_reported(work));
        let counts_enough =
            |work: &Work| target.replicas.is_some_and(|share| self.serving(work) >= share.into());
        target.replicas == Some(0)
            || work.is_some_and(|work| self.is_healthy(work) || counts_enough(work))
    }

    /// How many pods of a copy serve. A healthy one that does not count them has its share, or else counts as one.
    pub(super) fn serving(&self, work: &Work) -> u64 {
        let template = &work.spec.template;
        let kind = json!({"apiVersion": template.api_version, "kind": template.kind});
        let counted =
            self.cx.snapshot.interpreter(self.cx.id).available_replicas(&kind, &status_of(work));
        counted.unwrap_or_else(|| {
            u64::from(was_healthy(work)) * u64::from(work.spec.replicas.unwrap_or(1))
        })
    }

    pub(super) fn is_healthy(&self, work: &Work) -> bool {
        work.is_applied()
            && self.is_reported(work)
            && was_healthy(work)
            && self
                .cx
                .snapshot
                .interpreter(self.cx.id)
                .has_all_replicas(&work.shown(), &status_of(work))
    }

    /// A member that is down cannot report on the present version, so its last report counts.
    fn is_reported(&self, work: &Work) -> bool {
        self.cx.binder.inventory().is_reported(work)
            && (work.is_reported() || !self.is_up(&work.spec.member))
    }

    pub(super) fn is_up(&self, member: &str) -> bool {
        let member_state = self.cx.snapshot.members.get(member);
        member_state
            .is_some_and(|member_state| matches!(member_state.reachability, Reachability::Up(_)))
    }
}

fn takers(binding: &Binding) -> BTreeSet<String> {
    let listed = binding.metadata.annotations.get(TAKERS);
    listed.and_then(|names| serde_json::from_str(names).ok()).unwrap_or_default()
}

/// As it last reported. While its member is down, only the time shows that.
fn was_healthy(work: &Work) -> bool {
    let reported = work.status.manifest_statuses.first();
    reported.is_some_and(|it| it.health == Health::Healthy || work.status.healthy_since.is_some())
}

pub(super) fn status_of(work: &Work) -> Value {
    let reported = work.status.manifest_statuses.first().and_then(|it| it.status.as_ref());
    reported.map(|status| status.parse()).unwrap_or_default()
}

fn is_workload(work: &Work) -> bool {
    work.spec.replicas.is_some() || ["DaemonSet", "CronJob"].contains(&&*work.spec.template.kind)
}
