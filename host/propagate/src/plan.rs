//! What propagation would do now, found by running its own passes on a store that is kept nowhere.
//!
//! # Guarantees
//!
//! - The hub and the data folder are only read, and members get only reads and dry runs.
//! - No value of a Secret is in the result.

mod compare;
mod diff;
mod dry_run;
mod members;
mod missing_records;
mod preview;
mod rehearsal;
mod report;
mod source;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use moorline_client::teardown;
use moorline_hub::lookups::{Lookups, Tracker};
use moorline_hub::member_state::{Fleet, Member};
use moorline_hub::members::{PluginTargets, from_kubeconfigs};
use moorline_hub::name_of;
use moorline_store::deletion_guard::Approvals;
use moorline_store::plugins::{self, Plugins};
use tokio_util::task::AbortOnDropHandle;

use self::dry_run::DryRun;
use self::members::Reached;
pub(crate) use self::preview::preview;
pub use self::rehearsal::{Losses, Rehearsal};
pub use self::report::Plan;
use self::source::Source;
use crate::bind::Binder;
use crate::inventory::Inventory;
use crate::members::Reachability;
use crate::setup::Setup;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::{binding, policies, undelivered};

/// How long the hub may take to give anything that is asked of it.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The settings of the host whose work is foreseen.
pub struct Settings<'a> {
    pub data_dir: &'a Path,
    pub hub: &'a moorline_hub::Settings,
    pub members: &'a moorline_hub::members::Settings,
    pub plugins: &'a plugins::Settings,
    pub propagation: &'a crate::settings::Settings,
    pub teardown: &'a teardown::Order,
    /// None unless a host has run in the data folder.
    pub tunnels: Option<std::sync::Arc<dyn moorline_client::connection::Tunnels>>,
}

/// The hub and the members as they are now, ready to be passed over.
struct Prepared {
    source: Source,
    clients: std::collections::BTreeMap<String, kube::Client>,
    dry_run: DryRun,
    _following: Option<AbortOnDropHandle<()>>,
}

async fn prepare(settings: &Settings<'_>, files: &[PathBuf], plan: &mut Plan) -> Result<Prepared> {
    let fixed = tokio::task::block_in_place(|| from_kubeconfigs(settings.members))?;
    let Settings { propagation, teardown, members, .. } = settings;
    let setup = Setup::new(propagation, teardown, settings.hub.tuning, members, fixed.keys());
    let source = Source::open(settings, files).await?;
    let hub = &source.hub;
    let follow = || AbortOnDropHandle::new(tokio::spawn(hub.clone().run(Approvals::default())));
    let following = hub.connection().map(|_| follow());
    let origin = source.identity().await?;
    let hub_id = setup.hub_id(hub, &origin, &source.sealer);
    let store = source.copy_store(&hub_id).await?;
    let targets = PluginTargets::new(members, fixed.keys(), Fleet::default(), Some(hub.clone()))
        .propagating();
    let Reached { members, clients } = members::reach(settings, &setup, fixed, hub).await?;
    hub.suppose_members(crate::members::catalogs(&members)).await;

    targets.ready().await;
    let chain = Plugins::load_once(settings.plugins, Arc::new(targets)).await?;
    let fleet = Fleet::default();
    for (name, member_state) in &members {
        let labels = member_state.declared.traits.labels.clone();
        fleet.set(name, Some(Member { labels, ..Member::default() }));
    }
    let reads = Tracker::new(Lookups::new(None, fleet, Some(hub.clone())));
    let mut snapshot = Snapshot { members: members.into(), ..Snapshot::starting() };
    snapshot.set_chain(chain);
    let guard = source.copy_guard(setup.limits()).await?;
    let binder = setup.binder(store, guard, source.sealer.clone(), hub_id, origin);
    let binder = Binder {
        inventory: Inventory::trusting().into(),
        ignores_order: true,
        eviction_rate: Default::default(),
        reads,
        ..binder
    };
    let mut dry_run = DryRun::start(binder, snapshot, hub, &setup).await?;
    // One look at a member does not tell for how long it has been down, or why.
    let mut availability = source.copy_availability().await?;
    let snapshot = &mut dry_run.snapshot;
    let readiness = |name: &str| {
        matches!(snapshot.members[name].reachability, Reachability::Up(_))
            .then_some(moorline_rules::member::Readiness::Ready)
    };
    snapshot.observe(
        &mut availability,
        readiness,
        propagation.max_unhealthy_percent,
        dry_run.binder.now(),
    );
    snapshot.availability = availability.into();
    if !source.has_records {
        missing_records::make_up_for_records(&dry_run, &clients, settings, plan).await;
    }
    Ok(Prepared { source, clients, dry_run, _following: following })
}

