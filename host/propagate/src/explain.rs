//! Puts into words why a template or a Bundle is where it is, and what it waits for. It only reads the store.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use moorline_core::id::Id;
use moorline_core::resource::ResourceInfo;
use moorline_core::text::{nearest, printable, some_of};
use moorline_hub::admin::{Explain, ExplainError, ExplainQuery};
use moorline_rules::bundle::named_by;
use parking_lot::Mutex;

use crate::binding::{self, Binding, MemberStatus};
use crate::policies::title;
use crate::propagator::Propagator;
use crate::snapshot::{Presence, Snapshot};
use crate::store::TemplateRecords;
use crate::undelivered;
use crate::work::WorkExt;

const MAX_OBJECTS: usize = 20;

/// Leads to the propagation that this host runs, if any.
#[derive(Clone, Default)]
pub struct Explainer(Arc<Mutex<Weak<Propagator>>>);

struct Explanation<'a> {
    shared: &'a Propagator,
    snapshot: &'a Snapshot,
    id: &'a Id,
    known: TemplateRecords,
    /// The binding of the Bundle that it is part of.
    bundle: Option<Arc<Binding>>,
}

impl Explainer {
    pub(super) fn running(&self) -> Result<Arc<Propagator>, ExplainError> {
        self.0.lock().upgrade().ok_or(ExplainError::NotRunning)
    }

    pub(super) fn attach(&self, shared: &Arc<Propagator>) {
        *self.0.lock() = Arc::downgrade(shared);
    }
}

impl Explain for Explainer {
    fn explain(&self, query: &ExplainQuery) -> Result<Vec<String>, ExplainError> {
        let shared = self.running()?;
        let snapshot = shared.snapshot();
        if let Some(member) = query.member.as_ref().filter(|it| !snapshot.members.contains_key(*it))
        {
            return Err(ExplainError::NoMember(member.clone()));
        }
        let mut lines = Vec::new();
        for id in find(&shared, &snapshot, query)?.iter().take(MAX_OBJECTS) {
            lines.extend((!lines.is_empty()).then(String::new));
            lines.extend(Explanation::of(&shared, &snapshot, id).lines(query.member.as_ref()));
        }
        Ok(lines)
    }
}

pub(super) fn find(
    shared: &Propagator,
    snapshot: &Snapshot,
    query: &ExplainQuery,
) -> Result<BTreeSet<Id>, ExplainError> {
    let mut ids = shared.hub.declared();
    ids.extend(snapshot.concerned(None));
    ids.extend(shared.binder.store.index().bindings.keys().cloned());
    let typed = query.kind.to_lowercase();
    let (typed, group) =
        typed.split_once('.').map_or((&*typed, None), |(kind, it)| (kind, Some(it)));
    let is_of_kind = |id: &Id| {
        let info = ResourceInfo::usual(&id.group, "", &id.kind);
        let mut names =
            [id.kind.to_lowercase(), snapshot.plural(id)].into_iter().chain(info.short_names);
        names.any(|name| name == typed) && group.is_none_or(|group| group == id.group)
    };
    ids.retain(|id| query.namespace.iter().all(|it| *it == id.namespace) && is_of_kind(id));
    let found: BTreeSet<_> = ids.iter().filter(|id| id.name == query.name).cloned().collect();
    if found.is_empty() {
        let meant = nearest(&query.name, ids.iter().map(|id| &id.name));
        let hint = meant.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        return Err(ExplainError::NoObject(format!("{}/{}", query.kind, query.name), hint));
    }
    Ok(found)
}

impl<'a> Explanation<'a> {
    fn of(shared: &'a Propagator, snapshot: &'a Snapshot, id: &'a Id) -> Self {
        let index = shared.binder.store.index();
        let known = index.known(id);
        let claim = known.binding.as_ref().and_then(|binding| binding::claim(&binding.metadata));
        let bundle = claim.and_then(|(_, name)| named_by(name)).filter(|_| !id.is_bundle());
        let bundle = bundle.and_then(|name| index.bindings.get(&Id::of_bundle(name)).cloned());
        Self { shared, snapshot, id, known, bundle }
    }

