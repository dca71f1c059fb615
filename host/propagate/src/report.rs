//! Sums up the store for the operator: in each policy's status, and in that of propagation as a whole.

use moorline_hub::records::Flush;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use moorline_core::condition::{self, Fault};
use moorline_core::id::Id;
use moorline_core::text::printable;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::bind::{FULLY_APPLIED, HEALTHY};
use crate::binding::{self, Binding};
use crate::policies::{self, PolicyStatus};
use crate::propagator::Propagator;
use crate::snapshot::Snapshot;
use crate::status::{self, Status};
use crate::{template_status, undelivered};

/// A rollout of thousands is not worth a report for each of them.
const PAUSE: Duration = Duration::from_millis(250);
/// A status that the hub did not take is sent again after this long.
const RETRY: Duration = Duration::from_secs(10);
const UNDECIDED: &str = "it is being looked at";
const MAX_LISTED: usize = 20;
const MAX_REASONS: usize = 50;
const CONCURRENT_WRITES: usize = 8;

/// The templates of each policy, by its title.
type Matches = BTreeMap<String, BTreeSet<Id>>;

/// Never returns.
pub async fn run(shared: &Propagator) {
    let mut seen = None;
    let mut retry_at = None;
    let mut known = Vec::new();
    loop {
        tokio::time::sleep(PAUSE).await;
        let snapshot = shared.snapshot();
        let revision = shared.binder.store.index().revision;
        let now = (Arc::downgrade(&snapshot), revision + shared.results.lock().revision);
        let is_same = seen.as_ref().is_some_and(|(was, revision): &(std::sync::Weak<_>, _)| {
            was.ptr_eq(&now.0) && *revision == now.1
        });
        if is_same && retry_at.is_none_or(|time| Instant::now() < time) {
            continue;
        }
        let mut summary = summarise(shared, &snapshot);
        // What it says must still hold after a crash.
        let flushed = shared.binder.store.works.flush(Flush::All).await;
        summary.problems.extend(flushed.err().map(|error| printable(&error.to_string())));
        let started = Instant::now();
        summary
            .problems
            .iter()
            .filter(|problem| !known.contains(*problem) && *problem != template_status::WARNING)
            .for_each(|problem| tracing::warn!("{problem}"));
        status::publish(&shared.local_objects, Some(&summary));
        seen = Some(now).filter(|_| !summary.is_deciding);
        known = summary.problems;
        let writes = if snapshot.stale_reason.is_none() {
            policy_statuses(shared, &snapshot)
        } else {
            Vec::new()
        };
        let cost = started.elapsed();
        let mut calls = Vec::new();
        for (object, status) in writes {
            calls.push(shared.hub.set_status(object, status));
        }
        let outcomes: Vec<_> =
            futures::stream::iter(calls).buffer_unordered(CONCURRENT_WRITES).collect().await;
        retry_at = outcomes.iter().any(Result::is_err).then(|| Instant::now() + RETRY);
        // However large the store, reporting takes a small share of the time.
        tokio::time::sleep(cost * 20).await;
    }
}