/// What would become of each template if members were lost, once all that is due now has been done.
pub async fn rehearse(
    settings: &Settings<'_>,
    files: &[PathBuf],
    losses: Losses,
) -> Result<Rehearsal> {
    let mut plan = Plan::default();
    let mut prepared = prepare(settings, files, &mut plan).await?;
    let dry_run = &mut prepared.dry_run;
    dry_run.settle().await?;
    let problems = prepared.source.hub.report().borrow().problems.clone();
    plan.errors.extend(invalid_policies(&dry_run.snapshot).chain(problems));
    rehearsal::run(dry_run, losses, settings.propagation.max_unhealthy_percent, plan.errors).await
}

/// `files` are laid over the hub. An error is what leaves nothing to plan with.
pub async fn make(settings: &Settings<'_>, files: &[PathBuf]) -> Result<Plan> {
    let mut plan = Plan::default();
    let Prepared { source, clients, mut dry_run, _following } =
        prepare(settings, files, &mut plan).await?;
    let hub = &source.hub;
    let intents = dry_run.run(Some(hub), &mut plan).await?;

    let DryRun { binder, snapshot, .. } = &dry_run;
    let comparisons = clients
        .iter()
        .map(|(name, client)| compare::member(name, client, &intents, binder, snapshot));
    for found in join_all(comparisons).await.into_iter().flatten() {
        found.map_or_else(|error| plan.errors.push(error), |change| plan.changes.push(change));
    }
    let with_works: BTreeSet<_> =
        intents.iter().map(|intent| intent.work.spec.member.as_str()).collect();
    plan.errors.extend(unreachable(snapshot, &binder.store, &with_works));
    plan.errors.extend(invalid_policies(snapshot).chain(hub.report().borrow().problems.clone()));
    plan.notes.extend(snapshot.objections());
    plan.notes.extend(hub.report().borrow().notes.clone());
    let unsent = undelivered::objects(hub, snapshot, &binder.store);
    plan.notes.extend(undelivered::notes(&unsent, snapshot));
    plan.notes.extend(undelivered::idle_overrides(snapshot, &binder.store));
    plan.notes.extend(idle_policies(snapshot, &binder.store));
    for name in with_works.iter().filter(|name| !snapshot.members.contains_key(**name)) {
        plan.notes.push(format!("{name} is no longer a member, and keeps what it has"));
    }
    Ok(plan.finished())
}

/// Only those that have something of ours, or that a placement admits.
fn unreachable(snapshot: &Snapshot, store: &Store, with_works: &BTreeSet<&str>) -> Vec<String> {
    let index = store.index();
    let placements = || index.bindings.values().filter_map(|bound| bound.spec.placement.as_ref());
    let members =
        snapshot.members.iter().filter(|(_, member_state)| !member_state.declared.is_read_only);
    let errors = members.filter_map(|(name, member_state)| {
        let why = match &member_state.reachability {
            Reachability::Down(why) | Reachability::Unknown(why) => why,
            Reachability::Up(_) | Reachability::Pending => return None,
        };
        let is_concerned = matches!(member_state.reachability, Reachability::Unknown(_))
            || with_works.contains(name.as_str())
            || placements().any(|placement| placement.may_choose(&member_state.declared.traits));
        is_concerned.then(|| format!("{name} is left out of the plan: {why}"))
    });
    errors.collect()
}

/// A typo in a selector, or in a template's kind or name, shows in no other way.
fn idle_policies(snapshot: &Snapshot, store: &Store) -> Vec<String> {
    let index = store.index();
    let claims: BTreeSet<_> =
        index.bindings.values().filter_map(|bound| binding::claim(&bound.metadata)).collect();
    let valid = snapshot
        .policies
        .0
        .values()
        .filter(|one| one.policy.fault.is_none() && one.policy.bundle.is_none());
    let idle = valid.filter_map(|one| {
        let (namespace, name) = name_of(&one.object);
        let kind = one.object["kind"].as_str()?;
        let title = policies::title(&namespace, &name);
        (!claims.contains(&(namespace.as_str(), name.as_str())))
            .then(|| format!("{kind} {title} places no template"))
    });
    idle.collect()
}

fn invalid_policies(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let propagations = snapshot.policies.0.values().map(|one| (&one.object, &one.policy.fault));
    let overrides = snapshot.overrides.0.values().map(|one| (&one.object, &one.policy.fault));
    let invalid = propagations.chain(overrides).filter_map(|(object, fault)| {
        let (namespace, name) = name_of(object);
        let kind = object["kind"].as_str()?;
        Some(format!(
            "{kind} {} is invalid: {}",
            policies::title(&namespace, &name),
            fault.as_ref()?
        ))
    });
    // A type that only the files have is not served until they are applied.
    let unread = snapshot.type_caches.values().filter(|type_cache| type_cache.objects.is_empty());
    invalid.chain(unread.filter_map(|type_cache| type_cache.problem()))
}
