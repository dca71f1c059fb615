//! Shows each audit the stored objects that it matches, and their changes. Every host does so for itself.
//!
//! An audit reads storage, so however slow it is, it never holds up the mirror.

mod inspector;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::resource::ResourceType;
use moorline_sandbox::World;
use moorline_store::findings::{Findings, TypeFindings};
use moorline_store::plugins::Link;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use self::inspector::Inspector;
use crate::context::Services;

/// Reading the fleet costs in proportion to its size.
const FLEET_INTERVAL: Duration = Duration::from_millis(500);

type Running = BTreeMap<(String, ResourceType), (Arc<Link>, AbortOnDropHandle<()>)>;

/// Never returns.
pub async fn run(services: Services, findings: Findings) {
    let mut chain = services.chain.clone();
    let mut fleet = services.fleet.changes();
    let mut running = Running::new();
    loop {
        let audits: Vec<_> = chain.borrow_and_update().of(World::Audit).cloned().collect();
        fleet.mark_unchanged();
        follow(&audits, &mut running, &services, &findings).await;
        tokio::select! {
            Ok(()) = chain.changed() => {}
            Ok(()) = fleet.changed(), if !audits.is_empty() => sleep(FLEET_INTERVAL).await,
            else => return,
        }
    }
}

/// Keeps one task running for each audit and type. Findings stay while a new version of their audit takes over.
async fn follow(
    audits: &[Arc<Link>],
    running: &mut Running,
    services: &Services,
    findings: &Findings,
) {
    let mut wanted = BTreeMap::new();
    for link in audits.iter().filter(|link| link.can_run()) {
        let types = services.fleet.resources(|member| link.matching().covers_member(member));
        let covered = types.into_iter().filter(|info| link.covers_mirrored(info));
        wanted.extend(covered.map(|info| ((link.name.clone(), info.id.clone()), (link, info))));
    }
    let is_current =
        |key: &_, old: &_| wanted.get(key).is_some_and(|(new, _)| Arc::ptr_eq(new, old));
    let ended: Vec<_> = running.extract_if(.., |key, (old, _)| !is_current(key, old)).collect();
    for (_, (_, task)) in ended {
        // It must write no more findings.
        task.abort();
        task.await.ok();
    }
    findings.update(|all| {
        all.retain(|name, _| audits.iter().any(|link| link.name == *name));
        for link in audits {
            let own = all.entry(link.name.clone()).or_default();
            own.can_run = link.can_run();
            own.types.retain(|id, _| wanted.contains_key(&(link.name.clone(), id.clone())));
        }
        for (key, (link, info)) in wanted {
            running.entry(key).or_insert_with(|| {
                let types = &mut all.entry(link.name.clone()).or_default().types;
                let table =
                    types.entry(info.id.clone()).or_insert_with(|| TypeFindings::new(info.clone()));
                table.is_scanned = false;
                let inspector =
                    Inspector::new(services.clone(), findings.clone(), link.clone(), info);
                (link.clone(), AbortOnDropHandle::new(tokio::spawn(inspector.run())))
            });
        }
    });
}