fn summarise(shared: &Propagator, snapshot: &Snapshot) -> Status {
    let store = &shared.binder.store;
    let is_deciding = !store.templates().is_idle();
    let invalid = |kind: &str, namespace: &str, name: &str, fault: &Option<String>| {
        Some(format!(
            "the {kind} policy {} is invalid: {}",
            policies::title(namespace, name),
            fault.as_ref()?
        ))
    };
    let propagations = snapshot.policies.0.values().map(|parsed| &parsed.policy);
    let overrides = snapshot.overrides.0.values().map(|parsed| &parsed.policy);
    let unread = snapshot
        .type_caches
        .values()
        .filter(|type_cache| !type_cache.is_pending && snapshot.stale_reason.is_none());
    let delay = |why: &str| printable(&format!("the next snapshot waits: {why}"));
    let next_snapshot = match &snapshot.stale_reason {
        Some(stale_reason) => Some(delay(&stale_reason.to_string())),
        None => shared.results.lock().is_settling().then(|| delay("the hub is still changing")),
    };
    let is_blocked = snapshot.stale_reason.is_some() && !snapshot.is_starting();
    let problems = (next_snapshot.clone().filter(|_| is_blocked).into_iter())
        .chain(shared.template_status.hub_runs_workloads().then(|| template_status::WARNING.into()))
        .chain(propagations.filter_map(|policy| {
            invalid("propagation", &policy.namespace, &policy.name, &policy.fault)
        }))
        .chain(overrides.filter_map(|policy| {
            invalid("override", &policy.namespace, &policy.name, &policy.fault)
        }))
        .chain(snapshot.brake())
        .chain(snapshot.objections())
        .chain(unread.filter_map(|type_cache| type_cache.problem()));
    let (waiting, reasons, reason_count) = {
        let results = shared.results.lock();
        let lines = results.waiting.iter().flat_map(|(id, lines)| {
            lines.iter().map(move |line| printable(&format!("{id}: {line}")))
        });
        let count = results.waiting.values().map(Vec::len).sum::<usize>();
        (
            BTreeSet::from_iter(results.waiting.keys().cloned()),
            lines.take(MAX_REASONS).collect(),
            count,
        )
    };
    let is_read = snapshot.stale_reason.is_none();
    let unsent =
        if is_read { undelivered::objects(&shared.hub, snapshot, store) } else { Vec::new() };
    let mut notes = shared.hub.report().borrow().notes.clone();
    notes.extend(snapshot.availability.members.iter().filter_map(|(name, member)| {
        Some(format!(
            "{name} {}, until `moorline uncordon {name}`",
            crate::bind::describe_cordon(member.cordon?)
        ))
    }));
    notes.extend(undelivered::notes(&unsent, snapshot));
    notes.extend(undelivered::idle_overrides(snapshot, store).filter(|_| is_read));
    let index = store.index();
    let templates = index.bindings.iter().filter(|(id, _)| !id.is_bundle());
    let count = |kind| templates.clone().filter(|(_, it)| fault_of(it, kind).is_none()).count();
    // Its Bundle has a line.
    let is_bundled = |id: &Id| snapshot.rollouts.values().any(|it| it.objects.contains_key(id));
    let unhealthy = templates.clone().filter(|(_, it)| fault_of(it, FULLY_APPLIED).is_none());
    let unhealthy = unhealthy.filter_map(|(id, it)| Some((id, fault_of(it, HEALTHY)?)));
    let unhealthy: BTreeMap<_, _> =
        unhealthy.filter(|(id, _)| !waiting.contains(*id) && !is_bundled(id)).collect();
    let bundles = snapshot.rollouts.iter().map(|(name, rollout)| {
        let binding = index.bindings.get(&Id::of_bundle(name)).filter(|_| rollout.is_decided());
        (
            name.clone(),
            binding.map_or(Some(UNDECIDED), |it| fault_of(it, HEALTHY)).map(String::from),
        )
    });
    Status {
        hub_id: shared.binder.hub_id.clone(),
        snapshot: snapshot.stamp.clone(),
        next_snapshot,
        bindings: templates.clone().count(),
        fully_applied: count(FULLY_APPLIED),
        healthy: count(HEALTHY),
        unhealthy: unhealthy
            .iter()
            .take(MAX_LISTED)
            .map(|(id, why)| printable(&format!("{id} is not healthy: {why}")))
            .collect(),
        bundles: bundles.collect(),
        undelivered: unsent.len(),
        notes: notes.iter().take(MAX_REASONS).map(|note| printable(note)).collect(),
        is_deciding,
        works: index.work_count(),
        waiting: waiting.len(),
        stuck: index
            .bindings
            .values()
            .filter(|it| crate::bind::obstacle_of(it).is_some_and(|(why, _)| why.is_stuck()))
            .count(),
        is_braked: snapshot.brake().is_some(),
        reasons,
        unlisted: reason_count.saturating_sub(MAX_REASONS)
            + unhealthy.len().saturating_sub(MAX_LISTED),
        problems: problems.take(MAX_REASONS).map(|problem| printable(&problem)).collect(),
    }
}

