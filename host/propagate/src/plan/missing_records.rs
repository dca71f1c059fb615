//! Stands in for a folder hub's missing records, with a Work for each object that a member has from this hub.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use moorline_client::error::RequestError;
use moorline_core::resource::ResourceInfo;
use moorline_core::text::some_of;

use super::Settings;
use super::dry_run::DryRun;
use super::report::Plan;
use crate::apply::list_copies;
use crate::binding::{self, Template};
use crate::members::Reachability;
use crate::names;
use crate::work::{Work, WorkExt};

const CONCURRENT_LISTS: usize = 8;

pub async fn make_up_for_records(
    dry_run: &DryRun,
    clients: &BTreeMap<String, kube::Client>,
    settings: &Settings<'_>,
    plan: &mut Plan,
) {
    let missing = format!("{} has no records of this hub", settings.data_dir.display());
    if settings.propagation.hub_id.is_none() {
        return plan.notes.push(format!(
            "{missing}, so this is the plan of a first run; if a host propagates this folder \
             already, pass its --data-dir, or set `propagation.hubId` to the id that it has"
        ));
    }
    plan.notes.push(format!(
        "{missing}, so its objects were found by their label in the members; it is not known which \
         are healthy, nor which of those shown as deleted a former policy would keep"
    ));
    let surveys = clients.iter().map(|(name, client)| add_records_of(dry_run, name, client));
    plan.notes.extend(futures::future::join_all(surveys).await.into_iter().flatten());
}

/// Returns what could not be listed, if anything.
async fn add_records_of(dry_run: &DryRun, member: &str, client: &kube::Client) -> Option<String> {
    let Reachability::Up(link) = &dry_run.snapshot.members.get(member)?.reachability else {
        return None;
    };
    let mut seen = BTreeSet::new();
    let types = link.catalog.resources.iter().filter(|info| {
        info.supports("list") && info.supports("patch") && seen.insert(info.id.qualified_name())
    });
    let lists = types.map(async |info| {
        adopt_all(dry_run, member, client, info).await.err().map(|_| info.id.qualified_name())
    });
    let outcomes: Vec<_> = futures::stream::iter(lists).buffered(CONCURRENT_LISTS).collect().await;
    let unread: Vec<_> = outcomes.iter().flatten().chain(link.catalog.failed.keys()).collect();
    (!unread.is_empty()).then(|| {
        format!(
            "{member} would not list these, so none is shown as deleted: {}",
            some_of(unread.iter(), 5)
        )
    })
}

async fn adopt_all(
    DryRun { binder, snapshot, .. }: &DryRun,
    member: &str,
    client: &kube::Client,
    info: &ResourceInfo,
) -> Result<(), RequestError> {
    let api_version = info.id.api_version();
    let example = Template {
        api_version: api_version.into(),
        kind: info.kind.as_str().into(),
        ..Template::default()
    };
    let interpretation = snapshot.interpretation(&example).await;
    for copy in list_copies(client, info, &binder.hub_id, &interpretation).await? {
        let id = copy.object.id();
        let mut work = Work::blank(member, Template { uid: Default::default(), ..copy.object });
        work.set_revision(copy.revision);
        work.spec.workload.digest = copy.digest;
        work.spec.replicas = copy.replicas;
        work.spec.origin = binder.origin.clone().into();
        // Scheduling starts from the Works that some policy has placed, so that nothing moves.
        binding::set_claim(&mut work.metadata, Some(("", "")));
        let made = binder.store.works.create(work, &names::of_work(&id)).await;
        made.map_err(|error| RequestError::Failed(error.to_string()))?;
    }
    Ok(())
}
