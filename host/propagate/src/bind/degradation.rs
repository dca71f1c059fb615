//! Tells a workload that has failed from one that is still on its way, for application failover.

use std::collections::BTreeSet;

use moorline_rules::failover::{has_given_up, is_rolling_out};
use moorline_rules::kinds::Health;

use super::Context;
use super::handover::{Copies, status_of};
use super::history::History;
use crate::binding::BindingSpec;
use crate::kinds::{is_job, may_run};
use crate::names;
use crate::rollout::Rollout;
use crate::work::WorkExt;

/// By member. One that is in neither set is rolling out, or has not reported.
#[derive(Default)]
pub struct Observation {
    pub healthy: BTreeSet<String>,
    pub degraded: BTreeSet<String>,
    /// Those that have yet to report since the host started. Their timers go on.
    pub unread: BTreeSet<String>,
}

/// None without application failover. A Job that has failed has had its run.
pub(super) fn observe(
    cx: &Context,
    spec: &BindingSpec,
    history: &mut History,
) -> Option<Observation> {
    let is_watched = spec.failover.as_ref().is_some_and(|it| it.application.is_some())
        && may_run(cx.id)
        && !is_job(cx.id);
    history.was_healthy.retain(|member, _| is_watched && spec.target(member).is_some());
    let mut found = is_watched.then(Observation::default)?;
    // In the pass that brings a new version, the copies still have the old one.
    let stored = cx.binder.store.index().bindings.get(cx.id).cloned();
    if stored.is_none_or(|it| it.spec.template_digest != spec.template_digest) {
        return Some(found);
    }
    let copies = Copies { cx };
    for (member, work) in
        cx.works.iter().filter(|(member, _)| spec.target(member).is_some() && copies.is_up(member))
    {
        let digest = work.spec.workload.digest.as_str();
        let report = work
            .status
            .manifest_statuses
            .first()
            .filter(|it| work.is_applied() && it.health == Health::Unhealthy);
        if !cx.binder.inventory().is_reported(work) {
            found.unread.insert(member.clone());
        } else if copies.is_healthy(work) {
            found.healthy.insert(member.clone());
            history.was_healthy.insert(member.clone(), digest.into());
        } else if let Some(report) = report {
            let status = status_of(work);
            let has_broken = history.was_healthy.get(member).is_some_and(|it| it == digest)
                && !is_rolling_out(&status);
            // Only an interpreter gives a message, and it has another word for a rollout.
            let is_degraded =
                has_broken || has_given_up(&status) || report.health_message.is_some();
            found.degraded.extend(is_degraded.then(|| member.clone()));
        }
    }
    Some(found)
}

/// Changes whenever one of the Bundle's objects does. None until all have reported.
pub(super) fn bundle_version(rollout: &Rollout) -> Option<String> {
    let digests: String =
        rollout.bindings()?.iter().map(|it| it.spec.template_digest.as_str()).collect();
    Some(names::short_hash(&digests))
}

/// None also until its objects have reported.
pub(super) fn observe_bundle(spec: &BindingSpec, rollout: &Rollout) -> Option<Observation> {
    spec.failover.as_ref()?.application.as_ref()?;
    let mut found = Observation::default();
    for (member, state) in rollout.bundle_states()? {
        match state.problem {
            None => found.healthy.insert(member),
            Some(_) => state.is_degraded && found.degraded.insert(member),
        };
    }
    Some(found)
}