/// Why a condition of the binding is not true.
fn fault_of<'a>(binding: &'a Binding, kind: &str) -> Option<&'a str> {
    match condition::find(&binding.status.conditions, kind) {
        Some(found) => (found.status != "True").then_some(&found.message),
        None => Some(UNDECIDED),
    }
}

/// Those that differ from what the hub has.
fn policy_statuses<'a>(shared: &Propagator, snapshot: &'a Snapshot) -> Vec<(&'a Value, Value)> {
    let mut claimed = Matches::new();
    let mut overridden = Matches::new();
    {
        let index = shared.binder.store.index();
        for (id, binding) in &index.bindings {
            if let Some((namespace, name)) =
                binding::claim(&binding.metadata).filter(|_| !id.is_bundle())
            {
                claimed.entry(policies::title(namespace, name)).or_default().insert(id.clone());
            }
        }
        let has_overrides = !snapshot.overrides.0.is_empty();
        for (id, work) in index.works().take_while(|_| has_overrides) {
            work.spec.overrides.iter().for_each(|title| {
                _ = overridden.entry(title.clone()).or_default().insert(Id::clone(id))
            });
        }
    }
    let unread = |policy: &moorline_rules::policy::Policy| {
        policy.spec.resource_selectors.iter().find_map(|selector| {
            let type_cache = snapshot
                .type_caches
                .get(&(selector.api_version.as_str().into(), selector.kind.as_str().into()))?;
            type_cache
                .stale_reason
                .clone()
                .filter(|_| !type_cache.is_pending)
                .map(|why| Fault::new("Unreadable", why.to_string()))
        })
    };
    let invalid = |fault: &Option<String>| fault.clone().map(|why| Fault::new("Invalid", why));
    let propagations = snapshot.policies.0.values().map(|parsed| {
        let policy = &parsed.policy;
        let templates = claimed.get(&policies::title(&policy.namespace, &policy.name));
        let mut status =
            status_of(&parsed.object, invalid(&policy.fault).or_else(|| unread(policy)), templates);
        let index = shared.binder.store.index();
        if let Some(binding) =
            policy.bundle.as_ref().and_then(|it| index.bindings.get(&Id::of_bundle(&it.name)))
        {
            status.conditions.truncate(1);
            status.conditions.extend(binding.status.conditions.iter().cloned());
        }
        (&*parsed.object, status)
    });
    let overrides = snapshot.overrides.0.values().map(|parsed| {
        let title = policies::title(&parsed.policy.namespace, &parsed.policy.name);
        let failure = shared
            .results
            .lock()
            .override_faults
            .values()
            .flatten()
            .find(|(failed, _)| *failed == title)
            .map(|(_, why)| Fault::new("Failed", why));
        (
            &*parsed.object,
            status_of(
                &parsed.object,
                invalid(&parsed.policy.fault).or(failure),
                overridden.get(&title),
            ),
        )
    });
    let statuses = propagations.chain(overrides).map(|(object, status)| (object, json!(status)));
    statuses.filter(|(object, status)| object["status"] != *status).collect()
}

fn status_of(
    policy: &Value,
    fault: Option<Fault>,
    templates: Option<&BTreeSet<Id>>,
) -> PolicyStatus {
    let mut conditions = Vec::deserialize(&policy["status"]["conditions"]).unwrap_or_default();
    condition::set(&mut conditions, "Valid", fault.map_or(Ok("Valid"), Err));
    PolicyStatus {
        observed_generation: policy["metadata"]["generation"].as_u64().unwrap_or_default(),
        matched: templates.map_or(0, BTreeSet::len),
        templates: templates.into_iter().flatten().take(MAX_LISTED).map(Id::to_string).collect(),
        conditions,
    }
}