    fn lines(&self, member: Option<&String>) -> Vec<String> {
        let mut lines = vec![printable(&self.id.to_string())];
        let mut add = |depth, text: String| lines.push("  ".repeat(depth) + &printable(&text));
        self.snapshot
            .stale_reason
            .iter()
            .for_each(|why| add(1, format!("The next snapshot waits: {why}")));
        let Some(binding) = &self.known.binding else {
            add(1, format!("Not delivered: {}", undelivered::reason(self.id, self.snapshot)));
            return lines;
        };
        self.overview(binding).into_iter().for_each(|line| add(1, line));
        for name in self.snapshot.members.keys().filter(|name| member.is_none_or(|it| it == *name))
        {
            let mut statuses = binding.status.aggregated_status.iter();
            match statuses.find(|status| status.cluster_name == *name) {
                Some(status) => {
                    add(1, format!("{name}: {}", self.why_taken(binding, name)));
                    self.state_in(status).into_iter().for_each(|line| add(2, line));
                }
                None => {
                    add(1, format!("{name}: passed over: {}", self.why_passed_over(binding, name)));
                    self.leftover_in(name).into_iter().for_each(|line| add(2, line));
                }
            }
        }
        lines
    }

    fn overview(&self, binding: &Binding) -> Vec<String> {
        let mut lines = Vec::new();
        let claim = binding::claim(&binding.metadata);
        match claim {
            _ if self.id.is_bundle() => {}
            Some((namespace, name)) => {
                lines.push(format!("Chosen by: {}", policy(namespace, name)))
            }
            None => lines.push("Chosen by: no policy".into()),
        }
        if let Presence::Present(versions) = self.snapshot.template(self.id) {
            let others = self.snapshot.policies.over(&self.id.namespace).filter(|it| {
                claim != Some((&it.namespace, &it.name))
                    && versions.iter().any(|object| it.selects(object))
            });
            lines.extend(
                others.map(|it| format!("Also selected by: {}", policy(&it.namespace, &it.name))),
            );
        }
        let gates = self.gates(binding);
        lines.push(format!(
            "Gates: {}",
            if gates.is_empty() { "none".into() } else { some_of(gates.iter(), 20) }
        ));
        let scores =
            self.bundle.as_deref().unwrap_or(binding).metadata.annotations.get(binding::SCORES);
        lines.extend(scores.map(|it| format!("Scores when its members were chosen: {it}")));
        let whole = self.bundle.as_deref().unwrap_or(binding);
        let last_move = [whole, binding]
            .map(|it| crate::bind::History::of(it).last_move)
            .into_iter()
            .max()
            .flatten();
        lines.extend(last_move.and_then(|(time, how)| {
            Some(format!(
                "Moved at {:.0}: {how}",
                jiff::Timestamp::from_millisecond(time.try_into().ok()?).ok()?
            ))
        }));
        let obstacle = crate::bind::obstacle_of(whole)
            .filter(|(why, _)| self.bundle.is_some() || *why == crate::bind::Obstacle::Duplicated);
        lines.extend(obstacle.map(|(_, why)| format!("Stays: {why}")));
        let results = self.shared.results.lock();
        lines.extend(
            results.waiting.get(self.id).into_iter().flatten().map(|it| format!("Waits: {it}")),
        );
        lines
    }

    /// In a Bundle, those of every object count.
    fn gates(&self, binding: &Binding) -> BTreeSet<String> {
        let whole = self.bundle.as_deref().unwrap_or(binding);
        let rollout = self.snapshot.rollout(&whole.spec.resource.id());
        let parts = rollout.and_then(|it| it.bindings());
        let templates =
            parts.iter().flatten().map(|it| &it.spec.resource).chain([&whole.spec.resource]);
        let names = templates.flat_map(|template| {
            let predicates =
                self.snapshot.chain.predicates(&self.snapshot.info(template), &template.namespace);
            predicates.names().cloned().collect::<Vec<_>>()
        });
        names.collect()
    }

    fn why_taken(&self, binding: &Binding, member: &str) -> String {
        let Some(target) = binding.spec.clusters.iter().find(|target| target.name == member) else {
            let needers = self.known.needed_by.get(member).map_or(&[][..], Vec::as_slice);
            return format!("needed by {}", some_of(needers.iter().map(|work| work.id()), 5));
        };
        let why = match (&self.bundle, &binding.status.scheduler_observing_affinity_name) {
            (Some(_), _) => "its Bundle is placed there".into(),
            (None, Some(affinity)) => format!("the affinity `{affinity}` admits it"),
            (None, None) => "the placement admits it".into(),
        };
        let share =
            target.replicas.map(|count| format!(", with {count} replicas")).unwrap_or_default();
        format!("taken, since {why}{share}")
    }

    fn why_passed_over(&self, binding: &Binding, member: &str) -> String {
        let bindings = self.bundle.as_deref().into_iter().chain([binding]);
        let mut ruled_out = bindings.flat_map(|binding| &binding.status.ruled_out);
        let traits = &self.snapshot.members[member].declared.traits;
        let is_bundles =
            |it: &Arc<Binding>| it.spec.clusters.iter().any(|target| target.name == member);
        match (ruled_out.find(|it| it.cluster_name == member), &binding.spec.placement) {
            (Some(found), _) => &found.reason,
            _ if self.bundle.as_ref().is_some_and(is_bundles) => {
                "its Bundle does not need it in this member now"
            }
            (_, None) => "nothing needs it there",
            (_, Some(placement)) if !placement.may_choose(traits) => {
                "it does not match the cluster affinity"
            }
            _ => "other members were chosen",
        }
        .into()
    }

    fn leftover_in(&self, member: &str) -> Option<String> {
        let rollout = self.snapshot.rollout(self.id);
        let mut objects = rollout.iter().flat_map(|it| it.objects.keys()).chain([self.id]);
        let index = self.shared.binder.store.index();
        let id = objects.find(|id| index.work(id, member).is_some())?;
        Some(format!("It still has {id}; `moorline status` says what its withdrawal waits for"))
    }

    fn state_in(&self, status: &MemberStatus) -> Vec<String> {
        let version = match (status.up_to_date, self.known.works.contains_key(&status.cluster_name))
        {
            (true, _) => "has the present version",
            (false, true) if status.applied => "has an earlier version",
            _ => "does not have the present version",
        };
        let mut lines = vec![format!("It {version}. Health: {:?}", status.health)];
        lines.extend(status.health_message.as_deref().map(String::from));
        let work = self.known.works.get(&status.cluster_name);
        let overrides = work.into_iter().flat_map(|work| &work.spec.overrides);
        lines.extend(overrides.map(|title| format!("Overridden by: {title}")));
        let said = [("Held", &status.held_message), ("Not applied", &status.applied_message)];
        lines.extend(
            said.iter()
                .filter(|(_, why)| !why.is_empty())
                .map(|(what, why)| format!("{what}: {why}")),
        );
        let rollout = self.snapshot.rollout(self.id);
        let bundle_state =
            rollout.and_then(|rollout| rollout.bundle_states()?.remove(&status.cluster_name));
        lines.extend(
            bundle_state
                .and_then(|bundle_state| bundle_state.problem)
                .map(|it| format!("Not finished: {it}")),
        );
        lines
    }
}

fn policy(namespace: &str, name: &str) -> String {
    match named_by(name) {
        Some(bundle) => format!("Bundle {bundle}"),
        None if namespace.is_empty() => format!("ClusterPropagationPolicy {name}"),
        None => format!("PropagationPolicy {}", title(namespace, name)),
    }
}
